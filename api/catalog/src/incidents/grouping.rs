//! Places a matched alert in an incident, by the key of its root cause.
//!
//! Alerts with one key are in one incident, unless an analyst has split them. Each then has a *rank*
//! among the alerts with its key, and a new alert joins the incident of the lowest. An alert goes to
//! the last rank when it gets the key and when it is split off, so the key stays with the alerts that
//! a split leaves behind. A *pinned* alert keeps its incident whatever its key becomes.

use backtrail_alerts::EnrichedAlert;

use super::cause::AlertCause;
use super::summary::{IncidentDocument, Summary, total};
use crate::statement::{Statement, sql};
use crate::values::{random_hex, to_json};
use crate::{Catalog, Result, unique_now};

pub(super) fn store_cause(alert_id: &str, key: Option<&str>, summary: &Summary) -> Statement {
    let update = "UPDATE alerts SET cause_key = $2, summary = $3, grouped = $4 WHERE id = $1";
    sql!(update, alert_id, key, to_json(summary), unique_now())
}

/// Returns the statement that ranks an alert after all others with its key. Ranks are counted and
/// not timed, because the clocks of two servers may differ.
pub(super) fn rank_last(alert_id: &str) -> Statement {
    sql!(
        "UPDATE alerts SET key_rank = 1 + COALESCE(
            (SELECT MAX(other.key_rank) FROM alerts other WHERE other.cause_key = alerts.cause_key), 0
        ) WHERE id = $1",
        alert_id
    )
}

pub(super) fn pin_alerts(incident_id: &str) -> Statement {
    let update = "UPDATE alerts SET pinned = 1, grouped = $2 WHERE incident = $1 AND pinned = 0";
    sql!(update, incident_id, unique_now())
}

/// Returns the statement that makes an incident's id, and its earlier ids, lead to `target_id`.
pub(super) fn redirect(incident_id: &str, target_id: &str) -> Statement {
    let update =
        "UPDATE incidents SET merged_into = $2, updated = $3 WHERE id = $1 OR merged_into = $1";
    sql!(update, incident_id, target_id, unique_now())
}

impl Catalog {
    /// Returns the id of a matched alert's incident, and appends the `statements` that store the
    /// grouping. The caller must hold the grouping lock, and store that id with the alert.
    pub(crate) async fn assign_incident(
        &self,
        alert: &EnrichedAlert,
        statements: &mut Vec<Statement>,
    ) -> Result<String> {
        let AlertCause { key, root_cause } = AlertCause::of(alert);
        let summary = Summary::of(alert, root_cause);
        let query = sql!("SELECT cause_key, summary, pinned FROM alerts WHERE id = $1", &*alert.id);
        let stored = self.fetch_optional::<(Option<String>, Option<String>, i64)>(query).await?;
        let (old_key, old_summary, pinned) = stored.unwrap_or_default();
        let has_new_key = key != old_key;
        if let Some(current_id) = &alert.incident
            && !has_new_key
            && old_summary == Some(to_json(&summary))
        {
            return Ok(current_id.clone());
        }

        statements.push(store_cause(&alert.id, key.as_deref(), &summary));
        let mut incident_of_key = None;
        if has_new_key {
            statements.push(rank_last(&alert.id));
            incident_of_key = self.incident_of_key(key.as_deref()).await?;
        }
        let Some(current_id) = &alert.incident else {
            let joining = IncidentDocument { custom_title: None, summary };
            return self.join(incident_of_key, joining, statements).await;
        };

        let (current_id, mut current) = self.incident_document(current_id).await?;
        let mut others = self.alert_summaries(&current_id).await?;
        others.retain(|(id, _)| *id != alert.id);
        let is_alone = others.is_empty();
        current.summary = total(others);
        let belongs_here = incident_of_key.as_ref().map_or(is_alone, |id| *id == current_id);
        if !has_new_key || pinned != 0 || belongs_here {
            current.summary.add(summary);
            statements.push(current.upsert(&current_id));
            return Ok(current_id);
        }

        // An incident that loses its last alert is merged into that alert's new incident.
        let custom_title = if is_alone { current.custom_title.take() } else { None };
        let joining = IncidentDocument { custom_title, summary };
        let new_id = self.join(incident_of_key, joining, statements).await?;
        if is_alone {
            statements.push(redirect(&current_id, &new_id));
        } else {
            statements.push(current.upsert(&current_id));
        }
        Ok(new_id)
    }

    /// Returns the id of the incident that new alerts with this key join, if there is one.
    async fn incident_of_key(&self, key: Option<&str>) -> Result<Option<String>> {
        let query = "SELECT incident FROM alerts WHERE cause_key = $1 ORDER BY key_rank LIMIT 1";
        Ok(self.fetch_optional::<(String,)>(sql!(query, key)).await?.map(|(id,)| id))
    }

    /// Adds `joining` to the document of an incident, or of a new one. Returns the incident's id.
    async fn join(
        &self,
        incident_id: Option<String>,
        joining: IncidentDocument,
        statements: &mut Vec<Statement>,
    ) -> Result<String> {
        let (id, mut document) = match incident_id {
            Some(id) => self.incident_document(&id).await?,
            None => (random_hex::<6>(), IncidentDocument::default()),
        };
        document.absorb(joining);
        statements.push(document.upsert(&id));
        Ok(id)
    }
}
