//! The synthetic descriptor table of one process.
//!
//! It must always match the table that a reader would rebuild from the records written so far.
//!
//! A *dump* writes a recording as an audit log. A *reader* is any tool that parses that log.

use backtrail_event::Key;

/// Lower numbers are the standard streams, about which a reader may make assumptions.
const FIRST_DESCRIPTOR: usize = 3;
// A recording has no closes, so past these limits the least recently used descriptor of the kind is
// closed. A file can be opened again without loss, but a connection cannot.
const MAX_OPEN_FILES: usize = 16;
const MAX_OPEN_SOCKETS: usize = 512;

/// An access mode, with the value that it has in the flags of `open`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read = 0,
    Write = 1,
    ReadWrite = 2,
}

/// What a descriptor refers to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resource {
    /// A file, which is closed on exec. Each `revision` of a file gets a new descriptor, so that
    /// the log shows all its names.
    File {
        key: Key,
        access: Access,
        revision: u32,
    },
    Socket(Key),
    /// The second end of a socket pair, from which its key is read.
    PairReadEnd(Key),
    /// A socket that is bound to the port or Unix name with this hash.
    BoundSocket(u64),
    /// A socket that exists only for one failed call.
    TemporarySocket,
}

impl Resource {
    fn is_file(self) -> bool {
        matches!(self, Self::File { .. })
    }
}

#[derive(Clone, Copy)]
struct Slot {
    resource: Resource,
    last_used: u32,
}

#[derive(Clone, Default)]
pub(super) struct DescriptorTable {
    /// The descriptors in order, starting from [`FIRST_DESCRIPTOR`].
    slots: Vec<Option<Slot>>,
    /// A counter that each use advances.
    tick: u32,
}

impl DescriptorTable {
    /// Returns the descriptor for `resource`, and marks it as used.
    pub fn find(&mut self, resource: Resource) -> Option<u64> {
        let is_match = |slot: &Option<Slot>| slot.is_some_and(|slot| slot.resource == resource);
        let index = self.slots.iter().position(is_match)?;
        Some(self.fill_slot(index, resource))
    }

    /// Gives `resource` the lowest free descriptor, as the kernel would.
    pub fn insert(&mut self, resource: Resource) -> u64 {
        let index = self.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.fill_slot(index, resource)
    }

    /// Returns the descriptor that `resource` had.
    pub fn remove(&mut self, resource: Resource) -> Option<u64> {
        let descriptor = self.find(resource)?;
        self.slots[descriptor as usize - FIRST_DESCRIPTOR] = None;
        Some(descriptor)
    }

    pub fn close_on_exec(&mut self) {
        for slot in &mut self.slots {
            slot.take_if(|slot| slot.resource.is_file());
        }
    }

    /// Returns the resource that must be closed to make room for `new`, if its kind is at its
    /// limit.
    pub fn eviction_candidate(&self, new: Resource) -> Option<Resource> {
        let limit = if new.is_file() { MAX_OPEN_FILES } else { MAX_OPEN_SOCKETS };
        let same_kind =
            || self.slots.iter().flatten().filter(|slot| slot.resource.is_file() == new.is_file());
        if same_kind().count() < limit {
            return None;
        }
        let oldest = same_kind().max_by_key(|slot| self.tick.wrapping_sub(slot.last_used))?;
        Some(oldest.resource)
    }

    fn fill_slot(&mut self, index: usize, resource: Resource) -> u64 {
        self.tick = self.tick.wrapping_add(1);
        self.slots[index] = Some(Slot { resource, last_used: self.tick });
        (index + FIRST_DESCRIPTOR) as u64
    }
}
