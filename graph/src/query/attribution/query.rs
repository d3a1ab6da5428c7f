//! What the tracer asks of attribution, and what it gets back.

use super::direction::Heading;
use crate::query::answer::{Attribution, Impact};
use crate::query::budget::Limit;
use crate::query::render::RenderedGraph;
use crate::query::traversal::Subgraph;
use crate::{NodeId, Span, Time};

pub(in crate::query) struct IncidentQuery<'a> {
    /// The target's matches, of which one becomes the clue.
    pub subjects: &'a [NodeId],
    /// Further nodes to show if the traversals have them.
    pub preferred: &'a [NodeId],
    /// The direction of `back` or `forward`. The `story` query has none.
    pub heading: Option<Heading>,
    /// The time that matters most.
    pub focus: Option<Time>,
    /// The time from which the `story` query follows effects.
    pub effects_since: Time,
    pub folds_to_open: &'a [String],
    /// The traversals from the subjects, whose other nodes go into folds.
    pub subgraphs: &'a [Subgraph],
    /// The host to assume for a node whose description was lost.
    pub fallback_host: &'a str,
}

pub(in crate::query) struct IncidentStory {
    pub graph: RenderedGraph,
    pub attribution: Option<Attribution>,
    pub impact: Option<Impact>,
    /// The limit of the query's budget that has cut the story short, if any.
    pub limit: Option<Limit>,
    /// For each shown node, its host and the time in which a gap there could hide a step.
    pub exposure: Vec<(String, Span)>,
}
