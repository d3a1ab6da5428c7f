//! Tests which nodes and versions a target means when recordings and imports both know its path, pid or id.
//!
//! In `store_with_recorded_copy`, `cp` copies `/a` to `/b` within a recording of the times 1000 to
//! 2000. `/twin` is another sensor's object for a recorded path. `node_labels` gives the sorted
//! basenames of an answer's nodes.

use backtrail_graph::query::ShowQuery;

use super::fixtures::*;
use crate::*;

#[test]
fn a_path_that_two_sources_know_has_both_histories_and_says_which_is_which() {
    let (graph, _location) = store_with_recorded_copy();
    let alone = trace_back(&graph, "/b");
    assert!(alone.nodes.iter().all(|node| node.attributes.sources.is_empty()));
    let other = build_batch(|batch| {
        add_object(batch, "/other", 1400);
        add_named_file(batch, "h", "/twin", b"/b", 1500);
        add_flow(batch, "/other", "/twin", 1500);
        add_flow(batch, "/other", "cp", 1250);
    });
    store_source(&graph, imported_source("h", "audit", "0"), other);

    let ids = ["/b", "/twin"]
        .map(|name| NodeId { object: object_id(name), version_start: Time::MIN }.to_string());
    let trace_query = TraceQuery::new(Direction::Back, target("/b"));
    for answer in [trace_back(&graph, "/b"), query::story(&graph, &trace_query, &[]).unwrap()] {
        assert_eq!((node_labels(&answer).as_str(), &answer.roots[..]), ("a b cp other", &ids[..]));
        assert_eq!(find_node(&answer, "/b").attributes.sources, ["recorded:backtrail"]);
        assert_eq!(find_node(&answer, "/twin").attributes.sources, ["imported:audit"]);
        assert!(
            answer
                .edges
                .iter()
                .all(|edge| edge.imported == (edge.cause.object == object_id("/other")))
        );
        assert!(
            answer.notes[0].contains(&format!("id:{} (imported:audit", ids[1])),
            "{:?}",
            answer.notes
        );
        let mut json = Vec::new();
        answer.write_json(&mut json).unwrap();
        assert_eq!(json, serde_json::to_vec(&answer).unwrap());

        let seal = &answer.seals[0];
        assert_eq!((seal.state, seal.sessions), (SealState::Verified, 1));
        assert_eq!(seal.imports.as_ref().unwrap().state, SealState::Unsealed);
        assert!(answer.blind_spots[0].reason.starts_with(&alone.blind_spots[0].reason));
    }
    let shown = query::show(&graph, &ShowQuery::new(target("/b"))).unwrap();
    assert!(shown.node.id == ids[0] && shown.notes[0].contains(&ids[1]));
    for from in ["/a", "/other"] {
        let trace_query = TraceQuery::new(Direction::Forward, target(from));
        assert!(!query::path(&graph, &trace_query, &target("/b"), None).unwrap().edges.is_empty());
    }
}

#[test]
fn a_file_that_a_later_import_overwrites_has_both_versions() {
    let (graph, _location) = store_with_recorded_copy();
    let later = build_batch(|batch| {
        add_object(batch, "/b", 2500);
        add_object(batch, "editor", 2500);
        batch.add_fact(object_id("/b"), Time(2600), Detail::Truncated);
        add_flow(batch, "editor", "/b", 2700);
    });
    store_source(&graph, imported_source("h", SourceId::RECORDER, "later"), later);
    let answer = trace_back(&graph, "/b");
    assert_eq!((node_labels(&answer).as_str(), answer.roots.len()), ("a b cp editor", 2));
    assert_eq!(node_labels(&trace_back(&graph, &format!("id:{}", answer.roots[0]))), "a b cp");
    let newer = trace_back(&graph, &format!("id:{}", answer.roots[1]));
    assert_eq!(node_labels(&newer), "b editor");
    assert_eq!(find_node(&newer, "/b").attributes.sources, ["imported:backtrail"]);
    assert_eq!(find_node(&answer, "/b").attributes.end, Some(Time(2599).to_string()));
}

#[test]
fn an_id_keeps_its_recorded_flows_when_an_import_shows_an_earlier_version() {
    let (graph, _location) = store_with_recorded_copy();
    let root = format!("id:{}", trace_back(&graph, "/b").roots[0]);
    let earlier =
        build_batch(|batch| batch.add_fact(object_id("/b"), Time(500), Detail::Truncated));
    store_source(&graph, imported_source("h", SourceId::RECORDER, "earlier"), earlier);
    assert!(node_labels(&trace_back(&graph, &root)).contains("a b cp"));
}

