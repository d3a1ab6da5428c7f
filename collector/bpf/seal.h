/* A lane's chain of keys. docs/log-format.md defines it, and `backtrail-event` has the same.
 *
 * Each step overwrites the state that it came from, so whoever reads a chain can tag only what has
 * yet to happen. */
#pragma once

#include "chaskey.h"
#include "wire.h"

const volatile bool seals;

struct chain {
    /* The agent writes these two once. */
    struct block state, key;
    /* Of the tags of all events so far. */
    struct block sum;
    struct block work;
};

static __always_inline void derive(struct chain *chain, enum label label, u64 value)
{
    chain->work = (struct block){chain->state.low ^ label, chain->state.high ^ value};
    conclude_mac(&chain->work, &chain->state, false);
}

static __always_inline void advance(struct chain *chain)
{
    derive(chain, LABEL_KEY, 0);
    chain->key = chain->work;
    derive(chain, LABEL_STATE, 0);
    chain->state = chain->work;
}
