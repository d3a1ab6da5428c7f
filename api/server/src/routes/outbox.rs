//! The routes under `/api/v1/outbox`, which holds the messages that webhooks have not yet accepted.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use backtrail_catalog::Delivery;
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::PageParams;
use super::support::{JsonResult, SharedState};
use crate::Problem;
use crate::http::extract::{PathParam, QueryParams};

/// One page of undelivered webhook messages.
#[derive(Serialize, ToSchema)]
pub(super) struct Outbox {
    messages: Vec<Delivery>,
}

/// List undelivered webhook messages
///
/// Returns one page of the messages that their webhooks have not yet accepted, ordered by `created`
/// with the latest first.
#[utoipa::path(
    get, path = "/api/v1/outbox", operation_id = "outbox", params(PageParams),
    responses((status = 200, description = "One page of messages", body = Outbox)),
)]
pub(super) async fn list(
    State(state): SharedState,
    QueryParams(params): QueryParams<PageParams>,
) -> JsonResult<Outbox> {
    Ok(Json(Outbox { messages: state.catalog.outbox(params.page()?).await? }))
}

/// Delete an undelivered webhook message
///
/// The server stops trying to deliver the message.
#[utoipa::path(
    delete, path = "/api/v1/outbox/{id}", operation_id = "drop_message",
    params(("id" = String, Path, description = "The id of the message")),
    responses((status = 204, description = "The message has been deleted")),
)]
pub(super) async fn delete(
    State(state): SharedState,
    PathParam(id): PathParam,
) -> Result<StatusCode, Problem> {
    state.catalog.delete_delivery(&id).await?;
    Ok(StatusCode::NO_CONTENT)
}
