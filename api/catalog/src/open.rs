//! Connects to the catalog's database, and creates or migrates its schema.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::Connection;
use sqlx::migrate::MigrateError;
use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};

use crate::database::Pool;
use crate::{Catalog, Error, Result, sqlite_files};

const MAX_CONNECTIONS: u32 = 10;
/// The longest wait for a connection to PostgreSQL, or for another writer of a SQLite file.
const TIMEOUT: Duration = Duration::from_secs(10);

impl Catalog {
    /// This much free space is enough to open a SQLite catalog, or to create one.
    pub const BYTES_TO_OPEN: u64 = 512 << 10;
    /// The advice for a user whose SQLite catalog is damaged.
    pub const CORRUPTION_REMEDY: &str = "stop the server and move the store's `catalog` directory away, then run `backtrail restore` or create the tokens again";

    /// Opens the catalog in PostgreSQL if there is a `url`, and otherwise in SQLite in the store's
    /// directory. The catalog is created or migrated if necessary.
    pub async fn open(store_dir: &Path, url: Option<&str>) -> Result<Self> {
        let location = match url {
            // The URL is not shown, because it may have a password in it.
            Some(_) => "PostgreSQL (see --database-url)".to_owned(),
            None => format!("{store_dir:?}"),
        };
        let failure = |reason: String| Error::Open(location.clone(), reason);
        let pool = match url {
            Some(url) if !url.starts_with("postgres://") && !url.starts_with("postgresql://") => {
                let reason = "the address must start with postgres://; leave it out for SQLite";
                return Err(failure(reason.to_owned()));
            }
            Some(url) => connect_postgres(url).await.map_err(Error::Database),
            None => connect_sqlite(store_dir).await,
        };
        let explain = |error: Error| match error {
            error if url.is_none() && error.is_corruption() => {
                failure(format!("{error}; {}", Self::CORRUPTION_REMEDY))
            }
            Error::Database(error) => failure(error.to_string()),
            error => failure(error.to_string()),
        };
        let catalog = Self { pool: pool.map_err(explain)?, local_locks: Arc::default() };
        // Two commands that create a SQLite file at once both start to migrate it, and one of them
        // fails. So a migration gets a second attempt.
        if catalog.migrate().await.is_err() {
            catalog.migrate().await.map_err(|error| match error {
                MigrateError::VersionMissing(_) => {
                    failure("a newer release has written it; use that".to_owned())
                }
                error => failure(error.to_string()),
            })?;
        }
        catalog.backfill_incidents().await.map_err(explain)?;
        Ok(catalog)
    }
}

async fn connect_postgres(url: &str) -> sqlx::Result<Pool> {
    let options: PgConnectOptions = url.parse()?;
    // A pool would retry until its timeout, and then not say what went wrong. So one connection is
    // first made directly.
    let connection = tokio::time::timeout(TIMEOUT, PgConnection::connect_with(&options))
        .await
        .map_err(|_| sqlx::Error::PoolTimedOut)??;
    connection.close().await?;
    let pool = PoolOptions::new().max_connections(MAX_CONNECTIONS).acquire_timeout(TIMEOUT);
    Ok(Pool::Postgres(pool.connect_lazy_with(options)))
}

async fn connect_sqlite(store_dir: &Path) -> Result<Pool> {
    if !Catalog::exists_in(store_dir) {
        sqlite_files::create(store_dir).await.map_err(Error::Database)?;
    }
    sqlite_files::check_length(store_dir)?;
    let options = SqliteConnectOptions::new()
        .filename(sqlite_files::database_path(store_dir))
        .busy_timeout(TIMEOUT)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    // Connections stay open for good. The last one to close would delete SQLite's shared memory
    // file, which a full disk has no room to create again.
    let pool = PoolOptions::new()
        .max_connections(MAX_CONNECTIONS)
        .test_before_acquire(false)
        .idle_timeout(None)
        .max_lifetime(None);
    pool.connect_with(options).await.map(Pool::Sqlite).map_err(Error::Database)
}
