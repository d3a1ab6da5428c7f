//! Events as the collector saw them. Paths and arguments are raw bytes, and hostile.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::Hint;
pub use crate::wire::{
    ActionKind, Change, EventClass, KeyKind, LossCause, Mark, SuppressionReason,
};
use crate::wire::{UNIT_GUESSED, UNIT_SHIFT};

/// Nanoseconds on the host's boot clock, which never steps.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct BootNs(pub u64);

/// A hash of the kernel's identity for a process, or for anything that data flows through.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Key(pub u64);

impl Key {
    /// `None` for the key 0, which stands for nothing, and for a kind that a later release has added.
    pub fn kind(self) -> Option<KeyKind> {
        KeyKind::from_number(self.0 as u8 & 15)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One of a process's units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit(pub u64);

impl Unit {
    /// Whether the collector inferred it, in a program that has no markers.
    pub fn is_guessed(self) -> bool {
        self.0 & UNIT_GUESSED != 0
    }

    pub fn number(self) -> u64 {
        self.0 >> UNIT_SHIFT
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    pub time: BootNs,
    /// The process that acted; the key 0 in the agent's own records.
    pub producer: Key,
    pub unit: Option<Unit>,
    pub kind: EventKind,
}

/// Ingest checkpoints store these by position, so a new variant goes at the end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EventKind {
    /// Describes the producer.
    Image(Box<Image>),
    /// The producer's, from now on.
    Context(Box<Context>),
    /// The producer was running before it came into scope. The parent is its present one.
    Preexisting {
        started: BootNs,
        parent: Option<Key>,
    },
    /// The producer had this descriptor when it came into scope.
    HadOpen {
        key: Key,
        descriptor: u32,
    },
    /// Describes a process that the producer reaches into, and that may be out of scope.
    TargetProcess {
        key: Key,
        ids: ProcessIds,
        exe: Path,
    },
    Fork {
        child: Key,
        /// When the call began.
        entered: BootNs,
        ids: ProcessIds,
    },
    /// The producer is the new image. Its executable is the interpreter, if there is a script.
    Exec {
        previous: Option<Key>,
        script: Option<Vec<u8>>,
    },
    /// The status is as `wait` reports it.
    Exit {
        status: u32,
    },

    File {
        key: Key,
        inode: u64,
        path: Path,
    },
    Tcp {
        key: Key,
        endpoints: Box<Endpoints>,
    },
    /// An abstract name starts with a zero byte.
    Unix {
        key: Key,
        name: Vec<u8>,
    },

    Udp {
        key: Key,
        is_sent: bool,
        is_connected: bool,
        /// Either may be unspecified: a socket that takes any address, or a sender that is not known.
        endpoints: Box<Endpoints>,
        network_namespace: u32,
    },
    /// The number is an IPC object's id, or a socket's family above 16 bits of protocol.
    Channel {
        key: Key,
        number: u32,
    },
    /// An overlay made this file, at some earlier time, as a copy of one in a lower layer.
    CopyUp {
        key: Key,
        lower: Key,
        inode: u64,
    },
    /// The key has come to stand for a new object.
    NewObject {
        key: Key,
    },

    /// A busy flow's interval stands for events that may or may not have come.
    Read {
        key: Key,
        until: BootNs,
        is_busy: bool,
    },
    Write {
        key: Key,
        busy_until: Option<BootNs>,
    },
    /// The producer asked for a signal to the process `key`, or acted on it with ptrace.
    SignalOrPtrace {
        key: Key,
        is_signal: bool,
        busy_until: Option<BootNs>,
    },
    /// The write or copy to `key` that began at this same time has failed. A copy into memory goes by
    /// its source, and a submitted call by name by its producer.
    Undo {
        key: Key,
    },
    /// A copy in the kernel began. It has no end yet in the record from the call's entry. For an
    /// asynchronous read or write one key is 0, and stands for the producer's memory.
    Copy {
        from: Key,
        to: Key,
        until: Option<BootNs>,
        is_busy: bool,
    },
    Map {
        key: Key,
        returned: BootNs,
        range: Range,
        can_write: bool,
    },
    Unmap {
        returned: BootNs,
        range: Range,
    },
    /// The old range is empty if it stays mapped.
    Remap {
        returned: BootNs,
        old: Range,
        new: Range,
    },
    /// A file that `is_emptied` starts a new life at this instant.
    Change {
        key: Key,
        change: Change,
        is_emptied: bool,
    },
    ByName(Box<ByName>),
    Connect {
        key: Key,
    },
    Accept {
        key: Key,
    },
    /// A socket that is closed, and was opened then, is still in use.
    Linger {
        key: Key,
        opened: BootNs,
    },
    Mark {
        mark: Mark,
        value: u64,
    },
    Action(Box<Action>),
    Hint(Box<Hint>),
    /// The producer, or a tree that it is part of, is over its share of a ring that is filling up.
    Flood {
        is_paused: bool,
    },
    Anomaly(Box<Anomaly>),

    Loss {
        until: BootNs,
        cause: LossCause,
        count: u64,
    },
    User {
        uid: u32,
        name: Vec<u8>,
    },
    /// Those of a process that was running before it came into scope, as the agent found them.
    Arguments {
        key: Key,
        argv: Vec<Vec<u8>>,
        is_cut: bool,
    },
    /// Of the content that a file had when it had this stamp.
    Digest {
        key: Key,
        stamp: u64,
        sha256: Box<[u8; 32]>,
    },
    /// One that the header could not foresee.
    BlindSpot(Vec<u8>),
    /// Every record that the kernel wrote or held before this time is earlier in the log.
    Checkpoint {
        wall_ns: u64,
        totals: Box<Totals>,
    },
    /// The last record of a whole log, after that many frames.
    End {
        frames: u64,
        live_threads: u64,
    },
    /// A record from a later release, which this one can skip but cannot interpret.
    Unknown(Box<UnknownRecord>),
}

/// An extension record of an unknown type, or another record with an unknown value in a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownRecord {
    pub tag: u8,
    /// The type of an extension record.
    pub extension: Option<u64>,
    /// The record's fields, as they were encoded.
    pub fields: Vec<u8>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub ids: ProcessIds,
    pub exe: Key,
    /// Differs for each content that the executable has had.
    pub stamp: u64,
    pub inode: u64,
    pub path: Path,
    pub cwd: Path,
    pub argv: Vec<Vec<u8>>,
    pub is_argv_cut: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIds {
    pub pid: u32,
    /// In its own pid namespace, if that is not the recorder's.
    pub inner_pid: Option<u32>,
    pub uid: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The effective user, group and capabilities.
    pub uid: u32,
    pub real_uid: u32,
    pub gid: u32,
    pub capabilities: u64,
    /// As the kernel's audit system has them. They outlast a change of user.
    pub login_uid: Option<u32>,
    pub session: Option<u32>,
    /// The inode numbers of its mount, network, pid, user, IPC and UTS namespaces.
    pub namespaces: [u32; 6],
    pub cgroup: Path,
    /// In the pids controller, if that has a hierarchy of version 1.
    pub legacy_cgroup: Path,
    /// As another sensor names them. The collector leaves them to be told from the cgroup.
    pub container: String,
    pub pod: String,
}

/// A call that its program's profile does not know at that place. Calls are numbered as profiles do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anomaly {
    pub call: u16,
    /// The latest first, with 0 for none.
    pub preceding_calls: [u16; 8],
    /// A bit for each of those that it has never followed so.
    pub unknown_distances: u8,
    /// How many its thread has had, those without a record included.
    pub count: u32,
    pub is_arm: bool,
    /// It has discarded the profile's training data, and it has returned the profile to training.
    pub discards_training: bool,
    pub causes_relapse: bool,
    /// It may be that of another process, which ran the same file before that was hashed.
    pub is_shared: bool,
}

/// Something that a process did, or was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub kind: ActionKind,
    /// 0 if it worked.
    pub errno: u32,
    pub target: ActionTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActionTarget {
    /// The text is a mount's source, or the name of a module or program. Either may be empty.
    Named {
        name: PathArg,
        text: Vec<u8>,
    },
    Address {
        kind: KeyKind,
        address: SocketAddr,
    },
    Unix {
        name: Vec<u8>,
    },
}

/// A path as the kernel has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// Starts with `/` unless its beginning was cut, or it is in no folder (a pipe, a memfd).
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// The name had been removed by the time of the record.
    pub is_unlinked: bool,
    /// It starts from the root of a process in another mount namespace than the recorder.
    pub is_from_own_root: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// Addresses in a process's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub start: u64,
    pub len: u64,
}

