//! Creates, checks and copies the files of a SQLite catalog. The *catalog* is the SQL database for
//! everything but the graph, such as tokens, agents and alerts.
//!
//! The database is `catalog/catalog.sqlite` in the store's directory, with SQLite's write-ahead log
//! beside it. A new database gets that name only once it is complete, so a crash never leaves a
//! partial one, and an empty file always means that the database is corrupt.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};
use sqlx::Connection;
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection, SqliteJournalMode};
use tempfile::{NamedTempFile, TempPath};

use crate::{Catalog, Error, Result};

const CATALOG_DIR: &str = "catalog";
/// SQLite's smallest page. No database is shorter.
const MIN_PAGE_BYTES: u64 = 512;
const PREALLOCATED_BYTES: i64 = 256 << 10;

pub(crate) fn database_path(store_dir: &Path) -> PathBuf {
    store_dir.join(CATALOG_DIR).join("catalog.sqlite")
}

pub(crate) fn io_error(error: io::Error) -> Error {
    Error::Database(error.into())
}

fn create_catalog_dir(store_dir: &Path) -> io::Result<PathBuf> {
    let dir = store_dir.join(CATALOG_DIR);
    DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    Ok(dir)
}

fn create_unfinished_file(store_dir: &Path) -> io::Result<TempPath> {
    Ok(NamedTempFile::with_prefix_in("unfinished", create_catalog_dir(store_dir)?)?
        .into_temp_path())
}

/// Creates an empty database, unless another command does so first.
pub(crate) async fn create(store_dir: &Path) -> sqlx::Result<()> {
    let unfinished = create_unfinished_file(store_dir)?;
    let options =
        SqliteConnectOptions::new().filename(&unfinished).journal_mode(SqliteJournalMode::Wal);
    SqliteConnection::connect_with(&options).await?.close().await?;
    if fs::metadata(&unfinished)?.len() < MIN_PAGE_BYTES {
        return Err(io::Error::from(ErrorKind::StorageFull).into());
    }
    match unfinished.persist_noclobber(database_path(store_dir)) {
        // Another command has created the database meanwhile.
        Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists => Ok(()),
        result => result.map_err(|failure| failure.error.into()),
    }
}

/// Fails if the file is too short to be a database. SQLite would take an empty file for a new
/// database, and would delete the write-ahead log beside it.
pub(crate) fn check_length(store_dir: &Path) -> Result<()> {
    if fs::metadata(database_path(store_dir)).map_err(io_error)?.len() < MIN_PAGE_BYTES {
        return Err(Error::Corrupt("its file is empty or cut short".to_owned()));
    }
    Ok(())
}

/// Checks every page, and then writes a copy of the database to `destination`, if that is given.
async fn check_and_copy(store_dir: &Path, destination: Option<&Path>) -> Result<()> {
    check_length(store_dir)?;
    let options = SqliteConnectOptions::new().filename(database_path(store_dir)).read_only(true);
    let mut connection = SqliteConnection::connect_with(&options).await.map_err(Error::Database)?;
    let result = async {
        let check = sqlx::query_scalar::<_, String>("PRAGMA integrity_check(1)");
        let report = check.fetch_one(&mut connection).await.map_err(Error::Database)?;
        if report != "ok" {
            return Err(Error::Corrupt(report.replace('\n', " ")));
        }
        if let Some(destination) = destination {
            let vacuum =
                sqlx::query("VACUUM INTO $1").bind(destination.to_string_lossy().into_owned());
            vacuum.execute(&mut connection).await.map_err(Error::Database)?;
        }
        Ok(())
    }
    .await;
    let _ = connection.close().await;
    result
}

/// Works like `check_and_copy`, even on a full or read-only disk.
///
/// SQLite creates files beside a database even to read it, unless a server has created them. Where
/// that fails, SQLite is given a copy in a temporary directory inside `scratch`.
async fn check_and_copy_with_fallback(
    store_dir: &Path,
    scratch: &Path,
    destination: Option<&Path>,
) -> Result<()> {
    match check_and_copy(store_dir, destination).await {
        Err(error) if !error.is_corruption() => {}
        result => return result,
    }
    let scratch = tempfile::tempdir_in(scratch).map_err(io_error)?;
    Catalog::copy_files(store_dir, scratch.path()).map_err(io_error)?;
    if let Some(destination) = destination {
        // The first attempt may have written part of the copy.
        File::create(destination).map_err(io_error)?;
    }
    check_and_copy(scratch.path(), destination).await
}

impl Catalog {
    /// Returns whether the store has a SQLite catalog.
    pub fn exists_in(store_dir: &Path) -> bool {
        database_path(store_dir).exists()
    }

    /// Reserves disk space for some further writes to the write-ahead log of an open SQLite
    /// catalog, so that no other program can take it. Closing the catalog frees the space.
    pub fn preallocate(store_dir: &Path) -> io::Result<()> {
        let wal = File::options()
            .write(true)
            .open(database_path(store_dir).with_extension("sqlite-wal"))?;
        let len = wal.metadata()?.len() as i64;
        Ok(fallocate(&wal, FallocateFlags::FALLOC_FL_KEEP_SIZE, len, PREALLOCATED_BYTES)?)
    }

    /// Fails if the store has a SQLite catalog that is damaged.
    pub async fn verify(store_dir: &Path) -> Result<()> {
        if !Self::exists_in(store_dir) {
            return Ok(());
        }
        check_and_copy_with_fallback(store_dir, &std::env::temp_dir(), None).await
    }

    /// Copies the SQLite catalog of the store `from` to the store `to`, which must have none. Fails
    /// if the catalog is damaged.
    pub async fn copy(from: &Path, to: &Path) -> Result<()> {
        let unfinished = create_unfinished_file(to).map_err(io_error)?;
        check_and_copy_with_fallback(from, to, Some(&unfinished)).await?;
        File::open(&unfinished).and_then(|file| file.sync_all()).map_err(io_error)?;
        // A deleted database may have left its write-ahead log in `to`. SQLite would apply that log
        // to the new copy, so it is removed first.
        for extension in ["sqlite-wal", "sqlite-shm"] {
            let _ = fs::remove_file(database_path(to).with_extension(extension));
        }
        unfinished.persist(database_path(to)).map_err(|failure| io_error(failure.error))
    }

    /// Copies the SQLite files as they are, so nothing may be writing to them.
    pub fn copy_files(from: &Path, to: &Path) -> io::Result<()> {
        create_catalog_dir(to)?;
        for extension in ["sqlite", "sqlite-wal"] {
            let file = database_path(from).with_extension(extension);
            if file.try_exists()? {
                fs::copy(file, database_path(to).with_extension(extension))?;
            }
        }
        Ok(())
    }
}
