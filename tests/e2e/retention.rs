//! Tests retention by age and by size, holds, and backups, on a store that a server has open.
//!
//! Retention drops whole *slices*, the batches in which the graph is stored, unless a *hold*
//! protects their host and time. By default it spares imports. A `Fixture` starts with the source
//! files `a` to `d`, each of which holds its own name. In scripts, `$B` is the `backtrail` binary.

use std::fs;
use std::os::unix::fs::MetadataExt;

use backtrail_event::LogReader;
use backtrail_graph::{Graph, SourceOrigin};
use backtrail_ingest::Import;
use backtrail_tests::{Fixture, Server, wait_until};
use serde_json::json;

/// Returns the number of raw logs in the store.
fn log_count(fixture: &Fixture) -> usize {
    fs::read_dir(fixture.path("store/logs")).unwrap().count()
}

#[test]
fn what_is_dropped_is_a_gap_until_it_is_restored() {
    let fixture = Fixture::default();
    let _server = Server::start(&fixture);
    fixture.record_shell(&[], "cat a > out");
    fixture.record_shell(&["-o", "log"], "cat b > imported");
    fixture.run(&["import", "log"]);
    fixture.run(&["backup", "backups/one"]);
    assert_eq!(fixture.traced_sources_with("out", &["--data", "backups/one"]), "a");
    assert!(!fixture.shell("$B backup backups/one").status.success());

    let host = fixture.json(&["status"])["hosts"][0]["host"].clone();
    let hold =
        fixture.json(&["hold", "add", "--host", host.as_str().unwrap(), "--since", "1h ago"]);
    assert_eq!(fixture.json(&["hold", "list"]), json!({ "holds": [hold] }));
    let prune = || fixture.json(&["prune", "--max-age", "1ms"])["slices"].clone();
    assert_eq!((prune(), log_count(&fixture)), (json!(0), 1));
    fixture.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    assert_eq!((prune(), log_count(&fixture)), (json!(1), 0));
    let answer = fixture.json(&["back", "out"]);
    assert!(
        fixture.sources_in(&answer).is_empty() && answer["gaps"].to_string().contains("retention")
    );
    assert_eq!(fixture.sources_in(&fixture.json(&["back", "imported"])), "b");

    fixture.run(&["restore", "backups/one"]);
    assert_eq!((fixture.traced_sources("out"), log_count(&fixture)), ("a".to_owned(), 1));
}

#[test]
fn a_server_keeps_the_store_within_a_size() {
    let fixture = Fixture::default();
    let generated = fixture.generate_log("log", 1_200_000);
    // The log is placed and imported as if it had been recorded, so that retention may drop it.
    let log = LogReader::new(fs::File::open(fixture.path("log")).unwrap()).unwrap();
    let session = &log.header().session;
    let log = fixture.path(&format!("store/logs/{session}.btl"));
    let graph = Graph::open(&fixture.root.join("store")).unwrap();
    fixture.shell(&format!("mkdir -p store/logs; mv log {log}"));
    Import { origin: SourceOrigin::Collector, ..Import::default() }
        .run(&graph, fs::File::open(&log).unwrap())
        .unwrap();
    drop(graph);
    let store_bytes = || fixture.json(&["status"])["bytes"].as_u64().unwrap();
    let limit = store_bytes() * 2 / 3;
    let serve = fixture.backtrail(&["serve", "--max-size", &format!("{limit}B")]);
    let _server = Server::from_command(&fixture, serve);
    wait_until("the store has shrunk", || store_bytes() <= limit);
    // Retention frees the start of a raw log by punching a hole in the file.
    let is_sparse = |metadata: fs::Metadata| metadata.blocks() * 512 < metadata.len() * 3 / 4;
    wait_until("the log has shrunk", || is_sparse(fs::metadata(&log).unwrap()));
    fixture.run(&["backup", "copy"]);
    let log = log.replace("/store/", "/copy/");
    assert!(is_sparse(fs::metadata(&log).unwrap()));
    // What is left of the log can still be imported, and gives about what the store has.
    fixture.run(&["import", &log, "--data", "rest"]);
    let edges = |data_dir| fixture.json(&["status", "--data", data_dir])["edges"].as_u64().unwrap();
    assert!(edges("rest") > edges("store") * 9 / 10 && edges("rest") < 900_000);

    let status = fixture.json(&["status"]);
    assert!(
        status["hosts"][0]["horizon"].is_string() && status["gaps"].as_array().unwrap().len() == 1
    );
    let last = generated["jobs"].as_array().unwrap().last().unwrap();
    let nodes = fixture.json(&["back", last["product"].as_str().unwrap()])["nodes"].clone();
    let is_known = |node: &serde_json::Value| node["label"] != "(unnamed)";
    assert!(nodes.as_array().is_some_and(|nodes| nodes.len() > 800 && nodes.iter().all(is_known)));
}
