//! An analyst's changes to incidents: titles, splits and merges.
//!
//! A split or a merge pins every alert of the incidents that it involves. If only the moved alerts
//! were pinned, one that was left behind could later get another key and follow them.

use std::collections::BTreeSet;

use super::Incident;
use super::grouping::{pin_alerts, rank_last, redirect};
use super::summary::{IncidentDocument, total};
use crate::statement::sql;
use crate::values::{check_length, random_hex};
use crate::{Catalog, Error, LockName, Result, unique_now};

const MAX_TITLE_BYTES: usize = 500;
const MAX_SPLIT_ALERTS: usize = 1000;
const MAX_MERGED_INCIDENTS: usize = 100;
const MAX_ID_BYTES: usize = 100;

fn check_title(title: Option<&str>) -> Result<()> {
    title.map_or(Ok(()), |title| check_length("title", title, MAX_TITLE_BYTES))
}

fn check_ids(field: &str, ids: &[String], max_count: usize) -> Result<()> {
    if ids.is_empty() || ids.len() > max_count {
        return Err(Error::Invalid(format!("`{field}` must have 1 to {max_count} ids")));
    }
    for (index, id) in ids.iter().enumerate() {
        check_length(&format!("{field}[{index}]"), id, MAX_ID_BYTES)?;
    }
    Ok(())
}

impl Catalog {
    /// Gives an incident a title. With `None`, the title is made from the root cause again.
    pub async fn set_incident_title(&self, id: &str, title: Option<String>) -> Result<Incident> {
        check_title(title.as_deref())?;
        let _lock = self.lock(LockName::IncidentGrouping).await?;
        let (id, mut document) = self.incident_document(id).await?;
        document.custom_title = title;
        self.execute(document.upsert(&id)).await?;
        self.incident(&id).await
    }

    /// Moves some of an incident's alerts into a new incident, and returns that one.
    pub async fn split_incident(
        &self,
        id: &str,
        alert_ids: &[String],
        title: Option<String>,
    ) -> Result<Incident> {
        check_ids("alerts", alert_ids, MAX_SPLIT_ALERTS)?;
        check_title(title.as_deref())?;
        let _lock = self.lock(LockName::IncidentGrouping).await?;
        let (id, mut document) = self.incident_document(id).await?;
        let alerts = self.alert_summaries(&id).await?;
        let alert_ids: BTreeSet<_> = alert_ids.iter().collect();
        let (leaving, staying): (Vec<_>, Vec<_>) =
            alerts.into_iter().partition(|(alert_id, _)| alert_ids.contains(alert_id));
        let found_ids: BTreeSet<_> = leaving.iter().map(|(alert_id, _)| alert_id).collect();
        if let Some(missing) = alert_ids.difference(&found_ids).next() {
            return Err(Error::Invalid(format!("incident {id} has no alert {missing:?}")));
        }
        if staying.is_empty() {
            let detail = format!("`alerts` has every alert of incident {id}; leave at least one");
            return Err(Error::Invalid(detail));
        }

        let new_id = random_hex::<6>();
        let new_document = IncidentDocument { custom_title: title, summary: total(leaving) };
        document.summary = total(staying);
        let mut statements =
            vec![pin_alerts(&id), document.upsert(&id), new_document.upsert(&new_id)];
        for alert_id in alert_ids {
            let update = "UPDATE alerts SET incident = $2, grouped = $3 WHERE id = $1";
            statements.push(sql!(update, alert_id.as_str(), &*new_id, unique_now()));
            statements.push(rank_last(alert_id));
        }
        self.execute_all(statements).await?;
        self.incident(&new_id).await
    }

    /// Moves all alerts of other incidents into the incident `id`, and returns it. The ids of the
    /// others then lead to it.
    pub async fn merge_incidents(&self, id: &str, other_ids: &[String]) -> Result<Incident> {
        check_ids("incidents", other_ids, MAX_MERGED_INCIDENTS)?;
        let _lock = self.lock(LockName::IncidentGrouping).await?;
        let (id, mut document) = self.incident_document(id).await?;
        let mut merged_ids = BTreeSet::from([id.clone()]);
        let mut statements = Vec::new();
        for given_id in other_ids {
            let (other_id, other) = match self.incident_document(given_id).await {
                Err(Error::NotFound(_)) => {
                    return Err(Error::Invalid(format!("there is no incident {given_id:?}")));
                }
                found => found?,
            };
            if merged_ids.insert(other_id.clone()) {
                document.absorb(other);
                let update = "UPDATE alerts SET incident = $2, grouped = $3 WHERE incident = $1";
                statements.push(sql!(update, &*other_id, &*id, unique_now()));
                statements.push(redirect(&other_id, &id));
            }
        }
        if statements.is_empty() {
            let detail = format!("`incidents` has only ids of incident {id} itself; name another");
            return Err(Error::Invalid(detail));
        }
        statements.extend([pin_alerts(&id), document.upsert(&id)]);
        self.execute_all(statements).await?;
        self.incident(&id).await
    }
}
