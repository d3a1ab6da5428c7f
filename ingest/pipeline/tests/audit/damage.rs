//! Logs that have been through other hands.

use backtrail_ingest::{Import, replay};

use crate::{AuditLog, Store};

const COPY: &str = "5 open a < 3; 5 open out > 4";

#[test]
fn an_event_that_lacks_a_record_is_a_gap() {
    let text = AuditLog::from_script(&format!("5 exec cp; {COPY}")).text;
    for lost in ["exit=3 ", "name=\"a\""] {
        let store = Store::empty();
        store.import(&Vec::from_iter(text.lines().filter(|it| !it.contains(lost))).join("\n"));
        assert!(store.back("out").gaps[0].reason.contains("lacks the record"), "{lost}");
    }
}

#[test]
fn colours_and_the_headers_of_tar_are_left_out() {
    let text = AuditLog::from_script(COPY).text;
    let coloured = text.replace("\"a\"", "\"\x1b[01;31m\x1b[Ka\x1b[m\x1b[K\"");
    for text in [coloured, format!("audit.log\0\0ustar  \0root\0\0{text}\0\0\0")] {
        let store = Store::empty();
        assert!(store.import(&text).tally.skipped.is_empty());
        assert_eq!(store.sources("out"), "a");
    }
}

#[test]
fn a_log_of_several_hosts_is_not_stored_as_one() {
    let text = AuditLog::from_script(COPY).text;
    let of = |host| String::from_iter(text.lines().map(|line| format!("node={host} {line}\n")));
    let (store, import) = (Store::empty(), Import { host: Some("x"), ..Import::default() });
    assert!(import.run_any_format(&store.graph, (of("one") + &of("two")).as_bytes()).is_err());
    assert!(replay(&store.graph, &Default::default()).unwrap().is_empty());
}
