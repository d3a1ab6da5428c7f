//! The server's side of uploads, with made-up agents.

use std::fmt::Display;
use std::fs;
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use backtrail_event::seal::SecretKey;
use backtrail_graph::{GapCode, Graph, SourceState};
use backtrail_ingest::intake::{Intake, StreamKind, Upload, UploadOutcome};
use backtrail_ingest::{Observer, Policy, Progress, SealPolicy};
use backtrail_tests::{Scene, Server, wait_until};
use serde_json::{Value, json};

struct Strict;

impl Observer for Strict {
    fn report_progress(&self, _: &Progress) {}

    fn report_error(&self, what: &dyn Display) {
        panic!("{what}");
    }
}

pub fn start(graph: &Graph) -> Arc<Intake> {
    let sealing = SealPolicy { key: SecretKey::generate(), stores_originals: true };
    Intake::start(
        graph.clone(),
        Policy { sealing: Some(sealing), ..Policy::default() },
        Arc::new(Strict),
    )
    .unwrap()
}

fn offer(intake: &Intake, log: &[u8], piece: Range<usize>) -> UploadOutcome {
    offer_to(intake, ("busy", "log", StreamKind::Recording), log, piece)
}

/// `stream` is a host, the name of its log and its kind.
pub fn offer_to(
    intake: &Intake,
    stream: (&str, &str, StreamKind),
    log: &[u8],
    piece: Range<usize>,
) -> UploadOutcome {
    let (host, name, kind) = (stream.0.to_owned(), stream.1.to_owned(), stream.2);
    let sender = String::new();
    let (offset, is_last) = (piece.start as u64, piece.end == log.len());
    let upload = Upload {
        host,
        sender,
        name,
        kind,
        offset,
        bytes: log[piece].to_vec(),
        is_continuation: false,
        is_from_earlier_run: false,
        is_last,
    };
    let (reply, verdict) = mpsc::channel();
    intake.submit(upload, move |verdict| reply.send(verdict).unwrap());
    verdict.recv().unwrap()
}

/// What a stop leaves on disk is what a crash does, unless `keep_all` has come first.
#[test]
fn a_log_that_comes_in_pieces_between_crashes_gives_the_graph_of_its_import() {
    let (scene, mut random) = (Scene::default(), fastrand::Rng::with_seed(9));
    let contents = scene.generate("host.btl", 60_000);
    scene.run(&["import", "host.btl", "--data", "imported"]);
    let (log, mut offset) = (fs::read(scene.path("host.btl")).unwrap(), 0);
    while offset < log.len() {
        let graph = Graph::open(&scene.root.join("store")).unwrap();
        let intake = start(&graph);
        for _ in 0..random.usize(1..20) {
            // Some are sent again, as after a lost reply.
            let start = if random.u8(..5) == 0 { offset / 2 } else { offset };
            let end = log.len().min(start + random.usize(1000..30_000));
            if let UploadOutcome::Received(received) = offer(&intake, &log, start..end) {
                offset = received as usize;
            }
            if random.u8(..8) == 0 {
                intake.flush_all(Duration::MAX).unwrap();
            }
        }
        wait_until("it is stored", || {
            offset < log.len() || graph.sources().iter().any(|it| it.state == SourceState::Complete)
        });
        intake.stop();
    }
    let job = contents["jobs"][1]["product"].as_str().unwrap();
    let status = scene.json(&["status"]);
    assert_eq!(status["edges"], contents["edges"]);
    let reasons = Vec::from_iter(status["gaps"].as_array().unwrap().iter().map(|it| &it["reason"]));
    assert_eq!(reasons, [&json!("the host's agent ended this recording")]);
    for question in [["back", job], ["forward", contents["hub"].as_str().unwrap()]] {
        let ask = |data| {
            ["nodes", "edges"]
                .map(|part| scene.json(&[&question[..], &["--data", data]].concat())[part].take())
        };
        assert!(ask("store") == ask("imported"), "{question:?}");
    }
}

