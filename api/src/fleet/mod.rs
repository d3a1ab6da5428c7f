//! The agents: who they are, and whether their hosts' records are coming.

mod member;
pub(crate) mod originals;
pub(crate) mod routes;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_alerts::{Alert, Severity};
use backtrail_catalog::{Agent, Role, Token};
use backtrail_graph::{Gap, Time};
use backtrail_ingest::intake::{Intake, Sealing};
use backtrail_link::protocol::{Enrolment, Welcome};
use backtrail_profile::Listing;
use tokio::sync::Semaphore;

use self::member::Member;
pub use self::member::{AgentState, AgentStatus};
pub use self::routes::{AgentList, LIST};
use crate::telemetry::Telemetry;
use crate::{Desk, Problem};

const LONGEST_HEARTBEAT: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// Another process can revoke a token in the catalog.
const REVOCATIONS_EVERY: Duration = Duration::from_secs(10);
const SAVE_EVERY: Duration = Duration::from_secs(60);
/// A stolen credential can make no more hosts than this.
const MAX_CLONES: usize = 1000;
/// Some are left hanging by a partition.
const UPLOADS_OF_AGENT: usize = 4;

struct Seat {
    member: Mutex<Member>,
    uploads: Semaphore,
    /// The last that it has sent, and when.
    profiles: Mutex<Option<Arc<(Time, Listing)>>>,
}

