//! The system calls that matter to a trace, by the kernel's names for them.
//!
//! Calls that have the same effect with the same arguments share one variant.

use serde::{Deserialize, Serialize};

/// Journals store these by position, so a new variant goes at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Syscall {
    /// Any call that is not listed here.
    Other,
    Read,
    Write,
    /// Any read of a descriptor other than `read` and the socket calls.
    #[strum(serialize = "pread64", serialize = "pread", serialize = "readv")]
    #[strum(serialize = "preadv", serialize = "preadv2")]
    #[strum(serialize = "mq_timedreceive", serialize = "mq_timedreceive_time64")]
    OtherRead,
    /// Any write to a descriptor other than `write` and the socket calls.
    #[strum(serialize = "pwrite64", serialize = "pwrite", serialize = "writev")]
    #[strum(serialize = "pwritev", serialize = "pwritev2")]
    #[strum(serialize = "mq_timedsend", serialize = "mq_timedsend_time64")]
    OtherWrite,
    #[strum(serialize = "send", serialize = "sendto", serialize = "sendmsg")]
    #[strum(serialize = "sendmmsg")]
    Send,
    #[strum(serialize = "recv", serialize = "recvfrom", serialize = "recvmsg")]
    #[strum(serialize = "recvmmsg", serialize = "recvmmsg_time64")]
    Receive,
    #[strum(serialize = "sendfile", serialize = "sendfile64")]
    Sendfile,
    #[strum(serialize = "splice", serialize = "copy_file_range")]
    Splice,
    Tee,
    Vmsplice,
    Ioctl,
    Open,
    Openat,
    Openat2,
    OpenByHandleAt,
    Creat,
    MqOpen,
    MemfdCreate,
    Close,
    CloseRange,
    Dup,
    Dup2,
    Dup3,
    #[strum(serialize = "fcntl", serialize = "fcntl64")]
    Fcntl,
    Pipe,
    Pipe2,
    #[strum(serialize = "eventfd", serialize = "eventfd2")]
    Eventfd,
    #[strum(serialize = "mmap", serialize = "mmap2")]
    Mmap,
    Munmap,
    Socket,
    Socketpair,
    Bind,
    Listen,
    Connect,
    Accept,
    Accept4,
    Getsockname,
    Getpeername,
    Fork,
    Vfork,
    Clone,
    Clone3,
    Execve,
    Execveat,
    ExitGroup,
    Chdir,
    Fchdir,
    #[strum(serialize = "truncate", serialize = "truncate64")]
    Truncate,
    #[strum(serialize = "ftruncate", serialize = "ftruncate64")]
    Ftruncate,
    Rename,
    #[strum(serialize = "renameat", serialize = "renameat2")]
    Renameat,
    Link,
    Linkat,
    Symlink,
    Symlinkat,
    #[strum(serialize = "unlink", serialize = "rmdir")]
    Unlink,
    Unlinkat,
    #[strum(serialize = "mknod", serialize = "mkdir")]
    Mknod,
    #[strum(serialize = "mknodat", serialize = "mkdirat")]
    Mknodat,
    Chmod,
    Fchmod,
    #[strum(serialize = "fchmodat", serialize = "fchmodat2")]
    Fchmodat,
    #[strum(serialize = "chown", serialize = "chown32", serialize = "lchown")]
    #[strum(serialize = "lchown32")]
    Chown,
    #[strum(serialize = "fchown", serialize = "fchown32")]
    Fchown,
    Fchownat,
    /// A change of extended attributes or times, by path.
    #[strum(serialize = "setxattr", serialize = "lsetxattr")]
    #[strum(serialize = "removexattr", serialize = "lremovexattr")]
    #[strum(serialize = "utime", serialize = "utimes")]
    Setxattr,
    /// A change of extended attributes, by descriptor.
    #[strum(serialize = "fsetxattr", serialize = "fremovexattr")]
    Fsetxattr,
    /// A change of times or extended attributes, by a path relative to a descriptor.
    #[strum(serialize = "utimensat", serialize = "utimensat_time64")]
    #[strum(serialize = "futimesat", serialize = "setxattrat")]
    #[strum(serialize = "removexattrat")]
    Utimensat,
    #[strum(serialize = "kill", serialize = "tkill")]
    #[strum(serialize = "rt_sigqueueinfo")]
    Kill,
    #[strum(serialize = "tgkill", serialize = "rt_tgsigqueueinfo")]
    Tgkill,
    Ptrace,
    ProcessVmReadv,
    ProcessVmWritev,
    Msgsnd,
    Msgrcv,
    Shmat,
    Mount,
    #[strum(serialize = "umount", serialize = "umount2")]
    Umount,
    PivotRoot,
    Chroot,
    InitModule,
    FinitModule,
    DeleteModule,
    Bpf,
    /// A submission of asynchronous requests, whose contents no log shows.
    #[strum(serialize = "io_uring_enter", serialize = "io_submit")]
    IoUringEnter,
    PidfdSendSignal,
}

impl Syscall {
    /// Returns the call that has this name in the kernel of any architecture.
    pub fn named(name: &str) -> Self {
        name.parse().unwrap_or(Self::Other)
    }
}
