//! Picks the nodes that a story shows.
//!
//! A node's score is its value, plus its rarity, minus the cost of its cheapest path. Nodes are taken best
//! first while they fit, and each brings its whole path along. *Quotas* keep any one group of similar nodes
//! from filling the story.
//!
//! A node's *family* has the same program or type of file, and its *class* is the narrower group
//! that is also alike in detail (`similarity.rs`). An *arrival* is a node with one path to it
//! (`paths.rs`). `graph.rs` explains ordinary, routine and pass-through nodes.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use petgraph::graph::{EdgeIndex, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};

use super::graph::{Hop, Role, StoryGraph};
use super::paths::{Arrival, ArrivalId, MirroredSpan, Paths};
use super::rarity::RarityScorer;
use super::roles::is_named_in_arguments;
use crate::store::Reader;
use crate::{Direction, Kind, Result};

/// The most nodes that a story shows before any fold is opened.
pub const MAX_SHOWN_STORY_NODES: usize = 50;

// The values of nodes, in the same unit as the costs of paths.
const TARGET_VALUE: f32 = 100.0;
const ANOMALOUS_PROCESS_VALUE: f32 = 8.0;
const ENTRY_OR_EXIT_VALUE: f32 = 3.0;
const PROCESS_VALUE: f32 = 1.5;
const CHANGED_FILE_VALUE: f32 = 1.5;
/// The value of a file that one of its readers names in its arguments.
const NAMED_FILE_VALUE: f32 = 1.0;
/// The further value of an entry point, and of whatever one leads to.
const ENTRY_BONUS: f32 = 1.5;
/// The value that a node loses for each doubling of the size of its class.
const CLASS_PENALTY: f32 = 0.5;
/// The value that a node loses for each doubling of the size of its family.
const FAMILY_PENALTY: f32 = 0.3;
/// The most that a connection loses. A server's clients are alike by nature, and one of them may still be
/// the way in.
const MAX_SOCKET_PENALTY: f32 = 2.0;
/// How many of a file's flows are checked for a reader that names the file.
const MAX_CHECKED_READERS: usize = 8;

/// Imported nodes get more places than this only after the recorded nodes have had theirs.
const MAX_IMPORTED_AT_FIRST: usize = MAX_SHOWN_STORY_NODES / 3;
/// Rarity takes an index lookup, so it is scored only for this many recorded and as many imported nodes.
const SHORTLIST_LEN: usize = 400;
/// The shortlist takes this many nodes for each place in a quota.
const SHORTLISTED_PER_PLACE: usize = 8;

/// A group of nodes of which only a few are picked for their own sake. More can come along on the paths of
/// other nodes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Quota {
    Targets {
        is_root: bool,
        is_imported: bool,
    },
    Anomalies {
        is_imported: bool,
    },
    /// The members of a family that is more than half as large as a story.
    LargeFamily {
        hash: u64,
    },
    RepeatedClass {
        hash: u64,
    },
    /// The clients of one class after which their server did things of one class.
    Clients {
        class: u64,
        effect_class: u64,
    },
}

impl Quota {
    fn places(self) -> usize {
        match self {
            Self::Targets { .. } => 10,
            Self::Anomalies { .. } => 8,
            Self::LargeFamily { .. } => 12,
            Self::RepeatedClass { .. } => 1,
            Self::Clients { .. } => 2,
        }
    }
}

/// A node that may be picked, by way of one of its arrivals.
#[derive(Clone, Copy)]
struct Candidate {
    arrival: ArrivalId,
    score: f32,
}

/// The nodes that a story shows, and the paths by which it does.
pub(super) struct Selection<'a> {
    pub graph: &'a StoryGraph<'a>,
    pub paths: &'a Paths,
    /// For each direction, the latest arrival on a shown path at each node. Pass-through nodes are included.
    shown_arrivals: [HashMap<NodeIndex, ArrivalId>; 2],
    shown: HashSet<NodeIndex>,
    /// The flow to each shown node that has no arrival. Such a node is routine, and its fold was opened.
    pub leaf_flows: HashMap<NodeIndex, EdgeIndex>,
    /// The flows that the shown paths go along.
    pub path_flows: HashSet<EdgeIndex>,
}

impl<'a> Selection<'a> {
    pub fn choose(
        graph: &'a StoryGraph<'a>,
        paths: &'a Paths,
        reader: &'a Reader<'a>,
    ) -> Result<Self> {
        let mut selection = Self {
            graph,
            paths,
            shown_arrivals: Default::default(),
            shown: HashSet::default(),
            leaf_flows: HashMap::default(),
            path_flows: HashSet::default(),
        };
        let mut used_places = HashMap::default();
        let mut postponed = Vec::new();
        for Candidate { arrival, .. } in selection.ranked_candidates(reader)? {
            if selection.would_show_too_many_imported(arrival) {
                postponed.push(arrival);
            } else {
                selection.try_add(arrival, &mut used_places);
            }
        }
        for arrival in postponed {
            selection.try_add(arrival, &mut used_places);
        }
        Ok(selection)
    }

