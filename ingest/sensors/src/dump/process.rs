//! The state that a dump keeps for each process between its events.
//!
//! A *dump* writes a recording as an audit log. The recording names each process and object by a
//! hash, its *key*.

use std::collections::BTreeMap;

use backtrail_event::{BootNs, Key, ProcessIds};

use super::descriptor_table::DescriptorTable;
use super::identity::Identity;

/// Something that a process does to the object or process with a key, at an instant or for a while.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Flow {
    Read(Key),
    Write(Key),
    Copy { from: Key, to: Key },
    Signal(Key),
    Ptrace(Key),
}

impl Flow {
    /// Returns the flow of a recorded copy. In an asynchronous read or write, one side has no kind
    /// and stands for the process's own memory.
    pub fn from_copy(from: Key, to: Key) -> Self {
        match (from.kind(), to.kind()) {
            (None, _) => Self::Write(to),
            (_, None) => Self::Read(from),
            _ => Self::Copy { from, to },
        }
    }
}

/// A flow that goes on until a known time. These sort by their end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OngoingFlow {
    pub end: BootNs,
    pub flow: Flow,
}

pub(super) struct Process {
    pub identity: Identity,
    pub descriptors: DescriptorTable,
    /// The flows that have not ended, each with the serial of the event that began it.
    pub ongoing_flows: BTreeMap<OngoingFlow, u32>,
}

impl Process {
    pub fn new(identity: Identity) -> Box<Self> {
        let descriptors = DescriptorTable::default();
        Box::new(Self { identity, descriptors, ongoing_flows: BTreeMap::new() })
    }

    pub fn fork(&self, child_ids: ProcessIds) -> Box<Self> {
        Box::new(Self {
            identity: self.identity.child(child_ids),
            descriptors: self.descriptors.clone(),
            ongoing_flows: BTreeMap::new(),
        })
    }
}
