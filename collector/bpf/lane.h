/* Records gather in a buffer, a lane, that goes to the ring as one frame.
 *
 * Each CPU has several lanes, each behind a try-lock: a program that interrupts or preempts an
 * append takes the next lane, and the agent flushes all lanes without waking their CPUs. A record
 * that is in a lane is never dropped. When the ring is full it is the new records that are refused,
 * so their writer knows, and caches nothing. */
#pragma once

#include "seal.h"
#include "share.h"

#define LANES_PER_CPU 4
#define MAX_LANES (LANES_PER_CPU * 1024)
/* A lane that holds this much goes to the ring. The rest is room for the largest event. */
#define LANE_FULL (16 * 1024)
#define LANE_BYTES (64 * 1024)

const volatile u32 cpus = 1;

struct path_walk {
    kptr mount, dentry;
    /* The root of a process in another mount namespace, or 0. */
    kptr root_mount, root_dentry;
    u32 room, flags;
};

/* Events that a lane has refused, and has yet to write a record for. */
struct refusals {
    u64 events, from_ns, until_ns;
};

struct lane {
    u64 busy;
    u64 last_ns;
    u64 producer, unit;
    /* The task from whose root paths are written, if that is not the calling one. */
    kptr viewer;
    struct refusals lost, shed;
    struct path_walk walk;
    /* Where the event in hand starts, and how much it weighs, and those before it. */
    u32 event_at;
    u16 event_weight, weight;
    struct chain chain;
    struct frame_head head;
    struct tally tally;
    /* The slack lets the verifier see that a masked offset and one field always fit. */
    u8 data[LANE_BYTES + MAX_PATH + 64];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    /* So that the first keys pass through no other memory on their way in. */
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct lane);
} lanes SEC(".maps");

/* Set while the agent's flush timer runs. The agent clears it when it finds nothing to flush. */
u32 flush_is_armed;
/* For the agent to tell its user. */
u64 lost_to_full_ring;
u64 critical_events;
/* Losses that could not be noted in a lane. */
u64 lost_to_busy_lanes;
u64 untracked_threads;

