/* Reads and writes: the hot path. A repeat takes no clock and writes no shared memory.
 *
 * A read counts at its exit and a write at its entry, since a reader can return before the writer
 * does. The order is always: load the source's version, read the clock, raise the destination,
 * publish the fact. */
#pragma once

#include "describe.h"
#include "syscalls.h"

static __always_inline struct flow flow_of(struct process *process, struct call *call)
{
    return (struct flow){process->key, call->object.key, call->window, call->life};
}

/* Resolves the descriptor now: it may be closed while the call blocks. */
static __always_inline struct state *open_call(struct call *call, kptr file, u32 access)
{
    if (!identify(&call->object, file, access))
        return NULL;
    struct state *state = state_of(call->object.key);
    if (state)
        call->life = LOAD(state->life);
    return state;
}

/* Whether the file was emptied during the call, which may then have touched either node. */
static __always_inline bool met_truncation(struct state *state, u64 key, u64 life)
{
    return kind_of(key) == KIND_FILE && LOAD(state->life) != life;
}

static __always_inline void enter_read(struct thread *thread, u32 fd)
{
    if (open_call(&thread->call, file_at(fd), FMODE_READ))
        thread->call.family = CALL_READ;
}

/* False if the record is lost. */
SUBPROGRAM int record_read(struct thread *thread, struct process *process, struct state *state,
                           bool is_open_ended)
{
    if (!thread || !process || !state)
        return false;
    struct call *call = &thread->call;
    u64 entered_after_ns = thread->last_ns, start_ns = clock(thread), end_ns = start_ns;
    if (is_open_ended)
        end_ns += window_ns;
    else if (met_truncation(state, call->object.key, call->life))
        start_ns = entered_after_ns;
    else
        return emit(process, TAG_READ, &call->object, start_ns);
    struct lane *lane = begin_on(process, TAG_READ_SPAN, &call->object, start_ns);
    if (!lane)
        return false;
    put_int(lane, end_ns - start_ns);
    finish(lane);
    return true;
}

static __always_inline void exit_read(struct thread *thread, struct process *process, long result)
{
    struct call *call = &thread->call;
    u64 key = call->object.key;
    struct state *state = state_of(key);
    if (result <= 0 || !state)
        return;
    struct flow flow = {process->key, key, current_window(), LOAD(state->life)};
    struct fact fact = flow_fact(TOPIC_READ, &flow, object_version(state));
    bool may_repeat = reduce && !is_unsteady(state, key, call->object.inode);
    /* What an unobserved peer sends is always news. Its record stands for the whole window. */
    bool is_open_ended = may_repeat && is_connection(key) && has_unobserved_peer(key);
    if (is_open_ended)
        fact.print++;
    if (may_repeat && flow.life == call->life && is_known(fact)) {
        COUNT(repeats_in);
        if (is_open_ended)
            raise_by_read(process, &flow);
        return;
    }
    bool is_recorded = record_read(thread, process, state, is_open_ended);
    raise_by_read(process, &flow);
    if (may_repeat && is_recorded)
        publish(fact);
}

/* The record goes out at entry, so that a write that is still blocked when the log ends is in it:
 * its first bytes may have been read. */
static __always_inline bool enter_write(struct thread *thread, struct process *process, kptr file)
{
    struct call *call = &thread->call;
    struct state *state = open_call(call, file, FMODE_WRITE);
    if (!state)
        return false;
    call->family = CALL_WRITE;
    call->window = current_window();
    call->source_version = process_version(process);
    struct flow flow = flow_of(process, call);
    call->is_repeat = reduce && is_known(flow_fact(TOPIC_WRITE, &flow, call->source_version));
    if (call->is_repeat)
        return true;
    call->start_ns = clock(thread);
    call->is_recorded = emit(process, TAG_WRITE, &call->object, call->start_ns);
    call->source_version = raise_by_write(state, &flow, call->object.inode, call->source_version);
    return true;
}

static __always_inline void exit_write(struct thread *thread, struct process *process, long result)
{
    struct call *call = &thread->call;
    struct state *state = state_of(call->object.key);
    if (!state)
        return;
    if (result <= 0) {
        if (!call->is_repeat && call->is_recorded)
            emit(process, TAG_UNDO, &call->object, call->start_ns);
    } else if (met_truncation(state, call->object.key, call->life)) {
        emit(process, TAG_WRITE, &call->object, clock(thread));
        raise_object(state, call->object.inode);
    } else if (call->is_repeat) {
        COUNT(repeats_out);
    } else if (call->is_recorded) {
        struct flow flow = flow_of(process, call);
        publish(flow_fact(TOPIC_WRITE, &flow, call->source_version));
    }
}
