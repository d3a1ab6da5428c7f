/* Opens an event: claims a per-CPU buffer, and writes the records that say which process, thread
 * and unit are acting. An event is the group of records that is written, and sealed, in one piece.
 *
 * A unit is one piece of a thread's work, such as one request. Its reads may wait unrecorded until
 * it has an output; see `unit.h`. */
#pragma once

#include "image.h"

/* Sets the process and the unit to which the buffer's next records belong. */
SUBPROGRAM int put_producer(struct cpu_buffer *buffer, u64 process, u64 unit, u64 time_ns)
{
    if (!buffer)
        return 0;
    if (buffer->producer != process) {
        buffer->producer = process;
        buffer->unit = 0;
        put_record_head(buffer, TAG_PRODUCER, time_ns);
        put_u64(buffer, process);
    }
    if (buffer->unit != unit) {
        buffer->unit = unit;
        put_record_head(buffer, TAG_UNIT, time_ns);
        put_varint(buffer, unit);
    }
    return 0;
}

/* Returns the id of the calling thread, or 0 if it is its process's main thread. */
static __always_inline u32 side_thread_id(void)
{
    u64 ids = bpf_get_current_pid_tgid();
    return (u32)ids == ids >> 32 ? 0 : ids;
}

/* Names the thread of the producer's records at this time. The main thread, 0, needs no record. */
SUBPROGRAM int put_thread(struct cpu_buffer *buffer, u32 id, u64 time_ns)
{
    if (!buffer || !id)
        return 0;
    put_record_head(buffer, TAG_EXTENSION, time_ns);
    put_varint_inline(buffer, EXTENSION_THREAD);
    put_varint_inline(buffer, sizeof(id));
    *(u32 *)cursor(buffer) = id;
    buffer->head.len += sizeof(id);
    return 0;
}

/* Records the reads that wait in the unit's read set, under their own times. Their objects were
 * described when the process first read them. */
SUBPROGRAM int put_waiting_reads(struct cpu_buffer *buffer, struct unit *unit)
{
    if (!buffer || !unit)
        return 0;
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++) {
        struct unit_read *read = &unit->read[index];
        if (!read->waiting_since_ns)
            continue;
        put_record_head(buffer, TAG_READ, read->waiting_since_ns);
        put_u64(buffer, read->key);
        read->waiting_since_ns = 0;
    }
    unit->waiting_reads = 0;
    return 0;
}

enum event_kind {
    /* The event passes on nothing that the unit has read. */
    EVENT_INPUT,
    /* The event may pass on what the unit has read, so the waiting reads are recorded with it. */
    EVENT_OUTPUT,
    /* Only an exec leaves room in the buffer for all the arguments, and only then has the process
     * had no chance to change them. */
    EVENT_EXEC,
};

/* Writes what must precede an event's own records: its producer, and the process's context and
 * image if this window does not have them yet. */
SUBPROGRAM int put_event_preamble(struct cpu_buffer *buffer, struct thread *thread,
                                  struct process *process, u64 time_ns, u32 kind)
{
    if (!buffer || !thread || !process)
        return 0;
    put_producer(buffer, process->key, thread->unit.id, time_ns);
    put_thread(buffer, side_thread_id(), time_ns);
    kptr task = bpf_get_current_task();
    u64 fingerprint = context_fingerprint(task);
    if (process->context_fingerprint != fingerprint) {
        process->context_fingerprint = fingerprint;
        put_context(buffer, task, time_ns);
    }
    u64 window = current_window();
    if (process->described_in_window != window) {
        process->described_in_window = window;
        put_image(buffer, task, time_ns, kind == EVENT_EXEC ? MAX_ARGS : MAX_PATH);
    }
    if (kind == EVENT_OUTPUT && thread->unit.waiting_reads)
        put_waiting_reads(buffer, &thread->unit);
    return 0;
}

/* Opens an event of the calling thread, which `end_event` closes. Returns null if the event is
 * lost. */
static __always_inline struct cpu_buffer *
begin_event(struct thread *thread, struct process *process, enum event_kind kind, u64 time_ns)
{
    struct cpu_buffer *buffer = claim_buffer(thread, 1, time_ns);
    if (buffer)
        put_event_preamble(buffer, thread, process, time_ns, kind);
    return buffer;
}
