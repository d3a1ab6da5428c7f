//! The commands' flags and output.

use std::os::unix::fs::PermissionsExt;

use backtrail_tests::Scene;
use serde_json::json;

#[test]
fn importing_twice_changes_nothing() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "log"], "cat a | sort > x; mv x out; ln -s out link; rm b");
    assert_eq!(std::fs::metadata(scene.path("log")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(scene.shell("$B import - < log").status.success());
    let state = || (scene.json(&["status"]), scene.json(&["back", "out"]));
    let first = state();
    assert!(first.0["nodes"].as_u64() > Some(10) && first.0["edges"].as_u64() > Some(10));
    assert_eq!(scene.json(&["import", "log"])["imports"][0]["already_imported"], true);
    assert_eq!(state(), first);
}

#[test]
fn at_and_since_bound_a_trace() {
    for (flags, reached) in
        [(&["--no-reduce"][..], &["a", "late", "out"][..]), (&[], &["a", "early", "late", "out"])]
    {
        let scene = Scene::default();
        let time = scene.record_shell(
            flags,
            "cat a > out; cat a > early; date +%s.%N; cat b a > out; cat a > late",
        );
        assert_eq!(
            [scene.sources_with("out", &["--at", &time]), scene.sources("out")],
            ["a", "ab"]
        );
        assert_eq!(scene.sources_with("out", &["--at", "1h ago"]), "");
        let names = scene.names(&scene.json(&["forward", "a", "--since", &time]));
        assert_eq!(Vec::from_iter(&names), reached);
    }
}

#[test]
fn limits_are_named_with_their_frontier() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > x; cat x > out");
    let answer = scene.json(&["forward", "a", "--depth", "2"]);
    assert_eq!(answer["truncated"]["limit"], "depth");
    let next = format!("id:{}", answer["truncated"]["frontier"][0].as_str().unwrap());
    assert!(scene.names(&scene.json(&["forward", &next])).contains("out"));
    assert!(scene.run(&["back", "out", "--max-nodes", "3"]).contains("TRUNCATED by --max-nodes"));

    let page = scene.json(&["search", "exe:cat", "--limit", "1"]);
    let rest = scene.json(&[
        "search",
        "exe:cat",
        "--limit",
        "1",
        "--cursor",
        page["cursor"].as_str().unwrap(),
    ]);
    assert!(rest["cursor"].is_null() && rest["nodes"][0]["id"] != page["nodes"][0]["id"]);
}

#[test]
fn the_story_folds_only_what_is_routine() {
    let scene = Scene::default();
    let output = scene.shell(
        "unshare -m sh -ec 'mount -t tmpfs none /usr/local; cp b /usr/local/old
        $B record -- sh -ec \"cat a > /usr/local/planted; cat /usr/local/planted /usr/local/old > out\"'",
    );
    assert!(output.status.success(), "{output:?}");
    let (story, full) =
        (scene.run(&["back", "out"]), scene.run(&["back", "out", "--view", "full"]));
    let shown = |text: &str, name: &str| text.lines().any(|line| line.ends_with(name));
    assert!(shown(&story, " /usr/local/planted") && shown(&story, &scene.path("a")), "{story}");
    assert!(!shown(&story, " /usr/local/old") && shown(&full, " /usr/local/old"));
    let (story, full) =
        (scene.json(&["back", "out", "--view", "story"]), scene.json(&["back", "out"]));
    let count = |answer: &serde_json::Value| answer["nodes"].as_array().unwrap().len() as u64;
    assert_eq!(count(&story) + story["folded"].as_u64().unwrap(), count(&full));
}

#[test]
fn a_name_on_two_hosts_needs_one_to_be_picked() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "one"], "cat a > out");
    scene.record_shell(&["-o", "two"], "cat b > out");
    scene.run(&["import", "--host", "web1", "one"]);
    scene.run(&["import", "--host", "web2", "two"]);
    assert!(String::from_utf8_lossy(&scene.shell("$B back out").stderr).contains("(web1, web2)"));
    assert_eq!(scene.sources_with("out", &["--host", "web1"]), "a");
    assert_eq!(scene.json(&["back", "out", "--host", "web2"])["blind_spots"][0]["host"], "web2");
}

#[test]
fn stats_accounts_for_repeats() {
    let scene = Scene::default();
    std::fs::write(scene.path("big"), [0; 5050]).unwrap();
    let stats = |flags: &[&str]| {
        scene.record_shell(
            &[&["--force", "-o", "log"], flags].concat(),
            "dd if=big of=copy bs=1 status=none",
        );
        let stats = scene.json(&["stats", "log"]);
        assert_eq!(stats["bytes"], std::fs::metadata(scene.path("log")).unwrap().len());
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
    let scene = Scene::default();
    scene.run(&["import", concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/demo.btl")]);
    let tree = scene.run(&["back", "net:127.0.0.3"]);
    assert!(
        ["customers.csv", "update.sh", "127.0.0.2"].iter().all(|part| tree.contains(part)),
        "{tree}"
    );
    assert!(!tree.contains("GAP"));
}

#[test]
fn a_truncated_trace_says_how_to_go_on() {
    let scene = Scene::default();
    scene.record_shell(&[], "read -r x < a || :; for i in 1 2 3 4 5 6; do echo > f$i; done");
    let mut question = "$B forward a".to_owned();
    let mut all = String::new();
    for _ in 0..6 {
        let text =
            String::from_utf8(scene.shell(&format!("{question} --max-nodes 3")).stdout).unwrap();
        all += &text;
        let Some(next) = text.lines().find_map(|line| line.strip_prefix("  backtrail ")) else {
            break;
        };
        question = format!("$B {next}");
    }
    assert!((1..=6).all(|i| all.contains(&scene.path(&format!("f{i}")))), "{all}");
    assert_eq!(scene.search("file:f?").len(), 6);
    assert!(
        String::from_utf8(scene.shell("$B search f --host typo").stderr)
            .unwrap()
            .contains("no host")
    );
}
