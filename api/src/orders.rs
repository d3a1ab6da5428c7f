//! What changes the store. A server takes these only from the store's owner, on its private socket.

use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use backtrail_graph::keep::{self, Copied, Hold, Pruned, Retention};
use backtrail_graph::{Graph, Result, Time};
use backtrail_ingest::{Error, Redaction};
use futures_util::TryStreamExt;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use tokio_util::io::{StreamReader, SyncIoBridge};

use crate::routes::Given;
use crate::{Problem, Service};

pub trait Order: Serialize + DeserializeOwned + Send + 'static {
    type Reply: Serialize + DeserializeOwned + Send + 'static;
    const ROUTE: &str;

    fn run(self, graph: &Graph) -> Result<Self::Reply>;
}

impl Order for Hold {
    type Reply = Self;
    const ROUTE: &str = "/owner/hold";

    fn run(self, graph: &Graph) -> Result<Self> {
        keep::hold(graph, &self).map(|()| self)
    }
}

/// Of a hold, by its id.
#[derive(Serialize, Deserialize)]
pub struct Release(pub String);

impl Order for Release {
    type Reply = Hold;
    const ROUTE: &str = "/owner/release";

    fn run(self, graph: &Graph) -> Result<Hold> {
        keep::release(graph, &self.0)
    }
}

impl Order for Retention {
    type Reply = Pruned;
    const ROUTE: &str = "/owner/prune";

    fn run(self, graph: &Graph) -> Result<Pruned> {
        keep::prune(graph, &self, Time::now())
    }
}

/// From a backup's folder.
#[derive(Serialize, Deserialize)]
pub struct Restore(pub PathBuf);

impl Order for Restore {
    type Reply = Copied;
    const ROUTE: &str = "/owner/restore";

    fn run(self, graph: &Graph) -> Result<Copied> {
        keep::copy(&Graph::open_read_only(&self.0)?, graph)
    }
}

/// The log is the request's body.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Import {
    pub host: Option<String>,
    #[serde(default)]
    pub redact: Vec<String>,
    pub no_redact: bool,
    pub is_collected: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Imported {
    pub host: String,
    pub records: u64,
    pub edges: u64,
    pub lost: u64,
    pub already_imported: bool,
    /// The byte offsets of what could not be read, and what is wrong at each.
    pub damage: Vec<u64>,
    pub faults: Vec<String>,
}

impl Import {
    pub const ROUTE: &str = "/owner/import";

    pub fn settings(&self) -> backtrail_ingest::Import<'_> {
        let usual = if self.no_redact { Redaction::none() } else { Redaction::default() };
        backtrail_ingest::Import {
            host: self.host.as_deref(),
            redaction: usual.with(self.redact.iter().cloned()),
            is_live: false,
            is_collected: self.is_collected,
        }
    }

    /// A problem that is the client's is about the log, and any other about the store.
    pub fn run(&self, graph: &Graph, log: impl Read) -> std::result::Result<Imported, Problem> {
        let done = self.settings().run(graph, log).map_err(|error| match error {
            Error::Store(error) => Problem::from(error),
            Error::Log(error) => Problem::new(StatusCode::UNPROCESSABLE_ENTITY, error),
        })?;
        let damage = done.summary.damage.iter();
        Ok(Imported {
            host: done.host,
            records: done.summary.records,
            edges: done.edges,
            lost: done.summary.lost,
            already_imported: done.was_known,
            faults: damage.clone().map(ToString::to_string).collect(),
            damage: damage.map(|damage| damage.offset).collect(),
        })
    }
}

async fn obey<O: Order>(
    State(service): State<Arc<Service>>,
    Json(order): Json<O>,
) -> std::result::Result<Json<O::Reply>, Problem> {
    Ok(Json(spawn_blocking(move || order.run(&service.graph)).await??))
}

async fn import(
    State(service): State<Arc<Service>>,
    Given(order): Given<Import>,
    body: Body,
) -> std::result::Result<Json<Imported>, Problem> {
    let mut log =
        SyncIoBridge::new(StreamReader::new(body.into_data_stream().map_err(io::Error::other)));
    let work = move || {
        let done = order.run(&service.graph, &mut log);
        // A client that is cut off while it sends would not learn why.
        let _ = io::copy(&mut log, &mut io::sink());
        done
    };
    Ok(Json(spawn_blocking(work).await??))
}

pub(crate) fn router() -> Router<Arc<Service>> {
    Router::new()
        .route(Hold::ROUTE, post(obey::<Hold>))
        .route(Release::ROUTE, post(obey::<Release>))
        .route(Retention::ROUTE, post(obey::<Retention>))
        .route(Restore::ROUTE, post(obey::<Restore>))
        .route(Import::ROUTE, post(import))
}
