//! The files of a SQLite catalog: making, checking and copying them.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};
use sqlx::Connection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode};
use tempfile::{NamedTempFile, TempPath};

use crate::{Catalog, Error, Result};

const DIRECTORY: &str = "catalog";
const MIN_PAGE_BYTES: u64 = 512;
const PREALLOCATED_BYTES: i64 = 256 << 10;

pub(crate) fn file_in(data: &Path) -> PathBuf {
    data.join(DIRECTORY).join("catalog.sqlite")
}

fn io_failure(error: io::Error) -> Error {
    Error::Database(error.into())
}

fn make_directory(data: &Path) -> io::Result<PathBuf> {
    let directory = data.join(DIRECTORY);
    DirBuilder::new().recursive(true).mode(0o700).create(&directory).map(|()| directory)
}

fn unfinished_file(data: &Path) -> io::Result<TempPath> {
    Ok(NamedTempFile::with_prefix_in("unfinished", make_directory(data)?)?.into_temp_path())
}

/// The file gets its name only once it is a database, so an empty one is always damage.
pub(crate) async fn create(data: &Path) -> sqlx::Result<()> {
    let unfinished = unfinished_file(data)?;
    let options =
        SqliteConnectOptions::new().filename(&unfinished).journal_mode(SqliteJournalMode::Wal);
    SqliteConnection::connect_with(&options).await?.close().await?;
    if fs::metadata(&unfinished)?.len() < MIN_PAGE_BYTES {
        return Err(io::Error::from(ErrorKind::StorageFull).into());
    }
    match unfinished.persist_noclobber(file_in(data)) {
        // Another command has made it meanwhile.
        Err(failed) if failed.error.kind() == ErrorKind::AlreadyExists => Ok(()),
        named => named.map_err(|failed| failed.error.into()),
    }
}

/// SQLite would take an empty file for a new database, and delete the write-ahead log beside it.
pub(crate) fn check_length(data: &Path) -> Result<()> {
    if fs::metadata(file_in(data)).map_err(io_failure)?.len() < MIN_PAGE_BYTES {
        return Err(Error::Corrupt("its file is empty or cut short".to_owned()));
    }
    Ok(())
}

/// Checks every page, and then writes the database to `copy`, if that is given.
async fn read(data: &Path, copy: Option<&Path>) -> Result<()> {
    check_length(data)?;
    let options = SqliteConnectOptions::new().filename(file_in(data)).read_only(true);
    let mut connection = SqliteConnection::connect_with(&options).await.map_err(Error::Database)?;
    let outcome = async {
        let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check(1)");
        let finding = check.fetch_one(&mut connection).await.map_err(Error::Database)?;
        if finding != "ok" {
            return Err(Error::Corrupt(finding.replace('\n', " ")));
        }
        if let Some(copy) = copy {
            let vacuum = sqlx::query("VACUUM INTO $1").bind(copy.to_string_lossy().into_owned());
            vacuum.execute(&mut connection).await.map_err(Error::Database)?;
        }
        Ok(())
    }
    .await;
    let _ = connection.close().await;
    outcome
}

/// SQLite makes files beside a database even to read it, unless a server has made them. Where it cannot, as on a full
/// or read-only disk, it is given a copy in a temporary directory inside `scratch`.
async fn read_anywhere(data: &Path, scratch: &Path, copy: Option<&Path>) -> Result<()> {
    match read(data, copy).await {
        Err(error) if !error.is_corruption() => {}
        outcome => return outcome,
    }
    let scratch = tempfile::tempdir_in(scratch).map_err(io_failure)?;
    Catalog::copy_files(data, scratch.path()).map_err(io_failure)?;
    if let Some(copy) = copy {
        File::create(copy).map_err(io_failure)?;
    }
    read(scratch.path(), copy).await
}

impl Catalog {
    /// Whether a store has one in SQLite.
    pub fn exists_in(data: &Path) -> bool {
        file_in(data).exists()
    }

    /// Gives the write-ahead log of an open SQLite catalog room for some writes, which no other program can take.
    /// Closing the catalog frees it.
    pub fn preallocate(data: &Path) -> io::Result<()> {
        let wal = File::options().write(true).open(file_in(data).with_extension("sqlite-wal"))?;
        let len = wal.metadata()?.len() as i64;
        Ok(fallocate(&wal, FallocateFlags::FALLOC_FL_KEEP_SIZE, len, PREALLOCATED_BYTES)?)
    }

    /// Fails if the store has a SQLite catalog that is damaged.
    pub async fn verify(data: &Path) -> Result<()> {
        if !Self::exists_in(data) {
            return Ok(());
        }
        read_anywhere(data, &std::env::temp_dir(), None).await
    }

    /// Copies one store's SQLite catalog, unless it is damaged, to a store that has none.
    pub async fn copy(from: &Path, to: &Path) -> Result<()> {
        let unfinished = unfinished_file(to).map_err(io_failure)?;
        read_anywhere(from, to, Some(&unfinished)).await?;
        File::open(&unfinished).and_then(|file| file.sync_all()).map_err(io_failure)?;
        // SQLite would apply the write-ahead log of a lost database to this one.
        for extension in ["sqlite-wal", "sqlite-shm"] {
            let _ = fs::remove_file(file_in(to).with_extension(extension));
        }
        unfinished.persist(file_in(to)).map_err(|failed| io_failure(failed.error))
    }

    /// Copies the SQLite files as they are, so nothing may be writing to them.
    pub fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
        make_directory(to)?;
        for extension in ["sqlite", "sqlite-wal"] {
            let file = file_in(from).with_extension(extension);
            if file.try_exists()? {
                fs::copy(file, file_in(to).with_extension(extension))?;
            }
        }
        Ok(())
    }
}
