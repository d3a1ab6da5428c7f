//! `GET /api/v1/trace/back` and `forward`.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use backtrail_graph::query::{self, Answer, Target, Trace};
use backtrail_graph::{Direction, Error, Graph, Time};
use serde::Deserialize;

use crate::problem::Problem;

/// Named as the flags are. An unknown one is refused: a misspelt bound would change the answer.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameters {
    target: String,
    host: Option<String>,
    container: Option<String>,
    at: Option<String>,
    since: Option<String>,
    view: Option<String>,
    granularity: Option<String>,
    depth: Option<usize>,
    #[serde(rename = "max-nodes", alias = "max_nodes")]
    max_nodes: Option<usize>,
    format: Option<String>,
}

type Asked = Result<Query<Parameters>, QueryRejection>;

pub async fn back(State(graph): State<Arc<Graph>>, asked: Asked) -> Result<Json<Answer>, Problem> {
    answer(graph, question(Direction::Back, asked?.0)?).await
}

pub async fn forward(
    State(graph): State<Arc<Graph>>,
    asked: Asked,
) -> Result<Json<Answer>, Problem> {
    answer(graph, question(Direction::Forward, asked?.0)?).await
}

fn question(direction: Direction, given: Parameters) -> Result<Trace, Error> {
    let (time, misplaced) = direction.order(given.since, given.at);
    if misplaced.is_some() {
        return Err(Error::Invalid("use at with back, and since with forward".to_owned()));
    }
    if given.format.is_some_and(|format| format != "json") {
        return Err(Error::Invalid("the only format here is json".to_owned()));
    }
    let defaults = Trace::new(direction, Target::parse(given.target.as_bytes())?.under(b"/"));
    Ok(Trace {
        host: given.host,
        container: given.container,
        time: time.map(|text| Time::parse(&text, Time::now())).transpose()?,
        view: given.view.map_or(Ok(defaults.view), |text| text.parse())?,
        granularity: given.granularity.map_or(Ok(defaults.granularity), |text| text.parse())?,
        depth: given.depth,
        max_nodes: given.max_nodes.unwrap_or(defaults.max_nodes),
        ..defaults
    })
}

async fn answer(graph: Arc<Graph>, question: Trace) -> Result<Json<Answer>, Problem> {
    let done = tokio::task::spawn_blocking(move || query::trace(&graph, &question)).await;
    Ok(Json(done.map_err(|error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, error))??))
}
