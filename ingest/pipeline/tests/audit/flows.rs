//! Tests of audit logs whose rules record every relevant system call. Such a log must give exactly
//! the flows that happened.
//!
//! The logs are written in the script language of `log.rs`, where `5 open a < 3` means that pid 5
//! opens the file `a` for reading as descriptor 3. `sources` lists the one-letter files that flow
//! into a file, so `"ab"` means that `a` and `b` reach it.

use backtrail_graph::Direction;

use crate::{AuditLog, Store};

/// Imports `script`, and checks each `(file, sources)` pair against [`Store::sources`].
#[track_caller]
fn check(script: &str, expected: &[(&str, &str)]) -> Store {
    let store = Store::from_script(script);
    for (name, sources) in expected {
        assert_eq!(store.sources(name), *sources, "{name}");
    }
    store
}

#[test]
fn descriptors_are_copied_inherited_and_closed_by_an_exec() {
    let script = "5 open x < 7; 5 read 7; 5 open out > 3; 5 open other cloexec 4; 5 fork 6
        6 dup 3 1; 6 close 3; 6 exec cat; 6 open a < 3; 6 read 3; 6 write 1; 6 write 4; 5 write 4";
    let store = check(script, &[("out", "ax"), ("other", "x")]);
    assert!(
        store.back("out").edges.iter().filter(|edge| edge.inferred).all(|edge| {
            matches!(edge.op, backtrail_graph::Op::Fork | backtrail_graph::Op::Exec)
        })
    );
    assert!(store.gaps().is_empty());
}

#[test]
fn a_child_may_act_before_its_fork_returns() {
    let script = "5 open x < 7; 5 read 7; 5 open out > 1; 5 begets 6; 6 begets 7
        7 open a < 3; 7 read 3; 7 write 1; 7 exit; 6 fork 7; 6 exit; 5 fork 6; 5 close 1";
    let store = check(script, &[("out", "ax")]);
    let pids = store.trace(Direction::Forward, "/w/x").nodes;
    assert_eq!(pids.iter().filter(|node| node.attributes.pid.is_some()).count(), 3);
}

#[test]
fn a_fork_in_a_pid_namespace_leaves_the_hosts_process_alone() {
    let script = "7 open b < 3; 7 read 3; 7 open other > 4
        50 open x < 7; 50 read 7; 50 open out > 1; 50 fork 60 7; 50 close 1
        60 open a < 3; 60 read 3; 60 write 1; 7 write 4";
    check(script, &[("out", "ax"), ("other", "b")]);
}

#[test]
fn a_pidfd_is_not_taken_for_a_pid() {
    let script = "7 open other > 4; 8 open out > 4; 5 open a < 3; 5 read 3
        5 pidfd-signal 7; 5 pidfd-signal 7 8; 7 write 4; 8 write 4";
    check(script, &[("out", "a"), ("other", "")]);
}

#[test]
fn a_reader_may_be_logged_before_its_writer() {
    let script = "5 pipe 3 4; 5 fork 6; 5 fork 7; 7 open out > 1; wait 3000; 6 open a < 5; 6 read 5
        blocked 3000; 7 read 3; 7 write 1; 6 write 4; 6 open b < 5; 6 read 5; 6 write 4";
    check(script, &[("out", "a")]);
}

#[test]
fn a_slow_write_reaches_those_who_read_meanwhile() {
    let script = "5 open a < 3; 5 read 3; 5 open file > 4; 6 open file < 3; 6 open out > 4; wait 20
        6 read 3; 6 write 4; blocked 20; 5 write 4";
    check(script, &[("out", "a")]);
}

#[test]
fn inode_numbers_and_pids_are_used_again() {
    let script =
        "5 read 0; 5 open b < 9; 5 fork 6; 6 open a < 3; 6 read 3; 6 open old > 4; 6 write 4
        6 unlink old; 6 exit; wait 50; 5 fork 6; 6 open new > 4; 6 read 9; 6 write 4";
    let store = check(script, &[("old", "a"), ("new", "b")]);
    let roots = ["old", "new"].map(|name| {
        let answer = store.back(name);
        answer.nodes.into_iter().find(|node| node.id == answer.roots[0]).unwrap().attributes
    });
    assert_eq!((roots[0].inode, &roots[1].paths[..]), (roots[1].inode, &["/w/new".to_owned()][..]));
}

#[test]
fn names_start_from_open_directories_and_follow_renames() {
    let script = "5 open sub/ < 8; 5 open a < 3; 5 read 3; 5 open part > 4 8; 5 write 4
        6 open b < 3; 6 read 3; 6 open out > 4; 6 write 4; 6 open copy > 5; 6 write 5
        7 open c < 3; 7 read 3; 7 open next > 4; 7 write 4; 7 rename next out; 7 rename sub/ moved/";
    check(script, &[("moved/part", "a"), ("out", "c"), ("copy", "b")]);
}

