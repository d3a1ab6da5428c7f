//! Events as the collector saw them. Paths and arguments are raw bytes, and hostile.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

pub use crate::wire::{Change, Kind, Loss, Mark, Reason};
use crate::wire::{UNIT_GUESSED, UNIT_SHIFT};

/// Nanoseconds on the host's boot clock, which never steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BootNs(pub u64);

/// A hash of the kernel's identity for a process, file, pipe or connection.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub u64);

impl Key {
    /// `None` for the key 0, which stands for nothing.
    pub fn kind(self) -> Option<Kind> {
        Kind::from_number(self.0 as u8 & 7)
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// One of a process's units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub time: BootNs,
    /// The process that acted; the key 0 in the agent's own records.
    pub producer: Key,
    pub unit: Option<Unit>,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum What {
    /// Describes the producer.
    Image(Box<Image>),
    Fork {
        child: Key,
        /// When the call began.
        entered: BootNs,
        pid: u32,
        uid: u32,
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
        ends: Box<Ends>,
    },
    /// An abstract name starts with a zero byte.
    Unix {
        key: Key,
        name: Vec<u8>,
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
    /// The write or copy to `key` that began at this same time has failed.
    Undo {
        key: Key,
    },
    /// A copy in the kernel began. It has no end yet in the record from the call's entry.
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

    Loss {
        until: BootNs,
        cause: Loss,
        count: u64,
    },
    User {
        uid: u32,
        name: Vec<u8>,
    },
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
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Image {
    pub pid: u32,
    pub uid: u32,
    pub exe: Key,
    pub cwd: Path,
    pub argv: Vec<Vec<u8>>,
    pub is_argv_cut: bool,
}

/// A path as the kernel has it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Path {
    /// Starts with `/` unless its beginning was cut, or it is in no folder (a pipe, a memfd).
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// The name had been removed by the time of the record.
    pub is_unlinked: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ends {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

/// Addresses in a process's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub start: u64,
    pub len: u64,
}

/// A call that named its file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ByName {
    pub change: Change,
    pub returned: BootNs,
    pub name: Name,
    /// The new name of a rename or link, or what a symlink points to.
    pub other: Option<Name>,
    pub follows_symlink: bool,
    pub is_folder: bool,
    /// The file starts a new life when the call returns.
    pub is_emptied: bool,
    /// The files that the kernel was seen to change. Older kernels show none.
    pub witnesses: Vec<Witness>,
}

/// Text from the caller's memory, and the folder that it starts from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub folder: Path,
    pub text: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Witness {
    pub key: Key,
    /// Whether the file had any name left after the call.
    pub is_linked: bool,
    /// After a rename or a link, one of its names: as a rule the new one.
    pub path: Option<Path>,
}

/// Counts since the recording began.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub syscalls: u64,
    pub agent_cpu_ns: u64,
    /// Events that were dropped on purpose, by reason.
    pub suppressed: BTreeMap<String, u64>,
}
