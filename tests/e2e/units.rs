//! Units: marked, guessed and hostile. Figures 9 and 10 are those of the KCAL paper.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::{History, Replay, Scene, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

const BY_UNIT: [&str; 2] = ["--granularity", "unit"];

fn files(replay: &Replay, direction: Direction, subject: &str, granularity: Granularity) -> String {
    let names = replay.trace(direction, subject, None, granularity).unwrap();
    Vec::from_iter(names.into_iter().filter(|name| name != subject && name != "P")).join(" ")
}

#[test]
fn figure_9_keeps_its_graphs_and_its_last_unit_leaves_no_record() {
    let script =
        "P enter; P read s0; P read s0; P read s0; P read s0; P read s1; P write fs; P leave;
        P enter; P read s1; P write ft; P leave; P enter; P read s0; P write fs; P leave";
    // A window's end in mid-history would rightly cost records.
    let played = History::play(script, &["--window-ms", "3600000"]);
    for replay in [&played.reduced, &played.unreduced] {
        let by_unit = |direction, subject| files(replay, direction, subject, Granularity::Unit);
        assert_eq!(
            [by_unit(Direction::Back, "fs"), by_unit(Direction::Back, "ft")],
            ["s0 s1", "s1"]
        );
        assert_eq!(
            [by_unit(Direction::Forward, "s0"), by_unit(Direction::Forward, "s1")],
            ["fs", "fs ft"]
        );
        assert_eq!(files(replay, Direction::Back, "ft", Granularity::Process), "s0 s1");
    }
    let units = |log| {
        let dump = played.scene.run(&["dump", log, "--format", "json"]);
        BTreeSet::from_iter(
            dump.lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).unwrap()["unit"].as_u64()),
        )
    };
    assert_eq!([units("reduced.btl"), units("unreduced.btl")], [[0, 1].into(), [0, 1, 2].into()]);
    let suppressed = &played.reduced.stats["suppressed"];
    assert_eq!([&suppressed["in-unit"], &suppressed["cross-unit"]], [3, 2]);
}

#[test]
fn figure_10_keeps_two_requests_apart_that_use_the_same_memory() {
    let request = |n| {
        format!(
            "P enter; P read s{n}; P store 1; P.2 enter; P.2 load 1; P.2 store 2; P.3 enter; P.3 load 2; P.3 write f{n};"
        )
    };
    let played = History::play(&(request(0) + &request(1)), &[]);
    assert_eq!(
        ["f0", "f1"].map(|file| files(&played.reduced, Direction::Back, file, Granularity::Unit)),
        ["s0", "s1"]
    );
    assert_eq!(files(&played.reduced, Direction::Back, "f1", Granularity::Process), "s0 s1");
}

#[test]
fn beep_s_markers_work() {
    let scene = Scene::default();
    scene.record_python(
        &[],
        "
def beep(pid, argument=0): libc.syscall(62, pid, argument)
beep(-100); get('c')
beep(-100); get('a'); beep(-300, 1); beep(-301, 8)
beep(-100); get('b'); beep(-300, 2); beep(-301, 8)
beep(-100); beep(-102, 7); get('c')
beep(-100); beep(-200, 1); beep(-201, 8); put('loaded', b'x')
beep(-100); beep(-400, 7); put('depended', b'x')
beep(-101); put('outside', b'x')
",
    );
    assert_eq!(
        ["loaded", "depended", "outside"].map(|file| scene.sources_with(file, &BY_UNIT)),
        ["a", "c", ""]
    );
    assert_eq!(scene.sources("outside"), "abc");
    assert_eq!(scene.sources_with("exe:/usr/bin/python3", &BY_UNIT), "abc");
}

