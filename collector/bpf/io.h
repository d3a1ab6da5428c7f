/* Reads and writes: the hot path. A repeat takes no clock and writes no shared memory.
 *
 * A read counts at its exit and a write at its entry, since a reader can return before the writer
 * does. The order is always: load the source's version, read the clock, raise the destination,
 * publish the fact. */
#pragma once

#include "guess.h"
#include "syscalls.h"

static __always_inline struct flow *flow_of(struct thread *thread, struct process *process)
{
    struct call *call = &thread->call;
    thread->flow =
        (struct flow){actor_key(thread, process), call->object.key, call->window, call->life};
    return &thread->flow;
}

static __always_inline enum reason repeat_reason(struct thread *thread)
{
    return thread->unit.id ? REASON_IN_UNIT : REASON_REPEAT;
}

/* A call that meets a bad address fails, but may have copied all that came before it. */
static __always_inline bool may_have_moved_data(long result)
{
    return result > 0 || result == -EFAULT;
}

/* A reflink, a zero-copy receive and a message return 0 when they work, and an empty datagram is
 * one too. */
static __always_inline bool has_moved(struct thread *thread, long result)
{
    u32 number = thread->args.number;
    if (result)
        return may_have_moved_data(result);
    return number == SYS_IOCTL || number == SYS_GETSOCKOPT || number == SYS_MQ_TIMEDSEND ||
           number == SYS_MQ_TIMEDRECEIVE || kind_of(thread->call.object.key) == KIND_DATAGRAMS;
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

static __always_inline void enter_read(struct thread *thread, struct process *process, kptr file)
{
    if (!open_call(&thread->call, file, FMODE_READ))
        return;
    thread->call.family = is_indirect(thread->call.object.key) ? CALL_FETCH : CALL_READ;
    if (thread->guesses_units)
        guess_unit(thread, process, &thread->call.object, true);
}

enum source {
    /* It can change with no call that we see, so nothing about it is cached. */
    SOURCE_UNSTEADY,
    SOURCE_STEADY,
    /* What an unobserved peer sends is always news. Its record stands for the whole window. */
    SOURCE_OPEN_ENDED,
};

/* Takes a read that is no repeat for its unit. `call.source_version` is the object's. */
SUBPROGRAM int take_read(struct thread *thread, struct process *process, struct state *state,
                         const struct flow *flow, u32 source)
{
    if (!thread || !process || !state || !flow)
        return 0;
    struct call *call = &thread->call;
    struct unit *unit = &thread->unit;
    u64 entered_after_ns = thread->last_ns, time_ns = clock(thread);
    bool has_raced = met_truncation(state, flow->object, call->life);
    bool is_listed = source == SOURCE_STEADY && !has_raced && has_room_for_read(unit, process);
    struct fact by_unit = flow_fact(TOPIC_READ, flow, call->source_version);
    struct fact by_process = process_fact(TOPIC_UNIT_READ, process, flow, call->source_version);
    if (is_listed && is_known(by_process)) {
        add_read(unit, flow->object, by_process, time_ns);
        unit->own_version++;
        publish(by_unit);
        return 0;
    }

    enum outcome outcome;
    if (source == SOURCE_OPEN_ENDED)
        outcome = emit_span(thread, process, TAG_READ_SPAN, time_ns, window_ns), by_unit.print++;
    else if (has_raced)
        outcome =
            emit_span(thread, process, TAG_READ_SPAN, entered_after_ns, time_ns - entered_after_ns);
    else
        outcome = take_flow(thread, process, flow, true, time_ns);
    if ((KEEPS(HELD_FLOWS_RAISE) || outcome != OUTCOME_HELD) &&
        (KEEPS(BUSY_FLOWS_RAISE) || outcome != OUTCOME_BUSY))
        raise_by_read(thread, process, flow);
    if (source != SOURCE_UNSTEADY && (outcome != OUTCOME_LOST || !KEEPS(CACHE_IF_RECORDED)))
        publish(by_unit);
    /* Another unit's read of a held file must come here, to release it. */
    if (is_listed && outcome >= OUTCOME_RECORDED) {
        add_read(unit, flow->object, by_process, 0);
        publish(by_process);
    } else {
        unit->has_other_inputs = true;
    }
    return 0;
}

static __always_inline void exit_read(struct thread *thread, struct process *process, bool has_read)
{
    struct call *call = &thread->call;
    u64 key = call->object.key;
    struct state *state = state_of(key);
    if (!has_read || !state)
        return;
    struct flow *flow = &thread->flow;
    *flow = (struct flow){actor_key(thread, process), key, current_window(), LOAD(state->life)};
    call->source_version = object_version(state);
    struct fact fact = flow_fact(TOPIC_READ, flow, call->source_version);
    enum source source = SOURCE_STEADY;
    if (!reduce || is_unsteady(state, key, call->object.inode))
        source = SOURCE_UNSTEADY;
    else if (is_connection(key) && has_unobserved_peer(key))
        source = SOURCE_OPEN_ENDED, fact.print++;
    if (source == SOURCE_UNSTEADY || flow->life != call->life || !is_known(fact)) {
        take_read(thread, process, state, flow, source);
        return;
    }
    count_suppressed(repeat_reason(thread), 1);
    if (source == SOURCE_OPEN_ENDED)
        raise_by_read(thread, process, flow);
}

/* Takes a write that is no repeat for its unit. The record goes out at entry, so that a write that
 * is still blocked when the log ends is in it: its first bytes may have been read. */
SUBPROGRAM int take_write(struct thread *thread, struct process *process, struct state *state,
                          const struct flow *flow)
{
    if (!thread || !process || !state || !flow)
        return 0;
    struct call *call = &thread->call;
    if (reduce && thread->unit.id &&
        was_carried(&thread->unit, process, flow, call->source_version)) {
        call->is_repeat = true;
        call->reason = REASON_CROSS_UNIT;
        return 0;
    }
    if (!KEEPS(CLOCK_BEFORE_RAISE)) {
        raise_object(state, call->object.inode);
        stall_for_tests();
    }
    call->start_ns = clock(thread);
    call->outcome = take_flow(thread, process, flow, false, call->start_ns);
    if (KEEPS(CLOCK_BEFORE_RAISE) && KEEPS(RAISE_AT_ENTRY) &&
        (KEEPS(BUSY_FLOWS_RAISE) || call->outcome != OUTCOME_BUSY)) {
        stall_for_tests();
        call->source_version =
            raise_by_write(state, flow, call->object.inode, call->source_version);
    }
    return 0;
}

/* Starts an output that is recorded at exit. Another process may pass on what it gets before that.
 */
static __always_inline void enter_delivery(struct thread *thread, enum family family)
{
    thread->call.family = family;
    thread->call.corked_family = corked_family(&thread->call.object);
    thread->call.start_ns = clock(thread);
    if (kind_of(thread->call.object.key) == KIND_PROCESS) {
        thread->share.class = CLASS_PTRACE;
        RAISE(standing_version);
    }
}

static __always_inline bool enter_write(struct thread *thread, struct process *process, kptr file)
{
    struct call *call = &thread->call;
    struct state *state = open_call(call, file, FMODE_WRITE);
    if (!state)
        return false;
    if (is_indirect(call->object.key)) {
        enter_delivery(thread, CALL_DELIVER);
        return true;
    }
    if (thread->guesses_units)
        guess_unit(thread, process, &call->object, false);
    call->family = CALL_WRITE;
    call->window = current_window();
    call->source_version = actor_version(thread, process);
    call->reason = repeat_reason(thread);
    struct flow *flow = flow_of(thread, process);
    call->is_repeat = reduce && is_known(flow_fact(TOPIC_WRITE, flow, call->source_version));
    if (!call->is_repeat)
        take_write(thread, process, state, flow);
    return true;
}

SUBPROGRAM int conclude_write(struct thread *thread, struct process *process, struct state *state,
                              bool has_written)
{
    if (!thread || !process || !state)
        return 0;
    struct call *call = &thread->call;
    if (!KEEPS(RAISE_AT_ENTRY))
        raise_object(state, call->object.inode);
    if (!KEEPS(VERSION_AT_ENTRY))
        call->source_version = actor_version(thread, process);
    if (!has_written && (call->outcome == OUTCOME_RECORDED || call->outcome == OUTCOME_HELD))
        hold_or_emit(thread, process, TAG_UNDO, call->start_ns);
    if ((!has_written && KEEPS(CACHE_ON_SUCCESS)) ||
        (call->outcome == OUTCOME_LOST && KEEPS(CACHE_IF_RECORDED)))
        return 0;
    struct flow *flow = flow_of(thread, process);
    publish(flow_fact(TOPIC_WRITE, flow, call->source_version));
    if (thread->unit.id && !(thread->unit.id & UNIT_GUESSED) && call->outcome >= OUTCOME_RECORDED)
        publish_carried(&thread->unit, process, flow, call->source_version);
    return 0;
}

static __always_inline void exit_write(struct thread *thread, struct process *process,
                                       bool has_written)
{
    struct call *call = &thread->call;
    struct state *state = state_of(call->object.key);
    if (!state)
        return;

    if (has_written && met_truncation(state, call->object.key, call->life)) {
        hold_or_emit(thread, process, TAG_WRITE, clock(thread));
        raise_object(state, call->object.inode);
    } else if (!call->is_repeat) {
        conclude_write(thread, process, state, has_written);
    } else if (has_written) {
        count_suppressed(call->reason, 1);
    }
}
