//! The local logs of a store: the `.btl` files that `record` and `serve --collect` write into its
//! `logs` directory, each named after its session.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use backtrail_event::Header;
use backtrail_ingest::{RedactionSettings, local_logs};
use nix::errno::Errno;
use nix::unistd::{Whence, lseek};

use crate::config::StoreConfig;

/// A new, empty log, which stays locked while `file` is open. Crash recovery imports the logs of
/// recorders that were killed, and skips any log that is locked.
pub struct NewLog {
    pub file: File,
    pub path: PathBuf,
}

/// Returns the path of the directory of local logs, which may not exist yet.
pub fn dir(data_dir: &Path) -> PathBuf {
    data_dir.join("logs")
}

/// Creates the directory of local logs if it does not exist, and returns its path.
pub fn create_dir(data_dir: &Path) -> Result<PathBuf> {
    let logs_dir = dir(data_dir);
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&logs_dir);
    created.with_context(|| format!("cannot make {logs_dir:?}"))?;
    Ok(logs_dir)
}

/// Returns the paths of the local logs. A directory that cannot be read counts as empty.
pub fn list(data_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir(data_dir)).into_iter().flatten().flatten();
    entries
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "btl"))
}

/// Creates the log for a recording into the store. `redaction` is saved beside it, so that recovery
/// can apply it if the recorder is killed.
pub fn create(store: &StoreConfig, session: &str, redaction: RedactionSettings) -> Result<NewLog> {
    let path = create_dir(&store.data_dir)?.join(format!("{session}.btl"));
    let settings =
        local_logs::RecorderSettings { redaction, is_for_cluster: store.cluster.is_some() };
    let context = || format!("cannot create {path:?}");
    // A log holds raw command lines, so only its owner may read it.
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path);
    let file = created.with_context(context)?;
    local_logs::claim(&file, &path, &settings).with_context(context)?;
    Ok(NewLog { file, path })
}

/// Deletes a local log, and the settings that were saved with it.
pub fn remove(log: &Path) -> io::Result<()> {
    fs::remove_file(log)?;
    let _ = fs::remove_file(local_logs::settings_path(log));
    Ok(())
}

/// Returns whether `file` is one of the local logs of the store in `data_dir`. It must be in the
/// `logs` directory, and be named after the session in its header.
pub fn is_local(data_dir: &Path, file: &Path) -> bool {
    let parent = fs::canonicalize(file).ok().and_then(|file| Some(file.parent()?.to_owned()));
    if parent.is_none() || parent != fs::canonicalize(dir(data_dir)).ok() {
        return false;
    }
    let header = File::open(file).ok().and_then(|mut log| Header::read(&mut log).ok());
    header.is_some_and(|(header, _)| file.file_stem().is_some_and(|stem| *stem == *header.session))
}

/// Returns the byte ranges from `offset` on that still hold data. Between them are the holes that
/// retention has punched into the file.
pub fn data_extents(log: &File, mut offset: u64) -> io::Result<Vec<Range<u64>>> {
    let mut extents = Vec::new();
    loop {
        let data_start = match lseek(log, offset as i64, Whence::SeekData) {
            Err(Errno::ENXIO) => return Ok(extents),
            result => result?,
        };
        offset = lseek(log, data_start, Whence::SeekHole)? as u64;
        extents.push(data_start as u64..offset);
    }
}
