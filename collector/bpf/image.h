/* Records that describe a process. */
#pragma once

#include "context.h"
#include "describe.h"

/* The depth of the agent's pid namespace. Pids are as the agent sees them. */
u32 agent_pid_level;

static __always_inline kptr upid_at(kptr pid, u64 level)
{
    return FIELD_AT(pid, pid, numbers) + level * bpf_core_type_size(struct upid);
}

static __always_inline kptr process_pid(kptr task)
{
    return PEEK(task_struct, PEEK(task_struct, task, group_leader), thread_pid);
}

/* 0 for a process that the agent cannot see. */
static __always_inline u32 pid_of(kptr task)
{
    kptr pid = process_pid(task);
    return PEEK(pid, pid, level) < agent_pid_level ? 0
                                                   : PEEK(upid, upid_at(pid, agent_pid_level), nr);
}

/* Writes a process's pid, its pid in a namespace of its own or 0, and its user. */
SUBPROGRAM int put_owner(struct lane *lane, kptr task)
{
    if (!lane)
        return 0;
    kptr pid = process_pid(task);
    u32 level = PEEK(pid, pid, level);
    put_int(lane, pid_of(task));
    put_int(lane, level > agent_pid_level ? PEEK(upid, upid_at(pid, level), nr) : 0);
    put_user(lane, PEEK(cred, PEEK(task_struct, task, cred), euid.val));
    return 0;
}

SUBPROGRAM int put_arguments(struct lane *lane, kptr mm, u64 limit)
{
    if (!lane)
        return 0;
    u64 start = PEEK(mm_struct, mm, arg_start), whole = PEEK(mm_struct, mm, arg_end) - start;
    u64 len = whole < limit ? whole : limit;
    barrier_var(len);
    if (len > MAX_ARGS)
        len = MAX_ARGS;
    u32 before = lane->head.len;
    put_int(lane, len);
    /* An image is written first in its event, while more than half of the lane is free. */
    u8 *into = &lane->data[LOAD(lane->head.len) & (LANE_BYTES - MAX_ARGS - 1)];
    if (bpf_probe_read_user(into, len, (void *)start)) {
        lane->head.len = before;
        put_int(lane, len = 0);
    }
    lane->head.len += len;
    put_byte(lane, len != whole);
    return 0;
}

static __always_inline kptr exe_of(kptr task)
{
    return PEEK(mm_struct, PEEK(task_struct, task, mm), exe_file);
}

/* Only the calling task's arguments can be read, so for another `max_args` is 0. */
static __always_inline void put_image(struct lane *lane, kptr task, u64 time_ns, u64 max_args)
{
    kptr exe = exe_of(task);
    if (!exe)
        return;
    kptr inode = real_inode(PEEK(file, exe, f_inode));
    u64 key = file_key(inode);
    put_head(lane, TAG_IMAGE, time_ns);
    put_owner(lane, task);
    put_word(lane, key);
    put_word(lane, content_stamp(inode));
    put_int(lane, PEEK(inode, PEEK(file, exe, f_inode), i_ino));
    put_path(lane, FIELD_AT(file, exe, f_path));
    put_path(lane, FIELD_AT(fs_struct, PEEK(task_struct, task, fs), pwd));
    put_arguments(lane, PEEK(task_struct, task, mm), max_args);
    put_copy_up(lane, key, PEEK(file, exe, f_inode), time_ns);
}
