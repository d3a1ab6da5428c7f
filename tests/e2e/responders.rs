//! Tests what incident responders look for beside flows: users and logins, each process's timeline
//! of notable calls, hashes of executables, long paths and arguments, and redaction. The scenarios
//! are in `cases/responders.py`.
//!
//! A scenario's process *announces* its pid under a name, by which `announced_process` finds its
//! node. A `Fixture` starts with the source files `a` to `d`, each of which holds its own name.

use std::fs;

use backtrail_tests::{Fixture, scenario_command};
use serde_json::{Value, json};

/// Returns a fixture in which a scenario has been recorded.
fn record_scenario(function: &str) -> Fixture {
    let fixture = Fixture::default();
    fixture.record(&[], &scenario_command(function, &[]));
    fixture
}

/// Returns whether the process's timeline has an entry for `event` whose detail contains `detail`,
/// and whose error is `error`.
fn has_event(process: &Value, event: &str, detail: &str, error: Option<&str>) -> bool {
    process["timeline"].as_array().into_iter().flatten().any(|entry| {
        entry["event"] == event
            && entry["time"].is_string()
            && entry["detail"].as_str().unwrap_or_default().contains(detail)
            && entry["error"].as_str() == error
    })
}

fn has_op(answer: &Value, op: &str) -> bool {
    answer["edges"].as_array().unwrap().iter().any(|edge| edge["op"] == op)
}

#[test]
fn users_capabilities_and_logins_are_followed() {
    let fixture = record_scenario("responders.identities");
    let dropped = fixture.announced_process("drops_root");
    assert_eq!(
        json!([dropped["uid"], dropped["gid"], dropped["user"]]),
        json!([65534, 65534, "nobody"])
    );
    assert!(has_event(&dropped, "user", "", None), "{dropped}");

    let limited = fixture.announced_process("drops_capabilities");
    let hex = limited["capabilities"].as_str().unwrap().trim_start_matches("0x");
    // These are the bits of `CAP_CHOWN` and `CAP_KILL`.
    assert_eq!(u64::from_str_radix(hex, 16), Ok(0x21));
    assert!(has_event(&limited, "capabilities", "", None), "{limited}");

    assert!(has_event(&fixture.announced_process("logs_in"), "login", "", None));
    let shell = fixture.announced_process("after_sudo");
    let session = fixture.announced_number("session");
    assert_eq!(
        json!([shell["user"], shell["login_uid"], shell["login_user"], shell["session"]]),
        json!(["nobody", 1, "daemon", session])
    );
    let reached = fixture.file_names_in(&fixture.json(&["forward", &format!("session:{session}")]));
    assert!(reached.contains("in-session") && !reached.contains("out-of-session"), "{reached:?}");
}

