//! Narrows a story to one direction, for `back` and `forward`: to what has a causal path to its subjects,
//! or from them.

use foldhash::HashMap;

use super::evidence::Evidence;
use super::outline::Outline;
use super::selection::Selection;
use crate::{Direction, Edge, NodeId, Op, Result, Span, Time};

/// The direction of a trace, and the time by which its paths end or from which they start.
#[derive(Clone, Copy)]
pub(in crate::query) struct Heading {
    pub direction: Direction,
    pub bound: Time,
}

/// An edge with its cause and its effect.
type Flow = (Edge, NodeId, NodeId);

/// How a node is reached: by when a path back must get to it or from when one forward can leave it, and
/// by which flow.
#[derive(Clone, Copy)]
struct Arrival {
    time: Time,
    via: Option<usize>,
}

impl Heading {
    /// Returns the time at the far end of an edge, if a path that is at its near end at `time` can take it.
    fn cross(self, edge: &Edge, time: Time) -> Option<Time> {
        // The two ends of a connection between hosts go by different clocks.
        if edge.op == Op::Deliver {
            return Some(self.direction.first_instant(Span::ALWAYS));
        }
        match self.direction {
            Direction::Back => (edge.span.start <= time).then(|| time.min(edge.span.end)),
            Direction::Forward => (edge.span.end >= time).then(|| time.max(edge.span.start)),
        }
    }

    fn reach(self, flows: &[Flow], subjects: &[NodeId]) -> HashMap<NodeId, Arrival> {
        let start = Arrival { time: self.bound, via: None };
        let mut reached: HashMap<_, _> = subjects.iter().map(|&node| (node, start)).collect();
        let mut onward = HashMap::<_, Vec<_>>::default();
        for (index, &(_, cause, effect)) in flows.iter().enumerate() {
            let (near, far) = self.direction.orient(cause, effect);
            onward.entry(near).or_default().push((index, far));
        }
        let mut queue: std::collections::VecDeque<_> = subjects.iter().copied().collect();
        while let Some(near) = queue.pop_front() {
            for &(index, far) in onward.get(&near).into_iter().flatten() {
                let Some(time) = self.cross(&flows[index].0, reached[&near].time) else { continue };
                let arrival = reached.entry(far).or_insert_with(|| {
                    queue.push_back(far);
                    Arrival { time, via: Some(index) }
                });
                let is_better = match self.direction {
                    Direction::Back => time > arrival.time,
                    Direction::Forward => time < arrival.time,
                };
                if is_better {
                    arrival.time = time;
                    if flows[index].0.op != Op::Deliver && arrival.via.is_some() {
                        arrival.via = Some(index);
                    }
                    queue.push_back(far);
                }
            }
        }
        reached
    }

    /// Returns, for each flow, whether it lies on a causal path to or from a subject.
    fn on_paths(self, flows: &[Flow], subjects: &[NodeId]) -> Vec<bool> {
        let reached = self.reach(flows, subjects);
        let is_on_path = |&(edge, cause, effect): &Flow| {
            let (near, _) = self.direction.orient(cause, effect);
            reached.get(&near).is_some_and(|arrival| self.cross(&edge, arrival.time).is_some())
        };
        flows.iter().map(is_on_path).collect()
    }

    /// Returns the part of an outline that lies in this direction.
    pub(super) fn narrow(
        self,
        evidence: &Evidence<'_>,
        outline: &Outline,
        subjects: &[NodeId],
    ) -> Result<Outline> {
        let mut flows = Vec::new();
        for entry in &outline.entries {
            let (cause, effect) = evidence.ends(&entry.edge)?;
            flows.push((entry.edge, cause, effect));
        }
        Ok(outline.filtered(&self.on_paths(&flows, subjects)))
    }

    /// Drops the nodes whose causal path did not fit into the selection.
    pub(super) fn prune(self, selection: &mut Selection, subjects: &[NodeId]) {
        let flows = shown_flows(selection);
        let reached = self.reach(&flows, subjects);
        let mut is_on_path = self.on_paths(&flows, subjects).into_iter();
        selection.edges.retain(|_| is_on_path.next() == Some(true));
        let count = selection.nodes.len();
        selection.nodes.retain(|node| reached.contains_key(node));
        selection.omitted += count - selection.nodes.len();
    }

    /// Returns, for each node, the index of the last edge of a causal path between a subject and it.
    pub(super) fn last_edges(
        self,
        selection: &Selection,
        subjects: &[NodeId],
    ) -> HashMap<NodeId, Option<usize>> {
        let reached = self.reach(&shown_flows(selection), subjects);
        reached.into_iter().map(|(node, arrival)| (node, arrival.via)).collect()
    }
}

fn shown_flows(selection: &Selection) -> Vec<Flow> {
    selection.edges.iter().map(|shown| (shown.edge, shown.cause, shown.effect)).collect()
}
