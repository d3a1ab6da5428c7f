//! Repairs a store's local logs from a backup, where they have been cut short, punched or changed.
//!
//! A log is only ever appended to, so the backup's copy has the same bytes at the same offsets.

use std::collections::HashSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use backtrail_api::data_dir::logs;
use backtrail_event::{Header, Scanner};
use backtrail_ingest::local_logs::settings_path;
use tempfile::NamedTempFile;

use super::log_copy::copy_extents;

const BUFFER_BYTES: usize = 1 << 20;

/// The identity of a frame within its log.
#[derive(PartialEq, Eq, Hash)]
struct FrameId {
    cpu: u16,
    sequence: u64,
}

/// Repairs each log that both the backup and the store have.
pub fn repair_all(backup_dir: &Path, data_dir: &Path) -> Result<()> {
    let logs_dir = logs::dir(data_dir);
    for backup_path in logs::list(backup_dir) {
        let log_path = logs_dir.join(backup_path.file_name().unwrap_or_default());
        if log_path.exists() {
            repair(&backup_path, &log_path, &logs_dir)
                .with_context(|| format!("cannot restore {log_path:?}"))?;
        }
    }
    Ok(())
}

fn repair(backup_path: &Path, log_path: &Path, logs_dir: &Path) -> Result<()> {
    if settings_path(backup_path).exists() && !settings_path(log_path).exists() {
        fs::copy(settings_path(backup_path), settings_path(log_path))?;
    }
    let backup = File::open(backup_path)?;
    let log = File::options().read(true).write(true).open(log_path)?;
    let log_len = log.metadata()?.len();
    let is_cut_short = log_len < backup.metadata()?.len();
    match log.try_lock() {
        // The log's recorder is still writing it.
        Err(TryLockError::WouldBlock) if !is_cut_short => return Ok(()),
        locked => locked.context("it is cut short and in use; stop its recorder first")?,
    }
    if is_cut_short {
        copy_extents(&backup, &log, log_len)?;
        log.sync_all()?;
    }
    if contains_backup(&log, &backup)? {
        return Ok(());
    }

    // Either copy may be the damaged one, which only the frames' checksums tell. So the backup is
    // laid over a copy of the log, and that replaces the log only if it gains frames and loses none.
    let merged = NamedTempFile::new_in(logs_dir)?;
    copy_extents(&log, merged.as_file(), 0)?;
    copy_extents(&backup, merged.as_file(), 0)?;
    let log_frames = readable_frames(&log)?;
    let merged_frames = readable_frames(merged.as_file())?;
    if merged_frames.is_subset(&log_frames) {
        return Ok(());
    }
    ensure!(
        merged_frames.is_superset(&log_frames),
        "it and the backup's copy are damaged in different places; move one of them away"
    );
    merged.as_file().sync_all()?;
    merged.persist(log_path)?;
    Ok(())
}

/// Returns whether the log has every byte that the backup has, at the same offset.
fn contains_backup(log: &File, backup: &File) -> io::Result<bool> {
    let mut log_buffer = vec![0; BUFFER_BYTES];
    let mut backup_buffer = vec![0; BUFFER_BYTES];
    for extent in logs::data_extents(backup, 0)? {
        for offset in extent.clone().step_by(BUFFER_BYTES) {
            let len = (extent.end - offset).min(BUFFER_BYTES as u64) as usize;
            let backup_bytes = &mut backup_buffer[..len];
            let log_bytes = &mut log_buffer[..len];
            backup.read_exact_at(backup_bytes, offset)?;
            if log.read_exact_at(log_bytes, offset).is_err() || log_bytes != backup_bytes {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Returns the frames that can be read. A log whose header is damaged has none.
fn readable_frames(mut log: &File) -> io::Result<HashSet<FrameId>> {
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
            let (cpu, sequence, _) = scanner.last_frame();
            frames.insert(FrameId { cpu, sequence });
        }
    }
    Ok(frames)
}
