//! Resolves *units*, the pieces of a thread's work (such as one request) that a trace can follow
//! separately, and the markers by which a program reports how its units pass data to one another.
//!
//! A flow inside a unit is stored twice, in one layer for its process and in another for the unit. A
//! trace reads only the layer of its granularity, so markers cannot hide a flow of a process.
//! Checkpoints store these types by position, so their fields and variants must keep their order.
//!
//! A *marker* is a system call that a program makes for this purpose. `docs/units.md` lists them.

use std::collections::HashMap;

use backtrail_event::Mark;
use backtrail_graph::{Batch, Description, Edge, Kind, Layer, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

use super::Boot;

/// The most slots that are kept apart in one process.
const MAX_SLOTS: usize = 1 << 16;
/// The most slots that a fork copies to the child.
const MAX_INHERITED_SLOTS: usize = 256;

/// The subject of an event: a process, and the unit that its thread was in, if any.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Actor {
    pub process: ObjectId,
    pub unit: Option<ObjectId>,
}

/// Returns an edge that only traces of unit granularity see.
pub(super) fn unit_edge(cause: ObjectId, effect: ObjectId, op: Op, span: Span) -> Edge {
    Edge { layer: Layer::Units, ..Edge::new(cause, effect, op, span) }
}

impl Actor {
    /// Returns the actor's unit, or its process if it is outside any unit.
    pub fn node(self) -> ObjectId {
        self.unit.unwrap_or(self.process)
    }

    /// Returns the edges to store for a flow that has the actor's process at one end. Inside a unit,
    /// those are the process's edge, the same edge for the unit, and the unit's inheritance.
    pub fn edges(self, edge: Edge) -> impl Iterator<Item = Edge> {
        let to_unit = |end| if end == self.process { self.node() } else { end };
        let layer = if self.unit.is_some() { Layer::Processes } else { Layer::Both };
        let for_unit = Edge {
            cause: to_unit(edge.cause),
            effect: to_unit(edge.effect),
            layer: Layer::Units,
            ..edge
        };
        let unit_edges = self.inheritance(edge.span).map(|inheritance| [for_unit, inheritance]);
        std::iter::once(Edge { layer, ..edge }).chain(unit_edges.into_iter().flatten())
    }

    /// Returns the edge from the process to the actor's unit. Whenever a unit acts, it has all the
    /// data that its process took in outside any unit.
    pub fn inheritance(self, span: Span) -> Option<Edge> {
        self.unit.map(|unit| unit_edge(self.process, unit, Op::Unit, span))
    }
}

/// What a marker refers to: a memory address, or a name that a unit has given itself.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Slot {
    Address(u64),
    Name(u64),
}

/// The latest store to an address, or the latest use of a name.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct SlotWrite {
    /// The unit that wrote the slot, or the process if it was outside any unit.
    writer: ObjectId,
    time: Time,
}

/// The slots that one process's markers have written, for later markers to read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct UnitMemory {
    latest: HashMap<Slot, SlotWrite>,
    /// The node that stands for all slots that were merged for lack of room.
    overflow: Option<ObjectId>,
}

impl UnitMemory {
    pub fn memory_bytes(&self) -> usize {
        self.latest.len() * size_of::<(Slot, SlotWrite)>()
    }

    /// Applies a marker. If the marker brings data into the actor, this returns that edge for the
    /// caller to add. The edge is in the units' layer only.
    pub fn on_mark(
        &mut self,
        actor: Actor,
        mark: Mark,
        value: u64,
        time: Time,
        boot: &Boot,
        batch: &mut Batch,
    ) -> Option<Edge> {
        let now = Span::instant(time);
        let input = |cause, op| Some(unit_edge(cause, actor.node(), op, now));
        if let Some(edge) = actor.inheritance(now) {
            batch.add_edge(edge);
        }
        let slot = match mark {
            Mark::Store | Mark::Load => Slot::Address(value),
            _ => Slot::Name(value),
        };
        match (mark, self.latest.get(&slot)) {
            (Mark::Store | Mark::Name, _) => {
                if self.latest.len() >= MAX_SLOTS {
                    self.merge_slots(actor.process, time, boot, batch);
                }
                self.latest.insert(slot, SlotWrite { writer: actor.node(), time });
                None
            }
            // Each store is a new object, which becomes a node only when something loads it.
            (Mark::Load, Some(&SlotWrite { writer, time: stored_at })) => {
                let memory = writer.child(Kind::Memory, [value, stored_at.0]);
                let description = Description::Memory { address: Some(value) };
                batch.add_fact(memory, stored_at, boot.described(description));
                batch.add_edge(unit_edge(writer, memory, Op::Store, Span::instant(stored_at)));
                input(memory, Op::Load)
            }
            (Mark::Depend, Some(write)) => input(write.writer, Op::Depend),
            (Mark::Load | Mark::Depend, None) => input(self.overflow?, Op::Load),
            (Mark::Exec, _) => {
                batch.add_edge(unit_edge(actor.node(), actor.process, Op::Exec, now));
                None
            }
            (Mark::Enter | Mark::Leave, _) => None,
        }
    }

    /// Returns the slots that a child of `process` inherits.
    pub fn fork(&mut self, process: ObjectId, time: Time, boot: &Boot, batch: &mut Batch) -> Self {
        if self.latest.len() > MAX_INHERITED_SLOTS {
            self.merge_slots(process, time, boot, batch);
        }
        Self {
            // Collecting allocates for the entries only, where a clone would copy the capacity.
            latest: self.latest.iter().map(|(slot, write)| (*slot, *write)).collect(),
            overflow: self.overflow,
        }
    }

    /// Merges all slots into a new overflow node. That can add false flows, but loses no real one.
    fn merge_slots(&mut self, process: ObjectId, time: Time, boot: &Boot, batch: &mut Batch) {
        let overflow = process.child(Kind::Memory, [u64::MAX, time.0]);
        batch.add_fact(overflow, time, boot.described(Description::Memory { address: None }));
        let onwards = Span::new(time, Time::MAX);
        for (slot, write) in self.latest.drain() {
            let span = match slot {
                Slot::Address(_) => Span::instant(time),
                // A named unit may still be taking in data.
                Slot::Name(_) => onwards,
            };
            batch.add_edge(unit_edge(write.writer, overflow, Op::Store, span));
        }
        if let Some(previous) = self.overflow.replace(overflow) {
            batch.add_edge(unit_edge(previous, overflow, Op::Store, onwards));
        }
    }
}
