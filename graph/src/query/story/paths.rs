//! The most direct causal path from a root to each node.
//!
//! This is Dijkstra's search over arrivals rather than nodes: what a step costs depends on how close
//! it comes to the step before, and a dearer arrival at a later time can lead further. Times are
//! mirrored going forward, so that all here reads as going back.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use petgraph::graph::{EdgeIndex, NodeIndex};

use super::plot::{Flow, Plot, Role};
use crate::query::budget::Meter;
use crate::store::{EdgeIter, Reader};
use crate::{Direction, Kind, Op, Result, Span, Time};

// Costs. Those of distance are for each doubling.
const HOP: f32 = 0.1;
const FLOWS_BETWEEN: f32 = 0.35;
const SECONDS_BETWEEN: f32 = 0.15;
/// For a client that had its answer before the step that is to be explained.
const SERVED_BEFORE: f32 = 4.0;

/// This many flows before each notable act of a process are tried as its cause.
const CLOSEST: usize = 256;
/// A server may answer first and act afterwards, so the last accept and receive are never in doubt.
const FLOWS_OF_REQUEST: usize = 2;
const ARRIVALS_FOR_EACH_FLOW: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub at: NodeIndex,
    pub side: Direction,
    /// The flow, and the arrival at its near end. A root has none.
    pub from: Option<(EdgeIndex, usize)>,
    /// The node's flows that start by this time are causal.
    pub time: u64,
    pub cost: f32,
    /// The longest time between two steps.
    pub longest_wait_ns: u64,
    /// The path goes through a client that was served before.
    pub is_doubtful: bool,
}

pub(super) struct Paths {
    pub arrivals: Vec<Arrival>,
    /// For each side and node.
    cheapest: [Vec<Option<usize>>; 2],
    latest: [Vec<Option<usize>>; 2],
}

#[derive(Clone, Copy)]
struct Exit {
    start: u64,
    end: u64,
    flow: EdgeIndex,
    far: NodeIndex,
}

/// A node's flows by their starts: how many have been followed, and those that last beyond that time.
#[derive(Default)]
struct Exits {
    all: Vec<Exit>,
    followed: usize,
    lasting: Vec<usize>,
}

struct Search<'a> {
    plot: &'a Plot<'a>,
    reader: &'a Reader<'a>,
    paths: Paths,
    queue: BinaryHeap<Reverse<(u32, usize)>>,
    /// For each flow, the least cost and the latest time with which it has been offered.
    offers: Vec<Option<(f32, u64)>>,
    last_answers: HashMap<NodeIndex, Time>,
}

pub(super) fn mirrored(span: Span, side: Direction) -> (u64, u64) {
    match side {
        Direction::Back => (span.start.0, span.end.0),
        Direction::Forward => (!span.end.0, !span.start.0),
    }
}

fn doublings(count: f32) -> f32 {
    (1.0 + count).log2()
}

impl Paths {
    pub fn find(
        plot: &Plot<'_>,
        reader: &Reader<'_>,
        focus: Option<Time>,
        meter: &Meter<'_>,
    ) -> Result<Self> {
        let none = || [(); 2].map(|()| vec![None; plot.graph.node_count()]);
        let paths = Self { arrivals: Vec::new(), cheapest: none(), latest: none() };
        let (queue, last_answers) = Default::default();
        let offers = vec![None; plot.graph.edge_count()];
        let mut search = Search { plot, reader, paths, queue, offers, last_answers };
        for root in &plot.roots {
            let (at, side, time) = (root.at, root.side, mirrored(root.reach, root.side).1);
            search.push(Arrival {
                at,
                side,
                from: None,
                time,
                cost: 0.0,
                longest_wait_ns: 0,
                is_doubtful: false,
            });
        }
        let mut exits = HashMap::default();
        while let Some(Reverse((_, number))) = search.queue.pop() {
            meter.check_cancelled()?;
            let Arrival { at, side, .. } = search.paths.arrivals[number];
            let exits = exits.entry((at, side as u8)).or_insert_with(|| Exits::of(plot, at, side));
            search.leave(number, exits, focus)?;
        }
        Ok(search.paths)
    }

    /// One for each side that reaches the node.
    pub fn cheapest(&self, at: NodeIndex) -> impl Iterator<Item = usize> {
        self.cheapest.iter().filter_map(move |side| side[at.index()])
    }

    /// The one from which all the node's flows are causal.
    pub fn latest(&self, at: NodeIndex, side: Direction) -> Option<usize> {
        self.latest[side as usize][at.index()]
    }

    /// From an arrival to its root.
    pub fn chain(&self, last: usize) -> impl Iterator<Item = (usize, &Arrival)> {
        let numbers = std::iter::successors(Some(last), |&it| Some(self.arrivals[it].from?.1));
        numbers.map(|number| (number, &self.arrivals[number]))
    }
}

impl Exits {
    fn of(plot: &Plot<'_>, at: NodeIndex, side: Direction) -> Self {
        let onward = plot.onward(at, side).filter(|&(_, far)| plot[far].role != Role::Routine);
        let mut all = Vec::from_iter(onward.map(|(flow, far)| {
            let Flow { span, crossing, .. } = plot.graph[flow];
            let (start, end) = mirrored(crossing.map_or(span, |_| Span::ALWAYS), side);
            Exit { start, end, flow, far }
        }));
        all.sort_unstable_by_key(|exit| (exit.start, exit.flow));
        Self { all, ..Self::default() }
    }
}

