/* The markers by which a program declares its own units: those of `backtrail.h`, and those of BEEP,
 * an earlier system (docs/units.md). A unit is one piece of a thread's work, such as one request,
 * and a marker is a system call that the kernel rejects. Markers come from untrusted code, so they
 * keep no state beyond the thread's own, and cannot hide a flow of the process. */
#pragma once

#include "syscalls.h"
#include "unit.h"

/* The prctl option that `backtrail.h` uses: "BTRL". */
#define BACKTRAIL_PRCTL 0x4254524c

/* BEEP calls kill with one of these as the pid. An address comes in two calls, its high half
 * first. */
enum beep {
    BEEP_ENTER = -100,
    BEEP_LEAVE = -101,
    BEEP_NAME = -102,
    BEEP_LOAD_HIGH = -200,
    BEEP_LOAD = -201,
    BEEP_STORE_HIGH = -300,
    BEEP_STORE = -301,
    BEEP_DEPEND = -400,
};

/* Returns the mark, and sets `value` to its address or name. Returns 0 for a call that is no
 * marker, or only the first half of one. */
static __always_inline enum mark parse_marker(struct unit *unit, const struct args *args,
                                              u64 *value)
{
    if (args->number == SYS_PRCTL) {
        *value = args->values[2];
        return (u32)args->values[0] == BACKTRAIL_PRCTL && args->values[1] <= MARK_LOAD
                   ? args->values[1]
                   : 0;
    }
    *value = (u32)args->values[1];
    switch ((int)args->values[0]) {
    case BEEP_ENTER:
        return MARK_ENTER;
    case BEEP_LEAVE:
        return MARK_LEAVE;
    case BEEP_NAME:
        return MARK_NAME;
    case BEEP_DEPEND:
        return MARK_DEPEND;
    case BEEP_LOAD_HIGH:
    case BEEP_STORE_HIGH:
        unit->address_high = *value;
        return 0;
    case BEEP_LOAD:
    case BEEP_STORE:
        *value |= (u64)unit->address_high << 32;
        return (int)args->values[0] == BEEP_LOAD ? MARK_LOAD : MARK_STORE;
    default:
        return 0;
    }
}

SUBPROGRAM int emit_mark(struct thread *thread, struct process *process, u32 mark, u64 value)
{
    if (!thread || !process)
        return 0;
    u64 time_ns = read_clock(thread);
    bool is_input = mark == MARK_LOAD || mark == MARK_DEPEND;
    struct cpu_buffer *buffer =
        begin_event(thread, process, is_input ? EVENT_INPUT : EVENT_OUTPUT, time_ns);
    if (!buffer)
        return 0;
    put_record_head(buffer, TAG_MARK, time_ns);
    put_byte(buffer, mark);
    put_u64(buffer, value);
    end_event(buffer);
    return 0;
}

/* Handles a prctl or a kill, if it is a marker. */
SUBPROGRAM int handle_marker(struct thread *thread, struct process *process,
                             const struct args *args)
{
    u64 value = 0;
    if (!thread || !process || !args)
        return 0;
    struct unit *unit = &thread->unit;
    enum mark mark = parse_marker(unit, args, &value);
    if (!mark)
        return 0;
    if (mark == MARK_ENTER || mark == MARK_LEAVE) {
        thread->guesses_units = false;
        switch_unit(thread, process, mark == MARK_ENTER ? next_unit(process, UNIT_COUNTED) : 0);
        return 0;
    }
    emit_mark(thread, process, mark, value);
    if (mark == MARK_NAME) {
        /* Another unit may come to depend on all that this one reads. */
        unit->is_eager = true;
    } else if (mark != MARK_STORE) {
        /* A load or a dependency is no input to the process as a whole. It does count as one to all
         * of the process's units, unless the current unit keeps it to itself. */
        unit->has_other_inputs = true;
        if (unit->id && !unit->is_eager && !process->writable_mappings)
            unit->local_version++;
        else
            raise_process(thread, process);
    }
    return 0;
}
