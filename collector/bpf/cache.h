/* The dependency cache. docs/reduction.md explains the rules.
 *
 * The cache is a lossy set of facts, each a 64-bit fingerprint of a statement that stays true:
 * "in this window, this flow was recorded while its source had this version". A fact is one word,
 * so there are no locks, and a race or an eviction can only forget one, which costs a record. */
#pragma once

#include "rules.h"
#include "thread.h"

const volatile bool reduce;
const volatile u64 window_ticks = 1;
const volatile u64 window_ns;
/* Secret, so that a program cannot aim at another's facts or forge a hit. */
const volatile u64 salt;
/* The sizes of the two tables, less one. */
const volatile u32 fact_mask;
const volatile u32 state_mask;

/* Counters only rise, and are never evicted. Objects that share a slot raise each other. */
struct state {
    u64 version;
    /* Raised when the key comes to mean a new node: a truncation, or a new connection. */
    u64 life;
    /* Standing flows out of and into the object that the kernel's own mapping counts miss. */
    u32 standing_readers;
    u32 standing_writers;
    /* Used only to take RULE_LASTING_VERSIONS out. */
    u64 last_key;
};

/* Set in a count of standing flows whose end we will not see. */
#define STANDS_FOR_GOOD (1U << 31)

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct state);
} states SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, u64);
} facts SEC(".maps");

/* Part of every process's version. Raised by whatever may reach a process without a call of its
 * own: through a mapping, or a copy in flight. */
u64 standing_version;
/* Part of every object's version. Raised by a change to a file that is known only by name. */
u64 unknown_file_version;

#define LOAD(place) (*(volatile typeof(place) *)&(place))
#define RAISE(place) __sync_fetch_and_add(&(place), 1)

static __always_inline u64 current_window(void)
{
    return KEEPS(WINDOW) ? bpf_jiffies64() / window_ticks : 1;
}

static __always_inline struct state *state_of(u64 key)
{
    u32 slot = KEEPS(LASTING_VERSIONS) ? (key >> 32) & state_mask : 0;
    struct state *state = bpf_map_lookup_elem(&states, &slot);
    if (!KEEPS(LASTING_VERSIONS) && state && state->last_key != key)
        *state = (struct state){.last_key = key};
    return state;
}

enum topic {
    TOPIC_READ = 1,
    TOPIC_WRITE,
    TOPIC_NAMED,
    TOPIC_CLIENT_IN_SCOPE,
    TOPIC_SERVER_IN_SCOPE,
    TOPIC_UNIT_READ,
    TOPIC_UNIT_WROTE,
    TOPIC_CARRIED,
    TOPIC_MEMBER,
    TOPIC_COPY,
    TOPIC_OPENED,
    TOPIC_SIGNAL,
    TOPIC_PTRACE,
    TOPIC_HASHED,
    TOPIC_UNFOLLOWED,
    /* Added to the topic of a flow. */
    TOPIC_TALLY = 32,
    TOPIC_BUSY = 64,
};

/* Facts on one subject share a slot, so that a newer one replaces the older. */
struct fact {
    u32 slot;
    u64 print;
};

static __always_inline struct fact fact_on(enum topic topic, u64 process, u64 object, u64 when,
                                           u64 what)
{
    u64 subject = mix(mix(salt + ((u64)topic << 8), process), object);
    return (struct fact){subject & fact_mask, mix(mix(subject, when), what)};
}

static __always_inline bool is_known(struct fact fact)
{
    u64 *held = bpf_map_lookup_elem(&facts, &fact.slot);
    return held && *held == fact.print;
}

static __always_inline void publish(struct fact fact)
{
    u64 *held = bpf_map_lookup_elem(&facts, &fact.slot);
    if (held)
        *held = fact.print;
}

/* A small number can be added to a fact. If the fact is not known, this gives a random word. */
static __always_inline u64 value_with(struct fact fact)
{
    u64 *held = bpf_map_lookup_elem(&facts, &fact.slot);
    return (held ? *held : 0) - fact.print;
}

static __always_inline void publish_with(struct fact fact, u64 value)
{
    publish((struct fact){fact.slot, fact.print + value});
}

/* The calling thread's unit, or outside units its process. It is a unit's recorded inputs that
 * reach a writable mapping, so a new mapping makes the unit's facts stale. */
static __always_inline u64 actor_key(struct thread *thread, struct process *process)
{
    return thread->unit.id ? thread->unit.key + LOAD(process->writable_mappings) : process->key;
}

static __always_inline struct fact flow_fact(enum topic topic, const struct flow *flow, u64 version)
{
    return fact_on(topic, flow->actor, flow->object, flow->window << 32 ^ flow->life, version);
}

/* A version is a pair of counters. 32 bits of each are enough, since facts last one window. */
static __always_inline u64 version_of(u64 own, u64 shared)
{
    return shared << 32 | (u32)own;
}

