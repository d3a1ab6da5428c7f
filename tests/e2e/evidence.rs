//! No import erases what is stored, no entrance skips redaction, and a killed or starved recorder loses nothing unsaid.

use std::fs::{self, File};
use std::process::Stdio;

use backtrail_event::{BootNs, Header, Key, LogReader, LogWriter, Totals};
use backtrail_tests::{Cgroup, Scene, Server, wait_until};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

fn header_of(scene: &Scene, log: &str) -> Header {
    LogReader::new(File::open(scene.path(log)).unwrap()).unwrap().header().clone()
}

/// Writes a whole log that has many frames and no flow.
fn forge(scene: &Scene, name: &str, header: &Header) {
    let mut log = LogWriter::new(File::create(scene.path(name)).unwrap(), header).unwrap();
    let late = BootNs(header.boot_ns + 3_600_000_000_000);
    for _ in 0..500 {
        log.add_checkpoint(late, header.wall_ns, &Totals::default()).unwrap();
    }
    log.finish(late, 0).unwrap();
}

fn post(server: &Server<'_>, token: &str, query: &str, file: &str) -> (u16, Value) {
    let flags = ["--data-binary", &format!("@{file}")];
    let (head, body) = server.fetch_as(token, &format!("/api/v1/imports?{query}"), &flags);
    (head[..3].parse().unwrap(), serde_json::from_slice(&body).unwrap())
}

fn codes(answer: &Value) -> Vec<&str> {
    answer["gaps"].as_array().unwrap().iter().map(|gap| gap["code"].as_str().unwrap()).collect()
}

#[test]
fn a_log_with_another_sources_name_erases_nothing() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > recorded");
    for (log, source) in [("whole", "b"), ("cut", "c"), ("audit", "d")] {
        scene.record_shell(&["-o", &format!("{log}.btl")], &format!("cat {source} > {log}"));
    }
    let host = header_of(&scene, "whole.btl").host;
    let import = format!(
        "cp store/logs/* recorded.btl; $B import whole.btl; head -c -5 cut.btl | $B import -
        $B dump --format audit audit.btl | $B import --host {host} -"
    );
    assert!(scene.shell(&import).status.success());
    let server = Server::start(&scene);
    let token = scene.token("sensor", "sensor");
    let of_journal =
        |session: &str| Header { session: session.to_owned(), ..header_of(&scene, "audit.btl") };
    for (header, status) in [
        (header_of(&scene, "recorded.btl"), 200),
        (header_of(&scene, "whole.btl"), 422),
        (header_of(&scene, "cut.btl"), 200),
        (Header { wall_ns: 1 << 61, ..header_of(&scene, "cut.btl") }, 200),
        (of_journal("audit 0"), 200),
        (of_journal("0"), 200),
    ] {
        forge(&scene, "forged", &header);
        for _ in 0..2 {
            assert_eq!(post(&server, &token, "", "forged").0, status, "{}", header.session);
        }
    }
    let sources = ["recorded", "whole", "cut", "audit"]
        .map(|file| scene.sources_in(&scene.json(&["back", file])));
    assert_eq!(sources, ["a", "b", "c", "d"]);
    assert_eq!(codes(&scene.json(&["status"])), ["log_cut"]);
}

#[test]
fn a_forged_log_that_comes_first_keeps_no_real_one_out() {
    let scene = Scene::default();
    for (log, source) in [("imported", "a"), ("killed", "b")] {
        scene.record_shell(&["-o", &format!("{log}.btl")], &format!("cat {source} > {log}"));
    }
    let killed = header_of(&scene, "killed.btl");
    forge(
        &scene,
        "1",
        &Header { kernel: "another".to_owned(), ..header_of(&scene, "imported.btl") },
    );
    forge(&scene, "2", &killed);
    let script = format!(
        "$B import 1 2; mkdir -p store/logs; mv killed.btl store/logs/{}.btl; head -c -5 imported.btl | $B import -",
        killed.session
    );
    assert!(scene.shell(&script).status.success());
    assert_eq!(
        ["imported", "killed"].map(|file| scene.sources_in(&scene.json(&["back", file]))),
        ["a", "b"]
    );
}

#[test]
fn a_whole_copy_replaces_all_damaged_ones() {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    let script = "$B import log --data whole; cp log damaged; printf XXXX | dd of=damaged bs=1 seek=9000 conv=notrunc
        head -c 90000 log > long; head -c 30000 log > short; for log in long short damaged log; do $B import $log; done";
    assert!(scene.shell(script).status.success());
    let [store, whole] = ["store", "whole"].map(|data| scene.json(&["status", "--data", data]));
    assert_eq!([&store["edges"], &store["gaps"]], [&whole["edges"], &whole["gaps"]]);
}

#[test]
fn an_import_without_a_server_is_in_the_request_log() {
    let scene = Scene::default();
    scene.record(&["-o", "log.btl"], &["true"]);
    scene.token("first", "analyst");
    scene.run(&["import", "log.btl"]);
    let log = Server::start(&scene).get("log", &[]).1;
    assert!(log.to_string().contains("/owner/import?file=log.btl"), "{log}");
}

