//! Groups alerts. Two belong together if their stories share a root cause, or one's subject is in the
//! other's story.

use std::collections::BTreeSet;

use backtrail_alerts::{Alert, Enriched};
use backtrail_graph::Time;
use backtrail_graph::query::Node;
use serde::Serialize;
use utoipa::ToSchema;

use crate::database::{Statement, from_json, random_hex, sql, time};
use crate::{Catalog, Error, Page, Result, now};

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
        created: time(created),
        updated: time(updated),
        alert_count,
        open_count,
    })
}

impl Catalog {
    pub async fn incidents(&self, page: Page) -> Result<Vec<Incident>> {
        let text = select!("updated < $1 ORDER BY updated DESC LIMIT $2");
        self.rows(sql!(text, page.before, page.limit)).await?.into_iter().map(incident).collect()
    }

    /// The id of one that was merged leads to the whole.
    pub async fn incident(&self, id: &str) -> Result<Incident> {
        let text = select!("id = (SELECT COALESCE(merged_into, id) FROM incidents WHERE id = $1)");
        incident(self.rows(sql!(text, id)).await?.pop().ok_or(Error::Missing("incident"))?)
    }

    /// Returns the alert's incident. All that its story ties together become the oldest of them.
    pub(crate) async fn group(
        &self,
        alert: &Enriched,
        changes: &mut Vec<Statement>,
    ) -> Result<String> {
        let (id, story) = (&*alert.id, alert.finding.story.as_ref());
        let own =
            sql!("SELECT created, id FROM incidents WHERE id = $1", alert.incident.as_deref());
        let mut tied = BTreeSet::<(i64, String)>::from_iter(self.rows(own).await?);
        changes.push(sql!("DELETE FROM story_nodes WHERE alert = $1", id));
        let weighed = story.into_iter().flat_map(|story| {
            story.nodes.iter().map(|Node { id, .. }| match story.roots.contains(id) {
                true => (id, SUBJECT),
                false => (id, usize::from(story.root_causes.contains(id))),
            })
        });
        for (node, weight) in Vec::from_iter(weighed) {
            let text =
                "SELECT DISTINCT i.created, i.id FROM story_nodes n JOIN alerts a ON a.id = n.alert
                JOIN incidents i ON i.id = a.incident WHERE n.node = $1 AND n.weight >= $2";
            tied.extend(self.rows::<(i64, String)>(sql!(text, &**node, SUBJECT - weight)).await?);
            changes.push(sql!("INSERT INTO story_nodes VALUES ($1, $2, $3)", &**node, weight, id));
        }
        let kept = tied.pop_first().map_or_else(random_hex::<6>, |(_, oldest)| oldest);
        if alert.incident.as_ref() != Some(&kept) || !tied.is_empty() {
            let text = "INSERT INTO incidents VALUES ($1, $2, $2, NULL) ON CONFLICT (id) DO UPDATE SET updated = $2";
            changes.push(sql!(text, &*kept, now()));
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
