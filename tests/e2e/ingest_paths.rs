//! Tests the *ingest paths*, the ways in which a log reaches the store: `import`, the REST API, an
//! agent's uploads, `record` and `serve --collect`. Each must give the same graph wherever it is
//! killed, and one host's sources must not disturb one another. `SEED=N` picks other kill points
//! and orders.
//!
//! A *source* is one log as the store knows it. The *intake* is the part of a server that takes
//! agents' uploads and follows its own recorder's log. The traced file names come from
//! `cases/entrances.py`, which starts from the fixture's files `a` to `d`. In scripts, `$B` is the
//! `backtrail` binary.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use backtrail_event::Header;
use backtrail_graph::Graph;
use backtrail_ingest::intake::{StreamKind, UploadOutcome};
use backtrail_tests::intake::{UploadStream, start_intake};
use backtrail_tests::{Cgroup, Fixture, Server, scenario_command, wait_until};
use fastrand::Rng;
use serde_json::{Value, json};

/// How often an ingest path is killed before it may finish.
const KILLS: usize = 3;

/// Returns a generator with the seed in `$SEED`, and prints the seed for a failing test to show.
fn seeded_rng() -> Rng {
    let seed = std::env::var("SEED").map_or(20, |seed| seed.parse().unwrap());
    eprintln!("SEED={seed}");
    Rng::with_seed(seed)
}

/// Feeds one log into the fixture's store. It has a method for each ingest path.
struct LogFeeder<'a> {
    fixture: &'a Fixture,
    file: &'a str,
    log: Vec<u8>,
    host: String,
    random: Rng,
}

impl<'a> LogFeeder<'a> {
    fn new(fixture: &'a Fixture, file: &'a str, random: &mut Rng) -> Self {
        let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
        Self {
            fixture,
            file,
            log: fs::read(fixture.path(file)).unwrap(),
            host,
            random: random.fork(),
        }
    }

    fn kind(&self) -> StreamKind {
        if Header::matches_signature(&self.log) { StreamKind::Recording } else { StreamKind::Audit }
    }

    fn graph(&self) -> Graph {
        Graph::open(&self.fixture.root.join("store")).unwrap()
    }

    /// Gives a command a random part of the log on its standard input. Then kills the server, if
    /// there is one, and the command.
    fn feed_and_kill(&mut self, mut command: Command, server: Option<Server<'_>>) {
        let mut process = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut input = process.stdin.take().unwrap();
        input.write_all(&self.log[..self.random.usize(..self.log.len())]).unwrap();
        std::thread::sleep(Duration::from_millis(self.random.u64(..300)));
        drop(server);
        process.kill().unwrap();
        process.wait().unwrap();
    }

    fn import(&mut self) {
        for _ in 0..KILLS {
            self.feed_and_kill(
                self.fixture.backtrail(&["import", "--host", &self.host, "-"]),
                None,
            );
        }
        self.fixture.run(&["import", "--host", &self.host, self.file]);
    }

