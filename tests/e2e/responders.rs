//! What responders look for beside flows, and the names that go with it.

use std::fs;

use backtrail_tests::{Scene, scenario};
use serde_json::{Value, json};

fn recorded(function: &str) -> Scene {
    let scene = Scene::default();
    scene.record(&[], &scenario(function, &[]));
    scene
}

/// Whether the timeline has this event, with `detail` in its detail, and this error or none.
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
    let scene = recorded("responders.identities");
    let dropped = scene.process("drops_root");
    assert_eq!(
        json!([dropped["uid"], dropped["gid"], dropped["user"]]),
        json!([65534, 65534, "nobody"])
    );
    assert!(has_event(&dropped, "user", "", None), "{dropped}");

    let limited = scene.process("drops_capabilities");
    let hex = limited["capabilities"].as_str().unwrap().trim_start_matches("0x");
    assert_eq!(u64::from_str_radix(hex, 16), Ok(0x21));
    assert!(has_event(&limited, "capabilities", "", None), "{limited}");

    assert!(has_event(&scene.process("logs_in"), "login", "", None));
    let (shell, session) = (scene.process("after_sudo"), scene.announced("session"));
    assert_eq!(
        json!([shell["user"], shell["login_uid"], shell["login_user"], shell["session"]]),
        json!(["nobody", 1, "daemon", session])
    );
    let reached = scene.names(&scene.json(&["forward", &format!("session:{session}")]));
    assert!(reached.contains("in-session") && !reached.contains("out-of-session"), "{reached:?}");
}

#[test]
fn changes_of_owner_and_attributes_flow_to_the_file() {
    let scene = recorded("responders.attributes");
    let files = ["chown", "setxattr", "fsetxattr", "removexattr", "utimes", "futimens", "chattr"];
    let wrong = Vec::from_iter(files.into_iter().filter(|&file| {
        let answer = scene.json(&["back", file]);
        let op = if file == "chown" { "chown" } else { "attribute" };
        scene.sources_in(&answer) != "a" || !has_op(&answer, op)
    }));
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn timelines_hold_what_a_process_did_and_was_refused() {
    let scene = recorded("responders.events");
    let [port, closed_port, udp_port] = ["port", "closed_port", "udp_port"]
        .map(|name| format!("127.0.0.1:{}", scene.announced(name)));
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
    let missing = Vec::from_iter(expected.iter().filter(|(name, event, detail, error)| {
        !has_event(&scene.process(name), event, detail, *error)
    }));
    assert!(missing.is_empty(), "{missing:?}");
    assert!(!scene.process("is_refused")["timeline"].to_string().contains("ENOENT"));

    assert_eq!(scene.process("exits_with_3")["exit_code"], 3);
    assert_eq!(scene.process("is_killed")["signal"], 9);

    let loaded = scene.json(&["forward", "a"]);
    assert!(loaded["nodes"].as_array().unwrap().iter().any(|node| node["kind"] == "kernel"));
    assert!(has_op(&loaded, "install"));

    let sockets = scene.search(&format!("net:{udp_port}"));
    assert!(sockets.iter().any(|node| node["protocol"] == "udp" && node["remote"] == udp_port));
}

#[test]
fn each_run_has_the_hash_of_what_it_ran() {
    let scene = Scene::default();
    let prepare = "cp /bin/sleep binary; cp binary changing
        printf '#!/usr/bin/env sh\\nsleep 3\\n' > script; chmod +x script";
    assert!(scene.shell(prepare).status.success());
    // A hash is taken shortly after the exec, so each program lasts a while.
    scene.record_shell(&[], "./binary 3 & ./script & ./changing 3; echo >> changing; ./changing 2");
    let hash = |file: &str| {
        json!(str::from_utf8(&scene.shell(&format!("sha256sum {file}")).stdout[..64]).unwrap())
    };
    for file in ["binary", "script"] {
        assert_eq!(scene.search(&format!("file:{file}"))[0]["sha256"], hash(file), "{file}");
    }
    assert_eq!(scene.search("exe:./binary")[0]["sha256"], hash("binary"));
    let runs = scene.search("exe:./changing");
    for (argument, content) in [("3", "binary"), ("2", "changing")] {
        let run = runs.iter().find(|run| run["argv"][1] == argument).unwrap();
        assert_eq!(run["sha256"], hash(content), "changing {argument}");
    }
}

#[test]
fn only_a_path_past_the_limit_is_flagged_as_cut() {
    let scene = recorded("responders.long_names");
    let answer = scene.json(&["forward", "a"]);
    let ending = |end: &str| {
        let mut nodes = answer["nodes"].as_array().unwrap().iter();
        nodes.find(|node| node["path"].as_str().is_some_and(|path| path.ends_with(end))).unwrap()
    };
    let (whole, cut) = (ending("wwwww"), ending("ccccc"));
    assert_eq!(whole["path"].as_str().unwrap().len(), 4095);
    assert_eq!(json!([whole["path_cut"], cut["path_cut"]]), json!([null, true]));
}

#[test]
fn arguments_are_whole_to_32_kib_and_may_hold_any_bytes() {
    let scene = Scene::default();
    fs::copy("/bin/true", scene.path("tool")).unwrap();
    let script = r"
for argv in [b'fits', b'\xff\n\\', b'y' * 32750], [b'over', b'y' * 32768]:
    join(child(lambda: os.execv('tool', argv)))
";
    scene.record_python(&[], script);
    let runs = scene.search("exe:./tool");
    let [fits, over] =
        ["fits", "over"].map(|name| runs.iter().find(|run| run["argv"][0] == name).unwrap());
    assert!(fits["argv"] == json!(["fits", "\\xff\n\\\\", "y".repeat(32750)]));
    assert_eq!(json!([fits["argv_cut"], over["argv_cut"]]), json!([null, true]));
}

#[test]
fn secrets_are_redacted_in_the_store_and_raw_in_the_log() {
    const VALUES: [&str; 4] = ["hunter2", "sesame", "four-digits", "plain"];
    let scene = Scene::default();
    fs::copy("/bin/true", scene.path("tool")).unwrap();
    let command = "./tool --password hunter2 --token=sesame --door four-digits --name plain";
    scene.record(&["-o", "log"], &Vec::from_iter(command.split(' ')));
    let shown =
        |text: &str| Vec::from_iter(VALUES.into_iter().filter(|value| text.contains(value)));
    for (store, flags, kept) in [
        ("default", &[][..], &VALUES[2..]),
        ("more", &["--redact", "door"], &VALUES[3..]),
        ("none", &["--no-redact"], &VALUES[..]),
    ] {
        scene.run(&[&["import", "--data", store], flags, &["log"]].concat());
        let argv = &scene.json(&["search", "--data", store, "exe:./tool"])["nodes"][0]["argv"];
        assert_eq!(shown(&argv.to_string()), kept, "{store}");
        assert_eq!(argv[1], "--password");
    }
    assert_eq!(shown(&scene.run(&["dump", "log"])), VALUES);
}