#[test]
fn an_import_makes_no_recorded_target_ambiguous() {
    let (graph, _location) = store_with_recorded_copy();
    store_source(
        &graph,
        imported_source("elsewhere", "audit", "0"),
        build_batch(|batch| add_named_file(batch, "elsewhere", "/x", b"/b", 1500)),
    );
    let contained = build_batch(|batch| {
        add_named_file(batch, "h", "/y", &text::stored_name(b"one", b"/b"), 1500);
        add_named_file(batch, "h", "/z", &text::stored_name(b"two", b"/b"), 1500);
        for pid in 0..3 {
            add_description(
                batch,
                object_id(&format!("cp{pid}")),
                1500,
                process_description("/bin/cp", pid),
            );
        }
    });
    store_source(&graph, imported_source("h", "tetragon", "0"), contained);
    let answer = trace_back(&graph, "/b");
    assert_eq!((node_labels(&answer).as_str(), answer.roots.len()), ("a b cp", 1));
    let notes = answer.notes.join("\n");
    assert!(notes.contains("(elsewhere)") && notes.contains("(one, two)"), "{notes}");
    let trace_query = TraceQuery {
        host: Some("elsewhere".into()),
        ..TraceQuery::new(Direction::Back, target("/b"))
    };
    assert_eq!(find_node(&query::trace(&graph, &trace_query).unwrap(), "/x").host, "elsewhere");
    let shown = query::show(&graph, &ShowQuery::new(target("exe:cp"))).unwrap();
    assert_eq!(shown.node.attributes.sources, ["recorded:backtrail"]);
}

#[test]
fn a_reused_pid_means_its_last_process_whichever_source_has_it() {
    for (origins, has_ended) in
        [([Import, Agent], true), ([Import, Agent], false), ([Agent, Import], true)]
    {
        let (graph, _location) = new_store();
        store_finished_source(&graph, origins[0], 1000, |batch| {
            add_description(batch, object_id("old"), 1100, process_description("old", 7));
            if has_ended {
                batch.add_fact(object_id("old"), Time(1200), Detail::Ended { status: Some(0) });
            }
        });
        store_finished_source(&graph, origins[1], 3000, |batch| {
            add_description(batch, object_id("new"), 3100, process_description("new", 7));
            batch.add_fact(object_id("new"), Time(3100), Detail::Started);
        });
        let answer = trace_back(&graph, "proc:7");
        assert_eq!(node_labels(&answer), "new");
        assert!(answer.notes.iter().any(|note| note.starts_with("at another time")));
    }
}

#[test]
fn another_sensors_file_is_a_root_only_if_it_was_used_since_the_recorded_truncation() {
    for (written, expected) in [(2 * SECOND, "a f"), (20 * SECOND, "a f x")] {
        let (graph, _location) = new_store();
        let audited = build_batch(|batch| {
            add_object(batch, "/x", SECOND);
            add_named_file(batch, "h", "/twin", b"/f", SECOND);
            add_flow(batch, "/x", "/twin", written);
        });
        store_source(&graph, imported_source("h", "audit", "0"), audited);
        store_finished_source(&graph, Agent, 10 * SECOND, |batch| {
            for name in ["/a", "/f"] {
                add_object(batch, name, 10 * SECOND);
            }
            batch.add_fact(object_id("/f"), Time(10 * SECOND + 1), Detail::Truncated);
            add_flow(batch, "/a", "/f", 10 * SECOND + 2);
        });
        assert_eq!(node_labels(&trace_back(&graph, "/f")), expected);
    }
}

#[test]
fn a_copy_up_that_an_import_truncates_stays_void_when_a_recording_reads_the_file() {
    let (graph, _location) = new_store();
    store_finished_source(&graph, Import, 1000, |batch| {
        for name in ["/lower", "/upper"] {
            add_object(batch, name, 1100);
        }
        batch.add_fact(object_id("/upper"), Time(1200), Detail::Truncated);
        batch.add_edge(Edge::new(
            object_id("/lower"),
            object_id("/upper"),
            Op::CopyUp,
            Span::instant(Time(1300)),
        ));
    });
    store_finished_source(&graph, Agent, 3000, |batch| {
        for name in ["/upper", "/out"] {
            add_object(batch, name, 3100);
        }
        add_flow(batch, "/upper", "/out", 3200);
    });
    assert_eq!(node_labels(&trace_back(&graph, "/out")), "out upper");
}
