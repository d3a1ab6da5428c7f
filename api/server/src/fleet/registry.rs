//! The in-memory table of enrolled agents, and the code that tells the graph and the intake about
//! each agent's state.
//!
//! The *intake* reads the agents' uploads into the graph. A *gap* tells answers that a host's
//! records may be missing. In a cluster, a host's *owner* is the server that takes its uploads.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use backtrail_alerts::{Alert, Severity};
use backtrail_catalog::{Agent, Catalog, Token};
use backtrail_graph::{Gap, Graph};
use backtrail_ingest::intake::Intake;
use backtrail_protocol::messages::Welcome;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::status::{AgentHealth, AgentStatus};
use super::tracker::{AgentTracker, Owner};
use crate::Problem;
use crate::alerts::Enricher;
use crate::telemetry::Telemetry;

const MAX_HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
const MIN_CALL_TIMEOUT: Duration = Duration::from_millis(1500);
/// The most uploads of one agent at once. It is over one because a partition leaves some hanging.
const MAX_UPLOADS_PER_AGENT: usize = 4;

/// What the server keeps in memory for one enrolled agent.
pub(crate) struct AgentSession {
    pub tracker: Mutex<AgentTracker>,
    /// One permit for each upload that the agent may have in flight.
    pub upload_slots: Semaphore,
}

impl AgentSession {
    pub fn host(&self) -> String {
        self.tracker.lock().agent.host.clone()
    }
}

pub(crate) struct Fleet {
    pub graph: Graph,
    pub catalog: Catalog,
    pub intake: Arc<Intake>,
    pub telemetry: Arc<Telemetry>,
    /// The public key that agents seal their logs for.
    pub seal_to: String,
    /// How long an agent may stay silent before an alert is raised.
    pub(super) silent_after: Duration,
    enricher: Arc<Enricher>,
    /// Whether other servers may own some of the hosts.
    is_cluster: bool,
    /// The session of every known agent, by the agent's id.
    sessions: Mutex<BTreeMap<String, Arc<AgentSession>>>,
}

impl Fleet {
    /// Creates an empty table, which `load_new_agents` fills.
    pub fn new(
        graph: Graph,
        catalog: Catalog,
        intake: Arc<Intake>,
        enricher: Arc<Enricher>,
        telemetry: Arc<Telemetry>,
        silent_after: Duration,
        is_cluster: bool,
    ) -> Arc<Self> {
        let sealing = intake.policy.sealing.as_ref();
        let seal_to = sealing.map(|sealing| sealing.key.public().to_string()).unwrap_or_default();
        Arc::new(Self {
            graph,
            catalog,
            intake,
            telemetry,
            seal_to,
            silent_after,
            enricher,
            is_cluster,
            sessions: Mutex::default(),
        })
    }

    /// Adds a session for each agent that the catalog has and this server does not know yet.
    pub async fn load_new_agents(&self) -> Result<(), Problem> {
        if self.catalog.count_agents().await? > self.sessions.lock().len() {
            for agent in self.catalog.agents().await? {
                self.session_or_insert(agent);
            }
        }
        Ok(())
    }

    /// Returns the agent's session, and creates it if there is none. An existing one is unchanged.
    pub fn session_or_insert(&self, agent: Agent) -> Arc<AgentSession> {
        let id = agent.id.clone();
        let mut tracker = AgentTracker::new(agent, Instant::now());
        if self.is_cluster {
            tracker.owner = Owner::Unknown;
        }
        let new_session = Arc::new(AgentSession {
            tracker: Mutex::new(tracker),
            upload_slots: Semaphore::new(MAX_UPLOADS_PER_AGENT),
        });
        let session = self.sessions.lock().entry(id).or_insert(new_session.clone()).clone();
        if Arc::ptr_eq(&session, &new_session) {
            self.publish(&mut session.tracker.lock());
        }
        session
    }

    pub(super) fn session(&self, agent_id: &str) -> Option<Arc<AgentSession>> {
        self.sessions.lock().get(agent_id).cloned()
    }

    pub fn sessions(&self) -> Vec<Arc<AgentSession>> {
        self.sessions.lock().values().cloned().collect()
    }

    /// Returns the sessions of a host's agents. There are several if earlier ones were revoked.
    pub fn sessions_of_host(&self, host: &str) -> Vec<Arc<AgentSession>> {
        let mut sessions = self.sessions();
        sessions.retain(|session| session.tracker.lock().agent.host == host);
        sessions
    }

