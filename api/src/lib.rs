//! The REST API. The command line asks the same questions, of a store or of a server.

mod gate;
mod guard;
pub mod imports;
pub mod orders;
mod problem;
pub mod questions;
mod reply;
mod routes;

use std::io;
use std::sync::Arc;

use axum::http::StatusCode;
use axum::{Router, middleware};
use backtrail_graph::Graph;
use tokio::net::{TcpListener, UnixListener};
use tokio_util::sync::CancellationToken;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::gate::Gate;
pub use crate::problem::Problem;

const ROUTES: &str = "GET /openapi.json lists the routes";

struct Service {
    graph: Graph,
    gate: Gate,
}

fn with_fallbacks(router: Router<Arc<Service>>, service: Arc<Service>) -> Router {
    router
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .with_state(service)
}

/// Serves until `stop` is ready. There are no tokens, so `listener` must be on loopback.
pub async fn serve(
    graph: impl Into<Arc<Graph>>,
    listener: TcpListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    serve_with_owner(Graph::clone(&graph.into()), listener, None, stop).await
}

/// Whoever can reach `owner` may also change the store, so it must be as private as the store is.
pub async fn serve_with_owner(
    graph: Graph,
    listener: TcpListener,
    owner: Option<UnixListener>,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let service = Arc::new(Service { graph, gate: Gate::default() });
    let public = with_fallbacks(routes::router(), service.clone())
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn(guard::loopback_names_only));
    let private = with_fallbacks(routes::router().merge(orders::router()), service.clone());
    let stopped = CancellationToken::new();
    let until_stopped = || stopped.clone().cancelled_owned();
    // An answer goes out in pieces, and the last must not wait for the others to be acknowledged.
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    tokio::try_join!(
        axum::serve(listener, public).with_graceful_shutdown(until_stopped()).into_future(),
        async {
            let Some(owner) = owner else { return Ok(()) };
            axum::serve(owner, private).with_graceful_shutdown(until_stopped()).await
        },
        async {
            stop.await;
            stopped.cancel();
            Ok(())
        },
    )
    .map(drop)
}
