//! Tests that an import which lies about recorded objects cannot remove or change what the recordings show.
//!
//! The recordings cover the times 1000 to 2000. `store_with_recorded_copy` has `cp` copying `/a` to
//! `/b`, and `node_labels` gives the sorted basenames of an answer's nodes.

use backtrail_graph::query::Node;
use fastrand::Rng;
use strum::VariantArray;

use super::fixtures::*;
use crate::*;

const FILES: [&str; 6] = ["/0", "/1", "/2", "/3", "/4", "/5"];
const PROCESSES: [&str; 5] = ["p0", "p1", "p2", "p3", "p4"];

fn socket_id(host: &str) -> ObjectId {
    ObjectId::new(Kind::Socket, 0, host.as_bytes())
}

fn tcp_fact(host: &str, local: &str, remote: &str) -> Detail {
    let description =
        Description::Tcp { local: local.parse().unwrap(), remote: remote.parse().unwrap() };
    Detail::Described { host: host.into(), description }
}

/// Records random flows on `h`, and a translated connection from `far`. Returns the edges.
fn record_randomly(graph: &Graph, rng: &mut Rng) -> Vec<Edge> {
    let mut recorded = Batch::default();
    let mut edges = Vec::new();
    for name in FILES {
        add_object(&mut recorded, name, 1000);
    }
    for (pid, name) in (1..).zip(PROCESSES) {
        add_description(&mut recorded, object_id(name), 1000, process_description(name, pid));
    }
    for _ in 0..25 {
        let time = Time(rng.u64(1100..2000));
        let file = object_id(rng.choice(FILES).unwrap());
        let process = object_id(rng.choice(PROCESSES).unwrap());
        match rng.u8(..8) {
            0 => recorded.add_fact(file, time, Detail::Truncated),
            1 => edges.push(Edge::new(file, process, Op::Map, Span::new(time, Time::MAX))),
            2 => edges.push(Edge::new(object_id(FILES[0]), file, Op::CopyUp, Span::instant(time))),
            3..6 => edges.push(Edge::new(file, process, Op::Read, Span::instant(time))),
            _ => edges.push(Edge::new(process, file, Op::Write, Span::instant(time))),
        }
    }
    recorded.add_fact(socket_id("h"), Time(1020), tcp_fact("h", "10.0.0.2:80", "192.0.2.9:40000"));
    recorded.add_fact(socket_id("h"), Time(1020), Detail::Accepted);
    edges.push(Edge::new(socket_id("h"), object_id("p0"), Op::Receive, Span::instant(Time(1050))));
    for &edge in &edges {
        recorded.add_edge(edge);
    }
    store_source(graph, sealed_recording("h"), recorded);
    let far = build_batch(|batch| {
        batch.add_fact(
            socket_id("far"),
            Time(1010),
            tcp_fact("far", "10.0.0.1:40000", "10.0.0.2:80"),
        );
        batch.add_fact(socket_id("far"), Time(1010), Detail::Connected);
    });
    store_source(graph, sealed_recording("far"), far);
    edges
}

/// A lie that an import can tell about recorded objects.
#[derive(Clone, Copy, VariantArray)]
enum Forgery {
    TruncateFile,
    RemoveName,
    MakeNameFormer,
    AddExcludedName,
    EndProcess,
    TruncateProcess,
    DescribeAsExcluded,
    MoveToOtherHost,
    ReopenConnection,
    CloseMappings,
    MoveToContainer,
    GiveNameToOtherFile,
    ReplaceBySymlink,
    ReusePid,
    ReportAnomaly,
    /// Adds a connection whose addresses fit the far host's end better than the recorded end's do.
    AddBetterPeer,
    /// Adds a new flow, and repeats a recorded one.
    AddFlows,
}

