//! Tests the recording of a cgroup by `record` and by `serve --collect`, including the processes
//! that were in it before the recording began.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. So the
//! sources "ab" are the files `a` and `b`. In scripts, `$B` is the `backtrail` binary.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use backtrail_tests::{
    Cgroup, Fixture, KillOnDrop, Server, record_args, scenario_command, send_signal, terminate,
    wait_until,
};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

/// Returns a command that runs `script` in a cgroup. In the script, `$0` is the cgroup and `$@` has
/// any arguments that the caller adds.
fn command_in_cgroup(fixture: &Fixture, cgroup: &str, script: &str) -> Command {
    let mut command = fixture.command("sh");
    command.args(["-ec", &format!("echo 0 > \"$0/cgroup.procs\"; {script}"), cgroup]);
    command
}

fn has_process(answer: &Value, pid: u32) -> bool {
    answer["nodes"].as_array().unwrap().iter().any(|node| node["pid"] == pid)
}

/// Runs the scenario `scopes.older`, and imports its recording. The recorder starts once the
/// scenario's processes are ready, and stops once they have ended.
fn record_preexisting_processes(fixture: &Fixture, cgroup: &Cgroup) {
    let child_cgroup = cgroup.create_child("below");
    let command = scenario_command("scopes.older", &[&child_cgroup]);
    let mut preexisting =
        KillOnDrop(fixture.command(command[0]).args(&command[1..]).spawn().unwrap());
    wait_until("the scenario is ready", || fixture.exists("step-ready"));

    let mut command = fixture.backtrail(&[]);
    command.args(record_args(&["--cgroup", cgroup.path(), "-o", "log"]));
    command.stderr(File::create(fixture.path("stderr")).unwrap());
    let mut recorder = KillOnDrop(command.spawn().unwrap());
    wait_until("the recorder is ready", || {
        assert!(recorder.try_wait().unwrap().is_none(), "{}", fixture.read("stderr"));
        fixture.read("stderr").contains("recording")
    });
    fs::create_dir(fixture.path("step-recording")).unwrap();
    assert!(preexisting.wait().unwrap().success());
    assert!(terminate(&mut recorder), "{}", fixture.read("stderr"));
    fixture.run(&["import", "log"]);
}

#[test]
fn a_cgroup_is_recorded_with_its_preexisting_processes() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    record_preexisting_processes(&fixture, &cgroup);

    let holder = fixture.announced_process("holder");
    // The field `older` marks a process that began before the recording.
    assert_eq!(json!([holder["older"], holder["argv"][3]]), json!([true, "scopes.older"]));
    let is_held = |entry: &Value| {
        entry["event"] == "had-open" && entry["detail"].to_string().contains(&fixture.path("held"))
    };
    assert!(holder["timeline"].as_array().unwrap().iter().any(is_held), "{holder}");
    assert!(has_process(&fixture.json(&["back", "held"]), fixture.announced_number("parent")));

    for (file, token) in [
        ("held", "a"),
        ("through-memory", "b"),
        ("through-blocked-read", "c"),
        ("after-the-move", "b"),
    ] {
        let answer = fixture.json(&["back", file]);
        assert_eq!([fixture.read(file), fixture.sources_in(&answer)], [token; 2], "{file}");
        let gaps = answer["gaps"].as_array().unwrap();
        let is_the_stop = |gap: &Value| gap["reason"].to_string().contains("stopped");
        assert!(!gaps.is_empty() && gaps.iter().all(is_the_stop), "{gaps:?}");
    }
    // This token was read before the recording, so the trace ends at its writer.
    assert_eq!(fixture.read("through-blocked-write"), "d");
    assert!(has_process(
        &fixture.json(&["back", "through-blocked-write"]),
        fixture.announced_number("writer")
    ));

    assert!(
        fixture.file_names_in(&fixture.json(&["back", "through-blocked-copy"])).contains("large")
    );
    assert!(holder["sha256"].is_string(), "{holder}");

    for file in ["before-the-move", "by-an-outsider"] {
        assert_eq!(fixture.read(file), "a");
        assert!(fixture.search(&format!("file:{file}")).is_empty(), "{file}");
    }
}

