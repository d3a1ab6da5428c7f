//! The servers of a cluster, and what each has leased. This needs PostgreSQL, whose clock is the only one that counts.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::database::{from_json, random_hex, sql, to_json};
use crate::{Catalog, Result};

/// After a server's last renewal.
pub const LEASE_DURATION: Duration = Duration::from_secs(10);

macro_rules! with_now {
    ($before:literal, $after:literal) => {
        concat!($before, " CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1e9 AS BIGINT) ", $after)
    };
}

impl Catalog {
    /// Returns the new server's id.
    pub async fn register_server(&self, document: &impl Serialize) -> Result<String> {
        let (id, text) = (random_hex::<8>(), with_now!("INSERT INTO servers VALUES ($1,", ", $2)"));
        self.execute(vec![sql!(text, &*id, to_json(document))]).await.map(|_| id)
    }

    /// Renews all its leases. False if it has lost them.
    pub async fn renew_server(&self, server: &str, document: &impl Serialize) -> Result<bool> {
        let text = with_now!("UPDATE servers SET document = $2, renewed =", "WHERE id = $1");
        Ok(self.execute(vec![sql!(text, server, to_json(document))]).await? == [1])
    }

    pub async fn unregister_server(&self, server: &str) -> Result<()> {
        self.execute(vec![sql!("DELETE FROM servers WHERE id = $1", server)]).await.map(drop)
    }

    /// Deletes those whose time is up, and returns the others' documents, each with its age.
    pub async fn other_servers<T: DeserializeOwned>(
        &self,
        server: &str,
    ) -> Result<Vec<(T, Duration)>> {
        let text = with_now!("DELETE FROM servers WHERE id <> $1 AND renewed + $2 <", "");
        self.execute(vec![sql!(text, server, LEASE_DURATION.as_nanos() as usize)]).await?;
        let text = with_now!("SELECT document,", "- renewed FROM servers WHERE id <> $1");
        let rows = self.fetch_all::<(String, i64)>(sql!(text, server)).await?.into_iter();
        rows.map(|(document, age)| {
            Ok((from_json(&document)?, Duration::from_nanos(age.try_into().unwrap_or(0))))
        })
        .collect()
    }

    /// Returns its fence, which is above `floor`, unless another server has it.
    pub async fn acquire_lease(&self, name: &str, server: &str, floor: u64) -> Result<Option<u64>> {
        let text = "INSERT INTO leases VALUES ($1, $2, $3 + 1) ON CONFLICT (name)
            DO UPDATE SET server = $2, fence = GREATEST(leases.fence, $3) + 1
            WHERE leases.server = $2 OR NOT EXISTS (SELECT 1 FROM servers WHERE id = leases.server)
            RETURNING fence";
        let taken = self.fetch_all::<(i64,)>(sql!(text, name, server, floor as usize)).await?.pop();
        Ok(taken.map(|(fence,)| fence.cast_unsigned()))
    }

    pub async fn release_lease(&self, name: &str, server: &str) -> Result<()> {
        let text = "UPDATE leases SET server = '' WHERE name = $1 AND server = $2";
        self.execute(vec![sql!(text, name, server)]).await.map(drop)
    }
}
