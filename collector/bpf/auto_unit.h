/* Guesses units for servers that have no markers (`--auto-units`). A thread is taken to work for
 * the connection that it last read from or accepted, until it next waits for events. A connection
 * that it opens meanwhile joins that unit. The ids of these units have UNIT_GUESSED set.
 *
 * A unit is one piece of a thread's work, such as one request, and a marker is a call by which a
 * program declares one. A fact is an entry of the lossy cache in `cache.h`. */
#pragma once

#include "unit.h"

/* A cached value from here on is no unit id, but the random word of a cache miss. */
#define MAX_UNIT_ID (1ULL << 40)

/* The basenames of the executables whose units are guessed. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct program_name);
    __type(value, u8);
} guessed_programs SEC(".maps");

SUBPROGRAM int has_guessed_units(kptr exe)
{
    struct program_name name = {};
    kptr text = PEEK(dentry, PEEK(file, exe, f_path.dentry), d_name.name);
    bpf_probe_read_kernel_str(name.text, sizeof(name.text), (void *)text);
    return bpf_map_lookup_elem(&guessed_programs, &name) != NULL;
}

/* The fact whose value is the id of the unit that opened this connection. */
static __always_inline struct fact connection_unit_fact(struct process *process,
                                                        const struct object *socket)
{
    return make_fact(FACT_CONNECTION_UNIT, process->key, socket->key,
                     PEEK(inode, socket->inode, i_ino), 0);
}

/* Starts a new unit when the thread waits for events. What it reads before its next connection thus
 * has a unit of its own, and does not reach all later units. */
static __always_inline void guess_at_wait(struct thread *thread, struct process *process)
{
    switch_unit(thread, process, next_unit(process, UNIT_COUNTED | UNIT_GUESSED));
    thread->unit.is_idle = true;
}

/* Updates the thread's unit for a call on an object. A send changes the unit only if the thread has
 * no input to pass on. */
SUBPROGRAM int guess_unit(struct thread *thread, struct process *process,
                          const struct object *object, bool is_input)
{
    if (!thread || !process || !object)
        return 0;
    if (is_connection(object->key) && (is_input || thread->unit.is_idle)) {
        u64 id = cached_value(connection_unit_fact(process, object));
        if (id >= MAX_UNIT_ID)
            id = PEEK(inode, object->inode, i_ino) << UNIT_SHIFT | UNIT_GUESSED;
        switch_unit(thread, process, id);
    } else if (!is_input) {
        return 0;
    }
    thread->unit.is_idle = false;
    return 0;
}

/* Makes the connection in `call.object` part of the thread's current unit. */
static __always_inline void guess_at_connect(struct thread *thread, struct process *process)
{
    if (thread->unit.id)
        cache_value(connection_unit_fact(process, &thread->call.object), thread->unit.id);
}
