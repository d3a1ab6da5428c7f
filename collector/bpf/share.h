/* Who may use how much of the ring. docs/overload.md explains it, and `flood.h` keeps the accounts.
 */
#pragma once

#include "cache.h"

/* A lane goes to the ring, and wakes the agent, once its events weigh this much. */
#define CRITICAL_WEIGHT 100
/* What an event is taken to need, also one that is refused. */
#define USUAL_EVENT_BYTES 16
/* Of the ring, in eighths: what is kept for critical events, and what flooders' may fill. */
#define RESERVE_FROM 7
#define CRITICAL_FLOOD_UNTIL 6

const volatile u64 ring_bytes;
const volatile u8 weights[CLASSES];

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

/* Whether flooders are paused. The warden clears it if the agent dies. */
u32 throttles SEC(".data.paused");

static __always_inline bool is_ring_past(u64 eighths)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > ring_bytes / 8 * eighths;
}

static __always_inline u32 weight_of(struct thread *thread)
{
    u64 class = thread->share.class;
    barrier_var(class);
    return class < CLASSES ? weights[class] : 0;
}

/* The heavier flooder gives way first. */
static __always_inline u64 flood_limit(enum level level)
{
    return level == LEVEL_HEAVY ? 3 : level == LEVEL_OVER ? 5 : CRITICAL_FLOOD_UNTIL;
}

static __always_inline bool is_flooding(struct thread *thread)
{
    return thread->share.level && thread->last_ns < thread->share.until_ns;
}

/* Whether the thread's flows are recorded as intervals, to spare the ring. */
static __always_inline bool is_coarse(struct thread *thread, u64 time_ns)
{
    return time_ns < thread->share.coarse_until_ns;
}

/* Forks and exits get more room, since they say whose all other records are. */
static __always_inline bool must_shed(struct thread *thread)
{
    struct share *share = &thread->share;
    if (!is_flooding(thread) || (LOAD(throttles) && !share->cannot_pause))
        return false;
    u64 limit = flood_limit(share->level) + (share->class == CLASS_PROCESS);
    if (limit > CRITICAL_FLOOD_UNTIL || weight_of(thread) >= CRITICAL_WEIGHT)
        limit = CRITICAL_FLOOD_UNTIL;
    return is_ring_past(limit);
}
