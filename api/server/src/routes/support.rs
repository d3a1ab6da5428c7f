//! What handlers share: their common types, and the way to run a query or an admin command.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Response;
use backtrail_graph::GapCode;
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::Problem;
use crate::admin::AdminCommand;
use crate::http::Responder;
use crate::query::{Query, QueryReply};
use crate::state::AppState;

pub(super) const JSON_MEDIA_TYPE: &str = "application/json";
/// The most hosts that an answer is recomputed for. With more, the wait is not worth it.
const MAX_AWAITED_HOSTS: usize = 16;

/// The extractor for the server's state.
pub(super) type SharedState = State<Arc<AppState>>;
pub(super) type JsonResult<T> = Result<Json<T>, Problem>;

/// Runs a query, and returns the response that `send` makes of its reply.
///
/// In a cluster, the reply may lack records that other servers have only in memory. The query then
/// runs a second time, after those servers have been asked to flush.
pub(super) async fn run_query<Q: Query>(
    state: &AppState,
    query: Q,
    send: impl Fn(&Q::Reply, Responder) + Clone + Send + 'static,
) -> Result<Response, Problem> {
    let AppState { graph, ownership, query_limiter, .. } = state;
    let query = Arc::new(query);
    if let Some(host) = query.host() {
        ownership.await_remote_flush(&[host.to_owned()]).await;
    }

    let unflushed_hosts = Arc::new(Mutex::new(Vec::new()));
    let send_if_complete = {
        let unflushed_hosts = unflushed_hosts.clone();
        let send = send.clone();
        move |reply: &Q::Reply, responder| {
            let gaps = reply.relevant_gaps().iter();
            let remote_gaps = gaps.filter(|gap| gap.code == GapCode::OnAnotherServer);
            let hosts: Vec<_> = remote_gaps.map(|gap| gap.host.clone()).collect();
            if (1..=MAX_AWAITED_HOSTS).contains(&hosts.len()) {
                *unflushed_hosts.lock() = hosts;
            } else {
                send(reply, responder);
            }
        }
    };
    if let Some(response) = query_limiter.run(graph, query.clone(), send_if_complete).await? {
        return Ok(response);
    }

    let hosts = unflushed_hosts.lock().clone();
    ownership.await_remote_flush(&hosts).await;
    let response = query_limiter.run(graph, query, send).await?;
    response.ok_or_else(|| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the answer could not be sent")
    })
}

/// Runs a query, and responds with its reply as JSON.
pub(super) async fn run_json_query<Q: Query>(
    state: &AppState,
    query: Q,
) -> Result<Response, Problem> {
    let send = |reply: &Q::Reply, responder: Responder| {
        let headers = [(CONTENT_TYPE, JSON_MEDIA_TYPE)];
        responder.send(headers, |body| Ok(serde_json::to_writer(body, reply)?));
    };
    run_query(state, query, send).await
}

/// Executes an admin command. The waiting alerts are then retried, since it may have added data.
pub(super) async fn execute<C: AdminCommand>(state: &AppState, command: C) -> JsonResult<C::Reply> {
    let graph = state.graph.clone();
    let intake = state.intake.clone();
    let reply = spawn_blocking(move || command.execute(&graph, &intake.policy)).await??;
    state.enricher.retry_now().await;
    Ok(Json(reply))
}
