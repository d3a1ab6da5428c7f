//! Tests that audit logs which name no host are stored as one machine's only if their serial numbers
//! and times allow that.
//!
//! The logs are written in the script language of `log.rs`. A *stamp* is an event's time and serial
//! number, and the *journal* is the events that the store has.

use backtrail_graph::query;
use backtrail_ingest::{Error, Import};

use crate::{AuditLog, Store};

/// Returns a log of ten execs, ten seconds apart.
fn machine_log(first_serial: u32, first_pid: u32, delay_ms: u32) -> String {
    let pids = first_pid..first_pid + 10;
    let execs: String = pids.map(|pid| format!("{pid} exec true; wait 10000;")).collect();
    AuditLog::from_script(&format!("serial {first_serial}; wait {delay_ms}; {execs}")).text
}

/// Adds `text` to the store's journal, and returns whether it was refused as another machine's log.
fn is_refused(store: &Store, text: &str) -> bool {
    let outcome = Import::default().run_any_format(&store.graph, text.as_bytes());
    assert!(matches!(outcome, Ok(_) | Err(Error::TwoMachines)));
    outcome.is_err()
}

#[test]
fn another_machines_log_is_refused_and_leaves_nothing() {
    let first = machine_log(5000, 300, 0);
    for (case, second) in [
        ("unrelated serials", machine_log(900_000, 700, 1000)),
        ("serials that are close", machine_log(5100, 700, 1000)),
        ("the same serials at other times", machine_log(5000, 700, 1000)),
        ("a boot of its own", machine_log(1, 700, 35_000)),
    ] {
        let store = Store::empty();
        assert!(is_refused(&store, &(first.clone() + &second)), "{case}, in one file");
        assert!(store.graph.sources().is_empty(), "{case}");

        store.import(&first);
        let before = query::status(&store.graph).unwrap();
        assert!(is_refused(&store, &second), "{case}");
        let after = query::status(&store.graph).unwrap();
        assert_eq!((after.edges, after.gaps), (before.edges, before.gaps), "{case}");
        let named = Import { host: Some("db"), ..Import::default() };
        assert!(named.run_any_format(&store.graph, second.as_bytes()).is_ok(), "{case}");
    }
}

#[test]
fn other_events_with_the_stamps_of_stored_ones_are_refused() {
    let store = Store::empty();
    store.import(&machine_log(5000, 300, 0));
    assert!(is_refused(&store, &machine_log(5000, 700, 0)));
}

#[test]
fn one_machines_logs_are_taken_however_they_overlap() {
    let whole = machine_log(5000, 300, 0);
    let every_other = |parity: u32| {
        let is_wanted = |line: &&str| {
            let serial = line.split([':', ')']).nth(1).unwrap();
            serial.parse::<u32>().unwrap() % 2 == parity
        };
        whole.split_inclusive('\n').filter(is_wanted).collect::<String>()
    };
    for (case, parts) in [
        ("the same log", [whole.clone(), whole.clone()]),
        ("two filters of one log", [every_other(0), every_other(1)]),
        ("a reboot", [whole.clone(), machine_log(1, 300, 200_000)]),
        (
            "a clock that was set back",
            [machine_log(5000, 300, 60_000), machine_log(5010, 400, 1000)],
        ),
    ] {
        assert!(!is_refused(&Store::empty(), &parts.concat()), "{case}, in one file");
        for order in [[0, 1], [1, 0]] {
            let store = Store::empty();
            assert!(order.iter().all(|&index| !is_refused(&store, &parts[index])), "{case}");
        }
    }
}
