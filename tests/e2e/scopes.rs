//! Recording a cgroup, with the processes that are already in it.

use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use backtrail_tests::{Cgroup, Scene, Server, record_args, scenario, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

/// Killed when dropped, so that a failing test leaves nothing running.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `script`, with any arguments that are added, in the cgroup.
fn inside(scene: &Scene, cgroup: &str, script: &str) -> Command {
    let mut command = scene.command("sh");
    command.args(["-ec", &format!("echo 0 > \"$0/cgroup.procs\"; {script}"), cgroup]);
    command
}

fn has_process(answer: &Value, pid: u32) -> bool {
    answer["nodes"].as_array().unwrap().iter().any(|node| node["pid"] == pid)
}

/// Starts the recorder once the scenario is ready, and stops it once the scenario has ended.
fn record_older_processes(scene: &Scene, cgroup: &Cgroup) {
    let below = cgroup.below("below");
    let command = scenario("scopes.older", &[&below]);
    let mut older = Running(scene.command(command[0]).args(&command[1..]).spawn().unwrap());
    wait_until("the scenario is ready", || scene.root.join("step-ready").exists());

    let mut command = scene.backtrail(&[]);
    command.args(record_args(&["--cgroup", cgroup.path(), "-o", "log"]));
    command.stderr(File::create(scene.path("stderr")).unwrap());
    let mut recorder = Running(command.spawn().unwrap());
    wait_until("the recorder is ready", || {
        assert!(recorder.0.try_wait().unwrap().is_none(), "{}", scene.read("stderr"));
        scene.read("stderr").contains("recording")
    });
    fs::create_dir(scene.path("step-recording")).unwrap();
    assert!(older.0.wait().unwrap().success());
    kill(Pid::from_raw(recorder.0.id() as i32), Signal::SIGTERM).unwrap();
    assert!(recorder.0.wait().unwrap().success(), "{}", scene.read("stderr"));
    scene.run(&["import", "log"]);
}

#[test]
fn a_cgroup_is_recorded_with_its_older_processes() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    record_older_processes(&scene, &cgroup);

    let holder = scene.process("holder");
    assert_eq!(json!([holder["older"], holder["argv"][3]]), json!([true, "scopes.older"]));
    let is_held = |entry: &Value| {
        entry["event"] == "had-open" && entry["detail"].to_string().contains(&scene.path("held"))
    };
    assert!(holder["timeline"].as_array().unwrap().iter().any(is_held), "{holder}");
    assert!(has_process(&scene.json(&["back", "held"]), scene.announced("parent")));

    for (file, token) in [
        ("held", "a"),
        ("through-memory", "b"),
        ("through-blocked-read", "c"),
        ("after-the-move", "b"),
    ] {
        let answer = scene.json(&["back", file]);
        assert_eq!([scene.read(file), scene.sources_in(&answer)], [token; 2], "{file}");
        let gaps = answer["gaps"].as_array().unwrap();
        let is_the_stop = |gap: &Value| gap["reason"].to_string().contains("stopped");
        assert!(!gaps.is_empty() && gaps.iter().all(is_the_stop), "{gaps:?}");
    }
    // This token was read before the recording, so the trace ends at its writer.
    assert_eq!(scene.read("through-blocked-write"), "d");
    assert!(has_process(
        &scene.json(&["back", "through-blocked-write"]),
        scene.announced("writer")
    ));

    assert!(scene.names(&scene.json(&["back", "through-blocked-copy"])).contains("large"));
    assert!(holder["sha256"].is_string(), "{holder}");

    for file in ["before-the-move", "by-an-outsider"] {
        assert_eq!(scene.read(file), "a");
        assert!(scene.search(&format!("file:{file}")).is_empty(), "{file}");
    }
}

