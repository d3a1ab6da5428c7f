//! What a sensor says of one event. It has the shape of an audit event, which says the most, and any
//! part may be missing. Text is raw bytes, empty where it is not known, and hostile.
//!
//! Reports are stored with postcard, which numbers variants and fields by position. The parts that
//! reports share are stored apart.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{SharedBytes, Syscall};

/// As an argument or a result: a descriptor whose number the sensor does not give. The report's first
/// item, or else its addresses, say what the descriptor stands for.
pub const UNREPORTED_FD: i32 = i32::MAX;
/// As an argument: the working folder.
pub const AT_FDCWD: i32 = -100;
/// Only a call that loads a module has more, for the files that it makes.
pub(crate) const MAX_PATH_ITEMS: usize = 256;
/// The kernel cuts a title here.
pub(crate) const MAX_PROCTITLE_LEN: usize = 128;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SensorEvent {
    /// Since 1970. Audit stamps a call when it begins.
    pub time_ns: u64,
    /// The kernel's number for an audit event, given when the call ends. The daemon's own records
    /// (`DAEMON_*`) count apart, and have none here.
    pub serial: Option<u32>,
    #[serde(skip)]
    pub actor: Option<Arc<Actor>>,
    pub call: Option<Call>,
    /// After an exec, the new program's.
    pub arguments: Option<Arguments>,
    /// The actor's command line as the kernel cut it, with zero bytes between the arguments.
    #[serde(skip)]
    pub proctitle: SharedBytes,
    /// It was, before it was [replaced](Self::replace_title).
    pub was_proctitle_truncated: bool,
    #[serde(skip)]
    pub cwd: SharedBytes,
    /// In the order of their numbers.
    pub paths: Vec<PathItem>,
    /// The address that the call was given or returned: as a rule the peer's.
    pub address: Option<Address>,
    /// The socket's own, where a sensor gives both.
    pub local_address: Option<SocketAddr>,
    pub detail: Option<CallDetail>,
    pub notice: Option<Notice>,
}

/// The process, as it is when the call ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Actor {
    /// The thread group's, on the host.
    pub pid: u32,
    pub ppid: Option<u32>,
    pub inner_pid: Option<u32>,
    /// Without the kernel's ` (deleted)`.
    #[serde(with = "serde_bytes")]
    pub exe: Vec<u8>,
    /// The task's short name, if `exe` is not known.
    #[serde(with = "serde_bytes")]
    pub comm: Vec<u8>,
    pub user: User,
    pub effective_user: User,
    /// The effective group.
    pub gid: Option<u32>,
    /// Both are left empty where the kernel has them unset.
    pub login_user: User,
    pub session: Option<u32>,
    /// The runtime's id, without a scheme.
    pub container: String,
    pub pod: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct User {
    pub uid: Option<u32>,
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub syscall: Syscall,
    /// The first four, in the order and with the flags of x86-64. A descriptor is in the low 32 bits.
    /// A pointer says nothing, and may be 0.
    pub args: [u64; 4],
    /// A failure is a negated errno, as x86-64 numbers them. `None` if the call never returned.
    pub result: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Arguments {
    /// Each ends with a zero byte.
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    pub is_truncated: bool,
}

/// A name that the call looked up: an audit `PATH` record. An exec lists the file that was named, then
/// any interpreters, then the loader. A rename or a link lists the old name before the new one, and a
/// symlink its target before itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathItem {
    /// As the caller gave it.
    #[serde(with = "serde_bytes")]
    pub name: Vec<u8>,
    pub name_type: NameType,
    pub inode: Option<Inode>,
    /// Only the bits of the file's type, or 0.
    pub mode: u32,
    /// The major and minor number of a device.
    pub rdev: (u32, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Inode {
    /// Major and minor.
    pub device: (u32, u32),
    pub number: u64,
}

/// Audit's `nametype`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum NameType {
    #[default]
    Unknown,
    Normal,
    Parent,
    Create,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Address {
    Ip(SocketAddr),
    /// An abstract name starts with a zero byte, and an unnamed socket has none.
    Unix(#[serde(with = "serde_bytes")] Vec<u8>),
    Other {
        family: u16,
    },
}

impl SensorEvent {
    pub(crate) fn is_proctitle_truncated(&self) -> bool {
        self.was_proctitle_truncated || self.proctitle.len() >= MAX_PROCTITLE_LEN
    }

    /// Only its length tells that a title is cut, and redaction changes that.
    pub fn replace_proctitle(&mut self, title: SharedBytes) {
        (self.was_proctitle_truncated, self.proctitle) = (self.is_proctitle_truncated(), title);
    }

    pub(crate) fn actor_mut(&mut self) -> Option<&mut Actor> {
        self.actor.as_mut().map(Arc::make_mut)
    }
}

impl Address {
    pub(crate) fn ip(&self) -> Option<SocketAddr> {
        if let Self::Ip(address) = self { Some(*address) } else { None }
    }
}

/// What only some calls have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CallDetail {
    /// The descriptors of a pipe or a socket pair.
    DescriptorPair([i32; 2]),
    /// `flags` are those of `mmap`.
    Mapping { descriptor: i32, flags: u32 },
    /// Of `openat2`.
    OpenFlags(u32),
    /// The host's pid of a process that was signalled or traced.
    TargetPid(u32),
    /// A connect, accept, send or receive on an `UNREPORTED_FD` descriptor was of datagrams.
    DatagramSocket,
}

/// What a record says that is no part of a call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Notice {
    /// A successful `USER_LOGIN`, or a successful `USER_START` that has an address. The actor is the
    /// service, and has the new session.
    Login {
        address: Option<IpAddr>,
        account: User,
    },
    /// The kernel had a reason of its own to log the call, such as a denial or a new session, so the
    /// call says nothing of the rules.
    LoggedWithoutRule,
    /// The sensor says that it lost events, and perhaps how many.
    Lost(Option<u64>),
    /// A rule was added or removed.
    RulesChanged,
    Boot,
    Shutdown,
    /// The sensor began or ceased to write its log.
    Started,
    Stopped,
    /// The actor was killed by this signal.
    Killed(u32),
    /// An io_uring request, whose descriptors are not told.
    IoUring,
    /// The actor is described only as the parent of another, or was running before the sensor was.
    /// It may have `arguments`, and the report's time is that of its start.
    AlreadyRunning,
}
