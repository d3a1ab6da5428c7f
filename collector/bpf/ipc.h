/* System V message queues, semaphores and shared memory segments. Their POSIX counterparts are
 * files, and need no code here. */
#pragma once

#include "indirect.h"
#include "mapping.h"

enum semaphore_command {
    GETVAL = 12,
    GETALL = 13,
    SETVAL = 16,
    SETALL = 17,
};

static __always_inline void set_ipc_object(struct call *call, enum kind kind, u32 id)
{
    call->object = (struct object){ipc_key(kind, bpf_get_current_task(), id), id + 1ULL};
}

/* Records a successful IPC call. A segment's size is not known, so it is mapped at a single address
 * that only shmdt can name. */
static __always_inline void exit_ipc(struct thread *thread, struct process *process,
                                     struct args *args, u64 result)
{
    u32 number = args->number;
    /* This is semctl's command, without the IPC_64 flag that a C library may add. */
    u32 command = args->values[2] & 0xff;
    if (number == SYS_SHMAT) {
        set_ipc_object(&thread->call, KIND_SEGMENT, args->values[0]);
        /* Through i386's ipc call, the result is 0 and the address comes back through a pointer. */
        u64 address = (result ?: user_u32(args->values[5])) | SEGMENT_ADDRESSES;
        record_mapping(thread, process, address, address + 1, !(args->values[2] & SHM_RDONLY));
        return;
    }
    if (number == SYS_SHMDT) {
        args->values[0] |= SEGMENT_ADDRESSES;
        args->values[1] = 1;
        exit_unmap(thread, process, args, 0);
        return;
    }
    bool is_queue = number == SYS_MSGSND || number == SYS_MSGRCV;
    bool is_control = number == SYS_SEMCTL;
    set_ipc_object(&thread->call, is_queue ? KIND_QUEUE : KIND_SEMAPHORES, args->values[0]);
    if (is_control ? command == SETVAL || command == SETALL : number != SYS_MSGRCV)
        record_output(thread, process, FACT_WRITE);
    if (is_control ? command == GETVAL || command == GETALL : number != SYS_MSGSND)
        record_input(thread, process);
}
