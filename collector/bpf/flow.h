/* What becomes of a flow that is no repeat: it is held, covered by an interval, or recorded. */
#pragma once

#include "busy.h"
#include "held.h"

enum outcome {
    OUTCOME_LOST,
    OUTCOME_HELD,
    OUTCOME_RECORDED,
    /* An interval stands for it, and cannot be undone. */
    OUTCOME_BUSY,
};

/* Opens an event whose record starts with the key of `call.object`. */
static __always_inline struct lane *begin_on(struct thread *thread, struct process *process,
                                             enum tag tag, u64 time_ns)
{
    struct object *object = &thread->call.object;
    bool is_input = tag == TAG_READ || tag == TAG_READ_SPAN || tag == TAG_BUSY_READ;
    release(object->key);
    struct lane *lane = begin(thread, process, is_input ? EVENT_INPUT : EVENT_OUTPUT, time_ns);
    if (lane) {
        describe(lane, object->key, object->file, time_ns);
        put_head(lane, tag, time_ns);
        put_word(lane, object->key);
    }
    return lane;
}

/* Records an event on `call.object` that has no other field. */
SUBPROGRAM int emit(struct thread *thread, struct process *process, u32 tag, u64 time_ns)
{
    if (!thread || !process)
        return OUTCOME_LOST;
    struct lane *lane = begin_on(thread, process, tag, time_ns);
    if (!lane)
        return OUTCOME_LOST;
    finish(lane);
    return OUTCOME_RECORDED;
}

/* The same for one that has a length. */
SUBPROGRAM int emit_span(struct thread *thread, struct process *process, u32 tag, u64 start_ns,
                         u64 length_ns)
{
    if (!thread || !process)
        return OUTCOME_LOST;
    struct lane *lane = begin_on(thread, process, tag, start_ns);
    if (!lane)
        return OUTCOME_LOST;
    put_int(lane, length_ns);
    finish(lane);
    return OUTCOME_RECORDED;
}

static __always_inline enum outcome hold_or_emit(struct thread *thread, struct process *process,
                                                 enum tag tag, u64 time_ns)
{
    if (hold(thread, process, thread->call.object.key, tag, time_ns))
        return OUTCOME_HELD;
    return emit(thread, process, tag, time_ns);
}

/* Takes a read or a write of `call.object` at an instant. */
static __always_inline enum outcome take_flow(struct thread *thread, struct process *process,
                                              const struct flow *flow, bool is_read, u64 time_ns)
{
    enum topic topic = is_read ? TOPIC_READ : TOPIC_WRITE;
    enum tag tag = is_read ? TAG_READ : TAG_WRITE;
    if ((is_read || !thread->unit.waiting_reads) && busy_until(thread, topic, flow, time_ns)) {
        count_suppressed(REASON_BUSY, 1);
        return OUTCOME_BUSY;
    }
    if (hold(thread, process, flow->object, tag, time_ns))
        return OUTCOME_HELD;
    if (!turns_busy(thread, topic, flow, time_ns))
        return emit(thread, process, tag, time_ns);
    if (!emit_span(thread, process, is_read ? TAG_BUSY_READ : TAG_BUSY_WRITE, time_ns, BUSY_NS))
        return OUTCOME_LOST;
    publish_busy(topic, flow, time_ns);
    return OUTCOME_BUSY;
}
