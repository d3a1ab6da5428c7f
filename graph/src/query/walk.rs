//! The time-respecting traversal.
//!
//! Each node that is found has a *reach*. That starts at one end of the node's life, and can only
//! grow. Each round follows the edges in what was added to each reach, so rounds count hops. A node's
//! edges are taken closest in time first, and the first that a limit refuses puts it in the frontier.
//!
//! A connection's reach passes to its end on another host, longer by as much as their clocks may differ.
//! Only what came by its own host's edges is passed on, or the two would lengthen each other for ever.
//!
//! Imported edges wait until no recorded edge is left to follow, so that they cannot use up a limit first. With a
//! limit on depth, they wait only until the end of their round, since rounds must then count hops.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::across::{AllPeers, Clock};
use super::budget::{EDGE_BYTES, Limit, Meter};
use super::subgraph::{Link, Reached, Subgraph, WayBack};
use crate::object::Object;
use crate::store::{EdgeIter, LocatedObject, Occurrence, Reader};
use crate::{Direction, Edge, Kind, Layer, NodeId, ObjectId, Op, Result, Span, Time};

/// The far ends of this many edges are fetched at once.
const EDGES_AT_ONCE: usize = 2048;
/// Of one op between two nodes. More are kept only where they lengthen a reach.
pub(super) const MAX_PARALLEL: u32 = 32;
/// How often a thin walk comes back to a hub, for what is close to another of its flows.
const MAX_VISITS: usize = 16;
const START_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(super) struct Rules<'a> {
    pub direction: Direction,
    /// The time by which a path back must end, or from which a path forward may start.
    pub bound: Time,
    pub depth: usize,
    pub max_nodes: usize,
    /// A thin walk follows only this many of a node's edges at a time, so that a hub cannot use it up.
    pub max_branches: usize,
    /// The layer of the other granularity.
    pub hidden: Layer,
    pub is_excluded: &'a dyn Fn(&Object, NodeId) -> bool,
    /// Keeps to the nodes of a walk in the other direction, and to their reaches there.
    pub within: Option<&'a Subgraph>,
}

/// An edge to follow, and the part of the near node's reach that it is followed for.
struct Step {
    near: NodeId,
    span: Span,
    /// The part for which the edge has been followed before, if any.
    earlier: Option<Span>,
    edge: Edge,
}

struct Walk<'a> {
    reader: &'a Reader<'a>,
    rules: Rules<'a>,
    meter: &'a Meter<'a>,
    objects: HashMap<ObjectId, Arc<LocatedObject>>,
    peers: Option<AllPeers<'a>>,
    way_back: Option<WayBack<'a>>,
    found: Found,
}

#[derive(Default)]
struct Found {
    nodes: HashMap<NodeId, Reached>,
    links: Vec<Link>,
    parallel: Parallel,
    excluded: HashSet<NodeId>,
    repeats: usize,
    thinned: HashSet<ObjectId>,
    is_too_deep: bool,
    limit: Option<Limit>,
    frontier: BTreeMap<NodeId, Time>,
    /// What this round has added to each reach, and the node whose edges it last gave up on.
    added: HashMap<NodeId, Span>,
    stopped: Option<NodeId>,
    /// In a thin walk, the times that have been looked at of each hub, and those that are to be.
    visits: HashMap<NodeId, Vec<Span>>,
    again: Vec<(NodeId, Span)>,
    /// The reaches with which it has come to nodes that may turn out to be hubs.
    met: Vec<(NodeId, Span)>,
    /// Each connection's reach by its own host's edges, and those whose has grown in this round.
    own_reaches: HashMap<NodeId, Span>,
    to_cross: BTreeSet<NodeId>,
    clocks: HashMap<(NodeId, NodeId), Clock>,
}

/// A far end and an op.
type Branch = (NodeId, Op);

/// Counts the links that have the same ends and op. Nearly all are alone, and are forgotten once the
/// walk moves on to another node.
#[derive(Default)]
struct Parallel {
    near: Option<NodeId>,
    counts: HashMap<Branch, u32>,
    earlier: HashMap<NodeId, Vec<(Branch, u32)>>,
}

