/* The life of the processes in scope. */
#pragma once

#include "digest.h"
#include "mapping.h"
#include "marker.h"
#include "reach.h"
#include "request.h"
#include "sequence.h"

/* Those that descend from the command. The agent stops when this falls to 0. */
s64 live_threads;

static __always_inline bool is_vfork(const struct args *args)
{
    u64 flags = args->number == SYS_CLONE3 ? user_u64(args->at[0]) : args->at[0];
    return args->number == SYS_VFORK || (flags & CLONE_VFORK);
}

SEC("tp_btf/sched_process_fork")
int on_fork(u64 *context)
{
    struct task_struct *task = (void *)context[0], *child_task = (void *)context[1];
    struct thread *thread = thread_of(task);
    bool is_thread = child_task->tgid == task->tgid;
    if (!thread || (thread->role == ROLE_LAUNCHER && is_thread))
        return 0;
    struct process *parent = process_of(task, thread);
    struct thread *child =
        bpf_task_storage_get(&threads, child_task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!child) {
        RAISE(untracked_threads);
        arm_flush();
        return 0;
    }
    child->is_awaited = thread->is_awaited || thread->role == ROLE_LAUNCHER;
    if (child->is_awaited)
        RAISE(live_threads);
    u64 entered_ns = thread->last_ns, time_ns = child->last_ns = clock(thread);
    child->guesses_units = thread->guesses_units;
    kptr address = address_of(child_task);
    inherit_share(&child->share, &thread->share, is_thread ? 0 : image_key(address, 0));
    if (profiles_calls)
        inherit_behaviour(&child->behaviour, &thread->behaviour);
    child->role = thread->role == ROLE_RECORDED ? ROLE_RECORDED : ROLE_LAUNCHED;
    if (is_thread || child->role != ROLE_RECORDED || !parent)
        return 0;

    if (PEEK(task_struct, address, mm) == PEEK(task_struct, bpf_get_current_task(), mm)) {
        if (is_vfork(&thread->args)) {
            child->process.lender = parent->key;
        } else {
            /* Two processes in one memory. The mapping has no addresses, so nothing ends it. */
            name_memory(thread, parent);
            thread->call.start_ns = entered_ns;
            take_mapping(thread, parent, 0, 0, true);
            time_ns = clock(thread);
        }
    }
    child->process.key = image_key(address, 0);
    child->process.kin = parent->kin;
    /* What it inherits is not known yet, and its parent may be gone by the next round. */
    if (parent->adopted_ns && !parent->snapshot_round) {
        child->process.adopted_ns = time_ns + 1;
        child->process.is_forked = true;
        RAISE(adopted_processes);
    }
    child->process.writable_mappings = parent->writable_mappings;
    struct lane *lane = begin(thread, parent, EVENT_OUTPUT, time_ns);
    if (!lane) {
        settle_share(thread, parent);
        return 0;
    }
    /* The fork record describes the child: it is a copy of its parent. */
    child->process.described_in_window = parent->described_in_window;
    child->process.context_print = parent->context_print;
    put_head(lane, TAG_FORK, time_ns);
    put_word(lane, child->process.key);
    put_int(lane, time_ns - entered_ns);
    put_owner(lane, address);
    finish(lane);
    settle_share(thread, parent);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(u64 *context)
{
    struct task_struct *task = (void *)context[0];
    struct linux_binprm *program = (void *)context[2];
    struct thread *known = thread_of(task), *thread = known ?: recorded_thread(task);
    if (!thread || thread->role == ROLE_LAUNCHER)
        return 0;
    kptr current = bpf_get_current_task();
    u64 previous = known && thread->role == ROLE_RECORDED ? image_key(current, 1) : 0;
    /* If another thread was the leader, the old image's state went with it. */
    bool was_leader = thread->process.key == previous;
    if (previous)
        sweep_regions(was_leader ? thread->process.held_regions : ~0ULL, previous, 0);
    if (previous && (!was_leader || thread->process.has_requests))
        drop_requests(previous);
    if (thread->unit.id) {
        thread->process.key = previous;
        thread->process.described_in_window = current_window();
        emit_mark(thread, &thread->process, MARK_EXEC, 0);
        switch_unit(thread, &thread->process, 0);
    }
    thread->role = ROLE_RECORDED;
    thread->last_map.key = 0;
    if (profiles_calls)
        end_behaviour(&thread->behaviour);
    thread->is_new = false;
    u64 context_print = was_leader ? thread->process.context_print : 0;
    /* A script's interpreter may be `env`, which runs the real one. */
    u64 script = thread->process.script_print;
    __builtin_memset(&thread->process, 0, sizeof(thread->process));
    thread->process.key = image_key(current, 0);
    thread->process.context_print = context_print;
    kptr exe = exe_of(current);
    thread->guesses_units = has_guessed_units(exe);
    /* An access list can make a held file executable unseen. */
    u64 exe_key = file_key(real_inode(PEEK(file, exe, f_inode)));
    release(exe_key);
    request_digest(exe, current);

    /* The kernel has mapped the dynamic loader, if there is one, and will start there. */
    struct file_mapping entry = {};
    find_mapping(USER_IP((struct pt_regs *)bpf_task_pt_regs(task)), &entry);
    bool has_loader =
        identify(&thread->call.object, entry.file, 0) && thread->call.object.key != exe_key;

    u64 time_ns = clock(thread);
    thread->share.class = CLASS_EXEC;
    struct lane *lane = begin(thread, &thread->process, EVENT_EXEC, time_ns);
    thread->share.class = CLASS_DATA;
    if (!lane)
        return 0;
    put_head(lane, TAG_EXEC, time_ns);
    put_word(lane, previous);
    /* For a script the executable is its interpreter, and only the script's name is left. */
    kptr name = PEEK(linux_binprm, program, filename);
    bool is_script = name != PEEK(linux_binprm, program, interp);
    put_kernel_text(lane, is_script ? name : 0);
    finish(lane);
    thread->process.script_print = is_script ? script_print(name, true) : script;

    if (has_loader && (lane = begin_on(thread, &thread->process, TAG_MAP, time_ns))) {
        put_mapping(lane, 0, entry.start, entry.end, false);
        finish(lane);
    }
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_exit(u64 *context)
{
    struct task_struct *task = (void *)context[0];
    struct thread *thread = thread_of(task) ?: recorded_thread(task);
    if (!thread || thread->role == ROLE_LAUNCHER)
        return 0;
    struct process *process = process_of(task, thread);
    bool is_last = !PEEK(signal_struct, PEEK(task_struct, task, signal), live.counter);
    if (profiles_calls)
        end_behaviour(&thread->behaviour);
    thread->share.class = CLASS_PROCESS;
    if (process)
        switch_unit(thread, process, 0);
    if (process && is_last && thread->role == ROLE_RECORDED) {
        repay_lender(thread, process);
        if (process->has_requests)
            drop_requests(process->key);
        sweep_regions(process->held_regions, process->key, 0);
        u64 time_ns = clock(thread);
        /* Older kernels have taken its memory by now, so there is no image to describe. */
        process->described_in_window = current_window();
        struct lane *lane = begin(thread, process, EVENT_INPUT, time_ns);
        if (lane) {
            put_head(lane, TAG_EXIT, time_ns);
            put_int(lane, (u32)task->exit_code);
            finish(lane);
        }
    }
    if (thread->is_awaited && __sync_fetch_and_add(&live_threads, -1) == 1)
        wake_agent();
    return 0;
}
