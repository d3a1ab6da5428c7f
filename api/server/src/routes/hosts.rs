//! The routes under `/api/v1/hosts`, which join what the graph, the catalog and the fleet each know
//! of a host.

use std::collections::HashMap;

use axum::Json;
use axum::extract::State;
use backtrail_catalog::HostNotes;
use backtrail_graph::query::{self, HostStatus};
use backtrail_graph::text::escape;
use serde::Serialize;
use tokio::task::spawn_blocking;
use utoipa::ToSchema;

use super::support::{JsonResult, SharedState};
use crate::fleet::AgentStatus;
use crate::http::extract::{JsonBody, NoParams, PathParam, QueryParams};

/// A host that the store has data of, with its aliases, its note and its agent.
#[derive(Serialize, ToSchema)]
pub(super) struct DescribedHost {
    #[serde(flatten)]
    status: HostStatus,
    /// Other names by which alerts may refer to the host.
    aliases: Vec<String>,
    /// An admin's note on the host, which is empty by default.
    note: String,
    /// The agent that enrolled last for the host, if any has.
    agent: Option<AgentStatus>,
}

/// All hosts that the store has data of.
#[derive(Serialize, ToSchema)]
pub(super) struct HostList {
    hosts: Vec<DescribedHost>,
}

/// List hosts
///
/// Returns every host that the store has data of, ordered by name.
#[utoipa::path(
    get, path = "/api/v1/hosts", operation_id = "hosts",
    responses((status = 200, description = "All hosts", body = HostList)),
)]
pub(super) async fn list(
    State(state): SharedState,
    _: QueryParams<NoParams>,
) -> JsonResult<HostList> {
    let notes_by_host = state.catalog.hosts().await?;
    // The statuses are in the order of enrolment, so a host's latest agent replaces earlier ones.
    let mut agents: HashMap<_, _> =
        state.fleet.statuses().into_iter().map(|agent| (agent.host.clone(), agent)).collect();
    let statuses = spawn_blocking(move || query::hosts(&state.graph)).await??;
    let describe = |status: HostStatus| {
        // The graph reports names escaped, and the catalog has them raw.
        let entry = notes_by_host.iter().find(|(name, _)| escape(name.as_bytes()) == status.host);
        let HostNotes { aliases, note } = entry.map(|(_, notes)| notes.clone()).unwrap_or_default();
        DescribedHost { agent: agents.remove(&status.host), status, aliases, note }
    };
    Ok(Json(HostList { hosts: statuses.into_iter().map(describe).collect() }))
}

/// Set the aliases and the note of a host
///
/// Replaces both. An alert that names an alias is matched on this host, and the waiting alerts are
/// retried at once.
#[utoipa::path(
    put, path = "/api/v1/hosts/{name}", operation_id = "describe_host",
    params(("name" = String, Path, description = "The name of the host")),
    request_body = HostNotes,
    responses((status = 200, description = "The aliases and the note, as stored", body = HostNotes)),
)]
pub(super) async fn set_notes(
    State(state): SharedState,
    PathParam(host): PathParam,
    JsonBody(notes): JsonBody<HostNotes>,
) -> JsonResult<HostNotes> {
    state.catalog.set_host_notes(&host, &notes).await?;
    state.enricher.retry_now().await;
    Ok(Json(notes))
}
