//! Adds and releases *holds*, each of which protects one host's data in a span of time from retention.

use crate::store::{Change, Graph};
use crate::text::escape;
use crate::{Error, Hold, Result};

/// Stores a hold, in place of any with the same id. Once this returns, nothing more of its time is dropped.
pub fn add_hold(graph: &Graph, hold: &Hold) -> Result<()> {
    if hold.since.zip(hold.until).is_some_and(|(since, until)| until < since) {
        return Err(Error::Invalid("a hold's until comes before its since; swap them".to_owned()));
    }
    // The reserve is spare disk space, which lets a hold be stored even when the disk is full.
    let _retention_lock = graph.lock_retention_with_reserve();
    let manifest = graph.latest_manifest()?;
    // A mistyped name would hold nothing, and nobody would know until the data had gone.
    if !manifest.sources.values().any(|source| source.host() == hold.host) {
        let host = escape(hold.host.as_bytes());
        return Err(Error::NoMatch(format!("no host is named \"{host}\"; `status` lists them")));
    }
    update_holds(graph, |holds| {
        holds.retain(|other| other.id != hold.id);
        holds.push(hold.clone());
        Ok(())
    })
}

/// Removes the hold with this id, and returns it.
pub fn release_hold(graph: &Graph, id: &str) -> Result<Hold> {
    let _retention_lock = graph.lock_retention_with_reserve();
    update_holds(graph, |holds| match holds.iter().position(|hold| hold.id == id) {
        Some(position) => Ok(holds.remove(position)),
        None => Err(Error::NoMatch(format!("no hold has the id {id:?}; `hold list` lists them"))),
    })
}

/// Edits the list of holds, and makes the result durable. If another process has changed the list
/// meanwhile, `edit` is called again.
pub(crate) fn update_holds<T>(
    graph: &Graph,
    edit: impl Fn(&mut Vec<Hold>) -> Result<T>,
) -> Result<T> {
    loop {
        let before = graph.latest_manifest()?.holds.clone();
        let mut edited = before.clone();
        let outcome = edit(&mut edited)?;
        if graph
            .commit_changes_if(vec![Change::Holds(edited)], |current| current.holds == before)?
        {
            graph.sync()?;
            return Ok(outcome);
        }
    }
}
