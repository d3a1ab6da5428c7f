/* The x86-64 system calls that are recorded, and which handler takes each. */
#pragma once

#include "kernel.h"

enum syscall {
    SYS_READ = 0,
    SYS_WRITE = 1,
    SYS_OPEN = 2,
    SYS_POLL = 7,
    SYS_MMAP = 9,
    SYS_MUNMAP = 11,
    SYS_IOCTL = 16,
    SYS_PREAD = 17,
    SYS_PWRITE = 18,
    SYS_READV = 19,
    SYS_WRITEV = 20,
    SYS_SELECT = 23,
    SYS_MREMAP = 25,
    SYS_SENDFILE = 40,
    SYS_CONNECT = 42,
    SYS_ACCEPT = 43,
    SYS_SENDTO = 44,
    SYS_RECVFROM = 45,
    SYS_SENDMSG = 46,
    SYS_RECVMSG = 47,
    SYS_SOCKETPAIR = 53,
    SYS_CLONE = 56,
    SYS_FORK = 57,
    SYS_VFORK = 58,
    SYS_KILL = 62,
    SYS_TRUNCATE = 76,
    SYS_FTRUNCATE = 77,
    SYS_RENAME = 82,
    SYS_CREAT = 85,
    SYS_LINK = 86,
    SYS_UNLINK = 87,
    SYS_SYMLINK = 88,
    SYS_CHMOD = 90,
    SYS_FCHMOD = 91,
    SYS_CHOWN = 92,
    SYS_FCHOWN = 93,
    SYS_LCHOWN = 94,
    SYS_MKNOD = 133,
    SYS_PRCTL = 157,
    SYS_EPOLL_WAIT = 232,
    SYS_OPENAT = 257,
    SYS_MKNODAT = 259,
    SYS_FCHOWNAT = 260,
    SYS_UNLINKAT = 263,
    SYS_RENAMEAT = 264,
    SYS_LINKAT = 265,
    SYS_SYMLINKAT = 266,
    SYS_FCHMODAT = 268,
    SYS_PSELECT = 270,
    SYS_PPOLL = 271,
    SYS_SPLICE = 275,
    SYS_TEE = 276,
    SYS_EPOLL_PWAIT = 281,
    SYS_FALLOCATE = 285,
    SYS_ACCEPT4 = 288,
    SYS_PREADV = 295,
    SYS_PWRITEV = 296,
    SYS_RECVMMSG = 299,
    SYS_OPEN_BY_HANDLE_AT = 304,
    SYS_SENDMMSG = 307,
    SYS_RENAMEAT2 = 316,
    SYS_COPY_FILE_RANGE = 326,
    SYS_PREADV2 = 327,
    SYS_PWRITEV2 = 328,
    SYS_CLONE3 = 435,
    SYS_OPENAT2 = 437,
    SYS_EPOLL_PWAIT2 = 441,
    SYS_FCHMODAT2 = 452,
    SYS_LIMIT = 512,
};

enum family {
    CALL_NONE,
    CALL_READ,
    CALL_WRITE,
    CALL_COPY,
    CALL_OPEN,
    CALL_CHANGE,
    CALL_BY_NAME,
    CALL_MAP,
    CALL_UNMAP,
    CALL_CONNECT,
    CALL_ACCEPT,
    CALL_PAIR,
    /* From here on, the exit is of no interest. */
    CALL_MARKER,
    CALL_WAIT,
    CALL_FORK,
};

