//! The `story` query: the causes and the effects of one subject, as a single story.
//!
//! This module runs the two traversals. The `attribution` or the `story` module then picks the nodes to show.

use std::collections::BTreeSet;

use super::answer::Answer;
use super::budget::BudgetMeter;
use super::params::{TraceQuery, View};
use super::tracer::{Scope, Tracer};
use crate::store::{EdgeIter, EdgeSides, Reader};
use crate::{Direction, Graph, Kind, NodeId, Result, Span, Time};

/// The default number of nodes that a story traverses in each direction. It is low so that an alert is
/// answered quickly. A traversal that hits it is repeated with fewer edges for each node.
pub const STORY_MAX_NODES: usize = 5000;
/// How long before and after the time of interest a long-lived subject's flows count.
const MARGIN_NS: u64 = 300 * 1_000_000_000;

/// Returns the story of `query.target`, in which `query.time` is the time of interest. The `preferred`
/// nodes are shown if the traversals meet them.
pub fn story(graph: &Graph, query: &TraceQuery, preferred: &[NodeId]) -> Result<Answer> {
    story_with_extra_roots(graph, query, &[], preferred)
}

/// Works like [`story`], and also starts from `extra_roots`. Those are the nodes that stand for the
/// same target in other kinds of source.
pub fn story_with_extra_roots(
    graph: &Graph,
    query: &TraceQuery,
    extra_roots: &[NodeId],
    preferred: &[NodeId],
) -> Result<Answer> {
    let query = &TraceQuery { view: View::Story, ..query.clone() };
    let reader = graph.reader()?;
    let meter = BudgetMeter::start(&query.budget);
    let mut tracer = Tracer::new(&reader, query, &meter)?;
    let mut start = tracer.resolve_start(Direction::Back, &query.target, query.time)?;
    let mut subjects = start.roots.subjects();
    for &root in extra_roots {
        if !start.roots.nodes.contains(&root) {
            start.roots.nodes.push(root);
            subjects.insert(root);
        }
    }
    tracer.add_targets(extra_roots);
    tracer.has_several_subjects = subjects.len() > 1;

    let Span { start: since, end: until } = match query.time {
        Some(time) => span_of_interest(&reader, &subjects, time)?,
        None => Span::ALWAYS,
    };
    if until != Time::MAX {
        tracer.notes.push(format!("causes are followed up to {until}"));
    }
    if since != Time::MIN {
        tracer.notes.push(format!("effects are followed from {since}"));
    }
    let mut subgraphs = Vec::new();
    for (direction, bound) in [(Direction::Back, until), (Direction::Forward, since)] {
        start.direction = direction;
        start.bound = bound;
        subgraphs.push(tracer.traverse_for_answer(&start, &meter.with_memory_reset())?);
    }
    tracer.add_targets(preferred);
    let scope = Scope::Story { focus: query.time, effects_since: since };
    tracer.into_answer(subgraphs, &start.roots.nodes, scope)
}

/// Returns the span from whose start effects are followed, and up to whose end causes are.
///
/// A connection or process that began shortly before `time` is followed over all time. For an older
/// one, only the margin around `time` counts. A file's effects count from its last change. Each subject
/// can only widen the span.
fn span_of_interest(reader: &Reader<'_>, subjects: &BTreeSet<NodeId>, time: Time) -> Result<Span> {
    let margin = Span::instant(time).widened(MARGIN_NS);
    let mut span = margin;
    let ids: Vec<_> = subjects.iter().map(|subject| subject.object).collect();
    let objects = reader.locate(&ids, EdgeSides::One(Direction::Back))?;
    for (&subject, located) in subjects.iter().zip(objects) {
        let active_since = located.object.active_span(subject).start;
        if subject.object.kind() != Kind::File {
            if active_since >= margin.start {
                return Ok(Span::ALWAYS);
            }
            continue;
        }
        let history = Span::new(subject.version_start.min(margin.end), margin.end);
        // A later imported change must not hide the effects of the last recorded one.
        let recorded = reader.recorded_occurrences(&located.occurrences);
        for occurrences in [&located.occurrences, &recorded] {
            let mut changes = EdgeIter::new(
                reader,
                subject.object,
                occurrences,
                Direction::Back,
                Direction::Back,
                history,
            );
            let last_change = changes.next().transpose()?;
            let changed =
                last_change.map_or(margin.start, |edge| edge.span.start.min(margin.start));
            span.start = span.start.min(if changed <= active_since { Time::MIN } else { changed });
        }
    }
    Ok(span)
}
