//! Incidents: groups of alerts that share a root cause.
//!
//! `cause` reads an alert's root cause and key from its story, and `grouping` places the alert by
//! that key. `decisions` has the splits, merges and titles of analysts. Every change is made in one
//! transaction under `LockName::IncidentGrouping`, so servers that share a catalog agree.

mod backfill;
mod cause;
mod decisions;
mod grouping;
mod summary;

use backtrail_alerts::Severity;
use backtrail_graph::Time;
use serde::Serialize;
use utoipa::ToSchema;

pub use self::cause::IncidentCause;
use self::summary::{IncidentDocument, Summary};
use crate::statement::sql;
use crate::values::{from_json, from_nanos};
use crate::{Catalog, Error, Page, Result};

/// A group of alerts that share a root cause, or that an analyst has put together.
#[derive(Serialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// The title that an analyst has given, or else one that is made from the root cause.
    pub title: String,
    /// Whether an analyst has given the title.
    pub has_custom_title: bool,
    /// Where the incident began. It is null only if the stored alerts are damaged.
    pub root_cause: Option<IncidentCause>,
    /// The hosts of the alerts' subjects, of their root causes and of the affected files, sorted.
    pub hosts: Vec<String>,
    /// The highest severity among the incident's alerts.
    pub severity: Severity,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    /// The time at which an alert last joined, left or got another root cause, or the title was set.
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
    pub alert_count: i64,
    /// The number of the incident's alerts that have no verdict yet.
    pub open_count: i64,
}

type IncidentRow = (String, i64, i64, Option<String>, i64, i64);

/// Builds a query for [`IncidentRow`]s, with a condition, among the incidents that were not merged.
macro_rules! select_incidents {
    ($condition:literal) => {
        concat!(
            "SELECT id, created, updated, document,
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id),
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id AND verdict = 'open')
            FROM incidents i WHERE merged_into IS NULL AND ",
            $condition
        )
    };
}

fn incident_from_row(row: IncidentRow) -> Result<Incident> {
    let (id, created, updated, document, alert_count, open_count) = row;
    let document: Option<IncidentDocument> = document.as_deref().map(from_json).transpose()?;
    let IncidentDocument { custom_title, summary } = document.unwrap_or_default();
    let Summary { root_cause, hosts, severity } = summary;
    let default_title = || root_cause.as_ref().map_or("Unknown cause".into(), IncidentCause::title);
    Ok(Incident {
        id,
        has_custom_title: custom_title.is_some(),
        title: custom_title.unwrap_or_else(default_title),
        root_cause,
        hosts: hosts.into_iter().collect(),
        severity,
        created: from_nanos(created),
        updated: from_nanos(updated),
        alert_count,
        open_count,
    })
}

impl Catalog {
    /// Lists incidents by the time at which they were last updated.
    pub async fn incidents(&self, page: Page) -> Result<Vec<Incident>> {
        let query = select_incidents!("updated < $1 ORDER BY updated DESC LIMIT $2");
        let rows = self.fetch_all(sql!(query, page.before, page.limit)).await?;
        rows.into_iter().map(incident_from_row).collect()
    }

    /// Returns the incident with this id, or the one that it has been merged into.
    pub async fn incident(&self, id: &str) -> Result<Incident> {
        let query = select_incidents!(
            "id = (SELECT COALESCE(merged_into, id) FROM incidents WHERE id = $1)"
        );
        let row = self.fetch_optional(sql!(query, id)).await?;
        incident_from_row(row.ok_or(Error::NotFound("incident"))?)
    }
}