#[test]
fn an_upload_is_its_own_hosts_whatever_it_says_and_bad_ones_are_refused() {
    let scene = Scene::default();
    let (server, secret) = (Server::start(&scene), format!("bt_{}", "7".repeat(64)));
    let post = |token: &str, route, body: Value| {
        server.call(token, "POST", &format!("/api/v1/{route}"), Some(&body)).0
    };
    let enrol =
        |host, secret: &str| post(&server.token, "agents", json!({"host": host, "secret": secret}));
    assert_eq!(
        [
            enrol("a\nb", &secret),
            enrol("mine", "bt_1"),
            enrol("mine", &secret),
            enrol("other", &secret)
        ],
        [400, 400, 200, 400]
    );
    let upload = |parameters: &str, file: &str| {
        let (head, body) = server.fetch_as(
            &secret,
            &format!("/api/v1/agent/upload?{parameters}"),
            &["--data-binary", file],
        );
        (
            head[..3].parse::<u16>().unwrap(),
            serde_json::from_slice::<Value>(&body).unwrap()["received"].take(),
        )
    };
    assert_eq!(upload("run=1", "").0, 409);
    let hello = json!({"version": "1", "boot": "b", "instance": "i", "run": "1", "earlier_runs": [], "addresses": []});
    assert_eq!(post(&secret, "agent/hello", hello), 200);
    for route in ["alerts", "imports", "tokens"] {
        assert_eq!(post(&secret, route, json!({})), 403);
    }
    assert_eq!(server.call(&secret, "GET", "/api/v1/status", None).0, 403);

    scene.generate("host.btl", 3000);
    let made = scene.shell("head -c 2000000 /dev/zero > large; zstd -q large; head -c 5000 /dev/urandom > noise; head -c 20 host.btl > cut");
    assert!(made.status.success());
    for (parameters, file, status) in [
        ("log=x", "@noise", 422),
        ("log=x", "@cut", 422),
        ("log=x", "@large", 413),
        ("log=..%2Fx", "@host.btl", 400),
        ("log=x&kind=audit", "@large.zst", 400),
    ] {
        assert_eq!(upload(&format!("run=1&{parameters}"), file).0, status, "{parameters} {file}");
    }
    let len = fs::metadata(scene.path("host.btl")).unwrap().len();
    assert_eq!(upload(&format!("run=1&log=x&offset={}", u64::MAX), "@noise"), (200, json!(0)));
    assert_eq!(
        [(); 2].map(|()| upload("run=1&log=x&host=victim", "@host.btl")),
        [(200, json!(len)), (200, json!(len))]
    );
    assert_eq!(
        upload(&format!("run=1&log=x&offset={len}&last=true"), "@noise"),
        (200, json!(len + 5000))
    );
    assert_eq!(upload(&format!("run=1&log=x&offset={}", len + 5000), "@noise"), (200, Value::Null));
    wait_until("it is read", || scene.json(&["status"])["edges"].as_u64() > Some(2500));
    let hosts = server.get("hosts", &[]).1["hosts"].take();
    assert_eq!(
        (hosts.as_array().unwrap().len(), &hosts[0]["host"], &hosts[0]["agent"]["version"]),
        (1, &json!("mine"), &json!("1"))
    );
}

/// Each child has a copy of all its parent's mappings.
#[test]
fn a_server_that_forgets_a_hosts_mappings_says_so() {
    let is_forgotten = |children: usize| {
        let scene = Scene::default();
        let script = format!(
            "
put('a', b'x')
file, (empty, full) = os.open('a', os.O_RDONLY), os.pipe()
for _ in range(20000): libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, file, ctypes.c_long())
children = [child(lambda: os.read(empty, 1)) for _ in range({children})]
os.write(full, bytes({children}))
join(*children)
"
        );
        scene.record_python(&["-o", "host.btl"], &script);
        let graph = Graph::open(&scene.root.join("server")).unwrap();
        let (intake, log) = (start(&graph), fs::read(scene.path("host.btl")).unwrap());
        assert!(matches!(offer(&intake, &log, 0..log.len()), UploadOutcome::Received(_)));
        wait_until("it is stored", || {
            graph.sources().iter().any(|it| it.state == SourceState::Complete)
        });
        intake.stop();
        graph.sources()[0].gaps.iter().any(|gap| gap.code == GapCode::StateLost)
    };
    assert_eq!([2, 80].map(is_forgotten), [false, true]);
}
