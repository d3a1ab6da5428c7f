//! Parses the constants that sensors and `ausearch -i` print by name, such as `O_CREAT|O_TRUNC`.
//!
//! Only the constants that the replay examines are listed, with their values on x86-64.

use syscalls::Errno;

use super::numbers::parse_number;
use crate::linux::{AT_FDCWD, S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG, S_IFSOCK};

/// The value of a command, signal or errno that is not listed. It must differ from all that are.
const UNLISTED: u64 = 0xff;
const MAX_ERRNO: i32 = 133;
/// The names of the signals without `SIG`, indexed by number.
#[rustfmt::skip]
const SIGNAL_NAMES: [&str; 32] = [
    "0", "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2",
    "PIPE", "ALRM", "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU",
    "XFSZ", "VTALRM", "PROF", "WINCH", "IO", "PWR", "SYS",
];
/// A flag with one of these prefixes that is not listed counts as 0, so that it sets no bit.
const FLAG_PREFIXES: [&str; 7] = ["O_", "__O_", "MAP_", "PROT_", "CLONE_", "SOCK_", "MFD_"];

/// Parses one name, or several with `|` between them.
pub(crate) fn parse_symbols(names: &[u8]) -> u64 {
    let Ok(names) = str::from_utf8(names) else { return UNLISTED };
    names.split('|').fold(0, |bits, name| bits | parse_symbol(name))
}

fn parse_symbol(name: &str) -> u64 {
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
        _ if FLAG_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => 0,
        _ => parse_signal(name).or_else(|| parse_hex(name)).unwrap_or(UNLISTED),
    }
}

fn parse_signal(name: &str) -> Option<u64> {
    let name = name.strip_prefix("SIG")?;
    SIGNAL_NAMES.iter().position(|signal| *signal == name).map(|number| number as u64)
}

fn parse_hex(text: &str) -> Option<u64> {
    parse_number::<16>(text.strip_prefix("0x")?.as_bytes())
}

/// Parses `ENOENT(No such...` or `-2(No such...` into a negated errno.
pub(super) fn parse_errno(text: &[u8]) -> i64 {
    let name = String::from_utf8_lossy(text.split(|&byte| byte == b'(').next().unwrap_or_default());
    if let Ok(number) = name.parse() {
        return number;
    }
    let errno = (1..=MAX_ERRNO).find(|&errno| Errno::new(errno).name() == Some(&name));
    -errno.map_or(UNLISTED as i64, i64::from)
}

/// Returns the file type bits of a mode such as `file,suid,755`, or 0 if the type is not known.
pub(super) fn parse_file_type(mode: &[u8]) -> u32 {
    const FILE_TYPES: [(&str, u32); 7] = [
        ("fifo", S_IFIFO),
        ("char", S_IFCHR),
        ("dir", S_IFDIR),
        ("block", S_IFBLK),
        ("file", S_IFREG),
        ("link", S_IFLNK),
        ("socket", S_IFSOCK),
    ];
    let file_type = FILE_TYPES.iter().find(|(name, _)| mode.starts_with(name.as_bytes()));
    file_type.map_or(0, |&(_, bits)| bits)
}
