/* The collector: hands each system call in scope to the handler of its family. */

#include "by_name.h"
#include "copy.h"
#include "process.h"
#include "socket.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

SEC("tp_btf/sys_enter")
int on_sys_enter(u64 *context)
{
    struct pt_regs *regs = (void *)context[0];
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_of(task);
    if (!thread || thread->role != ROLE_RECORDED)
        return 0;
    struct counters *mine = own_counters();
    if (mine)
        mine->syscalls++;
    enum family family = family_of(context[1]);
    if (!family || in_32_bit_call(task))
        return 0;
    thread->call.family = CALL_NONE;
    struct process *process = process_of(task, thread);
    if (!process)
        return 0;
    if (family == CALL_READ) {
        enter_read(thread, process, regs->di);
        return 0;
    }
    if (family == CALL_WAIT) {
        if (thread->guesses_units)
            guess_at_wait(thread, process);
        return 0;
    }
    if (family == CALL_WRITE) {
        kptr file = file_at(regs->di);
        if (!enter_write(thread, process, file))
            enter_connect(thread, file);
        return 0;
    }

    struct args args;
    load_args(&args, regs);
    if (family == CALL_COPY)
        enter_copy(thread, process, &args);
    else if (family == CALL_CHANGE)
        enter_change(thread, args.at[0]);
    else if (family == CALL_BY_NAME)
        enter_by_name(thread);
    else if (family == CALL_MAP)
        enter_map(thread, &args);
    else if (family == CALL_UNMAP)
        enter_unmap(thread, args.at[0]);
    else if (family == CALL_CONNECT)
        enter_connect(thread, file_at(args.at[0]));
    else if (family == CALL_FORK)
        clock(thread);
    else if (family == CALL_MARKER)
        take_marker(thread, process, &args);
    else
        thread->call.family = family;
    return 0;
}

SEC("tp_btf/sys_exit")
int on_sys_exit(u64 *context)
{
    struct pt_regs *regs = (void *)context[0];
    long result = context[1];
    enum family expected = family_of(regs->orig_ax);
    if (!expected || expected >= CALL_MARKER)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = thread_of(task);
    if (!thread)
        return 0;
    enum family family = thread->call.family;
    struct process *process = process_of(task, thread);
    if (!family || !process)
        return 0;
    thread->call.family = CALL_NONE;
    if (family == CALL_READ) {
        exit_read(thread, process, result);
        return 0;
    }
    if (family == CALL_WRITE) {
        exit_write(thread, process, result);
        return 0;
    }

    struct args args;
    load_args(&args, regs);
    if (family == CALL_COPY)
        exit_copy(thread, process,
                  args.number == SYS_IOCTL ? !result : may_have_moved_data(result));
    else if (family == CALL_OPEN)
        exit_open(thread, process, &args, result);
    else if (family == CALL_CHANGE)
        exit_change(thread, process, &args, result);
    else if (family == CALL_CONNECT)
        exit_connect(thread, process, result);
    else if (family == CALL_ACCEPT)
        exit_accept(thread, process, result);
    else if (family == CALL_PAIR)
        exit_pair(thread, process, &args, result);
    else if (is_error(result))
        return 0;
    else if (family == CALL_BY_NAME)
        exit_by_name(thread, process, &args);
    else if (family == CALL_MAP)
        exit_map(thread, process, &args, result);
    else if (family == CALL_UNMAP)
        exit_unmap(thread, process, &args, result);
    return 0;
}
