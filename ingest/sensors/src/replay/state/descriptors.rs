//! A process's descriptor table as far as the log shows it, and the objects that descriptors refer
//! to.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::rc::Rc;

use backtrail_event::{BootNs, Key};
use serde::{Deserialize, Serialize};

use super::pairing::ListenerId;
use crate::Address;

/// Further descriptors are not stored, and so count as unknown.
const MAX_DESCRIPTORS: usize = 1 << 16;

/// The keys through which data is read from an object and written to it. They differ only for
/// terminals and datagram sockets.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct FlowKeys {
    pub read: Key,
    pub write: Key,
}

impl FlowKeys {
    pub fn both(key: Key) -> Self {
        Self { read: key, write: key }
    }

    pub fn select(self, is_write: bool) -> Key {
        if is_write { self.write } else { self.read }
    }

    pub fn contains(self, key: Key) -> bool {
        self.read == key || self.write == key
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Socket {
    /// Identifies the socket itself. The keys of its connection or its datagrams derive from this.
    pub id: Key,
    pub is_datagram: bool,
    pub is_unix: bool,
    /// `None` until the socket is connected.
    pub keys: Option<FlowKeys>,
    /// The start of the connection, before which no flow through it can begin.
    pub connected_at: BootNs,
    pub local: Option<Address>,
    /// The id under which connects can reach this socket, once it is bound.
    pub listener: Option<ListenerId>,
    pub peer: Option<Address>,
}

impl Socket {
    pub fn local_ip(&self) -> Option<SocketAddr> {
        self.local.as_ref()?.as_ip()
    }

    pub fn peer_ip(&self) -> Option<SocketAddr> {
        self.peer.as_ref()?.as_ip()
    }
}

/// All descriptors for one socket, in any process, see the same state.
pub type SharedSocket = Rc<RefCell<Socket>>;

/// What a descriptor refers to.
#[derive(Clone, Serialize, Deserialize)]
pub enum Object {
    /// An object through which nothing flows, such as `/dev/null`.
    Inert,
    /// A directory, with its path if that is known.
    Directory(Option<Rc<[u8]>>),
    /// A file, pipe, device or other object whose keys are fixed.
    Keyed(FlowKeys),
    /// An object whose opening the log does not show.
    Unknown(Key),
    Socket(#[serde(with = "crate::shared_rc")] SharedSocket),
}

impl Object {
    pub fn with_key(key: Key) -> Self {
        Self::Keyed(FlowKeys::both(key))
    }

    /// Returns `None` if nothing flows through the object, or if it is a socket that is not
    /// connected. Such a socket's datagrams have a key for each peer.
    pub fn keys(&self) -> Option<FlowKeys> {
        match self {
            Self::Inert | Self::Directory(_) => None,
            Self::Keyed(keys) => Some(*keys),
            Self::Unknown(key) => Some(FlowKeys::both(*key)),
            Self::Socket(socket) => socket.borrow().keys,
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Descriptor {
    pub object: Object,
    pub can_read: bool,
    pub can_write: bool,
    pub is_cloexec: bool,
}

impl Descriptor {
    pub fn read_write(object: Object, is_cloexec: bool) -> Self {
        Self { object, can_read: true, can_write: true, is_cloexec }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct DescriptorTable {
    /// An entry is `None` if its descriptor was seen to be closed. After a fork, both processes
    /// share the map until one of them changes it.
    #[serde(with = "crate::shared_rc")]
    entries: Rc<BTreeMap<i32, Option<Descriptor>>>,
    /// The first process that is known to have had this table. Its descendants share whatever it
    /// had open before the log began.
    pub origin: Key,
}

impl DescriptorTable {
    pub fn new(origin: Key) -> Self {
        Self { entries: Rc::default(), origin }
    }

    pub fn get(&self, fd: i32) -> Option<&Descriptor> {
        self.entries.get(&fd)?.as_ref()
    }

    pub fn was_closed(&self, fd: i32) -> bool {
        matches!(self.entries.get(&fd), Some(None))
    }

    /// Sets a descriptor, or closes it with `None`. Returns the descriptor that it replaces.
    pub fn set(&mut self, fd: i32, descriptor: Option<Descriptor>) -> Option<Descriptor> {
        if self.entries.len() >= MAX_DESCRIPTORS && !self.entries.contains_key(&fd) {
            return None;
        }
        Rc::make_mut(&mut self.entries).insert(fd, descriptor).flatten()
    }

    /// Returns the numbers of the open descriptors in `range`.
    pub fn open_in(&self, range: RangeInclusive<i32>) -> Vec<i32> {
        if range.is_empty() {
            return Vec::new();
        }
        let entries = self.entries.range(range);
        entries.filter(|(_, descriptor)| descriptor.is_some()).map(|(&fd, _)| fd).collect()
    }

    pub fn set_cloexec(&mut self, fd: i32, is_cloexec: bool) {
        if let Some(descriptor) = self.get(fd)
            && descriptor.is_cloexec != is_cloexec
        {
            self.set(fd, Some(Descriptor { is_cloexec, ..descriptor.clone() }));
        }
    }

    pub fn close_on_exec(&mut self) {
        for entry in Rc::make_mut(&mut self.entries).values_mut() {
            entry.take_if(|descriptor| descriptor.is_cloexec);
        }
    }

    /// Copies the descriptors that are open in `other` but not here.
    pub fn add_missing_from(&mut self, other: &Self) {
        for (&fd, descriptor) in other.entries.iter() {
            if descriptor.is_some() && self.get(fd).is_none() {
                self.set(fd, descriptor.clone());
            }
        }
    }

    /// Whether any open descriptor reads or writes through `key`.
    pub fn refers_to(&self, key: Key) -> bool {
        let descriptors = self.entries.values().flatten();
        descriptors.filter_map(|descriptor| descriptor.object.keys()).any(|keys| keys.contains(key))
    }
}
