//! Tests that commands destroy nothing by accident. They replace an existing output file only with
//! `--force`, and refuse a size or an age without a unit, which could make retention drop far too
//! much.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. In
//! scripts, `$B` is the `backtrail` binary.

use std::fs::{self, OpenOptions};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::process::Child;

use backtrail_tests::{Fixture, Response, Server, binary_path, send_signal, wait_until};
use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use nix::sys::signal::Signal;

/// Asserts that a script fails, with `remedy` in its standard error.
#[track_caller]
fn assert_refused(fixture: &Fixture, script: &str, remedy: &str) {
    let output = fixture.shell(script);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && error.contains(remedy), "{script}: {error}");
}

#[test]
fn a_file_with_content_or_a_symlink_is_replaced_only_with_force() {
    let fixture = Fixture::default();
    fixture.shell_ok(
        ": > empty; ln -s b link; ln -s empty to-empty; ln -s nowhere dangling; ln -s /dev/null to-null",
    );
    for name in ["a", "link", "to-empty", "dangling", "to-null", "/dev/stdout >> a"] {
        assert_refused(&fixture, &format!("$B record -o {name} -- touch ran"), "--force");
        // `original` downloads a sealed log. The 32 zeros name a session that does not exist.
        assert_refused(&fixture, &format!("$B original {:032} -o {name}", 0), "--force");
    }
    assert_eq!(["a", "b", "empty"].map(|name| fixture.read(name)), ["a", "b", ""]);
    assert!(!fixture.exists("ran") && !fixture.exists("nowhere"));

    fixture.write("a", [7; 100_000]);
    for (flags, log) in [("--force -o a", "a"), ("--force -o link", "b"), ("-o empty", "empty")] {
        fixture.shell_ok(&format!("$B record {flags} -- cp c copy; rm -rf store"));
        fixture.run(&["import", log]);
        assert_eq!(fixture.traced_sources("copy"), "c", "{flags}");
        assert_eq!(
            fixture.json(&["stats", log])["bytes"],
            fs::metadata(fixture.path(log)).unwrap().len()
        );
        assert_eq!(fs::metadata(fixture.path(log)).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_command_that_fails_to_begin_changes_no_file() {
    let fixture = Fixture::default();
    let _server = Server::start(&fixture);
    fixture.shell_ok(": > empty; ln -s b link; ln -s nowhere dangling");
    for name in ["a", "link", "empty", "dangling", "new"] {
        assert_refused(&fixture, &format!("$B record --force -o {name} -- ./typo"), "typo");
        assert_refused(&fixture, &format!("$B record --force -o {name} --cgroup typo"), "typo");
        let fetch = format!("$B original {:032} --force -o {name}", 0);
        assert_refused(&fixture, &fetch, "no session");
    }
    assert_eq!(["a", "b", "empty"].map(|name| fixture.read(name)), ["a", "b", ""]);
    assert!(fixture.root.join("dangling").is_symlink());
    assert!(!fixture.exists("new") && !fixture.exists("nowhere"));
}

#[test]
fn a_log_that_is_being_written_is_not_replaced() {
    let fixture = Fixture::default();
    let nested = "$B record -o log -- $B record --force -o log -- true";
    assert_refused(&fixture, nested, "another command is writing");
    // The outer recording's log is complete if it has its `end` record.
    fixture.shell_ok("$B dump log | grep -q ' end '");
}

#[test]
fn other_commands_replace_no_file() {
    let fixture = Fixture::default();
    fixture
        .shell_ok("$B record -- true; mkdir used; echo mine > used/flags.txt; echo mine > k.pub");
    assert_refused(&fixture, "$B keygen -o a", "another name");
    assert_refused(&fixture, "$B keygen -o k", "another name");
    assert_refused(&fixture, "$B backup used", "new or empty");
    assert_refused(&fixture, "$B manual used", "new or empty");
    assert_eq!(
        ["a", "k.pub", "used/flags.txt"].map(|name| fixture.read(name)),
        ["a", "mine\n", "mine\n"]
    );
}

#[test]
fn pipes_and_devices_need_no_force() {
    let fixture = Fixture::default();
    fixture.shell_ok(
        "$B record -o /dev/null -- true
        $B record -o /dev/stdout -- true > redirected
        $B record -o /dev/fd/3 -- true 3>&1 | cat > piped
        mkfifo fifo; cat fifo > read & $B record -o fifo -- true; wait
        for log in redirected piped read; do $B dump $log | grep -q ' end '; done",
    );
}

fn signal_and_wait(mut recorder: Child, signal: Signal) {
    send_signal(recorder.id(), signal);
    wait_until("the recorder has ended", || recorder.try_wait().unwrap().is_some());
}

/// First the recorder blocks in opening a FIFO that has no reader. Then it blocks in writing to one
/// whose reader never reads.
#[test]
fn a_signal_ends_a_recorder_whose_fifo_is_not_read() {
    let fixture = Fixture::default();
    fixture.shell_ok("mkfifo fifo");
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        // A shell's background jobs can inherit an ignored SIGINT, so `env` restores the default.
        let mut command = fixture.command("env");
        command.args(["--default-signal=INT", &binary_path("backtrail")]);
        let recorder = command.args(["record", "-o", "fifo", "--", "true"]).spawn().unwrap();
        // The flags of the `openat` that waits for a reader are its third argument.
        wait_until("the recorder waits for a reader", || {
            let call = fs::read_to_string(format!("/proc/{}/syscall", recorder.id())).unwrap();
            let flags = call.split(' ').nth(3).and_then(|word| word.strip_prefix("0x"));
            let flags = flags.and_then(|digits| i32::from_str_radix(digits, 16).ok());
            call.starts_with(&format!("{} ", libc::SYS_openat))
                && flags.is_some_and(|flags| flags & libc::O_WRONLY != 0)
        });
        signal_and_wait(recorder, signal);
    }

    let mut options = OpenOptions::new();
    let reader =
        options.read(true).custom_flags(libc::O_NONBLOCK).open(fixture.path("fifo")).unwrap();
    fcntl(&reader, FcntlArg::F_SETPIPE_SZ(4096)).unwrap();
    let script = "dd if=/bin/sh of=copy bs=1 count=50000 status=none; touch done";
    let args = ["record", "--no-reduce", "-o", "fifo", "--", "sh", "-c", script];
    let recorder = fixture.backtrail(&args).spawn().unwrap();
    wait_until("the command has ended", || fixture.exists("done"));
    signal_and_wait(recorder, Signal::SIGTERM);
}

#[test]
fn a_size_or_an_age_without_a_unit_is_refused() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cp a out");
    let agent = binary_path("backtrail-agent");
    for script in [
        "$B prune --max-size 50",
        "$B prune --max-size 5e1",
        "$B prune --max-age 30",
        "$B back out --max-memory 500000000",
        "$B back out --timeout 30",
        "$B record --ring-size 1048576 -- true",
        "$B record --normal-wait 7 -- true",
        "$B token create name --role analyst --expires 30",
        "$B serve --keep-originals 7",
        "BACKTRAIL_MAX_SIZE=50 $B serve",
        "echo 'max_size = 50' > settings; $B serve --config settings",
        "echo 'max_age = 30' > settings; $B serve --config settings",
        &format!("{agent} --spool-size 1000000"),
        &format!("BACKTRAIL_SPOOL_SIZE=1000000 {agent}"),
        &format!("echo 'spool_size = 1000000' > settings; {agent} --config settings"),
    ] {
        assert_refused(&fixture, script, "with a unit");
    }
    let server = Server::start(&fixture);
    for parameter in ["max-memory=500000000", "timeout=30"] {
        let Response { status, body: problem, .. } =
            server.get(&format!("trace/back?target=exe:cp&{parameter}"), &[]);
        assert!(status == 400 && problem.to_string().contains("with a unit"), "{problem}");
    }
    assert_eq!(fixture.traced_sources("out"), "a");
}
