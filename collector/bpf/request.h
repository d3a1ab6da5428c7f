/* Asynchronous requests, as io_uring and AIO make them. A request is a copy whose source or
 * destination may be the process's own memory, and it lasts from its submission to its completion.
 * If the completion is never seen, the request lasts as long as the process. So a full table or a
 * missed completion adds flows, and loses none.
 *
 * While a request lasts, it counts as an ongoing flow at both ends, so that `cache.h` does not take
 * other flows through them for repeats. */
#pragma once

#include "copy.h"
#include "indirect.h"

#define MAX_REQUESTS 16384

/* The requests in flight, by any number that is unique among them. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_REQUESTS);
    __type(key, u64);
    __type(value, struct request);
} requests SEC(".maps");

const struct request empty_request = {};

/* Records a loss: some flows of the process, from `start_ns` until now, are not in the log. */
SUBPROGRAM int report_unfollowed(u64 process, u64 start_ns)
{
    struct fact reported = make_fact(FACT_UNFOLLOWED, process, 0, current_window(), 0);
    u64 reported_ns = cached_value(reported);
    u64 now_ns = bpf_ktime_get_boot_ns();
    /* Such a gap reaches to the end of the recording, so the earliest stands for later ones. */
    struct cpu_buffer *buffer = reported_ns <= start_ns ? NULL : claim_buffer(NULL, 1, start_ns);
    if (buffer) {
        put_loss(buffer, start_ns, now_ns, LOSS_UNFOLLOWED, 1);
        end_event(buffer);
        cache_value(reported, start_ns);
    }
    return 0;
}

/* Adds `step`, which is 1 or -1, to each count of ongoing flows that the request is part of.
 * `process` is null if the request has outlived its process. */
static __always_inline void count_request(const struct request *request, struct process *process,
                                          int step)
{
    struct object_state *from = request->source.key ? state_of(request->source.key) : NULL;
    struct object_state *to = request->object.key ? state_of(request->object.key) : NULL;
    if (from) {
        __sync_fetch_and_add(&from->ongoing_readers, step);
        if (process)
            __sync_fetch_and_add(&process->reads_in_flight, step);
    }
    if (to) {
        /* Readers must see the destination raised before they see it stable again. */
        raise_destination(to, &request->object);
        __sync_fetch_and_add(&to->ongoing_writers, step);
        count_group_outputs(request->memory_group, step);
        if (process)
            __sync_fetch_and_add(&process->copies_in_flight, step);
    }
}

/* Combines the request's source and destination into one flow, for busy intervals (`busy.h`). The
 * factor 3 keeps the two directions apart, because `mix` is symmetric. */
static __always_inline struct flow request_flow(struct thread *thread, struct process *process)
{
    struct call *call = &thread->call;
    struct object_state *from = state_of(call->source.key);
    struct object_state *to = state_of(call->object.key);
    return (struct flow){actor_key(thread, process), mix(call->source.key * 3, call->object.key), 0,
                         from && to ? READ_ONCE(from->epoch) + READ_ONCE(to->epoch) : 0};
}

/* Ends the request with this id, if there is one. When an id is reused, the caller can be another
 * process than the owner. */
SUBPROGRAM int end_request(struct thread *thread, struct process *process, u64 id, bool has_moved)
{
    struct request *request = bpf_map_lookup_elem(&requests, &id);
    if (!thread || !process || !request)
        return 0;
    struct call *call = &thread->call;
    bool is_own = request->owner == process->key;
    /* Only the keys are used, since the request's files may have been closed. */
    call->source = (struct object){request->source.key};
    call->object = (struct object){request->object.key};
    call->start_ns = request->start_ns;
    u64 end_ns = read_clock(thread);
    struct flow *combined = &thread->flow;
    *combined = request_flow(thread, process);
    if (!is_own || !(call->source.key | call->object.key)) {
        /* Nothing is recorded. Ingest ends a process's requests when the process ends. */
    } else if (!has_moved) {
        call->object.key = call->object.key ?: call->source.key;
        if (request->is_recorded)
            emit(thread, process, TAG_UNDO, request->start_ns);
    } else if (!request->is_recorded && end_ns < request->busy_until_ns) {
        count_suppressed(REASON_BUSY, 1);
    } else if (!becomes_busy(thread, FACT_COPY, combined, end_ns)) {
        record_copy(thread, process, TAG_COPY_END, end_ns);
    } else if (record_copy(thread, process, TAG_BUSY_COPY, end_ns + BUSY_NS)) {
        cache_busy_interval(FACT_COPY, combined, end_ns);
    }
    if (request->is_unresolved)
        report_unfollowed(request->owner, request->start_ns);
    if (is_own && request->source.key)
        raise_process(thread, process);
    count_request(request, is_own ? process : NULL, -1);
    bpf_map_delete_elem(&requests, &id);
    return 0;
}

