/* Flows that are known in full only when their call is over: with another process, a UDP peer or an
 * IPC object. An output is recorded then, under the time of its entry. An input from such an object
 * is never taken for a repeat, so nothing needs raising before. Busy intervals bound the rate of
 * both. */
#pragma once

#include "io.h"
#include "scope.h"

#define MAX_MESSAGES 1024

/* Null if it is known already. The flow's own event, which follows, introduces the process. */
static __always_inline struct lane *
begin_description(struct thread *thread, struct process *process, struct fact named, u64 time_ns)
{
    struct lane *lane = is_known(named) ? NULL : lane_for(thread, 1, time_ns);
    if (lane)
        put_producer(lane, process->key, 0, time_ns);
    return lane;
}

/* Names the process in `object`, which may be out of scope. */
SUBPROGRAM int describe_outsider(struct thread *thread, struct process *process,
                                 const struct object *object, u64 time_ns)
{
    if (!process || !object || !object->file)
        return 0;
    struct fact named = named_fact(object->key, 0);
    struct lane *lane = begin_description(thread, process, named, time_ns);
    if (!lane)
        return 0;
    lane->viewer = object->file;
    put_head(lane, TAG_OUTSIDER, time_ns);
    put_word(lane, object->key);
    put_owner(lane, object->file);
    put_path(lane, FIELD_AT(file, exe_of(object->file), f_path));
    finish(lane);
    publish(named);
    return 0;
}

/* Gives `object`, a UDP socket, the key of its datagrams to or from `call.peer`, and describes
 * that. Ingest joins senders to receivers by port. */
SUBPROGRAM int describe_datagrams(struct thread *thread, struct process *process,
                                  struct object *object, bool is_sent, u64 time_ns)
{
    if (!thread || !process || !object)
        return 0;
    struct endpoint *peer = &thread->call.peer, *local = &thread->ends[0],
                    *connected = &thread->ends[1];
    kptr sock = sock_of(object->file);
    inet_endpoints(sock, local, connected);
    if (is_sent && thread->call.corked_family)
        read_cork(peer, sock, thread->call.corked_family);
    else if (!peer->port || (!is_sent && connected->port))
        *peer = *connected;
    u64 ends = mix(mix(mix(mix(local->high, local->low), peer->high), peer->low), peer->port);
    object->key = inode_key(KIND_UDP, object->inode, mix(ends, local->port << 1 | is_sent));
    struct fact named = named_fact(object->key, 0);
    struct lane *lane = begin_description(thread, process, named, time_ns);
    if (!lane)
        return 0;
    put_head(lane, TAG_UDP, time_ns);
    put_word(lane, object->key);
    put_byte(lane, is_sent);
    put_byte(lane, connected->port != 0);
    put_endpoint(lane, local);
    put_endpoint(lane, peer);
    put_int(lane, network_of(sock));
    finish(lane);
    publish(named);
    return 0;
}

static __always_inline void describe_indirect(struct thread *thread, struct process *process,
                                              struct object *object, bool is_sent, u64 time_ns)
{
    if (kind_of(object->key) == KIND_UDP)
        describe_datagrams(thread, process, object, is_sent, time_ns);
    else if (kind_of(object->key) == KIND_PROCESS)
        describe_outsider(thread, process, object, time_ns);
}

/* Another process's version is out of reach, so a flow into one raises them all. */
static __always_inline void raise_destination(struct state *state, const struct object *object)
{
    raise_object(state, object->inode);
    if (kind_of(object->key) == KIND_PROCESS)
        RAISE(standing_version);
}

/* Takes a flow from `call.object`, now. */
SUBPROGRAM int take_input(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    describe_indirect(thread, process, &call->object, false, clock(thread));
    struct state *state = state_of(call->object.key);
    if (!state)
        return 0;
    struct flow *flow = &thread->flow;
    *flow = (struct flow){actor_key(thread, process), call->object.key, current_window(),
                          call->life = LOAD(state->life)};
    return take_read(thread, process, state, flow, SOURCE_UNSTEADY);
}

/* Takes a flow to `call.object` at `call.start_ns`: a write, a signal or a ptrace request. */
SUBPROGRAM int take_output(struct thread *thread, struct process *process, u32 topic)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    u64 time_ns = call->start_ns;
    describe_indirect(thread, process, &call->object, true, time_ns);
    struct state *state = state_of(call->object.key);
    if (!state)
        return 0;
    struct flow *flow = &thread->flow;
    *flow = (struct flow){actor_key(thread, process), call->object.key, 0, LOAD(state->life)};
    if (topic == TOPIC_WRITE) {
        take_flow(thread, process, flow, false, time_ns);
    } else if (!thread->unit.waiting_reads && busy_until(thread, topic, flow, time_ns)) {
        count_suppressed(REASON_BUSY, 1);
    } else {
        u64 length_ns = turns_busy(thread, topic, flow, time_ns) ? BUSY_NS : 0;
        enum tag tag = topic == TOPIC_SIGNAL ? TAG_SIGNAL : TAG_PTRACE;
        if (emit_span(thread, process, tag, time_ns, length_ns) && length_ns)
            publish_busy(topic, flow, time_ns);
    }
    raise_destination(state, &call->object);
    return 0;
}

/* Sets `call.peer` from a `struct msghdr` in the caller's memory. */
static __always_inline void read_message_peer(struct thread *thread, u64 message)
{
    const struct args *args = &thread->args;
    read_endpoint(&thread->call.peer, user_field(args, message, 0), user_field(args, message, 1),
                  false);
}

/* Sets `call.peer` for one of a call's datagrams. */
SUBPROGRAM int read_peer(struct thread *thread, bool is_sent, u32 index)
{
    if (!thread)
        return 0;
    const struct args *args = &thread->args;
    u32 number = args->number;
    thread->call.peer.port = 0;
    if (number == SYS_SENDTO || number == SYS_RECVFROM)
        read_endpoint(&thread->call.peer, args->at[4],
                      is_sent ? args->at[5] : user_u32(args->at[5]), false);
    else if (number == SYS_SENDMSG || number == SYS_RECVMSG || number == SYS_SENDMMSG ||
             number == SYS_RECVMMSG)
        read_message_peer(thread, args->at[1] + index * (args->is_narrow ? 32 : 64));
    return 0;
}

/* Takes a call's datagrams, empty ones too, or its access to /proc/PID/mem. */
static __always_inline void exit_indirect(struct thread *thread, struct process *process,
                                          bool is_sent, long result)
{
    u32 number = thread->args.number;
    if (result < 0 && result != -EFAULT)
        return;
    long messages = result > 0 && (number == SYS_SENDMMSG || number == SYS_RECVMMSG) ? result : 1;
    for (u32 index = 0; index < MAX_MESSAGES && index < messages; index++) {
        read_peer(thread, is_sent, index);
        if (is_sent)
            take_output(thread, process, TOPIC_WRITE);
        else
            take_input(thread, process);
    }
}

/* Fires as a socket's data is copied to its reader, whichever call that uses. */
SEC("tp_btf/skb_copy_datagram_iovec")
int on_datagram(u64 *context)
{
    kptr sender = PEEK(sk_buff, context[0], sk);
    if (PEEK(sock_common, sender, skc_family) != AF_UNIX ||
        PEEK(sock, sender, sk_type) != SOCK_DGRAM)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = recorded_thread(task);
    if (thread) {
        thread->call.object = (struct object){datagrams_key(sender), sender};
        take_input(thread, process_of(task, thread));
    }
    return 0;
}
