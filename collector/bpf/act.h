/* What responders look for in a process's timeline: refusals, mounts, and code put into the kernel.
 */
#pragma once

#include "indirect.h"

#define BPF_PROG_LOAD_COMMAND 5

static __always_inline bool is_refusal(long result)
{
    return result == -EPERM || result == -EACCES || result == -EROFS;
}

/* Opens an act's record. Its name and text follow. */
static __always_inline struct lane *begin_act(struct thread *thread, struct process *process,
                                              enum tag tag, enum act act, long result)
{
    u64 time_ns = clock(thread);
    struct lane *lane = begin(thread, process, EVENT_OUTPUT, time_ns);
    if (lane) {
        put_head(lane, tag, time_ns);
        put_byte(lane, act);
        put_int(lane, result < 0 ? -result : 0);
    }
    return lane;
}

/* Records an act on a name. `text` is in the caller's memory, or 0. */
SUBPROGRAM int take_named_act(struct thread *thread, struct process *process, u32 act,
                              const struct name *name, long result)
{
    if (!thread || !process || !name)
        return 0;
    struct lane *lane = begin_act(thread, process, TAG_ACT, act, result);
    if (!lane)
        return 0;
    const struct args *args = &thread->args;
    put_name(lane, *name);
    /* A mount's source, or a module's name. */
    bool has_text = args->number == SYS_MOUNT || args->number == SYS_DELETE_MODULE;
    put_user_text(lane, has_text ? args->at[0] : 0);
    finish(lane);
    return 0;
}

SUBPROGRAM int take_program(struct thread *thread, struct process *process, long fd)
{
    if (!thread || !process)
        return 0;
    struct lane *lane = begin_act(thread, process, TAG_ACT, ACT_LOAD_BPF, fd);
    if (!lane)
        return 0;
    kptr program = fd < 0 ? 0 : PEEK(file, file_at(fd), private_data);
    put_no_name(lane);
    put_kernel_text(lane, FIELD_AT(bpf_prog_aux, PEEK(bpf_prog, program, aux), name));
    finish(lane);
    return 0;
}

static __always_inline void exit_exec(struct thread *thread, struct process *process,
                                      const struct args *args, long result)
{
    thread->named.first = args->number == SYS_EXECVE ? HERE(0) : UNDER(0);
    /* A search of PATH tries many names that do not exist. */
    if (result < 0 && result != -ENOENT && result != -ENOTDIR)
        take_named_act(thread, process, ACT_EXEC, &thread->named.first, result);
}

/* The name of a descriptor is its path and no text. */
#define DESCRIPTOR(fd) ((struct name){0, fd})
#define NO_NAME DESCRIPTOR(-1)

SUBPROGRAM int take_act(struct thread *thread, struct process *process, long result)
{
    if (!thread || !process || (result < 0 && !is_refusal(result)))
        return 0;
    const struct args *args = &thread->args;
    struct name name = NO_NAME;
    enum act act = ACT_LOAD_MODULE;
    switch (args->number) {
    case SYS_MOUNT:
        act = ACT_MOUNT, name = HERE(1);
        break;
    case SYS_MOVE_MOUNT:
        act = ACT_MOUNT, name = UNDER(2);
        break;
    case SYS_UMOUNT2:
        act = ACT_UNMOUNT, name = HERE(0);
        break;
    case SYS_PIVOT_ROOT:
        act = ACT_PIVOT_ROOT, name = HERE(0);
        break;
    case SYS_CHROOT:
        act = ACT_CHROOT, name = HERE(0);
        break;
    case SYS_DELETE_MODULE:
        act = ACT_UNLOAD_MODULE;
        break;
    case SYS_PIDFD_GETFD:
        act = ACT_TAKE_DESCRIPTOR, name = DESCRIPTOR(result);
        break;
    case SYS_FINIT_MODULE:
        name = DESCRIPTOR(args->at[0]);

        break;
    case SYS_BPF:
        return (u32)args->at[0] == BPF_PROG_LOAD_COMMAND && take_program(thread, process, result);
    }
    thread->named.first = name;
    return take_named_act(thread, process, act, &thread->named.first, result);
}

static __always_inline void exit_act(struct thread *thread, struct process *process, long result)
{
    if (thread->args.number == SYS_FINIT_MODULE && !result &&
        identify(&thread->call.object, file_at(thread->args.at[0]), FMODE_READ))
        take_input(thread, process);
    take_act(thread, process, result);
}

/* Records a bind, a listen or a refused connect. Only a call that worked leaves its address in the
 * kernel. */
SUBPROGRAM int take_socket_act(struct thread *thread, struct process *process, u32 act, long result)
{
    if (!thread || !process)
        return 0;
    const struct args *args = &thread->args;
    kptr sock = sock_of(file_at(args->at[0]));
    u32 family = PEEK(sock_common, sock, skc_family);
    if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
        return 0;
    struct endpoint *address = &thread->call.peer, remote;
    if (result < 0)
        read_endpoint(address, args->at[1], act == ACT_LISTEN ? 0 : args->at[2], false);
    else
        inet_endpoints(sock, address, &remote);
    struct lane *lane = begin_act(thread, process, TAG_SOCKET_ACT, act, result);
    if (!lane)
        return 0;
    put_byte(lane, socket_kind(sock));
    if (family != AF_UNIX) {
        put_endpoint(lane, address);
    } else if (result >= 0) {
        put_unix(lane, sock);
    } else {
        u64 len = (u32)args->at[2] - 2;
        barrier_var(len);
        if (len > MAX_UNIX_NAME)
            len = 0;
        put_int(lane, len);
        bpf_probe_read_user(cursor(lane), len, (void *)args->at[1] + 2);
        lane->head.len += len;
    }
    finish(lane);
    return 0;
}

static __always_inline void exit_listen(struct thread *thread, struct process *process, long result)
{
    if (!result || is_refusal(result))
        take_socket_act(thread, process, thread->args.number == SYS_BIND ? ACT_BIND : ACT_LISTEN,
                        result);
}

/* Records the context now if the call has changed it, since the process may change it back. */
SUBPROGRAM int exit_context(struct thread *thread, struct process *process)
{
    if (!thread || !process || process->context_print == context_print(bpf_get_current_task()))
        return 0;
    struct lane *lane = begin(thread, process, EVENT_INPUT, clock(thread));
    if (lane)
        finish(lane);
    return 0;
}
