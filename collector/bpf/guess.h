/* Units for servers that have no markers. A thread works for the connection that it last read from
 * or accepted, until it next waits for events. A connection that it opens meanwhile joins that
 * unit. This is a guess, and its units say so. */
#pragma once

#include "unit.h"

#define MAX_UNIT_ID (1ULL << 40)

struct program_name {
    char text[MAX_PROGRAM_NAME];
};

/* The file names of the executables whose units are guessed. */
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

static __always_inline struct fact membership(struct process *process, const struct object *socket)
{
    return fact_on(TOPIC_MEMBER, process->key, socket->key, PEEK(inode, socket->inode, i_ino), 0);
}

/* What comes before the next connection has a unit of its own, so as not to reach all later ones.
 */
static __always_inline void guess_at_wait(struct thread *thread, struct process *process)
{
    switch_unit(thread, process, next_unit(process, UNIT_COUNTED | UNIT_GUESSED));
    thread->unit.is_idle = true;
}

/* Takes a call on an object. A send changes the unit only if it has no input to pass on. */
SUBPROGRAM int guess_unit(struct thread *thread, struct process *process,
                          const struct object *object, bool is_input)
{
    if (!thread || !process || !object)
        return 0;
    if (is_connection(object->key) && (is_input || thread->unit.is_idle)) {
        u64 id = value_with(membership(process, object));
        if (id >= MAX_UNIT_ID)
            id = PEEK(inode, object->inode, i_ino) << UNIT_SHIFT | UNIT_GUESSED;
        switch_unit(thread, process, id);
    } else if (!is_input) {
        return 0;
    }
    thread->unit.is_idle = false;
    return 0;
}

static __always_inline void guess_at_connect(struct thread *thread, struct process *process)
{
    if (thread->unit.id)
        publish_with(membership(process, &thread->call.object), thread->unit.id);
}
