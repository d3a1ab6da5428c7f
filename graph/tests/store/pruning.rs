//! Retention, holds and copies.

use std::time::Duration;

use backtrail_graph::query::SearchQuery;
use backtrail_graph::retention::{self, RetentionPolicy};

use super::*;

const NOW: Time = Time(10 * HOUR);

/// A daemon maps a library at the start. In each of ten hours a job writes a file and deletes it,
/// after the daemon has read that. `/kept` is written once, and `/out` by the daemon in every hour.
fn fill(graph: &Graph, origin: SourceOrigin) {
    let mut log = open_source(graph, "log", origin);
    for hour in 0..10 {
        let (mut batch, time) = (Batch::default(), hour * HOUR + 1);
        let (job, file) = (format!("job{hour}"), format!("/tmp{hour}"));
        [&job, &file].into_iter().for_each(|name| add_object(&mut batch, name, time));
        if hour == 0 {
            ["daemon", "/lib", "/kept", "/out"]
                .into_iter()
                .for_each(|name| add_object(&mut batch, name, time));
            batch.add_edge(Edge::new(
                object_id("/lib"),
                object_id("daemon"),
                Op::Map,
                Span::new(Time(time), Time::MAX),
            ));
            batch.add_fact(object_id("/lib"), Time(time + 1), Detail::NameRemoved("/lib".into()));
            batch.add_fact(object_id("/kept"), Time(time), Detail::Truncated);
            add_flow(&mut batch, &job, "/kept", time);
        }
        add_flow(&mut batch, &job, &file, time);
        add_flow(&mut batch, &file, "daemon", time + 1);
        add_flow(&mut batch, "daemon", "/out", time + 2);
        batch.add_fact(object_id(&file), Time(time + 3), Detail::NameRemoved(file.into()));
        batch.add_fact(object_id(&job), Time(time + 3), Detail::Ended { status: Some(0) });
        log.add(batch).unwrap();
    }
    log.finish().unwrap();
}

fn hours(count: u64) -> RetentionPolicy {
    RetentionPolicy {
        max_age: Some(Duration::from_nanos(count * HOUR)),
        ..RetentionPolicy::default()
    }
}

fn dropped(answer: &Answer) -> Vec<(&str, &str)> {
    let hour = |time: &'_ String| -> std::ops::Range<usize> {
        time.find('T').map(|at| at + 1..at + 3).unwrap()
    };
    let ends = answer.gaps.iter().map(|gap| (&gap.start, gap.end.as_ref().unwrap()));
    ends.map(|(start, end)| (&start[hour(start)], &end[hour(end)])).collect()
}

#[test]
fn old_slices_go_and_what_lives_keeps_its_identity() {
    let (graph, _folder) = new_store();
    fill(&graph, Collector);
    let (kept, daemon) = (trace_back(&graph, "/kept"), trace_back(&graph, "exe:daemon").roots);
    assert_eq!(retention::prune(&graph, &RetentionPolicy::default(), NOW).unwrap().slices, 0);
    for (age, slices) in [(5, 5), (2, 3), (2, 0)] {
        assert_eq!(retention::prune(&graph, &hours(age), NOW).unwrap().slices, slices);
    }
    let out = trace_back(&graph, "/out");
    assert_eq!(node_labels(&out), "daemon job8 job9 lib out tmp8 tmp9");
    assert_eq!(
        (dropped(&out), trace_back(&graph, "exe:daemon").roots),
        (vec![("00", "07")], daemon)
    );
    let now = trace_back(&graph, "/kept");
    assert_eq!((node_labels(&now).as_str(), &now.roots, now.gaps.len()), ("kept", &kept.roots, 1));
    assert!(trace_back(&graph, "exe:job9").gaps.is_empty());

    let search = query::search(&graph, &SearchQuery::new(vec![target("job3")])).unwrap();
    assert_eq!((search.nodes.len(), search.gaps.len()), (0, 1));
    let error =
        query::trace(&graph, &TraceQuery::new(Direction::Back, target("/tmp3"))).unwrap_err();
    assert!(error.to_string().contains("retention has dropped"), "{error}");
}

#[test]
fn imported_files_go_only_when_asked() {
    let (graph, _folder) = new_store();
    fill(&graph, Import);
    let tight = RetentionPolicy { max_bytes: Some(1), ..hours(1) };
    let pruned = retention::prune(&graph, &tight, NOW).unwrap();
    assert_eq!((pruned.slices, pruned.is_too_large), (0, true));
    assert_eq!(
        retention::prune(&graph, &RetentionPolicy { drops_imports: true, ..tight }, NOW)
            .unwrap()
            .slices,
        10
    );
}

