/* What a process had when it came into scope. The agent runs these iterators in their order here,
 * as one round. Their records have the time of the adoption, so they come before all the process's
 * others. */
#pragma once

#include "copy.h"
#include "digest.h"
#include "mapping.h"
#include "scope.h"

#define NAME_SYSV 0x56535953         /* "SYSV" */
#define NAME_ZERO 0x6f72657a2f766564 /* "dev/zero" */
/* Which older processes share memory is not worked out: all that have any are kin. */
#define OLDER_KIN (1ULL << 32 | KIND_MEMORY)

u32 snapshot_round;

/* The parent may have changed its image since the fork, or be a reaper. */
SUBPROGRAM int put_older(struct lane *lane, kptr task, u64 time_ns)
{
    if (!lane)
        return 0;
    kptr leader = PEEK(task_struct, task, group_leader);
    kptr parent = PEEK(task_struct, leader, real_parent);
    put_head(lane, TAG_OLDER, time_ns);
    put_int(lane, PEEK(task_struct, leader, start_boottime));
    put_word(lane, is_watched(parent) ? image_key(parent, 0) : 0);
    return 0;
}

/* Describes the calling process now, since it may be gone before the next round. */
SUBPROGRAM int announce(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    thread->is_new = false;
    if (!process->adopted_ns || process->snapshot_round)
        return 0;
    struct lane *lane = begin(thread, process, EVENT_INPUT, process->adopted_ns);
    if (lane) {
        put_older(lane, bpf_get_current_task(), process->adopted_ns);
        finish(lane);
    }
    return 0;
}

static __always_inline struct lane *begin_for(struct process *process, kptr task)
{
    struct lane *lane = lane_for(NULL, 1, process->adopted_ns);
    if (lane) {
        lane->viewer = task;
        put_producer(lane, process->key, 0, process->adopted_ns);
    }
    return lane;
}

SUBPROGRAM int snapshot_image(struct process *process, kptr task)
{
    struct lane *lane = process ? begin_for(process, task) : NULL;
    if (!lane)
        return 0;
    put_context(lane, task, process->adopted_ns);
    put_image(lane, task, process->adopted_ns, 0);
    if (!process->is_forked)
        put_older(lane, task, process->adopted_ns);
    finish(lane);
    return request_digest(exe_of(task), task);
}

/* Records that the process has this file open, or with TAG_WRITE that it is writing to it. */
SUBPROGRAM int snapshot_descriptor(struct process *process, kptr task, u32 tag, u32 fd)
{
    struct object object = {};
    kptr file = file_of(task, fd);
    u32 mode = PEEK(file, file, f_mode);
    if (!process || !identify(&object, file, tag == TAG_WRITE ? FMODE_WRITE : mode & FMODE_READ) ||
        is_indirect(object.key))
        return 0;
    release(object.key);
    struct lane *lane = begin_for(process, task);
    if (!lane)
        return 0;
    describe(lane, object.key, object.file, process->adopted_ns);
    put_head(lane, tag, process->adopted_ns);
    put_word(lane, object.key);
    if (tag == TAG_HAD_OPEN)
        put_int(lane, fd);
    finish(lane);
    return 0;
}

/* Records the start of a copy in flight. Its exit will record the end. */
SUBPROGRAM int snapshot_copy(struct process *process, kptr task, u32 from_fd, u32 to_fd)
{
    struct object from = {}, to = {};
    identify(&from, file_of(task, from_fd), FMODE_READ);
    identify(&to, file_of(task, to_fd), FMODE_WRITE);
    if (!process || is_indirect(from.key) || is_indirect(to.key))
        return 0;
    struct state *source = state_of(from.key), *sink = state_of(to.key);
    struct lane *lane = source && sink ? begin_for(process, task) : NULL;
    if (!lane)
        return 0;
    __sync_fetch_and_or(&source->standing_readers, STANDS_FOR_GOOD);
    __sync_fetch_and_or(&sink->standing_writers, STANDS_FOR_GOOD);
    describe(lane, from.key, from.file, process->adopted_ns);
    describe(lane, to.key, to.file, process->adopted_ns);
    put_head(lane, TAG_COPY, process->adopted_ns);
    put_word(lane, to.key);
    put_word(lane, from.key);
    finish(lane);
    return 0;
}

