//! `search`: every node that has ever matched.

use super::answer::Found;
use super::{Target, node, resolve};
use crate::{Error, Graph, NodeId, Result, Time};

#[derive(Clone, Debug)]
pub struct Search {
    /// Text with no form is looked for in paths and executables.
    pub target: Target,
    pub host: Option<String>,
    pub limit: usize,
    pub cursor: Option<String>,
}

pub fn search(graph: &Graph, question: &Search) -> Result<Found> {
    let host = question.host.as_deref();
    let mut matches = Vec::new();
    for spelling in resolve::spellings(graph, &question.target, host, Time::MAX)? {
        matches.extend(resolve::all_matches(graph, &spelling, host)?);
    }
    matches.sort_unstable();
    matches.dedup();
    if let Some(cursor) = &question.cursor {
        let invalid =
            || Error::Invalid(format!("{cursor:?} is not a cursor; pass one from an answer"));
        let last = NodeId::parse(cursor).ok_or_else(invalid)?;
        matches.retain(|&node| node > last);
    }
    let has_more = matches.len() > question.limit;
    matches.truncate(question.limit);
    let mut nodes = Vec::new();
    for lives in matches.chunk_by(|a, b| a.object == b.object) {
        for object in graph.objects(&[lives[0].object])? {
            nodes.extend(lives.iter().map(|&id| node::show(&object, id, host.unwrap_or_default())));
        }
    }
    Ok(Found { nodes, cursor: matches.last().filter(|_| has_more).map(ToString::to_string) })
}
