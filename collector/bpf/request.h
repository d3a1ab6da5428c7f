/* Asynchronous requests. One is a copy whose source or destination may be the process's own memory,
 * and lasts from its submission to its completion. If that is never seen, it lasts as long as the
 * process: so a full table or a missed completion adds flows, and loses none. */
#pragma once

#include "copy.h"
#include "indirect.h"

#define MAX_REQUESTS 16384

/* By any number that is unique among the requests in flight. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MAX_REQUESTS);
    __type(key, u64);
    __type(value, struct request);
} requests SEC(".maps");

const struct request no_request = {};

/* Says that some flows of a process, from a time until now, are not in the log. */
SUBPROGRAM int note_unfollowed(u64 process, u64 start_ns)
{
    struct fact told = fact_on(TOPIC_UNFOLLOWED, process, 0, current_window(), 0);
    u64 told_ns = value_with(told), now_ns = bpf_ktime_get_boot_ns();
    /* A gap reaches to the end of its recording, so the earliest stands for later ones. */
    struct lane *lane = told_ns <= start_ns ? NULL : lane_for(NULL, 1, start_ns);
    if (lane) {
        put_loss(lane, start_ns, now_ns, LOSS_UNFOLLOWED, 1);
        finish(lane);
        publish_with(told, start_ns);
    }
    return 0;
}

/* `process` is null if the request has outlived it. */
static __always_inline void count_request(const struct request *request, struct process *process,
                                          int step)
{
    struct state *from = request->source.key ? state_of(request->source.key) : NULL;
    struct state *to = request->object.key ? state_of(request->object.key) : NULL;
    if (from) {
        __sync_fetch_and_add(&from->standing_readers, step);
        if (process)
            __sync_fetch_and_add(&process->reads_in_flight, step);
    }
    if (to) {
        /* Readers must see it raised before they see it steady again. */
        raise_destination(to, &request->object);
        __sync_fetch_and_add(&to->standing_writers, step);
        count_kin_outputs(request->kin, step);
        if (process)
            __sync_fetch_and_add(&process->copies_in_flight, step);
    }
}

static __always_inline struct flow whole_request(struct thread *thread, struct process *process)
{
    struct call *call = &thread->call;
    struct state *from = state_of(call->source.key), *to = state_of(call->object.key);
    return (struct flow){actor_key(thread, process), mix(call->source.key * 3, call->object.key), 0,
                         from && to ? LOAD(from->life) + LOAD(to->life) : 0};
}

/* Ends the request with this id, if there is one. Another process can do so, with a reused id. */
SUBPROGRAM int end_request(struct thread *thread, struct process *process, u64 id, bool has_moved)
{
    struct request *request = bpf_map_lookup_elem(&requests, &id);
    if (!thread || !process || !request)
        return 0;
    struct call *call = &thread->call;
    bool is_own = request->owner == process->key;
    /* Its files may have been closed. */
    call->source = (struct object){request->source.key};
    call->object = (struct object){request->object.key};
    call->start_ns = request->start_ns;
    u64 end_ns = clock(thread);
    struct flow *whole = &thread->flow;
    *whole = whole_request(thread, process);
    if (!is_own || !(call->source.key | call->object.key)) {
        /* Ingest ends a process's requests with the process. */
    } else if (!has_moved) {
        call->object.key = call->object.key ?: call->source.key;
        if (request->is_recorded)
            emit(thread, process, TAG_UNDO, request->start_ns);
    } else if (!request->is_recorded && end_ns < request->busy_until_ns) {
        count_suppressed(REASON_BUSY, 1);
    } else if (!turns_busy(thread, TOPIC_COPY, whole, end_ns)) {
        record_copy(thread, process, TAG_COPY_END, end_ns);
    } else if (record_copy(thread, process, TAG_BUSY_COPY, end_ns + BUSY_NS)) {
        publish_busy(TOPIC_COPY, whole, end_ns);
    }
    if (request->is_in_doubt)
        note_unfollowed(request->owner, request->start_ns);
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
    if (request->is_in_doubt)
        note_unfollowed(request->owner, request->start_ns);
    count_request(request, NULL, -1);
    bpf_map_delete_elem(&requests, id);
    return 0;
}

/* Frees what a process that has ended leaves in the table. */
SUBPROGRAM int drop_requests(u64 owner)
{
    bpf_for_each_map_elem(&requests, drop_if_owned, &owner, 0);
    return 0;
}

/* Starts a request from `call.source` to `call.object` at `call.start_ns`. Either key can be 0.
 * With `will_end`, a busy interval can stand for its start. */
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
    if (!bpf_map_update_elem(&requests, &id, &no_request, BPF_NOEXIST))
        request = bpf_map_lookup_elem(&requests, &id);
    bool is_kept = request;
    request = request ?: &thread->spare_request;
    struct flow *whole = &thread->flow;
    *whole = whole_request(thread, process);
    request->owner = process->key;
    request->kin = process->kin;
    request->start_ns = call->start_ns;
    request->source = call->source;
    request->object = call->object;
    request->busy_until_ns = 0;
    if (is_kept && will_end && !thread->unit.id)
        request->busy_until_ns = busy_until(thread, TOPIC_COPY, whole, call->start_ns);
    if ((call->source.key | call->object.key) && !request->busy_until_ns)
        request->is_recorded = record_copy(thread, process, TAG_COPY, 0);
    count_request(request, process, 1);
    if (call->source.key) {
        thread->unit.has_other_inputs = true;
        raise_process(thread, process);
    }
    return 0;
}

/* What a request types is also printed, if the terminal echoes. That lasts as long as the process.
 */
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

/* A copy with an end that the usual handler cannot take is a request that lasts for its call, from
 * the last reading of the clock. */
SUBPROGRAM int enter_relay(struct thread *thread, struct process *process)
{
    if (!thread || !process)
        return 0;
    thread->call.peer.port = 0;
    thread->call.family = CALL_RELAY;
    thread->call.start_ns = thread->last_ns;
    begin_request(thread, process, bpf_get_current_task(), true);
    begin_echo(thread, process);
    return 0;
}