SUBPROGRAM int snapshot_mapping(struct process *process, kptr task, kptr vma)
{
    struct object object = {};
    if (!process || !identify(&object, PEEK(vm_area_struct, vma, vm_file), 0) ||
        !is_file(object.key))
        return 0;
    u64 start = PEEK(vm_area_struct, vma, vm_start), end = PEEK(vm_area_struct, vma, vm_end);
    bool can_write = PEEK(vm_area_struct, vma, vm_flags) & VM_SHARED;
    kptr dentry = PEEK(file, object.file, f_path.dentry);
    bool is_unnamed = PEEK(dentry, dentry, d_parent) == dentry;
    if (is_unnamed && name_start(object.file, 4) == NAME_SYSV) {
        u32 id = PEEK(inode, object.inode, i_ino);
        object = (struct object){ipc_key(KIND_SEGMENT, task, id), id + 1ULL};
        start |= SEGMENT_ADDRESSES, end = start + 1;
    } else if (is_unnamed && name_start(object.file, 8) == NAME_ZERO) {
        object.key = inode_key(KIND_MEMORY, object.inode, 0);
        join_kin(process, OLDER_KIN);
    }
    release(object.key);
    count_mapping(process, &object, can_write);
    struct lane *lane = begin_for(process, task);
    if (!lane)
        return 0;
    describe(lane, object.key, object.file, process->adopted_ns);
    put_head(lane, TAG_MAP, process->adopted_ns);
    put_word(lane, object.key);
    put_mapping(lane, 0, start, end, can_write);
    finish(lane);
    return 0;
}

/* The task's process, if this round is to describe it. */
static __always_inline struct process *due_process(struct task_struct *task)
{
    struct thread *thread = task ? thread_of(task) : NULL;
    if (!thread || !thread->process.adopted_ns || thread->process.snapshot_round != snapshot_round)
        return NULL;
    barrier_var(thread);
    return &thread->process;
}

/* The other iterators cannot get from a thread to its leader's state. They visit a thread only if
 * that has descriptors of its own, or its leader has ended; it then stands in with a copy. */
static __always_inline void stand_in(struct process *copy, struct process *process, kptr task)
{
    copy->key = process->key;
    copy->adopted_ns = process->adopted_ns;
    copy->snapshot_round = process->snapshot_round;
    copy->held_regions = ~0ULL;
    copy->has_requests = true;
    if (!PEEK(task_struct, PEEK(task_struct, task, group_leader), mm)) {
        RAISE(process->writable_mappings);
        join_kin(process, OLDER_KIN);
    }
}

/* Makes the agent's read return now and then, so that it can empty the ring. */
static __always_inline void count_step(struct bpf_iter_meta *meta)
{
    u8 nothing = 0;
    bpf_seq_write(meta->seq, &nothing, sizeof(nothing));
}

SEC("iter/task")
int snapshot_tasks(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct thread *thread = task ? recorded_thread(task) : NULL;
    struct process *process = thread ? process_of(task, thread) : NULL;
    if (!process || !process->adopted_ns)
        return 0;
    if (!process->snapshot_round) {
        process->snapshot_round = snapshot_round;
        snapshot_image(process, address_of(task));
        struct older_process older = {process->key, pid_of(address_of(task))};
        bpf_seq_write(context->meta->seq, &older, sizeof(older));
    }
    if (process->snapshot_round != snapshot_round)
        return 0;
    if (task != task->group_leader)
        stand_in(&thread->process, process, address_of(task));
    if (!thread->is_new)
        return 0;
    /* The first bytes of a write or copy that is still blocked can be read before it returns. */
    struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
    struct args args;
    u32 entry = entry_of(task, CALL_NUMBER(regs));
    load_args(&args, task, regs, entry);
    if (entry >> 8 == CALL_WRITE)
        snapshot_descriptor(process, address_of(task), TAG_WRITE, args.at[0]);
    if (entry >> 8 == CALL_COPY) {
        u32 from_fd, to_fd;
        copy_descriptors(&args, &from_fd, &to_fd);
        snapshot_copy(process, address_of(task), from_fd, to_fd);
    }
    return 0;
}

SEC("iter/task_vma")
int snapshot_mappings(struct bpf_iter__task_vma *context)
{
    struct task_struct *task = context->task;
    struct process *process = due_process(task);
    if (process) {
        snapshot_mapping(process, address_of(task), address_of(context->vma));
        count_step(context->meta);
    }
    return 0;
}

SEC("iter/task_file")
int snapshot_descriptors(struct bpf_iter__task_file *context)
{
    struct task_struct *task = context->task;
    struct process *process = due_process(task);
    if (process) {
        snapshot_descriptor(process, address_of(task), TAG_HAD_OPEN, context->fd);
        count_step(context->meta);
    }
    return 0;
}
