//! Stories against the full view of the same question.

use backtrail_graph::query::{
    self, Answer, FoldReason, MAX_SHOWN_STORY_NODES, Target, TraceQuery, View,
};
use backtrail_graph::*;
use fastrand::Rng;

use crate::{check_via, ids};

/// Each call happens a millisecond after the last.
#[derive(Default)]
struct Host {
    seed: u64,
    batch: Batch,
    now: u64,
}

impl Host {
    fn add(&mut self, kind: Kind, description: Description) -> ObjectId {
        self.now += 1_000_000;
        let id = ObjectId::new(kind, self.seed, &self.now.to_le_bytes());
        self.batch.add_fact(
            id,
            Time(self.now),
            Detail::Described { host: "h".into(), description },
        );
        id
    }

    fn file(&mut self, path: &str) -> ObjectId {
        let id = self.add(Kind::File, Description::File { inode: Some(1) });
        self.batch.add_fact(id, Time(self.now), Detail::Named(path.into()));
        id
    }

    fn process(&mut self, command: &str, parent: Option<(ObjectId, Op)>) -> ObjectId {
        let argv = Vec::from_iter(command.split(' ').map(|word| word.as_bytes().to_vec()));
        let program = Program { exe: argv[0].clone(), argv, cwd: "/".into(), ..Program::default() };
        let id = self.add(Kind::Process, Description::Process(program.into()));
        self.batch.add_fact(id, Time(self.now), Detail::Started);
        parent.into_iter().for_each(|(parent, op)| {
            self.batch.add_edge(Edge::new(parent, id, op, Span::instant(Time(self.now))))
        });
        id
    }

    fn flow(&mut self, cause: ObjectId, op: Op, effect: ObjectId) {
        self.now += 1_000_000;
        self.batch.add_edge(Edge::new(cause, effect, op, Span::instant(Time(self.now))));
    }

    /// From an address of its own.
    fn client(&mut self, server: ObjectId) -> ObjectId {
        let remote = (std::net::Ipv4Addr::from_bits((self.now / 1_000_000) as u32), 9).into();
        let client =
            self.add(Kind::Socket, Description::Tcp { local: ([192, 0, 2, 1], 80).into(), remote });
        [Op::Accept, Op::Receive].into_iter().for_each(|op| self.flow(client, op, server));
        client
    }

    /// `serve` runs before the answer.
    fn request(&mut self, server: ObjectId, serve: impl FnOnce(&mut Self)) -> ObjectId {
        let client = self.client(server);
        serve(self);
        self.flow(server, Op::Send, client);
        client
    }

    fn store(self) -> (Graph, crate::location::StoreLocation) {
        let (graph, place) = crate::location::StoreLocation::new();
        graph.write_batch(self.batch).unwrap();
        (graph, place)
    }
}

fn id(object: ObjectId) -> NodeId {
    NodeId { object, version_start: Time::MIN }
}

fn story_of(direction: Direction, root: ObjectId) -> TraceQuery {
    TraceQuery { view: View::Story, ..TraceQuery::new(direction, Target::Id(id(root))) }
}

fn has(story: &Answer, object: ObjectId) -> bool {
    ids(story).contains(&id(object).to_string())
}

/// Returns the first and the last process.
fn play(host: &mut Host, rng: &mut Rng) -> [ObjectId; 2] {
    let (mut processes, mut files) = (vec![host.process("init", None)], vec![host.file("/a")]);
    let library = host.file("/usr/lib/libc.so");
    for step in 0..rng.usize(10..400) {
        let recent =
            |all: &[ObjectId], rng: &mut Rng| all[all.len() - 1 - rng.usize(..all.len().min(6))];
        let (one, other, file) =
            (recent(&processes, rng), recent(&processes, rng), recent(&files, rng));
        let name = String::from_iter((0..1 + host.seed % 3).map(|_| rng.char('a'..='d')));
        match rng.u8(..7) {
            0 | 1 => {
                let forks = (0..rng.u8(1..3))
                    .fold(one, |parent, _| host.process("sh", Some((parent, Op::Fork))));
                host.flow(library, Op::Map, forks);
                processes.push(host.process(&name, Some((forks, Op::Exec))));
            }
            2 => {
                let pipe = host.add(Kind::Pipe, Description::File { inode: None });
                host.flow(one, Op::Write, pipe);
                host.flow(pipe, Op::Read, other);
            }
            3 => files.push(host.file(&format!("/{name}/{step}"))),
            4 => host.flow(one, Op::Write, file),
            5 => host.batch.add_edge(Edge::new(
                file,
                one,
                Op::Map,
                Span::new(Time(host.now), Time(host.now + rng.u64(..50_000_000))),
            )),
            _ => host.flow(if rng.bool() { file } else { library }, Op::Read, one),
        }
    }
    [processes[0], processes[processes.len() - 1]]
}

