/* Writes paths and other text straight into a per-CPU buffer. */
#pragma once

#include "cpu_buffer.h"
#include "object.h"

/* In the recorder's mount namespace, paths are written as the recorder sees them, whatever root the
 * process has changed to. In any other namespace, they are written as the process sees them. */
kptr recorder_mount_namespace;
kptr recorder_root_mount;
kptr recorder_root_dentry;

#define MAX_NAME 256
/* Each step either writes a name, which takes at least two bytes, or crosses a mount. */
#define MAX_PATH_STEPS (MAX_PATH / 2 + 64)
#define STEPS_PER_CALL 44

/* Accounts for text that a helper has copied to the cursor, with its terminating zero. Text that
 * could not be read becomes empty. */
static __always_inline void end_text(struct cpu_buffer *buffer, long copied)
{
    if (copied > 0)
        buffer->head.len += copied;
    else
        put_byte(buffer, 0);
}

static __always_inline void put_kernel_text(struct cpu_buffer *buffer, kptr text)
{
    end_text(buffer, bpf_probe_read_kernel_str(cursor(buffer), MAX_PATH, (void *)text));
}

static __always_inline void put_user_text(struct cpu_buffer *buffer, u64 text)
{
    end_text(buffer, bpf_probe_read_user_str(cursor(buffer), MAX_PATH, (void *)text));
}

/* Goes up one directory, whose name it writes, or one mount. Returns false at the end of the
 * path. */
SUBPROGRAM int path_step(struct cpu_buffer *buffer)
{
    if (!buffer)
        return false;
    struct path_walk *walk = &buffer->walk;
    kptr dentry = walk->dentry;
    kptr mount = walk->mount;
    if (!dentry) {
        walk->flags |= PATH_DETACHED;
        return false;
    }
    if (dentry == walk->root_dentry && mount == walk->root_mount) {
        walk->flags |= PATH_OWN_ROOT;
        return false;
    }
    if (dentry == recorder_root_dentry && mount == recorder_root_mount)
        return false;
    if (dentry == PEEK(mount, mount, mnt.mnt_root)) {
        walk->dentry = PEEK(mount, mount, mnt_mountpoint);
        walk->mount = PEEK(mount, mount, mnt_parent);
        return walk->mount != mount;
    }
    kptr name = PEEK(dentry, dentry, d_name.name);
    long copied = bpf_probe_read_kernel_str(cursor(buffer), MAX_NAME, (void *)name);
    if (copied > walk->bytes_left) {
        walk->flags |= PATH_CUT;
        return false;
    }
    if (copied > 1) {
        buffer->head.len += copied;
        walk->bytes_left -= copied;
    }
    walk->dentry = PEEK(dentry, dentry, d_parent);
    if (walk->dentry != dentry)
        return true;
    walk->flags |= PATH_DETACHED;
    return false;
}

/* Takes a batch of steps, and returns false at the end of the path. The verifier follows each
 * iteration of a loop, and two short loops have fewer than one long loop. */
SUBPROGRAM int path_steps(struct cpu_buffer *buffer)
{
#pragma nounroll
    for (int steps = 0; steps < STEPS_PER_CALL; steps++)
        if (!path_step(buffer))
            return false;
    return true;
}

static __always_inline kptr mount_of(kptr path)
{
    return PEEK(path, path, mnt) - OFFSET(mount, mnt);
}

/* Sets the root at which the walk stops, for a task that is outside the recorder's mount
 * namespace. */
static __always_inline void choose_root(struct cpu_buffer *buffer)
{
    kptr task = buffer->path_task ?: bpf_get_current_task();
    buffer->walk.root_mount = buffer->walk.root_dentry = 0;
    if (PEEK(nsproxy, PEEK(task_struct, task, nsproxy), mnt_ns) == recorder_mount_namespace)
        return;
    kptr root = FIELD_AT(fs_struct, PEEK(task_struct, task, fs), root);
    buffer->walk.root_mount = mount_of(root);
    buffer->walk.root_dentry = PEEK(path, root, dentry);
}

/* Writes a path: its components from the last to the first, an empty name, and the PATH_ flags. */
SUBPROGRAM int put_dentry_path(struct cpu_buffer *buffer, kptr mount, kptr dentry)
{
    if (!buffer)
        return 0;
    choose_root(buffer);
    buffer->walk.dentry = dentry;
    buffer->walk.mount = mount;
    buffer->walk.bytes_left = MAX_PATH;
    buffer->walk.flags = 0;
    if (!PEEK(dentry, dentry, d_hash.pprev) && PEEK(dentry, dentry, d_parent) != dentry)
        buffer->walk.flags = PATH_UNLINKED;
    bool has_more = true;
#pragma nounroll
    for (int steps = 0; has_more && steps < MAX_PATH_STEPS; steps += STEPS_PER_CALL)
        has_more = path_steps(buffer);
    put_byte(buffer, 0);
    put_byte(buffer, buffer->walk.flags | (has_more ? PATH_CUT : 0));
    return 0;
}

/* Writes the `struct path` at a kernel address. */
static __always_inline void put_path(struct cpu_buffer *buffer, kptr path)
{
    put_dentry_path(buffer, mount_of(path), PEEK(path, path, dentry));
}

/* Returns the `struct path` of the directory from which a call's path is resolved. */
SUBPROGRAM kptr base_dir(bool is_absolute, int dir_fd)
{
    kptr fs = PEEK(task_struct, bpf_get_current_task(), fs);
    if (is_absolute)
        return FIELD_AT(fs_struct, fs, root);
    if (dir_fd == AT_FDCWD)
        return FIELD_AT(fs_struct, fs, pwd);
    return FIELD_AT(file, current_file(dir_fd), f_path);
}

/* The path in the call's argument `index`, relative to the working directory. */
#define CWD_PATH_ARG(index) ((struct path_arg){args->values[index], AT_FDCWD})
/* The path of an `*at` call, whose directory descriptor is in the argument `index`. */
#define AT_PATH_ARG(index) ((struct path_arg){args->values[index + 1], args->values[index]})

static __always_inline kptr base_dir_of(struct path_arg path)
{
    char first = 0;
    bpf_probe_read_user(&first, 1, (void *)path.text);
    return base_dir(first == '/', path.dir_fd);
}

/* Writes a call's path argument: the path of its base directory, and then its text. */
static __always_inline void put_path_arg(struct cpu_buffer *buffer, struct path_arg path)
{
    put_path(buffer, base_dir_of(path));
    put_user_text(buffer, path.text);
}

static __always_inline void put_empty_path_arg(struct cpu_buffer *buffer)
{
    put_dentry_path(buffer, 0, 0);
    put_byte(buffer, 0);
}
