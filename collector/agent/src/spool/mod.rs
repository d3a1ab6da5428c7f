//! The spool: the queue on disk of the logs that wait for the server, oldest first.
//!
//! Each log has a numbered subdirectory, whose layout `log.rs` describes. The recording thread
//! appends through a [`Writer`], and the upload thread takes chunks and acknowledges them.
//!
//! A full spool drops nothing; its writer waits. The kernel then refuses new records and counts
//! them, so the gap is exact and the kernel's reduction of repeats knows of it. A flood therefore
//! cannot push out what came before it.
//!
//! A *chunk* is what one upload carries. A *checkpoint* is a record which states that the log is
//! complete up to its time, and *urgent* records are those of critical events, such as an exec.

mod log;
mod metadata;
#[cfg(test)]
mod tests;

use std::collections::{HashSet, VecDeque};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use backtrail_collector::signals;
use backtrail_event::seal::PublicKey;
use backtrail_protocol::messages::{LogKind, MAX_UPLOAD_BYTES};
use parking_lot::{Condvar, Mutex};
use tracing::{error, warn};

use self::log::SpooledLog;
pub use self::log::{Chunk, Sealing};
use crate::state;

/// A log's directory is named by its number, with this many digits.
const NAME_DIGITS: usize = 10;
const MAX_SEGMENT_BYTES: u64 = 4 << 20;
/// The most bytes that wait in memory while the disk is full. A stopping agent may exceed both this
/// limit and the spool's capacity by as much again.
const MAX_MEMORY_BYTES: u64 = 4 << 20;
/// The interval at which a writer that waits for room retries the disk and looks for a stop signal.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// After this time since the last upload, new records are sent as soon as they include a checkpoint.
const MIN_UPLOAD_INTERVAL: Duration = Duration::from_millis(400);
/// After this time since the last upload, new records are sent even without a checkpoint.
const MAX_UPLOAD_INTERVAL: Duration = Duration::from_millis(750);
/// Urgent records are sent at once, in up to this many uploads in a row.
const URGENT_BURST: u32 = 20;
/// After a burst, urgent uploads are limited to one in this interval.
const URGENT_INTERVAL: Duration = Duration::from_millis(100);

pub struct Spool {
    dir: PathBuf,
    /// The most bytes that the segments of all logs may take on disk.
    pub capacity: u64,
    segment_bytes: u64,
    inner: Mutex<Inner>,
    changed: Condvar,
}

#[derive(Default)]
struct Inner {
    /// The logs, oldest first. The first is being uploaded, and the last is being written.
    logs: VecDeque<SpooledLog>,
    next_log_number: u64,
    /// The key that the server has given in this run.
    server_key: Option<PublicKey>,
    /// Whether a checkpoint has been written since the last upload.
    has_checkpoint: bool,
    /// Whether urgent records have been written since the last upload.
    is_urgent: bool,
    /// The time from which a whole burst of urgent uploads is allowed again.
    burst_refilled_at: Option<Instant>,
    /// Whether the agent is stopping, so that the writer must not wait for room.
    is_stopping: bool,
    is_closed: bool,
    has_reported_full: bool,
    has_reported_write_error: bool,
    /// The segments that are complete and have been flushed to the disk.
    synced_segments: HashSet<PathBuf>,
}

impl Inner {
    fn unsent_bytes(&self) -> u64 {
        self.logs.iter().map(SpooledLog::unsent_bytes).sum()
    }

    fn has_chunk(&self) -> bool {
        self.logs.front().is_some_and(SpooledLog::has_chunk)
    }

    /// Returns the time until a whole burst of urgent uploads is allowed again.
    fn burst_refill_time(&self, now: Instant) -> Duration {
        self.burst_refilled_at.map_or(Duration::ZERO, |time| time.saturating_duration_since(now))
    }
}

impl Spool {
    /// Opens the spool in `dir`, with the logs that earlier runs have left. A directory that cannot
    /// be created is no error, because records can still wait in memory.
    pub fn open(dir: &Path, capacity: u64) -> io::Result<Self> {
        let _ = state::create_private_dir(dir);
        let mut log_dirs = Vec::new();
        for entry in fs::read_dir(dir).into_iter().flatten() {
            let entry = entry?;
            // `--state` may point anywhere, so the spool touches only names that it gives itself.
            let name = entry.file_name().into_string().unwrap_or_default();
            if name.len() == NAME_DIGITS
                && let Ok(number) = name.parse::<u32>()
            {
                log_dirs.push((number, entry.path()));
            }
        }
        log_dirs.sort();

        let mut inner = Inner::default();
        for (number, path) in log_dirs {
            inner.next_log_number = u64::from(number) + 1;
            match SpooledLog::load(path.clone()) {
                Ok(Some(log)) => inner.logs.push_back(log),
                // An earlier run was killed while it was creating or deleting this log.
                Ok(None) => drop(fs::remove_dir_all(&path)),
                Err(error) => warn!("cannot read {path:?}, which is left as it is: {error}"),
            }
        }
        Ok(Self {
            dir: dir.to_owned(),
            capacity,
            segment_bytes: MAX_SEGMENT_BYTES.min(capacity / 8),
            inner: inner.into(),
            changed: Condvar::new(),
        })
    }

