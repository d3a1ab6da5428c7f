//! Tests that stored evidence is safe: no forged or damaged import erases it, no ingest path skips
//! redaction, and whatever a killed recorder or a full disk costs is reported as a gap.
//!
//! A *source* of the store is one log, known by its origin, host and session. The *source files*
//! `a` to `d` of a `Fixture` are another thing: each holds its own name, and tests trace copies
//! back to them. In scripts, `$B` is the `backtrail` binary. Dropping a `Server` kills it, as in a
//! crash.

use std::fs::{self, File};
use std::process::Stdio;

use backtrail_event::{BootNs, Header, Key, LogReader, LogWriter, Totals};
use backtrail_tests::{Cgroup, Fixture, Response, Server, send_signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

fn header_of(fixture: &Fixture, log: &str) -> Header {
    LogReader::new(File::open(fixture.path(log)).unwrap()).unwrap().header().clone()
}

/// Writes a well-formed log with this header. It has many frames and no flow, so it could pass for
/// a longer copy of the real log.
fn forge_log(fixture: &Fixture, name: &str, header: &Header) {
    let mut log = LogWriter::new(File::create(fixture.path(name)).unwrap(), header).unwrap();
    let late = BootNs(header.boot_ns + 3_600_000_000_000);
    for _ in 0..500 {
        log.add_checkpoint(late, header.wall_ns, &Totals::default()).unwrap();
    }
    log.finish(late, 0).unwrap();
}

fn post_import(server: &Server<'_>, token: &str, parameters: &str, file: &str) -> Response {
    server.post_as(token, &format!("imports?{parameters}"), &format!("@{file}")).parse_json()
}

fn gap_codes(answer: &Value) -> Vec<&str> {
    answer["gaps"].as_array().unwrap().iter().map(|gap| gap["code"].as_str().unwrap()).collect()
}

/// The store has four sources: a recording, a whole import, a truncated import and an audit log. A
/// sensor then posts empty logs whose headers claim to be each of them.
#[test]
fn a_log_with_another_sources_name_erases_nothing() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a > recorded");
    for (log, source) in [("whole", "b"), ("cut", "c"), ("audit", "d")] {
        fixture.record_shell(&["-o", &format!("{log}.btl")], &format!("cat {source} > {log}"));
    }
    let host = header_of(&fixture, "whole.btl").host;
    let import = format!(
        "cp store/logs/* recorded.btl; $B import whole.btl; head -c -5 cut.btl | $B import -
        $B dump --format audit audit.btl | $B import --host {host} -"
    );
    fixture.shell_ok(&import);
    let server = Server::start(&fixture);
    let token = fixture.create_token("sensor", "sensor");
    let with_session =
        |session: &str| Header { session: session.to_owned(), ..header_of(&fixture, "audit.btl") };
    for (header, status) in [
        (header_of(&fixture, "recorded.btl"), 200),
        (header_of(&fixture, "whole.btl"), 422),
        (header_of(&fixture, "cut.btl"), 200),
        (Header { wall_ns: 1 << 61, ..header_of(&fixture, "cut.btl") }, 200),
        (with_session("audit 0"), 200),
        (with_session("0"), 200),
    ] {
        forge_log(&fixture, "forged", &header);
        for _ in 0..2 {
            assert_eq!(
                post_import(&server, &token, "", "forged").status,
                status,
                "{}",
                header.session
            );
        }
    }
    let sources = ["recorded", "whole", "cut", "audit"]
        .map(|file| fixture.sources_in(&fixture.json(&["back", file])));
    assert_eq!(sources, ["a", "b", "c", "d"]);
    assert_eq!(gap_codes(&fixture.json(&["status"])), ["log_cut"]);
}

