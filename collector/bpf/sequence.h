/* Each thread's sequence of system calls, and the profile that it goes by. */
#pragma once

#include "profile.h"
#include "record.h"
#include "syscalls.h"

#define ANOMALY_EVERY_NS 1000000000ULL
/* The kernel's own errors, with which a call ends that is to be made again. */
#define FIRST_RESTART 512
#define LAST_RESTART 516

#ifdef __TARGET_ARCH_arm64
#define IS_ARM true
#define NATIVE_RETURN 139
#define NATIVE_RESTART 128
#else
#define IS_ARM false
#define NATIVE_RETURN 15
#define NATIVE_RESTART 219
#endif
#define CALL_ID(is_narrow, number) (1 + ((is_narrow) << 9 | (number)))

/* The slot of each content's profile. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct content);
    __type(value, u32);
} profile_slots SEC(".maps");

/* The agent fills it with empty ones. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, u32);
} free_profiles SEC(".maps");

u32 profiles_are_paused;
/* Of threads that found no room for their profile. */
u64 unprofiled_calls;

/* A content that is not known gets a provisional profile, until the agent has hashed its file. */
SUBPROGRAM int find_profile(struct behaviour *behaviour, u64 process)
{
    if (!behaviour)
        return 0;
    if (!behaviour->content.key) {
        kptr inode = real_inode(PEEK(file, exe_of(bpf_get_current_task()), f_inode));
        behaviour->content = (struct content){file_key(inode), content_stamp(inode)};
    }
    /* Older kernels take a map's key only from the stack. */
    struct content content = behaviour->content;
    u32 *known = bpf_map_lookup_elem(&profile_slots, &content), slot = known ? *known : 0;
    if (!known && bpf_map_pop_elem(&free_profiles, &slot)) {
        RAISE(unprofiled_calls);
        arm_flush();
        return 0;
    }
    struct profile *profile = bpf_map_lookup_elem(&profiles, &slot);
    if (!profile)
        return 0;
    if (!known && bpf_map_update_elem(&profile_slots, &content, &slot, BPF_NOEXIST)) {
        bpf_map_push_elem(&free_profiles, &slot, 0);
        return 0;
    }
    if (!known) {
        profile->content = content;
        profile->first_process = process;
        __sync_lock_test_and_set(&profile->first_ns, bpf_ktime_get_boot_ns());
        arm_flush();
    } else if (profile->first_process != process) {
        profile->is_shared = true;
    }
    behaviour->slot = slot;
    behaviour->id = LOAD(profile->id);
    return 0;
}

/* Null if the agent has moved it, or is changing it. */
static __always_inline struct profile *profile_of(struct behaviour *behaviour)
{
    u32 slot = behaviour->slot;
    struct profile *profile = bpf_map_lookup_elem(&profiles, &slot);
    return profile && behaviour->id && LOAD(profile->id) == behaviour->id ? profile : NULL;
}

/* At most one a second for each process, but for the one that ends detection. */
SUBPROGRAM int tell_of_anomaly(struct thread *thread, struct process *process, u64 call, u32 found)
{
    if (!thread || !process)
        return 0;
    struct behaviour *behaviour = &thread->behaviour;
    u64 time_ns = clock(thread);
    if (time_ns - process->anomaly_told_ns < ANOMALY_EVERY_NS && !(found >> 8 & ANOMALY_RELAPSES))
        return 0;
    thread->share.class = CLASS_NOTICE;
    struct lane *lane = begin(thread, process, EVENT_INPUT, time_ns);
    thread->share.class = CLASS_DATA;
    if (!lane)
        return 0;
    process->anomaly_told_ns = time_ns;
    put_head(lane, TAG_ANOMALY, time_ns);
    put_byte(lane, found >> 8 | (IS_ARM ? ANOMALY_ON_ARM : 0));
    put_byte(lane, found);
    put_int(lane, behaviour->anomalies);
    put_int(lane, call);
    put_word(lane, behaviour->now.calls[0]);
    put_word(lane, behaviour->now.calls[1]);
    finish(lane);
    return 0;
}

/* A handler that never returns, as with siglongjmp, leaves its sequence behind, so the oldest go.
 */
static __always_inline void enter_handler(struct behaviour *behaviour)
{
#pragma unroll
    for (int depth = MAX_HANDLERS - 1; depth > 0; depth--)
        behaviour->interrupted[depth] = behaviour->interrupted[depth - 1];
    behaviour->interrupted[0] = behaviour->now;
    behaviour->now = (struct sequence){};
}

