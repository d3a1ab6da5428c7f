/* Temporary files. A new file's events wait here for as long as it may be private: touched by one
 * process and one unit only. If it is deleted so, they are dropped. Anything else releases them,
 * with their own times. Nothing is ever evicted: a file that finds no room is not held. */
#pragma once

#include "record.h"

#define MAX_HELD_EVENTS 24
#define MAX_HELD_PATH 256
#define HELD_PROBES 8
/* A process keeps one bit for each region of the table in which it may own a file. */
#define HELD_REGIONS 64
#define MAX_REGION_SLOTS 1024

/* 0 if no files are held. The table has HELD_REGIONS times as many slots. */
const volatile u32 region_slots;

/* Set in a slot's word, beside its file's key. Nobody waits for the lock: who finds it taken sets
 * WANTED, and the holder then releases the file. */
#define LOCKED 2ULL
#define WANTED 4ULL
_Static_assert(!(KIND_FILE & (LOCKED | WANTED)), "the flags must fit in a file's key");

struct held_file {
    u64 owner, unit;
    u64 created_ns;
    kptr inode;
    u64 inode_number;
    struct fact named;
    u16 events, path_len;
    bool is_unlinked;
    /* The time since `created_ns`, above 16 bits of `held_event`. */
    s64 event[MAX_HELD_EVENTS];
    u8 path[MAX_HELD_PATH];
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, u64);
} held_keys SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, u32);
    __type(value, struct held_file);
} held_files SEC(".maps");

/* The agent sweeps the table while this is not 0. */
s64 held_count;

/* A read, write or undo, or a change with its two fields. */
static __always_inline u32 held_event(enum tag tag, enum change change, bool is_emptied)
{
    return tag | change << 8 | is_emptied << 15;
}

static __always_inline u32 held_slot(u64 key, u32 probe)
{
    return ((mix(salt, key) & ~(HELD_PROBES - 1)) + probe) & (region_slots * HELD_REGIONS - 1);
}

static __always_inline void free_slot(u64 *word)
{
    __sync_lock_test_and_set(word, 0);
    __sync_fetch_and_add(&held_count, -1);
}

static __always_inline void put_held_event(struct lane *lane, u64 key, u32 event, u64 time_ns)
{
    put_head(lane, event & 0xff, time_ns);
    put_word(lane, key);
    if ((event & 0xff) == TAG_CHANGE) {
        put_byte(lane, event >> 8 & 0x7f);
        put_byte(lane, event >> 15 & 1);
    }
}

/* Records the events of a slot that we have locked, and frees it. */
SUBPROGRAM int release_slot(u32 slot)
{
    u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
    struct held_file *file = bpf_map_lookup_elem(&held_files, &slot);
    if (!word || !file)
        return 0;
    u64 key = LOAD(*word) & ~(LOCKED | WANTED), created_ns = file->created_ns;
    struct state *state = state_of(key);
    struct lane *lane = lane_for(NULL, file->events, created_ns);
    if (lane) {
        put_producer(lane, file->owner, file->unit, created_ns);
        put_head(lane, TAG_FILE, created_ns);
        put_word(lane, key);
        put_int(lane, file->inode_number);
        bpf_probe_read_kernel(cursor(lane), MAX_HELD_PATH, file->path);
        lane->head.len += file->path_len;
        for (u32 index = 0; index < MAX_HELD_EVENTS && index < file->events; index++)
            put_held_event(lane, key, file->event[index], created_ns + (file->event[index] >> 16));
        finish(lane);
        publish(file->named);
    } else if (state) {
        /* The cache has taken these flows for recorded. */
        RAISE(state->life);
    }
    free_slot(word);
    return 0;
}

/* Whether the last descriptor is closed. The inode may have been freed, and used again. */
static __always_inline bool is_gone(struct held_file *file, u64 key)
{
    if (!file->is_unlinked)
        return false;
    return !KEEPS(LAST_REFERENCE) || file_key(file->inode) != key ||
           !PEEK(inode, file->inode, i_count.counter);
}

