/* Units, and the second layer of the cache, which drops what earlier units have shown.
 *
 * Inside a unit, the first layer's facts are about the unit. The second layer's are about its
 * process: that some unit read an object, that some unit wrote to one, and that one carried this
 * read to that write. Entering and leaving a unit leave no record. */
#pragma once

#include "flow.h"

/* How many reads a unit's read set takes. */
const volatile u32 unit_reads;

static __always_inline void switch_unit(struct thread *thread, struct process *process, u64 id)
{
    struct unit *unit = &thread->unit;
    if (unit->waiting_reads)
        count_suppressed(REASON_CROSS_UNIT, unit->waiting_reads);
    unit->id = id;
    unit->key = id ? mix(process->key, id) : 0;
    unit->own_version = unit->reads = unit->waiting_reads = 0;
    /* A guessed unit is entered many times, and forgets its read set in between. */
    unit->is_eager = unit->has_other_inputs = id & UNIT_GUESSED;
}

static __always_inline u64 next_unit(struct process *process, u64 type)
{
    return RAISE(process->units) << UNIT_SHIFT | type;
}

/* Whether the unit's next read can go into its read set. A writable mapping is a standing output.
 */
static __always_inline bool has_room_for_read(struct unit *unit, struct process *process)
{
    return unit->id && !unit->is_eager && unit->reads < unit_reads &&
           !LOAD(process->writable_mappings);
}

static __always_inline struct fact process_fact(enum topic topic, struct process *process,
                                                const struct flow *flow, u64 version)
{
    struct flow shared = *flow;
    shared.actor = process->key;
    return flow_fact(topic, &shared, version);
}

/* `waiting_since_ns` is 0 for a read that has been recorded. */
static __always_inline void add_read(struct unit *unit, u64 key, struct fact read,
                                     u64 waiting_since_ns)
{
    unit->read[unit->reads++ & (MAX_UNIT_READS - 1)] =
        (struct unit_read){key, read.print, waiting_since_ns};
    unit->waiting_reads += waiting_since_ns != 0;
}

/* That this very read, of this version in this window, went on to the flow's object. */
static __always_inline struct fact carried_fact(struct process *process, const struct flow *write,
                                                const struct unit_read *read)
{
    return fact_on(TOPIC_CARRIED, mix(process->key, read->key), write->object,
                   write->window << 32 ^ write->life, read->print);
}

/* The process's part of a unit's version. */
static __always_inline u64 without_unit(struct unit *unit, u64 version)
{
    return version_of(version - unit->own_version, version >> 32);
}

/* Whether a write is a repeat for the process, and earlier units carried all of this one's inputs
 * to the same place. Then every path through this unit has a twin through one of them. */
SUBPROGRAM int was_carried(struct unit *unit, struct process *process, const struct flow *write,
                           u64 version)
{
    if (!unit || !process || !write || unit->has_other_inputs ||
        !is_known(process_fact(TOPIC_UNIT_WROTE, process, write, without_unit(unit, version))))
        return false;
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++)
        if (KEEPS(CARRIED_INPUTS) && !is_known(carried_fact(process, write, &unit->read[index])))
            return false;
    return true;
}

/* After a write that is recorded, and so after all the unit's reads. */
SUBPROGRAM int publish_carried(struct unit *unit, struct process *process, const struct flow *write,
                               u64 version)
{
    if (!unit || !process || !write || unit->waiting_reads)
        return 0;
    publish(process_fact(TOPIC_UNIT_WROTE, process, write, without_unit(unit, version)));
    for (u32 index = 0; index < MAX_UNIT_READS && index < unit->reads; index++)
        publish(carried_fact(process, write, &unit->read[index]));
    return 0;
}
