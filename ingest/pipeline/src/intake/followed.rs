//! The log file of `serve --collect`, which the intake reads while the recorder writes it. The file
//! is the buffer between the two, so a slow reader loses nothing.
//!
//! While the disk is full, a few megabytes wait in memory. Beyond that the recorder blocks, and the
//! records that the kernel then has no room for are counted and become a gap.
//!
//! The *intake* is the part of the server that reads growing logs, which it calls *streams*.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use backtrail_event::Header;
use backtrail_graph::{Gap, GapCode, Time};
use parking_lot::{Condvar, Mutex};

use super::host_info::HostInfo;
use super::recording_stream::READ_QUANTUM;
use super::state::Intake;
use super::stream::Stream;
use crate::local_logs;

/// The most bytes that wait in memory while the disk is full.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
/// The longest time for which written bytes stay unsynced.
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const DISK_FULL_REASON: &str = "the disk is full, so the latest records cannot be written";

/// The writer that the recorder writes its log to. A flush makes the log so far available to the
/// intake. Create it with [`Intake::follow`].
pub struct FollowedLog {
    shared: Arc<Shared>,
    follower: Option<JoinHandle<()>>,
    /// Returns whether the process has been asked to stop, which ends a wait for room on the disk.
    is_stopping: fn() -> bool,
}

/// What the recorder's thread shares with the follower's thread.
struct Shared {
    intake: Arc<Intake>,
    stream: Arc<Stream>,
    file: File,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The bytes that the disk has refused so far.
    unwritten: Vec<u8>,
    written_bytes: u64,
    /// Whether the recorder has flushed, which it does after each checkpoint record. The reader can
    /// then make more of the log visible.
    has_new_data: bool,
    is_closed: bool,
}

impl Intake {
    /// Starts to follow the new log `file` at `path`, which the caller has locked with
    /// [`local_logs::claim`]. The logs that killed recorders have left beside it are imported first.
    pub fn follow(
        self: &Arc<Self>,
        file: File,
        path: &Path,
        header: &Header,
        is_stopping: fn() -> bool,
    ) -> io::Result<FollowedLog> {
        let reader = File::open(path)?;
        let stream = Stream::from_file(self.graph.clone(), &header.host, &header.session, reader);
        let shared = Arc::new(Shared {
            intake: self.clone(),
            stream: Arc::new(stream),
            file,
            state: Mutex::default(),
            changed: Condvar::new(),
        });
        let dir = path.with_file_name("");
        let follower = {
            let shared = shared.clone();
            thread::Builder::new().name("follower".to_owned()).spawn(move || {
                let Intake { graph, policy, observer, .. } = &*shared.intake;
                for failure in local_logs::recover(graph, policy, &dir) {
                    observer.report_error(&failure);
                }
                shared.intake.insert(shared.stream.clone());
                shared.follow();
            })?
        };
        Ok(FollowedLog { shared, follower: Some(follower), is_stopping })
    }
}

impl Shared {
    /// Writes as much of the unwritten bytes as the disk accepts. A full disk is not an error.
    fn write_out(&self, state: &mut State) -> io::Result<()> {
        while !state.unwritten.is_empty() {
            match (&self.file).write(&state.unwritten) {
                Ok(len) => {
                    state.unwritten.drain(..len);
                    state.written_bytes += len as u64;
                }
                Err(error) => match error.kind() {
                    ErrorKind::Interrupted => {}
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded => return Ok(()),
                    _ => return Err(error),
                },
            }
        }
        Ok(())
    }

    /// The follower's loop, which runs until the log is closed. It hands new bytes to the intake's
    /// readers, retries what the disk has refused, and syncs the file.
    fn follow(&self) {
        let Self { intake, stream, .. } = self;
        let mut is_disk_full = false;
        let mut sync_at = None;
        loop {
            let mut state = self.state.lock();
            if !state.has_new_data && !state.is_closed {
                if is_disk_full || sync_at.is_some() {
                    self.changed.wait_for(&mut state, RETRY_INTERVAL);
                } else {
                    self.changed.wait(&mut state);
                }
            }
            // The recorder gets any other error itself, from its next write.
            let _ = self.write_out(&mut state);
            let was_disk_full = is_disk_full;
            is_disk_full = !state.unwritten.is_empty();
            let written_bytes = state.written_bytes;
            let is_closed = state.is_closed;
            state.has_new_data = false;
            drop(state);

            // The reader must never get a partial header, which is all that a full disk may have taken.
            let is_readable = !is_disk_full || stream.received_bytes.load(SeqCst) > 0;
            if is_readable && stream.received_bytes.swap(written_bytes, SeqCst) != written_bytes {
                intake.enqueue(stream);
                sync_at.get_or_insert(Instant::now() + SYNC_INTERVAL);
            }
            if is_disk_full != was_disk_full {
                let gap = Gap::open_ended(GapCode::DiskFull, Time::now(), DISK_FULL_REASON);
                intake
                    .graph
                    .set_absence(&stream.label.host, is_disk_full.then(|| (gap, Vec::new())));
            }
            if sync_at.take_if(|time| *time <= Instant::now()).is_some() {
                let _ = self.file.sync_data();
            }
            if is_closed {
                return;
            }
        }
    }
}

impl Write for FollowedLog {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut state = self.shared.state.lock();
        state.unwritten.extend_from_slice(bytes);
        self.shared.write_out(&mut state)?;
        if !state.unwritten.is_empty() {
            self.shared.changed.notify_all();
        }
        while state.unwritten.len() > MAX_UNWRITTEN_BYTES {
            if (self.is_stopping)() {
                return Err(ErrorKind::StorageFull.into());
            }
            self.shared.changed.wait_for(&mut state, RETRY_INTERVAL);
            self.shared.write_out(&mut state)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.shared.state.lock().has_new_data = true;
        self.shared.changed.notify_all();
        Ok(())
    }
}

impl FollowedLog {
    fn stop_follower(&mut self) {
        self.shared.state.lock().is_closed = true;
        self.shared.changed.notify_all();
        if let Some(follower) = self.follower.take() {
            let _ = follower.join();
        }
    }

    /// Reads and stores the remainder of the log. If this fails, the next command that writes to the
    /// store recovers the log.
    pub fn close(mut self) -> Result<(), crate::Error> {
        self.stop_follower();
        let Shared { intake, stream, file, state, .. } = &*self.shared;
        file.sync_all().map_err(backtrail_event::Error::Io)?;
        stream.is_closed.store(true, SeqCst);
        while stream.read_until(intake, &HostInfo::default(), Instant::now() + READ_QUANTUM)? {}
        stream.flush(intake)?;
        intake.remove(stream);
        if !state.lock().unwritten.is_empty() {
            intake.observer.report_error(&"the disk is full, so the end of the recording is a gap");
        }
        Ok(intake.graph.flush()?)
    }
}

impl Drop for FollowedLog {
    fn drop(&mut self) {
        self.stop_follower();
    }
}
