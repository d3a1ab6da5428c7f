//! Translates a system call from the numbers and argument order of its architecture to those of
//! x86-64, which is the only form that the replay knows.

use super::Value;
use crate::Syscall;
use crate::linux::{FICLONE, FIOCLEX, FIONCLEX};

/// The calls behind `socketcall`, indexed by its first argument.
#[rustfmt::skip]
const SOCKETCALL_NAMES: [&str; 21] = [
    "", "socket", "bind", "connect", "listen", "accept", "getsockname", "getpeername", "socketpair",
    "send", "recv", "sendto", "recvfrom", "shutdown", "setsockopt", "getsockopt", "sendmsg",
    "recvmsg", "accept4", "recvmmsg", "sendmmsg",
];

// The calls behind `ipc`, by the low half of its first argument.
const IPC_MSGSND: u64 = 11;
const IPC_MSGRCV: u64 = 12;
const IPC_SHMAT: u64 = 21;

// PowerPC encodes ioctl requests differently.
const PPC_FIOCLEX: u32 = 0x2000_6601;
const PPC_FIONCLEX: u32 = 0x2000_6602;
const PPC_FICLONE: u32 = 0x8004_9409;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arch {
    X86_64,
    I386,
    Arm64,
    Arm,
    Ppc64,
    Ppc,
    S390,
}

impl Arch {
    /// Recognises an `arch` field by its `AUDIT_ARCH_*` number, or by its interpreted name.
    pub fn recognise(number: Option<u64>, name: &[u8]) -> Option<Self> {
        Some(match (number, name) {
            (Some(0xc000_003e), _) | (_, b"x86_64") => Self::X86_64,
            (Some(0x4000_0003), _) | (_, b"i386" | b"i486" | b"i586" | b"i686") => Self::I386,
            (Some(0xc000_00b7), _) | (_, b"aarch64") => Self::Arm64,
            (Some(0x4000_0028 | 0x28), _) | (_, [b'a', b'r', b'm', ..]) => Self::Arm,
            (Some(0x8000_0015 | 0xc000_0015), _) | (_, b"ppc64" | b"ppc64le") => Self::Ppc64,
            (Some(0x14), _) | (_, b"ppc") => Self::Ppc,
            (Some(0x8000_0016 | 0x16), _) | (_, b"s390x" | b"s390") => Self::S390,
            _ => return None,
        })
    }

    /// Returns the name of the call with this number, which is empty if the number is not known.
    pub fn call_name(self, number: usize) -> CallName<'static> {
        use syscalls::{aarch64, arm, powerpc, powerpc64, s390x, x86, x86_64};
        let name = match self {
            Self::X86_64 => x86_64::Sysno::new(number).map(|call| call.name()),
            Self::I386 => x86::Sysno::new(number).map(|call| call.name()),
            Self::Arm64 => aarch64::Sysno::new(number).map(|call| call.name()),
            Self::Arm => arm::Sysno::new(number).map(|call| call.name()),
            Self::Ppc64 => powerpc64::Sysno::new(number).map(|call| call.name()),
            Self::Ppc => powerpc::Sysno::new(number).map(|call| call.name()),
            Self::S390 => s390x::Sysno::new(number).map(|call| call.name()),
        };
        CallName { name: name.unwrap_or_default(), subcall: "" }
    }
}

#[derive(Clone, Copy)]
pub(super) struct CallName<'a> {
    name: &'a str,
    /// The `connect` of `socketcall(connect)`, as `ausearch -i` prints it. Otherwise it is empty.
    subcall: &'a str,
}

impl<'a> CallName<'a> {
    /// Parses a `syscall` field. Returns `None` if it has only a number, and the architecture is
    /// not known.
    pub fn parse(arch: Option<Arch>, value: Value<'a>) -> Option<Self> {
        let text = str::from_utf8(value.bytes()).ok()?;
        let (name, subcall) = text.trim_end_matches(')').split_once('(').unwrap_or((text, ""));
        match name.parse().or(subcall.parse()) {
            Ok(number) => Some(arch?.call_name(number)),
            Err(_) => Some(Self { name, subcall }),
        }
    }
}

/// A call as x86-64 would have made it.
pub(super) struct TranslatedCall {
    pub syscall: Syscall,
    pub args: [u64; 4],
    /// Whether the real arguments are in a separate `SOCKETCALL` record.
    pub is_socketcall: bool,
}

pub(super) fn translate(arch: Option<Arch>, call: CallName<'_>, args: [u64; 4]) -> TranslatedCall {
    use Arch::*;
    let CallName { name, subcall } = call;
    let [a0, a1, a2, a3] = args;
    let (name, args) = match (arch, name) {
        (Some(X86_64 | Arm64), _) => (name, args),
        (_, "socketcall") => {
            let by_number = SOCKETCALL_NAMES.get(a0 as usize).copied().unwrap_or_default();
            let syscall = Syscall::named(if subcall.is_empty() { by_number } else { subcall });
            return TranslatedCall { syscall, args: [0; 4], is_socketcall: true };
        }
        (_, "ipc") => match (a0 & 0xffff, subcall) {
            (IPC_MSGSND, _) | (_, "msgsnd") => ("msgsnd", [a1, 0, a2, a3]),
            (IPC_MSGRCV, _) | (_, "msgrcv") => ("msgrcv", [a1, 0, a2, 0]),
            (IPC_SHMAT, _) | (_, "shmat") => ("shmat", [a1, 0, a2, 0]),
            _ => (name, args),
        },
        (Some(S390), "clone") => (name, [a1, a0, a2, a3]),
        // These calls take a pointer to their arguments.
        (Some(S390), "mmap" | "mmap2") | (Some(I386), "mmap") => (name, [0; 4]),
        // The length is in two halves, and all that matters is whether it is 0.
        (Some(I386 | S390), "truncate64" | "ftruncate64") => (name, [a0, a1 | a2, 0, 0]),
        (_, "truncate64" | "ftruncate64") => (name, [a0, a2 | a3, 0, 0]),
        (Some(Ppc | Ppc64), "ioctl") => match a1 as u32 {
            PPC_FIOCLEX => (name, [a0, FIOCLEX.into(), a2, a3]),
            PPC_FIONCLEX => (name, [a0, FIONCLEX.into(), a2, a3]),
            PPC_FICLONE => (name, [a0, FICLONE.into(), a2, a3]),
            _ => (name, args),
        },
        _ => (name, args),
    };
    TranslatedCall { syscall: Syscall::named(name), args, is_socketcall: false }
}
