/* Multiplexed system calls, such as ioctl and i386's socketcall, whose arguments say what they do.
 * Each is rewritten as the plain call that it amounts to, so that the handlers need not know about
 * them.
 *
 * A table entry, as `ENTRY(call, family)` makes it, has the `enum family` that selects the handlers
 * above eight bits of `enum syscall`. */
#pragma once

#include "object.h"
#include "syscalls.h"

/* The calls behind i386's socketcall, by its first argument. `send` and `recv` have no address, so
 * they count as `write` and `read`. */
static const volatile u16 socket_calls[32] = {
    [1] = ENTRY(SOCKET, NEW_OBJECT),
    [2] = ENTRY(BIND, LISTEN),
    [3] = ENTRY(CONNECT, CONNECT),
    [4] = ENTRY(LISTEN, LISTEN),
    [5] = ENTRY(ACCEPT, ACCEPT),
    [8] = ENTRY(SOCKETPAIR, SOCKETPAIR),
    [9] = ENTRY(WRITE, WRITE),
    [10] = ENTRY(READ, READ),
    [11] = ENTRY(SENDTO, WRITE),
    [12] = ENTRY(RECVFROM, READ),
    [15] = ENTRY(GETSOCKOPT, MULTIPLEXED),
    [16] = ENTRY(SENDMSG, WRITE),
    [17] = ENTRY(RECVMSG, READ),
    [18] = ENTRY(ACCEPT4, ACCEPT),
    [19] = ENTRY(RECVMMSG, READ),
    [20] = ENTRY(SENDMMSG, WRITE),
};

/* The calls behind i386's ipc, by its first argument. */
static const volatile u16 ipc_calls[32] = {
    [1] = ENTRY(SEMOP, IPC),   [3] = ENTRY(SEMCTL, IPC),  [4] = ENTRY(SEMTIMEDOP, IPC),
    [11] = ENTRY(MSGSND, IPC), [12] = ENTRY(MSGRCV, IPC), [21] = ENTRY(SHMAT, IPC),
    [22] = ENTRY(SHMDT, IPC),
};

/* Replaces the arguments with six 32-bit words at the address `packed` in the caller's memory. */
static __always_inline void unpack_args(struct args *args, u64 packed)
{
    for (int index = 0; index < 6; index++)
        args->values[index] = user_u32(packed + index * 4);
}

/* Returns the table entry for an i386 ipc call, and moves its arguments to where the plain call has
 * them. */
static __always_inline u32 entry_of_ipc(struct args *args)
{
    u64 *values = args->values;
    u32 entry = ipc_calls[values[0] & 31];
    u64 id = values[1];
    u64 second = values[2];
    u64 third = values[3];
    u64 address = values[4];
    values[0] = entry == ENTRY(SHMDT, IPC) ? address : id;
    values[2] = entry == ENTRY(SHMAT, IPC) ? second : third;
    /* This form of shmat returns its address through a pointer. */
    values[5] = third;
    return entry;
}

/* Returns the table entry for an ioctl, or 0 if it is not recorded. A reflink gets its source
 * descriptor as the second argument, as sendfile has it. */
static __always_inline u32 entry_of_ioctl(struct args *args)
{
    u64 *values = args->values;
    switch ((u32)values[1]) {
    case FICLONE:
        values[1] = values[2];
        return ENTRY(IOCTL, COPY);
    case FICLONERANGE:
        values[1] = user_u64(values[2]);
        return ENTRY(IOCTL, COPY);
    case FS_IOC_SETFLAGS:
    case FS_IOC32_SETFLAGS:
    case FS_IOC_FSSETXATTR:
        return ENTRY(IOCTL, CHANGE);
    case TIOCSTI:
        return ENTRY(IOCTL, INDIRECT_WRITE);
    default:
        return 0;
    }
}

/* Rewrites `args` as those of the plain call, and returns that call's family. */
SUBPROGRAM int resolve_multiplexed_call(struct args *args)
{
    if (!args)
        return FAMILY_NONE;
    u32 entry = args->number;
    if (args->number == SYS_IOCTL) {
        entry = entry_of_ioctl(args);
    } else if (args->number == SYS_VMSPLICE) {
        bool can_write = PEEK(file, current_file(args->values[0]), f_mode) & FMODE_WRITE;
        entry = can_write ? ENTRY(WRITE, WRITE) : ENTRY(READ, READ);
    } else if (args->number == SYS_SOCKETCALL) {
        entry = socket_calls[args->values[0] & 31];
        unpack_args(args, args->values[1]);
    } else if (args->number == SYS_IPC) {
        entry = entry_of_ipc(args);
    } else if (args->number == SYS_OLD_MMAP) {
        entry = ENTRY(MMAP, MAP);
        unpack_args(args, args->values[0]);
    } else if (args->number != SYS_GETSOCKOPT) {
        /* Without a path, utimensat and futimesat act on their descriptor. */
        entry |= (args->values[1] ? FAMILY_BY_NAME : FAMILY_CHANGE) << 8;
    }
    if ((entry & 0xff) == SYS_GETSOCKOPT) {
        bool receives =
            (u32)args->values[1] == IPPROTO_TCP && (u32)args->values[2] == TCP_ZEROCOPY_RECEIVE;
        entry = receives ? ENTRY(GETSOCKOPT, READ) : 0;
    }
    args->number = entry & 0xff;
    return entry >> 8;
}
