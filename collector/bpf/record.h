/* Opening an event: a lane, and in it who is acting. */
#pragma once

#include "image.h"

/* Sets whom the lane's next records are by. */
SUBPROGRAM int put_producer(struct lane *lane, u64 process, u64 unit, u64 time_ns)
{
    if (!lane)
        return 0;
    if (lane->producer != process) {
        lane->producer = process;
        lane->unit = 0;
        put_head(lane, TAG_PRODUCER, time_ns);
        put_word(lane, process);
    }
    if (lane->unit != unit) {
        lane->unit = unit;
        put_head(lane, TAG_UNIT, time_ns);
        put_int(lane, unit);
    }
    return 0;
}

/* Their objects were named when the process first read them. */
SUBPROGRAM int put_waiting_reads(struct lane *lane, struct unit *unit)
{
    if (!lane || !unit)
        return 0;
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++) {
        struct unit_read *read = &unit->read[index];
        if (!read->waiting_since_ns)
            continue;
        put_head(lane, TAG_READ, read->waiting_since_ns);
        put_word(lane, read->key);
        read->waiting_since_ns = 0;
    }
    unit->waiting_reads = 0;
    return 0;
}

enum event_kind {
    EVENT_INPUT,
    /* It may pass on what the unit has read, so the reads that wait go out with it. */
    EVENT_OUTPUT,
    /* Only an exec leaves room for all the arguments, and it is their original. */
    EVENT_EXEC,
};

SUBPROGRAM int introduce(struct lane *lane, struct thread *thread, struct process *process,
                         u64 time_ns, u32 kind)
{
    if (!lane || !thread || !process)
        return 0;
    put_producer(lane, process->key, thread->unit.id, time_ns);
    kptr task = bpf_get_current_task();
    u64 print = context_print(task);
    if (process->context_print != print) {
        process->context_print = print;
        put_context(lane, task, time_ns);
    }
    u64 window = current_window();
    if (process->described_in_window != window) {
        process->described_in_window = window;
        put_image(lane, task, time_ns, kind == EVENT_EXEC ? MAX_ARGS : MAX_PATH);
    }
    if (kind == EVENT_OUTPUT && thread->unit.waiting_reads)
        put_waiting_reads(lane, &thread->unit);
    return 0;
}

/* Opens an event of the calling thread; `finish` closes it. Null if the event is lost. */
static __always_inline struct lane *begin(struct thread *thread, struct process *process,
                                          enum event_kind kind, u64 time_ns)
{
    struct lane *lane = lane_for(thread, 1, time_ns);
    if (lane)
        introduce(lane, thread, process, time_ns, kind);
    return lane;
}
