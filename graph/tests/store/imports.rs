//! An import adds to what recordings give, and never removes or relabels it.

use backtrail_graph::query::{LatestMatchesQuery, Node, ShowQuery, SourceKind, View};
use fastrand::Rng;

use super::*;

/// The recordings of these tests cover this time.
const RECORDED: Span = Span { start: Time(1000), end: Time(2000) };
const SECOND: u64 = 1_000_000_000;

fn store(graph: &Graph, source: Source, batch: Batch) {
    let mut log = TestSource::open(graph, source);
    log.add(batch).unwrap();
    log.finish().unwrap();
}

fn recording(host: &str) -> Source {
    let seal = Seal {
        fingerprint: "f".into(),
        state: SealState::Verified,
        verified_until: None,
        pinned_at: None,
    };
    Source {
        span: RECORDED,
        seal: Some(seal),
        ..Source::new(SourceId::recording(Agent, host, "log"))
    }
}

fn import(host: &str, sensor: &str, name: &str) -> Source {
    let span = Span::new(Time(1), Time(HOUR));
    Source { span, ..Source::new(SourceId::new(Import, host, sensor, name)) }
}

fn batch(fill: impl FnOnce(&mut Batch)) -> Batch {
    let mut batch = Batch::default();
    fill(&mut batch);
    batch
}

/// The recording shows `cp` copying `/a` to `/b`.
fn recorded_copy() -> (Graph, StoreLocation) {
    let (graph, place) = new_store();
    let copy = batch(|batch| {
        ["/a", "cp", "/b"].iter().for_each(|name| add_object(batch, name, 1100));
        add_flow(batch, "/a", "cp", 1200);
        add_flow(batch, "cp", "/b", 1300);
    });
    store(&graph, recording("h"), copy);
    (graph, place)
}

/// Makes the file `name` have `path` on `host`.
fn name_on(batch: &mut Batch, host: &str, name: &str, path: &[u8], time: u64) {
    let description = Description::File { inode: Some(2) };
    batch.add_fact(
        object_id(name),
        Time(time),
        Detail::Described { host: host.into(), description },
    );
    batch.add_fact(object_id(name), Time(time), Detail::Named(path.into()));
}

fn node<'a>(answer: &'a Answer, name: &str) -> &'a Node {
    let is_it = |node: &&Node| NodeId::parse(&node.id).unwrap().object == object_id(name);
    answer.nodes.iter().find(is_it).unwrap_or_else(|| panic!("{name} is missing: {answer:#?}"))
}

fn program(name: &str, pid: u32) -> Description {
    Description::Process(Box::new(Program { exe: name.into(), pid, ..Program::default() }))
}

const FILES: [&str; 6] = ["/0", "/1", "/2", "/3", "/4", "/5"];
const PROCESSES: [&str; 5] = ["p0", "p1", "p2", "p3", "p4"];

fn socket(host: &str) -> ObjectId {
    ObjectId::new(Kind::Socket, 0, host.as_bytes())
}

fn tcp(host: &str, local: &str, remote: &str) -> Detail {
    let description =
        Description::Tcp { local: local.parse().unwrap(), remote: remote.parse().unwrap() };
    Detail::Described { host: host.into(), description }
}

/// Records random flows on `h`, and a translated connection from `far`. Returns the edges.
fn record_randomly(graph: &Graph, rng: &mut Rng) -> Vec<Edge> {
    let mut own = Batch::default();
    let mut edges = Vec::new();
    FILES.iter().for_each(|name| add_object(&mut own, name, 1000));
    for (pid, name) in (1..).zip(PROCESSES) {
        add_description(&mut own, object_id(name), 1000, program(name, pid));
    }
    for _ in 0..25 {
        let time = Time(rng.u64(1100..2000));
        let file = object_id(rng.choice(FILES).unwrap());
        let process = object_id(rng.choice(PROCESSES).unwrap());
        match rng.u8(..8) {
            0 => own.add_fact(file, time, Detail::Truncated),
            1 => edges.push(Edge::new(file, process, Op::Map, Span::new(time, Time::MAX))),
            2 => edges.push(Edge::new(object_id(FILES[0]), file, Op::CopyUp, Span::instant(time))),
            3..6 => edges.push(Edge::new(file, process, Op::Read, Span::instant(time))),
            _ => edges.push(Edge::new(process, file, Op::Write, Span::instant(time))),
        }
    }
    own.add_fact(socket("h"), Time(1020), tcp("h", "10.0.0.2:80", "192.0.2.9:40000"));
    own.add_fact(socket("h"), Time(1020), Detail::Accepted);
    edges.push(Edge::new(socket("h"), object_id("p0"), Op::Receive, Span::instant(Time(1050))));
    edges.iter().for_each(|&edge| own.add_edge(edge));
    store(graph, recording("h"), own);
    let far = batch(|batch| {
        batch.add_fact(socket("far"), Time(1010), tcp("far", "10.0.0.1:40000", "10.0.0.2:80"));
        batch.add_fact(socket("far"), Time(1010), Detail::Connected);
    });
    store(graph, recording("far"), far);
    edges
}

