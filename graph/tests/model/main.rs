//! Holds the store and the traversal against a naive model, on random graphs.

#[path = "../support/location.rs"]
mod location;
mod story;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use backtrail_graph::query::{self, Answer, Budget, ShowQuery, Target, TraceQuery};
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
        // An edge that closes another cannot be told from a second one with the same start.
        let mut edges: Vec<Edge> = edges.collect();
        edges.sort_by_key(|edge| (edge.span.start, edge.cause, edge.effect));
        edges.dedup_by_key(|edge| (edge.span.start, edge.cause, edge.effect));
        let births = (0..rng.usize(..8)).map(|_| (pick(rng), rng.u64(1..END)));
        Self { births: births.filter(|(id, _)| id.kind() == Kind::File).collect(), edges, objects }
    }

    /// In random batches and order, some edges twice.
    fn store(&self, graph: &Graph, rng: &mut Rng) {
        let mut batches: Vec<_> = (0..rng.usize(1..5)).map(|_| Batch::default()).collect();
        let count = batches.len();
        for &edge in &self.edges {
            for _ in 0..rng.usize(1..3) {
                batches[rng.usize(..count)].add_edge(edge);
            }
            // As a followed log stores a long flow: first without its end.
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
        for &(object, time) in &self.births {
            batches[rng.usize(..count)].add_fact(object, Time(time), Detail::Truncated);
        }
        for batch in batches {
            graph.write_batch(batch).unwrap();
        }
    }

    fn node(&self, object: ObjectId, time: u64) -> NodeId {
        let born = self.births.range((object, 0)..=(object, time)).next_back().map_or(0, |b| b.1);
        NodeId { object, version_start: Time(born) }
    }

    /// The instant at which each node is first met, in the order of the direction.
    fn reaches(&self, root: NodeId, direction: Direction, bound: u64) -> BTreeMap<NodeId, u64> {
        let mut met = BTreeMap::from([(root, bound)]);
        for step in 0..=END {
            let time = direction.orient(step, END - step).0;
            let mut has_grown = true;
            while std::mem::take(&mut has_grown) {
                for edge in self.edges.iter().filter(|edge| edge.span.contains(Time(time))) {
                    let (near, far) =
                        direction.orient(self.node(edge.cause, time), self.node(edge.effect, time));
                    if met.contains_key(&near) && !met.contains_key(&far) {
                        has_grown = met.insert(far, time).is_none();
                    }
                }
            }
        }
        met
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
            node = nodes[&answer.direction.orient(edge.cause, edge.effect).0.to_string()];
            path.push(edge);
            assert!(path.len() <= nodes.len(), "{case}: a cycle");
        }
        assert_eq!(node.id, answer.roots[0], "{case}");
        if answer.direction == Direction::Forward {
            path.reverse();
        }
        let mut time = Time::MIN;
        for edge in path {
            time = time.max(edge.start);
            assert!(time <= edge.end, "{case}: not causal");
        }
    }
}

/// Asks within the question's limits, and then from each frontier without any.
fn go_on(graph: &Graph, question: &TraceQuery) -> BTreeSet<String> {
    let answer = query::trace(graph, question).unwrap();
    let mut all = ids(&answer);
    for (id, time) in answer.truncated.iter().flat_map(|cut| cut.frontier.iter().zip(&cut.times)) {
        let time = time.as_ref().map(|time| Time::parse(time, Time::MIN).unwrap());
        let rest = TraceQuery::new(question.direction, Target::Id(NodeId::parse(id).unwrap()));
        all.extend(ids(&query::trace(graph, &TraceQuery { time, ..rest }).unwrap()));
    }
    all
}

fn for_each_world(mut check: impl FnMut(&Graph, &World, u64, &mut Rng)) {
    let (graph, _location) = crate::location::StoreLocation::new();
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let world = World::random(seed, &mut rng);
        world.store(&graph, &mut rng);
        if seed % 100 == 0 {
            graph.flush().unwrap();
        }
        check(&graph, &world, seed, &mut rng);
    }
}

#[test]
fn traces_agree_with_a_naive_model() {
    let mut nontrivial = 0;
    for_each_world(|graph, world, seed, rng| {
        for direction in [Direction::Back, Direction::Forward].repeat(4) {
            let root = world.node(rng.choice(&world.objects).copied().unwrap(), rng.u64(..END));
            let bound = rng.u64(..=END);
            let case = format!("seed {seed}, {direction:?} from {root} at {bound}");
            let question = TraceQuery {
                time: Some(Time(bound)),
                ..TraceQuery::new(direction, Target::Id(root))
            };
            let (hops, pairs) = world.trace(root, direction, bound);
            let within =
                |depth| hops.iter().filter(move |h| *h.1 <= depth).map(|h| h.0.to_string());

            let answer = query::trace(graph, &question).unwrap();
            assert_eq!(ids(&answer), within(usize::MAX).collect(), "{case}");
            let joined =
                answer.edges.iter().map(|edge| (edge.cause.to_string(), edge.effect.to_string()));
            assert_eq!(joined.collect::<BTreeSet<_>>(), pairs, "{case}");
            assert_eq!(answer.truncated, None, "{case}");
            check_via(&answer, &case);
            nontrivial += usize::from(hops.values().any(|&count| count > 2));

            let depth = rng.usize(..4);
            let shallow =
                query::trace(graph, &TraceQuery { depth: Some(depth), ..question.clone() })
                    .unwrap();
            assert_eq!(ids(&shallow), within(depth).collect(), "{case}, depth {depth}");
            let small =
                query::trace(graph, &TraceQuery { max_nodes: 3, ..question.clone() }).unwrap();
            assert_eq!(small.nodes.len(), hops.len().min(3), "{case}");
            for limited in [shallow, small] {
                assert!(limited.truncated.is_some() || ids(&limited) == ids(&answer), "{case}");
            }

            let little = |max_memory| Budget { max_memory, ..Budget::default() };
            for limited in [
                TraceQuery { depth: Some(depth), ..question.clone() },
                TraceQuery { max_nodes: 3, ..question.clone() },
                TraceQuery { budget: little(rng.usize(..30_000)), ..question.clone() },
                TraceQuery {
                    budget: Budget { timeout: Duration::ZERO, ..Budget::default() },
                    ..question.clone()
                },
            ] {
                assert_eq!(go_on(graph, &limited), ids(&answer), "{case}, {limited:?}");
            }
        }
    });
    assert!(nontrivial > 200, "only {nontrivial} traces had long paths");
}

