//! Each index against going through all the nodes.

use std::net::SocketAddr;

use backtrail_graph::query::{Budget, Node, SearchQuery};
use fastrand::Rng;

use super::*;

type Case<'a> = (&'a str, &'a dyn Fn(&query::Attributes) -> bool);

const STEPS: u64 = 3000;

/// At each step a process runs one of ten programs, and writes a file or a connection. Some files
/// are used again and again, in every slice.
fn step(batch: &mut Batch, time: u64, rng: &mut Rng) {
    let (process, number, uid) = (object_id(&time.to_string()), rng.u8(..10), rng.u32(..3));
    let exe = format!("/bin/tool{number}");
    let program = Program {
        pid: time as u32 % 700,
        uid,
        user: Some(format!("user{uid}").into()),
        exe: exe.clone().into(),
        argv: vec![b"tool".to_vec(), format!("--job={}", rng.u32(..2000)).into()],
        exe_content: Some((object_id(&exe), 7)),
        ..Program::default()
    };
    add_description(batch, process, time, Description::Process(Box::new(program)));
    let (session, container) = (Some(rng.u32(..50)), Some(format!("box{:02}", rng.u32(..20))));
    let user = Some(format!("user{uid}").into());
    let context = ProcessContext { uid, user, session, container, ..ProcessContext::default() };
    batch.add_fact(process, Time(time), Detail::Context(Box::new(context)));
    add_object(batch, &exe, 0);
    batch.add_fact(
        object_id(&exe),
        Time(0),
        Detail::Hashed { stamp: 7, sha256: Box::new([number; 32]) },
    );
    let output = if rng.bool() {
        let name =
            format!("/data/{}/f{}.{}", rng.u8(..4), rng.u32(..200), ["log", "txt"][rng.usize(..2)]);
        add_object(batch, &name, time);
        object_id(&name)
    } else {
        let socket = ObjectId::new(Kind::Socket, time, b"");
        let local = SocketAddr::from(([10, 0, 0, 1], rng.u16(1000..1100)));
        let remote =
            SocketAddr::from(([192, 0, rng.u8(..4), rng.u8(..4)], [22, 443][rng.usize(..2)]));
        add_description(batch, socket, time, Description::Tcp { local, remote });
        socket
    };
    batch.add_edge(Edge::new(process, output, Op::Write, Span::instant(Time(time))));
}

fn filled() -> (Graph, StoreLocation) {
    let ((graph, folder), mut rng) = (new_store(), Rng::with_seed(1));
    for first in (1..STEPS).step_by(1000) {
        let mut batch = Batch::default();
        (first..first + 1000).for_each(|time| step(&mut batch, time, &mut rng));
        graph.write_batch(batch).unwrap();
    }
    (graph, folder)
}

fn all_pages(graph: &Graph, mut question: SearchQuery) -> Vec<Node> {
    let mut nodes = Vec::new();
    loop {
        let page = query::search(graph, &question).unwrap();
        assert!(page.nodes.len() <= question.limit);
        nodes.extend(page.nodes);
        let Some(cursor) = page.cursor else { return nodes };
        question.cursor = Some(cursor);
    }
}

fn sorted<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<&'a str> {
    let mut ids = Vec::from_iter(nodes.into_iter().map(|node| node.id.as_str()));
    ids.sort_unstable();
    ids
}

#[test]
fn each_form_finds_just_what_matches_once() {
    let (graph, _folder) = filled();
    let everything = all_pages(&graph, SearchQuery::new(Vec::new()));
    assert_eq!(everything.len() as u64, query::status(&graph).unwrap().nodes);
    let has =
        |text: &Option<String>, part: &str| text.as_ref().is_some_and(|text| text.contains(part));
    let line = |a: &query::Attributes| a.argv.as_ref().map(|argv| argv.join(" ") + "$");
    let hash = "03".repeat(32);
    let cases: [Case; 17] = [
        ("/bin/tool3", &|a| has(&a.path, "/bin/tool3")),
        ("/data/2/*.log", &|a| has(&a.path, "/data/2/") && has(&a.path, ".log")),
        ("f1?.txt", &|a| {
            has(&a.path, "/f1") && has(&a.path, ".txt") && a.path.as_ref().unwrap().len() == 15
        }),
        ("f19", &|a| has(&a.path, "f19")),
        ("3/", &|a| has(&a.path, "3/")),
        ("exe:tool4", &|a| has(&a.exe, "tool4")),
        ("exe:/bin/*[45]", &|a| has(&a.exe, "tool4") || has(&a.exe, "tool5")),
        ("arg:tool --job=19", &|a| has(&line(a), "=19")),
        (&hash, &|a| has(&a.exe, "tool3") || has(&a.path, "tool3")),
        ("net:192.0.2.0/23", &|a| has(&a.remote, "192.0.2.") || has(&a.remote, "192.0.3.")),
        ("192.0.1.1:22", &|a| has(&a.remote, "192.0.1.1:22")),
        ("port:1050", &|a| has(&a.local, ":1050")),
        ("proc:77", &|a| a.pid == Some(77)),
        ("user:user1", &|a| a.uid == Some(1)),
        ("session:7", &|a| a.session == Some(7)),
        ("container:box07", &|a| has(&a.container, "box07")),
        ("user:2 exe:tool1 arg:job=1", &|a| {
            a.uid == Some(2) && has(&a.exe, "tool1") && has(&line(a), "=1")
        }),
    ];
    for (text, is_match) in cases {
        let expected = sorted(everything.iter().filter(|node| is_match(&node.attributes)));
        assert!(!expected.is_empty(), "{text}");
        let question = SearchQuery::new(Target::parse_search(text.as_bytes()).unwrap());
        let hurried = Budget { timeout: Default::default(), ..Budget::default() };
        for question in [
            SearchQuery { limit: 37, ..question.clone() },
            SearchQuery { budget: hurried, ..question },
        ] {
            assert_eq!(sorted(&all_pages(&graph, question)), expected, "{text}");
        }
    }
}

#[test]
fn a_time_finds_what_was_used_then_wherever_it_is_described() {
    let (graph, _folder) = new_store();
    for hour in 0..3 {
        let mut batch = Batch::default();
        for name in ["/old", "/idle", "daemon"].into_iter().filter(|_| hour == 0) {
            add_object(&mut batch, name, 0);
        }
        add_object(&mut batch, &format!("/new{hour}"), hour * HOUR);
        add_description(
            &mut batch,
            object_id("/old"),
            hour * HOUR,
            Description::File { inode: Some(1) },
        );
        add_flow(&mut batch, "/old", "daemon", hour * HOUR + 1);
        graph.write_batch(batch).unwrap();
    }
    let during = |texts: &[&str]| {
        let (since, until) = (Some(Time(HOUR)), Some(Time(2 * HOUR - 1)));
        let question = SearchQuery {
            since,
            until,
            ..SearchQuery::new(texts.iter().map(|t| target(t)).collect())
        };
        BTreeSet::from_iter(all_pages(&graph, question).into_iter().map(|node| node.label))
    };
    assert_eq!(Vec::from_iter(during(&[])), ["daemon", "new1", "old"]);
    assert_eq!(Vec::from_iter(during(&["/*"])), ["new1", "old"]);
    assert_eq!(Vec::from_iter(during(&["exe:daemon"])), ["daemon"]);
    assert!(during(&["/idle"]).is_empty());
}
