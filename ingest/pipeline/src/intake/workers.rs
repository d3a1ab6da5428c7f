//! The threads that read streams, store them and import audit logs.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use backtrail_graph::{Batch, Result};

use super::stream::{Stream, StreamKind};
use super::{Intake, READ_QUANTUM};

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// Of slices in memory: for each host, and in all. With more the oldest are stored, and with half as much
/// again the reading waits. Each storing has a cost of its own, so less memory would take more CPU.
const UNFLUSHED_BYTES_PER_HOST: usize = 1 << 20;
const UNKEPT_BYTES: [usize; 2] = [320 << 20, 4 << 30];
/// A restart reads about this much of each host again.
const MAX_UNFLUSHED_AGE: Duration = Duration::from_secs(300);
const MAX_UNFLUSHED_BATCH_SIZE: usize = Batch::FULL_SIZE / 2;
/// A cluster's other servers see only what is stored. So there each look also stores the host that has waited
/// longest, and those that are asked about, once they have waited so long.
const CLUSTER_FLUSH_DELAY: Duration = Duration::from_millis(1500);
const FAILURE_BACKOFF: Duration = Duration::from_secs(2);
/// Each addition to a journal makes its provisional end again, so the next waits this many times what that took.
const AUDIT_INTERVAL_FACTOR: u32 = 5;
const MIN_AUDIT_INTERVAL: Duration = Duration::from_secs(1);

/// `None` if it failed. After an error the stream is read again from its checkpoint.
fn run_guarded<T>(
    intake: &Intake,
    stream: &Arc<Stream>,
    step: impl FnOnce() -> Result<T>,
) -> Option<T> {
    let error = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(done)) => return Some(done),
        Ok(Err(error)) => error.to_string(),
        Err(_) => {
            intake.remove(stream);
            stream.abandon().err().map_or("it was given up".to_owned(), |it| it.to_string())
        }
    };
    intake
        .observer
        .report_error(&format_args!("cannot store the log of {}: {error}", stream.label.host));
    intake.sleep(FAILURE_BACKOFF);
    intake.enqueue(stream);
    None
}

/// Streams take turns of the same length, which is each host's fair share.
pub(super) fn run_reader(intake: &Intake) {
    while let Some(stream) = intake.dequeue() {
        let is_full = || {
            intake.is_over_memory_limit.load(SeqCst)
                || stream.unflushed().batch_size > 2 * MAX_UNFLUSHED_BATCH_SIZE
        };
        if is_full() {
            intake.sleep(READ_QUANTUM);
            intake.enqueue(&stream);
            continue;
        }
        let site = intake.host(&stream.label.host).info.lock().clone();
        if run_guarded(intake, &stream, || {
            stream.read_until(intake, &site, Instant::now() + READ_QUANTUM)
        }) == Some(true)
        {
            intake.enqueue(&stream);
        }
    }
}

pub(super) fn flush_stream(intake: &Intake, stream: &Arc<Stream>) {
    if run_guarded(intake, stream, || stream.flush(intake)) == Some(true) {
        intake.remove(stream);
    }
}

pub(super) fn run_flusher(intake: &Intake) {
    while intake.sleep(POLL_INTERVAL) {
        let mut streams = intake.streams(StreamKind::Recording);
        let mut bytes: usize = streams.iter().map(|stream| stream.unflushed().bytes).sum();
        let most =
            (streams.len() * UNFLUSHED_BYTES_PER_HOST).clamp(UNKEPT_BYTES[0], UNKEPT_BYTES[1]);
        let tell = |bytes| intake.is_over_memory_limit.store(bytes > most + most / 2, SeqCst);
        tell(bytes);
        intake
            .busy_hosts
            .store(streams.iter().filter(|stream| stream.backlog_bytes() > 0).count(), SeqCst);
        let now = Instant::now();
        streams.sort_by_cached_key(|stream| {
            (!stream.is_drained(), stream.unflushed().since.unwrap_or(now))
        });
        let mut has_turn = true;
        for stream in streams {
            let waited = stream.unflushed().since.map(|since| since.elapsed()).unwrap_or_default();
            let is_wanted = intake.graph.is_shared()
                && waited > CLUSTER_FLUSH_DELAY
                && (std::mem::take(&mut has_turn) || intake.is_watched(&stream.label.host));
            let is_due = stream.is_drained()
                || is_wanted
                || waited > MAX_UNFLUSHED_AGE
                || bytes > most
                || stream.unflushed().batch_size > MAX_UNFLUSHED_BATCH_SIZE;
            if is_due && !intake.is_stopping() {
                bytes = bytes.saturating_sub(stream.unflushed().bytes);
                flush_stream(intake, &stream);
                tell(bytes);
                run_guarded(intake, &stream, || stream.graph.merge_small_slices(stream.key()));
            }
        }
    }
}

pub(super) fn run_audit_importer(intake: &Intake) {
    let mut due = HashMap::<String, Instant>::new();
    while intake.sleep(POLL_INTERVAL) {
        due.retain(|_, time| *time > Instant::now());
        for stream in intake.streams(StreamKind::Audit) {
            let has_work = stream.backlog_bytes() > 0 || stream.is_drained();
            if has_work && !due.contains_key(stream.key()) && !intake.is_stopping() {
                let start = Instant::now();
                if run_guarded(intake, &stream, || stream.import_audit(intake)) == Some(true) {
                    intake.remove(&stream);
                }
                due.insert(
                    stream.key().to_owned(),
                    start + MIN_AUDIT_INTERVAL.max(AUDIT_INTERVAL_FACTOR * start.elapsed()),
                );
            }
        }
    }
}
