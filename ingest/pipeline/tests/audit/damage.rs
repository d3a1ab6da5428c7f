//! Tests of audit logs that were filtered, coloured, archived or concatenated before their import.
//!
//! The logs are written in the script language of `log.rs`, where `5 open a < 3` means that pid 5
//! opens the file `a` for reading as descriptor 3. `sources` lists the one-letter files that flow
//! into a file, so `"ab"` means that `a` and `b` reach it.

use backtrail_ingest::{Import, replay};

use crate::{AuditLog, Store};

const COPY: &str = "5 open a < 3; 5 open out > 4";

#[test]
fn an_event_that_lacks_a_record_is_a_gap() {
    let text = AuditLog::from_script(&format!("5 exec cp; {COPY}")).text;
    for lost in ["exit=3 ", "name=\"a\""] {
        let store = Store::empty();
        let lines: Vec<_> = text.lines().filter(|line| !line.contains(lost)).collect();
        store.import(&lines.join("\n"));
        assert!(store.back("out").gaps[0].reason.contains("lacks the record"), "{lost}");
    }
}

#[test]
fn colours_and_the_headers_of_tar_are_left_out() {
    let text = AuditLog::from_script(COPY).text;
    let coloured = text.replace("\"a\"", "\"\x1b[01;31m\x1b[Ka\x1b[m\x1b[K\"");
    for text in [coloured, format!("audit.log\0\0ustar  \0root\0\0{text}\0\0\0")] {
        let store = Store::empty();
        assert!(store.import(&text).stats.skipped.is_empty());
        assert_eq!(store.sources("out"), "a");
    }
}

#[test]
fn a_log_of_several_hosts_is_not_stored_as_one() {
    let text = AuditLog::from_script(COPY).text;
    let with_host =
        |host| -> String { text.lines().map(|line| format!("node={host} {line}\n")).collect() };
    let both = with_host("one") + &with_host("two");
    let store = Store::empty();
    let import = Import { host: Some("x"), ..Import::default() };
    assert!(import.run_any_format(&store.graph, both.as_bytes()).is_err());
    assert!(replay(&store.graph, &Default::default()).unwrap().is_empty());
}
