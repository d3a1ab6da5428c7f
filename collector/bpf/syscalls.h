/* Turns a system call's registers into its name, family and arguments, in a form that is the same
 * on every architecture. The tables are built from `calls.h`. */
#pragma once

#include "thread.h"

enum syscall {
    SYS_NONE,
#define CALL(name, family, x86_64, i386, arm64) SYS_##name,
#define ALSO(name, family, i386)
#include "calls.h"
#undef CALL
#undef ALSO
};

/* The calls of one family share their handlers. */
enum family {
    FAMILY_NONE,
    FAMILY_READ,
    FAMILY_WRITE,
    FAMILY_COPY,
    FAMILY_OPEN,
    FAMILY_NEW_OBJECT,
    FAMILY_CHANGE,
    FAMILY_BY_NAME,
    FAMILY_MAP,
    FAMILY_UNMAP,
    FAMILY_CONNECT,
    FAMILY_ACCEPT,
    FAMILY_SOCKETPAIR,
    FAMILY_IPC,
    FAMILY_PROCESS_ACCESS,
    FAMILY_SIGNAL,
    FAMILY_AIO,
    FAMILY_EXEC,
    FAMILY_CONTEXT,
    FAMILY_ACTION,
    FAMILY_LISTEN,
    /* The call's arguments say which other family it belongs to; see `multiplexed.h`. */
    FAMILY_MULTIPLEXED,
    /* A read, write or copy turns into one of these three if its object needs other handling; see
     * `indirect.h`. */
    FAMILY_INDIRECT_READ,
    FAMILY_INDIRECT_WRITE,
    FAMILY_INDIRECT_COPY,
    /* The exits of the families from here on need no handling. */
    FAMILY_URING,
    FAMILY_MARKER,
    FAMILY_WAIT,
    FAMILY_FORK,
};

/* The class of each family's events. An exec and a signal get CLASS_EXEC and CLASS_SIGNAL only once
 * they happen. */
static const volatile u8 family_classes[32] = {
    [FAMILY_OPEN] = CLASS_FILE,
    [FAMILY_CHANGE] = CLASS_FILE,
    [FAMILY_BY_NAME] = CLASS_FILE,
    [FAMILY_CONNECT] = CLASS_NETWORK,
    [FAMILY_ACCEPT] = CLASS_NETWORK,
    [FAMILY_LISTEN] = CLASS_NETWORK,
    [FAMILY_PROCESS_ACCESS] = CLASS_PTRACE,
    [FAMILY_CONTEXT] = CLASS_PRIVILEGE,
    [FAMILY_ACTION] = CLASS_KERNEL,
    [FAMILY_FORK] = CLASS_PROCESS,
    [FAMILY_EXEC] = CLASS_PROCESS,
};
_Static_assert(FAMILY_FORK < sizeof(family_classes), "each family has a class");

/* The number of a call that an architecture does not have. It is above all real numbers. */
#define NO 511
#pragma clang diagnostic ignored "-Winitializer-overrides"
/* An entry of the call tables: the family, above eight bits of `enum syscall`. */
#define ENTRY(name, family) (FAMILY_##family << 8 | SYS_##name)

/* The tables are indexed by the architecture's call number. They are volatile, or the compiler
 * would drop the bounds check that the verifier needs. */
static const volatile u16 native_calls[NO + 1] = {
#ifdef __TARGET_ARCH_arm64
#define CALL(name, family, x86_64, i386, arm64) [arm64] = ENTRY(name, family),
#else
#define CALL(name, family, x86_64, i386, arm64) [x86_64] = ENTRY(name, family),
#endif
#define ALSO(name, family, i386)
#include "calls.h"
#undef CALL
#undef ALSO
};

static const volatile u16 compat_calls[NO + 1] = {
#ifndef __TARGET_ARCH_arm64
#define CALL(name, family, x86_64, i386, arm64) [i386] = ENTRY(name, family),
#define ALSO(name, family, i386) [i386] = ENTRY(name, family),
#include "calls.h"
#undef CALL
#undef ALSO
#endif
};

#ifdef __TARGET_ARCH_arm64

#define TIF_32BIT 22

static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.flags >> TIF_32BIT & 1;
}

#define CALL_NUMBER(regs) ((regs)->syscallno)
#define USER_IP(regs) ((regs)->pc)

static __always_inline void load_registers(u64 *values, struct pt_regs *regs, bool is_32_bit)
{
    values[0] = regs->orig_x0;
    values[1] = regs->regs[1];
    values[2] = regs->regs[2];
    values[3] = regs->regs[3];
    values[4] = regs->regs[4];
    values[5] = regs->regs[5];
}

#else

/* The thread is in a 32-bit call. That is also so for `int 0x80` in a 64-bit program. */
#define TS_COMPAT 0x2

static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

#define CALL_NUMBER(regs) ((regs)->orig_ax)
#define USER_IP(regs) ((regs)->ip)

static __always_inline void load_registers(u64 *values, struct pt_regs *regs, bool is_32_bit)
{
    values[0] = regs->di;
    values[1] = regs->si;
    values[2] = regs->dx;
    values[3] = regs->r10;
    values[4] = regs->r8;
    values[5] = regs->r9;
    /* Without this barrier, the compiler selects between the fields' addresses, which the verifier
     * refuses. */
    asm volatile("" ::: "memory");
    if (is_32_bit) {
        values[0] = (u32)regs->bx;
        values[1] = (u32)regs->cx;
        values[2] = (u32)regs->dx;
        values[3] = (u32)regs->si;
        values[4] = (u32)regs->di;
        values[5] = (u32)regs->bp;
    }
}

#endif

/* Returns the table entry for a call number, or 0 if the call is not recorded. The kernel ignores
 * the upper half of the number. */
static __always_inline u32 lookup_syscall(struct task_struct *task, u64 number)
{
    number = (u32)number;
    barrier_var(number);
    if (number >= NO)
        return 0;
    return in_32_bit_call(task) ? compat_calls[number] : native_calls[number];
}

static __always_inline void load_args(struct args *args, struct task_struct *task,
                                      struct pt_regs *regs, u32 entry)
{
    args->number = entry & 0xff;
    args->is_32_bit = in_32_bit_call(task);
    load_registers(args->values, regs, args->is_32_bit);
}

/* Reads the field at `index` of a structure in the caller's memory whose fields are as wide as
 * pointers. */
static __always_inline u64 user_field(const struct args *args, u64 base, u64 index)
{
    return args->is_32_bit ? user_u32(base + index * 4) : user_u64(base + index * 8);
}
