//! Tests the words that the command line prints for live recordings and for imported logs.
//! `graph/tests/store/sentences.rs` has the rules case by case.

use backtrail_tests::{DEMO_LOG, Fixture, Network};

#[test]
fn only_traffic_to_another_host_left_the_host() {
    let fixture = Fixture::default();
    let mut network = Network::new(&fixture);
    network.add_host(9);
    fixture.record_python(
        &[],
        "data = read_file('a')
for address in '127.0.0.2', '192.0.2.1', '192.0.2.9':
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect((address, 9)); sender.send(data)",
    );
    let words = &fixture.json(&["forward", "a", "--view", "story"])["words"];
    assert_eq!(words["indicators"]["addresses"], serde_json::json!(["192.0.2.9"]), "{words}");
    let left_host = words["left_host"].as_array().unwrap();
    assert_eq!(left_host.len(), 1, "{words}");
    assert!(left_host[0]["text"].as_str().unwrap().contains("sent data to 192.0.2.9:9"), "{words}");
}

#[test]
fn a_process_has_its_invoked_name_in_a_recording_and_in_an_audit_log() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "log"], "bash -c 'exec -a sshd cat a' > out; :");
    fixture.shell_ok(
        "$B import --host recorded log; $B dump --format audit log | $B import --host audited -",
    );
    for host in ["recorded", "audited"] {
        let tree = fixture.run(&["back", "out", "--host", host]);
        assert!(tree.contains("] sshd [exe cat] a") && tree.contains("] sh -ec"), "{tree}");
        let report = fixture.run(&["story", "out", "--host", host, "--format", "markdown"]);
        assert!(report.contains("`sshd [exe cat]` (pid"), "{report}");
    }
}

#[test]
fn the_tree_does_not_state_a_send_that_the_log_lacks() {
    let fixture = Fixture::default();
    // These are the x86-64 numbers of the calls that read, write, send and receive.
    fixture.shell_ok(&format!(
        "$B dump --format audit {DEMO_LOG} > full
        grep -E 'syscall=(0|1|44|45) ' full | grep -o 'audit([^)]*)' > transfers
        grep -vFf transfers full | $B import -"
    ));
    let tree = fixture.run(&["back", "net:203.0.113.9"]);
    assert!(tree.contains("opened, possibly sent by"), "{tree}");
    assert!(tree.contains("may have sent data to 203.0.113.9:80"), "{tree}");
    assert!(!tree.contains(") sent data"), "{tree}");
}

#[test]
fn the_text_timeline_tells_a_repeated_action_once() {
    let fixture = Fixture::default();
    let _network = Network::new(&fixture);
    fixture.record_python(
        &["--no-reduce"],
        "for _ in range(3): socket.socket().connect_ex(('127.0.0.1', 9))
append_file('out', b'x')",
    );
    let tree = fixture.run(&["back", "out"]);
    let refusals: Vec<_> = tree.lines().filter(|line| line.contains("ECONNREFUSED")).collect();
    assert!(matches!(refusals[..], [only] if only.ends_with(", 3 times")), "{tree}");
}
