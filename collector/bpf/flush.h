/* What the agent runs on its timer: it empties the lanes, and calls their roll. */
#pragma once

#include "lane.h"

#define FLUSH_FOUND_RECORDS 1
#define FLUSH_LEFT_RECORDS 2

static __always_inline void put_refusals(struct lane *lane, struct refusals *refusals,
                                         enum loss cause)
{
    if (refusals->events)
        put_loss(lane, refusals->from_ns, refusals->until_ns, cause, refusals->events);
    refusals->events = 0;
}

/* An empty lane shows that its chain stands where its last frame left it. Whoever has taken a later
 * frame away cannot. */
static __always_inline bool answer(struct lane *lane, enum label label, u64 time_ns)
{
    derive(&lane->chain, label, time_ns);
    *(struct block *)cursor(lane) = lane->chain.work;
    return send(lane, ENTRY_ANSWER, false);
}

SUBPROGRAM int flush_lane(u32 index, u32 label, u64 time_ns)
{
    struct lane *lane = try_lane(index);
    if (!lane)
        return FLUSH_LEFT_RECORDS;
    bool is_sent = lane->head.len < LANE_FULL;
    int outcome = lane->head.len ? FLUSH_FOUND_RECORDS : 0;
    if (is_sent || push(lane)) {
        put_refusals(lane, &lane->lost, LOSS_RING_FULL);
        put_refusals(lane, &lane->shed, LOSS_SHED);
        close_event(lane);
        outcome |= lane->head.len ? FLUSH_FOUND_RECORDS : 0;
        is_sent = push(lane);
    }
    if (is_sent && seals && label >= LABEL_PRESENT)
        is_sent = answer(lane, label, time_ns);
    unlock(lane);
    return outcome | (is_sent ? 0 : FLUSH_LEFT_RECORDS);
}

/* Takes the label and time of a roll call, or zeros. Returns the FLUSH_ bits. */
SEC("raw_tp")
int flush(u64 *context)
{
    int outcome = 0;
    u64 label = context[0], time_ns = context[1];
    for (u32 index = 0; index < MAX_LANES && index < cpus * LANES_PER_CPU; index++)
        outcome |= flush_lane(index, label, time_ns);
    return outcome;
}

/* Loaded only to test the MAC: that of what the first lane has, under its key. */
SEC("raw_tp")
int try_mac(void *context)
{
    u32 first = 0;
    struct lane *lane = bpf_map_lookup_elem(&lanes, &first);
    if (lane)
        authenticate(lane);
    return 0;
}
