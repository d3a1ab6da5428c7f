//! The state of a running traversal: what it has found, and what its next round has to do.
//!
//! This module decides what one link adds, and reads nothing from the store. `rounds` feeds it the links.
//!
//! The search is breadth-first, and each *round* is one hop. A *link* is an edge as it is followed from
//! its *near* node to its *far* one. A node's *reach* is the time span in which it has a causal path to
//! or from a root. The *frontier* holds the nodes at which a limit stopped the search.
//!
//! A *thin* traversal limits how many of a node's edges it follows in one visit, and a node with more is
//! a *hub*. If a link arrives at a hub at a time that no visit has covered, the hub is *revisited* from
//! that time. The parent module has a worked example of reaches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::options::TraversalOptions;
use super::parallel::{MAX_PARALLEL_LINKS, ParallelLinkCounts};
use super::subgraph::{Link, Reached, Subgraph};
use crate::object::Object;
use crate::query::budget::{BudgetMeter, EDGE_BYTES, Limit};
use crate::query::cross_host::ClockOffset;
use crate::store::LocatedObject;
use crate::{Direction, Kind, NodeId, ObjectId, Span, Time};

/// The maximum number of times that a thin traversal revisits one hub.
const MAX_REVISITS: usize = 16;
/// How long after a process's start its first flows come, such as the loading of its program.
const STARTUP_NS: u64 = 1_000_000_000;

/// A part of a node's reach whose edges are to be followed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Visit {
    pub node: NodeId,
    pub span: Span,
}

#[derive(Default)]
pub(super) struct Progress {
    // The results so far. `Subgraph` describes these fields.
    pub nodes: HashMap<NodeId, Reached>,
    pub links: Vec<Link>,
    pub clock_offsets: HashMap<(NodeId, NodeId), ClockOffset>,
    limit: Option<Limit>,
    frontier: BTreeMap<NodeId, Time>,
    excluded: HashSet<NodeId>,
    omitted_links: usize,
    far_ends_of_omitted_links: HashSet<ObjectId>,
    parallel_counts: ParallelLinkCounts,

    /// Whether this round is past the depth limit. It may then add links, but extend no reach.
    pub is_past_max_depth: bool,
    /// The node that a limit last stopped. Its remaining edges are skipped.
    pub stopped_node: Option<NodeId>,
    /// The span by which this round has extended each node's reach. The next round visits these.
    extensions: HashMap<NodeId, Span>,

    /// For each hub of a thin traversal, the times that have been looked at or are about to be.
    hub_visits: HashMap<NodeId, Vec<Span>>,
    /// The further visits to hubs that the next round makes.
    revisits: Vec<Visit>,
    /// The reach with which each link of a thin traversal has arrived at its far node. If that node
    /// turns out to be a hub, the arrival may call for a revisit.
    arrivals: Vec<Visit>,

    /// The part of each connection's reach that came by the edges of its own host.
    pub local_reaches: HashMap<NodeId, Span>,
    /// The connections whose local reach has grown, and is still to be passed to other hosts.
    pub connections_to_cross: BTreeSet<NodeId>,
}

impl Progress {
    /// Adds a root. A root without a reach is in the result, but none of its edges is followed.
    ///
    /// `bound` is the query's time limit: the latest time going back, and the earliest going forward.
    pub fn add_root(&mut self, root: NodeId, reach: Option<Span>, bound: Time) {
        self.nodes
            .insert(root, Reached { reach: reach.unwrap_or(Span::instant(bound)), via: None });
        if let Some(reach) = reach {
            self.extensions.insert(root, reach);
            self.extend_local_reach(root, reach);
        }
    }

    /// Removes and returns the visits of the next round, in a deterministic order.
    pub fn take_visits(&mut self) -> Vec<Visit> {
        let extensions = self.extensions.drain().map(|(node, span)| Visit { node, span });
        let mut visits: Vec<_> = extensions.chain(self.revisits.drain(..)).collect();
        visits.sort_unstable();
        visits
    }

    /// Whether this round has extended any reach.
    pub fn has_extensions(&self) -> bool {
        !self.extensions.is_empty() || !self.connections_to_cross.is_empty()
    }

    /// Returns the limit that forbids adding another node, if any.
    pub fn limit_on_new_nodes(&self, options: &TraversalOptions<'_>) -> Option<Limit> {
        if self.is_past_max_depth {
            Some(Limit::Depth)
        } else if self.nodes.len() >= options.max_nodes {
            Some(Limit::MaxNodes)
        } else {
            None
        }
    }

