//! Translates the keys and the boot clock in a log's events to the graph's object ids and times.
//!
//! A *key* is the hash of a process's or an object's kernel identity. A *scope* here is a hash that
//! goes into an id, so that equal keys of different hosts or boots give different ids.

use std::net::SocketAddr;

use backtrail_event::{BootNs, Key, KeyKind};
use backtrail_graph::{Description, Detail, Kind, ObjectId, Span, Time};

/// One boot of one host, within which a log's keys and times are meaningful.
#[derive(Clone)]
pub(crate) struct Boot {
    pub host: String,
    /// The scope of the ids of objects that outlast a boot.
    host_scope: u64,
    /// The scope of all other ids.
    boot_scope: u64,
    /// The difference between the graph's time and the boot clock.
    offset_ns: i128,
}

impl Boot {
    /// `boot_id` is the kernel's boot id. The journal of an external sensor passes the sensor's name
    /// instead, with an offset of 0, because its events carry wall-clock times.
    pub fn new(host: &str, boot_id: &str, offset_ns: i128) -> Self {
        let host_scope = ObjectId::scope(&[host]);
        let boot_scope = ObjectId::scope(&[host, boot_id]);
        Self { host: host.to_owned(), host_scope, boot_scope, offset_ns }
    }

    pub fn time(&self, time: BootNs) -> Time {
        Time::clamped(i128::from(time.0) + self.offset_ns)
    }

    pub fn span(&self, start: BootNs, end: BootNs) -> Span {
        Span::new(self.time(start), self.time(end))
    }

    /// Returns the id of the object that `key` stands for. Only a file keeps its id across boots.
    pub fn object(&self, key: Key) -> ObjectId {
        let kind = match key.kind() {
            Some(KeyKind::File) | None => Kind::File,
            Some(KeyKind::Pipe) => Kind::Pipe,
            Some(
                KeyKind::Tcp | KeyKind::Unix | KeyKind::Udp | KeyKind::Socket | KeyKind::Datagrams,
            ) => Kind::Socket,
            Some(
                KeyKind::Eventfd
                | KeyKind::Queue
                | KeyKind::Semaphores
                | KeyKind::Segment
                | KeyKind::Memory,
            ) => Kind::Ipc,
            Some(KeyKind::Terminal) => Kind::Terminal,
            Some(KeyKind::Device) => Kind::Device,
            Some(KeyKind::Process) => Kind::Process,
        };
        let scope = if kind == Kind::File { self.host_scope } else { self.boot_scope };
        ObjectId::new(kind, scope, &key.0.to_le_bytes())
    }

    pub fn user(&self, uid: u32) -> ObjectId {
        ObjectId::new(Kind::User, self.host_scope, &uid.to_le_bytes())
    }

    pub fn login(&self, id: u64) -> ObjectId {
        ObjectId::new(Kind::Login, self.boot_scope, &id.to_le_bytes())
    }

    /// Returns the id of a UDP port. `network` is the inode number of a network namespace, or 0 for
    /// all namespaces.
    pub fn port(&self, address: SocketAddr, network: u32) -> ObjectId {
        ObjectId::new(Kind::Port, self.boot_scope, format!("{address} {network}").as_bytes())
    }

    /// Returns the id of an object that is identified only by its path, and by the time at which
    /// that path was first used.
    pub fn object_by_name(&self, kind: Kind, path: &[u8], time: Time) -> ObjectId {
        ObjectId::new(kind, self.host_scope, &[path, &time.0.to_le_bytes()].concat())
    }

    /// Returns the fact that describes an object of this host.
    pub fn described(&self, description: Description) -> Detail {
        Detail::Described { host: self.host.clone(), description }
    }
}
