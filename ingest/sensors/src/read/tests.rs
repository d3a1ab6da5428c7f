//! The forms of a log that a host here does not write, and what is no log.

use std::io::Write;

use super::*;
use crate::{Address, Notice, Syscall};

const ACTOR: &str =
    "ppid=1 pid=7 auid=4294967295 uid=0 ses=4294967295 comm=\"sh\" exe=\"/bin/sh\" key=(null)";

fn read_with(text: &[u8], options: DateOptions) -> (Vec<ParsedEvent>, ReadStats, Option<Error>) {
    let (mut reader, mut all) = (Reader::new(decompress(text).unwrap(), options), Vec::new());
    loop {
        match reader.next_event() {
            Ok(Some(found)) => all.push(found),
            end => return (all, reader.stats().clone(), end.err()),
        }
    }
}

fn reports(text: &str) -> Vec<SensorEvent> {
    let (all, tally, error) =
        read_with(text.as_bytes(), DateOptions::parse(Some("UTC"), None).unwrap());
    assert!(error.is_none() && tally.skipped.is_empty(), "{error:?} {:?}", tally.skipped.keys());
    all.into_iter().map(|found| *found.event).collect()
}

fn refusal(text: &[u8]) -> String {
    read_with(text, DateOptions::default()).2.unwrap().to_string()
}

fn record(kind: &str, fields: &str) -> String {
    format!("type={kind} msg=audit(1700000000.250:9): {fields}\n")
}

fn call(arch: &str, number: u32, args: &str) -> String {
    record("SYSCALL", &format!("arch={arch} syscall={number} success=yes exit=0 {args} {ACTOR}"))
}

fn shown(date: &str, kind: &str, fields: &str) -> String {
    format!("type={kind} msg=audit({date}.250:9) : {fields} \n")
}

#[test]
fn every_architecture_gives_the_same_connect() {
    let (little, big) = ("saddr=020001BBC00002090000", "saddr=000201BBC00002090000");
    let inner = record("SOCKETCALL", "nargs=3 a0=3 a1=0 a2=10");
    let direct = |arch, number, address| {
        call(arch, number, "a0=3 a1=0 a2=10 a3=0") + &record("SOCKADDR", address)
    };
    let multiplexed = |arch, address| {
        call(arch, 102, "a0=3 a1=ff a2=1 a3=1") + &inner + &record("SOCKADDR", address)
    };
    let expected = reports(&direct("c000003e", 42, little));
    assert_eq!(expected[0].address, Some(Address::Ip("192.0.2.9:443".parse().unwrap())));
    assert_eq!(expected[0].call.unwrap().syscall, Syscall::Connect);
    for log in [
        direct("c00000b7", 203, little),
        direct("40000003", 362, little),
        direct("c0000015", 328, little),
        direct("80000015", 328, big),
        multiplexed("40000003", little),
        multiplexed("80000016", big),
    ] {
        assert_eq!(reports(&log), expected, "{log}");
    }
}

#[test]
fn arguments_are_put_where_x86_64_has_them() {
    let args = |log: String| reports(&log)[0].call.map(|call| (call.syscall, call.args)).unwrap();
    assert_eq!(
        args(call("80000016", 120, "a0=aa a1=11 a2=0 a3=0")),
        (Syscall::Clone, [0x11, 0xaa, 0, 0])
    );
    assert_eq!(
        args(call("40000003", 194, "a0=3 a1=0 a2=1 a3=0")),
        (Syscall::Ftruncate, [3, 1, 0, 0])
    );
    assert_eq!(args(call("40000003", 117, "a0=b a1=5 a2=0 a3=0")), (Syscall::Msgsnd, [5, 0, 0, 0]));
    assert_eq!(
        args(call("80000015", 54, "a0=3 a1=20006601 a2=0 a3=0")),
        (Syscall::Ioctl, [3, 0x5451, 0, 0])
    );
}

#[test]
fn wrappers_give_the_host_and_change_nothing_else() {
    let plain = call("c000003e", 3, "a0=3");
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
        assert_eq!(reports(&log), reports(&plain), "{log}");
        assert_eq!(
            read_with(log.as_bytes(), DateOptions::default()).0[0].host.as_deref(),
            host,
            "{log}"
        );
    }
}

#[test]
fn quoted_text_is_no_record_and_no_field() {
    let forged = call("c000003e", 59, "a0=0");
    assert!(
        refusal(format!("Apr 1 11:49:33 web1 sshd[5]: Invalid user x: {forged}").as_bytes())
            .contains("no event")
    );
    let login = record("USER_LOGIN", "pid=7 uid=5 ses=3 msg='pid=1 uid=0 ses=4 res=success'");
    let actor = reports(&login).remove(0).actor.unwrap();
    assert_eq!((actor.pid, actor.user.uid, actor.session), (7, Some(5), Some(3)));
}

