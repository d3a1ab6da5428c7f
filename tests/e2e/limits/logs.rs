//! Tests the limits on what logs hold, and on what answers list. Whatever is over a limit must be
//! refused, counted or reported as a gap.
//!
//! A *replay* turns an audit log into Backtrail's events by simulating the host's processes and
//! descriptors. The system call numbers are those of x86-64 (`arch=c000003e`). In scripts, `$B` is
//! the `backtrail` binary.

use backtrail_graph::{Graph, Source, SourceId, SourceOrigin, query};
use backtrail_tests::Fixture;
use serde_json::json;

use super::support::{assert_exit, filler};

/// Returns an audit record of a system call. `call` has the call's number, result and arguments.
fn audit_line(serial: usize, pid: usize, call: &str) -> String {
    let actor = format!("ppid=1 pid={pid} uid=0 comm=\"sh\" exe=\"/bin/sh\"");
    let stamp = format!("type=SYSCALL msg=audit(1700000000.250:{serial}):");
    format!("{stamp} arch=c000003e success=yes {actor} {call}\n")
}

/// The fields of a `close(9)`, a call that has no effect on the graph.
const CLOSE: &str = "syscall=3 exit=0 a0=9";

#[test]
fn the_hosts_and_the_depth_of_a_log_are_bounded() {
    let fixture = Fixture::default();
    let line = audit_line(1, 7, CLOSE);
    let hosts: String = (0..=10_000).map(|host| format!("node=h{host} {line}")).collect();
    fixture.write("hosts", hosts);
    assert_exit(&fixture, "$B import hosts", 1, "more than 10000 hosts");

    let deep = "[".repeat(127) + &"]".repeat(127);
    fixture.write("log", format!("node={} {line}{{\"a\":{deep}}}\n", filler(256)));
    let summary = fixture.json(&["import", "log"])["imports"][0].take();
    assert_eq!(summary["host"], filler(255));
    assert!(summary["skipped"].to_string().contains("128 deep"), "{summary}");
}

/// A record's time is when its call began, and its serial number gives the order in which calls
/// ended. Here the call that began last ends before all the others, so those are all under way at
/// once.
#[test]
fn more_calls_under_way_than_a_replay_can_order_are_a_gap() {
    let fixture = Fixture::default();
    let has_gap = |under_way: usize| {
        let lines =
            [1].into_iter().chain(3..3 + under_way).map(|serial| audit_line(serial, 7, CLOSE));
        let last = audit_line(2, 8, CLOSE).replace(".250:", ".750:");
        fixture.write("log", lines.collect::<String>() + &last);
        let data = format!("--data={under_way}");
        fixture.run(&["import", "log", &data]);
        fixture.json(&["status", &data])["gaps"] != json!([])
    };
    assert_eq!([16_384, 16_385].map(has_gap), [false, true]);
}

/// Process 7 makes an eventfd (call 290) as descriptor 4, later duplicates it (call 33) to 3, and
/// reads from that. The calls in between can fill the table of processes, or its table of
/// descriptors.
#[test]
fn a_descriptor_that_a_replay_has_no_room_for_is_shown_as_unknown() {
    let fixture = Fixture::default();
    let is_unknown = |host: &str, between: Vec<(usize, String)>| {
        let by_process_7 = |call: &str| (7, call.to_owned());
        let calls = [by_process_7("syscall=290 exit=4")].into_iter().chain(between);
        let calls =
            calls.chain(["syscall=33 exit=3 a0=4 a1=3", "syscall=0 exit=1 a0=3"].map(by_process_7));
        let lines = calls.enumerate().map(|(index, (pid, call))| audit_line(index + 1, pid, &call));
        fixture.write("log", lines.collect::<String>());
        fixture.run(&["import", "log", "--host", host]);
        fixture
            .json(&["back", "proc:7", "--host", host])
            .to_string()
            .contains("whatever descriptor")
    };
    let other_processes =
        |count: usize| (100..100 + count).map(|pid| (pid, CLOSE.to_owned())).collect::<Vec<_>>();
    let duplicate = |to: usize| (7, format!("syscall=33 exit={to} a0=4 a1={to:x}"));
    assert!(!is_unknown("few", other_processes(10)));
    assert!(is_unknown("processes", other_processes(20_001)));
    assert!(is_unknown("descriptors", (100..100 + 65_536).map(duplicate).collect::<Vec<_>>()));
}

#[test]
fn what_a_process_does_too_often_is_counted_or_a_gap() {
    let fixture = Fixture::default();
    let script = "
append_file('0', b'x')
for number in range(1001): os.rename(str(number), str(number + 1))
for number in range(2001): socket.socket(socket.AF_UNIX).bind(f'socket-{number}')
for blocks in 1024, 1025: libc.syscall(209, 0, blocks, 0) # io_submit
";
    fixture.record_python(&[], script);
    let file = &fixture.search("file:1001")[0];
    let process = &fixture.search("arg:socket-")[0];
    assert_eq!(json!([file["paths_omitted"], process["timeline_omitted"]]), json!([2, 1900]));
    assert_eq!(process["timeline"][99]["detail"], "(later ones are only in the log)");
    let gaps = fixture.json(&["status"])["gaps"].take();
    assert!(gaps[0]["lost"] == 1 && gaps.to_string().contains("could not be followed"), "{gaps}");
}

#[test]
fn sessions_past_the_latest_1000_are_counted() {
    let fixture = Fixture::default();
    let graph = Graph::open(&fixture.root.join("store")).unwrap();
    for number in 0..=1000 {
        let id = SourceId::recording(SourceOrigin::Import, "web", &format!("log{number}"));
        graph.put_source(&Source::new(id)).unwrap();
    }
    let listed = query::sessions(&graph, None).unwrap();
    assert_eq!((listed.sessions.len(), listed.omitted), (1000, 1));
}