/// Adds one kind of forged fact or edge about a recorded object.
fn forge(batch: &mut Batch, kind: u8, time: Time, recorded: &[Edge], rng: &mut Rng) {
    let path = rng.choice(FILES).unwrap();
    let file = object_id(path);
    let process = object_id(rng.choice(PROCESSES).unwrap());
    let described = |host: &str, description| Detail::Described { host: host.into(), description };
    match kind {
        0 => batch.add_fact(file, time, Detail::Truncated),
        1 => batch.add_fact(file, time, Detail::NameRemoved(path.into())),
        2 => batch.add_fact(file, time, Detail::PreviouslyNamed(path.into())),
        3 => batch.add_fact(file, time, Detail::Named(b"/excluded/file".into())),
        4 => batch.add_fact(process, time, Detail::Ended { status: Some(0) }),
        5 => batch.add_fact(process, time, Detail::Truncated),
        6 => {
            batch.add_fact(process, Time(time.0.min(1000)), described("h", program("excluded", 1)))
        }
        7 => batch.add_fact(
            file,
            Time(time.0.min(1000)),
            described("elsewhere", Description::File { inode: None }),
        ),
        8 => {
            let details =
                [Detail::Connected, Detail::Accepted, Detail::StillOpen { opened: Time(1) }];
            batch.add_fact(socket("h"), time, rng.choice(details).unwrap());
        }
        9 => {
            for edge in recorded.iter().filter(|edge| edge.span.end == Time::MAX) {
                batch.add_edge(Edge {
                    closes: true,
                    span: Span::instant(edge.span.start),
                    ..*edge
                });
            }
        }
        10 => {
            let context = ProcessContext {
                container: Some("box".into()),
                uid: 7,
                ..ProcessContext::default()
            };
            batch.add_fact(process, time, Detail::Context(Box::new(context)));
        }
        11 => name_on(batch, "h", &format!("/other{time}"), path.as_bytes(), time.0),
        12 => {
            let link = object_id(&format!("/link{time}"));
            add_description(batch, link, time.0, Description::Symlink { target: b"/5".into() });
            batch.add_fact(
                link,
                time,
                Detail::Named(rng.choice([path, "/excluded"]).unwrap().into()),
            );
        }
        13 => add_description(
            batch,
            object_id(&format!("q{time}")),
            time.0,
            program("q", rng.u32(1..6)),
        ),
        14 => {
            let deed = Action { event: Action::ANOMALY.into(), ..Action::default() };
            batch.add_fact(process, time, Detail::Action(Box::new(deed)));
        }
        15 => {
            // This end fits the far host's better than the recorded one does.
            batch.add_fact(socket("rival"), Time(1015), tcp("h", "10.0.0.2:80", "10.0.0.1:40000"));
            batch.add_fact(socket("rival"), Time(1015), Detail::Accepted);
        }
        _ => {
            batch.add_edge(Edge::new(process, file, Op::Write, Span::instant(time)));
            batch.add_edge(rng.choice(recorded).copied().unwrap());
        }
    }
}

const FORGERIES: u8 = 17;

fn all_traces(graph: &Graph) -> Vec<Answer> {
    let far = format!("id:{}", NodeId { object: socket("far"), version_start: Time(1010) });
    let mut answers = Vec::new();
    for name in FILES.into_iter().chain(["proc:1", "proc:2", "exe:p3", &far]) {
        for direction in [Direction::Back, Direction::Forward] {
            let exclude = vec![target("/excluded"), target("exe:excluded")];
            let question = TraceQuery { exclude, ..TraceQuery::new(direction, target(name)) };
            answers.push(query::trace(graph, &question).unwrap());
        }
    }
    let question = TraceQuery::new(Direction::Forward, target("proc:1"));
    answers.push(query::path(graph, &question, &target("/1"), None).unwrap());
    answers
}

