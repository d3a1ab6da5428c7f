//! Shows that each rule of reduction is needed. Each test records a history with `test-recorder`,
//! imports the log, and checks that a flow is found with the rule and lost without it.
//! `docs/reduction.md` has the table of rules, and `src/bin/history-runner` explains the scripts.
//!
//! A *history* is a script of steps such as `P read s1`, in which the process `P` reads the source
//! file `s1`. Reduction drops a flow that repeats a recorded one within a *window* of time, unless
//! the *version* of its cause, a counter in the kernel, has been *raised* by new input since. A
//! *unit* is one piece of a thread's work, and a *held* event waits in the kernel in case its file
//! is temporary.

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::{Fixture, History, binary_path, send_signal, wait_until};
use nix::sys::signal::Signal;

/// How often a history is recorded without its rule. One that has a race, or that the end of a
/// window cuts in two, can keep its flow by luck.
const MAX_ATTEMPTS: usize = 8;

/// Asserts that a flow is found with the rule and lost without it. `is_found` must pass the flags
/// that it is given to `test-recorder`, and return whether a trace has the flow.
fn assert_flow_requires(rule: &str, is_found: impl Fn(&[&str]) -> bool) {
    assert!(is_found(&[]), "the flow is lost although the rule {rule} is enabled");
    let is_lost = (0..MAX_ATTEMPTS).any(|_| !is_found(&["--disable-rule", rule]));
    assert!(is_lost, "the flow is found without the rule {rule}");
}

/// Asserts that the rule is needed to find the flow from the file `s1` to `out` in this script.
fn assert_secret_flow_requires(rule: &str, script: &str) {
    assert_flow_requires(rule, |flags| play(script, flags).reduced.back("out").contains("s1"));
}

fn play(script: &str, flags: &[&str]) -> History {
    History::play_under(&[&binary_path("test-recorder")], script, flags)
}

#[test]
fn repeats_do_not_extend_the_window() {
    assert_flow_requires("window", |flags| {
        let script = "P for 400 read s1; P sleep 1; P read s1; P write out";
        let history = play(script, &[flags, &["--window-ms", "50", "--no-busy"]].concat());
        history
            .reduced
            .trace(Direction::Forward, "s1", Some(1), Granularity::Process)
            .unwrap()
            .contains("out")
    });
}

#[test]
fn versions_never_repeat() {
    assert_flow_requires("lasting-versions", |flags| {
        // With the rule, a tiny cache makes all objects share one version slot, as they do without
        // it.
        let flags = if flags.is_empty() { &["--cache-entries", "8"] } else { flags };
        let script = "Q read g; P read s1; P write g; P read other; Q read g; Q write out";
        play(script, flags).reduced.back("out").contains("s1")
    });
}

#[test]
fn processes_that_share_memory_share_a_version() {
    assert_secret_flow_requires(
        "memory-groups",
        "P share-memory; Q share-memory; Q write out; P read s1; Q write out",
    );
}

#[test]
fn a_write_raises_its_destination_at_entry() {
    assert_secret_flow_requires(
        "raise-at-entry",
        "R write p; Q read p; P read s1; P flood p &; Q read p; Q write out; D drain p 126976",
    );
}

#[test]
fn a_write_is_cached_only_on_success() {
    assert_secret_flow_requires("cache-on-success", "P read s1; P fail out; P write out");
}

#[test]
fn a_write_is_cached_under_the_version_at_its_entry() {
    assert_secret_flow_requires(
        "version-at-entry",
        "P flood p &; P.2 read s1; D drain p 131072; P write p; Q read p; Q write out",
    );
}

#[test]
fn nothing_is_cached_whose_record_was_lost() {
    assert_flow_requires("cache-if-recorded", |flags| {
        let fixture = Fixture::default();
        // The script keeps to one CPU, so that its flood of markers fills the per-CPU buffer that
        // its first flow would go to. The recorder is stopped meanwhile, so that flow is lost.
        let script = "import ctypes, os, time
def await_step(step):
    while not os.path.exists(step): time.sleep(0.001)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
source, out = os.open('a', os.O_RDONLY), os.open('b', os.O_WRONLY)
os.mkdir('started'); await_step('stopped')
for address in range(30000): ctypes.CDLL(None).prctl(0x4254524c, 3, address, 0, 0)
os.write(out, os.pread(source, 1, 0))
os.mkdir('flooded'); await_step('drained')
os.write(out, os.pread(source, 1, 0))";
        let mut recorder = fixture
            .command(&binary_path("test-recorder"))
            .args(["-o", "log", "--ring-size", "128KiB"])
            .args(flags)
            .args(["--", "python3", "-ISc", script])
            .spawn()
            .unwrap();
        let pid = recorder.id();
        wait_until("the command runs", || fixture.exists("started"));
        send_signal(pid, Signal::SIGSTOP);
        fixture.shell("mkdir stopped");
        wait_until("the flood is over", || fixture.exists("flooded"));
        send_signal(pid, Signal::SIGCONT);
        wait_until("the ring is drained", || {
            fixture.shell("$B dump log | grep -q ' loss '").status.success()
        });
        fixture.shell("mkdir drained");
        assert!(recorder.wait().unwrap().success());
        fixture.run(&["import", "log"]);
        let answer = fixture.shell("$B forward a --format json").stdout;
        serde_json::from_slice(&answer)
            .is_ok_and(|answer| fixture.file_names_in(&answer).contains("b"))
    });
}

