//! The `graph` directory within a store's data directory: its format, its lock, its files, and whether it
//! has ever held a graph. Failures of the filesystem and of RocksDB become the crate's errors here.
//!
//! A *descriptor* is RocksDB's MANIFEST file, and a *WAL* is its write-ahead log. The *watermark*
//! is a file that says how much was durable.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};

use super::files::descriptor::Descriptor;
use super::files::{
    CURRENT_FILE, current_descriptor, descriptor_name, descriptor_number, table_number, wal_number,
};
use super::watermark::Watermark;
use crate::{Error, Result};

const FORMAT: u32 = 6;
/// The format of release 0.1.0 is read as it is, and the first writer marks it as the present one.
const OLDEST_FORMAT: u32 = 5;
/// The format is in a plain file, so that a release can read it whatever else a newer one has changed.
const FORMAT_FILE: &str = "FORMAT";
const GRAPH_DIR: &str = "graph";
/// This empty file lies beside the graph's directory, so that it outlasts the loss of all that is in there.
const CREATED_FILE: &str = "graph.created";

pub(super) struct GraphDir {
    /// The store's data directory, which error messages name.
    pub data_dir: PathBuf,
    /// The directory with RocksDB's files.
    pub path: PathBuf,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FileInfo {
    pub name: String,
    pub bytes: u64,
}

impl GraphDir {
    pub fn new(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned(), path: data_dir.join(GRAPH_DIR) }
    }

