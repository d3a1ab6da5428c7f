/* The scope, and the life of the processes in it. */
#pragma once

#include "mapping.h"
#include "marker.h"

/* The agent stops when this falls to 0. */
s64 live_threads;

/* A thread that execs takes over its leader's pid and start time, and raises the exec count. */
static __always_inline u64 process_key(struct task_struct *leader)
{
    return make_key(KIND_PROCESS, leader->tgid, leader->start_boottime, leader->self_exec_id);
}

/* Run by the agent, on the thread that will start the command. Returns 0 on success. */
SEC("raw_tp")
int become_launcher(void *context)
{
    struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), 0,
                                                 BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (!thread)
        return 1;
    kptr task = bpf_get_current_task(), fs = PEEK(task_struct, task, fs);
    thread->role = ROLE_LAUNCHER;
    agent_root_mount = mount_of(FIELD_AT(fs_struct, fs, root));
    agent_root_dentry = PEEK(fs_struct, fs, root.dentry);
    agent_pid_level = PEEK(pid, PEEK(task_struct, task, thread_pid), level);
    return 0;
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
    RAISE(live_threads);
    u64 entered_ns = thread->last_ns, time_ns = child->last_ns = clock(thread);
    child->guesses_units = thread->guesses_units;
    child->role = thread->role == ROLE_RECORDED ? ROLE_RECORDED : ROLE_LAUNCHED;
    if (is_thread || child->role != ROLE_RECORDED || !parent)
        return 0;

    child->process.key = process_key(child_task);
    child->process.writable_mappings = parent->writable_mappings;
    struct lane *lane = begin(thread, parent, EVENT_OUTPUT, time_ns);
    if (!lane)
        return 0;
    /* The fork record describes the child: it is a copy of its parent. */
    child->process.described_in_window = parent->described_in_window;
    put_head(lane, TAG_FORK, time_ns);
    put_word(lane, child->process.key);
    put_int(lane, time_ns - entered_ns);
    put_owner(lane, PEEK(task_struct, child_task, group_leader),
              PEEK(task_struct, child_task, cred));
    finish(lane);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(u64 *context)
{
    struct task_struct *task = (void *)context[0];
    struct linux_binprm *program = (void *)context[2];
    struct thread *thread = thread_of(task);
    if (!thread || thread->role == ROLE_LAUNCHER)
        return 0;
    u64 previous = 0;
    if (thread->role == ROLE_RECORDED)
        previous = make_key(KIND_PROCESS, task->tgid, task->start_boottime, task->self_exec_id - 1);
    /* If another thread was the leader, the old image's state went with it. */
    bool was_leader = thread->process.key == previous;
    if (previous)
        sweep_regions(was_leader ? thread->process.held_regions : ~0ULL, previous, 0);
    if (thread->unit.id) {
        thread->process.key = previous;
        thread->process.described_in_window = current_window();
        emit_mark(thread, &thread->process, MARK_EXEC, 0);
        switch_unit(thread, &thread->process, 0);
    }
    thread->role = ROLE_RECORDED;
    thread->last_map.key = 0;
    thread->process = (struct process){.key = process_key(task)};
    kptr exe = PEEK(mm_struct, PEEK(task_struct, task, mm), exe_file);
    thread->guesses_units = has_guessed_units(exe);
    /* An access list can make a held file executable unseen. */
    release(inode_key(KIND_FILE, PEEK(file, exe, f_inode), 0));

    /* The kernel has mapped the dynamic loader, if there is one, and will start there. */
    struct file_mapping entry = {};
    find_mapping(((struct pt_regs *)bpf_task_pt_regs(task))->ip, &entry);
    bool has_loader = entry.file != exe && identify(&thread->call.object, entry.file, 0);

    u64 time_ns = clock(thread);
    struct lane *lane = begin(thread, &thread->process, EVENT_EXEC, time_ns);
    if (!lane)
        return 0;
    put_head(lane, TAG_EXEC, time_ns);
    put_word(lane, previous);
    /* For a script the executable is its interpreter, and only the script's name is left. */
    kptr name = PEEK(linux_binprm, program, filename);
    put_kernel_text(lane, name != PEEK(linux_binprm, program, interp) ? name : 0);
    finish(lane);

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
    struct thread *thread = thread_of(task);
    if (!thread || thread->role == ROLE_LAUNCHER)
        return 0;
    struct process *process = process_of(task, thread);
    bool is_last = !PEEK(signal_struct, PEEK(task_struct, task, signal), live.counter);
    if (process)
        switch_unit(thread, process, 0);
    if (process && is_last && thread->role == ROLE_RECORDED) {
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
    if (__sync_fetch_and_add(&live_threads, -1) == 1)
        wake_agent();
    return 0;
}