/// The forgeries are imported first. One real log then comes as a truncated import, and the other
/// as the log of a killed recorder.
#[test]
fn a_forged_log_that_comes_first_keeps_no_real_one_out() {
    let fixture = Fixture::default();
    for (log, source) in [("imported", "a"), ("killed", "b")] {
        fixture.record_shell(&["-o", &format!("{log}.btl")], &format!("cat {source} > {log}"));
    }
    let killed = header_of(&fixture, "killed.btl");
    forge_log(
        &fixture,
        "1",
        &Header { kernel: "another".to_owned(), ..header_of(&fixture, "imported.btl") },
    );
    forge_log(&fixture, "2", &killed);
    let script = format!(
        "$B import 1 2; mkdir -p store/logs; mv killed.btl store/logs/{}.btl; head -c -5 imported.btl | $B import -",
        killed.session
    );
    fixture.shell_ok(&script);
    assert_eq!(
        ["imported", "killed"].map(|file| fixture.sources_in(&fixture.json(&["back", file]))),
        ["a", "b"]
    );
}

#[test]
fn a_whole_copy_replaces_all_damaged_ones() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    let script = "$B import log --data whole; cp log damaged; printf XXXX | dd of=damaged bs=1 seek=9000 conv=notrunc
        head -c 90000 log > long; head -c 30000 log > short; for log in long short damaged log; do $B import $log; done";
    fixture.shell_ok(script);
    let [store, whole] = ["store", "whole"].map(|data| fixture.json(&["status", "--data", data]));
    assert_eq!([&store["edges"], &store["gaps"]], [&whole["edges"], &whole["gaps"]]);
}

#[test]
fn an_import_without_a_server_is_in_the_request_log() {
    let fixture = Fixture::default();
    fixture.record(&["-o", "log.btl"], &["true"]);
    fixture.create_token("first", "analyst");
    fixture.run(&["import", "log.btl"]);
    let log = Server::start(&fixture).get("log", &[]).body;
    assert!(log.to_string().contains("/owner/import?file=log.btl"), "{log}");
}

/// The log has 1,500 command lines of 32,768 empty arguments each, which compress to almost
/// nothing.
#[test]
fn a_small_log_cannot_take_much_memory() {
    let fixture = Fixture::default();
    let mut log =
        LogWriter::new(File::create(fixture.path("log")).unwrap(), &Header::default()).unwrap();
    for number in 1..=1500 {
        // The low four bits of a key are its kind, and 7 is a process.
        log.add_arguments(BootNs(1), Key(number << 4 | 7), &[0; 32 << 10], false).unwrap();
    }
    log.finish(BootNs(2), 0).unwrap();
    assert!(fs::metadata(fixture.path("log")).unwrap().len() < 200_000);
    let measure = "import os, resource, subprocess
subprocess.run([os.environ['B'], 'import', 'log'], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    let output = fixture.command("/usr/bin/python3").args(["-c", measure]).output().unwrap();
    let peak_mib: u32 = str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap();
    assert!(peak_mib < 256, "{peak_mib} MiB");
}

#[test]
fn a_sender_can_add_to_the_servers_redaction_and_never_take_from_it() {
    let fixture = Fixture::default();
    let command = ["/bin/true", "MYPIN=fake1", "--password=fake2", "OTHER=fake3"];
    fixture.record(&["-o", "log.btl"], &command);
    fixture.shell("$B dump --format audit log.btl > audit.log");
    let server = Server::from_command(&fixture, fixture.backtrail(&["serve", "--redact", "MYPIN"]));
    let token = fixture.create_token("sensor", "sensor");
    for file in ["log.btl", "audit.log"] {
        let Response { status, body: reply, .. } = post_import(
            &server,
            &token,
            &format!("host=rest-{file}&no-redact=true&redact=OTHER"),
            file,
        );
        assert!(status == 200 && reply["warnings"].to_string().contains("redacted"), "{reply}");
        fixture.run(&["import", "--no-redact", "--redact", "OTHER", "--host", file, file]);
    }
    fixture.record(&["--no-redact", "--redact", "OTHER"], &command);
    let found = fixture.search("arg:MYPIN");
    assert_eq!(found.len(), 5);
    assert!(!Value::from(found).to_string().contains("fake"));
}

#[test]
fn a_killed_record_is_taken_up_by_the_next_writer_with_its_own_redaction() {
    for is_served in [false, true] {
        let fixture = Fixture::default();
        let _server = if is_served { Some(Server::start(&fixture)) } else { None };
        let script = "echo $$ > pid; MYPIN=fake1 cat a > out; exec sleep 100";
        let mut record = fixture.backtrail(&[
            "record",
            "--hold-ms",
            "0",
            "--redact",
            "MYPIN",
            "--",
            "sh",
            "-c",
            script,
        ]);
        let mut record = record.spawn().unwrap();
        wait_until("the log has the flow", || {
            fixture.shell("$B dump store/logs/*.btl | grep -q bin/sleep").status.success()
        });
        // Another writer leaves the log alone while its recorder is still running.
        fixture.record(&[], &["true"]);
        assert!(!fixture.shell("$B back out").status.success());

        record.kill().unwrap();
        record.wait().unwrap();
        send_signal(fixture.read("pid").trim().parse().unwrap(), Signal::SIGKILL);
        fixture.record(&[], &["true"]);
        let answer = fixture.json(&["back", "out"]);
        assert_eq!(fixture.sources_in(&answer), "a");
        assert!(answer.to_string().contains("MYPIN=") && !answer.to_string().contains("fake1"));
        assert_eq!(gap_codes(&fixture.json(&["status"])), ["log_cut"]);
    }
}

fn run_in(fixture: &Fixture, cgroup: &Cgroup, script: &str) {
    fixture.shell_ok(&cgroup.script_inside(script));
}

fn collecting_server<'a>(fixture: &'a Fixture, cgroup: &Cgroup) -> Server<'a> {
    let mut command =
        fixture.backtrail(&["serve", "--collect", "--hold-ms", "0", "--cgroup", cgroup.path()]);
    command.stderr(Stdio::null());
    Server::from_command(fixture, command)
}