static __always_inline void wake_agent(void)
{
    u32 nothing = 0;
    bpf_ringbuf_output(&ring, &nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

static __always_inline void arm_flush(void)
{
    if (LOAD(flush_is_armed))
        return;
    flush_is_armed = 1;
    wake_agent();
}

static __always_inline u8 *cursor(struct lane *lane)
{
    return &lane->data[LOAD(lane->head.len) & (LANE_BYTES - 1)];
}

static __always_inline void put_byte(struct lane *lane, u8 value)
{
    *cursor(lane) = value;
    lane->head.len += 1;
}

static __always_inline void put_word(struct lane *lane, u64 value)
{
    *(u64 *)cursor(lane) = value;
    lane->head.len += 8;
}

/* Up to 61 bits in one to eight bytes. The low three bits count the bytes that follow the first. */
static __always_inline void put_int_inline(struct lane *lane, u64 value)
{
    u64 more = 0;
    for (u64 rest = value >> 5; rest && more < 7; rest >>= 8)
        more++;
    *(u64 *)cursor(lane) = value << 3 | more;
    lane->head.len += more + 1;
}

SUBPROGRAM int put_int(struct lane *lane, u64 value)
{
    if (lane)
        put_int_inline(lane, value);
    return 0;
}

/* Starts a record. Times are differences, and may step back. */
SUBPROGRAM int put_head(struct lane *lane, u32 tag, u64 time_ns)
{
    if (!lane)
        return 0;
    s64 step = time_ns - lane->last_ns;
    lane->last_ns = time_ns;
    put_byte(lane, tag);
    /* Calls nest at most eight deep, and this can be the eighth. */
    put_int_inline(lane, (u64)step << 1 ^ (u64)(step >> 63));
    return 0;
}

static __always_inline void put_loss(struct lane *lane, u64 from_ns, u64 until_ns, enum loss cause,
                                     u64 events)
{
    put_head(lane, TAG_LOSS, from_ns);
    put_int(lane, until_ns - from_ns);
    put_byte(lane, cause);
    put_int(lane, events);
}

static __always_inline struct block *event_block(struct lane *lane)
{
    return (void *)&lane->data[LOAD(lane->event_at) & (LANE_BYTES - 1)];
}

/* Two loops in two functions, so that the verifier need not walk their product. */
#define BLOCKS_AT_ONCE 64

SUBPROGRAM int absorb(struct lane *lane)
{
    for (int turn = 0; lane && turn < BLOCKS_AT_ONCE; turn++) {
        if (LOAD(lane->head.len) - LOAD(lane->event_at) <= BLOCK_BYTES)
            return false;
        add_block(&lane->chain.work, *event_block(lane));
        permute(&lane->chain.work);
        lane->event_at += BLOCK_BYTES;
    }
    return true;
}

/* Leaves the tag of the event in hand in `chain.work`. */
static __always_inline void authenticate(struct lane *lane)
{
    struct chain *chain = &lane->chain;
    chain->work = chain->key;
    for (int turn = 0; turn < LANE_BYTES / BLOCK_BYTES / BLOCKS_AT_ONCE && absorb(lane); turn++)
        ;
    *(struct block *)cursor(lane) = (struct block){1, 0};
    add_block(&chain->work, *event_block(lane));
    conclude_mac(&chain->work, &chain->key, lane->head.len - lane->event_at != BLOCK_BYTES);
}

/* Weighs the event in hand, and seals it. Returns whether the lane should go to the ring now. */
SUBPROGRAM int close_event(struct lane *lane)
{
    if (!lane || lane->head.len == lane->event_at)
        return false;
    u32 len = lane->head.len - lane->event_at;
    struct thread *thread =
        len > 2 * USUAL_EVENT_BYTES ? thread_of(bpf_get_current_task_btf()) : NULL;
    if (thread)
        thread->share.credit -= len - USUAL_EVENT_BYTES;
    if (!lane->tally.events++)
        lane->tally.first_ns = bpf_ktime_get_boot_ns();
    if (lane->event_weight >= CRITICAL_WEIGHT) {
        RAISE(critical_events);
        if (!lane->tally.critical_events++)
            lane->tally.first_critical_ns = bpf_ktime_get_boot_ns();
    }
    if (seals) {
        event_block(lane)->low |= STARTS_EVENT;
        authenticate(lane);
        add_block(&lane->chain.sum, lane->chain.work);
        advance(&lane->chain);
    }
    lane->event_at = lane->head.len;
    if (lane->weight < CRITICAL_WEIGHT)
        lane->weight += lane->event_weight;
    return lane->weight >= CRITICAL_WEIGHT;
}

static __always_inline bool send(struct lane *lane, u16 flags, bool wakes)
{
    u64 len = sizeof(lane->head) + sizeof(lane->tally) + (LOAD(lane->head.len) & (LANE_BYTES - 1));
    lane->head.flags = flags;
    return !bpf_ringbuf_output(&ring, &lane->head, len + (seals ? BLOCK_BYTES : 0),
                               wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

/* Sends the lane's records to the ring. False if it has no room. */
SUBPROGRAM int push(struct lane *lane)
{
    if (!lane)
        return false;
    if (!lane->head.len)
        return true;
    if (seals) {
        derive(&lane->chain, LABEL_MASK, 0);
        add_block(&lane->chain.work, lane->chain.sum);
        *(struct block *)cursor(lane) = lane->chain.work;
    }
    /* The agent drains the ring on its flush timer. It is woken early only if that is too slow. */
    bool is_urgent = lane->weight >= CRITICAL_WEIGHT;
    bool wakes =
        is_urgent || bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + lane->head.len > ring_bytes / 16;
    if (!send(lane, is_urgent ? ENTRY_URGENT : 0, wakes))
        return false;
    if (seals)
        advance(&lane->chain);
    lane->head.sequence++;
    lane->head.len = lane->event_at = lane->weight = 0;
    lane->tally.events = lane->tally.critical_events = 0;
    lane->last_ns = 0;
    lane->producer = 0;
    return true;
}

static __always_inline struct lane *try_lane(u32 index)
{
    struct lane *lane = bpf_map_lookup_elem(&lanes, &index);
    if (!lane || __sync_lock_test_and_set(&lane->busy, 1))
        return NULL;
    lane->head.lane = index;
    lane->viewer = 0;
    lane->event_weight = 0;
    return lane;
}

static __always_inline void unlock(struct lane *lane)
{
    __sync_lock_test_and_set(&lane->busy, 0);
}

static __always_inline void refuse(struct refusals *refusals, u64 events, u64 time_ns)
{
    if (!events)
        return;
    __sync_fetch_and_add(&lost_to_full_ring, events);
    if (!refusals->events || time_ns < refusals->from_ns)
        refusals->from_ns = time_ns;
    refusals->events += events;
    refusals->until_ns = bpf_ktime_get_boot_ns();
}

/* Locks a lane with room for one event and returns its index, or counts `events` as lost. Without
 * a thread, the event is nobody's share. */
SUBPROGRAM int claim_lane(struct thread *thread, u64 events, u64 time_ns)
{
    struct lane *lane = NULL;
    u32 index = bpf_get_smp_processor_id();
    for (int attempt = 0; attempt < LANES_PER_CPU && !(lane = try_lane(index)); attempt++)
        index += cpus;
    if (!lane) {
        __sync_fetch_and_add(&lost_to_busy_lanes, events);
        arm_flush();
        return -1;
    }
    bool is_shed = false;
    if (thread) {
        thread->share.credit -= USUAL_EVENT_BYTES;
        lane->event_weight = weight_of(thread);
        is_shed = must_shed(thread);
    }
    if (!is_shed &&
        (lane->head.len < LANE_FULL ||
         ((lane->event_weight >= CRITICAL_WEIGHT || !is_ring_past(RESERVE_FROM)) && push(lane))))
        return index;
    refuse(is_shed ? &lane->shed : &lane->lost, events, time_ns);
    unlock(lane);
    arm_flush();
    return -1;
}

static __always_inline struct lane *lane_for(struct thread *thread, u64 events, u64 time_ns)
{
    u32 index = claim_lane(thread, events, time_ns);
    return bpf_map_lookup_elem(&lanes, &index);
}

static __always_inline void finish(struct lane *lane)
{
    if (close_event(lane))
        push(lane);
    unlock(lane);
    arm_flush();
}
