//! Tests that a process that floods the recorder with events harms only its own records, under both
//! overload policies: `shed` drops the flooder's records, and `throttle` pauses it. The flooder is
//! `cases/flood.c`, which also makes its own copies of `b`. An innocent process copies `a`.
//!
//! `a` and `b` are files that every `Fixture` starts with. `./flood MODE x` names its copies
//! `x-own0`, `x-own1` and so on, and runs until `stop` exists. The *ring buffer* carries records
//! from the kernel to the recorder.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use backtrail_tests::{Fixture, KillOnDrop, Server, send_signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

fn fixture_with_flooder() -> Fixture {
    let fixture = Fixture::default();
    fixture.compile("flood.c", "flood", "-O2");
    fixture
}

/// Returns flags with which a flood soon fills the ring buffer.
fn overload_flags(policy: &str) -> [&str; 5] {
    ["--no-reduce", "--ring-size", "256KiB", "--on-overload", policy]
}

/// The number of files that were made, and of those among them that a trace reaches.
#[derive(Debug, PartialEq)]
struct Copies {
    traced: usize,
    made: usize,
}

/// Counts the files whose names contain `part`, and traces forward from `source` to them.
fn count_copies(fixture: &Fixture, source: &str, part: &str) -> Copies {
    let reached = fixture.file_names_in(&fixture.json(&["forward", source]));
    let made = fs::read_dir(&fixture.root).unwrap().map(|entry| entry.unwrap().file_name());
    Copies {
        traced: reached.iter().filter(|name| name.contains(part)).count(),
        made: made.filter(|name| name.to_str().unwrap().contains(part)).count(),
    }
}

#[test]
fn copies_beside_two_floods_stay_traceable() {
    for policy in ["shed", "throttle"] {
        for mode in ["data", "names", "forks"] {
            let fixture = fixture_with_flooder();
            let copies = "for n in $(seq 120); do cp a copy$n; done";
            let script = format!(
                "./flood {mode} x & ./flood {mode} y & until [ -e x-own1 -a -e y-own1 ]; do sleep 0.01; done; {copies}; mkdir stop; wait"
            );
            fixture.record_shell(&[&overload_flags(policy)[..], &["-o", "log"]].concat(), &script);
            fixture.run(&["import", "log"]);
            let stats = fixture.json(&["stats", "log"]);
            let flooder_copies = count_copies(&fixture, "b", "-own");
            eprintln!(
                "{policy}, {mode}: {} records, {} lost; the flooders' own copies: {flooder_copies:?}",
                stats["records"], stats["lost"]
            );
            assert_eq!(
                count_copies(&fixture, "a", "copy"),
                Copies { traced: 120, made: 120 },
                "{policy}, {mode}"
            );
            assert!(
                policy == "shed"
                    || (stats["lost"] == 0 && flooder_copies.traced == flooder_copies.made),
                "{mode}: {stats}"
            );
        }
    }
}

/// A recorder that has been stopped with SIGSTOP, so that its ring buffer fills. Its command
/// floods, and then makes five copies of `a`. Before each of the two, it waits for a line on its
/// standard input.
struct StalledRecorder {
    recorder: KillOnDrop,
}

impl StalledRecorder {
    /// Starts the recorder, stops it, and lets the shell command `flood` begin.
    fn start(fixture: &Fixture, policy: &str, flood: &str) -> Self {
        let script = format!(
            "mkdir started; read line; {flood} & echo $! > flooder; read line; for n in 1 2 3 4 5; do cp a copy$n; done; mkdir copied; wait; mkdir over"
        );
        let args =
            [&["record", "-o", "log"], &overload_flags(policy)[..], &["--", "sh", "-ec", &script]]
                .concat();
        let recorder = fixture.backtrail(&args).stdin(Stdio::piped()).spawn().unwrap();
        let mut stalled = Self { recorder: KillOnDrop(recorder) };
        wait_until("the command runs", || fixture.exists("started"));
        send_signal(stalled.recorder.id(), Signal::SIGSTOP);
        stalled.start_next_step();
        stalled
    }