/// Leaves out what an import may add to a node.
fn essence(node: &Node) -> Node {
    let mut node = Node { via: None, ..node.clone() };
    node.attributes.sources.clear();
    node.attributes.paths.clear();
    node.attributes.timeline.retain(|moment| !moment.imported);
    node
}

/// Calls `check` with each trace before and after a forged import whose facts have times from `pick_time`.
fn for_each_forgery(pick_time: fn(&mut Rng) -> u64, check: fn(&Answer, &Answer, &str)) {
    for seed in 0..2 * (u64::from(FORGERIES) + 3) {
        let mut rng = Rng::with_seed(seed);
        let (graph, _location) = new_store();
        let recorded = record_randomly(&graph, &mut rng);
        let before = all_traces(&graph);
        let mut forged = Batch::default();
        for _ in 0..20 {
            let only = Some(seed as u8 / 2).filter(|&kind| kind < FORGERIES);
            let kind = only.unwrap_or_else(|| rng.u8(..FORGERIES));
            forge(&mut forged, kind, Time(pick_time(&mut rng)), &recorded, &mut rng);
        }
        store(&graph, import("h", SourceId::RECORDER, "forged"), forged);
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
                assert_eq!(same.map(essence), Some(essence(node)), "{case}");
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
        let flows =
            |answer: &Answer| {
                let edges = answer.edges.iter();
                BTreeSet::from_iter(edges.map(|it| {
                    (it.cause.object, it.effect.object, it.op, it.start.max(RECORDED.start))
                }))
            };
        assert!(flows(before).is_subset(&flows(after)), "{case}");
        let labels = |answer: &Answer| {
            BTreeSet::from_iter(answer.nodes.iter().map(|it| (it.host.clone(), it.label.clone())))
        };
        assert!(labels(before).is_subset(&labels(after)), "{case}");
    });
}

#[test]
fn a_path_that_two_sources_know_has_both_histories_and_says_which_is_which() {
    let (graph, _location) = recorded_copy();
    let alone = trace_back(&graph, "/b");
    assert!(alone.nodes.iter().all(|node| node.attributes.sources.is_empty()));
    let other = batch(|batch| {
        add_object(batch, "/other", 1400);
        name_on(batch, "h", "/twin", b"/b", 1500);
        add_flow(batch, "/other", "/twin", 1500);
        add_flow(batch, "/other", "cp", 1250);
    });
    store(&graph, import("h", "audit", "0"), other);

    let ids = ["/b", "/twin"]
        .map(|name| NodeId { object: object_id(name), version_start: Time::MIN }.to_string());
    let question = TraceQuery::new(Direction::Back, target("/b"));
    for answer in [trace_back(&graph, "/b"), query::story(&graph, &question, &[]).unwrap()] {
        assert_eq!((node_labels(&answer).as_str(), &answer.roots[..]), ("a b cp other", &ids[..]));
        assert_eq!(node(&answer, "/b").attributes.sources, ["recorded:backtrail"]);
        assert_eq!(node(&answer, "/twin").attributes.sources, ["imported:audit"]);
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
        let question = TraceQuery::new(Direction::Forward, target(from));
        assert!(!query::path(&graph, &question, &target("/b"), None).unwrap().edges.is_empty());
    }
}

#[test]
fn a_file_that_a_later_import_overwrites_has_both_versions() {
    let (graph, _location) = recorded_copy();
    let later = batch(|batch| {
        add_object(batch, "/b", 2500);
        add_object(batch, "editor", 2500);
        batch.add_fact(object_id("/b"), Time(2600), Detail::Truncated);
        add_flow(batch, "editor", "/b", 2700);
    });
    store(&graph, import("h", SourceId::RECORDER, "later"), later);
    let answer = trace_back(&graph, "/b");
    assert_eq!((node_labels(&answer).as_str(), answer.roots.len()), ("a b cp editor", 2));
    assert_eq!(node_labels(&trace_back(&graph, &format!("id:{}", answer.roots[0]))), "a b cp");
    let newer = trace_back(&graph, &format!("id:{}", answer.roots[1]));
    assert_eq!(node_labels(&newer), "b editor");
    assert_eq!(node(&newer, "/b").attributes.sources, ["imported:backtrail"]);
    assert_eq!(node(&answer, "/b").attributes.end, Some(Time(2599).to_string()));
}

#[test]
fn an_id_keeps_its_recorded_flows_when_an_import_shows_an_earlier_life() {
    let (graph, _location) = recorded_copy();
    let root = format!("id:{}", trace_back(&graph, "/b").roots[0]);
    let earlier = batch(|batch| batch.add_fact(object_id("/b"), Time(500), Detail::Truncated));
    store(&graph, import("h", SourceId::RECORDER, "earlier"), earlier);
    assert!(node_labels(&trace_back(&graph, &root)).contains("a b cp"));
}

