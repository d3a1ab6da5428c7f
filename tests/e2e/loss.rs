//! When recording goes wrong, the log says so.

use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

use backtrail_tests::{Scene, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

/// Starts recording to `log`, in a process group of its own, and waits until `out` is in the log.
fn start(scene: &Scene, flags: &[&str], script: &str) -> (Child, Pid) {
    let args = [&["record", "-o", "log"], flags, &["--", "sh", "-ec", script]].concat();
    let recorder = scene.backtrail(&args).process_group(0).stdin(Stdio::piped()).spawn().unwrap();
    wait_until("the records reach the log", || {
        let dump = String::from_utf8(scene.shell("$B dump log").stdout).unwrap();
        dump.split_once(&format!("path=\"{}\"", scene.path("out"))).is_some()
            && dump.contains(" exit ")
    });
    let pid = Pid::from_raw(recorder.id() as i32);
    (recorder, pid)
}

#[test]
fn ctrl_c_leaves_a_whole_log() {
    for (to_group, signal, code) in [(true, Signal::SIGINT, 130), (false, Signal::SIGTERM, 143)] {
        let scene = Scene::default();
        let (mut recorder, pid) = start(&scene, &[], "cat a > out; exec sleep 100");
        kill(if to_group { Pid::from_raw(-pid.as_raw()) } else { pid }, signal).unwrap();
        assert_eq!(recorder.wait().unwrap().code(), Some(code));
        assert_eq!(scene.json(&["stats", "log"])["whole"], true);
        scene.run(&["import", "log"]);
        assert_eq!(scene.sources("out"), "a");
    }
}

#[test]
fn an_idle_cpu_is_flushed_and_a_killed_recorder_leaves_a_gap() {
    let scene = Scene::default();
    let (mut recorder, _) = start(&scene, &[], "cat a > out; read line");
    recorder.kill().unwrap();
    recorder.wait().unwrap();
    scene.run(&["import", "log"]);
    let answer = scene.json(&["back", "out"]);
    assert!(scene.names(&answer).contains("a"));
    assert!(answer["gaps"][0]["reason"].as_str().unwrap().contains("killed"));
}

#[test]
fn every_lost_record_is_counted_and_is_a_gap_only_where_it_matters() {
    let scene = Scene::default();
    let script = "cat a > out; read line; yes d | head -n 100000 > names; xargs chmod 600 < names; mkdir flooded; read line || :; cat b > late";
    let (mut recorder, pid) = start(&scene, &["--no-reduce", "--ring-size", "128KiB"], script);
    let before = backtrail_graph::Time::now().to_string();
    kill(pid, Signal::SIGSTOP).unwrap();
    std::io::Write::write_all(recorder.stdin.as_mut().unwrap(), b"\n").unwrap();
    wait_until("the flood is over", || scene.root.join("flooded").exists());
    kill(pid, Signal::SIGCONT).unwrap();
    wait_until("the loss is in the log", || {
        String::from_utf8_lossy(&scene.shell("$B dump log").stdout).contains(" loss ")
    });
    assert!(recorder.wait().unwrap().success());

    let stats = scene.json(&["stats", "log"]);
    let (kept, lost) = (stats["records"].as_u64().unwrap(), stats["lost"].as_u64().unwrap());
    assert!(lost > 50_000 && (100_000..102_000).contains(&(kept + lost)), "{stats}");
    scene.run(&["import", "log"]);
    assert_eq!(scene.json(&["back", "out", "--at", &before])["gaps"], json!([]));
    let gaps = scene.json(&["back", "late"])["gaps"].clone();
    assert_eq!(
        gaps.as_array().unwrap().iter().map(|gap| gap["lost"].as_u64().unwrap()).sum::<u64>(),
        lost
    );
    assert!(scene.run(&["forward", "a"]).contains("GAP on"));
}
