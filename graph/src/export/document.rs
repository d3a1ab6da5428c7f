//! [`Document`]: the content that every export format writes, whether it comes from a trace or a search.

use std::collections::HashSet;
use std::io;

use serde_json::Value;

use super::caveat::Caveat;
use super::fields::{self, Fields};
use crate::query::{Answer, Edge, Node, NodeType};

/// The prefix of the URIs of Backtrail's own terms in OPM and PROV.
pub const NAMESPACE: &str = "urn:backtrail:";

#[derive(Default)]
pub struct Document<'a> {
    pub nodes: &'a [Node],
    pub edges: &'a [Edge],
    pub caveats: Vec<Caveat>,
    /// The trace's direction as JSON. A search has none.
    direction: Option<Value>,
    root_ids: HashSet<String>,
    /// The ids of the nodes at which a limit stopped the trace.
    frontier_ids: HashSet<String>,
}

impl<'a> Document<'a> {
    pub fn from_nodes(nodes: &'a [Node]) -> Self {
        Self { nodes, ..Self::default() }
    }

    pub fn from_trace(answer: &'a Answer) -> io::Result<Self> {
        let truncations = answer.truncated.iter().chain(&answer.also_truncated);
        let frontier = truncations.flat_map(|truncated| &truncated.frontier);
        Ok(Self {
            nodes: &answer.nodes,
            edges: &answer.edges,
            caveats: Caveat::collect(answer)?,
            direction: Some(fields::to_value(&answer.direction)?),
            root_ids: answer.roots.iter().map(ToString::to_string).collect(),
            frontier_ids: frontier.map(ToString::to_string).collect(),
        })
    }

    pub fn nodes_of_type(&self, node_type: NodeType) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node.node_type == node_type)
    }

    pub fn is_root(&self, node: &Node) -> bool {
        self.root_ids.contains(&node.id)
    }

    pub fn is_frontier(&self, node: &Node) -> bool {
        self.frontier_ids.contains(&node.id)
    }

    /// Returns the fields to export of a node, which say whether it is a root or in the frontier.
    pub fn node_fields(&self, node: &Node) -> io::Result<Fields> {
        let mut fields = fields::to_fields(node)?;
        // The kind implies the type, and `via` is a position in a list that only JSON has.
        fields.remove("type");
        fields.remove("via");
        if self.is_root(node) {
            fields.insert("root".to_owned(), true.into());
        }
        if self.is_frontier(node) {
            fields.insert("frontier".to_owned(), true.into());
        }
        Ok(fields)
    }

    /// Returns the name and value of each property of the graph as a whole: its direction and its caveats.
    /// A name may occur more than once.
    pub fn properties(&self) -> impl Iterator<Item = (&'static str, Value)> {
        let direction = self.direction.clone().map(|direction| ("direction", direction));
        let caveats = self.caveats.iter().map(|caveat| (caveat.kind, caveat.fields.clone().into()));
        direction.into_iter().chain(caveats)
    }
}
