//! The store's folder: its format, and the room on its disk.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;

use crate::{Error, Result};

const FORMAT: u32 = 6;
/// The format of release 0.1.0 is read as it is, and the first writer marks it as the present one.
const OLDEST_FORMAT: u32 = 5;
/// A plain file, so that a release can read it whatever else a newer one has changed.
const FORMAT_FILE: &str = "FORMAT";
const SUBFOLDER: &str = "graph";
const MIN_SPARE_BYTES: u64 = 4 << 20;
const MAX_SPARE_BYTES: u64 = 512 << 20;

pub(super) struct Folder {
    data: PathBuf,
    pub path: PathBuf,
    format: u32,
}

impl Folder {
    /// The graph holds command lines, so only its owner may read it.
    pub fn make(data: &Path) -> Result<Self> {
        let folder = match Self::find(data) {
            Err(Error::NoStore(_)) => Self::at(data),
            Ok(older) if older.format < FORMAT => older,
            found => return found,
        };
        let make = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder.path)?;
            let unfinished = folder.path.join(format!("{FORMAT_FILE}.{}", std::process::id()));
            let mut file = File::create(&unfinished)?;
            writeln!(file, "{FORMAT}")?;
            file.sync_all()?;
            fs::rename(unfinished, folder.path.join(FORMAT_FILE))
        };
        make().map_err(|error| folder.explain(error))?;
        Ok(folder)
    }

    pub fn find(data: &Path) -> Result<Self> {
        let folder = Self::at(data);
        let has_engine = folder.path.join("CURRENT").exists();
        let found = match fs::read_to_string(folder.path.join(FORMAT_FILE)) {
            Ok(text) => text.trim().parse().map_err(|_| Error::Corrupt("its FORMAT file"))?,
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(folder.explain(error)),
            Err(_) if has_engine => 0,
            Err(_) => FORMAT,
        };
        match found {
            OLDEST_FORMAT..=FORMAT if has_engine => Ok(Self { format: found, ..folder }),
            OLDEST_FORMAT..=FORMAT => Err(Error::NoStore(folder.data)),
            ..OLDEST_FORMAT => Err(Error::OlderFormat(folder.data)),
            _ => Err(Error::NewerFormat { folder: folder.data, found, known: FORMAT }),
        }
    }

    fn at(data: &Path) -> Self {
        Self { data: data.to_owned(), path: data.join(SUBFOLDER), format: FORMAT }
    }

    pub fn explain(&self, error: impl ToString) -> Error {
        let (folder, text) = (self.data.clone(), error.to_string());
        if text.contains("No space left") || text.contains("quota exceeded") {
            Error::Full(folder)
        } else if text.contains("Permission denied") {
            Error::Denied(folder)
        } else if text.contains("While lock file") || text.contains("lock hold by") {
            Error::Locked(folder)
        } else {
            Error::Backend(folder, text)
        }
    }

    /// Names and sizes, in order. A file that goes meanwhile is left out.
    pub fn files(&self) -> Result<Vec<(String, u64)>> {
        let entries = fs::read_dir(&self.path).map_err(|error| self.explain(error))?.flatten();
        let mut files = Vec::from_iter(entries.filter_map(|entry| {
            Some((entry.file_name().into_string().ok()?, entry.metadata().ok()?.len()))
        }));
        files.sort_unstable();
        Ok(files)
    }

    /// RocksDB 7 can abort when it meets a full disk, so writing stops before that, with room for a
    /// compaction of `stored` bytes to spare.
    pub fn check_room(&self, bytes: u64, stored: u64) -> Result<()> {
        let free = statvfs(&self.path)
            .map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()));
        let spare = MIN_SPARE_BYTES + stored.min(MAX_SPARE_BYTES);
        if free < bytes + spare { Err(Error::Full(self.data.clone())) } else { Ok(()) }
    }
}
