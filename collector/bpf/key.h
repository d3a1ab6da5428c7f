/* Keys, the 64-bit names of processes, files, pipes, connections and all other objects. A key is a
 * hash of the object's identity in the kernel, with its `enum kind` in the low four bits. */
#pragma once

#include "compat.h"
#include "wire.h"

/* Adds one value to a running hash. The factor is 2^64 divided by the golden ratio. */
static __always_inline u64 mix(u64 state, u64 value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15;
    return state ^ (state >> 32);
}

/* Hashes a kernel identity into a key. The graph uses the same keys, so two objects that collide
 * are one object everywhere, which adds flows. */
static __always_inline u64 make_key(enum kind kind, u64 a, u64 b, u64 c)
{
    return (mix(mix(mix(mix(kind, a), b), c), kind) & ~15ULL) | kind;
}

static __always_inline enum kind kind_of(u64 key)
{
    return key & 15;
}

/* Returns the key of a task's process as it was `execs_ago` execs earlier. A thread that execs
 * takes over its leader's pid and start time, and increments the exec count. */
static __always_inline u64 image_key(kptr task, u64 execs_ago)
{
    kptr leader = PEEK(task_struct, task, group_leader);
    return make_key(KIND_PROCESS, PEEK(task_struct, leader, tgid),
                    PEEK(task_struct, leader, start_boottime),
                    PEEK(task_struct, leader, self_exec_id) - execs_ago);
}
