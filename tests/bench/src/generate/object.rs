//! What the simulated processes run, and what they use.

use std::cell::Cell;
use std::net::SocketAddr;
use std::rc::Rc;

use backtrail_event::wire::KeyKind;
use xxhash_rust::xxh3::xxh3_64;

use super::graph::NodeId;

pub type Handle = Rc<Object>;

/// The cells belong to whoever plays the steps.
pub struct Object {
    pub key: u64,
    pub shape: Shape,
    /// The last window in which a record said what the key stands for.
    pub window: Cell<Option<u64>>,
    pub is_hashed: Cell<bool>,
    /// Its present life.
    pub node: Cell<Option<NodeId>>,
    pub edges_out: Cell<u64>,
}

pub enum Shape {
    File(String),
    Pipe,
    Tcp { local: SocketAddr, remote: SocketAddr },
    Unix(&'static str),
}

pub fn key(hash: u64, kind: KeyKind) -> u64 {
    hash & !0xf | kind as u64
}

impl Object {
    pub fn new(hash: u64, shape: Shape) -> Handle {
        let kind = match shape {
            Shape::File(_) => KeyKind::File,
            Shape::Pipe => KeyKind::Pipe,
            Shape::Tcp { .. } => KeyKind::Tcp,
            Shape::Unix(_) => KeyKind::Unix,
        };
        Rc::new(Self {
            key: key(hash, kind),
            shape,
            window: Cell::default(),
            is_hashed: Cell::default(),
            node: Cell::default(),
            edges_out: Cell::default(),
        })
    }

    /// A file that is older than the log, and so has the same key in each log of its host.
    pub fn installed(path: impl Into<String>) -> Handle {
        let path = path.into();
        Self::new(xxh3_64(path.as_bytes()), Shape::File(path))
    }

    /// Empty for what has none.
    pub fn path(&self) -> &str {
        if let Shape::File(path) = &self.shape { path } else { "" }
    }

    pub fn name(&self) -> &str {
        self.path().rsplit('/').next().unwrap_or_default()
    }

    pub fn inode(&self) -> u64 {
        self.key >> 40
    }
}

pub struct Program {
    pub exe: Handle,
    pub cwd: Rc<str>,
    pub argv: Vec<String>,
}

pub struct Credentials {
    pub uid: u32,
    /// The login uid and the session.
    pub login: Option<(u32, u32)>,
    pub cgroup: String,
}

impl Credentials {
    pub fn service(uid: u32, unit: &str) -> Rc<Self> {
        Rc::new(Self { uid, login: None, cgroup: format!("/system.slice/{unit}.service") })
    }
}
