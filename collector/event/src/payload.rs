//! The structs that events carry: process images, paths, actions and the recorder's totals.
//!
//! Ingest checkpoints store their fields by position, so the order of fields must not change.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::{ActionKind, BootNs, Change, Key, KeyKind};

/// An extension record of an unknown type, or another record with an unknown value in a field.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownRecord {
    pub tag: u8,
    /// The type of an extension record.
    pub extension: Option<u64>,
    /// The record's fields, as they were encoded.
    pub fields: Vec<u8>,
}

/// The program that a process runs between two execs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub ids: ProcessIds,
    pub exe: Key,
    /// A number that differs for each content that the executable has had.
    pub stamp: u64,
    /// The executable's inode number.
    pub inode: u64,
    /// The executable's path.
    pub path: Path,
    pub cwd: Path,
    pub argv: Vec<Vec<u8>>,
    pub is_argv_cut: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessIds {
    pub pid: u32,
    /// The pid in the process's own pid namespace, if that is not the recorder's.
    pub inner_pid: Option<u32>,
    pub uid: u32,
}

/// The credentials, namespaces and cgroups of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Context {
    /// The effective user id.
    pub uid: u32,
    pub real_uid: u32,
    /// The effective group id.
    pub gid: u32,
    /// The effective capabilities.
    pub capabilities: u64,
    /// The login uid of the kernel's audit system, which outlasts a change of user.
    pub login_uid: Option<u32>,
    /// The session id of the kernel's audit system, which outlasts a change of user.
    pub session: Option<u32>,
    /// The inode numbers of the mount, network, pid, user, IPC and UTS namespaces.
    pub namespaces: [u32; 6],
    pub cgroup: Path,
    /// The cgroup in the pids controller, if that controller has a version 1 hierarchy.
    pub legacy_cgroup: Path,
    /// The container as an external sensor names it. The collector leaves this empty, because
    /// ingest derives the container from the cgroup.
    pub container: String,
    /// The pod as an external sensor names it. The collector leaves this empty too.
    pub pod: String,
}

/// A system call that its program's behaviour profile does not know in that position.
///
/// Calls are identified by the ids that profiles use, which are not the kernel's numbers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anomaly {
    pub call: u16,
    /// The thread's previous calls, latest first, with 0 for none.
    pub preceding_calls: [u16; 8],
    /// Bit `n` is set if `call` has never followed `preceding_calls[n]` at that distance.
    pub unknown_distances: u8,
    /// The number of anomalies that the thread has had, including those that left no record.
    pub count: u32,
    /// Whether the ids are those of arm64 rather than x86-64.
    pub is_arm: bool,
    /// Whether this anomaly discarded the profile's training data.
    pub discards_training: bool,
    /// Whether this anomaly returned the profile to training.
    pub causes_relapse: bool,
    /// Whether the call may be that of another process, which ran the same executable before it
    /// was hashed.
    pub is_shared: bool,
}

/// An operation for a process's timeline, which the process performed or was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Action {
    pub kind: ActionKind,
    /// The error number, or 0 if the operation succeeded.
    pub errno: u32,
    pub target: ActionTarget,
}

/// The object of an [`Action`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActionTarget {
    /// A path, and a text that is a mount's source or the name of a module or BPF program. Either
    /// may be empty.
    Named { name: PathArg, text: Vec<u8> },
    /// The address of a network socket.
    Address { kind: KeyKind, address: SocketAddr },
    /// The name of a Unix socket.
    Unix { name: Vec<u8> },
}

/// A path that the kernel has resolved.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Path {
    /// The path starts with `/`, unless its beginning was cut or the object is in no directory, as
    /// a pipe or a memfd is.
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// Whether the name had been removed by the time of the record.
    pub is_unlinked: bool,
    /// Whether the path starts from the root of a process that is in another mount namespace than
    /// the recorder.
    pub is_from_own_root: bool,
}

/// A path as a process passed it to a system call, before the kernel resolved it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PathArg {
    /// The directory that the text is resolved from.
    pub dir: Path,
    /// The text from the caller's memory.
    pub text: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoints {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// A range of addresses in a process's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub start: u64,
    pub len: u64,
}

/// A system call that changed a file which it named by a path, such as `rename` or `unlink`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ByName {
    pub change: Change,
    /// The time at which the call returned.
    pub returned: BootNs,
    pub name: PathArg,
    /// The new name of a rename or link, or the target of a symlink.
    pub other: Option<PathArg>,
    pub follows_symlink: bool,
    pub is_dir: bool,
    /// Whether the call is an asynchronous request that was recorded before it ran, so that an
    /// `Undo` event may follow.
    pub is_submitted: bool,
    /// Whether a new version of the file starts when the call returns.
    pub is_emptied: bool,
    /// The files that the kernel was seen to change. Older kernels show none.
    pub changed_files: Vec<ChangedFile>,
}

/// A file that the kernel was seen to change during a [`ByName`] call.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChangedFile {
    pub key: Key,
    /// Whether the file had any name left after the call.
    pub is_linked: bool,
    /// One of the file's names after a rename or a link, usually the new one.
    pub path: Option<Path>,
}

/// The recorder's counters, from the start of the recording.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub syscalls: u64,
    pub agent_cpu_ns: u64,
    /// The number of events that were dropped on purpose, by the name of the reason.
    pub suppressed: BTreeMap<String, u64>,
    /// The tamper window of all events, and then that of the critical events alone.
    pub tamper_windows: [TamperWindow; 2],
}

/// Measures how long events waited in the kernel, where root could have kept them from the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TamperWindow {
    pub events: u64,
    /// The sum, over all `events`, of how many such events were waiting when each was written to
    /// the log, itself included.
    pub waiting: u64,
    /// The sum of the times that the events waited.
    pub waited_us: u64,
    pub longest_us: u64,
}
