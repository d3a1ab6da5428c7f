//! The edges of a story. One that goes through folded pipes or forks joins the nodes on both sides.

use std::collections::BTreeMap;

use foldhash::HashMap;
use petgraph::graph::{EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;

use super::choose::Cast;
use super::plot::{FlowRef, Role};
use crate::query::answer::Edge;
use crate::query::{coverage, edge};
use crate::store::Reader;
use crate::{Direction, Op, Span};

pub(super) struct Edges {
    /// In time order.
    pub shown: Vec<Edge>,
    pub vias: HashMap<NodeIndex, usize>,
    pub repeats: usize,
}

type Pair = (NodeIndex, NodeIndex);

/// The shown node that a flow out of a passage comes from, the edge from there, and the passages.
fn join(cast: &Cast<'_>, last: FlowRef<'_>) -> Option<(NodeIndex, crate::Edge, Vec<NodeIndex>)> {
    let (plot, mut first, mut through) = (cast.plot, last, Vec::new());
    let mut edge = crate::Edge { span: last.weight().span, ..last.weight().edge };
    while !cast.is_kept(first.source()) {
        let passage = Some(first.source()).filter(|&at| plot[at].is_passage())?;
        // Reused pids in a thin log can make forks go round.
        if through.len() >= plot.graph.node_count() {
            return None;
        }
        through.push(passage);
        let causes = plot.causes(passage).filter(|flow| plot[flow.source()].role != Role::Routine);
        first = causes.min_by_key(|flow| flow.weight().span)?;
        edge.is_imported |= first.weight().edge.is_imported;
        edge.is_inferred |= first.weight().edge.is_inferred;
        edge.is_unverified |= first.weight().edge.is_unverified;
    }
    let start = first.weight().span;
    (edge.op, edge.span) = match edge.op {
        _ if plot[last.source()].role == Role::Pipe => {
            (Op::Pipe, Some(Span::new(start.start, edge.span.end)).filter(|it| it.start <= it.end)?)
        }
        Op::Fork | Op::Exec => (Op::Fork, start),
        op => (op, edge.span),
    };
    through.reverse();
    Some((first.source(), edge, through))
}

pub(super) fn edges(cast: &Cast<'_>, kept: &[NodeIndex], reader: &Reader<'_>) -> Edges {
    let (plot, latest) = (cast.plot, coverage::Latest::of(&reader.manifest));
    let mut direct = BTreeMap::<(Pair, Op), Vec<(crate::Edge, EdgeIndex)>>::new();
    let mut joined = BTreeMap::<(Pair, Op), (crate::Edge, Vec<NodeIndex>)>::new();
    for flow in kept.iter().flat_map(|&at| plot.causes(at)) {
        let edge = flow.weight().edge;
        if cast.is_kept(flow.source()) {
            let like = direct.entry(((flow.source(), flow.target()), edge.op)).or_default();
            like.push((edge, flow.id()));
        } else if let Some((cause, edge, through)) = join(cast, flow) {
            let known =
                joined.entry(((cause, flow.target()), edge.op)).or_insert((edge, Vec::new()));
            known.0.span = known.0.span.hull(edge.span);
            known
                .1
                .extend(through.into_iter().filter(|at| !known.1.contains(at)).collect::<Vec<_>>());
        }
    }

    let (mut all, mut repeats) = (Vec::new(), 0);
    for (&(pair, _), like) in &mut direct {
        like.sort_unstable();
        let same = Vec::from_iter(like.chunk_by(|a, b| a.0 == b.0));
        for (place, copies) in same.iter().enumerate() {
            let is_on_path = copies.iter().any(|(_, flow)| cast.flows.contains(flow));
            match is_on_path || place == 0 || place + 1 == same.len() {
                true => all.push((copies[0].0, pair, Vec::new())),
                false => repeats += 1,
            }
        }
    }
    all.extend(joined.into_iter().map(|((pair, _), (edge, through))| (edge, pair, through)));
    all.sort_by_key(|(edge, ..)| *edge);

    // By its two nodes, and its stored edge unless it is joined.
    let mut places = HashMap::default();
    for (place, (edge, pair, through)) in all.iter().enumerate() {
        places.entry((*pair, through.is_empty().then_some(*edge))).or_insert(place);
    }
    let via = |at: NodeIndex| {
        if let Some(&flow) = cast.leaves.get(&at) {
            return Some((plot.graph.edge_endpoints(flow)?, Some(plot.graph[flow].edge)));
        }
        let arrival = cast.arrival(at, Direction::Back).or(cast.arrival(at, Direction::Forward))?;
        let (flow, before) = arrival.from?;
        let (number, near) = cast.paths.chain(before).find(|(_, it)| cast.is_kept(it.at))?;
        Some((
            arrival.side.orient(near.at, at),
            (number == before).then_some(plot.graph[flow].edge),
        ))
    };
    let vias = kept.iter().filter_map(|&at| Some((at, *places.get(&via(at)?)?))).collect();
    let shown = all.into_iter().map(|(edge, (cause, effect), through)| Edge {
        through: through.into_iter().map(|at| plot[at].id).collect(),
        ..edge::show(&edge, [cause, effect].map(|at| (plot[at].object, plot[at].id)), latest)
    });
    Edges { shown: shown.collect(), vias, repeats }
}
