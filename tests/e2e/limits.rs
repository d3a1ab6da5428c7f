//! Input at and past the limits of `docs/limits.md`. No test reads a clock: a refusal is quick if it
//! comes of input that never ends, or that is announced and never sent.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use backtrail_event::Header;
use backtrail_event::seal::SecretKey;
use backtrail_graph::{Graph, Source, SourceId, SourceOrigin, query};
use backtrail_ingest::intake::{Intake, StreamKind, Upload, UploadOutcome};
use backtrail_ingest::{Observer, Policy, Progress, SealPolicy};
use backtrail_tests::{Scene, Server, binary};
use serde_json::{Value, json};

const PAGE: &str = include_str!("../../docs/limits.md");

fn text(len: usize) -> String {
    "x".repeat(len)
}

fn secret(number: usize) -> String {
    format!("bt_{number:064x}")
}

fn get(server: &Server<'_>, route: &str) -> (u16, Value) {
    server.call(&server.token, "GET", &format!("/api/v1/{route}"), None)
}

fn post(server: &Server<'_>, token: &str, route: &str, body: Value) -> (u16, Value) {
    server.call(token, "POST", &format!("/api/v1/{route}"), Some(&body))
}

/// `most` is taken, and one more is refused for that `cause`.
#[track_caller]
fn check_bound(most: usize, cause: &str, ask: impl Fn(usize) -> (u16, Value)) {
    let (status, reply) = ask(most);
    assert_eq!(status, 200, "{reply}");
    let (status, reply) = ask(most + 1);
    assert!(status == 400 && reply["detail"].as_str().unwrap().contains(cause), "{reply}");
}

/// `rest` has further headers, the empty line and any body. Returns the first status that comes.
fn begin(server: &Server<'_>, token: &str, route: &str, rest: &str) -> (u16, impl BufRead + use<>) {
    let mut stream = TcpStream::connect(server.url.strip_prefix("http://").unwrap()).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(50))).unwrap();
    let head = format!("Host: x\r\nConnection: close\r\nAuthorization: Bearer {token}");
    let request = format!("POST /api/v1/{route} HTTP/1.1\r\n{head}\r\n{rest}");
    stream.write_all(request.as_bytes()).unwrap();
    let (mut reply, mut line) = (BufReader::new(stream), String::new());
    reply.read_line(&mut line).unwrap();
    (line[9..12].parse().unwrap(), reply)
}

/// Of a body that never comes. The status is 100 if the server begins to read it.
fn announced(len: usize) -> String {
    format!("Expect: 100-continue\r\nContent-Length: {len}\r\n\r\n")
}

#[track_caller]
fn check_refusal((status, reply): (u16, impl BufRead), expected: u16, cause: &str) {
    assert_eq!(status, expected);
    let reply = io::read_to_string(reply).unwrap();
    assert!(reply.contains(cause), "{reply}");
}

fn hello(field: &str, value: Value) -> Value {
    let mut hello = json!({"version": "1", "boot": "b", "instance": "i", "run": "1", "earlier_runs": [], "addresses": []});
    hello[field] = value;
    hello
}

/// The token of a new agent, which is in its run 1.
fn agent(server: &Server<'_>) -> String {
    enrolled(server, "web", secret(0))
}

fn enrolled(server: &Server<'_>, host: &str, secret: String) -> String {
    server.send("POST", "agents", &json!({"host": host, "secret": secret}));
    assert_eq!(post(server, &secret, "agent/hello", hello("run", json!("1"))).0, 200);
    secret
}

/// With `$A` for the agent.
#[track_caller]
fn check_exit(scene: &Scene, script: &str, code: i32, cause: &str) {
    let output = scene.shell(&format!("A='{}'; {script}", binary("backtrail-agent")));
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && said.contains(cause), "{script}: {said}");
}

fn audit_line(serial: usize, pid: usize, call: &str) -> String {
    let actor = format!("ppid=1 pid={pid} uid=0 comm=\"sh\" exe=\"/bin/sh\"");
    let stamp = format!("type=SYSCALL msg=audit(1700000000.250:{serial}):");
    format!("{stamp} arch=c000003e success=yes {actor} {call}\n")
}

const CLOSE: &str = "syscall=3 exit=0 a0=9";