/// A call that named its file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByName {
    pub change: Change,
    pub returned: BootNs,
    pub name: PathArg,
    /// The new name of a rename or link, or what a symlink points to.
    pub other: Option<PathArg>,
    pub follows_symlink: bool,
    pub is_dir: bool,
    /// It was recorded before it ran, so an undo may follow.
    pub is_submitted: bool,
    /// The file starts a new life when the call returns.
    pub is_emptied: bool,
    /// The files that the kernel was seen to change. Older kernels show none.
    pub changed_files: Vec<ChangedFile>,
}

/// Text from the caller's memory, and the folder that it starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathArg {
    pub dir: Path,
    pub text: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub key: Key,
    /// Whether the file had any name left after the call.
    pub is_linked: bool,
    /// After a rename or a link, one of its names: as a rule the new one.
    pub path: Option<Path>,
}

/// Counts since the recording began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub syscalls: u64,
    pub agent_cpu_ns: u64,
    /// Events that were dropped on purpose, by reason.
    pub suppressed: BTreeMap<String, u64>,
    /// That of all events, and that of the critical ones.
    pub tamper_windows: [TamperWindow; 2],
}

/// How long events were out of the log's reach, where root could have stopped them. The sums are over the
/// events, each with how many of its kind were waiting when it was written, itself included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TamperWindow {
    pub events: u64,
    pub waiting: u64,
    pub waited_us: u64,
    pub longest_us: u64,
}
