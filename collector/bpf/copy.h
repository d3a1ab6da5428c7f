/* Copies inside the kernel. One is a read and a write that both span the call, and while it is in
 * flight it counts as a mapping of its source and a writable mapping of its destination. */
#pragma once

#include "io.h"

static __always_inline void copy_descriptors(const struct args *args, u32 *from, u32 *to)
{
    if (args->number == SYS_SENDFILE || args->number == SYS_IOCTL)
        *to = args->at[0], *from = args->at[1];
    else
        *from = args->at[0], *to = args->number == SYS_TEE ? args->at[1] : args->at[2];
}

/* Fills in `copy`. True if both halves are repeats. */
SUBPROGRAM int weigh_copy(struct copy *copy, struct thread *thread, struct process *process)
{
    if (!copy || !thread || !process)
        return false;
    struct call *call = &thread->call;
    u64 actor = actor_key(thread, process), source = call->source.key;
    struct state *from = state_of(source), *to = state_of(call->object.key);
    if (!from || !to)
        return false;
    copy->in = (struct flow){actor, source, current_window(), LOAD(from->life)};
    copy->out = (struct flow){actor, call->object.key, copy->in.window, LOAD(to->life)};
    copy->source_version = object_version(from);
    copy->actor_version = actor_version(thread, process);
    copy->is_cacheable = reduce && !is_unsteady(from, source, call->source.inode) &&
                         !(is_connection(source) && has_unobserved_peer(source));
    return copy->is_cacheable && is_known(flow_fact(TOPIC_READ, &copy->in, copy->source_version)) &&
           is_known(flow_fact(TOPIC_WRITE, &copy->out, copy->actor_version));
}

/* Both halves as one flow, which is what turns busy. */
static __always_inline struct flow whole_copy(const struct copy *copy)
{
    return (struct flow){copy->in.actor, mix(copy->in.object * 3, copy->out.object), 0,
                         copy->in.life + copy->out.life};
}

SUBPROGRAM int record_copy(struct thread *thread, struct process *process, u32 tag, u64 end_ns)
{
    if (!thread || !process)
        return false;
    struct call *call = &thread->call;
    release(call->source.key);
    release(call->object.key);
    struct lane *lane = begin(thread, process, EVENT_OUTPUT, call->start_ns);
    if (!lane)
        return false;
    describe(lane, call->source.key, call->source.file, call->start_ns);
    describe(lane, call->object.key, call->object.file, call->start_ns);
    put_head(lane, tag, call->start_ns);
    put_word(lane, call->object.key);
    put_word(lane, call->source.key);
    if (tag != TAG_COPY)
        put_int(lane, end_ns - call->start_ns);
    finish(lane);
    return true;
}

static __always_inline void count_in_flight(struct call *call, struct process *process,
                                            struct state *from, struct state *to, int step)
{
    if (!KEEPS(COPIES_IN_FLIGHT))
        return;
    __sync_fetch_and_add(&from->standing_readers, step);
    __sync_fetch_and_add(&to->standing_writers, step);
    __sync_fetch_and_add(&process->copies_in_flight, step);
    count_kin_outputs(call->kin, step);
}

/* Returns the family that is to take the call instead, if any. */
SUBPROGRAM int enter_copy(struct thread *thread, struct process *process, kptr source, kptr file)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    identify(&call->source, source, FMODE_READ);
    identify(&call->object, file, FMODE_WRITE);
    /* Unix datagrams are identified as they are read. */
    if (is_terminal_master(file) || is_indirect(call->source.key) ||
        is_indirect(call->object.key) ||
        (!call->source.key && type_of(PEEK(file, source, f_inode)) == S_IFSOCK)) {
        clock(thread);
        return CALL_RELAY;
    }
    /* With one side that passes nothing on, such as /dev/zero, only the other half is left. */
    if (!call->source.key || !call->object.key)
        return call->source.key ? CALL_READ : CALL_WRITE;
    struct state *from = state_of(call->source.key), *to = state_of(call->object.key);
    if (!from || !to)
        return 0;
    if (thread->guesses_units) {
        /* As a read of the source would, and then a write. */
        bool receives = is_connection(call->source.key);
        guess_unit(thread, process, receives ? &call->source : &call->object, receives);
        thread->unit.is_idle = false;
    }
    struct copy *copy = &thread->copy;
    call->family = CALL_COPY;
    call->kin = process->kin;
    thread->unit.has_other_inputs = true;
    count_in_flight(call, process, from, to, 1);
    call->is_repeat = weigh_copy(copy, thread, process);
    call->source_version = copy->source_version + copy->actor_version;
    call->life = copy->in.life + copy->out.life;
    call->start_ns = clock(thread);
    struct flow *whole = &thread->flow;
    *whole = whole_copy(copy);
    call->busy_until_ns =
        thread->unit.waiting_reads ? 0 : busy_until(thread, TOPIC_COPY, whole, call->start_ns);
    call->outcome = OUTCOME_LOST;
    if (call->is_repeat)
        return 0;
    if (!call->busy_until_ns && record_copy(thread, process, TAG_COPY, 0))
        call->outcome = OUTCOME_RECORDED;
    /* Only those whom the copy reaches at once need to know now; the exit tells the rest. */
    struct state *kin = kin_state(call->kin);
    if (kin)
        RAISE(kin->version);
    else
        RAISE(process->version);
    if (LOAD(process->writable_mappings) || LOAD(process->copies_in_flight) > 1 ||
        (kin && LOAD(kin->standing_readers) > 1))
        RAISE(standing_version);
    raise_object(to, call->object.inode);
    return 0;
}

SUBPROGRAM int exit_copy(struct thread *thread, struct process *process, bool has_moved)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    struct state *from = state_of(call->source.key), *to = state_of(call->object.key);
    if (!from || !to)
        return 0;
    struct copy *copy = &thread->copy;
    weigh_copy(copy, thread, process);
    bool is_unchanged = call->is_repeat && copy->is_cacheable &&
                        call->source_version == copy->source_version + copy->actor_version &&
                        call->life == copy->in.life + copy->out.life;
    if (!has_moved || is_unchanged) {
        if (has_moved)
            count_suppressed(repeat_reason(thread), 1);
        else if (call->outcome == OUTCOME_RECORDED)
            emit(thread, process, TAG_UNDO, call->start_ns);
        count_in_flight(call, process, from, to, -1);
        return 0;
    }
    u64 end_ns = clock(thread);
    struct flow *whole = &thread->flow;
    *whole = whole_copy(copy);
    bool is_recorded = end_ns < call->busy_until_ns;
    if (is_recorded)
        count_suppressed(REASON_BUSY, 1);
    else if (!turns_busy(thread, TOPIC_COPY, whole, end_ns))
        is_recorded = record_copy(thread, process, TAG_COPY_END, end_ns);
    else if ((is_recorded = record_copy(thread, process, TAG_BUSY_COPY, end_ns + BUSY_NS)))
        publish_busy(TOPIC_COPY, whole, end_ns);
    /* Readers of the destination must see it raised before they see it steady. */
    u64 version = raise_by_write(to, &copy->out, call->object.inode, copy->actor_version);
    count_in_flight(call, process, from, to, -1);
    struct rise rise = raise_process(thread, process);
    if (is_recorded && copy->is_cacheable) {
        publish(flow_fact(TOPIC_READ, &copy->in, copy->source_version));
        if (rise.before == version)
            publish(flow_fact(TOPIC_WRITE, &copy->out, rise.after));
    }
    return 0;
}
