/* Linux AIO: io_submit and io_getevents. Each control block is an asynchronous request
 * (`request.h`). Only direct I/O goes on after io_submit has returned. */
#pragma once

#include "request.h"

#define MAX_CONTROL_BLOCKS 1024

/* Offsets in `struct iocb` and `struct io_event`, and the latter's size. They are the same for
 * 32-bit programs. */
#define IOCB_OPCODE 16
#define IOCB_FD 20
#define EVENT_IOCB 8
#define EVENT_SIZE 32

enum aio_opcode {
    IOCB_CMD_PREAD = 0,
    IOCB_CMD_PWRITE = 1,
    IOCB_CMD_PREADV = 7,
    IOCB_CMD_PWRITEV = 8,
};

/* What ends an AIO request. This is stored as the request's `operation`. */
enum aio_state {
    /* The request ends when io_submit returns. */
    AIO_BUFFERED,
    /* The request ends with its event. */
    AIO_DIRECT,
    /* The request lasts as long as its process. */
    AIO_NEVER_ENDS,
};

/* Returns the id of the request for the control block at this user address. */
static __always_inline u64 block_id(struct process *process, u64 block)
{
    return mix(process->key, block);
}

/* Starts a request for the control block with this index in an io_submit. */
SUBPROGRAM int submit_block(struct thread *thread, struct process *process, u32 index)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    u64 block = user_field(&thread->args, thread->args.values[2], index);
    u16 opcode = user_u32(block + IOCB_OPCODE);
    kptr file = current_file(user_u32(block + IOCB_FD));
    bool reads = opcode == IOCB_CMD_PREAD || opcode == IOCB_CMD_PREADV;
    bool writes = opcode == IOCB_CMD_PWRITE || opcode == IOCB_CMD_PWRITEV;
    /* The kernel can fault the block's page in, but a BPF program cannot. */
    if (block && bpf_probe_read_user(&opcode, sizeof(opcode), (void *)block + IOCB_OPCODE))
        report_unfollowed(process->key, read_clock(thread));
    identify_file(&call->source, reads ? file : 0, FMODE_READ);
    identify_file(&call->object, writes ? file : 0, FMODE_WRITE);
    if (!call->source.key && !call->object.key)
        return 0;
    /* A block that is submitted again while in flight gives two events, and neither ends its
     * request. */
    u64 id = block_id(process, block);
    struct request *earlier = bpf_map_lookup_elem(&requests, &id);
    if (earlier) {
        earlier->operation = AIO_NEVER_ENDS;
        id = mix(mix(process->key, call->source.key), call->object.key);
        if (bpf_map_lookup_elem(&requests, &id))
            return 0;
    }
    bool is_direct = earlier || (PEEK(file, file, f_flags) & O_DIRECT);
    call->peer.port = 0;
    call->start_ns = read_clock(thread);
    begin_request(thread, process, id, !is_direct);
    struct request *request = bpf_map_lookup_elem(&requests, &id);
    if (request && is_direct)
        request->operation = AIO_DIRECT;
    begin_echo(thread, process);
    return 0;
}

/* Handles one block of an io_submit that has returned, or one event of an io_getevents. */
SUBPROGRAM int finish_block(struct thread *thread, struct process *process, u32 index, long result)
{
    if (!thread || !process)
        return 0;
    const struct args *args = &thread->args;
    bool is_submit = args->number == SYS_IO_SUBMIT;
    u64 block = is_submit ? user_field(args, args->values[2], index)
                          : user_u64(args->values[3] + index * EVENT_SIZE + EVENT_IOCB);
    u64 id = block_id(process, block);
    struct request *request = bpf_map_lookup_elem(&requests, &id);
    if (!request || request->operation == AIO_NEVER_ENDS)
        return 0;
    /* `result` counts the blocks that were accepted, or the events. A refused block ends here, as
     * does a buffered request at io_submit and a direct one at its event. */
    if (index >= result || is_submit != (request->operation == AIO_DIRECT))
        end_request(thread, process, id, index < result);
    return 0;
}

static __always_inline void enter_aio(struct thread *thread, struct process *process,
                                      const struct args *args)
{
    long blocks = args->number == SYS_IO_SUBMIT ? args->values[1] : 0;
    for (u32 index = 0; index < MAX_CONTROL_BLOCKS && index < blocks; index++)
        submit_block(thread, process, index);
    if (blocks > MAX_CONTROL_BLOCKS)
        report_unfollowed(process->key, read_clock(thread));
    thread->call.family = FAMILY_AIO;
}

static __always_inline void exit_aio(struct thread *thread, struct process *process,
                                     const struct args *args, long result)
{
    long blocks = args->number == SYS_IO_SUBMIT ? args->values[1] : result;
    for (u32 index = 0; index < MAX_CONTROL_BLOCKS && index < blocks; index++)
        finish_block(thread, process, index, result);
}