/// Adds the facts or edges of one forgery, about a random file or process.
fn add_forgery(batch: &mut Batch, forgery: Forgery, time: Time, recorded: &[Edge], rng: &mut Rng) {
    let path = rng.choice(FILES).unwrap();
    let file = object_id(path);
    let process = object_id(rng.choice(PROCESSES).unwrap());
    // An object's first description counts, so a forged one must not come after the recorded one.
    let early = time.min(RECORDED.start);
    match forgery {
        Forgery::TruncateFile => batch.add_fact(file, time, Detail::Truncated),
        Forgery::RemoveName => batch.add_fact(file, time, Detail::NameRemoved(path.into())),
        Forgery::MakeNameFormer => batch.add_fact(file, time, Detail::PreviouslyNamed(path.into())),
        Forgery::AddExcludedName => {
            batch.add_fact(file, time, Detail::Named(b"/excluded/file".into()))
        }
        Forgery::EndProcess => batch.add_fact(process, time, Detail::Ended { status: Some(0) }),
        Forgery::TruncateProcess => batch.add_fact(process, time, Detail::Truncated),
        Forgery::DescribeAsExcluded => {
            add_description(batch, process, early.0, process_description("excluded", 1));
        }
        Forgery::MoveToOtherHost => {
            let description = Description::File { inode: None };
            batch.add_fact(
                file,
                early,
                Detail::Described { host: "elsewhere".into(), description },
            );
        }
        Forgery::ReopenConnection => {
            let details =
                [Detail::Connected, Detail::Accepted, Detail::StillOpen { opened: Time(1) }];
            batch.add_fact(socket_id("h"), time, rng.choice(details).unwrap());
        }
        Forgery::CloseMappings => {
            for edge in recorded.iter().filter(|edge| edge.span.end == Time::MAX) {
                let span = Span::instant(edge.span.start);
                batch.add_edge(Edge { closes: true, span, ..*edge });
            }
        }
        Forgery::MoveToContainer => {
            let container = Some("box".into());
            let context = ProcessContext { container, uid: 7, ..ProcessContext::default() };
            batch.add_fact(process, time, Detail::Context(Box::new(context)));
        }
        Forgery::GiveNameToOtherFile => {
            add_named_file(batch, "h", &format!("/other{time}"), path.as_bytes(), time.0);
        }
        Forgery::ReplaceBySymlink => {
            let link = object_id(&format!("/link{time}"));
            let name = rng.choice([path, "/excluded"]).unwrap();
            add_description(batch, link, time.0, Description::Symlink { target: b"/5".into() });
            batch.add_fact(link, time, Detail::Named(name.into()));
        }
        Forgery::ReusePid => {
            let description = process_description("q", rng.u32(1..6));
            add_description(batch, object_id(&format!("q{time}")), time.0, description);
        }
        Forgery::ReportAnomaly => {
            let action = Action { event: Action::ANOMALY.into(), ..Action::default() };
            batch.add_fact(process, time, Detail::Action(Box::new(action)));
        }
        Forgery::AddBetterPeer => {
            let socket = socket_id("rival");
            batch.add_fact(socket, Time(1015), tcp_fact("h", "10.0.0.2:80", "10.0.0.1:40000"));
            batch.add_fact(socket, Time(1015), Detail::Accepted);
        }
        Forgery::AddFlows => {
            batch.add_edge(Edge::new(process, file, Op::Write, Span::instant(time)));
            batch.add_edge(rng.choice(recorded).copied().unwrap());
        }
    }
}

/// Runs a fixed list of queries that covers the recorded files, processes and connection.
fn all_traces(graph: &Graph) -> Vec<Answer> {
    let far = format!("id:{}", NodeId { object: socket_id("far"), version_start: Time(1010) });
    let mut answers = Vec::new();
    for name in FILES.into_iter().chain(["proc:1", "proc:2", "exe:p3", &far]) {
        for direction in [Direction::Back, Direction::Forward] {
            let exclude = vec![target("/excluded"), target("exe:excluded")];
            let trace_query = TraceQuery { exclude, ..TraceQuery::new(direction, target(name)) };
            answers.push(query::trace(graph, &trace_query).unwrap());
        }
    }
    let trace_query = TraceQuery::new(Direction::Forward, target("proc:1"));
    answers.push(query::path(graph, &trace_query, &target("/1"), None).unwrap());
    answers
}

/// Returns the node without the fields that an import may add to.
fn without_imported_additions(node: &Node) -> Node {
    let mut node = Node { via: None, ..node.clone() };
    node.attributes.sources.clear();
    node.attributes.paths.clear();
    node.attributes.timeline.retain(|entry| !entry.imported);
    node
}

/// Calls `check` with each trace before and after a forged import whose facts have times from `pick_time`.
fn for_each_forgery(pick_time: fn(&mut Rng) -> u64, check: fn(&Answer, &Answer, &str)) {
    let kind_count = Forgery::VARIANTS.len() as u8;
    // Each kind of forgery has two seeds to itself, and the last six seeds mix all kinds.
    for seed in 0..2 * (u64::from(kind_count) + 3) {
        let mut rng = Rng::with_seed(seed);
        let (graph, _location) = new_store();
        let recorded = record_randomly(&graph, &mut rng);
        let before = all_traces(&graph);
        let mut forged = Batch::default();
        for _ in 0..20 {
            let kind_of_seed = seed as u8 / 2;
            let kind = if kind_of_seed < kind_count { kind_of_seed } else { rng.u8(..kind_count) };
            let forgery = Forgery::VARIANTS[usize::from(kind)];
            add_forgery(&mut forged, forgery, Time(pick_time(&mut rng)), &recorded, &mut rng);
        }
        store_source(&graph, imported_source("h", SourceId::RECORDER, "forged"), forged);
        for (number, (before, after)) in before.iter().zip(all_traces(&graph)).enumerate() {
            check(before, &after, &format!("seed {seed}, trace {number}"));
        }
    }
}