    /// Returns the session of the agent that has this token. The agent may have enrolled on another
    /// server.
    pub async fn session_for_token(&self, token: &Token) -> Result<Arc<AgentSession>, Problem> {
        if let Some(session) = self.session(&token.id) {
            return Ok(session);
        }
        self.load_new_agents().await?;
        self.session(&token.id).ok_or_else(|| {
            Problem::new(StatusCode::FORBIDDEN, "this needs an enrolled agent's token")
        })
    }

    /// Tells the graph and the intake about an agent that is new, or whose host has a new owner.
    pub fn publish(&self, tracker: &mut AgentTracker) {
        if tracker.agent.revoked.is_some() {
            self.intake.close_streams(&tracker.agent.host, &tracker.agent.id);
            return;
        }
        self.publish_host_info(&tracker.agent);
        self.update_gap(tracker);
        if self.is_cluster {
            // For another server's host, the agent's gap stands in for the gap of unflushed
            // records. A local host keeps both, because a failed commit can take its in-memory
            // records out of sight at any moment.
            self.graph.set_monitored(&tracker.agent.host, !tracker.is_local());
        }
    }

    /// Tells the intake the boot id and the addresses of the agent's host.
    pub fn publish_host_info(&self, agent: &Agent) {
        self.intake
            .update_host_info(&agent.host, |info| info.update(&agent.boot, &agent.addresses));
    }

    /// Brings the gap that answers show for the agent's host up to date, and counts lost events.
    pub fn update_gap(&self, tracker: &mut AgentTracker) {
        let ingest = self.intake.ingest_lag(&tracker.agent.host);
        if tracker.is_local() {
            tracker.count_lost_events(&ingest);
        }
        let gap = tracker.gap(&tracker.health(&ingest, Instant::now(), self.call_timeout()));
        if gap == tracker.published_gap {
            return;
        }
        tracker.published_gap = gap;
        let Agent { host, enrolled, addresses, .. } = &tracker.agent;
        let absence =
            gap.map(|gap| (Gap::open_ended(gap.code, *enrolled, gap.reason), addresses.clone()));
        self.graph.set_absence(host, absence);
    }

    pub fn welcome(&self, host: String) -> Welcome {
        Welcome { host, seal_to: self.seal_to.clone() }
    }

    /// Returns how often an agent must call when it has nothing to send.
    pub fn heartbeat_interval(&self) -> Duration {
        MAX_HEARTBEAT_INTERVAL.min(self.silent_after / 4)
    }

    /// Returns the time without a call after which an agent counts as silent.
    pub fn call_timeout(&self) -> Duration {
        (self.heartbeat_interval() * 5 / 2).max(MIN_CALL_TIMEOUT)
    }

    pub fn health(&self, tracker: &AgentTracker) -> AgentHealth {
        let ingest = self.intake.ingest_lag(&tracker.agent.host);
        tracker.health(&ingest, Instant::now(), self.call_timeout())
    }

    /// Returns the status of every agent, ordered by host and then by the time of enrolment.
    pub fn statuses(&self) -> Vec<AgentStatus> {
        self.statuses_where(|_| true)
    }

    /// Returns the statuses of the agents whose hosts this server owns. Metrics use these, so that
    /// the sum over a cluster's servers is the whole fleet.
    pub fn local_statuses(&self) -> Vec<AgentStatus> {
        self.statuses_where(AgentTracker::is_local)
    }

    fn statuses_where(&self, is_wanted: impl Fn(&AgentTracker) -> bool) -> Vec<AgentStatus> {
        let mut statuses = Vec::new();
        for session in self.sessions() {
            let tracker = session.tracker.lock();
            if is_wanted(&tracker) {
                statuses.push(tracker.status(&self.health(&tracker)));
            }
        }
        statuses.sort_by(|a, b| (&a.host, a.enrolled).cmp(&(&b.host, b.enrolled)));
        statuses
    }

    /// Raises an alert about the agent's host, dated at the agent's last contact.
    pub(super) async fn raise_alert(
        &self,
        agent: &Agent,
        severity: Severity,
        title: String,
    ) -> Result<(), Problem> {
        let alert = Alert {
            format: "backtrail".to_owned(),
            title,
            severity,
            host: Some(agent.host.clone()),
            time: Some(agent.last_contact),
            ..Alert::default()
        };
        self.enricher.raise(alert).await
    }
}
