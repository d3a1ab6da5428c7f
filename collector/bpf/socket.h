/* The start of a connection. Its data goes through the same code as a file's. */
#pragma once

#include "file.h"

/* The key is known only at exit, when the socket has its peer. This also takes a send that opens a
 * TCP connection (Fast Open). */
SUBPROGRAM int enter_connect(struct thread *thread, kptr file)
{
    if (!thread || !file || filesystem_magic(PEEK(file, file, f_inode)) != SOCKFS_MAGIC)
        return 0;
    /* A second connect only asks how the first went. */
    kptr sock = sock_of(file);
    enum kind kind = socket_kind(sock);
    if ((kind != KIND_TCP && kind != KIND_UNIX) || PEEK(sock_common, sock, skc_state) != TCP_CLOSE)
        return 0;
    thread->call.family = CALL_CONNECT;
    thread->call.object.file = file;
    thread->call.start_ns = clock(thread);
    return 0;
}

/* Each end forgets the key's earlier life for itself, since either may get here first. */
SUBPROGRAM int open_connection(struct thread *thread, struct process *process, u32 tag, kptr file,
                               u64 time_ns)
{
    if (!thread || !process)
        return 0;
    struct object *object = &thread->call.object;
    struct state *state = open_call(&thread->call, file, 0);
    if (!state || !is_connection(object->key))
        return 0;
    RAISE(state->life);
    /* One that is closed when it is accepted may have waited while its ports were used again. */
    if (tag == TAG_CONNECT)
        publish_with(opened_fact(object->key, file), time_ns);
    emit(thread, process, tag, time_ns);
    if (tag == TAG_ACCEPT) {
        publish_with(opened_fact(object->key, file), time_ns);
        thread->unit.has_other_inputs = true;
        raise_process(thread, process);
    } else {
        raise_object(state, object->inode);
    }
    enum topic end = tag == TAG_ACCEPT ? TOPIC_SERVER_IN_SCOPE : TOPIC_CLIENT_IN_SCOPE;
    publish(fact_on(end, 0, object->key, 0, 0));
    return 0;
}

static __always_inline void exit_connect(struct thread *thread, struct process *process,
                                         long result)
{
    /* An interrupted connect goes on in the background. */
    if (result >= 0 || result == -EINPROGRESS || result == -EINTR || result == -ERESTARTSYS) {
        open_connection(thread, process, TAG_CONNECT, thread->call.object.file,
                        thread->call.start_ns);
        if (thread->guesses_units)
            guess_at_connect(thread, process);
    } else if (thread->args.number == SYS_CONNECT && result != -ENOENT) {
        take_socket_act(thread, process, ACT_CONNECT, result);
    }
}

static __always_inline void take_accept(struct thread *thread, struct process *process, kptr file)
{
    if (thread->guesses_units && identify(&thread->call.object, file, 0))
        guess_unit(thread, process, &thread->call.object, true);
    open_connection(thread, process, TAG_ACCEPT, file, clock(thread));
}

/* A pair is a connection whose maker holds both ends. */
static __always_inline void exit_pair(struct thread *thread, struct process *process,
                                      const struct args *args)
{
    kptr file = file_at(user_u32(args->at[3]));
    take_birth(thread, process, file);
    take_birth(thread, process, file_at(user_u32(args->at[3] + 4)));
    u64 time_ns = clock(thread);
    open_connection(thread, process, TAG_CONNECT, file, time_ns);
    open_connection(thread, process, TAG_ACCEPT, file, time_ns);
}
