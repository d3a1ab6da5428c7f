/* Finds the processes that flood the ring buffer, and pauses them under `--on-overload throttle`.
 * docs/overload.md explains the policy.
 *
 * Each process has an account, to which its descendants are charged as well, and so has each
 * cgroup. An account counts the bytes that were requested since the recorder last drained the ring.
 * A charge goes up from the process through its ancestors, and stops at the first account that is
 * over its share. That subtree is then the flooder, and the accounts above it stay clear. Races
 * only blur the counts.
 *
 * A share is one of RING_SHARES equal parts of the ring. A thread's credit is the bytes that it has
 * been charged for in advance. */
#pragma once

#include "event.h"

#define ACCOUNT_SLOTS 16384
/* An account that is over the first of these limits floods, and one that is over the second floods
 * heavily. */
#define SHARE_BYTES (ring_bytes / RING_SHARES)
#define HEAVY_BYTES (ring_bytes / 4)
/* A thread is charged for this much in advance, so that most events touch no account. */
#define PREPAID_BYTES 512
/* How long an account counts as a flooder after it was last over its share. */
#define FLOOD_DURATION_NS 1000000000ULL
/* Once the ring is this many eighths full, flooders' flows are recorded as intervals. */
#define COARSEN_FROM_EIGHTHS 2
/* Once the ring is this many eighths full, throttling also pauses threads that do not flood. */
#define PAUSE_ALL_FROM_EIGHTHS 6

struct account {
    u32 id;
    /* The value of `drain_count` for which `bytes` counts. */
    u32 drain;
    u32 bytes;
    /* The value of `drain_count` when the account was found to flood. */
    u32 marked_in_drain;
    /* Until when the account counts as a flooder, and as a heavy one. */
    u64 until_ns;
    u64 heavy_until_ns;
    /* When the last flood record was written for the account. */
    u64 reported_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, ACCOUNT_SLOTS);
    __type(key, u32);
    __type(value, struct account);
} accounts SEC(".maps");

/* Incremented by the recorder each time it has drained the ring, which resets every account. */
u32 drain_count;
/* The pids that the recorder must resume. No process is paused without an entry here. */
u32 paused[MAX_PAUSED] SEC(".data.paused");
/* Set when `paused` has gained an entry, and cleared by the recorder. */
u32 has_paused;

/* One charge on its way up through a thread's accounts. */
struct charge {
    u64 now_ns;
    u32 bytes;
    /* The bytes that an account had passed up before it turned out to flood. They are taken off the
     * accounts above it. */
    u32 refund;
    /* The resulting `enum flood_level`, and the id of the account that floods. */
    u32 level;
    u32 flooder;
};

/* Returns the id of the account for a process's key or a cgroup's address. It is never 0. */
static __always_inline u32 account_id(u64 key)
{
    return mix(salt, key) | 1U << 31;
}

/* Returns the account with this id, which is created if need be. Returns null if another account
 * that is in use has its slot. */
static __always_inline struct account *open_account(u32 id, u64 now_ns)
{
    u32 slot = id % ACCOUNT_SLOTS;
    u32 drain = READ_ONCE(drain_count);
    struct account *account = bpf_map_lookup_elem(&accounts, &slot);
    if (!account)
        return NULL;
    if (account->id != id) {
        if ((account->drain == drain && account->bytes) || now_ns < account->until_ns)
            return NULL;
        *account = (struct account){.id = id};
    }
    if (account->drain != drain) {
        account->drain = drain;
        account->bytes = 0;
    }
    return account;
}

/* Applies a charge, or its refund, to one account. Returns true if it goes no further up. */
SUBPROGRAM int charge_account(struct charge *charge, u32 id)
{
    struct account *account = charge && id ? open_account(id, charge->now_ns) : NULL;
    if (!account)
        return false;
    u64 now_ns = charge->now_ns;
    bool was_marked = now_ns < account->until_ns;
    if (charge->refund) {
        if (was_marked && account->marked_in_drain != account->drain)
            return true;
        account->bytes = account->bytes > charge->refund ? account->bytes - charge->refund : 0;
        if (account->bytes <= SHARE_BYTES)
            account->until_ns = account->heavy_until_ns = 0;
        return false;
    }
    if (account->bytes <= HEAVY_BYTES)
        account->bytes += charge->bytes;
    if (account->bytes > HEAVY_BYTES)
        account->heavy_until_ns = now_ns + FLOOD_DURATION_NS;
    if (account->bytes > SHARE_BYTES)
        account->until_ns = now_ns + FLOOD_DURATION_NS;
    else if (!was_marked)
        return false;
    charge->level = now_ns < account->heavy_until_ns ? LEVEL_HEAVY : LEVEL_OVER;
    charge->flooder = id;
    if (was_marked)
        return true;
    /* A part is not refunded, or each new child would bring a share of its own. */
    account->marked_in_drain = account->drain;
    charge->refund = account->bytes - SHARE_BYTES / 4;
    return false;
}

