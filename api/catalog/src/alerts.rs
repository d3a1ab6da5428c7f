//! Alerts, from their arrival to their stories.

use backtrail_alerts::{EnrichedAlert, Finding, ReceivedAlert, Status, Verdict};
use backtrail_graph::Time;

use crate::database::{from_enum_name, from_json, from_nanos, sql, to_enum_name, to_json};
use crate::{Catalog, Error, LockName, Page, Result, outbox, unique_now};

#[derive(Default)]
pub struct AlertFilter {
    pub status: Option<Status>,
    pub verdict: Option<Verdict>,
    pub incident: Option<String>,
}

/// What one try has come to.
pub struct MatchAttempt {
    pub finding: Finding,
    /// `None` after the last.
    pub next_try: Option<Time>,
    /// It is worth telling the webhooks of, unless they know.
    pub should_announce: bool,
}

type Row = (String, i64, String, String, Option<String>, String, String, Option<String>);

fn enriched(
    (id, received, status, verdict, incident, alert, finding, story): Row,
) -> Result<EnrichedAlert> {
    Ok(EnrichedAlert {
        id,
        received: from_nanos(received),
        status: from_enum_name(status)?,
        verdict: from_enum_name(verdict)?,
        incident,
        alert: from_json(&alert)?,
        finding: Finding {
            story: story.as_deref().map(from_json).transpose()?,
            ..from_json(&finding)?
        },
        link: None,
        duplicate: false,
    })
}

impl Catalog {
    /// Returns for each whether it is new.
    pub async fn insert_alerts(
        &self,
        alerts: &[ReceivedAlert],
        first_try: Time,
    ) -> Result<Vec<bool>> {
        let text = "INSERT INTO alerts (id, received, status, verdict, alert, finding, next_try)
            VALUES ($1, $2, 'waiting', 'open', $3, $4, $5) ON CONFLICT (id) DO NOTHING";
        let finding = to_json(&Finding {
            reason: Some("it has yet to be looked at".into()),
            ..Finding::default()
        });
        let each = alerts
            .iter()
            .map(|it| sql!(text, &*it.id, unique_now(), to_json(&it.alert), &*finding, first_try));
        let each = Vec::from_iter(each);
        // PostgreSQL would deadlock on two batches that have the same alerts in another order.
        let _turn = self.lock(LockName::IncidentGrouping).await?;
        Ok(self.execute(each).await?.into_iter().map(|count| count > 0).collect())
    }

    pub async fn alert(&self, id: &str) -> Result<EnrichedAlert> {
        let text = "SELECT id, received, status, verdict, incident, alert, finding, story FROM alerts WHERE id = $1";
        enriched(self.fetch_all(sql!(text, id)).await?.pop().ok_or(Error::NotFound("alert"))?)
    }

    /// Without their stories.
    pub async fn alerts(&self, filter: &AlertFilter, page: Page) -> Result<Vec<EnrichedAlert>> {
        let text = "SELECT id, received, status, verdict, incident, alert, finding, CAST(NULL AS TEXT) FROM alerts
            WHERE received < $1 AND ($3 IS NULL OR status = $3) AND ($4 IS NULL OR verdict = $4)
            AND ($5 IS NULL OR incident = $5) ORDER BY received DESC LIMIT $2";
        let (status, verdict) = (filter.status.map(to_enum_name), filter.verdict.map(to_enum_name));
        let rows = self.fetch_all(sql!(
            text,
            page.before,
            page.limit,
            status,
            verdict,
            filter.incident.as_deref()
        ));
        rows.await?.into_iter().map(enriched).collect()
    }

    pub async fn set_verdict(&self, id: &str, verdict: Verdict) -> Result<()> {
        self.execute_on_existing(
            "alert",
            sql!("UPDATE alerts SET verdict = $2 WHERE id = $1", id, to_enum_name(verdict)),
        )
        .await
    }

    /// Ids and times. New alerts come before those that have waited.
    pub async fn alerts_to_retry(&self, limit: usize) -> Result<Vec<(String, Time)>> {
        let text = "SELECT id, next_try FROM alerts WHERE next_try IS NOT NULL ORDER BY next_try, received LIMIT $1";
        let rows = self.fetch_all::<(String, i64)>(sql!(text, limit)).await?;
        Ok(rows.into_iter().map(|(id, next)| (id, from_nanos(next))).collect())
    }

    /// Whether it has a match that is not to be tried again.
    pub async fn has_final_match(&self, id: &str) -> Result<bool> {
        let text =
            "SELECT id FROM alerts WHERE id = $1 AND status = 'matched' AND next_try IS NULL";
        Ok(!self.fetch_all::<(String,)>(sql!(text, id)).await?.is_empty())
    }

    /// For when there is more to find.
    pub async fn retry_alerts_now(&self) -> Result<()> {
        self.execute(vec![sql!(
            "UPDATE alerts SET next_try = $1 WHERE next_try > $1",
            unique_now()
        )])
        .await
        .map(drop)
    }

    /// Stores a try together with its incident and the webhooks' messages, each a destination and a body.
    /// A story is not given up for a try that finds none, as after retention.
    pub async fn store_attempt(
        &self,
        id: &str,
        MatchAttempt { finding, next_try, should_announce: is_ripe }: MatchAttempt,
        messages: impl FnOnce(&EnrichedAlert) -> Vec<(String, String)>,
    ) -> Result<EnrichedAlert> {
        let _turn = self.lock(LockName::IncidentGrouping).await?;
        let (mut alert, mut changes) = (self.alert(id).await?, Vec::new());
        if !finding.matches.is_empty() {
            let is_new =
                alert.finding.matches.first().is_none_or(|old| old.id != finding.matches[0].id);
            (alert.status, alert.finding) = (Status::Matched, finding);
            alert.incident = Some(self.assign_incident(&alert, is_new, &mut changes).await?);
        } else if alert.status != Status::Matched {
            (alert.status, alert.finding) =
                (next_try.map_or(Status::Unmatched, |_| Status::Waiting), finding);
        }
        let Finding { matches, reason, story } = &alert.finding;
        let finding =
            to_json(&Finding { matches: matches.clone(), reason: reason.clone(), story: None });
        let text = "UPDATE alerts SET status = $2, incident = $3, finding = $4, story = $5, next_try = $6 WHERE id = $1";
        let (status, story) = (to_enum_name(alert.status), story.as_ref().map(to_json));
        changes.push(sql!(text, id, status, alert.incident.as_deref(), finding, story, next_try));

        let subject = matches.first().map_or("", |subject| &subject.id);
        let told = sql!("SELECT id FROM alerts WHERE id = $1 AND announced = $2", id, subject);
        if is_ripe && self.fetch_all::<(String,)>(told).await?.is_empty() {
            changes.push(sql!("UPDATE alerts SET announced = $2 WHERE id = $1", id, subject));
            changes.extend(
                messages(&alert).into_iter().map(|(to, body)| outbox::insert(to, id, body)),
            );
        }
        self.execute(changes).await.map(|_| alert)
    }
}
