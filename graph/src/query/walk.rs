//! The time-respecting traversal.
//!
//! Each node that is found has a *reach*: the instants at which it has a causal path to a root (or
//! from one, going forward). A reach starts at one end of the node's life, and can only grow. Each
//! round follows the edges in what was added to each reach, so rounds count hops, and each fetches
//! its whole frontier at once.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::object::Object;
use crate::{Direction, Edge, Graph, Kind, Layer, NodeId, ObjectId, Op, Result, Span, Time};

/// An edge between two particular lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Link {
    pub edge: Edge,
    pub near: NodeId,
    pub far: NodeId,
}

pub(super) struct Reached {
    pub reach: Span,
    /// The link that gave the reach. Following these leads to a root, along a causal path.
    pub via: Option<Link>,
    /// How many routine neighbours the story has taken out.
    pub folded: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub depth: usize,
    pub nodes: usize,
    /// The layer of the other granularity.
    pub hidden: Layer,
}

pub(super) struct Subgraph {
    pub direction: Direction,
    pub nodes: BTreeMap<NodeId, Reached>,
    pub links: BTreeSet<Link>,
    pub objects: HashMap<ObjectId, Object>,
    /// The first limit that was hit, and the nodes at which a limit stopped the walk.
    pub limit: Option<&'static str>,
    pub frontier: BTreeSet<NodeId>,
}

/// An object's edges in time order, each with the latest end up to it.
struct Timeline(Vec<(Edge, Time)>);

impl Timeline {
    fn new(edges: Vec<Edge>) -> Self {
        let with_latest_end = |latest: &mut Time, edge: Edge| {
            *latest = edge.span.end.max(*latest);
            Some((edge, *latest))
        };
        Self(edges.into_iter().scan(Time::MIN, with_latest_end).collect())
    }

    /// Includes every edge that overlaps the span.
    fn around(&self, span: Span) -> impl Iterator<Item = &Edge> {
        let first = self.0.partition_point(|&(_, latest_end)| latest_end < span.start);
        self.0[first..].iter().map(|(edge, _)| edge).take_while(move |e| e.span.start <= span.end)
    }
}

/// `bound` is the time by which a path back must end, or from which a path forward may start.
pub(super) fn walk(
    graph: &Graph,
    roots: &[NodeId],
    direction: Direction,
    bound: Time,
    limits: Limits,
) -> Result<Subgraph> {
    let mut found = Subgraph {
        direction,
        nodes: BTreeMap::new(),
        links: BTreeSet::new(),
        objects: HashMap::new(),
        limit: None,
        frontier: BTreeSet::new(),
    };
    let allowed = found.reach_from(Span::instant(bound));
    let mut timelines = HashMap::new();
    let mut added = BTreeMap::new();
    found.load_objects(graph, roots.iter().map(|root| root.object))?;
    for &root in roots {
        let reach = found.objects[&root.object].life(root).overlap(allowed);
        let reached =
            Reached { reach: reach.unwrap_or(Span::instant(bound)), via: None, folded: 0 };
        found.nodes.insert(root, reached);
        added.extend(reach.map(|reach| (root, reach)));
    }

    let mut depth = 0;
    while !added.is_empty() {
        let ids = missing(&timelines, added.keys().map(|node| node.object));
        let mut edges = graph.edges(&ids, direction, allowed)?;
        edges.iter_mut().for_each(|edges| edges.retain(|edge| edge.layer != limits.hidden));
        timelines.extend(ids.into_iter().zip(edges.into_iter().map(Timeline::new)));
        let edges_in = |(node, span): (&NodeId, &Span)| timelines[&node.object].around(*span);
        found.load_objects(
            graph,
            added.iter().flat_map(edges_in).map(|edge| edge.ends(direction).1),
        )?;

        depth += 1;
        let mut next = BTreeMap::new();
        for (&near, &span) in &added {
            for edge in edges_in((&near, &span)) {
                for (link, reach) in found.steps(near, span, edge) {
                    found.take(link, reach, depth > limits.depth, limits.nodes, &mut next);
                }
            }
        }
        added = next;
    }
    Ok(found)
}

fn missing<T>(loaded: &HashMap<ObjectId, T>, ids: impl Iterator<Item = ObjectId>) -> Vec<ObjectId> {
    Vec::from_iter(ids.filter(|id| !loaded.contains_key(id)).collect::<BTreeSet<_>>())
}

impl Subgraph {
    /// Each UDP socket has edges to the ports at which it could meet another. As a rule it meets none.
    pub fn drop_unused_ports(&mut self) {
        let is_port = |node: &NodeId| node.object.kind() == Kind::Port;
        let mut used: BTreeSet<_> =
            self.links.iter().map(|link| link.near).filter(is_port).collect();
        used.extend(&self.frontier);
        let is_kept = |node: &NodeId| !is_port(node) || used.contains(node);
        self.links.retain(|link| is_kept(&link.far));
        self.nodes.retain(|node, reached| is_kept(node) || reached.via.is_none());
    }
    fn load_objects(&mut self, graph: &Graph, ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let objects = graph.objects(&missing(&self.objects, ids))?;
        self.objects.extend(objects.into_iter().map(|object| (object.id, object)));
        Ok(())
    }

    /// The instants from which one of `instants` can still be met.
    fn reach_from(&self, instants: Span) -> Span {
        match self.direction {
            Direction::Back => Span::new(Time::MIN, instants.end),
            Direction::Forward => Span::new(instants.start, Time::MAX),
        }
    }

    /// The lives that an edge leads to during `span`, and the reach that each gets from it.
    fn steps(&self, near: NodeId, span: Span, edge: &Edge) -> Vec<(Link, Span)> {
        let peer = &self.objects[&edge.ends(self.direction).1];
        let usable = peer.clip(self.objects[&near.object].clip(edge.span)).overlap(span);
        let step = |usable: Span, far: NodeId| {
            // A truncation has thrown the copy away.
            if edge.op == Op::CopyUp && self.direction.order(near, far).1.born != Time::MIN {
                return None;
            }
            let reach = peer.life(far).overlap(self.reach_from(usable))?;
            Some((Link { edge: *edge, near, far }, reach))
        };
        let lives = usable.into_iter().flat_map(|u| peer.nodes_in(u).map(move |far| (u, far)));
        lives.filter_map(|(usable, far)| step(usable, far)).collect()
    }

    /// Adds a link, and notes in `added` by how much it makes its far end's reach grow.
    fn take(
        &mut self,
        link: Link,
        reach: Span,
        is_too_deep: bool,
        max_nodes: usize,
        added: &mut BTreeMap<NodeId, Span>,
    ) {
        let known = self.nodes.get(&link.far).map(|known| known.reach);
        let growth = match known {
            None => Some(reach),
            Some(old) if reach.end > old.end => Some(Span::new(Time(old.end.0 + 1), reach.end)),
            Some(old) if reach.start < old.start => {
                Some(Span::new(reach.start, Time(old.start.0 - 1)))
            }
            Some(_) => None,
        };
        if let Some(growth) = growth {
            if is_too_deep || (known.is_none() && self.nodes.len() >= max_nodes) {
                self.limit.get_or_insert(if is_too_deep { "depth" } else { "max-nodes" });
                self.frontier.insert(link.near);
                return;
            }
            self.nodes.insert(link.far, Reached { reach, via: Some(link), folded: 0 });
            let span = added.entry(link.far).or_insert(growth);
            *span = Span::new(span.start.min(growth.start), span.end.max(growth.end));
        }
        self.links.insert(link);
    }
}
