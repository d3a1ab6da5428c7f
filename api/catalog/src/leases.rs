//! The servers of a cluster, and the leases that they hold.
//!
//! A lease lasts for as long as its server keeps renewing its own row. Each acquisition raises the
//! lease's *fence*, a number by which the store refuses the writes of an earlier holder. This needs
//! PostgreSQL, whose clock is the only one that counts.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::statement::sql;
use crate::values::{from_json, random_hex, to_json};
use crate::{Catalog, Result};

/// The time after a server's last renewal for which it keeps its leases.
pub const LEASE_DURATION: Duration = Duration::from_secs(10);

/// Joins two parts of a statement with the database's current time, in nanoseconds, between them.
macro_rules! with_now {
    ($before:literal, $after:literal) => {
        concat!($before, " CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1e9 AS BIGINT) ", $after)
    };
}

impl Catalog {
    /// Adds a server with a `document` for the other servers to read, and returns its new id.
    pub async fn register_server(&self, document: &impl Serialize) -> Result<String> {
        let id = random_hex::<8>();
        let insert = with_now!("INSERT INTO servers VALUES ($1,", ", $2)");
        self.execute(sql!(insert, &*id, to_json(document))).await?;
        Ok(id)
    }

    /// Renews all of a server's leases, and replaces its document. Returns false if the server has
    /// expired, and so has lost its leases.
    pub async fn renew_server(&self, server_id: &str, document: &impl Serialize) -> Result<bool> {
        let update = with_now!("UPDATE servers SET document = $2, renewed =", "WHERE id = $1");
        Ok(self.execute(sql!(update, server_id, to_json(document))).await? == 1)
    }

    /// Removes a server, which frees all its leases.
    pub async fn unregister_server(&self, server_id: &str) -> Result<()> {
        self.execute(sql!("DELETE FROM servers WHERE id = $1", server_id)).await?;
        Ok(())
    }

    /// Deletes the other servers that have expired. Returns the document of each that remains, with
    /// the time since its last renewal.
    pub async fn other_servers<T: DeserializeOwned>(
        &self,
        server_id: &str,
    ) -> Result<Vec<(T, Duration)>> {
        let delete = with_now!("DELETE FROM servers WHERE id <> $1 AND renewed + $2 <", "");
        self.execute(sql!(delete, server_id, LEASE_DURATION.as_nanos() as usize)).await?;
        let query = with_now!("SELECT document,", "- renewed FROM servers WHERE id <> $1");
        let rows = self.fetch_all::<(String, i64)>(sql!(query, server_id)).await?;
        let mut servers = Vec::new();
        for (document, age_ns) in rows {
            servers.push((
                from_json(&document)?,
                Duration::from_nanos(age_ns.try_into().unwrap_or(0)),
            ));
        }
        Ok(servers)
    }

    /// Acquires the lease `name`, and returns its new fence, which is above both the previous one and
    /// `fence_floor`. Returns `None` if another server holds the lease.
    pub async fn acquire_lease(
        &self,
        name: &str,
        server_id: &str,
        fence_floor: u64,
    ) -> Result<Option<u64>> {
        let upsert = "INSERT INTO leases VALUES ($1, $2, $3 + 1) ON CONFLICT (name)
            DO UPDATE SET server = $2, fence = GREATEST(leases.fence, $3) + 1
            WHERE leases.server = $2 OR NOT EXISTS (SELECT 1 FROM servers WHERE id = leases.server)
            RETURNING fence";
        let row = self
            .fetch_optional::<(i64,)>(sql!(upsert, name, server_id, fence_floor as usize))
            .await?;
        Ok(row.map(|(fence,)| fence.cast_unsigned()))
    }

    /// Frees a lease if this server holds it. The row stays, so that the fence keeps rising.
    pub async fn release_lease(&self, name: &str, server_id: &str) -> Result<()> {
        let update = "UPDATE leases SET server = '' WHERE name = $1 AND server = $2";
        self.execute(sql!(update, name, server_id)).await?;
        Ok(())
    }
}