/* Unlocks a slot, and drops its file if that is gone. True if it is to be released instead. */
SUBPROGRAM int unlock_slot(u32 slot, u64 key, bool is_due)
{
    u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
    struct held_file *file = bpf_map_lookup_elem(&held_files, &slot);
    if (!word || !file)
        return false;
    u32 events = file->events;
    if (!is_gone(file, key))
        return is_due || !__sync_bool_compare_and_swap(word, key | LOCKED, key);
    if (!__sync_bool_compare_and_swap(word, key | LOCKED, 0))
        return true;
    __sync_fetch_and_add(&held_count, -1);
    count_suppressed(REASON_TEMPORARY_FILE, events);
    return false;
}

static __always_inline void settle_slot(u32 slot, u64 key, bool is_due)
{
    if (unlock_slot(slot, key, is_due))
        release_slot(slot);
}

/* The slot that holds the key, or -1. */
SUBPROGRAM int find_slot(u64 key)
{
    for (u32 probe = 0; probe < HELD_PROBES; probe++) {
        u32 slot = held_slot(key, probe);
        u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
        if (word && (LOAD(*word) & ~(LOCKED | WANTED)) == key)
            return slot;
    }
    return -1;
}

static __always_inline u64 *find_held(u64 key, u32 *slot)
{
    if (!region_slots || kind_of(key) != KIND_FILE || !LOAD(held_count))
        return NULL;
    *slot = find_slot(key);
    return bpf_map_lookup_elem(&held_keys, slot);
}

/* The file is not private after all. If its slot has just gone to another, that one is released. */
static __always_inline void release(u64 key)
{
    u32 slot;
    u64 *word = find_held(key, &slot);
    if (!word)
        return;
    u64 before = __sync_fetch_and_or(word, LOCKED | WANTED);
    if (!before)
        __sync_lock_test_and_set(word, 0);
    else if (!(before & LOCKED))
        release_slot(slot);
}

/* Exec finds a script only by its name, so a file that can be run is never taken for private. */
static __always_inline bool is_executable(kptr inode)
{
    return PEEK(inode, inode, i_mode) & S_IXUGO;
}

/* A unit's waiting reads would have to go out with a held output, whenever that is. */
static __always_inline void record_waiting_reads(struct thread *thread, struct process *process,
                                                 u64 time_ns)
{
    struct lane *lane =
        thread->unit.waiting_reads ? begin(thread, process, EVENT_OUTPUT, time_ns) : NULL;
    if (lane)
        finish(lane);
}

/* True if the event waits with its file's others. If not, the caller must `release` the file. */
SUBPROGRAM int hold(struct thread *thread, struct process *process, u64 key, u32 event, u64 time_ns)
{
    u32 slot;
    u64 *word = find_held(key, &slot);
    if (!thread || !process || !word)
        return false;
    if (event != TAG_READ)
        record_waiting_reads(thread, process, time_ns);
    struct held_file *file = bpf_map_lookup_elem(&held_files, &slot);
    if (!file || !__sync_bool_compare_and_swap(word, key, key | LOCKED))
        return false;
    u64 index = file->events;
    barrier_var(index);
    if (index >= MAX_HELD_EVENTS || file->owner != process->key || file->unit != thread->unit.id ||
        ((event & 0xff) == TAG_CHANGE && is_executable(file->inode))) {
        release_slot(slot);
        return false;
    }
    file->event[index] = (time_ns - file->created_ns) << 16 | event;
    file->events = index + 1;
    file->is_unlinked |= event == held_event(TAG_CHANGE, CHANGE_UNLINK, false);
    settle_slot(slot, key, false);
    return true;
}

/* Locks a free slot for a new file, or returns -1. This comes before the file's life starts, so
 * that whoever sees that life also finds the slot. */
