//! Tests commands with bad input, damaged logs, hostile names and a machine that cannot record.
//! Each failure must be one line that names the cause and the remedy, and must lose no data.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name.
//! `traced_sources` returns those that a file came from. In scripts, `$B` is the `backtrail`
//! binary.

use std::fs;

use backtrail_tests::Fixture;
use serde_json::json;

/// Asserts that a script fails with one line of standard error, which contains all the phrases.
fn assert_fails_with(fixture: &Fixture, script: &str, phrases: &[&str]) {
    let output = fixture.shell(script);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{script} succeeded");
    assert_eq!(error.lines().count(), 1, "{script}: {error}");
    assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{script}: {error}");
}

#[test]
fn a_machine_that_cannot_record_says_why() {
    let fixture = Fixture::default();
    let without_capabilities =
        "setpriv --bounding-set=-bpf,-perfmon,-sys_admin $B record -o log -- touch ran";
    assert_fails_with(&fixture, without_capabilities, &["CAP_BPF", "sudo"]);
    let without_btf =
        "unshare -m sh -ec 'mount -t tmpfs none /sys/kernel/btf; $B record -o log -- touch ran'";
    assert_fails_with(&fixture, without_btf, &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
    assert_fails_with(&fixture, "$B record -o missing/log -- touch ran", &["missing/log", "-o"]);
    assert_fails_with(
        &fixture,
        "$B record -o log -- ./no-such-program",
        &["no-such-program", "No such file"],
    );
    assert!(!fixture.exists("ran") && !fixture.exists("log"));
}

#[test]
fn a_full_disk_is_named() {
    let fixture = Fixture::default();
    fixture.write("big", [0; 300_000]);
    let flood = "dd if=big of=copy bs=1 status=none";
    let on_small_disk = |command: &str| {
        format!(
            "mkdir -p small; unshare -m sh -ec 'mount -t tmpfs -o size=128k none small; {command}'"
        )
    };
    let record = format!("$B record -o small/log --no-reduce -- {flood}");
    assert_fails_with(&fixture, &on_small_disk(&record), &["No space left", "free some space"]);
    // The command itself has run to its end, although its recorder failed.
    assert_eq!(fs::metadata(fixture.path("copy")).unwrap().len(), 300_000);
    fixture.record_shell(&["-o", "log", "--no-reduce"], flood);
    assert_fails_with(
        &fixture,
        &on_small_disk("$B import --data small log"),
        &["is full", "free some space"],
    );
}

#[test]
fn a_bad_query_gets_a_remedy() {
    let fixture = Fixture::default();
    assert_fails_with(&fixture, "$B back a", &["no store", "backtrail record"]);
    fixture.record_shell(&[], "cat a > report");
    assert_fails_with(
        &fixture,
        "$B back reprot",
        &["nothing recorded matches", &fixture.path("report")],
    );
    assert_fails_with(&fixture, "$B forward proc:0", &["proc:0", "status"]);
    assert_fails_with(&fixture, "$B back net:nowhere", &["no IP address", "net:IP[:PORT]"]);
    assert_eq!(fixture.json(&["search", "file:reprot"])["nodes"], json!([]));
    assert_fails_with(&fixture, "$B search a --cursor x", &["not a cursor"]);
    assert_fails_with(&fixture, "$B search a --since now --until '1h ago'", &["swap"]);
    assert_fails_with(&fixture, "$B show '/*'", &["several nodes", "search"]);
    assert_fails_with(&fixture, "$B status --format csv", &["that format is for back"]);
    assert_fails_with(&fixture, "$B prune", &["--max-age"]);
    assert_fails_with(&fixture, "$B restore nowhere", &["no backup", "nowhere"]);
    assert_fails_with(&fixture, "$B status --server nowhere", &["http://"]);
}

#[test]
fn a_foreign_file_does_not_keep_the_others_out() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "log"], "cat a > out");
    assert_fails_with(
        &fixture,
        "$B import /bin/sh log",
        &["/bin/sh", "no event in a known format"],
    );
    assert_eq!(fixture.traced_sources("out"), "a");
    assert_fails_with(&fixture, "$B stats /dev/null", &["empty"]);
    assert_fails_with(&fixture, "$B dump .", &["directory"]);
}

#[test]
fn a_damaged_log_imports_what_is_whole_until_a_good_copy_comes() {
    let fixture = Fixture::default();
    fixture.record_shell(
        &["-o", "log"],
        "cat a > early; sleep 0.5; cat b > late; sleep 0.5; cat c > last",
    );
    // The damage is two thirds of the way into the log, after the records of `early`.
    let log = fs::read(fixture.path("log")).unwrap();
    let mut corrupt = log.clone();
    corrupt[log.len() * 2 / 3] ^= 1;
    for (name, bytes) in [("cut", &log[..log.len() * 2 / 3]), ("corrupt", &corrupt)] {
        fixture.write(name, bytes);
        let output = fixture.shell(&format!("rm -rf store; $B import {name} --format json"));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let offset = report["imports"][0]["damage"][0].as_u64().unwrap();
        assert!(offset > 0 && offset <= log.len() as u64 * 2 / 3);
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("at byte {offset}")));
        let answer = fixture.json(&["back", "early"]);
        assert!(
            fixture.file_names_in(&answer).contains("a") && answer["gaps"] != json!([]),
            "{name}"
        );

        fixture.run(&["import", "log", name]);
        assert_eq!(
            ["early", "late", "last"].map(|file| fixture.traced_sources(file)),
            ["a", "b", "c"]
        );
    }
}

#[test]
fn hostile_names_stay_text() {
    let fixture = Fixture::default();
    fixture.record_python(
        &["-o", "log"],
        r"
name = b'evil\x1b[2J\n\xff\\\xc2\x9b\xe2\x80\xae'
append_file(name, read_file('a')); os.execv('/bin/cat', [name, '--', name])
",
    );
    fixture.run(&["import", "log"]);
    for format in ["text", "json"] {
        for query in [["forward", "a"], ["search", "evil"], ["dump", "log"]] {
            let text = fixture.run(&[&query[..], &["--format", format]].concat());
            assert!(
                text.contains("evil") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
                "{text:?}"
            );
        }
    }
    for format in ["opm", "prov", "dot", "csv"] {
        let text = fixture.run(&["forward", "a", "--format", format]);
        assert!(
            text.contains("evil") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{text:?}"
        );
    }
    assert!(!fixture.run(&["show", "*evil*"]).contains(['\x1b', '\u{9b}', '\u{202e}']));
    // JSON has the name itself, with invalid UTF-8 and backslashes escaped. It works as a target.
    let path = fixture.json(&["search", "file:*evil*"])["nodes"][0]["path"].clone();
    assert_eq!(path, fixture.path("evil\x1b[2J\n\\xff\\\\\u{9b}\u{202e}"));
    assert_eq!(fixture.traced_sources(path.as_str().unwrap()), "a");
}