    /// Returns the writer of a new log, which ends the log before it. The first write to a `.btl`
    /// log must be its whole header, and never waits for room.
    pub fn writer(&self, kind: LogKind, sealing: Sealing) -> Writer<'_> {
        let mut writer = Writer { spool: self, sealing, has_log: false };
        if kind == LogKind::Audit {
            writer.begin_log(kind, &[]);
        }
        writer
    }

    /// Completes the deferred seals. This must be called before the first chunk is taken.
    pub fn set_server_key(&self, key: PublicKey) {
        let mut inner = self.inner.lock();
        for log in &mut inner.logs {
            log.complete_deferred_seal(&key);
        }
        inner.server_key = Some(key);
    }

    /// Returns the server's key if the server can verify no more of the running session.
    pub fn key_for_new_session(&self) -> Option<PublicKey> {
        let inner = self.inner.lock();
        let key = inner.server_key.as_ref()?;
        inner.logs.back()?.needs_new_session(key).then(|| key.clone())
    }

    /// Saves the roots of seals that are still deferred. The spool must be closed.
    pub fn save_roots(&self) -> io::Result<()> {
        self.inner.lock().logs.iter_mut().try_for_each(SpooledLog::save_root)
    }

    /// Asks for the records written so far to be uploaded at once.
    pub fn mark_urgent(&self) {
        self.inner.lock().is_urgent = true;
        self.changed.notify_all();
    }

    /// Notes that only the last records are still to be written. From now on the writer has some
    /// extra room, and fails rather than waits if that runs out.
    pub fn mark_stopping(&self) {
        self.inner.lock().is_stopping = true;
    }

    /// Ends all logs. Nothing may be written after this.
    pub fn close(&self) {
        let mut inner = self.inner.lock();
        inner.logs.iter_mut().for_each(|log| log.is_ended = true);
        inner.is_closed = true;
        self.changed.notify_all();
    }

    pub fn is_closed(&self) -> bool {
        self.inner.lock().is_closed
    }

    /// Sleeps until the spool is closed, or at most for `timeout`.
    pub fn sleep_until_closed(&self, timeout: Duration) {
        self.changed.wait_while_for(&mut self.inner.lock(), |inner| !inner.is_closed, timeout);
    }

    /// Waits until the next upload is due. Returns its chunk, or `None` for a heartbeat, and the
    /// number of other bytes that are still to be sent.
    pub fn next_chunk(
        &self,
        last_upload: Instant,
        heartbeat_interval: Duration,
    ) -> (Option<Chunk>, u64) {
        let mut inner = self.inner.lock();
        loop {
            let delay = self.time_until_upload(&inner, last_upload, heartbeat_interval);
            if delay.is_zero() {
                break;
            }
            self.changed.wait_for(&mut inner, delay);
        }
        if std::mem::take(&mut inner.is_urgent) {
            let now = Instant::now();
            let refill_time = inner.burst_refill_time(now).min(URGENT_BURST * URGENT_INTERVAL);
            inner.burst_refilled_at = Some(now + refill_time + URGENT_INTERVAL);
        }
        inner.has_checkpoint = false;
        let chunk =
            inner.logs.front_mut().filter(|log| log.has_chunk()).map(SpooledLog::next_chunk);
        // A later log counts as at least one byte, because even an empty one is still to be sent.
        let in_later_logs: u64 =
            inner.logs.iter().skip(1).map(|log| log.unsent_bytes().max(1)).sum();
        let in_first_log = chunk.as_ref().map_or(0, |chunk| chunk.remaining_bytes);
        (chunk, in_first_log + in_later_logs)
    }

    fn time_until_upload(
        &self,
        inner: &Inner,
        last_upload: Instant,
        heartbeat_interval: Duration,
    ) -> Duration {
        let has_ended_log = inner.logs.front().is_some_and(|log| log.is_ended);
        let has_backlog = inner.unsent_bytes() >= (MAX_UPLOAD_BYTES as u64).min(self.capacity) / 2;
        if has_ended_log || has_backlog || inner.is_closed {
            return Duration::ZERO;
        }
        if !inner.has_chunk() {
            return heartbeat_interval.saturating_sub(last_upload.elapsed());
        }
        let interval = if inner.has_checkpoint { MIN_UPLOAD_INTERVAL } else { MAX_UPLOAD_INTERVAL };
        let delay = interval.saturating_sub(last_upload.elapsed());
        if !inner.is_urgent {
            return delay;
        }
        let refill_time = inner.burst_refill_time(Instant::now());
        delay.min(refill_time.saturating_sub(URGENT_BURST * URGENT_INTERVAL))
    }

    /// Applies the server's reply to `chunk`, and deletes what the server has made durable.
    pub fn acknowledge(&self, chunk: &Chunk, received: Option<u64>) {
        let mut inner = self.inner.lock();
        if let Some(finished) = inner.logs.pop_front_if(|log| log.acknowledge(chunk, received)) {
            finished.delete();
        }
        if inner.unsent_bytes() == 0 {
            inner.has_reported_full = false;
        }
        self.changed.notify_all();
    }

    /// Drops the logs that were being sent before this machine was cloned. The original sends them.
    pub fn drop_inherited_logs(&self) {
        let logs = &mut self.inner.lock().logs;
        while let Some(log) = logs.pop_front_if(|log| log.is_ended && log.is_begun_on_server()) {
            log.delete();
        }
    }

    /// Sends the rest of each partly sent log under a new name. This follows a new enrolment,
    /// because the server has closed the logs that were being sent with the revoked credential.
    pub fn rename_begun_logs(&self) {
        for log in &mut self.inner.lock().logs {
            if log.is_begun_on_server() && log.unsent_bytes() > 0 {
                log.restart_under_new_name();
            }
        }
    }

    /// Flushes the segments to the disk, so that they survive a power cut. That is worth its cost
    /// only while the server is away.
    pub fn sync(&self) {
        let mut inner = self.inner.lock();
        let mut segments: Vec<_> = inner.logs.iter().flat_map(SpooledLog::segment_paths).collect();
        let already_synced = std::mem::take(&mut inner.synced_segments);
        // The writer must not wait for the disk.
        drop(inner);
        for path in segments.iter().filter(|path| !already_synced.contains(*path)) {
            let _ = File::open(path).and_then(|file| file.sync_data());
        }
        // The last segment may still grow.
        segments.pop();
        self.inner.lock().synced_segments = segments.into_iter().collect();
    }
}

