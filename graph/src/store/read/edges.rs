//! Iterates over one object's edges in one direction, from all its slices, in order of time.
//!
//! It is a lazy merge: a block is read only when its turn comes, so the first edges of a hub cost no more
//! than those of any other object.
//!
//! A *slice* is an immutable batch, in which an object has an *ordinal*, or number. Its edges there
//! are in its *page*, or have *spilled* into blocks of their own. An edge *closes* one that was
//! stored before its flow had ended.

use std::collections::BinaryHeap;

use foldhash::HashMap;

use super::reader::Reader;
use crate::store::format::block::HalfEdge;
use crate::store::format::page::Spill;
use crate::store::{Occurrence, SliceId};
use crate::{Direction, Edge, Layer, ObjectId, Op, Result, Span, Time};

/// An edge, or a block of edges that has not been read yet.
///
/// Among items of one priority, the later variants leave the queue first, so all blocks are read before
/// any edge is returned. Duplicates then come out together, and an edge that closes another is known
/// before that one's turn.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Item {
    /// `edge.is_imported` is cleared, so that of two equal edges the recorded one comes out.
    Edge {
        edge: Edge,
        is_recorded: bool,
    },
    Spill {
        slice: SliceId,
        ordinal: u32,
        spill: Spill,
    },
    Page {
        slice: SliceId,
        ordinal: u32,
    },
}

/// The fields that an edge without an end shares with the edge that closes it.
#[derive(PartialEq, Eq, Hash)]
struct FlowKey {
    start: Time,
    peer: ObjectId,
    op: Op,
    layer: Layer,
}

pub(crate) struct EdgeIter<'a> {
    reader: &'a Reader<'a>,
    object: ObjectId,
    direction: Direction,
    order: Direction,
    wanted: Span,
    /// The items by priority, of which the highest comes out first.
    queue: BinaryHeap<(u64, Item)>,
    /// The flows that are closed, and whether a recording has closed each. An import cannot close a recorded edge.
    closed_flows: HashMap<FlowKey, bool>,
    /// The edge that was returned last, by which duplicates are recognised.
    last_edge: Option<Edge>,
    /// The edges of the block that was just read. The buffer is kept for the next block.
    block: Vec<HalfEdge>,
}

impl<'a> EdgeIter<'a> {
    /// Iterates over the edges that lead on from `object` in `direction` and overlap `wanted`.
    ///
    /// With the `order` `Back` the latest end comes first, and with `Forward` the earliest start. For that
    /// comparison, times are clipped to `wanted`.
    pub fn new(
        reader: &'a Reader<'a>,
        object: ObjectId,
        occurrences: &[Occurrence],
        direction: Direction,
        order: Direction,
        wanted: Span,
    ) -> Self {
        let mut edges = Self {
            reader,
            object,
            direction,
            order,
            wanted,
            queue: BinaryHeap::new(),
            closed_flows: HashMap::default(),
            last_edge: None,
            block: Vec::new(),
        };
        for occurrence in occurrences {
            let Occurrence { slice, ordinal, .. } = *occurrence;
            if let Some(span) = occurrence.edge_span(reader.slice(slice).span, direction) {
                edges.enqueue(span, Item::Page { slice, ordinal });
            }
        }
        edges
    }

    /// Adds some of the object's edges that have been read before.
    pub fn with_edges(mut self, edges: impl Iterator<Item = Edge>) -> Self {
        for edge in edges {
            let is_recorded = !edge.is_imported;
            let edge = Edge { is_imported: false, ..edge };
            self.enqueue(edge.span, Item::Edge { edge, is_recorded });
        }
        self
    }

    /// Queues an item if its span overlaps the wanted one.
    fn enqueue(&mut self, span: Span, item: Item) {
        if let Some(span) = span.intersection(self.wanted) {
            let priority = match self.order {
                Direction::Back => span.end.0,
                Direction::Forward => u64::MAX - span.start.0,
            };
            self.queue.push((priority, item));
        }
    }

    fn next_edge(&mut self) -> Result<Option<Edge>> {
        let reader = self.reader;
        while let Some((_, item)) = self.queue.pop() {
            match item {
                Item::Edge { edge, is_recorded } => {
                    if !self.is_closed(&edge, is_recorded)
                        && self.last_edge.replace(edge) != Some(edge)
                    {
                        return Ok(Some(Edge { is_imported: !is_recorded, ..edge }));
                    }
                }
                Item::Spill { slice, ordinal, spill } => {
                    reader.for_each_spilled_edge(slice, ordinal, spill, |edge| {
                        self.block.push(edge)
                    })?;
                    self.enqueue_block(slice)?;
                }
                Item::Page { slice, ordinal } => {
                    let collect = |edge| self.block.push(edge);
                    for spill in
                        reader.for_each_inline_edge(slice, ordinal, self.direction, collect)?
                    {
                        self.enqueue(spill.span, Item::Spill { slice, ordinal, spill });
                    }
                    self.enqueue_block(slice)?;
                }
            }
        }
        Ok(None)
    }

    /// Moves the edges in `self.block` into the queue, and notes the flows that they close.
    fn enqueue_block(&mut self, slice: SliceId) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        block.retain(|half_edge| half_edge.lookup_span().intersection(self.wanted).is_some());
        self.reader.prefetch(block.iter().map(|half_edge| (slice, half_edge.peer)))?;
        self.queue.reserve(block.len());
        let is_recorded = !self.reader.is_imported(slice);
        for half_edge in block.drain(..) {
            let peer = self.reader.object_id(slice, half_edge.peer)?;
            let edge = half_edge.to_edge(self.object, peer, self.direction);
            if edge.closes {
                *self.closed_flows.entry(self.flow_key(&edge)).or_default() |= is_recorded;
            }
            self.enqueue(
                edge.span,
                Item::Edge { edge: Edge { closes: false, ..edge }, is_recorded },
            );
        }
        self.block = block;
        Ok(())
    }

    /// Whether the edge has no end, and a closing edge has taken its place.
    fn is_closed(&self, edge: &Edge, is_recorded: bool) -> bool {
        edge.span.end == Time::MAX
            && self
                .closed_flows
                .get(&self.flow_key(edge))
                .is_some_and(|&by_recording| by_recording || !is_recorded)
    }

    fn flow_key(&self, edge: &Edge) -> FlowKey {
        let (_, peer) = edge.near_and_far(self.direction);
        FlowKey { start: edge.span.start, peer, op: edge.op, layer: edge.layer }
    }
}

impl Iterator for EdgeIter<'_> {
    type Item = Result<Edge>;

    fn next(&mut self) -> Option<Result<Edge>> {
        self.next_edge().transpose()
    }
}