#[test]
fn a_body_that_is_too_large_is_refused_unread() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let agent = agent(&server);
    for (token, route, kibibytes) in [
        (&server.token, "investigations", 256),
        (&server.token, "alerts", 8192),
        (&agent, "agent/upload?run=1&log=x", 1025),
    ] {
        let past = begin(&server, token, route, &announced(kibibytes * 1024 + 1));
        check_refusal(past, 413, &format!("at most {kibibytes} KiB"));
        assert_eq!(begin(&server, token, route, &announced(kibibytes * 1024)).0, 100);
    }
}

#[test]
fn the_head_of_a_request_is_bounded() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let padding = 65_534 - "/api/v1/session?".len();
    let status = |len: usize| get(&server, &format!("session?{}", text(len))).0;
    assert_eq!([padding, padding + 1].map(status), [200, 414]);
    let log = get(&server, "log?limit=2").1;
    assert_eq!(log["requests"][1]["path"].as_str().unwrap().len(), 4096);

    // Five come of the helpers.
    let headers = |count: usize| "More: 1\r\n".repeat(count - 5) + &announced(1);
    let status = |count: usize| begin(&server, &server.token, "alerts", &headers(count)).0;
    assert_eq!([100, 101].map(status), [100, 431]);
}

#[test]
fn the_parameters_of_a_question_are_bounded() {
    let scene = Scene::default();
    scene.run(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/demo.btl")]);
    let server = Server::start(&scene);
    for (route, most, cause) in [
        ("alerts?limit={}", 1000, "from 1 to 1000"),
        ("search?query=exe:tar&limit={}", 100_000, "from 1 to 100000"),
        ("show?target=net:127.0.0.3&limit={}", 100_000, "from 1 to 100000"),
        ("trace/back?target=exe:tar&max-memory={}MiB", 512, "at most 512MiB"),
        ("trace/back?target=exe:tar&timeout={}s", 600, "600s"),
    ] {
        check_bound(most, cause, |n| get(&server, &route.replace("{}", &n.to_string())));
    }
    check_bound(20_000, "at most 20000 bytes", |n| {
        get(&server, &format!("search?query={}", text(n)))
    });
    check_bound(100, "at most 100 folds", |n| {
        get(&server, &format!("trace/back?target=exe:tar{}", "&open=x".repeat(n)))
    });
}

#[test]
fn what_the_catalog_keeps_is_bounded() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let saved = server.send("POST", "investigations", &json!({"title": "x"}));
    let notes = format!("investigations/{}/notes", saved["id"].as_str().unwrap());
    for (route, rest, field, most) in [
        ("tokens", json!({"role": "sensor"}), "name", 100),
        ("investigations", json!({}), "title", 500),
        ("investigations", json!({"title": "x"}), "query", 65_536),
        (notes.as_str(), json!({}), "text", 65_536),
        (notes.as_str(), json!({"text": "x"}), "node", 500),
    ] {
        check_bound(most, &format!("`{field}`"), |n| {
            let mut body = rest.clone();
            body[field] = json!(text(n));
            post(&server, &server.token, route, body)
        });
    }
    let describe = |host: &str, aliases: Vec<String>| {
        let body = json!({"aliases": aliases});
        server.call(&server.token, "PUT", &format!("/api/v1/hosts/{host}"), Some(&body))
    };
    check_bound(255, "`name` must have 1 to 255", |n| describe(&text(n), Vec::new()));
    check_bound(255, "`aliases` must have 1 to 255", |n| describe("a", vec![text(n)]));
    check_bound(100, "at most 100 items", |n| describe("a", vec![text(1); n]));
}

#[test]
fn alerts_are_bounded_and_their_text_is_cut() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let long = json!({"title": text(501), "command": text(16_385)});
    let alert = server.send("POST", "alerts", &long)["alert"].take();
    assert!(alert["title"] == text(500) && alert["command"] == text(16_384));

    let sensor = scene.token("sensor", "sensor");
    check_bound(1000, "at most 1000 alerts", |n| {
        post(&server, &sensor, "alerts", Value::Array(vec![json!({"pid": 1}); n]))
    });
    for (body, cause) in [
        ("[".repeat(128) + &"]".repeat(128), "recursion limit"),
        ("{}".repeat(200_001), "at most 200000 objects and lists"),
        ("{}\n".to_owned() + &"x\n".repeat(1 << 21), "at most 1000 alerts"),
    ] {
        fs::write(scene.path("body"), body).unwrap();
        let problem = server.get("alerts", &["--data-binary", "@body"]).1;
        assert!(problem["status"] == 400 && problem.to_string().contains(cause), "{problem}");
    }
}

