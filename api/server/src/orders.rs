//! What changes the store. A server takes these only from the store's owner, on its private socket.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use backtrail_graph::keep::{self, Copied, Hold, Pruned, Retention};
use backtrail_graph::{Graph, Result, Time};
use backtrail_ingest::{Policy, own_logs};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use crate::imports::{self, Import};
use crate::{Problem, Service};

pub trait Order: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const ROUTE: &str;

    fn run(self, graph: &Graph, policy: &Policy) -> Result<Self::Reply>;
}

impl Order for Hold {
    type Reply = Self;
    const ROUTE: &str = "/owner/hold";

    fn run(self, graph: &Graph, _: &Policy) -> Result<Self> {
        keep::hold(graph, &self).map(|()| self)
    }
}

/// Of a hold, by its id.
#[derive(Serialize, Deserialize)]
pub struct Release(pub String);

impl Order for Release {
    type Reply = Hold;
    const ROUTE: &str = "/owner/release";

    fn run(self, graph: &Graph, _: &Policy) -> Result<Hold> {
        keep::release(graph, &self.0)
    }
}

impl Order for Retention {
    type Reply = Pruned;
    const ROUTE: &str = "/owner/prune";

    fn run(self, graph: &Graph, _: &Policy) -> Result<Pruned> {
        keep::prune(graph, &self, Time::now())
    }
}

/// From a backup's folder.
#[derive(Serialize, Deserialize)]
pub struct Restore(pub PathBuf);

impl Order for Restore {
    type Reply = Copied;
    const ROUTE: &str = "/owner/restore";

    fn run(self, graph: &Graph, _: &Policy) -> Result<Copied> {
        keep::copy(&Graph::open_read_only(&self.0)?, graph)
    }
}

/// Imports the logs that killed recorders have left in this directory. The reply says which have failed.
#[derive(Serialize, Deserialize)]
pub struct RecoverLogs(pub PathBuf);

impl Order for RecoverLogs {
    type Reply = Vec<String>;
    const ROUTE: &str = "/owner/recover-logs";

    fn run(self, graph: &Graph, policy: &Policy) -> Result<Vec<String>> {
        graph.refresh()?;
        Ok(own_logs::recover(graph, policy, &self.0))
    }
}

pub(crate) async fn obey<O: Order>(
    State(service): State<Arc<Service>>,
    Json(order): Json<O>,
) -> std::result::Result<Json<O::Reply>, Problem> {
    let graph = service.desk.graph.clone();
    let intake = service.fleet.intake.clone();
    let reply = spawn_blocking(move || order.run(&graph, &intake.policy)).await??;
    service.desk.hasten().await;
    Ok(Json(reply))
}

/// Has the server store what it has only in memory, for a command that reads the store's files.
pub const KEEP_ROUTE: &str = "/owner/keep";

async fn keep_all(State(service): State<Arc<Service>>) -> std::result::Result<Json<()>, Problem> {
    Ok(Json(spawn_blocking(move || service.fleet.intake.keep_all(Duration::MAX)).await??))
}

pub(crate) fn router() -> Router<Arc<Service>> {
    Router::new()
        .route(KEEP_ROUTE, post(keep_all))
        .route(Hold::ROUTE, post(obey::<Hold>))
        .route(Release::ROUTE, post(obey::<Release>))
        .route(Retention::ROUTE, post(obey::<Retention>))
        .route(Restore::ROUTE, post(obey::<Restore>))
        .route(RecoverLogs::ROUTE, post(obey::<RecoverLogs>))
        .route(Import::ROUTE, post(imports::of_owner))
}
