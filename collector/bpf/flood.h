/* Finds who floods the ring, and pauses them if it is to.
 *
 * Each process has an account, which its descendants pay into as well, and so has each cgroup. An
 * account counts the bytes that were asked for since the agent last emptied the ring. A payment
 * goes up from the process, and stops at the first account that is over its share. So that subtree
 * is the flooder, and the accounts above it stay clear. Races only blur the counts. */
#pragma once

#include "record.h"

#define ACCOUNTS 16384
#define SHARE_BYTES (ring_bytes / 16)
#define HEAVY_BYTES (ring_bytes / 4)
/* A thread pays for so much in advance. */
#define QUANTUM 512
#define FLOODS_FOR_NS 1000000000ULL
/* Eighths of the ring. From the second on, a thread that is no flooder is paused too. */
#define COARSE_FROM 2
#define PAUSE_ALL_FROM 6

struct account {
    u32 id, drain;
    u32 bytes, marked_in_drain;
    u64 until_ns, heavy_until_ns, told_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, ACCOUNTS);
    __type(key, u32);
    __type(value, struct account);
} accounts SEC(".maps");

/* Raised by the agent. */
u32 drains;
/* The pids that the agent is to wake. Nothing is paused that is not in here. */
u32 paused[MAX_PAUSED] SEC(".data.paused");
u32 has_paused;

struct payment {
    u64 now_ns;
    u32 bytes;
    /* What an account that has just turned out to flood had passed up before. */
    u32 refund;
    u32 level, flooder;
};

static __always_inline u32 account_id(u64 key)
{
    return mix(salt, key) | 1U << 31;
}

/* Null if another that is in use has its slot. */
static __always_inline struct account *open_account(u32 id, u64 now_ns)
{
    u32 slot = id % ACCOUNTS, drain = LOAD(drains);
    struct account *account = bpf_map_lookup_elem(&accounts, &slot);
    if (!account)
        return NULL;
    if (account->id != id) {
        if ((account->drain == drain && account->bytes) || now_ns < account->until_ns)
            return NULL;
        *account = (struct account){.id = id};
    }
    if (account->drain != drain)
        account->drain = drain, account->bytes = 0;
    return account;
}

/* True if the payment goes no further up. */
SUBPROGRAM int pay(struct payment *payment, u32 id)
{
    struct account *account = payment && id ? open_account(id, payment->now_ns) : NULL;
    if (!account)
        return false;
    u64 now_ns = payment->now_ns;
    bool was_marked = now_ns < account->until_ns;
    if (payment->refund) {
        if (was_marked && account->marked_in_drain != account->drain)
            return true;
        account->bytes = account->bytes > payment->refund ? account->bytes - payment->refund : 0;
        if (account->bytes <= SHARE_BYTES)
            account->until_ns = account->heavy_until_ns = 0;
        return false;
    }
    if (account->bytes <= HEAVY_BYTES)
        account->bytes += payment->bytes;
    if (account->bytes > HEAVY_BYTES)
        account->heavy_until_ns = now_ns + FLOODS_FOR_NS;
    if (account->bytes > SHARE_BYTES)
        account->until_ns = now_ns + FLOODS_FOR_NS;
    else if (!was_marked)
        return false;
    payment->level = now_ns < account->heavy_until_ns ? LEVEL_HEAVY : LEVEL_OVER;
    payment->flooder = id;
    if (was_marked)
        return true;
    /* A part stays, or each new child would bring a share of its own. */
    account->marked_in_drain = account->drain;
    payment->refund = account->bytes - SHARE_BYTES / 4;
    return false;
}

/* Never the first process of a pid namespace, nor one that the agent could not wake. */
SUBPROGRAM int pause_process(void)
{
    kptr task = bpf_get_current_task(), pid = process_pid(task);
    u32 number = pid_of(task);
    if (number <= 1 || PEEK(upid, upid_at(pid, PEEK(pid, pid, level)), nr) == 1)
        return false;
    for (u32 probe = 0; probe < 16; probe++) {
        u32 *slot = &paused[(number * 16 + probe) & (MAX_PAUSED - 1)];
        if (__sync_val_compare_and_swap(slot, 0, PAUSING))
            continue;
        bool is_paused = LOAD(throttles) && !bpf_send_signal(SIGSTOP);
        __sync_lock_test_and_set(slot, is_paused ? number : 0);
        __sync_lock_test_and_set(&has_paused, 1);
        wake_agent();
        return is_paused;
    }
    return false;
}

/* Once a second for each flooder. */
static __always_inline void tell_of_flood(struct thread *thread, struct process *process,
                                          struct payment *payment, bool is_paused)
{
    struct account *account = open_account(payment->flooder, payment->now_ns);
    if (!account || payment->now_ns - account->told_ns < FLOODS_FOR_NS)
        return;
    thread->share.class = CLASS_NOTICE;
    struct lane *lane = begin(thread, process, EVENT_INPUT, payment->now_ns);
    thread->share.class = CLASS_DATA;
    if (!lane)
        return;
    account->told_ns = payment->now_ns;
    put_head(lane, TAG_FLOOD, payment->now_ns);
    put_byte(lane, is_paused);
    finish(lane);
}

SUBPROGRAM int pay_share(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    struct share *share = &thread->share;
    struct payment payment = {.now_ns = thread->last_ns, .bytes = QUANTUM - share->credit};
    share->credit = QUANTUM;
    bool is_paid = false;
    for (int index = 0; index < MAX_ANCESTORS && share->line[index] && !is_paid; index++)
        is_paid = pay(&payment, share->line[index]);
    if (!is_paid)
        pay(&payment, account_id(cgroup_of(bpf_get_current_task())));
    /* It may be one of many forks, or a quiet sibling of several flooders. */
    if (payment.level && payment.flooder != share->line[0])
        payment.level--;
    share->level = payment.level;
    share->until_ns = payment.now_ns + FLOODS_FOR_NS;

    bool may_pause = LOAD(throttles), is_paused = false;
    if (may_pause && is_ring_past(payment.level ? flood_limit(payment.level) : PAUSE_ALL_FROM)) {
        is_paused = pause_process();
        share->cannot_pause = !is_paused;
    }
    if (!payment.level)
        return 0;
    bool coarsens = (!may_pause || share->cannot_pause) && is_ring_past(COARSE_FROM);
    if (coarsens)
        share->coarse_until_ns = share->until_ns;
    if (coarsens || is_paused)
        tell_of_flood(thread, process, &payment, is_paused);
    return 0;
}

/* Only where a call ends, or a signal would cut that call short. */
static __always_inline void settle_share(struct thread *thread, struct process *process)
{
    if (thread->share.credit < 0)
        pay_share(thread, process);
}

/* A line that is full loses its middle: the nearest ancestors stay, and the oldest. */
static __always_inline void inherit_share(struct share *child, const struct share *parent, u64 key)
{
    *child = *parent;
    child->credit = 0;
    if (!key)
        return;
    child->cannot_pause = false;
    int last = parent->line[MAX_ANCESTORS - 1] ? MAX_ANCESTORS / 2 : MAX_ANCESTORS;
#pragma unroll
    for (int index = 1; index < MAX_ANCESTORS; index++)
        if (index <= last)
            child->line[index] = parent->line[index - 1];
    child->line[0] = account_id(key);
}
