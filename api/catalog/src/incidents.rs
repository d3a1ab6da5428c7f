//! Groups alerts into incidents.
//!
//! Alerts whose stories have an attribution belong together if that has the same key, and only then.
//!
//! A story has none if no activity can be blamed for its subject. Two such alerts belong together if their stories share a root cause, or if each story has the other's
//! subject. A subject that was written or sent to also links the alerts whose later stories have it,
//! because unlike a daemon or a settings file it is not part of every story. An unchanged file links
//! only the alerts that are about it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use backtrail_alerts::{Alert, EnrichedAlert};
use backtrail_graph::query::Answer;
use backtrail_graph::{Kind, NodeId, Time};
use serde::Serialize;
use utoipa::ToSchema;

use crate::statement::{Statement, sql};
use crate::values::{from_json, from_nanos, random_hex};
use crate::{Catalog, Error, Page, Result, unique_now};

/// A group of alerts whose stories are connected.
#[derive(Serialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// The title of the incident's first alert.
    pub title: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    /// The time at which an alert or another incident last joined this one.
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
    pub alert_count: i64,
    /// The number of the incident's alerts that have no verdict yet.
    pub open_count: i64,
}

/// The part that a node has in a story. The numbers are stored in `story_nodes.weight`.
#[derive(Clone, Copy, PartialEq)]
enum Weight {
    Other = 0,
    /// The node is a root cause, or is an unchanged file that is the subject.
    RootCause = 1,
    Subject = 2,
}

struct StoryNode<'a> {
    /// The id of a node, or the key of an attribution with a prefix.
    id: Cow<'a, str>,
    weight: Weight,
    /// Whether the node is not a process, and the story shows it being written or sent to.
    is_written: bool,
}

/// An incident's time of creation and its id, in that order, so that the oldest sorts first.
type IncidentKey = (i64, String);

type IncidentRow = (String, i64, i64, Option<String>, i64, i64);

/// Builds a query for [`IncidentRow`]s, with a condition, among the incidents that were not merged.
macro_rules! select_incidents {
    ($condition:literal) => {
        concat!(
            "SELECT id, created, updated,
                (SELECT alert FROM alerts WHERE incident = i.id ORDER BY received LIMIT 1),
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id),
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id AND verdict = 'open')
            FROM incidents i WHERE merged_into IS NULL AND ",
            $condition
        )
    };
}

fn incident_from_row(row: IncidentRow) -> Result<Incident> {
    let (id, created, updated, first_alert, alert_count, open_count) = row;
    let first_alert = first_alert.as_deref().map(from_json::<Alert>).transpose()?;
    Ok(Incident {
        id,
        title: first_alert.unwrap_or_default().title,
        created: from_nanos(created),
        updated: from_nanos(updated),
        alert_count,
        open_count,
    })
}

fn story_nodes(story: &Answer) -> Vec<StoryNode<'_>> {
    if let Some(attribution) = &story.attribution {
        let id = Cow::Owned(format!("cause:{}", attribution.key));
        return vec![StoryNode { id, weight: Weight::RootCause, is_written: false }];
    }
    let mut nodes = Vec::new();
    for node in &story.nodes {
        let node_id = NodeId::parse(&node.id);
        let has_inflow = story.edges.iter().any(|edge| Some(edge.effect) == node_id);
        let is_subject = story.roots.contains(&node.id);
        let weight = if is_subject && (has_inflow || node.kind != Kind::File) {
            Weight::Subject
        } else if is_subject || story.root_causes.contains(&node.id) {
            Weight::RootCause
        } else {
            Weight::Other
        };
        let is_written = has_inflow && node.kind != Kind::Process;
        nodes.push(StoryNode { id: Cow::Borrowed(&node.id), weight, is_written });
    }
    nodes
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

    /// Returns the id of a matched alert's incident, and appends the `statements` that store it.
    ///
    /// All incidents that the alert's story links are merged into the oldest of them. An alert with
    /// a new subject leaves the alerts that it was grouped with, unless the new story links them.
    pub(crate) async fn assign_incident(
        &self,
        alert: &EnrichedAlert,
        has_new_subject: bool,
        statements: &mut Vec<Statement>,
    ) -> Result<String> {
        let alert_id = alert.id.as_str();
        let present_incident = sql!(
            "SELECT created, id FROM incidents i WHERE id = $1
            AND ($2 = 0 OR (SELECT COUNT(*) FROM alerts WHERE incident = i.id) = 1)",
            alert.incident.as_deref(),
            usize::from(has_new_subject)
        );
        let mut linked = BTreeSet::new();
        linked.extend(self.fetch_optional::<IncidentKey>(present_incident).await?);

        statements.push(sql!("DELETE FROM story_nodes WHERE alert = $1", alert_id));
        let nodes = alert.finding.story.as_ref().map(story_nodes).unwrap_or_default();
        let subject_id =
            nodes.iter().find(|node| node.weight == Weight::Subject).map(|node| &*node.id);
        for node in &nodes {
            linked.extend(self.incidents_linked_by(node, alert_id, subject_id).await?);
            let insert = "INSERT INTO story_nodes VALUES ($1, $2, $3)";
            statements.push(sql!(insert, &*node.id, node.weight as usize, alert_id));
        }

        let incident_id = linked.pop_first().map_or_else(random_hex::<6>, |(_, oldest)| oldest);
        if alert.incident.as_ref() != Some(&incident_id) || !linked.is_empty() {
            let upsert = "INSERT INTO incidents VALUES ($1, $2, $2, NULL) ON CONFLICT (id) DO UPDATE SET updated = $2";
            statements.push(sql!(upsert, &*incident_id, unique_now()));
        }
        for (_, merged_id) in &linked {
            for update in [
                "UPDATE alerts SET incident = $1 WHERE incident = $2",
                "UPDATE incidents SET merged_into = $1 WHERE id = $2 OR merged_into = $2",
            ] {
                statements.push(sql!(update, &*incident_id, merged_id.as_str()));
            }
        }
        Ok(incident_id)
    }

    /// Returns the incidents of the other alerts that one `node` of an alert's story links it to.
    ///
    /// The node must be a subject or a root cause of the other story. If it is neither in this story,
    /// it must be the other's subject, and either be written here or have this story's subject in the
    /// other story.
    async fn incidents_linked_by(
        &self,
        node: &StoryNode<'_>,
        alert_id: &str,
        subject_id: Option<&str>,
    ) -> Result<Vec<IncidentKey>> {
        self.fetch_all(sql!(
            "SELECT DISTINCT i.created, i.id FROM story_nodes n JOIN alerts a ON a.id = n.alert
            JOIN incidents i ON i.id = a.incident WHERE n.node = $1 AND n.weight > 0 AND a.id <> $2
            AND ($3 > 0 OR (n.weight = 2 AND $4 IS NOT NULL
                AND ($5 = 1 OR EXISTS (SELECT 1 FROM story_nodes WHERE alert = a.id AND node = $4))))",
            &*node.id,
            alert_id,
            node.weight as usize,
            subject_id,
            usize::from(node.is_written)
        ))
        .await
    }
}