#[test]
fn a_small_log_cannot_take_much_memory() {
    let scene = Scene::default();
    let mut log =
        LogWriter::new(File::create(scene.path("log")).unwrap(), &Header::default()).unwrap();
    for number in 1..=1500 {
        log.add_arguments(BootNs(1), Key(number << 4 | 7), &[0; 32 << 10], false).unwrap();
    }
    log.finish(BootNs(2), 0).unwrap();
    assert!(fs::metadata(scene.path("log")).unwrap().len() < 200_000);
    let measure = "import os, resource, subprocess
subprocess.run([os.environ['B'], 'import', 'log'], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    let output = scene.command("/usr/bin/python3").args(["-c", measure]).output().unwrap();
    let peak_mib: u32 = str::from_utf8(&output.stdout).unwrap().trim().parse().unwrap();
    assert!(peak_mib < 256, "{peak_mib} MiB");
}

#[test]
fn a_sender_can_add_to_the_servers_redaction_and_never_take_from_it() {
    let scene = Scene::default();
    let command = ["/bin/true", "MYPIN=fake1", "--password=fake2", "OTHER=fake3"];
    scene.record(&["-o", "log.btl"], &command);
    scene.shell("$B dump --format audit log.btl > audit.log");
    let server = Server::from_command(&scene, scene.backtrail(&["serve", "--redact", "MYPIN"]));
    let token = scene.token("sensor", "sensor");
    for file in ["log.btl", "audit.log"] {
        let (status, reply) =
            post(&server, &token, &format!("host=rest-{file}&no-redact=true&redact=OTHER"), file);
        assert!(status == 200 && reply["warnings"].to_string().contains("redacted"), "{reply}");
        scene.run(&["import", "--no-redact", "--redact", "OTHER", "--host", file, file]);
    }
    scene.record(&["--no-redact", "--redact", "OTHER"], &command);
    let found = scene.search("arg:MYPIN");
    assert_eq!(found.len(), 5);
    assert!(!Value::from(found).to_string().contains("fake"));
}

#[test]
fn a_killed_record_is_taken_up_by_the_next_writer_with_its_own_redaction() {
    for is_served in [false, true] {
        let scene = Scene::default();
        let _server = is_served.then(|| Server::start(&scene));
        let script = "echo $$ > pid; MYPIN=fake1 cat a > out; exec sleep 100";
        let mut record = scene.backtrail(&[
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
            scene.shell("$B dump store/logs/*.btl | grep -q bin/sleep").status.success()
        });
        // A recorder that still runs keeps its log.
        scene.record(&[], &["true"]);
        assert!(!scene.shell("$B back out").status.success());

        record.kill().unwrap();
        record.wait().unwrap();
        kill(Pid::from_raw(scene.read("pid").trim().parse().unwrap()), Signal::SIGKILL).unwrap();
        scene.record(&[], &["true"]);
        let answer = scene.json(&["back", "out"]);
        assert_eq!(scene.sources_in(&answer), "a");
        assert!(answer.to_string().contains("MYPIN=") && !answer.to_string().contains("fake1"));
        assert_eq!(codes(&scene.json(&["status"])), ["log_cut"]);
    }
}

fn run_in(scene: &Scene, cgroup: &Cgroup, script: &str) {
    let script = format!("echo $$ > {}/cgroup.procs; {script}", cgroup.path());
    assert!(scene.shell(&script).status.success());
}

fn collecting_server<'a>(scene: &'a Scene, cgroup: &Cgroup) -> Server<'a> {
    let mut command =
        scene.backtrail(&["serve", "--collect", "--hold-ms", "0", "--cgroup", cgroup.path()]);
    command.stderr(Stdio::null());
    Server::from_command(scene, command)
}

fn wait_for_source(scene: &Scene, file: &str, source: &str) {
    wait_until(&format!("{file} comes from {source}"), || {
        let answer = scene.shell(&format!("$B back --format json {file}")).stdout;
        serde_json::from_slice(&answer).is_ok_and(|answer| scene.sources_in(&answer) == source)
    });
}

#[test]
fn a_killed_collecting_server_leaves_a_gap_until_the_next_writer() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let server = collecting_server(&scene, &cgroup);
    run_in(&scene, &cgroup, "cat a > out");
    wait_for_source(&scene, "out", "a");
    drop(server);
    assert_eq!(codes(&scene.json(&["status"])), ["not_yet_stored"]);
    scene.record(&[], &["true"]);
    assert_eq!(scene.sources_in(&scene.json(&["back", "out"])), "a");
    assert_eq!(codes(&scene.json(&["status"])), ["log_cut"]);
}

#[test]
fn a_collecting_server_outlasts_a_full_disk_and_says_so_meanwhile() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    // The mount is only this thread's, and its children's.
    nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
    let mount = "mount --make-rprivate /; mkdir store; mount -t tmpfs -o size=96m none store";
    assert!(scene.shell(mount).status.success());
    let server = collecting_server(&scene, &cgroup);
    run_in(&scene, &cgroup, "cat a > before");
    wait_for_source(&scene, "before", "a");

    // The server may give back room that it has reserved, so the disk is filled again and again.
    wait_until("answers say that the disk is full", || {
        scene.shell("cat /dev/zero >> store/fill");
        run_in(&scene, &cgroup, "for n in $(seq 30); do cat b > meanwhile; done");
        codes(&server.get("status", &[]).1).contains(&"disk_full")
    });
    fs::remove_file(scene.path("store/fill")).unwrap();
    run_in(&scene, &cgroup, "cat c > after");
    wait_for_source(&scene, "after", "c");
    wait_for_source(&scene, "meanwhile", "b");
    assert_eq!(codes(&scene.json(&["status"])), [""; 0]);
    assert!(server.stop());
    assert!(scene.shell("umount store").status.success());
}
