//! Several processes' handles on one store.

use std::thread;
use std::time::Duration;

use backtrail_graph::query::{self, Target, TraceQuery};
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::*;

use self::log::{Log, named};
use super::*;

#[path = "../../graph/tests/place/log.rs"]
mod log;

fn file(number: u64) -> ObjectId {
    ObjectId::new(Kind::File, 0, &number.to_be_bytes())
}

/// A flow into a new file, from file 0.
fn batch(number: u64) -> Batch {
    let mut batch = Batch::default();
    for id in [file(0), file(number)] {
        let description = Description::File { inode: None };
        batch.add_fact(id, Time(number), Detail::Described { host: "h".into(), description });
    }
    batch.add_edge(Edge::new(file(0), file(number), Op::Copy, Span::instant(Time(number))));
    batch
}

fn reached(graph: &Graph) -> usize {
    let root = Target::Id(NodeId { object: file(0), version_start: Time::MIN });
    query::trace(graph, &TraceQuery::new(Direction::Forward, root)).unwrap().edges.len()
}

fn source(id: &str) -> Source {
    named(SourceOrigin::Collector, "h", id)
}

#[test]
fn writers_take_turns_and_one_that_slept_through_checkpoints_catches_up() {
    let url = new_url();
    let (sleeper, others) = (connect(&url), [(); 3].map(|()| connect(&url)));
    let mut log = Log::open(&others[0], source("log"));
    log.add_tail(batch(9000)).unwrap();
    assert_eq!(reached(&sleeper), 1);
    log.finish().unwrap();
    for round in 0..2 {
        thread::scope(|threads| {
            for (at, graph) in (0..).zip(&others) {
                let first = 1 + (3 * round + at) * 350;
                threads.spawn(move || {
                    (first..first + 350)
                        .for_each(|number| _ = graph.write_batch(batch(number)).unwrap())
                });
            }
        });
        others[1].sweep(Time::MAX).unwrap();
        // To that sweep, their drawers were hours old.
        others.iter().for_each(|graph| graph.refresh().unwrap());
    }
    others[2].sweep(Time::MAX).unwrap();
    sleeper.write_batch(batch(9001)).unwrap();
    for graph in [&sleeper, &others[0], &connect(&url)] {
        assert_eq!((reached(graph), query::status(graph).unwrap().slices), (2102, 2102));
    }
}

#[test]
fn a_writer_behind_a_raised_fence_changes_nothing() {
    let url = new_url();
    let (one, two) = (connect(&url), connect(&url));
    let old = one.raise_fence("host", 1).unwrap();
    let mut log = Log::open(&old, source("log"));
    log.publish(&batch(1));
    two.raise_fence("host", 2).unwrap();
    let kept = log.commit();
    assert!(matches!(
        (kept, one.raise_fence("host", 2)),
        (Err(Error::TakenOver), Err(Error::TakenOver))
    ));
    assert_eq!(
        (two.read_checkpoint("log").unwrap(), query::status(&two).unwrap().slices),
        (None, 0)
    );

    let mut first = Log::open(&one, source("file"));
    let _second = Log::open(&two, source("file"));
    assert!(matches!(first.add_tail(batch(2)), Err(Error::TakenOver)));
}

#[test]
fn pieces_that_overlap_read_as_one_stream_and_go_once_they_are_read() {
    let (graph, bytes) = (connect(&new_url()), Vec::from_iter(0..100_u8));
    let piece =
        |start: usize, end| InboxOp::PutPiece("s", start as u64, bytes[start..end].to_vec());
    graph.commit_inbox(vec![piece(0, 30), piece(0, 10), piece(30, 100), piece(10, 50)]).unwrap();
    let mut read = Vec::new();
    while let Some(more) = graph.read_piece("s", read.len() as u64).unwrap() {
        read.extend(more);
    }
    assert_eq!(read, bytes);
    graph.commit_inbox(vec![InboxOp::DeletePieces("s", vec![0, 10], 30)]).unwrap();
    graph.sweep(Time::now()).unwrap();
    assert!(graph.read_piece("s", 0).unwrap().is_some());
    graph.sweep(Time::MAX).unwrap();
    assert_eq!([0, 30].map(|at| graph.read_piece("s", at).unwrap().is_some()), [false, true]);
}

#[test]
fn what_retention_drops_is_deleted_after_a_grace_and_a_hold_from_elsewhere_counts() {
    let url = new_url();
    let (one, two) = (connect(&url), connect(&url));
    one.put_source(&source("log")).unwrap();
    one.add_chunk(&Source { frames: 1, ..source("log") }, Span::ALWAYS, (0, 0), vec![7]).unwrap();
    one.put_source(&Source { frames: 1, ..source("log") }).unwrap();
    let mut log = Log::open(&one, Source { frames: 1, ..source("log") });
    (1..=3).try_for_each(|number| log.add(batch(number))).and_then(|()| log.finish()).unwrap();
    retention::add_hold(&two, &Hold::new("h".into(), Some(Time(2)), Some(Time(2)), String::new()))
        .unwrap();
    // It stays as it is now, as a query does.
    let (late, chunk) = (connect(&url), one.journal("log")[0]);
    let all =
        RetentionPolicy { max_age: Some(Duration::from_secs(1)), ..RetentionPolicy::default() };
    assert_eq!(retention::prune(&one, &all, Time::now()).unwrap().slices, 2);
    assert_eq!(late.read_chunk(&chunk).unwrap(), [7]);
    // It has yet to hear that the journal is gone.
    assert!(!two.extend_journal(&source("log"), Span::ALWAYS, (1, 1), vec![8]).unwrap());
    one.sweep(Time::MAX).unwrap();
    assert!(matches!(late.read_chunk(&chunk), Err(Error::Corrupt(_))));
    assert_eq!(reached(&connect(&url)), 1);
}