    fn start_next_step(&mut self) {
        self.recorder.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Has the five copies made, and then tells the flooders to stop.
    fn make_copies(&mut self, fixture: &Fixture) {
        self.start_next_step();
        wait_until("the copies are made", || fixture.exists("copied"));
        fs::create_dir(fixture.path("stop")).unwrap();
    }

    /// Resumes the recorder, asserts that all five copies can be traced, and returns the log's
    /// statistics.
    fn finish(mut self, fixture: &Fixture) -> Value {
        send_signal(self.recorder.id(), Signal::SIGCONT);
        assert!(self.recorder.wait().unwrap().success());
        fixture.run(&["import", "log"]);
        assert_eq!(count_copies(fixture, "a", "copy"), Copies { traced: 5, made: 5 });
        fixture.json(&["stats", "log"])
    }
}

/// Waits until the flooder `x` has made more events than the ring buffer holds.
fn wait_for_flood(fixture: &Fixture) {
    wait_until("the flooder has flooded", || fixture.exists("x-own10"));
}

fn is_paused(fixture: &Fixture) -> bool {
    fs::read_to_string(format!("/proc/{}/status", fixture.read("flooder").trim()))
        .is_ok_and(|status| status.contains("State:\tT"))
}

#[test]
fn a_flooders_flows_become_intervals_before_any_is_dropped() {
    let fixture = fixture_with_flooder();
    let mut stalled = StalledRecorder::start(&fixture, "shed", "./flood data x");
    wait_for_flood(&fixture);
    stalled.make_copies(&fixture);
    let stats = stalled.finish(&fixture);
    let flooder_copies = count_copies(&fixture, "b", "-own");
    assert!(
        stats["lost"] == 0
            && stats["suppressed"]["busy"].as_u64() > Some(10_000)
            && flooder_copies.traced == flooder_copies.made,
        "{stats}"
    );
}

#[test]
fn only_the_flooding_subtree_is_shed_however_it_forks_and_that_is_an_alert() {
    for flood in [
        "./flood names x",
        "./flood forks x",
        "(for n in 1 2 3 4 5 6 7 x; do ./flood names $n & done; wait)",
        // Seven short floods make the parent of the copies a flooder itself. They run one after
        // another, so that how full the ring gets is not up to the scheduler.
        "for n in 1 2 3 4 5 6 7; do ./flood; done; ./flood names x",
    ] {
        let fixture = fixture_with_flooder();
        let mut stalled = StalledRecorder::start(&fixture, "shed", flood);
        wait_for_flood(&fixture);
        stalled.make_copies(&fixture);
        let lost = stalled.finish(&fixture)["lost"].as_u64().unwrap();
        let gaps = fixture.json(&["status"])["gaps"].take();
        let gaps = gaps.as_array().unwrap();
        let name = fixture.path("flood");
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

        let unknown = fixture.shell_stderr("$B back never-made");
        assert!(unknown.contains("may be in a gap"), "{unknown}");

        let server = Server::start(&fixture);
        wait_until("the alert has its story", || {
            let alerts = server.get("alerts", &[]).body["alerts"].take();
            alerts.as_array().unwrap().iter().any(|stored| {
                stored["alert"]["exe"] == *name && stored["matches"][0]["id"].is_string()
            })
        });
    }
}

#[test]
fn a_paused_flooder_loses_nothing_and_outlives_the_recorder() {
    for is_killed in [false, true] {
        let fixture = fixture_with_flooder();
        let mut stalled = StalledRecorder::start(&fixture, "throttle", "./flood names x");
        wait_until("the flooder is paused", || is_paused(&fixture));
        stalled.make_copies(&fixture);
        assert!(is_paused(&fixture));
        if is_killed {
            drop(stalled);
            wait_until("the flooder has resumed", || fixture.exists("over"));
        } else {
            assert_eq!(stalled.finish(&fixture)["lost"], 0);
            assert!(fixture.run(&["dump", "log"]).contains("paused=true"));
        }
    }
}

#[test]
fn the_first_process_of_a_namespace_is_shed_and_never_paused() {
    let fixture = fixture_with_flooder();
    let mut stalled =
        StalledRecorder::start(&fixture, "throttle", "unshare --pid --fork ./flood names x");
    wait_for_flood(&fixture);
    stalled.make_copies(&fixture);
    assert!(stalled.finish(&fixture)["lost"].as_u64() > Some(10_000));
}

/// An event whose class weighs 100 is *critical*: it flushes its CPU's buffer at once.
#[test]
fn weights_say_which_events_leave_the_kernel_at_once() {
    let fixture = Fixture::default();
    let script = "child_pid = spawn(lambda: time.sleep(100)); os.kill(child_pid, 9); os.waitpid(child_pid, 0); os.seteuid(1)
for port in 1, 2, 3: socket.socket().bind(('127.0.0.1', 0))";
    let critical_events = |weights| {
        fixture.record_python(&["--force", "-o", "log", "--weights", weights], script);
        fixture.json(&["stats", "log"])["critical_window"]["events"].as_u64().unwrap()
    };
    assert!(critical_events("data=0") >= 3);
    assert_eq!(critical_events("signal=99"), 2, "the exec and the change of user");
    assert_eq!(
        critical_events("signal=0,network=100,exec=0"),
        4,
        "the change of user and three binds"
    );
}
