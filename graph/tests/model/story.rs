//! Tests the story view: against the full view of the same query on random histories, and on scripted
//! incidents whose important steps must be shown.
//!
//! A *story* is the few nodes that explain a trace, and the *full view* is all of them. A *fold* is
//! a group of nodes that a story leaves out, and that a query can open.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use backtrail_graph::query::{
    self, Answer, FoldReason, MAX_SHOWN_STORY_NODES, Target, TraceQuery, View,
};
use backtrail_graph::*;
use fastrand::Rng;

use crate::checks::{assert_via_paths_are_causal, node_ids};
use crate::location::StoreLocation;

const MILLISECOND: u64 = 1_000_000;

/// A simulated host. Each event happens a millisecond after the one before.
#[derive(Default)]
struct Host {
    seed: u64,
    batch: Batch,
    now: u64,
}

impl Host {
    fn add_object(&mut self, kind: Kind, description: Description) -> ObjectId {
        self.now += MILLISECOND;
        let id = ObjectId::new(kind, self.seed, &self.now.to_le_bytes());
        self.batch.add_fact(
            id,
            Time(self.now),
            Detail::Described { host: "h".into(), description },
        );
        id
    }

    fn add_file(&mut self, path: &str) -> ObjectId {
        let id = self.add_object(Kind::File, Description::File { inode: Some(1) });
        self.batch.add_fact(id, Time(self.now), Detail::Named(path.into()));
        id
    }

    /// Adds a process that has no parent.
    fn add_process(&mut self, command: &str) -> ObjectId {
        let argv: Vec<_> = command.split(' ').map(|word| word.as_bytes().to_vec()).collect();
        let program = Program { exe: argv[0].clone(), argv, cwd: "/".into(), ..Program::default() };
        let id = self.add_object(Kind::Process, Description::Process(program.into()));
        self.batch.add_fact(id, Time(self.now), Detail::Started);
        id
    }

    /// Adds a process that `parent` starts by `op`, which is a fork or an exec.
    fn add_child(&mut self, parent: ObjectId, op: Op, command: &str) -> ObjectId {
        let id = self.add_process(command);
        self.batch.add_edge(Edge::new(parent, id, op, Span::instant(Time(self.now))));
        id
    }

    fn add_flow(&mut self, cause: ObjectId, op: Op, effect: ObjectId) {
        self.now += MILLISECOND;
        self.batch.add_edge(Edge::new(cause, effect, op, Span::instant(Time(self.now))));
    }

    /// Adds a connection from a new address, which `server` accepts and reads a request from.
    fn begin_request(&mut self, server: ObjectId) -> ObjectId {
        let local = ([192, 0, 2, 1], 80).into();
        let remote = (Ipv4Addr::from_bits((self.now / MILLISECOND) as u32), 9).into();
        let client = self.add_object(Kind::Socket, Description::Tcp { local, remote });
        self.add_flow(client, Op::Accept, server);
        self.add_flow(client, Op::Receive, server);
        client
    }

    /// Adds a whole request, in which `handle` runs before the server replies. Returns the connection.
    fn serve_request(&mut self, server: ObjectId, handle: impl FnOnce(&mut Self)) -> ObjectId {
        let client = self.begin_request(server);
        handle(self);
        self.add_flow(server, Op::Send, client);
        client
    }

    /// Adds requests that have no other effect than their replies.
    fn serve_harmless_requests(&mut self, server: ObjectId, count: usize) {
        for _ in 0..count {
            self.serve_request(server, |_| {});
        }
    }

    fn into_store(self) -> (Graph, StoreLocation) {
        let (graph, location) = StoreLocation::new();
        graph.write_batch(self.batch).unwrap();
        (graph, location)
    }
}

fn first_version(object: ObjectId) -> NodeId {
    NodeId { object, version_start: Time::MIN }
}

fn story_query(direction: Direction, root: ObjectId) -> TraceQuery {
    TraceQuery { view: View::Story, ..TraceQuery::new(direction, Target::Id(first_version(root))) }
}

fn shows(story: &Answer, object: ObjectId) -> bool {
    node_ids(story).contains(&first_version(object).to_string())
}

/// Picks one of the last six objects.
fn pick_recent(objects: &[ObjectId], rng: &mut Rng) -> ObjectId {
    objects[objects.len() - 1 - rng.usize(..objects.len().min(6))]
}

