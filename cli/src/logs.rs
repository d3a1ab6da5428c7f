//! Log files.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use backtrail_event::Header;
use backtrail_ingest::{RedactionSettings, local_logs};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::store::Location;

/// Where a store keeps the logs that were recorded into it.
pub fn folder(data: &Path) -> Result<PathBuf> {
    let logs = data.join("logs");
    let made = DirBuilder::new().recursive(true).mode(0o700).create(&logs);
    made.with_context(|| format!("cannot make {logs:?}")).map(|()| logs)
}

pub fn list(data: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(data.join("logs")).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|end| end == "btl"))
}

/// The parts of a log from `start` on that retention has not made holes of.
pub fn extents(log: &File, mut start: u64) -> io::Result<Vec<Range<u64>>> {
    let mut extents = Vec::new();
    loop {
        let data = match lseek(log, start as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(extents),
            found => found?,
        };
        start = lseek(log, data, Whence::SeekHole)? as u64;
        extents.push(data as u64..start);
    }
}

/// Writes what a log has from `start` on to the same offsets of another file.
pub fn copy_extents(mut from: &File, mut to: &File, start: u64) -> io::Result<()> {
    for Range { start, end } in extents(from, start)? {
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
    Ok(())
}

/// Copies those that the other store lacks. Each gets its name only once it is whole.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    for log in list(from) {
        let (folder, name) = (folder(to)?, log.file_name().unwrap_or_default());
        let copy = || -> io::Result<()> {
            let unfinished = tempfile::NamedTempFile::new_in(&folder)?;
            copy_extents(&File::open(&log)?, unfinished.as_file(), 0)?;
            let settings = local_logs::settings_path(&log);
            if settings.exists() {
                fs::copy(settings, local_logs::settings_path(&folder.join(name)))?;
            }
            unfinished.persist(folder.join(name))?.sync_all()
        };
        // Retention may have taken it meanwhile.
        if !folder.join(name).exists() {
            copy()
                .or_else(|error| if log.exists() { Err(error) } else { Ok(()) })
                .with_context(|| format!("cannot copy {log:?}"))?;
        }
    }
    Ok(())
}

/// A log holds raw command lines, so only its owner may read it.
fn create(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// Makes the log of a recording into the store, and locks it for as long as the file is open.
pub fn create_own(
    at: &Location,
    session: &str,
    redaction: RedactionSettings,
) -> Result<(File, PathBuf)> {
    let path = folder(&at.data)?.join(format!("{session}.btl"));
    let settings =
        local_logs::RecorderSettings { redaction, is_for_cluster: at.store_url.is_some() };
    let file =
        create(&path).and_then(|file| local_logs::claim(&file, &path, &settings).map(|()| file));
    Ok((file.with_context(|| format!("cannot create {path:?}"))?, path))
}

/// Deletes one of the store's logs, and the settings that were saved with it.
pub fn remove_own(log: &Path) -> io::Result<()> {
    fs::remove_file(log)?;
    let _ = fs::remove_file(local_logs::settings_path(log));
    Ok(())
}

/// Whether the file is one that was recorded into the store in `data`.
pub fn is_own(data: &Path, file: &Path) -> bool {
    let directory = fs::canonicalize(file).ok().and_then(|file| Some(file.parent()?.to_owned()));
    if directory.is_none() || directory != fs::canonicalize(data.join("logs")).ok() {
        return false;
    }
    let header = File::open(file).ok().and_then(|mut log| Header::read(&mut log).ok());
    header.is_some_and(|(header, _)| file.file_stem().is_some_and(|stem| *stem == *header.session))
}
