//! Tests the flags and output of the everyday commands: `import`, `back`, `forward`, `search` and
//! `stats`.
//!
//! A `Fixture` starts with the source files `a` to `d`, each of which holds its own name. So the
//! sources "ab" are the files `a` and `b`. In scripts, `$B` is the `backtrail` binary.

use std::os::unix::fs::PermissionsExt;

use backtrail_tests::{DEMO_LOG, Fixture};
use serde_json::json;

#[test]
fn importing_twice_changes_nothing() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "log"], "cat a | sort > x; mv x out; ln -s out link; rm b");
    assert_eq!(std::fs::metadata(fixture.path("log")).unwrap().permissions().mode() & 0o777, 0o600);
    fixture.shell_ok("$B import - < log");
    let state = || [fixture.json(&["status"]), fixture.json(&["back", "out"])];
    let first = state();
    let [status, _] = &first;
    assert!(status["nodes"].as_u64() > Some(10) && status["edges"].as_u64() > Some(10));
    assert_eq!(fixture.json(&["import", "log"])["imports"][0]["already_imported"], true);
    assert_eq!(state(), first);
}

/// With reduction, a flow may have been repeated later in its window without a record. So `early`
/// cannot be ruled out then, although it was written before the given time.
#[test]
fn at_and_since_bound_a_trace() {
    for (flags, reached) in
        [(&["--no-reduce"][..], &["a", "late", "out"][..]), (&[], &["a", "early", "late", "out"])]
    {
        let fixture = Fixture::default();
        let time = fixture.record_shell(
            flags,
            "cat a > out; cat a > early; date +%s.%N; cat b a > out; cat a > late",
        );
        assert_eq!(
            [fixture.traced_sources_with("out", &["--at", &time]), fixture.traced_sources("out")],
            ["a", "ab"]
        );
        assert_eq!(fixture.traced_sources_with("out", &["--at", "1h ago"]), "");
        let names = fixture.file_names_in(&fixture.json(&["forward", "a", "--since", &time]));
        assert_eq!(names.iter().collect::<Vec<_>>(), reached);
    }
}

#[test]
fn limits_are_named_with_their_frontier() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a > x; cat x > out");
    let answer = fixture.json(&["forward", "a", "--depth", "2"]);
    assert_eq!(answer["truncated"]["limit"], "depth");
    let next = format!("id:{}", answer["truncated"]["frontier"][0].as_str().unwrap());
    assert!(fixture.file_names_in(&fixture.json(&["forward", &next])).contains("out"));
    assert!(fixture.run(&["back", "out", "--max-nodes", "3"]).contains("TRUNCATED by --max-nodes"));

    let page = fixture.json(&["search", "exe:cat", "--limit", "1"]);
    let next_page = fixture.json(&[
        "search",
        "exe:cat",
        "--limit",
        "1",
        "--cursor",
        page["cursor"].as_str().unwrap(),
    ]);
    assert!(next_page["cursor"].is_null() && next_page["nodes"][0]["id"] != page["nodes"][0]["id"]);
}

/// A story folds the system file `old`, but not `planted`, which the recording saw being written.
/// Both are on a tmpfs in a private mount namespace.
#[test]
fn the_story_folds_only_what_is_routine() {
    let fixture = Fixture::default();
    let output = fixture.shell(
        "unshare -m sh -ec 'mount -t tmpfs none /usr/local; cp b /usr/local/old
        $B record -- sh -ec \"cat a > /usr/local/planted; cat /usr/local/planted /usr/local/old > out\"'",
    );
    assert!(output.status.success(), "{output:?}");
    let story = fixture.run(&["back", "out"]);
    let full = fixture.run(&["back", "out", "--view", "full"]);
    let is_shown = |text: &str, name: &str| text.lines().any(|line| line.ends_with(name));
    assert!(
        is_shown(&story, " /usr/local/planted") && is_shown(&story, &fixture.path("a")),
        "{story}"
    );
    assert!(!is_shown(&story, " /usr/local/old") && is_shown(&full, " /usr/local/old"));
    let story = fixture.json(&["back", "out", "--view", "story"]);
    let full = fixture.json(&["back", "out"]);
    let count = |answer: &serde_json::Value| answer["nodes"].as_array().unwrap().len() as u64;
    assert_eq!(count(&story) + story["folded"].as_u64().unwrap(), count(&full));
}

#[test]
fn a_name_on_two_hosts_needs_one_to_be_picked() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "one"], "cat a > out");
    fixture.record_shell(&["-o", "two"], "cat b > out");
    fixture.run(&["import", "--host", "web1", "one"]);
    fixture.run(&["import", "--host", "web2", "two"]);
    assert!(String::from_utf8_lossy(&fixture.shell("$B back out").stderr).contains("(web1, web2)"));
    assert_eq!(fixture.traced_sources_with("out", &["--host", "web1"]), "a");
    assert_eq!(fixture.json(&["back", "out", "--host", "web2"])["blind_spots"][0]["host"], "web2");
}

/// `dd` makes about 10,100 calls. The results are in thousands: of calls, records and suppressed
/// events.
#[test]
fn stats_accounts_for_repeats() {
    let fixture = Fixture::default();
    fixture.write("big", [0; 5050]);
    let stats = |flags: &[&str]| {
        fixture.record_shell(
            &[&["--force", "-o", "log"], flags].concat(),
            "dd if=big of=copy bs=1 status=none",
        );
        let stats = fixture.json(&["stats", "log"]);
        assert_eq!(stats["bytes"], std::fs::metadata(fixture.path("log")).unwrap().len());
        assert_eq!(stats["lost"], json!(0));
        let suppressed =
            stats["suppressed"].as_object().unwrap().values().map(|count| count.as_u64().unwrap());
        [stats["syscalls"].as_u64().unwrap(), stats["records"].as_u64().unwrap(), suppressed.sum()]
            .map(|count| count / 1000)
    };
    assert_eq!([stats(&[]), stats(&["--no-reduce"])], [[10, 0, 10], [10, 10, 0]]);
}

#[test]
fn the_bundled_recording_tells_the_demo() {
    let fixture = Fixture::default();
    fixture.run(&["import", DEMO_LOG]);
    let tree = fixture.run(&["back", "net:203.0.113.9"]);
    assert!(
        ["customers.csv", "update.sh", "198.51.100.7"].iter().all(|part| tree.contains(part)),
        "{tree}"
    );
    assert!(!tree.contains("GAP"));
}

/// A truncated answer prints the command that continues it. Following those must reach every file.
#[test]
fn a_truncated_trace_says_how_to_go_on() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "read -r x < a || :; for i in 1 2 3 4 5 6; do echo > f$i; done");
    let mut command = "$B forward a".to_owned();
    let mut output = String::new();
    for _ in 0..6 {
        let text =
            String::from_utf8(fixture.shell(&format!("{command} --max-nodes 3")).stdout).unwrap();
        output += &text;
        let Some(next) = text.lines().find_map(|line| line.strip_prefix("  backtrail ")) else {
            break;
        };
        command = format!("$B {next}");
    }
    assert!(
        (1..=6).all(|number| output.contains(&fixture.path(&format!("f{number}")))),
        "{output}"
    );
    assert_eq!(fixture.search("file:f?").len(), 6);
    assert!(fixture.shell_stderr("$B search f --host typo").contains("no host"));
}
