//! Tells background workers whether this server is the leader. Of a cluster's servers, only the
//! leader retries alerts, delivers webhooks and applies retention.

use std::time::Duration;

use backtrail_graph::Graph;
use tokio::sync::watch;
use tracing::debug;

/// How often a cluster's leader looks in the catalog for work that other servers have added.
const CLUSTER_POLL_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Leadership {
    is_cluster: bool,
    is_leader: watch::Sender<bool>,
}

impl Leadership {
    /// A server in a cluster starts as a follower, until its heartbeat gets the leader's lease.
    pub fn new(graph: &Graph) -> Self {
        let is_cluster = graph.shared().is_some();
        Self { is_cluster, is_leader: watch::Sender::new(!is_cluster) }
    }

    /// Returns whether other servers may share the graph and the catalog.
    pub fn is_cluster(&self) -> bool {
        self.is_cluster
    }

    pub fn is_leader(&self) -> bool {
        *self.is_leader.borrow()
    }

    pub(super) fn set_leader(&self, is_leader: bool) {
        let update = |current: &mut bool| std::mem::replace(current, is_leader) != is_leader;
        if self.is_leader.send_if_modified(update) {
            debug!(is_leader, "the leadership has changed");
        }
    }

    /// Starts a worker whenever this server becomes the leader, and drops it when that ends.
    pub async fn while_leader<F: Future>(&self, start_worker: impl Fn() -> F) {
        let mut changes = self.is_leader.subscribe();
        while changes.wait_for(|&is_leader| is_leader).await.is_ok() {
            tokio::select! {
                _ = start_worker() => {}
                _ = changes.wait_for(|&is_leader| !is_leader) => {}
            }
        }
    }

    /// Returns how long a worker may sleep if the next item that it knows of is due in `until_due`.
    /// In a cluster that is short, because nothing wakes the worker when another server adds one.
    pub fn poll_interval(&self, until_due: Duration) -> Duration {
        if self.is_cluster { until_due.min(CLUSTER_POLL_INTERVAL) } else { until_due }
    }
}
