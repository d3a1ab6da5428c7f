/* The program that the recorder runs on its timer. It sends what the per-CPU buffers hold to the
 * ring and, in a sealed log, has each buffer attest that none of its frames has been removed. */
#pragma once

#include "cpu_buffer.h"

/* Writes a loss record for the events that were refused since the last flush, if there are any. */
static __always_inline void put_dropped_events(struct cpu_buffer *buffer,
                                               struct dropped_events *dropped, enum loss cause)
{
    if (dropped->events)
        put_loss(buffer, dropped->from_ns, dropped->until_ns, cause, dropped->events);
    dropped->events = 0;
}

/* Has an empty buffer prove that its key chain is where its last frame left it. Whoever has removed
 * a later frame cannot give that proof. Returns false if the ring has no room. */
static __always_inline bool attest(struct cpu_buffer *buffer, enum label label, u64 time_ns)
{
    derive_from_state(&buffer->chain, label, time_ns);
    *(struct block *)cursor(buffer) = buffer->chain.scratch;
    return output_to_ring(buffer, ENTRY_ATTESTATION, false);
}

/* Flushes one buffer, and returns the FLUSH_ flags. */
SUBPROGRAM int flush_buffer(u32 index, u32 label, u64 time_ns)
{
    struct cpu_buffer *buffer = try_lock_buffer(index);
    if (!buffer)
        return FLUSH_LEFT_RECORDS;
    bool is_sent = buffer->head.len < BUFFER_FULL_BYTES;
    int outcome = buffer->head.len ? FLUSH_FOUND_RECORDS : 0;
    if (is_sent || send_frame(buffer)) {
        put_dropped_events(buffer, &buffer->lost, LOSS_RING_FULL);
        put_dropped_events(buffer, &buffer->shed, LOSS_SHED);
        close_event(buffer);
        outcome |= buffer->head.len ? FLUSH_FOUND_RECORDS : 0;
        is_sent = send_frame(buffer);
    }
    if (is_sent && sealing_enabled && label >= LABEL_PRESENT)
        is_sent = attest(buffer, label, time_ns);
    unlock_buffer(buffer);
    return outcome | (is_sent ? 0 : FLUSH_LEFT_RECORDS);
}

/* Takes a `struct flush_args`, and returns the FLUSH_ flags of all buffers together. */
SEC("raw_tp")
int flush_buffers(u64 *context)
{
    const struct flush_args *args = (void *)context;
    int outcome = 0;
    u64 label = args->label;
    u64 time_ns = args->time_ns;
    for (u32 index = 0; index < MAX_BUFFERS && index < cpu_count * BUFFERS_PER_CPU; index++)
        outcome |= flush_buffer(index, label, time_ns);
    return outcome;
}

/* Computes the MAC of the first buffer's data under that buffer's key. Only a test loads this. */
SEC("raw_tp")
int test_mac(void *context)
{
    u32 first = 0;
    struct cpu_buffer *buffer = bpf_map_lookup_elem(&cpu_buffers, &first);
    if (buffer)
        compute_event_mac(buffer);
    return 0;
}