    /// Adds an arrival's path if its node is new, has a place in each of its quotas, and the path fits.
    fn try_add(&mut self, id: ArrivalId, used_places: &mut HashMap<Quota, usize>) {
        let quotas = self.quotas(id);
        let has_place =
            |quota: &Quota| used_places.get(quota).is_none_or(|&used| used < quota.places());
        if !self.is_shown(self.paths.arrivals[id].node)
            && quotas.iter().all(has_place)
            && self.fits(id)
        {
            self.add_path(id);
            for quota in quotas {
                *used_places.entry(quota).or_default() += 1;
            }
        }
    }

    fn would_show_too_many_imported(&self, last: ArrivalId) -> bool {
        let is_imported = |node: &NodeIndex| self.graph[*node].is_imported;
        let new_nodes = self.missing_part(last).map(|(_, arrival)| arrival.node);
        is_imported(&self.paths.arrivals[last].node)
            && self.shown.iter().copied().chain(new_nodes).filter(is_imported).count()
                > MAX_IMPORTED_AT_FIRST
    }

    /// Returns the shortlist of candidates, best first.
    fn ranked_candidates(&self, reader: &'a Reader<'a>) -> Result<Vec<Candidate>> {
        let graph = self.graph;
        let node_of = |candidate: &Candidate| &graph[self.paths.arrivals[candidate.arrival].node];
        // Of targets with equal scores, the latest come first.
        let target_start = |candidate: &Candidate| {
            let node = node_of(candidate);
            node.is_target.then(|| node.object.active_span(node.id).start)
        };
        let best_first = |a: &Candidate, b: &Candidate| {
            b.score.total_cmp(&a.score).then_with(|| target_start(b).cmp(&target_start(a)))
        };

        let mut candidates = self.candidates();
        candidates.sort_by(best_first);
        let mut counts_by_quota = HashMap::<_, usize>::default();
        candidates.retain(|candidate| {
            self.quotas(candidate.arrival).into_iter().all(|quota| {
                let count = counts_by_quota.entry(quota).or_default();
                *count += 1;
                *count <= SHORTLISTED_PER_PLACE * quota.places()
            })
        });
        let mut recorded_count = 0;
        let mut imported_count = 0;
        candidates.retain(|candidate| {
            let count = if node_of(candidate).is_imported {
                &mut imported_count
            } else {
                &mut recorded_count
            };
            *count += 1;
            *count <= SHORTLIST_LEN
        });

        let mut rarity = RarityScorer::new(reader);
        for candidate in &mut candidates {
            candidate.score += rarity.score(node_of(candidate))?;
        }
        candidates.sort_by(best_first);
        Ok(candidates)
    }

    /// Scores the cheapest arrivals of all ordinary nodes, without their rarity.
    fn candidates(&self) -> Vec<Candidate> {
        let graph = self.graph;
        // This search marks everything that flows from an entry point, unless that is one of many repeats.
        let mut downstream = Dfs::empty(&graph.inner);
        let is_notable_entry =
            |&node: &NodeIndex| graph[node].entry.is_some() && !graph[node].class.is_repeated();
        downstream.stack.extend(graph.inner.node_indices().filter(is_notable_entry));
        while downstream.next(&graph.inner).is_some() {}

        let mut candidates = Vec::new();
        for node in graph.inner.node_indices().filter(|&node| graph[node].role == Role::Ordinary) {
            let mut value = self.value(node);
            // Every entry point gets the bonus. Otherwise a client that has had part of a reply, and so is
            // downstream, would outrank the one that is being served.
            if graph[node].entry.is_some() || downstream.discovered.contains(node.index()) {
                value += ENTRY_BONUS;
            }
            for arrival in self.paths.cheapest(node) {
                candidates
                    .push(Candidate { arrival, score: value - self.paths.arrivals[arrival].cost });
            }
        }
        candidates
    }

    /// Returns what a node is worth in itself, less a penalty for the nodes that are like it.
    fn value(&self, index: NodeIndex) -> f32 {
        let graph = self.graph;
        let node = &graph[index];
        let is_named_by_reader = || {
            (graph.outflows(index).take(MAX_CHECKED_READERS))
                .filter_map(|flow| graph[flow.target()].object.program())
                .any(|reader| node.paths().any(|path| is_named_in_arguments(reader, path)))
        };
        let base_value = match node.kind() {
            _ if node.is_target => TARGET_VALUE,
            _ if node.object.is_anomalous() => return ANOMALOUS_PROCESS_VALUE,
            _ if node.entry.is_some() || node.is_exit => ENTRY_OR_EXIT_VALUE,
            Kind::Kernel => ENTRY_OR_EXIT_VALUE,
            Kind::Process | Kind::Unit => PROCESS_VALUE,
            _ if node.is_changed => CHANGED_FILE_VALUE,
            _ if is_named_by_reader() => NAMED_FILE_VALUE,
            _ => 0.0,
        };
        let penalty = CLASS_PENALTY * (node.class.size as f32).log2()
            + FAMILY_PENALTY * (node.family.size as f32).log2();
        let max_penalty = if node.kind() == Kind::Socket { MAX_SOCKET_PENALTY } else { f32::MAX };
        base_value - penalty.min(max_penalty)
    }

