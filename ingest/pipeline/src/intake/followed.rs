//! The log of `serve --collect`, which is read while the recorder writes it. The disk is the buffer, so a slow
//! reader loses nothing.
//!
//! While the disk is full, some megabytes wait in memory. After that the recorder waits, and what the kernel
//! then has no room for is counted and becomes a gap.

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

use super::stream::Stream;
use super::{HostInfo, Intake, READ_QUANTUM};
use crate::local_logs;

const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(200);
const SYNC_INTERVAL: Duration = Duration::from_secs(1);
const DISK_FULL_REASON: &str = "the disk is full, so the latest records cannot be written";

pub struct FollowedLog {
    shared: Arc<Shared>,
    follower: Option<JoinHandle<()>>,
    /// Says whether the process has been asked to stop, which ends the wait for room on the disk.
    is_stopping: fn() -> bool,
}

struct Shared {
    intake: Arc<Intake>,
    stream: Arc<Stream>,
    file: File,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// What the disk has refused.
    unwritten: Vec<u8>,
    written_bytes: u64,
    /// The recorder has written a checkpoint, so the reader can make more of the log visible.
    has_new_data: bool,
    is_closed: bool,
}

impl Intake {
    /// Follows the new, claimed log at `path`, once what killed recorders have left beside it is imported.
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
        let directory = path.with_file_name("");
        let follower = {
            let shared = shared.clone();
            thread::Builder::new().name("follower".to_owned()).spawn(move || {
                let Intake { graph, policy, observer, .. } = &*shared.intake;
                for failure in local_logs::recover(graph, policy, &directory) {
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
    /// Writes as much as the disk takes. A full disk is no error.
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

    /// Tells the readers of what is new, retries what the disk has refused, and makes the log durable.
    fn follow(&self) {
        let Self { intake, stream, .. } = self;
        let mut is_full = false;
        let mut sync_at = None;
        loop {
            let mut state = self.state.lock();
            if !state.has_new_data && !state.is_closed {
                if is_full || sync_at.is_some() {
                    self.changed.wait_for(&mut state, RETRY_INTERVAL);
                } else {
                    self.changed.wait(&mut state);
                }
            }
            // The recorder meets any other error itself, with its next write.
            let _ = self.write_out(&mut state);
            let was_full = std::mem::replace(&mut is_full, !state.unwritten.is_empty());
            let written_bytes = state.written_bytes;
            let is_closed = state.is_closed;
            state.has_new_data = false;
            drop(state);

            // The reader must never get part of the header.
            let is_readable = !is_full || stream.received_bytes.load(SeqCst) > 0;
            if is_readable && stream.received_bytes.swap(written_bytes, SeqCst) != written_bytes {
                intake.enqueue(stream);
                sync_at.get_or_insert(Instant::now() + SYNC_INTERVAL);
            }
            if is_full != was_full {
                let gap = Gap::open_ended(GapCode::DiskFull, Time::now(), DISK_FULL_REASON);
                intake.graph.set_absence(&stream.label.host, is_full.then(|| (gap, Vec::new())));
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

    /// Reads and stores the rest of the log. After an error, the next command that writes to the store does.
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
