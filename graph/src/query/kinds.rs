//! Kinds of source. Where a host has several, an answer uses each and says which is which.

use std::collections::BTreeSet;
use std::fmt;

use foldhash::HashMap;

use super::answer::Node;
use crate::object::Object;
use crate::store::{EdgeSides, Manifest, Reader, SliceId};
use crate::{NodeId, Result, Source, SourceId};

pub(super) const IMPORTED: &str = "imported";

/// Recordings sort before imports, and Backtrail's own recorder before other sensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SourceKind<'a> {
    pub is_import: bool,
    /// It is `None` for Backtrail's own recorder.
    external_sensor: Option<&'a str>,
}

impl<'a> SourceKind<'a> {
    pub fn of(source: &'a Source) -> Self {
        let external_sensor = Some(&*source.id.sensor).filter(|&name| name != SourceId::RECORDER);
        Self { is_import: source.is_import(), external_sensor }
    }

    pub(super) fn is_external(self) -> bool {
        self.external_sensor.is_some()
    }

    /// A slice that belongs to no source counts as recorded.
    pub(super) fn of_slice(reader: &'a Reader<'_>, slice: SliceId) -> Self {
        let source = reader.manifest.sources.get(&reader.slice(slice).source);
        source.map_or(Self { is_import: false, external_sensor: None }, |source| Self::of(source))
    }
}

impl fmt::Display for SourceKind<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = if self.is_import { IMPORTED } else { "recorded" };
        write!(f, "{origin}:{}", self.external_sensor.unwrap_or(SourceId::RECORDER))
    }
}

/// The sources that a lookup uses.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Among<'a> {
    #[default]
    All,
    Recordings,
    Imports,
    Kind(SourceKind<'a>),
}

impl Among<'_> {
    pub fn has_slice(self, reader: &Reader<'_>, slice: SliceId) -> bool {
        match self {
            Self::All => true,
            Self::Recordings => !reader.is_imported(slice),
            Self::Imports => reader.is_imported(slice),
            Self::Kind(kind) => SourceKind::of_slice(reader, slice) == kind,
        }
    }

    /// Returns `None` if both recordings and imports are used.
    fn is_import(self) -> Option<bool> {
        match self {
            Self::All => None,
            Self::Recordings => Some(false),
            Self::Imports => Some(true),
            Self::Kind(kind) => Some(kind.is_import),
        }
    }

    pub fn has_recordings(self) -> bool {
        self.is_import() != Some(true)
    }

    pub fn has_imports(self) -> bool {
        self.is_import() != Some(false)
    }

    /// The views that these sources have of an object that is in one of their slices.
    pub fn views(self, object: &Object) -> impl Iterator<Item = &Object> {
        let imported = object.imported_view();
        let own = Some(object).filter(|_| imported.is_none() || self.has_recordings());
        own.into_iter().chain(imported.filter(|_| self.has_imports()))
    }
}

fn hosts_with_several_kinds(manifest: &Manifest) -> BTreeSet<&str> {
    let mut hosts = BTreeSet::new();
    let mut kinds = manifest.sources.values().map(|source| SourceKind::of(source));
    if kinds.next().is_none_or(|first| kinds.all(|kind| kind == first)) {
        return hosts;
    }
    let mut first_kinds = HashMap::default();
    for source in manifest.sources.values() {
        let kind = SourceKind::of(source);
        if *first_kinds.entry(source.host()).or_insert(kind) != kind {
            hosts.insert(source.host());
        }
    }
    hosts
}

/// Fills in `sources` for the nodes whose host has several kinds of source. `shown` is in the order of `nodes`.
pub(super) fn label(
    reader: &Reader<'_>,
    nodes: &[(&Object, NodeId)],
    shown: &mut [Node],
) -> Result<()> {
    let hosts = hosts_with_several_kinds(&reader.manifest);
    if hosts.is_empty() {
        return Ok(());
    }
    let needs_label = |object: &Object| object.host().is_none_or(|host| hosts.contains(host));
    let mut ids = Vec::from_iter(nodes.iter().filter(|it| needs_label(it.0)).map(|it| it.0.id));
    ids.sort_unstable();
    ids.dedup();
    let places = reader.occurrences(&ids, EdgeSides::Both)?;
    for (&(object, id), node) in nodes.iter().zip(shown) {
        let Ok(index) = ids.binary_search(&object.id) else { continue };
        let slices = places[index].iter().map(|place| reader.slice(place.slice));
        let life = object.version_span(id);
        let is_during_life = |slice: &&crate::store::Slice| slice.span.intersection(life).is_some();
        let has_any_during_life = slices.clone().any(|slice| is_during_life(&slice));
        let slices = slices.filter(|slice| !has_any_during_life || is_during_life(slice));
        let kinds = BTreeSet::from_iter(slices.map(|slice| SourceKind::of_slice(reader, slice.id)));
        node.attributes.sources = kinds.iter().map(ToString::to_string).collect();
    }
    Ok(())
}

/// An answer marks imported edges only if it says where some of its nodes come from.
pub(super) fn unmark_if_unlabelled<'a>(
    mut nodes: impl Iterator<Item = &'a Node>,
    edges: &mut [super::answer::Edge],
) {
    if nodes.all(|node| node.attributes.sources.is_empty()) {
        edges.iter_mut().for_each(|edge| edge.imported = false);
    }
}
