//! Finds the most direct causal path from a root to each node of a story.
//!
//! This is Dijkstra's algorithm, but its states are *arrivals* and not nodes. An arrival is a node together
//! with the path that led there and the time at which it did. A node can need several, since the cost of a
//! hop depends on how close in time it is to the hop before, and since a costlier arrival at a later time
//! can lead further.
//!
//! Times are mirrored for a forward traversal, so that all of this module reads as going back.
//!
//! A *flow* is an edge of the story's graph, and a *hop* is a step along one. A *pass-through* node
//! is a pipe or a fork that the story replaces by an edge.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use petgraph::graph::{EdgeIndex, NodeIndex};

use super::graph::{Flow, Hop, HostCrossing, Role, StoryGraph};
use crate::query::budget::BudgetMeter;
use crate::store::{EdgeIter, Reader};
use crate::{Direction, Kind, Op, Result, Span, Time};

/// The cost of each hop to a node that is not a pass-through.
const HOP_COST: f32 = 0.1;
/// The cost of each doubling of the number of the node's other flows that lie between two hops.
const INTERVENING_FLOWS_COST: f32 = 0.35;
/// The cost of each doubling of the seconds between two hops.
const WAIT_COST: f32 = 0.15;
/// The cost of a hop to a client that had its reply before the flow that is to be explained.
const SERVED_CLIENT_COST: f32 = 4.0;

/// How many of the flows before each notable act of a process are tried as that act's cause.
const MAX_RETRIED_FLOWS: usize = 256;
/// A server may reply first and act afterwards, so its last accept and receive never count as served.
const FLOWS_PER_REQUEST: usize = 2;
/// Once there are this many arrivals for each flow of the graph, no flow is tried a second time.
const MAX_ARRIVALS_PER_FLOW: usize = 8;

/// An index into [`Paths::arrivals`].
pub(super) type ArrivalId = usize;

/// A span in mirrored time, in which a flow is causal if it starts by the time of an arrival.
#[derive(Clone, Copy)]
pub(super) struct MirroredSpan {
    pub start: u64,
    pub end: u64,
}

impl MirroredSpan {
    pub fn new(span: Span, direction: Direction) -> Self {
        match direction {
            Direction::Back => Self { start: span.start.0, end: span.end.0 },
            Direction::Forward => Self { start: !span.end.0, end: !span.start.0 },
        }
    }
}

/// Converts nanoseconds to mirrored time. The conversion is its own inverse.
fn mirror(time: u64, direction: Direction) -> u64 {
    match direction {
        Direction::Back => time,
        // `!time` is `u64::MAX - time`, which reverses the order.
        Direction::Forward => !time,
    }
}

/// The end of one causal path from a root.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub node: NodeIndex,
    pub direction: Direction,
    /// The path's last hop. The arrival at a root has none.
    pub from: Option<Predecessor>,
    /// The mirrored time by which one of the node's flows must start to continue this path.
    pub time: u64,
    pub cost: f32,
    /// The longest time between two hops of the path.
    pub longest_wait_ns: u64,
    /// Whether the path goes through a client that had already been served.
    pub is_doubtful: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Predecessor {
    pub flow: EdgeIndex,
    /// The arrival at the flow's near end.
    pub arrival: ArrivalId,
}

/// The result of the search.
pub(super) struct Paths {
    pub arrivals: Vec<Arrival>,
    /// The cheapest arrival, indexed by direction and then by node.
    cheapest: [Vec<Option<ArrivalId>>; 2],
    /// The arrival with the latest mirrored time, indexed in the same way.
    latest: [Vec<Option<ArrivalId>>; 2],
}

#[derive(Clone, Copy)]
struct TimedHop {
    hop: Hop,
    span: MirroredSpan,
}

/// The hops that lead on from one node in one direction, and how far the search has got through them.
struct OnwardHops {
    /// The hops in the order of their starts.
    hops: Vec<TimedHop>,
    /// How many of the hops were causal for the node's latest arrival so far, and so have been tried.
    tried_count: usize,
    /// The indexes of the tried hops that outlast that arrival. A later arrival gets further through them.
    outlasting: Vec<usize>,
}

/// The lowest cost and the latest time with which the search has gone through one flow.
#[derive(Clone, Copy)]
struct BestUse {
    min_cost: f32,
    max_time: u64,
}

struct PathSearch<'a> {
    graph: &'a StoryGraph<'a>,
    reader: &'a Reader<'a>,
    focus: Option<Time>,
    paths: Paths,
    /// The arrivals that are still to be expanded, each with the bits of its cost.
    queue: BinaryHeap<Reverse<(u32, ArrivalId)>>,
    /// The best use of each flow, by the flow's index.
    best_uses: Vec<Option<BestUse>>,
    last_reply_cache: HashMap<NodeIndex, Time>,
}

/// Returns about how often 1 must be doubled to reach `count`. The result is 0 for a count of 0.
fn doublings(count: f32) -> f32 {
    (1.0 + count).log2()
}

