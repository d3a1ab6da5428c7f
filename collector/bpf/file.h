/* Creating and changing a file through a descriptor. */
#pragma once

#include "io.h"

/* Ends a file's life at the instant that this returns, if the file is still empty then; else
 * returns 0, and the node goes on, because a write has landed since the truncation.
 *
 * A read or write that overlaps the instant must notice, to record itself for both nodes. One that
 * began before it sees the second raise or takes a later time; one that ends after it sees the
 * first. */
static __always_inline u64 start_new_life(struct thread *thread, struct state *state, kptr inode)
{
    RAISE(state->life);
    u64 time_ns = clock(thread);
    RAISE(state->life);
    return PEEK(inode, inode, i_size) ? 0 : time_ns;
}

SUBPROGRAM int take_change(struct thread *thread, struct process *process, u32 change,
                           bool is_emptied, u64 time_ns)
{
    if (!thread || !process ||
        hold(thread, process, thread->call.object.key, held_event(TAG_CHANGE, change, is_emptied),
             time_ns))
        return 0;
    struct lane *lane = begin_on(thread, process, TAG_CHANGE, time_ns);
    if (!lane)
        return 0;
    put_byte(lane, change);
    put_byte(lane, is_emptied);
    finish(lane);
    return 0;
}

/* Takes a change to `call.object` that left it empty. */
SUBPROGRAM int take_emptying(struct thread *thread, struct process *process, u32 change)
{
    if (!thread || !process)
        return 0;
    struct object *object = &thread->call.object;
    struct state *state = state_of(object->key);
    if (!state || kind_of(object->key) != KIND_FILE)
        return 0;
    int slot = -1;
    if (change == CHANGE_CREATE) {
        /* Where inodes have no generation, an earlier file may still be held under this key. */
        release(object->key);
        slot = claim_slot(object->key);
    }
    u64 emptied_ns = start_new_life(thread, state, object->inode);
    if (slot < 0 || !hold_creation(thread, process, slot, emptied_ns))
        take_change(thread, process, change, emptied_ns != 0, thread->last_ns);
    raise_object(state, object->inode);
    return 0;
}

static __always_inline u64 open_flags(const struct args *args)
{
    switch (args->number) {
    case SYS_CREAT:
        return O_CREAT | O_TRUNC;
    case SYS_OPEN:
        return args->at[1];
    case SYS_OPENAT2:
        return user_u64(args->at[2]);
    default:
        return args->at[2];
    }
}

static __always_inline void exit_open(struct thread *thread, struct process *process,
                                      const struct args *args, long fd)
{
    u64 flags = open_flags(args);
    if (fd < 0 || !(flags & (O_CREAT | O_TRUNC | O_TMPFILE_BIT)))
        return;
    kptr file = file_at(fd);
    u32 mode = PEEK(file, file, f_mode);
    if ((mode & FMODE_PATH) || !identify(&thread->call.object, file, 0))
        return;
    if ((mode & FMODE_CREATED) || (flags & O_TMPFILE_BIT))
        take_emptying(thread, process, CHANGE_CREATE);
    else if (flags & O_TRUNC)
        take_emptying(thread, process, CHANGE_TRUNCATE);
}

SUBPROGRAM int enter_change(struct thread *thread, u32 fd)
{
    if (!thread)
        return 0;
    struct call *call = &thread->call;
    struct state *state = open_call(call, file_at(fd), 0);
    if (!state || is_connection(call->object.key))
        return 0;
    call->family = CALL_CHANGE;
    call->start_ns = clock(thread);
    raise_object(state, call->object.inode);
    return 0;
}

static __always_inline void exit_change(struct thread *thread, struct process *process,
                                        const struct args *args, long result)
{
    if (result < 0)
        return;
    if (args->number == SYS_FTRUNCATE && !args->at[1]) {
        take_emptying(thread, process, CHANGE_TRUNCATE);
        return;
    }
    enum change change = args->number == SYS_FCHMOD   ? CHANGE_CHMOD
                         : args->number == SYS_FCHOWN ? CHANGE_CHOWN
                                                      : CHANGE_TRUNCATE;
    take_change(thread, process, change, false, thread->call.start_ns);
}