/* Volatile, or the compiler drops the bounds check that the verifier needs. */
static const volatile u8 families[SYS_LIMIT] = {
    [SYS_READ] = CALL_READ,
    [SYS_PREAD] = CALL_READ,
    [SYS_READV] = CALL_READ,
    [SYS_PREADV] = CALL_READ,
    [SYS_PREADV2] = CALL_READ,
    [SYS_RECVFROM] = CALL_READ,
    [SYS_RECVMSG] = CALL_READ,
    [SYS_RECVMMSG] = CALL_READ,

    [SYS_WRITE] = CALL_WRITE,
    [SYS_PWRITE] = CALL_WRITE,
    [SYS_WRITEV] = CALL_WRITE,
    [SYS_PWRITEV] = CALL_WRITE,
    [SYS_PWRITEV2] = CALL_WRITE,
    [SYS_SENDTO] = CALL_WRITE,
    [SYS_SENDMSG] = CALL_WRITE,
    [SYS_SENDMMSG] = CALL_WRITE,

    [SYS_SENDFILE] = CALL_COPY,
    [SYS_SPLICE] = CALL_COPY,
    [SYS_TEE] = CALL_COPY,
    [SYS_COPY_FILE_RANGE] = CALL_COPY,
    [SYS_IOCTL] = CALL_COPY,

    [SYS_OPEN] = CALL_OPEN,
    [SYS_CREAT] = CALL_OPEN,
    [SYS_OPENAT] = CALL_OPEN,
    [SYS_OPENAT2] = CALL_OPEN,
    [SYS_OPEN_BY_HANDLE_AT] = CALL_OPEN,

    [SYS_FTRUNCATE] = CALL_CHANGE,
    [SYS_FALLOCATE] = CALL_CHANGE,
    [SYS_FCHMOD] = CALL_CHANGE,
    [SYS_FCHOWN] = CALL_CHANGE,

    [SYS_TRUNCATE] = CALL_BY_NAME,
    [SYS_RENAME] = CALL_BY_NAME,
    [SYS_RENAMEAT] = CALL_BY_NAME,
    [SYS_RENAMEAT2] = CALL_BY_NAME,
    [SYS_LINK] = CALL_BY_NAME,
    [SYS_LINKAT] = CALL_BY_NAME,
    [SYS_SYMLINK] = CALL_BY_NAME,
    [SYS_SYMLINKAT] = CALL_BY_NAME,
    [SYS_UNLINK] = CALL_BY_NAME,
    [SYS_UNLINKAT] = CALL_BY_NAME,
    [SYS_CHMOD] = CALL_BY_NAME,
    [SYS_FCHMODAT] = CALL_BY_NAME,
    [SYS_FCHMODAT2] = CALL_BY_NAME,
    [SYS_CHOWN] = CALL_BY_NAME,
    [SYS_LCHOWN] = CALL_BY_NAME,
    [SYS_FCHOWNAT] = CALL_BY_NAME,
    [SYS_MKNOD] = CALL_BY_NAME,
    [SYS_MKNODAT] = CALL_BY_NAME,

    [SYS_MMAP] = CALL_MAP,
    [SYS_MUNMAP] = CALL_UNMAP,
    [SYS_MREMAP] = CALL_UNMAP,

    [SYS_CONNECT] = CALL_CONNECT,
    [SYS_ACCEPT] = CALL_ACCEPT,
    [SYS_ACCEPT4] = CALL_ACCEPT,
    [SYS_SOCKETPAIR] = CALL_PAIR,

    [SYS_PRCTL] = CALL_MARKER,
    [SYS_KILL] = CALL_MARKER,

    [SYS_POLL] = CALL_WAIT,
    [SYS_PPOLL] = CALL_WAIT,
    [SYS_SELECT] = CALL_WAIT,
    [SYS_PSELECT] = CALL_WAIT,
    [SYS_EPOLL_WAIT] = CALL_WAIT,
    [SYS_EPOLL_PWAIT] = CALL_WAIT,
    [SYS_EPOLL_PWAIT2] = CALL_WAIT,

    [SYS_FORK] = CALL_FORK,
    [SYS_VFORK] = CALL_FORK,
    [SYS_CLONE] = CALL_FORK,
    [SYS_CLONE3] = CALL_FORK,
};

/* The kernel ignores the upper half of a call's number. */
static __always_inline enum family family_of(u64 number)
{
    number = (u32)number;
    barrier_var(number);
    return number < SYS_LIMIT ? families[number] : CALL_NONE;
}

/* A 32-bit call has other numbers. */
static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

struct args {
    u64 number;
    u64 at[5];
};

/* The registers hold the same arguments at exit as at entry. */
static __always_inline void load_args(struct args *args, struct pt_regs *regs)
{
    args->number = (u32)regs->orig_ax;
    args->at[0] = regs->di;
    args->at[1] = regs->si;
    args->at[2] = regs->dx;
    args->at[3] = regs->r10;
    args->at[4] = regs->r8;
}
