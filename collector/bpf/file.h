/* Creating and changing a file through a descriptor. */
#pragma once

#include "act.h"
#include "digest.h"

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
    return PEEK(inode, inode, i_size) || may_share_key(inode) ? 0 : time_ns;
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
        /* A flooder's would all be released at once, as nobody's share. */
        slot = is_flooding(thread) ? -1 : claim_slot(object->key);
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

/* The kernel uses again the memory by which some objects are known. So making one starts a life. */
static __always_inline void start_life_of(struct thread *thread, struct process *process, u64 key)
{
    struct state *state = state_of(key);
    if (state)
        RAISE(state->life);
    thread->call.object = (struct object){key};
    emit(thread, process, TAG_BIRTH, clock(thread));
}

SUBPROGRAM int take_birth(struct thread *thread, struct process *process, kptr file)
{
    if (!thread || !identify(&thread->call.object, file, FMODE_WRITE))
        return 0;
    u64 key = thread->call.object.key;
    if (kind_of(key) == KIND_DATAGRAMS || kind_of(key) == KIND_EVENTFD)
        start_life_of(thread, process, key);
    return 0;
}

/* Opening an overlay's file for writing copies it up, whether or not anything is then written. */
SUBPROGRAM int take_copy_up(struct thread *thread, struct process *process, kptr file)
{
    if (!thread || !process || !identify(&thread->call.object, file, FMODE_WRITE) ||
        !lower_inode(PEEK(file, file, f_inode)) ||
        is_known(named_fact(thread->call.object.key, file)))
        return 0;
    struct lane *lane = begin(thread, process, EVENT_INPUT, clock(thread));
    if (lane) {
        describe(lane, thread->call.object.key, file, thread->last_ns);
        finish(lane);
    }
    return 0;
}

static __always_inline void take_open(struct thread *thread, struct process *process, kptr file,
                                      u64 flags)
{
    u32 mode = PEEK(file, file, f_mode);
    kptr terminal = is_terminal_master(file) ? terminal_of(file) : 0;
    if (terminal) {
        start_life_of(thread, process, terminal_key(terminal, true));
        start_life_of(thread, process, terminal_key(terminal, false));
    }
    if (!(flags & O_TRUNC) && filesystem_magic(PEEK(file, file, f_inode)) == OVERLAYFS_SUPER_MAGIC)
        take_copy_up(thread, process, file);
    if (!(flags & (O_CREAT | O_TRUNC | O_TMPFILE_BIT)) || (mode & FMODE_PATH) ||
        !identify(&thread->call.object, file, 0))
        return;
    bool is_new = (mode & FMODE_CREATED) || (flags & O_TMPFILE_BIT);
    if (is_new || (flags & O_TRUNC))
        take_emptying(thread, process, is_new ? CHANGE_CREATE : CHANGE_TRUNCATE);
}

static __always_inline void exit_open(struct thread *thread, struct process *process,
                                      const struct args *args, long fd)
{
    struct name *name = &thread->named.first;
    if (args->number == SYS_OPEN_BY_HANDLE_AT)
        *name = DESCRIPTOR(args->at[0]);
    else
        *name = args->number == SYS_OPEN || args->number == SYS_CREAT ? HERE(0) : UNDER(0);
    if (is_refusal(fd))
        take_named_act(thread, process, ACT_OPEN, name, fd);
    if (fd < 0)
        return;
    if (process->script_print && is_executable(PEEK(file, file_at(fd), f_inode)) &&
        process->script_print == script_print(name->text, false)) {
        process->script_print = 0;
        request_digest(file_at(fd), bpf_get_current_task());
    }
    u64 flags = open_flags(args);
    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        take_open(thread, process, file_at(fd), flags);
}

SUBPROGRAM int enter_change(struct thread *thread, u32 fd)
{
    if (!thread)
        return 0;
    struct call *call = &thread->call;
    struct state *state = open_call(call, file_at(fd), 0);
    if (!state || !is_file(call->object.key))
        return 0;
    call->family = CALL_CHANGE;
    call->start_ns = clock(thread);
    raise_object(state, call->object.inode);
    return 0;
}

static __always_inline void exit_change(struct thread *thread, struct process *process,
                                        const struct args *args)
{
    if (args->number == SYS_FTRUNCATE && !args->at[1]) {
        take_emptying(thread, process, CHANGE_TRUNCATE);
        return;
    }
    bool resizes = args->number == SYS_FTRUNCATE || args->number == SYS_FALLOCATE;
    enum change change = args->number == SYS_FCHMOD   ? CHANGE_CHMOD
                         : args->number == SYS_FCHOWN ? CHANGE_CHOWN
                         : resizes                    ? CHANGE_TRUNCATE
                                                      : CHANGE_ATTRIBUTE;
    take_change(thread, process, change, false, thread->call.start_ns);
}
