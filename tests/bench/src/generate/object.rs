//! The files, pipes and connections that simulated processes use, and the programs and credentials
//! that they run with.
//!
//! A *key* is the 64-bit id by which the log refers to an object. The log describes a key anew in
//! each *window*, a period of `WINDOW_NS`.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use backtrail_event::wire::KeyKind;
use xxhash_rust::xxh3::xxh3_64;

/// The number of a node. Nodes are numbered from 0, in the order in which they are first seen.
pub type NodeId = u32;

pub type ObjectRef = Rc<Object>;

/// A file, pipe or connection. The cells hold state that changes only while steps are played;
/// activities do not touch them.
pub struct Object {
    pub key: u64,
    pub kind: ObjectKind,
    /// The number of the last window in which a record described the key.
    pub window: Cell<Option<u64>>,
    /// Whether the log has the digest of this executable.
    pub is_hashed: Cell<bool>,
    /// The node of the object's current version.
    pub node: Cell<Option<NodeId>>,
    pub edges_out: Cell<u64>,
}

/// The kind of an object, with its path, endpoints or socket name.
pub enum ObjectKind {
    File(String),
    Pipe,
    Tcp { local: SocketAddr, remote: SocketAddr },
    Unix(&'static str),
}

/// Makes a key from a hash. The low four bits of a key are its kind.
pub fn key(hash: u64, kind: KeyKind) -> u64 {
    hash & !0xf | kind as u64
}

impl Object {
    pub fn new(hash: u64, kind: ObjectKind) -> ObjectRef {
        let key_kind = match kind {
            ObjectKind::File(_) => KeyKind::File,
            ObjectKind::Pipe => KeyKind::Pipe,
            ObjectKind::Tcp { .. } => KeyKind::Tcp,
            ObjectKind::Unix(_) => KeyKind::Unix,
        };
        Rc::new(Self {
            key: key(hash, key_kind),
            kind,
            window: Cell::default(),
            is_hashed: Cell::default(),
            node: Cell::default(),
            edges_out: Cell::default(),
        })
    }

    /// Returns a file that is older than the log, and so has the same key in each log of its host.
    pub fn installed(path: impl Into<String>) -> ObjectRef {
        let path = path.into();
        Self::new(xxh3_64(path.as_bytes()), ObjectKind::File(path))
    }

    /// Returns the path of a file, or an empty string for any other object.
    pub fn path(&self) -> &str {
        if let ObjectKind::File(path) = &self.kind { path } else { "" }
    }

    pub fn basename(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    /// Makes up an inode number from the top 24 bits of the key.
    pub fn inode(&self) -> u64 {
        self.key >> 40
    }
}

pub struct Program {
    pub exe: ObjectRef,
    pub cwd: Rc<str>,
    pub argv: Vec<String>,
}

pub struct Credentials {
    pub uid: u32,
    /// The login that the process belongs to. A service has none.
    pub login: Option<Login>,
    pub cgroup: String,
}

/// The login uid and the session id, as the audit system tracks them.
#[derive(Clone, Copy)]
pub struct Login {
    pub uid: u32,
    pub session: u32,
}

impl Credentials {
    /// Returns the credentials of a systemd service.
    pub fn service(uid: u32, unit: &str) -> Rc<Self> {
        Rc::new(Self { uid, login: None, cgroup: format!("/system.slice/{unit}.service") })
    }
}
