/* io_uring. A request's file is looked up at submission, and again at completion, since an earlier
 * request of its chain may open it. */
#pragma once

#include "by_name.h"
#include "request.h"
#include "socket.h"
#include "uring_types.h"

#define BIT(operation) (1ULL << RING_##operation)
#define COPIES (BIT(SPLICE) | BIT(TEE))
#define READS                                                                                      \
    (BIT(READ) | BIT(READV) | BIT(READ_FIXED) | BIT(READV_FIXED) | BIT(READ_MULTISHOT) |           \
     BIT(RECV) | BIT(RECVMSG) | BIT(RECV_ZC))
#define CHANGES (BIT(FALLOCATE) | BIT(FTRUNCATE) | BIT(FSETXATTR))
#define WRITES                                                                                     \
    (BIT(WRITE) | BIT(WRITEV) | BIT(WRITE_FIXED) | BIT(WRITEV_FIXED) | BIT(SEND) | BIT(SENDMSG) |  \
     BIT(SEND_ZC) | BIT(SENDMSG_ZC) | CHANGES | COPIES)
#define OPENS (BIT(OPENAT) | BIT(OPENAT2))
#define MAKERS                                                                                     \
    (OPENS | BIT(ACCEPT) | BIT(FILES_UPDATE) | BIT(SOCKET) | BIT(FIXED_FD_INSTALL) | BIT(PIPE))
#define BY_NAME (BIT(RENAMEAT) | BIT(UNLINKAT) | BIT(SYMLINKAT) | BIT(LINKAT))

static __always_inline bool is_among(u32 operation, u64 operations)
{
    return operation < 64 && (operations >> operation & 1);
}

SUBPROGRAM kptr ring_file(kptr ring, u32 fd, bool is_registered)
{
    return is_registered ? registered_file(ring, fd) : file_at(fd);
}

/* For a completion that comes without its request, as those of a multishot accept do. */
static __always_inline u64 completion_id(kptr ring, u64 user_data)
{
    return mix(ring, user_data) | 1;
}

static __always_inline void read_request_peer(struct thread *thread, kptr request, u32 operation)
{
    struct endpoint *peer = &thread->call.peer;
    peer->port = 0;
    if (is_among(operation, BIT(SENDMSG) | BIT(SENDMSG_ZC) | BIT(RECVMSG))) {
        read_message_peer(thread, PEEK(io_sr_msg, request, umsg));
    } else if (!is_among(operation, BIT(SEND) | BIT(SEND_ZC))) {
        return;
    } else if (EXISTS(io_sr_msg, addr)) {
        read_endpoint(peer, PEEK(io_sr_msg, request, addr), PEEK(io_sr_msg, request, addr_len),
                      false);
    } else {
        kptr message = FIELD_AT(io_async_msghdr, PEEK(io_kiocb, request, async_data), msg);
        read_endpoint(peer, PEEK(msghdr, message, msg_name), PEEK(msghdr, message, msg_namelen),
                      true);
    }
}

/* Whether a file may yet turn out to carry flows. */
static __always_inline bool is_unresolved(const struct object *object, kptr file, bool is_source)
{
    if (!file)
        return true;
    enum kind kind =
        type_of(PEEK(file, file, f_inode)) == S_IFSOCK ? socket_kind(sock_of(file)) : 0;
    /* Its first send gives it a port. */
    if (kind == KIND_UDP)
        return is_source && !PEEK(inet_sock, sock_of(file), inet_sport);
    return !object->key && (kind == KIND_TCP || kind == KIND_UNIX);
}

/* Sets `call.source` and `call.object`, given the request's own file. False if one is not known
 * yet. */
