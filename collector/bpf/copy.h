/* Copies inside the kernel, such as sendfile and splice. A copy is a read and a write that both
 * span the call. While it is in flight, it counts as a mapping of its source and a writable mapping
 * of its destination.
 *
 * A half is a repeat if it was already recorded in this window, and its source's version (a counter
 * that each inflow raises) is the same; see `cache.h`. A very frequent copy is "busy", and is
 * recorded as an interval (`busy.h`). */
#pragma once

#include "io.h"

static __always_inline void copy_descriptors(const struct args *args, u32 *from, u32 *to)
{
    if (args->number == SYS_SENDFILE || args->number == SYS_IOCTL) {
        *to = args->values[0];
        *from = args->values[1];
    } else {
        *from = args->values[0];
        *to = args->number == SYS_TEE ? args->values[1] : args->values[2];
    }
}

/* Fills in `copy` with the current versions. Returns true if both halves are repeats. */
SUBPROGRAM int check_copy_repeat(struct copy *copy, struct thread *thread, struct process *process)
{
    if (!copy || !thread || !process)
        return false;
    struct call *call = &thread->call;
    u64 actor = actor_key(thread, process);
    u64 source = call->source.key;
    struct object_state *from = state_of(source);
    struct object_state *to = state_of(call->object.key);
    if (!from || !to)
        return false;
    copy->in = (struct flow){actor, source, current_window(), READ_ONCE(from->epoch)};
    copy->out = (struct flow){actor, call->object.key, copy->in.window, READ_ONCE(to->epoch)};
    copy->source_version = object_version(from);
    copy->actor_version = actor_version(thread, process);
    copy->is_cacheable = reduction_enabled &&
                         !can_change_unseen(from, source, call->source.inode) &&
                         !(is_connection(source) && has_unobserved_peer(source));
    return copy->is_cacheable && is_cached(flow_fact(FACT_READ, &copy->in, copy->source_version)) &&
           is_cached(flow_fact(FACT_WRITE, &copy->out, copy->actor_version));
}

/* Combines both halves into one flow, since a copy becomes busy as a whole. The factor 3 keeps the
 * two directions apart, because `mix` is symmetric. */
static __always_inline struct flow combined_flow(const struct copy *copy)
{
    return (struct flow){copy->in.actor, mix(copy->in.object * 3, copy->out.object), 0,
                         copy->in.epoch + copy->out.epoch};
}

/* Records the start, the end or a busy interval of a copy from `call.source` to `call.object`.
 * Returns false if the record is lost. */
SUBPROGRAM int record_copy(struct thread *thread, struct process *process, u32 tag, u64 end_ns)
{
    if (!thread || !process)
        return false;
    struct call *call = &thread->call;
    release_held_file(call->source.key);
    release_held_file(call->object.key);
    struct cpu_buffer *buffer = begin_event(thread, process, EVENT_OUTPUT, call->start_ns);
    if (!buffer)
        return false;
    describe(buffer, call->source.key, call->source.file, call->start_ns);
    describe(buffer, call->object.key, call->object.file, call->start_ns);
    put_record_head(buffer, tag, call->start_ns);
    put_u64(buffer, call->object.key);
    put_u64(buffer, call->source.key);
    if (tag != TAG_COPY)
        put_varint(buffer, end_ns - call->start_ns);
    end_event(buffer);
    return true;
}

/* Adds `step`, which is 1 or -1, to each count of ongoing flows that the copy is part of. */
static __always_inline void count_in_flight(struct call *call, struct process *process,
                                            struct object_state *from, struct object_state *to,
                                            int step)
{
    if (!RULE_ENABLED(COPIES_IN_FLIGHT))
        return;
    __sync_fetch_and_add(&from->ongoing_readers, step);
    __sync_fetch_and_add(&to->ongoing_writers, step);
    __sync_fetch_and_add(&process->copies_in_flight, step);
    count_group_outputs(call->memory_group, step);
}