impl Paths {
    /// Runs the search from all roots. A root's flows cost less the closer they are to `focus`, or without
    /// one, to the root's last flow.
    pub fn find(
        graph: &StoryGraph<'_>,
        reader: &Reader<'_>,
        focus: Option<Time>,
        meter: &BudgetMeter<'_>,
    ) -> Result<Self> {
        let no_arrivals = || std::array::from_fn(|_| vec![None; graph.inner.node_count()]);
        let mut search = PathSearch {
            graph,
            reader,
            focus,
            paths: Self { arrivals: Vec::new(), cheapest: no_arrivals(), latest: no_arrivals() },
            queue: BinaryHeap::new(),
            best_uses: vec![None; graph.inner.edge_count()],
            last_reply_cache: HashMap::default(),
        };
        for root in &graph.roots {
            search.push(Arrival {
                node: root.node,
                direction: root.direction,
                from: None,
                time: MirroredSpan::new(root.reach, root.direction).end,
                cost: 0.0,
                longest_wait_ns: 0,
                is_doubtful: false,
            });
        }
        let mut onward_hops = HashMap::default();
        while let Some(Reverse((_, id))) = search.queue.pop() {
            meter.check_cancelled()?;
            let Arrival { node, direction, .. } = search.paths.arrivals[id];
            let onward = onward_hops
                .entry((node, direction as u8))
                .or_insert_with(|| OnwardHops::new(graph, node, direction));
            search.expand(id, onward)?;
        }
        Ok(search.paths)
    }

    /// Returns the node's cheapest arrival in each direction that reaches it.
    pub fn cheapest(&self, node: NodeIndex) -> impl Iterator<Item = ArrivalId> {
        self.cheapest.iter().filter_map(move |by_node| by_node[node.index()])
    }

    /// Returns the arrival from which all the node's flows in that direction are causal.
    pub fn latest(&self, node: NodeIndex, direction: Direction) -> Option<ArrivalId> {
        self.latest[direction as usize][node.index()]
    }

    /// Returns the arrivals of a path, from `last` back to the root.
    pub fn path_to_root(&self, last: ArrivalId) -> impl Iterator<Item = (ArrivalId, &Arrival)> {
        let ids = std::iter::successors(Some(last), |&id| Some(self.arrivals[id].from?.arrival));
        ids.map(|id| (id, &self.arrivals[id]))
    }
}

impl OnwardHops {
    fn new(graph: &StoryGraph<'_>, node: NodeIndex, direction: Direction) -> Self {
        let timed = |hop: Hop| {
            // A flow between hosts is always causal, since its span may be by the other host's clock.
            let Flow { span, crossing, .. } = graph.inner[hop.flow];
            let span = if crossing.is_some() { Span::ALWAYS } else { span };
            TimedHop { hop, span: MirroredSpan::new(span, direction) }
        };
        let hops = graph.hops(node, direction).filter(|hop| graph[hop.far].role != Role::Routine);
        let mut hops: Vec<_> = hops.map(timed).collect();
        hops.sort_unstable_by_key(|timed| (timed.span.start, timed.hop.flow));
        Self { hops, tried_count: 0, outlasting: Vec::new() }
    }

    fn count_started_by(&self, time: u64) -> usize {
        self.hops.partition_point(|timed| timed.span.start <= time)
    }
}

