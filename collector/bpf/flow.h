/* Decides what becomes of a flow that is not a repeat: it is held with a new file, covered by a
 * busy interval, or recorded.
 *
 * A repeat adds nothing to what is recorded (`cache.h`). Held events wait in case their file is
 * temporary (`held_file.h`), and a busy interval is one record for a second of a frequent flow
 * (`busy.h`). */
#pragma once

#include "busy.h"
#include "held_file.h"

enum outcome {
    OUTCOME_LOST,
    OUTCOME_HELD,
    OUTCOME_RECORDED,
    /* A busy interval stands for the flow, and cannot be undone. */
    OUTCOME_BUSY,
};

/* Opens an event whose record starts with the key of `call.object`. Returns null if the event is
 * lost. */
static __always_inline struct cpu_buffer *
begin_object_event(struct thread *thread, struct process *process, enum tag tag, u64 time_ns)
{
    struct object *object = &thread->call.object;
    bool is_input = tag == TAG_READ || tag == TAG_READ_SPAN || tag == TAG_BUSY_READ;
    release_held_file(object->key);
    struct cpu_buffer *buffer =
        begin_event(thread, process, is_input ? EVENT_INPUT : EVENT_OUTPUT, time_ns);
    if (buffer) {
        describe(buffer, object->key, object->file, time_ns);
        put_record_head(buffer, tag, time_ns);
        put_u64(buffer, object->key);
    }
    return buffer;
}

/* Records an event on `call.object` that has no other field. Returns an `enum outcome`. */
SUBPROGRAM int emit(struct thread *thread, struct process *process, u32 tag, u64 time_ns)
{
    if (!thread || !process)
        return OUTCOME_LOST;
    struct cpu_buffer *buffer = begin_object_event(thread, process, tag, time_ns);
    if (!buffer)
        return OUTCOME_LOST;
    end_event(buffer);
    return OUTCOME_RECORDED;
}

/* Records an event on `call.object` that has a duration. Returns an `enum outcome`. */
SUBPROGRAM int emit_span(struct thread *thread, struct process *process, u32 tag, u64 start_ns,
                         u64 length_ns)
{
    if (!thread || !process)
        return OUTCOME_LOST;
    struct cpu_buffer *buffer = begin_object_event(thread, process, tag, start_ns);
    if (!buffer)
        return OUTCOME_LOST;
    put_varint(buffer, length_ns);
    end_event(buffer);
    return OUTCOME_RECORDED;
}

static __always_inline enum outcome hold_or_emit(struct thread *thread, struct process *process,
                                                 enum tag tag, u64 time_ns)
{
    if (hold_event(thread, process, thread->call.object.key, tag, time_ns))
        return OUTCOME_HELD;
    return emit(thread, process, tag, time_ns);
}

/* Holds, covers or records a read or a write of `call.object` at one instant. */
static __always_inline enum outcome record_flow(struct thread *thread, struct process *process,
                                                const struct flow *flow, bool is_read, u64 time_ns)
{
    enum fact_kind fact_kind = is_read ? FACT_READ : FACT_WRITE;
    enum tag tag = is_read ? TAG_READ : TAG_WRITE;
    if ((is_read || !thread->unit.waiting_reads) && busy_until(thread, fact_kind, flow, time_ns)) {
        count_suppressed(REASON_BUSY, 1);
        return OUTCOME_BUSY;
    }
    if (hold_event(thread, process, flow->object, tag, time_ns))
        return OUTCOME_HELD;
    if (!becomes_busy(thread, fact_kind, flow, time_ns))
        return emit(thread, process, tag, time_ns);
    if (!emit_span(thread, process, is_read ? TAG_BUSY_READ : TAG_BUSY_WRITE, time_ns, BUSY_NS))
        return OUTCOME_LOST;
    cache_busy_interval(fact_kind, flow, time_ns);
    return OUTCOME_BUSY;
}
