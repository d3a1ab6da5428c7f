//! The REST API. It asks the same query code as the command line does.

mod guard;
mod problem;
mod trace;

use std::io;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use backtrail_graph::Graph;
use tokio::net::TcpListener;

use crate::problem::Problem;

const ROUTES: &str =
    "the routes are GET /api/v1/trace/back and /api/v1/trace/forward, with ?target=";

/// Serves until `stop` is ready. There are no tokens, so `listener` must be on loopback.
pub async fn serve(
    graph: impl Into<Arc<Graph>>,
    listener: TcpListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let router = Router::new()
        .route("/api/v1/trace/back", get(trace::back))
        .route("/api/v1/trace/forward", get(trace::forward))
        .route("/healthz", get(async || "ok\n"))
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .layer(middleware::from_fn(guard::loopback_names_only))
        .with_state(graph.into());
    axum::serve(listener, router).with_graceful_shutdown(stop).await
}
