//! Tests that an import that is killed or runs out of space, and is then run again, gives the same
//! graph as an undisturbed one. Also covers logs that are imported out of order, and a store of a
//! newer format.
//!
//! A *slice* is one immutable batch of the stored graph. A generated log is that of a simulated
//! host, and a job's `product` is a program that was built there. In scripts, `$B` is the
//! `backtrail` binary. A `Fixture` starts with the source files `a` to `d`, each of which holds its
//! own name.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use backtrail_tests::{Fixture, wait_until};
use serde_json::{Value, json};

/// Returns what tells one graph from another: the numbers of nodes, edges and slices, the gaps, and
/// traces from all over the generated log.
fn graph_summary(fixture: &Fixture, generated: &Value, data_dir: &str) -> Value {
    let query = |args: &[&str]| fixture.json(&[args, &["--data", data_dir]].concat());
    let status = query(&["status"]);
    let jobs = generated["jobs"].as_array().unwrap();
    let traces =
        jobs.iter().step_by(5).map(|job| query(&["back", job["product"].as_str().unwrap()]));
    json!([
        status["nodes"],
        status["edges"],
        status["slices"],
        status["gaps"],
        traces.collect::<Vec<_>>()
    ])
}

/// Generates `log` and imports it into a store of its own. Returns the generator's summary, and
/// that store's `graph_summary`.
fn import_undisturbed(fixture: &Fixture) -> (Value, Value) {
    let generated = fixture.generate_log("log", 1_200_000);
    fixture.run(&["import", "log", "--data", "undisturbed"]);
    let expected = graph_summary(fixture, &generated, "undisturbed");
    assert_eq!((&expected[1], &expected[3]), (&generated["edges"], &json!([])));
    (generated, expected)
}

#[test]
fn a_kill_at_any_point_loses_nothing() {
    let fixture = Fixture::default();
    let (generated, expected) = import_undisturbed(&fixture);
    let log = fs::read(fixture.path("log")).unwrap();
    let mut stored_edges = Vec::new();
    // A pipe holds little, so the import has read about this much of the log when it is killed.
    // Each import starts on the store that the last one left behind.
    for percent in [0, 35, 33, 64, 97, 100] {
        let mut import = fixture.backtrail(&["import", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut input = import.stdin.take().unwrap();
        input.write_all(&log[..log.len() * percent / 100]).unwrap();
        wait_until("the store is being made", || fixture.exists("store/graph"));
        import.kill().unwrap();
        import.wait().unwrap();
        let status = fixture.json(&["status"]);
        assert!(percent == 0 || status["gaps"].to_string().contains("did not finish"), "{status}");
        stored_edges.push(status["edges"].as_u64().unwrap());
    }
    assert!(stored_edges.is_sorted() && stored_edges[4] > 0, "{stored_edges:?}");
    fixture.run(&["import", "log"]);
    assert!(graph_summary(&fixture, &generated, "store") == expected);
}

#[test]
fn a_full_disk_at_any_point_loses_nothing() {
    let fixture = Fixture::default();
    let (generated, expected) = import_undisturbed(&fixture);
    let script = r#"mount -t tmpfs none small
        for size in 5m 30m 50m 70m; do
            mount -o remount,size=$size small
            $B import --data small log 2>>errors && echo "it fitted in $size" >>errors
            $B status --data small >/dev/null
        done
        mount -o remount,size=500m small
        $B import --data small log
        cp -r small copied"#;
    fixture.write("script", script);
    let output = fixture.shell("mkdir small; unshare -m sh -e script");
    assert!(output.status.success(), "{output:?}");
    let errors = fixture.read("errors");
    assert_eq!(errors.lines().filter(|line| line.contains("is full")).count(), 4, "{errors}");
    assert!(graph_summary(&fixture, &generated, "copied") == expected);
}

/// With `--without witnesses`, the third log knows the renamed file only by its name `x`. Which
/// file that was depends on the second log, which is imported after it.
#[test]
fn a_log_that_comes_late_is_joined_to_what_was_known_only_by_name() {
    let fixture = Fixture::default();
    for (log, script) in [("1", "cat b > x"), ("2", "cat a > t; mv t x"), ("3", "mv x y")] {
        fixture.record_shell(&["-o", log, "--without", "witnesses"], script);
    }
    for order in ["32", "132", "321"] {
        fixture.shell("rm -rf store");
        for log in order.chars() {
            fixture.run(&["import", &log.to_string()]);
        }
        assert!(fixture.traced_sources("y").contains('a'), "{order}");
        assert!(fixture.file_names_in(&fixture.json(&["forward", "a"])).contains("y"), "{order}");
    }
}

#[test]
fn a_newer_store_is_refused_and_left_alone() {
    let fixture = Fixture::default();
    fixture.record_shell(&["-o", "log"], "true");
    fixture.shell("$B import log; echo 99 > store/graph/FORMAT; ls -l store/graph > before");
    for command in ["status", "import log", "serve --listen 127.0.0.1:0", "backup copy"] {
        let error = fixture.shell_stderr(&format!("$B {command}"));
        assert!(error.contains("has format 99") && error.contains("use a newer"), "{error}");
    }
    fixture.shell_ok("ls -l store/graph | cmp - before");
}