#[test]
fn what_an_agent_says_is_bounded() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    check_bound(200, "`host` has 1 to 200", |n| {
        post(&server, &server.token, "agents", json!({"host": text(n), "secret": secret(n)}))
    });
    let agent = agent(&server);
    let greet =
        |field: &str, value: Value| post(&server, &agent, "agent/hello", hello(field, value));
    check_bound(100, "`version` has 1 to 100", |n| greet("version", json!(text(n))));
    check_bound(64, "64 `addresses`", |n| greet("addresses", json!(vec!["127.0.0.1"; n])));
    check_bound(32, "32 `earlier_runs`", |n| greet("earlier_runs", json!(vec!["0"; n])));

    let upload = |parameters: &str, bytes: &[u8]| {
        fs::write(scene.path("piece"), bytes).unwrap();
        let route = format!("/api/v1/agent/upload?run=1&{parameters}");
        let (head, body) = server.fetch_as(&agent, &route, &["--data-binary", "@piece"]);
        (head[..3].parse::<u16>().unwrap(), serde_json::from_slice::<Value>(&body).unwrap())
    };
    check_bound(100, "`log` has 1 to 100", |n| upload(&format!("log={}", text(n)), b""));
    check_bound(1 << 20, "at most 1 MiB", |n| {
        upload("log=x&kind=audit&offset=1", &zstd::bulk::compress(text(n).as_bytes(), 1).unwrap())
    });
    let header = Header { kernel: text(16_384), ..Header::default() };
    let (status, problem) = upload("log=x", &header.to_bytes().unwrap());
    assert!(status == 422 && problem.to_string().contains("at most 16384 bytes"), "{problem}");
}

#[test]
fn a_fifth_upload_at_once_is_refused_unread() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let agent = agent(&server);
    let upload = || begin(&server, &agent, "agent/upload?run=1&log=x", &announced(1));
    let open = [(); 4].map(|()| upload());
    assert!(open.iter().all(|(status, _)| *status == 100));
    check_refusal(upload(), 429, "too many uploads at once");
}

#[test]
fn all_uploads_together_have_256_mib() {
    let scene = Scene::default();
    let server = Server::start(&scene);
    let agents = Vec::from_iter((0..=64).map(|n| enrolled(&server, &format!("h{n}"), secret(n))));
    let upload =
        |agent: &String, len| begin(&server, agent, "agent/upload?run=1&log=x", &announced(len));
    let open = Vec::from_iter((0..256).map(|number| upload(&agents[number / 4], 1 << 20)));
    assert!(open.iter().all(|(status, _)| *status == 100));
    check_refusal(upload(&agents[64], 1), 429, "too many uploads at once");
}

#[test]
fn a_host_has_at_most_1000_clones() {
    let scene = Scene::default();
    let command = scene.backtrail(&["serve", "--requests-per-second", "1000"]);
    let server = Server::from_command(&scene, command);
    let agent = agent(&server);
    let enrol = |number: usize| {
        let body = json!({"host": "web", "secret": secret(number)}).to_string();
        begin(&server, &agent, "agents", &format!("Content-Length: {}\r\n\r\n{body}", body.len()))
    };
    (1..=1000).for_each(|number| assert_eq!(enrol(number).0, 200));
    check_refusal(enrol(1001), 403, "at most 1000 clones");
}

/// No upload counts as read while somebody has the lock.
struct Stalled(Mutex<()>);

impl Observer for Stalled {
    fn report_progress(&self, _: &Progress) {
        drop(self.0.lock());
    }

    fn report_error(&self, _: &dyn Display) {}
}

