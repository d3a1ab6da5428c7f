//! A hold keeps one host's data of some time past retention.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use xxhash_rust::xxh3::xxh3_64;

use crate::store::Change;
use crate::text::escape;
use crate::{Error, Graph, Result, Span, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub id: String,
    pub host: String,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub since: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub until: Option<Time>,
    pub reason: String,
}

impl Hold {
    pub fn new(host: String, since: Option<Time>, until: Option<Time>, reason: String) -> Self {
        let hash = xxh3_64(format!("{:?}", (&host, since, until, &reason)).as_bytes());
        Self { id: format!("{:08x}", hash >> 32), host, since, until, reason }
    }

    pub fn span(&self) -> Span {
        Span::new(self.since.unwrap_or(Time::MIN), self.until.unwrap_or(Time::MAX))
    }
}

/// Once this returns, nothing more of that time is dropped.
pub fn add_hold(graph: &Graph, new: &Hold) -> Result<()> {
    if new.since.zip(new.until).is_some_and(|(since, until)| until < since) {
        return Err(Error::Invalid("a hold's until comes before its since; swap them".to_owned()));
    }
    let (_keeping, manifest) = (graph.lock_retention_with_reserve(), graph.latest_manifest()?);
    // A mistyped name would hold nothing, and nobody would know until the data had gone.
    if !manifest.sources.values().any(|source| source.host() == new.host) {
        let host = escape(new.host.as_bytes());
        return Err(Error::NoMatch(format!("no host is named \"{host}\"; `status` lists them")));
    }
    update_holds(graph, |holds| {
        holds.retain(|old| old.id != new.id);
        holds.push(new.clone());
        Ok(())
    })
}

pub fn release_hold(graph: &Graph, id: &str) -> Result<Hold> {
    let _keeping = graph.lock_retention_with_reserve();
    update_holds(graph, |holds| match holds.iter().position(|hold| hold.id == id) {
        Some(at) => Ok(holds.remove(at)),
        None => Err(Error::NoMatch(format!("no hold has the id {id:?}; `hold list` lists them"))),
    })
}

/// It begins again if another process has changed them meanwhile.
pub(super) fn update_holds<T>(
    graph: &Graph,
    change: impl Fn(&mut Vec<Hold>) -> Result<T>,
) -> Result<T> {
    loop {
        let old = graph.latest_manifest()?.holds.clone();
        let mut new = old.clone();
        let done = change(&mut new)?;
        if graph.commit_changes_if(vec![Change::Holds(new)], |now| now.holds == old)? {
            return graph.sync().map(|()| done);
        }
    }
}