    fn rest_import(&mut self) {
        let import_command = |server: &Server<'_>, host: &str, file: &str| {
            let mut command = self.fixture.backtrail(&["import", "--server", &server.url]);
            command.args(["--host", host, file]).env("BACKTRAIL_TOKEN", &server.token);
            command
        };
        for _ in 0..KILLS {
            let server = Server::start(self.fixture);
            self.feed_and_kill(import_command(&server, &self.host, "-"), Some(server));
        }
        let server = Server::start(self.fixture);
        assert!(import_command(&server, &self.host, self.file).output().unwrap().status.success());
    }

    /// Uploads the log in random pieces, and stops the intake after every few. A stopped intake
    /// leaves on disk what a crashed one does.
    fn agent(&mut self) {
        let mut offset = 0;
        while offset < self.log.len() {
            let graph = self.graph();
            let intake = start_intake(&graph);
            for _ in 0..self.random.usize(1..4) {
                let mut end =
                    self.log.len().min(offset + 4096 + self.random.usize(..self.log.len() / 6));
                // An agent uploads an audit log in whole lines.
                if self.kind() == StreamKind::Audit {
                    end += self.log[end - 1..].iter().position(|&byte| byte == b'\n').unwrap();
                }
                let stream = UploadStream { host: &self.host, name: self.file, kind: self.kind() };
                if let UploadOutcome::Received(received) =
                    stream.upload_range(&intake, &self.log, offset..end)
                {
                    offset = received as usize;
                }
                if self.random.bool() {
                    wait_until("the uploads are read", || {
                        intake.ingest_lag(&self.host).backlog_bytes == 0
                    });
                    intake.flush_all(Duration::MAX).unwrap();
                }
            }
            wait_until("a finished log is stored", || {
                offset < self.log.len() || graph.stream_labels().unwrap().is_empty()
            });
            intake.stop();
        }
    }

    /// Creates the store. Returns the log's header, and the path at which a recorder would have
    /// written the log there.
    fn prepare_own_log(&self) -> (Header, PathBuf) {
        let (header, _) = Header::read(&mut &self.log[..]).unwrap();
        drop(self.graph());
        fs::create_dir_all(self.fixture.path("store/logs")).unwrap();
        let path = self.fixture.root.join(format!("store/logs/{}.btl", header.session));
        (header, path)
    }

    /// Runs a command that writes to the store, and so imports any log that a killed recorder has
    /// left. The command is itself killed a few times first.
    fn recover(&mut self) {
        let command = ["prune", "--max-age", "36500d"];
        for _ in 0..KILLS {
            let mut process =
                self.fixture.backtrail(&command).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(self.random.u64(..150)));
            process.kill().unwrap();
            process.wait().unwrap();
        }
        self.fixture.run(&command);
    }

    /// Leaves the log in the store, as a `record` does that is killed before its import.
    fn record(&mut self) {
        let (_, path) = self.prepare_own_log();
        fs::write(path, &self.log).unwrap();
        self.recover();
    }

    /// Lets the intake follow the log while it grows to `end`, as in `serve --collect`. If that is
    /// not the whole log, the intake stops as if killed, and the remainder is only in the file.
    fn collect_until(&mut self, end: usize) {
        let (header, path) = self.prepare_own_log();
        let graph = self.graph();
        let intake = start_intake(&graph);
        let file = File::create(&path).unwrap();
        file.lock().unwrap();
        let mut followed = intake.follow(file, &path, &header, || false).unwrap();
        for piece in self.log[..end].chunks(4096.max(end / 10)) {
            followed.write_all(piece).and_then(|()| followed.flush()).unwrap();
            std::thread::sleep(Duration::from_millis(50));
            if self.random.bool() {
                intake.flush_all(Duration::MAX).unwrap();
            }
        }
        if end == self.log.len() {
            followed.close().unwrap();
        }
        intake.stop();
        OpenOptions::new().append(true).open(path).unwrap().write_all(&self.log[end..]).unwrap();
    }

    fn collect(&mut self) {
        self.collect_until(self.log.len());
    }

    fn killed_collect(&mut self) {
        let end = self.random.usize(self.log.len() / 2..self.log.len());
        self.collect_until(end);
        self.recover();
    }
}

