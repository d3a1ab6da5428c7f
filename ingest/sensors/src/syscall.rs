//! The calls that bear on a trace. Those that do the same with the same arguments are one.

use serde::{Deserialize, Serialize};

macro_rules! syscalls {
    ($($variant:ident: $($name:literal)|+,)*) => {
        /// Stored by position: add new ones at the end.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Syscall {
            Other,
            $($variant,)*
        }

        impl Syscall {
            /// By the kernel's name on any architecture.
            pub fn named(name: &str) -> Self {
                match name {
                    $($($name)|+ => Self::$variant,)*
                    _ => Self::Other,
                }
            }
        }
    };
}

syscalls! {
    Read: "read",
    Write: "write",
    OtherRead: "pread64" | "pread" | "readv" | "preadv" | "preadv2" | "mq_timedreceive" | "mq_timedreceive_time64",
    OtherWrite: "pwrite64" | "pwrite" | "writev" | "pwritev" | "pwritev2" | "mq_timedsend" | "mq_timedsend_time64",
    Send: "send" | "sendto" | "sendmsg" | "sendmmsg",
    Receive: "recv" | "recvfrom" | "recvmsg" | "recvmmsg" | "recvmmsg_time64",
    Sendfile: "sendfile" | "sendfile64",
    Splice: "splice" | "copy_file_range",
    Tee: "tee",
    Vmsplice: "vmsplice",
    Ioctl: "ioctl",
    Open: "open",
    Openat: "openat",
    Openat2: "openat2",
    OpenByHandleAt: "open_by_handle_at",
    Creat: "creat",
    MqOpen: "mq_open",
    MemfdCreate: "memfd_create",
    Close: "close",
    CloseRange: "close_range",
    Dup: "dup",
    Dup2: "dup2",
    Dup3: "dup3",
    Fcntl: "fcntl" | "fcntl64",
    Pipe: "pipe",
    Pipe2: "pipe2",
    Eventfd: "eventfd" | "eventfd2",
    Mmap: "mmap" | "mmap2",
    Munmap: "munmap",
    Socket: "socket",
    Socketpair: "socketpair",
    Bind: "bind",
    Listen: "listen",
    Connect: "connect",
    Accept: "accept",
    Accept4: "accept4",
    Getsockname: "getsockname",
    Getpeername: "getpeername",
    Fork: "fork",
    Vfork: "vfork",
    Clone: "clone",
    Clone3: "clone3",
    Execve: "execve",
    Execveat: "execveat",
    ExitGroup: "exit_group",
    Chdir: "chdir",
    Fchdir: "fchdir",
    Truncate: "truncate" | "truncate64",
    Ftruncate: "ftruncate" | "ftruncate64",
    Rename: "rename",
    Renameat: "renameat" | "renameat2",
    Link: "link",
    Linkat: "linkat",
    Symlink: "symlink",
    Symlinkat: "symlinkat",
    Unlink: "unlink" | "rmdir",
    Unlinkat: "unlinkat",
    Mknod: "mknod" | "mkdir",
    Mknodat: "mknodat" | "mkdirat",
    Chmod: "chmod",
    Fchmod: "fchmod",
    Fchmodat: "fchmodat" | "fchmodat2",
    Chown: "chown" | "chown32" | "lchown" | "lchown32",
    Fchown: "fchown" | "fchown32",
    Fchownat: "fchownat",
    Setxattr: "setxattr" | "lsetxattr" | "removexattr" | "lremovexattr" | "utime" | "utimes",
    Fsetxattr: "fsetxattr" | "fremovexattr",
    Utimensat: "utimensat" | "utimensat_time64" | "futimesat" | "setxattrat" | "removexattrat",
    Kill: "kill" | "tkill" | "rt_sigqueueinfo",
    Tgkill: "tgkill" | "rt_tgsigqueueinfo",
    Ptrace: "ptrace",
    ProcessVmReadv: "process_vm_readv",
    ProcessVmWritev: "process_vm_writev",
    Msgsnd: "msgsnd",
    Msgrcv: "msgrcv",
    Shmat: "shmat",
    Mount: "mount",
    Umount: "umount" | "umount2",
    PivotRoot: "pivot_root",
    Chroot: "chroot",
    InitModule: "init_module",
    FinitModule: "finit_module",
    DeleteModule: "delete_module",
    Bpf: "bpf",
    IoUringEnter: "io_uring_enter" | "io_submit",
    PidfdSendSignal: "pidfd_send_signal",
}
