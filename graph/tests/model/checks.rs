//! Helpers that inspect an answer, shared by the tests of traces and of stories.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_graph::query::Answer;
use backtrail_graph::{Direction, Time};

pub fn node_ids(answer: &Answer) -> BTreeSet<String> {
    answer.nodes.iter().map(|node| node.id.clone()).collect()
}

/// Asserts that following `via` from any node leads to the root, over edges that can be put in time order.
pub fn assert_via_paths_are_causal(answer: &Answer, case: &str) {
    let nodes: BTreeMap<_, _> = answer.nodes.iter().map(|node| (&node.id, node)).collect();
    for mut node in &answer.nodes {
        let mut path = Vec::new();
        while let Some(edge) = node.via.map(|index| &answer.edges[index]) {
            node = nodes[&answer.direction.near(edge.cause, edge.effect).to_string()];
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
