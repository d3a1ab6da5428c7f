//! Tests units, which split a long-running process into its requests: units that a program marks,
//! units that the recorder guesses, and hostile markers. Figures 9 and 10 are examples from the
//! KCAL paper. `docs/units.md` has the numbers of the `prctl` markers, and of BEEP's, which are
//! calls of `kill` (62) with a negative pid.
//!
//! KCAL (Ma et al., 2018) and BEEP are earlier research systems. `prctl(0x4254524c, 1)` and
//! `beep(-100)` each start a unit. A *history* is a script of steps such as `P read s1`, in which
//! the process `P` reads the source file `s1`. `src/bin/history-runner` has the verbs. A `Fixture`
//! starts with the source files `a` to `d`, each of which holds its own name. So the sources "ab"
//! are the files `a` and `b`.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::{Fixture, History, Recording, terminate, wait_until};
use serde_json::Value;

const BY_UNIT: [&str; 2] = ["--granularity", "unit"];

/// Returns the names that a trace reaches, apart from its subject and the process `P`, separated by
/// spaces.
fn reached(
    recording: &Recording,
    direction: Direction,
    subject: &str,
    granularity: Granularity,
) -> String {
    let names = recording.trace(direction, subject, None, granularity).unwrap();
    names.into_iter().filter(|name| name != subject && name != "P").collect::<Vec<_>>().join(" ")
}

#[test]
fn figure_9_keeps_its_graphs_and_its_last_unit_leaves_no_record() {
    let script =
        "P enter; P read s0; P read s0; P read s0; P read s0; P read s1; P write fs; P leave;
        P enter; P read s1; P write ft; P leave; P enter; P read s0; P write fs; P leave";
    // A window that ended during the history would rightly cause more records, so it is made long.
    let history = History::play(script, &["--window-ms", "3600000"]);
    for recording in [&history.reduced, &history.unreduced] {
        let by_unit =
            |direction, subject| reached(recording, direction, subject, Granularity::Unit);
        assert_eq!(
            [by_unit(Direction::Back, "fs"), by_unit(Direction::Back, "ft")],
            ["s0 s1", "s1"]
        );
        assert_eq!(
            [by_unit(Direction::Forward, "s0"), by_unit(Direction::Forward, "s1")],
            ["fs", "fs ft"]
        );
        assert_eq!(reached(recording, Direction::Back, "ft", Granularity::Process), "s0 s1");
    }
    let units = |log| {
        let dump = history.fixture.run(&["dump", log, "--format", "json"]);
        dump.lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["unit"].as_u64())
            .collect::<BTreeSet<_>>()
    };
    assert_eq!([units("reduced.btl"), units("unreduced.btl")], [[0, 1].into(), [0, 1, 2].into()]);
    let suppressed = &history.reduced.stats["suppressed"];
    assert_eq!([&suppressed["in-unit"], &suppressed["cross-unit"]], [3, 2]);
}

#[test]
fn figure_10_keeps_two_requests_apart_that_use_the_same_memory() {
    let request = |number| {
        format!(
            "P enter; P read s{number}; P store 1; P.2 enter; P.2 load 1; P.2 store 2; P.3 enter; P.3 load 2; P.3 write f{number};"
        )
    };
    let history = History::play(&(request(0) + &request(1)), &[]);
    assert_eq!(
        ["f0", "f1"].map(|file| reached(
            &history.reduced,
            Direction::Back,
            file,
            Granularity::Unit
        )),
        ["s0", "s1"]
    );
    assert_eq!(reached(&history.reduced, Direction::Back, "f1", Granularity::Process), "s0 s1");
}

