//! Named locks, for work that only one task may do at a time among all the processes that share a
//! PostgreSQL catalog. With SQLite, only the grouping lock covers other processes too.

use std::fs::File;
use std::io;

use sqlx::{Postgres, SqlitePool, Transaction};
use tokio::sync::MutexGuard;
use tokio::task::spawn_blocking;

use crate::database::Pool;
use crate::sqlite_files::io_error;
use crate::{Catalog, Error, Result};

/// The first key of Backtrail's advisory locks, which sets them apart from any others in the database.
const LOCK_NAMESPACE: i32 = 0x4254_524c;

/// A variant's number is the second key of its advisory lock, so the order must not change.
#[derive(Clone, Copy)]
pub enum LockName {
    /// Held from reading which incident an alert belongs to until that is stored.
    IncidentGrouping,
    /// Held from choosing a host's name until that is stored.
    Enrolment,
    /// Held while a server creates a cluster's tables, or the first token.
    Startup,
}

/// A held lock. It is released when the guard is dropped, or when its process dies.
pub struct LockGuard<'a> {
    /// The transaction that holds PostgreSQL's advisory lock against other processes.
    _transaction: Option<Transaction<'static, Postgres>>,
    /// The locked directory of a SQLite catalog.
    _directory: Option<File>,
    _local: MutexGuard<'a, ()>,
}

/// Locks the directory of a SQLite catalog against other processes, such as two runs of
/// `backtrail enrich` without a server. Unlike a lock file, this works on a full disk.
async fn lock_directory(pool: &SqlitePool) -> io::Result<File> {
    let mut path = pool.connect_options().get_filename().to_owned();
    path.pop();
    let lock = move || {
        let directory = File::open(path)?;
        directory.lock()?;
        Ok(directory)
    };
    spawn_blocking(lock).await?
}

impl Catalog {
    /// Waits for a lock.
    pub async fn lock(&self, name: LockName) -> Result<LockGuard<'_>> {
        let local = self.local_locks[name as usize].lock().await;
        let pool = match (&self.pool, name) {
            (Pool::Postgres(pool), _) => pool,
            (Pool::Sqlite(pool), LockName::IncidentGrouping) => {
                let directory = Some(lock_directory(pool).await.map_err(io_error)?);
                return Ok(LockGuard { _transaction: None, _directory: directory, _local: local });
            }
            (Pool::Sqlite(_), _) => {
                return Ok(LockGuard { _transaction: None, _directory: None, _local: local });
            }
        };
        let mut transaction = pool.begin().await.map_err(Error::Database)?;
        // Without a timeout, a server that hangs or is cut off would hold up all the others.
        sqlx::query("SET LOCAL idle_in_transaction_session_timeout = '60s'")
            .execute(&mut *transaction)
            .await
            .map_err(Error::Database)?;
        sqlx::query("SELECT pg_advisory_xact_lock($1, $2)")
            .bind(LOCK_NAMESPACE)
            .bind(name as i32)
            .execute(&mut *transaction)
            .await
            .map_err(Error::Database)?;
        Ok(LockGuard { _transaction: Some(transaction), _directory: None, _local: local })
    }
}
