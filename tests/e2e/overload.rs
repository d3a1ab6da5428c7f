//! A flood costs only its producer.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};

use backtrail_tests::{Scene, Server, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

fn scene() -> Scene {
    let scene = Scene::default();
    scene.compile("flood.c", "flood", "-O2");
    scene
}

fn flags(policy: &str) -> [&str; 5] {
    ["--no-reduce", "--ring-size", "256KiB", "--on-overload", policy]
}

/// How many of the files whose names have `part` the source has reached, and how many there are.
fn traced(scene: &Scene, source: &str, part: &str) -> (usize, usize) {
    let reached = scene.names(&scene.json(&["forward", source]));
    let made = fs::read_dir(&scene.root).unwrap().map(|entry| entry.unwrap().file_name());
    (
        reached.iter().filter(|name| name.contains(part)).count(),
        made.filter(|name| name.to_str().unwrap().contains(part)).count(),
    )
}

#[test]
fn copies_beside_two_floods_stay_traceable() {
    for policy in ["shed", "throttle"] {
        for how in ["data", "names", "forks"] {
            let (scene, copies) = (scene(), "for n in $(seq 120); do cp a copy$n; done");
            let script = format!(
                "./flood {how} x & ./flood {how} y & until [ -e x-own1 -a -e y-own1 ]; do sleep 0.01; done; {copies}; mkdir stop; wait"
            );
            scene.record_shell(&[&flags(policy)[..], &["-o", "log"]].concat(), &script);
            scene.run(&["import", "log"]);
            let (stats, own) = (scene.json(&["stats", "log"]), traced(&scene, "b", "-own"));
            eprintln!(
                "{policy}, {how}: {} records, {} lost; the flooders' own copies: {own:?}",
                stats["records"], stats["lost"]
            );
            assert_eq!(traced(&scene, "a", "copy"), (120, 120), "{policy}, {how}");
            assert!(policy == "shed" || (stats["lost"] == 0 && own.0 == own.1), "{how}: {stats}");
        }
    }
}

/// A recorder that takes nothing from its ring while `flood` runs, and then five copies are made.
struct Stalled {
    recorder: Child,
    pid: Pid,
}

impl Stalled {
    fn start(scene: &Scene, policy: &str, flood: &str) -> Self {
        let script = format!(
            "mkdir started; read line; {flood} & echo $! > flooder; read line; for n in 1 2 3 4 5; do cp a copy$n; done; mkdir copied; wait; mkdir over"
        );
        let args =
            [&["record", "-o", "log"], &flags(policy)[..], &["--", "sh", "-ec", &script]].concat();
        let recorder = scene.backtrail(&args).stdin(Stdio::piped()).spawn().unwrap();
        let mut stalled = Self { pid: Pid::from_raw(recorder.id().cast_signed()), recorder };
        wait_until("the command runs", || scene.root.join("started").exists());
        kill(stalled.pid, Signal::SIGSTOP).unwrap();
        stalled.go_on();
        stalled
    }

    fn go_on(&mut self) {
        self.recorder.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    fn copy(&mut self, scene: &Scene) {
        self.go_on();
        wait_until("the copies are made", || scene.root.join("copied").exists());
        fs::create_dir(scene.path("stop")).unwrap();
    }

    fn finish(mut self, scene: &Scene) -> Value {
        kill(self.pid, Signal::SIGCONT).unwrap();
        assert!(self.recorder.wait().unwrap().success());
        scene.run(&["import", "log"]);
        assert_eq!(traced(scene, "a", "copy"), (5, 5));
        scene.json(&["stats", "log"])
    }
}

impl Drop for Stalled {
    fn drop(&mut self) {
        let _ = (self.recorder.kill(), self.recorder.wait());
    }
}

fn wait_for_flood(scene: &Scene) {
    wait_until("it has flooded", || scene.root.join("x-own10").exists());
}

fn is_paused(scene: &Scene) -> bool {
    fs::read_to_string(format!("/proc/{}/status", scene.read("flooder").trim()))
        .is_ok_and(|status| status.contains("State:\tT"))
}

#[test]
fn a_flooders_flows_become_intervals_before_any_is_dropped() {
    let scene = scene();
    let mut stalled = Stalled::start(&scene, "shed", "./flood data x");
    wait_for_flood(&scene);
    stalled.copy(&scene);
    let (stats, own) = (stalled.finish(&scene), traced(&scene, "b", "-own"));
    assert!(
        stats["lost"] == 0 && stats["suppressed"]["busy"].as_u64() > Some(10_000) && own.0 == own.1,
        "{stats}"
    );
}

#[test]
fn only_the_flooding_subtree_is_shed_however_it_forks_and_that_is_an_alert() {
    for flood in [
        "./flood names x",
        "./flood forks x",
        "(for n in 1 2 3 4 5 6 7 x; do ./flood names $n & done; wait)",
        // These make the copies' parent a flooder. They take turns, so that how full the ring gets is not up to the scheduler.
        "for n in 1 2 3 4 5 6 7; do ./flood; done; ./flood names x",
    ] {
        let scene = scene();
        let mut stalled = Stalled::start(&scene, "shed", flood);
        wait_for_flood(&scene);
        stalled.copy(&scene);
        let lost = stalled.finish(&scene)["lost"].as_u64().unwrap();
        let gaps = scene.json(&["status"])["gaps"].take();
        let (gaps, name) = (gaps.as_array().unwrap(), scene.path("flood"));
        assert!(
            lost > 10_000
                && gaps.iter().map(|gap| gap["lost"].as_u64().unwrap()).sum::<u64>() == lost
        );
        assert!(
            gaps.iter().all(|gap| ["flooded", &name]
                .iter()
                .all(|part| gap["reason"].as_str().unwrap().contains(part))),
            "{flood}: {gaps:?}"
        );

        let unknown = String::from_utf8(scene.shell("$B back never-made").stderr).unwrap();
        assert!(unknown.contains("may be in a gap"), "{unknown}");

        let server = Server::start(&scene);
        wait_until("the alert has its story", || {
            let alerts = server.get("alerts", &[]).1["alerts"].take();
            alerts
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["alert"]["exe"] == *name && it["matches"][0]["id"].is_string())
        });
    }
}

#[test]
fn a_paused_flooder_loses_nothing_and_outlives_the_recorder() {
    for is_killed in [false, true] {
        let scene = scene();
        let mut stalled = Stalled::start(&scene, "throttle", "./flood names x");
        wait_until("it is paused", || is_paused(&scene));
        stalled.copy(&scene);
        assert!(is_paused(&scene));
        if is_killed {
            drop(stalled);
            wait_until("it has gone on", || scene.root.join("over").exists());
        } else {
            assert_eq!(stalled.finish(&scene)["lost"], 0);
            assert!(scene.run(&["dump", "log"]).contains("paused=true"));
        }
    }
}

#[test]
fn the_first_process_of_a_namespace_is_shed_and_never_paused() {
    let scene = scene();
    let mut stalled = Stalled::start(&scene, "throttle", "unshare --pid --fork ./flood names x");
    wait_for_flood(&scene);
    stalled.copy(&scene);
    assert!(stalled.finish(&scene)["lost"].as_u64() > Some(10_000));
}

#[test]
fn weights_say_which_events_leave_the_kernel_at_once() {
    let scene = Scene::default();
    let script = "child_pid = child(lambda: time.sleep(100)); os.kill(child_pid, 9); os.waitpid(child_pid, 0); os.seteuid(1)
for port in 1, 2, 3: socket.socket().bind(('127.0.0.1', 0))";
    let critical = |weights| {
        scene.record_python(&["--force", "-o", "log", "--weights", weights], script);
        scene.json(&["stats", "log"])["critical_window"]["events"].as_u64().unwrap()
    };
    assert!(critical("data=0") >= 3);
    assert_eq!(critical("signal=99"), 2, "the exec and the change of user");
    assert_eq!(critical("signal=0,network=100,exec=0"), 4, "the change of user and three binds");
}
