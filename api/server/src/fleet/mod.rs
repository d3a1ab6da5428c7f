//! The agents: who they are, and whether their hosts' records are coming.

mod enrolment;
mod member;
pub(crate) mod originals;
mod peers;
pub(crate) mod routes;
mod tenure;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_alerts::{Alert, Severity};
use backtrail_catalog::{Agent, Token};
use backtrail_graph::Gap;
use backtrail_ingest::intake::Intake;
use backtrail_protocol::messages::Welcome;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub use self::member::{AgentState, AgentStatus};
use self::member::{Health, Member, Whose};
use self::peers::Peers;
pub use self::routes::{AgentList, LIST};
use crate::telemetry::Telemetry;
use crate::{Desk, Problem};

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Another process can revoke a token in the catalog.
const REVOCATIONS_EVERY: Duration = Duration::from_secs(10);
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// Some are left hanging by a partition.
const UPLOADS_OF_AGENT: usize = 4;

struct Seat {
    member: Mutex<Member>,
    uploads: Semaphore,
}

pub(crate) struct Fleet {
    desk: Arc<Desk>,
    pub intake: Arc<Intake>,
    /// The public key to which agents seal their logs.
    seal_to: String,
    telemetry: Arc<Telemetry>,
    /// By id.
    seats: Mutex<BTreeMap<String, Arc<Seat>>>,
    /// In a cluster.
    peers: Option<Peers>,
    /// Of uploads in memory, in KiB.
    room: Semaphore,
}

impl Fleet {
    pub async fn open(
        desk: Arc<Desk>,
        telemetry: Arc<Telemetry>,
        intake: Arc<Intake>,
    ) -> Result<Arc<Self>, Problem> {
        let sealing = intake.policy.sealing.as_ref();
        let seal_to = sealing.map(|sealing| sealing.key.public().to_string()).unwrap_or_default();
        let peers = match desk.graph.is_shared() {
            true => Some(Peers::join(&desk.catalog, seal_to.clone()).await?),
            false => None,
        };
        let (seats, room) = (Mutex::default(), Semaphore::new(256 << 10));
        let fleet = Arc::new(Self { desk, intake, seal_to, telemetry, seats, peers, room });
        fleet.seat_newcomers().await.map(|()| fleet)
    }

    /// Those that the catalog has, and this server has not heard of.
    async fn seat_newcomers(&self) -> Result<(), Problem> {
        if self.desk.catalog.count_agents().await? > self.seats.lock().len() {
            self.desk.catalog.agents().await?.into_iter().for_each(|agent| drop(self.seat(agent)));
        }
        Ok(())
    }

    /// Unless it has one.
    fn seat(&self, agent: Agent) -> Arc<Seat> {
        let (id, mut member) = (agent.id.clone(), Member::new(agent, Instant::now()));
        if self.peers.is_some() {
            member.whose = Whose::Others(None);
        }
        let new =
            Arc::new(Seat { member: member.into(), uploads: Semaphore::new(UPLOADS_OF_AGENT) });
        let seat = self.seats.lock().entry(id).or_insert(new.clone()).clone();
        if Arc::ptr_eq(&seat, &new) {
            self.begin_with(&mut seat.member.lock());
        }
        seat
    }

    fn begin_with(&self, member: &mut Member) {
        if member.agent.revoked.is_some() {
            return self.intake.close_streams(&member.agent.host, &member.agent.id);
        }
        self.show_site(&member.agent);
        self.review(member);
        if self.peers.is_some() {
            // Its own hosts' records can go out of sight at any moment, when a commit fails.
            self.desk.graph.set_monitored(&member.agent.host, !member.is_own());
        }
    }

    fn seats(&self) -> Vec<Arc<Seat>> {
        self.seats.lock().values().cloned().collect()
    }

    fn seats_on(&self, host: &str) -> Vec<Arc<Seat>> {
        self.seats().into_iter().filter(|seat| seat.member.lock().agent.host == host).collect()
    }

    async fn seat_of(&self, token: &Token) -> Result<Arc<Seat>, Problem> {
        if !self.seats.lock().contains_key(&token.id) {
            self.seat_newcomers().await?;
        }
        let refusal =
            || Problem::new(StatusCode::FORBIDDEN, "this needs an enrolled agent's token");
        self.seats.lock().get(&token.id).cloned().ok_or_else(refusal)
    }

    fn show_site(&self, agent: &Agent) {
        self.intake
            .update_host_info(&agent.host, |site| site.update(&agent.boot, &agent.addresses));
    }

    fn welcome(&self, host: String) -> Welcome {
        Welcome { host, seal_to: self.seal_to.clone() }
    }

    fn heartbeat(&self) -> Duration {
        LONGEST_HEARTBEAT.min(self.desk.config.silent_after / 4)
    }

    /// After so long without a call, an agent is taken to be away.
    fn patience(&self) -> Duration {
        (self.heartbeat() * 5 / 2).max(Duration::from_millis(1500))
    }

    fn health(&self, member: &Member) -> Health {
        member.health(&self.intake.ingest_lag(&member.agent.host), Instant::now(), self.patience())
    }

