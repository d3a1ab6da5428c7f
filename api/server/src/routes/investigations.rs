//! The routes under `/api/v1/investigations`. An investigation is a saved query with notes, and all
//! analysts share all of them.

use axum::extract::State;
use axum::http::StatusCode;
use axum::{Extension, Json};
use backtrail_catalog::{Investigation, InvestigationDraft, NewNote, Token};
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::PageParams;
use super::support::{JsonResult, SharedState};
use crate::Problem;
use crate::http::extract::{JsonBody, PathParam, QueryParams};

/// One page of investigations.
#[derive(Serialize, ToSchema)]
#[schema(as = Investigations)]
pub(super) struct InvestigationList {
    investigations: Vec<Investigation>,
}

/// List investigations
///
/// Returns one page of investigations without their notes, ordered by `updated` with the latest
/// first.
#[utoipa::path(
    get, path = "/api/v1/investigations", operation_id = "investigations", params(PageParams),
    responses((status = 200, description = "One page of investigations", body = InvestigationList)),
)]
pub(super) async fn list(
    State(state): SharedState,
    QueryParams(params): QueryParams<PageParams>,
) -> JsonResult<InvestigationList> {
    let investigations = state.catalog.investigations(params.page()?).await?;
    Ok(Json(InvestigationList { investigations }))
}

/// Create an investigation
///
/// Saves a query under a title, for all analysts to see. The name of the caller's token is recorded
/// as its author.
#[utoipa::path(
    post, path = "/api/v1/investigations", operation_id = "save", request_body = InvestigationDraft,
    responses((status = 200, description = "The new investigation", body = Investigation)),
)]
pub(super) async fn create(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    JsonBody(draft): JsonBody<InvestigationDraft>,
) -> JsonResult<Investigation> {
    Ok(Json(state.catalog.create_investigation(&draft, &token.name).await?))
}

/// Get an investigation
///
/// Returns the investigation with its notes.
#[utoipa::path(
    get, path = "/api/v1/investigations/{id}", operation_id = "investigation",
    params(("id" = String, Path, description = "The id of the investigation")),
    responses((status = 200, description = "The investigation and its notes", body = Investigation)),
)]
pub(super) async fn get(
    State(state): SharedState,
    PathParam(id): PathParam,
) -> JsonResult<Investigation> {
    Ok(Json(state.catalog.investigation(&id).await?))
}

/// Update an investigation
///
/// Replaces the title, the query and the incident. The notes stay as they are.
#[utoipa::path(
    put, path = "/api/v1/investigations/{id}", operation_id = "revise",
    params(("id" = String, Path, description = "The id of the investigation")),
    request_body = InvestigationDraft,
    responses((status = 200, description = "The updated investigation", body = Investigation)),
)]
pub(super) async fn update(
    State(state): SharedState,
    PathParam(id): PathParam,
    JsonBody(draft): JsonBody<InvestigationDraft>,
) -> JsonResult<Investigation> {
    Ok(Json(state.catalog.update_investigation(&id, &draft).await?))
}

/// Delete an investigation
///
/// Deletes the investigation together with its notes.
#[utoipa::path(
    delete, path = "/api/v1/investigations/{id}", operation_id = "discard",
    params(("id" = String, Path, description = "The id of the investigation")),
    responses((status = 204, description = "The investigation has been deleted")),
)]
pub(super) async fn delete(
    State(state): SharedState,
    PathParam(id): PathParam,
) -> Result<StatusCode, Problem> {
    state.catalog.delete_investigation(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Add a note to an investigation
///
/// The name of the caller's token is recorded as the note's author.
#[utoipa::path(
    post, path = "/api/v1/investigations/{id}/notes", operation_id = "annotate",
    params(("id" = String, Path, description = "The id of the investigation")),
    request_body = NewNote,
    responses((status = 200, description = "The investigation, with the new note", body = Investigation)),
)]
pub(super) async fn add_note(
    State(state): SharedState,
    Extension(token): Extension<Token>,
    PathParam(id): PathParam,
    JsonBody(note): JsonBody<NewNote>,
) -> JsonResult<Investigation> {
    Ok(Json(state.catalog.add_note(&id, &note, &token.name).await?))
}
