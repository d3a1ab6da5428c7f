//! From a call as its architecture numbers and passes it, to one of x86-64.

use super::Value;
use crate::Syscall;

/// By the number that `socketcall` is given.
const SOCKET_CALLS: &str = " socket bind connect listen accept getsockname getpeername socketpair \
    send recv sendto recvfrom shutdown setsockopt getsockopt sendmsg recvmsg accept4 recvmmsg sendmmsg";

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
    pub fn of(number: Option<u64>, name: &[u8]) -> Option<Self> {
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

    /// Empty if it is not known.
    pub fn name_of(self, number: usize) -> &'static str {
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
        name.unwrap_or_default()
    }
}

/// A call's name, and for one of `ausearch -i` such as `socketcall(connect)`, the inner one too.
pub(super) type Names<'a> = (&'a str, &'a str);

/// `None` if the call has only a number, on an architecture that is not known.
pub(super) fn names<'a>(arch: Option<Arch>, call: Value<'a>) -> Option<Names<'a>> {
    let text = str::from_utf8(call.bytes()).ok()?;
    let (outer, inner) = text.trim_end_matches(')').split_once('(').unwrap_or((text, ""));
    match outer.parse().or(inner.parse()) {
        Ok(number) => Some((arch?.name_of(number), "")),
        Err(_) => Some((outer, inner)),
    }
}

/// The flag says that the arguments are in a `SOCKETCALL` record.
pub(super) fn translate(
    arch: Option<Arch>,
    (name, inner): Names<'_>,
    args: [u64; 4],
) -> (Syscall, [u64; 4], bool) {
    use Arch::*;
    let [a, b, c, d] = args;
    let (name, args) = match (arch, name) {
        (Some(X86_64 | Arm64), _) => (name, args),
        (_, "socketcall") => {
            let numbered = SOCKET_CALLS.split(' ').nth(a as usize).unwrap_or_default();
            let name = if inner.is_empty() { numbered } else { inner };
            return (Syscall::named(name), [0; 4], true);
        }
        (_, "ipc") => match (a & 0xffff, inner) {
            (11, _) | (_, "msgsnd") => ("msgsnd", [b, 0, c, d]),
            (12, _) | (_, "msgrcv") => ("msgrcv", [b, 0, c, 0]),
            (21, _) | (_, "shmat") => ("shmat", [b, 0, c, 0]),
            _ => (name, args),
        },
        (Some(S390), "clone") => (name, [b, a, c, d]),
        // These take a pointer to their arguments.
        (Some(S390), "mmap" | "mmap2") | (Some(I386), "mmap") => (name, [0; 4]),
        // The length is in two halves, and all that matters is whether it is 0.
        (Some(I386 | S390), "truncate64" | "ftruncate64") => (name, [a, b | c, 0, 0]),
        (_, "truncate64" | "ftruncate64") => (name, [a, c | d, 0, 0]),
        (Some(Ppc | Ppc64), "ioctl") => match b as u32 {
            0x2000_6601 => (name, [a, 0x5451, c, d]),
            0x2000_6602 => (name, [a, 0x5450, c, d]),
            0x8004_9409 => (name, [a, 0x4004_9409, c, d]),
            _ => (name, args),
        },
        _ => (name, args),
    };
    (Syscall::named(name), args, false)
}