#[test]
fn the_clock_is_read_before_the_raise() {
    // With or without the rule, a write stalls between reading the clock and raising the version,
    // while Q reads on another CPU.
    let script = "concurrent; Q pin 0; Q for 400 read f; Q write out; P pin 1; P read s1; P sleep 50; P write f";
    assert_flow_requires("clock-before-raise", |flags| {
        // `no-stall` is no real rule: disabling it turns that stall on.
        let history = play(script, &[flags, &["--disable-rule", "no-stall"]].concat());
        !history.actual_sources("out").contains("s1") || history.reduced.back("out").contains("s1")
    });
}

#[test]
fn a_write_is_no_repeat_once_a_mapped_file_has_changed() {
    assert_secret_flow_requires(
        "mapped-files",
        "P map g; P write out; Q read s1; Q write g; P write out",
    );
}

#[test]
fn a_file_with_a_writable_mapping_is_never_unchanged() {
    assert_secret_flow_requires(
        "writable-mappings",
        "P share g; Q read g; P read s1; P unmap g; Q read g; Q write out",
    );
}

#[test]
fn a_copy_in_flight_counts_as_a_writable_mapping() {
    let script =
        "C stream g u &; P read u; Q read s1; Q write g; P read u; P write out; D drain u 1040384";
    assert_secret_flow_requires("copies-in-flight", script);
}

#[test]
fn what_an_unobserved_peer_sends_is_always_news() {
    assert_flow_requires("unobserved-peers", |flags| {
        let fixture = Fixture::default();
        // The two ends are in two recordings, so neither sees the other.
        let receiver = "import os, socket
listener = socket.socket(socket.AF_UNIX); listener.bind('sock'); listener.listen(); os.mkdir('step-0')
connection, out = listener.accept()[0], os.open('out', os.O_WRONLY | os.O_CREAT)
for step in '12': os.write(out, connection.recv(9)); os.mkdir('step-' + step)";
        let sender = "import os, socket, time
def await_step(step):
    while not os.path.exists('step-' + step): time.sleep(0.001)
await_step('0'); client = socket.socket(socket.AF_UNIX); client.connect('sock')
client.send(b'x'); await_step('1'); client.send(open('a', 'rb').read()); await_step('2')";
        let record = |log: &str, flags: &[&str], script: &str| {
            let recorder = binary_path("test-recorder");
            let command = ["--", "/usr/bin/python3", "-ISc", script];
            fixture.run_program(&[&[recorder.as_str(), "-o", log], flags, &command].concat());
        };
        std::thread::scope(|scope| {
            scope.spawn(|| record("sender", &[], sender));
            record("receiver", flags, receiver);
        });
        fixture.run(&["import", "sender", "receiver"]);
        fixture.traced_sources("out") == "a"
    });
}

#[test]
fn a_unit_s_input_raises_its_process() {
    assert_secret_flow_requires(
        "units-raise-process",
        "P write out; P enter; P read s1; P leave; P write out",
    );
}

#[test]
fn input_outside_units_raises_every_unit() {
    assert_flow_requires("process-raises-units", |flags| {
        let history = play("P enter; P write out; P.2 read s1; P write out", flags);
        history
            .reduced
            .trace(Direction::Back, "out", None, Granularity::Unit)
            .unwrap()
            .contains("s1")
    });
}

#[test]
fn held_flows_raise_versions() {
    assert_flow_requires("held-flows-raise", |flags| {
        let history = play("P create t; P write t; P write out; P read t; P write out", flags);
        // `t@0` is the version of `t` that step 0 began.
        history.reduced.back("out").contains("t@0")
    });
}

#[test]
fn held_events_last_until_the_last_reference_is_closed() {
    assert_secret_flow_requires(
        "last-reference",
        "P read s1; P create t; P write t; Q open t; P unlink t; P close t; Q read t; Q write out",
    );
}

#[test]
fn busy_flows_raise_versions() {
    // P's writes to f become busy, because each follows a read that is never a repeat.
    let script = "R share m; P for 50 read m + write f; Q read f; P read s1; P write f; Q read f; Q write out";
    assert_secret_flow_requires("busy-flows-raise", script);
}

#[test]
fn a_write_is_dropped_across_units_only_if_its_inputs_were_carried() {
    assert_flow_requires("carried-inputs", |flags| {
        let history = play(
            "P enter; P read s1; P enter; P write out; P enter; P read s1; P write out",
            flags,
        );
        history
            .reduced
            .trace(Direction::Back, "out", None, Granularity::Unit)
            .unwrap()
            .contains("s1")
    });
}
