//! Copies local logs from one store to another. The holes that retention has punched into a log
//! stay holes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_api::data_dir::logs;
use backtrail_ingest::local_logs::settings_path;
use tempfile::NamedTempFile;

/// Copies the logs that the store in `target_dir` lacks.
pub fn copy_missing(source_dir: &Path, target_dir: &Path) -> Result<()> {
    for source in logs::list(source_dir) {
        let logs_dir = logs::create_dir(target_dir)?;
        let target = logs_dir.join(source.file_name().unwrap_or_default());
        // A failure does not count if retention has deleted the log meanwhile.
        if !target.exists()
            && let Err(error) = copy_log(&source, &target, &logs_dir)
            && source.exists()
        {
            return Err(error).with_context(|| format!("cannot copy {source:?}"));
        }
    }
    Ok(())
}

/// Copies one log and its settings. The copy gets its name only once it is whole.
fn copy_log(source: &Path, target: &Path, logs_dir: &Path) -> io::Result<()> {
    let unfinished = NamedTempFile::new_in(logs_dir)?;
    copy_extents(&File::open(source)?, unfinished.as_file(), 0)?;
    if settings_path(source).exists() {
        fs::copy(settings_path(source), settings_path(target))?;
    }
    unfinished.persist(target)?.sync_all()
}

/// Writes the data that `source` has from `offset` on to the same offsets of `target`.
pub(super) fn copy_extents(mut source: &File, mut target: &File, offset: u64) -> io::Result<()> {
    for Range { start, end } in logs::data_extents(source, offset)? {
        source.seek(SeekFrom::Start(start))?;
        target.seek(SeekFrom::Start(start))?;
        io::copy(&mut source.take(end - start), &mut target)?;
    }
    Ok(())
}
