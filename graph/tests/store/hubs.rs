//! Budgets, and nodes with a million edges.

use backtrail_graph::query::{Budget, Limit, ShowQuery};

use super::*;

const EDGES: u64 = 1_000_000;

/// `/hub` is read by a new process at each instant, and `daemon` reads `/settings` as often.
fn hubs() -> (Graph, StoreLocation) {
    let (graph, folder) = new_store();
    for first in (0..EDGES).step_by(250_000) {
        let mut batch = Batch::default();
        for name in ["/hub", "/settings", "daemon"].into_iter().filter(|_| first == 0) {
            add_object(&mut batch, name, 0);
        }
        for time in first + 1..=first + 250_000 {
            add_flow(&mut batch, "/hub", &time.to_string(), time);
            add_flow(&mut batch, "/settings", "daemon", time);
        }
        graph.write_batch(batch).unwrap();
    }
    (graph, folder)
}

#[test]
fn a_hub_gives_its_closest_edges_and_the_way_on() {
    let (graph, _folder) = hubs();
    let forward = TraceQuery {
        time: Some(Time(600_000)),
        ..TraceQuery::new(Direction::Forward, target("/hub"))
    };
    let answer = query::trace(&graph, &TraceQuery { max_nodes: 4, ..forward.clone() }).unwrap();
    assert_eq!(Vec::from_iter(answer.edges.iter().map(|e| e.start.0)), [600_000, 600_001, 600_002]);
    let cut = answer.truncated.unwrap();
    assert_eq!((cut.limit, cut.frontier), (Limit::MaxNodes, answer.roots));
    assert_eq!(cut.times, [Some(Time(600_003).to_string())]);

    let within = |budget| query::trace(&graph, &TraceQuery { budget, ..forward.clone() });
    let small = within(Budget { max_memory: 1 << 20, ..Budget::default() }).unwrap();
    assert_eq!(small.truncated.unwrap().limit, Limit::MaxMemory);
    assert!((10..1000).contains(&small.nodes.len()), "{}", small.nodes.len());
    let hurried = within(Budget { timeout: Default::default(), ..Budget::default() }).unwrap();
    assert_eq!(hurried.truncated.unwrap().limit, Limit::Timeout);
    let abandoned = Budget::default();
    abandoned.cancel.cancel();
    assert!(matches!(within(abandoned), Err(Error::Cancelled)));

    let daemon = trace_back(&graph, "exe:daemon");
    assert_eq!((node_labels(&daemon).as_str(), &daemon.truncated), ("daemon settings", &None));
    assert_eq!((daemon.edges.len(), daemon.repeats), (32, EDGES as usize - 32));

    let late = ShowQuery { since: Some(Time(EDGES - 1)), ..ShowQuery::new(target("/hub")) };
    let page = query::show(&graph, &late).unwrap();
    assert_eq!((page.edges.len(), page.cursor), (2, None));
}

#[test]
fn an_excluded_node_is_not_entered_and_the_answer_says_so() {
    let ((graph, _folder), mut batch) = (new_store(), Batch::default());
    let chain = ["/etc/a.conf", "sshd", "/var/log/auth", "cat", "/out"];
    chain.iter().for_each(|name| add_object(&mut batch, name, 0));
    chain.windows(2).for_each(|pair| add_flow(&mut batch, pair[0], pair[1], 1));
    graph.write_batch(batch).unwrap();
    for (pattern, expected) in [
        ("/var/log", "cat out"),
        ("/var/lo", "a.conf auth cat out sshd"),
        ("*.conf", "auth cat out sshd"),
        ("sshd", "auth cat out"),
        ("exe:/bin/s*", "auth cat out"),
        ("/bin/*", "a.conf auth cat out sshd"),
    ] {
        let question = TraceQuery {
            exclude: vec![target(pattern)],
            ..TraceQuery::new(Direction::Back, target("/out"))
        };
        let answer = query::trace(&graph, &question).unwrap();
        assert_eq!(node_labels(&answer), expected, "{pattern}");
        assert_eq!(answer.excluded == 1 && answer.notes.len() == 1, answer.nodes.len() < 5);
    }
}

#[test]
fn a_file_with_many_lives_and_names_shows_each_with_its_own() {
    let ((graph, _folder), mut batch) = (new_store(), Batch::default());
    add_object(&mut batch, "/always", 1);
    for life in 1..=100_000 {
        let (time, name) = (10 * life, Vec::from(format!("/{}", life % 3)));
        batch.add_fact(object_id("/always"), Time(time), Detail::Truncated);
        batch.add_fact(object_id("/always"), Time(time + 1), Detail::Named(name.clone()));
        batch.add_fact(object_id("/always"), Time(time + 12), Detail::NameRemoved(name));
    }
    graph.write_batch(batch).unwrap();
    let question =
        TraceQuery { max_nodes: 20_000, ..TraceQuery::new(Direction::Back, target("/alw*")) };
    let nodes = query::trace(&graph, &question).unwrap().nodes;
    assert_eq!((nodes.len(), &nodes[19_999].attributes.end), (20_000, &None));
    assert!(nodes.iter().all(|node| node.attributes.paths.len() == 3));
    assert!(trace_back(&graph, "/1").notes[0].contains("at least"));
}
