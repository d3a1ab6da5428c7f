//! Decides which server of a cluster owns each host, and which server is the leader.
//!
//! Only a host's owner takes its uploads, under a *lease* in the catalog that goes to the server
//! that the host's agent calls. Each new lease has a higher number, which its holder writes into
//! the graph as a *fence*, so that the graph refuses commits from any earlier owner. Servers
//! coordinate only through the catalog, and a server outside a cluster owns everything.

mod cluster;
mod handover;
mod heartbeat;
mod leadership;
mod leases;
mod watched;

use std::sync::Arc;

use self::cluster::Cluster;
pub(crate) use self::leadership::Leadership;
pub(crate) use self::watched::WatchedHosts;
use crate::Problem;
use crate::fleet::{AgentSession, Fleet};

/// The interface to host ownership for the rest of the server.
#[derive(Clone)]
pub(crate) struct Ownership {
    cluster: Option<Arc<Cluster>>,
}

impl Ownership {
    /// Registers this server with its cluster, if it is in one.
    pub async fn start(
        fleet: Arc<Fleet>,
        leadership: Arc<Leadership>,
        watched_hosts: Arc<WatchedHosts>,
    ) -> Result<Self, Problem> {
        let Some(store) = fleet.graph.shared() else { return Ok(Self { cluster: None }) };
        let cluster = Cluster::join(store, fleet, leadership, watched_hosts).await?;
        Ok(Self { cluster: Some(Arc::new(cluster)) })
    }

    /// Returns whether this server owns the host, and no other server can at this moment.
    pub fn owns(&self, host: &str) -> bool {
        self.cluster.as_ref().is_none_or(|cluster| cluster.leases.is_valid(host))
    }

    /// Tries to become the owner of the host whose agent is calling, and returns whether this
    /// server owns it now. If not, the present owner is asked to hand the host over.
    pub async fn claim(&self, session: &AgentSession) -> Result<bool, Problem> {
        match &self.cluster {
            Some(cluster) => cluster.claim(session).await,
            None => Ok(true),
        }
    }

    /// Asks the owners of these hosts to flush what they have only in memory, and waits a few
    /// seconds for that.
    pub async fn await_remote_flush(&self, hosts: &[String]) {
        if let Some(cluster) = &self.cluster {
            cluster.await_remote_flush(hosts).await;
        }
    }

    /// Renews this server's leases, and reads the other servers' reports, until it is dropped.
    pub async fn run_heartbeat(self) {
        if let Some(cluster) = self.cluster {
            cluster.run_heartbeat().await;
        }
    }

    /// Releases hosts that have moved away, and adopts those without an owner, until it is dropped.
    pub async fn run_handovers(self) {
        if let Some(cluster) = self.cluster {
            cluster.run_handovers().await;
        }
    }

    /// Frees all leases of this server at once, so that the others need not wait for them to lapse.
    pub async fn leave_cluster(&self) -> Result<(), Problem> {
        if let Some(cluster) = &self.cluster {
            cluster.fleet.catalog.unregister_server(&cluster.leases.server_id()).await?;
        }
        Ok(())
    }
}
