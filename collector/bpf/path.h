/* Paths and other text, written straight into a lane. */
#pragma once

#include "lane.h"
#include "object.h"

/* In the agent's mount namespace, paths are as the agent sees them, whatever root the process has
 * taken. In any other, they are as the process sees them. */
kptr agent_mount_namespace;
kptr agent_root_mount;
kptr agent_root_dentry;

#define MAX_NAME 256
/* A step is a name of at least two bytes, or a mount. */
#define MAX_PATH_STEPS (MAX_PATH / 2 + 64)
#define STEPS_AT_ONCE 44

/* Text ends with a zero byte. What cannot be read is empty. */
static __always_inline void end_text(struct lane *lane, long copied)
{
    if (copied > 0)
        lane->head.len += copied;
    else
        put_byte(lane, 0);
}

static __always_inline void put_kernel_text(struct lane *lane, kptr text)
{
    end_text(lane, bpf_probe_read_kernel_str(cursor(lane), MAX_PATH, (void *)text));
}

static __always_inline void put_user_text(struct lane *lane, u64 text)
{
    end_text(lane, bpf_probe_read_user_str(cursor(lane), MAX_PATH, (void *)text));
}

/* Goes up one folder or mount. False at the end. */
SUBPROGRAM int path_step(struct lane *lane)
{
    if (!lane)
        return false;
    struct path_walk *walk = &lane->walk;
    kptr dentry = walk->dentry, mount = walk->mount;
    if (!dentry) {
        walk->flags |= PATH_DETACHED;
        return false;
    }
    if (dentry == walk->root_dentry && mount == walk->root_mount) {
        walk->flags |= PATH_OWN_ROOT;
        return false;
    }
    if (dentry == agent_root_dentry && mount == agent_root_mount)
        return false;
    if (dentry == PEEK(mount, mount, mnt.mnt_root)) {
        walk->dentry = PEEK(mount, mount, mnt_mountpoint);
        walk->mount = PEEK(mount, mount, mnt_parent);
        return walk->mount != mount;
    }
    kptr name = PEEK(dentry, dentry, d_name.name);
    long copied = bpf_probe_read_kernel_str(cursor(lane), MAX_NAME, (void *)name);
    if (copied > walk->room) {
        walk->flags |= PATH_CUT;
        return false;
    }
    if (copied > 1) {
        lane->head.len += copied;
        walk->room -= copied;
    }
    walk->dentry = PEEK(dentry, dentry, d_parent);
    if (walk->dentry != dentry)
        return true;
    walk->flags |= PATH_DETACHED;
    return false;
}

/* The verifier follows each turn of a loop, and two short loops have fewer than one long one. */
SUBPROGRAM int path_steps(struct lane *lane)
{
#pragma nounroll
    for (int steps = 0; steps < STEPS_AT_ONCE; steps++)
        if (!path_step(lane))
            return false;
    return true;
}

static __always_inline kptr mount_of(kptr path)
{
    return PEEK(path, path, mnt) - OFFSET(mount, mnt);
}

static __always_inline void choose_root(struct lane *lane)
{
    kptr task = lane->viewer ?: bpf_get_current_task();
    lane->walk.root_mount = lane->walk.root_dentry = 0;
    if (PEEK(nsproxy, PEEK(task_struct, task, nsproxy), mnt_ns) == agent_mount_namespace)
        return;
    kptr root = FIELD_AT(fs_struct, PEEK(task_struct, task, fs), root);
    lane->walk.root_mount = mount_of(root);
    lane->walk.root_dentry = PEEK(path, root, dentry);
}

/* Writes a path: its names from the last to the first, an empty name, the PATH_ flags. */
SUBPROGRAM int put_walk(struct lane *lane, kptr mount, kptr dentry)
{
    if (!lane)
        return 0;
    choose_root(lane);
    lane->walk.dentry = dentry;
    lane->walk.mount = mount;
    lane->walk.room = MAX_PATH;
    lane->walk.flags = 0;
    if (!PEEK(dentry, dentry, d_hash.pprev) && PEEK(dentry, dentry, d_parent) != dentry)
        lane->walk.flags = PATH_UNLINKED;
    bool has_more = true;
#pragma nounroll
    for (int steps = 0; has_more && steps < MAX_PATH_STEPS; steps += STEPS_AT_ONCE)
        has_more = path_steps(lane);
    put_byte(lane, 0);
    put_byte(lane, lane->walk.flags | (has_more ? PATH_CUT : 0));
    return 0;
}

/* Writes a `struct path`. */
static __always_inline void put_path(struct lane *lane, kptr path)
{
    put_walk(lane, mount_of(path), PEEK(path, path, dentry));
}

/* The `struct path` of the folder that a name starts from. */
SUBPROGRAM kptr start_of(bool is_absolute, int folder)
{
    kptr fs = PEEK(task_struct, bpf_get_current_task(), fs);
    if (is_absolute)
        return FIELD_AT(fs_struct, fs, root);
    if (folder == AT_FDCWD)
        return FIELD_AT(fs_struct, fs, pwd);
    return FIELD_AT(file, file_at(folder), f_path);
}

#define HERE(index) ((struct name){args->at[index], AT_FDCWD})
#define UNDER(index) ((struct name){args->at[index + 1], args->at[index]})

static __always_inline kptr start_of_name(struct name name)
{
    char first = 0;
    bpf_probe_read_user(&first, 1, (void *)name.text);
    return start_of(first == '/', name.folder);
}

static __always_inline void put_name(struct lane *lane, struct name name)
{
    put_path(lane, start_of_name(name));
    put_user_text(lane, name.text);
}

static __always_inline void put_no_name(struct lane *lane)
{
    put_walk(lane, 0, 0);
    put_byte(lane, 0);
}
