//! Groups alerts. Two belong together if their stories share a root cause, or each has the other's
//! subject. A subject that was written or sent to ties them by itself: unlike a daemon or a setting, it is
//! no part of every story. An unchanged file ties only the alerts that are about it.

use std::collections::BTreeSet;

use backtrail_alerts::{Alert, EnrichedAlert};
use backtrail_graph::query::Node;
use backtrail_graph::{Kind, NodeId, Time};
use serde::Serialize;
use utoipa::ToSchema;

use crate::database::{Statement, from_json, from_nanos, random_hex, sql};
use crate::{Catalog, Error, Page, Result, unique_now};

const SUBJECT: usize = 2;

#[derive(Serialize, ToSchema)]
pub struct Incident {
    pub id: String,
    /// That of its first alert.
    pub title: String,
    #[schema(value_type = String, format = DateTime)]
    pub created: Time,
    #[schema(value_type = String, format = DateTime)]
    pub updated: Time,
    pub alert_count: i64,
    /// How many have no verdict yet.
    pub open_count: i64,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, created, updated,
                (SELECT alert FROM alerts WHERE incident = i.id ORDER BY received LIMIT 1),
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id),
                (SELECT COUNT(*) FROM alerts WHERE incident = i.id AND verdict = 'open')
            FROM incidents i WHERE merged_into IS NULL AND ",
            $rest
        )
    };
}

fn incident(
    (id, created, updated, first, alert_count, open_count): (
        String,
        i64,
        i64,
        Option<String>,
        i64,
        i64,
    ),
) -> Result<Incident> {
    let title = first.as_deref().map(from_json::<Alert>).transpose()?.unwrap_or_default().title;
    Ok(Incident {
        id,
        title,
        created: from_nanos(created),
        updated: from_nanos(updated),
        alert_count,
        open_count,
    })
}

impl Catalog {
    pub async fn incidents(&self, page: Page) -> Result<Vec<Incident>> {
        let text = select!("updated < $1 ORDER BY updated DESC LIMIT $2");
        self.fetch_all(sql!(text, page.before, page.limit))
            .await?
            .into_iter()
            .map(incident)
            .collect()
    }

    /// The id of one that was merged leads to the whole.
    pub async fn incident(&self, id: &str) -> Result<Incident> {
        let text = select!("id = (SELECT COALESCE(merged_into, id) FROM incidents WHERE id = $1)");
        incident(self.fetch_all(sql!(text, id)).await?.pop().ok_or(Error::NotFound("incident"))?)
    }

    /// Returns the alert's incident. All that its story ties together become the oldest of them. With a new
    /// subject, it leaves the others that it was with.
    pub(crate) async fn assign_incident(
        &self,
        alert: &EnrichedAlert,
        has_new_subject: bool,
        changes: &mut Vec<Statement>,
    ) -> Result<String> {
        let (id, story) = (&*alert.id, alert.finding.story.as_ref());
        let text = "SELECT created, id FROM incidents i WHERE id = $1
            AND ($2 = 0 OR (SELECT COUNT(*) FROM alerts WHERE incident = i.id) = 1)";
        let own = sql!(text, alert.incident.as_deref(), usize::from(has_new_subject));
        let mut tied = BTreeSet::<(i64, String)>::from_iter(self.fetch_all(own).await?);
        changes.push(sql!("DELETE FROM story_nodes WHERE alert = $1", id));
        let weighed = story.into_iter().flat_map(|story| {
            story.nodes.iter().map(|Node { id, kind, .. }| {
                let is_fed = story.edges.iter().any(|edge| Some(edge.effect) == NodeId::parse(id));
                let weight = match story.roots.contains(id) {
                    true if is_fed || *kind != Kind::File => SUBJECT,
                    is_root => usize::from(is_root || story.root_causes.contains(id)),
                };
                (id, weight, usize::from(is_fed && *kind != Kind::Process))
            })
        });
        let weighed = Vec::from_iter(weighed);
        let subject = weighed.iter().find(|it| it.1 == SUBJECT).map(|it| it.0.as_str());
        for (node, weight, is_telling) in weighed {
            let text =
                "SELECT DISTINCT i.created, i.id FROM story_nodes n JOIN alerts a ON a.id = n.alert
                JOIN incidents i ON i.id = a.incident WHERE n.node = $1 AND n.weight > 0 AND a.id <> $2
                AND ($3 > 0 OR (n.weight = 2 AND $4 IS NOT NULL
                    AND ($5 = 1 OR EXISTS (SELECT 1 FROM story_nodes WHERE alert = a.id AND node = $4))))";
            tied.extend(
                self.fetch_all::<(i64, String)>(sql!(
                    text, &**node, id, weight, subject, is_telling
                ))
                .await?,
            );
            changes.push(sql!("INSERT INTO story_nodes VALUES ($1, $2, $3)", &**node, weight, id));
        }
        let kept = tied.pop_first().map_or_else(random_hex::<6>, |(_, oldest)| oldest);
        if alert.incident.as_ref() != Some(&kept) || !tied.is_empty() {
            let text = "INSERT INTO incidents VALUES ($1, $2, $2, NULL) ON CONFLICT (id) DO UPDATE SET updated = $2";
            changes.push(sql!(text, &*kept, unique_now()));
        }
        for (_, other) in &tied {
            changes.push(sql!(
                "UPDATE alerts SET incident = $1 WHERE incident = $2",
                &*kept,
                &**other
            ));
            changes.push(sql!(
                "UPDATE incidents SET merged_into = $1 WHERE id = $2 OR merged_into = $2",
                &*kept,
                &**other
            ));
        }
        Ok(kept)
    }
}
