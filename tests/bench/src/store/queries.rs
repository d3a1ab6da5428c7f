//! Times a forward trace and several searches, once each. A query that fails is reported, and the
//! run goes on.

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::server::Server;
use crate::generate::Contents;
use crate::interrupt;

/// A network that holds some of the simulated web server's clients.
const NETWORK: &str = "23.0.0.0/10";

#[derive(Serialize)]
pub struct TimedQuery {
    pub name: &'static str,
    #[serde(rename = "question")]
    pub query: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// The query succeeded. `limit` names the limit that cut a trace short, or is `page` if a
    /// search has more results.
    Answered {
        ms: f64,
        nodes: usize,
        limit: Option<String>,
    },
    Failed {
        error: String,
    },
}

#[derive(Deserialize)]
struct QueryResponse {
    nodes: Vec<IgnoredAny>,
    truncated: Option<Truncated>,
    cursor: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Truncated {
    limit: String,
}

/// Traces forward from the file with the most outgoing edges.
pub fn forward(server: &Server, contents: &Contents) -> Result<TimedQuery> {
    time_query(
        server,
        "trace/forward",
        "target",
        "forward from the hub",
        format!("file:{}", contents.hub),
    )
}

/// Runs one search of each kind.
pub fn searches(server: &Server, contents: &Contents) -> Result<Vec<TimedQuery>> {
    let job = |quarter: usize| &contents.jobs[contents.jobs.len() * quarter / 4];
    let queries = [
        ("search file:PATH", format!("file:{}", job(1).product)),
        ("search file:GLOB", format!("file:{}/*.o", job(2).objects)),
        ("search arg:TEXT", format!("arg:{}", job(3).revision)),
        ("search net:CIDR", format!("net:{NETWORK}")),
        ("search exe:NAME", "exe:curl".to_owned()),
    ];
    let search = |(name, query)| time_query(server, "search", "query", name, query);
    queries.into_iter().map(search).collect()
}

fn time_query(
    server: &Server,
    route: &str,
    parameter: &str,
    name: &'static str,
    query: String,
) -> Result<TimedQuery> {
    let answer = || -> Result<Outcome> {
        let (body, time) = server.get(route, parameter, &query)?;
        let QueryResponse { nodes, truncated, cursor } = serde_json::from_slice(&body)?;
        ensure!(!nodes.is_empty(), "nothing found");
        let limit =
            truncated.map(|truncated| truncated.limit).or(cursor.map(|_| "page".to_owned()));
        Ok(Outcome::Answered { ms: time.as_secs_f64() * 1e3, nodes: nodes.len(), limit })
    };
    let outcome = answer().unwrap_or_else(|error| Outcome::Failed { error: format!("{error:#}") });
    interrupt::check()?;
    Ok(TimedQuery { name, query, outcome })
}
