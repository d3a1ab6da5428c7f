//! Every entrance gives the same graph, wherever it is killed, and sources of one host leave one another alone.
//! `SEED=N` picks other points and orders.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use backtrail_event::Header;
use backtrail_graph::Graph;
use backtrail_ingest::intake::{StreamKind, UploadOutcome};
use backtrail_tests::{Cgroup, Scene, Server, scenario, wait_until};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::uploads::{offer_to, start};

const KILLS: usize = 3;

fn seeded() -> Rng {
    let seed = std::env::var("SEED").map_or(20, |seed| seed.parse().unwrap());
    eprintln!("SEED={seed}");
    Rng::with_seed(seed)
}

/// A log, and the ways into the scene's store.
struct Entrances<'a> {
    scene: &'a Scene,
    file: &'a str,
    log: Vec<u8>,
    host: String,
    random: Rng,
}

impl<'a> Entrances<'a> {
    fn new(scene: &'a Scene, file: &'a str, random: &mut Rng) -> Self {
        let host = nix::unistd::gethostname().unwrap().into_string().unwrap();
        Self { scene, file, log: fs::read(scene.path(file)).unwrap(), host, random: random.fork() }
    }

    fn kind(&self) -> StreamKind {
        if Header::matches_signature(&self.log) { StreamKind::Recording } else { StreamKind::Audit }
    }

    fn graph(&self) -> Graph {
        Graph::open(&self.scene.root.join("store")).unwrap()
    }

    /// Gives a command part of the log on its standard input, and kills it.
    fn feed_and_kill(&mut self, mut command: Command, victim: Option<Server<'_>>) {
        let mut process = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut input = process.stdin.take().unwrap();
        input.write_all(&self.log[..self.random.usize(..self.log.len())]).unwrap();
        std::thread::sleep(Duration::from_millis(self.random.u64(..300)));
        drop(victim);
        process.kill().unwrap();
        process.wait().unwrap();
    }

    fn import(&mut self) {
        for _ in 0..KILLS {
            self.feed_and_kill(self.scene.backtrail(&["import", "--host", &self.host, "-"]), None);
        }
        self.scene.run(&["import", "--host", &self.host, self.file]);
    }