#[test]
fn an_import_makes_no_recorded_target_ambiguous() {
    let (graph, _location) = recorded_copy();
    store(
        &graph,
        import("elsewhere", "audit", "0"),
        batch(|batch| name_on(batch, "elsewhere", "/x", b"/b", 1500)),
    );
    let contained = batch(|batch| {
        name_on(batch, "h", "/y", &text::stored_name(b"one", b"/b"), 1500);
        name_on(batch, "h", "/z", &text::stored_name(b"two", b"/b"), 1500);
        (0..3).for_each(|pid| {
            add_description(batch, object_id(&format!("cp{pid}")), 1500, program("/bin/cp", pid))
        });
    });
    store(&graph, import("h", "tetragon", "0"), contained);
    let answer = trace_back(&graph, "/b");
    assert_eq!((node_labels(&answer).as_str(), answer.roots.len()), ("a b cp", 1));
    let notes = answer.notes.join("\n");
    assert!(notes.contains("(elsewhere)") && notes.contains("(one, two)"), "{notes}");
    let question = TraceQuery {
        host: Some("elsewhere".into()),
        ..TraceQuery::new(Direction::Back, target("/b"))
    };
    assert_eq!(node(&query::trace(&graph, &question).unwrap(), "/x").host, "elsewhere");
    let shown = query::show(&graph, &ShowQuery::new(target("exe:cp"))).unwrap();
    assert_eq!(shown.node.attributes.sources, ["recorded:backtrail"]);
}

#[test]
fn a_flood_of_imported_nodes_crowds_no_recorded_node_out_of_a_limit() {
    let (graph, _location) = recorded_copy();
    let flood = batch(|batch| {
        for number in 0..600 {
            let [file, process] = ["/flood", "flood"].map(|start| format!("{start}{number}"));
            name_on(batch, "h", &file, b"/b", 1400 + number);
            add_description(batch, object_id(&process), 1400 + number, program("/bin/cp", 0));
            add_description(
                batch,
                object_id(&format!("u{number}")),
                1400,
                program(&format!("u{number}"), 0),
            );
            let deed = Action { event: Action::ANOMALY.into(), ..Action::default() };
            batch.add_fact(
                object_id(&format!("u{number}")),
                Time(1400),
                Detail::Action(Box::new(deed)),
            );
            add_flow(batch, &format!("u{number}"), "/b", 1400 + number);
        }
    });
    store(&graph, import("h", SourceId::RECORDER, "flood"), flood);
    for (name, max_nodes, view) in [
        ("/b", 20, View::Full),
        ("exe:cp", 20, View::Full),
        ("/b", 300, View::Story),
        ("/b", 5000, View::Story),
    ] {
        let question =
            TraceQuery { max_nodes, view, ..TraceQuery::new(Direction::Back, target(name)) };
        let answer = query::trace(&graph, &question).unwrap();
        assert_eq!(answer.truncated.is_some(), max_nodes < 600);
        assert_eq!(node(&answer, "/a").attributes.sources, ["recorded:backtrail"]);
        assert!(answer.nodes.len() <= max_nodes && answer.nodes.iter().any(Node::is_only_imported));
    }
    let source = recording("h");
    let kind = Some(SourceKind::of(&source));
    let question = LatestMatchesQuery {
        targets: &[target("exe:cp")],
        host: None,
        during: None,
        kind,
        limit: 5,
    };
    assert_eq!(query::latest_matches(&graph, &question, &Default::default()).unwrap().len(), 1);
}

#[test]
fn a_depth_counts_hops_through_recorded_and_imported_edges_alike() {
    let (graph, _location) = recorded_copy();
    store(
        &graph,
        import("h", "audit", "0"),
        batch(|batch| {
            ["/deep", "/deeper"].iter().for_each(|name| add_object(batch, name, 1100));
            add_flow(batch, "/a", "/b", 1300);
            add_flow(batch, "/deep", "/a", 1150);
            add_flow(batch, "/deeper", "/deep", 1120);
        }),
    );
    let question = TraceQuery { depth: Some(2), ..TraceQuery::new(Direction::Back, target("/b")) };
    assert_eq!(node_labels(&query::trace(&graph, &question).unwrap()), "a b cp deep");
}