impl Parallel {
    fn count(&mut self, link: &Link) -> &mut u32 {
        if let Some(last) = self.near.replace(link.near).filter(|&last| last != link.near) {
            let several = Vec::from_iter(self.counts.drain().filter(|&(_, count)| count > 1));
            self.earlier.extend((!several.is_empty()).then_some((last, several)));
            self.counts.shrink_to(256);
            self.counts.extend(self.earlier.remove(&link.near).into_iter().flatten());
        }
        self.counts.entry((link.far, link.edge.op)).or_default()
    }
}

pub(super) fn walk<'a>(
    reader: &'a Reader<'a>,
    roots: &[NodeId],
    rules: Rules<'_>,
    meter: &Meter<'_>,
) -> Result<Subgraph> {
    let (objects, peers, found) = (HashMap::default(), AllPeers::new(reader), Found::default());
    let way_back = rules.within.and_then(Subgraph::way_back);
    let mut walk = Walk { reader, rules, meter, objects, peers, way_back, found };
    walk.load(roots.iter().map(|root| root.object))?;
    for &root in roots {
        let object = &walk.objects[&root.object].object;
        let reach = rules.reach(object, root, Span::instant(rules.bound));
        if reach.is_some() || rules.within.is_none() {
            let reached = Reached { reach: reach.unwrap_or(Span::instant(rules.bound)), via: None };
            meter.spend_on_node(object);
            walk.found.nodes.insert(root, reached);
            if let Some(reach) = reach {
                walk.found.added.insert(root, reach);
                walk.found.note_own_reach(root, reach);
            }
        }
    }
    let mut waiting = Vec::new();
    for depth in 1.. {
        let mut added = Vec::from_iter(walk.found.added.drain().chain(walk.found.again.drain(..)));
        let to_cross = std::mem::take(&mut walk.found.to_cross);
        if added.is_empty() && to_cross.is_empty() && waiting.is_empty() {
            break;
        }
        added.sort_unstable();
        (walk.found.is_too_deep, walk.found.stopped) = (depth > rules.depth, None);
        walk.round(&added, false)?;
        walk.cross(to_cross)?;
        if reader.manifest.has_recordings_and_imports() {
            waiting
                .extend(added.into_iter().filter(|&(node, _)| walk.may_have_imported_edges(node)));
            let is_idle = walk.found.added.is_empty() && walk.found.to_cross.is_empty();
            if is_idle || rules.depth != usize::MAX {
                waiting.sort_unstable();
                walk.found.stopped = None;
                walk.round(&std::mem::take(&mut waiting), true)?;
            }
        }
        walk.found.plan_visits(rules.direction);
    }
    let Walk {
        objects,
        peers,
        found: Found { nodes, mut links, clocks, limit, frontier, excluded, repeats, thinned, .. },
        ..
    } = walk;
    links.sort_unstable();
    links.dedup();
    let nodes = nodes.into_iter().collect();
    let (direction, excluded) = (rules.direction, excluded.len());
    let has_more_peers = peers.is_some_and(|peers| peers.has_left_out());
    Ok(Subgraph {
        direction,
        nodes,
        links,
        objects,
        clocks,
        has_more_peers,
        limit,
        frontier,
        excluded,
        repeats,
        thinned,
    })
}

impl Rules<'_> {
    /// The instants of a node's life from which one of `instants` can still be met.
    fn reach(&self, object: &Object, node: NodeId, instants: Span) -> Option<Span> {
        let reach = object.version_span(node).intersection(match self.direction {
            Direction::Back => Span::new(Time::MIN, instants.end),
            Direction::Forward => Span::new(instants.start, Time::MAX),
        })?;
        self.within.map_or(Some(reach), |other| other.nodes.get(&node)?.reach.intersection(reach))
    }
}

