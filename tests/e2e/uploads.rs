//! Tests the server's side of agents' uploads, with fake agents: pieces that are repeated or come
//! between crashes, malformed uploads, and a log that exceeds the memory bound.
//!
//! The *intake* is the part of a server that takes agents' uploads. An agent's secret is `bt_` and
//! 64 hex digits, and it must announce its *run* with `agent/hello` before it uploads. A request
//! body `@NAME` is the content of that file. A generated log is that of a simulated host, and a
//! job's `product` is a program that was built there.

use std::fs;
use std::time::Duration;

use backtrail_graph::{GapCode, Graph, SourceState};
use backtrail_ingest::intake::{StreamKind, UploadOutcome};
use backtrail_tests::intake::{UploadStream, start_intake};
use backtrail_tests::{Fixture, Server, hello_body, wait_until};
use serde_json::{Value, json};

const STREAM: UploadStream<'_> =
    UploadStream { host: "busy", name: "log", kind: StreamKind::Recording };

fn has_complete_source(graph: &Graph) -> bool {
    graph.sources().iter().any(|source| source.state == SourceState::Complete)
}

/// A stopped intake leaves on disk what a crashed one does, unless `flush_all` has come first.
#[test]
fn a_log_that_comes_in_pieces_between_crashes_gives_the_graph_of_its_import() {
    let fixture = Fixture::default();
    let mut random = fastrand::Rng::with_seed(9);
    let summary = fixture.generate_log("host.btl", 60_000);
    fixture.run(&["import", "host.btl", "--data", "imported"]);
    let log = fs::read(fixture.path("host.btl")).unwrap();
    let mut offset = 0;
    while offset < log.len() {
        let graph = Graph::open(&fixture.root.join("store")).unwrap();
        let intake = start_intake(&graph);
        for _ in 0..random.usize(1..20) {
            // Some pieces are sent again, as after a lost reply.
            let start = if random.u8(..5) == 0 { offset / 2 } else { offset };
            let end = log.len().min(start + random.usize(1000..30_000));
            if let UploadOutcome::Received(received) =
                STREAM.upload_range(&intake, &log, start..end)
            {
                offset = received as usize;
            }
            if random.u8(..8) == 0 {
                intake.flush_all(Duration::MAX).unwrap();
            }
        }
        wait_until("a finished log is stored", || {
            offset < log.len() || has_complete_source(&graph)
        });
        intake.stop();
    }
    let product = summary["jobs"][1]["product"].as_str().unwrap();
    let status = fixture.json(&["status"]);
    assert_eq!(status["edges"], summary["edges"]);
    let reasons: Vec<_> =
        status["gaps"].as_array().unwrap().iter().map(|gap| &gap["reason"]).collect();
    assert_eq!(reasons, [&json!("the host's agent ended this recording")]);
    for query in [["back", product], ["forward", summary["hub"].as_str().unwrap()]] {
        let trace = |data_dir| {
            ["nodes", "edges"].map(|part| {
                fixture.json(&[&query[..], &["--data", data_dir]].concat())[part].take()
            })
        };
        assert!(trace("store") == trace("imported"), "{query:?}");
    }
}

#[test]
fn an_upload_is_its_own_hosts_whatever_it_says_and_bad_ones_are_refused() {
    let fixture = Fixture::default();
    let server = Server::start(&fixture);
    let secret = format!("bt_{}", "7".repeat(64));
    let post = |token: &str, route, body: Value| {
        server.request(token, "POST", &format!("/api/v1/{route}"), Some(&body)).status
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
    // This returns the status, and how many bytes of the log the server says that it has.
    let upload = |parameters: &str, data: &str| {
        let mut response =
            server.post_as(&secret, &format!("agent/upload?{parameters}"), data).parse_json();
        (response.status, response.body["received"].take())
    };
    let upload_status = |parameters: &str, data: &str| {
        let (status, _) = upload(parameters, data);
        status
    };
    assert_eq!(upload_status("run=1", ""), 409);

    assert_eq!(post(&secret, "agent/hello", hello_body()), 200);
    for route in ["alerts", "imports", "tokens"] {
        assert_eq!(post(&secret, route, json!({})), 403);
    }
    assert_eq!(server.request(&secret, "GET", "/api/v1/status", None).status, 403);

    fixture.generate_log("host.btl", 3000);
    fixture.shell_ok("head -c 2000000 /dev/zero > large; zstd -q large; head -c 5000 /dev/urandom > noise; head -c 20 host.btl > cut");

    for (parameters, file, status) in [
        ("log=x", "@noise", 422),
        ("log=x", "@cut", 422),
        ("log=x", "@large", 413),
        ("log=..%2Fx", "@host.btl", 400),
        ("log=x&kind=audit", "@large.zst", 400),
    ] {
        assert_eq!(
            upload_status(&format!("run=1&{parameters}"), file),
            status,
            "{parameters} {file}"
        );
    }
    let len = fs::metadata(fixture.path("host.btl")).unwrap().len();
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
    wait_until("the log is read", || fixture.json(&["status"])["edges"].as_u64() > Some(2500));
    let hosts = server.get("hosts", &[]).body["hosts"].take();
    assert_eq!(
        (hosts.as_array().unwrap().len(), &hosts[0]["host"], &hosts[0]["agent"]["version"]),
        (1, &json!("mine"), &json!("1"))
    );
}

/// Each child inherits its parent's 20,000 mappings, so 80 children exceed the memory bound for a
/// log's state.
#[test]
fn a_server_that_forgets_a_hosts_mappings_says_so() {
    let is_forgotten = |children: usize| {
        let fixture = Fixture::default();
        let script = format!(
            "
append_file('a', b'x')
file, (empty, full) = os.open('a', os.O_RDONLY), os.pipe()
for _ in range(20000): libc.mmap(None, 1, mmap.PROT_READ, mmap.MAP_PRIVATE, file, ctypes.c_long())
children = [spawn(lambda: os.read(empty, 1)) for _ in range({children})]
os.write(full, bytes({children}))
join(*children)
"
        );
        fixture.record_python(&["-o", "host.btl"], &script);
        let graph = Graph::open(&fixture.root.join("server")).unwrap();
        let intake = start_intake(&graph);
        let log = fs::read(fixture.path("host.btl")).unwrap();
        assert!(matches!(
            STREAM.upload_range(&intake, &log, 0..log.len()),
            UploadOutcome::Received(_)
        ));
        wait_until("a finished log is stored", || has_complete_source(&graph));
        intake.stop();
        graph.sources()[0].gaps.iter().any(|gap| gap.code == GapCode::StateLost)
    };
    assert_eq!([2, 80].map(is_forgotten), [false, true]);
}