/// Appends to one log of the spool. A write waits while the spool is full, and a flush marks a
/// checkpoint.
pub struct Writer<'a> {
    spool: &'a Spool,
    sealing: Sealing,
    /// Whether the log has been added to the spool, which for a `.btl` log needs its header.
    has_log: bool,
}

impl Writer<'_> {
    fn begin_log(&mut self, kind: LogKind, header: &[u8]) {
        let mut inner = self.spool.inner.lock();
        let dir = self.spool.dir.join(format!("{:0NAME_DIGITS$}", inner.next_log_number));
        inner.next_log_number += 1;
        let mut log =
            SpooledLog::new(dir, kind, header.to_vec(), std::mem::take(&mut self.sealing));
        if let Some(key) = &inner.server_key {
            log.complete_deferred_seal(key);
        }
        inner.logs.iter_mut().for_each(|earlier| earlier.is_ended = true);
        inner.logs.push_back(log);
        self.has_log = true;
        self.write_to_disk(&mut inner);
        self.spool.changed.notify_all();
    }

    /// Moves the log's bytes from memory to the disk, and reports the first of a run of failures.
    fn write_to_disk(&self, inner: &mut Inner) {
        let result =
            inner.logs.back_mut().map_or(Ok(()), |log| log.write_to_disk(self.spool.segment_bytes));
        let was_reported = std::mem::replace(&mut inner.has_reported_write_error, result.is_err());
        if !was_reported && let Err(error) = result {
            error!("cannot write the spool, so records wait in memory: {error}");
        }
    }

    /// Returns the number of bytes that can be appended now.
    fn free_bytes(&self, inner: &Inner) -> u64 {
        let extra = if inner.is_stopping { MAX_MEMORY_BYTES } else { 0 };
        // One segment is reserved, because the first can be nearly all acknowledged and still exist.
        let disk_limit = self.spool.capacity - self.spool.segment_bytes + extra;
        let memory_limit = MAX_MEMORY_BYTES + extra;
        let in_memory = inner.logs.back().map_or(0, SpooledLog::bytes_in_memory) as u64;
        disk_limit.saturating_sub(inner.unsent_bytes()).min(memory_limit.saturating_sub(in_memory))
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.has_log {
            self.begin_log(LogKind::Btl, bytes);
            return Ok(bytes.len());
        }
        let mut inner = self.spool.inner.lock();
        while self.free_bytes(&inner) == 0 {
            if inner.is_stopping {
                return Err(io::Error::other("the spool is full, and its last records are a gap"));
            }
            self.spool.changed.wait_for(&mut inner, POLL_INTERVAL);
            inner.is_stopping |= signals::is_stop_pending();
            self.write_to_disk(&mut inner);
            if self.free_bytes(&inner) == 0 && !inner.has_reported_full {
                inner.has_reported_full = true;
                warn!("the spool is full; what the kernel cannot hold meanwhile will be a gap");
            }
        }
        let len = bytes.len().min(self.free_bytes(&inner) as usize);
        let was_empty = inner.unsent_bytes() == 0;
        if let Some(log) = inner.logs.back_mut() {
            log.append(&bytes[..len]);
        }
        self.write_to_disk(&mut inner);
        // The uploader needs waking only to start its timer, or if a backlog is building up.
        let backlog_bytes = self.spool.segment_bytes.min(MAX_UPLOAD_BYTES as u64 / 2);
        if was_empty || inner.unsent_bytes() >= backlog_bytes {
            self.spool.changed.notify_all();
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.spool.inner.lock().has_checkpoint = true;
        self.spool.changed.notify_all();
        Ok(())
    }
}
