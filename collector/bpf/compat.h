/* Helpers that read kernel and user memory, and that hide the differences between kernel
 * versions.
 *
 * A `kptr` is a kernel address held as a plain number. A type such as `inode___private` is another
 * kernel version's layout of the same struct (`kernel.h`). */
#pragma once

#include "kernel.h"

/* The features of the running kernel. The recorder sets them from the kernel's BTF. */
const volatile bool has_casts;
const volatile bool has_find_vma;
const volatile bool has_ctime_tracepoints;
const volatile bool has_io_uring;

extern void *bpf_rdonly_cast(const void *address, u32 type) __ksym __weak;

/* Defines `peek_<type>`, which reads an integer at a kernel address. With `bpf_rdonly_cast` that is
 * one guarded load, where a helper call costs ten times as much. Any struct that starts with an
 * integer will do as the cast's type. A bad address reads as 0 either way. */
#define DEFINE_PEEK(type)                                                                          \
    static __always_inline type peek_##type(kptr address)                                          \
    {                                                                                              \
        type value = 0;                                                                            \
        if (has_casts)                                                                             \
            return *(volatile type *)bpf_rdonly_cast((void *)address,                              \
                                                     bpf_core_type_id_kernel(struct timespec64));  \
        bpf_probe_read_kernel(&value, sizeof(value), (void *)address);                             \
        return value;                                                                              \
    }
DEFINE_PEEK(u8)
DEFINE_PEEK(u16)
DEFINE_PEEK(u32)
DEFINE_PEEK(u64)

/* The offset of a field in the running kernel, its address in the struct at `base`, and its
 * size. */
#define OFFSET(type, field) bpf_core_field_offset(((struct type *)0)->field)
#define FIELD_AT(type, base, field) ((kptr)(base) + OFFSET(type, field))
#define FIELD_SIZE(type, field) sizeof(((struct type *)0)->field)

/* Reads an integer or pointer field of the kernel struct at the address `base`, as a u64. */
#define PEEK(type, base, field)                                                                    \
    (FIELD_SIZE(type, field) == 8   ? peek_u64(FIELD_AT(type, base, field))                        \
     : FIELD_SIZE(type, field) == 4 ? peek_u32(FIELD_AT(type, base, field))                        \
     : FIELD_SIZE(type, field) == 2 ? peek_u16(FIELD_AT(type, base, field))                        \
                                    : peek_u8(FIELD_AT(type, base, field)))

/* Marks a global function, which is verified once however often it is called. The verifier assumes
 * that its pointer arguments may be null, hence the checks that open each such function. It must
 * return a scalar, so one that has no result returns 0. */
#define SUBPROGRAM __noinline

/* Whether a call's result, or a kernel pointer, is a negative errno. */
static __always_inline bool is_error(long result)
{
    return (unsigned long)result >= (unsigned long)-MAX_ERRNO;
}

/* Reads the caller's memory. A bad address reads as 0. */
static __always_inline u64 user_u64(u64 address)
{
    u64 value = 0;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline u32 user_u32(u64 address)
{
    u32 value = 0;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

/* Turns a typed pointer into a plain address, which the verifier does not let a cast do. */
static __always_inline kptr address_of(const void *pointer)
{
    kptr address = 0;
    bpf_probe_read_kernel(&address, sizeof(address), &pointer);
    return address;
}

/* Whether the running kernel's struct has the field. */
#define EXISTS(type, field) bpf_core_field_exists(((struct type *)0)->field)

/* Returns an inode's ctime. From Linux 6.13 on, the top bit of the nanoseconds is a flag. */
static __always_inline u64 ctime_ns(kptr inode)
{
    if (EXISTS(inode, i_ctime_sec))
        return PEEK(inode, inode, i_ctime_sec) * 1000000000 +
               (PEEK(inode, inode, i_ctime_nsec) & 0x7fffffff);
    kptr time = EXISTS(inode___private, __i_ctime) ? FIELD_AT(inode___private, inode, __i_ctime)
                                                   : FIELD_AT(inode___public, inode, i_ctime);
    return PEEK(timespec64, time, tv_sec) * 1000000000 + PEEK(timespec64, time, tv_nsec);
}

/* Returns the `struct path` by which a file was opened. From Linux 6.7 on, a mapping of a file in
 * an overlay holds the underlying layer's file, which is on a mount internal to the kernel. The
 * path that the process used is then stored beside that file. */
static __always_inline kptr opened_path(kptr file)
{
    kptr mount = PEEK(file, file, f_path.mnt) - OFFSET(mount, mnt);
    kptr dentry = PEEK(file, file, f_path.dentry);
    if (EXISTS(backing_file, user_path) && is_error(PEEK(mount, mount, mnt_ns)) &&
        PEEK(dentry, dentry, d_parent) != dentry &&
        PEEK(super_block, PEEK(mount, mount, mnt.mnt_sb), s_magic) != MQUEUE_MAGIC)
        return FIELD_AT(backing_file, file, user_path);
    return FIELD_AT(file, file, f_path);
}

/* Returns the dentry of the name that an inode was given last, or 0. */
static __always_inline kptr newest_dentry(kptr inode)
{
    kptr alias = PEEK(inode, inode, i_dentry.first);
    if (!alias)
        return 0;
    return alias - (EXISTS(dentry, d_alias) ? OFFSET(dentry, d_alias)
                                            : OFFSET(dentry___with_union, d_u.d_alias));
}

/* Iterates over the mounts of a superblock: returns the one after `mount`, the first if `mount` is
 * 0, and 0 at the end. */
SUBPROGRAM kptr next_mount(kptr filesystem, kptr mount)
{
    if (EXISTS(mount, mnt_next_for_sb))
        return mount ? PEEK(mount, mount, mnt_next_for_sb)
                     : PEEK(super_block, filesystem, s_mounts);
    kptr head = FIELD_AT(super_block___listed, filesystem, s_mounts);
    kptr next = peek_u64(mount ? FIELD_AT(mount, mount, mnt_instance) : head);
    return next == head ? 0 : next - OFFSET(mount, mnt_instance);
}

/* One memory mapping of a process. `file` is 0 if the mapping is anonymous. */
struct file_mapping {
    kptr file;
    u64 start;
    u64 end;
};

/* The callback of `bpf_find_vma`. */
static long read_vma(struct task_struct *task, struct vm_area_struct *vma,
                     struct file_mapping *found)
{
    found->file = PEEK(vm_area_struct, vma, vm_file);
    found->start = PEEK(vm_area_struct, vma, vm_start);
    found->end = PEEK(vm_area_struct, vma, vm_end);
    return 0;
}

/* Finds the calling process's mapping at an address. Returns false if the kernel cannot tell
 * now. */
static __always_inline bool find_mapping(u64 address, struct file_mapping *found)
{
    return has_find_vma && !bpf_find_vma(bpf_get_current_task_btf(), address, read_vma, found, 0);
}
