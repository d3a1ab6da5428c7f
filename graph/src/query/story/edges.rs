//! Renders the edges between a story's shown nodes.
//!
//! A chain of flows through folded pipes or forks becomes one *bridging* edge between the shown nodes at
//! its ends. Of parallel flows, only the first, the last and those on a shown path are rendered.
//!
//! A *flow* is an edge of the story's graph, and flows are *parallel* if they have the same ends
//! and operation. The folded pipes and forks are *pass-through* nodes. A node's `via` is the last
//! edge on its path from a root.

use std::collections::BTreeMap;

use foldhash::HashMap;
use petgraph::graph::{EdgeIndex, NodeIndex};
use petgraph::visit::EdgeRef;

use super::graph::{FlowRef, Role};
use super::selection::Selection;
use crate::query::answer;
use crate::query::render::{LatestTimes, render_edge};
use crate::store::Reader;
use crate::{Direction, Edge, Op, Span};

pub(super) struct RenderedEdges {
    /// The edges in time order.
    pub edges: Vec<answer::Edge>,
    /// For each shown node but the roots, the index in `edges` of the last edge on the node's path.
    pub via_by_node: HashMap<NodeIndex, usize>,
    /// The number of parallel edges that are left out.
    pub omitted: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Ends {
    cause: NodeIndex,
    effect: NodeIndex,
}

/// An edge between two shown nodes.
struct ShownEdge {
    ends: Ends,
    edge: Edge,
    /// The pass-through nodes that a bridging edge replaces. It is empty for a stored edge.
    through: Vec<NodeIndex>,
}

/// Identifies the edge that is a node's `via`. Any bridging edge between the same ends will do for that.
#[derive(PartialEq, Eq, Hash)]
struct ViaKey {
    ends: Ends,
    /// The stored edge, or `None` for a bridging edge.
    stored_edge: Option<Edge>,
}

pub(super) fn render_edges(
    selection: &Selection<'_>,
    shown_nodes: &[NodeIndex],
    reader: &Reader<'_>,
) -> RenderedEdges {
    let graph = selection.graph;
    let mut parallel_flows = BTreeMap::<(Ends, Op), Vec<(Edge, EdgeIndex)>>::new();
    let mut bridges = BTreeMap::<(Ends, Op), ShownEdge>::new();
    for flow in shown_nodes.iter().flat_map(|&node| graph.inflows(node)) {
        if selection.is_shown(flow.source()) {
            let ends = Ends { cause: flow.source(), effect: flow.target() };
            let edge = flow.weight().edge;
            parallel_flows.entry((ends, edge.op)).or_default().push((edge, flow.id()));
        } else if let Some(ShownEdge { ends, edge, through }) = bridge(selection, flow) {
            // Parallel bridges merge into one edge that covers them all.
            let merged = bridges.entry((ends, edge.op)).or_insert(ShownEdge {
                ends,
                edge,
                through: Vec::new(),
            });
            merged.edge.span = merged.edge.span.hull(edge.span);
            for node in through {
                if !merged.through.contains(&node) {
                    merged.through.push(node);
                }
            }
        }
    }

    let mut shown_edges = Vec::new();
    let mut omitted = 0;
    for (&(ends, _), flows) in &mut parallel_flows {
        flows.sort_unstable();
        // The traversals in both directions can each have found the same stored edge.
        let distinct: Vec<_> = flows.chunk_by(|(a, _), (b, _)| a == b).collect();
        for (index, copies) in distinct.iter().enumerate() {
            let is_on_path = copies.iter().any(|(_, flow)| selection.path_flows.contains(flow));
            if is_on_path || index == 0 || index + 1 == distinct.len() {
                let (edge, _) = copies[0];
                shown_edges.push(ShownEdge { ends, edge, through: Vec::new() });
            } else {
                omitted += 1;
            }
        }
    }
    shown_edges.extend(bridges.into_values());
    shown_edges.sort_by_key(|shown| shown.edge);

    let mut index_by_key = HashMap::default();
    for (index, ShownEdge { ends, edge, through }) in shown_edges.iter().enumerate() {
        let key = ViaKey { ends: *ends, stored_edge: through.is_empty().then_some(*edge) };
        index_by_key.entry(key).or_insert(index);
    }
    let via_by_node = (shown_nodes.iter())
        .filter_map(|&node| Some((node, *index_by_key.get(&via_key(selection, node)?)?)))
        .collect();

    let latest = LatestTimes::from_manifest(&reader.manifest);
    let edges = shown_edges.into_iter().map(|ShownEdge { ends, edge, through }| answer::Edge {
        through: through.into_iter().map(|node| graph[node].id).collect(),
        ..render_edge(&edge, graph[ends.cause].node_ref(), graph[ends.effect].node_ref(), latest)
    });
    RenderedEdges { edges: edges.collect(), via_by_node, omitted }
}

/// Follows a flow that leaves a pass-through node back to the shown node that it comes from, and returns the
/// edge that bridges the chain. Returns `None` if the chain does not begin at a shown node.
fn bridge(selection: &Selection<'_>, last: FlowRef<'_>) -> Option<ShownEdge> {
    let graph = selection.graph;
    let mut edge = Edge { span: last.weight().span, ..last.weight().edge };
    let mut through = Vec::new();
    let mut first = last;
    while !selection.is_shown(first.source()) {
        let node = first.source();
        // Reused pids in a thin log can make a cycle of forks, which the second test ends.
        if !graph[node].is_pass_through() || through.len() >= graph.inner.node_count() {
            return None;
        }
        through.push(node);
        let inflows = graph.inflows(node).filter(|flow| graph[flow.source()].role != Role::Routine);
        first = inflows.min_by_key(|flow| flow.weight().span)?;
        edge.is_imported |= first.weight().edge.is_imported;
        edge.is_inferred |= first.weight().edge.is_inferred;
        edge.is_unverified |= first.weight().edge.is_unverified;
    }
    through.reverse();

    let first_span = first.weight().span;
    if graph[last.source()].role == Role::Pipe {
        edge.op = Op::Pipe;
        edge.span = Span::new(first_span.start, edge.span.end);
    } else if matches!(edge.op, Op::Fork | Op::Exec) {
        edge.op = Op::Fork;
        edge.span = first_span;
    }
    Some(ShownEdge { ends: Ends { cause: first.source(), effect: last.target() }, edge, through })
}

/// Returns the key of the last edge on the shown path to `node`. A root has none.
fn via_key(selection: &Selection<'_>, node: NodeIndex) -> Option<ViaKey> {
    let graph = &selection.graph.inner;
    if let Some(&flow) = selection.leaf_flows.get(&node) {
        let (cause, effect) = graph.edge_endpoints(flow)?;
        return Some(ViaKey { ends: Ends { cause, effect }, stored_edge: Some(graph[flow].edge) });
    }
    let arrival = (selection.shown_arrival(node, Direction::Back))
        .or(selection.shown_arrival(node, Direction::Forward))?;
    let from = arrival.from?;
    let (near_id, near) = selection
        .paths
        .path_to_root(from.arrival)
        .find(|(_, near)| selection.is_shown(near.node))?;
    let (cause, effect) = arrival.direction.orient(near.node, node);
    let is_adjacent = near_id == from.arrival;
    let stored_edge = is_adjacent.then_some(graph[from.flow].edge);
    Some(ViaKey { ends: Ends { cause, effect }, stored_edge })
}
