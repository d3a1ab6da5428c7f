//! Tests several handles on one cluster's store, as separate processes would have them: concurrent
//! commits, fences, the inbox, and the delayed deletion of what is retired.
//!
//! A *fence* is a named number that only rises, and a commit with an earlier one is refused. The
//! *inbox* holds agents' uploads in pieces. A *source* is one log as the store knows it, and its
//! *journal* is its stored events, in chunks. Each batch becomes one *slice*, and the *manifest*
//! lists them. A *sweep* deletes what was retired long enough before the given time.

use std::thread;
use std::time::Duration;

use backtrail_graph::query::{self, Target, TraceQuery};
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::*;

use self::test_source::{TestSource, named_source};
use crate::support::{connect, new_store_url};

#[path = "../../graph/tests/support/test_source.rs"]
mod test_source;

fn file(number: u64) -> ObjectId {
    ObjectId::new(Kind::File, 0, &number.to_be_bytes())
}

/// Returns a batch with one flow, from file 0 into the file with this number.
fn batch(number: u64) -> Batch {
    let mut batch = Batch::default();
    for id in [file(0), file(number)] {
        let description = Description::File { inode: None };
        batch.add_fact(id, Time(number), Detail::Described { host: "h".into(), description });
    }
    batch.add_edge(Edge::new(file(0), file(number), Op::Copy, Span::instant(Time(number))));
    batch
}

/// Returns the number of edges that a forward trace from file 0 finds.
fn edges_from_first_file(graph: &Graph) -> usize {
    let root = Target::Id(NodeId { object: file(0), version_start: Time::MIN });
    query::trace(graph, &TraceQuery::new(Direction::Forward, root)).unwrap().edges.len()
}

fn source(id: &str) -> Source {
    named_source(SourceOrigin::Collector, "h", id)
}

/// Three handles commit 2,100 batches concurrently, and sweep. A fourth has been idle since before
/// that, and must see all of them when it next writes.
#[test]
fn writers_take_turns_and_one_that_slept_through_checkpoints_catches_up() {
    let url = new_store_url();
    let idle = connect(&url);
    let others = [(); 3].map(|()| connect(&url));
    let mut log = TestSource::open(&others[0], source("log"));
    log.add_and_commit(batch(9000)).unwrap();
    assert_eq!(edges_from_first_file(&idle), 1);
    log.finish().unwrap();
    for round in 0..2 {
        thread::scope(|threads| {
            for (index, graph) in (0..).zip(&others) {
                let first = 1 + (3 * round + index) * 350;
                threads.spawn(move || {
                    for number in first..first + 350 {
                        graph.write_batch(batch(number)).unwrap();
                    }
                });
            }
        });
        others[1].sweep(Time::MAX).unwrap();
        // That sweep ran as if in the far future, so it took the handles' lists of pending blobs
        // for abandoned. A refresh tells the handles so.
        for graph in &others {
            graph.refresh().unwrap();
        }
    }
    others[2].sweep(Time::MAX).unwrap();
    idle.write_batch(batch(9001)).unwrap();
    for graph in [&idle, &others[0], &connect(&url)] {
        assert_eq!(
            (edges_from_first_file(graph), query::status(graph).unwrap().slices),
            (2102, 2102)
        );
    }
}

#[test]
fn a_writer_behind_a_raised_fence_changes_nothing() {
    let url = new_store_url();
    let one = connect(&url);
    let two = connect(&url);
    let old = one.shared().unwrap().raise_fence("host", 1).unwrap();
    let mut log = TestSource::open(&old, source("log"));
    log.publish(&batch(1));
    two.shared().unwrap().raise_fence("host", 2).unwrap();
    let committed = log.commit();
    assert!(matches!(
        (committed, one.shared().unwrap().raise_fence("host", 2)),
        (Err(Error::TakenOver), Err(Error::TakenOver))
    ));
    assert_eq!(
        (two.read_checkpoint("log").unwrap(), query::status(&two).unwrap().slices),
        (None, 0)
    );

    // Even without a fence, a source's newer writer takes over from the older one.
    let mut first = TestSource::open(&one, source("file"));
    let _second = TestSource::open(&two, source("file"));
    assert!(matches!(first.add_and_commit(batch(2)), Err(Error::TakenOver)));
}

#[test]
fn pieces_that_overlap_read_as_one_stream_and_go_once_they_are_read() {
    let graph = connect(&new_store_url());
    let bytes = (0..100_u8).collect::<Vec<_>>();
    let piece = |start: usize, end| InboxOp::PutPiece {
        stream: "s",
        offset: start as u64,
        bytes: bytes[start..end].to_vec(),
    };
    graph.commit_inbox(vec![piece(0, 30), piece(0, 10), piece(30, 100), piece(10, 50)]).unwrap();
    let mut read = Vec::new();
    while let Some(more) = graph.read_piece("s", read.len() as u64).unwrap() {
        read.extend(more);
    }
    assert_eq!(read, bytes);
    graph
        .commit_inbox(vec![InboxOp::DeletePieces { stream: "s", starts: vec![0, 10], end: 30 }])
        .unwrap();
    // A deleted piece stays readable until a sweep after the grace period.
    graph.sweep(Time::now()).unwrap();
    assert!(graph.read_piece("s", 0).unwrap().is_some());
    graph.sweep(Time::MAX).unwrap();
    assert_eq!(
        [0, 30].map(|offset| graph.read_piece("s", offset).unwrap().is_some()),
        [false, true]
    );
}

#[test]
fn what_retention_drops_is_deleted_after_a_grace_and_a_hold_from_elsewhere_counts() {
    let url = new_store_url();
    let one = connect(&url);
    let two = connect(&url);
    one.put_source(&source("log")).unwrap();
    one.add_chunk(&Source { frames: 1, ..source("log") }, Span::ALWAYS, (0, 0), vec![7]).unwrap();
    one.put_source(&Source { frames: 1, ..source("log") }).unwrap();
    let mut log = TestSource::open(&one, Source { frames: 1, ..source("log") });
    for number in 1..=3 {
        log.add(batch(number)).unwrap();
    }
    log.finish().unwrap();
    retention::add_hold(&two, &Hold::new("h".into(), Some(Time(2)), Some(Time(2)), String::new()))
        .unwrap();
    // This handle is never refreshed, so it holds on to the present manifest as a running query
    // does.
    let stale = connect(&url);
    let chunk = one.journal("log")[0];
    let drop_all =
        RetentionPolicy { max_age: Some(Duration::from_secs(1)), ..RetentionPolicy::default() };
    assert_eq!(retention::prune(&one, &drop_all, Time::now()).unwrap().slices, 2);
    assert_eq!(stale.read_chunk(&chunk).unwrap(), [7]);
    // The second handle has not yet learned that the journal is gone.
    assert!(!two.extend_journal(&source("log"), Span::ALWAYS, (1, 1), vec![8]).unwrap());
    one.sweep(Time::MAX).unwrap();
    assert!(matches!(stale.read_chunk(&chunk), Err(Error::Corrupt(_))));
    assert_eq!(edges_from_first_file(&connect(&url)), 1);
}
