/* From a system call's registers to its name and arguments, the same on every architecture. */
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

enum family {
    CALL_NONE,
    CALL_READ,
    CALL_WRITE,
    CALL_COPY,
    CALL_OPEN,
    CALL_MAKE,
    CALL_CHANGE,
    CALL_BY_NAME,
    CALL_MAP,
    CALL_UNMAP,
    CALL_CONNECT,
    CALL_ACCEPT,
    CALL_PAIR,
    CALL_IPC,
    CALL_REACH,
    CALL_SIGNAL,
    CALL_AIO,
    CALL_EXEC,
    CALL_CONTEXT,
    CALL_ACT,
    CALL_LISTEN,
    /* Its arguments say which other family it is of. */
    CALL_VARIES,
    /* These are what a read, write or copy turns into, on an object that needs other handling. */
    CALL_FETCH,
    CALL_DELIVER,
    CALL_RELAY,
    /* From here on, the exit is of no interest. */
    CALL_RING,
    CALL_MARKER,
    CALL_WAIT,
    CALL_FORK,
};

/* An exec and a signal get theirs only once they happen. */
static const volatile u8 family_classes[32] = {
    [CALL_OPEN] = CLASS_FILE,       [CALL_CHANGE] = CLASS_FILE,       [CALL_BY_NAME] = CLASS_FILE,
    [CALL_CONNECT] = CLASS_NETWORK, [CALL_ACCEPT] = CLASS_NETWORK,    [CALL_LISTEN] = CLASS_NETWORK,
    [CALL_REACH] = CLASS_PTRACE,    [CALL_CONTEXT] = CLASS_PRIVILEGE, [CALL_ACT] = CLASS_KERNEL,
    [CALL_FORK] = CLASS_PROCESS,    [CALL_EXEC] = CLASS_PROCESS,
};
_Static_assert(CALL_FORK < sizeof(family_classes), "each family has a class");

/* The number of a call that an architecture does not have. It is above all others. */
#define NO 511
#pragma clang diagnostic ignored "-Winitializer-overrides"
#define ENTRY(name, family) (CALL_##family << 8 | SYS_##name)

/* Volatile, or the compiler drops the bounds check that the verifier needs. */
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

static const volatile u16 narrow_calls[NO + 1] = {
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

static __always_inline void load_registers(u64 *at, struct pt_regs *regs, bool is_narrow)
{
    at[0] = regs->orig_x0, at[1] = regs->regs[1], at[2] = regs->regs[2];
    at[3] = regs->regs[3], at[4] = regs->regs[4], at[5] = regs->regs[5];
}

#else

#define TS_COMPAT 0x2

/* Also for `int 0x80` in a 64-bit program. */
static __always_inline bool in_32_bit_call(struct task_struct *task)
{
    return task->thread_info.status & TS_COMPAT;
}

#define CALL_NUMBER(regs) ((regs)->orig_ax)
#define USER_IP(regs) ((regs)->ip)

static __always_inline void load_registers(u64 *at, struct pt_regs *regs, bool is_narrow)
{
    at[0] = regs->di, at[1] = regs->si, at[2] = regs->dx;
    at[3] = regs->r10, at[4] = regs->r8, at[5] = regs->r9;
    /* Or the compiler picks between the fields' addresses, which the verifier refuses. */
    asm volatile("" ::: "memory");
    if (is_narrow) {
        at[0] = (u32)regs->bx, at[1] = (u32)regs->cx, at[2] = (u32)regs->dx;
        at[3] = (u32)regs->si, at[4] = (u32)regs->di, at[5] = (u32)regs->bp;
    }
}

#endif

/* The family above eight bits of name. The kernel ignores the upper half of a call's number. */
static __always_inline u32 entry_of(struct task_struct *task, u64 number)
{
    number = (u32)number;
    barrier_var(number);
    if (number >= NO)
        return 0;
    return in_32_bit_call(task) ? narrow_calls[number] : native_calls[number];
}

static __always_inline void load_args(struct args *args, struct task_struct *task,
                                      struct pt_regs *regs, u32 entry)
{
    args->number = entry & 0xff;
    args->is_narrow = in_32_bit_call(task);
    load_registers(args->at, regs, args->is_narrow);
}

/* The field at `index`, of a structure in the caller's memory whose fields are as wide as pointers.
 */
static __always_inline u64 user_field(const struct args *args, u64 base, u64 index)
{
    return args->is_narrow ? user_u32(base + index * 4) : user_u64(base + index * 8);
}
