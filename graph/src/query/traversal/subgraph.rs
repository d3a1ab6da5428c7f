//! [`Subgraph`]: the result of a traversal, before it is rendered as an answer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::object::Object;
use crate::query::budget::Limit;
use crate::query::cross_host::ClockOffset;
use crate::store::LocatedObject;
use crate::{Direction, Edge, Kind, NodeId, ObjectId, Span, Time};

/// A stored edge as the traversal followed it, between two particular versions of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::query) struct Link {
    pub edge: Edge,
    /// The node that the traversal came from.
    pub near: NodeId,
    /// The node that the traversal went on to.
    pub far: NodeId,
}

/// How the traversal reached a node.
pub(in crate::query) struct Reached {
    /// The instants at which the node has a causal path to a root, or from one going forward.
    pub reach: Span,
    /// The link that last extended the reach. A root starts without one. Following these links leads to
    /// a root along a causal path.
    pub via: Option<Link>,
}

pub(in crate::query) struct Subgraph {
    pub direction: Direction,
    pub nodes: BTreeMap<NodeId, Reached>,
    /// The links, sorted and without duplicates.
    pub links: Vec<Link>,
    /// The objects that were loaded, which include those of all nodes.
    pub objects: HashMap<ObjectId, Arc<LocatedObject>>,
    /// The clock offset of each link between hosts, by the link's near and far node.
    pub clock_offsets: HashMap<(NodeId, NodeId), ClockOffset>,
    /// Whether some connection may have more ends on other hosts than those that were followed.
    pub has_omitted_peers: bool,
    /// The limit that stopped the traversal, if any.
    pub limit: Option<Limit>,
    /// The nodes at which a limit stopped the traversal, each with the time to continue from.
    pub frontier: BTreeMap<NodeId, Time>,
    /// The number of nodes that were not entered because they are excluded.
    pub excluded_nodes: usize,
    /// The number of links that were left out because they had too many parallel ones.
    pub omitted_links: usize,
    /// The objects at the far ends of the links that were left out.
    pub far_ends_of_omitted_links: HashSet<ObjectId>,
}

/// A subgraph's links, indexed by their far ends.
///
/// A traversal in the opposite direction that stays within the subgraph needs only these edges. So it
/// does not have to read the millions that a hub has in the store.
pub(super) struct ReverseIndex<'a> {
    links_by_far_end: Vec<&'a Link>,
    incomplete: &'a HashSet<ObjectId>,
}

impl ReverseIndex<'_> {
    /// Returns the edges that led to `node`, or `None` if some of them were left out.
    pub fn edges_to(&self, node: NodeId) -> Option<impl Iterator<Item = Edge>> {
        if self.incomplete.contains(&node.object) {
            return None;
        }
        let first = self.links_by_far_end.partition_point(|link| link.far < node);
        let links = self.links_by_far_end[first..].iter().take_while(move |link| link.far == node);
        Some(links.map(|link| link.edge))
    }
}

impl Subgraph {
    /// Indexes the links within hosts. Returns `None` if a limit was hit, since some edges between the
    /// nodes may then be missing.
    pub(super) fn reverse_index(&self) -> Option<ReverseIndex<'_>> {
        if self.limit.is_some() {
            return None;
        }
        let mut links: Vec<_> =
            self.links.iter().filter(|link| !link.edge.crosses_hosts()).collect();
        links.sort_unstable_by_key(|link| link.far);
        Some(ReverseIndex { links_by_far_end: links, incomplete: &self.far_ends_of_omitted_links })
    }

    /// Returns the object of one of the subgraph's nodes.
    pub fn object(&self, node: NodeId) -> &Object {
        &self.objects[&node.object].object
    }

    /// Removes the ports that lead nowhere, unless they are roots. Each UDP socket has edges to the
    /// ports at which it could meet another socket of its host, and usually meets none.
    pub fn remove_unused_ports(&mut self) {
        let is_port = |node: &NodeId| node.object.kind() == Kind::Port;
        if !self.nodes.keys().any(is_port) {
            return;
        }
        let mut used: BTreeSet<_> =
            self.links.iter().map(|link| link.near).filter(is_port).collect();
        used.extend(self.frontier.keys());
        let is_retained = |node: &NodeId| !is_port(node) || used.contains(node);
        self.links.retain(|link| is_retained(&link.far));
        self.nodes.retain(|node, reached| is_retained(node) || reached.via.is_none());
    }
}