#[test]
fn beep_s_markers_work() {
    let fixture = Fixture::default();
    fixture.record_python(
        &[],
        "
def beep(pid, argument=0): libc.syscall(62, pid, argument)
beep(-100); read_file('c')
beep(-100); read_file('a'); beep(-300, 1); beep(-301, 8)
beep(-100); read_file('b'); beep(-300, 2); beep(-301, 8)
beep(-100); beep(-102, 7); read_file('c')
beep(-100); beep(-200, 1); beep(-201, 8); append_file('loaded', b'x')
beep(-100); beep(-400, 7); append_file('depended', b'x')
beep(-101); append_file('outside', b'x')
",
    );
    assert_eq!(
        ["loaded", "depended", "outside"].map(|file| fixture.traced_sources_with(file, &BY_UNIT)),
        ["a", "c", ""]
    );
    assert_eq!(fixture.traced_sources("outside"), "abc");
    assert_eq!(fixture.traced_sources_with("exe:/usr/bin/python3", &BY_UNIT), "abc");
}

#[test]
fn a_unit_passes_its_inputs_through_fork_exec_and_mappings() {
    let fixture = Fixture::default();
    fixture.record_python(&[], "
def enter(): libc.prctl(0x4254524c, 1, 0, 0, 0)
def execs(): enter(); read_file('b'); enter(); read_file('a'); enter(); read_file('b'); os.execv('/bin/sh', ['sh', '-c', 'echo > ran'])
def maps():
    append_file('mapped', b'x'); file = open('mapped', 'r+b'); enter(); read_file('d'); enter(); read_file('c')
    view = mmap.mmap(file.fileno(), 1); enter(); read_file('a')
join(spawn(execs), spawn(maps))
enter(); read_file('a'); enter(); read_file('b'); enter(); read_file('a'); join(spawn(lambda: append_file('forked', b'x')))
");
    assert_eq!(
        ["ran", "mapped", "forked"].map(|file| fixture.traced_sources_with(file, &BY_UNIT)),
        ["b", "ac", "a"]
    );
}

#[test]
fn the_header_and_its_example_work() {
    let fixture = Fixture::default();
    let project = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let built = fixture
        .shell(&format!("cc -Wall -Wextra -Werror '{project}/collector/markers/queue.c' -o queue"));
    assert!(built.status.success(), "{built:?}");
    fixture.run(&["record", "--", "./queue", "a", "out-a", "b", "out-b"]);
    assert_eq!(
        [
            fixture.traced_sources_with("out-a", &BY_UNIT),
            fixture.traced_sources_with("out-b", &BY_UNIT),
            fixture.traced_sources("out-a")
        ],
        ["a", "b", "ab"]
    );
}

#[test]
fn hostile_markers_hide_nothing() {
    let script = "Q read s2; P leave; P leave; P load 9; P enter; P enter; P read s1; P store 1; P scatter 1000000;
        P enter; P load 1; P write f; P leave; P write out; Q write g";
    let history = History::play(script, &["--ring-size", "64MiB"]);
    assert_eq!(history.reduced.stats["lost"], 0);
    assert_eq!(
        ["out", "g"].map(|file| reached(
            &history.reduced,
            Direction::Back,
            file,
            Granularity::Process
        )),
        ["s1", "Q s2"]
    );
    assert_eq!(reached(&history.reduced, Direction::Back, "f", Granularity::Unit), "s1");
}

/// A configuration that serves `www` and accepts uploads into it.
const NGINX_CONFIG: &str =
    "daemon off; user root; pid nginx.pid; events { worker_connections 1024; }
http { access_log access.log; sendfile on; client_body_temp_path body; proxy_temp_path body;
    fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
    server { listen 127.0.0.1:PORT; root www; dav_methods PUT; } }";

#[test]
fn an_upload_to_unmodified_nginx_leads_to_its_own_connection() {
    let fixture = Fixture::default();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    fixture.write("nginx.conf", NGINX_CONFIG.replace("PORT", &address.port().to_string()));
    fixture.shell("mkdir www; cp a www/page");
    let nginx = ["/usr/sbin/nginx", "-p", &fixture.path(""), "-c", "nginx.conf", "-e", "error.log"];
    let mut recorder = fixture
        .backtrail(&[&["record", "--auto-units", "nginx", "--"][..], &nginx].concat())
        .spawn()
        .unwrap();
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());

    // 201 clients are connected at once. Half of them upload, in pieces that interleave with all
    // the others'.
    let mut clients: Vec<_> = (0..201).map(|_| TcpStream::connect(address).unwrap()).collect();
    for piece in 0..4 {
        for (index, client) in clients.iter_mut().enumerate() {
            let text = match (index % 2, piece) {
                (0, 0) => format!("PUT /upload{index} HTTP/1.0\r\nContent-Length: 30000\r\n\r\n"),
                (0, _) => "x".repeat(10_000),
                (_, 3) => "GET /page HTTP/1.0\r\n\r\n".to_owned(),
                _ => "GET /page HTTP/1.1\r\nHost: x\r\n\r\n".to_owned(),
            };
            client.write_all(text.as_bytes()).unwrap();
        }
    }
    for client in &mut clients {
        let _ = client.read_to_end(&mut Vec::new());
    }
    assert!(terminate(&mut recorder));

    let peers = |answer: &Value| {
        let tcp =
            answer["nodes"].as_array().unwrap().iter().filter(|node| node["protocol"] == "tcp");
        tcp.map(|node| node["remote"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    for index in [0, 100, 200] {
        let answer =
            fixture.json(&[&["back", &format!("www/upload{index}")][..], &BY_UNIT].concat());
        assert_eq!(peers(&answer), [clients[index].local_addr().unwrap().to_string()]);
        assert!(answer["nodes"].as_array().unwrap().iter().any(|node| node["guessed"] == true));
        assert!(answer["blind_spots"].to_string().contains("guessed"));
    }
    let by_process = fixture.json(&["back", "www/upload200"]);
    assert!(peers(&by_process).len() > 200 && !by_process.to_string().contains("guessed"));
}

/// A proxy takes two requests, and opens an upstream connection for each. It sends on those only in
/// later turns of its event loop.
#[test]
fn a_guessed_unit_keeps_the_connections_that_it_opens() {
    let fixture = Fixture::default();
    fixture.record_python(
        &["--auto-units", "/usr/bin/python3"],
        "
import select
front, back = (socket.create_server(('127.0.0.1', 0)) for _ in range(2))
def wait(): select.select([], [], [], 0)
def proxy():
    pairs = []
    for _ in 'ab':
        wait(); request = front.accept()[0].recv(9)
        pairs.append((socket.create_connection(back.getsockname()), request))
    for upstream, request in pairs: wait(); upstream.send(request)
for name in 'ab': join(spawn(lambda: socket.create_connection(front.getsockname()).send(read_file(name))))
join(spawn(proxy))
for name in 'ab': join(spawn(lambda: append_file('got-' + name, back.accept()[0].recv(9))))
",
    );
    assert_eq!(
        [
            fixture.traced_sources_with("got-a", &BY_UNIT),
            fixture.traced_sources_with("got-b", &BY_UNIT),
            fixture.traced_sources("got-a")
        ],
        ["a", "b", "ab"]
    );
}

#[test]
fn a_read_that_looks_like_a_repeat_reaches_a_newer_mapping() {
    let history = History::play("P enter; P read s1; P.2 share m; P read s1", &[]);
    assert_eq!(reached(&history.reduced, Direction::Back, "m", Granularity::Unit), "s1");
}

/// The script first uses so many addresses that the import pools further addresses and names.
#[test]
fn a_named_unit_is_followed_after_its_name_is_pooled() {
    let fixture = Fixture::default();
    fixture.record_python(
        &[],
        "
def beep(pid, argument=0): libc.syscall(62, pid, argument)
for address in range(300): beep(-301, address)
beep(-100); beep(-102, 7); join(spawn(lambda: 0)); read_file('a')
beep(-100); beep(-400, 7); append_file('out', b'x')
beep(-100); read_file('b'); beep(-101); append_file('cut', b'x')
",
    );
    assert_eq!(fixture.traced_sources_with("out", &BY_UNIT), "a");
    assert!(fixture.run(&["back", "cut", "--granularity", "unit"]).contains("between units"));
}
