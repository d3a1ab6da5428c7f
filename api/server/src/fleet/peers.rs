//! The other servers of a cluster. They never call one another: each keeps a *report* in the catalog, and renews its
//! leases with that.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_catalog::{Agent, Catalog, LEASE_DURATION};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Fleet;
use super::member::Health;
use crate::Problem;

pub(super) const REPORT_EVERY: Duration = Duration::from_millis(700);
/// It stops counting on its leases well before anybody else can have them.
const COUNTS_FOR: Duration = LEASE_DURATION.saturating_sub(Duration::from_secs(3));
const ASKED_FOR: Duration = Duration::from_secs(4);
/// The lease on alerts, webhooks and retention. No host has such a name.
const CHORES: &str = "(chores)";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Report {
    seal_to: String,
    /// Those whose hosts it has.
    agents: Vec<(Agent, Health)>,
    /// Hosts whose agents are calling it, and hosts that it is being asked about.
    wanted: BTreeSet<String>,
    watched: BTreeSet<String>,
}

/// A server that has lost its leases joins again under another id.
#[derive(Clone)]
pub(super) struct Membership {
    pub id: Arc<str>,
    until: Instant,
}

pub(super) struct Peers {
    seal_to: String,
    membership: Mutex<Membership>,
    /// By host, the id under which it has the lease.
    pub leases: Mutex<HashMap<String, Arc<str>>>,
    /// By host, when this server last wanted it.
    pub wanted: Mutex<HashMap<String, Instant>>,
    pub wanted_by_others: Mutex<BTreeSet<String>>,
    /// The hosts that are being adopted or released.
    pub moving: Mutex<BTreeSet<String>>,
}

impl Peers {
    pub async fn join(catalog: &Catalog, seal_to: String) -> Result<Self, Problem> {
        if catalog
            .other_servers::<Report>("")
            .await?
            .iter()
            .any(|(other, _)| other.seal_to != seal_to)
        {
            let why = "another server of this cluster has another --seal-key; give all the same";
            return Err(Problem::new(StatusCode::CONFLICT, why));
        }
        let until = Instant::now() + COUNTS_FOR;
        let id = catalog
            .register_server(&Report { seal_to: seal_to.clone(), ..Report::default() })
            .await?
            .into();
        let (leases, wanted, wanted_by_others, moving) = Default::default();
        Ok(Self {
            seal_to,
            membership: Membership { id, until }.into(),
            leases,
            wanted,
            wanted_by_others,
            moving,
        })
    }

    pub fn id(&self) -> Arc<str> {
        self.membership.lock().id.clone()
    }

    /// Whether no other server can have the lease at this moment.
    pub fn has(&self, lease: &str) -> bool {
        let Membership { id, until } = self.membership.lock().clone();
        Instant::now() < until && self.leases.lock().get(lease) == Some(&id)
    }
}

impl Fleet {
    async fn report(&self, peers: &Peers) -> Result<(), Problem> {
        let agents = Vec::from_iter(self.seats().iter().filter_map(|seat| {
            let member = seat.member.lock();
            member.is_own().then(|| (member.agent.clone(), self.health(&member)))
        }));
        let wanted = {
            let wanted = &mut *peers.wanted.lock();
            wanted.retain(|_, time| time.elapsed() < ASKED_FOR);
            wanted.keys().cloned().collect()
        };
        let report =
            Report { seal_to: peers.seal_to.clone(), agents, wanted, watched: self.desk.watched() };
        let (catalog, mut id, until) =
            (&self.desk.catalog, peers.id(), Instant::now() + COUNTS_FOR);
        if !catalog.renew_server(&id, &report).await? {
            id = catalog.register_server(&Report { agents: Vec::new(), ..report }).await?.into();
        }
        *peers.membership.lock() = Membership { id, until };
        Ok(())
    }

    async fn listen(&self, peers: &Peers) -> Result<(), Problem> {
        let (now, mut wanted) = (Instant::now(), BTreeSet::new());
        for (report, age) in self.desk.catalog.other_servers::<Report>(&peers.id()).await? {
            for (agent, health) in report.agents {
                let seat = self.seat(agent.clone());
                let member = &mut *seat.member.lock();
                if !member.is_own() {
                    member.mirror(agent, health, now.checked_sub(age).unwrap_or(now));
                }
                if member.agent.revoked.is_none() {
                    self.review(member);
                }
            }
            report
                .watched
                .iter()
                .filter(|host| peers.has(host))
                .for_each(|host| self.intake.watch(host, now + ASKED_FOR));
            wanted.extend(report.wanted);
        }
        *peers.wanted_by_others.lock() = wanted;
        let id = peers.id();
        if !peers.has(CHORES) && self.desk.catalog.acquire_lease(CHORES, &id, 0).await?.is_some() {
            peers.leases.lock().insert(CHORES.to_owned(), id);
        }
        Ok(())
    }

    /// It never waits for the cluster, so that leases outlast its troubles.
    pub async fn keep_in_touch(self: Arc<Self>) {
        let Some(peers) = &self.peers else { return };
        let mut told = None;
        loop {
            let round = async { self.report(peers).await.and(self.listen(peers).await) };
            let done = tokio::time::timeout(COUNTS_FOR / 2, round).await;
            self.desk.set_leading(peers.has(CHORES));
            let late = || Some("the catalog does not answer".to_owned());
            self.tell_once(
                &mut told,
                done.map_or_else(|_| late(), |done| done.err().map(|it| it.detail)),
            );
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }

    /// For as long as it lasts.
    pub(super) fn tell_once(&self, told: &mut Option<String>, trouble: Option<String>) {
        if let Some(new) = trouble.as_ref().filter(|_| trouble != *told) {
            backtrail_ingest::Observer::report_error(&*self.telemetry, new);
        }
        *told = trouble;
    }

    /// Frees its leases at once.
    pub async fn leave(&self) -> Result<(), Problem> {
        let Some(peers) = &self.peers else { return Ok(()) };
        Ok(self.desk.catalog.unregister_server(&peers.id()).await?)
    }
}