fn wait_for_source(fixture: &Fixture, file: &str, source: &str) {
    wait_until(&format!("{file} comes from {source}"), || {
        fixture.try_traced_sources(file).is_some_and(|sources| sources == source)
    });
}

#[test]
fn a_killed_collecting_server_leaves_a_gap_until_the_next_writer() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    let server = collecting_server(&fixture, &cgroup);
    run_in(&fixture, &cgroup, "cat a > out");
    wait_for_source(&fixture, "out", "a");
    drop(server);
    assert_eq!(gap_codes(&fixture.json(&["status"])), ["not_yet_stored"]);
    fixture.record(&[], &["true"]);
    assert_eq!(fixture.sources_in(&fixture.json(&["back", "out"])), "a");
    assert_eq!(gap_codes(&fixture.json(&["status"])), ["log_cut"]);
}

#[test]
fn a_collecting_server_outlasts_a_full_disk_and_says_so_meanwhile() {
    let fixture = Fixture::default();
    let cgroup = Cgroup::default();
    // Only this thread and its children see the mount.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
    let mount = "mount --make-rprivate /; mkdir store; mount -t tmpfs -o size=96m none store";
    fixture.shell_ok(mount);
    let server = collecting_server(&fixture, &cgroup);
    run_in(&fixture, &cgroup, "cat a > before");
    wait_for_source(&fixture, "before", "a");

    // The server may give back room that it has reserved, so the disk is filled again and again.
    wait_until("answers say that the disk is full", || {
        fixture.shell("cat /dev/zero >> store/fill");
        run_in(&fixture, &cgroup, "for n in $(seq 30); do cat b > meanwhile; done");
        gap_codes(&server.get("status", &[]).body).contains(&"disk_full")
    });
    fs::remove_file(fixture.path("store/fill")).unwrap();
    run_in(&fixture, &cgroup, "cat c > after");
    wait_for_source(&fixture, "after", "c");
    wait_for_source(&fixture, "meanwhile", "b");
    assert_eq!(gap_codes(&fixture.json(&["status"])), [""; 0]);
    assert!(server.stop());
    fixture.shell_ok("umount store");
}