    /// Adds a link that gives its far node the reach `reach`. If that extends the node's reach, the next
    /// round visits the extension.
    ///
    /// `was_followed` says that an earlier round has already offered this link. The error is the limit
    /// that refuses the link.
    pub fn add_link(
        &mut self,
        link: Link,
        was_followed: bool,
        reach: Span,
        far_object: &Object,
        options: &TraversalOptions<'_>,
        meter: &BudgetMeter<'_>,
    ) -> Result<(), Limit> {
        let far = link.far;
        let old_reach = self.nodes.get(&far).map(|reached| reached.reach);
        let extension = match old_reach {
            None if self.excluded.contains(&far) || (options.is_excluded)(far_object, far) => {
                if self.excluded.insert(far) {
                    meter.charge(size_of::<Link>());
                }
                return Ok(());
            }
            None => match self.limit_on_new_nodes(options) {
                Some(limit) => return Err(limit),
                None => Some(reach),
            },
            // A backward traversal moves a reach's end later, and a forward one moves its start earlier.
            Some(old) if reach.end > old.end => Some(Span::new(Time(old.end.0 + 1), reach.end)),
            Some(old) if reach.start < old.start => {
                Some(Span::new(reach.start, Time(old.start.0 - 1)))
            }
            Some(_) => None,
        };
        if extension.is_some() && self.is_past_max_depth {
            return Err(Limit::Depth);
        }
        if meter.is_out_of_memory() {
            return Err(Limit::MaxMemory);
        }

        if let Some(extension) = extension {
            if old_reach.is_none() {
                meter.charge_node(far_object);
            }
            self.nodes.insert(far, Reached { reach, via: Some(link) });
            self.extensions
                .entry(far)
                .and_modify(|span| *span = span.hull(extension))
                .or_insert(extension);
        }
        if !link.edge.crosses_hosts() {
            self.extend_local_reach(far, reach);
        }
        if options.is_thin() {
            self.arrivals.push(Visit { node: far, span: reach });
        }

        if extension.is_none() && was_followed {
            return Ok(());
        }
        let parallel_links = self.parallel_counts.counter(&link);
        if extension.is_none() && *parallel_links >= MAX_PARALLEL_LINKS {
            self.omitted_links += 1;
            self.far_ends_of_omitted_links.insert(far.object);
        } else {
            *parallel_links += 1;
            self.links.push(link);
            meter.charge(EDGE_BYTES);
        }
        Ok(())
    }

    /// Extends a connection's local reach, and queues the connection for crossing if that has grown.
    fn extend_local_reach(&mut self, node: NodeId, reach: Span) {
        if node.object.kind() != Kind::Socket {
            return;
        }
        let old = self.local_reaches.get(&node).copied();
        let new = old.map_or(reach, |old| old.hull(reach));
        self.local_reaches.insert(node, new);
        if old != Some(new) {
            self.connections_to_cross.insert(node);
        }
    }

    /// Puts a node in the frontier, because `limit` has kept the traversal from following the node's
    /// edges from `resume_at` on.
    pub fn stop_at(&mut self, node: NodeId, resume_at: Time, direction: Direction, limit: Limit) {
        // Of several stops at one node, the one that leaves the most to do counts.
        let time = self.frontier.entry(node).or_insert(resume_at);
        *time = match direction {
            Direction::Back => resume_at.max(*time),
            Direction::Forward => resume_at.min(*time),
        };
        self.limit = self.limit.max(Some(limit));
        self.stopped_node = Some(node);
    }

    /// Gives up the rest of a round because time or memory has run out. The `unfinished` visits, and the
    /// extensions that the next round would have visited, all enter the frontier.
    pub fn abort_round(
        &mut self,
        unfinished: impl Iterator<Item = Visit>,
        direction: Direction,
        limit: Limit,
    ) {
        self.revisits.clear();
        self.arrivals.clear();
        let extensions = self.extensions.drain().map(|(node, span)| Visit { node, span });
        let visits: Vec<_> = unfinished.chain(extensions).collect();
        for Visit { node, span } in visits {
            self.stop_at(node, direction.first_instant(span), direction, limit);
        }
    }

    /// Ends a visit at `resume_at` because its node is a hub. `started` is the hub's start if it is a
    /// process.
    pub fn leave_hub(
        &mut self,
        Visit { node: hub, span }: Visit,
        resume_at: Time,
        started: Option<Time>,
        direction: Direction,
    ) {
        self.stop_at(hub, resume_at, direction, Limit::MaxNodes);
        // This round may have other visits to the hub, whose edges must not be skipped.
        self.stopped_node = None;
        let visited = self.hub_visits.entry(hub).or_default();
        // A backward visit follows the latest edges first, so it can stop before it finds how a process
        // began. The first time that this happens, two revisits are scheduled: one from the process's
        // start, and one from `STARTUP_NS` later, which finds the loading of its program.
        if let Some(start) = started
            && visited.is_empty()
            && direction == Direction::Back
        {
            for end in [start, Time(start.0.saturating_add(STARTUP_NS))] {
                if let Some(span) = Span::new(Time::MIN, end).intersection(span) {
                    self.revisits.push(Visit { node: hub, span });
                }
            }
        }
        visited.push(match direction {
            Direction::Back => Span::new(resume_at, span.end),
            Direction::Forward => Span::new(span.start, resume_at),
        });
    }

    /// Schedules a revisit for each arrival at a hub at a time that has not been looked at.
    pub fn schedule_revisits(&mut self, direction: Direction) {
        for arrival in std::mem::take(&mut self.arrivals) {
            let time = direction.first_instant(arrival.span);
            if self.extensions.contains_key(&arrival.node) {
                // Only the next round will show whether this node is a hub.
                self.arrivals.push(arrival);
            } else if let Some(visited) = self.hub_visits.get_mut(&arrival.node)
                // Each revisit adds two entries: one here, and one when it leaves the hub.
                && visited.len() < 2 * MAX_REVISITS
                && !visited.iter().any(|span| span.contains(time))
            {
                visited.push(Span::instant(time));
                self.revisits.push(arrival);
            }
        }
    }

    /// Returns the traversal's result. `has_omitted_peers` says that some connection may have more ends
    /// on other hosts than those that were followed.
    pub fn into_subgraph(
        mut self,
        direction: Direction,
        objects: HashMap<ObjectId, Arc<LocatedObject>>,
        has_omitted_peers: bool,
    ) -> Subgraph {
        self.links.sort_unstable();
        self.links.dedup();
        Subgraph {
            direction,
            nodes: self.nodes.into_iter().collect(),
            links: self.links,
            objects,
            clock_offsets: self.clock_offsets,
            has_omitted_peers,
            limit: self.limit,
            frontier: self.frontier,
            excluded_nodes: self.excluded.len(),
            omitted_links: self.omitted_links,
            far_ends_of_omitted_links: self.far_ends_of_omitted_links,
        }
    }
}