SUBPROGRAM int identify_request(struct thread *thread, kptr request, kptr file)
{
    if (!thread)
        return false;
    struct call *call = &thread->call;
    u32 operation = PEEK(io_kiocb, request, opcode);
    bool reads = is_among(operation, READS), is_copy = is_among(operation, COPIES);
    kptr source = reads ? file : 0;
    if (is_copy)
        source = ring_file(PEEK(io_kiocb, request, ctx), PEEK(io_splice, request, splice_fd_in),
                           PEEK(io_splice, request, flags) & SPLICE_F_FD_IN_FIXED);
    identify(&call->source, source, FMODE_READ);
    identify(&call->object, reads ? 0 : file, is_among(operation, CHANGES) ? 0 : FMODE_WRITE);
    return !((reads || is_copy) && is_unresolved(&call->source, source, true)) &&
           !(!reads && is_unresolved(&call->object, file, false));
}

static __always_inline bool is_multishot(kptr request, u32 operation)
{
    if (is_among(operation, BIT(RECV) | BIT(RECVMSG)))
        return PEEK(io_sr_msg, request, flags) & IORING_RECV_MULTISHOT;
    return is_among(operation, BIT(READ_MULTISHOT) | BIT(RECV_ZC));
}

static __always_inline void put_request_name(struct lane *lane, kptr text, int folder)
{
    put_path(lane, start_of(peek_u8(text) == '/', folder));
    put_kernel_text(lane, text);
}

/* Its names are gone by its completion, so it is recorded now, and undone if it fails. */
SUBPROGRAM int submit_by_name(struct thread *thread, struct process *process, kptr request)
{
    if (!thread || !process)
        return 0;
    raise_unknown_file();
    u32 operation = PEEK(io_kiocb, request, opcode);
    if (operation == RING_UNLINKAT && (PEEK(io_unlink, request, flags) & AT_REMOVEDIR))
        return 0;
    struct lane *lane = begin(thread, process, EVENT_OUTPUT, thread->call.start_ns);
    if (!lane)
        return 0;
    put_head(lane, TAG_BY_NAME, thread->call.start_ns);
    put_int(lane, 0);
    if (operation == RING_UNLINKAT) {
        put_byte(lane, CHANGE_UNLINK);
        put_byte(lane, BY_NAME_SUBMITTED);
        put_request_name(lane, REQUEST_NAME(io_unlink, request, flags, 0),
                         PEEK(io_unlink, request, dfd));
    } else {
        u32 flags = PEEK(io_rename, request, flags);
        enum change moved = flags & RENAME_EXCHANGE ? CHANGE_EXCHANGE : CHANGE_RENAME;
        enum change linked = operation == RING_LINKAT ? CHANGE_LINK : CHANGE_SYMLINK;
        bool follows = operation == RING_LINKAT && (flags & AT_SYMLINK_FOLLOW);
        put_byte(lane, operation == RING_RENAMEAT ? moved : linked);
        put_byte(lane, BY_NAME_SUBMITTED | (follows ? BY_NAME_FOLLOWS : 0));
        if (operation != RING_SYMLINKAT)
            put_request_name(lane, REQUEST_NAME(io_rename, request, new_dfd, 0),
                             PEEK(io_rename, request, old_dfd));
        put_request_name(lane, REQUEST_NAME(io_rename, request, new_dfd, 1),
                         PEEK(io_rename, request, new_dfd));
        if (operation == RING_SYMLINKAT)
            put_kernel_text(lane, REQUEST_NAME(io_rename, request, new_dfd, 0));
    }
    put_byte(lane, 0);
    finish(lane);
    return 0;
}

/* Keeps what the completion will need. False if the table is full. */
SUBPROGRAM int annotate(u64 id, kptr request, bool is_in_doubt)
{
    struct request *kept = bpf_map_lookup_elem(&requests, &id);
    if (!kept)
        return false;
    kept->operation = PEEK(io_kiocb, request, opcode);
    kept->is_in_doubt = is_in_doubt;
    if (kept->operation == RING_ACCEPT) {
        kept->slot = PEEK(io_accept, request, file_slot);
    } else if (is_among(kept->operation, OPENS)) {
        kept->slot = PEEK(io_open, request, file_slot);
        kept->flags = PEEK(io_open, request, how.flags);
    }
    return true;
}

