//! One object's edges in one direction, from all its slices, in order of time.
//!
//! A block is read only when its turn comes, so the first edges of a hub cost no more than any.

use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::block::HalfEdge;
use super::page::Spill;
use super::{Occurrence, Reader, SliceId};
use crate::{Direction, Edge, Layer, ObjectId, Op, Result, Span, Time};

/// At one rank, what holds edges is opened before any edge is given out. So doubles come out
/// together, and an edge that closes another is known before that one's turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    /// The flag is set unless the edge is imported. Of two equal edges, the recorded one comes out.
    Edge(Edge, bool),
    Spill((SliceId, u32), Spill),
    Place((SliceId, u32)),
}

pub(crate) struct EdgeIter<'a> {
    reader: &'a Reader<'a>,
    object: ObjectId,
    direction: Direction,
    /// Going back the latest end comes first, and going forward the earliest start.
    order: Direction,
    wanted: Span,
    queue: BinaryHeap<(u64, Item)>,
    /// The flows that are closed, and whether a recording has closed them. An import cannot close a recorded edge.
    closed: HashMap<(Time, ObjectId, Op, Layer), bool>,
    last: Option<Edge>,
    halves: Vec<HalfEdge>,
}

impl<'a> EdgeIter<'a> {
    /// Those that overlap `wanted`, to which their times are cut for the order.
    pub fn new(
        reader: &'a Reader<'a>,
        (object, places): (ObjectId, &[Occurrence]),
        (direction, order): (Direction, Direction),
        wanted: Span,
    ) -> Self {
        let mut edges = Self {
            reader,
            object,
            direction,
            order,
            wanted,
            queue: BinaryHeap::new(),
            closed: HashMap::default(),
            last: None,
            halves: Vec::new(),
        };
        for place in places {
            if let Some(span) = place.edge_span(reader.slice(place.slice), direction) {
                edges.push(span, Item::Place((place.slice, place.ordinal)));
            }
        }
        edges
    }

    /// Adds some of the object's edges that have been read before.
    pub fn with_edges(mut self, edges: impl Iterator<Item = Edge>) -> Self {
        for edge in edges {
            self.push(
                edge.span,
                Item::Edge(Edge { is_imported: false, ..edge }, !edge.is_imported),
            );
        }
        self
    }

    fn push(&mut self, span: Span, item: Item) {
        if let Some(span) = span.intersection(self.wanted) {
            self.queue.push((self.order.orient(!span.start.0, span.end.0).0, item));
        }
    }

    fn next_edge(&mut self) -> Result<Option<Edge>> {
        while let Some((_, item)) = self.queue.pop() {
            let (slice, mut halves) = match item {
                Item::Edge(edge, is_recorded) => {
                    let is_closed = edge.span.end == Time::MAX
                        && self
                            .closed
                            .get(&self.flow(&edge))
                            .is_some_and(|&by_recording| by_recording || !is_recorded);
                    if !is_closed && self.last.replace(edge) != Some(edge) {
                        return Ok(Some(Edge { is_imported: !is_recorded, ..edge }));
                    }
                    continue;
                }
                Item::Spill(at, spill) => {
                    self.reader.spilled_halves(at, spill, |half| self.halves.push(half))?;
                    (at.0, std::mem::take(&mut self.halves))
                }
                Item::Place(at) => {
                    let visit = |half| self.halves.push(half);
                    for spill in self.reader.halves(at, self.direction, visit)? {
                        self.push(spill.span, Item::Spill(at, spill));
                    }
                    (at.0, std::mem::take(&mut self.halves))
                }
            };
            halves.retain(|half| half.lookup_span().intersection(self.wanted).is_some());
            self.reader.prefetch(halves.iter().map(|half| (slice, half.peer)))?;
            self.queue.reserve(halves.len());
            let is_recorded = !self.reader.is_imported(slice);
            for half in halves.drain(..) {
                let edge = half.to_edge(
                    self.object,
                    self.reader.object_id(slice, half.peer)?,
                    self.direction,
                );
                if edge.closes {
                    *self.closed.entry(self.flow(&edge)).or_default() |= is_recorded;
                }
                self.push(edge.span, Item::Edge(Edge { closes: false, ..edge }, is_recorded));
            }
            self.halves = halves;
        }
        Ok(None)
    }

    fn flow(&self, edge: &Edge) -> (Time, ObjectId, Op, Layer) {
        (edge.span.start, edge.near_and_far(self.direction).1, edge.op, edge.layer)
    }
}

impl Iterator for EdgeIter<'_> {
    type Item = Result<Edge>;

    fn next(&mut self) -> Option<Result<Edge>> {
        self.next_edge().transpose()
    }
}
