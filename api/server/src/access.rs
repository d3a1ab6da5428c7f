//! Lets a request in by its token, its role and its rate, and logs it.

use std::net::{IpAddr, SocketAddr};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use backtrail_catalog::{self as catalog, Role, Token};
use backtrail_graph::Time;
use backtrail_ingest::Redactor;
use governor::{DefaultKeyedRateLimiter, Quota};
use quick_cache::sync::Cache;

use crate::policy::{Access, Policy};
use crate::{AppState, Problem, alerts};

/// Under this prefix, only a caller with a token learns that a route does not exist.
const API_PREFIX: &str = "/api/";
/// A token may use this many seconds' requests at once.
const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();
const FAILURES_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();
const MAX_REMEMBERED_ADDRESSES: usize = 10_000;
const MAX_REMEMBERED_AGENTS: usize = 100_000;
/// A token that another process revokes in the catalog works for so long.
const REMEMBERED_FOR: Duration = Duration::from_secs(10);
pub(crate) const SECRET_DIGITS: usize = 64;
const MAX_LOGGED_BYTES: usize = 4096;

pub(crate) struct Rates {
    by_token: DefaultKeyedRateLimiter<String>,
    failures: DefaultKeyedRateLimiter<Option<IpAddr>>,
    /// Agents' tokens by their secrets, with when they were looked up. Each calls twice a second.
    pub agents: Cache<String, (Token, Instant)>,
}

impl Rates {
    pub fn new(per_second: NonZeroU32) -> Self {
        let quota = |rate: NonZeroU32| {
            Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS))
        };
        let by_token = DefaultKeyedRateLimiter::keyed(quota(per_second));
        Self {
            by_token,
            agents: Cache::new(MAX_REMEMBERED_AGENTS),
            failures: DefaultKeyedRateLimiter::keyed(quota(FAILURES_PER_SECOND)),
        }
    }
}

/// Splunk and Falco can set no header, so an alert's sensor may have its token in the address.
/// Also returns whether it was there.
fn secret(request: &Request) -> Option<(String, bool)> {
    if let Some(header) = request.headers().get(header::AUTHORIZATION) {
        let (scheme, secret) = header.to_str().ok()?.split_once(' ')?;
        return scheme.eq_ignore_ascii_case("bearer").then(|| (secret.trim().to_owned(), false));
    }
    let is_alert = request.method() == Method::POST && request.uri().path() == alerts::ROUTE;
    let mut pairs = form_urlencoded::parse(request.uri().query().filter(|_| is_alert)?.as_bytes());
    pairs.find(|(name, _)| name == "token").map(|(_, secret)| (secret.into_owned(), true))
}

fn too_many(whose: &str) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("too many requests {whose}; wait a second"))
}

async fn look_up(service: &AppState, secret: &str) -> Result<Option<Token>, Problem> {
    let agents = &service.rates.agents;
    if let Some((token, _)) =
        agents.get(secret).filter(|(_, since)| since.elapsed() < REMEMBERED_FOR)
    {
        return Ok(Some(token));
    }
    let token = service.desk.catalog.token_by_secret(secret).await?;
    if let Some(token) = token.clone().filter(|token| token.role == Role::Agent) {
        agents.insert(secret.to_owned(), (token, Instant::now()));
    }
    Ok(token)
}

async fn identify(
    service: &AppState,
    secret: Option<&str>,
    address: Option<IpAddr>,
) -> Result<Token, Problem> {
    let token = match secret {
        Some(secret) => look_up(service, secret).await?,
        None => None,
    };
    let why = match token {
        Some(token) if token.is_valid() => {
            let is_free = service.rates.by_token.check_key(&token.id).is_ok();
            return if is_free { Ok(token) } else { Err(too_many("with this token")) };
        }
        Some(Token { revoked: Some(_), .. }) => "this token has been revoked",
        Some(Token { uses: Some(0), .. }) => "this token has been used",
        Some(_) => "this token has expired",
        None if secret.is_some() => "this server knows no such token",
        None => {
            "send a token as `Authorization: Bearer TOKEN`, or set BACKTRAIL_TOKEN for the command"
        }
    };
    let failures = &service.rates.failures;
    if failures.len() > MAX_REMEMBERED_ADDRESSES {
        failures.retain_recent();
    }
    failures.check_key(&address).map_err(|_| too_many("without a good token"))?;
    Err(Problem::new(
        StatusCode::UNAUTHORIZED,
        format!("{why}; `backtrail token create` makes one"),
    ))
}