    /// Returns the quotas in which an arrival's node needs a place.
    fn quotas(&self, id: ArrivalId) -> Vec<Quota> {
        let Arrival { node, from, direction, is_doubtful, .. } = self.paths.arrivals[id];
        let node = &self.graph[node];
        let is_imported = node.is_imported;
        if node.is_target {
            return vec![Quota::Targets { is_root: from.is_none(), is_imported }];
        }
        if node.object.is_anomalous() {
            return vec![Quota::Anomalies { is_imported }];
        }
        let mut quotas = Vec::new();
        if node.class.is_repeated() {
            let is_plausible_client = node.kind() == Kind::Socket
                && node.entry.is_some()
                && direction == Direction::Back
                && !is_doubtful;
            quotas.push(if is_plausible_client {
                // On the way to the root, what the server did comes after the client and the server.
                let effect = (self.paths.path_to_root(id).skip(2))
                    .map(|(_, arrival)| &self.graph[arrival.node])
                    .find(|effect| !effect.is_pass_through());
                let effect_class = effect.map_or(0, |effect| effect.class.hash);
                Quota::Clients { class: node.class.hash, effect_class }
            } else {
                Quota::RepeatedClass { hash: node.class.hash }
            });
        }
        if node.family.size > MAX_SHOWN_STORY_NODES / 2 {
            quotas.push(Quota::LargeFamily { hash: node.family.hash });
        }
        quotas
    }

    /// Returns the arrivals of a path that the story lacks, from `last` towards the root. The path can join
    /// the story at any node that is already shown with an arrival that is at least as late.
    fn missing_part(&self, last: ArrivalId) -> impl Iterator<Item = (ArrivalId, &'a Arrival)> {
        self.paths.path_to_root(last).take_while(|(_, arrival)| self.lacks(arrival))
    }

    fn lacks(&self, arrival: &Arrival) -> bool {
        let shown = self.shown_arrival(arrival.node, arrival.direction);
        shown.is_none_or(|shown| shown.time < arrival.time)
    }

    /// Whether the story has room for the nodes that a path would add.
    fn fits(&self, last: ArrivalId) -> bool {
        let mut new_nodes = BTreeSet::new();
        self.missing_part(last).all(|(_, &Arrival { node, .. })| {
            if !self.graph[node].is_pass_through() && !self.is_shown(node) {
                new_nodes.insert(node);
            }
            self.shown.len() + new_nodes.len() <= MAX_SHOWN_STORY_NODES
        })
    }

    /// Shows the nodes of a path, apart from its pass-through nodes. The last node is shown in any case.
    pub fn add_path(&mut self, last: ArrivalId) {
        let missing: Vec<_> = self.missing_part(last).collect();
        for (id, arrival) in missing.into_iter().rev() {
            // A path can come back to a node, and is then no later than it was the first time.
            if self.lacks(arrival) {
                self.shown_arrivals[arrival.direction as usize].insert(arrival.node, id);
            }
            if !self.graph[arrival.node].is_pass_through() {
                self.shown.insert(arrival.node);
            }
            if let Some(from) = arrival.from {
                self.path_flows.insert(from.flow);
            }
        }
        self.shown.insert(self.paths.arrivals[last].node);
    }

    /// Shows the far end of a hop from `near`, which is a node that the path search does not enter.
    pub fn add_leaf(&mut self, near: NodeIndex, hop: Hop) {
        let flow = &self.graph.inner[hop.flow];
        let start = MirroredSpan::new(flow.span, flow.direction).start;
        // The flow must be causal for the path by which `near` is shown.
        if self.shown_arrival(near, flow.direction).is_none_or(|shown| shown.time < start)
            && let Some(latest) = self.paths.latest(near, flow.direction)
        {
            self.add_path(latest);
        }
        self.shown.insert(hop.far);
        self.path_flows.insert(hop.flow);
        self.leaf_flows.insert(hop.far, hop.flow);
    }

    pub fn is_shown(&self, node: NodeIndex) -> bool {
        self.shown.contains(&node)
    }

    /// Returns the shown nodes in the order of their ids.
    pub fn shown_nodes(&self) -> Vec<NodeIndex> {
        let mut nodes: Vec<_> = self.shown.iter().copied().collect();
        nodes.sort_unstable_by_key(|&node| self.graph[node].id);
        nodes
    }

    /// Returns the latest arrival at a node among the shown paths of one direction.
    pub fn shown_arrival(&self, node: NodeIndex, direction: Direction) -> Option<&'a Arrival> {
        self.shown_arrivals[direction as usize].get(&node).map(|&id| &self.paths.arrivals[id])
    }
}
