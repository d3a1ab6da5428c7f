//! The state that all request handlers share.

use std::sync::Arc;

use backtrail_catalog::Catalog;
use backtrail_graph::Graph;
use backtrail_ingest::intake::Intake;
use tokio::sync::Semaphore;

use crate::alerts::Enricher;
use crate::config::LocalProfiles;
use crate::fleet::Fleet;
use crate::http::{Authenticator, RequestLog};
use crate::ownership::Ownership;
use crate::query::QueryLimiter;
use crate::telemetry::Telemetry;

/// Handles to the parts of a running server. Each part does its own locking.
pub(crate) struct AppState {
    pub graph: Graph,
    /// The SQL database for everything but the graph, such as tokens, agents and alerts.
    pub catalog: Catalog,
    /// The write path for agents' uploads. It also holds the server's ingest policy.
    pub intake: Arc<Intake>,
    /// Stores alerts, and finds the story of each.
    pub enricher: Arc<Enricher>,
    pub fleet: Arc<Fleet>,
    /// Decides which server of a cluster takes each host's uploads.
    pub ownership: Ownership,
    pub telemetry: Arc<Telemetry>,
    pub authenticator: Authenticator,
    pub request_log: RequestLog,
    pub query_limiter: QueryLimiter,
    /// One permit for each import that may run at once.
    pub import_slots: Arc<Semaphore>,
    /// One permit for each KiB of agents' uploads that may be in memory at once.
    pub upload_memory_kib: Semaphore,
    pub local_profiles: Option<LocalProfiles>,
}
