//! [`StoryGraph`]: the subgraphs of a story's traversals as one in-memory graph, whose nodes carry the
//! annotations that the later steps add.
//!
//! A *story* is the few nodes that explain a trace, and it *folds* the others away. A node's
//! *reach* is the time in which it has a causal path to or from a root.

use std::collections::BTreeSet;
use std::ops::Index;

use foldhash::HashMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, EdgeIndex, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::object::Object;
use crate::query::answer::EntryPoint;
use crate::query::cross_host::ClockOffset;
use crate::query::render::{NodeRef, edge_span_between};
use crate::query::traversal::Subgraph;
use crate::store::{Occurrence, Reader};
use crate::text::stored_path;
use crate::{Description, Direction, Edge, Kind, NodeId, Span};

/// A group of similar nodes counts as repeated if it has more members than this.
pub(super) const MAX_UNREPEATED: usize = 8;

/// How a story treats a node.
///
/// `Pipe` and `Fork` are *pass-through* roles. Such a node has one cause, and an edge from that cause
/// replaces it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// The node competes for a place in the story.
    Ordinary,
    /// The node is background, such as a system library. It is folded, and no path leads through it.
    Routine,
    /// The node is a pipe from one process to one other.
    Pipe,
    /// The node is a forked child that only went on to start another process.
    Fork,
}

pub(super) struct StoryNode<'a> {
    pub id: NodeId,
    pub object: &'a Object,
    /// The object's occurrences. They include those with its incoming edges if a backward traversal met it.
    pub occurrences: &'a [Occurrence],
    /// Whether the node is one of the story's targets, which are shown before any others.
    pub is_target: bool,
    /// Whether only imports have the node, in a story that also has recorded nodes.
    pub is_imported: bool,
    pub role: Role,
    /// Whether the node is a file into which something has flowed, in this trace or at any other time.
    pub is_changed: bool,
    /// The way in which the node leads into the host, if it does.
    pub entry: Option<EntryPoint>,
    /// Whether the node is a connection that leads out of the host.
    pub is_exit: bool,
    /// The nodes that are alike to this one, such as the runs of one command on different files.
    pub class: SimilarityGroup,
    /// The wider group of nodes that only share this one's program or type of file.
    pub family: SimilarityGroup,
}

/// A group of similar nodes. The `similarity` module forms these.
#[derive(Clone, Copy, Default)]
pub(super) struct SimilarityGroup {
    /// The hash of what the members have in common, which identifies the group.
    pub hash: u64,
    pub size: usize,
}

impl SimilarityGroup {
    pub fn is_repeated(self) -> bool {
        self.size > MAX_UNREPEATED
    }
}

/// An edge of the story graph, which is one link of a traversal.
pub(super) struct Flow {
    pub edge: Edge,
    /// The part of the edge's span that concerns the two nodes of this flow.
    pub span: Span,
    /// The direction of the traversal that found this flow.
    pub direction: Direction,
    /// How times convert, if the flow joins two hosts.
    pub crossing: Option<HostCrossing>,
}

#[derive(Clone, Copy)]
pub(super) struct HostCrossing {
    /// The offset from the near host's clock to the far host's.
    pub offset: ClockOffset,
    /// The reach that the traversal gave the far node.
    pub far_reach: Span,
}

pub(super) type FlowRef<'a> = EdgeReference<'a, Flow>;

/// A flow that leads on from some node, and the node at its far end.
#[derive(Clone, Copy)]
pub(super) struct Hop {
    pub flow: EdgeIndex,
    pub far: NodeIndex,
}

/// A node at which one traversal started.
pub(super) struct Root {
    pub node: NodeIndex,
    pub direction: Direction,
    pub reach: Span,
}

pub(super) struct StoryGraph<'a> {
    /// The nodes and flows. Each flow runs from its cause to its effect.
    pub inner: DiGraph<StoryNode<'a>, Flow>,
    pub roots: Vec<Root>,
}

impl<'a> StoryNode<'a> {
    pub fn kind(&self) -> Kind {
        self.id.object.kind()
    }