#[test]
fn a_forged_import_within_the_recorded_time_removes_and_relabels_nothing() {
    for_each_forgery(
        |rng| rng.u64(1000..=2000),
        |before, after, case| {
            assert!(before.roots.iter().all(|root| after.roots.contains(root)), "{case}");
            for node in &before.nodes {
                let same = after.nodes.iter().find(|other| other.id == node.id);
                assert_eq!(
                    same.map(without_imported_additions),
                    Some(without_imported_additions(node)),
                    "{case}"
                );
                let paths = &same.unwrap().attributes.paths;
                assert!(node.attributes.paths.iter().all(|path| paths.contains(path)), "{case}");
            }
            for edge in &before.edges {
                assert!(after.edges.contains(edge), "{case}: {edge:?}");
            }
        },
    );
}

#[test]
fn a_forged_import_before_or_after_the_recorded_time_cuts_no_recorded_flow() {
    let pick_time = |rng: &mut Rng| if rng.bool() { rng.u64(1..1000) } else { rng.u64(2001..3000) };
    for_each_forgery(pick_time, |before, after, case| {
        let flows = |answer: &Answer| {
            let edges = answer.edges.iter();
            edges
                .map(|edge| {
                    (edge.cause.object, edge.effect.object, edge.op, edge.start.max(RECORDED.start))
                })
                .collect::<BTreeSet<_>>()
        };
        assert!(flows(before).is_subset(&flows(after)), "{case}");
        let labels = |answer: &Answer| {
            answer
                .nodes
                .iter()
                .map(|node| (node.host.clone(), node.label.clone()))
                .collect::<BTreeSet<_>>()
        };
        assert!(labels(before).is_subset(&labels(after)), "{case}");
    });
}

#[test]
fn a_recordings_name_lookups_prefer_recorded_files() {
    let (graph, _location) = store_with_recorded_copy();
    let forged = build_batch(|batch| {
        add_named_file(batch, "h", "/twin", b"/b", 1500);
        batch.add_fact(object_id("/a"), Time(1500), Detail::NameRemoved(b"/a".into()));
        add_object(batch, "/new", 1500);
    });
    store_source(&graph, imported_source("h", SourceId::RECORDER, "forged"), forged);
    let holders = |origin| {
        let log = TestSource::open(&graph, Source::new(SourceId::recording(origin, "h", "next")));
        let names = log.writer.names().starting_at(Time(3000));
        ["/a", "/b", "/new"]
            .map(|name| names.object_at_path(name.as_bytes(), Time(SECOND)).unwrap())
    };
    assert_eq!(holders(Collector), ["/a", "/b", "/new"].map(|name| Some(object_id(name))));
    assert_eq!(holders(Import)[1], Some(object_id("/twin")));
}

#[test]
fn an_import_cannot_make_retention_drop_a_recorded_mapping_or_name() {
    let (graph, _location) = new_store();
    let mapping = Edge::new(
        object_id("/lib"),
        object_id("daemon"),
        Op::Map,
        Span::new(Time(1100), Time::MAX),
    );
    let mut log = TestSource::open(
        &graph,
        Source {
            span: Span::new(Time(1000), Time(10 * HOUR)),
            ..test_source::named_source(Collector, "h", "log")
        },
    );
    log.add(build_batch(|batch| {
        for name in ["/lib", "daemon", "idle"] {
            add_object(batch, name, 1100);
        }
        batch.add_edge(mapping);
    }))
    .unwrap();
    log.add(build_batch(|batch| {
        add_object(batch, "/out", 9 * HOUR);
        add_flow(batch, "daemon", "/out", 9 * HOUR);
    }))
    .unwrap();
    log.finish().unwrap();
    store_source(
        &graph,
        imported_source("h", SourceId::RECORDER, "forged"),
        build_batch(|batch| {
            batch.add_edge(Edge { closes: true, span: Span::instant(Time(1100)), ..mapping });
            add_description(batch, object_id("daemon"), 1050, process_description("innocent", 1));
            batch.add_fact(object_id("idle"), Time(11 * HOUR), Detail::Ended { status: None });
        }),
    );
    let retention = retention::RetentionPolicy {
        max_age: Some(std::time::Duration::from_secs(7200)),
        ..Default::default()
    };
    assert_eq!(retention::prune(&graph, &retention, Time(10 * HOUR)).unwrap().slices, 1);
    assert_eq!(node_labels(&trace_back(&graph, "/out")), "daemon lib out");
    assert_eq!(node_labels(&trace_back(&graph, "exe:idle")), "idle");
}

#[test]
fn a_forged_import_within_either_of_two_recordings_cuts_no_flow_between_them() {
    for (time, expected) in [(1900, "a b c cp"), (2500, "b c"), (3050, "a b c cp")] {
        let (graph, _location) = store_with_recorded_copy();
        store_finished_source(&graph, Agent, 3000, |batch| {
            for name in ["/b", "/c"] {
                add_object(batch, name, 3100);
            }
            add_flow(batch, "/b", "/c", 3200);
        });
        let truncation =
            build_batch(|batch| batch.add_fact(object_id("/b"), Time(time), Detail::Truncated));
        store_source(&graph, imported_source("h", SourceId::RECORDER, "0"), truncation);
        assert_eq!(node_labels(&trace_back(&graph, "/c")), expected, "{time}");
    }
}
