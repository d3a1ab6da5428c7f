/* What is kept for each thread. A thread is in scope exactly if it has this state. */
#pragma once

#include "compat.h"
#include "wire.h"

enum role {
    ROLE_RECORDED,
    /* The agent's thread. Its children are in scope, and it is not. */
    ROLE_LAUNCHER,
    /* The launcher's child, which is recorded from its exec on. */
    ROLE_LAUNCHED,
};

/* One program image. It lives in the state of the group's leader, which outlasts its threads. */
struct process {
    u64 key;
    u64 version;
    u64 described_in_window;
    u64 mapping_changes;
    u32 copies_in_flight;
    bool has_writable_mapping;
};

/* Anything that data flows through, other than a process. */
struct object {
    u64 key;
    kptr file;
    kptr inode;
};

#define MAX_WITNESSES 2

/* A file that the kernel changed during a call that goes by name. */
struct witness {
    u64 key;
    kptr inode;
};

/* What a call's entry leaves for its exit. */
struct call {
    u8 family;
    bool is_repeat;
    bool is_recorded;
    bool saw_folder;
    struct object object;
    u64 life;
    u64 window;
    u64 source_version;
    u64 start_ns;
    union {
        struct object source;
        struct witness witnesses[MAX_WITNESSES];
    };
    kptr witnessed_filesystem;
    kptr seen_inode;
};

/* The last mapping that a thread recorded. */
struct last_map {
    u64 key, start, end, mapping_changes;
};

struct thread {
    u32 role;
    /* The last clock reading: a bound on the entry time of calls that took none. */
    u64 last_ns;
    struct process process;
    struct call call;
    struct last_map last_map;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct thread);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct counters);
} counters SEC(".maps");

/* Each counter belongs to one program, which never runs twice at once on a CPU. */
#define COUNT(field)                                                                               \
    do {                                                                                           \
        u32 zero = 0;                                                                              \
        struct counters *mine = bpf_map_lookup_elem(&counters, &zero);                             \
        if (mine)                                                                                  \
            mine->field++;                                                                         \
    } while (0)

static __always_inline struct thread *thread_of(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, 0, 0);
}

static __always_inline struct process *process_of(struct task_struct *task, struct thread *thread)
{
    struct task_struct *leader = task->group_leader;
    if (leader != task)
        thread = thread_of(leader);
    return thread ? &thread->process : NULL;
}

static __always_inline u64 clock(struct thread *thread)
{
    return thread->last_ns = bpf_ktime_get_boot_ns();
}

static __always_inline u64 mix(u64 state, u64 value)
{
    state = (state ^ value) * 0x9e3779b97f4a7c15;
    return state ^ (state >> 32);
}

/* Keys are hashes of kernel identities, and the graph is keyed by them too. So two objects that
 * collide are one object everywhere, which adds flows. */
static __always_inline u64 make_key(enum kind kind, u64 a, u64 b, u64 c)
{
    return (mix(mix(mix(mix(kind, a), b), c), kind) & ~7ULL) | kind;
}

static __always_inline enum kind kind_of(u64 key)
{
    return key & 7;
}