#[test]
fn a_host_whose_uploads_are_unread_must_wait() {
    let (scene, observer) = (Scene::default(), Arc::new(Stalled(Mutex::new(()))));
    let graph = Graph::open(&scene.root.join("store")).unwrap();
    let sealing = SealPolicy { key: SecretKey::generate(), stores_originals: false };
    let intake = Intake::start(
        graph,
        Policy { sealing: Some(sealing), ..Policy::default() },
        observer.clone(),
    )
    .unwrap();
    let stall = observer.0.lock().unwrap();
    let is_busy = |host: &str, log: usize, offset: usize, bytes: Vec<u8>| {
        let (host, sender, name) = (host.to_owned(), String::new(), log.to_string());
        let (kind, offset) = (StreamKind::Recording, offset as u64);
        let upload = Upload {
            host,
            sender,
            name,
            kind,
            offset,
            bytes,
            is_continuation: false,
            is_from_earlier_run: false,
            is_last: false,
        };
        let (reply, verdict) = mpsc::channel();
        intake.submit(upload, move |verdict| reply.send(verdict).unwrap());
        matches!(verdict.recv().unwrap(), UploadOutcome::Busy)
    };
    let header = Header::default().to_bytes().unwrap();
    assert!(!is_busy("large", 0, 0, header.clone()));
    let is_full = |n: usize| is_busy("large", 0, header.len() + (n << 20), vec![0; 1 << 20]);
    assert_eq!((0..20).position(is_full), Some(16));
    assert_eq!((0..20).position(|log| is_busy("many", log, 0, header.clone())), Some(4));
    drop(stall);
    intake.stop();
}

#[test]
fn a_flag_out_of_its_range_is_refused() {
    let scene = Scene::default();
    for (flag, range) in [
        ("--window-ms 49", "50..=3600000"),
        ("--window-ms 3600001", "50..=3600000"),
        ("--cache-entries 67108865", "1..=67108864"),
        ("--unit-reads 17", "0..=16"),
        ("--hold-ms 60001", "0..=60000"),
        ("--held-files 65537", "1..=65536"),
        ("--ring-size 131071B", "from 128KiB to 1GiB"),
        ("--ring-size 1073741825B", "from 128KiB to 1GiB"),
        ("--weights file=101", "from 0 to 100"),
        ("--freeze-after 100", "0..100"),
        ("--locality-frame 129", "1..=128"),
        ("--max-profiles 3", "4..=32768"),
        ("--max-profiles 32769", "4..=32768"),
    ] {
        check_exit(&scene, &format!("$B record {flag} -- true"), 2, range);
    }
    check_exit(&scene, "$A --spool-size 65535B", 2, "at least 64KiB");
    check_exit(&scene, &format!("$A --host {}", text(201)), 2, "up to 200");
    check_exit(&scene, &format!("$B import a --host {}", text(256)), 1, "at most 255 bytes");
    let store = format!("$B status --store-url cassandra://127.0.0.1:1/{}", text(49));
    check_exit(&scene, &store, 1, "1 to 48");
}

#[test]
fn a_file_without_an_end_is_refused() {
    let scene = Scene::default();
    for (script, code, cause) in [
        ("$B serve --config /dev/zero", 1, "over 1 MiB"),
        ("$B enrich /dev/zero", 1, "over 8 MiB"),
        ("$B import /dev/zero", 1, "no event in a known format"),
        (
            r"printf '\211BTL\r\n\032\n\3\0\1\0\20\0' | cat - /dev/zero | $B import -",
            1,
            "over 1 MiB",
        ),
        ("$B verify /dev/null --key /dev/zero", 2, "that is no key"),
        (
            "$A --server http://127.0.0.1:1 --state state --audit-log a --token-file /dev/zero",
            1,
            "over 1 KiB",
        ),
        (
            "mkdir p; truncate -s 100G p/$(printf %064d 0).profile; $B profile list --profiles p",
            0,
            "set aside",
        ),
    ] {
        check_exit(&scene, script, code, cause);
    }
}

#[test]
fn the_hosts_and_the_depth_of_a_log_are_bounded() {
    let (scene, line) = (Scene::default(), audit_line(1, 7, CLOSE));
    let hosts = String::from_iter((0..=10_000).map(|host| format!("node=h{host} {line}")));
    fs::write(scene.path("hosts"), hosts).unwrap();
    check_exit(&scene, "$B import hosts", 1, "more than 10000 hosts");

    let deep = "[".repeat(127) + &"]".repeat(127);
    fs::write(scene.path("log"), format!("node={} {line}{{\"a\":{deep}}}\n", text(256))).unwrap();
    let summary = scene.json(&["import", "log"])["imports"][0].take();
    assert_eq!(summary["host"], text(255));
    assert!(summary["skipped"].to_string().contains("128 deep"), "{summary}");
}

