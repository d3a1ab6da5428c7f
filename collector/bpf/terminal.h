/* The ways in which data enters a terminal other than by a plain write: echo, and the TIOCSTI
 * ioctl. */
#pragma once

#include "indirect.h"

/* Records that what is typed is also printed, if the terminal echoes. It restores the object and
 * the time of the current call. */
SUBPROGRAM int record_echo(struct thread *thread, struct process *process, kptr file)
{
    if (!thread || !echoes(file))
        return 0;
    struct call *call = &thread->call;
    u64 key = call->object.key;
    u64 start_ns = call->start_ns;
    call->object.key = terminal_key(terminal_of(file), false);
    call->start_ns = read_clock(thread);
    record_output(thread, process, FACT_WRITE);
    call->object.key = key;
    call->start_ns = start_ns;
    return 0;
}

/* Handles TIOCSTI, which adds to what a read of the same descriptor returns. */
static __always_inline void enter_injection(struct thread *thread, struct process *process,
                                            kptr file)
{
    kptr terminal = terminal_of(file);
    if (!terminal)
        return;
    thread->call.object = (struct object){terminal_key(terminal, !is_terminal_master(file)), file};
    record_echo(thread, process, file);
    enter_indirect_write(thread, FAMILY_INDIRECT_WRITE);
    struct object_state *state = state_of(thread->call.object.key);
    if (state)
        raise_object(state, 0);
}
