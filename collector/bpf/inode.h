/* The identity of an inode, through overlays and across snapshots. */
#pragma once

#include "thread.h"

static __always_inline u64 filesystem_magic(kptr inode)
{
    return PEEK(super_block, PEEK(inode, inode, i_sb), s_magic);
}

static __always_inline u32 type_of(kptr inode)
{
    return PEEK(inode, inode, i_mode) & S_IFMT;
}

/* The generation tells apart the files that have had one inode number. */
static __always_inline u64 inode_key(enum kind kind, kptr inode, u64 variant)
{
    u64 device = PEEK(super_block, PEEK(inode, inode, i_sb), s_dev);
    return make_key(kind, device << 32 | PEEK(inode, inode, i_generation),
                    PEEK(inode, inode, i_ino), variant);
}

/* A Btrfs snapshot keeps its files' numbers and generations. */
static __always_inline u64 subvolume_of(kptr inode)
{
    if (!EXISTS(btrfs_inode, root))
        return 0;
    kptr root = PEEK(btrfs_inode, inode - OFFSET(btrfs_inode, vfs_inode), root);
    return PEEK(btrfs_root, root, root_key.objectid);
}

/* Whether other files may have its key, which then must not start a new life. */
static __always_inline bool may_share_key(kptr inode)
{
    return !EXISTS(btrfs_inode, root) && filesystem_magic(inode) == BTRFS_SUPER_MAGIC;
}

/* Of a regular file that is not an overlay's. */
static __always_inline u64 file_key(kptr inode)
{
    bool has_subvolumes = filesystem_magic(inode) == BTRFS_SUPER_MAGIC;
    return inode_key(KIND_FILE, inode, has_subvolumes ? subvolume_of(inode) : 0);
}

/* Overlayfs may be a module that loads after us, so its types cannot be asked for. In every version
 * its inode is followed by the upper dentry, and then by something that leads to the lower file. */
static __always_inline kptr overlay_field(kptr inode, u32 index)
{
    return peek_u64(inode + bpf_core_type_size(struct inode) + index * sizeof(kptr));
}

static __always_inline bool is_regular_inode(kptr inode)
{
    return inode && type_of(inode) == S_IFREG &&
           PEEK(address_space, PEEK(inode, inode, i_mapping), host) == inode;
}

/* The file in a lower layer behind an overlay's inode, or 0. */
SUBPROGRAM kptr lower_inode(kptr inode)
{
    kptr next = overlay_field(inode, 1);
    /* Until 5.18 that is the inode, and until 6.4 a layer and a dentry. */
    if (is_regular_inode(next))
        return next;
    kptr lower = PEEK(dentry, overlay_field(inode, 2), d_inode);
    if (is_regular_inode(lower))
        return lower;
    /* Since then it points to a count and such pairs. */
    lower = peek_u32(next) ? PEEK(dentry, peek_u64(next + 2 * sizeof(kptr)), d_inode) : 0;
    return is_regular_inode(lower) ? lower : 0;
}

static __always_inline kptr upper_inode(kptr inode)
{
    return PEEK(dentry, overlay_field(inode, 0), d_inode);
}

/* The inode that holds a regular file's data now. The kernel stacks at most two overlays. */
static __always_inline kptr real_inode(kptr inode)
{
    for (int depth = 0; depth < 2 && filesystem_magic(inode) == OVERLAYFS_SUPER_MAGIC; depth++)
        inode = upper_inode(inode) ?: lower_inode(inode) ?: inode;
    return inode;
}

/* Differs for each content that a file has had. */
static __always_inline u64 content_stamp(kptr inode)
{
    return mix(mix(0, changed_ns(inode)), PEEK(inode, inode, i_size));
}
