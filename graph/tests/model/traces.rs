//! Compares `back`, `forward`, `path` and `show` with the naive model, on random graphs.
//!
//! `naive.rs` has the model. A trace's *frontier* is the nodes at which a limit stopped it.

use std::collections::BTreeSet;
use std::time::Duration;

use backtrail_graph::query::{self, Budget, ShowQuery, Target, TraceQuery};
use backtrail_graph::*;
use fastrand::Rng;

use crate::checks::{assert_via_paths_are_causal, node_ids};
use crate::location::StoreLocation;
use crate::naive::{END_TIME, NaiveGraph, NaiveTrace, for_each_random_graph};

/// Runs a query within its limits, and then continues from each node of its frontier without any. Returns
/// the ids of all nodes that were found.
fn trace_and_resume(graph: &Graph, limited: &TraceQuery) -> BTreeSet<String> {
    let answer = query::trace(graph, limited).unwrap();
    let mut found = node_ids(&answer);
    let Some(truncated) = answer.truncated else { return found };
    for (id, time) in truncated.frontier.iter().zip(&truncated.times) {
        let time = time.as_ref().map(|time| Time::parse(time, Time::MIN).unwrap());
        let resumed = TraceQuery::new(limited.direction, Target::Id(NodeId::parse(id).unwrap()));
        found.extend(node_ids(&query::trace(graph, &TraceQuery { time, ..resumed }).unwrap()));
    }
    found
}

#[test]
fn traces_agree_with_a_naive_model() {
    let mut long_traces = 0;
    for_each_random_graph(|graph, model, seed, rng| {
        for direction in [Direction::Back, Direction::Forward].repeat(4) {
            let root = model.random_node(rng);
            let bound = rng.u64(..=END_TIME);
            let case = format!("seed {seed}, {direction:?} from {root} at {bound}");
            let trace_query = TraceQuery {
                time: Some(Time(bound)),
                ..TraceQuery::new(direction, Target::Id(root))
            };
            let NaiveTrace { hops, pairs } = model.trace(root, direction, bound);
            let ids_within = |depth| {
                hops.iter().filter(move |&(_, &count)| count <= depth).map(|(id, _)| id.to_string())
            };

            let answer = query::trace(graph, &trace_query).unwrap();
            assert_eq!(node_ids(&answer), ids_within(usize::MAX).collect(), "{case}");
            let joined =
                answer.edges.iter().map(|edge| (edge.cause.to_string(), edge.effect.to_string()));
            assert_eq!(joined.collect::<BTreeSet<_>>(), pairs, "{case}");
            assert_eq!(answer.truncated, None, "{case}");
            assert_via_paths_are_causal(&answer, &case);
            long_traces += usize::from(hops.values().any(|&count| count > 2));

            let depth = rng.usize(..4);
            let shallow =
                query::trace(graph, &TraceQuery { depth: Some(depth), ..trace_query.clone() })
                    .unwrap();
            assert_eq!(node_ids(&shallow), ids_within(depth).collect(), "{case}, depth {depth}");
            let small =
                query::trace(graph, &TraceQuery { max_nodes: 3, ..trace_query.clone() }).unwrap();
            assert_eq!(small.nodes.len(), hops.len().min(3), "{case}");
            for limited in [shallow, small] {
                assert!(
                    limited.truncated.is_some() || node_ids(&limited) == node_ids(&answer),
                    "{case}"
                );
            }

            let with_memory = |max_memory| Budget { max_memory, ..Budget::default() };
            for limited in [
                TraceQuery { depth: Some(depth), ..trace_query.clone() },
                TraceQuery { max_nodes: 3, ..trace_query.clone() },
                TraceQuery { budget: with_memory(rng.usize(..30_000)), ..trace_query.clone() },
                TraceQuery {
                    budget: Budget { timeout: Duration::ZERO, ..Budget::default() },
                    ..trace_query.clone()
                },
            ] {
                assert_eq!(
                    trace_and_resume(graph, &limited),
                    node_ids(&answer),
                    "{case}, {limited:?}"
                );
            }
        }
    });
    // The random graphs must have been connected enough to test anything.
    assert!(long_traces > 200, "only {long_traces} traces had long paths");
}