/* Sets `call` for a read, write or copy. True if only its completion can show its files. */
static __always_inline bool prepare_transfer(struct thread *thread, kptr request, u32 operation)
{
    kptr file = ring_file(PEEK(io_kiocb, request, ctx), PEEK(io_kiocb, request, cqe.fd),
                          submission_flags(request) & IOSQE_FIXED_FILE);
    bool is_in_doubt = !identify_request(thread, request, file) || thread->chain_opens;
    if (is_in_doubt)
        raise_unknown_file();
    thread->call.peer.port = 0;
    if (kind_of(thread->call.object.key) == KIND_UDP)
        read_request_peer(thread, request, operation);
    return is_in_doubt;
}

static __always_inline int on_submission(void *pointer)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = recorded_thread(task);
    struct process *process = thread ? process_of(task, thread) : NULL;
    if (!process)
        return 0;
    struct call *call = &thread->call;
    kptr request = address_of(pointer);
    /* Its memory is in use again, so the request that had it is over. */
    end_request(thread, process, request, true);
    u32 operation = PEEK(io_kiocb, request, opcode), flags = submission_flags(request);
    bool will_end = !(flags & IOSQE_CQE_SKIP_SUCCESS) && !is_multishot(request, operation);
    bool is_in_doubt = is_among(operation, BIT(CONNECT) | BIT(ACCEPT));
    call->source.key = call->object.key = 0;
    call->start_ns = clock(thread);
    if (is_among(operation, READS | WRITES))
        is_in_doubt = prepare_transfer(thread, request, operation);
    else if (is_among(operation, BY_NAME))
        submit_by_name(thread, process, request);
    else if (is_among(operation, OPENS))
        /* A file that is made for the rest of a chain has that for a cause. */
        is_in_doubt =
            !(flags & IOSQE_LINKS) && (PEEK(io_open, request, how.flags) & (O_CREAT | O_TRUNC));
    else if (operation == RING_SETXATTR)
        note_unfollowed(process->key, call->start_ns);
    thread->chain_opens =
        (flags & IOSQE_LINKS) && (thread->chain_opens || is_among(operation, MAKERS));
    if (!is_in_doubt && !is_among(operation, READS | WRITES | BY_NAME | OPENS))
        return 0;
    begin_request(thread, process, request, will_end);
    /* An accept that waits has moved nothing, and its results come under an id of their own. */
    bool is_kept = annotate(request, request, is_in_doubt && operation != RING_ACCEPT);
    if (operation == RING_ACCEPT) {
        u64 id =
            completion_id(PEEK(io_kiocb, request, ctx), PEEK(io_kiocb, request, cqe.user_data));
        if (!bpf_map_lookup_elem(&requests, &id))
            begin_request(thread, process, id, true);
        is_kept &= annotate(id, request, false);
    }
    if (is_in_doubt && !(will_end && is_kept))
        note_unfollowed(process->key, call->start_ns);
    begin_echo(thread, process);
    return 0;
}

/* A request that is refused gets a completion and no submission. */
SEC("tp_btf/io_uring_req_failed")
int on_refusal(u64 *context)
{
    kptr request = address_of((void *)context[1]);
    struct request *kept = bpf_map_lookup_elem(&requests, &request);
    /* What is there is an earlier request's, which that completion must not undo. */
    if (kept)
        kept->operation = RING_STALE;
    return 0;
}

SEC("tp_btf/io_uring_submit_req")
int on_submit(u64 *context)
{
    return on_submission((void *)context[0]);
}

/* Its name until 6.3. */
SEC("tp_btf/io_uring_submit_sqe")
int on_submit_sqe(u64 *context)
{
    return on_submission((void *)context[0]);
}

static __always_inline kptr resulting_file(kptr ring, u32 slot, int result)
{
    return ring_file(ring, !slot || slot == IORING_FILE_INDEX_ALLOC ? result : slot - 1, slot);
}

