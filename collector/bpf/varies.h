/* Calls that stand for several others. Each is rewritten as the call that it amounts to. */
#pragma once

#include "object.h"
#include "syscalls.h"

/* By the first argument of i386's socketcall. Its `send` and `recv` have no address. */
static const volatile u16 socket_calls[32] = {
    [1] = ENTRY(SOCKET, MAKE),     [2] = ENTRY(BIND, LISTEN),        [3] = ENTRY(CONNECT, CONNECT),
    [4] = ENTRY(LISTEN, LISTEN),   [5] = ENTRY(ACCEPT, ACCEPT),      [8] = ENTRY(SOCKETPAIR, PAIR),
    [9] = ENTRY(WRITE, WRITE),     [10] = ENTRY(READ, READ),         [11] = ENTRY(SENDTO, WRITE),
    [12] = ENTRY(RECVFROM, READ),  [15] = ENTRY(GETSOCKOPT, VARIES), [16] = ENTRY(SENDMSG, WRITE),
    [17] = ENTRY(RECVMSG, READ),   [18] = ENTRY(ACCEPT4, ACCEPT),    [19] = ENTRY(RECVMMSG, READ),
    [20] = ENTRY(SENDMMSG, WRITE),
};

/* The same for its ipc. */
static const volatile u16 ipc_calls[32] = {
    [1] = ENTRY(SEMOP, IPC),   [3] = ENTRY(SEMCTL, IPC),  [4] = ENTRY(SEMTIMEDOP, IPC),
    [11] = ENTRY(MSGSND, IPC), [12] = ENTRY(MSGRCV, IPC), [21] = ENTRY(SHMAT, IPC),
    [22] = ENTRY(SHMDT, IPC),
};

static __always_inline void unpack(struct args *args, u64 packed)
{
    for (int index = 0; index < 6; index++)
        args->at[index] = user_u32(packed + index * 4);
}

static __always_inline u32 entry_of_ipc(struct args *args)
{
    u64 *at = args->at;
    u32 entry = ipc_calls[at[0] & 31];
    u64 id = at[1], second = at[2], third = at[3], address = at[4];
    at[0] = entry == ENTRY(SHMDT, IPC) ? address : id;
    at[2] = entry == ENTRY(SHMAT, IPC) ? second : third;
    /* Here shmat returns its address through a pointer. */
    at[5] = third;
    return entry;
}

static __always_inline u32 entry_of_ioctl(struct args *args)
{
    u64 *at = args->at;
    switch ((u32)at[1]) {
    case FICLONE:
        at[1] = at[2];
        return ENTRY(IOCTL, COPY);
    case FICLONERANGE:
        at[1] = user_u64(at[2]);
        return ENTRY(IOCTL, COPY);
    case FS_IOC_SETFLAGS:
    case FS_IOC32_SETFLAGS:
    case FS_IOC_FSSETXATTR:
        return ENTRY(IOCTL, CHANGE);
    case TIOCSTI:
        return ENTRY(IOCTL, DELIVER);
    default:
        return 0;
    }
}

/* Returns the family. */
SUBPROGRAM int settle_family(struct args *args)
{
    if (!args)
        return CALL_NONE;
    u32 entry = args->number;
    if (args->number == SYS_IOCTL) {
        entry = entry_of_ioctl(args);
    } else if (args->number == SYS_VMSPLICE) {
        bool can_write = PEEK(file, file_at(args->at[0]), f_mode) & FMODE_WRITE;
        entry = can_write ? ENTRY(WRITE, WRITE) : ENTRY(READ, READ);
    } else if (args->number == SYS_SOCKETCALL) {
        entry = socket_calls[args->at[0] & 31];
        unpack(args, args->at[1]);
    } else if (args->number == SYS_IPC) {
        entry = entry_of_ipc(args);
    } else if (args->number == SYS_OLD_MMAP) {
        entry = ENTRY(MMAP, MAP);
        unpack(args, args->at[0]);
    } else if (args->number != SYS_GETSOCKOPT) {
        /* Without a name, utimensat and futimesat act on their descriptor. */
        entry |= (args->at[1] ? CALL_BY_NAME : CALL_CHANGE) << 8;
    }
    if ((entry & 0xff) == SYS_GETSOCKOPT) {
        bool receives = (u32)args->at[1] == IPPROTO_TCP && (u32)args->at[2] == TCP_ZEROCOPY_RECEIVE;
        entry = receives ? ENTRY(GETSOCKOPT, READ) : 0;
    }
    args->number = entry & 0xff;
    return entry >> 8;
}
