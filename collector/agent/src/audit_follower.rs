//! Copies the log of auditd into the spool, following the log through its rotations.
//!
//! The position in the log is saved only now and then, so some lines are sent again after a crash.
//! That is harmless: the server stores each audit event once, and sees from their serial numbers
//! whether any were missed.
//!
//! The *spool* is the queue on disk from which the agent uploads.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_collector::signals;
use serde::{Deserialize, Serialize};
use tracing::debug;

use crate::state;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 256 << 10;

/// The next byte to read. The file is identified by its inode, because rotation changes its name.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    inode: u64,
    offset: u64,
}

pub struct AuditFollower {
    /// The path that auditd writes to.
    path: PathBuf,
    /// The JSON file in which `position` is saved for the next run.
    position_file: PathBuf,
    /// The file that is being read, which may have been rotated away from `path`.
    file: File,
    position: Position,
}

struct LogFile {
    path: PathBuf,
    metadata: Metadata,
}

/// Lists the log and its rotated files, such as `audit.log.1`, oldest first.
fn log_files(current: &Path) -> Vec<LogFile> {
    let mut files = Vec::new();
    let mut was_previous_missing = false;
    for number in 0_u32.. {
        let path = match number {
            0 => current.to_owned(),
            _ => current.with_added_extension(number.to_string()),
        };
        match fs::metadata(&path) {
            Ok(metadata) => {
                files.push(LogFile { path, metadata });
                was_previous_missing = false;
            }
            Err(_) if was_previous_missing => break,
            // In the middle of a rotation, one name is missing.
            Err(_) => was_previous_missing = true,
        }
    }
    files.reverse();
    files
}

impl AuditFollower {
    /// Starts where the last run stopped, or at the oldest file if that run's file is gone. The
    /// first run starts at the beginning of the current file.
    pub fn open(path: &Path, position_file: PathBuf) -> io::Result<Self> {
        let files = log_files(path);
        let mut start_path = path;
        let mut offset = 0;
        if let Ok(Some(saved)) = state::load_json::<Position>(&position_file) {
            if let Some(same) = files.iter().find(|file| file.metadata.ino() == saved.inode) {
                start_path = &same.path;
                offset = saved.offset;
            } else if let Some(oldest) = files.first() {
                start_path = &oldest.path;
            }
        }
        let file = File::open(start_path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        debug!(path = ?start_path, offset, "following the audit log");
        let position = Position { inode: metadata.ino(), offset };
        Ok(Self { path: path.to_owned(), position_file, file, position })
    }

    /// Copies whole lines to `spool` until a signal stops the agent.
    pub fn run(mut self, mut spool: impl Write) -> io::Result<()> {
        let mut buffer = vec![0; READ_BYTES];
        let mut saved_position = self.position;
        let mut saved_at = Instant::now();
        loop {
            // These are checked before reading, so that the read sees all that was written to this
            // file before the rotation or the signal.
            let next_file = self.next_file();
            let is_stopping = signals::is_stop_pending();

            let len = self.file.read_at(&mut buffer, self.position.offset)?;
            let is_buffer_full = len == READ_BYTES;
            let copied_len = match buffer[..len].iter().rposition(|&byte| byte == b'\n') {
                Some(newline) => newline + 1,
                // A line that is longer than the buffer is copied in parts.
                None if is_buffer_full => len,
                None => 0,
            };
            spool.write_all(&buffer[..copied_len])?;
            self.position.offset += copied_len as u64;

            if is_stopping
                || (self.position != saved_position && saved_at.elapsed() > SAVE_INTERVAL)
            {
                let _ = state::save_json(&self.position_file, &self.position);
                saved_position = self.position;
                saved_at = Instant::now();
            }
            if is_stopping {
                return Ok(());
            }
            if is_buffer_full {
                continue;
            }
            if let Some((file, inode)) = next_file {
                debug!(inode, "the audit log has been rotated");
                self.file = file;
                self.position = Position { inode, offset: 0 };
            } else if self.file.metadata()?.len() < self.position.offset {
                debug!("the audit log has been truncated");
                self.position.offset = 0;
            } else {
                thread::sleep(POLL_INTERVAL);
            }
        }
    }

    /// If the open file has been rotated, opens its successor and returns that with its inode.
    fn next_file(&self) -> Option<(File, u64)> {
        if fs::metadata(&self.path).ok()?.ino() == self.position.inode {
            return None;
        }
        let files = log_files(&self.path);
        let open = self.file.metadata().ok()?;
        let next = match files.iter().position(|file| file.metadata.ino() == open.ino()) {
            Some(index) => files.get(index + 1)?,
            // The open file has been deleted, so its successor is the oldest that is not older.
            None => {
                files.iter().find(|file| file.metadata.modified().ok() >= open.modified().ok())?
            }
        };
        let file = File::open(&next.path).ok()?;
        // Another rotation may have given the name to another file since it was listed.
        let inode = file.metadata().ok()?.ino();
        (inode == next.metadata.ino()).then_some((file, inode))
    }
}
