//! The graph depends only on which events the store has been given.

use std::time::Duration;

use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::{Time, query};

use crate::{AuditLog, Store};

const SCRIPT: &str = "5 open a < 3; 5 open out > 4; 5 pipe 5 6; wait 10; 5 fork 6; 6 exec cat --token=hush
    6 read 3; wait 4000000; 6 write 6; 6 exit; blocked 4000000; 5 read 5; wait 10; 5 write 4; 5 rename out final";

fn contents(store: &Store) -> (u64, query::Answer) {
    (query::status(&store.graph).unwrap().edges, store.back("final"))
}

fn whole_import() -> (String, (u64, query::Answer)) {
    let store = Store::from_script(SCRIPT);
    assert_eq!(store.sources("final"), "a");
    (AuditLog::from_script(SCRIPT).text, contents(&store))
}

#[test]
fn parts_of_a_log_give_its_graph_in_either_order() {
    let (text, expected) = whole_import();
    for (cut, _) in text.match_indices('\n').filter(|(at, _)| at + 1 < text.len()) {
        let (first, second) = text.split_at(cut + 1);
        for parts in [[first, second], [second, first]] {
            let store = Store::empty();
            parts.iter().for_each(|part| drop(store.import(part)));
            assert_eq!(contents(&store), expected, "cut at byte {cut}");
        }
    }
}

#[test]
fn a_log_that_has_grown_adds_only_what_is_new() {
    let ((text, expected), store) = (whole_import(), Store::empty());
    let mut new = 0;
    for cut in (300..text.len()).step_by(97).chain([text.len()]) {
        new += store.import(&text[..cut]).new_events;
    }
    assert_eq!(contents(&store), expected);
    let again = store.import(&text);
    assert_eq!((again.new_events, new >= again.events), (0, true));
}

#[test]
fn a_journal_that_has_not_been_replayed_is_a_gap() {
    let ((text, expected), store) = (whole_import(), Store::empty());
    store.add_to_journal(&text);
    assert!(store.gaps()[0].reason.contains("did not finish"));
    assert_eq!(store.import(&text).new_events, 0);
    assert_eq!((contents(&store), store.gaps()), (expected, Vec::new()));
}

#[test]
fn a_restored_store_goes_on_where_its_backup_was() {
    let ((text, expected), [old, new]) = (whole_import(), [(); 2].map(|()| Store::empty()));
    let (first, second) =
        text.split_at(text.find("syscall=231").and_then(|at| text[..at].rfind('\n')).unwrap() + 1);
    old.import(first);
    retention::copy(&old.graph, &new.graph).unwrap();
    new.import(second);
    assert_eq!(contents(&new), expected);
}

#[test]
fn secrets_stay_out_of_the_journal_and_retention_deletes_it() {
    let (mut log, store) = (AuditLog::from_script(SCRIPT), Store::from_script(SCRIPT));
    let journal = || store.graph.journal("import/audit/localhost/0");
    let bytes = |chunk| zstd::decode_all(&store.graph.read_chunk(chunk).unwrap()[..]).unwrap();
    let stored = String::from_iter(
        journal().iter().map(|c| String::from_utf8_lossy(&bytes(c)).into_owned()),
    );
    assert!(stored.contains("--token=") && !stored.contains("hush"));

    let retention = RetentionPolicy {
        max_age: Some(Duration::from_secs(1)),
        max_bytes: None,
        drops_imports: true,
    };
    assert_eq!(
        retention::prune(&store.graph, &retention, Time(1_700_002_000 * 1_000_000_000))
            .unwrap()
            .slices,
        1
    );
    assert!(journal().is_empty());
    log.text.clear();
    log.add("wait 10; 8 open final < 3; 8 read 3; 8 open copy > 4; 8 write 4");
    store.import(&log.text);
    assert!(store.back("final").gaps.iter().any(|gap| gap.reason.contains("retention")));
    let pids =
        Vec::from_iter(store.back("copy").nodes.iter().filter_map(|node| node.attributes.pid));
    assert!(pids.contains(&8) && pids.contains(&5), "{pids:?}");
}

#[test]
fn a_title_that_the_kernel_has_cut_stays_so_when_redaction_shortens_it() {
    let (mut text, store) = (String::new(), Store::empty());
    let title = format!("sh\0--token={}", "x".repeat(117));
    let title = String::from_iter(title.bytes().map(|byte| format!("{byte:02X}")));
    for line in AuditLog::from_script("5 open out > 4; 5 write 4").text.lines() {
        text += &format!("{line}\n");
        if let Some(rest) = line.strip_prefix("type=SYSCALL ") {
            text +=
                &format!("type=PROCTITLE {} proctitle={title}\n", rest.split(' ').next().unwrap());
        }
    }
    store.import(&text);
    let nodes = store.back("out").nodes;
    let shell = &nodes.iter().find(|node| node.attributes.pid == Some(5)).unwrap().attributes;
    assert_eq!((&*shell.argv.as_ref().unwrap()[1], shell.argv_cut), ("--token=[redacted]", true));
}
