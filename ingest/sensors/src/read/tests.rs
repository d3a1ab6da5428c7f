//! Tests of the reader on hand-written logs: other architectures, wrappers and tools than the
//! end-to-end tests can produce, and input that is malformed or over a limit.
//!
//! An `arch` is c000003e for x86-64, 40000003 for i386, c00000b7 for arm64, c0000015 and 80000015
//! for little- and big-endian ppc64, and 80000016 for s390x. Unquoted text in a raw record is hex.

use std::io::Write;

use serde_json::Value;

use super::*;
use crate::{Address, Notice, SensorEvent, Syscall};

const ACTOR: &str =
    "ppid=1 pid=7 auid=4294967295 uid=0 ses=4294967295 comm=\"sh\" exe=\"/bin/sh\" key=(null)";

/// Everything that a reader gave for one log.
struct Outcome {
    events: Vec<ParsedEvent>,
    stats: ReadStats,
    error: Option<Error>,
}

fn read_log(text: &[u8], options: DateOptions) -> Outcome {
    let mut reader = Reader::new(decompress(text).unwrap(), options);
    let mut events = Vec::new();
    loop {
        match reader.next_event() {
            Ok(Some(event)) => events.push(event),
            end => return Outcome { events, stats: reader.stats().clone(), error: end.err() },
        }
    }
}

/// Reads a log that must have no error and no skipped line. Local times are in UTC.
fn read_events(text: &str) -> Vec<SensorEvent> {
    let Outcome { events, stats, error } =
        read_log(text.as_bytes(), DateOptions::parse(Some("UTC"), None).unwrap());
    assert!(error.is_none() && stats.skipped.is_empty(), "{error:?} {:?}", stats.skipped.keys());
    events.into_iter().map(|parsed| *parsed.event).collect()
}

fn error_message(text: &[u8]) -> String {
    read_log(text, DateOptions::default()).error.unwrap().to_string()
}

/// Returns a raw record. All have the same stamp, and so belong to one event.
fn record(record_type: &str, fields: &str) -> String {
    format!("type={record_type} msg=audit(1700000000.250:9): {fields}\n")
}

fn syscall_record(arch: &str, number: u32, args: &str) -> String {
    record("SYSCALL", &format!("arch={arch} syscall={number} success=yes exit=0 {args} {ACTOR}"))
}

/// Returns a record as `ausearch -i` prints it.
fn interpreted_record(date: &str, record_type: &str, fields: &str) -> String {
    format!("type={record_type} msg=audit({date}.250:9) : {fields} \n")
}

#[test]
fn every_architecture_gives_the_same_connect() {
    let little_endian = "saddr=020001BBC00002090000";
    let big_endian = "saddr=000201BBC00002090000";
    let socketcall = record("SOCKETCALL", "nargs=3 a0=3 a1=0 a2=10");
    let direct = |arch, number, address| {
        syscall_record(arch, number, "a0=3 a1=0 a2=10 a3=0") + &record("SOCKADDR", address)
    };
    let multiplexed = |arch, address| {
        syscall_record(arch, 102, "a0=3 a1=ff a2=1 a3=1")
            + &socketcall
            + &record("SOCKADDR", address)
    };
    let expected = read_events(&direct("c000003e", 42, little_endian));
    assert_eq!(expected[0].address, Some(Address::Ip("192.0.2.9:443".parse().unwrap())));
    assert_eq!(expected[0].call.unwrap().syscall, Syscall::Connect);
    for log in [
        direct("c00000b7", 203, little_endian),
        direct("40000003", 362, little_endian),
        direct("c0000015", 328, little_endian),
        direct("80000015", 328, big_endian),
        multiplexed("40000003", little_endian),
        multiplexed("80000016", big_endian),
    ] {
        assert_eq!(read_events(&log), expected, "{log}");
    }
}

#[test]
fn arguments_are_put_where_x86_64_has_them() {
    let args =
        |log: String| read_events(&log)[0].call.map(|call| (call.syscall, call.args)).unwrap();
    assert_eq!(
        args(syscall_record("80000016", 120, "a0=aa a1=11 a2=0 a3=0")),
        (Syscall::Clone, [0x11, 0xaa, 0, 0])
    );
    assert_eq!(
        args(syscall_record("40000003", 194, "a0=3 a1=0 a2=1 a3=0")),
        (Syscall::Ftruncate, [3, 1, 0, 0])
    );
    assert_eq!(
        args(syscall_record("40000003", 117, "a0=b a1=5 a2=0 a3=0")),
        (Syscall::Msgsnd, [5, 0, 0, 0])
    );
    assert_eq!(
        args(syscall_record("80000015", 54, "a0=3 a1=20006601 a2=0 a3=0")),
        (Syscall::Ioctl, [3, 0x5451, 0, 0])
    );
}

