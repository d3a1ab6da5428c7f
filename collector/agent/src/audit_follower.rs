//! Follows auditd's log through its rotations. The server takes each event once, so after a crash some
//! lines are simply sent again, and it sees from their serial numbers if any were missed.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use backtrail_collector::signals;
use serde::{Deserialize, Serialize};

use crate::state;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const SAVE_EVERY: Duration = Duration::from_secs(5);
const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    inode: u64,
    offset: u64,
}

pub struct Follower {
    path: PathBuf,
    saved_in: PathBuf,
    file: File,
    at: Position,
}

/// The log and those that it has been, such as `audit.log.1`, oldest first.
fn generations(path: &Path) -> Vec<(PathBuf, Metadata)> {
    let numbered = (0..).map(|number| match number {
        0 => path.to_owned(),
        _ => path.with_added_extension(number.to_string()),
    });
    let found = numbered.map(|path| fs::metadata(&path).ok().map(|found| (path, found)));
    // In the middle of a rotation, one name is missing.
    let mut missing = 0;
    let mut all = Vec::from_iter(
        found
            .take_while(|it| {
                missing = if it.is_some() { 0 } else { missing + 1 };
                missing < 2
            })
            .flatten(),
    );
    all.reverse();
    all
}

impl Follower {
    /// From where the last run stopped, or else from the start of the present file.
    pub fn open(path: &Path, saved_in: PathBuf) -> io::Result<Self> {
        let (saved, all) = (state::load::<Position>(&saved_in).ok().flatten(), generations(path));
        let same = saved.and_then(|at| all.iter().find(|(_, found)| found.ino() == at.inode));
        let first = same.or(saved.and(all.first())).map_or(path, |(path, _)| path);
        let file = File::open(first)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let offset = same.and(saved).map_or(0, |at| at.offset);
        let at = Position { inode: file.metadata()?.ino(), offset };
        Ok(Self { path: path.to_owned(), saved_in, file, at })
    }

    /// Until a signal comes.
    pub fn run(mut self, mut spool: impl Write) -> io::Result<()> {
        let (mut buffer, mut saved) = (vec![0; READ_BYTES], (self.at, Instant::now()));
        loop {
            // Looked for first, so that all that went to this file before it is read.
            let (next, is_stopping) = (self.next_file(), signals::is_stop_pending());
            let len = self.file.read_at(&mut buffer, self.at.offset)?;
            let lines = buffer[..len].iter().rposition(|&byte| byte == b'\n').map(|at| at + 1);
            let whole = lines.unwrap_or(if len == READ_BYTES { len } else { 0 });
            spool.write_all(&buffer[..whole])?;
            self.at.offset += whole as u64;
            if is_stopping || (self.at != saved.0 && saved.1.elapsed() > SAVE_EVERY) {
                let _ = state::save(&self.saved_in, &self.at);
                saved = (self.at, Instant::now());
            }
            match next {
                _ if is_stopping => return Ok(()),
                _ if len == READ_BYTES => {}
                Some((file, inode)) => (self.file, self.at) = (file, Position { inode, offset: 0 }),
                None if self.file.metadata()?.len() < self.at.offset => self.at.offset = 0,
                None => thread::sleep(LOOK_EVERY),
            }
        }
    }

    fn next_file(&self) -> Option<(File, u64)> {
        fs::metadata(&self.path).ok().filter(|present| present.ino() != self.at.inode)?;
        let (all, own) = (generations(&self.path), self.file.metadata().ok()?);
        let after = all.iter().position(|(_, found)| found.ino() == own.ino()).map(|at| at + 1);
        let newer =
            || all.iter().position(|(_, found)| found.modified().ok() >= own.modified().ok());
        let (path, expected) = all.get(after.or_else(newer)?)?;
        let file = File::open(path).ok()?;
        (file.metadata().ok()?.ino() == expected.ino()).then_some((file, expected.ino()))
    }
}
