/* The kernel's types, as far as they are read. CO-RE finds each field's offset at load time. */
#pragma once

#include <linux/bpf.h>
#include <linux/types.h>
#include <stdbool.h>
#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

typedef __u8 u8;
typedef __u16 u16;
typedef __u32 u32;
typedef __u64 u64;
typedef __s64 s64;

/* A kernel address, held as a plain number so that it can be stored, hashed and passed on. */
typedef u64 kptr;

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

typedef struct {
    int counter;
} atomic_t;
typedef struct {
    long counter;
} atomic_long_t;
typedef struct {
    u32 val;
} kuid_t;

struct timespec64 {
    s64 tv_sec;
};
struct pt_regs {
    unsigned long di, si, dx, r10, r8, r9, ip, orig_ax;
};
struct thread_info {
    u32 status;
};
struct task_struct {
    struct thread_info thread_info;
    struct task_struct *group_leader;
    void *mm, *files, *fs, *signal, *cred, *thread_pid;
    int tgid, exit_code;
    u64 start_boottime, self_exec_id;
};
struct upid {
    int nr;
};
struct pid {
    unsigned int level;
    struct upid numbers[1];
};
struct cred {
    kuid_t euid;
};
struct signal_struct {
    atomic_t live;
};
struct mm_struct {
    void *exe_file;
    unsigned long arg_start, arg_end;
};
struct vm_area_struct {
    void *vm_file;
    unsigned long vm_start, vm_end;
};
struct linux_binprm {
    const char *filename, *interp;
};

struct path {
    void *mnt, *dentry;
};
struct fs_struct {
    struct path root, pwd;
};
struct files_struct {
    void *fdt;
};
struct fdtable {
    unsigned int max_fds;
    void *fd;
};
struct file {
    struct path f_path;
    void *f_inode, *private_data;
    unsigned int f_mode;
};
struct rw_semaphore {
    atomic_long_t owner;
};
struct hlist_head {
    void *first;
};
struct hlist_node {
    void *next;
};
struct list_head {
    void *next;
};
struct inode {
    unsigned short i_mode;
    unsigned int i_nlink;
    atomic_t i_count;
    unsigned long i_ino;
    u32 i_generation, i_rdev;
    long long i_size;
    void *i_sb, *i_mapping;
    struct rw_semaphore i_rwsem;
    struct hlist_head i_dentry;
};
struct rb_root {
    void *rb_node;
};
struct rb_root_cached {
    struct rb_root rb_root;
};
struct address_space {
    struct rb_root_cached i_mmap;
    atomic_t i_mmap_writable;
};
struct super_block {
    u32 s_dev;
    unsigned long s_magic;
    void *s_mounts;
};
struct super_block___listed {
    struct list_head s_mounts;
};
struct qstr {
    u64 hash_len;
    const unsigned char *name;
};
struct hlist_bl_node {
    void *pprev;
};
struct dentry {
    struct hlist_bl_node d_hash;
    struct qstr d_name;
    void *d_parent;
    struct hlist_node d_alias;
};
struct dentry___with_union {
    union {
        struct hlist_node d_alias;
    } d_u;
};
struct vfsmount {
    void *mnt_root, *mnt_sb;
};
struct mount {
    void *mnt_parent, *mnt_mountpoint, *mnt_ns, *mnt_next_for_sb;
    struct list_head mnt_instance;
    struct vfsmount mnt;
};

struct socket {
    void *sk;
};
struct in6_addr {
    u8 bytes[16];
};
typedef struct {
    void *net;
} possible_net_t;
struct sock_common {
    u32 skc_daddr;
    u16 skc_dport, skc_family;
    u8 skc_state;
    possible_net_t skc_net;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};
struct sock {
    u16 sk_type, sk_protocol;
};
struct inet_sock {
    u32 inet_saddr;
    u16 inet_sport;
};
struct ns_common {
    unsigned int inum;
};
struct net {
    struct ns_common ns;
};
struct unix_sock {
    void *addr, *peer;
};
struct unix_address {
    int len;
};

#pragma clang attribute pop

#define EINTR 4
#define EFAULT 14
#define EINPROGRESS 115
#define ERESTARTSYS 512
#define MAX_ERRNO 4095

#define S_IFMT 0170000
#define S_IFSOCK 0140000
#define S_IFREG 0100000
#define S_IFBLK 0060000
#define S_IFDIR 0040000
#define S_IFCHR 0020000
#define S_IFIFO 0010000
#define S_IXUGO 0111

#define ANON_INODE_FS_MAGIC 0x09041934
#define FUSE_SUPER_MAGIC 0x65735546
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define PIPEFS_MAGIC 0x50495045
#define SOCKFS_MAGIC 0x534f434b

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_PATH 0x4000
#define FMODE_CREATED 0x100000

#define O_CREAT 0100
#define O_TRUNC 01000
#define O_TMPFILE_BIT 020000000
#define AT_FDCWD -100
#define AT_SYMLINK_NOFOLLOW 0x100
#define AT_REMOVEDIR 0x200
#define AT_SYMLINK_FOLLOW 0x400
#define RENAME_EXCHANGE 2
#define FICLONE 0x40049409
#define FICLONERANGE 0x4020940d

#define MAP_SHARED 0x1
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define MREMAP_DONTUNMAP 4

#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define SOCK_STREAM 1
#define IPPROTO_TCP 6
#define IPPROTO_MPTCP 262
#define TCP_CLOSE 7

#define TS_COMPAT 0x2
