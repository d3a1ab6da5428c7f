//! Tests of flows that the replay must infer, because no audit record names both of their ends.
//!
//! The logs are written in the script language of `log.rs`, where `5 open a < 3` means that pid 5
//! opens the file `a` for reading as descriptor 3. `sources` lists the one-letter files that flow
//! into a file, so `"ab"` means that `a` and `b` reach it.

use crate::{AuditLog, Store};

/// Calls which show that the audit rules record `dup`, `close`, forks and exits.
const DESCRIPTOR_CALLS: &str = "9 dup 0 9; 9 close 9; 9 fork 8; 8 exit";

#[test]
fn a_pipeline_in_a_pid_namespace_is_joined() {
    let script = "5 pipe 3 4; 5 fork 6 106; 5 close 4; 5 fork 7 107; 5 close 3
        6 close 3; 6 dup 4 1; 6 exec cat; 7 dup 3 0; 7 close 3; 7 exec tee; 6 open a < 3; 7 open out > 4";
    assert_eq!(Store::from_script(&format!("{DESCRIPTOR_CALLS}; {script}")).sources("out"), "a");
}

#[test]
fn an_orphan_keeps_the_parent_that_forked_it() {
    for first in ["", "7 exec sleep"] {
        let script = format!(
            "5 fork 6; 6 exec dropper; 6 open a < 3; 6 read 3; 6 fork 7 107; 6 exit; 5 adopts 7
            {first}; 7 open out > 4"
        );
        assert_eq!(Store::from_script(&script).sources("out"), "a");
    }
    let sibling = "5 fork 6 106; 6 open a < 3; 6 read 3; 6 fork 7 107; 7 exit; 6 exit
        5 fork 8 108; 8 open out > 4";
    assert_eq!(Store::from_script(sibling).sources("out"), "");
}

#[test]
fn a_bridge_joins_a_connection_and_the_internet_does_not() {
    for (server, client, sources) in
        [("172.17.0.2", "172.17.0.1", "a"), ("192.0.2.2", "192.0.2.1", "")]
    {
        let script = format!(
            "7 socket 3; 7 bind 3 0.0.0.0:80; 5 open a < 3; 5 socket 4; 5 connect 4 {server}:80
            7 accept 3 {client}:4000 5; 7 open out > 6"
        );
        assert_eq!(Store::from_script(&script).sources("out"), sources);
    }
}

#[test]
fn an_accept_that_asks_for_no_address_may_be_of_a_unix_socket() {
    let log = AuditLog::from_script(
        "5 open a < 3; 5 connect 4 0.0.0.1:1; 7 accept 3 0.0.0.2:2 5; 7 open out > 6",
    );
    // The connect's address becomes the Unix socket `/s`, and the accept's address is left out.
    let text = log.text.replace("02000001000000010000000000000000", "01002F7300");
    let store = Store::empty();
    let lines: Vec<_> = text.lines().filter(|line| !line.contains("saddr=0200")).collect();
    store.import(&lines.join("\n"));
    assert_eq!(store.sources("out"), "a");
}

#[test]
fn a_file_outlives_the_number_of_its_device() {
    let mut log = AuditLog::from_script("5 open a < 3; 5 open file > 4; 5 exit");
    log.text = log.text.replace("dev=08:01", "dev=08:11");
    log.add("wait 1000; 7 open file < 3; 7 open out > 4");
    let store = Store::empty();
    store.import(&log.text);
    assert_eq!(store.sources("out"), "a");
}

#[test]
fn proc_leads_to_descriptors_and_memory() {
    for script in [
        "5 open a < 3; 7 open /proc/5/fd/3 < 3; 7 open out > 4",
        "7 exec victim; 5 open a < 3; 5 open /proc/7/mem >> 4; 5 exit; 7 open out > 4",
        "7 exec victim; 5 open a < 3; 5 read 3; 5 open /proc/7/mem >> 4; 5 write 4; 7 open out > 4; 7 write 4",
    ] {
        assert_eq!(Store::from_script(script).sources("out"), "a", "{script}");
    }
}

#[test]
fn close_on_exec_does_nothing_at_a_fork() {
    let script = "5 open log <cloexec 3; 5 fork 6; 7 open a < 3; 7 open log >> 4; 6 open out > 4";
    assert_eq!(Store::from_script(script).sources("out"), "a");
}

#[test]
fn a_cloned_range_may_be_of_any_open_file() {
    let script = "5 read 9; 5 write 9; 5 open a < 3; 5 open out >> 4; 5 clone-range 4";
    assert_eq!(Store::from_script(script).sources("out"), "a");
}