/// A way into the store.
#[derive(Clone, Copy)]
struct IngestPath {
    name: &'static str,
    feed: fn(&mut LogFeeder<'_>),
}

const IMPORT: IngestPath = IngestPath { name: "import", feed: |feeder| feeder.import() };
const REST: IngestPath = IngestPath { name: "REST", feed: |feeder| feeder.rest_import() };
const AGENT: IngestPath = IngestPath { name: "an agent", feed: |feeder| feeder.agent() };
const RECORD: IngestPath = IngestPath { name: "record", feed: |feeder| feeder.record() };
const COLLECT: IngestPath = IngestPath { name: "collect", feed: |feeder| feeder.collect() };
const KILLED_COLLECT: IngestPath =
    IngestPath { name: "a killed collect", feed: |feeder| feeder.killed_collect() };

/// Returns the nodes and edges of traces from all over the recording, at both granularities, each
/// with a description of its query.
fn traces(fixture: &Fixture) -> Vec<(String, Value)> {
    let back = ["out", "unit-c", "moved/7", "host-saw-copied-up", "second-saw-volume"]
        .map(|file| ["back", file]);
    let forward = ["a", "b", "d"].map(|file| ["forward", file]);
    let mut traces = Vec::new();
    for query in back.into_iter().chain(forward) {
        for granularity in ["process", "unit"] {
            let mut answer = fixture.json(&[&query[..], &["--granularity", granularity]].concat());
            let graph = json!([answer["nodes"].take(), answer["edges"].take()]);
            traces.push((format!("{query:?} by {granularity}"), graph));
        }
    }
    traces
}

/// Compares two lists of nodes and edges from `traces`. If they differ, returns for each side an
/// item that only it has, if there is one.
fn first_difference(actual: &Value, expected: &Value) -> Option<[Option<Value>; 2]> {
    let only_in =
        |list: &[Value], other: &[Value]| list.iter().find(|item| !other.contains(item)).cloned();
    (0..2).find_map(|part| {
        let [actual, expected] = [actual, expected].map(|graph| graph[part].as_array().unwrap());
        (actual != expected).then(|| [only_in(actual, expected), only_in(expected, actual)])
    })
}

/// Asserts that each ingest path gives the traces of an undisturbed import.
fn assert_same_graph(mut feeder: LogFeeder<'_>, paths: &[IngestPath]) {
    let fixture = feeder.fixture;
    fixture.shell("rm -rf store");
    fixture.run(&["import", "--host", &feeder.host, feeder.file]);
    let expected = traces(fixture);
    assert_eq!(fixture.sources_in(&fixture.json(&["back", "out"])), "abc");
    for IngestPath { name, feed } in paths {
        fixture.shell("rm -rf store");
        feed(&mut feeder);
        let gaps = fixture.json(&["status"])["gaps"].to_string();
        assert!(!gaps.contains("unfinished") && !gaps.contains("not_yet_stored"), "{name}: {gaps}");
        for ((query, actual), (_, expected)) in traces(fixture).iter().zip(&expected) {
            assert_eq!(
                first_difference(actual, expected),
                None,
                "{} through {name}, {query}",
                feeder.file
            );
        }
    }
}

#[test]
fn one_recording_gives_one_graph_through_every_ingest_path() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let mut random = seeded_rng();
    let dirs =
        ["a0", "b1"].map(|digits| cgroup.create_child(&format!("docker/{}", digits.repeat(32))));
    fixture
        .record(&["-o", "host.btl"], &scenario_command("entrances.varied", &[&dirs[0], &dirs[1]]));
    fixture.shell_ok("$B dump --format audit host.btl > audit.log");
    let recording = LogFeeder::new(&fixture, "host.btl", &mut random);
    assert_same_graph(recording, &[IMPORT, REST, AGENT, RECORD, COLLECT, KILLED_COLLECT]);
    assert_same_graph(LogFeeder::new(&fixture, "audit.log", &mut random), &[IMPORT, REST, AGENT]);
}

#[test]
fn retention_and_holds_treat_each_of_a_hosts_sources_by_its_ingest_path() {
    let fixture = Fixture::default();
    let mut random = seeded_rng();
    // Each log copies `a` to a file with its own name. Retention drops the first four by default,
    // and the others only with `--drop-imports`.
    let mut logs = [
        ("sent.btl", AGENT),
        ("sent.log", AGENT),
        ("recorded.btl", RECORD),
        ("collected.btl", KILLED_COLLECT),
        ("imported.btl", IMPORT),
        ("imported.log", IMPORT),
        ("posted.log", REST),
    ];
    let files = logs.map(|(file, _)| file);
    for file in files {
        fixture.record_shell(&["-o", "new"], &format!("cat a > {file}.out"));
        let convert = if file.ends_with(".log") { "$B dump --format audit new" } else { "cat new" };
        fixture.shell_ok(&format!("{convert} > {file}; rm new"));
    }
    let is_stored = || {
        files.map(|file| {
            fixture.try_traced_sources(&format!("{file}.out")).is_some_and(|sources| sources == "a")
        })
    };
    let prune = |flags: &[&str]| fixture.run(&[&["prune", "--max-age", "1ms"], flags].concat());

    // A hold on the host is added at a random point. From then on, pruning must drop nothing.
    random.shuffle(&mut logs);
    let held_after = random.usize(..logs.len());
    let mut hold = Value::Null;
    for (index, (file, IngestPath { feed, .. })) in logs.into_iter().enumerate() {
        let mut feeder = LogFeeder::new(&fixture, file, &mut random);
        feed(&mut feeder);
        if index == held_after {
            hold = fixture.json(&["hold", "add", "--host", &feeder.host]);
        } else if index > held_after {
            prune(&["--drop-imports"]);
        }
    }
    assert_eq!(is_stored(), [true; 7]);

    // An imported copy of what an agent has sent is a source of its own, and outlives the upload.
    LogFeeder::new(&fixture, "sent.btl", &mut random).import();
    fixture.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    prune(&[]);
    assert_eq!(is_stored(), [true, false, false, false, true, true, true]);
    let gaps = fixture.json(&["status"])["gaps"].take();
    assert_eq!(gaps.as_array().unwrap().iter().filter(|gap| gap["code"] == "retention").count(), 4);
    prune(&["--drop-imports"]);
    assert_eq!(is_stored(), [false; 7]);
}
