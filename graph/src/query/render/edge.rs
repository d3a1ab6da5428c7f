//! Renders a stored edge, which joins two objects, as an answer's edge between two of their versions.

use super::node::NodeRef;
use crate::query::answer::{Edge, Relation};
use crate::store::Manifest;
use crate::{Kind, Span, Time};

/// The last times that the store knows of, until which an edge without an end is shown to last.
/// Recordings have their own time, so that an import cannot make a recorded edge last longer.
#[derive(Clone, Copy)]
pub(in crate::query) struct LatestTimes {
    of_recordings: Time,
    of_all_sources: Time,
}

impl LatestTimes {
    pub fn from_manifest(manifest: &Manifest) -> Self {
        let mut of_recordings = None;
        let mut of_all_sources = None;
        for source in manifest.sources.values() {
            of_all_sources = of_all_sources.max(Some(source.span.end));
            if !source.is_import() {
                of_recordings = of_recordings.max(Some(source.span.end));
            }
        }
        let of_all_sources = of_all_sources.unwrap_or(Time::MAX);
        Self { of_recordings: of_recordings.unwrap_or(of_all_sources), of_all_sources }
    }

    fn for_edge(self, edge: &crate::Edge) -> Time {
        if edge.is_imported { self.of_all_sources } else { self.of_recordings }
    }
}

/// Returns the part of an edge's span that concerns these two versions of its ends. An edge between
/// hosts keeps its whole span, since its ends go by different clocks.
pub(in crate::query) fn edge_span_between(
    edge: &crate::Edge,
    cause: NodeRef<'_>,
    effect: NodeRef<'_>,
) -> Span {
    if edge.crosses_hosts() {
        return edge.span;
    }
    let mut span = edge.span;
    for NodeRef { object, id } in [cause, effect] {
        span = object.clip_edge_span(span).intersection(object.version_span(id)).unwrap_or(span);
    }
    span
}

pub(in crate::query) fn render_edge(
    edge: &crate::Edge,
    cause: NodeRef<'_>,
    effect: NodeRef<'_>,
    latest: LatestTimes,
) -> Edge {
    let Span { start, end } = edge_span_between(edge, cause, effect);
    Edge {
        cause: cause.id,
        effect: effect.id,
        relation: relation(cause.id.object.kind(), effect.id.object.kind()),
        op: edge.op,
        start,
        end: if end == Time::MAX { latest.for_edge(edge).max(start) } else { end },
        unverified: edge.is_unverified,
        inferred: edge.is_inferred,
        busy: edge.is_busy,
        imported: edge.is_imported,
        through: Vec::new(),
    }
}

fn relation(cause: Kind, effect: Kind) -> Relation {
    match (cause, effect) {
        (Kind::User, _) => Relation::WasControlledBy,
        (Kind::Process | Kind::Unit, Kind::Process | Kind::Unit) => Relation::WasTriggeredBy,
        (Kind::Process | Kind::Unit, _) => Relation::WasGeneratedBy,
        (_, Kind::Process | Kind::Unit) => Relation::Used,
        _ => Relation::WasDerivedFrom,
    }
}
