//! The made-up descriptor table of a process. It must stay as a reader of the records would have it.

use backtrail_event::Key;

use super::call::{AT_FDCWD, Call, Item, Number};
use super::process::Actor;

/// Those below are the standard streams, about which a reader may assume things.
const FIRST: usize = 3;
/// A recording has no closes, so the least recently used of each kind makes way. A file can be
/// opened again at no loss; a connection cannot.
const MAX_FILES: usize = 16;
const MAX_SOCKETS: usize = 512;

const O_CREAT_TRUNC: u64 = 0o1100;
const O_CLOEXEC: u64 = 0o2_000_000;

/// With the values of `open`'s flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read = 0,
    Write = 1,
    Both = 2,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Held {
    /// Closed on exec. A file gets another descriptor for each `version`, so that its names show.
    File {
        key: Key,
        access: Access,
        version: u32,
    },
    Socket(Key),
    /// The end of a pair from which its key is read.
    OtherEnd(Key),
    /// A hash of the port or name to which it is bound.
    Bound(u64),
    /// For the length of one refused call.
    Spare,
}

impl Held {
    fn is_file(self) -> bool {
        matches!(self, Self::File { .. })
    }
}

#[derive(Clone, Default)]
pub(super) struct Descriptors {
    /// By number, each with the tick of its last use.
    slots: Vec<Option<(Held, u32)>>,
    tick: u32,
}

impl Descriptors {
    pub fn find(&mut self, wanted: Held) -> Option<u64> {
        let index = self.slots.iter().position(|slot| slot.is_some_and(|(it, _)| it == wanted))?;
        Some(self.fill(index, wanted))
    }

    pub fn exec(&mut self) {
        for slot in &mut self.slots {
            slot.take_if(|(held, _)| held.is_file());
        }
    }

    fn fill(&mut self, index: usize, held: Held) -> u64 {
        self.tick = self.tick.wrapping_add(1);
        self.slots[index] = Some((held, self.tick));
        (index + FIRST) as u64
    }

    fn in_the_way_of(&self, new: Held) -> Option<Held> {
        let alike = self.slots.iter().flatten().filter(|(held, _)| held.is_file() == new.is_file());
        let limit = if new.is_file() { MAX_FILES } else { MAX_SOCKETS };
        alike.clone().nth(limit - 1)?;
        alike.max_by_key(|(_, used)| self.tick.wrapping_sub(*used)).map(|(held, _)| *held)
    }
}

impl Actor<'_> {
    /// The lowest free number, which the caller's next call must return.
    pub fn allot(&mut self, held: Held) -> u64 {
        self.close(held);
        if let Some(oldest) = self.process.descriptors.in_the_way_of(held) {
            self.close(oldest);
        }
        let table = &mut self.process.descriptors;
        let index = table.slots.iter().position(Option::is_none).unwrap_or_else(|| {
            table.slots.push(None);
            table.slots.len() - 1
        });
        table.fill(index, held)
    }

    /// Does nothing if it is not held.
    pub fn close(&mut self, held: Held) {
        if let Some(descriptor) = self.process.descriptors.find(held) {
            self.process.descriptors.slots[descriptor as usize - FIRST] = None;
            self.call(Call::new(Number::Close, &[descriptor]));
        }
    }

    pub fn file(&mut self, key: Key, access: Access) -> u64 {
        let held = Held::File { key, access, version: self.host.files.version(key) };
        self.process.descriptors.find(held).unwrap_or_else(|| {
            let item = self.host.files.item(key);
            self.open(held, access as u64, vec![item])
        })
    }

    pub fn create(&mut self, key: Key) {
        let (access, version) = (Access::Write, self.host.files.version(key));
        let item = self.host.files.item(key).with_type("CREATE");
        let flags = access as u64 | O_CREAT_TRUNC;
        self.open(Held::File { key, access, version }, flags, vec![item.parent(), item]);
    }

    fn open(&mut self, held: Held, flags: u64, items: Vec<Item>) -> u64 {
        let mode = if flags & O_CREAT_TRUNC == 0 { 0 } else { 0o666 };
        let (descriptor, args) = (self.allot(held), [AT_FDCWD, 0, flags | O_CLOEXEC, mode]);
        self.call(Call::new(Number::Openat, &args).returning(descriptor).on(items));
        descriptor
    }
}
