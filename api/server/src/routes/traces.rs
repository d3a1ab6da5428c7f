//! The routes under `/api/v1/trace`, which follow flows through the graph.

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use backtrail_graph::export;
use backtrail_graph::query::Answer;

use super::support::{JSON_MEDIA_TYPE, SharedState, run_query};
use crate::Problem;
use crate::http::Responder;
use crate::http::extract::QueryParams;
use crate::query::{BackParams, Format, ForwardParams, PathParams, Query, StoryParams};
use crate::state::AppState;

/// Runs a trace, and responds with its answer in `format`, which is JSON by default.
async fn run_trace(
    state: &AppState,
    format: Option<Format>,
    query: impl Query<Reply = Answer>,
) -> Result<Response, Problem> {
    let export_format = format.and_then(Format::export);
    let send = move |answer: &Answer, responder: Responder| {
        let media_type = export_format.map_or(JSON_MEDIA_TYPE, export::Format::media_type);
        responder.send([(CONTENT_TYPE, media_type)], |body| match export_format {
            Some(format) => export::write(format, answer, body),
            None => answer.write_json(body),
        });
    };
    run_query(state, query, send).await
}

/// Trace where a file, process or connection came from
///
/// Returns every node that has a causal path to the target, which is a path whose edges can be put
/// in time order. `gaps`, `blind_spots` and `truncated` say what the answer may lack. The status is
/// 404 if the target matches nothing, and 409 if it must pick one node and matches several.
#[utoipa::path(
    get, path = "/api/v1/trace/back", params(BackParams),
    responses((status = 200, description = "The causes of the target", body = Answer)),
)]
pub(super) async fn back(
    State(state): SharedState,
    QueryParams(params): QueryParams<BackParams>,
) -> Result<Response, Problem> {
    run_trace(&state, params.format, params).await
}

/// Trace what a file, process or connection affected
///
/// Returns every node that a causal path leads to from the target. `gaps`, `blind_spots` and
/// `truncated` say what the answer may lack. The status is 404 if the target matches nothing, and
/// 409 if it must pick one node and matches several.
#[utoipa::path(
    get, path = "/api/v1/trace/forward", params(ForwardParams),
    responses((status = 200, description = "The effects of the target", body = Answer)),
)]
pub(super) async fn forward(
    State(state): SharedState,
    QueryParams(params): QueryParams<ForwardParams>,
) -> Result<Response, Problem> {
    run_trace(&state, params.format, params).await
}

/// Find the causal paths from one target to another
///
/// Returns every node and edge that lies on a causal path from `from` to `to`. If there is no such
/// path, the answer has no nodes.
#[utoipa::path(
    get, path = "/api/v1/trace/path", params(PathParams),
    responses((status = 200, description = "The nodes and edges on the paths", body = Answer)),
)]
pub(super) async fn path(
    State(state): SharedState,
    QueryParams(params): QueryParams<PathParams>,
) -> Result<Response, Problem> {
    run_trace(&state, params.format, params).await
}

/// Tell the story of a target's causes and effects
///
/// Traces in both directions, and returns the 50 nodes that matter most, with sentences about them
/// in `words`. A story is a ranking, so it can fold away a step that mattered.
#[utoipa::path(
    get, path = "/api/v1/trace/story", params(StoryParams),
    responses((status = 200, description = "The story, in both directions", body = Answer)),
)]
pub(super) async fn story(
    State(state): SharedState,
    QueryParams(params): QueryParams<StoryParams>,
) -> Result<Response, Problem> {
    run_trace(&state, params.format, params).await
}