/// Without any token that is in it.
fn masked(address: &str) -> String {
    let mut parts = address.split("bt_");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        let rest = part.trim_start_matches(|digit: char| digit.is_ascii_hexdigit());
        match part.len() - rest.len() {
            SECRET_DIGITS.. => format!("{text}bt_...{rest}"),
            _ => format!("{text}bt_{part}"),
        }
    })
}

/// The path and query for the request log. A search may quote a secret, so values are redacted.
fn logged_path(uri: &Uri, redaction: &Redactor) -> String {
    let redact = |parameter: &str| {
        let Some((name, value)) = form_urlencoded::parse(parameter.as_bytes()).next() else {
            return String::new();
        };
        let redacted = redaction.apply_to_text(&value);
        if redacted == value {
            return parameter.to_owned();
        }
        form_urlencoded::Serializer::new(String::new()).append_pair(&name, &redacted).finish()
    };
    let mut path = masked(uri.path_and_query().map_or("", |both| both.as_str()));
    path.truncate(path.floor_char_boundary(MAX_LOGGED_BYTES));
    match path.split_once('?') {
        Some((path, query)) => {
            format!("{path}?{}", query.split('&').map(redact).collect::<Vec<_>>().join("&"))
        }
        None => path,
    }
}

/// A request is logged before it runs, so a client cannot stay out of the log by hanging up.
fn log_entry(
    service: &AppState,
    request: &Request,
    token: &Token,
    allowed: bool,
) -> catalog::LoggedRequest {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>();
    catalog::LoggedRequest {
        time: catalog::unique_now(),
        name: token.name.clone(),
        token: token.id.clone(),
        address: peer.map(|peer| peer.ip().to_string()),
        method: request.method().to_string(),
        path: logged_path(request.uri(), &service.desk.redaction),
        allowed,
    }
}

async fn check(
    service: &AppState,
    policy: &Policy,
    mut request: Request,
) -> Result<Request, Problem> {
    let access = policy.access(&request);
    match access {
        Ok(Access::Public) => return Ok(request),
        Err(refusal) if !request.uri().path().starts_with(API_PREFIX) => return Err(refusal),
        _ => {}
    }
    let address = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
    let (secret, is_in_address) = secret(&request).unzip();
    let token = identify(service, secret.as_deref(), address).await?;
    let forbidden = |detail: String| Err(Problem::new(StatusCode::FORBIDDEN, detail));
    let verdict = match access {
        _ if is_in_address == Some(true) && token.role != Role::Sensor => {
            forbidden("only a sensor's token may be in the address".to_owned())
        }
        Ok(Access::Token { roles, .. }) if !roles.contains(&token.role) => {
            let names = roles.iter().map(|role| role.name()).collect::<Vec<_>>().join(" or ");
            forbidden(format!(
                "this needs the role {names}, and the token has {}",
                token.role.name()
            ))
        }
        other => other,
    };
    if !matches!(verdict, Ok(Access::Token { unlogged, .. }) if unlogged == Some(token.role)) {
        let entry = log_entry(service, &request, &token, verdict.is_ok());
        service.log.add(entry).await;
    }
    request.extensions_mut().insert(token);
    verdict.map(|_| request)
}

pub(crate) async fn by_token(
    State((service, policy)): State<(Arc<AppState>, Arc<Policy>)>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check(&service, &policy, request).await {
        Ok(request) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    let hint = match response.status() {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, "1")),
        StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "3")),
        _ => None,
    };
    let always = [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];
    for (name, value) in always.into_iter().chain(hint) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Whoever can reach the private socket can read the store's files too.
pub(crate) async fn as_owner(
    State(service): State<Arc<AppState>>,
    mut request: Request,
    next: Next,
) -> Response {
    let (id, name) = (String::new(), "(owner)".to_owned());
    let owner = Token {
        id,
        name,
        role: Role::Admin,
        created: Time::MIN,
        expires: None,
        revoked: None,
        uses: None,
    };
    let entry = log_entry(&service, &request, &owner, true);
    service.log.add(entry).await;
    request.extensions_mut().insert(owner);
    next.run(request).await
}
