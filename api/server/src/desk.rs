//! Takes alerts in, and tries each until it has its story.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_alerts::{
    Alert, AlertBatch, EnrichedAlert, Finding, MatchOutcome, Matcher, ReceivedAlert,
};
use backtrail_catalog::{Catalog, MatchAttempt};
use backtrail_graph::{Graph, Time};
use backtrail_ingest::Redactor;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::task::spawn_blocking;
use utoipa::ToSchema;
use utoipa::openapi::Ref;
use utoipa::openapi::schema::{AnyOfBuilder, ObjectBuilder, Schema};

use crate::config::Webhook;
use crate::{Config, Problem};

const AT_ONCE: usize = 4;
/// A reply waits this long for the stories of a batch. The rest are made afterwards.
const PATIENCE: Duration = Duration::from_secs(20);
/// Tries come after a quarter of the time that an alert has waited, within these bounds.
const SOONEST: Duration = Duration::from_secs(1);
const LATEST: Duration = Duration::from_secs(3600);
const GIVE_UP: Duration = Duration::from_secs(7 * 24 * 3600);
/// Webhooks wait this long for events that may be on their way.
const GRACE: Duration = Duration::from_secs(30);
const TRIED_IN_ROUND: usize = 16;
const WATCHED_FOR: Duration = Duration::from_secs(120);
const MAX_WATCHED: usize = 64;

pub struct Desk {
    pub(crate) graph: Graph,
    pub(crate) catalog: Catalog,
    pub(crate) config: Config,
    pub(crate) redaction: Redactor,
    turns: Semaphore,
    has_work: Notify,
    /// Changes when the outbox has.
    pub(crate) posted: watch::Sender<()>,
    /// Of a cluster's servers, one tries the alerts that wait, calls the webhooks and prunes.
    pub(crate) is_leading: watch::Sender<bool>,
    /// In a cluster, when each host was last asked about.
    watched: Mutex<BTreeMap<String, Instant>>,
}

/// With exactly one alert, the fields of that are at the top.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    #[serde(flatten)]
    #[schema(schema_with = one_alert_or_a_list)]
    pub only: Option<EnrichedAlert>,
    /// If they came in a form that can hold several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alerts: Option<Vec<EnrichedAlert>>,
    pub rejected: Vec<Problem>,
    /// Events that are no alerts.
    pub skipped: usize,
}

/// A receipt has the fields of its only alert, or a list of `alerts`. A list of one has both.
fn one_alert_or_a_list() -> Schema {
    let list = ObjectBuilder::new().required("alerts");
    Schema::AnyOf(AnyOfBuilder::new().item(Ref::from_schema_name("Enriched")).item(list).build())
}

pub(crate) fn after(time: Time, length: Duration) -> Time {
    Time(time.0.saturating_add(length.as_nanos().try_into().unwrap_or(u64::MAX)))
}

pub(crate) fn since(time: Time, now: Time) -> Duration {
    Duration::from_nanos(now.0.saturating_sub(time.0))
}

impl Desk {
    /// `redaction` should be that of the recordings, or command lines with secrets will not match.
    pub fn new(graph: Graph, catalog: Catalog, config: Config, redaction: Redactor) -> Arc<Self> {
        let (turns, has_work, posted) =
            (Semaphore::new(AT_ONCE), Notify::new(), watch::Sender::new(()));
        let (is_leading, watched) = (watch::Sender::new(!graph.is_shared()), Mutex::default());
        Arc::new(Self {
            graph,
            catalog,
            config,
            redaction,
            turns,
            has_work,
            posted,
            is_leading,
            watched,
        })
    }

    pub fn is_leading(&self) -> bool {
        *self.is_leading.borrow()
    }

    pub(crate) fn set_leading(&self, is_leading: bool) {
        self.is_leading.send_if_modified(|old| std::mem::replace(old, is_leading) != is_leading);
    }

    /// Runs work whenever this server leads, and drops it when that ends.
    pub(crate) async fn while_leading<F: Future>(self: Arc<Self>, work: impl Fn() -> F) {
        let mut is_leading = self.is_leading.subscribe();
        while is_leading.wait_for(|&is| is).await.is_ok() {
            tokio::select! { _ = work() => {}, _ = is_leading.wait_for(|&is| !is) => {} }
        }
    }

    /// For how long to sleep when nothing is due for `idle`. Nothing tells it of what other servers add.
    pub(crate) fn nap(&self, idle: Duration) -> Duration {
        if self.graph.is_shared() { idle.min(SOONEST) } else { idle }
    }

    /// Has the host's server store its records at once for a while.
    pub(crate) fn watch(&self, host: &str) {
        let watched = &mut *self.watched.lock();
        let has_room = watched.len() < MAX_WATCHED || watched.contains_key(host);
        if self.graph.is_shared()
            && has_room
            && host.len() <= backtrail_protocol::messages::MAX_HOST_BYTES
        {
            watched.insert(host.to_owned(), Instant::now());
        }
    }

    pub(crate) fn watched(&self) -> BTreeSet<String> {
        let watched = &mut *self.watched.lock();
        watched.retain(|_, time| time.elapsed() < WATCHED_FOR);
        watched.keys().cloned().collect()
    }

    /// Redacts the fields in which tools put command lines or URLs.
    fn redact(&self, alert: &mut Alert) {
        let Alert { title, command, exe, reference, .. } = alert;
        for text in [command, exe, reference].into_iter().flatten().chain([title]) {
            *text = self.redaction.apply_to_text(text);
        }
    }

