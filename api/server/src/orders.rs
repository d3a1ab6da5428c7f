//! What changes the store. A server takes these only from the store's owner, on its private socket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use backtrail_graph::retention::{self, CopyStats, Hold, PruneReport, RetentionPolicy};
use backtrail_graph::{Graph, Result, Time};
use backtrail_ingest::{Policy, local_logs};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::imports::{self, Import};
use crate::{AppState, Problem};

pub trait AdminCommand: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const ROUTE: &str;

    fn execute(self, graph: &Graph, policy: &Policy) -> Result<Self::Reply>;
}

impl AdminCommand for Hold {
    type Reply = Self;
    const ROUTE: &str = "/owner/hold";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<Self> {
        retention::add_hold(graph, &self).map(|()| self)
    }
}

/// Of a hold, by its id.
#[derive(Serialize, Deserialize)]
pub struct Release(pub String);

impl AdminCommand for Release {
    type Reply = Hold;
    const ROUTE: &str = "/owner/release";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<Hold> {
        retention::release_hold(graph, &self.0)
    }
}

impl AdminCommand for RetentionPolicy {
    type Reply = PruneReport;
    const ROUTE: &str = "/owner/prune";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<PruneReport> {
        retention::prune(graph, &self, Time::now())
    }
}

/// From a backup's folder.
#[derive(Serialize, Deserialize)]
pub struct Restore(pub PathBuf);

impl AdminCommand for Restore {
    type Reply = CopyStats;
    const ROUTE: &str = "/owner/restore";

    fn execute(self, graph: &Graph, _: &Policy) -> Result<CopyStats> {
        retention::copy(&Graph::open_read_only(&self.0)?, graph)
    }
}

/// Imports the logs that killed recorders have left in this directory. The reply says which have failed.
#[derive(Serialize, Deserialize)]
pub struct RecoverLogs(pub PathBuf);

impl AdminCommand for RecoverLogs {
    type Reply = Vec<String>;
    const ROUTE: &str = "/owner/recover-logs";

    fn execute(self, graph: &Graph, policy: &Policy) -> Result<Vec<String>> {
        graph.refresh()?;
        Ok(local_logs::recover(graph, policy, &self.0))
    }
}

pub(crate) async fn obey<O: AdminCommand>(
    State(service): State<Arc<AppState>>,
    Json(order): Json<O>,
) -> std::result::Result<Json<O::Reply>, Problem> {
    let graph = service.desk.graph.clone();
    let intake = service.fleet.intake.clone();
    let reply = spawn_blocking(move || order.execute(&graph, &intake.policy)).await??;
    service.desk.hasten().await;
    Ok(Json(reply))
}

/// Has the server store what it has only in memory, for a command that reads the store's files.
pub const KEEP_ROUTE: &str = "/owner/keep";

async fn keep_all(State(service): State<Arc<AppState>>) -> std::result::Result<Json<()>, Problem> {
    Ok(Json(spawn_blocking(move || service.fleet.intake.flush_all(Duration::MAX)).await??))
}

pub(crate) fn router() -> Router<Arc<AppState>> {
    Router::new()
        .route(KEEP_ROUTE, post(keep_all))
        .route(Hold::ROUTE, post(obey::<Hold>))
        .route(Release::ROUTE, post(obey::<Release>))
        .route(RetentionPolicy::ROUTE, post(obey::<RetentionPolicy>))
        .route(Restore::ROUTE, post(obey::<Restore>))
        .route(RecoverLogs::ROUTE, post(obey::<RecoverLogs>))
        .route(Import::ROUTE, post(imports::of_owner))
}
