//! The connection, and the few ways in which it is used.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use backtrail_graph::Time;
use backtrail_graph::text::hex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::pool::PoolOptions;
use sqlx::postgres::{PgConnectOptions, PgConnection, PgPool, PgRow};
use sqlx::sqlite::{
    SqliteConnectOptions, SqliteJournalMode, SqlitePool, SqliteRow, SqliteSynchronous,
};
use sqlx::{Connection, FromRow, SqlSafeStr};
use tokio::sync::Mutex;

use crate::sqlite_files;

const MIGRATIONS: [(&str, &str); 1] =
    [("catalog", include_str!("../../../migrations/0001_catalog.sql"))];
const CONNECTIONS: u32 = 10;
const TIMEOUT: Duration = Duration::from_secs(10);

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the catalog in {0}: {1}")]
    Open(String, String),
    #[error("the catalog has failed: {0}")]
    Database(sqlx::Error),
    #[error("the catalog is damaged: {0}")]
    InvalidDocument(serde_json::Error),
    #[error("the catalog is damaged: {0}")]
    Corrupt(String),
    #[error("{0}")]
    Invalid(String),
    #[error("there is no such {0}")]
    NotFound(&'static str),
}

impl Error {
    /// Tells whether SQLite has found its file damaged, or found no database in it.
    pub fn is_corruption(&self) -> bool {
        const SQLITE_CORRUPT: u32 = 11;
        const SQLITE_NOTADB: u32 = 26;
        let Self::Database(sqlx::Error::Database(error)) = self else {
            return matches!(self, Self::Corrupt(_));
        };
        let extended_code = error.code().and_then(|code| code.parse::<u32>().ok());
        extended_code.is_some_and(|code| matches!(code & 0xff, SQLITE_CORRUPT | SQLITE_NOTADB))
    }
}

#[derive(Clone)]
pub(crate) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

#[derive(Clone)]
pub struct Catalog {
    pub(crate) pool: Pool,
    /// By `Job`.
    pub(crate) turns: Arc<[Mutex<()>; 3]>,
}

/// Lists go from the latest back.
#[derive(Clone, Copy)]
pub struct Page {
    pub before: Time,
    pub limit: usize,
}

pub(crate) enum Argument {
    Text(Option<String>),
    Number(Option<i64>),
}

