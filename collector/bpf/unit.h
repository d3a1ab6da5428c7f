/* Units of work within a process, and the second layer of the dependency cache, which drops what
 * earlier units have already shown.
 *
 * Inside a unit, the first layer's facts are about the unit. The second layer's are about its
 * process: that some unit read an object, that some unit wrote to one, and that one unit carried a
 * given read to a given write. Entering and leaving a unit leave no record.
 *
 * A unit is one piece of a thread's work, such as one request; the first layer is `cache.h`. A
 * unit's read set lists what it has read. A read that another unit has recorded waits there, and is
 * recorded only if this unit goes on to have an output that is recorded. */
#pragma once

#include "flow.h"

/* How many reads a unit's read set takes. */
const volatile u32 read_set_size;

/* Moves the thread into the unit with this id, or out of any if `id` is 0. Reads that still wait
 * are dropped. */
static __always_inline void switch_unit(struct thread *thread, struct process *process, u64 id)
{
    struct unit *unit = &thread->unit;
    if (unit->waiting_reads)
        count_suppressed(REASON_CROSS_UNIT, unit->waiting_reads);
    unit->id = id;
    unit->key = id ? mix(process->key, id) : 0;
    unit->local_version = unit->reads = unit->waiting_reads = 0;
    /* A guessed unit is entered many times, and forgets its read set in between. */
    unit->is_eager = unit->has_other_inputs = id & UNIT_GUESSED;
}

/* Returns a new unit id with these UNIT_ flags. */
static __always_inline u64 next_unit(struct process *process, u64 flags)
{
    return ATOMIC_INC(process->units) << UNIT_SHIFT | flags;
}

/* Whether the unit's next read can go into its read set. No read can wait in a process with a
 * writable mapping, because that is an ongoing output. */
static __always_inline bool has_room_for_read(struct unit *unit, struct process *process)
{
    return unit->id && !unit->is_eager && unit->reads < read_set_size &&
           !READ_ONCE(process->writable_mappings);
}

/* The second layer's fact for a flow, in which the process takes the unit's place as the actor. */
static __always_inline struct fact process_fact(enum fact_kind fact_kind, struct process *process,
                                                const struct flow *flow, u64 version)
{
    struct flow shared = *flow;
    shared.actor = process->key;
    return flow_fact(fact_kind, &shared, version);
}

/* Adds a read to the unit's read set. `waiting_since_ns` is 0 for a read that has been recorded. */
static __always_inline void add_read(struct unit *unit, u64 key, struct fact read,
                                     u64 waiting_since_ns)
{
    unit->read[unit->reads++ & (MAX_UNIT_READS - 1)] =
        (struct unit_read){key, read.fingerprint, waiting_since_ns};
    unit->waiting_reads += waiting_since_ns != 0;
}

/* The fact that this very read, of this version in this window, went on to the write's object. */
static __always_inline struct fact carried_fact(struct process *process, const struct flow *write,
                                                const struct unit_read *read)
{
    return make_fact(FACT_CARRIED, mix(process->key, read->key), write->object,
                     write->window << 32 ^ write->epoch, read->fingerprint);
}

static __always_inline u64 process_part_of_version(struct unit *unit, u64 version)
{
    return version_of(version - unit->local_version, version >> 32);
}

/* Whether a write is a repeat for the process, and earlier units carried all of this unit's inputs
 * to the same object. Every path through this unit then has an equivalent through one of them. */
SUBPROGRAM int was_carried(struct unit *unit, struct process *process, const struct flow *write,
                           u64 version)
{
    if (!unit || !process || !write || unit->has_other_inputs ||
        !is_cached(
            process_fact(FACT_UNIT_WROTE, process, write, process_part_of_version(unit, version))))
        return false;
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++)
        if (RULE_ENABLED(CARRIED_INPUTS) &&
            !is_cached(carried_fact(process, write, &unit->read[index])))
            return false;
    return true;
}

/* Caches that the unit has carried its reads to a write's object. Call this after a write that was
 * recorded, and so after all the unit's reads were. */
SUBPROGRAM int cache_carried_reads(struct unit *unit, struct process *process,
                                   const struct flow *write, u64 version)
{
    if (!unit || !process || !write || unit->waiting_reads)
        return 0;
    cache_fact(
        process_fact(FACT_UNIT_WROTE, process, write, process_part_of_version(unit, version)));
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++)
        cache_fact(carried_fact(process, write, &unit->read[index]));
    return 0;
}
