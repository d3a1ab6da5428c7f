//! The threads that read streams, store them and import audit logs.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use backtrail_graph::{Batch, Result};

use super::stream::{Kind, Stream};
use super::{Intake, TURN};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// Of slices in memory: for each host, and in all. With more the oldest are stored, and with half as much
/// again the reading waits. Each storing has a cost of its own, so less memory would take more CPU.
const UNKEPT_BYTES_OF_HOST: usize = 1 << 20;
const UNKEPT_BYTES: [usize; 2] = [320 << 20, 4 << 30];
/// A restart reads about this much of each host again.
const UNKEPT_FOR: Duration = Duration::from_secs(300);
const UNKEPT_SIZE: usize = Batch::FULL_SIZE / 2;
/// A cluster's other servers see only what is stored. So there each look also stores the host that has waited
/// longest, and those that are asked about, once they have waited so long.
const UNKEPT_IN_CLUSTER: Duration = Duration::from_millis(1500);
const AFTER_FAILURE: Duration = Duration::from_secs(2);
/// Each addition to a journal makes its provisional end again, so the next waits this many times what that took.
const AUDIT_REST: u32 = 5;
const AUDIT_EVERY: Duration = Duration::from_secs(1);

/// `None` if it failed. After an error the stream is read again from its checkpoint.
fn guarded<T>(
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
        .trouble(&format_args!("cannot store the log of {}: {error}", stream.label.host));
    intake.rest(AFTER_FAILURE);
    intake.enqueue(stream);
    None
}

/// Streams take turns of the same length, which is each host's fair share.
pub(super) fn read(intake: &Intake) {
    while let Some(stream) = intake.dequeue() {
        let is_full = || intake.is_overfull.load(SeqCst) || stream.unkept().size > 2 * UNKEPT_SIZE;
        if is_full() {
            intake.rest(TURN);
            intake.enqueue(&stream);
            continue;
        }
        let site = intake.host(&stream.label.host).site.lock().clone();
        if guarded(intake, &stream, || stream.take_turn(intake, &site, Instant::now() + TURN))
            == Some(true)
        {
            intake.enqueue(&stream);
        }
    }
}

pub(super) fn keep_one(intake: &Intake, stream: &Arc<Stream>) {
    if guarded(intake, stream, || stream.keep(intake)) == Some(true) {
        intake.remove(stream);
    }
}

pub(super) fn keep(intake: &Intake) {
    while intake.rest(LOOK_EVERY) {
        let mut streams = intake.streams(Kind::Recording);
        let mut bytes: usize = streams.iter().map(|stream| stream.unkept().bytes).sum();
        let most = (streams.len() * UNKEPT_BYTES_OF_HOST).clamp(UNKEPT_BYTES[0], UNKEPT_BYTES[1]);
        let tell = |bytes| intake.is_overfull.store(bytes > most + most / 2, SeqCst);
        tell(bytes);
        intake
            .busy_hosts
            .store(streams.iter().filter(|stream| stream.backlog() > 0).count(), SeqCst);
        let now = Instant::now();
        streams
            .sort_by_cached_key(|stream| (!stream.is_over(), stream.unkept().since.unwrap_or(now)));
        let mut has_turn = true;
        for stream in streams {
            let waited = stream.unkept().since.map(|since| since.elapsed()).unwrap_or_default();
            let is_wanted = intake.graph.is_shared()
                && waited > UNKEPT_IN_CLUSTER
                && (std::mem::take(&mut has_turn) || intake.is_watched(&stream.label.host));
            let is_due = stream.is_over()
                || is_wanted
                || waited > UNKEPT_FOR
                || bytes > most
                || stream.unkept().size > UNKEPT_SIZE;
            if is_due && !intake.is_stopping() {
                bytes = bytes.saturating_sub(stream.unkept().bytes);
                keep_one(intake, &stream);
                tell(bytes);
                guarded(intake, &stream, || stream.graph.merge_small(stream.key()));
            }
        }
    }
}

pub(super) fn import_audit(intake: &Intake) {
    let mut due = HashMap::<String, Instant>::new();
    while intake.rest(LOOK_EVERY) {
        due.retain(|_, time| *time > Instant::now());
        for stream in intake.streams(Kind::Audit) {
            let has_work = stream.backlog() > 0 || stream.is_over();
            if has_work && !due.contains_key(stream.key()) && !intake.is_stopping() {
                let start = Instant::now();
                if guarded(intake, &stream, || stream.import_audit(intake)) == Some(true) {
                    intake.remove(&stream);
                }
                due.insert(
                    stream.key().to_owned(),
                    start + AUDIT_EVERY.max(AUDIT_REST * start.elapsed()),
                );
            }
        }
    }
}