pub(crate) struct Statement(pub &'static str, pub Vec<Argument>);

macro_rules! sql {
    ($text:expr $(, $argument:expr)* $(,)?) => {
        $crate::database::Statement($text, vec![$($argument.into()),*])
    };
}
pub(crate) use sql;

macro_rules! arguments {
    ($($type:ty => $variant:ident $convert:expr;)*) => {$(
        impl From<Option<$type>> for Argument {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }

        impl From<$type> for Argument {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }
    )*};
}

arguments! {
    // PostgreSQL refuses a zero byte. Only what is looked up can have one: JSON escapes it.
    &str => Text |text| text.replace('\0', "\u{fffd}");
    String => Text |text| text.replace('\0', "\u{fffd}");
    Time => Number |time| time.0.try_into().unwrap_or(i64::MAX);
    usize => Number |number| number.try_into().unwrap_or(i64::MAX);
}

macro_rules! bound {
    ($query:expr, $arguments:expr) => {
        $arguments.into_iter().fold($query, |query, argument| match argument {
            Argument::Text(text) => query.bind(text),
            Argument::Number(number) => query.bind(number),
        })
    };
}

macro_rules! on_either {
    ($catalog:expr, |$pool:ident| $work:expr) => {
        match &$catalog.pool {
            Pool::Sqlite($pool) => $work,
            Pool::Postgres($pool) => $work,
        }
    };
}

/// It never repeats, so a list can go on from an item's time.
pub fn unique_now() -> Time {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_max(Time::now().0, Ordering::Relaxed);
    Time(NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn from_nanos(stored: i64) -> Time {
    Time::clamped(stored.into())
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    hex(&bytes)
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("it is plain data")
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Error::InvalidDocument)
}

/// An enum's name.
pub(crate) fn to_enum_name(value: impl Serialize) -> String {
    to_json(&value).replace('"', "")
}

pub(crate) fn from_enum_name<T: DeserializeOwned>(word: String) -> Result<T> {
    serde_json::from_value(word.into()).map_err(Error::InvalidDocument)
}

pub(crate) fn check_length(field: &str, text: &str, most: usize) -> Result<()> {
    let fits = !text.trim().is_empty() && text.len() <= most;
    fits.then_some(())
        .ok_or_else(|| Error::Invalid(format!("`{field}` must have 1 to {most} bytes")))
}

impl Catalog {
    /// This much free space is enough to open a SQLite catalog, or to make one.
    pub const BYTES_TO_OPEN: u64 = 512 << 10;
    /// What to do about a SQLite catalog that is damaged.
    pub const CORRUPTION_REMEDY: &str = "stop the server and move the store's `catalog` directory away, then run `backtrail restore` or create the tokens again";

    /// In PostgreSQL if there is a `url`, and else in the store's folder. It is made or migrated if need be.
    pub async fn open(data: &Path, url: Option<&str>) -> Result<Self> {
        // The address may have a password in it.
        let place = url
            .map_or_else(|| format!("{data:?}"), |_| "PostgreSQL (see --database-url)".to_owned());
        let failure = |error: &dyn ToString| Error::Open(place.clone(), error.to_string());
        let pool = match url {
            Some(url) if !url.starts_with("postgres://") && !url.starts_with("postgresql://") => {
                return Err(failure(
                    &"the address must start with postgres://; leave it out for SQLite",
                ));
            }
            Some(url) => Self::postgres(url).await.map_err(Error::Database),
            None => Self::sqlite(data).await,
        };
        let pool = pool.map_err(|error| match error {
            error if url.is_none() && error.is_corruption() => {
                failure(&format!("{error}; {}", Self::CORRUPTION_REMEDY))
            }
            Error::Database(error) => failure(&error),
            error => failure(&error),
        })?;
        let catalog = Self { pool, turns: Arc::default() };
        // Two commands that make a SQLite file at once both start to migrate it.
        match catalog.migrate().await.is_err() {
            false => Ok(catalog),
            true => match catalog.migrate().await {
                Ok(()) => Ok(catalog),
                Err(MigrateError::VersionMissing(_)) => {
                    Err(failure(&"a newer release has written it; use that"))
                }
                Err(error) => Err(failure(&error)),
            },
        }
    }

    async fn postgres(url: &str) -> sqlx::Result<Pool> {
        let options: PgConnectOptions = url.parse()?;
        // A pool would try again and again, and then not say what went wrong.
        let first = tokio::time::timeout(TIMEOUT, PgConnection::connect_with(&options)).await;
        first.map_err(|_| sqlx::Error::PoolTimedOut)??.close().await?;
        let pool = PoolOptions::new().max_connections(CONNECTIONS).acquire_timeout(TIMEOUT);
        Ok(Pool::Postgres(pool.connect_lazy_with(options)))
    }

    async fn sqlite(data: &Path) -> Result<Pool> {
        if !Self::exists_in(data) {
            sqlite_files::create(data).await.map_err(Error::Database)?;
        }
        sqlite_files::check_length(data)?;
        let options =
            SqliteConnectOptions::new().filename(sqlite_files::file_in(data)).busy_timeout(TIMEOUT);
        let options =
            options.journal_mode(SqliteJournalMode::Wal).synchronous(SqliteSynchronous::Full);
        let pool = PoolOptions::new().max_connections(CONNECTIONS).test_before_acquire(false);
        // The last connection to close deletes SQLite's shared memory file, which a full disk has no room to make again.
        let pool = pool.idle_timeout(None).max_lifetime(None);
        pool.connect_with(options).await.map(Pool::Sqlite).map_err(Error::Database)
    }

    async fn migrate(&self) -> std::result::Result<(), MigrateError> {
        let each = MIGRATIONS.into_iter().zip(1..).map(|((name, text), version)| {
            Migration::new(version, name.into(), MigrationType::Simple, text.into_sql_str(), false)
        });
        let migrator = Migrator::with_migrations(each.collect());
        on_either!(self, |pool| migrator.run(pool).await)
    }

    pub async fn ping(&self) -> Result<()> {
        self.fetch_all::<(String,)>(sql!("SELECT id FROM tokens LIMIT 1")).await.map(drop)
    }

    pub async fn close(&self) {
        on_either!(self, |pool| pool.close().await);
    }

    pub(crate) async fn fetch_all<T>(&self, Statement(text, arguments): Statement) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin,
    {
        on_either!(self, |pool| bound!(sqlx::query_as(text), arguments).fetch_all(pool).await)
            .map_err(Error::Database)
    }

    /// All or nothing, and durable. Returns how many rows each has changed.
    pub(crate) async fn execute(&self, statements: Vec<Statement>) -> Result<Vec<u64>> {
        let mut counts = Vec::new();
        let work = async {
            on_either!(self, |pool| {
                let mut transaction = pool.begin().await?;
                for Statement(text, arguments) in statements {
                    let done =
                        bound!(sqlx::query(text), arguments).execute(&mut *transaction).await?;
                    counts.push(done.rows_affected());
                }
                transaction.commit().await
            })
        };
        work.await.map_err(Error::Database).map(|()| counts)
    }

    /// Fails if it finds no row.
    pub(crate) async fn execute_on_existing(
        &self,
        what: &'static str,
        statement: Statement,
    ) -> Result<()> {
        (self.execute(vec![statement]).await? != [0]).then_some(()).ok_or(Error::NotFound(what))
    }
}
