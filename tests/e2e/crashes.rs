//! An import that is cut short, and then run again, gives the graph of one that was not.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use backtrail_tests::{Scene, wait_until};
use serde_json::{Value, json};

/// All that tells one graph from another: counts, gaps, and traces from all over the log.
fn graph(scene: &Scene, generated: &Value, data: &str) -> Value {
    let ask = |args: &[&str]| scene.json(&[args, &["--data", data]].concat());
    let (status, jobs) = (ask(&["status"]), generated["jobs"].as_array().unwrap());
    let traces = jobs.iter().step_by(5).map(|job| ask(&["back", job["product"].as_str().unwrap()]));
    json!([
        status["nodes"],
        status["edges"],
        status["slices"],
        status["gaps"],
        Vec::from_iter(traces)
    ])
}

fn undisturbed(scene: &Scene) -> (Value, Value) {
    let generated = scene.generate("log", 1_200_000);
    scene.run(&["import", "log", "--data", "undisturbed"]);
    let expected = graph(scene, &generated, "undisturbed");
    assert_eq!((&expected[1], &expected[3]), (&generated["edges"], &json!([])));
    (generated, expected)
}

#[test]
fn a_kill_at_any_point_loses_nothing() {
    let scene = Scene::default();
    let ((generated, expected), log) = (undisturbed(&scene), fs::read(scene.path("log")).unwrap());
    let mut stored = Vec::new();
    // The pipe takes little, so the import has come about that far. Each goes on from the last wreck.
    for percent in [0, 35, 33, 64, 97, 100] {
        let mut import = scene.backtrail(&["import", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = import.stdin.take().unwrap();
        input.write_all(&log[..log.len() * percent / 100]).unwrap();
        wait_until("the store is being made", || scene.root.join("store/graph").exists());
        import.kill().unwrap();
        import.wait().unwrap();
        let status = scene.json(&["status"]);
        assert!(percent == 0 || status["gaps"].to_string().contains("did not finish"), "{status}");
        stored.push(status["edges"].as_u64().unwrap());
    }
    assert!(stored.is_sorted() && stored[4] > 0, "{stored:?}");
    scene.run(&["import", "log"]);
    assert!(graph(&scene, &generated, "store") == expected);
}

#[test]
fn a_full_disk_at_any_point_loses_nothing() {
    let scene = Scene::default();
    let (generated, expected) = undisturbed(&scene);
    let script = r#"mount -t tmpfs none small
        for size in 5m 30m 50m 70m; do
            mount -o remount,size=$size small
            $B import --data small log 2>>errors && echo "it fitted in $size" >>errors
            $B status --data small >/dev/null
        done
        mount -o remount,size=500m small
        $B import --data small log
        cp -r small copied"#;
    fs::write(scene.path("script"), script).unwrap();
    let output = scene.shell("mkdir small; unshare -m sh -e script");
    assert!(output.status.success(), "{output:?}");
    let errors = scene.read("errors");
    assert_eq!(errors.lines().filter(|line| line.contains("is full")).count(), 4, "{errors}");
    assert!(graph(&scene, &generated, "copied") == expected);
}

#[test]
fn a_log_that_comes_late_is_joined_to_what_was_known_only_by_name() {
    let scene = Scene::default();
    for (log, script) in [("1", "cat b > x"), ("2", "cat a > t; mv t x"), ("3", "mv x y")] {
        scene.record_shell(&["-o", log, "--without", "witnesses"], script);
    }
    for order in ["32", "132", "321"] {
        scene.shell("rm -rf store");
        order.chars().for_each(|log| drop(scene.run(&["import", &log.to_string()])));
        assert!(scene.sources("y").contains('a'), "{order}");
        assert!(scene.names(&scene.json(&["forward", "a"])).contains("y"), "{order}");
    }
}

#[test]
fn a_newer_store_is_refused_and_left_alone() {
    let scene = Scene::default();
    scene.record_shell(&["-o", "log"], "true");
    scene.shell("$B import log; echo 99 > store/graph/FORMAT; ls -l store/graph > before");
    for command in ["status", "import log", "serve --listen 127.0.0.1:0", "backup copy"] {
        let error = String::from_utf8(scene.shell(&format!("$B {command}")).stderr).unwrap();
        assert!(error.contains("has format 99") && error.contains("use a newer"), "{error}");
    }
    assert!(scene.shell("ls -l store/graph | cmp - before").status.success());
}
