//! The constants that sensors print by name, as far as a replay looks at them.

use syscalls::Errno;

use super::fields::number;
use crate::AT_FDCWD;

/// Of a command or a signal that is not listed: it must not pass for one that is.
const UNLISTED: u64 = 0xff;
const MAX_ERRNO: i32 = 133;
const SIGNALS: &str = "0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
const FLAGS: [&str; 7] = ["O_", "__O_", "MAP_", "PROT_", "CLONE_", "SOCK_", "MFD_"];

fn symbol(name: &str) -> u64 {
    match name {
        "F_DUPFD" | "PTRACE_TRACEME" | "EXIT_SUCCESS" | "ip" => 0,
        "O_WRONLY" | "PROT_READ" | "MAP_SHARED" | "SOCK_STREAM" | "EXIT_FAILURE"
        | "MFD_CLOEXEC" => 1,
        "local" | "unix" | "AF_UNIX" | "AF_LOCAL" => 1,
        "O_RDWR" | "PROT_WRITE" | "MAP_PRIVATE" | "SOCK_DGRAM" | "F_SETFD" => 2,
        "inet" | "ipv4" | "AF_INET" => 2,
        "SOCK_RAW" | "MAP_SHARED_VALIDATE" => 3,
        "SOCK_SEQPACKET" | "BPF_PROG_LOAD" => 5,
        "inet6" | "ipv6" | "AF_INET6" => 10,
        "netlink" | "AF_NETLINK" => 16,
        "packet" | "AF_PACKET" => 17,
        "MAP_ANONYMOUS" => 0x20,
        "O_CREAT" => 0o100,
        "O_EXCL" => 0o200,
        "O_TRUNC" => 0o1000,
        "O_CLOEXEC" | "SOCK_CLOEXEC" => 0o2000000,
        "O_PATH" => 0o10000000,
        "O_TMPFILE" | "__O_TMPFILE" => 0o20000000,
        "F_DUPFD_CLOEXEC" => 1030,
        "FIONCLEX" => 0x5450,
        "FIOCLEX" => 0x5451,
        "FICLONE" => 0x4004_9409,
        "CLONE_THREAD" => 0x10000,
        "AT_FDCWD" => AT_FDCWD as u32 as u64,
        _ if FLAGS.iter().any(|family| name.starts_with(family)) => 0,
        _ => {
            let signal = |name| SIGNALS.split(' ').position(|signal| signal == name);
            let hex = || number::<16>(name.strip_prefix("0x")?.as_bytes());
            name.strip_prefix("SIG")
                .and_then(signal)
                .map(|n| n as u64)
                .or_else(hex)
                .unwrap_or(UNLISTED)
        }
    }
}

/// One name, or several with `|` between them.
pub(crate) fn symbols(names: &[u8]) -> u64 {
    str::from_utf8(names)
        .map_or(UNLISTED, |names| names.split('|').map(symbol).fold(0, |a, b| a | b))
}

/// The negated errno of `ENOENT(No such...` or `-2(No such...`.
pub(super) fn failure(text: &[u8]) -> i64 {
    let name = String::from_utf8_lossy(text.split(|&byte| byte == b'(').next().unwrap_or_default());
    let named = || (1..=MAX_ERRNO).find(|&errno| Errno::new(errno).name() == Some(&name));
    name.parse().unwrap_or_else(|_| -named().map_or(UNLISTED as i64, i64::from))
}

/// A file's type, from the `file,suid,755` of `ausearch -i`.
pub(super) fn file_type(mode: &[u8]) -> u32 {
    let types = [
        ("fifo", 1),
        ("char", 2),
        ("dir", 4),
        ("block", 6),
        ("file", 8),
        ("link", 10),
        ("socket", 12),
    ];
    types
        .iter()
        .find(|(name, _)| mode.starts_with(name.as_bytes()))
        .map_or(0, |(_, bits)| bits << 12)
}