static long drop_if_owned(void *map, u64 *id, struct request *request, u64 *owner)
{
    if (request->owner != *owner)
        return 0;
    if (request->is_unresolved)
        report_unfollowed(request->owner, request->start_ns);
    count_request(request, NULL, -1);
    bpf_map_delete_elem(&requests, id);
    return 0;
}

/* Frees the requests that a process that has ended leaves in the table. */
SUBPROGRAM int drop_requests(u64 owner)
{
    bpf_for_each_map_elem(&requests, drop_if_owned, &owner, 0);
    return 0;
}

/* Starts a request from `call.source` to `call.object` at `call.start_ns`. Either key can be 0, for
 * the process's memory. If `will_end` promises a completion, a busy interval can stand for the
 * request's start. */
SUBPROGRAM int begin_request(struct thread *thread, struct process *process, u64 id, bool will_end)
{
    if (!thread || !process)
        return 0;
    struct call *call = &thread->call;
    describe_indirect(thread, process, &call->source, false, call->start_ns);
    call->corked_family = corked_family(&call->object);
    describe_indirect(thread, process, &call->object, true, call->start_ns);
    struct request *request = NULL;
    process->has_requests = true;
    if (!bpf_map_update_elem(&requests, &id, &empty_request, BPF_NOEXIST))
        request = bpf_map_lookup_elem(&requests, &id);
    bool is_tracked = request;
    request = request ?: &thread->spare_request;
    struct flow *combined = &thread->flow;
    *combined = request_flow(thread, process);
    request->owner = process->key;
    request->memory_group = process->memory_group;
    request->start_ns = call->start_ns;
    request->source = call->source;
    request->object = call->object;
    request->busy_until_ns = 0;
    if (is_tracked && will_end && !thread->unit.id)
        request->busy_until_ns = busy_until(thread, FACT_COPY, combined, call->start_ns);
    if ((call->source.key | call->object.key) && !request->busy_until_ns)
        request->is_recorded = record_copy(thread, process, TAG_COPY, 0);
    count_request(request, process, 1);
    if (call->source.key) {
        thread->unit.has_other_inputs = true;
        raise_process(thread, process);
    }
    return 0;
}

/* What a request types into a terminal is also printed, if the terminal echoes. This starts a
 * second request for that, which lasts as long as the process. */
static __always_inline void begin_echo(struct thread *thread, struct process *process)
{
    struct object *object = &thread->call.object;
    if (kind_of(object->key) != KIND_TERMINAL || !is_terminal_master(object->file) ||
        !echoes(object->file))
        return;
    object->key = terminal_key(terminal_of(object->file), false);
    thread->call.source.key = 0;
    u64 id = mix(process->key, object->key);
    if (!bpf_map_lookup_elem(&requests, &id))
        begin_request(thread, process, id, false);
}

/* Handles a copy with an end that `copy.h` cannot deal with. The copy becomes a request that lasts
 * from the thread's last clock reading to the end of the call. */
SUBPROGRAM int enter_indirect_copy(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    thread->call.peer.port = 0;
    thread->call.family = FAMILY_INDIRECT_COPY;
    thread->call.start_ns = thread->last_ns;
    begin_request(thread, process, bpf_get_current_task(), true);
    begin_echo(thread, process);
    return 0;
}
