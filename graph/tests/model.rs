//! Holds the store and the traversal against a naive model, on random graphs.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_graph::query::{self, Answer, Target, Trace};
use backtrail_graph::*;
use fastrand::Rng;

const END: u64 = 40;

/// Time is so coarse that ties and touching intervals are common.
struct World {
    objects: Vec<ObjectId>,
    edges: Vec<Edge>,
    births: BTreeSet<(ObjectId, u64)>,
}

impl World {
    fn random(seed: u64, rng: &mut Rng) -> Self {
        let kind = |index| if index % 2 == 0 { Kind::Process } else { Kind::File };
        let objects: Vec<_> =
            (0..rng.u8(2..14)).map(|i| ObjectId::new(kind(i), seed, &[i])).collect();
        let pick = |rng: &mut Rng| objects[rng.usize(..objects.len())];
        // Now and then enough edges to fill several blocks.
        let count = if seed.is_multiple_of(50) { 9000 } else { rng.usize(..40) };
        let edges = (0..count).map(|_| {
            let start = rng.u64(1..END);
            let end = if rng.u8(..4) == 0 { rng.u64(start..END) } else { start };
            Edge::new(pick(rng), pick(rng), Op::Read, Span::new(Time(start), Time(end)))
        });
        let edges = edges.collect();
        let births = (0..rng.usize(..8)).map(|_| (pick(rng), rng.u64(1..END)));
        Self { births: births.filter(|(id, _)| id.kind() == Kind::File).collect(), edges, objects }
    }

    /// In random batches and order, some edges twice.
    fn store(&self, graph: &Graph, rng: &mut Rng) {
        let mut batches: Vec<_> = (0..rng.usize(1..5)).map(|_| Batch::default()).collect();
        let count = batches.len();
        for &edge in &self.edges {
            for _ in 0..rng.usize(1..3) {
                batches[rng.usize(..count)].edge(edge);
            }
        }
        for &object in &self.objects {
            let description = Description::File { inode: None };
            batches[0].fact(object, Time(0), Detail::Described { host: "h".into(), description });
        }
        for &(object, time) in &self.births {
            batches[rng.usize(..count)].fact(object, Time(time), Detail::Emptied);
        }
        for batch in batches {
            graph.write(batch).unwrap();
        }
    }

    fn node(&self, object: ObjectId, time: u64) -> NodeId {
        let born = self.births.range((object, 0)..=(object, time)).next_back().map_or(0, |b| b.1);
        NodeId { object, born: Time(born) }
    }

    /// Goes through the instants one by one. Returns each node's fewest hops, and the pairs joined.
    fn trace(
        &self,
        root: NodeId,
        direction: Direction,
        bound: u64,
    ) -> (BTreeMap<NodeId, usize>, BTreeSet<(String, String)>) {
        let instants: Vec<_> = match direction {
            Direction::Back => (0..=bound).rev().collect(),
            Direction::Forward => (bound..=END).collect(),
        };
        let (mut hops, mut pairs) = (BTreeMap::from([(root, 0)]), BTreeSet::new());
        for time in instants {
            let mut has_grown = true;
            while std::mem::take(&mut has_grown) {
                for edge in self.edges.iter().filter(|edge| edge.span.contains(Time(time))) {
                    let (cause, effect) =
                        (self.node(edge.cause, time), self.node(edge.effect, time));
                    let (near, far) = direction.order(cause, effect);
                    let Some(&count) = hops.get(&near) else { continue };
                    pairs.insert((cause.to_string(), effect.to_string()));
                    if hops.get(&far).is_none_or(|&known| known > count + 1) {
                        hops.insert(far, count + 1);
                        has_grown = true;
                    }
                }
            }
        }
        (hops, pairs)
    }
}

fn ids(answer: &Answer) -> BTreeSet<String> {
    answer.nodes.iter().map(|node| node.id.clone()).collect()
}

/// Following `via` from any node must reach the root, with times that can be put in order.
fn check_via(answer: &Answer, case: &str) {
    let nodes: BTreeMap<_, _> = answer.nodes.iter().map(|node| (&node.id, node)).collect();
    for mut node in &answer.nodes {
        let mut path = Vec::new();
        while let Some(edge) = node.via.map(|index| &answer.edges[index]) {
            node = nodes[answer.direction.order(&edge.cause, &edge.effect).0];
            path.push(edge);
            assert!(path.len() <= nodes.len(), "{case}: a cycle");
        }
        assert_eq!(node.id, answer.roots[0], "{case}");
        if answer.direction == Direction::Forward {
            path.reverse();
        }
        let mut time = "";
        for edge in path {
            time = time.max(&edge.start);
            assert!(time <= edge.end.as_str(), "{case}: not causal");
        }
    }
}

#[test]
fn traces_agree_with_a_naive_model() {
    let folder = tempfile::tempdir().unwrap();
    let graph = Graph::open(folder.path()).unwrap();
    let mut nontrivial = 0;
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let world = World::random(seed, &mut rng);
        world.store(&graph, &mut rng);
        if seed % 100 == 0 {
            graph.sync().unwrap();
        }
        for direction in [Direction::Back, Direction::Forward].repeat(4) {
            let root = world.node(rng.choice(&world.objects).copied().unwrap(), rng.u64(..END));
            let bound = rng.u64(..=END);
            let case = format!("seed {seed}, {direction:?} from {root} at {bound}");
            let question =
                Trace { time: Some(Time(bound)), ..Trace::new(direction, Target::Id(root)) };
            let (hops, pairs) = world.trace(root, direction, bound);
            let within =
                |depth| hops.iter().filter(move |h| *h.1 <= depth).map(|h| h.0.to_string());

            let answer = query::trace(&graph, &question).unwrap();
            assert_eq!(ids(&answer), within(usize::MAX).collect(), "{case}");
            let joined = answer.edges.iter().map(|edge| (edge.cause.clone(), edge.effect.clone()));
            assert_eq!(joined.collect::<BTreeSet<_>>(), pairs, "{case}");
            assert_eq!(answer.truncated, None, "{case}");
            check_via(&answer, &case);
            nontrivial += usize::from(hops.values().any(|&count| count > 2));

            let depth = rng.usize(..4);
            let shallow =
                query::trace(&graph, &Trace { depth: Some(depth), ..question.clone() }).unwrap();
            assert_eq!(ids(&shallow), within(depth).collect(), "{case}, depth {depth}");
            let small = query::trace(&graph, &Trace { max_nodes: 3, ..question }).unwrap();
            assert_eq!(small.nodes.len(), hops.len().min(3), "{case}");
            for limited in [shallow, small] {
                assert!(limited.truncated.is_some() || ids(&limited) == ids(&answer), "{case}");
            }
        }
    }
    assert!(nontrivial > 200, "only {nontrivial} traces had long paths");
}