impl Search<'_> {
    fn push(&mut self, arrival: Arrival) {
        // The bits of a number that is not negative sort as it does.
        self.queue.push(Reverse((arrival.cost.to_bits(), self.paths.arrivals.len())));
        self.paths.arrivals.push(arrival);
    }

    fn leave(&mut self, number: usize, exits: &mut Exits, focus: Option<Time>) -> Result<()> {
        let Paths { arrivals, cheapest, latest } = &mut self.paths;
        let Arrival { at, side, from, time, .. } = arrivals[number];
        cheapest[side as usize][at.index()].get_or_insert(number);
        let latest = &mut latest[side as usize][at.index()];
        let is_later = latest.is_none_or(|other| arrivals[other].time < time);
        let has_room = arrivals.len() < ARRIVALS_FOR_EACH_FLOW * self.offers.len();
        let causal = exits.all.partition_point(|exit| exit.start <= time);

        let mut next = Vec::new();
        if is_later {
            *latest = Some(number);
            next.extend(exits.lasting.iter().filter(|_| has_room));
            next.extend(exits.followed..causal);
            let lasts = |place: &&usize| exits.all[**place].end > time;
            (exits.lasting, exits.followed) =
                (next.iter().filter(lasts).copied().collect(), causal);
        }
        let is_notable =
            |(_, before): (_, usize)| !self.plot[arrivals[before].at].class.is_repeated();
        if has_room && self.plot[at].kind() == Kind::Process && from.is_some_and(is_notable) {
            next.extend(causal.saturating_sub(CLOSEST)..causal);
        }

        let last = causal.checked_sub(1).map_or(time, |last| exits.all[last].start);
        let moment = match (from, focus) {
            (Some(_), _) => time,
            (None, Some(focus)) => mirrored(Span::instant(focus), side).0.min(last),
            (None, None) => last,
        };
        let closest = exits.all.partition_point(|exit| exit.start <= moment).saturating_sub(1);
        for place in next {
            self.offer(number, exits.all[place], moment, place.abs_diff(closest))?;
        }
        Ok(())
    }

    fn offer(&mut self, number: usize, exit: Exit, moment: u64, between: usize) -> Result<()> {
        let (near, Flow { edge, side, crossing, .. }) =
            (self.paths.arrivals[number], &self.plot.graph[exit.flow]);
        let is_back = *side == Direction::Back;
        let is_origin = is_back && matches!(edge.op, Op::Fork | Op::Exec | Op::Login | Op::Unit);
        let wait_ns = moment.abs_diff(moment.clamp(exit.start, exit.end));
        let is_served = is_back
            && between >= FLOWS_OF_REQUEST
            && self.is_client(exit.far)
            && (between > CLOSEST || self.last_answer(exit.far)?.0 < moment);
        let cost = near.cost
            + if self.plot[exit.far].is_passage() { 0.0 } else { HOP }
            + if is_origin { 0.0 } else { FLOWS_BETWEEN * doublings(between as f32) }
            + SECONDS_BETWEEN * doublings(wait_ns as f32 / 1e9)
            + if is_served { SERVED_BEFORE } else { 0.0 };
        let time = crossing.map_or(near.time.min(exit.end), |(clock, reach)| {
            let now = Time(mirrored(Span::instant(Time(near.time)), *side).0);
            let (first, last) = mirrored(reach, *side);
            mirrored(clock.convert(Span::instant(now)), *side).1.clamp(first, last)
        });
        let offer = &mut self.offers[exit.flow.index()];
        if offer.is_some_and(|(least, latest)| least <= cost && latest >= time) {
            return Ok(());
        }
        *offer =
            Some(offer.map_or((cost, time), |(least, last)| (least.min(cost), last.max(time))));
        self.push(Arrival {
            at: exit.far,
            side: *side,
            from: Some((exit.flow, number)),
            time,
            cost,
            longest_wait_ns: near.longest_wait_ns.max(wait_ns),
            is_doubtful: near.is_doubtful || is_served,
        });
        Ok(())
    }

    fn is_client(&self, at: NodeIndex) -> bool {
        self.plot[at].kind() == Kind::Socket
            && self.plot.effects(at).any(|flow| flow.weight().edge.op == Op::Accept)
    }

    /// A trace back does not have what was sent afterwards, but the store does.
    fn last_answer(&mut self, at: NodeIndex) -> Result<Time> {
        if let Some(&known) = self.last_answers.get(&at) {
            return Ok(known);
        }
        let (actor, back) = (&self.plot[at], Direction::Back);
        let (from, life) = ((actor.id.object, actor.places), actor.object.version_span(actor.id));
        let last =
            EdgeIter::new(self.reader, from.0, from.1, back, back, life).next().transpose()?;
        Ok(*self.last_answers.entry(at).or_insert(last.map_or(Time::MIN, |edge| edge.span.end)))
    }
}
