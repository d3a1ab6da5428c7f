//! Brings back from a backup the parts that a store's logs have lost.
//!
//! A log is only appended to, so a backup's copy has the same bytes at the same offsets.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use backtrail_event::{Header, Scanner};
use backtrail_ingest::local_logs::settings_path;
use tempfile::NamedTempFile;

use crate::logs;

const BUFFER_BYTES: usize = 1 << 20;

/// Mends each log that both the backup and the store in `data` have.
pub fn mend_all(backup: &Path, data: &Path) -> Result<()> {
    let directory = data.join("logs");
    for saved in logs::list(backup) {
        let log = directory.join(saved.file_name().unwrap_or_default());
        if log.exists() {
            mend(&saved, &log, &directory).with_context(|| format!("cannot restore {log:?}"))?;
        }
    }
    Ok(())
}

fn mend(saved_path: &Path, path: &Path, directory: &Path) -> Result<()> {
    if settings_path(saved_path).exists() && !settings_path(path).exists() {
        fs::copy(settings_path(saved_path), settings_path(path))?;
    }
    let saved = File::open(saved_path)?;
    let log = File::options().read(true).write(true).open(path)?;
    let len = log.metadata()?.len();
    let is_short = len < saved.metadata()?.len();
    match log.try_lock() {
        // Its recorder is still writing it.
        Err(TryLockError::WouldBlock) if !is_short => return Ok(()),
        locked => locked.context("it is cut short and in use; stop its recorder first")?,
    }
    if is_short {
        logs::copy_extents(&saved, &log, len)?;
        log.sync_all()?;
    }
    if has_all_of(&log, &saved)? {
        return Ok(());
    }
    // Either may be the damaged one, which only the frames' checksums tell.
    let mended = NamedTempFile::new_in(directory)?;
    logs::copy_extents(&log, mended.as_file(), 0)?;
    logs::copy_extents(&saved, mended.as_file(), 0)?;
    let before = whole_frames(&log)?;
    let after = whole_frames(mended.as_file())?;
    if after.is_subset(&before) {
        return Ok(());
    }
    ensure!(
        after.is_superset(&before),
        "it and the backup's copy are damaged in different places; move one of them away"
    );
    mended.as_file().sync_all()?;
    mended.persist(path)?;
    Ok(())
}

fn has_all_of(log: &File, saved: &File) -> io::Result<bool> {
    let mut ours = vec![0; BUFFER_BYTES];
    let mut theirs = vec![0; BUFFER_BYTES];
    for extent in logs::extents(saved, 0)? {
        for offset in extent.clone().step_by(BUFFER_BYTES) {
            let len = (extent.end - offset).min(BUFFER_BYTES as u64) as usize;
            saved.read_exact_at(&mut theirs[..len], offset)?;
            if log.read_exact_at(&mut ours[..len], offset).is_err() || ours[..len] != theirs[..len]
            {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Returns the lane and the sequence number of each frame that can be read.
fn whole_frames(mut log: &File) -> io::Result<HashSet<(u16, u64)>> {
    let mut frames = HashSet::new();
    log.rewind()?;
    let Ok((header, _)) = Header::read(&mut log) else { return Ok(frames) };
    let mut scanner = Scanner::new(&header, log.stream_position()? as usize);
    let mut buffer = vec![0; BUFFER_BYTES];
    let mut events = Vec::new();
    while !scanner.is_ended() {
        let len = log.read(&mut buffer)?;
        scanner.feed(&buffer[..len]);
        while scanner.next_frame(&mut events) {
            let (lane, sequence, _) = scanner.last_frame();
            frames.insert((lane, sequence));
        }
    }
    Ok(frames)
}
