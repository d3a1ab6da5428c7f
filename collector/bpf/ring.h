/* The ring buffer, and the rules for who may fill how much of it. docs/overload.md explains them,
 * and `flood.h` keeps the accounts.
 *
 * A flooder is a process tree or cgroup that takes more than its share; to shed its events is to
 * drop them. An event is critical if its weight, or urgency, is CRITICAL_WEIGHT. */
#pragma once

#include "cache.h"

/* What an event is assumed to need, even if it is then refused. */
#define USUAL_EVENT_BYTES 16
/* Once the ring is this many eighths full, only critical events get in. */
#define RESERVE_FROM_EIGHTHS 7
/* Once the ring is this many eighths full, no event of a flooder gets in, not even a critical
 * one. */
#define FLOODER_MAX_EIGHTHS 6

const volatile u64 ring_bytes;
/* The weight of each `enum class`. */
const volatile u8 weights[CLASS_COUNT];

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

/* Whether flooders are paused. The watchdog process clears this if the recorder dies. */
u32 is_throttling SEC(".data.paused");

static __always_inline bool is_ring_past(u64 eighths)
{
    return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) > ring_bytes / 8 * eighths;
}

/* Returns the weight of the thread's next event. */
static __always_inline u32 weight_of(struct thread *thread)
{
    u64 class = thread->share.class;
    barrier_var(class);
    return class < CLASS_COUNT ? weights[class] : 0;
}

/* Returns how many eighths of the ring a flooder may fill. The heavier flooder gives way first. */
static __always_inline u64 flood_limit(enum flood_level level)
{
    return level == LEVEL_HEAVY ? 3 : level == LEVEL_OVER ? 5 : FLOODER_MAX_EIGHTHS;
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

/* Whether the thread's next event is to be dropped because the thread floods. Forks and exits get
 * an eighth more room, since they say to whom all other records belong. */
static __always_inline bool must_shed(struct thread *thread)
{
    struct ring_share *share = &thread->share;
    if (!is_flooding(thread) || (READ_ONCE(is_throttling) && !share->cannot_pause))
        return false;
    u64 limit = flood_limit(share->level) + (share->class == CLASS_PROCESS);
    if (limit > FLOODER_MAX_EIGHTHS || weight_of(thread) >= CRITICAL_WEIGHT)
        limit = FLOODER_MAX_EIGHTHS;
    return is_ring_past(limit);
}
