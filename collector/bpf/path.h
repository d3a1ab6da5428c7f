/* Paths and other text, written straight into a lane. */
#pragma once

#include "lane.h"

/* Paths are as the agent sees them, whatever root the process has taken. */
kptr agent_root_mount;
kptr agent_root_dentry;

#define MAX_NAME 256
/* A step is a name of at least two bytes, or a mount. */
#define MAX_PATH_STEPS (MAX_PATH / 2 + 64)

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

/* Writes a path: its names from the last to the first, an empty name, the PATH_ flags. */
SUBPROGRAM int put_walk(struct lane *lane, kptr mount, kptr dentry)
{
    if (!lane)
        return 0;
    lane->walk.dentry = dentry;
    lane->walk.mount = mount;
    lane->walk.room = MAX_PATH;
    lane->walk.flags = 0;
    if (!PEEK(dentry, dentry, d_hash.pprev) && PEEK(dentry, dentry, d_parent) != dentry)
        lane->walk.flags = PATH_UNLINKED;
    int steps = 0;
    while (steps < MAX_PATH_STEPS && path_step(lane))
        steps++;
    put_byte(lane, 0);
    put_byte(lane, lane->walk.flags | (steps == MAX_PATH_STEPS ? PATH_CUT : 0));
    return 0;
}

static __always_inline kptr mount_of(kptr path)
{
    return PEEK(path, path, mnt) - OFFSET(mount, mnt);
}

/* Writes a `struct path`. */
static __always_inline void put_path(struct lane *lane, kptr path)
{
    put_walk(lane, mount_of(path), PEEK(path, path, dentry));
}