impl PathSearch<'_> {
    fn push(&mut self, arrival: Arrival) {
        // The bits of a float that is not negative sort as the float does.
        self.queue.push(Reverse((arrival.cost.to_bits(), self.paths.arrivals.len())));
        self.paths.arrivals.push(arrival);
    }

    /// Tries the hops that lead on from an arrival. Trying every causal hop for every arrival would take
    /// quadratic time, so only those are tried that this arrival can improve on.
    fn expand(&mut self, id: ArrivalId, onward: &mut OnwardHops) -> Result<()> {
        let Paths { arrivals, cheapest, latest } = &mut self.paths;
        let Arrival { node, direction, from, time, .. } = arrivals[id];
        // Arrivals leave the queue in the order of their costs, so a node's first is its cheapest.
        cheapest[direction as usize][node.index()].get_or_insert(id);
        let latest = &mut latest[direction as usize][node.index()];
        let is_latest = latest.is_none_or(|other| arrivals[other].time < time);
        let may_retry = arrivals.len() < MAX_ARRIVALS_PER_FLOW * self.best_uses.len();
        let causal_count = onward.count_started_by(time);

        // A later arrival than any before makes more hops causal, and gets further through lasting ones.
        let mut to_try = Vec::new();
        if is_latest {
            *latest = Some(id);
            if may_retry {
                to_try.extend(&onward.outlasting);
            }
            to_try.extend(onward.tried_count..causal_count);
            let outlasts_arrival = |&index: &usize| onward.hops[index].span.end > time;
            onward.outlasting = to_try.iter().copied().filter(outlasts_arrival).collect();
            onward.tried_count = causal_count;
        }
        // An act of a process is notable unless its effect is one of many repeats. The flows just before
        // such an act may be cheaper from here than they were from any other arrival.
        let is_notable =
            |from: Predecessor| !self.graph[arrivals[from.arrival].node].class.is_repeated();
        if may_retry && self.graph[node].kind() == Kind::Process && from.is_some_and(is_notable) {
            to_try.extend(causal_count.saturating_sub(MAX_RETRIED_FLOWS)..causal_count);
        }

        // Hops are priced by their distance from this time.
        let last_start =
            causal_count.checked_sub(1).map_or(time, |last| onward.hops[last].span.start);
        let reference_time = match (from, self.focus) {
            (Some(_), _) => time,
            (None, Some(focus)) => mirror(focus.0, direction).min(last_start),
            (None, None) => last_start,
        };
        let closest = onward.count_started_by(reference_time).saturating_sub(1);
        for index in to_try {
            self.try_hop(id, onward.hops[index], reference_time, index.abs_diff(closest))?;
        }
        Ok(())
    }

    /// Queues an arrival at a hop's far end, unless the flow has been used at no higher cost and at no
    /// earlier time. `intervening_flows` is the number of flows between the hop and `reference_time`.
    fn try_hop(
        &mut self,
        near_id: ArrivalId,
        TimedHop { hop, span }: TimedHop,
        reference_time: u64,
        intervening_flows: usize,
    ) -> Result<()> {
        let near = self.paths.arrivals[near_id];
        let Flow { edge, direction, crossing, .. } = self.graph.inner[hop.flow];
        let is_back = direction == Direction::Back;
        // What started a process explains it, however many flows have come since.
        let is_origin = is_back && matches!(edge.op, Op::Fork | Op::Exec | Op::Login | Op::Unit);
        let wait_ns = reference_time.abs_diff(reference_time.clamp(span.start, span.end));
        let is_served_client = is_back
            && intervening_flows >= FLOWS_PER_REQUEST
            && self.is_client(hop.far)
            && (intervening_flows > MAX_RETRIED_FLOWS
                || self.last_reply(hop.far)?.0 < reference_time);

        let mut cost = near.cost;
        if !self.graph[hop.far].is_pass_through() {
            cost += HOP_COST;
        }
        if !is_origin {
            cost += INTERVENING_FLOWS_COST * doublings(intervening_flows as f32);
        }
        cost += WAIT_COST * doublings(wait_ns as f32 / 1e9);
        if is_served_client {
            cost += SERVED_CLIENT_COST;
        }
        let time = match crossing {
            Some(crossing) => time_on_far_host(near.time, crossing, direction),
            None => near.time.min(span.end),
        };

        match &mut self.best_uses[hop.flow.index()] {
            Some(best) if best.min_cost <= cost && best.max_time >= time => return Ok(()),
            Some(best) => {
                best.min_cost = best.min_cost.min(cost);
                best.max_time = best.max_time.max(time);
            }
            unused => *unused = Some(BestUse { min_cost: cost, max_time: time }),
        }
        self.push(Arrival {
            node: hop.far,
            direction,
            from: Some(Predecessor { flow: hop.flow, arrival: near_id }),
            time,
            cost,
            longest_wait_ns: near.longest_wait_ns.max(wait_ns),
            is_doubtful: near.is_doubtful || is_served_client,
        });
        Ok(())
    }

    /// Whether a node is a connection that a process of the story has accepted.
    fn is_client(&self, node: NodeIndex) -> bool {
        self.graph[node].kind() == Kind::Socket
            && self.graph.outflows(node).any(|flow| flow.weight().edge.op == Op::Accept)
    }

    /// Returns when something last flowed into a client's connection. This reads the store, since a backward
    /// traversal does not have what was sent after the time of interest.
    fn last_reply(&mut self, client: NodeIndex) -> Result<Time> {
        if let Some(&cached) = self.last_reply_cache.get(&client) {
            return Ok(cached);
        }
        let node = &self.graph[client];
        let version = node.object.version_span(node.id);
        let mut replies = EdgeIter::new(
            self.reader,
            node.id.object,
            node.occurrences,
            Direction::Back,
            Direction::Back,
            version,
        );
        let time = replies.next().transpose()?.map_or(Time::MIN, |edge| edge.span.end);
        self.last_reply_cache.insert(client, time);
        Ok(time)
    }
}

/// Converts a mirrored time to the far host's clock. The result is as late as the clocks' error allows,
/// within the far node's reach.
fn time_on_far_host(time: u64, crossing: HostCrossing, direction: Direction) -> u64 {
    let on_far_host = crossing.offset.convert(Span::instant(Time(mirror(time, direction))));
    let reach = MirroredSpan::new(crossing.far_reach, direction);
    MirroredSpan::new(on_far_host, direction).end.clamp(reach.start, reach.end)
}