SUBPROGRAM int claim_slot(u64 key)
{
    for (u32 probe = 0; region_slots && probe < HELD_PROBES; probe++) {
        u32 slot = held_slot(key, probe);
        u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
        if (word && __sync_bool_compare_and_swap(word, 0, key | LOCKED)) {
            RAISE(held_count);
            return slot;
        }
    }
    return -1;
}

/* Keeps the path, since the file may be closed or deleted when it is released. */
static __always_inline bool keep_path(struct held_file *file, kptr open_file)
{
    struct lane *lane = lane_for(NULL, 0, 0);
    if (!lane)
        return false;
    u32 before = lane->head.len;
    put_path(lane, FIELD_AT(file, open_file, f_path));
    file->path_len = lane->head.len - before;
    lane->head.len = before;
    bpf_probe_read_kernel(file->path, MAX_HELD_PATH, cursor(lane));
    finish(lane);
    return file->path_len <= MAX_HELD_PATH;
}

/* Holds the creation of `call.object` in a slot from `claim_slot`, or frees that and returns false.
 * `created_ns` is 0 if somebody has written to the file already. */
SUBPROGRAM int hold_creation(struct thread *thread, struct process *process, u32 slot,
                             u64 created_ns)
{
    u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
    struct held_file *file = bpf_map_lookup_elem(&held_files, &slot);
    if (!thread || !process || !word || !file)
        return false;
    struct object *object = &thread->call.object;
    if (!created_ns || is_executable(object->inode) || is_mapped(object->inode) ||
        !keep_path(file, object->file)) {
        free_slot(word);
        return false;
    }
    record_waiting_reads(thread, process, created_ns);
    file->owner = process->key;
    file->unit = thread->unit.id;
    file->created_ns = created_ns;
    file->inode = object->inode;
    file->inode_number = PEEK(inode, PEEK(file, object->file, f_inode), i_ino);
    file->named = named_fact(object->key, object->file);
    file->is_unlinked = !PEEK(inode, object->inode, i_nlink);
    file->event[0] = held_event(TAG_CHANGE, CHANGE_CREATE, true);
    file->events = 1;
    __sync_fetch_and_or(&process->held_regions, 1ULL << (slot / region_slots));
    settle_slot(slot, object->key, false);
    return true;
}

/* With an owner, which has ended, releases the files that it leaves behind. Without one, releases
 * those created before a time. Either way, drops those that are gone. */
SUBPROGRAM int sweep_slot(u32 slot, u64 owner, u64 before_ns)
{
    u64 *word = bpf_map_lookup_elem(&held_keys, &slot);
    struct held_file *file = bpf_map_lookup_elem(&held_files, &slot);
    if (!word || !file)
        return 0;
    u64 key = LOAD(*word);
    if (!key || (key & LOCKED) || (owner && file->owner != owner))
        return 0;
    bool is_due = owner ? !file->is_unlinked : file->created_ns < before_ns;
    if ((is_due || is_gone(file, key)) && __sync_bool_compare_and_swap(word, key, key | LOCKED))
        settle_slot(slot, key, is_due);
    return 0;
}

SUBPROGRAM int sweep_region(u32 region, u64 owner, u64 before_ns)
{
    for (u32 index = 0; index < MAX_REGION_SLOTS && index < region_slots; index++)
        sweep_slot(region * region_slots + index, owner, before_ns);
    return 0;
}

SUBPROGRAM int sweep_regions(u64 regions, u64 owner, u64 before_ns)
{
    for (u32 region = 0; region < HELD_REGIONS && regions; region++)
        if (regions >> region & 1)
            sweep_region(region, owner, before_ns);
    return 0;
}

/* Run by the agent, with the time before which files are due. */
SEC("raw_tp")
int sweep(u64 *context)
{
    sweep_regions(~0ULL, 0, context[0]);
    return 0;
}