#[test]
fn each_local_connection_joins_its_own_ends() {
    let client = |pid, source| {
        format!(
            "{pid} open {source} < 4; {pid} read 4; {pid} socket 3; {pid} connect 3 127.0.0.1:80"
        )
    };
    let script = format!(
        "5 socket 3; 5 bind 3 0.0.0.0:80; 5 fork 6; 5 fork 7; 5 fork 8
        {}; 10 send 3; 8 accept 3 192.0.2.9:999 4; 6 accept 3 127.0.0.1:1111 4; wait 50
        7 accept 3 127.0.0.1:2222 4; {}; 11 send 3
        6 read 4; 6 open first > 5; 6 write 5; 7 read 4; 7 open second > 5; 7 write 5
        8 read 4; 8 open remote > 5; 8 write 5",
        client(10, "a"),
        client(11, "b"),
    );
    let store = check(&script, &[("first", "a"), ("second", "b"), ("remote", "")]);
    let reached = store.trace(Direction::Forward, "net:192.0.2.9").nodes;
    assert!(reached.iter().any(|node| node.label == "remote"));
}

#[test]
fn a_listener_that_is_older_than_the_log_is_joined_by_inference() {
    let script = "10 open a < 4; 10 read 4; 10 socket 3; 10 connect 3 127.0.0.1:80; 10 send 3
        5 accept 3 127.0.0.1:1111 4; 5 read 4; 5 open out > 5; 5 write 5";
    check(script, &[("out", "a")]);
}

#[test]
fn a_session_leads_to_its_login_even_if_that_is_logged_late() {
    let script =
        "5 fork 6; 6 session 9; 6 fork 7; 7 exec bash; 7 open out > 1; wait 5; 6 login 192.0.2.7
        80 session 9; 80 open orphan > 1; 5 open other > 3";
    let store = Store::from_script(script);
    let has_login =
        |name| store.back(name).nodes.iter().any(|node| node.label == "ssh login from 192.0.2.7");
    assert_eq!(["out", "orphan", "other"].map(has_login), [true, true, false]);
    let reached = store.trace(Direction::Forward, "net:192.0.2.7").nodes;
    assert!(reached.iter().any(|node| node.label == "out"));
}

#[test]
fn missing_serials_are_a_gap_and_a_rollover_is_not() {
    let flow = "5 open a < 3; 5 read 3; 5 open out > 4";
    let store = check(&format!("serial 4294967294; {flow}; 5 write 4"), &[("out", "a")]);
    assert!(store.gaps().is_empty());
    let store = check(&format!("{flow}; lose 7; 5 write 4"), &[("out", "a")]);
    let lost: Vec<_> = store.back("out").gaps.iter().map(|gap| gap.lost).collect();
    assert_eq!(lost, [Some(7)]);
}

#[test]
fn only_files_outlast_a_reboot() {
    let script = "5 open a < 3; 5 read 3; 5 open kept > 4; 5 write 4; 5 open b < 3; 5 read 3
        wait 30000; serial 2; 5 open kept < 3; 5 read 3; 5 open out > 4; 5 write 4";
    let store = check(script, &[("out", "a")]);
    assert!(store.gaps()[0].reason.contains("started again"));
}

#[test]
fn a_call_that_waited_since_before_the_log_is_no_reboot() {
    let script = "5 open a < 3; 5 read 3; 5 open out > 4; blocked 9000000; 6 read 0; 5 write 4";
    assert!(check(script, &[("out", "a")]).gaps().is_empty());
}

#[test]
fn a_name_means_the_file_that_was_renamed_over_it() {
    for name in 0..16 {
        let others: String = (0..name).map(|other| format!("6 open x{other} < 3; ")).collect();
        let mut log = AuditLog::from_script(&format!("{others} 6 open n{name} < 3"));
        log.text.clear();
        log.add(&format!("5 open a < 3; 5 read 3; 5 open t > 4; 5 write 4; 5 rename t n{name}"));
        let store = Store::empty();
        store.import(&log.text);
        assert_eq!(store.sources(&format!("n{name}")), "at");
    }
}

#[test]
fn a_connection_from_before_the_log_has_the_peer_that_it_was_asked_for() {
    let store =
        Store::from_script("5 getpeername 0 192.0.2.7:99; 5 read 0; 5 open out > 3; 5 write 3");
    let mut peers = store.back("out").nodes.into_iter().filter_map(|node| node.attributes.remote);
    assert_eq!(peers.next().as_deref(), Some("192.0.2.7:99"));
}

#[test]
fn the_last_exec_before_a_reboot_keeps_its_description() {
    let store = Store::from_script("5 fork 6; 6 exec less; wait 100000; serial 1; 7 exec init");
    let answer = store.trace(backtrail_graph::Direction::Back, "exe:less");
    assert!(answer.nodes.iter().any(|node| node.label == "less" && node.attributes.pid == Some(6)));
}
