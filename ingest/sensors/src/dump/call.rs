//! Describes one system call as audit would report it, before it is written as text.
//!
//! A *dump* writes a recording as an audit log.

use super::identity::Identity;
use crate::linux::{S_IFDIR, S_IFREG};
use crate::{Inode, NameType};

/// The x86-64 numbers of the calls that a dump contains.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SyscallNumber {
    Read = 0,
    Write = 1,
    Close = 3,
    Mmap = 9,
    Munmap = 11,
    Mremap = 25,
    Sendfile = 40,
    Socket = 41,
    Connect = 42,
    Accept = 43,
    Sendto = 44,
    Recvfrom = 45,
    Bind = 49,
    Listen = 50,
    Getsockname = 51,
    Getpeername = 52,
    Socketpair = 53,
    Clone = 56,
    Execve = 59,
    Kill = 62,
    Truncate = 76,
    Rename = 82,
    Mkdir = 83,
    Rmdir = 84,
    Link = 86,
    Unlink = 87,
    Symlink = 88,
    Chmod = 90,
    Chown = 92,
    Ptrace = 101,
    Mknod = 133,
    PivotRoot = 155,
    Chroot = 161,
    Mount = 165,
    Umount2 = 166,
    InitModule = 175,
    DeleteModule = 176,
    Setxattr = 188,
    ExitGroup = 231,
    Openat = 257,
    ProcessVmReadv = 310,
    ProcessVmWritev = 311,
    Renameat2 = 316,
    Bpf = 321,
    PidfdGetfd = 438,
}

/// `AT_FDCWD` as a register holds it.
pub(super) const AT_FDCWD: u64 = crate::AT_FDCWD as u32 as u64;

// A recording has no permissions, so these are the usual ones.
pub(super) const FILE_MODE: u32 = S_IFREG | 0o644;
pub(super) const DIR_MODE: u32 = S_IFDIR | 0o755;

/// The content of a `PATH` record.
#[derive(Clone)]
pub(super) struct PathRecord {
    pub name: Vec<u8>,
    /// `None` where the recording does not say which file the name led to.
    pub inode: Option<Inode>,
    pub mode: u32,
    pub name_type: NameType,
}

impl PathRecord {
    /// Returns a record without an inode.
    pub fn new(name: &[u8], mode: u32) -> Self {
        Self { name: name.to_vec(), inode: None, mode, name_type: NameType::Normal }
    }

    /// Returns a record for text that was not resolved to a file.
    pub fn unresolved(name: &[u8]) -> Self {
        Self::new(name, 0).with_type(NameType::Unknown)
    }

    pub fn with_type(self, name_type: NameType) -> Self {
        Self { name_type, ..self }
    }

    /// Returns the record of the parent directory, which the kernel lists first when a name is
    /// created or removed.
    pub fn parent(&self) -> Self {
        let end = memchr::memrchr(b'/', &self.name).map_or(0, |slash| slash + 1);
        Self::new(&self.name[..end], DIR_MODE).with_type(NameType::Parent)
    }
}

/// The content of an auxiliary record, which only some calls have.
pub(super) enum AuxRecord<'a> {
    Execve(&'a [Vec<u8>]),
    /// The bytes of a `struct sockaddr`.
    Sockaddr(&'a [u8]),
    FdPair([u64; 2]),
    Mmap {
        descriptor: u64,
        flags: u64,
    },
    /// The process that was signalled or traced.
    ObjPid(&'a Identity),
    /// The name of a kernel module.
    KernModule(&'a [u8]),
}

pub(super) struct Call<'a> {
    pub number: SyscallNumber,
    pub args: [u64; 4],
    /// The return value, or `None` if the call never returns.
    pub exit: Option<i64>,
    pub aux: Option<AuxRecord<'a>>,
    pub paths: Vec<PathRecord>,
}

impl<'a> Call<'a> {
    /// Creates a call that returns 0. The arguments after `leading_args` are 0 too.
    pub fn new(number: SyscallNumber, leading_args: &[u64]) -> Self {
        let args = std::array::from_fn(|index| leading_args.get(index).copied().unwrap_or(0));
        Self { number, args, exit: Some(0), aux: None, paths: Vec::new() }
    }

    /// Sets the return value, without its top bit, so that it cannot look like a failure.
    pub fn returning(self, value: u64) -> Self {
        Self { exit: Some((value & i64::MAX as u64) as i64), ..self }
    }

    /// Makes the call fail with `errno`, or succeed if that is 0.
    pub fn with_errno(self, errno: u32) -> Self {
        Self { exit: Some(-i64::from(errno)), ..self }
    }

    pub fn with_aux(self, aux: AuxRecord<'a>) -> Self {
        Self { aux: Some(aux), ..self }
    }

    pub fn with_paths(self, paths: impl Into<Vec<PathRecord>>) -> Self {
        Self { paths: paths.into(), ..self }
    }
}
