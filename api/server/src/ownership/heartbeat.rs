//! The heartbeat of a cluster's server. Each beat publishes the server's report, which renews its
//! leases, reads the other servers' reports, and tries for the leader's lease.
//!
//! A *lease* is a time-limited right, kept in the shared SQL *catalog*, to take a host's uploads or
//! to be the *leader*, which runs the cluster's background work.

use std::collections::BTreeSet;
use std::time::Instant;

use backtrail_ingest::Observer;
use tracing::debug;

use super::cluster::{Cluster, ROUND_INTERVAL, ServerReport};
use super::leases::{LEASE_VALIDITY, REQUEST_DURATION, Registration};
use crate::Problem;
use crate::telemetry::LastingError;

/// The name of the leader's lease. No host can have such a name.
const LEADER_LEASE: &str = "(chores)";

impl Cluster {
    /// Beats until the future is dropped. A beat waits only for the catalog and never for the
    /// graph, so the leases outlast an outage of Cassandra.
    pub async fn run_heartbeat(&self) {
        let mut last_error = LastingError::default();
        loop {
            let result = match tokio::time::timeout(LEASE_VALIDITY / 2, self.beat()).await {
                Ok(result) => result,
                Err(_) => Err(Problem::unavailable("the catalog does not answer")),
            };
            self.leadership.set_leader(self.leases.is_valid(LEADER_LEASE));
            if let Some(error) = last_error.update(result.err()) {
                self.fleet.telemetry.report_error(&error);
            }
            tokio::time::sleep(ROUND_INTERVAL).await;
        }
    }

    /// Reads the other servers' reports even if publishing has failed, and returns the first error.
    async fn beat(&self) -> Result<(), Problem> {
        let published = self.publish_report().await;
        let read = async {
            self.read_reports().await?;
            self.try_for_leadership().await
        };
        published.and(read.await)
    }

    async fn publish_report(&self) -> Result<(), Problem> {
        let mut agents = Vec::new();
        for session in self.fleet.sessions() {
            let tracker = session.tracker.lock();
            if tracker.is_local() {
                agents.push((tracker.agent.clone(), self.fleet.health(&tracker)));
            }
        }
        let report = ServerReport {
            seal_to: self.fleet.seal_to.clone(),
            agents,
            wanted: self.leases.wanted_hosts(),
            watched: self.watched_hosts.current(),
        };
        let catalog = &self.fleet.catalog;
        let mut server_id = self.leases.server_id();
        let valid_until = Instant::now() + LEASE_VALIDITY;
        if !catalog.renew_server(&server_id, &report).await? {
            debug!("this server's leases have lapsed, so it registers again");
            let without_agents = ServerReport { agents: Vec::new(), ..report };
            server_id = catalog.register_server(&without_agents).await?.into();
        }
        self.leases.set_registration(Registration { server_id, valid_until });
        Ok(())
    }

    /// Mirrors the agents of the other servers, and notes what those servers ask of this one.
    async fn read_reports(&self) -> Result<(), Problem> {
        let now = Instant::now();
        let server_id = self.leases.server_id();
        let reports = self.fleet.catalog.other_servers::<ServerReport>(&server_id).await?;
        let mut wanted_by_others = BTreeSet::new();
        for (report, age) in reports {
            let reported_at = now.checked_sub(age).unwrap_or(now);
            for (agent, health) in report.agents {
                let session = self.fleet.session_or_insert(agent.clone());
                let mut tracker = session.tracker.lock();
                if !tracker.is_local() {
                    tracker.mirror(agent, health, reported_at);
                }
                if tracker.agent.revoked.is_none() {
                    self.fleet.update_gap(&mut tracker);
                }
            }
            for host in report.watched.iter().filter(|host| self.leases.is_valid(host)) {
                self.fleet.intake.watch(host, now + REQUEST_DURATION);
            }
            wanted_by_others.extend(report.wanted);
        }
        self.leases.set_wanted_by_others(wanted_by_others);
        Ok(())
    }

    async fn try_for_leadership(&self) -> Result<(), Problem> {
        let server_id = self.leases.server_id();
        // The 0 is the floor for the lease's fence number, which the leader does not use.
        if !self.leases.is_valid(LEADER_LEASE)
            && self.fleet.catalog.acquire_lease(LEADER_LEASE, &server_id, 0).await?.is_some()
        {
            self.leases.insert(LEADER_LEASE, server_id);
        }
        Ok(())
    }
}