static __always_inline struct state *kin_state(u64 kin)
{
    return kin && KEEPS(KIN) ? state_of(kin) : NULL;
}

/* A unit's version includes its process's, which every input of any unit raises. So a write that is
 * a repeat for its unit is one for the process too. */
static __always_inline u64 actor_version(struct thread *thread, struct process *process)
{
    if (LOAD(process->reads_in_flight))
        RAISE(process->version);
    u64 own = KEEPS(PROCESS_RAISES_UNITS) || !thread->unit.id ? LOAD(process->version) : 0;
    struct state *kin = kin_state(LOAD(process->kin));
    if (kin)
        own += LOAD(kin->version);
    return version_of(own + thread->unit.own_version, LOAD(standing_version));
}

static __always_inline u64 object_version(struct state *state)
{
    return version_of(LOAD(state->version), LOAD(unknown_file_version));
}

/* Whether the object can change with no call that would raise its version. */
static __always_inline bool is_unsteady(struct state *state, u64 key, kptr inode)
{
    if (LOAD(state->standing_writers))
        return true;
    return KEEPS(WRITABLE_MAPPINGS) && kind_of(key) == KIND_FILE &&
           (int)PEEK(address_space, PEEK(inode, inode, i_mapping), i_mmap_writable.counter) > 0;
}

/* The two versions between which lies one raise, and no other. */
struct rise {
    u64 before, after;
};

/* Adds to the count of a process's standing outputs that its kin can reach through it. */
static __always_inline void count_kin_outputs(u64 key, int step)
{
    struct state *kin = kin_state(key);
    if (kin)
        __sync_fetch_and_add(&kin->standing_readers, step);
}

static __always_inline struct rise raise_process(struct thread *thread, struct process *process)
{
    struct state *kin = kin_state(LOAD(process->kin));
    u64 own = thread->unit.own_version;
    process->has_input = true;
    if (!KEEPS(UNITS_RAISE_PROCESS) && thread->unit.id)
        thread->unit.own_version++;
    else if (kin)
        own += LOAD(process->version) + RAISE(kin->version);
    else
        own += RAISE(process->version);
    bool passes_on = LOAD(process->writable_mappings) || LOAD(process->copies_in_flight) ||
                     (kin && LOAD(kin->standing_readers));
    u64 shared = passes_on ? RAISE(standing_version) : LOAD(standing_version);
    return (struct rise){version_of(own, shared), version_of(own + 1, shared + passes_on)};
}

static __always_inline bool is_mapped(kptr inode)
{
    return PEEK(address_space, PEEK(inode, inode, i_mapping), i_mmap.rb_root.rb_node);
}

static __always_inline bool has_standing_readers(struct state *state, kptr inode)
{
    return LOAD(state->standing_readers) || (KEEPS(MAPPED_FILES) && is_mapped(inode));
}

static __always_inline void raise_object(struct state *state, kptr inode)
{
    RAISE(state->version);
    if (has_standing_readers(state, inode))
        RAISE(standing_version);
}

static __always_inline void raise_unknown_file(void)
{
    RAISE(unknown_file_version);
    RAISE(standing_version);
}

/* Data that returns to where it came from is no news: if the flow the other way was current before
 * our own raise, it is current after it. */
static __always_inline void carry_over(enum topic topic, const struct flow *flow, struct rise rise)
{
    if (is_known(flow_fact(topic, flow, rise.before)))
        publish(flow_fact(topic, flow, rise.after));
}

/* Accounts for a flow from the object into the process. */
SUBPROGRAM int raise_by_read(struct thread *thread, struct process *process,
                             const struct flow *flow)
{
    if (thread && process && flow)
        carry_over(TOPIC_WRITE, flow, raise_process(thread, process));
    return 0;
}

/* Accounts for a flow into the object from the process, which has `version`. Returns the version
 * that the flow stands for: a write to a mapped file raises the writer too, which is no news. */
SUBPROGRAM u64 raise_by_write(struct state *state, const struct flow *flow, kptr inode, u64 version)
{
    if (!state || !flow)
        return version;
    u64 own = RAISE(state->version), shared = LOAD(unknown_file_version);
    carry_over(TOPIC_READ, flow,
               (struct rise){version_of(own, shared), version_of(own + 1, shared)});
    if (has_standing_readers(state, inode) && (u32)RAISE(standing_version) == version >> 32)
        return version + (1ULL << 32);
    return version;
}

/* Whether new data can arrive on a connection with no write that we see. */
static __always_inline bool has_unobserved_peer(u64 key)
{
    return KEEPS(UNOBSERVED_PEERS) && (!is_known(fact_on(TOPIC_CLIENT_IN_SCOPE, 0, key, 0, 0)) ||
                                       !is_known(fact_on(TOPIC_SERVER_IN_SCOPE, 0, key, 0, 0)));
}
