//! Each failure gets one line with its cause and the remedy, and nothing is lost.

use std::fs;

use backtrail_tests::Scene;
use serde_json::json;

fn fails_with(scene: &Scene, script: &str, phrases: &[&str]) {
    let output = scene.shell(script);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success(), "{script} succeeded");
    assert_eq!(error.lines().count(), 1, "{script}: {error}");
    assert!(phrases.iter().all(|phrase| error.contains(phrase)), "{script}: {error}");
}

#[test]
fn a_machine_that_cannot_record_says_why() {
    let scene = Scene::default();
    let without = "setpriv --bounding-set=-bpf,-perfmon,-sys_admin $B record -o log -- touch ran";
    fails_with(&scene, without, &["CAP_BPF", "sudo"]);
    let hidden =
        "unshare -m sh -ec 'mount -t tmpfs none /sys/kernel/btf; $B record -o log -- touch ran'";
    fails_with(&scene, hidden, &["BTF", "CONFIG_DEBUG_INFO_BTF"]);
    fails_with(&scene, "$B record -o missing/log -- touch ran", &["missing/log", "-o"]);
    fails_with(
        &scene,
        "$B record -o log -- ./no-such-program",
        &["no-such-program", "No such file"],
    );
    assert!(!scene.root.join("ran").exists() && !scene.root.join("log").exists());
}

#[test]
fn a_full_disk_is_named() {
    let scene = Scene::default();
    fs::write(scene.path("big"), [0; 300_000]).unwrap();
    let flood = "dd if=big of=copy bs=1 status=none";
    let on_small_disk = |command: &str| {
        format!(
            "mkdir -p small; unshare -m sh -ec 'mount -t tmpfs -o size=128k none small; {command}'"
        )
    };
    let record = format!("$B record -o small/log --no-reduce -- {flood}");
    fails_with(&scene, &on_small_disk(&record), &["No space left", "free some space"]);
    assert_eq!(fs::metadata(scene.path("copy")).unwrap().len(), 300_000);
    scene.record_shell(&["-o", "log", "--no-reduce"], flood);
    fails_with(
        &scene,
        &on_small_disk("$B import --data small log"),
        &["is full", "free some space"],
    );
}

#[test]
fn a_bad_question_gets_a_remedy() {
    let scene = Scene::default();
    fails_with(&scene, "$B back a", &["no store", "backtrail record"]);
    scene.record_shell(&[], "cat a > report");
    fails_with(&scene, "$B back reprot", &["nothing recorded matches", &scene.path("report")]);
    fails_with(&scene, "$B forward proc:0", &["proc:0", "status"]);
    fails_with(&scene, "$B back net:nowhere", &["no IP address", "net:IP[:PORT]"]);
    assert_eq!(scene.json(&["search", "file:reprot"])["nodes"], json!([]));
    fails_with(&scene, "$B search a --cursor x", &["not a cursor"]);
    fails_with(&scene, "$B search a --since now --until '1h ago'", &["swap"]);
    fails_with(&scene, "$B show '/*'", &["several nodes", "search"]);
    fails_with(&scene, "$B status --format csv", &["that format is for back"]);
    fails_with(&scene, "$B prune", &["--max-age"]);
    fails_with(&scene, "$B restore nowhere", &["no backup", "nowhere"]);
    fails_with(&scene, "$B status --server nowhere", &["http://"]);
}

#[test]
fn a_foreign_file_does_not_keep_the_others_out() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "log"], "cat a > out");
    fails_with(&scene, "$B import /bin/sh log", &["/bin/sh", "no event in a known format"]);
    assert_eq!(scene.sources("out"), "a");
    fails_with(&scene, "$B stats /dev/null", &["empty"]);
    fails_with(&scene, "$B dump .", &["folder"]);
}

#[test]
fn a_damaged_log_imports_what_is_whole_until_a_good_copy_comes() {
    let scene = Scene::default();
    scene.record_shell(
        &["-o", "log"],
        "cat a > early; sleep 0.5; cat b > late; sleep 0.5; cat c > last",
    );
    let log = fs::read(scene.path("log")).unwrap();
    let mut corrupt = log.clone();
    corrupt[log.len() * 2 / 3] ^= 1;
    for (name, bytes) in [("cut", &log[..log.len() * 2 / 3]), ("corrupt", &corrupt)] {
        fs::write(scene.path(name), bytes).unwrap();
        let output = scene.shell(&format!("rm -rf store; $B import {name} --format json"));
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let offset = report["imports"][0]["damage"][0].as_u64().unwrap();
        assert!(offset > 0 && offset <= log.len() as u64 * 2 / 3);
        assert!(String::from_utf8_lossy(&output.stderr).contains(&format!("at byte {offset}")));
        let answer = scene.json(&["back", "early"]);
        assert!(scene.names(&answer).contains("a") && answer["gaps"] != json!([]), "{name}");

        scene.run(&["import", "log", name]);
        assert_eq!(["early", "late", "last"].map(|file| scene.sources(file)), ["a", "b", "c"]);
    }
}

#[test]
fn hostile_names_stay_text() {
    let scene = Scene::default();
    scene.record_python(
        &["-o", "log"],
        r"
name = b'evil\x1b[2J\n\xff\\\xc2\x9b\xe2\x80\xae'
put(name, get('a')); os.execv('/bin/cat', [name, '--', name])
",
    );
    scene.run(&["import", "log"]);
    for format in ["text", "json"] {
        for question in [["forward", "a"], ["search", "evil"], ["dump", "log"]] {
            let text = scene.run(&[&question[..], &["--format", format]].concat());
            assert!(
                text.contains("evil") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
                "{text:?}"
            );
        }
    }
    for format in ["opm", "prov", "dot", "csv"] {
        let text = scene.run(&["forward", "a", "--format", format]);
        assert!(
            text.contains("evil") && !text.contains(['\x1b', '\u{9b}', '\u{202e}']),
            "{text:?}"
        );
    }
    assert!(!scene.run(&["show", "*evil*"]).contains(['\x1b', '\u{9b}', '\u{202e}']));
    let path = scene.json(&["search", "file:*evil*"])["nodes"][0]["path"].clone();
    assert_eq!(path, scene.path("evil\x1b[2J\n\\xff\\\\\u{9b}\u{202e}"));
    assert_eq!(scene.sources(path.as_str().unwrap()), "a");
}
