/* Records gather in a buffer, a lane, that goes to the ring as one frame.
 *
 * Each CPU has several lanes, each behind a try-lock: a program that interrupts or preempts an
 * append takes the next lane, and the agent flushes all lanes without waking their CPUs. A record
 * that is in a lane is never dropped. When the ring is full it is the new records that are refused,
 * so their writer knows, and caches nothing. */
#pragma once

#include "cache.h"

#define LANES_PER_CPU 4
#define MAX_LANES (LANES_PER_CPU * 1024)
/* A lane that holds this much goes to the ring. The rest is room for the largest event. */
#define LANE_FULL (16 * 1024)
#define LANE_BYTES (64 * 1024)

const volatile u32 cpus = 1;
const volatile u64 ring_bytes;

struct path_walk {
    kptr mount, dentry;
    /* The root of a process in another mount namespace, or 0. */
    kptr root_mount, root_dentry;
    u32 room, flags;
};

struct lane {
    u64 busy;
    u64 last_ns;
    u64 producer, unit;
    /* The task from whose root paths are written, if that is not the calling one. */
    kptr viewer;
    u64 lost, lost_from_ns, lost_until_ns;
    struct path_walk walk;
    struct frame_head head;
    /* The slack lets the verifier see that a masked offset and one field always fit. */
    u8 data[LANE_BYTES + MAX_PATH + 64];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct lane);
} lanes SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} ring SEC(".maps");

/* Set while the agent's flush timer runs. The agent clears it when it finds nothing to flush. */
u32 flush_is_armed;
/* For the agent to tell its user. */
u64 lost_to_full_ring;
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

/* Sends the lane's records to the ring. False if it has no room. */
SUBPROGRAM int push(struct lane *lane)
{
    if (!lane)
        return false;
    u64 len = LOAD(lane->head.len) & (LANE_BYTES - 1);
    if (!len)
        return true;
    /* The agent drains the ring on its flush timer. It is woken early only if that is too slow. */
    bool is_urgent = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + len > ring_bytes / 4;
    if (bpf_ringbuf_output(&ring, &lane->head, sizeof(lane->head) + len,
                           is_urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        return false;
    lane->head.sequence++;
    lane->head.len = 0;
    lane->last_ns = 0;
    lane->producer = 0;
    if (lane->lost) {
        put_loss(lane, lane->lost_from_ns, lane->lost_until_ns, LOSS_RING_FULL, lane->lost);
        lane->lost = 0;
    }
    return true;
}

static __always_inline struct lane *try_lane(u32 index)
{
    struct lane *lane = bpf_map_lookup_elem(&lanes, &index);
    if (!lane || __sync_lock_test_and_set(&lane->busy, 1))
        return NULL;
    lane->head.lane = index;
    lane->viewer = 0;
    return lane;
}

static __always_inline void unlock(struct lane *lane)
{
    __sync_lock_test_and_set(&lane->busy, 0);
}

/* Locks a lane with room for one event and returns its index, or counts `events` as lost. */
SUBPROGRAM int claim_lane(u64 events, u64 time_ns)
{
    u32 index = bpf_get_smp_processor_id();
    for (int attempt = 0; attempt < LANES_PER_CPU; attempt++, index += cpus) {
        struct lane *lane = try_lane(index);
        if (!lane)
            continue;
        if (lane->head.len < LANE_FULL || push(lane))
            return index;
        __sync_fetch_and_add(&lost_to_full_ring, events);
        if (events && (!lane->lost || time_ns < lane->lost_from_ns))
            lane->lost_from_ns = time_ns;
        lane->lost += events;
        lane->lost_until_ns = bpf_ktime_get_boot_ns();
        unlock(lane);
        arm_flush();
        return -1;
    }
    __sync_fetch_and_add(&lost_to_busy_lanes, events);
    arm_flush();
    return -1;
}

static __always_inline struct lane *lane_for(u64 events, u64 time_ns)
{
    u32 index = claim_lane(events, time_ns);
    return bpf_map_lookup_elem(&lanes, &index);
}

static __always_inline void finish(struct lane *lane)
{
    unlock(lane);
    arm_flush();
}

#define FLUSH_FOUND_RECORDS 1
#define FLUSH_LEFT_RECORDS 2

SUBPROGRAM int flush_lane(u32 index)
{
    struct lane *lane = try_lane(index);
    if (!lane)
        return FLUSH_LEFT_RECORDS;
    int outcome = lane->head.len ? FLUSH_FOUND_RECORDS : 0;
    push(lane);
    if (lane->head.len)
        outcome |= FLUSH_LEFT_RECORDS;
    unlock(lane);
    return outcome;
}

/* Run by the agent. Returns the FLUSH_ bits. */
SEC("raw_tp")
int flush(void *context)
{
    int outcome = 0;
    for (u32 index = 0; index < MAX_LANES && index < cpus * LANES_PER_CPU; index++)
        outcome |= flush_lane(index);
    return outcome;
}