#[test]
fn wrappers_give_the_host_and_change_nothing_else() {
    let plain = syscall_record("c000003e", 3, "a0=3");
    let kernel = plain.replace("SYSCALL msg=", "1300 ");
    let message = serde_json::json!(plain.split_once("): ").unwrap().1.trim_end());
    for (log, host) in [
        (format!("Apr  1 11:49:33 web1 audisp-syslog[5]: {plain}"), Some("web1")),
        (format!("<14>1 2023-11-14T22:13:20.2Z web1 audispd - - - {plain}"), Some("web1")),
        (format!("Tue 2023-11-14 22:13:20 UTC web1 kernel: audit: {kernel}"), Some("web1")),
        (format!("Sep  6 11:23:47 web1 kernel: [   31.024982] audit: {kernel}"), Some("web1")),
        (format!("Sep  6 11:23:47 relay audispd: node=web1 {plain}"), Some("web1")),
        (format!("[   31.024982] audit: {kernel}"), None),
        (format!("[Tue Nov 14 22:13:20 2023] audit: {kernel}"), None),
        (format!("audit.log.1:17:{plain}"), None),
        (format!("\0\0\u{feff}  {}", plain.replace('\n', "\r")), None),
        (
            format!(
                r#"{{"_HOSTNAME":"web1","_AUDIT_TYPE":"1300","_AUDIT_ID":"9","MESSAGE":{message},
                "_SOURCE_REALTIME_TIMESTAMP":"1700000000250000"}}"#
            ),
            Some("web1"),
        ),
    ] {
        assert_eq!(read_events(&log), read_events(&plain), "{log}");
        assert_eq!(
            read_log(log.as_bytes(), DateOptions::default()).events[0].host.as_deref(),
            host,
            "{log}"
        );
    }
}

#[test]
fn quoted_text_is_no_record_and_no_field() {
    let forged = syscall_record("c000003e", 59, "a0=0");
    assert!(
        error_message(format!("Apr 1 11:49:33 web1 sshd[5]: Invalid user x: {forged}").as_bytes())
            .contains("no event")
    );
    let login = record("USER_LOGIN", "pid=7 uid=5 ses=3 msg='pid=1 uid=0 ses=4 res=success'");
    let actor = read_events(&login).remove(0).actor.unwrap();
    assert_eq!((actor.pid, actor.user.uid, actor.session), (7, Some(5), Some(3)));
}

#[test]
fn split_arguments_are_joined_in_any_order() {
    let parts = ["argc=3 a0=\"sh\" a1_len=10 a1[0]=6120", " a1[1]=620A63 a2=\"\""];
    let [first, second] = parts.map(|fields| record("EXECVE", fields));
    let arguments = |log: &str| {
        read_events(log).remove(0).arguments.map(|argv| (argv.bytes, argv.is_truncated)).unwrap()
    };
    assert_eq!(arguments(&format!("{second}{first}{second}")), (b"sh\0a b\nc\0\0".to_vec(), false));
    assert_eq!(arguments(&first), (b"sh\0a \0".to_vec(), true));
    let interpreted = interpreted_record(
        "2023-11-14 22:13:20",
        "EXECVE",
        r"argc=3 a0=sh a1_len=9 a1[0]=a  a1[1]=b\012c a2=x a3=y",
    );
    assert_eq!(arguments(&interpreted), (b"sh\0a b\nc\0x a3=y\0".to_vec(), false));
}

#[test]
fn interpreted_records_say_what_raw_ones_do() {
    let raw = record(
        "SYSCALL",
        &format!(
            "arch=c000003e syscall=257 success=no exit=-13 a0=ffffff9c a1=1 a2=80241 a3=0 {ACTOR}"
        ),
    ) + &record(
        "PATH",
        "item=0 name=2F6120696E6F64653D31 inode=5 dev=08:01 mode=0104755 nametype=CREATE",
    );
    let fields = "arch=x86_64 syscall=openat success=no exit=EACCES(Permission denied) a0=AT_FDCWD a1=0x1 \
        a2=O_WRONLY|O_CREAT|O_TRUNC|O_CLOEXEC a3=0x0 ppid=1 pid=7 auid=unset uid=unknown(0) ses=unset comm=sh exe=/bin/sh key=(null)";
    let path = "item=0 name=/a inode=1 inode=5 dev=08:01 mode=file,suid,755 nametype=CREATE";
    let date = "11/14/23 22:13:20";
    assert_eq!(
        read_events(
            &(interpreted_record(date, "PATH", path)
                + &interpreted_record(date, "SYSCALL", fields))
        ),
        read_events(&raw)
    );
}

