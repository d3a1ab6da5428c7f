//! Tests of audit logs whose rules record only a few system calls. The replay must infer the flows
//! that were possible, and answers must say what the log lacks.
//!
//! The logs are written in the script language of `log.rs`, where `5 open a < 3` means that pid 5
//! opens the file `a` for reading as descriptor 3. `sources` lists the one-letter files that flow
//! into a file, so `"ab"` means that `a` and `b` reach it.

use crate::Store;

/// Whether the backward trace of the file `name` has a blind spot whose reason contains `words`.
fn has_blind_spot(store: &Store, name: &str, words: &str) -> bool {
    store.back(name).blind_spots.iter().any(|spot| spot.reason.contains(words))
}

#[test]
fn execs_alone_give_the_tree_and_say_what_they_lack() {
    let store =
        Store::from_script("5 exec bash; 5 begets 6; 6 exec sudo; 6 begets 7; 7 exec id -u");
    let answer = store.trace(backtrail_graph::Direction::Back, "proc:7");
    let mut pids: Vec<_> = answer.nodes.iter().filter_map(|node| node.attributes.pid).collect();
    pids.sort_unstable();
    assert_eq!(pids, [1, 5, 6, 7]);
    let init = answer.nodes.iter().find(|node| node.attributes.pid == Some(1)).unwrap();
    assert_eq!((&init.attributes.exe, init.attributes.uid), (&None, None));
    assert!(answer.blind_spots.iter().any(|spot| spot.reason.contains("opens; reads; writes")));
}

#[test]
fn an_open_stands_for_what_its_mode_allows() {
    let store = Store::from_script(
        "5 begets 6; 6 open out > 3; 6 exec cat; 6 open a < 3; 6 open b >> 4
        5 begets 7; 7 exec cat; 7 open c < 3",
    );
    assert_eq!((store.sources("out"), store.sources("b")), ("a".into(), "ab".into()));
    let answer = store.back("out");
    let flows = answer.edges.iter().filter(|edge| edge.op <= backtrail_graph::Op::Write);
    assert_eq!(flows.map(|edge| edge.inferred).collect::<Vec<_>>(), [true; 3]);
    assert!(has_blind_spot(&store, "out", "marked as inferred"));
}

#[test]
fn a_redirection_that_the_parent_opened_reaches_its_child() {
    let store = Store::from_script("5 open out cloexec 3; 5 begets 6; 6 exec cat; 6 open a < 3");
    assert_eq!(store.sources("out"), "a");
}

#[test]
fn an_inferred_flow_ends_with_a_close_or_some_time_after_its_process() {
    let later = "7 open b < 3; 7 open shared >> 4";
    let closed = Store::from_script(&format!(
        "5 dup 0 9; 5 open shared < 3; 5 open out > 4; 5 close 3; {later}"
    ));
    let quiet =
        Store::from_script(&format!("5 open shared < 3; 5 open out > 4; wait 61000; {later}"));
    let open = Store::from_script(&format!(
        "5 open shared < 3; 5 open out > 4; wait 1000; {later}; 5 exit"
    ));
    assert_eq!([closed, quiet, open].map(|store| store.sources("out")), ["", "", "b"]);
}

#[test]
fn reads_that_are_logged_for_one_process_or_one_time_vouch_for_no_other() {
    let full = "9 open z < 3; 9 read 3; 9 write 1";
    let store = Store::from_script(&format!("{full}; 5 open a < 3; 5 open out > 4; 5 exit"));
    assert_eq!(store.sources("out"), "a");
    let store = Store::from_script(&format!("{full}; rules; 9 open a < 3; 9 open out > 4; 9 exit"));
    assert_eq!(store.sources("out"), "az");
    assert!(has_blind_spot(&store, "out", "rules changed"));
}

#[test]
fn an_unknown_descriptor_is_shown_and_is_a_blind_spot() {
    let store = Store::from_script("5 read 9; 5 open out > 4; 5 write 4");
    assert!(
        store.back("out").nodes.iter().any(|node| node.label.contains("descriptor 9 of pid 5"))
    );
    assert!(has_blind_spot(&store, "out", "opened before the log began"));
}