static __always_inline void leave_handler(struct behaviour *behaviour)
{
    behaviour->now = behaviour->interrupted[0];
#pragma unroll
    for (int depth = 1; depth < MAX_HANDLERS; depth++)
        behaviour->interrupted[depth - 1] = behaviour->interrupted[depth];
    behaviour->interrupted[MAX_HANDLERS - 1] = (struct sequence){};
}

/* Returns what `judge_call` does. Without a process, nothing is recorded. */
SUBPROGRAM int follow_call(struct thread *thread, struct process *process, u64 call)
{
    if (!thread)
        return 0;
    struct behaviour *behaviour = &thread->behaviour;
    struct sequence *now = &behaviour->now;
    bool is_again = now->restarts && call == earlier_call(now, 0);
    now->restarts = false;
    if (is_again || call == CALL_ID(false, NATIVE_RESTART) || call == CALL_ID(true, 0))
        return 0;
    int found = 0;
    if (!LOAD(profiles_are_paused)) {
        struct profile *profile = profile_of(behaviour);
        if (!profile && process) {
            find_profile(behaviour, process->key);
            profile = profile_of(behaviour);
        }
        if (profile && (found = judge_call(behaviour, profile, call)))
            tell_of_anomaly(thread, process, call, found);
    }
    now->calls[1] = now->calls[1] << 16 | now->calls[0] >> 48;
    now->calls[0] = now->calls[0] << 16 | call;
    if (call == CALL_ID(false, NATIVE_RETURN) || call == CALL_ID(true, 119) ||
        call == CALL_ID(true, 173))
        leave_handler(behaviour);
    return found;
}

/* All numbers that no call has are one. */
static __always_inline u64 call_id(struct task_struct *task, u32 number)
{
    return CALL_ID(in_32_bit_call(task), number < NO ? number : NO - 1);
}

static __always_inline void note_restart(struct task_struct *task, long result)
{
    struct thread *thread =
        result <= -FIRST_RESTART && result >= -LAST_RESTART ? thread_of(task) : NULL;
    if (thread)
        thread->behaviour.now.restarts = true;
}

/* At an exec or an exit. */
SUBPROGRAM int end_behaviour(struct behaviour *behaviour)
{
    if (!behaviour)
        return 0;
    count_calls(behaviour, profile_of(behaviour));
    __builtin_memset(behaviour, 0, sizeof(*behaviour));
    return 0;
}

static __always_inline void inherit_behaviour(struct behaviour *child, struct behaviour *parent)
{
    *child = *parent;
    child->calls = child->uncounted = child->anomalies = 0;
}

SEC("tp_btf/signal_deliver")
int on_signal_delivery(u64 *context)
{
    struct thread *thread = thread_of(bpf_get_current_task_btf());
    /* A `struct k_sigaction` starts with its handler, and 0 and 1 are none. */
    if (thread && peek_u64(address_of((void *)context[2])) > 1)
        enter_handler(&thread->behaviour);
    return 0;
}

/* So that the agent is given its type. */
const struct profiled_thread *profiled_thread_type;

SEC("iter/task")
int list_behaviours(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread *thread = task ? thread_of(task) : NULL;
    if (!thread || !thread->behaviour.id)
        return 0;
    struct behaviour *own = &thread->behaviour;
    struct profiled_thread found = {own->calls, own->id, pid_of(address_of(task)), own->anomalies,
                                    own->in_frame};
    bpf_seq_write(context->meta->seq, &found, sizeof(found));
    return 0;
}

enum trial {
    TRIAL_CALL,
    TRIAL_HANDLER,
    TRIAL_RESTART,
    TRIAL_EXEC,
};

/* Loaded only to test all this against a model: takes a step of the calling thread, in slot 0. */
SEC("raw_tp")
int try_behaviour(u64 *context)
{
    struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0,
                                                 BPF_LOCAL_STORAGE_GET_F_CREATE);
    u64 trial = context[0], call = context[1];
    if (!thread)
        return -1;
    thread->behaviour.id = 1;
    if (trial == TRIAL_HANDLER)
        enter_handler(&thread->behaviour);
    else if (trial == TRIAL_RESTART)
        note_restart(bpf_get_current_task_btf(), -FIRST_RESTART);
    else if (trial == TRIAL_EXEC)
        end_behaviour(&thread->behaviour);
    return trial == TRIAL_CALL ? follow_call(thread, NULL, call) : 0;
}