#[test]
fn a_local_time_is_never_guessed() {
    let read = |dates: &[&str], zone, order| {
        let log: String =
            dates.iter().map(|date| interpreted_record(date, "CWD", "cwd=/")).collect();
        let outcome = read_log(log.as_bytes(), DateOptions::parse(zone, order).unwrap());
        match outcome.error {
            Some(error) => error.to_string(),
            None => (outcome.events.last().unwrap().event.time_ns / 1_000_000_000).to_string(),
        }
    };
    let utc = Some("UTC");
    let paris = Some("Europe/Paris");
    let june = "05/06/2019 00:00:00";
    assert!(read(&["16/05/2019 00:00:00"], None, None).contains("--timezone"));
    assert!(read(&[june], utc, None).contains("--date-order"));
    assert_eq!(read(&[june], utc, Some("dmy")), "1559692800");
    assert_eq!(read(&["16/05/2019 00:00:00", june], Some("+02:00"), None), "1559685600");
    assert!(read(&["2019-10-27 02:30:00"], paris, None).contains("clock change"));
    assert!(
        DateOptions::parse(Some("Mars"), None).is_err()
            && DateOptions::parse(None, Some("md")).is_err()
    );
}

#[test]
fn a_last_line_that_is_cut_never_says_anything_else() {
    let log = syscall_record("c000003e", 2, "a0=3 a1=241")
        + &record("CWD", "cwd=2F612062")
        + &record("PATH", "item=0 name=2F612062 inode=512 dev=08:01 mode=0100644 nametype=CREATE")
        + &record("PROCTITLE", "proctitle=6100622063");
    let whole = read_events(&log).remove(0);
    for len in 1..log.len() {
        for ParsedEvent { mut event, .. } in
            read_log(&log.as_bytes()[..len], DateOptions::default()).events
        {
            event.merge(whole.clone());
            assert_eq!(*event, whole, "{}", &log[..len]);
        }
    }
}

#[test]
fn a_notice_of_loss_gets_the_time_of_a_neighbour() {
    let loss = "[ 5.1] audit: audit_lost=12 audit_rate_limit=0\n";
    let event = syscall_record("c000003e", 3, "a0=3");
    for log in
        [format!("{loss}{event}"), format!("{event}kauditd_printk_skb: 5 callbacks suppressed")]
    {
        let events = read_events(&log);
        assert!(events.iter().any(|event| event.notice == Some(Notice::Lost(None))
            && event.time_ns == 1_700_000_000_250_000_000));
    }
}

#[test]
fn json_may_be_indented_or_in_an_array_and_a_bad_line_is_alone() {
    let lines = include_str!("../../../../tests/fuzz/seeds/laurel/copy.jsonl");
    let objects: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(read_events(&serde_json::to_string(&objects).unwrap()), read_events(lines));
    assert_eq!(read_events(&serde_json::to_string_pretty(&objects).unwrap()), read_events(lines));
    let deep = "{\"a\":".repeat(200);
    let Outcome { events, stats, .. } =
        read_log(format!("\n{{\"ID\":\n{lines}{deep}\n{lines}").as_bytes(), DateOptions::default());
    assert_eq!(events.len(), objects.len() * 2);
    let skipped_lines: Vec<_> =
        stats.skipped.into_values().flat_map(|skipped| skipped.lines).collect();
    assert_eq!(skipped_lines, [2, 9]);
}

#[test]
fn limits_skip_or_refuse() {
    let event = syscall_record("c000003e", 3, "a0=3");
    let Outcome { events, stats, .. } =
        read_log(format!("{}\n{event}", "x".repeat(17 << 20)).as_bytes(), DateOptions::default());
    assert_eq!((events.len(), &stats.skipped["longer than 16 MiB"].lines), (1, &vec![1]));
    let compressed = |megabyte: &[u8], count| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(event.as_bytes()).unwrap();
        for _ in 0..count {
            encoder.write_all(megabyte).unwrap();
        }
        encoder.finish().unwrap()
    };
    assert!(error_message(&compressed(&[0; 1 << 20], 100)).contains("have no event"));
    assert!(
        error_message(&compressed((" ".repeat(1 << 20) + &event).as_bytes(), 300))
            .contains("2000 times")
    );
    assert!(
        error_message(b"Apr 1 11:49:33 web1 audit[5]: SYSCALL arch=c000003e")
            .contains("lacks audit's stamps")
    );
}