#[test]
fn a_path_has_the_nodes_that_both_ends_reach_at_one_instant() {
    let mut found = 0;
    for_each_world(|graph, world, seed, rng| {
        let mut any = || world.node(rng.choice(&world.objects).copied().unwrap(), rng.u64(..END));
        let (from, to) = (any(), any());
        let [ahead, behind] = [(from, Direction::Forward, 0), (to, Direction::Back, END)]
            .map(|(root, direction, bound)| world.reaches(root, direction, bound));
        let meets = |node: &&NodeId| behind.get(node).is_some_and(|&last| ahead[node] <= last);
        let expected = BTreeSet::from_iter(ahead.keys().filter(meets).map(NodeId::to_string));
        found += usize::from(expected.len() > 2);

        let question = TraceQuery::new(Direction::Forward, Target::Id(from));
        let answer = query::path(graph, &question, &Target::Id(to), None).unwrap();
        assert_eq!((ids(&answer), &answer.truncated), (expected.clone(), &None), "seed {seed}");
        check_via(&answer, &format!("seed {seed}"));
        let instants = |edge: Edge| (edge.span.start.0..=edge.span.end.0).map(move |at| (edge, at));
        let pairs = world.edges.iter().copied().flat_map(instants).filter_map(|(edge, time)| {
            let [cause, effect] = [edge.cause, edge.effect].map(|end| world.node(end, time));
            (*ahead.get(&cause)? <= time && time <= *behind.get(&effect)?)
                .then_some((cause, effect))
        });
        let joined = answer.edges.iter().map(|edge| (edge.cause, edge.effect));
        assert_eq!(BTreeSet::from_iter(joined), pairs.collect(), "seed {seed}");
        let small = TraceQuery { max_nodes: rng.usize(1..8), ..question };
        let answer = query::path(graph, &small, &Target::Id(to), None).unwrap();
        assert!(ids(&answer).is_subset(&expected), "seed {seed}");
        assert!(answer.truncated.is_some() || ids(&answer) == expected, "seed {seed}");
    });
    assert!(found > 30, "only {found} paths had a node between their ends");
}

/// The walk back keeps only the latest of many like edges, and the earliest is the way to `side`.
#[test]
fn a_path_goes_by_an_edge_that_the_first_walk_has_left_out() {
    let objects = Vec::from_iter((0..4).map(|i| ObjectId::new(Kind::Process, 0, &[i])));
    let [from, middle, side, to] = objects[..] else { unreachable!() };
    let flow = |cause, effect, time| Edge::new(cause, effect, Op::Read, Span::instant(Time(time)));
    let mut edges = Vec::from_iter((10..100).map(|time| flow(from, middle, time)));
    edges.extend([flow(middle, side, 11), flow(side, to, 12), flow(middle, to, 200)]);
    let world = World { objects, edges, births: BTreeSet::new() };
    let (graph, _location) = crate::location::StoreLocation::new();
    world.store(&graph, &mut Rng::with_seed(0));
    let [from, to] = [from, to].map(|end| Target::Id(world.node(end, 0)));
    let answer =
        query::path(&graph, &TraceQuery::new(Direction::Forward, from), &to, None).unwrap();
    assert_eq!(answer.nodes.len(), 4);
}

#[test]
fn the_pages_of_show_have_each_edge_once() {
    for_each_world(|graph, world, seed, rng| {
        let id = world.node(world.objects[1], rng.u64(..END));
        let mut question = ShowQuery {
            limit: rng.usize(1..2 + world.edges.len() / 10),
            ..ShowQuery::new(Target::Id(id))
        };
        let whole = query::show(graph, &ShowQuery { limit: 100_000, ..question.clone() }).unwrap();
        let mut paged = Vec::new();
        loop {
            let page = query::show(graph, &question).unwrap();
            paged.extend(page.edges);
            let Some(cursor) = page.cursor else { break };
            question.cursor = Some(cursor);
        }
        assert_eq!(paged, whole.edges, "seed {seed}");

        let pairs = world.edges.iter().flat_map(|edge| {
            let ends = |time| (world.node(edge.cause, time), world.node(edge.effect, time));
            (edge.span.start.0..=edge.span.end.0).map(ends)
        });
        let own = BTreeSet::from_iter(pairs.filter(|&(cause, effect)| cause == id || effect == id));
        assert_eq!(
            BTreeSet::from_iter(paged.iter().map(|e| (e.cause, e.effect))),
            own,
            "seed {seed}"
        );
    });
}
