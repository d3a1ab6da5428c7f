//! Tests queries that run while a live source grows and its small slices are merged.
//!
//! A *live source* is a log that is still being written, and a *slice* is one stored batch of it. A
//! "second" here is one tick of `Time`.

use std::thread;

use backtrail_graph::query::SearchQuery;

use super::*;

const SECONDS: u64 = 600;

/// Returns one second of the log, in which the daemon reads two new files. Those commit together.
fn batch_at(time: u64) -> Batch {
    let mut batch = Batch::default();
    if time == 0 {
        add_object(&mut batch, "daemon", 0);
    }
    for name in [format!("/a{time}"), format!("/b{time}")] {
        add_object(&mut batch, &name, time);
        add_flow(&mut batch, &name, "daemon", time);
    }
    batch
}

#[test]
fn each_answer_is_of_one_moment() {
    let (graph, location) = new_store();
    let mut source = open_source(&graph, "log", Agent);
    source.add_and_commit(batch_at(0)).unwrap();
    let mut sizes = BTreeSet::new();
    thread::scope(|threads| {
        let writer = threads.spawn(|| {
            for time in 1..SECONDS {
                source.add_and_commit(batch_at(time)).unwrap();
                assert_eq!(trace_back(&graph, "exe:daemon").edges.len() as u64, 2 * time + 2);
            }
        });
        while !writer.is_finished() {
            let answer = trace_back(&graph, "exe:daemon");
            let seconds = answer.edges.last().unwrap().start.0 as usize + 1;
            assert_eq!((answer.edges.len(), answer.nodes.len()), (2 * seconds, 2 * seconds + 1));
            assert!(answer.nodes.iter().all(|node| node.label != "(unnamed)"));
            sizes.insert(seconds);
        }
    });
    assert!(sizes.len() > 2, "no query ran meanwhile");
    assert!(query::status(&graph).unwrap().slices < 20);

    let complete = trace_back(&graph, "exe:daemon");
    let second_handle = location.open(false);
    source.finish().unwrap();
    assert_eq!(query::status(&graph).unwrap().slices, 1);
    assert_eq!(
        [trace_back(&graph, "exe:daemon"), trace_back(&second_handle, "exe:daemon")],
        [complete.clone(), complete]
    );
}

#[test]
fn a_cursor_skips_nothing_when_slices_are_merged() {
    let (graph, _location) = new_store();
    let mut source = open_source(&graph, "log", Agent);
    for time in 0..10 {
        source.add_and_commit(batch_at(time)).unwrap();
    }
    let mut seen = BTreeSet::new();
    let mut search = SearchQuery { limit: 3, ..SearchQuery::new(vec![target("/a*")]) };
    for time in 10.. {
        let page = query::search(&graph, &search).unwrap();
        seen.extend(page.nodes.into_iter().map(|node| node.label));
        let Some(cursor) = page.cursor else {
            assert_eq!(seen.len() as u64, time.min(40));
            return;
        };
        search.cursor = Some(cursor);
        if time < 40 {
            source.add_and_commit(batch_at(time)).unwrap();
        }
    }
}

#[test]
fn a_source_goes_back_to_what_is_stored_when_its_slices_in_memory_go() {
    let (graph, _location) = new_store();
    let mut source = open_source(&graph, "log", Agent);
    let stored = graph.sources();
    source.writer.publish(&batch_at(0), Source { frames: 7, ..stored[0].clone() });
    assert_eq!((graph.sources()[0].frames, query::status(&graph).unwrap().edges), (7, 2));
    drop(source);
    assert_eq!((graph.sources(), query::status(&graph).unwrap().edges), (stored, 0));
}
