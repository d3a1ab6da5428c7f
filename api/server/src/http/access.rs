//! The middleware that admits requests: by token and role on the public port, and without either on
//! the owner's socket. It logs each request before that runs, so that a client cannot stay out of
//! the request log by hanging up.
//!
//! The *owner's socket* is a Unix socket in the data directory, which only the store's owner can
//! reach.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use backtrail_catalog::{LoggedRequest, Role, Token};

use super::auth::owner_token;
use super::policy::{Access, AccessPolicy};
use crate::state::AppState;
use crate::{Problem, paths};

/// Under this prefix, only a caller with a token learns that a route does not exist.
const API_PREFIX: &str = "/api/";

/// The state of the [`require_token`] middleware.
#[derive(Clone)]
pub(crate) struct AccessControl {
    pub state: Arc<AppState>,
    pub policy: Arc<AccessPolicy>,
}

/// The secret of a token, as a request has presented it.
struct Credential {
    secret: String,
    is_in_url: bool,
}

impl Credential {
    /// Finds the secret in the `Authorization` header. A request that sends alerts may have it in
    /// the parameter `token` instead, because Splunk and Falco can set no header.
    fn find(request: &Request) -> Option<Self> {
        if let Some(value) = request.headers().get(header::AUTHORIZATION) {
            let (scheme, secret) = value.to_str().ok()?.split_once(' ')?;
            let is_bearer = scheme.eq_ignore_ascii_case("bearer");
            return is_bearer.then(|| Self { secret: secret.trim().to_owned(), is_in_url: false });
        }
        if request.method() != Method::POST || request.uri().path() != paths::ALERTS {
            return None;
        }
        let mut parameters = form_urlencoded::parse(request.uri().query()?.as_bytes());
        let (_, secret) = parameters.find(|(name, _)| name == "token")?;
        Some(Self { secret: secret.into_owned(), is_in_url: true })
    }
}

/// Returns the client's IP address. A request on the owner's socket has none.
fn client_address(request: &Request) -> Option<IpAddr> {
    request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip())
}

fn log_entry(state: &AppState, request: &Request, token: &Token, allowed: bool) -> LoggedRequest {
    LoggedRequest {
        time: backtrail_catalog::unique_now(),
        name: token.name.clone(),
        token: token.id.clone(),
        address: client_address(request).map(|address| address.to_string()),
        method: request.method().to_string(),
        path: state.request_log.redact(request.uri()),
        allowed,
    }
}

/// Checks the token's role against the route's declaration, which is returned if it passes.
fn check_role(access: Access, token: &Token) -> Result<Access, Problem> {
    match access {
        Access::Token { roles, .. } if !roles.contains(&token.role) => {
            let names: Vec<_> = roles.iter().map(|role| role.name()).collect();
            let needed = names.join(" or ");
            let detail =
                format!("this needs the role {needed}, and the token has {}", token.role.name());
            Err(Problem::new(StatusCode::FORBIDDEN, detail))
        }
        _ => Ok(access),
    }
}

impl AccessControl {
    /// Returns the request if it may run. Unless its route is public, the caller's [`Token`] is then
    /// among its extensions.
    async fn admit(&self, mut request: Request) -> Result<Request, Problem> {
        let declared = self.policy.access(&request);
        match declared {
            Ok(Access::Public) => return Ok(request),
            Err(refusal) if !request.uri().path().starts_with(API_PREFIX) => return Err(refusal),
            _ => {}
        }
        let credential = Credential::find(&request);
        let secret = credential.as_ref().map(|credential| credential.secret.as_str());
        let address = client_address(&request);
        let token = self.state.authenticator.authenticate(secret, address).await?;

        let is_in_url = credential.is_some_and(|credential| credential.is_in_url);
        let granted = if is_in_url && token.role != Role::Sensor {
            Err(Problem::new(StatusCode::FORBIDDEN, "only a sensor's token may be in the address"))
        } else {
            declared.and_then(|access| check_role(access, &token))
        };
        let is_unlogged = granted.as_ref().is_ok_and(|access| access.is_unlogged_for(token.role));
        if !is_unlogged {
            let entry = log_entry(&self.state, &request, &token, granted.is_ok());
            self.state.request_log.add(entry).await;
        }
        granted?;
        request.extensions_mut().insert(token);
        Ok(request)
    }
}

/// Admits a request on the public port, and adds the standard headers to its response.
pub(crate) async fn require_token(
    State(access_control): State<AccessControl>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match access_control.admit(request).await {
        Ok(request) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let status = response.status();
    let mut default_header = |name, value| {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    };
    default_header(header::X_CONTENT_TYPE_OPTIONS, "nosniff");
    default_header(header::CACHE_CONTROL, "no-store");
    match status {
        StatusCode::UNAUTHORIZED => default_header(header::WWW_AUTHENTICATE, "Bearer"),
        StatusCode::TOO_MANY_REQUESTS => default_header(header::RETRY_AFTER, "1"),
        StatusCode::SERVICE_UNAVAILABLE => default_header(header::RETRY_AFTER, "3"),
        _ => {}
    }
    response
}

/// Runs a request on the owner's socket as an admin. Whoever can reach that socket can read the
/// store's files too, so a token would protect nothing.
pub(crate) async fn run_as_owner(
    State(state): State<Arc<AppState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let owner = owner_token();
    let entry = log_entry(&state, &request, &owner, true);
    state.request_log.add(entry).await;
    request.extensions_mut().insert(owner);
    next.run(request).await
}