    /// Brings the gap that answers show for its host up to date.
    fn review(&self, member: &mut Member) {
        let standing = self.intake.ingest_lag(&member.agent.host);
        if member.is_own() {
            member.count_loss(&standing);
        }
        let absence = member.gap(&member.health(&standing, Instant::now(), self.patience()));
        if std::mem::replace(&mut member.absence, absence) != absence {
            let Agent { host, enrolled, addresses, .. } = &member.agent;
            let absence = absence
                .map(|(code, why)| (Gap::open_ended(code, *enrolled, why), addresses.clone()));
            self.desk.graph.set_absence(host, absence);
        }
    }

    /// By host, and those with one name in the order in which they enrolled.
    pub fn statuses(&self) -> Vec<AgentStatus> {
        self.statuses_where(|_| true)
    }

    /// In a cluster each server counts its own, so that their sum is the fleet's.
    pub fn own_statuses(&self) -> Vec<AgentStatus> {
        self.statuses_where(Member::is_own)
    }

    fn statuses_where(&self, is_wanted: impl Fn(&Member) -> bool) -> Vec<AgentStatus> {
        let mut all = Vec::from_iter(self.seats().iter().filter_map(|seat| {
            let member = seat.member.lock();
            is_wanted(&member).then(|| member.status(&self.health(&member)))
        }));
        all.sort_by(|a, b| (&a.host, a.enrolled).cmp(&(&b.host, b.enrolled)));
        all
    }

    async fn raise(&self, agent: &Agent, severity: Severity, title: String) -> Result<(), Problem> {
        let (format, host, time) =
            ("backtrail".to_owned(), Some(agent.host.clone()), Some(agent.last_contact));
        self.desk.raise(Alert { format, title, severity, host, time, ..Alert::default() }).await
    }

    /// A revoked agent's logs are closed, and its host is missed no more.
    pub async fn note_revocations(&self) -> Result<(), Problem> {
        for (id, time) in self.desk.catalog.revoked_agents().await? {
            let Some(seat) = self.seats.lock().get(&id).cloned() else { continue };
            if seat.member.lock().agent.revoked.replace(time).is_some() {
                continue;
            }
            let host = seat.member.lock().agent.host.clone();
            self.intake.close_streams(&host, &id);
            // Another server may have enrolled its successor already.
            if self.seats_on(&host).iter().all(|it| it.member.lock().agent.revoked.is_some()) {
                self.desk.graph.set_monitored(&host, false);
                self.desk.graph.set_absence(&host, None);
            }
            self.telemetry.event("agent.revoked", Some(&host));
        }
        Ok(())
    }

    /// It does no I/O, so that gaps appear whatever else hangs.
    pub async fn keep_reviewing(self: Arc<Self>) {
        loop {
            for seat in self.seats() {
                let member = &mut *seat.member.lock();
                if member.agent.revoked.is_none() {
                    self.review(member);
                }
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn note_silences(&self) -> Result<(), Problem> {
        let mut missed = Vec::new();
        for seat in self.seats() {
            let member = seat.member.lock();
            let is_new = member.agent.revoked.is_none()
                && member.is_own()
                && !member.agent.has_silence_alert
                && member.silence(Instant::now()) > self.desk.config.silent_after;
            missed.extend(is_new.then(|| (seat.clone(), member.agent.clone())));
        }
        for (seat, agent) in &missed {
            let how = if agent.is_stopped { "was stopped" } else { "has gone silent" };
            self.raise(agent, Severity::High, format!("The agent on {} {how}", agent.host)).await?;
            self.telemetry.event("agent.silent", Some(&agent.host));
            let member = &mut *seat.member.lock();
            (member.agent.has_silence_alert, member.is_changed) =
                (member.agent.last_contact == agent.last_contact, true);
        }
        if missed.is_empty() { Ok(()) } else { self.save().await }
    }

    pub async fn save(&self) -> Result<(), Problem> {
        let take_change = |seat: &Arc<Seat>| {
            let member = &mut *seat.member.lock();
            (std::mem::take(&mut member.is_changed) && member.is_own())
                .then(|| (seat.clone(), member.agent.clone()))
        };
        let (seats, changed): (Vec<_>, Vec<_>) =
            self.seats().iter().filter_map(take_change).unzip();
        if !changed.is_empty()
            && let Err(error) = self.desk.catalog.update_agents(&changed).await
        {
            seats.iter().for_each(|seat| seat.member.lock().is_changed = true);
            return Err(error.into());
        }
        Ok(())
    }

    pub async fn watch(self: Arc<Self>) {
        let [mut looks, mut revocations, mut saves] = [LOOK_EVERY, REVOCATIONS_EVERY, SAVE_EVERY]
            .map(|period| {
                let mut interval = tokio::time::interval(period);
                interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
                interval
            });
        loop {
            let done = tokio::select! {
                _ = looks.tick() => self.note_silences().await,
                _ = revocations.tick() => self.seat_newcomers().await.and(self.note_revocations().await),
                _ = saves.tick() => self.save().await,
            };
            if let Err(problem) = done {
                backtrail_ingest::Observer::report_error(&*self.telemetry, &problem.detail);
            }
        }
    }
}
