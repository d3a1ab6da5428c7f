/* Busy flows. One that is recorded BUSY_RECORDS times in a second is then recorded as an interval
 * of a second, which stands for its events. So is every flow of a thread that floods the ring.
 *
 * Counts and deadlines are kept in the cache, each added to its flow's fingerprint. So they too are
 * single words, and forgetting one costs records. */
#pragma once

#include "share.h"

#define BUSY_RECORDS 32
#define BUSY_NS 1000000000ULL
/* Deadlines are kept to about a millisecond, so that few values can pass for one. */
#define DEADLINE_SHIFT 20

const volatile bool finds_busy_flows;

static __always_inline struct fact busy_fact(enum topic topic, const struct flow *flow, u64 when)
{
    return fact_on(topic, flow->actor, flow->object, flow->life, when);
}

/* The end of the flow's interval if that covers `time_ns`, else 0. */
static __always_inline u64 busy_until(struct thread *thread, enum topic topic,
                                      const struct flow *flow, u64 time_ns)
{
    if (!finds_busy_flows && !is_coarse(thread, time_ns))
        return 0;
    u64 deadline = value_with(busy_fact(topic | TOPIC_BUSY, flow, 0));
    /* If another thread began the interval since we read the clock, we are in it by now. */
    u64 left = deadline - (time_ns >> DEADLINE_SHIFT);
    return left && left <= BUSY_NS >> DEADLINE_SHIFT ? deadline << DEADLINE_SHIFT : 0;
}

/* Counts a record. True if it is to be an interval. */
static __always_inline bool turns_busy(struct thread *thread, enum topic topic,
                                       const struct flow *flow, u64 time_ns)
{
    if (is_coarse(thread, time_ns))
        return true;
    if (!finds_busy_flows)
        return false;
    struct fact tally = busy_fact(topic | TOPIC_TALLY, flow, time_ns / BUSY_NS);
    u64 records = value_with(tally);
    if (records == BUSY_RECORDS)
        return true;
    publish_with(tally, records < BUSY_RECORDS ? records + 1 : 1);
    return false;
}

static __always_inline void publish_busy(enum topic topic, const struct flow *flow, u64 start_ns)
{
    /* Rounded down, so that `busy_until` accepts no time after the interval. */
    u64 deadline = (start_ns >> DEADLINE_SHIFT) + (BUSY_NS >> DEADLINE_SHIFT);
    publish_with(busy_fact(topic | TOPIC_BUSY, flow, 0), deadline);
}