#[test]
fn a_recordings_name_lookups_prefer_recorded_files() {
    let (graph, _location) = recorded_copy();
    let forged = batch(|batch| {
        name_on(batch, "h", "/twin", b"/b", 1500);
        batch.add_fact(object_id("/a"), Time(1500), Detail::NameRemoved(b"/a".into()));
        add_object(batch, "/new", 1500);
    });
    store(&graph, import("h", SourceId::RECORDER, "forged"), forged);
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
    log.add(batch(|batch| {
        ["/lib", "daemon", "idle"].iter().for_each(|name| add_object(batch, name, 1100));
        batch.add_edge(mapping);
    }))
    .unwrap();
    log.add(batch(|batch| {
        add_object(batch, "/out", 9 * HOUR);
        add_flow(batch, "daemon", "/out", 9 * HOUR);
    }))
    .unwrap();
    log.finish().unwrap();
    store(
        &graph,
        import("h", SourceId::RECORDER, "forged"),
        batch(|batch| {
            batch.add_edge(Edge { closes: true, span: Span::instant(Time(1100)), ..mapping });
            add_description(batch, object_id("daemon"), 1050, program("innocent", 1));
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

/// Stores a finished recording or import of Backtrail's recorder that covers the 1000 ns from `start`.
fn store_from(graph: &Graph, origin: SourceOrigin, start: u64, fill: impl FnOnce(&mut Batch)) {
    let source = Source {
        span: Span::new(Time(start), Time(start + 999)),
        state: SourceState::Complete,
        ..Source::new(SourceId::recording(origin, "h", &start.to_string()))
    };
    store(graph, source, batch(fill));
}

#[test]
fn a_forged_import_within_either_of_two_recordings_cuts_no_flow_between_them() {
    for (time, expected) in [(1900, "a b c cp"), (2500, "b c"), (3050, "a b c cp")] {
        let (graph, _location) = recorded_copy();
        store_from(&graph, Agent, 3000, |batch| {
            ["/b", "/c"].iter().for_each(|name| add_object(batch, name, 3100));
            add_flow(batch, "/b", "/c", 3200);
        });
        let truncation =
            batch(|batch| batch.add_fact(object_id("/b"), Time(time), Detail::Truncated));
        store(&graph, import("h", SourceId::RECORDER, "0"), truncation);
        assert_eq!(node_labels(&trace_back(&graph, "/c")), expected, "{time}");
    }
}

#[test]
fn a_reused_pid_means_its_last_process_whichever_source_has_it() {
    for (origins, has_ended) in
        [([Import, Agent], true), ([Import, Agent], false), ([Agent, Import], true)]
    {
        let (graph, _location) = new_store();
        store_from(&graph, origins[0], 1000, |batch| {
            add_description(batch, object_id("old"), 1100, program("old", 7));
            if has_ended {
                batch.add_fact(object_id("old"), Time(1200), Detail::Ended { status: Some(0) });
            }
        });
        store_from(&graph, origins[1], 3000, |batch| {
            add_description(batch, object_id("new"), 3100, program("new", 7));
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
        let audited = batch(|batch| {
            add_object(batch, "/x", SECOND);
            name_on(batch, "h", "/twin", b"/f", SECOND);
            add_flow(batch, "/x", "/twin", written);
        });
        store(&graph, import("h", "audit", "0"), audited);
        store_from(&graph, Agent, 10 * SECOND, |batch| {
            ["/a", "/f"].iter().for_each(|name| add_object(batch, name, 10 * SECOND));
            batch.add_fact(object_id("/f"), Time(10 * SECOND + 1), Detail::Truncated);
            add_flow(batch, "/a", "/f", 10 * SECOND + 2);
        });
        assert_eq!(node_labels(&trace_back(&graph, "/f")), expected);
    }
}

#[test]
fn a_copy_up_that_an_import_truncates_stays_void_when_a_recording_reads_the_file() {
    let (graph, _location) = new_store();
    store_from(&graph, Import, 1000, |batch| {
        ["/lower", "/upper"].iter().for_each(|name| add_object(batch, name, 1100));
        batch.add_fact(object_id("/upper"), Time(1200), Detail::Truncated);
        batch.add_edge(Edge::new(
            object_id("/lower"),
            object_id("/upper"),
            Op::CopyUp,
            Span::instant(Time(1300)),
        ));
    });
    store_from(&graph, Agent, 3000, |batch| {
        ["/upper", "/out"].iter().for_each(|name| add_object(batch, name, 3100));
        add_flow(batch, "/upper", "/out", 3200);
    });
    assert_eq!(node_labels(&trace_back(&graph, "/out")), "out upper");
}
