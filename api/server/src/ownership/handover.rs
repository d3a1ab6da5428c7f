//! Moves hosts between the servers of a cluster. A server adopts a host when the host's agent calls
//! it, or when the host's owner has died. It releases a host whose agent has moved elsewhere.
//!
//! An owner holds its host's *lease* in the *catalog*, the shared SQL database, and raises a
//! *fence*, a number by which the graph refuses earlier owners. A host's *streams* are its growing
//! logs, whose uploads wait in the store's *inbox*.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backtrail_catalog::Agent;
use backtrail_graph::Graph;
use backtrail_ingest::Observer;
use tokio::task::spawn_blocking;
use tracing::debug;

use super::cluster::{Cluster, ROUND_INTERVAL};
use crate::Problem;
use crate::fleet::{AgentSession, Owner};
use crate::telemetry::LastingError;

/// How long a host must be without an owner before a server that its agent has not called adopts it.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(8);
const MAX_ORPHANS_PER_ROUND: usize = 16;

/// What happens to a host's in-memory records when this server gives the host up.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnflushedRecords {
    /// The lease is still this server's, so it may write them to the graph.
    Flush,
    /// The lease may have passed on. The next owner reads them again from the inbox.
    Discard,
}

/// What the sessions of one host's agents say together about the host.
struct HostView {
    is_local: bool,
    /// Whether another server has lately reported that it owns the host.
    has_remote_owner: bool,
    /// The time since any of the host's agents last called.
    silence: Duration,
}

/// The time since which each orphaned host has had no owner.
type Orphans = HashMap<String, Instant>;

impl Cluster {
    /// Adopts the host of an agent that is calling, and returns whether this server owns it now.
    pub async fn claim(self: &Arc<Self>, session: &AgentSession) -> Result<bool, Problem> {
        let host = session.host();
        let is_local = session.tracker.lock().is_local();
        // If a renewal is only late, adopting all hosts anew would load the server further.
        if is_local && self.leases.is_held(&host) {
            return Ok(self.leases.is_valid(&host));
        }
        self.leases.mark_wanted(&host);
        // This is a task of its own, so that a client that hangs up cannot leave it half done.
        let cluster = self.clone();
        tokio::spawn(async move { cluster.adopt(&host).await }).await?
    }

    /// Acquires the host's lease and resumes its streams. Returns false if another server holds the
    /// lease, or if the host is already in transfer.
    async fn adopt(&self, host: &str) -> Result<bool, Problem> {
        let Some(_transfer) = self.leases.begin_transfer(host) else { return Ok(false) };
        self.disown(host, UnflushedRecords::Discard).await?;

        let catalog = &self.fleet.catalog;
        let server_id = self.leases.server_id();
        let store = self.store.clone();
        let fence_name = Graph::host_fence_name(host);
        let old_fence = spawn_blocking(move || store.fence_number(&fence_name)).await??;
        let Some(new_fence) = catalog.acquire_lease(host, &server_id, old_fence).await? else {
            return Ok(false);
        };
        let agents = match self.resume_behind_fence(host, new_fence).await {
            Ok(agents) => agents,
            Err(problem) => {
                catalog.release_lease(host, &server_id).await?;
                return Err(problem);
            }
        };
        for agent in agents {
            let session = self.fleet.session_or_insert(agent.clone());
            let mut tracker = session.tracker.lock();
            tracker.take_over(agent, self.fleet.intake.ingest_lag(host).lost, Instant::now());
            self.fleet.publish(&mut tracker);
        }
        self.leases.insert(host, server_id);
        debug!(host, fence = new_fence, "adopted a host");
        Ok(self.leases.is_valid(host))
    }

    /// Raises the host's fence, which shuts out its previous owner, and resumes the host's streams
    /// from their checkpoints. Returns the host's agents as the catalog has them.
    async fn resume_behind_fence(&self, host: &str, fence: u64) -> Result<Vec<Agent>, Problem> {
        let agents = self.fleet.catalog.agents_for_host(host).await?;
        self.fleet.load_new_agents().await?;
        let store = self.store.clone();
        let intake = self.fleet.intake.clone();
        let host = host.to_owned();
        let resume = move || {
            let fenced_graph = store.raise_fence(&Graph::host_fence_name(&host), fence)?;
            intake.adopt(&host, fenced_graph)
        };
        spawn_blocking(resume).await??;
        Ok(agents)
    }