#[test]
fn changes_of_owner_and_attributes_flow_to_the_file() {
    let fixture = record_scenario("responders.attributes");
    let files = ["chown", "setxattr", "fsetxattr", "removexattr", "utimes", "futimens", "chattr"];
    let wrong: Vec<_> = files
        .into_iter()
        .filter(|&file| {
            let answer = fixture.json(&["back", file]);
            let op = if file == "chown" { "chown" } else { "attribute" };
            fixture.sources_in(&answer) != "a" || !has_op(&answer, op)
        })
        .collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn timelines_hold_what_a_process_did_and_was_refused() {
    let fixture = record_scenario("responders.events");
    let [port, closed_port, udp_port] = ["port", "closed_port", "udp_port"]
        .map(|name| format!("127.0.0.1:{}", fixture.announced_number(name)));
    // Each row has the process's announced name, and then the arguments of `has_event`.
    let expected = [
        ("mounts", "mount", "mount-point", None),
        ("mounts", "unmount", "mount-point", None),
        ("unshares", "namespaces", "", None),
        ("after_setns", "namespaces", "", None),
        ("chroots", "chroot", "jail", None),
        ("loads_bpf", "load-bpf", "", None),
        ("listens", "bind", "127.0.0.1", None),
        ("listens", "listen", &port, None),
        ("takes_a_descriptor", "take-descriptor", "", None),
        ("is_refused", "open", "secret", Some("EACCES")),
        ("is_refused", "exec", "no-program", Some("EACCES")),
        ("is_refused", "connect", &closed_port, Some("ECONNREFUSED")),
    ];
    let missing: Vec<_> = expected
        .iter()
        .filter(|(name, event, detail, error)| {
            !has_event(&fixture.announced_process(name), event, detail, *error)
        })
        .collect();
    assert!(missing.is_empty(), "{missing:?}");
    assert!(!fixture.announced_process("is_refused")["timeline"].to_string().contains("ENOENT"));

    assert_eq!(fixture.announced_process("exits_with_3")["exit_code"], 3);
    assert_eq!(fixture.announced_process("is_killed")["signal"], 9);

    let loaded = fixture.json(&["forward", "a"]);
    assert!(loaded["nodes"].as_array().unwrap().iter().any(|node| node["kind"] == "kernel"));
    assert!(has_op(&loaded, "install"));

    let sockets = fixture.search(&format!("net:{udp_port}"));
    assert!(sockets.iter().any(|node| node["protocol"] == "udp" && node["remote"] == udp_port));
}

#[test]
fn each_run_has_the_hash_of_what_it_ran() {
    let fixture = Fixture::default();
    let prepare = "cp /bin/sleep binary; cp binary changing
        printf '#!/usr/bin/env sh\\nsleep 3\\n' > script; chmod +x script";
    fixture.shell_ok(prepare);
    // A hash is taken shortly after the exec, so each program lasts a while.
    fixture
        .record_shell(&[], "./binary 3 & ./script & ./changing 3; echo >> changing; ./changing 2");
    let hash = |file: &str| {
        json!(str::from_utf8(&fixture.shell(&format!("sha256sum {file}")).stdout[..64]).unwrap())
    };
    for file in ["binary", "script"] {
        assert_eq!(fixture.search(&format!("file:{file}"))[0]["sha256"], hash(file), "{file}");
    }
    assert_eq!(fixture.search("exe:./binary")[0]["sha256"], hash("binary"));
    let runs = fixture.search("exe:./changing");
    for (argument, content) in [("3", "binary"), ("2", "changing")] {
        let run = runs.iter().find(|run| run["argv"][1] == argument).unwrap();
        assert_eq!(run["sha256"], hash(content), "changing {argument}");
    }
}

#[test]
fn only_a_path_past_the_limit_is_flagged_as_cut() {
    let fixture = record_scenario("responders.long_names");
    let answer = fixture.json(&["forward", "a"]);
    let node_ending_in = |end: &str| {
        let mut nodes = answer["nodes"].as_array().unwrap().iter();
        nodes.find(|node| node["path"].as_str().is_some_and(|path| path.ends_with(end))).unwrap()
    };
    let whole = node_ending_in("wwwww");
    let cut = node_ending_in("ccccc");
    assert_eq!(whole["path"].as_str().unwrap().len(), 4095);
    assert_eq!(json!([whole["path_cut"], cut["path_cut"]]), json!([null, true]));
}

#[test]
fn arguments_are_whole_to_32_kib_and_may_hold_any_bytes() {
    let fixture = Fixture::default();
    fs::copy("/bin/true", fixture.path("tool")).unwrap();
    let script = r"
for argv in [b'fits', b'\xff\n\\', b'y' * 32750], [b'over', b'y' * 32768]:
    join(spawn(lambda: os.execv('tool', argv)))
";
    fixture.record_python(&[], script);
    let runs = fixture.search("exe:./tool");
    let [fits, over] =
        ["fits", "over"].map(|name| runs.iter().find(|run| run["argv"][0] == name).unwrap());
    assert!(fits["argv"] == json!(["fits", "\\xff\n\\\\", "y".repeat(32750)]));
    assert_eq!(json!([fits["argv_cut"], over["argv_cut"]]), json!([null, true]));
}

#[test]
fn secrets_are_redacted_in_the_store_and_raw_in_the_log() {
    const VALUES: [&str; 4] = ["hunter2", "sesame", "four-digits", "plain"];
    let fixture = Fixture::default();
    fs::copy("/bin/true", fixture.path("tool")).unwrap();
    let command = "./tool --password hunter2 --token=sesame --door four-digits --name plain";
    fixture.record(&["-o", "log"], &command.split(' ').collect::<Vec<_>>());
    let values_in =
        |text: &str| VALUES.into_iter().filter(|value| text.contains(value)).collect::<Vec<_>>();
    for (store, flags, unredacted) in [
        ("default", &[][..], &VALUES[2..]),
        ("more", &["--redact", "door"], &VALUES[3..]),
        ("none", &["--no-redact"], &VALUES[..]),
    ] {
        fixture.run(&[&["import", "--data", store], flags, &["log"]].concat());
        let argv = &fixture.json(&["search", "--data", store, "exe:./tool"])["nodes"][0]["argv"];
        assert_eq!(values_in(&argv.to_string()), unredacted, "{store}");
        assert_eq!(argv[1], "--password");
    }
    assert_eq!(values_in(&fixture.run(&["dump", "log"])), VALUES);
}
