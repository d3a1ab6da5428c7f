//! `story`: what led to a node and what came of it, as one story.

use std::collections::BTreeSet;

use super::answer::Answer;
use super::budget::Meter;
use super::tracer::Tracer;
use super::{TraceQuery, View};
use crate::store::{EdgeIter, EdgeSides, Reader};
use crate::{Direction, Graph, Kind, NodeId, Result, Span, Time};

/// In each direction. An alert is answered in a moment, and a trace with more is taken up again thinly.
pub const STORY_MAX_NODES: usize = 5000;
const MARGIN_NS: u64 = 300 * 1_000_000_000;

/// `question.time` is that of what is asked about. `also` are shown if the trace meets them.
pub fn story(graph: &Graph, question: &TraceQuery, also: &[NodeId]) -> Result<Answer> {
    story_with_extra_roots(graph, question, &[], also)
}

/// `more_roots` are what the target is in other kinds of source. The story tells of them too.
pub fn story_with_extra_roots(
    graph: &Graph,
    question: &TraceQuery,
    more_roots: &[NodeId],
    also: &[NodeId],
) -> Result<Answer> {
    let question = &TraceQuery { view: View::Story, ..question.clone() };
    let (reader, meter) = (graph.reader()?, Meter::start(&question.budget));
    let mut tracer = Tracer::new(&reader, question, &meter)?;
    let mut start = tracer.start(Direction::Back, &question.target, question.time)?;
    let mut subjects = start.roots.subjects();
    for &root in more_roots {
        if !start.roots.nodes.contains(&root) {
            start.roots.nodes.push(root);
            subjects.insert(root);
        }
    }
    tracer.prefer(more_roots);
    let times = question.time.map(|time| times(&reader, &subjects, time)).transpose()?;
    let Span { start: since, end: until } = times.unwrap_or(Span::ALWAYS);
    tracer.notes.extend((until != Time::MAX).then(|| format!("causes are followed up to {until}")));
    tracer.notes.extend((since != Time::MIN).then(|| format!("effects are followed from {since}")));
    let mut sides = Vec::new();
    for (direction, bound) in [(Direction::Back, until), (Direction::Forward, since)] {
        (start.direction, start.bound) = (direction, bound);
        sides.push(tracer.walk_all(&start, &meter.afresh())?);
    }
    tracer.prefer(also);
    tracer.answer(sides, &start.roots.nodes, question.time)
}

/// A connection or a new process is taken whole. Of what has been there longer, only the time around
/// counts, but a file's effects do since its last change. Each subject can only widen the span.
fn times(reader: &Reader<'_>, subjects: &BTreeSet<NodeId>, time: Time) -> Result<Span> {
    let around = Span::instant(time).widened(MARGIN_NS);
    let mut span = around;
    let back = Direction::Back;
    let ids = Vec::from_iter(subjects.iter().map(|subject| subject.object));
    for (&root, found) in subjects.iter().zip(reader.locate(&ids, EdgeSides::One(back))?) {
        let start = found.object.active_span(root).start;
        if root.object.kind() != Kind::File {
            if start >= around.start {
                return Ok(Span::ALWAYS);
            }
            continue;
        }
        let before = Span::new(root.version_start.min(around.end), around.end);
        // A later imported change must not hide the effects of the last recorded one.
        for places in [&found.occurrences, &reader.recorded_occurrences(&found.occurrences)] {
            let last = EdgeIter::new(reader, root.object, places, back, back, before)
                .next()
                .transpose()?;
            let changed = last.map_or(around.start, |edge| edge.span.start.min(around.start));
            span.start = span.start.min(if changed <= start { Time::MIN } else { changed });
        }
    }
    Ok(span)
}
