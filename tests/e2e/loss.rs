//! Tests that a log says what it lacks when its recorder is interrupted, killed or too slow.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. In
//! scripts, `$B` is the `backtrail` binary. A script's `read line` waits until the test writes to
//! its standard input, or closes it.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use backtrail_tests::{Fixture, send_signal, wait_until};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;

/// Starts recording a script to `log`, in a process group of its own. Waits until the log has the
/// file `out` and the exit of a process.
fn start_recorder(fixture: &Fixture, flags: &[&str], script: &str) -> Child {
    let args = [&["record", "-o", "log"], flags, &["--", "sh", "-ec", script]].concat();
    let recorder = fixture.backtrail(&args).process_group(0).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the records reach the log", || {
        let dump = String::from_utf8(fixture.shell("$B dump log").stdout).unwrap();
        dump.contains(&format!("path=\"{}\"", fixture.path("out"))) && dump.contains(" exit ")
    });
    recorder
}

#[test]
fn ctrl_c_leaves_a_whole_log() {
    // The exit code is 128 plus the signal's number.
    for (to_group, signal, code) in [(true, Signal::SIGINT, 130), (false, Signal::SIGTERM, 143)] {
        let fixture = Fixture::default();
        let mut recorder = start_recorder(&fixture, &[], "cat a > out; exec sleep 100");
        let pid = Pid::from_raw(recorder.id().cast_signed());
        if to_group {
            killpg(pid, signal).unwrap();
        } else {
            kill(pid, signal).unwrap();
        }
        assert_eq!(recorder.wait().unwrap().code(), Some(code));
        assert_eq!(fixture.json(&["stats", "log"])["whole"], true);
        fixture.run(&["import", "log"]);
        assert_eq!(fixture.traced_sources("out"), "a");
    }
}

#[test]
fn an_idle_cpu_is_flushed_and_a_killed_recorder_leaves_a_gap() {
    let fixture = Fixture::default();
    let mut recorder = start_recorder(&fixture, &[], "cat a > out; read line");
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    fixture.run(&["import", "log"]);
    let answer = fixture.json(&["back", "out"]);
    assert!(fixture.file_names_in(&answer).contains("a"));
    assert!(answer["gaps"][0]["reason"].as_str().unwrap().contains("killed"));
}

/// The recorder is stopped while its command makes 100,000 `chmod` calls, which overflow the small
/// ring buffer. `out` is written before that, and `late` after it.
#[test]
fn every_lost_record_is_counted_and_is_a_gap_only_where_it_matters() {
    let fixture = Fixture::default();
    let script = "cat a > out; read line; yes d | head -n 100000 > names; xargs chmod 600 < names; mkdir flooded; read line || :; cat b > late";
    let mut recorder = start_recorder(&fixture, &["--no-reduce", "--ring-size", "128KiB"], script);
    let before_flood = backtrail_graph::Time::now().to_string();
    send_signal(recorder.id(), Signal::SIGSTOP);
    recorder.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    wait_until("the flood is over", || fixture.exists("flooded"));
    send_signal(recorder.id(), Signal::SIGCONT);
    wait_until("the loss is in the log", || {
        String::from_utf8_lossy(&fixture.shell("$B dump log").stdout).contains(" loss ")
    });
    assert!(recorder.wait().unwrap().success());

    let stats = fixture.json(&["stats", "log"]);
    let recorded = stats["records"].as_u64().unwrap();
    let lost = stats["lost"].as_u64().unwrap();
    assert!(lost > 50_000 && (100_000..102_000).contains(&(recorded + lost)), "{stats}");
    fixture.run(&["import", "log"]);
    assert_eq!(fixture.json(&["back", "out", "--at", &before_flood])["gaps"], json!([]));
    let gaps = fixture.json(&["back", "late"])["gaps"].clone();
    assert_eq!(
        gaps.as_array().unwrap().iter().map(|gap| gap["lost"].as_u64().unwrap()).sum::<u64>(),
        lost
    );
    assert!(fixture.run(&["forward", "a"]).contains("GAP on"));
}
