//! The root cause, hosts and severity that are stored with each matched alert, and that add up to
//! those of its incident.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use backtrail_alerts::{EnrichedAlert, Severity};
use backtrail_graph::query::Assessment;
use serde::{Deserialize, Serialize};

use super::cause::IncidentCause;
use crate::statement::{Statement, sql};
use crate::values::{from_json, to_json};
use crate::{Catalog, Error, Result, unique_now};

/// What is known of one alert, or of several together.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub root_cause: Option<IncidentCause>,
    pub hosts: BTreeSet<String>,
    pub severity: Severity,
}

impl Summary {
    pub fn of(alert: &EnrichedAlert, root_cause: Option<IncidentCause>) -> Self {
        let mut hosts = BTreeSet::new();
        hosts.extend(alert.finding.matches.first().map(|subject| subject.host.clone()));
        hosts.extend(root_cause.as_ref().map(|cause| cause.host.clone()));
        if let Some(impact) = alert.finding.story.as_ref().and_then(|story| story.impact.as_ref()) {
            hosts.extend(impact.changed.iter().map(|file| file.host.clone()));
            hosts.extend(impact.read.iter().map(|file| file.host.clone()));
        }
        Self { root_cause, hosts, severity: alert.alert.severity }
    }

    /// Adds other alerts to this summary. The result does not depend on the order of additions.
    pub fn add(&mut self, other: Self) {
        let causes = self.root_cause.take().into_iter().chain(other.root_cause);
        self.root_cause = causes.min_by(|left, right| precedence(left).cmp(&precedence(right)));
        self.hosts.extend(other.hosts);
        self.severity = self.severity.max(other.severity);
    }
}

/// Orders root causes from the most unusual, then from the earliest, and then from the surest.
fn precedence(cause: &IncidentCause) -> impl Ord {
    let assessment = match cause.assessment {
        Some(Assessment::Unusual) => 0,
        Some(Assessment::Undetermined) => 1,
        Some(Assessment::Ordinary) => 2,
        None => 3,
    };
    (assessment, cause.time, Reverse(cause.confidence), &cause.id, &cause.reason)
}

/// The contents of `incidents.document`.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct IncidentDocument {
    /// The title that an analyst has given. Without one, the title is made from the root cause.
    pub custom_title: Option<String>,
    pub summary: Summary,
}

impl IncidentDocument {
    /// Adds an incident that is merged into this one. Its title is taken only if this has none.
    pub fn absorb(&mut self, other: Self) {
        self.custom_title = self.custom_title.take().or(other.custom_title);
        self.summary.add(other.summary);
    }

    /// Returns the statement that stores this document, and creates the incident if it is new.
    pub fn upsert(&self, incident_id: &str) -> Statement {
        sql!(
            "INSERT INTO incidents (id, created, updated, document) VALUES ($1, $2, $2, $3)
            ON CONFLICT (id) DO UPDATE SET updated = $2, document = $3",
            incident_id,
            unique_now(),
            to_json(self)
        )
    }
}

impl Catalog {
    /// Returns the id and the document of this incident, or of the one that it has been merged into.
    pub(super) async fn incident_document(&self, id: &str) -> Result<(String, IncidentDocument)> {
        let query = "SELECT id, document FROM incidents
            WHERE id = (SELECT COALESCE(merged_into, id) FROM incidents WHERE id = $1)";
        let row = self.fetch_optional::<(String, Option<String>)>(sql!(query, id)).await?;
        let (id, document) = row.ok_or(Error::NotFound("incident"))?;
        Ok((id, document.as_deref().map(from_json).transpose()?.unwrap_or_default()))
    }

    /// Returns the id and the summary of each alert of an incident.
    pub(super) async fn alert_summaries(
        &self,
        incident_id: &str,
    ) -> Result<Vec<(String, Summary)>> {
        let query = sql!("SELECT id, summary FROM alerts WHERE incident = $1", incident_id);
        let mut summaries = Vec::new();
        for (id, summary) in self.fetch_all::<(String, Option<String>)>(query).await? {
            summaries
                .push((id, summary.as_deref().map(from_json).transpose()?.unwrap_or_default()));
        }
        Ok(summaries)
    }
}

/// Adds up the summaries of alerts, each of which comes with its alert's id.
pub(super) fn total(alerts: Vec<(String, Summary)>) -> Summary {
    let mut total = Summary::default();
    for (_, summary) in alerts {
        total.add(summary);
    }
    total
}
