//! The routes under `/owner`, which change the store. They exist only on the owner's socket, where
//! the command line calls them, and are not in the OpenAPI document.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use backtrail_graph::Hold;
use backtrail_graph::retention::RetentionPolicy;
use tokio::task::spawn_blocking;

use super::imports::import_body;
use super::support::{JsonResult, SharedState, execute};
use crate::admin::{AdminCommand, RecoverLogs, ReleaseHold, Restore};
use crate::http::extract::QueryParams;
use crate::imports::{ImportParams, ImportSummary};
use crate::paths;
use crate::state::AppState;

pub(super) fn router() -> Router<Arc<AppState>> {
    Router::new()
        .route(paths::OWNER_FLUSH, post(flush))
        .route(paths::OWNER_IMPORT, post(import))
        .route(Hold::ROUTE, post(admin_command::<Hold>))
        .route(ReleaseHold::ROUTE, post(admin_command::<ReleaseHold>))
        .route(RetentionPolicy::ROUTE, post(admin_command::<RetentionPolicy>))
        .route(Restore::ROUTE, post(admin_command::<Restore>))
        .route(RecoverLogs::ROUTE, post(admin_command::<RecoverLogs>))
}

async fn admin_command<C: AdminCommand>(
    State(state): SharedState,
    Json(command): Json<C>,
) -> JsonResult<C::Reply> {
    execute(&state, command).await
}

/// Writes all in-memory slices to the store, however long that takes.
async fn flush(State(state): SharedState) -> JsonResult<()> {
    spawn_blocking(move || state.intake.flush_all(Duration::MAX)).await??;
    Ok(Json(()))
}

/// Imports a log. Unlike on the public route, `is_collected` counts and the body may pause.
async fn import(
    State(state): SharedState,
    QueryParams(params): QueryParams<ImportParams>,
    body: Body,
) -> JsonResult<ImportSummary> {
    import_body(&state, params, body).await
}
