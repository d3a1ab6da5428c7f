//! The routes that ask the graph.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use backtrail_graph::query::{self, Answer, NodeDetails, SearchResults};
use backtrail_graph::{Error, GapCode, export};
use parking_lot::Mutex;
use serde::Serialize;

use crate::extract::{Given, Id};
use crate::questions::{
    Back, Format, Forward, Node, Path, Question, Search, Sessions, Show, Status, Story,
};
use crate::reply::Responder;
use crate::{AppState, Problem};

const JSON: &str = "application/json";
/// An export of a search has no place for its cursor.
const CURSOR_HEADER: &str = "backtrail-cursor";

/// An answer about more is not worth the wait.
const MAX_FRESHENED_HOSTS: usize = 16;

pub type Served = State<Arc<AppState>>;
type Outcome = Result<Response, Problem>;

fn send_json(reply: &impl Serialize, responder: Responder) {
    responder.send([(CONTENT_TYPE, JSON)], |out| Ok(serde_json::to_writer(out, reply)?));
}

/// In a cluster, an answer that lacks what other servers have in memory is made again once they have stored that.
async fn ask<Q: Question>(
    service: &AppState,
    question: Q,
    send: impl Fn(&Q::Reply, Responder) + Clone + Send + 'static,
) -> Outcome {
    let (AppState { gate, desk, fleet, .. }, question) = (service, Arc::new(question));
    fleet.freshen(&Vec::from_iter(question.host().map(str::to_owned))).await;
    let stale = Arc::new(Mutex::new(Vec::new()));
    let (found, send_now) = (stale.clone(), send.clone());
    let send_if_fresh = move |reply: &Q::Reply, responder| {
        let gaps = Q::gaps(reply).iter().filter(|gap| gap.code == GapCode::OnAnotherServer);
        match Vec::from_iter(gaps.map(|gap| gap.host.clone())) {
            hosts if (1..=MAX_FRESHENED_HOSTS).contains(&hosts.len()) => *found.lock() = hosts,
            _ => send_now(reply, responder),
        }
    };
    if let Some(response) = gate.ask(&desk.graph, question.clone(), send_if_fresh).await? {
        return Ok(response);
    }
    let hosts = stale.lock().clone();
    fleet.freshen(&hosts).await;
    let unsent = || Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the answer could not be sent");
    gate.ask(&desk.graph, question, send).await?.ok_or_else(unsent)
}

async fn plain(service: &AppState, question: impl Question) -> Outcome {
    ask(service, question, send_json).await
}

async fn trace(
    service: &AppState,
    format: Option<Format>,
    question: impl Question<Reply = Answer>,
) -> Outcome {
    let format = format.and_then(Format::export);
    let send = move |answer: &Answer, responder: Responder| {
        let head = [(CONTENT_TYPE, format.map_or(JSON, export::Format::media_type))];
        responder.send(head, |out| match format {
            Some(format) => export::write(format, answer, out),
            None => answer.write_json(out),
        });
    };
    ask(service, question, send).await
}

/// Where did this come from?
#[utoipa::path(get, path = "/api/v1/trace/back", params(Back), responses((status = 200, description = "The causes", body = Answer)))]
pub async fn back(State(service): Served, Given(question): Given<Back>) -> Outcome {
    trace(&service, question.format, question).await
}

/// What did this affect?
#[utoipa::path(get, path = "/api/v1/trace/forward", params(Forward), responses((status = 200, description = "The effects", body = Answer)))]
pub async fn forward(State(service): Served, Given(question): Given<Forward>) -> Outcome {
    trace(&service, question.format, question).await
}

/// How did one thing reach another?
#[utoipa::path(get, path = "/api/v1/trace/path", params(Path), responses((status = 200, description = "All that is on a causal path, or nothing", body = Answer)))]
pub async fn path(State(service): Served, Given(question): Given<Path>) -> Outcome {
    trace(&service, question.format, question).await
}

/// What led to this, and what came of it?
#[utoipa::path(get, path = "/api/v1/trace/story", params(Story), responses((status = 200, description = "One story in both directions", body = Answer)))]
pub async fn story(State(service): Served, Given(question): Given<Story>) -> Outcome {
    trace(&service, question.format, question).await
}

/// Every node that has ever matched, oldest first.
#[utoipa::path(get, path = "/api/v1/search", params(Search), responses((
    status = 200, description = "One page", body = SearchResults,
    headers(("backtrail-cursor" = String, description = "The cursor of an export that has more pages")),
)))]
pub async fn search(State(service): Served, Given(question): Given<Search>) -> Outcome {
    let Some(format) = question.format.and_then(Format::export) else {
        return plain(&service, question).await;
    };
    if format.report_style().is_some() {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "that format is for traces"));
    }
    let send = move |found: &SearchResults, responder: Responder| {
        let cursor = found.cursor.as_deref().map(|cursor| [(CURSOR_HEADER, cursor)]);
        let head = ([(CONTENT_TYPE, format.media_type())], cursor);
        responder.send(head, |out| export::write_nodes(format, &found.nodes, out));
    };
    ask(&service, question, send).await
}

/// One node, with its names, timeline and neighbours.
#[utoipa::path(get, path = "/api/v1/show", params(Show), responses((status = 200, description = "One page", body = NodeDetails)))]
pub async fn show(State(service): Served, Given(question): Given<Show>) -> Outcome {
    plain(&service, question).await
}

/// The same, by id.
#[utoipa::path(get, path = "/api/v1/nodes/{id}", params(("id" = String, Path, description = "From an answer"), Node), responses((status = 200, description = "One page", body = NodeDetails)))]
pub async fn node(State(service): Served, Id(id): Id, Given(question): Given<Node>) -> Outcome {
    plain(&service, question.of(&id)).await
}

/// What the store holds.
#[utoipa::path(get, path = "/api/v1/status", responses((status = 200, description = "Sizes, hosts, gaps and holds", body = query::Status)))]
pub async fn status(State(service): Served, Given(question): Given<Status>) -> Outcome {
    plain(&service, question).await
}

/// Each recording, with its seal and fingerprint.
#[utoipa::path(get, path = "/api/v1/sessions", params(Sessions), responses((status = 200, description = "The latest", body = query::Sessions)))]
pub async fn sessions(State(service): Served, Given(question): Given<Sessions>) -> Outcome {
    plain(&service, question).await
}

/// Answers while the server runs.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It runs", body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// Succeeds while the catalog answers and the store can take new data.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It is ready", body = String)))]
pub async fn ready(State(service): Served) -> Result<&'static str, Problem> {
    let failure = |_| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "the catalog does not answer");
    service.desk.catalog.ping().await.map_err(failure)?;
    let checked = tokio::task::spawn_blocking(move || service.desk.graph.check_writable()).await?;
    // This route needs no token, so it names no paths or nodes.
    let cause = match checked {
        Ok(()) => return Ok("ok\n"),
        Err(Error::DiskFull(_)) => "the store's disk is full",
        Err(Error::Damaged(..) | Error::Corrupt(_)) => "the store is damaged",
        Err(Error::Unavailable(_) | Error::Cluster(_)) => "the cluster does not answer",
        Err(_) => "the store cannot be written to",
    };
    Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, cause))
}

/// For Prometheus.
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "In its text format", body = String)))]
pub async fn metrics(State(service): Served) -> Result<Response, Problem> {
    let text = tokio::task::spawn_blocking(move || service.telemetry.scrape()).await?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response())
}
