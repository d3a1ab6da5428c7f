//! Tests what is recorded about processes, how data flows through fork, exec and threads, and which
//! processes `record -- COMMAND` covers.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name.
//! `traced_sources` returns those that a file came from. In scripts, `$B` is the `backtrail`
//! binary. Python scripts get `spawn`, `read_file` and their other helpers from `src/fixture.rs`.
//! An *image* is a process between two execs.

use std::fs;

use backtrail_tests::{Fixture, wait_until};
use serde_json::json;

#[test]
fn an_image_has_its_arguments_directory_user_and_status() {
    let fixture = Fixture::default();
    let long = "y".repeat(30_000);
    let script =
        format!("cd /usr; setpriv --reuid=65534 /usr/bin/expr '' 'x y' {long} 2>/dev/null || true");
    fixture.record_shell(&[], &script);
    let node = &fixture.json(&["search", "exe:expr"])["nodes"][0];
    assert_eq!(node["argv"], json!(["/usr/bin/expr", "", "x y", long]));
    assert_eq!(
        (&node["cwd"], &node["user"], &node["exit_code"]),
        (&json!("/usr"), &json!("nobody"), &json!(2))
    );
    let by_pid = fixture.json(&["back", &node["pid"].to_string()]);
    assert_eq!(by_pid["roots"][0], node["id"]);
    // The dynamic loader is either in the trace, or named as a blind spot.
    let is_blind_spot = by_pid["blind_spots"].to_string().contains("dynamic loader");
    assert_ne!(by_pid["nodes"].to_string().contains("ld-linux"), is_blind_spot);
    assert!(fixture.run(&["forward", "user:nobody"]).contains("expr"));
}

#[test]
fn arguments_past_the_limit_are_cut_and_marked() {
    let fixture = Fixture::default();
    fixture.run(&["record", "--", "/usr/bin/true", &"y".repeat(100_000)]);
    assert_eq!(fixture.json(&["search", "exe:true"])["nodes"][0]["argv_cut"], true);
}

#[test]
fn a_script_flows_into_its_interpreter_even_unread() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "(echo '#!/usr/bin/touch out'; cat a) > job; chmod +x job; ./job");
    assert_eq!(fixture.traced_sources("out"), "a");
    let node = &fixture.json(&["search", "exe:./job"])["nodes"][0];
    assert_eq!(
        (&node["exe"], &node["script"]),
        (&json!("/usr/bin/touch"), &json!(fixture.path("job")))
    );
}

/// In the child, one thread reads `a` and another calls exec. The parent reads `b` only after the
/// fork.
#[test]
fn flows_go_down_through_fork_and_exec_and_across_threads() {
    let fixture = Fixture::default();
    fixture.record_python(
        &[],
        "
def threads():
    reader = threading.Thread(target=lambda: read_file('a')); reader.start(); reader.join()
    threading.Thread(target=lambda: os.execv('/bin/sh', ['sh', '-c', 'echo > out'])).start()
    time.sleep(60)
pid = spawn(threads); read_file('b'); join(pid)
append_file('parent', b'x')
",
    );
    assert_eq!([fixture.traced_sources("out"), fixture.traced_sources("parent")], ["a", "b"]);
}

#[test]
fn a_daemon_is_recorded_after_the_command_has_ended() {
    let fixture = Fixture::default();
    fixture.record_shell(
        &[],
        "setsid -f sh -c 'while kill -0 $0 2>/dev/null; do sleep 0.05; done; cat a > out' $$",
    );
    assert_eq!(fixture.traced_sources("out"), "a");
}

#[test]
fn other_processes_are_not_recorded() {
    let fixture = Fixture::default();
    let script = "touch started; until [ -e outside ]; do sleep 0.01; done";
    let mut recorder = fixture.backtrail(&["record", "--", "sh", "-c", script]).spawn().unwrap();
    wait_until("the command runs", || fixture.exists("started"));
    fixture.shell("cat a > outside");
    assert!(recorder.wait().unwrap().success());
    assert_eq!(fixture.json(&["search", "file:outside"])["nodes"], json!([]));
    assert_eq!(fixture.json(&["search", "exe:backtrail"])["nodes"], json!([]));
}

#[test]
fn record_leaves_the_streams_to_its_command_and_exits_as_it_does() {
    let fixture = Fixture::default();
    let output = fixture.shell("echo in | $B record -- sh -c 'cat; exit 7'");
    assert_eq!(
        (output.status.code(), &*output.stdout, &*output.stderr),
        (Some(7), &b"in\n"[..], &b""[..])
    );
    assert_eq!(fixture.shell("$B record -- sh -c 'kill -9 $$'").status.code(), Some(137));
    assert_eq!(fs::read_dir(fixture.path("store/logs")).unwrap().count(), 2);
}
