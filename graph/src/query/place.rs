//! Where a target is looked for: `--host` and `--container`.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use crate::object::Object;
use crate::store::keys::Index;
use crate::text::escape;
use crate::{Error, Graph, Kind, Result};

/// Stands for what is in no container.
const OUTSIDE: &str = "host";
const MAX_LISTED: usize = 10;

#[derive(Default)]
pub(super) struct Place<'a> {
    pub host: Option<&'a str>,
    /// A whole id, or empty for outside any.
    pub container: Option<Vec<u8>>,
}

impl<'a> Place<'a> {
    pub fn new(graph: &Graph, host: Option<&'a str>, container: Option<&str>) -> Result<Self> {
        let whole = |start: &str| match start {
            OUTSIDE => Ok(Vec::new()),
            _ => whole_id(graph, start.as_bytes())?.ok_or_else(|| {
                Error::NoMatch(format!("no recorded container's id starts with {start:?}"))
            }),
        };
        Ok(Self { host, container: container.map(whole).transpose()? })
    }

    pub fn has_container(&self, container: &[u8]) -> bool {
        self.container.as_ref().is_none_or(|wanted| wanted == container)
    }

    /// Other objects than processes can be used from several containers.
    pub fn has(&self, object: &Object) -> bool {
        let is_on_host =
            self.host.is_none() || object.host().is_none_or(|host| Some(host) == self.host);
        is_on_host
            && (object.id.kind() != Kind::Process || self.has_container(container_of(object)))
    }
}

/// The last that a process was in, or empty.
pub(super) fn container_of(process: &Object) -> &[u8] {
    let last = process.contexts().rev().find_map(|context| context.container.as_deref());
    last.unwrap_or_default().as_bytes()
}

/// The id of the one container or pod that `start` is, or is the start of.
pub(super) fn whole_id(graph: &Graph, start: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut ids = BTreeSet::new();
    graph.scan_index(Index::Container, start, |rest, _| {
        ids.insert([start, rest].concat());
        Continue(())
    })?;
    if ids.len() > 1 && !ids.contains(start) {
        let (start, list) = (escape(start), list(ids.iter().map(Vec::as_slice)));
        return Err(Error::Ambiguous(format!(
            "several ids start with \"{start}\" ({list}); give more of one"
        )));
    }
    Ok(ids.pop_first())
}

pub(super) fn list<'a>(containers: impl ExactSizeIterator<Item = &'a [u8]>) -> String {
    let more = containers.len().saturating_sub(MAX_LISTED);
    let name = |id: &[u8]| if id.is_empty() { OUTSIDE.to_owned() } else { escape(id) };
    let mut names = Vec::from_iter(containers.take(MAX_LISTED).map(name));
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}