#[test]
fn a_command_is_recorded_beside_the_cgroup() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let script = "until [ -e go ]; do sleep 0.05; done; cat a > half; mkdir done";
    let _member = KillOnDrop(command_in_cgroup(&fixture, cgroup.path(), script).spawn().unwrap());
    let script = "touch go; until [ -e done ]; do sleep 0.05; done; cat half b > out";
    fixture.record_shell(&["--cgroup", cgroup.path()], script);
    assert_eq!(fixture.sources_in(&fixture.json(&["back", "out"])), "ab");
}

/// Starts `serve --collect` inside the cgroup that it records.
fn start_collecting_server<'a>(fixture: &'a Fixture, cgroup: &Cgroup) -> Server<'a> {
    let script = r#"exec "$B" serve --collect --cgroup "$0" "$@""#;
    Server::from_command(fixture, command_in_cgroup(fixture, cgroup.path(), script))
}

/// Waits until the server traces `file` back to these source files, and returns that answer.
fn wait_for_sources(fixture: &Fixture, server: &Server, file: &str, sources: &str) -> Value {
    let route = format!("trace/back?target=file:{}", fixture.path(file));
    let mut answer = Value::Null;
    wait_until(&format!("{file} comes from {sources}"), || {
        answer = server.get(&route, &[]).body;
        answer["nodes"].is_array() && fixture.sources_in(&answer) == sources
    });
    answer
}

#[test]
fn a_collecting_server_answers_live_and_recovers_from_a_kill() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let run = |script| {
        assert!(command_in_cgroup(&fixture, cgroup.path(), script).status().unwrap().success())
    };
    fs::copy("/bin/cat", fixture.path("backtrail")).unwrap();
    let server = start_collecting_server(&fixture, &cgroup);

    // Neither the name nor the file of the server's program hides another process.
    run("$B --version > out; ./backtrail a >> out");
    let answer = wait_for_sources(&fixture, &server, "out", "a");
    let mut nodes = answer["nodes"].as_array().unwrap().iter();
    assert!(nodes.any(|node| node["argv"][1] == "--version"));
    assert_eq!(answer["gaps"], json!([]));
    assert_eq!(fixture.traced_sources("out"), "a");
    assert!(fixture.search(&format!("proc:{}", server.pid())).is_empty());

    let log = fs::read_dir(fixture.path("store/logs")).unwrap().next().unwrap().unwrap();
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    run("cat b > late; cat c > last");
    let is_logged = r#"for log in store/logs/*; do $B dump "$log" || :; done | grep -q '/last"'"#;
    wait_until("the log has both copies", || fixture.shell(is_logged).status.success());
    drop(server);
    let server = start_collecting_server(&fixture, &cgroup);
    assert_ne!(wait_for_sources(&fixture, &server, "late", "b")["gaps"], json!([]));
    run("cat late d > again");
    wait_for_sources(&fixture, &server, "again", "bd");

    // The first server's log gives the same flows as if it had been imported in one go.
    let edge_count = |data_dir| {
        fixture.json(&["forward", "a", "--data", data_dir])["edges"].as_array().unwrap().len()
    };
    fixture.run(&["import", log.path().to_str().unwrap(), "--data", "fresh"]);
    assert_eq!(edge_count("store"), edge_count("fresh"));
}

#[test]
fn a_server_follows_a_preexisting_process_and_a_cgroup_that_is_made_again() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let service = cgroup.create_child("service");
    // This process never calls exec, so the server knows of it only from the initial snapshot.
    let script = "mkdir ready; until [ -e go ]; do :; done; read -r x < a || :; echo $x > first";
    let mut preexisting =
        KillOnDrop(command_in_cgroup(&fixture, &service, script).spawn().unwrap());
    wait_until("the preexisting process runs", || fixture.exists("ready"));
    let command = fixture.backtrail(&["serve", "--collect", "--cgroup", &service]);
    let server = Server::from_command(&fixture, command);
    fs::create_dir(fixture.path("go")).unwrap();
    assert!(preexisting.wait().unwrap().success());
    wait_for_sources(&fixture, &server, "first", "a");

    // The server must outlast a hangup, and a cgroup that is recreated as in a service's restart.
    send_signal(server.pid(), Signal::SIGHUP);
    fs::remove_dir(&service).unwrap();
    fs::create_dir(&service).unwrap();
    assert!(
        command_in_cgroup(&fixture, &service, "cat first b > second").status().unwrap().success()
    );
    assert_eq!(wait_for_sources(&fixture, &server, "second", "ab")["gaps"], json!([]));
}