/// Adds random commands, pipes, files and flows. Returns the first and the last process.
fn add_random_history(host: &mut Host, rng: &mut Rng) -> [ObjectId; 2] {
    let mut processes = vec![host.add_process("init")];
    let mut files = vec![host.add_file("/a")];
    let library = host.add_file("/usr/lib/libc.so");
    for step in 0..rng.usize(10..400) {
        let process = pick_recent(&processes, rng);
        let other_process = pick_recent(&processes, rng);
        let file = pick_recent(&files, rng);
        // Shorter names make more nodes alike.
        let name: String = (0..1 + host.seed % 3).map(|_| rng.char('a'..='d')).collect();
        match rng.u8(..7) {
            0 | 1 => {
                let mut shell = process;
                for _ in 0..rng.u8(1..3) {
                    shell = host.add_child(shell, Op::Fork, "sh");
                }
                host.add_flow(library, Op::Map, shell);
                processes.push(host.add_child(shell, Op::Exec, &name));
            }
            2 => {
                let pipe = host.add_object(Kind::Pipe, Description::File { inode: None });
                host.add_flow(process, Op::Write, pipe);
                host.add_flow(pipe, Op::Read, other_process);
            }
            3 => files.push(host.add_file(&format!("/{name}/{step}"))),
            4 => host.add_flow(process, Op::Write, file),
            5 => {
                let span = Span::new(Time(host.now), Time(host.now + rng.u64(..50 * MILLISECOND)));
                host.batch.add_edge(Edge::new(file, process, Op::Map, span));
            }
            _ => host.add_flow(if rng.bool() { file } else { library }, Op::Read, process),
        }
    }
    [processes[0], processes[processes.len() - 1]]
}

#[test]
fn a_story_is_a_small_causal_part_of_the_trace_and_opens_into_all_of_it() {
    let mut stories_at_limit = 0;
    let mut reasons = BTreeSet::new();
    for seed in 0..60 {
        let mut host = Host { seed, ..Host::default() };
        let mut rng = Rng::with_seed(seed);
        let [first, last] = add_random_history(&mut host, &mut rng);
        let (graph, _location) = host.into_store();
        for mut trace_query in
            [story_query(Direction::Forward, first), story_query(Direction::Back, last)]
        {
            let full = node_ids(
                &query::trace(&graph, &TraceQuery { view: View::Full, ..trace_query.clone() })
                    .unwrap(),
            );
            let mut story = query::trace(&graph, &trace_query).unwrap();
            assert!(story.nodes.len() <= MAX_SHOWN_STORY_NODES, "seed {seed}");
            stories_at_limit += usize::from(story.nodes.len() == MAX_SHOWN_STORY_NODES);
            while trace_query.open.len() < 40 {
                let case =
                    format!("seed {seed}, {:?}, {:?}", trace_query.direction, trace_query.open);
                assert_via_paths_are_causal(&story, &case);
                assert!(node_ids(&story).is_subset(&full), "{case}");
                assert_eq!(story.nodes.len() + story.folded, full.len(), "{case}");
                assert!(
                    story.folds.iter().map(|fold| fold.nodes + fold.behind).sum::<usize>()
                        >= story.folded,
                    "{case}"
                );
                let Some(fold) = rng.choice(&story.folds).cloned() else { break };
                reasons.insert(fold.reason);
                trace_query.open.push(fold.id);
                let opened = query::trace(&graph, &trace_query).unwrap();
                assert!(node_ids(&opened).is_superset(&node_ids(&story)), "{case}");
                assert!(opened.nodes.len() >= story.nodes.len() + fold.nodes, "{case}");
                story = opened;
            }
        }
    }
    // The histories must have been large and varied enough to test anything.
    assert!(stories_at_limit > 5 && reasons.len() == 5, "{stories_at_limit} {reasons:?}");
}

