//! Builds audit rules, as the arguments that follow `auditctl -a` or `-d`. Each rule is limited to
//! one uid.

/// The key that marks the benchmark's events. It is short, because auditd writes it with every
/// event, and those bytes count against auditd.
pub const KEY: &str = "bench";

const SYSCALLS: &[&str] = &[
    // Data.
    "read,readv,pread,preadv,preadv2,write,writev,pwrite,pwritev,pwritev2",
    "sendfile,splice,tee,vmsplice,copy_file_range,mmap,mprotect",
    // Descriptors, without which a read or a write cannot be tied to its file.
    "openat,openat2,close,dup,dup3,fcntl,pipe2,memfd_create",
    // Names and attributes.
    "truncate,ftruncate,mknodat,mkdirat,linkat,symlinkat,unlinkat,renameat,renameat2",
    "fchmod,fchmodat,fchown,fchownat,chdir,fchdir",
    // Sockets.
    "socket,socketpair,bind,connect,accept,accept4",
    "sendto,sendmsg,sendmmsg,recvfrom,recvmsg,recvmmsg",
    // Processes.
    "clone,clone3,execve,execveat,exit,exit_group,kill,tkill,tgkill,ptrace",
    "setuid,setreuid,setresuid,setgid,setregid,setresgid,init_module,finit_module",
    // Calls that newer architectures lack.
    #[cfg(target_arch = "x86_64")]
    "open,creat,dup2,pipe,mknod,mkdir,rmdir,link,symlink,unlink,rename,chmod,chown,fork,vfork",
];

/// Returns the rule that logs the syscalls that a provenance graph is built from.
pub fn provenance(uid: u32) -> String {
    let syscalls = SYSCALLS.join(",");
    format!("always,exit -F arch=b64 -S {syscalls} -F uid={uid} -k {KEY}")
}

/// Returns the rule that starts the user's new processes without an audit context.
pub fn exempt(uid: u32) -> String {
    format!("never,task -F uid={uid}")
}
