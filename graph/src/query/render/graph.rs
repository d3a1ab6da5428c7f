//! The graph part of an answer, and the full view, which renders everything that a traversal found.
//!
//! A *link* is a stored edge as the traversal followed it, from its `near` node to its `far` one.

use super::edge::{LatestTimes, render_edge};
use super::node::NodeRef;
use super::related::render_nodes;
use crate::Result;
use crate::query::answer::{Edge, Fold, Node};
use crate::query::budget::BudgetMeter;
use crate::query::traversal::Subgraph;
use crate::store::Reader;

/// The nodes and edges of an answer. The full view leaves the other fields empty, and a story fills them.
#[derive(Default)]
pub(in crate::query) struct RenderedGraph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub folds: Vec<Fold>,
    /// The number of the traversals' nodes that are not in `nodes`.
    pub folded_nodes: usize,
    /// The number of edges between shown nodes that are left out as repeats.
    pub omitted_edges: usize,
    pub root_causes: Vec<String>,
    pub notes: Vec<String>,
}

/// Renders every node and link of the subgraph, in the subgraph's order.
pub(in crate::query) fn render_full_view(
    reader: &Reader<'_>,
    subgraph: &Subgraph,
    fallback_host: &str,
    meter: &BudgetMeter<'_>,
) -> Result<RenderedGraph> {
    let node_ref = |id| NodeRef { object: subgraph.object(id), id };
    let node_refs: Vec<_> = subgraph.nodes.keys().copied().map(node_ref).collect();
    let mut nodes = render_nodes(reader, &node_refs, fallback_host, meter)?;
    for (node, reached) in nodes.iter_mut().zip(subgraph.nodes.values()) {
        node.via = reached.via.and_then(|via| subgraph.links.binary_search(&via).ok());
    }
    let latest = LatestTimes::from_manifest(&reader.manifest);
    let edges = subgraph.links.iter().map(|link| {
        let (cause, effect) = subgraph.direction.orient(link.near, link.far);
        render_edge(&link.edge, node_ref(cause), node_ref(effect), latest)
    });
    Ok(RenderedGraph { nodes, edges: edges.collect(), ..RenderedGraph::default() })
}
