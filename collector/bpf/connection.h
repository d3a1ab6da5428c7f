/* The start of a TCP or Unix stream connection: connect, accept and socketpair. A connection's data
 * goes through the same code as a file's, in `io.h`.
 *
 * A connection's key (its 64-bit name) recurs when ports are reused. A new epoch of the key makes
 * what was cached about the earlier connection stale; see `cache.h`. */
#pragma once

#include "file.h"

/* Handles the entry of a connect, or of a send that opens a TCP connection (Fast Open). The key is
 * known only at exit, when the socket has its peer. */
SUBPROGRAM int enter_connect(struct thread *thread, kptr file)
{
    if (!thread || !file || filesystem_magic(PEEK(file, file, f_inode)) != SOCKFS_MAGIC)
        return 0;
    kptr sock = sock_of(file);
    enum kind kind = socket_kind(sock);
    /* A second connect on a socket only asks how the first went. */
    if ((kind != KIND_TCP && kind != KIND_UNIX) || PEEK(sock_common, sock, skc_state) != TCP_CLOSE)
        return 0;
    thread->call.family = FAMILY_CONNECT;
    thread->call.object.file = file;
    thread->call.start_ns = read_clock(thread);
    return 0;
}

/* Records a connect or an accept. Each end starts a new epoch of the key for itself, since either
 * may get here first. */
SUBPROGRAM int open_connection(struct thread *thread, struct process *process, u32 tag, kptr file,
                               u64 time_ns)
{
    if (!thread || !process)
        return 0;
    struct object *object = &thread->call.object;
    struct object_state *state = resolve_call_object(&thread->call, file, 0);
    if (!state || !is_connection(object->key))
        return 0;
    ATOMIC_INC(state->epoch);
    /* An accept caches its time only after its record: a socket that is already closed when it is
     * accepted may have waited while its ports were reused. */
    if (tag == TAG_CONNECT)
        cache_value(opened_fact(object->key, file), time_ns);
    emit(thread, process, tag, time_ns);
    if (tag == TAG_ACCEPT) {
        cache_value(opened_fact(object->key, file), time_ns);
        thread->unit.has_other_inputs = true;
        raise_process(thread, process);
    } else {
        raise_object(state, object->inode);
    }
    enum fact_kind end = tag == TAG_ACCEPT ? FACT_SERVER_IN_SCOPE : FACT_CLIENT_IN_SCOPE;
    cache_fact(make_fact(end, 0, object->key, 0, 0));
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
        record_socket_action(thread, process, ACTION_CONNECT, result);
    }
}

static __always_inline void handle_accept(struct thread *thread, struct process *process, kptr file)
{
    if (thread->guesses_units && identify_file(&thread->call.object, file, 0))
        guess_unit(thread, process, &thread->call.object, true);
    open_connection(thread, process, TAG_ACCEPT, file, read_clock(thread));
}

/* A socket pair is a connection whose creator holds both ends. */
static __always_inline void exit_socketpair(struct thread *thread, struct process *process,
                                            const struct args *args)
{
    kptr file = current_file(user_u32(args->values[3]));
    handle_new_object(thread, process, file);
    handle_new_object(thread, process, current_file(user_u32(args->values[3] + 4)));
    u64 time_ns = read_clock(thread);
    open_connection(thread, process, TAG_CONNECT, file, time_ns);
    open_connection(thread, process, TAG_ACCEPT, file, time_ns);
}