/* Sends SIGSTOP to the calling process, and returns whether it did. It spares the first process of
 * a pid namespace, and any process that the recorder could not resume. */
SUBPROGRAM int pause_process(void)
{
    kptr task = bpf_get_current_task();
    kptr pid = process_pid(task);
    u32 number = pid_of(task);
    if (number <= 1 || PEEK(upid, upid_at(pid, PEEK(pid, pid, level)), nr) == 1)
        return false;
    /* `paused` is a hash table in which each pid may use one of 16 adjacent slots. */
    for (u32 probe = 0; probe < 16; probe++) {
        u32 *slot = &paused[(number * 16 + probe) & (MAX_PAUSED - 1)];
        if (__sync_val_compare_and_swap(slot, 0, PAUSE_PENDING))
            continue;
        bool is_paused = READ_ONCE(is_throttling) && !bpf_send_signal(SIGSTOP);
        __sync_lock_test_and_set(slot, is_paused ? number : 0);
        __sync_lock_test_and_set(&has_paused, 1);
        wake_recorder();
        return is_paused;
    }
    return false;
}

/* Writes a flood record, at most once a second for each flooder. */
static __always_inline void report_flood(struct thread *thread, struct process *process,
                                         struct charge *charge, bool is_paused)
{
    struct account *account = open_account(charge->flooder, charge->now_ns);
    if (!account || charge->now_ns - account->reported_ns < FLOOD_DURATION_NS)
        return;
    thread->share.class = CLASS_NOTICE;
    struct cpu_buffer *buffer = begin_event(thread, process, EVENT_INPUT, charge->now_ns);
    thread->share.class = CLASS_DATA;
    if (!buffer)
        return;
    account->reported_ns = charge->now_ns;
    put_record_head(buffer, TAG_FLOOD, charge->now_ns);
    put_byte(buffer, is_paused);
    end_event(buffer);
}

/* Charges the thread's accounts for what it has used, and renews its credit. If it floods, pauses
 * it or has its flows recorded as intervals. */
SUBPROGRAM int charge_thread(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    struct ring_share *share = &thread->share;
    struct charge charge = {.now_ns = thread->last_ns, .bytes = PREPAID_BYTES - share->credit};
    share->credit = PREPAID_BYTES;
    bool is_charged = false;
    for (int index = 0; index < MAX_ANCESTORS && share->account_chain[index] && !is_charged;
         index++)
        is_charged = charge_account(&charge, share->account_chain[index]);
    if (!is_charged)
        charge_account(&charge, account_id(cgroup_of(bpf_get_current_task())));
    /* When the account that floods is not the process's own, the process may be one of many forks,
     * or a quiet sibling of several flooders. It is treated one level more mildly. */
    if (charge.level && charge.flooder != share->account_chain[0])
        charge.level--;
    share->level = charge.level;
    share->until_ns = charge.now_ns + FLOOD_DURATION_NS;

    bool may_pause = READ_ONCE(is_throttling);
    bool is_paused = false;
    if (may_pause &&
        is_ring_past(charge.level ? flood_limit(charge.level) : PAUSE_ALL_FROM_EIGHTHS)) {
        is_paused = pause_process();
        share->cannot_pause = !is_paused;
    }
    if (!charge.level)
        return 0;
    bool coarsens = (!may_pause || share->cannot_pause) && is_ring_past(COARSEN_FROM_EIGHTHS);
    if (coarsens)
        share->coarse_until_ns = share->until_ns;
    if (coarsens || is_paused)
        report_flood(thread, process, &charge, is_paused);
    return 0;
}

/* Charges the thread if it has used up its credit. Call this only where a system call ends, since
 * the signal that pauses the process would otherwise cut that call short. */
static __always_inline void charge_if_overdrawn(struct thread *thread, struct process *process)
{
    if (thread->share.credit < 0)
        charge_thread(thread, process);
}

/* Sets up a new thread's share. `key` is the new process's, or 0 for a thread of the same process.
 * A chain of accounts that is full loses its middle: the nearest ancestors stay, and so do the
 * oldest. */
static __always_inline void inherit_share(struct ring_share *child, const struct ring_share *parent,
                                          u64 key)
{
    *child = *parent;
    child->credit = 0;
    if (!key)
        return;
    child->cannot_pause = false;
    int last = parent->account_chain[MAX_ANCESTORS - 1] ? MAX_ANCESTORS / 2 : MAX_ANCESTORS;
#pragma unroll
    for (int index = 1; index < MAX_ANCESTORS; index++)
        if (index <= last)
            child->account_chain[index] = parent->account_chain[index - 1];
    child->account_chain[0] = account_id(key);
}
