//! One object's edges in one direction, from all its slices, in order of time.
//!
//! A block is read only when its turn comes, so the first edges of a hub cost no more than any.

use std::collections::BinaryHeap;

use foldhash::HashSet;

use super::block::Half;
use super::page::Spill;
use super::{Place, Reader, SliceId};
use crate::{Direction, Edge, Layer, ObjectId, Op, Result, Span, Time};

/// At one rank, what holds edges is opened before any edge is given out. So doubles come out
/// together, and an edge that closes another is known before that one's turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    Edge(Edge),
    Spill((SliceId, u32), Spill),
    Place((SliceId, u32)),
}

pub(crate) struct Edges<'a> {
    reader: &'a Reader<'a>,
    object: ObjectId,
    direction: Direction,
    /// Going back the latest end comes first, and going forward the earliest start.
    order: Direction,
    wanted: Span,
    queue: BinaryHeap<(u64, Item)>,
    closed: HashSet<(Time, ObjectId, Op, Layer)>,
    last: Option<Edge>,
    halves: Vec<Half>,
}

impl<'a> Edges<'a> {
    /// Those that overlap `wanted`, to which their times are cut for the order.
    pub fn new(
        reader: &'a Reader<'a>,
        (object, places): (ObjectId, &[Place]),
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
            closed: HashSet::default(),
            last: None,
            halves: Vec::new(),
        };
        for place in places {
            if let Some(span) = place.span(reader.slice(place.slice), direction) {
                edges.push(span, Item::Place((place.slice, place.ordinal)));
            }
        }
        edges
    }

    /// Adds some of the object's edges that have been read before.
    pub fn with(mut self, edges: impl Iterator<Item = Edge>) -> Self {
        edges.for_each(|edge| self.push(edge.span, Item::Edge(edge)));
        self
    }

    fn push(&mut self, span: Span, item: Item) {
        if let Some(span) = span.overlap(self.wanted) {
            self.queue.push((self.order.order(!span.start.0, span.end.0).0, item));
        }
    }

    fn next_edge(&mut self) -> Result<Option<Edge>> {
        while let Some((_, item)) = self.queue.pop() {
            let (slice, mut halves) = match item {
                Item::Edge(edge) => {
                    let is_closed =
                        edge.span.end == Time::MAX && self.closed.contains(&self.flow(&edge));
                    if !is_closed && self.last.replace(edge) != Some(edge) {
                        return Ok(Some(edge));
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
            halves.retain(|half| half.concern().overlap(self.wanted).is_some());
            self.reader.prefetch(halves.iter().map(|half| (slice, half.peer)))?;
            self.queue.reserve(halves.len());
            for half in halves.drain(..) {
                let edge =
                    half.edge(self.object, self.reader.id(slice, half.peer)?, self.direction);
                self.closed.extend(edge.closes.then(|| self.flow(&edge)));
                self.push(edge.span, Item::Edge(Edge { closes: false, ..edge }));
            }
            self.halves = halves;
        }
        Ok(None)
    }

    fn flow(&self, edge: &Edge) -> (Time, ObjectId, Op, Layer) {
        (edge.span.start, edge.ends(self.direction).1, edge.op, edge.layer)
    }
}

impl Iterator for Edges<'_> {
    type Item = Result<Edge>;

    fn next(&mut self) -> Option<Result<Edge>> {
        self.next_edge().transpose()
    }
}