    /// Keeps other writers out until the result is dropped. Where a directory cannot be locked, RocksDB's lock remains.
    pub fn lock(&self) -> Result<Option<Flock<File>>> {
        let directory = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            opened => opened.map_err(|error| self.io_error(error))?,
        };
        match Flock::lock(directory, FlockArg::LockExclusiveNonblock) {
            Err((_, Errno::EWOULDBLOCK)) => Err(Error::Locked(self.data_dir.clone())),
            locked => Ok(locked.ok()),
        }
    }

    /// Tells whether there is no sign of a graph, other than of one whose creation was cut short.
    pub fn is_unused(&self) -> Result<bool> {
        let has_rows = |FileInfo { name, bytes }: &FileInfo| {
            table_number(name).is_some() || (wal_number(name).is_some() && *bytes > 0)
        };
        if self.data_dir.join(CREATED_FILE).exists()
            || self.files()?.iter().any(has_rows)
            || Watermark::read(&self.path).is_some_and(|watermark| watermark.sequence > 0)
            || self.has_legacy_data_files()
        {
            return Ok(false);
        }
        // A creation makes the write-ahead log before the column families.
        let has_wal = !self.file_numbers(wal_number)?.is_empty();
        let shows_use = |number| {
            let file = self.read(&descriptor_name(number)).unwrap_or_default();
            let descriptor = Descriptor::parse(&file);
            descriptor.last_sequence > 0 || (descriptor.wal_numbers.len() > 1 && !has_wal)
        };
        Ok(!self.file_numbers(descriptor_number)?.into_iter().any(shows_use))
    }

    /// Tells whether the data directory has files that show that release 0.1.0 made a graph there. That release left
    /// no `CREATED_FILE`, but it wrote logs and a server's files only after it had made the graph.
    fn has_legacy_data_files(&self) -> bool {
        let mut logs = fs::read_dir(self.data_dir.join("logs")).into_iter().flatten().flatten();
        // A log with a settings file is a later release's, which may have recorded it for a cluster.
        let is_old_log = |path: PathBuf| {
            path.extension().is_some_and(|extension| extension == "btl")
                && !path.with_extension("json").exists()
        };
        logs.any(|log| is_old_log(log.path()))
            || ["run", "seal.key"].iter().all(|name| self.data_dir.join(name).exists())
    }

    /// Creates the directory. The graph holds command lines, so only its owner may read it.
    pub fn create_directory(&self) -> Result<()> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&self.path);
        created.map_err(|error| self.io_error(error))
    }

    /// Clears what an interrupted creation has left. The caller has the lock, and has found the directory unused.
    pub fn prepare_creation(&self) -> Result<()> {
        // In this order the write-ahead log goes last, so the directory stays unused if this is interrupted too.
        for FileInfo { name, .. } in self.files()?.into_iter().rev() {
            if name == CURRENT_FILE || descriptor_number(&name).or(wal_number(&name)).is_some() {
                fs::remove_file(self.path.join(name)).map_err(|error| self.io_error(error))?;
            }
        }
        self.write_format()
    }

    fn write_format(&self) -> Result<()> {
        let write = || -> io::Result<()> {
            let unfinished = self.path.join(format!("{FORMAT_FILE}.unfinished"));
            let mut file = File::create(&unfinished)?;
            writeln!(file, "{FORMAT}")?;
            file.sync_all()?;
            fs::rename(unfinished, self.path.join(FORMAT_FILE))?;
            File::open(&self.path)?.sync_all()
        };
        write().map_err(|error| self.io_error(error))
    }

    /// Records that the graph exists. From now on, a graph that is missing counts as damage.
    pub fn mark_created(&self) -> Result<()> {
        let marker = self.data_dir.join(CREATED_FILE);
        if marker.exists() {
            return Ok(());
        }
        // The graph's directory must be durable before the marker is.
        let marked = File::open(&self.data_dir)
            .and_then(|data| data.sync_all())
            .and_then(|()| File::create_new(marker));
        marked.map(drop).map_err(|error| self.io_error(error))
    }

    /// Raises the stored format, which keeps older releases from reading what this one is about to write.
    pub fn upgrade_format(&self) -> Result<()> {
        if self.check_format()? < FORMAT { self.write_format() } else { Ok(()) }
    }

    /// Returns the store's format, if this release can read it.
    pub fn check_format(&self) -> Result<u32> {
        if !self.path.try_exists().map_err(|error| self.io_error(error))? {
            return Err(self.damaged(format!(
                "its {GRAPH_DIR} directory is missing, unless it is a cluster's and needs --store-url"
            )));
        }
        match String::from_utf8_lossy(&self.read(FORMAT_FILE)?).trim().parse() {
            Err(_) => Err(self.damaged(format!("{FORMAT_FILE} holds no number"))),
            Ok(found @ OLDEST_FORMAT..=FORMAT) => Ok(found),
            Ok(..OLDEST_FORMAT) => Err(Error::OlderFormat(self.data_dir.clone())),
            Ok(found) => {
                Err(Error::NewerFormat { dir: self.data_dir.clone(), found, known: FORMAT })
            }
        }
    }

    /// Returns the number of the MANIFEST that `CURRENT` names.
    pub fn current_descriptor(&self) -> Result<u64> {
        let number = current_descriptor(&self.path);
        let number = number.map_err(|error| self.read_error(CURRENT_FILE, error))?;
        number.ok_or_else(|| self.damaged(format!("{CURRENT_FILE} names no MANIFEST")))
    }

    /// Reads a file that the store must have.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        fs::read(self.path.join(name)).map_err(|error| self.read_error(name, error))
    }

    /// Converts the failure to read a file that the store must have. A missing or unreadable one is damage.
    pub fn read_error(&self, name: &str, error: io::Error) -> Error {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOENT) => self.damaged(format!("{name} is missing")),
            Some(Errno::EIO) => self.damaged(format!("the disk cannot read {name}")),
            _ => self.io_error(error),
        }
    }

    pub fn damaged(&self, cause: impl Into<String>) -> Error {
        Error::Damaged(self.data_dir.clone(), cause.into())
    }

    /// Returns the error for a failure that has no more specific cause or remedy.
    pub fn backend_error(&self, cause: impl ToString) -> Error {
        Error::Backend(self.data_dir.clone(), cause.to_string())
    }

    pub fn io_error(&self, error: io::Error) -> Error {
        match error.raw_os_error().map(Errno::from_raw) {
            Some(Errno::ENOSPC | Errno::EDQUOT) => Error::DiskFull(self.data_dir.clone()),
            Some(Errno::EACCES) => Error::PermissionDenied(self.data_dir.clone()),
            _ => self.backend_error(error),
        }
    }

    pub fn rocksdb_error(&self, error: rocksdb::Error) -> Error {
        let message: &str = error.as_ref();
        // RocksDB can wrap a failed system call in a status of any kind, so that cause is looked for first.
        if let Some(cause) = self.system_error_in_message(message) {
            return cause;
        }
        match error.kind() {
            rocksdb::ErrorKind::Corruption => {
                self.damaged(message.strip_prefix("Corruption: ").unwrap_or(message))
            }
            _ => self.backend_error(message),
        }
    }

    /// Recognises a failed system call in a message of RocksDB. This has to go by the text, because RocksDB's C API
    /// gives neither the errno nor the subcode of a status.
    fn system_error_in_message(&self, message: &str) -> Option<Error> {
        let data_dir = self.data_dir.clone();
        if message.contains("No space left") || message.contains("quota exceeded") {
            Some(Error::DiskFull(data_dir))
        } else if message.contains("Permission denied") {
            Some(Error::PermissionDenied(data_dir))
        } else if message.contains("While lock file") || message.contains("lock hold by") {
            Some(Error::Locked(data_dir))
        } else {
            None
        }
    }

    /// Lists the files by name. A file that is deleted meanwhile is left out.
    pub fn files(&self) -> Result<Vec<FileInfo>> {
        let entries = match fs::read_dir(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| self.io_error(error))?.flatten(),
        };
        let describe = |entry: fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            Some(FileInfo { name, bytes: fs::metadata(entry.path()).ok()?.len() })
        };
        let mut files: Vec<_> = entries.filter_map(describe).collect();
        files.sort_unstable();
        Ok(files)
    }

    /// Lists the numbers of one kind of file, in order.
    pub fn file_numbers(&self, number_of: fn(&str) -> Option<u64>) -> Result<Vec<u64>> {
        let mut numbers: Vec<_> =
            self.files()?.iter().filter_map(|file| number_of(&file.name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Adds up the sizes of one kind of file.
    pub fn total_bytes(&self, number_of: fn(&str) -> Option<u64>) -> Result<u64> {
        let files = self.files()?.into_iter();
        Ok(files.filter(|file| number_of(&file.name).is_some()).map(|file| file.bytes).sum())
    }
}
