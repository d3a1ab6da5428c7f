//! Work that only one at a time may do, of all the processes that share a PostgreSQL catalog.

use sqlx::{Postgres, Transaction};
use tokio::sync::MutexGuard;

use crate::database::Pool;
use crate::{Catalog, Error, Result};

/// Sets Backtrail's advisory locks apart from any others in the database.
const LOCK_SPACE: i32 = 0x4254_524c;

#[derive(Clone, Copy)]
pub enum LockName {
    /// From reading which incident an alert belongs to until that is stored.
    IncidentGrouping,
    /// From choosing a host's name until that is stored.
    Enrolment,
    /// Making a cluster's tables, and the first token.
    Startup,
}

/// It ends when it is dropped, or its process dies.
pub struct LockGuard<'a> {
    _others: Option<Transaction<'static, Postgres>>,
    _own: MutexGuard<'a, ()>,
}

impl Catalog {
    pub async fn lock(&self, job: LockName) -> Result<LockGuard<'_>> {
        let _own = self.turns[job as usize].lock().await;
        let Pool::Postgres(pool) = &self.pool else { return Ok(LockGuard { _others: None, _own }) };
        let mut transaction = pool.begin().await.map_err(Error::Database)?;
        // Else a server that hangs, or is cut off, would hold up all others.
        let limit = sqlx::query("SET LOCAL idle_in_transaction_session_timeout = '60s'");
        limit.execute(&mut *transaction).await.map_err(Error::Database)?;
        let lock =
            sqlx::query("SELECT pg_advisory_xact_lock($1, $2)").bind(LOCK_SPACE).bind(job as i32);
        lock.execute(&mut *transaction).await.map_err(Error::Database)?;
        Ok(LockGuard { _others: Some(transaction), _own })
    }
}
