//! Gives the incidents of release 0.1.0 their root causes, hosts and severities, from the stories
//! that are stored with their alerts.
//!
//! Each incident is one transaction, so the next opening continues a backfill that was interrupted.

use super::cause::AlertCause;
use super::grouping::{pin_alerts, rank_last, store_cause};
use super::summary::{IncidentDocument, Summary};
use crate::statement::sql;
use crate::values::to_json;
use crate::{Catalog, Error, LockName, Result};

impl Catalog {
    /// Fills in every incident that has no document. It writes nothing if there is none.
    pub(crate) async fn backfill_incidents(&self) -> Result<()> {
        let query =
            "SELECT id, created FROM incidents WHERE document IS NULL AND merged_into IS NULL";
        let mut incidents = self.fetch_all::<(String, i64)>(sql!(query)).await?;
        // If two incidents have alerts with one key, new alerts are to join the older.
        incidents.sort_by_key(|&(_, created)| created);
        for (id, _) in incidents {
            self.backfill_incident(&id).await?;
        }
        Ok(())
    }

    async fn backfill_incident(&self, id: &str) -> Result<()> {
        let _lock = self.lock(LockName::IncidentGrouping).await?;
        // Another process may have filled in the incident meanwhile.
        let query = sql!("SELECT id FROM incidents WHERE id = $1 AND document IS NULL", id);
        if self.fetch_optional::<(String,)>(query).await?.is_none() {
            return Ok(());
        }
        let query = sql!("SELECT id FROM alerts WHERE incident = $1", id);
        let alert_ids = self.fetch_all::<(String,)>(query).await?;
        let mut document = IncidentDocument::default();
        let mut statements = Vec::new();
        for (alert_id,) in &alert_ids {
            let alert = match self.alert(alert_id).await {
                // One damaged alert must not keep the whole catalog from opening.
                Err(Error::InvalidDocument(_)) => continue,
                alert => alert?,
            };
            let AlertCause { key, root_cause } = AlertCause::of(&alert);
            let summary = Summary::of(&alert, root_cause);
            statements.push(store_cause(alert_id, key.as_deref(), &summary));
            statements.push(rank_last(alert_id));
            document.summary.add(summary);
        }
        // A server retries weak matches when it starts, which would take the incident apart.
        if alert_ids.len() > 1 {
            statements.push(pin_alerts(id));
        }
        let update = "UPDATE incidents SET document = $2 WHERE id = $1";
        statements.push(sql!(update, id, to_json(&document)));
        self.execute_all(statements).await?;
        Ok(())
    }
}