#[test]
fn a_unit_passes_its_inputs_through_fork_exec_and_mappings() {
    let scene = Scene::default();
    scene.record_python(&[], "
def enter(): libc.prctl(0x4254524c, 1, 0, 0, 0)
def execs(): enter(); get('b'); enter(); get('a'); enter(); get('b'); os.execv('/bin/sh', ['sh', '-c', 'echo > ran'])
def maps():
    put('mapped', b'x'); file = open('mapped', 'r+b'); enter(); get('d'); enter(); get('c')
    view = mmap.mmap(file.fileno(), 1); enter(); get('a')
join(child(execs), child(maps))
enter(); get('a'); enter(); get('b'); enter(); get('a'); join(child(lambda: put('forked', b'x')))
");
    assert_eq!(
        ["ran", "mapped", "forked"].map(|file| scene.sources_with(file, &BY_UNIT)),
        ["b", "ac", "a"]
    );
}

#[test]
fn the_header_and_its_example_work() {
    let (scene, project) = (Scene::default(), concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    let built = scene
        .shell(&format!("cc -Wall -Wextra -Werror '{project}/collector/markers/queue.c' -o queue"));
    assert!(built.status.success(), "{built:?}");
    scene.run(&["record", "--", "./queue", "a", "out-a", "b", "out-b"]);
    assert_eq!(
        [
            scene.sources_with("out-a", &BY_UNIT),
            scene.sources_with("out-b", &BY_UNIT),
            scene.sources("out-a")
        ],
        ["a", "b", "ab"]
    );
}

#[test]
fn hostile_markers_hide_nothing() {
    let script = "Q read s2; P leave; P leave; P load 9; P enter; P enter; P read s1; P store 1; P scatter 1000000;
        P enter; P load 1; P write f; P leave; P write out; Q write g";
    let played = History::play(script, &["--ring-size", "64MiB"]);
    assert_eq!(played.reduced.stats["lost"], 0);
    assert_eq!(
        ["out", "g"].map(|file| files(
            &played.reduced,
            Direction::Back,
            file,
            Granularity::Process
        )),
        ["s1", "Q s2"]
    );
    assert_eq!(files(&played.reduced, Direction::Back, "f", Granularity::Unit), "s1");
}

const NGINX: &str = "daemon off; user root; pid nginx.pid; events { worker_connections 1024; }
http { access_log access.log; sendfile on; client_body_temp_path body; proxy_temp_path body;
    fastcgi_temp_path body; uwsgi_temp_path body; scgi_temp_path body;
    server { listen 127.0.0.1:PORT; root www; dav_methods PUT; } }";

#[test]
fn an_upload_to_unmodified_nginx_leads_to_its_own_connection() {
    let scene = Scene::default();
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    fs::write(scene.path("nginx.conf"), NGINX.replace("PORT", &address.port().to_string()))
        .unwrap();
    scene.shell("mkdir www; cp a www/page");
    let nginx = ["/usr/sbin/nginx", "-p", &scene.path(""), "-c", "nginx.conf", "-e", "error.log"];
    let mut recorder = scene
        .backtrail(&[&["record", "--auto-units", "nginx", "--"][..], &nginx].concat())
        .spawn()
        .unwrap();
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());

    // 201 clients at once. Half of them upload, in pieces that interleave with all the others'.
    let mut clients = Vec::from_iter((0..201).map(|_| TcpStream::connect(address).unwrap()));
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
    clients.iter_mut().for_each(|client| drop(client.read_to_end(&mut Vec::new())));
    kill(Pid::from_raw(recorder.id() as i32), Signal::SIGTERM).unwrap();
    assert!(recorder.wait().unwrap().success());

    let peers = |answer: &Value| {
        let tcp =
            answer["nodes"].as_array().unwrap().iter().filter(|node| node["protocol"] == "tcp");
        Vec::from_iter(tcp.map(|node| node["remote"].as_str().unwrap().to_owned()))
    };
    for index in [0, 100, 200] {
        let answer = scene.json(&[&["back", &format!("www/upload{index}")][..], &BY_UNIT].concat());
        assert_eq!(peers(&answer), [clients[index].local_addr().unwrap().to_string()]);
        assert!(answer["nodes"].as_array().unwrap().iter().any(|node| node["guessed"] == true));
        assert!(answer["blind_spots"].to_string().contains("guessed"));
    }
    let by_process = scene.json(&["back", "www/upload200"]);
    assert!(peers(&by_process).len() > 200 && !by_process.to_string().contains("guessed"));
}

#[test]
fn a_guessed_unit_keeps_the_connections_that_it_opens() {
    let scene = Scene::default();
    scene.record_python(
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
for name in 'ab': join(child(lambda: socket.create_connection(front.getsockname()).send(get(name))))
join(child(proxy))
for name in 'ab': join(child(lambda: put('got-' + name, back.accept()[0].recv(9))))
",
    );
    assert_eq!(
        [
            scene.sources_with("got-a", &BY_UNIT),
            scene.sources_with("got-b", &BY_UNIT),
            scene.sources("got-a")
        ],
        ["a", "b", "ab"]
    );
}

#[test]
fn a_read_that_looks_like_a_repeat_reaches_a_newer_mapping() {
    let played = History::play("P enter; P read s1; P.2 share m; P read s1", &[]);
    assert_eq!(files(&played.reduced, Direction::Back, "m", Granularity::Unit), "s1");
}

#[test]
fn a_named_unit_is_followed_after_its_name_is_pooled() {
    let scene = Scene::default();
    scene.record_python(
        &[],
        "
def beep(pid, argument=0): libc.syscall(62, pid, argument)
for address in range(300): beep(-301, address)
beep(-100); beep(-102, 7); join(child(lambda: 0)); get('a')
beep(-100); beep(-400, 7); put('out', b'x')
beep(-100); get('b'); beep(-101); put('cut', b'x')
",
    );
    assert_eq!(scene.sources_with("out", &BY_UNIT), "a");
    assert!(scene.run(&["back", "cut", "--granularity", "unit"]).contains("between units"));
}
