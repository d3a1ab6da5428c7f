//! Builds the routers of the public port and of the owner's socket, each with its middleware.

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;

use super::owner;
use super::registry::PublicRoutes;
use crate::Problem;
use crate::http::access::{self, AccessControl};
use crate::http::policy::{self, NO_SUCH_ROUTE};
use crate::state::AppState;
use crate::telemetry::observe_request;

pub(crate) struct Routers {
    pub public: Router,
    /// The public routes and the owner's. This router needs no token and can change the store, so
    /// its socket must be as private as the store's files are.
    pub owner: Router,
}

/// Builds both routers. A request passes through their layers from the last one to the first.
pub(crate) fn routers(state: &Arc<AppState>) -> Routers {
    let PublicRoutes { router, policy } = PublicRoutes::new();
    let policy = Arc::new(policy);
    let access_control = AccessControl { state: state.clone(), policy: policy.clone() };
    let public = with_fallbacks(router.clone(), state)
        .layer(from_fn_with_state(policy, policy::refuse_undeclared))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(from_fn_with_state(access_control, access::require_token))
        .layer(from_fn_with_state(state.telemetry.clone(), observe_request));
    let owner = with_fallbacks(router.merge(owner::router()), state)
        .layer(from_fn_with_state(state.clone(), access::run_as_owner))
        .layer(from_fn_with_state(state.telemetry.clone(), observe_request));
    Routers { public, owner }
}

fn with_fallbacks(router: Router<Arc<AppState>>, state: &Arc<AppState>) -> Router {
    let wrong_method = async || Problem::new(StatusCode::METHOD_NOT_ALLOWED, NO_SUCH_ROUTE);
    router
        .fallback(async || Problem::not_found(NO_SUCH_ROUTE))
        .method_not_allowed_fallback(wrong_method)
        .with_state(state.clone())
}