pub(crate) struct Fleet {
    desk: Arc<Desk>,
    pub intake: Arc<Intake>,
    telemetry: Arc<Telemetry>,
    /// By id.
    seats: Mutex<BTreeMap<String, Arc<Seat>>>,
    enrolling: tokio::sync::Mutex<()>,
    /// Of uploads in memory, in KiB.
    room: Semaphore,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Fleet {
    pub async fn open(
        desk: Arc<Desk>,
        telemetry: Arc<Telemetry>,
        sealing: Sealing,
    ) -> Result<Arc<Self>, Problem> {
        let agents = desk.catalog.agents().await?;
        let intake =
            Intake::start(desk.graph.clone(), desk.redaction.clone(), sealing, telemetry.clone())?;
        let (seats, enrolling, room) =
            (Mutex::default(), Default::default(), Semaphore::new(256 << 10));
        let fleet = Arc::new(Self { desk, intake, telemetry, seats, enrolling, room });
        agents.into_iter().for_each(|agent| fleet.seat(agent));
        Ok(fleet)
    }

    fn seat(&self, agent: Agent) {
        let (id, mut member) = (agent.id.clone(), Member::new(agent, Instant::now()));
        if member.agent.revoked.is_none() {
            self.show_site(&member.agent);
            self.review(&mut member);
        } else {
            self.intake.close(&member.agent.host, member.agent.id.as_str());
        }
        let seat = Seat {
            member: member.into(),
            profiles: Mutex::default(),
            uploads: Semaphore::new(UPLOADS_OF_AGENT),
        };
        lock(&self.seats).insert(id, Arc::new(seat));
    }

    fn seats(&self) -> Vec<Arc<Seat>> {
        lock(&self.seats).values().cloned().collect()
    }

    fn seat_of(&self, token: &Token) -> Result<Arc<Seat>, Problem> {
        let refusal =
            || Problem::new(StatusCode::FORBIDDEN, "this needs an enrolled agent's token");
        lock(&self.seats).get(&token.id).cloned().ok_or_else(refusal)
    }

    fn show_site(&self, agent: &Agent) {
        self.intake.update_site(&agent.host, |site| site.describe(&agent.boot, &agent.addresses));
    }

    pub fn set_profiles(&self, token: &Token, listing: Listing) -> Result<(), Problem> {
        self.seat_of(token)
            .map(|seat| *lock(&seat.profiles) = Some(Arc::new((Time::now(), listing))))
    }

    /// By host.
    pub fn profiles(&self) -> BTreeMap<String, Arc<(Time, Listing)>> {
        let of_seat = |seat: &Arc<Seat>| {
            let agent = &lock(&seat.member).agent;
            Some((
                agent.host.clone(),
                lock(&seat.profiles).clone().filter(|_| agent.revoked.is_none())?,
            ))
        };
        self.seats().iter().filter_map(of_seat).collect()
    }

    fn welcome(&self, host: String) -> Welcome {
        Welcome { host, seal_to: self.intake.sealing.key.public().to_string() }
    }

    fn heartbeat(&self) -> Duration {
        LONGEST_HEARTBEAT.min(self.desk.config.silent_after / 4)
    }

    /// After so long without a call, an agent is taken to be away.
    fn patience(&self) -> Duration {
        (self.heartbeat() * 5 / 2).max(Duration::from_millis(1500))
    }

    /// Brings the gap that answers show for its host up to date.
    fn review(&self, member: &mut Member) {
        let standing = self.intake.standing(&member.agent.host);
        member.count_loss(&standing);
        let absence = member.gap(&standing, Instant::now(), self.patience());
        if std::mem::replace(&mut member.absence, absence) != absence {
            let Agent { host, enrolled, addresses, .. } = &member.agent;
            let absence = absence.map(|why| (Gap::open(*enrolled, why), addresses.clone()));
            self.desk.graph.set_absence(host, absence);
        }
    }

    /// By host, and those with one name in the order in which they enrolled.
    pub fn statuses(&self) -> Vec<AgentStatus> {
        let mut all = Vec::from_iter(self.seats().iter().map(|seat| {
            let member = lock(&seat.member);
            member.status(
                &self.intake.standing(&member.agent.host),
                Instant::now(),
                self.patience(),
            )
        }));
        all.sort_by(|a, b| (&a.host, a.enrolled).cmp(&(&b.host, b.enrolled)));
        all
    }

    /// Returns the host's name. With an agent's own token, that is for a clone of its machine.
    async fn enrol(
        &self,
        by: &Token,
        Enrolment { host, secret }: Enrolment,
    ) -> Result<String, Problem> {
        let (_turn, catalog) = (self.enrolling.lock().await, &self.desk.catalog);
        if by.uses.is_some() && catalog.uses_left(&by.id).await? == 0 {
            return Err(Problem::new(StatusCode::UNAUTHORIZED, "this token has been used"));
        }
        self.note_revocations().await?;
        let agents =
            Vec::from_iter(self.seats().iter().map(|seat| lock(&seat.member).agent.clone()));
        let parent = agents.iter().find(|agent| by.role == Role::Agent && agent.id == by.id);
        let cloned_from = parent.map(|it| it.cloned_from.clone().unwrap_or(it.host.clone()));
        let live = || agents.iter().filter(|agent| agent.revoked.is_none());
        if parent.is_some()
            && live().filter(|it| it.cloned_from == cloned_from).count() >= MAX_CLONES
        {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                format!("a host has at most {MAX_CLONES} clones; enrol with a token"),
            ));
        }
        // Only an enrolment token can go on with a history, and only under the name that was asked for.
        let sources = self.desk.graph.sources_where(|_| true);
        let known = agents.iter().map(|it| &it.host).chain(sources.iter().map(|it| &it.host));
        let (first, known) = (cloned_from.clone().unwrap_or(host), HashSet::<_>::from_iter(known));
        let is_free = parent.is_none() && live().all(|it| it.host != first);
        let mut numbered = (2..).map(|number| format!("{first}-{number}"));
        let host = if is_free {
            first.clone()
        } else {
            numbered.find(|name| !known.contains(name)).expect("they are endless")
        };
        let agent =
            catalog.enrol(&by.id, &secret, Agent { host, cloned_from, ..Agent::default() }).await?;
        self.seat(agent.clone());
        self.telemetry.event("agent.enrolled", Some(&agent.host));
        if let Some(original) = &agent.cloned_from {
            let title = format!(
                "Another machine had the credential of {original}, and is now {}",
                agent.host
            );
            self.raise(&agent, Severity::Medium, title).await?;
        }
        Ok(agent.host)
    }

    async fn raise(&self, agent: &Agent, severity: Severity, title: String) -> Result<(), Problem> {
        let (format, host, time) =
            ("backtrail".to_owned(), Some(agent.host.clone()), Some(agent.last_contact));
        self.desk.raise(Alert { format, title, severity, host, time, ..Alert::default() }).await
    }

    /// A revoked agent's logs are closed, and its host is missed no more.
    pub async fn note_revocations(&self) -> Result<(), Problem> {
        for (id, time) in self.desk.catalog.revoked_agents().await? {
            let Some(seat) = lock(&self.seats).get(&id).cloned() else { continue };
            let agent = &mut lock(&seat.member).agent;
            if agent.revoked.replace(time).is_none() {
                self.intake.close(&agent.host, &agent.id);
                self.desk.graph.set_absence(&agent.host, None);
                self.telemetry.event("agent.revoked", Some(&agent.host));
            }
        }
        Ok(())
    }

    async fn look(&self) -> Result<(), Problem> {
        let mut missed = Vec::new();
        for seat in self.seats() {
            let member = &mut *lock(&seat.member);
            if member.agent.revoked.is_none() {
                self.review(member);
                let is_new = !member.agent.is_missed
                    && member.silence(Instant::now()) > self.desk.config.silent_after;
                missed.extend(is_new.then(|| (seat.clone(), member.agent.clone())));
            }
        }
        for (seat, agent) in &missed {
            let how = if agent.is_stopped { "was stopped" } else { "has gone silent" };
            self.raise(agent, Severity::High, format!("The agent on {} {how}", agent.host)).await?;
            self.telemetry.event("agent.silent", Some(&agent.host));
            let member = &mut *lock(&seat.member);
            (member.agent.is_missed, member.is_changed) =
                (member.agent.last_contact == agent.last_contact, true);
        }
        if missed.is_empty() { Ok(()) } else { self.save().await }
    }

    pub async fn save(&self) -> Result<(), Problem> {
        let changed = Vec::from_iter(self.seats().iter().filter_map(|seat| {
            let member = &mut *lock(&seat.member);
            std::mem::take(&mut member.is_changed).then(|| member.agent.clone())
        }));
        if !changed.is_empty() {
            self.desk.catalog.update_agents(&changed).await?;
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
                _ = looks.tick() => self.look().await,
                _ = revocations.tick() => self.note_revocations().await,
                _ = saves.tick() => self.save().await,
            };
            if let Err(problem) = done {
                backtrail_ingest::Observer::trouble(&*self.telemetry, &problem.detail);
            }
        }
    }
}