/// The call that began last ends before all the others.
#[test]
fn more_calls_under_way_than_a_replay_can_order_are_a_gap() {
    let scene = Scene::default();
    let has_gap = |under_way: usize| {
        let lines = [1].into_iter().chain(3..3 + under_way).map(|it| audit_line(it, 7, CLOSE));
        let last = audit_line(2, 8, CLOSE).replace(".250:", ".750:");
        fs::write(scene.path("log"), String::from_iter(lines) + &last).unwrap();
        let data = format!("--data={under_way}");
        scene.run(&["import", "log", &data]);
        scene.json(&["status", &data])["gaps"] != json!([])
    };
    assert_eq!([16_384, 16_385].map(has_gap), [false, true]);
}

#[test]
fn a_descriptor_that_a_replay_has_no_room_for_is_shown_as_unknown() {
    let scene = Scene::default();
    let is_unknown = |host: &str, between: Vec<(usize, String)>| {
        let own = |call: &str| (7, call.to_owned());
        let calls = [own("syscall=290 exit=4")].into_iter().chain(between);
        let calls = calls.chain(["syscall=33 exit=3 a0=4 a1=3", "syscall=0 exit=1 a0=3"].map(own));
        let lines = calls.enumerate().map(|(at, (pid, call))| audit_line(at + 1, pid, &call));
        fs::write(scene.path("log"), String::from_iter(lines)).unwrap();
        scene.run(&["import", "log", "--host", host]);
        scene.json(&["back", "proc:7", "--host", host]).to_string().contains("whatever descriptor")
    };
    let others =
        |count: usize| Vec::from_iter((100..100 + count).map(|pid| (pid, CLOSE.to_owned())));
    let copy = |to: usize| (7, format!("syscall=33 exit={to} a0=4 a1={to:x}"));
    assert!(!is_unknown("few", others(10)));
    assert!(is_unknown("processes", others(20_001)));
    assert!(is_unknown("descriptors", Vec::from_iter((100..100 + 65_536).map(copy))));
}

#[test]
fn what_a_process_does_too_often_is_counted_or_a_gap() {
    let scene = Scene::default();
    let script = "
put('0', b'x')
for number in range(1001): os.rename(str(number), str(number + 1))
for number in range(2001): socket.socket(socket.AF_UNIX).bind(f'socket-{number}')
for blocks in 1024, 1025: libc.syscall(209, 0, blocks, 0) # io_submit
";
    scene.record_python(&[], script);
    let (file, process) = (&scene.search("file:1001")[0], &scene.search("arg:socket-")[0]);
    assert_eq!(json!([file["paths_omitted"], process["timeline_omitted"]]), json!([2, 1900]));
    assert_eq!(process["timeline"][99]["detail"], "(later ones are only in the log)");
    let gaps = scene.json(&["status"])["gaps"].take();
    assert!(gaps[0]["lost"] == 1 && gaps.to_string().contains("could not be followed"), "{gaps}");
}

#[test]
fn sessions_past_the_latest_1000_are_counted() {
    let scene = Scene::default();
    let graph = Graph::open(&scene.root.join("store")).unwrap();
    for number in 0..=1000 {
        let id = SourceId::recording(SourceOrigin::Import, "web", &format!("log{number}"));
        graph.put_source(&Source::new(id)).unwrap();
    }
    let listed = query::sessions(&graph, None).unwrap();
    assert_eq!((listed.sessions.len(), listed.omitted), (1000, 1));
}

fn gather_sources(folder: &Path, all: &mut String) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = !name.starts_with('.') && !matches!(&*name, "target" | "node_modules");
        if is_ours && entry.file_type().unwrap().is_dir() {
            gather_sources(&entry.path(), all);
        } else if name.ends_with(".rs") {
            all.push_str(&fs::read_to_string(entry.path()).unwrap());
        }
    }
}

#[test]
fn each_test_that_the_page_names_exists() {
    let mut sources = String::new();
    gather_sources(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/..")), &mut sources);
    let sources = String::from_iter(sources.split_whitespace());
    let rows = PAGE.lines().filter_map(|line| line.strip_suffix(" |")?.rsplit_once("| "));
    let tests = Vec::from_iter(rows.map(|row| row.1).filter(|it| *it != "test"));
    assert!(tests.len() > 50, "{tests:?}");
    for test in tests {
        let start = format!("#[test]fn{}(", test.trim_matches('`'));
        assert!(sources.contains(&start), "docs/limits.md names {test}, which is no test");
    }
}
