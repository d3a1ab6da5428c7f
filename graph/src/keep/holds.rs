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
pub fn hold(graph: &Graph, new: &Hold) -> Result<()> {
    if new.since.zip(new.until).is_some_and(|(since, until)| until < since) {
        return Err(Error::Invalid("a hold's until comes before its since; swap them".to_owned()));
    }
    let (_keeping, manifest) = (graph.keeping(), graph.manifest());
    // A mistyped name would hold nothing, and nobody would know until the data had gone.
    if !manifest.sources.values().any(|source| source.host == new.host) {
        let host = escape(new.host.as_bytes());
        return Err(Error::NoMatch(format!("no host is named \"{host}\"; `status` lists them")));
    }
    let others = manifest.holds.iter().filter(|old| old.id != new.id);
    graph.change(vec![Change::Holds(others.chain([new]).cloned().collect())])?;
    graph.sync()
}

pub fn release(graph: &Graph, id: &str) -> Result<Hold> {
    let (_keeping, mut holds) = (graph.keeping(), graph.manifest().holds.clone());
    let Some(at) = holds.iter().position(|hold| hold.id == id) else {
        return Err(Error::NoMatch(format!("no hold has the id {id:?}; `hold list` lists them")));
    };
    let released = holds.remove(at);
    graph.change(vec![Change::Holds(holds)])?;
    graph.sync().map(|()| released)
}