#[test]
fn the_requests_that_explain_a_server_stand_out_also_where_the_trace_is_cut_short() {
    let mut host = Host::default();
    let init = host.add_process("init");
    let server = host.add_child(init, Op::Fork, "httpd");
    let page = host.add_file("/www/x.php");
    host.serve_harmless_requests(server, 1500);
    let upload = host.serve_request(server, |host| host.add_flow(server, Op::Write, page));
    host.serve_harmless_requests(server, 1500);
    // The handler replaces this placeholder.
    let mut shell = init;
    let trigger = host.serve_request(server, |host| {
        // Other threads serve their clients meanwhile.
        host.serve_harmless_requests(server, 20);
        shell = host.add_child(server, Op::Fork, "php /www/x.php");
        host.add_flow(page, Op::Read, shell);
    });
    let (graph, _location) = host.into_store();
    for max_nodes in [100_000, 1000] {
        let story =
            query::trace(&graph, &TraceQuery { max_nodes, ..story_query(Direction::Back, shell) })
                .unwrap();
        assert_eq!(
            [init, upload, page, trigger].map(|step| shows(&story, step)),
            [true; 4],
            "{max_nodes}"
        );
        assert!(
            story.nodes.len() < 12
                && story.folds.iter().any(|fold| fold.reason == FoldReason::Repeated)
        );
        assert_eq!(story.truncated.is_some(), max_nodes == 1000);
    }
}

#[test]
fn the_last_request_stands_out_among_those_that_are_half_answered() {
    let mut host = Host::default();
    let server = host.add_process("httpd");
    let page = host.add_file("/www/x.php");
    host.serve_request(server, |host| host.add_flow(server, Op::Write, page));
    host.add_flow(page, Op::Read, server);
    host.serve_harmless_requests(server, 100);
    // These two clients get a second part of their reply later.
    let slow = [(); 2].map(|()| host.serve_request(server, |_| {}));
    let trigger = host.begin_request(server);
    let shell = host.add_child(server, Op::Fork, "php /www/x.php");
    host.add_flow(page, Op::Read, shell);
    for client in [slow[0], slow[1], trigger] {
        host.add_flow(server, Op::Send, client);
    }
    let (graph, _location) = host.into_store();
    assert!(shows(&query::trace(&graph, &story_query(Direction::Back, shell)).unwrap(), trigger));
}

#[test]
fn only_what_is_unchanged_and_was_not_asked_for_is_routine() {
    let mut host = Host::default();
    let paths = [
        "/usr/lib/a.so",
        "/etc/hosts",
        "/usr/lib/later.so",
        "/etc/named/zone",
        "/etc/shadow",
        "/tmp/b.so",
    ];
    let files = paths.map(|path| host.add_file(path));
    let reader = host.add_process("tar etc/named");
    for file in files {
        host.add_flow(file, Op::Read, reader);
    }
    let writer = host.add_process("cp");
    host.add_flow(writer, Op::Write, files[2]);
    let (graph, _location) = host.into_store();
    let story = query::trace(&graph, &story_query(Direction::Back, reader)).unwrap();
    assert_eq!(files.map(|file| shows(&story, file)), [false, false, true, true, true, true]);
}

#[test]
fn what_is_rare_on_the_host_and_in_the_fleet_comes_first() {
    let (graph, _location) = Host::default().into_store();
    let programs: Vec<_> = (0..60_u8)
        .map(|index| {
            format!("/bin/{}{}", char::from(b'a' + index / 8), char::from(b'a' + index % 8))
        })
        .collect();
    // Sixty programs write one log. Program 0 runs only on host "h", program 1 runs only once on each host,
    // and program 2 is as common as all the others.
    let mut root = None;
    let mut first_three = Vec::new();
    for (seed, host_name) in [(1, "other"), (2, "h")] {
        let mut host = Host { seed, ..Host::default() };
        let log = host.add_file("/log");
        for (index, command) in
            programs.iter().enumerate().skip(if host_name == "h" { 0 } else { 1 })
        {
            let process = host.add_process(command);
            host.add_flow(process, Op::Write, log);
            if host_name == "h" && index < 3 {
                first_three.push(process);
            }
            let further_runs = if index == 1 { 0 } else { 3 };
            for _ in 0..further_runs {
                host.add_process(command);
            }
        }
        let source = Source::new(SourceId::recording(SourceOrigin::Import, host_name, host_name));
        let mut writer = SourceWriter::open(&graph, &source).unwrap();
        writer.append(host.batch, Some(source.clone())).unwrap();
        writer.finish(source, FinishOptions::default()).unwrap();
        root = Some(log);
    }
    let story = query::trace(&graph, &story_query(Direction::Back, root.unwrap())).unwrap();
    assert_eq!(
        first_three.iter().map(|&process| shows(&story, process)).collect::<Vec<_>>(),
        [true, true, false]
    );
}
