//! Where a target is looked for: `--host` and `--container`.

use std::collections::BTreeSet;
use std::ops::ControlFlow::Continue;

use super::kinds::Among;
use crate::object::Object;
use crate::store::terms::Index;
use crate::store::{Reader, SliceId};
use crate::text::escape;
use crate::{Error, Kind, Result};

/// Stands for what is in no container.
const OUTSIDE: &str = "host";
const MAX_LISTED: usize = 10;

#[derive(Default)]
pub(super) struct Site<'a> {
    pub host: Option<&'a str>,
    /// A whole id, or empty for outside any.
    pub container: Option<Vec<u8>>,
    pub among: Among<'a>,
}

impl<'a> Site<'a> {
    pub fn new(
        reader: &Reader<'_>,
        host: Option<&'a str>,
        container: Option<&str>,
    ) -> Result<Self> {
        let hosts = || reader.manifest.sources.values().map(|source| source.host().as_bytes());
        if let Some(name) = host.filter(|name| !hosts().any(|known| known == name.as_bytes())) {
            let known = list(BTreeSet::from_iter(hosts()).into_iter());
            return Err(Error::NoMatch(format!(
                "no host is named {name:?}; the store has: {known}"
            )));
        }
        let whole = |start: &str| match start {
            OUTSIDE => Ok(Vec::new()),
            _ => whole_id(reader, start.as_bytes())?.ok_or_else(|| {
                Error::NoMatch(format!("no recorded container's id starts with {start:?}"))
            }),
        };
        Ok(Self { host, container: container.map(whole).transpose()?, among: Among::All })
    }

    pub fn among(&self, among: Among<'a>) -> Self {
        Self { host: self.host, container: self.container.clone(), among }
    }

    pub fn has_container(&self, container: &[u8]) -> bool {
        self.container.as_ref().is_none_or(|wanted| wanted == container)
    }

    fn has_host(&self, host: Option<&str>) -> bool {
        self.host.is_none() || host.is_none() || host == self.host
    }

    pub fn has_slice(&self, reader: &Reader<'_>, slice: SliceId) -> bool {
        self.has_host(reader.manifest.host_of(reader.slice(slice)))
            && self.among.has_slice(reader, slice)
    }

    /// Other objects than processes can be used from several containers.
    pub fn has(&self, object: &Object) -> bool {
        self.has_host(object.host())
            && (object.id.kind() != Kind::Process || self.has_container(container_of(object)))
    }
}

/// The last that a process was in, or empty.
pub(super) fn container_of(process: &Object) -> &[u8] {
    let last = process.contexts().rev().find_map(|context| context.container.as_deref());
    last.unwrap_or_default().as_bytes()
}

/// The id of the one container or pod that `start` is, or is the start of. Recorded ids come before imported ones.
pub(super) fn whole_id(reader: &Reader<'_>, start: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut recorded = BTreeSet::new();
    let mut imported = BTreeSet::new();
    reader.for_each_term(Index::Container, start, None, |id, slice| {
        let ids = if reader.is_imported(slice) { &mut imported } else { &mut recorded };
        ids.insert(id.to_vec());
        Continue(())
    })?;
    let mut ids = if recorded.is_empty() { imported } else { recorded };
    if ids.len() > 1 && !ids.contains(start) {
        let (start, list) = (escape(start), list(ids.iter().map(Vec::as_slice)));
        return Err(Error::Ambiguous(format!(
            "several ids start with \"{start}\" ({list}); give more of one"
        )));
    }
    Ok(ids.pop_first())
}

/// Of containers or hosts.
pub(super) fn list<'a>(ids: impl ExactSizeIterator<Item = &'a [u8]>) -> String {
    let more = ids.len().saturating_sub(MAX_LISTED);
    let name = |id: &[u8]| if id.is_empty() { OUTSIDE.to_owned() } else { escape(id) };
    let mut names = Vec::from_iter(ids.take(MAX_LISTED).map(name));
    names.extend((more > 0).then(|| format!("and {more} more")));
    names.join(", ")
}
