//! The routes for orchestrators and monitoring. They need no token, so their responses name no
//! paths, hosts or cluster nodes.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use backtrail_graph::Error;
use tokio::task::spawn_blocking;

use super::support::SharedState;
use crate::Problem;

/// Check that the server is running
///
/// Succeeds whenever the process answers requests. Use it as a liveness probe.
#[utoipa::path(
    get, path = "/healthz",
    responses((status = 200, description = "The server is running", body = String)),
)]
pub(super) async fn health() -> &'static str {
    "ok\n"
}

/// Check that the server can take new data
///
/// Succeeds while the catalog answers and the store can be written to, and fails with 503
/// otherwise. Use it as a readiness probe.
#[utoipa::path(
    get, path = "/readyz",
    responses((status = 200, description = "The server is ready", body = String)),
)]
pub(super) async fn ready(State(state): SharedState) -> Result<&'static str, Problem> {
    state.catalog.ping().await.map_err(|_| Problem::unavailable("the catalog does not answer"))?;
    let cause = match spawn_blocking(move || state.graph.check_writable()).await? {
        Ok(()) => return Ok("ok\n"),
        Err(Error::DiskFull(_)) => "the store's disk is full",
        Err(Error::Damaged(..) | Error::Corrupt(_)) => "the store is damaged",
        Err(Error::Unavailable(_) | Error::Cluster(_)) => "the cluster does not answer",
        Err(_) => "the store cannot be written to",
    };
    Err(Problem::unavailable(cause))
}

/// Get the server's metrics
///
/// Returns the metrics of the server and its agents, for Prometheus to scrape.
#[utoipa::path(
    get, path = "/metrics",
    responses((status = 200, description = "The metrics, in Prometheus's text format", body = String)),
)]
pub(super) async fn metrics(State(state): SharedState) -> Result<Response, Problem> {
    let text = spawn_blocking(move || state.telemetry.scrape()).await?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}
