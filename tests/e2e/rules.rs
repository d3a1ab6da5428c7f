//! Each rule of reduction, as a history whose flow is found with the rule and lost without it.
//! `docs/reduction.md` has the table.

use backtrail_graph::Direction;
use backtrail_graph::query::Granularity;
use backtrail_tests::{History, Scene, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A history with a race, or one that a window's end cuts in two, can keep its flow by luck.
const TRIES: usize = 8;

/// `is_found` records with the flags that it is given.
fn needs(rule: &str, is_found: impl Fn(&[&str]) -> bool) {
    assert!(is_found(&[]), "the flow is lost although the rule {rule} is in");
    let is_lost = (0..TRIES).any(|_| !is_found(&["--break-rules", rule]));
    assert!(is_lost, "the flow is found without the rule {rule}");
}

/// In each of these, `s1` must reach `out`.
fn secret_needs(rule: &str, script: &str) {
    needs(rule, |flags| History::play(script, flags).reduced.back("out").contains("s1"));
}

#[test]
fn repeats_do_not_extend_the_window() {
    needs("window", |flags| {
        let script = "P for 400 read s1; P sleep 1; P read s1; P write out";
        let played = History::play(script, &[flags, &["--window-ms", "50", "--no-busy"]].concat());
        played
            .reduced
            .trace(Direction::Forward, "s1", Some(1), Granularity::Process)
            .unwrap()
            .contains("out")
    });
}

#[test]
fn versions_never_repeat() {
    needs("lasting-versions", |flags| {
        // In so small a cache all objects share one version, as they do without the rule.
        let flags = if flags.is_empty() { &["--cache-entries", "8"] } else { flags };
        let script = "Q read g; P read s1; P write g; P read other; Q read g; Q write out";
        History::play(script, flags).reduced.back("out").contains("s1")
    });
}

#[test]
fn processes_that_share_memory_share_a_version() {
    secret_needs("kin", "P keep; Q keep; Q write out; P read s1; Q write out");
}

#[test]
fn a_write_raises_its_destination_at_entry() {
    secret_needs(
        "raise-at-entry",
        "R write p; Q read p; P read s1; P flood p &; Q read p; Q write out; D drain p 126976",
    );
}

#[test]
fn a_write_is_cached_only_on_success() {
    secret_needs("cache-on-success", "P read s1; P fail out; P write out");
}

#[test]
fn a_write_is_cached_under_the_version_at_its_entry() {
    secret_needs(
        "version-at-entry",
        "P flood p &; P.2 read s1; D drain p 131072; P write p; Q read p; Q write out",
    );
}

#[test]
fn nothing_is_cached_whose_record_was_lost() {
    needs("cache-if-recorded", |flags| {
        let scene = Scene::default();
        // One CPU, so that the flood fills the lane that the flows would go to.
        let script = "import ctypes, os, time
def await_(step):
    while not os.path.exists(step): time.sleep(0.001)
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
source, out = os.open('a', os.O_RDONLY), os.open('b', os.O_WRONLY)
os.mkdir('started'); await_('stopped')
for address in range(30000): ctypes.CDLL(None).prctl(0x4254524c, 3, address, 0, 0)
os.write(out, os.pread(source, 1, 0))
os.mkdir('flooded'); await_('drained')
os.write(out, os.pread(source, 1, 0))";
        let args = [
            &["record", "-o", "log", "--ring-size", "128KiB"],
            flags,
            &["--", "python3", "-ISc", script],
        ];
        let mut recorder = scene.backtrail(&args.concat()).spawn().unwrap();
        let pid = Pid::from_raw(recorder.id() as i32);
        wait_until("the command runs", || scene.root.join("started").exists());
        kill(pid, Signal::SIGSTOP).unwrap();
        scene.shell("mkdir stopped");
        wait_until("the flood is over", || scene.root.join("flooded").exists());
        kill(pid, Signal::SIGCONT).unwrap();
        wait_until("the ring is drained", || {
            scene.shell("$B dump log | grep -q ' loss '").status.success()
        });
        scene.shell("mkdir drained");
        assert!(recorder.wait().unwrap().success());
        scene.run(&["import", "log"]);
        let answer = scene.shell("$B forward a --format json").stdout;
        serde_json::from_slice(&answer).is_ok_and(|answer| scene.names(&answer).contains("b"))
    });
}

#[test]
fn the_clock_is_read_before_the_raise() {
    // Both recordings stall between the two steps, while Q reads on another CPU.
    let script =
        "free; Q pin 0; Q for 400 read f; Q write out; P pin 1; P read s1; P sleep 50; P write f";
    needs("clock-before-raise", |flags| {
        let played = History::play(script, &[flags, &["--break-rules", "no-stall"]].concat());
        !played.really_in("out").contains("s1") || played.reduced.back("out").contains("s1")
    });
}

#[test]
fn a_write_is_no_repeat_once_a_mapped_file_has_changed() {
    secret_needs("mapped-files", "P map g; P write out; Q read s1; Q write g; P write out");
}

#[test]
fn a_file_with_a_writable_mapping_is_never_unchanged() {
    secret_needs(
        "writable-mappings",
        "P share g; Q read g; P read s1; P unmap g; Q read g; Q write out",
    );
}

#[test]
fn a_copy_in_flight_counts_as_a_writable_mapping() {
    let script =
        "C stream g u &; P read u; Q read s1; Q write g; P read u; P write out; D drain u 1040384";
    secret_needs("copies-in-flight", script);
}

#[test]
fn what_an_unobserved_peer_sends_is_always_news() {
    needs("unobserved-peers", |flags| {
        let scene = Scene::default();
        // The two ends are in two recordings, so neither sees the other.
        let receiver = "listener = socket.socket(socket.AF_UNIX); listener.bind('sock'); listener.listen(); reach('0')
connection, out = listener.accept()[0], os.open('out', os.O_WRONLY | os.O_CREAT)
for step in '12': os.write(out, connection.recv(9)); reach(step)";
        let sender = "await_('0'); client = socket.socket(socket.AF_UNIX); client.connect('sock')
client.send(b'x'); await_('1'); client.send(get('a')); await_('2')";
        std::thread::scope(|scope| {
            scope.spawn(|| scene.record_python(&["-o", "sender"], sender));
            scene.record_python(&[flags, &["-o", "receiver"]].concat(), receiver);
        });
        scene.run(&["import", "sender", "receiver"]);
        scene.sources("out") == "a"
    });
}

#[test]
fn a_unit_s_input_raises_its_process() {
    secret_needs("units-raise-process", "P write out; P enter; P read s1; P leave; P write out");
}

#[test]
fn input_outside_units_raises_every_unit() {
    needs("process-raises-units", |flags| {
        let played = History::play("P enter; P write out; P.2 read s1; P write out", flags);
        played
            .reduced
            .trace(Direction::Back, "out", None, Granularity::Unit)
            .unwrap()
            .contains("s1")
    });
}

#[test]
fn held_flows_raise_versions() {
    needs("held-flows-raise", |flags| {
        let played =
            History::play("P create t; P write t; P write out; P read t; P write out", flags);
        played.reduced.back("out").contains("t@0")
    });
}

#[test]
fn held_events_last_until_the_last_reference_is_closed() {
    secret_needs(
        "last-reference",
        "P read s1; P create t; P write t; Q open t; P unlink t; P close t; Q read t; Q write out",
    );
}

#[test]
fn busy_flows_raise_versions() {
    // P's writes to f turn busy, because each follows a read that is never a repeat.
    let script = "R share m; P for 50 read m + write f; Q read f; P read s1; P write f; Q read f; Q write out";
    secret_needs("busy-flows-raise", script);
}

#[test]
fn a_write_is_dropped_across_units_only_if_its_inputs_were_carried() {
    needs("carried-inputs", |flags| {
        let played = History::play(
            "P enter; P read s1; P enter; P write out; P enter; P read s1; P write out",
            flags,
        );
        played
            .reduced
            .trace(Direction::Back, "out", None, Granularity::Unit)
            .unwrap()
            .contains("s1")
    });
}
