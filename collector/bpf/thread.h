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
    u64 units;
    u64 held_regions;
    u32 copies_in_flight;
    /* How many it has ever had. */
    u32 writable_mappings;
    /* Asynchronous reads, which may bring in data at any moment. */
    u32 reads_in_flight;
    u32 snapshot_round;
    /* Processes that may share anonymous memory have the same key here, and share its version. */
    u64 kin;
    /* The process whose memory it runs in, after a vfork. */
    u64 lender;
    bool has_input;
    bool has_requests;
    /* It needs a snapshot, although its fork was seen. */
    bool is_forked;
    u64 context_print;
    /* Of its script's name, until it has opened that. */
    u64 script_print;
    /* When it came into scope, if it was running before. */
    u64 adopted_ns;
    u64 anomaly_told_ns;
};

/* Anything that data flows through. */
struct object {
    u64 key;
    /* What describes it: as a rule a file, else a task, a `struct sock` or an IPC id plus one. */
    kptr file;
    kptr inode;
};

/* An IPv4 address is held as ::ffff:a.b.c.d, so that the two families meet. */
struct endpoint {
    u64 high, low;
    u64 port;
};

struct args {
    u32 number;
    /* It is a 32-bit call. */
    bool is_narrow;
    u64 at[6];
};

#define MAX_WITNESSES 2

/* A file that the kernel changed during a call that goes by name. */
struct witness {
    u64 key;
    kptr inode;
};

/* A flow between an actor and an object, in either direction. */
struct flow {
    u64 actor, object, window, life;
};

/* The two halves of a copy, with their sources' versions at one moment. */
struct copy {
    struct flow in, out;
    u64 source_version, actor_version;
    bool is_cacheable;
};

/* Text in the caller's memory, and the descriptor of the folder that it starts from. */
struct name {
    u64 text;
    int folder;
};

struct named_call {
    struct name first, second;
    u8 change, flags;
};

/* What a call's entry leaves for its exit. */
struct call {
    u8 family;
    bool is_repeat;
    u8 reason;
    u8 outcome;
    bool saw_folder;
    /* Not 0 if it adds to a datagram that an earlier call has addressed. */
    u8 corked_family;
    struct object object;
    u64 life;
    u64 window;
    u64 source_version;
    u64 start_ns;
    u64 busy_until_ns;
    union {
        struct object source;
        struct witness witnesses[MAX_WITNESSES];
    };
    kptr witnessed_filesystem;
    /* The first file of an overlay that the call has touched. */
    kptr overlaid;

    u64 kin;
    /* The other end of a datagram; port 0 if the call does not say. */
    struct endpoint peer;
};

/* An asynchronous read, write or copy. */
struct request {
    u64 owner, kin;
    u64 start_ns, busy_until_ns;
    struct object source, object;
    /* What the submitter needs at the completion. */
    u32 operation, flags, slot;
    bool is_recorded;
    /* Only its completion will show what it has moved. */
    bool is_in_doubt;
};

/* The last mapping that a thread recorded. */
struct last_map {
    u64 key, start, end, mapping_changes;
};

#define MAX_UNIT_READS 16

struct unit_read {
    u64 key;
    /* Of the fact that the process has read this version. */
    u64 print;
    u64 waiting_since_ns;
};

/* The unit that a thread is in. */
struct unit {
    /* Both are 0 outside any unit. */
    u64 id, key;
    /* Raised by inputs that are no news to the process. */
    u32 own_version;
    u32 reads, waiting_reads;
    u32 address_high;
    /* It has inputs that are not in its read set. */
    bool has_other_inputs;
    /* None of its reads wait. */
    bool is_eager;
    /* It is guessed, and has had no input since the thread waited for events. */
    bool is_idle;
    struct unit_read read[MAX_UNIT_READS];
};

#define MAX_ANCESTORS 12

/* How far a flooder is over its share of the ring. */
enum level {
    LEVEL_WITHIN,
    /* It has little in its own account, and one further up is over its share. */
    LEVEL_KIN,
    LEVEL_OVER,
    LEVEL_HEAVY,
};

struct share {
    /* Bytes that it has paid for and not used. */
    int credit;
    /* That of its next event. */
    u8 class;
    u8 level;
    bool cannot_pause;
    u64 until_ns, coarse_until_ns;
    /* The accounts of its process and of that one's ancestors, nearest first. */
    u32 line[MAX_ANCESTORS];
};

/* A window of nine calls: the one in hand, and these. */
#define LOOKBACK 8
#define MAX_HANDLERS 4

struct sequence {
    /* Sixteen bits each, the latest lowest. */
    u64 calls[LOOKBACK / 4];
    /* The latest was interrupted, and may be made again. */
    bool restarts;
};

struct behaviour {
    /* Of its profile, as they were when it was found. */
    u32 slot, id;
    struct sequence now;
    u64 calls;
    u32 uncounted, in_frame, frame_at, anomalies;
    /* A bit for each of its last calls that was an anomaly. */
    u64 frame[2];
    struct content content;
    /* By signal handlers, the latest first. */
    struct sequence interrupted[MAX_HANDLERS];
};

struct thread {
    u32 role;
    bool guesses_units;
    /* It descends from the command, so the agent waits for it. */
    bool is_awaited;
    /* It was running before it came into scope, and none of its calls has been seen yet. */
    bool is_new;
    /* The chain of io_uring requests that it is submitting has one that makes a descriptor. */
    bool chain_opens;
    /* The last clock reading: a bound on the entry time of calls that took none. */
    u64 last_ns;
    struct share share;
    struct process process;
    struct args args;
    struct call call;
    /* For one that the table of requests does not take. */
    struct request spare_request;
    /* Working space. A chain of calls has 512 bytes of stack in all. */
    struct flow flow;
    union {
        struct copy copy;
        struct named_call named;
        struct endpoint ends[2];
    };
    struct last_map last_map;
    struct unit unit;
    struct behaviour behaviour;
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

static __always_inline struct counters *own_counters(void)
{
    u32 zero = 0;
    return bpf_map_lookup_elem(&counters, &zero);
}

/* Atomic, because one program can preempt another. */
static __always_inline void count_suppressed(u64 reason, u64 events)
{
    struct counters *mine = own_counters();
    barrier_var(reason);
    if (mine && reason < REASONS)
        __sync_fetch_and_add(&mine->suppressed[reason], events);
}

static __always_inline struct thread *thread_of(struct task_struct *task)
{
    return bpf_task_storage_get(&threads, task, 0, 0);
}

static __always_inline struct process *process_of(struct task_struct *task, struct thread *thread)
{
    struct task_struct *leader = task->group_leader;
    if (leader != task)
        thread = thread_of(leader);
    if (!thread)
        return NULL;
    /* Or the compiler adds the offset before the check, which the verifier refuses. */
    barrier_var(thread);
    return &thread->process;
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
    return (mix(mix(mix(mix(kind, a), b), c), kind) & ~15ULL) | kind;
}

static __always_inline enum kind kind_of(u64 key)
{
    return key & 15;
}

/* A thread that execs takes over its leader's pid and start time, and raises the exec count. */
static __always_inline u64 image_key(kptr task, u64 execs_ago)
{
    kptr leader = PEEK(task_struct, task, group_leader);
    return make_key(KIND_PROCESS, PEEK(task_struct, leader, tgid),
                    PEEK(task_struct, leader, start_boottime),
                    PEEK(task_struct, leader, self_exec_id) - execs_ago);
}
