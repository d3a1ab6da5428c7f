//! The public routes, and the OpenAPI document that is made from them.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{self, FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::get;
use axum::{Json, Router};
use backtrail_graph::export;
use backtrail_graph::query::{self, Answer, Found, Shown};
use serde::Serialize;
use serde::de::DeserializeOwned;
use utoipa::openapi::{Content, Info, OpenApi, Paths, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::questions::{
    Back, Format, Forward, HostList, Hosts, Node, Path, Question, Search, Show, Status,
};
use crate::reply::Responder;
use crate::{Problem, Service, imports, problem};

const JSON: &str = "application/json";
/// An export of a search has no place for its cursor.
const CURSOR_HEADER: &str = "backtrail-cursor";

type Served = State<Arc<Service>>;
type Outcome = Result<Response, Problem>;

/// The query string. A parameter that is a list is given once for each item.
pub struct Given<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Given<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let given = serde_path_to_error::deserialize(serde_html_form::Deserializer::new(pairs));
        given.map(Self).map_err(|error| {
            Problem::new(StatusCode::BAD_REQUEST, format!("bad parameters: {error}"))
        })
    }
}

fn send_json(reply: &impl Serialize, responder: Responder) {
    responder.send([(CONTENT_TYPE, JSON)], |out| Ok(serde_json::to_writer(out.writer(), reply)?));
}

async fn plain(service: &Service, question: impl Question) -> Outcome {
    service.gate.ask(&service.graph, question, send_json).await
}

async fn trace(
    service: &Service,
    format: Option<Format>,
    question: impl Question<Reply = Answer>,
) -> Outcome {
    let format = format.and_then(Format::export);
    let send = move |answer: &Answer, responder: Responder| {
        let head = [(CONTENT_TYPE, format.map_or(JSON, export::Format::media_type))];
        responder.send(head, |out| match format {
            Some(format) => export::write(format, answer, out.writer()),
            None => answer.write_json(out.writer()),
        });
    };
    service.gate.ask(&service.graph, question, send).await
}

/// Where did this come from?
#[utoipa::path(get, path = "/api/v1/trace/back", params(Back), responses((status = 200, description = "The causes", body = Answer)))]
async fn back(State(service): Served, Given(question): Given<Back>) -> Outcome {
    trace(&service, question.format, question).await
}

/// What did this affect?
#[utoipa::path(get, path = "/api/v1/trace/forward", params(Forward), responses((status = 200, description = "The effects", body = Answer)))]
async fn forward(State(service): Served, Given(question): Given<Forward>) -> Outcome {
    trace(&service, question.format, question).await
}

/// How did one thing reach another?
#[utoipa::path(get, path = "/api/v1/trace/path", params(Path), responses((status = 200, description = "All that is on a causal path, or nothing", body = Answer)))]
async fn path(State(service): Served, Given(question): Given<Path>) -> Outcome {
    trace(&service, question.format, question).await
}

/// Every node that has ever matched, oldest first.
#[utoipa::path(get, path = "/api/v1/search", params(Search), responses((
    status = 200, description = "One page", body = Found,
    headers(("backtrail-cursor" = String, description = "The cursor of an export that has more pages")),
)))]
async fn search(State(service): Served, Given(question): Given<Search>) -> Outcome {
    let Some(format) = question.format.and_then(Format::export) else {
        return plain(&service, question).await;
    };
    let send = move |found: &Found, responder: Responder| {
        let cursor = found.cursor.as_deref().map(|cursor| [(CURSOR_HEADER, cursor)]);
        let head = ([(CONTENT_TYPE, format.media_type())], cursor);
        responder.send(head, |out| export::write_nodes(format, &found.nodes, out.writer()));
    };
    service.gate.ask(&service.graph, question, send).await
}

/// One node, with its names, timeline and neighbours.
#[utoipa::path(get, path = "/api/v1/show", params(Show), responses((status = 200, description = "One page", body = Shown)))]
async fn show(State(service): Served, Given(question): Given<Show>) -> Outcome {
    plain(&service, question).await
}

/// The same, by id.
#[utoipa::path(get, path = "/api/v1/nodes/{id}", params(("id" = String, Path, description = "From an answer"), Node), responses((status = 200, description = "One page", body = Shown)))]
async fn node(
    State(service): Served,
    id: Result<extract::Path<String>, PathRejection>,
    Given(question): Given<Node>,
) -> Outcome {
    let id = id.map_err(|error| Problem::new(StatusCode::BAD_REQUEST, error.body_text()))?;
    plain(&service, question.of(&id)).await
}

/// What the store holds.
#[utoipa::path(get, path = "/api/v1/status", responses((status = 200, description = "Sizes, hosts, gaps and holds", body = query::Status)))]
async fn status(State(service): Served, Given(question): Given<Status>) -> Outcome {
    plain(&service, question).await
}

/// The hosts that the store has data of.
#[utoipa::path(get, path = "/api/v1/hosts", responses((status = 200, description = "By name", body = HostList)))]
async fn hosts(State(service): Served, Given(question): Given<Hosts>) -> Outcome {
    plain(&service, question).await
}

/// Answers while the server runs.
#[utoipa::path(get, path = "/healthz", responses((status = 200, description = "It runs", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Answers once the store is open.
#[utoipa::path(get, path = "/readyz", responses((status = 200, description = "It is ready", body = String)))]
async fn ready() -> &'static str {
    "ok\n"
}

#[derive(utoipa::OpenApi)]
#[openapi(components(schemas(Problem)))]
struct Shared;

/// Any route can answer with a problem, and each that has a `format` with an export.
fn add_shared_responses(paths: &mut Paths) {
    let content = Content::new(Some(Ref::from_schema_name("Problem")));
    let problem = ResponseBuilder::new()
        .description("A problem")
        .content(problem::MEDIA_TYPE, content)
        .build();
    for (route, item) in &mut paths.paths {
        let Some(operation) = item.get.as_mut().or(item.post.as_mut()) else { continue };
        let responses = &mut operation.responses.responses;
        responses.extend(["4XX", "5XX"].map(|status| (status.to_owned(), problem.clone().into())));
        if let Some(utoipa::openapi::RefOr::T(ok)) = responses.get_mut("200")
            && (route.contains("/trace/") || route.ends_with("/search"))
        {
            let exports = [Format::Opm, Format::Prov, Format::Dot, Format::Csv]
                .into_iter()
                .filter_map(Format::export);
            for format in exports {
                ok.content
                    .entry(format.media_type().to_owned())
                    .or_insert(Content::default().into());
            }
        }
    }
}

pub fn router() -> Router<Arc<Service>> {
    let info = Info::new("Backtrail", env!("CARGO_PKG_VERSION"));
    let base = OpenApi::new(info, Paths::new()).merge_from(<Shared as utoipa::OpenApi>::openapi());
    let (router, mut document) = OpenApiRouter::with_openapi(base)
        .routes(routes!(back))
        .routes(routes!(forward))
        .routes(routes!(path))
        .routes(routes!(search))
        .routes(routes!(show))
        .routes(routes!(node))
        .routes(routes!(status))
        .routes(routes!(hosts))
        .routes(routes!(imports::import))
        .routes(routes!(imports::finish))
        .routes(routes!(health))
        .routes(routes!(ready))
        .split_for_parts();
    add_shared_responses(&mut document.paths);
    router.route("/openapi.json", get(async || Json(document)))
}
