/* Learns which system calls an executable makes after which, and tests calls against that, as pH
 * and ebpH do. docs/profiles.md has the rules. Threads race for a profile, which can only lose a
 * count, or a pair that is then learned again. */
#pragma once

#include "cache.h"

/* A thread adds its calls to its profile's counts so many at a time. */
#define COUNTED_AT_ONCE 32
#define INDEX_MASK 127
#define ROW_WORDS (PROFILE_CALLS / 8)

const volatile bool profiles_calls;
const volatile u64 normal_wait_ns;
const volatile u32 second_ticks;
const volatile u32 freeze_percent;
const volatile u32 locality_frame = 1;
const volatile u32 discard_after;
const volatile u32 relearn_after;

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct profile);
} profiles SEC(".maps");

static __always_inline u64 index_of(struct profile *profile, u64 call)
{
    return profile->index[call & (PROFILE_CALL_IDS - 1)] & INDEX_MASK;
}

static __always_inline u64 earlier_call(struct sequence *sequence, int distance)
{
    return sequence->calls[distance / 4] >> (distance % 4 * 16) & 0xffff;
}

/* When all indexes are taken, a call shares one. */
SUBPROGRAM int give_index(struct profile *profile, u64 call)
{
    if (!profile || !call || index_of(profile, call))
        return 0;
    u32 taken = profile->indexes < PROFILE_CALLS - 1 ? RAISE(profile->indexes) : PROFILE_CALLS;
    profile->index[call & (PROFILE_CALL_IDS - 1)] =
        1 + (taken < PROFILE_CALLS - 1 ? taken : call % (PROFILE_CALLS - 1));
    return 0;
}

SUBPROGRAM int learn_pair(struct profile *profile, u64 call, u64 earlier, u64 bit)
{
    if (!profile || !earlier)
        return 0;
    give_index(profile, earlier);
    u8 *pairs = profile->train;
    pairs[index_of(profile, call) * PROFILE_CALLS + index_of(profile, earlier)] |= bit;
    return 0;
}

/* Either copies a row of the training data to the testing data, or clears it. */
SUBPROGRAM int move_row(struct profile *profile, u64 row, bool is_kept)
{
    if (!profile || row >= PROFILE_CALLS)
        return 0;
    u64 *train = (void *)&profile->train[row * PROFILE_CALLS];
    u64 *test = (void *)&profile->test[row * PROFILE_CALLS];
    for (int word = 0; word < ROW_WORDS; word++)
        *(is_kept ? &test[word] : &train[word]) = is_kept ? train[word] : 0;
    return 0;
}

SUBPROGRAM int move_training(struct profile *profile, bool is_kept)
{
    if (!profile)
        return 0;
    for (int row = 0; row < PROFILE_CALLS; row++)
        move_row(profile, row, is_kept);
    u64 *seen = (void *)profile->seen, kept = is_kept ? 0x0101010101010101 : 0x0202020202020202;
    u64 spread = is_kept ? SEEN_IN_TRAINING | SEEN_IN_TESTING : 1;
    for (int word = 0; word < PROFILE_CALL_IDS / 8; word++)
        seen[word] = (seen[word] & kept) * spread;
    profile->trained_calls = profile->settled_calls = 0;
    return 0;
}

/* Adds what the thread has counted, and freezes the profile if it has learned nothing for long. */
SUBPROGRAM int count_calls(struct behaviour *behaviour, struct profile *profile)
{
    if (!behaviour || !profile)
        return 0;
    u64 calls = behaviour->uncounted;
    behaviour->uncounted = 0;
    profile->calls += calls;
    profile->trained_calls += calls;
    profile->settled_calls += calls;
    if (profile->state == STATE_TRAINING &&
        100 * profile->settled_calls > freeze_percent * profile->trained_calls) {
        profile->frozen_ns = bpf_ktime_get_boot_ns();
        profile->look_at_tick = 0;
        profile->state = STATE_FROZEN;
    }
    return 0;
}

