//! Tests the limits that keep a query small: budgets and exclusions, on nodes with a million edges and on
//! files with very many versions and names.
//!
//! A *hub* is a node with very many edges. In the helpers of `main.rs`, a name with a leading slash
//! is a file, and any other is a process.

use backtrail_graph::query::{Budget, Limit, ShowQuery};

use super::*;

const EDGES: u64 = 1_000_000;
const EDGES_PER_BATCH: u64 = 250_000;

/// Returns a store in which a new process reads `/hub` at each instant, and `daemon` reads `/settings` as often.
fn store_with_hubs() -> (Graph, StoreLocation) {
    let (graph, location) = new_store();
    for first in (0..EDGES).step_by(EDGES_PER_BATCH as usize) {
        let mut batch = Batch::default();
        if first == 0 {
            for name in ["/hub", "/settings", "daemon"] {
                add_object(&mut batch, name, 0);
            }
        }
        for time in first + 1..=first + EDGES_PER_BATCH {
            add_flow(&mut batch, "/hub", &time.to_string(), time);
            add_flow(&mut batch, "/settings", "daemon", time);
        }
        graph.write_batch(batch).unwrap();
    }
    (graph, location)
}

#[test]
fn a_hub_gives_its_closest_edges_and_the_way_on() {
    let (graph, _location) = store_with_hubs();
    let forward = TraceQuery {
        time: Some(Time(600_000)),
        ..TraceQuery::new(Direction::Forward, target("/hub"))
    };
    let answer = query::trace(&graph, &TraceQuery { max_nodes: 4, ..forward.clone() }).unwrap();
    assert_eq!(
        answer.edges.iter().map(|edge| edge.start.0).collect::<Vec<_>>(),
        [600_000, 600_001, 600_002]
    );
    let truncated = answer.truncated.unwrap();
    assert_eq!((truncated.limit, truncated.frontier), (Limit::MaxNodes, answer.roots));
    assert_eq!(truncated.times, [Some(Time(600_003).to_string())]);

    let trace_with_budget =
        |budget| query::trace(&graph, &TraceQuery { budget, ..forward.clone() });
    let small = trace_with_budget(Budget { max_memory: 1 << 20, ..Budget::default() }).unwrap();
    assert_eq!(small.truncated.unwrap().limit, Limit::MaxMemory);
    assert!((10..1000).contains(&small.nodes.len()), "{}", small.nodes.len());
    let timed_out =
        trace_with_budget(Budget { timeout: Default::default(), ..Budget::default() }).unwrap();
    assert_eq!(timed_out.truncated.unwrap().limit, Limit::Timeout);
    let cancelled = Budget::default();
    cancelled.cancel.cancel();
    assert!(matches!(trace_with_budget(cancelled), Err(Error::Cancelled)));

    let daemon = trace_back(&graph, "exe:daemon");
    assert_eq!((node_labels(&daemon).as_str(), &daemon.truncated), ("daemon settings", &None));
    // A trace keeps 32 edges with the same ends and operation, and only counts the rest.
    assert_eq!((daemon.edges.len(), daemon.repeats), (32, EDGES as usize - 32));

    let late = ShowQuery { since: Some(Time(EDGES - 1)), ..ShowQuery::new(target("/hub")) };
    let page = query::show(&graph, &late).unwrap();
    assert_eq!((page.edges.len(), page.cursor), (2, None));
}

#[test]
fn an_excluded_node_is_not_entered_and_the_answer_says_so() {
    let (graph, _location) = new_store();
    let mut batch = Batch::default();
    let chain = ["/etc/a.conf", "sshd", "/var/log/auth", "cat", "/out"];
    for name in chain {
        add_object(&mut batch, name, 0);
    }
    for pair in chain.windows(2) {
        add_flow(&mut batch, pair[0], pair[1], 1);
    }
    graph.write_batch(batch).unwrap();
    for (pattern, expected) in [
        ("/var/log", "cat out"),
        ("/var/lo", "a.conf auth cat out sshd"),
        ("*.conf", "auth cat out sshd"),
        ("sshd", "auth cat out"),
        ("exe:/bin/s*", "auth cat out"),
        ("/bin/*", "a.conf auth cat out sshd"),
    ] {
        let trace_query = TraceQuery {
            exclude: vec![target(pattern)],
            ..TraceQuery::new(Direction::Back, target("/out"))
        };
        let answer = query::trace(&graph, &trace_query).unwrap();
        assert_eq!(node_labels(&answer), expected, "{pattern}");
        assert_eq!(answer.excluded == 1 && answer.notes.len() == 1, answer.nodes.len() < 5);
    }
}

#[test]
fn a_file_with_many_versions_and_names_shows_each_with_its_own() {
    let (graph, _location) = new_store();
    let mut batch = Batch::default();
    add_object(&mut batch, "/always", 1);
    for version in 1..=100_000 {
        let time = 10 * version;
        // Each name outlasts its version, so that a version has two besides `/always`.
        let name = Vec::from(format!("/{}", version % 3));
        batch.add_fact(object_id("/always"), Time(time), Detail::Truncated);
        batch.add_fact(object_id("/always"), Time(time + 1), Detail::Named(name.clone()));
        batch.add_fact(object_id("/always"), Time(time + 12), Detail::NameRemoved(name));
    }
    graph.write_batch(batch).unwrap();
    let trace_query =
        TraceQuery { max_nodes: 20_000, ..TraceQuery::new(Direction::Back, target("/alw*")) };
    let nodes = query::trace(&graph, &trace_query).unwrap().nodes;
    assert_eq!((nodes.len(), &nodes[19_999].attributes.end), (20_000, &None));
    assert!(nodes.iter().all(|node| node.attributes.paths.len() == 3));
    assert!(trace_back(&graph, "/1").notes[0].contains("at least"));
}
