/* Flows from one process directly into another: signals, ptrace, process_vm_readv and
 * process_vm_writev, and the memory that a child of vfork shares with its parent. */
#pragma once

#include "indirect.h"

/* The low bits of an XArray entry that points to another node. An XArray is the radix tree in which
 * a namespace keeps its pids. */
#define XARRAY_NODE 2
/* Each level covers six bits, and a pid has 22. */
#define MAX_XARRAY_LEVELS 4

/* Returns the task that has this pid in the caller's namespace, or 0. */
SUBPROGRAM kptr find_task(u32 number)
{
    kptr own_pid = PEEK(task_struct, bpf_get_current_task(), thread_pid);
    kptr pid_ns = PEEK(upid, upid_at(own_pid, PEEK(pid, own_pid, level)), ns);
    kptr entry = PEEK(pid_namespace, pid_ns, idr.idr_rt.xa_head);
    for (int level = 0; level < MAX_XARRAY_LEVELS && (entry & 3) == XARRAY_NODE; level++) {
        kptr node = entry - XARRAY_NODE;
        u64 slot = number >> PEEK(xa_node, node, shift) & 63;
        entry = peek_u64(FIELD_AT(xa_node, node, slots) + slot * sizeof(kptr));
    }
    return task_of_pid(entry);
}

/* The ptrace requests that read from the tracee, as bit sets. The first has PEEKTEXT, PEEKDATA,
 * PEEKUSR, GETREGS, GETFPREGS, GETFPXREGS and GET_THREAD_AREA. The second counts from 0x4200, and
 * has GETEVENTMSG, GETSIGINFO, GETREGSET, PEEKSIGINFO, GETSIGMASK, the queries up to 0x420f, and
 * 0x4211. */
#define PTRACE_READS (1 << 1 | 1 << 2 | 1 << 3 | 1 << 12 | 1 << 14 | 1 << 18 | 1 << 25)
#define PTRACE_NEWER_READS (1 << 1 | 1 << 2 | 1 << 4 | 3 << 9 | 15 << 12 | 1 << 17)

static __always_inline bool is_ptrace_read(u64 request)
{
    u32 reads = request < 32 ? PTRACE_READS : request - 0x4200 < 32 ? PTRACE_NEWER_READS : 0;
    return reads >> (request & 31) & 1;
}

/* Whether a ptrace request passes no data. Those are TRACEME, and without a signal CONT,
 * SINGLESTEP, SYSCALL and LISTEN. */
static __always_inline bool is_dataless_ptrace(u64 request, u64 data)
{
    return !request ||
           (!data && (request == 7 || request == 9 || request == 24 || request == 0x4208));
}

static __always_inline void enter_process_access(struct thread *thread, const struct args *args)
{
    u32 pid = args->number == SYS_PTRACE ? args->values[1] : args->values[0];
    if (args->number == SYS_PTRACE && is_dataless_ptrace(args->values[0], args->values[3]))
        return;
    if (identify_process(&thread->call.object, find_task(pid)))
        enter_indirect_write(thread, FAMILY_PROCESS_ACCESS);
}

static __always_inline void exit_process_access(struct thread *thread, struct process *process,
                                                const struct args *args)
{
    bool is_ptrace = args->number == SYS_PTRACE;
    if (is_ptrace ? is_ptrace_read(args->values[0]) : args->number == SYS_PROCESS_VM_READV)
        record_input(thread, process);
    else
        record_output(thread, process, is_ptrace ? FACT_PTRACE : FACT_WRITE);
}

static __always_inline u32 requested_signal(const struct args *args)
{
    bool names_thread = args->number == SYS_TGKILL || args->number == SYS_RT_TGSIGQUEUEINFO;
    return names_thread ? args->values[2] : args->values[1];
}

/* Fires once for each receiver of a signal, before that can act on it. An interrupt can also send
 * signals during the call, so only the signal that the call asked for is recorded. The tracepoint's
 * first argument is the signal, and its third the receiving task. */
SEC("tp_btf/signal_generate")
int on_signal(u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_of(task);
    if (!thread || thread->call.family != FAMILY_SIGNAL ||
        (u32)context[0] != requested_signal(&thread->args) ||
        !identify_process(&thread->call.object, address_of((void *)context[2])))
        return 0;
    thread->call.start_ns = read_clock(thread);
    thread->share.class = CLASS_SIGNAL;
    record_output(thread, process_of(task, thread), FACT_SIGNAL);
    return 0;
}

/* Records a flow from a child of vfork to its parent. The child is about to hand the memory back,
 * with whatever it has read into it. */
SUBPROGRAM int record_flow_to_vfork_parent(struct thread *thread, struct process *process)
{
    if (!thread || !process || !process->vfork_parent || !process->has_input)
        return 0;
    thread->call.object = (struct object){process->vfork_parent};
    thread->call.start_ns = thread->last_ns;
    return record_output(thread, process, FACT_WRITE);
}