impl<'a> Walk<'a> {
    fn may_have_imported_edges(&self, node: NodeId) -> bool {
        self.objects[&node.object]
            .occurrences
            .iter()
            .any(|place| self.reader.is_imported(place.slice))
    }

    /// Imported edges are read together with recorded ones, which may repeat or close them.
    fn edges(&self, node: NodeId, span: Span, with_imported: bool) -> EdgeIter<'a> {
        let object = node.object;
        let (places, direction) = (&self.objects[&object].occurrences[..], self.rules.direction);
        let from = |places: &[Occurrence]| {
            EdgeIter::new(self.reader, object, places, direction, direction, span)
        };
        match self.way_back.as_ref().and_then(|way| way.edges(node)) {
            Some(known) => from(&[]).with_edges(known),
            None if with_imported || !self.reader.manifest.has_recordings_and_imports() => {
                from(places)
            }
            None => from(&self.reader.recorded_occurrences(places)),
        }
    }

    fn load(&mut self, ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let mut ids = Vec::from_iter(ids.filter(|id| !self.objects.contains_key(id)));
        ids.sort_unstable();
        ids.dedup();
        for found in self.reader.locate_cached(&ids, self.rules.direction)? {
            self.meter.spend(found.bytes_in_memory());
            self.objects.insert(found.object.id, found);
        }
        Ok(())
    }

    /// Follows either the recorded or the imported edges.
    fn round(&mut self, added: &[(NodeId, Span)], is_imported: bool) -> Result<()> {
        let (Rules { direction, hidden, within, .. }, mut steps) = (self.rules, Vec::new());
        for (index, &(near, span)) in added.iter().enumerate() {
            let edges = self.edges(near, span, is_imported);
            let reach = self.found.nodes[&near].reach;
            let earlier = match direction {
                Direction::Back if reach.start < span.start => {
                    Some(Span::new(reach.start, Time(span.start.0 - 1)))
                }
                Direction::Forward if span.end < reach.end => {
                    Some(Span::new(Time(span.end.0 + 1), reach.end))
                }
                _ => None,
            };
            // Each node is looked at once without an edge, so that those with none take their time too.
            for (count, edge) in [None].into_iter().chain(edges.map(Some)).enumerate() {
                let edge = edge.transpose()?;
                let left = edge.and_then(|edge| edge.span.intersection(span)).unwrap_or(span);
                if count % EDGES_AT_ONCE == 0
                    && let Some(limit) = self.meter.check()?
                {
                    self.take_all(&mut steps)?;
                    let rest = [(near, left)].into_iter().chain(added[index + 1..].iter().copied());
                    self.found.again.clear();
                    self.found.met.clear();
                    for (node, span) in Vec::from_iter(rest.chain(self.found.added.drain())) {
                        self.found.stop(node, span, direction, limit);
                    }
                    return Ok(());
                }
                if count > self.rules.max_branches {
                    self.take_all(&mut steps)?;
                    self.leave_hub(near, span, left);
                    break;
                }
                let Some(edge) =
                    edge.filter(|edge| edge.layer != hidden && edge.is_imported == is_imported)
                else {
                    continue;
                };
                let peer = edge.near_and_far(direction).1;
                if within.is_some_and(|other| !other.objects.contains_key(&peer)) {
                    continue;
                }
                steps.push(Step { near, span, earlier, edge });
                let is_refused =
                    self.found.refusal(&self.rules).is_some() && !self.objects.contains_key(&peer);
                if is_refused || steps.len() >= EDGES_AT_ONCE {
                    self.take_all(&mut steps)?;
                }
                if self.found.stopped == Some(near) {
                    break;
                }
            }
        }
        self.take_all(&mut steps)
    }

    fn cross(&mut self, connections: BTreeSet<NodeId>) -> Result<()> {
        let (rules, direction) = (self.rules, self.rules.direction);
        for near in connections {
            let (Some(peers), own) = (&mut self.peers, self.found.own_reaches[&near]) else {
                break;
            };
            if let Some(limit) = self.meter.check()? {
                self.found.stop(near, own, direction, limit);
                continue;
            }
            for peer in peers.of(near)? {
                self.load([peer.node.object].into_iter())?;
                let (far, object) = (peer.node, &self.objects[&peer.node.object].object);
                // What was sent waits until the connection is accepted, so that much is always reached.
                let instants = peer.clock.convert(own).hull(match direction {
                    Direction::Back => Span::instant(peer.seen[1].start),
                    Direction::Forward => Span::instant(object.version_span(far).end),
                });
                let Some(reach) = rules.reach(object, far, instants) else { continue };
                let (cause, effect) = direction.orient(near.object, far.object);
                let span = direction.orient(peer.seen[0], peer.seen[1]).0;
                let edge = Edge {
                    is_inferred: peer.is_inferred,
                    is_imported: peer.is_imported,
                    ..Edge::new(cause, effect, Op::Deliver, span)
                };
                let is_known = self.found.clocks.insert((near, far), peer.clock).is_some();
                let link = (Link { edge, near, far }, is_known);
                if let Err(limit) = self.found.take(link, reach, object, &rules, self.meter) {
                    self.found.stop(near, own, direction, limit);
                }
            }
        }
        Ok(())
    }

    /// The edges of `span` have been followed as far as one in `left`. How a process began is never left.
    fn leave_hub(&mut self, hub: NodeId, span: Span, left: Span) {
        let (direction, found) = (self.rules.direction, &mut self.found);
        found.stop(hub, left, direction, Limit::MaxNodes);
        // This round may have other visits to it.
        found.stopped = None;
        let visits = found.visits.entry(hub).or_default();
        let started = self.objects[&hub.object].object.started();
        if let Some(start) = started.filter(|_| visits.is_empty() && direction == Direction::Back) {
            let parts = [start, Time(start.0.saturating_add(START_NS))]
                .map(|end| Span::new(Time::MIN, end));
            found
                .again
                .extend(parts.into_iter().filter_map(|part| Some((hub, part.intersection(span)?))));
        }
        visits.push(match direction {
            Direction::Back => Span::new(left.end, span.end),
            Direction::Forward => Span::new(span.start, left.start),
        });
    }

    fn take_all(&mut self, steps: &mut Vec<Step>) -> Result<()> {
        let (rules, meter, direction) = (self.rules, self.meter, self.rules.direction);
        if self.found.refusal(&rules).is_none() && !meter.is_out_of_memory() {
            self.load(steps.iter().map(|step| step.edge.near_and_far(direction).1))?;
        }
        let Self { objects, found, .. } = self;
        found.links.reserve(steps.len());
        found.nodes.reserve(objects.len().saturating_sub(found.nodes.len()));
        for Step { near, span, earlier, edge } in steps.drain(..) {
            if found.stopped == Some(near) {
                continue;
            }
            let left = edge.span.intersection(span).unwrap_or(span);
            let Some(peer) = objects.get(&edge.near_and_far(direction).1).map(|at| &at.object)
            else {
                found.stop(
                    near,
                    left,
                    direction,
                    found.refusal(&rules).unwrap_or(Limit::MaxMemory),
                );
                continue;
            };
            let [own, theirs] =
                [&objects[&near.object].object, peer].map(|it| it.clip_edge_span(edge.span));
            let whole = Span::new(edge.span.start, own.end.min(theirs.end));
            let Some(usable) = whole.intersection(span) else { continue };
            let before = earlier.and_then(|earlier| earlier.intersection(whole));
            for far in peer.nodes_in(usable) {
                // A truncation has thrown the copy away.
                let is_void = edge.op == Op::CopyUp && {
                    let copy = direction.orient(near, far).1;
                    if edge.is_imported {
                        copy.version_start != Time::MIN
                    } else {
                        !objects[&copy.object].object.is_first_version(copy)
                    }
                };
                let Some(reach) = rules.reach(peer, far, usable).filter(|_| !is_void) else {
                    continue;
                };
                let is_known = before.is_some_and(|before| {
                    rules.reach(peer, far, before).is_some()
                        && before.intersection(peer.version_span(far)).is_some()
                });
                if let Err(limit) =
                    found.take((Link { edge, near, far }, is_known), reach, peer, &rules, meter)
                {
                    found.stop(near, left, direction, limit);
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Found {
    /// Why no further node can be taken.
    fn refusal(&self, rules: &Rules<'_>) -> Option<Limit> {
        let is_full = self.nodes.len() >= rules.max_nodes;
        self.is_too_deep.then_some(Limit::Depth).or(is_full.then_some(Limit::MaxNodes))
    }

    fn note_own_reach(&mut self, node: NodeId, reach: Span) {
        if node.object.kind() == Kind::Socket {
            let known = self.own_reaches.get(&node).copied();
            let longer = known.map_or(reach, |known| known.hull(reach));
            self.own_reaches.insert(node, longer);
            self.to_cross.extend((known != Some(longer)).then_some(node));
        }
    }

    /// A node whose edges the next round follows is not yet known to be a hub.
    fn plan_visits(&mut self, direction: Direction) {
        for (node, reach) in std::mem::take(&mut self.met) {
            let moment = direction.orient(reach.start, reach.end).0;
            if self.added.contains_key(&node) {
                self.met.push((node, reach));
            } else if let Some(visits) = self.visits.get_mut(&node)
                && visits.len() < 2 * MAX_VISITS
                && !visits.iter().any(|visit| visit.contains(moment))
            {
                visits.push(Span::instant(moment));
                self.again.push((node, reach));
            }
        }
    }

    /// The node's edges that come after one in `left` have not been followed.
    fn stop(&mut self, node: NodeId, left: Span, direction: Direction, limit: Limit) {
        let time = direction.orient(left.start, left.end).0;
        let known = self.frontier.entry(node).or_insert(time);
        *known = direction.orient(time.min(*known), time.max(*known)).0;
        self.limit = self.limit.max(Some(limit));
        self.stopped = Some(node);
    }

    /// Adds a link, and notes by how much it makes its far end's reach grow.
    fn take(
        &mut self,
        (link, is_known): (Link, bool),
        reach: Span,
        peer: &Object,
        rules: &Rules<'_>,
        meter: &Meter<'_>,
    ) -> std::result::Result<(), Limit> {
        let known = self.nodes.get(&link.far).map(|known| known.reach);
        let growth = match known {
            None if self.excluded.contains(&link.far) || (rules.is_excluded)(peer, link.far) => {
                meter.spend(usize::from(self.excluded.insert(link.far)) * size_of::<Link>());
                return Ok(());
            }
            None => self.refusal(rules).map_or(Ok(Some(reach)), Err)?,
            Some(old) if reach.end > old.end => Some(Span::new(Time(old.end.0 + 1), reach.end)),
            Some(old) if reach.start < old.start => {
                Some(Span::new(reach.start, Time(old.start.0 - 1)))
            }
            Some(_) => None,
        };
        if growth.is_some() && self.is_too_deep {
            return Err(Limit::Depth);
        }
        if meter.is_out_of_memory() {
            return Err(Limit::MaxMemory);
        }
        if let Some(growth) = growth {
            if known.is_none() {
                meter.spend_on_node(peer);
            }
            self.nodes.insert(link.far, Reached { reach, via: Some(link) });
            self.added
                .entry(link.far)
                .and_modify(|span| *span = span.hull(growth))
                .or_insert(growth);
        }
        if !link.edge.crosses_hosts() {
            self.note_own_reach(link.far, reach);
        }
        if rules.max_branches != usize::MAX {
            self.met.push((link.far, reach));
        }
        if growth.is_none() && is_known {
            return Ok(());
        }
        let count = self.parallel.count(&link);
        if growth.is_none() && *count >= MAX_PARALLEL {
            self.repeats += 1;
            self.thinned.insert(link.far.object);
        } else {
            *count += 1;
            self.links.push(link);
            meter.spend(EDGE_BYTES);
        }
        Ok(())
    }
}
