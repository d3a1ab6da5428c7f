//! Named locks, for work that only one task may do at a time among all the processes that share a
//! PostgreSQL catalog. With SQLite, a lock covers only the tasks of one process.

use sqlx::{Postgres, Transaction};
use tokio::sync::MutexGuard;

use crate::database::Pool;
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
    _local: MutexGuard<'a, ()>,
}

impl Catalog {
    /// Waits for a lock.
    pub async fn lock(&self, name: LockName) -> Result<LockGuard<'_>> {
        let local = self.local_locks[name as usize].lock().await;
        let Pool::Postgres(pool) = &self.pool else {
            return Ok(LockGuard { _transaction: None, _local: local });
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
        Ok(LockGuard { _transaction: Some(transaction), _local: local })
    }
}
