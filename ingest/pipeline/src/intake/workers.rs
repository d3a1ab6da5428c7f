//! The loops of the intake's background threads: the readers, which turn received pieces into slices
//! in memory, the flusher, which decides when those are stored, and the importer of audit streams.
//!
//! A *stream* is a growing log that arrives in *pieces*, and a *slice* is a batch of edges and
//! facts. A stream is *drained* once it is closed and all of it has been read.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use backtrail_graph::{Batch, Result};

use super::label::StreamKind;
use super::recording_stream::READ_QUANTUM;
use super::state::Intake;
use super::stream::Stream;

/// How often the flusher and the audit importer look for work.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Each stream adds this much to the memory budget for unflushed slices. Over the budget, the oldest
/// are flushed, and at one and a half times the budget, reading pauses. Each flush has a fixed cost,
/// so a smaller budget would take more CPU.
const UNFLUSHED_BYTES_PER_HOST: usize = 1 << 20;
const MIN_UNFLUSHED_BUDGET_BYTES: usize = 320 << 20;
const MAX_UNFLUSHED_BUDGET_BYTES: usize = 4 << 30;
/// A stream is flushed at least this often, so a restart reads about this much of it again.
const MAX_UNFLUSHED_AGE: Duration = Duration::from_secs(300);
/// A stream is flushed once it has this many unflushed edges and facts. At twice as many, reading
/// it pauses.
const MAX_UNFLUSHED_BATCH_SIZE: usize = Batch::FULL_SIZE / 2;
/// The other servers of a cluster see only what is stored. So in a cluster, each poll also flushes
/// the stream that has waited longest and the streams of watched hosts, if they have waited this long.
const CLUSTER_FLUSH_DELAY: Duration = Duration::from_millis(1500);
const FAILURE_BACKOFF: Duration = Duration::from_secs(2);
/// Each addition to a journal rebuilds its provisional end. To bound that cost, the interval
/// between two imports of an audit stream is this many times as long as the last one took. A
/// *journal* is a host's stored audit events, and its *provisional end* is the slices made after
/// its checkpoint.
const AUDIT_INTERVAL_FACTOR: u32 = 5;
const MIN_AUDIT_INTERVAL: Duration = Duration::from_secs(1);

/// Runs one step of `stream`, and returns `None` if it fails. After an error, the stream is read
/// again from its checkpoint. After a panic, which would only recur, the stream is abandoned.
fn run_guarded<T>(
    intake: &Intake,
    stream: &Arc<Stream>,
    step: impl FnOnce() -> Result<T>,
) -> Option<T> {
    let error = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Some(value),
        Ok(Err(error)) => error.to_string(),
        Err(_) => {
            intake.remove(stream);
            match stream.abandon() {
                Ok(()) => "an internal error occurred, so the log was abandoned".to_owned(),
                Err(error) => error.to_string(),
            }
        }
    };
    let host = &stream.label.host;
    intake.observer.report_error(&format_args!("cannot store the log of {host}: {error}"));
    intake.sleep(FAILURE_BACKOFF);
    intake.enqueue(stream);
    None
}

/// Reads the queued recordings in turn, each for one `READ_QUANTUM`, until the intake stops.
pub(super) fn run_reader(intake: &Intake) {
    while let Some(stream) = intake.dequeue() {
        let must_wait_for_flush = intake.is_over_memory_limit.load(SeqCst)
            || stream.unflushed().batch_size > 2 * MAX_UNFLUSHED_BATCH_SIZE;
        if must_wait_for_flush {
            intake.sleep(READ_QUANTUM);
            intake.enqueue(&stream);
            continue;
        }
        let host_info = intake.host(&stream.label.host).info.lock().clone();
        let has_more = run_guarded(intake, &stream, || {
            stream.read_until(intake, &host_info, Instant::now() + READ_QUANTUM)
        });
        if has_more == Some(true) {
            intake.enqueue(&stream);
        }
    }
}

/// Flushes one recording, and removes it from the intake if that has finished it.
pub(super) fn flush_stream(intake: &Intake, stream: &Arc<Stream>) {
    let is_finished = run_guarded(intake, stream, || stream.flush(intake));
    if is_finished == Some(true) {
        intake.remove(stream);
    }
}

/// Flushes the recordings that are due, until the intake stops.
pub(super) fn run_flusher(intake: &Intake) {
    while intake.sleep(POLL_INTERVAL) {
        flush_due_streams(intake);
    }
}

fn flush_due_streams(intake: &Intake) {
    let mut streams = intake.streams(StreamKind::Recording);
    let mut unflushed_bytes: usize = streams.iter().map(|stream| stream.unflushed().bytes).sum();
    let budget = (streams.len() * UNFLUSHED_BYTES_PER_HOST)
        .clamp(MIN_UNFLUSHED_BUDGET_BYTES, MAX_UNFLUSHED_BUDGET_BYTES);
    let update_backpressure =
        |bytes| intake.is_over_memory_limit.store(bytes > budget + budget / 2, SeqCst);
    update_backpressure(unflushed_bytes);
    let busy_count = streams.iter().filter(|stream| stream.backlog_bytes() > 0).count();
    intake.busy_hosts.store(busy_count, SeqCst);

    // Drained streams come first, and then those that have waited longest.
    let now = Instant::now();
    streams.sort_by_cached_key(|stream| {
        (!stream.is_drained(), stream.unflushed().since.unwrap_or(now))
    });
    let mut is_first_overdue = true;
    for stream in streams {
        let age = stream.unflushed().since.map(|since| since.elapsed()).unwrap_or_default();
        let mut is_needed_by_cluster = false;
        if intake.needs_leases && age > CLUSTER_FLUSH_DELAY {
            is_needed_by_cluster = is_first_overdue || intake.is_watched(&stream.label.host);
            is_first_overdue = false;
        }
        let is_due = stream.is_drained()
            || is_needed_by_cluster
            || age > MAX_UNFLUSHED_AGE
            || unflushed_bytes > budget
            || stream.unflushed().batch_size > MAX_UNFLUSHED_BATCH_SIZE;
        if is_due && !intake.is_stopping() {
            unflushed_bytes = unflushed_bytes.saturating_sub(stream.unflushed().bytes);
            flush_stream(intake, &stream);
            update_backpressure(unflushed_bytes);
            run_guarded(intake, &stream, || stream.graph.merge_small_slices(stream.key()));
        }
    }
}

/// Imports what the audit streams have received, until the intake stops.
pub(super) fn run_audit_importer(intake: &Intake) {
    // The time before which each recently imported stream is left alone, by the stream's key.
    let mut not_before = HashMap::<String, Instant>::new();
    while intake.sleep(POLL_INTERVAL) {
        not_before.retain(|_, time| *time > Instant::now());
        for stream in intake.streams(StreamKind::Audit) {
            let has_work = stream.backlog_bytes() > 0 || stream.is_drained();
            if !has_work || not_before.contains_key(stream.key()) || intake.is_stopping() {
                continue;
            }
            let start = Instant::now();
            let is_finished = run_guarded(intake, &stream, || stream.import_audit(intake));
            if is_finished == Some(true) {
                intake.remove(&stream);
            }
            let interval = MIN_AUDIT_INTERVAL.max(AUDIT_INTERVAL_FACTOR * start.elapsed());
            not_before.insert(stream.key().to_owned(), start + interval);
        }
    }
}