#[test]
fn a_command_is_recorded_beside_the_cgroup() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let script = "until [ -e go ]; do sleep 0.05; done; cat a > half; mkdir done";
    let _member = Running(inside(&scene, cgroup.path(), script).spawn().unwrap());
    let script = "touch go; until [ -e done ]; do sleep 0.05; done; cat half b > out";
    scene.record_shell(&["--cgroup", cgroup.path()], script);
    assert_eq!(scene.sources_in(&scene.json(&["back", "out"])), "ab");
}

/// The server is itself in the cgroup that it records.
fn collect<'a>(scene: &'a Scene, cgroup: &Cgroup) -> Server<'a> {
    let script = r#"exec "$B" serve --collect --cgroup "$0" "$@""#;
    Server::from_command(scene, inside(scene, cgroup.path(), script))
}

/// Returns the answer to `back` once it shows these sources.
fn await_sources(scene: &Scene, server: &Server, file: &str, sources: &str) -> Value {
    let (route, mut answer) = (format!("trace/back?target=file:{}", scene.path(file)), Value::Null);
    wait_until(&format!("{file} comes from {sources}"), || {
        answer = server.get(&route, &[]).1;
        answer["nodes"].is_array() && scene.sources_in(&answer) == sources
    });
    answer
}

#[test]
fn a_collecting_server_answers_live_and_recovers_from_a_kill() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let run = |script| assert!(inside(&scene, cgroup.path(), script).status().unwrap().success());
    fs::copy("/bin/cat", scene.path("backtrail")).unwrap();
    let server = collect(&scene, &cgroup);

    // Neither the name nor the file of the server's program hides another process.
    run("$B --version > out; ./backtrail a >> out");
    let answer = await_sources(&scene, &server, "out", "a");
    let mut nodes = answer["nodes"].as_array().unwrap().iter();
    assert!(nodes.any(|node| node["argv"][1] == "--version"));
    assert_eq!(answer["gaps"], json!([]));
    assert_eq!(scene.sources("out"), "a");
    assert!(scene.search(&format!("proc:{}", server.pid())).is_empty());

    let log = fs::read_dir(scene.path("store/logs")).unwrap().next().unwrap().unwrap();
    assert_eq!(log.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    run("cat b > late; cat c > last");
    let is_logged = r#"for log in store/logs/*; do $B dump "$log" || :; done | grep -q '/last"'"#;
    wait_until("the log has both copies", || scene.shell(is_logged).status.success());
    drop(server);
    let server = collect(&scene, &cgroup);
    assert_ne!(await_sources(&scene, &server, "late", "b")["gaps"], json!([]));
    run("cat late d > again");
    await_sources(&scene, &server, "again", "bd");

    // The first server's log gives the same flows as if it had been imported in one go.
    let reads =
        |data| scene.json(&["forward", "a", "--data", data])["edges"].as_array().unwrap().len();
    scene.run(&["import", log.path().to_str().unwrap(), "--data", "fresh"]);
    assert_eq!(reads("store"), reads("fresh"));
}

#[test]
fn a_server_follows_an_older_process_and_a_cgroup_that_is_made_again() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let service = cgroup.below("service");
    // It runs no program, so only the snapshot tells the server that there is work.
    let script = "mkdir ready; until [ -e go ]; do :; done; read -r x < a || :; echo $x > first";
    let mut older = Running(inside(&scene, &service, script).spawn().unwrap());
    wait_until("the older process runs", || scene.root.join("ready").exists());
    let command = scene.backtrail(&["serve", "--collect", "--cgroup", &service]);
    let server = Server::from_command(&scene, command);
    fs::create_dir(scene.path("go")).unwrap();
    assert!(older.0.wait().unwrap().success());
    await_sources(&scene, &server, "first", "a");

    kill(Pid::from_raw(server.pid() as i32), Signal::SIGHUP).unwrap();
    fs::remove_dir(&service).unwrap();
    fs::create_dir(&service).unwrap();
    assert!(inside(&scene, &service, "cat first b > second").status().unwrap().success());
    assert_eq!(await_sources(&scene, &server, "second", "ab")["gaps"], json!([]));
}
