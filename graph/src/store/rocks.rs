//! The RocksDB backend.
//!
//! It keeps no write-ahead log: the imported log is one already. There is one column family, so
//! memory reaches the disk in the order in which it was written.

use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;
use rocksdb::{DB, DBCompressionType, LogLevel, Options, WriteBatch, WriteOptions};

use super::backend::{Backend, Row, Visitor};
use crate::{Error, Result};

const SUBFOLDER: &str = "graph";
const SPARE_BYTES: u64 = 4 << 20;
/// A reader can meet a writer's compaction halfway, and find a file gone.
const READ_ONLY_ATTEMPTS: usize = 3;

pub(crate) struct Rocks {
    db: DB,
    folder: PathBuf,
}

fn options() -> Options {
    let mut options = Options::default();
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_log_level(LogLevel::Warn);
    options.set_keep_log_file_num(2);
    options
}

fn explain(folder: &Path, error: impl ToString) -> Error {
    let (folder, text) = (folder.to_owned(), error.to_string());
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

/// RocksDB 7 can abort when a flush meets a full disk, so writing stops before that.
fn check_room(folder: &Path, bytes: u64) -> Result<()> {
    let free = statvfs(folder)
        .map_or(u64::MAX, |disk| disk.blocks_available().saturating_mul(disk.fragment_size()));
    if free < bytes + SPARE_BYTES { Err(Error::Full(folder.to_owned())) } else { Ok(()) }
}

impl Rocks {
    /// Takes the store's lock. The graph holds command lines, so only its owner may read it.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(SUBFOLDER);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&path);
        made.map_err(|error| explain(folder, error))?;
        check_room(folder, 0)?;
        let mut options = options();
        options.create_if_missing(true);
        let db = DB::open(&options, path).map_err(|error| explain(folder, error))?;
        Ok(Self { db, folder: folder.to_owned() })
    }

    /// Needs no lock, and sees the store as it is now.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        let path = folder.join(SUBFOLDER);
        match fs::metadata(path.join("CURRENT")) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::NoStore(folder.to_owned()));
            }
            found => found.map_err(|error| explain(folder, error))?,
        };
        let open = || DB::open_for_read_only(&options(), &path, false);
        let opened = (1..READ_ONLY_ATTEMPTS).fold(open(), |opened, _| opened.or_else(|_| open()));
        Ok(Self { db: opened.map_err(|error| explain(folder, error))?, folder: folder.to_owned() })
    }
}

impl Backend for Rocks {
    fn write(&self, rows: &[Row]) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (key, value) in rows {
            batch.put(key, value);
        }
        let unflushed =
            self.db.property_int_value("rocksdb.cur-size-all-mem-tables").ok().flatten();
        check_room(&self.folder, batch.size_in_bytes() as u64 + unflushed.unwrap_or(0))?;
        let mut options = WriteOptions::default();
        options.disable_wal(true);
        self.db.write_opt(batch, &options).map_err(|error| explain(&self.folder, error))
    }

    fn sync(&self) -> Result<()> {
        self.db.flush().map_err(|error| explain(&self.folder, error))
    }

    fn scan(&self, prefixes: &[Vec<u8>], visit: &mut Visitor<'_>) -> Result<()> {
        let mut rows = self.db.raw_iterator();
        for (index, prefix) in prefixes.iter().enumerate() {
            rows.seek(prefix);
            while let Some((key, value)) = rows.item() {
                match key.strip_prefix(prefix.as_slice()) {
                    Some(rest) if visit(index, rest, value)?.is_continue() => rows.next(),
                    _ => break,
                }
            }
            rows.status().map_err(|error| explain(&self.folder, error))?;
        }
        Ok(())
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        let files = self.db.live_files().map_err(|error| explain(&self.folder, error))?;
        Ok(files.iter().map(|file| file.size as u64).sum())
    }
}
