//! Questions while a log is followed, and its small slices are merged.

use std::thread;

use backtrail_graph::query::SearchQuery;

use super::*;

const SECONDS: u64 = 600;

/// The daemon reads two new files, which commit together.
fn second(time: u64) -> Batch {
    let mut batch = Batch::default();
    (time == 0).then(|| add_object(&mut batch, "daemon", 0));
    for name in [format!("/a{time}"), format!("/b{time}")] {
        add_object(&mut batch, &name, time);
        add_flow(&mut batch, &name, "daemon", time);
    }
    batch
}

#[test]
fn each_answer_is_of_one_moment() {
    let (graph, place) = new_store();
    let mut log = open_source(&graph, "log", Agent);
    log.add_tail(second(0)).unwrap();
    let mut sizes = BTreeSet::new();
    thread::scope(|threads| {
        let writer = threads.spawn(|| {
            for time in 1..SECONDS {
                log.add_tail(second(time)).unwrap();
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
    assert!(sizes.len() > 2, "no question was asked meanwhile");
    assert!(query::status(&graph).unwrap().slices < 20);

    let (whole, beside) = (trace_back(&graph, "exe:daemon"), place.open(false));
    log.finish().unwrap();
    assert_eq!(query::status(&graph).unwrap().slices, 1);
    assert_eq!(
        [trace_back(&graph, "exe:daemon"), trace_back(&beside, "exe:daemon")],
        [whole.clone(), whole]
    );
}

#[test]
fn a_cursor_skips_nothing_when_slices_are_merged() {
    let (graph, _folder) = new_store();
    let (mut log, mut seen) = (open_source(&graph, "log", Agent), BTreeSet::new());
    (0..10).for_each(|time| log.add_tail(second(time)).unwrap());
    let mut question = SearchQuery { limit: 3, ..SearchQuery::new(vec![target("/a*")]) };
    for time in 10.. {
        let page = query::search(&graph, &question).unwrap();
        seen.extend(page.nodes.into_iter().map(|node| node.label));
        let Some(cursor) = page.cursor else { return assert_eq!(seen.len() as u64, time.min(40)) };
        question.cursor = Some(cursor);
        (time < 40).then(|| log.add_tail(second(time)).unwrap());
    }
}

#[test]
fn a_source_goes_back_to_what_is_stored_when_its_slices_in_memory_go() {
    let (graph, _place) = new_store();
    let (mut log, stored) = (open_source(&graph, "log", Agent), graph.sources());
    log.writer.publish(&second(0), Source { frames: 7, ..stored[0].clone() });
    assert_eq!((graph.sources()[0].frames, query::status(&graph).unwrap().edges), (7, 2));
    drop(log);
    assert_eq!((graph.sources(), query::status(&graph).unwrap().edges), (stored, 0));
}
