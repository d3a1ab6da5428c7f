//! A bit set of the kinds of system calls that a log contains.
//!
//! No log says which rules produced it, so the calls that appear in it are the only evidence of
//! what the rules cover. The replay infers flows for the kinds that are absent.
//!
//! The *replay* is the simulation of a host that turns its log into Backtrail's events.

use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Serialize};

use crate::{SensorEvent, Syscall, UNREPORTED_FD};

/// Checkpoints store these bits, so their values must not change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CallKinds(u32);

impl CallKinds {
    pub const NONE: Self = Self(0);
    pub const READ: Self = Self(1);
    pub const WRITE: Self = Self(1 << 1);
    pub const SEND_OR_RECEIVE: Self = Self(1 << 2);
    pub const COPY: Self = Self(1 << 3);
    pub const OPEN: Self = Self(1 << 4);
    pub const CLOSE: Self = Self(1 << 5);
    pub const DUP: Self = Self(1 << 6);
    pub const PIPE: Self = Self(1 << 7);
    pub const MAP: Self = Self(1 << 8);
    pub const CONNECT: Self = Self(1 << 9);
    pub const ACCEPT: Self = Self(1 << 10);
    pub const FORK: Self = Self(1 << 11);
    pub const EXEC: Self = Self(1 << 12);
    pub const EXIT: Self = Self(1 << 13);
    pub const RENAME: Self = Self(1 << 14);
    pub const SIGNAL: Self = Self(1 << 15);
    /// Variants such as `pread` and `writev`. Rules may cover them without `read` and `write`, or
    /// the other way round.
    pub const OTHER_TRANSFER: Self = Self(1 << 16);

    /// Returns the kind of call that `event` shows to be logged, which may be none.
    pub fn of(event: &SensorEvent) -> Self {
        use Syscall::*;
        let Some(call) = event.call else { return Self::NONE };
        // A call that comes with a notice is logged whatever the rules are. A sensor that names a
        // file in place of a descriptor does so only for the files of its policy.
        let is_exception = call.args[0] == UNREPORTED_FD as u64 || event.notice.is_some();
        match call.syscall {
            Read | Write | OtherRead | OtherWrite | Send | Receive if is_exception => Self::NONE,
            Read => Self::READ,
            Write => Self::WRITE,
            OtherRead | OtherWrite => Self::OTHER_TRANSFER,
            Send | Receive => Self::SEND_OR_RECEIVE,
            Sendfile | Splice | Tee => Self::COPY,
            Open | Openat | Openat2 | Creat => Self::OPEN,
            Close => Self::CLOSE,
            Dup | Dup2 | Dup3 => Self::DUP,
            Pipe | Pipe2 | Socketpair => Self::PIPE,
            Mmap => Self::MAP,
            Connect => Self::CONNECT,
            Accept | Accept4 => Self::ACCEPT,
            Fork | Vfork | Clone | Clone3 => Self::FORK,
            Execve | Execveat => Self::EXEC,
            ExitGroup => Self::EXIT,
            Rename | Renameat | Link | Linkat | Unlink | Unlinkat => Self::RENAME,
            Kill | Tgkill | PidfdSendSignal | Ptrace => Self::SIGNAL,
            _ => Self::NONE,
        }
    }

    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for CallKinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitOrAssign for CallKinds {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
