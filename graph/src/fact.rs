//! What is known about an object, other than its edges. Facts are stored with postcard, which
//! numbers variants and fields by position and cannot skip what it does not know. So the types here
//! never change, and each new kind of fact is an [`Extension`].

use std::net::{IpAddr, SocketAddr};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::text::{split_stored_name, unix_socket_name};
use crate::{ObjectId, Time};

/// Where a log gives only a user's name, or nothing, one of these stands in for the number.
pub const PLACEHOLDER_IDS: std::ops::RangeInclusive<u32> = 0xf000_0000..=0xfffe_ffff;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fact {
    pub time: Time,
    pub detail: Detail,
}

/// Facts of one instant apply in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Detail {
    /// A file was created or truncated to nothing, which starts a life.
    Truncated,
    /// Starts a life.
    Connected,
    /// Starts a life, unless its connect was seen.
    Accepted,
    /// A process image began, by a fork or an exec.
    Started,
    Described {
        host: String,
        description: Description,
    },
    /// The path led to the object. `text::name_in` makes the names that containers use.
    Named(Vec<u8>),
    /// The path had led to the object at some earlier time.
    PreviouslyNamed(Vec<u8>),
    NameRemoved(Vec<u8>),
    /// The status is as `wait` reports it; an image that ended in an exec has none.
    Ended {
        status: Option<u32>,
    },
    /// A connection from that time was still in use, so later ones cannot be told from it.
    StillOpen {
        opened: Time,
    },
    /// The process began before the recording did.
    Preexisting,
    /// The process's, from now on.
    Context(Box<ProcessContext>),
    Action(Box<Action>),
    /// The file was run, and had this content.
    Hashed {
        stamp: u64,
        sha256: Box<[u8; 32]>,
    },
    /// A call used this name, and is taken to have meant this file, though its own log does not say.
    Guessed {
        host: String,
        name: Vec<u8>,
    },
    /// An [`Extension`], with its fields as JSON. A release that does not know the tag ignores the fact,
    /// and keeps it through merges, backups and retention.
    Extension {
        tag: u32,
        #[serde(with = "serde_bytes")]
        fields: Vec<u8>,
    },
}

/// A kind of fact whose fields are stored by name, so that it can gain more. A new field needs a default.
///
/// To add a field to one of the fixed variants of [`Detail`], store an extension at the same instant.
pub trait Extension: Serialize + DeserializeOwned {
    /// The tag is stored, and is never given to another kind of fact.
    const TAG: u32;
}

impl Detail {
    pub fn extension<T: Extension>(fact: &T) -> Self {
        let fields = serde_json::to_vec(fact).expect("facts are plain data");
        Self::Extension { tag: T::TAG, fields }
    }

    /// Returns `None` for any other kind of fact.
    pub fn as_extension<T: Extension>(&self) -> Option<T> {
        match self {
            Self::Extension { tag, fields } if *tag == T::TAG => {
                serde_json::from_slice(fields).ok()
            }
            _ => None,
        }
    }

    /// Or may, or has a say in where one starts.
    pub(crate) fn affects_versions(&self) -> bool {
        matches!(self, Self::Truncated | Self::Connected | Self::Accepted | Self::StillOpen { .. })
    }

    pub(crate) fn is_refusal(&self) -> bool {
        matches!(self, Self::Action(deed) if deed.error.is_some())
    }

    /// All that a search for text looks at.
    pub(crate) fn for_each_text(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Named(name) | Self::PreviouslyNamed(name) => visit(split_stored_name(name).1),
            Self::Described { description, .. } => description.for_each_text(visit),
            _ => {}
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Description {
    Process(Box<Program>),
    /// A file that is known only by name has no inode number.
    File {
        inode: Option<u64>,
    },
    Symlink {
        target: Vec<u8>,
    },
    /// An end that is not known is the unspecified address, with port 0.
    Tcp {
        local: SocketAddr,
        remote: SocketAddr,
    },
    Unix {
        name: Vec<u8>,
    },
    User {
        uid: u32,
        name: Option<Vec<u8>>,
    },
    Unit {
        process: ObjectId,
        pid: Option<u32>,
        exe: Vec<u8>,
        number: u64,
        is_guessed: bool,
    },
    /// Without an address, it stands for many.
    Memory {
        address: Option<u64>,
    },
    /// What one socket sent to one address, or received from one. Either may be unspecified.
    Udp {
        local: SocketAddr,
        remote: SocketAddr,
    },
    /// For what has nothing to say of itself but a few words.
    Labelled(Vec<u8>),
    Login {
        service: Vec<u8>,
        address: Option<IpAddr>,
        user: Vec<u8>,
    },
}

impl Description {
    pub(crate) fn for_each_text(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Process(program) => {
                program.script.iter().chain([&program.exe]).for_each(|path| visit(path));
                visit(&program.command_line());
            }
            Self::Unix { name } => visit(&unix_socket_name(name)),
            _ => {}
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProcessContext {
    /// The effective user, group and capabilities.
    pub uid: u32,
    pub user: Option<Vec<u8>>,
    pub gid: u32,
    /// All ones if they are not known.
    pub capabilities: u64,
    pub login_uid: Option<u32>,
    pub login_user: Option<Vec<u8>>,
    pub session: Option<u32>,
    pub cgroup: Vec<u8>,
    pub container: Option<String>,
    pub pod: Option<String>,
    pub systemd_unit: Option<String>,
}

/// An entry in a process's timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Action {
    pub event: String,
    pub detail: Vec<u8>,
    /// The name of the error with which it was refused.
    pub error: Option<String>,
    pub object: Option<ObjectId>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Program {
    pub pid: u32,
    pub uid: u32,
    pub user: Option<Vec<u8>>,
    pub exe: Vec<u8>,
    /// The script that was run, if `exe` is its interpreter.
    pub script: Option<Vec<u8>>,
    pub cwd: Vec<u8>,
    pub argv: Vec<Vec<u8>>,
    pub is_argv_truncated: bool,
    /// In its own pid namespace.
    pub inner_pid: Option<u32>,
    /// The executable, and the stamp under which that has its hash.
    pub exe_content: Option<(ObjectId, u64)>,
}

impl Program {
    pub(crate) fn command_line(&self) -> Vec<u8> {
        self.argv.join(&b' ')
    }
}

impl Action {
    pub const ANOMALY: &str = "anomaly";
}
