//! Units. A flow inside one is stored twice: for its process, and for the unit. A trace sees only
//! the layer of its granularity, so markers cannot hide a flow of a process.

use std::collections::HashMap;

use backtrail_event::Mark;
use backtrail_graph::{Batch, Description, Edge, Kind, Layer, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

use super::Boot;

/// How many addresses and unit names are told apart in one process, and in a copy for its child.
const MAX_SLOTS: usize = 1 << 16;
const MAX_INHERITED_SLOTS: usize = 256;

/// A process, and the unit that its thread was in.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Actor {
    pub process: ObjectId,
    pub unit: Option<ObjectId>,
}

pub(super) fn unit_edge(cause: ObjectId, effect: ObjectId, op: Op, span: Span) -> Edge {
    Edge { layer: Layer::Units, ..Edge::new(cause, effect, op, span) }
}

impl Actor {
    pub fn node(self) -> ObjectId {
        self.unit.unwrap_or(self.process)
    }

    /// What to store for an edge that has the process at one end.
    pub fn edges(self, edge: Edge) -> impl Iterator<Item = Edge> {
        let own = |end| if end == self.process { self.node() } else { end };
        let layer = if self.unit.is_some() { Layer::Processes } else { Layer::Both };
        let of_unit =
            Edge { cause: own(edge.cause), effect: own(edge.effect), layer: Layer::Units, ..edge };
        let extra = self.inheritance(edge.span).map(|inherited| [of_unit, inherited]);
        std::iter::once(Edge { layer, ..edge }).chain(extra.into_iter().flatten())
    }

    /// Whenever a unit acts, it has all that its process took in outside units.
    pub fn inheritance(self, span: Span) -> Option<Edge> {
        self.unit.map(|unit| unit_edge(self.process, unit, Op::Unit, span))
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Slot {
    Address(u64),
    Name(u64),
}

/// What one process's markers have left for later ones.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct UnitMemory {
    latest: HashMap<Slot, (ObjectId, Time)>,
    /// Stands for all places that there was no room to tell apart.
    overflow: Option<ObjectId>,
}

impl UnitMemory {
    pub fn memory_bytes(&self) -> usize {
        self.latest.len() * size_of::<(Slot, (ObjectId, Time))>()
    }

    /// Returns the edge of an input, which is between units only.
    pub fn on_mark(
        &mut self,
        actor: Actor,
        mark: Mark,
        value: u64,
        time: Time,
        origin: &Boot,
        out: &mut Batch,
    ) -> Option<Edge> {
        let now = Span::instant(time);
        let input = |cause, op| Some(unit_edge(cause, actor.node(), op, now));
        actor.inheritance(now).into_iter().for_each(|edge| out.add_edge(edge));
        let place = match mark {
            Mark::Store | Mark::Load => Slot::Address(value),
            _ => Slot::Name(value),
        };
        match (mark, self.latest.get(&place)) {
            (Mark::Store | Mark::Name, _) => {
                if self.latest.len() >= MAX_SLOTS {
                    self.merge_slots(actor.process, time, origin, out);
                }
                self.latest.insert(place, (actor.node(), time));
                None
            }
            // Each store is a new object. It becomes a node when something loads it.
            (Mark::Load, Some(&(storer, stored))) => {
                let memory = storer.child(Kind::Memory, [value, stored.0]);
                out.add_fact(
                    memory,
                    stored,
                    origin.described(Description::Memory { address: Some(value) }),
                );
                out.add_edge(unit_edge(storer, memory, Op::Store, Span::instant(stored)));
                input(memory, Op::Load)
            }
            (Mark::Depend, Some(&(named, _))) => input(named, Op::Depend),
            (Mark::Load | Mark::Depend, None) => input(self.overflow?, Op::Load),
            (Mark::Exec, _) => {
                out.add_edge(unit_edge(actor.node(), actor.process, Op::Exec, now));
                None
            }
            (Mark::Enter | Mark::Leave, _) => None,
        }
    }

    pub fn fork(&mut self, process: ObjectId, time: Time, origin: &Boot, out: &mut Batch) -> Self {
        if self.latest.len() > MAX_INHERITED_SLOTS {
            self.merge_slots(process, time, origin, out);
        }
        Self {
            latest: self.latest.iter().map(|(place, last)| (*place, *last)).collect(),
            overflow: self.overflow,
        }
    }

    /// Forgets which place holds what. That adds flows, and loses none.
    fn merge_slots(&mut self, process: ObjectId, time: Time, origin: &Boot, out: &mut Batch) {
        let rest = process.child(Kind::Memory, [u64::MAX, time.0]);
        out.add_fact(rest, time, origin.described(Description::Memory { address: None }));
        // A named unit may still be taking in data.
        let (now, onwards) = (Span::instant(time), Span::new(time, Time::MAX));
        let span = |place| if matches!(place, Slot::Name(_)) { onwards } else { now };
        let storers = self.latest.drain().map(|(place, (storer, _))| (storer, span(place)));
        for (storer, span) in storers.chain(self.overflow.replace(rest).map(|old| (old, onwards))) {
            out.add_edge(unit_edge(storer, rest, Op::Store, span));
        }
    }
}
