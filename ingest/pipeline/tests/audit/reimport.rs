//! Tests that the graph depends only on which events the store has been given, and not on how often,
//! in which parts or in which order they were imported.
//!
//! A *journal* is the stored events of one host, and a *replay* turns them into the graph. `log.rs`
//! defines the script language, and `sources` lists the one-letter files that flow into a file.

use std::time::Duration;

use backtrail_graph::maintenance;
use backtrail_graph::retention::{self, RetentionPolicy};
use backtrail_graph::{Time, query};

use crate::{AuditLog, Store};

const SCRIPT: &str = "5 open a < 3; 5 open out > 4; 5 pipe 5 6; wait 10; 5 fork 6; 6 exec cat --token=hush
    6 read 3; wait 4000000; 6 write 6; 6 exit; blocked 4000000; 5 read 5; wait 10; 5 write 4; 5 rename out final";

/// What the tests compare between two stores.
#[derive(Debug, PartialEq)]
struct Contents {
    edges: u64,
    answer: query::Answer,
}

fn contents(store: &Store) -> Contents {
    Contents { edges: query::status(&store.graph).unwrap().edges, answer: store.back("final") }
}

/// Returns the text of the log of `SCRIPT`, and the contents of a store that imported it in one piece.
fn whole_import() -> (String, Contents) {
    let store = Store::from_script(SCRIPT);
    assert_eq!(store.sources("final"), "a");
    (AuditLog::from_script(SCRIPT).text, contents(&store))
}

#[test]
fn parts_of_a_log_give_its_graph_in_either_order() {
    let (text, expected) = whole_import();
    for (cut, _) in text.match_indices('\n').filter(|(offset, _)| offset + 1 < text.len()) {
        let (first, second) = text.split_at(cut + 1);
        for parts in [[first, second], [second, first]] {
            let store = Store::empty();
            for part in parts {
                store.import(part);
            }
            assert_eq!(contents(&store), expected, "cut at byte {cut}");
        }
    }
}

#[test]
fn a_log_that_has_grown_adds_only_what_is_new() {
    let (text, expected) = whole_import();
    let store = Store::empty();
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
    let (text, expected) = whole_import();
    let store = Store::empty();
    store.add_to_journal(&text);
    assert!(store.gaps()[0].reason.contains("did not finish"));
    assert_eq!(store.import(&text).new_events, 0);
    assert_eq!((contents(&store), store.gaps()), (expected, Vec::new()));
}

#[test]
fn a_restored_store_goes_on_where_its_backup_was() {
    let (text, expected) = whole_import();
    let old = Store::empty();
    let new = Store::empty();
    // Call 231 is `exit_group`.
    let exit_call = text.find("syscall=231").unwrap();
    let (first, second) = text.split_at(text[..exit_call].rfind('\n').unwrap() + 1);
    old.import(first);
    maintenance::copy(&old.graph, &new.graph).unwrap();
    new.import(second);
    assert_eq!(contents(&new), expected);
}

#[test]
fn secrets_stay_out_of_the_journal_and_retention_deletes_it() {
    let mut log = AuditLog::from_script(SCRIPT);
    let store = Store::from_script(SCRIPT);
    let journal = || store.graph.journal("import/audit/localhost/0");
    let bytes = |chunk| zstd::decode_all(&store.graph.read_chunk(chunk).unwrap()[..]).unwrap();
    let stored: String =
        journal().iter().map(|chunk| String::from_utf8_lossy(&bytes(chunk)).into_owned()).collect();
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
    let pids: Vec<_> =
        store.back("copy").nodes.iter().filter_map(|node| node.attributes.pid).collect();
    assert!(pids.contains(&8) && pids.contains(&5), "{pids:?}");
}

#[test]
fn a_title_that_the_kernel_has_cut_stays_so_when_redaction_shortens_it() {
    let mut text = String::new();
    let store = Store::empty();
    // The kernel truncates a title to 128 bytes, which is the length of this one.
    let title = format!("sh\0--token={}", "x".repeat(117));
    let title: String = title.bytes().map(|byte| format!("{byte:02X}")).collect();
    for line in AuditLog::from_script("5 open out > 4; 5 write 4").text.lines() {
        text += &format!("{line}\n");
        if let Some(fields) = line.strip_prefix("type=SYSCALL ") {
            let stamp = fields.split(' ').next().unwrap();
            text += &format!("type=PROCTITLE {stamp} proctitle={title}\n");
        }
    }
    store.import(&text);
    let nodes = store.back("out").nodes;
    let shell = &nodes.iter().find(|node| node.attributes.pid == Some(5)).unwrap().attributes;
    assert_eq!((&*shell.argv.as_ref().unwrap()[1], shell.argv_cut), ("--token=[redacted]", true));
}
