//! The route that lists the fleet's agents. Those that agents call are in `agent_protocol`.

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::support::SharedState;
use crate::fleet::AgentStatus;
use crate::http::extract::{NoParams, QueryParams};

/// All enrolled agents.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct AgentList {
    pub agents: Vec<AgentStatus>,
}

/// List agents
///
/// Returns every agent that has enrolled, with its state, lag, spool and losses, ordered by host.
#[utoipa::path(
    get, path = "/api/v1/agents", operation_id = "agents",
    responses((status = 200, description = "All agents", body = AgentList)),
)]
pub(super) async fn list(State(state): SharedState, _: QueryParams<NoParams>) -> Json<AgentList> {
    Json(AgentList { agents: state.fleet.statuses() })
}