    /// Stops taking the host's uploads, if this server has been taking them. The lease in the
    /// catalog is left to the caller.
    async fn disown(&self, host: &str, unflushed: UnflushedRecords) -> Result<(), Problem> {
        if !self.leases.remove(host) {
            return Ok(());
        }
        // This comes first, so that answers show a gap before they lose the in-memory records.
        let mut local_agents = Vec::new();
        for session in self.fleet.sessions_of_host(host) {
            let mut tracker = session.tracker.lock();
            if tracker.is_local() {
                local_agents.push(tracker.agent.clone());
            }
            tracker.owner = Owner::Unknown;
            self.fleet.publish(&mut tracker);
        }
        let intake = self.fleet.intake.clone();
        let released_host = host.to_owned();
        let release = move || {
            if unflushed == UnflushedRecords::Flush {
                intake.flush_host(&released_host);
            }
            intake.release(&released_host);
        };
        spawn_blocking(release).await?;
        debug!(host, "released a host");
        if unflushed == UnflushedRecords::Flush {
            self.fleet.catalog.update_agents(&local_agents).await?;
        }
        Ok(())
    }

    /// Runs rounds of handovers until the future is dropped.
    pub async fn run_handovers(&self) {
        let mut orphans = Orphans::new();
        let mut last_error = LastingError::default();
        loop {
            let result = self.handover_round(&mut orphans).await;
            if let Some(error) = last_error.update(result.err()) {
                self.fleet.telemetry.report_error(&error);
            }
            tokio::time::sleep(ROUND_INTERVAL).await;
        }
    }

    /// Releases and adopts hosts, and then reads what the other servers have committed to the graph.
    async fn handover_round(&self, orphans: &mut Orphans) -> Result<(), Problem> {
        let now = Instant::now();
        let mut hosts = self.host_views(now);
        for (host, view) in &hosts {
            if view.is_local {
                self.release_if_gone(host, view.silence).await?;
            }
        }

        hosts.retain(|_, view| !view.is_local && !view.has_remote_owner);
        orphans.retain(|host, _| hosts.contains_key(host));
        let mut overdue = Vec::new();
        for host in hosts.into_keys() {
            let orphaned_since = *orphans.entry(host.clone()).or_insert(now);
            if now - orphaned_since > ORPHAN_TIMEOUT {
                overdue.push(host);
            }
        }
        for host in overdue.iter().take(MAX_ORPHANS_PER_ROUND) {
            orphans.remove(host);
            self.adopt(host).await?;
        }

        let graph = self.fleet.graph.clone();
        Ok(spawn_blocking(move || graph.refresh()).await??)
    }

    fn host_views(&self, now: Instant) -> BTreeMap<String, HostView> {
        let mut views = BTreeMap::new();
        for session in self.fleet.sessions() {
            let tracker = session.tracker.lock();
            let view = views.entry(tracker.agent.host.clone()).or_insert(HostView {
                is_local: false,
                has_remote_owner: false,
                silence: Duration::MAX,
            });
            view.is_local |= tracker.is_local();
            if let Owner::Remote { reported_at, .. } = tracker.owner {
                view.has_remote_owner |= now - reported_at < ORPHAN_TIMEOUT / 2;
            }
            view.silence = view.silence.min(tracker.silence(now));
        }
        views
    }

    /// Releases a local host if its lease has lapsed, or if its agent now calls another server.
    async fn release_if_gone(&self, host: &str, silence: Duration) -> Result<(), Problem> {
        let is_lost = self.leases.is_lost(host);
        // An agent that is still here calls at every heartbeat. While it does, whoever uses its
        // token on another server is a clone, and must not get the host.
        let has_moved = silence > self.fleet.heartbeat_interval() * 3 / 2
            && self.leases.is_wanted_by_others(host);
        if !is_lost && !has_moved {
            return Ok(());
        }
        let Some(_transfer) = self.leases.begin_transfer(host) else { return Ok(()) };
        let unflushed = if is_lost { UnflushedRecords::Discard } else { UnflushedRecords::Flush };
        let disowned = self.disown(host, unflushed).await;
        self.fleet.catalog.release_lease(host, &self.leases.server_id()).await?;
        disowned
    }
}