#[test]
fn a_path_has_the_nodes_that_both_ends_reach_at_one_instant() {
    let mut long_paths = 0;
    for_each_random_graph(|graph, model, seed, rng| {
        let from = model.random_node(rng);
        let to = model.random_node(rng);
        let earliest_from_origin = model.reach_times(from, Direction::Forward);
        let latest_to_destination = model.reach_times(to, Direction::Back);
        let is_on_path = |node: &&NodeId| {
            latest_to_destination.get(node).is_some_and(|&last| earliest_from_origin[node] <= last)
        };
        let expected: BTreeSet<_> =
            earliest_from_origin.keys().filter(is_on_path).map(NodeId::to_string).collect();
        long_paths += usize::from(expected.len() > 2);

        let trace_query = TraceQuery::new(Direction::Forward, Target::Id(from));
        let answer = query::path(graph, &trace_query, &Target::Id(to), None).unwrap();
        assert_eq!(
            (node_ids(&answer), &answer.truncated),
            (expected.clone(), &None),
            "seed {seed}"
        );
        assert_via_paths_are_causal(&answer, &format!("seed {seed}"));
        let instants =
            |edge: Edge| (edge.span.start.0..=edge.span.end.0).map(move |time| (edge, time));
        let pairs = model.edges.iter().copied().flat_map(instants).filter_map(|(edge, time)| {
            let [cause, effect] = [edge.cause, edge.effect].map(|end| model.node_at(end, time));
            (*earliest_from_origin.get(&cause)? <= time
                && time <= *latest_to_destination.get(&effect)?)
            .then_some((cause, effect))
        });
        let joined = answer.edges.iter().map(|edge| (edge.cause, edge.effect));
        assert_eq!(joined.collect::<BTreeSet<_>>(), pairs.collect(), "seed {seed}");
        let small = TraceQuery { max_nodes: rng.usize(1..8), ..trace_query };
        let answer = query::path(graph, &small, &Target::Id(to), None).unwrap();
        assert!(node_ids(&answer).is_subset(&expected), "seed {seed}");
        assert!(answer.truncated.is_some() || node_ids(&answer) == expected, "seed {seed}");
    });
    assert!(long_paths > 30, "only {long_paths} paths had a node between their ends");
}

/// The backward traversal keeps only the latest of many parallel edges, but only the earliest lead to `side`.
#[test]
fn a_path_goes_by_an_edge_that_the_first_traversal_has_left_out() {
    let objects: Vec<_> = (0..4).map(|index| ObjectId::new(Kind::Process, 0, &[index])).collect();
    let [from, middle, side, to] = objects[..] else { unreachable!() };
    let flow = |cause, effect, time| Edge::new(cause, effect, Op::Read, Span::instant(Time(time)));
    let mut edges: Vec<_> = (10..100).map(|time| flow(from, middle, time)).collect();
    edges.extend([flow(middle, side, 11), flow(side, to, 12), flow(middle, to, 200)]);
    let model = NaiveGraph { objects, edges, truncations: BTreeSet::new() };
    let (graph, _location) = StoreLocation::new();
    model.store(&graph, &mut Rng::with_seed(0));
    let [from, to] = [from, to].map(|end| Target::Id(model.node_at(end, 0)));
    let answer =
        query::path(&graph, &TraceQuery::new(Direction::Forward, from), &to, None).unwrap();
    assert_eq!(answer.nodes.len(), 4);
}

#[test]
fn the_pages_of_show_have_each_edge_once() {
    for_each_random_graph(|graph, model, seed, rng| {
        let id = model.node_at(model.objects[1], rng.u64(..END_TIME));
        let mut show_query = ShowQuery {
            limit: rng.usize(1..2 + model.edges.len() / 10),
            ..ShowQuery::new(Target::Id(id))
        };
        let whole =
            query::show(graph, &ShowQuery { limit: 100_000, ..show_query.clone() }).unwrap();
        let mut paged = Vec::new();
        loop {
            let page = query::show(graph, &show_query).unwrap();
            paged.extend(page.edges);
            let Some(cursor) = page.cursor else { break };
            show_query.cursor = Some(cursor);
        }
        assert_eq!(paged, whole.edges, "seed {seed}");

        let pairs = model.edges.iter().flat_map(|edge| {
            let ends = |time| (model.node_at(edge.cause, time), model.node_at(edge.effect, time));
            (edge.span.start.0..=edge.span.end.0).map(ends)
        });
        let expected: BTreeSet<_> =
            pairs.filter(|&(cause, effect)| cause == id || effect == id).collect();
        assert_eq!(
            paged.iter().map(|edge| (edge.cause, edge.effect)).collect::<BTreeSet<_>>(),
            expected,
            "seed {seed}"
        );
    });
}