/* Returns the family that is to handle the call instead, or 0. */
SUBPROGRAM int enter_copy(struct thread *thread, struct process *process, kptr source, kptr file)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    identify_file(&call->source, source, FMODE_READ);
    identify_file(&call->object, file, FMODE_WRITE);
    /* A socket without a key may hold Unix datagrams, which are identified only as they are
     * read. */
    if (is_terminal_master(file) || is_indirect(call->source.key) ||
        is_indirect(call->object.key) ||
        (!call->source.key && type_of(PEEK(file, source, f_inode)) == S_IFSOCK)) {
        read_clock(thread);
        return FAMILY_INDIRECT_COPY;
    }
    /* If one side passes nothing on, as /dev/zero does, only the other half is left. */
    if (!call->source.key || !call->object.key)
        return call->source.key ? FAMILY_READ : FAMILY_WRITE;
    struct object_state *from = state_of(call->source.key);
    struct object_state *to = state_of(call->object.key);
    if (!from || !to)
        return 0;
    if (thread->guesses_units) {
        /* The guess is the same as for a read of the source that is followed by a write. */
        bool receives = is_connection(call->source.key);
        guess_unit(thread, process, receives ? &call->source : &call->object, receives);
        thread->unit.is_idle = false;
    }
    struct copy *copy = &thread->copy;
    call->family = FAMILY_COPY;
    call->memory_group = process->memory_group;
    thread->unit.has_other_inputs = true;
    count_in_flight(call, process, from, to, 1);
    call->is_repeat = check_copy_repeat(copy, thread, process);
    call->source_version = copy->source_version + copy->actor_version;
    call->epoch = copy->in.epoch + copy->out.epoch;
    call->start_ns = read_clock(thread);
    struct flow *combined = &thread->flow;
    *combined = combined_flow(copy);
    call->busy_until_ns =
        thread->unit.waiting_reads ? 0 : busy_until(thread, FACT_COPY, combined, call->start_ns);
    call->outcome = OUTCOME_LOST;
    if (call->is_repeat)
        return 0;
    if (!call->busy_until_ns && record_copy(thread, process, TAG_COPY, 0))
        call->outcome = OUTCOME_RECORDED;
    /* Only what the copy reaches at once must be raised now. The exit raises the others. */
    struct object_state *group = memory_group_state(call->memory_group);
    if (group)
        ATOMIC_INC(group->version);
    else
        ATOMIC_INC(process->version);
    if (READ_ONCE(process->writable_mappings) || READ_ONCE(process->copies_in_flight) > 1 ||
        (group && READ_ONCE(group->ongoing_readers) > 1))
        ATOMIC_INC(global_process_version);
    raise_object(to, call->object.inode);
    return 0;
}

SUBPROGRAM int exit_copy(struct thread *thread, struct process *process, bool has_moved)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    struct object_state *from = state_of(call->source.key);
    struct object_state *to = state_of(call->object.key);
    if (!from || !to)
        return 0;
    struct copy *copy = &thread->copy;
    check_copy_repeat(copy, thread, process);
    bool is_unchanged = call->is_repeat && copy->is_cacheable &&
                        call->source_version == copy->source_version + copy->actor_version &&
                        call->epoch == copy->in.epoch + copy->out.epoch;
    if (!has_moved || is_unchanged) {
        if (has_moved)
            count_suppressed(repeat_reason(thread), 1);
        else if (call->outcome == OUTCOME_RECORDED)
            emit(thread, process, TAG_UNDO, call->start_ns);
        count_in_flight(call, process, from, to, -1);
        return 0;
    }
    u64 end_ns = read_clock(thread);
    struct flow *combined = &thread->flow;
    *combined = combined_flow(copy);
    bool is_recorded = end_ns < call->busy_until_ns;
    if (is_recorded)
        count_suppressed(REASON_BUSY, 1);
    else if (!becomes_busy(thread, FACT_COPY, combined, end_ns))
        is_recorded = record_copy(thread, process, TAG_COPY_END, end_ns);
    else if ((is_recorded = record_copy(thread, process, TAG_BUSY_COPY, end_ns + BUSY_NS)))
        cache_busy_interval(FACT_COPY, combined, end_ns);
    /* Readers of the destination must see it raised before they see it stable again. */
    u64 version = raise_by_write(to, &copy->out, call->object.inode, copy->actor_version);
    count_in_flight(call, process, from, to, -1);
    struct version_step step = raise_process(thread, process);
    if (is_recorded && copy->is_cacheable) {
        cache_fact(flow_fact(FACT_READ, &copy->in, copy->source_version));
        if (step.before == version)
            cache_fact(flow_fact(FACT_WRITE, &copy->out, step.after));
    }
    return 0;
}
