//! `search`: every node that has ever matched.

use super::answer::Found;
use super::place::Place;
use super::{Target, related, resolve};
use crate::{Error, Graph, NodeId, Result, Time};

#[derive(Clone, Debug)]
pub struct Search {
    /// Text with no form is looked for in paths and executables.
    pub target: Target,
    pub host: Option<String>,
    pub container: Option<String>,
    pub limit: usize,
    pub cursor: Option<String>,
}

pub fn search(graph: &Graph, question: &Search) -> Result<Found> {
    let host = question.host.as_deref();
    let place = &Place::new(graph, host, question.container.as_deref())?;
    let mut matches = Vec::new();
    for spelling in resolve::spellings(graph, &question.target, place, Time::MAX)? {
        matches.extend(resolve::all_matches(graph, &spelling, place)?);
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
    let lives = Vec::from_iter(matches.chunk_by(|a, b| a.object == b.object));
    let objects = graph.objects(&Vec::from_iter(lives.iter().map(|lives| lives[0].object)))?;
    let pairs = objects
        .iter()
        .zip(lives)
        .flat_map(|(object, lives)| lives.iter().map(move |&id| (object, id)));
    let nodes = related::show_all(graph, &Vec::from_iter(pairs), host.unwrap_or_default())?;
    Ok(Found { nodes, cursor: matches.last().filter(|_| has_more).map(ToString::to_string) })
}
