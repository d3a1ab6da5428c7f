/* System V queues, semaphores and segments. POSIX ones are files. */
#pragma once

#include "indirect.h"
#include "mapping.h"

enum semaphore_command {
    GETVAL = 12,
    GETALL = 13,
    SETVAL = 16,
    SETALL = 17,
};

static __always_inline void name_ipc(struct call *call, enum kind kind, u32 id)
{
    call->object = (struct object){ipc_key(kind, bpf_get_current_task(), id), id + 1ULL};
}

/* A segment's size is not known, so it gets one address that only shmdt can name. */
static __always_inline void exit_ipc(struct thread *thread, struct process *process,
                                     struct args *args, u64 result)
{
    u32 number = args->number, command = args->at[2] & 0xff;
    if (number == SYS_SHMAT) {
        name_ipc(&thread->call, KIND_SEGMENT, args->at[0]);
        u64 address = (result ?: user_u32(args->at[5])) | SEGMENT_ADDRESSES;
        take_mapping(thread, process, address, address + 1, !(args->at[2] & SHM_RDONLY));
        return;
    }
    if (number == SYS_SHMDT) {
        args->at[0] |= SEGMENT_ADDRESSES, args->at[1] = 1;
        exit_unmap(thread, process, args, 0);
        return;
    }
    bool is_queue = number == SYS_MSGSND || number == SYS_MSGRCV;
    bool is_control = number == SYS_SEMCTL;
    name_ipc(&thread->call, is_queue ? KIND_QUEUE : KIND_SEMAPHORES, args->at[0]);
    if (is_control ? command == SETVAL || command == SETALL : number != SYS_MSGRCV)
        take_output(thread, process, TOPIC_WRITE);
    if (is_control ? command == GETVAL || command == GETALL : number != SYS_MSGSND)
        take_input(thread, process);
}
