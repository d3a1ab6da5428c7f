//! Shows an edge.

use super::answer::{Edge, Relation};
use super::coverage::Latest;
use crate::object::Object;
use crate::{Kind, NodeId, Span, Time};

/// The part of an edge's span that concerns the lives at its ends.
pub(super) fn span(edge: &crate::Edge, ends: [(&Object, NodeId); 2]) -> Span {
    ends.into_iter().filter(|_| !edge.crosses_hosts()).fold(edge.span, |span, (object, node)| {
        object.clip_edge_span(span).intersection(object.version_span(node)).unwrap_or(span)
    })
}

/// `ends` are the cause and the effect. An edge without an end is shown to last until `latest`.
pub(super) fn show(edge: &crate::Edge, ends: [(&Object, NodeId); 2], latest: Latest) -> Edge {
    let kinds = ends.map(|(_, node)| match node.object.kind() {
        Kind::Unit => Kind::Process,
        kind => kind,
    });
    let Span { start, end } = span(edge, ends);
    Edge {
        cause: ends[0].1,
        effect: ends[1].1,
        relation: match kinds {
            [Kind::User, _] => Relation::WasControlledBy,
            [Kind::Process, Kind::Process] => Relation::WasTriggeredBy,
            [Kind::Process, _] => Relation::WasGeneratedBy,
            [_, Kind::Process] => Relation::Used,
            _ => Relation::WasDerivedFrom,
        },
        op: edge.op,
        start,
        end: if end == Time::MAX { latest.of_edge(edge).max(start) } else { end },
        unverified: edge.is_unverified,
        inferred: edge.is_inferred,
        busy: edge.is_busy,
        imported: edge.is_imported,
        through: Vec::new(),
    }
}
