//! Descriptor tables.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use backtrail_event::{Hint, Key, KeyKind};
use serde::{Deserialize, Serialize};

use super::sockets::Socket;
use super::{Turn, key};

/// Further descriptors are taken as unknown ones.
const MAX_SLOTS: usize = 1 << 16;

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Object {
    /// Nothing flows through it.
    Nothing,
    /// By its path, if that is known.
    Folder(Option<Rc<[u8]>>),
    /// Only a terminal has one key for reading and another for writing.
    Keyed {
        read: Key,
        written: Key,
    },
    /// The log does not show what it is.
    Unknown(Key),
    Socket(#[serde(with = "crate::shared")] Rc<RefCell<Socket>>),
}

impl Object {
    pub fn keyed(key: Key) -> Self {
        Self::Keyed { read: key, written: key }
    }

    /// For reading and for writing. Datagrams have a key for each peer.
    pub fn keys(&self) -> Option<[Key; 2]> {
        match self {
            Self::Nothing | Self::Folder(_) => None,
            Self::Keyed { read, written } => Some([*read, *written]),
            Self::Unknown(key) => Some([*key; 2]),
            Self::Socket(socket) => socket.borrow().keys,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Slot {
    pub object: Object,
    pub can_read: bool,
    pub can_write: bool,
    pub is_cloexec: bool,
}

impl Slot {
    pub fn both_ways(object: Object, is_cloexec: bool) -> Self {
        Self { object, can_read: true, can_write: true, is_cloexec }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Table {
    /// `None` where one was closed. A fork shares them until one side changes its own.
    #[serde(with = "crate::shared")]
    slots: Rc<BTreeMap<i32, Option<Slot>>>,
    /// The first process that is known to have had the table. Its descendants share what it had open.
    origin: Key,
}

impl Table {
    pub fn new(origin: Key) -> Self {
        Self { slots: Rc::default(), origin }
    }

    pub fn get(&self, descriptor: i32) -> Option<&Slot> {
        self.slots.get(&descriptor)?.as_ref()
    }

    /// Returns what was there.
    pub fn set(&mut self, descriptor: i32, slot: Option<Slot>) -> Option<Slot> {
        let has_room = self.slots.len() < MAX_SLOTS || self.slots.contains_key(&descriptor);
        has_room.then(|| Rc::make_mut(&mut self.slots).insert(descriptor, slot))??
    }

    pub fn open_in(&self, range: RangeInclusive<i32>) -> Vec<i32> {
        let slots = (!range.is_empty()).then(|| self.slots.range(range)).into_iter().flatten();
        slots.filter(|(_, slot)| slot.is_some()).map(|(&descriptor, _)| descriptor).collect()
    }

    pub fn set_cloexec(&mut self, descriptor: i32, is_cloexec: bool) {
        if let Some(slot) = self.get(descriptor).filter(|slot| slot.is_cloexec != is_cloexec) {
            self.set(descriptor, Some(Slot { is_cloexec, ..slot.clone() }));
        }
    }

    pub fn close_on_exec(&mut self) {
        for slot in Rc::make_mut(&mut self.slots).values_mut() {
            slot.take_if(|slot| slot.is_cloexec);
        }
    }

    /// Takes those that are open only in `other`.
    pub fn fill_from(&mut self, other: &Self) {
        for (&descriptor, slot) in other.slots.iter().filter(|(_, slot)| slot.is_some()) {
            if self.get(descriptor).is_none() {
                self.set(descriptor, slot.clone());
            }
        }
    }

    pub fn leads_to(&self, key: Key) -> bool {
        let mut keys = self.slots.values().flatten().filter_map(|slot| slot.object.keys());
        keys.any(|keys| keys.contains(&key))
    }
}

impl Turn<'_> {
    /// For a descriptor that a call has used, and that so is open.
    pub(super) fn slot(&mut self, descriptor: i32) -> Slot {
        if let Some(slot) = self.me.table.get(descriptor) {
            return slot.clone();
        }
        let key = match self.me.table.slots.contains_key(&descriptor) {
            true => self.host.new_key(KeyKind::Device),
            false => key(KeyKind::Device, [self.me.table.origin.0, descriptor as u64]),
        };
        let label = format!("whatever descriptor {descriptor} of pid {} led to", self.me.pid);
        self.hint(Hint::Labelled { key, label: label.into_bytes() });
        self.host.coverage.has_unknown_descriptors = true;
        let slot = Slot::both_ways(Object::Unknown(key), false);
        self.me.table.set(descriptor, Some(slot.clone()));
        slot
    }

    /// Puts a slot in the table, or closes one.
    pub(super) fn replace(&mut self, descriptor: i32, slot: Option<Slot>) {
        if descriptor != crate::UNREPORTED_FD
            && let Some(keys) =
                self.me.table.set(descriptor, slot).and_then(|old| old.object.keys())
        {
            self.release_closed(keys);
        }
    }

    pub(super) fn duplicate(&mut self, old: i32, new: i32, is_cloexec: bool) {
        if old != new {
            let slot = Slot { is_cloexec, ..self.slot(old) };
            self.replace(new, Some(slot));
        }
    }
}
