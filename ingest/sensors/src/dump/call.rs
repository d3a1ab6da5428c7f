//! One system call, as audit would report it.

/// As x86-64 numbers them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Number {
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

/// As a register holds it.
pub(super) const AT_FDCWD: u64 = crate::AT_FDCWD as u32 as u64;

pub(super) const REGULAR: u32 = 0o100_644;
pub(super) const FOLDER: u32 = 0o040_755;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Inode {
    /// The major and minor number.
    pub device: (u32, u32),
    pub number: u64,
}

/// A `PATH` record.
#[derive(Clone)]
pub(super) struct Item {
    pub name: Vec<u8>,
    /// `None` where the recording does not say which file it was.
    pub inode: Option<Inode>,
    pub mode: u32,
    pub nametype: &'static str,
}

impl Item {
    pub fn named(name: &[u8], mode: u32) -> Self {
        Self { name: name.to_vec(), inode: None, mode, nametype: "NORMAL" }
    }

    pub fn with_type(self, nametype: &'static str) -> Self {
        Self { nametype, ..self }
    }

    /// The kernel lists this first, when a name is made or removed.
    pub fn parent(&self) -> Self {
        let end = memchr::memrchr(b'/', &self.name).map_or(0, |slash| slash + 1);
        Self::named(&self.name[..end], FOLDER).with_type("PARENT")
    }
}

/// The record that only some calls have.
pub(super) enum Detail<'a> {
    Arguments(&'a [Vec<u8>]),
    /// A `struct sockaddr`.
    Address(&'a [u8]),
    Pair([u64; 2]),
    Mapped {
        descriptor: u64,
        flags: u64,
    },
    Target(&'a super::process::Identity),
    Module(&'a [u8]),
}

pub(super) struct Call<'a> {
    pub number: Number,
    pub args: [u64; 4],
    /// `None` if it never returns.
    pub exit: Option<i64>,
    pub detail: Option<Detail<'a>>,
    pub items: Vec<Item>,
}

impl<'a> Call<'a> {
    /// One that returns 0. The arguments that are left out are 0 too.
    pub fn new(number: Number, given: &[u64]) -> Self {
        let args = std::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
        Self { number, args, exit: Some(0), detail: None, items: Vec::new() }
    }

    pub fn returning(self, value: u64) -> Self {
        Self { exit: Some((value & i64::MAX as u64) as i64), ..self }
    }

    /// An errno of 0 is success.
    pub fn ending_in(self, errno: u32) -> Self {
        Self { exit: Some(-i64::from(errno)), ..self }
    }

    pub fn with(self, detail: Detail<'a>) -> Self {
        Self { detail: Some(detail), ..self }
    }

    pub fn on(self, items: impl Into<Vec<Item>>) -> Self {
        Self { items: items.into(), ..self }
    }
}