    fn rest_import(&mut self) {
        let sender = |server: &Server<'_>, host: &str, file: &str| {
            let mut command = self.scene.backtrail(&["import", "--server", &server.url]);
            command.args(["--host", host, file]).env("BACKTRAIL_TOKEN", &server.token);
            command
        };
        for _ in 0..KILLS {
            let server = Server::start(self.scene);
            self.feed_and_kill(sender(&server, &self.host, "-"), Some(server));
        }
        let server = Server::start(self.scene);
        assert!(sender(&server, &self.host, self.file).output().unwrap().status.success());
    }

    /// What a stop of the intake leaves on disk is what a crash does.
    fn agent(&mut self) {
        let mut offset = 0;
        while offset < self.log.len() {
            let graph = self.graph();
            let intake = start(&graph);
            for _ in 0..self.random.usize(1..4) {
                let mut end =
                    self.log.len().min(offset + 4096 + self.random.usize(..self.log.len() / 6));
                if self.kind() == StreamKind::Audit {
                    end += self.log[end - 1..].iter().position(|&byte| byte == b'\n').unwrap();
                }
                let stream = (&*self.host, self.file, self.kind());
                if let UploadOutcome::Received(received) =
                    offer_to(&intake, stream, &self.log, offset..end)
                {
                    offset = received as usize;
                }
                if self.random.bool() {
                    wait_until("it is read", || intake.ingest_lag(&self.host).backlog_bytes == 0);
                    intake.flush_all(Duration::MAX).unwrap();
                }
            }
            wait_until("it is stored", || {
                offset < self.log.len() || graph.stream_labels().unwrap().is_empty()
            });
            intake.stop();
        }
    }

    fn own_log(&self) -> (Header, std::path::PathBuf) {
        let (header, _) = Header::read(&mut &self.log[..]).unwrap();
        drop(self.graph());
        fs::create_dir_all(self.scene.path("store/logs")).unwrap();
        let path = self.scene.root.join(format!("store/logs/{}.btl", header.session));
        (header, path)
    }

    /// The next command that writes to the store takes up the log, and may itself be killed.
    fn recover(&mut self) {
        let command = ["prune", "--max-age", "36500d"];
        for _ in 0..KILLS {
            let mut process = self.scene.backtrail(&command).stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(self.random.u64(..150)));
            process.kill().unwrap();
            process.wait().unwrap();
        }
        self.scene.run(&command);
    }

    fn record(&mut self) {
        fs::write(self.own_log().1, &self.log).unwrap();
        self.recover();
    }

    /// The server follows the log up to `end`, and is killed if that is not all of it.
    fn collect_until(&mut self, end: usize) {
        let (header, path) = self.own_log();
        let graph = self.graph();
        let intake = start(&graph);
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

type Entrance<'a> = (&'static str, fn(&mut Entrances<'a>));

/// The nodes and edges of traces from all over the recording, at both granularities.
fn traces(scene: &Scene) -> Vec<(String, Value)> {
    let back = ["out", "unit-c", "moved/7", "host-saw-copied-up", "second-saw-volume"]
        .map(|it| ["back", it]);
    let forward = ["a", "b", "d"].map(|file| ["forward", file]);
    let mut all = Vec::new();
    for question in back.into_iter().chain(forward) {
        for granularity in ["process", "unit"] {
            let mut answer = scene.json(&[&question[..], &["--granularity", granularity]].concat());
            let graph = json!([answer["nodes"].take(), answer["edges"].take()]);
            all.push((format!("{question:?} by {granularity}"), graph));
        }
    }
    all
}

fn assert_same_graph<'a>(mut log: Entrances<'a>, entrances: &[Entrance<'a>]) {
    let scene = log.scene;
    scene.shell("rm -rf store");
    scene.run(&["import", "--host", &log.host, log.file]);
    let expected = traces(scene);
    assert_eq!(scene.sources_in(&scene.json(&["back", "out"])), "abc");
    for (name, enter) in entrances {
        scene.shell("rm -rf store");
        enter(&mut log);
        let gaps = scene.json(&["status"])["gaps"].to_string();
        assert!(!gaps.contains("unfinished") && !gaps.contains("not_yet_stored"), "{name}: {gaps}");
        for ((question, got), (_, expected)) in traces(scene).iter().zip(&expected) {
            let first_difference = (0..2).find_map(|part| {
                let [got, expected] = [got, expected].map(|it| it[part].as_array().unwrap());
                let only = |a: &[Value], b: &[Value]| a.iter().find(|it| !b.contains(it)).cloned();
                (got != expected).then(|| (only(got, expected), only(expected, got)))
            });
            assert_eq!(first_difference, None, "{} through {name}, {question}", log.file);
        }
    }
}

#[test]
fn one_recording_gives_one_graph_through_every_entrance() {
    let (scene, cgroup, mut random) = (Scene::default(), Cgroup::default(), seeded());
    let folders = ["a0", "b1"].map(|digits| cgroup.below(&format!("docker/{}", digits.repeat(32))));
    scene.record(&["-o", "host.btl"], &scenario("entrances.varied", &[&folders[0], &folders[1]]));
    assert!(scene.shell("$B dump --format audit host.btl > audit.log").status.success());
    let of_any_format: [Entrance<'_>; 3] = [
        ("import", Entrances::import),
        ("REST", Entrances::rest_import),
        ("an agent", Entrances::agent),
    ];
    let of_own_logs: [Entrance<'_>; 3] = [
        ("record", Entrances::record),
        ("collect", Entrances::collect),
        ("a killed collect", Entrances::killed_collect),
    ];
    let recording = Entrances::new(&scene, "host.btl", &mut random);
    assert_same_graph(recording, &[of_any_format, of_own_logs].concat());
    assert_same_graph(Entrances::new(&scene, "audit.log", &mut random), &of_any_format);
}

#[test]
fn retention_and_holds_treat_each_of_a_hosts_sources_by_its_entrance() {
    let (scene, mut random) = (Scene::default(), seeded());
    // Each log copies `a` to a file with its own name. Retention may drop the first four unasked.
    let mut logs: [(&str, Entrance<'_>); 7] = [
        ("sent.btl", ("an agent", Entrances::agent)),
        ("sent.log", ("an agent", Entrances::agent)),
        ("recorded.btl", ("record", Entrances::record)),
        ("collected.btl", ("a killed collect", Entrances::killed_collect)),
        ("imported.btl", ("import", Entrances::import)),
        ("imported.log", ("import", Entrances::import)),
        ("posted.log", ("REST", Entrances::rest_import)),
    ];
    let files = logs.map(|(file, _)| file);
    for file in files {
        scene.record_shell(&["-o", "new"], &format!("cat a > {file}.out"));
        let convert = if file.ends_with(".log") { "$B dump --format audit new" } else { "cat new" };
        assert!(scene.shell(&format!("{convert} > {file}; rm new")).status.success());
    }
    let kept = || {
        files.map(|file| {
            let answer = scene.shell(&format!("$B back --format json {file}.out")).stdout;
            serde_json::from_slice(&answer).is_ok_and(|answer| scene.sources_in(&answer) == "a")
        })
    };
    let prune = |flags: &[&str]| scene.run(&[&["prune", "--max-age", "1ms"], flags].concat());

    random.shuffle(&mut logs);
    let held_after = random.usize(..logs.len());
    let mut hold = Value::Null;
    for (at, (file, (_, enter))) in logs.into_iter().enumerate() {
        let mut log = Entrances::new(&scene, file, &mut random);
        enter(&mut log);
        if at == held_after {
            hold = scene.json(&["hold", "add", "--host", &log.host]);
        } else if at > held_after {
            prune(&["--drop-imports"]);
        }
    }
    assert_eq!(kept(), [true; 7]);

    // A copy of what an agent has sent is evidence of its own.
    Entrances::new(&scene, "sent.btl", &mut random).import();
    scene.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    prune(&[]);
    assert_eq!(kept(), [true, false, false, false, true, true, true]);
    let gaps = scene.json(&["status"])["gaps"].take();
    assert_eq!(gaps.as_array().unwrap().iter().filter(|gap| gap["code"] == "retention").count(), 4);
    prune(&["--drop-imports"]);
    assert_eq!(kept(), [false; 7]);
}