    pub fn node_ref(&self) -> NodeRef<'a> {
        NodeRef { object: self.object, id: self.id }
    }

    pub fn description(&self) -> Option<&Description> {
        self.object.view_of(self.id).description(self.id)
    }

    /// Returns the paths that the node has had, without their containers.
    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.object.view_of(self.id).names_of(self.id).map(|name| stored_path(&name.path))
    }

    pub fn is_pass_through(&self) -> bool {
        matches!(self.role, Role::Pipe | Role::Fork)
    }
}

impl<'a> Index<NodeIndex> for StoryGraph<'a> {
    type Output = StoryNode<'a>;

    fn index(&self, node: NodeIndex) -> &StoryNode<'a> {
        &self.inner[node]
    }
}

impl<'a> StoryGraph<'a> {
    /// Merges the subgraphs. A node that is in several becomes one node, and each link becomes one flow.
    pub fn new(subgraphs: &'a [Subgraph], targets: &BTreeSet<NodeId>) -> Self {
        let mut graph = DiGraph::new();
        let mut roots = Vec::new();
        let mut index_by_id = HashMap::default();
        for subgraph in subgraphs {
            let direction = subgraph.direction;
            for (&id, reached) in &subgraph.nodes {
                let located = &subgraph.objects[&id.object];
                let node = *index_by_id.entry(id).or_insert_with(|| {
                    graph.add_node(StoryNode {
                        id,
                        object: &located.object,
                        occurrences: &located.occurrences,
                        is_target: targets.contains(&id),
                        is_imported: false,
                        role: Role::Ordinary,
                        is_changed: false,
                        entry: None,
                        is_exit: false,
                        class: SimilarityGroup::default(),
                        family: SimilarityGroup::default(),
                    })
                });
                if reached.via.is_none() {
                    roots.push(Root { node, direction, reach: reached.reach });
                }
            }
            for link in &subgraph.links {
                let (cause, effect) =
                    direction.orient(index_by_id[&link.near], index_by_id[&link.far]);
                let span = edge_span_between(
                    &link.edge,
                    graph[cause].node_ref(),
                    graph[effect].node_ref(),
                );
                let crossing = link.edge.crosses_hosts().then(|| HostCrossing {
                    offset: subgraph.clock_offsets[&(link.near, link.far)],
                    far_reach: subgraph.nodes[&link.far].reach,
                });
                graph.add_edge(cause, effect, Flow { edge: link.edge, span, direction, crossing });
            }
        }
        Self { inner: graph, roots }
    }

    /// Sets [`StoryNode::is_imported`].
    pub fn mark_imported(&mut self, reader: &Reader<'_>) {
        // An object has a separate imported view only if a recording has it too.
        let is_recorded = |node: &StoryNode<'_>| {
            node.object.imported_view().is_some()
                || node.occurrences.iter().any(|occurrence| !reader.is_imported(occurrence.slice))
        };
        if reader.manifest.has_recordings_and_imports()
            && self.inner.node_weights().any(is_recorded)
        {
            for node in self.inner.node_weights_mut() {
                node.is_imported = !is_recorded(node);
            }
        }
    }

    /// Returns the flows from a node's causes.
    pub fn inflows(&self, node: NodeIndex) -> impl Iterator<Item = FlowRef<'_>> + Clone {
        self.inner.edges_directed(node, Incoming)
    }

    /// Returns the flows to a node's effects.
    pub fn outflows(&self, node: NodeIndex) -> impl Iterator<Item = FlowRef<'_>> + Clone {
        self.inner.edges_directed(node, Outgoing)
    }

    /// Returns the hops that the traversal in `direction` made from a node.
    pub fn hops(&self, node: NodeIndex, direction: Direction) -> impl Iterator<Item = Hop> {
        let onward = match direction {
            Direction::Back => Incoming,
            Direction::Forward => Outgoing,
        };
        (self.inner.edges_directed(node, onward))
            .filter(move |flow| flow.weight().direction == direction)
            .map(move |flow| Hop {
                flow: flow.id(),
                far: direction.far(flow.source(), flow.target()),
            })
    }

    /// Returns the hops that the traversals in both directions made from a node.
    pub fn all_hops(&self, node: NodeIndex) -> impl Iterator<Item = Hop> {
        self.hops(node, Direction::Back).chain(self.hops(node, Direction::Forward))
    }
}
