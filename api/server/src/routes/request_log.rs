//! The route `/api/v1/log`, which shows admins who has asked what.

use axum::Json;
use axum::extract::State;
use backtrail_catalog::LoggedRequest;
use serde::Serialize;
use utoipa::ToSchema;

use super::paging::list_params;
use super::support::{JsonResult, SharedState};
use crate::http::extract::QueryParams;

list_params!(RequestListParams {
    /// Returns only the requests that were sent with a token of this name.
    name: Option<String>,
});

/// One page of the request log.
#[derive(Serialize, ToSchema)]
#[schema(as = Requests)]
pub(super) struct RequestList {
    requests: Vec<LoggedRequest>,
}

/// List logged requests
///
/// Returns one page of the requests that were sent with a token or by the store's owner, with the
/// latest first. Secrets in their parameters are redacted. Sensors' alerts and agents' uploads are
/// not logged.
#[utoipa::path(
    get, path = "/api/v1/log", operation_id = "log", params(RequestListParams),
    responses((status = 200, description = "One page of requests", body = RequestList)),
)]
pub(super) async fn list(
    State(state): SharedState,
    QueryParams(params): QueryParams<RequestListParams>,
) -> JsonResult<RequestList> {
    state.request_log.flush().await;
    let requests = state.catalog.requests(params.name.as_deref(), params.page()?).await?;
    Ok(Json(RequestList { requests }))
}
