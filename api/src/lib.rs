//! The REST API. The command line asks the same questions, of a store or of a server.

mod access;
pub mod alerts;
mod config;
mod desk;
mod document;
mod explorer;
mod extract;
mod gate;
pub mod imports;
mod log;
pub mod orders;
mod problem;
pub mod questions;
pub mod records;
mod reply;
mod routes;
mod webhooks;

use std::fmt::Display;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Router, middleware};
use backtrail_graph::text::for_terminal;
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::access::Rates;
pub use crate::config::Config;
pub use crate::desk::{Desk, Receipt};
pub use crate::document::openapi;
use crate::gate::Gate;
use crate::log::Log;
pub use crate::problem::Problem;
pub use crate::webhooks::choose_cryptography;

const ROUTES: &str = "GET /openapi.json lists the routes";
const IMPORTS_AT_ONCE: usize = 8;
const LAST_WRITES: Duration = Duration::from_secs(5);

struct Service {
    desk: Arc<Desk>,
    gate: Gate,
    imports: Arc<Semaphore>,
    rates: Rates,
    log: Log,
}

/// For trouble that no request is there to hear of.
fn warn(text: &impl Display) {
    let _ = writeln!(io::stderr(), "backtrail: {}", for_terminal(&text.to_string()));
}

fn with_fallbacks(router: Router<Arc<Service>>, service: Arc<Service>) -> Router {
    router
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .with_state(service)
}

/// Serves until `stop` is ready. Whoever can reach `owner` needs no token and may change the store, so it
/// must be as private as the store is.
pub async fn serve(
    desk: Arc<Desk>,
    listener: TcpListener,
    owner: UnixListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let mut workers = JoinSet::new();
    workers.spawn(desk.clone().work());
    for hook in &desk.config.webhooks {
        let client = webhooks::client(hook).map_err(io::Error::other)?;
        workers.spawn(webhooks::work(desk.clone(), hook.clone(), client));
    }
    let service = Arc::new(Service {
        gate: Gate::default(),
        imports: Arc::new(Semaphore::new(IMPORTS_AT_ONCE)),
        rates: Rates::new(desk.config.requests_per_second),
        log: Log::start(desk.catalog.clone()),
        desk,
    });
    let public = with_fallbacks(document::router().merge(explorer::router()), service.clone())
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn_with_state(service.clone(), access::by_token))
        .into_make_service_with_connect_info::<SocketAddr>();
    let private = with_fallbacks(document::router().merge(orders::router()), service.clone())
        .layer(middleware::from_fn_with_state(service.clone(), access::as_owner));
    let stopped = CancellationToken::new();
    let until_stopped = || stopped.clone().cancelled_owned();
    // An answer goes out in pieces, and the last must not wait for the others to be acknowledged.
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    let served = tokio::try_join!(
        axum::serve(listener, public).with_graceful_shutdown(until_stopped()).into_future(),
        axum::serve(owner, private).with_graceful_shutdown(until_stopped()).into_future(),
        async {
            stop.await;
            stopped.cancel();
            Ok(())
        },
    );
    workers.shutdown().await;
    let last_writes = async {
        service.log.flush().await;
        service.desk.catalog.close().await;
    };
    let _ = tokio::time::timeout(LAST_WRITES, last_writes).await;
    served.map(drop)
}
