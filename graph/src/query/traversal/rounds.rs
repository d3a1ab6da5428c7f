//! The traversal's main loop. The parent module describes the algorithm.
//!
//! Each round reads the edges of its visits from the store and collects them as *steps*. The far ends of
//! a batch of steps are loaded together, and each step then becomes one link for each version of its far
//! end. [`Progress`] decides what a link adds.
//!
//! A *visit* is a node with a span of time in which its edges are to be followed. An edge's *near*
//! end is the visited node, and its *far* end is the other.

use std::collections::BTreeSet;
use std::iter;
use std::sync::Arc;

use foldhash::HashMap;

use super::options::TraversalOptions;
use super::progress::{Progress, Visit};
use super::subgraph::{Link, ReverseIndex, Subgraph};
use crate::query::budget::{BudgetMeter, Limit};
use crate::query::cross_host::PeerFinder;
use crate::store::{EdgeIter, LocatedObject, Occurrence, Reader};
use crate::{Direction, Edge, NodeId, ObjectId, Op, Result, Span, Time};

/// The far ends of this many edges are loaded at once. The budget is checked as often.
const STEPS_PER_BATCH: usize = 2048;

/// An edge that has been read, and whose far end may not be loaded yet.
struct Step {
    /// The near node, and the part of its reach that the edge is followed for.
    visit: Visit,
    /// The part of the near node's reach whose edges earlier rounds have followed, if any.
    followed_span: Option<Span>,
    edge: Edge,
}

/// The edges that one pass over a round's visits follows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    /// Follows the edges that are not marked as imported. In a store that has only imports, none is marked.
    Recorded,
    Imported,
}

struct Traversal<'a> {
    reader: &'a Reader<'a>,
    options: TraversalOptions<'a>,
    meter: &'a BudgetMeter<'a>,
    objects: HashMap<ObjectId, Arc<LocatedObject>>,
    /// Finds the ends of connections on other hosts. A store with one host needs none.
    peer_finder: Option<PeerFinder<'a>>,
    /// The edges of `options.within`, which spare reading them from the store again.
    reverse_index: Option<ReverseIndex<'a>>,
    progress: Progress,
}

/// Finds the nodes that have a causal path to the roots going back, or from them going forward.
pub(in crate::query) fn traverse<'a>(
    reader: &'a Reader<'a>,
    roots: &[NodeId],
    options: TraversalOptions<'_>,
    meter: &BudgetMeter<'_>,
) -> Result<Subgraph> {
    let mut traversal = Traversal {
        reader,
        options,
        meter,
        objects: HashMap::default(),
        peer_finder: PeerFinder::new(reader),
        reverse_index: options.within.and_then(Subgraph::reverse_index),
        progress: Progress::default(),
    };
    traversal.add_roots(roots)?;
    traversal.run_rounds()?;
    let Traversal { objects, peer_finder, progress, .. } = traversal;
    let has_omitted_peers = peer_finder.is_some_and(|finder| finder.has_omitted_peers());
    Ok(progress.into_subgraph(options.direction, objects, has_omitted_peers))
}

impl<'a> Traversal<'a> {
    fn add_roots(&mut self, roots: &[NodeId]) -> Result<()> {
        let options = self.options;
        self.load_objects(roots.iter().map(|root| root.object))?;
        for &root in roots {
            let object = &self.objects[&root.object].object;
            let reach = options.reach(object, root, Span::instant(options.bound));
            // A trace always returns its roots, but a `path` only those that lie on a path.
            if reach.is_some() || options.within.is_none() {
                self.meter.charge_node(object);
                self.progress.add_root(root, reach, options.bound);
            }
        }
        Ok(())
    }

    fn run_rounds(&mut self) -> Result<()> {
        // The visits whose recorded edges have been followed, and whose imported edges are still waiting.
        let mut deferred = Vec::new();
        for depth in 1.. {
            let visits = self.progress.take_visits();
            let connections = std::mem::take(&mut self.progress.connections_to_cross);
            if visits.is_empty() && connections.is_empty() && deferred.is_empty() {
                break;
            }
            self.progress.is_past_max_depth = depth > self.options.max_depth;
            self.follow_edges(&visits, Pass::Recorded)?;
            self.cross_to_other_hosts(connections)?;
            if self.reader.manifest.has_recordings_and_imports() {
                deferred.extend(visits.into_iter().filter(|visit| self.is_in_imports(visit.node)));
                if !self.progress.has_extensions() || self.options.max_depth != usize::MAX {
                    deferred.sort_unstable();
                    self.follow_edges(&std::mem::take(&mut deferred), Pass::Imported)?;
                }
            }
            self.progress.schedule_revisits(self.options.direction);
        }
        Ok(())
    }