SUBPROGRAM int learn(struct behaviour *behaviour, struct profile *profile, u64 call)
{
    if (!behaviour || !profile)
        return 0;
    give_index(profile, call);
    profile->seen[call & (PROFILE_CALL_IDS - 1)] |= SEEN_IN_TRAINING;
#pragma unroll
    for (int distance = 0; distance < LOOKBACK; distance++)
        learn_pair(profile, call, earlier_call(&behaviour->now, distance), 1 << distance);
    profile->calls += behaviour->uncounted + 1;
    profile->trained_calls += behaviour->uncounted + 1;
    profile->settled_calls = behaviour->uncounted = 0;
    if (profile->state == STATE_FROZEN)
        profile->state = STATE_TRAINING;
    return 0;
}

/* Ticks are cheap to read and stand still in a suspend, so they only say when to read the clock. */
SUBPROGRAM int ripen(struct profile *profile)
{
    if (!profile)
        return 0;
    s64 left_ns = profile->frozen_ns + normal_wait_ns - bpf_ktime_get_boot_ns();
    if (left_ns > 0) {
        profile->look_at_tick = bpf_jiffies64() + (left_ns > 2000000000 ? second_ticks : 0);
        return 0;
    }
    move_training(profile, true);
    profile->anomalies = profile->has_relapsed = 0;
    profile->state = STATE_NORMAL;
    return 0;
}

/* Moves the thread's locality frame on by one call. */
static __always_inline void frame_call(struct behaviour *behaviour, bool is_anomaly)
{
    u32 at = behaviour->frame_at =
        behaviour->frame_at + 1 < locality_frame ? behaviour->frame_at + 1 : 0;
    u64 *word = &behaviour->frame[at >> 6 & 1], bit = 1ULL << (at & 63);
    behaviour->in_frame += is_anomaly - !!(*word & bit);
    *word = is_anomaly ? *word | bit : *word & ~bit;
}

/* Returns the ANOMALY_ flags. */
SUBPROGRAM int take_anomaly(struct behaviour *behaviour, struct profile *profile)
{
    if (!behaviour || !profile)
        return 0;
    int flags = ANOMALY_FOUND;
    behaviour->anomalies++;
    if (behaviour->in_frame > discard_after) {
        move_training(profile, false);
        behaviour->uncounted = 0;
        flags |= ANOMALY_DISCARDS;
    }
    if (RAISE(profile->anomalies) >= relearn_after &&
        __sync_val_compare_and_swap(&profile->state, STATE_NORMAL, STATE_TRAINING) ==
            STATE_NORMAL) {
        profile->has_relapsed = true;
        profile->settled_calls = 0;
        flags |= ANOMALY_RELAPSES;
    }
    return flags;
}

/* Takes a call that follows the thread's sequence. For an anomaly, returns its flags above a bit
 * for each distance at which its pair is not known. */
static __always_inline int judge_call(struct behaviour *behaviour, struct profile *profile,
                                      u64 call)
{
    if (profile->state == STATE_FROZEN && bpf_jiffies64() >= profile->look_at_tick)
        ripen(profile);
    u64 row = index_of(profile, call) * PROFILE_CALLS, untrained = 0, untested = 0;
    u8 *train = profile->train + row, *test = profile->test + row;
#pragma unroll
    for (int distance = 0; distance < LOOKBACK; distance++) {
        u64 earlier = earlier_call(&behaviour->now, distance);
        /* 1 unless there was no call. A branch would double the paths that the verifier walks. */
        u64 bit = earlier + 0xffff;
        barrier_var(bit);
        bit = bit >> 16 << distance;
        u64 column = index_of(profile, earlier);
        untrained |= bit & ~train[column];
        untested |= bit & ~test[column];
    }
    u8 seen = profile->seen[call & (PROFILE_CALL_IDS - 1)];
    bool is_anomaly = profile->state == STATE_NORMAL && (untested || !(seen & SEEN_IN_TESTING));
    behaviour->calls++;
    if (untrained || !(seen & SEEN_IN_TRAINING))
        learn(behaviour, profile, call);
    else if (++behaviour->uncounted >= COUNTED_AT_ONCE)
        count_calls(behaviour, profile);
    if (is_anomaly || behaviour->in_frame)
        frame_call(behaviour, is_anomaly);
    return is_anomaly ? take_anomaly(behaviour, profile) << 8 | untested : 0;
}