#[test]
fn a_hold_keeps_its_time_until_it_is_released() {
    let (graph, _folder) = new_store();
    fill(&graph, Collector);
    let (since, until) = (Some(Time(3 * HOUR)), Some(Time(4 * HOUR)));
    let hold = |host: &str| Hold::new(host.to_owned(), since, until, String::new());
    assert!(matches!(retention::add_hold(&graph, &hold("typo")), Err(Error::NoMatch(_))));
    retention::add_hold(&graph, &hold("h")).unwrap();
    retention::prune(&graph, &hours(1), NOW).unwrap();
    let out = trace_back(&graph, "/out");
    assert_eq!(node_labels(&out), "daemon job3 job9 lib out tmp3 tmp9");
    assert_eq!(dropped(&out), [("00", "02"), ("04", "08")]);

    retention::release_hold(&graph, &hold("h").id).unwrap();
    retention::prune(&graph, &hours(1), NOW).unwrap();
    let out = trace_back(&graph, "/out");
    assert_eq!(
        (node_labels(&out).as_str(), dropped(&out)),
        ("daemon job9 lib out tmp9", vec![("00", "08")])
    );
}

#[test]
fn a_backup_or_the_log_brings_back_what_was_dropped() {
    let ((graph, _folder), (backup, _other)) = (new_store(), new_store());
    fill(&graph, Collector);
    let whole = trace_back(&graph, "/out");
    assert_eq!(retention::copy(&graph, &backup).unwrap().slices, 10);
    assert_eq!(trace_back(&backup, "/out"), whole);

    retention::prune(&graph, &hours(2), NOW).unwrap();
    assert_eq!([(); 2].map(|()| retention::copy(&backup, &graph).unwrap().slices), [8, 0]);
    assert_eq!(trace_back(&graph, "/out"), whole);

    retention::prune(&graph, &hours(2), NOW).unwrap();
    fill(&graph, Collector);
    assert_eq!((trace_back(&graph, "/out"), query::status(&graph).unwrap().slices), (whole, 10));
}

#[test]
fn a_gap_stays_for_what_a_restore_or_an_import_has_not_brought_back() {
    let ((graph, _folder), (backup, _other)) = (new_store(), new_store());
    fill(&graph, Collector);
    retention::prune(&graph, &hours(2), NOW).unwrap();
    drop(open_source(&backup, "log", Collector));
    let span = Span::new(Time(0), Time(4 * HOUR));
    backup.put_source(&Source { span, frames: 1, ..backup.sources().remove(0) }).unwrap();
    graph.put_source(&Source { frames: 2, ..graph.sources().remove(0) }).unwrap();
    retention::copy(&backup, &graph).unwrap();
    assert_eq!(dropped(&trace_back(&graph, "/out")), [("04", "07")]);

    let (mut again, mut batch) = (open_source(&graph, "log", Collector), Batch::default());
    add_flow(&mut batch, "daemon", "/out", 5 * HOUR);
    again.add(batch).unwrap();
    again.writer.names().object_at_path(b"/out", NOW).unwrap();
    retention::prune(&graph, &hours(2), NOW).unwrap();
    again.finish().unwrap();
    assert_eq!(dropped(&trace_back(&graph, "/out")), [("04", "07")]);
}

#[test]
fn a_second_move_follows_the_merges_and_the_retention_since_the_first() {
    let ((from, _place), (to, _other)) = (new_store(), new_store());
    let move_and_compare = |targets: &[&str]| {
        retention::migrate(&from, &to, |_| Ok(0), |_| Ok(String::new())).unwrap();
        assert_eq!(query::status(&to).unwrap().edges, query::status(&from).unwrap().edges);
        targets
            .iter()
            .for_each(|target| assert_eq!(trace_back(&to, target), trace_back(&from, target)));
    };
    fill(&from, Collector);
    let mut log = open_source(&from, "followed", Agent);
    for name in ["/first", "/second"] {
        let mut batch = Batch::default();
        add_object(&mut batch, name, NOW.0 - 1);
        add_flow(&mut batch, name, "daemon", NOW.0 - 1);
        log.add_tail(batch).unwrap();
    }
    move_and_compare(&["exe:daemon"]);
    log.finish().unwrap();
    drop(log);
    move_and_compare(&["exe:daemon"]);
    assert_eq!(retention::prune(&from, &hours(5), NOW).unwrap().slices, 5);
    move_and_compare(&["exe:daemon", "/out", "/kept"]);
}

#[test]
fn a_journal_that_retention_has_dropped_cannot_be_reopened() {
    let (graph, _place) = new_store();
    let replayed = Source { frames: 1, ..log::named(Agent, "h", "journal") };
    graph.add_chunk(&replayed, Span::ALWAYS, (0, 0), vec![7]).unwrap();
    let mut batch = Batch::default();
    add_flow(&mut batch, "daemon", "/out", HOUR);
    let mut log = Log::open(&graph, replayed);
    log.add(batch).and_then(|()| log.finish()).unwrap();
    assert_eq!(retention::prune(&graph, &hours(1), NOW).unwrap().slices, 1);
    assert!(!log.writer.reopen_journal().unwrap() && !graph.has_whole_journal("journal"));
}
