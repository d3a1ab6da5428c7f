//! A server's membership of a cluster, and the report through which the other servers know of it.
//!
//! A server *owns* the hosts whose uploads it takes, under *leases* in the *catalog*, the shared
//! SQL database. A *fence* is a rising number by which the graph refuses an earlier owner's
//! commits.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_catalog::Agent;
use backtrail_graph::{GapCode, SharedStore};
use serde::{Deserialize, Serialize};

use super::leadership::Leadership;
use super::leases::{LEASE_VALIDITY, Leases, Registration};
use super::watched::WatchedHosts;
use crate::Problem;
use crate::fleet::{AgentHealth, Fleet};

/// The pause between two heartbeats, and between two rounds of handovers.
pub(super) const ROUND_INTERVAL: Duration = Duration::from_millis(700);
/// How long a query waits for other servers to flush the hosts that it is about.
const REMOTE_FLUSH_TIMEOUT: Duration = Duration::from_secs(4);
const REMOTE_FLUSH_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a server tells the others. Each heartbeat stores it as JSON in the server's catalog row.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct ServerReport {
    /// The public key that agents seal their logs for, which must be the same on every server.
    pub seal_to: String,
    /// The agents whose hosts the server owns.
    pub agents: Vec<(Agent, AgentHealth)>,
    /// The hosts whose agents are calling the server, although it does not own them.
    pub wanted: BTreeSet<String>,
    /// The hosts that the server is being asked about, and wants their owners to flush.
    pub watched: BTreeSet<String>,
}

pub(super) struct Cluster {
    /// The graph's capability to read and raise fences.
    pub store: SharedStore,
    pub fleet: Arc<Fleet>,
    pub leases: Leases,
    pub leadership: Arc<Leadership>,
    pub watched_hosts: Arc<WatchedHosts>,
}

impl Cluster {
    /// Registers this server in the catalog. It holds no lease yet.
    pub async fn join(
        store: SharedStore,
        fleet: Arc<Fleet>,
        leadership: Arc<Leadership>,
        watched_hosts: Arc<WatchedHosts>,
    ) -> Result<Self, Problem> {
        // This server has no id yet, so every registered server counts as another.
        let others = fleet.catalog.other_servers::<ServerReport>("").await?;
        if others.iter().any(|(report, _)| report.seal_to != fleet.seal_to) {
            let detail = "another server of this cluster has another --seal-key; give all the same";
            return Err(Problem::new(StatusCode::CONFLICT, detail));
        }
        let valid_until = Instant::now() + LEASE_VALIDITY;
        let report = ServerReport { seal_to: fleet.seal_to.clone(), ..ServerReport::default() };
        let server_id = fleet.catalog.register_server(&report).await?.into();
        let leases = Leases::new(Registration { server_id, valid_until });
        Ok(Self { store, fleet, leases, leadership, watched_hosts })
    }

    /// Watches the hosts, and waits until none has a gap for records that only its owner can see.
    pub async fn await_remote_flush(&self, hosts: &[String]) {
        for host in hosts {
            self.watched_hosts.add(host);
        }
        let mut unflushed = self.fleet.sessions();
        let start = Instant::now();
        loop {
            unflushed.retain(|session| {
                let tracker = session.tracker.lock();
                tracker.published_gap.is_some_and(|gap| gap.code == GapCode::OnAnotherServer)
                    && hosts.contains(&tracker.agent.host)
            });
            if unflushed.is_empty() || start.elapsed() > REMOTE_FLUSH_TIMEOUT {
                return;
            }
            tokio::time::sleep(REMOTE_FLUSH_POLL_INTERVAL).await;
        }
    }
}
