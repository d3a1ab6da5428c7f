//! The REST API. The command line asks the same questions, of a store or of a server.

mod access;
pub mod alerts;
mod config;
mod desk;
mod document;
mod explorer;
mod extract;
pub mod fleet;
mod gate;
pub mod imports;
mod listener;
mod log;
mod notices;
pub mod orders;
mod policy;
mod problem;
pub mod profiles;
pub mod questions;
pub mod records;
mod reply;
mod routes;
mod telemetry;
mod webhooks;

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::{Router, middleware};
use backtrail_graph::text::escape_for_terminal;
use backtrail_ingest::intake::Intake;
use tokio::net::UnixListener;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use crate::access::Rates;
pub use crate::config::{Config, parse_url};
pub use crate::desk::{Desk, Receipt};
pub use crate::document::openapi;
use crate::fleet::Fleet;
use crate::gate::QueryLimiter;
pub use crate::listener::Listener;
use crate::log::Log;
pub use crate::problem::Problem;
pub use crate::telemetry::Telemetry;

const ROUTES: &str = "GET /openapi.json lists the routes";
const IMPORTS_AT_ONCE: usize = 8;
/// What has not been stored from memory by then is read again at the next start.
const LAST_SLICES: Duration = Duration::from_secs(20);
const LAST_WRITES: Duration = Duration::from_secs(5);

struct AppState {
    desk: Arc<Desk>,
    gate: QueryLimiter,
    imports: Arc<Semaphore>,
    rates: Rates,
    log: Log,
    fleet: Arc<Fleet>,
    telemetry: Arc<Telemetry>,
}

/// For trouble that no request is there to hear of.
fn warn(text: &impl Display) {
    let _ = writeln!(io::stderr(), "backtrail: {}", escape_for_terminal(&text.to_string()));
}

fn with_fallbacks(router: Router<Arc<AppState>>, service: Arc<AppState>) -> Router {
    router
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, ROUTES))
        .method_not_allowed_fallback(async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, ROUTES))
        .with_state(service)
}

/// Serves until `stop` is ready. Whoever can reach `owner` needs no token and may change the store, so it
/// must be as private as the store is.
pub async fn serve(
    desk: Arc<Desk>,
    telemetry: Arc<Telemetry>,
    intake: Arc<Intake>,
    listener: Listener,
    owner: UnixListener,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<()> {
    let mut workers = JoinSet::new();
    let own = desk.clone();
    workers.spawn(desk.clone().while_leading(move || own.clone().work()));
    workers.spawn(notices::work(desk.clone()));
    for hook in &desk.config.webhooks {
        let client = webhooks::client(hook).map_err(io::Error::other)?;
        let (own, hook) = (desk.clone(), hook.clone());
        workers.spawn(
            desk.clone()
                .while_leading(move || webhooks::work(own.clone(), hook.clone(), client.clone())),
        );
    }
    let fleet = Fleet::open(desk.clone(), telemetry.clone(), intake).await;
    let fleet = fleet.map_err(|problem| io::Error::other(problem.detail))?;
    workers.spawn(fleet.clone().keep_reviewing());
    workers.spawn(fleet.clone().watch());
    workers.spawn(fleet.clone().tend());
    let reports = tokio::spawn(fleet.clone().keep_in_touch());
    telemetry.observe(&fleet, desk.graph.clone());
    telemetry.event("server.started", None);
    let service = Arc::new(AppState {
        fleet,
        telemetry,
        gate: QueryLimiter::default(),
        imports: Arc::new(Semaphore::new(IMPORTS_AT_ONCE)),
        rates: Rates::new(desk.config.requests_per_second),
        log: Log::start(desk.catalog.clone()),
        desk,
    });
    let (routes, policy) = document::router();
    let policy = Arc::new(policy);
    let public = with_fallbacks(routes.clone(), service.clone())
        .layer(middleware::from_fn_with_state(policy.clone(), policy::refuse_undeclared))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(middleware::from_fn_with_state((service.clone(), policy), access::by_token))
        .layer(middleware::from_fn_with_state(service.clone(), telemetry::requests::observe));
    let private = with_fallbacks(routes.merge(orders::router()), service.clone())
        .layer(middleware::from_fn_with_state(service.clone(), access::as_owner))
        .layer(middleware::from_fn_with_state(service.clone(), telemetry::requests::observe));
    let stopped = CancellationToken::new();
    let until_stopped = || stopped.clone().cancelled_owned();
    let served = tokio::try_join!(
        listener.serve(public, until_stopped()),
        axum::serve(owner, private).with_graceful_shutdown(until_stopped()).into_future(),
        async {
            stop.await;
            stopped.cancel();
            Ok(())
        },
    );
    workers.shutdown().await;
    let last = service.clone();
    let kept = tokio::task::spawn_blocking(move || {
        last.fleet.intake.stop();
        let kept = last.fleet.intake.flush_all(LAST_SLICES);
        last.telemetry.event("server.stopped", None);
        last.telemetry.shut_down();
        kept
    });
    let kept = kept.await?;
    reports.abort();
    let _ = reports.await;
    let last_writes = async {
        let _ = service.fleet.save().await;
        let _ = service.fleet.leave().await;
        service.log.flush().await;
        service.desk.catalog.close().await;
    };
    let _ = tokio::time::timeout(LAST_WRITES, last_writes).await;
    served.and(kept.map_err(io::Error::other))
}
