//! The routes that describe the store as a whole.

use axum::extract::State;
use axum::response::Response;
use backtrail_graph::query;

use super::support::{SharedState, run_json_query};
use crate::Problem;
use crate::http::extract::QueryParams;
use crate::query::{SessionsParams, StatusParams};

/// Get the status of the store
///
/// Returns the size of the graph, the hosts and times that it covers, its gaps and its holds.
#[utoipa::path(
    get, path = "/api/v1/status",
    responses((status = 200, description = "The store's sizes, hosts, gaps and holds", body = query::Status)),
)]
pub(super) async fn status(
    State(state): SharedState,
    QueryParams(params): QueryParams<StatusParams>,
) -> Result<Response, Problem> {
    run_json_query(&state, params).await
}

/// List the recordings
///
/// Returns the latest 1000 recording sessions, each with the state of its seal and its fingerprint.
/// `omitted` counts the earlier ones.
#[utoipa::path(
    get, path = "/api/v1/sessions", params(SessionsParams),
    responses((status = 200, description = "The latest sessions", body = query::Sessions)),
)]
pub(super) async fn sessions(
    State(state): SharedState,
    QueryParams(params): QueryParams<SessionsParams>,
) -> Result<Response, Problem> {
    run_json_query(&state, params).await
}
