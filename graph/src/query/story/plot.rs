//! The walks of a story as one graph.

use std::collections::BTreeSet;
use std::ops::Index;

use foldhash::HashMap;
use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::{DiGraph, EdgeIndex, EdgeReference, NodeIndex};
use petgraph::visit::EdgeRef;

use crate::object::Object;
use crate::query::across::Clock;
use crate::query::answer::EntryPoint;
use crate::query::edge;
use crate::query::subgraph::Subgraph;
use crate::store::{Occurrence, Reader};
use crate::text::split_stored_name;
use crate::{Description, Direction, Edge, Kind, NodeId, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Plain,
    /// Nothing is reached through it.
    Routine,
    /// These two have one cause, and become part of an edge from it.
    Pipe,
    Fork,
}

pub(super) struct Actor<'a> {
    pub id: NodeId,
    pub object: &'a Object,
    /// They have its causes if a walk back has met it.
    pub places: &'a [Occurrence],
    pub is_target: bool,
    /// Only imports have it, and the story has recorded nodes too.
    pub is_imported: bool,
    pub role: Role,
    /// A file into which something has flowed, in this trace or at any other time.
    pub is_changed: bool,
    pub entry: Option<EntryPoint>,
    pub is_exit: bool,
    /// Those that are alike, and those that are only of the same program or type of file.
    pub class: Group,
    pub family: Group,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Group {
    pub hash: u64,
    pub size: usize,
}

pub(super) struct Flow {
    pub edge: Edge,
    /// The part of the edge's that concerns these two nodes.
    pub span: Span,
    /// Of the walk that found it.
    pub side: Direction,
    /// Between hosts: to the far one's times, and the reach that the walk gave its end.
    pub crossing: Option<(Clock, Span)>,
}

pub(super) type FlowRef<'a> = EdgeReference<'a, Flow>;

pub(super) struct Root {
    pub at: NodeIndex,
    pub side: Direction,
    pub reach: Span,
}

/// Edges run from cause to effect.
pub(super) struct Plot<'a> {
    pub graph: DiGraph<Actor<'a>, Flow>,
    pub roots: Vec<Root>,
}

impl Actor<'_> {
    pub fn kind(&self) -> Kind {
        self.id.object.kind()
    }

    pub fn description(&self) -> Option<&Description> {
        self.object.view_of(self.id).description(self.id).map(|(.., description)| description)
    }

    pub fn paths(&self) -> impl Iterator<Item = &[u8]> {
        self.object.view_of(self.id).names_of(self.id).map(|name| split_stored_name(&name.path).1)
    }

    pub fn is_passage(&self) -> bool {
        matches!(self.role, Role::Pipe | Role::Fork)
    }
}

impl<'a> Index<NodeIndex> for Plot<'a> {
    type Output = Actor<'a>;

    fn index(&self, at: NodeIndex) -> &Actor<'a> {
        &self.graph[at]
    }
}

impl<'a> Plot<'a> {
    pub fn new(sides: &'a [Subgraph], targets: &BTreeSet<NodeId>) -> Self {
        let (mut graph, mut roots, mut places) = (DiGraph::new(), Vec::new(), HashMap::default());
        for found in sides {
            let side = found.direction;
            for (&id, reached) in &found.nodes {
                let located = &found.objects[&id.object];
                let at = *places.entry(id).or_insert_with(|| {
                    graph.add_node(Actor {
                        id,
                        object: &located.object,
                        places: &located.occurrences,
                        is_target: targets.contains(&id),
                        is_imported: false,
                        role: Role::Plain,
                        is_changed: false,
                        entry: None,
                        is_exit: false,
                        class: Group::default(),
                        family: Group::default(),
                    })
                });
                roots.extend(reached.via.is_none().then_some(Root {
                    at,
                    side,
                    reach: reached.reach,
                }));
            }
            for link in &found.links {
                let (cause, effect) = side.orient(places[&link.near], places[&link.far]);
                let ends = [cause, effect].map(|at| (graph[at].object, graph[at].id));
                let clock = link.edge.crosses_hosts().then(|| found.clocks[&(link.near, link.far)]);
                let crossing = clock.map(|clock| (clock, found.nodes[&link.far].reach));
                let flow =
                    Flow { edge: link.edge, span: edge::span(&link.edge, ends), side, crossing };
                graph.add_edge(cause, effect, flow);
            }
        }
        Self { graph, roots }
    }

    pub fn mark_imported(&mut self, reader: &Reader<'_>) {
        let is_recorded = |actor: &Actor<'_>| {
            actor.object.imported_view().is_some()
                || actor.places.iter().any(|place| !reader.is_imported(place.slice))
        };
        if reader.manifest.has_recordings_and_imports()
            && self.graph.node_weights().any(is_recorded)
        {
            for actor in self.graph.node_weights_mut() {
                actor.is_imported = !is_recorded(actor);
            }
        }
    }

    pub fn causes(&self, at: NodeIndex) -> impl Iterator<Item = FlowRef<'_>> + Clone {
        self.graph.edges_directed(at, Incoming)
    }

    pub fn effects(&self, at: NodeIndex) -> impl Iterator<Item = FlowRef<'_>> + Clone {
        self.graph.edges_directed(at, Outgoing)
    }

    /// The flows that one walk followed from a node, each with its far end.
    pub fn onward(
        &self,
        at: NodeIndex,
        side: Direction,
    ) -> impl Iterator<Item = (EdgeIndex, NodeIndex)> {
        let flows = self.graph.edges_directed(at, side.orient(Outgoing, Incoming).0);
        let flows = flows.filter(move |flow| flow.weight().side == side);
        flows.map(move |flow| (flow.id(), side.orient(flow.source(), flow.target()).1))
    }

    pub fn all_onward(&self, at: NodeIndex) -> impl Iterator<Item = (EdgeIndex, NodeIndex)> {
        self.onward(at, Direction::Back).chain(self.onward(at, Direction::Forward))
    }
}
