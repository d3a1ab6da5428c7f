/* Mapped files. Ingest keeps each process's address ranges, and a flow lasts as long as one does.
 * An unmapping that is left out here only makes a flow last longer. */
#pragma once

#include "io.h"

/* Set in a count of standing flows whose end we will not see. */
#define STANDS_FOR_GOOD (1U << 31)

/* Follows the key in a map record. */
static __always_inline void put_mapping(struct lane *lane, u64 call_ns, u64 start, u64 end,
                                        bool can_write)
{
    put_int(lane, call_ns);
    put_int(lane, start);
    put_int(lane, end - start);
    put_byte(lane, can_write);
}

static __always_inline void enter_map(struct thread *thread, const struct args *args)
{
    struct call *call = &thread->call;
    if ((args->at[3] & MAP_ANONYMOUS) || !open_call(call, file_at(args->at[4]), FMODE_READ))
        return;
    call->family = CALL_MAP;
    call->start_ns = clock(thread);
}

/* These pass a mapping on to another inode, whose counts we do not read. */
static __always_inline bool hides_mappings(u64 key, kptr inode)
{
    u64 magic = filesystem_magic(inode);
    return kind_of(key) != KIND_FILE || magic == OVERLAYFS_SUPER_MAGIC || magic == FUSE_SUPER_MAGIC;
}

SUBPROGRAM int exit_map(struct thread *thread, struct process *process, const struct args *args,
                        u64 address)
{
    if (!thread || !process || !args)
        return 0;
    struct object *object = &thread->call.object;
    struct last_map *last = &thread->last_map;
    struct state *state = state_of(object->key);
    if (!state)
        return 0;
    /* Whatever its protection is now, mprotect can make such a mapping writable. */
    bool can_write = (args->at[3] & MAP_SHARED) && (PEEK(file, object->file, f_mode) & FMODE_WRITE);
    u64 end = address + args->at[1];
    /* A loader maps a library whole, and then each segment over that. */
    if (reduce && !can_write && last->key == object->key && address >= last->start &&
        end <= last->end && last->mapping_changes == LOAD(process->mapping_changes)) {
        count_suppressed(REASON_REPEAT, 1);
        return 0;
    }
    if (hides_mappings(object->key, object->inode)) {
        __sync_fetch_and_or(&state->standing_readers, STANDS_FOR_GOOD);
        if (can_write)
            __sync_fetch_and_or(&state->standing_writers, STANDS_FOR_GOOD);
    }
    u64 changes = RAISE(process->mapping_changes) + 1;
    u64 start_ns = thread->call.start_ns, end_ns = clock(thread);
    struct lane *lane = begin_on(thread, process, TAG_MAP, start_ns);
    if (lane) {
        put_mapping(lane, end_ns - start_ns, address, end, can_write);
        finish(lane);
        *last = (struct last_map){object->key, address, end, changes};
    }
    if (can_write) {
        RAISE(process->writable_mappings);
        raise_object(state, object->inode);
    }
    raise_process(thread, process);
    return 0;
}

static __always_inline void enter_unmap(struct thread *thread, u64 address)
{
    struct file_mapping found = {};
    if (find_mapping(address, &found) && !found.file)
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
