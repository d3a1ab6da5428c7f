/* Reading kernel memory, and all else that differs between kernels. */
#pragma once

#include "kernel.h"

/* Set by the loader from what it finds in the kernel's BTF. */
const volatile bool has_casts;
const volatile bool has_find_vma;
const volatile bool has_witnesses;

extern void *bpf_rdonly_cast(const void *address, u32 type) __ksym __weak;

/* A cast turns the read into one guarded load, where a helper call costs ten times that. Any
 * struct that starts with an integer will do as its type. A bad address reads as 0 either way. */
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

#define OFFSET(type, field) bpf_core_field_offset(((struct type *)0)->field)
#define FIELD_AT(type, base, field) ((kptr)(base) + OFFSET(type, field))
#define FIELD_SIZE(type, field) sizeof(((struct type *)0)->field)

#define PEEK(type, base, field)                                                                    \
    (FIELD_SIZE(type, field) == 8   ? peek_u64(FIELD_AT(type, base, field))                        \
     : FIELD_SIZE(type, field) == 4 ? peek_u32(FIELD_AT(type, base, field))                        \
     : FIELD_SIZE(type, field) == 2 ? peek_u16(FIELD_AT(type, base, field))                        \
                                    : peek_u8(FIELD_AT(type, base, field)))

/* Verified once however often it is called. Its pointer arguments may be null to the verifier,
 * hence the checks that open each such function. */
#define SUBPROGRAM __noinline

static __always_inline bool is_error(long result)
{
    return (unsigned long)result >= (unsigned long)-MAX_ERRNO;
}

static __always_inline u64 user_u64(u64 address)
{
    u64 value = 0;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

#define EXISTS(type, field) bpf_core_field_exists(((struct type *)0)->field)

/* The name that an inode was given last, or 0. */
static __always_inline kptr newest_dentry(kptr inode)
{
    kptr alias = PEEK(inode, inode, i_dentry.first);
    if (!alias)
        return 0;
    return alias - (EXISTS(dentry, d_alias) ? OFFSET(dentry, d_alias)
                                            : OFFSET(dentry___with_union, d_u.d_alias));
}

/* The mount of a filesystem that comes after `mount`, or its first; 0 at the end. */
static __always_inline kptr next_mount(kptr filesystem, kptr mount)
{
    if (EXISTS(mount, mnt_next_for_sb))
        return mount ? PEEK(mount, mount, mnt_next_for_sb)
                     : PEEK(super_block, filesystem, s_mounts);
    kptr head = FIELD_AT(super_block___listed, filesystem, s_mounts);
    kptr next = peek_u64(mount ? FIELD_AT(mount, mount, mnt_instance) : head);
    return next == head ? 0 : next - OFFSET(mount, mnt_instance);
}

struct file_mapping {
    kptr file;
    u64 start, end;
};

static long note_mapping(struct task_struct *task, struct vm_area_struct *vma,
                         struct file_mapping *found)
{
    found->file = PEEK(vm_area_struct, vma, vm_file);
    found->start = PEEK(vm_area_struct, vma, vm_start);
    found->end = PEEK(vm_area_struct, vma, vm_end);
    return 0;
}

/* False if the kernel cannot tell now. An anonymous mapping has no file. */
static __always_inline bool find_mapping(u64 address, struct file_mapping *found)
{
    return has_find_vma &&
           !bpf_find_vma(bpf_get_current_task_btf(), address, note_mapping, found, 0);
}