    /// They are durable before anything is looked up. A sender that `may_read` nothing gets only their ids.
    pub async fn receive(
        self: &Arc<Self>,
        body: Vec<u8>,
        may_read: bool,
    ) -> Result<Receipt, Problem> {
        let (desk, turn) = (self.clone(), self.turns.acquire().await);
        let AlertBatch { alerts, rejected, skipped, is_list } = spawn_blocking(move || {
            let mut batch = backtrail_alerts::read(&body)?;
            batch.alerts.iter_mut().for_each(|received| desk.redact(&mut received.alert));
            Ok::<_, Problem>(batch)
        })
        .await??;
        drop(turn);
        let (start, now) = (Instant::now(), Time::now());
        let are_new = self
            .catalog
            .insert_alerts(&alerts, if may_read { after(now, PATIENCE) } else { now })
            .await?;
        self.has_work.notify_one();
        let mut all = Vec::new();
        for (received, is_new) in alerts.into_iter().zip(are_new) {
            let is_settled = !is_new && self.catalog.has_final_match(&received.id).await?;
            let enriched = match may_read {
                true if !is_settled && start.elapsed() < PATIENCE => {
                    self.attempt(&received.id).await?
                }
                true => self.linked(self.catalog.alert(&received.id).await?),
                false => EnrichedAlert::without_finding(received, now),
            };
            all.push(EnrichedAlert { duplicate: !is_new, ..enriched });
        }
        self.has_work.notify_one();
        Ok(Receipt {
            only: all.first().filter(|_| all.len() == 1).cloned(),
            alerts: is_list.then_some(all),
            rejected: rejected.into_iter().map(Problem::from).collect(),
            skipped,
        })
    }

    /// For the server's own alerts. One that is raised again is the same.
    pub(crate) async fn raise(&self, alert: Alert) -> Result<(), Problem> {
        let identity = serde_json::json!([alert.title, alert.time, alert.host]);
        self.catalog.insert_alerts(&[ReceivedAlert::new(alert, &identity)], Time::now()).await?;
        self.has_work.notify_one();
        Ok(())
    }

    pub(crate) fn linked(&self, mut alert: EnrichedAlert) -> EnrichedAlert {
        let subject = alert.finding.matches.first();
        let target = subject.map(|subject| format!("target=id:{}&view=story&", subject.id));
        alert.link =
            self.config.link(&format!("?{}alert={}", target.unwrap_or_default(), alert.id));
        alert
    }

    async fn attempt(self: &Arc<Self>, id: &str) -> Result<EnrichedAlert, Problem> {
        let (_turn, desk) = (self.turns.acquire().await, self.clone());
        let EnrichedAlert { alert, received, .. } = self.catalog.alert(id).await?;
        let hosts = self.catalog.hosts().await?.into_iter();
        let aliases = BTreeMap::from_iter(hosts.map(|(name, notes)| (name, notes.aliases)));
        if let Some(host) = &alert.host {
            self.watch(host);
        }
        let work = spawn_blocking(move || {
            desk.graph.refresh()?;
            Matcher { graph: &desk.graph, skew: desk.config.clock_skew, aliases: &aliases }
                .enrich(&alert)
        });
        // An alert that cannot be looked up must not hold up those behind it.
        let outcome = work.await.map_err(Problem::from).and_then(|done| Ok(done?));
        let MatchOutcome { finding, is_final, is_early } =
            outcome.unwrap_or_else(|problem| MatchOutcome {
                finding: Finding { reason: Some(problem.detail), ..Finding::default() },
                ..MatchOutcome::default()
            });
        if let Some(subject) = finding.matches.first() {
            self.watch(&subject.host);
        }
        let now = Time::now();
        let waited = since(received, now);
        let is_ripe = is_final || waited >= GRACE || !(is_early || finding.matches.is_empty());
        let next_try = (!is_final && waited < GIVE_UP)
            .then(|| after(now, (waited / 4).clamp(SOONEST, LATEST)));
        let messages = |alert: &EnrichedAlert| {
            let alert = self.linked(alert.clone());
            let message = |hook: &Webhook| {
                let body = hook.format.body(&alert, hook.arguments.unwrap_or(false), now);
                (hook.name.clone(), body.to_string())
            };
            self.config.webhooks.iter().map(message).collect()
        };
        let settled = self
            .catalog
            .store_attempt(
                id,
                MatchAttempt { finding, next_try, should_announce: is_ripe },
                messages,
            )
            .await?;
        self.posted.send_replace(());
        Ok(self.linked(settled))
    }

    /// There is more in the graph, or more is known of its hosts.
    pub(crate) async fn hasten(&self) {
        let _ = self.catalog.retry_alerts_now().await.inspect_err(crate::warn);
        self.has_work.notify_one();
    }

    /// Returns how long nothing is due.
    async fn round(self: &Arc<Self>) -> Result<Duration, Problem> {
        let next = self.catalog.alerts_to_retry(TRIED_IN_ROUND).await?;
        for (id, due) in &next {
            if *due > Time::now() {
                return Ok(since(Time::now(), *due).min(LATEST));
            }
            self.attempt(id).await?;
        }
        Ok(if next.is_empty() { LATEST } else { Duration::ZERO })
    }

    pub(crate) async fn work(self: Arc<Self>) {
        self.hasten().await;
        loop {
            let round = self.round().await.inspect_err(|problem| crate::warn(&problem.detail));
            let _ = tokio::time::timeout(
                round.map_or(5 * SOONEST, |idle| self.nap(idle)),
                self.has_work.notified(),
            )
            .await;
        }
    }
}

impl From<backtrail_alerts::MalformedAlert> for Problem {
    fn from(error: backtrail_alerts::MalformedAlert) -> Self {
        let mut problem = Self::new(StatusCode::BAD_REQUEST, &error);
        problem.field = error.field;
        problem
    }
}