#[test]
fn split_arguments_are_joined_in_any_order() {
    let parts = ["argc=3 a0=\"sh\" a1_len=10 a1[0]=6120", " a1[1]=620A63 a2=\"\""];
    let [first, second] = parts.map(|fields| record("EXECVE", fields));
    let arguments = |log: &str| {
        reports(log).remove(0).arguments.map(|all| (all.bytes, all.is_truncated)).unwrap()
    };
    assert_eq!(arguments(&format!("{second}{first}{second}")), (b"sh\0a b\nc\0\0".to_vec(), false));
    assert_eq!(arguments(&first), (b"sh\0a \0".to_vec(), true));
    let interpreted = shown(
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
        reports(&(shown(date, "PATH", path) + &shown(date, "SYSCALL", fields))),
        reports(&raw)
    );
}

#[test]
fn a_local_time_is_never_guessed() {
    let read = |dates: &[&str], zone, order| {
        let log = String::from_iter(dates.iter().map(|date| shown(date, "CWD", "cwd=/")));
        let (all, _, error) = read_with(log.as_bytes(), DateOptions::parse(zone, order).unwrap());
        error.map_or_else(
            || (all.last().unwrap().event.time_ns / 1_000_000_000).to_string(),
            |e| e.to_string(),
        )
    };
    let (utc, paris, june) = (Some("UTC"), Some("Europe/Paris"), "05/06/2019 00:00:00");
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
    let log = call("c000003e", 2, "a0=3 a1=241")
        + &record("CWD", "cwd=2F612062")
        + &record("PATH", "item=0 name=2F612062 inode=512 dev=08:01 mode=0100644 nametype=CREATE")
        + &record("PROCTITLE", "proctitle=6100622063");
    let whole = reports(&log).remove(0);
    for len in 1..log.len() {
        for ParsedEvent { event: mut report, .. } in
            read_with(&log.as_bytes()[..len], DateOptions::default()).0
        {
            report.merge(whole.clone());
            assert_eq!(*report, whole, "{}", &log[..len]);
        }
    }
}

#[test]
fn a_notice_of_loss_gets_the_time_of_a_neighbour() {
    let (loss, event) =
        ("[ 5.1] audit: audit_lost=12 audit_rate_limit=0\n", call("c000003e", 3, "a0=3"));
    for log in
        [format!("{loss}{event}"), format!("{event}kauditd_printk_skb: 5 callbacks suppressed")]
    {
        let all = reports(&log);
        assert!(all.iter().any(|one| one.notice == Some(Notice::Lost(None))
            && one.time_ns == 1_700_000_000_250_000_000));
    }
}

#[test]
fn json_may_be_indented_or_in_an_array_and_a_bad_line_is_alone() {
    let lines = include_str!("../../../../tests/fuzz/seeds/laurel/copy.jsonl");
    let objects =
        Vec::from_iter(lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert_eq!(reports(&serde_json::to_string(&objects).unwrap()), reports(lines));
    assert_eq!(reports(&serde_json::to_string_pretty(&objects).unwrap()), reports(lines));
    let deep = "{\"a\":".repeat(200);
    let (all, tally, _) = read_with(
        format!("\n{{\"ID\":\n{lines}{deep}\n{lines}").as_bytes(),
        DateOptions::default(),
    );
    assert_eq!(all.len(), objects.len() * 2);
    assert_eq!(
        Vec::from_iter(tally.skipped.into_values().flat_map(|skipped| skipped.lines)),
        [2, 9]
    );
}

#[test]
fn limits_skip_or_refuse() {
    let event = call("c000003e", 3, "a0=3");
    let (all, tally, _) =
        read_with(format!("{}\n{event}", "x".repeat(17 << 20)).as_bytes(), DateOptions::default());
    assert_eq!((all.len(), &tally.skipped["longer than 16 MiB"].lines), (1, &vec![1]));
    let packed = |megabyte: &[u8], count| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(event.as_bytes()).unwrap();
        (0..count).for_each(|_| encoder.write_all(megabyte).unwrap());
        encoder.finish().unwrap()
    };
    assert!(refusal(&packed(&[0; 1 << 20], 100)).contains("have no event"));
    assert!(
        refusal(&packed((" ".repeat(1 << 20) + &event).as_bytes(), 300)).contains("2000 times")
    );
    assert!(
        refusal(b"Apr 1 11:49:33 web1 audit[5]: SYSCALL arch=c000003e")
            .contains("lacks audit's stamps")
    );
}