#[test]
fn a_story_is_a_small_causal_part_of_the_trace_and_opens_into_all_of_it() {
    let (mut crowded, mut reasons) = (0, std::collections::BTreeSet::new());
    for seed in 0..60 {
        let (mut host, mut rng) = (Host { seed, ..Host::default() }, Rng::with_seed(seed));
        let [first, last] = play(&mut host, &mut rng);
        let (graph, _folder) = host.store();
        for mut question in [story_of(Direction::Forward, first), story_of(Direction::Back, last)] {
            let full =
                ids(&query::trace(&graph, &TraceQuery { view: View::Full, ..question.clone() })
                    .unwrap());
            let mut story = query::trace(&graph, &question).unwrap();
            assert!(story.nodes.len() <= MAX_SHOWN_STORY_NODES, "seed {seed}");
            crowded += usize::from(story.nodes.len() == MAX_SHOWN_STORY_NODES);
            while question.open.len() < 40 {
                let case = format!("seed {seed}, {:?}, {:?}", question.direction, question.open);
                check_via(&story, &case);
                assert!(ids(&story).is_subset(&full), "{case}");
                assert_eq!(story.nodes.len() + story.folded, full.len(), "{case}");
                assert!(
                    story.folds.iter().map(|fold| fold.nodes + fold.behind).sum::<usize>()
                        >= story.folded,
                    "{case}"
                );
                let Some(fold) = rng.choice(&story.folds).cloned() else { break };
                reasons.insert(fold.reason);
                question.open.push(fold.id);
                let opened = query::trace(&graph, &question).unwrap();
                assert!(ids(&opened).is_superset(&ids(&story)), "{case}");
                assert!(opened.nodes.len() >= story.nodes.len() + fold.nodes, "{case}");
                story = opened;
            }
        }
    }
    assert!(crowded > 5 && reasons.len() == 5, "{crowded} {reasons:?}");
}

#[test]
fn the_requests_that_explain_a_server_stand_out_also_where_the_trace_is_cut_short() {
    let mut host = Host::default();
    let init = host.process("init", None);
    let (server, page, mut shell) =
        (host.process("httpd", Some((init, Op::Fork))), host.file("/www/x.php"), init);
    let traffic =
        |host: &mut Host, count| (0..count).for_each(|_| _ = host.request(server, |_| {}));
    traffic(&mut host, 1500);
    let upload = host.request(server, |host| host.flow(server, Op::Write, page));
    traffic(&mut host, 1500);
    let order = host.request(server, |host| {
        // Other threads answer meanwhile.
        traffic(host, 20);
        shell = host.process("php /www/x.php", Some((server, Op::Fork)));
        host.flow(page, Op::Read, shell);
    });
    let (graph, _folder) = host.store();
    for max_nodes in [100_000, 1000] {
        let story =
            query::trace(&graph, &TraceQuery { max_nodes, ..story_of(Direction::Back, shell) })
                .unwrap();
        assert_eq!(
            [init, upload, page, order].map(|step| has(&story, step)),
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
    let (server, page) = (host.process("httpd", None), host.file("/www/x.php"));
    host.request(server, |host| host.flow(server, Op::Write, page));
    host.flow(page, Op::Read, server);
    (0..100).for_each(|_| _ = host.request(server, |_| {}));
    let slow = [(); 2].map(|()| host.request(server, |_| {}));
    let order = host.client(server);
    let shell = host.process("php /www/x.php", Some((server, Op::Fork)));
    host.flow(page, Op::Read, shell);
    [slow[0], slow[1], order].into_iter().for_each(|client| host.flow(server, Op::Send, client));
    let (graph, _folder) = host.store();
    assert!(has(&query::trace(&graph, &story_of(Direction::Back, shell)).unwrap(), order));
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
    let (files, reader) = (paths.map(|path| host.file(path)), host.process("tar etc/named", None));
    files.iter().for_each(|&file| host.flow(file, Op::Read, reader));
    let writer = host.process("cp", None);
    host.flow(writer, Op::Write, files[2]);
    let (graph, _folder) = host.store();
    let story = query::trace(&graph, &story_of(Direction::Back, reader)).unwrap();
    assert_eq!(files.map(|file| has(&story, file)), [false, false, true, true, true, true]);
}

#[test]
fn what_is_rare_on_the_host_and_in_the_fleet_comes_first() {
    let (graph, _folder) = Host::default().store();
    let names = Vec::from_iter(
        (0..60_u8)
            .map(|at| format!("/bin/{}{}", char::from(b'a' + at / 8), char::from(b'a' + at % 8))),
    );
    let (mut root, mut rare) = (None, Vec::new());
    for (seed, name) in [(1, "other"), (2, "h")] {
        let mut host = Host { seed, ..Host::default() };
        let log = host.file("/log");
        for (at, command) in names.iter().enumerate().skip(if name == "h" { 0 } else { 1 }) {
            let process = host.process(command, None);
            host.flow(process, Op::Write, log);
            rare.extend((name == "h" && at < 3).then_some(process));
            (0..if at == 1 { 0 } else { 3 }).for_each(|_| _ = host.process(command, None));
        }
        let source = Source::new(SourceId::recording(SourceOrigin::Import, name, name));
        let mut writer = SourceWriter::open(&graph, &source).unwrap();
        writer.append(host.batch, Some(source.clone())).unwrap();
        writer.finish(source, FinishOptions::default()).unwrap();
        root = Some(log);
    }
    let story = query::trace(&graph, &story_of(Direction::Back, root.unwrap())).unwrap();
    assert_eq!(
        Vec::from_iter(rare.iter().map(|&process| has(&story, process))),
        [true, true, false]
    );
}
