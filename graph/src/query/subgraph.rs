//! What a walk has found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::across::Clock;
use super::budget::Limit;
use crate::object::Object;
use crate::store::LocatedObject;
use crate::{Direction, Edge, Kind, NodeId, ObjectId, Span, Time};

/// An edge between two particular lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Link {
    pub edge: Edge,
    pub near: NodeId,
    pub far: NodeId,
}

pub(super) struct Reached {
    /// The instants at which it has a causal path to a root, or going forward from one.
    pub reach: Span,
    /// The link that gave the reach. Following these leads to a root, along a causal path.
    pub via: Option<Link>,
}

pub(super) struct Subgraph {
    pub direction: Direction,
    pub nodes: BTreeMap<NodeId, Reached>,
    /// In order.
    pub links: Vec<Link>,
    pub objects: HashMap<ObjectId, Arc<LocatedObject>>,
    /// For each link between hosts, by its near and its far end.
    pub clocks: HashMap<(NodeId, NodeId), Clock>,
    /// Some connection may have further far ends than those that were followed.
    pub has_more_peers: bool,
    pub limit: Option<Limit>,
    /// The nodes at which a limit stopped the walk, each with the time to go on from.
    pub frontier: BTreeMap<NodeId, Time>,
    /// How many nodes were not entered, and how many edges were only more of the same.
    pub excluded: usize,
    pub repeats: usize,
    /// The far ends of those edges.
    pub thinned: HashSet<ObjectId>,
}

/// A walk's edges by their far ends. A walk in the other direction that keeps within it needs no others, and so
/// does not read the millions that a hub has in the store.
pub(super) struct WayBack<'a> {
    links: Vec<&'a Link>,
    thinned: &'a HashSet<ObjectId>,
}

impl WayBack<'_> {
    /// `None` if some of them were left out.
    pub fn edges(&self, node: NodeId) -> Option<impl Iterator<Item = Edge>> {
        let links = &self.links[self.links.partition_point(|link| link.far < node)..];
        let own = links.iter().take_while(move |link| link.far == node);
        (!self.thinned.contains(&node.object)).then(|| own.map(|link| link.edge))
    }
}

impl Subgraph {
    /// `None` if a limit has kept it from some edges between its nodes.
    pub fn way_back(&self) -> Option<WayBack<'_>> {
        self.limit.is_none().then(|| {
            let mut links =
                Vec::from_iter(self.links.iter().filter(|link| !link.edge.crosses_hosts()));
            links.sort_unstable_by_key(|link| link.far);
            WayBack { links, thinned: &self.thinned }
        })
    }

    pub fn object(&self, node: NodeId) -> &Object {
        &self.objects[&node.object].object
    }

    /// Each UDP socket has edges to the ports at which it could meet another. As a rule it meets none.
    pub fn drop_unused_ports(&mut self) {
        let is_port = |node: &NodeId| node.object.kind() == Kind::Port;
        if !self.nodes.keys().any(is_port) {
            return;
        }
        let mut used: BTreeSet<_> =
            self.links.iter().map(|link| link.near).filter(is_port).collect();
        used.extend(self.frontier.keys());
        let is_kept = |node: &NodeId| !is_port(node) || used.contains(node);
        self.links.retain(|link| is_kept(&link.far));
        self.nodes.retain(|node, reached| is_kept(node) || reached.via.is_none());
    }
}
