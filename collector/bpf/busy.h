/* Busy flows. A flow that is recorded BUSY_RECORDS times in a second is next recorded as an
 * interval of one second, which stands for all its events in that time. So is every flow of a
 * thread that floods the ring.
 *
 * Counts and deadlines are stored in the dependency cache, each added to its flow's fingerprint. So
 * they too are single words, and forgetting one only costs records.
 *
 * The dependency cache (`cache.h`) is a lossy set of facts, each stored as a 64-bit hash, its
 * fingerprint. `is_coarse` says whether a thread is being treated as flooding. */
#pragma once

#include "ring.h"

#define BUSY_RECORDS 32
#define BUSY_NS 1000000000ULL
/* Deadlines are stored in units of about a millisecond, so that few random words can pass for
 * one. */
#define DEADLINE_SHIFT 20

const volatile bool busy_flows_enabled;

static __always_inline struct fact busy_fact(enum fact_kind fact_kind, const struct flow *flow,
                                             u64 period)
{
    return make_fact(fact_kind, flow->actor, flow->object, flow->epoch, period);
}

/* Returns the end of the flow's busy interval if that covers `time_ns`. Otherwise 0. */
static __always_inline u64 busy_until(struct thread *thread, enum fact_kind fact_kind,
                                      const struct flow *flow, u64 time_ns)
{
    if (!busy_flows_enabled && !is_coarse(thread, time_ns))
        return 0;
    u64 deadline = cached_value(busy_fact(fact_kind | FACT_BUSY, flow, 0));
    /* If another thread began the interval after this one read the clock, this one is in it by
     * now. */
    u64 time_left = deadline - (time_ns >> DEADLINE_SHIFT);
    return time_left && time_left <= BUSY_NS >> DEADLINE_SHIFT ? deadline << DEADLINE_SHIFT : 0;
}

/* Counts one record of the flow. Returns true if that record is to be an interval. */
static __always_inline bool becomes_busy(struct thread *thread, enum fact_kind fact_kind,
                                         const struct flow *flow, u64 time_ns)
{
    if (is_coarse(thread, time_ns))
        return true;
    if (!busy_flows_enabled)
        return false;
    struct fact count_fact = busy_fact(fact_kind | FACT_RECORD_COUNT, flow, time_ns / BUSY_NS);
    u64 records = cached_value(count_fact);
    if (records == BUSY_RECORDS)
        return true;
    cache_value(count_fact, records < BUSY_RECORDS ? records + 1 : 1);
    return false;
}

/* Caches that an interval from `start_ns` has been recorded for the flow. */
static __always_inline void cache_busy_interval(enum fact_kind fact_kind, const struct flow *flow,
                                                u64 start_ns)
{
    /* The deadline is rounded down, so that `busy_until` accepts no time after the interval. */
    u64 deadline = (start_ns >> DEADLINE_SHIFT) + (BUSY_NS >> DEADLINE_SHIFT);
    cache_value(busy_fact(fact_kind | FACT_BUSY, flow, 0), deadline);
}
