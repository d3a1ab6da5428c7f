//! A naive model of the graph and of its traversal, which steps through time one instant at a time.
//!
//! Time is so coarse here that ties and touching spans are common.
//!
//! A *node* is one version of an object, and each truncation of a file starts a new one. `Time(0)`
//! is the start of a first version.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_graph::*;
use fastrand::Rng;

use crate::location::StoreLocation;

/// The last instant. Every event comes before it.
pub const END_TIME: u64 = 40;

pub struct NaiveGraph {
    pub objects: Vec<ObjectId>,
    pub edges: Vec<Edge>,
    /// Each truncation as its file and its time.
    pub truncations: BTreeSet<(ObjectId, u64)>,
}

/// What a trace must find.
pub struct NaiveTrace {
    /// The fewest hops from the root to each node.
    pub hops: BTreeMap<NodeId, usize>,
    /// The ids of the cause and the effect of each edge.
    pub pairs: BTreeSet<(String, String)>,
}

/// Writes 400 random graphs to one store. After each, calls `check` with the store, the graph's model,
/// its seed and its random number generator.
pub fn for_each_random_graph(mut check: impl FnMut(&Graph, &NaiveGraph, u64, &mut Rng)) {
    let (graph, _location) = StoreLocation::new();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let model = NaiveGraph::random(seed, &mut rng);
        model.store(&graph, &mut rng);
        if seed % 100 == 0 {
            graph.flush().unwrap();
        }
        check(&graph, &model, seed, &mut rng);
    }
}

impl NaiveGraph {
    fn random(seed: u64, rng: &mut Rng) -> Self {
        let kind = |index| if index % 2 == 0 { Kind::Process } else { Kind::File };
        let objects: Vec<_> =
            (0..rng.u8(2..14)).map(|index| ObjectId::new(kind(index), seed, &[index])).collect();
        let pick = |rng: &mut Rng| objects[rng.usize(..objects.len())];
        // Some graphs have enough edges to fill several of the blocks that store an object's edges.
        let edge_count = if seed.is_multiple_of(50) { 9000 } else { rng.usize(..40) };
        let mut edges = Vec::new();
        for _ in 0..edge_count {
            let start = rng.u64(1..END_TIME);
            let end = if rng.u8(..4) == 0 { rng.u64(start..END_TIME) } else { start };
            edges.push(Edge::new(
                pick(rng),
                pick(rng),
                Op::Read,
                Span::new(Time(start), Time(end)),
            ));
        }
        // An edge with `closes` set replaces an open-ended edge that has the same start, cause and
        // effect. Those three must be unique, or it could replace the wrong edge.
        edges.sort_by_key(|edge| (edge.span.start, edge.cause, edge.effect));
        edges.dedup_by_key(|edge| (edge.span.start, edge.cause, edge.effect));
        let truncations = (0..rng.usize(..8))
            .map(|_| (pick(rng), rng.u64(1..END_TIME)))
            .filter(|(id, _)| id.kind() == Kind::File)
            .collect();
        Self { objects, edges, truncations }
    }

    /// Writes the graph to a store, spread at random over a few batches, and with some edges twice.
    pub fn store(&self, graph: &Graph, rng: &mut Rng) {
        let mut batches: Vec<_> = (0..rng.usize(1..5)).map(|_| Batch::default()).collect();
        let count = batches.len();
        for &edge in &self.edges {
            for _ in 0..rng.usize(1..3) {
                batches[rng.usize(..count)].add_edge(edge);
            }
            // A live log stores a long flow first without its end, and closes it later.
            if rng.u8(..4) == 0 {
                let open = Span::new(edge.span.start, Time::MAX);
                batches[rng.usize(..count)].add_edge(Edge { span: open, ..edge });
                batches[rng.usize(..count)].add_edge(Edge { closes: true, ..edge });
            }
        }
        for &object in &self.objects {
            let description = Description::File { inode: None };
            batches[0].add_fact(
                object,
                Time(0),
                Detail::Described { host: "h".into(), description },
            );
        }
        for &(object, time) in &self.truncations {
            batches[rng.usize(..count)].add_fact(object, Time(time), Detail::Truncated);
        }
        for batch in batches {
            graph.write_batch(batch).unwrap();
        }
    }

    /// Returns the version of an object that is current at `time`.
    pub fn node_at(&self, object: ObjectId, time: u64) -> NodeId {
        let last_truncation = self.truncations.range((object, 0)..=(object, time)).next_back();
        NodeId { object, version_start: Time(last_truncation.map_or(0, |&(_, time)| time)) }
    }

    pub fn random_node(&self, rng: &mut Rng) -> NodeId {
        self.node_at(rng.choice(&self.objects).copied().unwrap(), rng.u64(..END_TIME))
    }

    /// Returns the cause and the effect of each flow that is under way at `time`.
    fn flows_at(&self, time: u64) -> impl Iterator<Item = (NodeId, NodeId)> {
        let edges = self.edges.iter().filter(move |edge| edge.span.contains(Time(time)));
        edges.map(move |edge| (self.node_at(edge.cause, time), self.node_at(edge.effect, time)))
    }

    /// Traces over all time, and returns the instant at which each node is first reached. That is the
    /// earliest instant going forward, and the latest going back.
    pub fn reach_times(&self, root: NodeId, direction: Direction) -> BTreeMap<NodeId, u64> {
        let bound = match direction {
            Direction::Back => END_TIME,
            Direction::Forward => 0,
        };
        let mut times = BTreeMap::from([(root, bound)]);
        for time in instants(direction, bound) {
            let mut has_grown = true;
            while has_grown {
                has_grown = false;
                for (cause, effect) in self.flows_at(time) {
                    let (near, far) = direction.orient(cause, effect);
                    if times.contains_key(&near) && !times.contains_key(&far) {
                        times.insert(far, time);
                        has_grown = true;
                    }
                }
            }
        }
        times
    }

    /// Traces from `bound` on. At each instant, it follows the flows of that instant until nothing changes.
    pub fn trace(&self, root: NodeId, direction: Direction, bound: u64) -> NaiveTrace {
        let mut hops = BTreeMap::from([(root, 0)]);
        let mut pairs = BTreeSet::new();
        for time in instants(direction, bound) {
            let mut has_grown = true;
            while has_grown {
                has_grown = false;
                for (cause, effect) in self.flows_at(time) {
                    let (near, far) = direction.orient(cause, effect);
                    let Some(&count) = hops.get(&near) else { continue };
                    pairs.insert((cause.to_string(), effect.to_string()));
                    if hops.get(&far).is_none_or(|&known| known > count + 1) {
                        hops.insert(far, count + 1);
                        has_grown = true;
                    }
                }
            }
        }
        NaiveTrace { hops, pairs }
    }
}

/// Returns the instants from `bound` on, in the order in which a trace meets them.
fn instants(direction: Direction, bound: u64) -> Vec<u64> {
    match direction {
        Direction::Back => (0..=bound).rev().collect(),
        Direction::Forward => (bound..=END_TIME).collect(),
    }
}
