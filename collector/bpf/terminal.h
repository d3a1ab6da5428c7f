/* The ways into a terminal other than a plain write. */
#pragma once

#include "indirect.h"

/* What is typed is also printed, if the terminal echoes. Leaves the call in hand as it was. */
SUBPROGRAM int take_echo(struct thread *thread, struct process *process, kptr file)
{
    if (!thread || !echoes(file))
        return 0;
    struct call *call = &thread->call;
    u64 key = call->object.key, start_ns = call->start_ns;
    call->object.key = terminal_key(terminal_of(file), false);
    call->start_ns = clock(thread);
    take_output(thread, process, TOPIC_WRITE);
    call->object.key = key;
    call->start_ns = start_ns;
    return 0;
}

/* TIOCSTI adds to what a read of the descriptor returns. */
static __always_inline void enter_injection(struct thread *thread, struct process *process,
                                            kptr file)
{
    kptr terminal = terminal_of(file);
    if (!terminal)
        return;
    thread->call.object = (struct object){terminal_key(terminal, !is_terminal_master(file)), file};
    take_echo(thread, process, file);
    enter_delivery(thread, CALL_DELIVER);
    struct state *state = state_of(thread->call.object.key);
    if (state)
        raise_object(state, 0);
}