    fn is_in_imports(&self, node: NodeId) -> bool {
        let occurrences = &self.objects[&node.object].occurrences;
        occurrences.iter().any(|occurrence| self.reader.is_imported(occurrence.slice))
    }

    /// Loads those of the objects that are not loaded yet.
    fn load_objects(&mut self, ids: impl Iterator<Item = ObjectId>) -> Result<()> {
        let mut ids: Vec<_> = ids.filter(|id| !self.objects.contains_key(id)).collect();
        ids.sort_unstable();
        ids.dedup();
        for located in self.reader.locate_cached(&ids, self.options.direction)? {
            self.meter.charge(located.bytes_in_memory());
            self.objects.insert(located.object.id, located);
        }
        Ok(())
    }

    /// Returns the edges that overlap a visit, closest in time first. The imported pass reads the
    /// recorded edges too, since a recorded edge may repeat or close an imported one.
    fn read_edges(&self, Visit { node, span }: Visit, pass: Pass) -> EdgeIter<'a> {
        let direction = self.options.direction;
        let read = |occurrences: &[Occurrence]| {
            EdgeIter::new(self.reader, node.object, occurrences, direction, direction, span)
        };
        let occurrences = &self.objects[&node.object].occurrences[..];
        match self.reverse_index.as_ref().and_then(|index| index.edges_to(node)) {
            Some(known_edges) => read(&[]).with_edges(known_edges),
            None if pass == Pass::Recorded && self.reader.manifest.has_recordings_and_imports() => {
                read(&self.reader.recorded_occurrences(occurrences))
            }
            None => read(occurrences),
        }
    }

    /// Returns the part of the node's reach that a traversal meets after the visit's span. Earlier rounds
    /// have followed that part's edges.
    fn followed_span(&self, Visit { node, span }: Visit) -> Option<Span> {
        let reach = self.progress.nodes[&node].reach;
        match self.options.direction {
            Direction::Back if reach.start < span.start => {
                Some(Span::new(reach.start, Time(span.start.0 - 1)))
            }
            Direction::Forward if span.end < reach.end => {
                Some(Span::new(Time(span.end.0 + 1), reach.end))
            }
            _ => None,
        }
    }

    /// Follows the recorded or the imported edges of each visit.
    fn follow_edges(&mut self, visits: &[Visit], pass: Pass) -> Result<()> {
        let TraversalOptions { direction, hidden_layer, within, max_fan_out, .. } = self.options;
        let follows_imported = pass == Pass::Imported;
        let mut steps = Vec::new();
        self.progress.stopped_node = None;
        for (index, &visit) in visits.iter().enumerate() {
            let edges = self.read_edges(visit, pass);
            let followed_span = self.followed_span(visit);
            // The first iteration has no edge, so that the budget is also checked for a node without any.
            for (edges_read, edge) in iter::once(None).chain(edges.map(Some)).enumerate() {
                let edge = edge.transpose()?;
                let edge_span = edge.and_then(|edge| edge.span.intersection(visit.span));
                let current_span = edge_span.unwrap_or(visit.span);
                if edges_read % STEPS_PER_BATCH == 0
                    && let Some(limit) = self.meter.exceeded_limit()?
                {
                    self.flush_steps(&mut steps)?;
                    let current = Visit { span: current_span, ..visit };
                    let unfinished = iter::once(current).chain(visits[index + 1..].iter().copied());
                    self.progress.abort_round(unfinished, direction, limit);
                    return Ok(());
                }
                if edges_read > max_fan_out {
                    self.flush_steps(&mut steps)?;
                    let started = self.objects[&visit.node.object].object.started();
                    let resume_at = direction.first_instant(current_span);
                    self.progress.leave_hub(visit, resume_at, started, direction);
                    break;
                }

                let Some(edge) = edge else { continue };
                if edge.layer == hidden_layer || edge.is_imported != follows_imported {
                    continue;
                }
                let far_end = edge.far_end(direction);
                if within.is_some_and(|outer| !outer.objects.contains_key(&far_end)) {
                    continue;
                }
                steps.push(Step { visit, followed_span, edge });
                // A step that a limit will refuse is flushed at once, so that no further edge is read.
                let will_be_refused = self.progress.limit_on_new_nodes(&self.options).is_some()
                    && !self.objects.contains_key(&far_end);
                if will_be_refused || steps.len() >= STEPS_PER_BATCH {
                    self.flush_steps(&mut steps)?;
                }
                if self.progress.stopped_node == Some(visit.node) {
                    break;
                }
            }
        }
        self.flush_steps(&mut steps)
    }

    /// Loads the far ends of the steps, and adds a link for each version of them that a step reaches.
    fn flush_steps(&mut self, steps: &mut Vec<Step>) -> Result<()> {
        let options = self.options;
        let direction = options.direction;
        // Past a limit nothing more is loaded, but steps between known nodes still become links.
        if self.progress.limit_on_new_nodes(&options).is_none() && !self.meter.is_out_of_memory() {
            self.load_objects(steps.iter().map(|step| step.edge.far_end(direction)))?;
        }
        let Self { objects, progress, meter, .. } = self;
        progress.links.reserve(steps.len());
        progress.nodes.reserve(objects.len().saturating_sub(progress.nodes.len()));
        for Step { visit: Visit { node: near, span }, followed_span, edge } in steps.drain(..) {
            if progress.stopped_node == Some(near) {
                continue;
            }
            let resume_at = direction.first_instant(edge.span.intersection(span).unwrap_or(span));
            let Some(far_located) = objects.get(&edge.far_end(direction)) else {
                let limit = progress.limit_on_new_nodes(&options).unwrap_or(Limit::MaxMemory);
                progress.stop_at(near, resume_at, direction, limit);
                continue;
            };
            let near_object = &objects[&near.object].object;
            let far_object = &far_located.object;

            // The flow lasts only as long as both its ends allow.
            let near_end = near_object.clip_edge_span(edge.span).end;
            let far_end = far_object.clip_edge_span(edge.span).end;
            let flow = Span::new(edge.span.start, near_end.min(far_end));
            let Some(causal_span) = flow.intersection(span) else { continue };
            // A long edge can overlap several of the near node's visits.
            let followed_flow = followed_span.and_then(|followed| followed.intersection(flow));

            for far in far_object.nodes_in(causal_span) {
                let link = Link { edge, near, far };
                if edge.op == Op::CopyUp && is_discarded_copy(&link, direction, objects) {
                    continue;
                }
                let Some(reach) = options.reach(far_object, far, causal_span) else { continue };
                let was_followed = followed_flow.is_some_and(|followed| {
                    options.reach(far_object, far, followed).is_some()
                        && followed.overlaps(far_object.version_span(far))
                });
                if let Err(limit) =
                    progress.add_link(link, was_followed, reach, far_object, &options, meter)
                {
                    progress.stop_at(near, resume_at, direction, limit);
                    break;
                }
            }
        }
        Ok(())
    }

    /// Passes the local reach of each connection to the connection's ends on other hosts.
    fn cross_to_other_hosts(&mut self, connections: BTreeSet<NodeId>) -> Result<()> {
        let options = self.options;
        let direction = options.direction;
        for near in connections {
            let Some(peer_finder) = &mut self.peer_finder else { break };
            let local_reach = self.progress.local_reaches[&near];
            let resume_at = direction.first_instant(local_reach);
            if let Some(limit) = self.meter.exceeded_limit()? {
                self.progress.stop_at(near, resume_at, direction, limit);
                continue;
            }
            for peer in peer_finder.peers_of(near)? {
                let far = peer.node;
                self.load_objects(iter::once(far.object))?;
                let far_object = &self.objects[&far.object].object;
                // Sent data waits until the connection is accepted, so the far end is reached whatever
                // the clocks say: at least its first record going back, and its last instant going forward.
                let always_reached = match direction {
                    Direction::Back => peer.far_in_use.start,
                    Direction::Forward => far_object.version_span(far).end,
                };
                let flow = peer.offset.convert(local_reach).hull(Span::instant(always_reached));
                let Some(reach) = options.reach(far_object, far, flow) else { continue };

                let (cause, effect) = direction.orient(near.object, far.object);
                // The edge's times are those of its cause's host.
                let (cause_in_use, _) = direction.orient(peer.near_in_use, peer.far_in_use);
                let edge = Edge {
                    is_inferred: peer.is_inferred,
                    is_imported: peer.is_imported,
                    ..Edge::new(cause, effect, Op::Deliver, cause_in_use)
                };
                let link = Link { edge, near, far };
                let progress = &mut self.progress;
                let was_followed =
                    progress.clock_offsets.insert((near, far), peer.offset).is_some();
                if let Err(limit) =
                    progress.add_link(link, was_followed, reach, far_object, &options, self.meter)
                {
                    progress.stop_at(near, resume_at, direction, limit);
                }
            }
        }
        Ok(())
    }
}

/// Whether a truncation has discarded the data that a copy-up link carries. Only the first version of the
/// copy has the lower file's content.
fn is_discarded_copy(
    link: &Link,
    direction: Direction,
    objects: &HashMap<ObjectId, Arc<LocatedObject>>,
) -> bool {
    let (_lower, copy) = direction.orient(link.near, link.far);
    if link.edge.is_imported {
        copy.version_start != Time::MIN
    } else {
        !objects[&copy.object].object.is_first_version(copy)
    }
}
