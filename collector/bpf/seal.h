/* The chain of keys that seals a per-CPU buffer's stream. docs/log-format.md defines it, and the
 * `backtrail-event` crate has the same algorithm.
 *
 * Each step overwrites the state that it came from, so whoever reads a chain can forge tags only
 * for events that have yet to happen. */
#pragma once

#include "chaskey.h"
#include "wire.h"

const volatile bool sealing_enabled;

struct chain {
    /* The recorder writes the first state and key, and never touches them again. */
    struct block state;
    struct block key;
    /* The XOR of the tags of all events so far. */
    struct block sum;
    /* Holds the result of the last MAC or derivation. */
    struct block scratch;
};

/* Leaves the MAC of `label` and `value`, keyed with the state, in `chain->scratch`. */
static __always_inline void derive_from_state(struct chain *chain, enum label label, u64 value)
{
    chain->scratch = (struct block){chain->state.low ^ label, chain->state.high ^ value};
    finalize_mac(&chain->scratch, &chain->state, false);
}

/* Replaces the key and the state with the next ones. */
static __always_inline void advance_chain(struct chain *chain)
{
    derive_from_state(chain, LABEL_KEY, 0);
    chain->key = chain->scratch;
    derive_from_state(chain, LABEL_STATE, 0);
    chain->state = chain->scratch;
}
