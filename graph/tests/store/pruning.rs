//! Tests retention and holds, and how backups, imports and migrations bring back or follow what was dropped.
//!
//! A *slice* is one stored batch, and a *hold* protects a span of time from retention. A name with
//! a leading slash is a file, any other is a process, and `node_labels` gives the sorted basenames
//! of an answer's nodes.

use std::time::Duration;

use backtrail_graph::maintenance;
use backtrail_graph::query::SearchQuery;
use backtrail_graph::retention::{self, RetentionPolicy};

use super::*;

const NOW: Time = Time(10 * HOUR);

/// Stores ten slices, one for each hour. A daemon maps a library at the start. In each hour a job writes a
/// file, and deletes it after the daemon has read it. `/kept` is written once, and `/out` by the daemon in every hour.
fn fill(graph: &Graph, origin: SourceOrigin) {
    let mut source = open_source(graph, "log", origin);
    for hour in 0..10 {
        let mut batch = Batch::default();
        let time = hour * HOUR + 1;
        let job = format!("job{hour}");
        let file = format!("/tmp{hour}");
        add_object(&mut batch, &job, time);
        add_object(&mut batch, &file, time);
        if hour == 0 {
            for name in ["daemon", "/lib", "/kept", "/out"] {
                add_object(&mut batch, name, time);
            }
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
        source.add(batch).unwrap();
    }
    source.finish().unwrap();
}

fn max_age_hours(count: u64) -> RetentionPolicy {
    RetentionPolicy {
        max_age: Some(Duration::from_nanos(count * HOUR)),
        ..RetentionPolicy::default()
    }
}

/// Returns the two digits of the hour in an RFC 3339 time.
fn hour_in(time: &str) -> &str {
    let (_, time_of_day) = time.split_once('T').unwrap();
    &time_of_day[..2]
}

/// Returns the hours in which each of an answer's gaps starts and ends.
fn gap_hours(answer: &Answer) -> Vec<(&str, &str)> {
    let gaps = answer.gaps.iter();
    gaps.map(|gap| (hour_in(&gap.start), hour_in(gap.end.as_ref().unwrap()))).collect()
}

#[test]
fn old_slices_go_and_what_lives_keeps_its_identity() {
    let (graph, _location) = new_store();
    fill(&graph, Collector);
    let kept_before = trace_back(&graph, "/kept");
    let daemon_roots = trace_back(&graph, "exe:daemon").roots;
    assert_eq!(retention::prune(&graph, &RetentionPolicy::default(), NOW).unwrap().slices, 0);
    for (age, slices) in [(5, 5), (2, 3), (2, 0)] {
        assert_eq!(retention::prune(&graph, &max_age_hours(age), NOW).unwrap().slices, slices);
    }
    let out = trace_back(&graph, "/out");
    assert_eq!(node_labels(&out), "daemon job8 job9 lib out tmp8 tmp9");
    assert_eq!(
        (gap_hours(&out), trace_back(&graph, "exe:daemon").roots),
        (vec![("00", "07")], daemon_roots)
    );
    let kept = trace_back(&graph, "/kept");
    assert_eq!(
        (node_labels(&kept).as_str(), &kept.roots, kept.gaps.len()),
        ("kept", &kept_before.roots, 1)
    );
    assert!(trace_back(&graph, "exe:job9").gaps.is_empty());

    let search = query::search(&graph, &SearchQuery::new(vec![target("job3")])).unwrap();
    assert_eq!((search.nodes.len(), search.gaps.len()), (0, 1));
    let error =
        query::trace(&graph, &TraceQuery::new(Direction::Back, target("/tmp3"))).unwrap_err();
    assert!(error.to_string().contains("retention has dropped"), "{error}");
}

#[test]
fn imported_files_go_only_when_asked() {
    let (graph, _location) = new_store();
    fill(&graph, Import);
    let tight = RetentionPolicy { max_bytes: Some(1), ..max_age_hours(1) };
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
    let (graph, _location) = new_store();
    fill(&graph, Collector);
    let since = Some(Time(3 * HOUR));
    let until = Some(Time(4 * HOUR));
    let hold = |host: &str| Hold::new(host.to_owned(), since, until, String::new());
    assert!(matches!(retention::add_hold(&graph, &hold("typo")), Err(Error::NoMatch(_))));
    retention::add_hold(&graph, &hold("h")).unwrap();
    retention::prune(&graph, &max_age_hours(1), NOW).unwrap();
    let out = trace_back(&graph, "/out");
    assert_eq!(node_labels(&out), "daemon job3 job9 lib out tmp3 tmp9");
    assert_eq!(gap_hours(&out), [("00", "02"), ("04", "08")]);

    retention::release_hold(&graph, &hold("h").id).unwrap();
    retention::prune(&graph, &max_age_hours(1), NOW).unwrap();
    let out = trace_back(&graph, "/out");
    assert_eq!(
        (node_labels(&out).as_str(), gap_hours(&out)),
        ("daemon job9 lib out tmp9", vec![("00", "08")])
    );
}

#[test]
fn a_backup_or_the_log_brings_back_what_was_dropped() {
    let (graph, _location) = new_store();
    let (backup, _backup_location) = new_store();
    fill(&graph, Collector);
    let complete = trace_back(&graph, "/out");
    assert_eq!(maintenance::copy(&graph, &backup).unwrap().slices, 10);
    assert_eq!(trace_back(&backup, "/out"), complete);

    retention::prune(&graph, &max_age_hours(2), NOW).unwrap();
    assert_eq!([(); 2].map(|()| maintenance::copy(&backup, &graph).unwrap().slices), [8, 0]);
    assert_eq!(trace_back(&graph, "/out"), complete);

    retention::prune(&graph, &max_age_hours(2), NOW).unwrap();
    fill(&graph, Collector);
    assert_eq!((trace_back(&graph, "/out"), query::status(&graph).unwrap().slices), (complete, 10));
}

#[test]
fn a_gap_stays_for_what_a_restore_or_an_import_has_not_brought_back() {
    let (graph, _location) = new_store();
    let (backup, _backup_location) = new_store();
    fill(&graph, Collector);
    retention::prune(&graph, &max_age_hours(2), NOW).unwrap();
    drop(open_source(&backup, "log", Collector));
    let span = Span::new(Time(0), Time(4 * HOUR));
    backup.put_source(&Source { span, frames: 1, ..backup.sources().remove(0) }).unwrap();
    graph.put_source(&Source { frames: 2, ..graph.sources().remove(0) }).unwrap();
    maintenance::copy(&backup, &graph).unwrap();
    assert_eq!(gap_hours(&trace_back(&graph, "/out")), [("04", "07")]);

    let mut second_run = open_source(&graph, "log", Collector);
    let mut batch = Batch::default();
    add_flow(&mut batch, "daemon", "/out", 5 * HOUR);
    second_run.add(batch).unwrap();
    // The lookup waits until the batch is stored, so that retention can drop it before the run ends.
    second_run.writer.names().object_at_path(b"/out", NOW).unwrap();
    retention::prune(&graph, &max_age_hours(2), NOW).unwrap();
    second_run.finish().unwrap();
    assert_eq!(gap_hours(&trace_back(&graph, "/out")), [("04", "07")]);
}

#[test]
fn a_second_move_follows_the_merges_and_the_retention_since_the_first() {
    let (origin, _origin_location) = new_store();
    let (migrated, _migrated_location) = new_store();
    let migrate_and_compare = |targets: &[&str]| {
        maintenance::migrate(&origin, &migrated, |_| Ok(0), |_| Ok(String::new())).unwrap();
        assert_eq!(query::status(&migrated).unwrap().edges, query::status(&origin).unwrap().edges);
        for target in targets {
            assert_eq!(trace_back(&migrated, target), trace_back(&origin, target));
        }
    };
    fill(&origin, Collector);
    let mut source = open_source(&origin, "followed", Agent);
    for name in ["/first", "/second"] {
        let mut batch = Batch::default();
        add_object(&mut batch, name, NOW.0 - 1);
        add_flow(&mut batch, name, "daemon", NOW.0 - 1);
        source.add_and_commit(batch).unwrap();
    }
    migrate_and_compare(&["exe:daemon"]);
    source.finish().unwrap();
    drop(source);
    migrate_and_compare(&["exe:daemon"]);
    assert_eq!(retention::prune(&origin, &max_age_hours(5), NOW).unwrap().slices, 5);
    migrate_and_compare(&["exe:daemon", "/out", "/kept"]);
}

#[test]
fn a_journal_that_retention_has_dropped_cannot_be_reopened() {
    let (graph, _location) = new_store();
    let replayed = Source { frames: 1, ..test_source::named_source(Agent, "h", "journal") };
    graph.add_chunk(&replayed, Span::ALWAYS, (0, 0), vec![7]).unwrap();
    let mut batch = Batch::default();
    add_flow(&mut batch, "daemon", "/out", HOUR);
    let mut source = TestSource::open(&graph, replayed);
    source.add(batch).unwrap();
    source.finish().unwrap();
    assert_eq!(retention::prune(&graph, &max_age_hours(1), NOW).unwrap().slices, 1);
    assert!(!source.writer.reopen_journal().unwrap() && !graph.has_whole_journal("journal"));
}
