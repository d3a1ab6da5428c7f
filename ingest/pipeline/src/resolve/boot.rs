//! Turns one boot's keys and clock into the graph's ids and times.

use std::net::SocketAddr;

use backtrail_event::{BootNs, Key, KeyKind};
use backtrail_graph::{Description, Detail, Kind, ObjectId, Span, Time};

#[derive(Clone)]
pub(crate) struct Boot {
    pub host: String,
    host_scope: u64,
    boot_scope: u64,
    offset_ns: i128,
}

impl Boot {
    pub fn new(host: &str, boot: &str, offset_ns: i128) -> Self {
        let (host_scope, boot_scope) = (ObjectId::scope(&[host]), ObjectId::scope(&[host, boot]));
        Self { host: host.to_owned(), host_scope, boot_scope, offset_ns }
    }

    pub fn time(&self, time: BootNs) -> Time {
        Time::clamped(i128::from(time.0) + self.offset_ns)
    }

    pub fn span(&self, start: BootNs, end: BootNs) -> Span {
        Span::new(self.time(start), self.time(end))
    }

    /// Only files outlast a boot.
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

    /// `network` is a namespace's inode number, or 0 for all of them.
    pub fn port(&self, address: SocketAddr, network: u32) -> ObjectId {
        ObjectId::new(Kind::Port, self.boot_scope, format!("{address} {network}").as_bytes())
    }

    /// For what has no identity but its name, and the time at which that was first used.
    pub fn object_by_name(&self, kind: Kind, path: &[u8], time: Time) -> ObjectId {
        ObjectId::new(kind, self.host_scope, &[path, &time.0.to_le_bytes()].concat())
    }

    pub fn described(&self, description: Description) -> Detail {
        Detail::Described { host: self.host.clone(), description }
    }
}
