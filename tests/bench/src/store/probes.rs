//! Questions that are asked once each. One that fails is reported, and the run goes on.

use anyhow::{Result, ensure};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::server::Server;
use crate::generate::Contents;
use crate::interrupt;

/// Some of the web server's clients are in it.
const NETWORK: &str = "23.0.0.0/10";

#[derive(Serialize)]
pub struct Probe {
    pub name: &'static str,
    pub question: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum Outcome {
    /// `limit` is the one that cut a trace short, or `page` if a search has more.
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
struct Found {
    nodes: Vec<IgnoredAny>,
    truncated: Option<Truncated>,
    cursor: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Truncated {
    limit: String,
}

pub fn forward(server: &Server, contents: &Contents) -> Result<Probe> {
    ask(
        server,
        ("trace/forward", "target"),
        "forward from the hub",
        format!("file:{}", contents.hub),
    )
}

pub fn searches(server: &Server, contents: &Contents) -> Result<Vec<Probe>> {
    let job = |quarter: usize| &contents.jobs[contents.jobs.len() * quarter / 4];
    let questions = [
        ("search file:PATH", format!("file:{}", job(1).product)),
        ("search file:GLOB", format!("file:{}/*.o", job(2).objects)),
        ("search arg:TEXT", format!("arg:{}", job(3).revision)),
        ("search net:CIDR", format!("net:{NETWORK}")),
        ("search exe:NAME", "exe:curl".to_owned()),
    ];
    let search = |(name, question)| ask(server, ("search", "query"), name, question);
    questions.into_iter().map(search).collect()
}

fn ask(
    server: &Server,
    (route, parameter): (&str, &str),
    name: &'static str,
    question: String,
) -> Result<Probe> {
    let answer = || -> Result<Outcome> {
        let (body, time) = server.get(route, (parameter, &question))?;
        let Found { nodes, truncated, cursor } = serde_json::from_slice(&body)?;
        ensure!(!nodes.is_empty(), "nothing found");
        let limit = truncated.map(|cut| cut.limit).or(cursor.map(|_| "page".to_owned()));
        Ok(Outcome::Answered { ms: time.as_secs_f64() * 1e3, nodes: nodes.len(), limit })
    };
    let outcome = answer().unwrap_or_else(|error| Outcome::Failed { error: format!("{error:#}") });
    interrupt::check()?;
    Ok(Probe { name, question, outcome })
}
