/* Mapped files. Ingest keeps each process's address ranges, and a flow lasts as long as one does.
 * An unmapping that is left out here only makes a flow last longer. */
#pragma once

#include "io.h"

/* Above all addresses. */
#define SEGMENT_ADDRESSES (1ULL << 60)

/* Follows the key in a map record. */
static __always_inline void put_mapping(struct lane *lane, u64 call_ns, u64 start, u64 end,
                                        bool can_write)
{
    put_int(lane, call_ns);
    put_int(lane, start);
    put_int(lane, end - start);
    put_byte(lane, can_write);
}

/* Anonymous memory reaches another process only through a fork, so any new key will do. */
static __always_inline void name_memory(struct thread *thread, struct process *process)
{
    u64 key = make_key(KIND_MEMORY, process->key, clock(thread), RAISE(process->mapping_changes));
    thread->call.object = (struct object){key, 1};
}

SUBPROGRAM int enter_map(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    u64 flags = thread->args.at[3];
    kptr file = flags & MAP_ANONYMOUS ? 0 : file_at(thread->args.at[4]);
    if ((flags & MAP_SHARED) && ((flags & MAP_ANONYMOUS) || device_of(file) == DEVICE(1, 5)))
        name_memory(thread, process);
    else if (!identify(&call->object, file, FMODE_READ) || is_indirect(call->object.key))
        return 0;
    call->family = CALL_MAP;
    call->start_ns = clock(thread);
    return 0;
}

/* These have no count of their mappings that we read. */
static __always_inline bool hides_mappings(const struct object *object)
{
    return kind_of(object->key) != KIND_FILE || filesystem_magic(object->inode) == FUSE_SUPER_MAGIC;
}

static __always_inline void join_kin(struct process *process, u64 key)
{
    __sync_val_compare_and_swap(&process->kin, 0, key);
}

/* Tells the cache of a new mapping. Shared anonymous memory is covered by its kin's version. */
SUBPROGRAM int count_mapping(struct process *process, const struct object *object, bool can_write)
{
    if (!process || !object)
        return 0;
    struct state *state = state_of(object->key);
    if (kind_of(object->key) == KIND_MEMORY) {
        join_kin(process, object->key);
    } else if (state) {
        if (hides_mappings(object))
            __sync_fetch_and_or(&state->standing_readers, STANDS_FOR_GOOD);
        if (can_write) {
            if (hides_mappings(object))
                __sync_fetch_and_or(&state->standing_writers, STANDS_FOR_GOOD);
            RAISE(process->writable_mappings);
            raise_object(state, object->inode);
        }
    }
    struct state *kin = kin_state(process->kin);
    if (kin && (LOAD(process->writable_mappings) || LOAD(process->copies_in_flight)))
        __sync_fetch_and_or(&kin->standing_readers, STANDS_FOR_GOOD);
    return 0;
}

/* Takes a mapping of `call.object`. */
SUBPROGRAM int take_mapping(struct thread *thread, struct process *process, u64 start, u64 end,
                            bool can_write)
{
    if (!thread || !process)
        return 0;
    struct object *object = &thread->call.object;
    struct last_map *last = &thread->last_map;
    /* A loader maps a library whole, and then each segment over that. */
    if (reduce && !can_write && last->key == object->key && start >= last->start &&
        end <= last->end && last->mapping_changes == LOAD(process->mapping_changes)) {
        count_suppressed(REASON_REPEAT, 1);
        return 0;
    }
    u64 changes = RAISE(process->mapping_changes) + 1;
    u64 start_ns = thread->call.start_ns, end_ns = clock(thread);
    struct lane *lane = begin_on(thread, process, TAG_MAP, start_ns);
    if (lane) {
        put_mapping(lane, end_ns - start_ns, start, end, can_write);
        finish(lane);
        *last = (struct last_map){object->key, start, end, changes};
    }
    count_mapping(process, object, can_write);
    raise_process(thread, process);
    return 0;
}

static __always_inline void exit_map(struct thread *thread, struct process *process,
                                     const struct args *args, u64 address)
{
    struct object *object = &thread->call.object;
    /* Whatever its protection is now, mprotect can make such a mapping writable. */
    bool can_write =
        (args->at[3] & MAP_SHARED) &&
        (kind_of(object->key) == KIND_MEMORY || (PEEK(file, object->file, f_mode) & FMODE_WRITE));
    take_mapping(thread, process, address, address + args->at[1], can_write);
}

static __always_inline void enter_unmap(struct thread *thread, const struct args *args)
{
    struct file_mapping found = {};
    /* A move to a fixed place can take several mappings along. */
    bool is_single = args->number != SYS_MREMAP || !(args->at[3] & MREMAP_FIXED);
    if (is_single && find_mapping(args->at[0], &found) && !found.file)
        return;
    thread->call.family = CALL_UNMAP;
    thread->call.start_ns = clock(thread);
}

SUBPROGRAM int exit_unmap(struct thread *thread, struct process *process, const struct args *args,
                          u64 result)
{
    if (!thread || !process || !args)
        return 0;
    u64 start_ns = thread->call.start_ns, end_ns = clock(thread);
    RAISE(process->mapping_changes);
    struct lane *lane = begin(thread, process, EVENT_INPUT, start_ns);
    if (!lane)
        return 0;
    bool is_move = args->number == SYS_MREMAP;
    put_head(lane, is_move ? TAG_REMAP : TAG_UNMAP, start_ns);
    put_int(lane, end_ns - start_ns);
    put_int(lane, args->at[0]);
    put_int(lane, is_move && (args->at[3] & MREMAP_DONTUNMAP) ? 0 : args->at[1]);
    if (is_move) {
        put_int(lane, result);
        put_int(lane, args->at[2]);
    }
    finish(lane);
    return 0;
}
