/* Which file a call that goes by name has changed. Each such call updates the file's ctime, and
 * kernels from 6.13 trace that: the inode seen there is a witness. */
#pragma once

#include "syscalls.h"
#include "describe.h"

SUBPROGRAM u64 witness_key(kptr inode)
{
    u32 type = type_of(inode);
    if (type == S_IFREG)
        return file_key(real_inode(inode));
    if (type == S_IFIFO)
        return inode_key(KIND_PIPE, inode, 0);
    return type == S_IFCHR || type == S_IFBLK ? device_node_key(inode)
                                              : inode_key(KIND_FILE, inode, 0);
}

SUBPROGRAM int take_witness(struct call *call, kptr inode)
{
    if (!call)
        return 0;
    kptr filesystem = PEEK(inode, inode, i_sb);
    if (!call->overlaid && filesystem_magic(inode) == OVERLAYFS_SUPER_MAGIC &&
        type_of(inode) == S_IFREG)
        call->overlaid = inode;
    /* The call holds the lock of each file that it changes. Other inodes get a ctime when the
     * lookup loads them. The low bits of the owner are flags. */
    if ((PEEK(inode, inode, i_rwsem.owner.counter) & ~7ULL) != bpf_get_current_task())
        return 0;
    /* A stacked filesystem updates its own inodes, which descriptors lead to, last. */
    if (filesystem != call->witnessed_filesystem) {
        call->witnessed_filesystem = filesystem;
        call->witnesses[0].key = call->witnesses[1].key = 0;
    }
    if (type_of(inode) == S_IFDIR) {
        call->saw_folder = true;
        return 0;
    }
    struct witness witness = {witness_key(inode), inode};
    struct state *state = state_of(witness.key);
    if (state)
        raise_object(state, real_inode(inode));
    if (!call->witnesses[0].key || call->witnesses[0].key == witness.key)
        call->witnesses[0] = witness;
    else
        call->witnesses[1] = witness;
    return 0;
}

static __always_inline int on_ctime(void *inode)
{
    struct thread *thread = thread_of(bpf_get_current_task_btf());
    if (!thread || thread->call.family != CALL_BY_NAME)
        return 0;
    take_witness(&thread->call, address_of(inode));
    return 0;
}

SEC("tp_btf/inode_set_ctime_to_ts")
int on_ctime_set(u64 *context)
{
    return on_ctime((void *)context[0]);
}

SEC("tp_btf/ctime_ns_xchg")
int on_ctime_swapped(u64 *context)
{
    return on_ctime((void *)context[0]);
}

SEC("tp_btf/ctime_xchg_skip")
int on_ctime_kept(u64 *context)
{
    return on_ctime((void *)context[0]);
}

#define MAX_MOUNTS_TRIED 32

/* A mount of the filesystem: `near` itself, or one in the same namespace. 0 if none is found. */
SUBPROGRAM kptr mount_near(kptr filesystem, kptr near)
{
    if (PEEK(mount, near, mnt.mnt_sb) == filesystem)
        return near;
    kptr mount = 0;
    for (int tried = 0; tried < MAX_MOUNTS_TRIED && (mount = next_mount(filesystem, mount));
         tried++)
        if (PEEK(mount, mount, mnt_ns) == PEEK(mount, near, mnt_ns))
            return mount;
    return 0;
}

/* Writes a witness, and what has become of it: its inode may be freed or reused. With `near`, the
 * mount from which it was given a new name, also that name without the caller's symlinks. */
SUBPROGRAM int put_witness(struct lane *lane, u64 key, kptr inode, kptr near)
{
    if (!lane || !key)
        return 0;
    bool is_linked = PEEK(inode, inode, i_nlink) && witness_key(inode) == key;
    kptr dentry = is_linked && near ? newest_dentry(inode) : 0;
    kptr mount = dentry ? mount_near(PEEK(inode, inode, i_sb), near) : 0;
    put_word(lane, key);
    put_byte(lane, mount ? WITNESS_WITH_PATH : is_linked);
    if (mount)
        put_walk(lane, mount, dentry);
    return 0;
}

/* The inode may have been freed or reused. */
static __always_inline void put_witnessed_copy_up(struct lane *lane, const struct witness *witness,
                                                  kptr inode, u64 time_ns)
{
    if (witness->key && inode && witness_key(inode) == witness->key)
        put_copy_up(lane, witness->key, inode, time_ns);
}
