//! The work that the resolver defers, because a later event may still complete or undo it.
//! Checkpoints store the serializable types here by position, so their fields must keep their order.
//!
//! An *instant* is the events of one timestamp, and an *undo event* says that a call failed.

use std::collections::BTreeMap;

use backtrail_event::{Key, Path};
use backtrail_graph::{Edge, ObjectId, Time};
use serde::{Deserialize, Serialize};

use super::units::Actor;

/// The data transfers that a later event may still change.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PendingFlows {
    /// The writes of the current instant. An undo event cancels one if it fails.
    pub writes: Vec<(Actor, Edge)>,
    /// The copies that have begun and not ended.
    pub copies: BTreeMap<CopyId, PendingCopy>,
    /// The edge of the latest connect, by which a `socketpair` is recognised.
    pub last_connect: Option<Edge>,
}

/// Matches the end of a copy with its beginning. The order keeps each process's copies together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct CopyId {
    pub process: ObjectId,
    pub start: Time,
    /// The destination, or the key 0 for the process's memory.
    pub to: Key,
    /// The source, or the key 0 for the process's memory.
    pub from: Key,
}

impl CopyId {
    /// Returns the lowest id that a copy of `process` from `start` on can have.
    pub fn lowest(process: ObjectId, start: Time) -> Self {
        Self { process, start, to: Key(0), from: Key(0) }
    }
}

/// A copy inside the kernel, or an asynchronous read or write, that is in progress.
#[derive(Serialize, Deserialize)]
pub(super) struct PendingCopy {
    pub actor: Actor,
    /// The edge from the source to the process, and the edge from the process to the destination.
    /// An asynchronous read or write has only one of them.
    pub halves: [Option<Edge>; 2],
    /// Whether the copy has been added to a batch as edges without an end.
    pub is_flushed: bool,
}

/// The executable of an image from the current instant. Its path is recorded at the end of the
/// instant, when the process's container is known.
pub(super) struct NewExe {
    pub process: ObjectId,
    pub key: Key,
    pub inode: u64,
    pub path: Path,
}

/// A file that already existed when an external sensor's log first showed it, so that another source
/// may have its own node for it.
pub(super) struct PreexistingFile {
    pub file: ObjectId,
    pub path: Vec<u8>,
    pub found_at: Time,
}