/* A socket's flow must begin in the life of its own connection. */
static __always_inline u64 start_for(const struct object *object, u64 start_ns, u64 now_ns)
{
    if (!is_connection(object->key))
        return start_ns;
    u64 opened_ns = value_with(opened_fact(object->key, object->file));
    return opened_ns > now_ns ? now_ns : opened_ns > start_ns ? opened_ns : start_ns;
}

/* True if the request has moved data through other objects than it was taken for, which are then in
 * `call`. A socket may have moved some before it failed. */
SUBPROGRAM int turns_out_different(struct thread *thread, kptr request, bool was_in_doubt)
{
    struct request *kept = bpf_map_lookup_elem(&requests, &request);
    if (!thread || !kept)
        return false;
    struct call *call = &thread->call;
    identify_request(thread, request, PEEK(io_kiocb, request, file));
    bool is_udp = kind_of(call->source.key) == KIND_UDP || kind_of(call->object.key) == KIND_UDP;
    if (is_udp)
        read_request_peer(thread, request, kept->operation);
    u64 now_ns = clock(thread);
    call->start_ns =
        start_for(&call->object, start_for(&call->source, kept->start_ns, now_ns), now_ns);
    if (is_udp && (kept->source.key | kept->object.key))
        return kept->operation == RING_RECVMSG || was_in_doubt;
    return call->source.key != kept->source.key || call->object.key != kept->object.key;
}

SEC("tp_btf/io_uring_complete")
int on_complete(u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct thread *thread = recorded_thread(task);
    struct process *process = thread ? process_of(task, thread) : NULL;
    if (!process)
        return 0;
    kptr ring = address_of((void *)context[0]), request = address_of((void *)context[1]);
    u64 user_data = address_of((void *)context[2]);
    int result;
    if (completions_have_entry) {
        result = PEEK(io_uring_cqe, user_data, res);
        user_data = PEEK(io_uring_cqe, user_data, user_data);
    } else {
        result = context[3];
    }
    u64 id = request ?: completion_id(ring, user_data);
    struct request *kept = bpf_map_lookup_elem(&requests, &id);
    if (!request && process->reads_in_flight)
        raise_process(thread, process);
    struct call *call = &thread->call;
    if (!kept && request && process->adopted_ns &&
        is_among(PEEK(io_kiocb, request, opcode), READS | WRITES)) {
        /* It was submitted before the process came into scope. */
        call->source.key = call->object.key = 0;
        call->start_ns = process->adopted_ns;
        begin_request(thread, process, id, true);
        annotate(id, request, true);
        kept = bpf_map_lookup_elem(&requests, &id);
    }
    if (!kept || kept->owner != process->key)
        return 0;
    u32 operation = kept->operation;
    if (operation == RING_STALE) {
        end_request(thread, process, id, true);
        return 0;
    }
    bool was_in_doubt = kept->is_in_doubt;
    kept->is_in_doubt = false;
    bool has_moved = may_have_moved_data(result) || is_multishot(request, operation) ||
                     (!result && is_among(operation, CHANGES)) ||
                     (result != -EAGAIN && !is_file(kept->source.key | kept->object.key));
    if (operation == RING_ACCEPT) {
        if (result >= 0)
            take_accept(thread, process, resulting_file(ring, kept->slot, result));
        if (!request)
            return 0;
        end_request(thread, process, completion_id(ring, user_data), true);
    } else if (operation == RING_CONNECT) {
        if (!result)
            open_connection(thread, process, TAG_CONNECT, PEEK(io_kiocb, request, file),
                            kept->start_ns);
    } else if (is_among(operation, OPENS)) {
        if (result >= 0)
            take_open(thread, process, resulting_file(ring, kept->slot, result), kept->flags);
    } else if (is_among(operation, BY_NAME)) {
        call->object = (struct object){process->key};
        if (result < 0)
            emit(thread, process, TAG_UNDO, kept->start_ns);
    } else if (has_moved && turns_out_different(thread, request, was_in_doubt)) {
        begin_request(thread, process, bpf_get_current_task(), true);
        end_request(thread, process, bpf_get_current_task(), true);
    }
    end_request(thread, process, id, has_moved);
    return 0;
}
