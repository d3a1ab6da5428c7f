/* One process reaching into another: signals, ptrace and its memory. */
#pragma once

#include "indirect.h"

#define XARRAY_NODE 2
/* Of six bits each; a pid has 22. */
#define MAX_XARRAY_LEVELS 4

/* The task that has this pid in the caller's namespace, or 0. */
SUBPROGRAM kptr find_task(u32 number)
{
    kptr own = PEEK(task_struct, bpf_get_current_task(), thread_pid);
    kptr space = PEEK(upid, upid_at(own, PEEK(pid, own, level)), ns);
    kptr entry = PEEK(pid_namespace, space, idr.idr_rt.xa_head);
    for (int level = 0; level < MAX_XARRAY_LEVELS && (entry & 3) == XARRAY_NODE; level++) {
        kptr node = entry - XARRAY_NODE;
        u64 slot = number >> PEEK(xa_node, node, shift) & 63;
        entry = peek_u64(FIELD_AT(xa_node, node, slots) + slot * sizeof(kptr));
    }
    return task_with(entry);
}

/* PEEKTEXT, PEEKDATA, PEEKUSR, GETREGS, GETFPREGS, GETFPXREGS and GET_THREAD_AREA, then from
 * 0x4200: GETEVENTMSG, GETSIGINFO, GETREGSET, PEEKSIGINFO, GETSIGMASK and the queries up to 0x420f,
 * and 0x4211. */
#define PTRACE_READS (1 << 1 | 1 << 2 | 1 << 3 | 1 << 12 | 1 << 14 | 1 << 18 | 1 << 25)
#define PTRACE_NEWER_READS (1 << 1 | 1 << 2 | 1 << 4 | 3 << 9 | 15 << 12 | 1 << 17)

static __always_inline bool is_ptrace_read(u64 request)
{
    u32 reads = request < 32 ? PTRACE_READS : request - 0x4200 < 32 ? PTRACE_NEWER_READS : 0;
    return reads >> (request & 31) & 1;
}

/* TRACEME, then CONT, SINGLESTEP, SYSCALL and LISTEN with no signal: these hand nothing over. */
static __always_inline bool is_empty_request(u64 request, u64 data)
{
    return !request ||
           (!data && (request == 7 || request == 9 || request == 24 || request == 0x4208));
}

static __always_inline void enter_reach(struct thread *thread, const struct args *args)
{
    u32 pid = args->number == SYS_PTRACE ? args->at[1] : args->at[0];
    if (args->number == SYS_PTRACE && is_empty_request(args->at[0], args->at[3]))
        return;
    if (identify_process(&thread->call.object, find_task(pid)))
        enter_delivery(thread, CALL_REACH);
}

static __always_inline void exit_reach(struct thread *thread, struct process *process,
                                       const struct args *args)
{
    bool is_ptrace = args->number == SYS_PTRACE;
    if (is_ptrace ? is_ptrace_read(args->at[0]) : args->number == SYS_PROCESS_VM_READV)
        take_input(thread, process);
    else
        take_output(thread, process, is_ptrace ? TOPIC_PTRACE : TOPIC_WRITE);
}

static __always_inline u32 requested_signal(const struct args *args)
{
    bool names_thread = args->number == SYS_TGKILL || args->number == SYS_RT_TGSIGQUEUEINFO;
    return names_thread ? args->at[2] : args->at[1];
}

/* Fires once for each receiver, before that can act. An interrupt can send signals in mid-call too.
 */
SEC("tp_btf/signal_generate")
int on_signal(u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_of(task);
    if (!thread || thread->call.family != CALL_SIGNAL ||
        (u32)context[0] != requested_signal(&thread->args) ||
        !identify_process(&thread->call.object, address_of((void *)context[2])))
        return 0;
    thread->call.start_ns = clock(thread);
    thread->share.class = CLASS_SIGNAL;
    take_output(thread, process_of(task, thread), TOPIC_SIGNAL);
    return 0;
}

/* A child of vfork is about to hand the memory back, with whatever it has read into it. */
SUBPROGRAM int repay_lender(struct thread *thread, struct process *process)
{
    if (!thread || !process || !process->lender || !process->has_input)
        return 0;
    thread->call.object = (struct object){process->lender};
    thread->call.start_ns = thread->last_ns;
    return take_output(thread, process, TOPIC_WRITE);
}
