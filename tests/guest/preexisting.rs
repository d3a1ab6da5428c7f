//! Tests a recording of the whole host with processes that began before it: their descriptors,
//! blocked calls and shared memory must still carry flows.
//!
//! A *token* is the content of the source file `a` or `b`, which is that file's own name. In an
//! answer, `older` marks a process that began before the recording.

use std::fs;

use backtrail_tests::wait_until;
use serde_json::json;

use crate::host::{Host, Process, process_node, timeline_entries};

/// Starts a command, and returns once it is blocked in a read.
fn start_blocked(host: &Host, command: &[&str]) -> Process {
    let reader = host.spawn(command);
    let wchan = format!("/proc/{}/wchan", reader.pid());
    wait_until("the read blocks", || fs::read_to_string(&wchan).unwrap().ends_with("pipe_read"));
    reader
}

#[test]
fn a_preexisting_process_has_its_parent_arguments_and_descriptors() {
    let host = Host::guest();
    host.run("mkfifo gate");
    // The shell opens its files, and then blocks on the FIFO until the recording has started.
    let script = "exec 3<a 4<b 5>out; read go <>gate; cat <&3 >&5";
    let command = ["/bin/sh", "-ec", script, "two words"];
    let shell = start_blocked(&host, &command);
    let pid = shell.pid();

    let recorder = host.start_recorder();
    host.run("echo > gate");
    shell.join();
    recorder.stop();

    assert_eq!(host.read("out"), "a");
    let answer = host.fixture.json(&["back", "out"]);
    assert_eq!(host.fixture.sources_in(&answer), "a", "b was open, but not read");
    let shell = process_node(&answer, pid);
    let parent = process_node(&answer, std::process::id());
    assert_eq!((&shell["older"], &shell["argv"]), (&json!(true), &json!(command)));
    let mut edges = answer["edges"].as_array().unwrap().iter();
    assert!(edges.any(|edge| edge["cause"] == parent["id"] && edge["effect"] == shell["id"]));
    let open = timeline_entries(shell, "had-open");
    for path in ["a", "b", "out"].map(|name| host.fixture.path(name)) {
        let has_path = |detail: &str| detail.contains(&path);
        assert!(open.iter().any(|entry| has_path(entry["detail"].as_str().unwrap())), "{shell}");
    }
    let cat = &host.fixture.json(&["search", "exe:cat"])["nodes"][0];
    assert!(cat["pid"].is_u64() && cat["older"].is_null(), "{cat}");
}

#[test]
fn a_read_that_blocked_before_the_start_carries_its_token() {
    let host = Host::guest();
    host.run("mkfifo first second");
    let readers = ["first", "second"].map(|fifo| {
        let script = format!("exec head -c1 <>{fifo} >{fifo}.out");
        start_blocked(&host, &["sh", "-ec", &script])
    });

    let recorder = host.start_recorder();
    host.run("cat a > first; cat b > second");
    for reader in readers {
        reader.join();
    }
    recorder.stop();

    for (out, token) in [("first.out", "a"), ("second.out", "b")] {
        assert_eq!(host.read(out), token);
        assert_eq!(host.traced_sources(out), token);
    }
}

/// A Python script that copies a source file to `SOURCE.out` through anonymous shared memory, once
/// `go` exists. Its two processes wait only for directories and for an exit, which carry no data.
const RELAY: &str = "import mmap, os, sys, time
source = sys.argv[1]
memory = mmap.mmap(-1, 4096)
if not os.fork():
    os.mkdir(source + '.mapped')
    while not os.path.exists('go'): time.sleep(0.05)
    memory[:1] = open(source, 'rb').read()
    os._exit(0)
assert os.wait()[1] == 0
with open(source + '.out', 'wb') as out: out.write(memory[:1])
";

#[test]
fn a_mapping_shared_before_the_start_carries_its_token() {
    let host = Host::guest();
    let relays = ["a", "b"].map(|source| {
        let relay = host.spawn(&["/usr/bin/python3", "-IS", "-c", RELAY, source]);
        host.wait_for_file(&format!("{source}.mapped"));
        relay
    });

    let recorder = host.start_recorder();
    host.run("mkdir go");
    for relay in relays {
        relay.join();
    }
    recorder.stop();

    for (out, token) in [("a.out", "a"), ("b.out", "b")] {
        assert_eq!(host.read(out), token);
        assert_eq!(host.traced_sources(out), token);
    }
}
