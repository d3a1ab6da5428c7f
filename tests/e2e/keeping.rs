//! Retention, holds and backups, on a store that is being served.

use std::fs;
use std::os::unix::fs::MetadataExt;

use backtrail_event::LogReader;
use backtrail_graph::{Graph, SourceOrigin};
use backtrail_ingest::Import;
use backtrail_tests::{Scene, Server, wait_until};
use serde_json::json;

fn logs(scene: &Scene) -> usize {
    fs::read_dir(scene.path("store/logs")).unwrap().count()
}

#[test]
fn what_is_dropped_is_a_gap_until_it_is_restored() {
    let scene = Scene::default();
    let _server = Server::start(&scene);
    scene.record_shell(&[], "cat a > out");
    scene.record_shell(&["-o", "log"], "cat b > imported");
    scene.run(&["import", "log"]);
    scene.run(&["backup", "backups/one"]);
    assert_eq!(scene.sources_with("out", &["--data", "backups/one"]), "a");
    assert!(!scene.shell("$B backup backups/one").status.success());

    let host = scene.json(&["status"])["hosts"][0]["host"].clone();
    let hold = scene.json(&["hold", "add", "--host", host.as_str().unwrap(), "--since", "1h ago"]);
    assert_eq!(scene.json(&["hold", "list"]), json!({ "holds": [hold] }));
    let prune = || scene.json(&["prune", "--max-age", "1ms"])["slices"].clone();
    assert_eq!((prune(), logs(&scene)), (json!(0), 1));
    scene.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    assert_eq!((prune(), logs(&scene)), (json!(1), 0));
    let answer = scene.json(&["back", "out"]);
    assert!(
        scene.sources_in(&answer).is_empty() && answer["gaps"].to_string().contains("retention")
    );
    assert_eq!(scene.sources_in(&scene.json(&["back", "imported"])), "b");

    scene.run(&["restore", "backups/one"]);
    assert_eq!((scene.sources("out"), logs(&scene)), ("a".to_owned(), 1));
}

#[test]
fn a_server_keeps_the_store_within_a_size() {
    let scene = Scene::default();
    let generated = scene.generate("log", 1_200_000);
    // As if it had been recorded into the store.
    let log = LogReader::new(fs::File::open(scene.path("log")).unwrap()).unwrap();
    let session = &log.header().session;
    let log = scene.path(&format!("store/logs/{session}.btl"));
    let graph = Graph::open(&scene.root.join("store")).unwrap();
    scene.shell(&format!("mkdir -p store/logs; mv log {log}"));
    Import { origin: SourceOrigin::Collector, ..Import::default() }
        .run(&graph, fs::File::open(&log).unwrap())
        .unwrap();
    drop(graph);
    let bytes = || scene.json(&["status"])["bytes"].as_u64().unwrap();
    let limit = bytes() * 2 / 3;
    let serve = scene.backtrail(&["serve", "--max-size", &format!("{limit}B")]);
    let _server = Server::from_command(&scene, serve);
    wait_until("the store has shrunk", || bytes() <= limit);
    let has_hole = |log: fs::Metadata| log.blocks() * 512 < log.len() * 3 / 4;
    wait_until("the log has shrunk", || has_hole(fs::metadata(&log).unwrap()));
    scene.run(&["backup", "copy"]);
    let log = log.replace("/store/", "/copy/");
    assert!(has_hole(fs::metadata(&log).unwrap()));
    scene.run(&["import", &log, "--data", "rest"]);
    let edges = |data| scene.json(&["status", "--data", data])["edges"].as_u64().unwrap();
    assert!(edges("rest") > edges("store") * 9 / 10 && edges("rest") < 900_000);

    let status = scene.json(&["status"]);
    assert!(
        status["hosts"][0]["horizon"].is_string() && status["gaps"].as_array().unwrap().len() == 1
    );
    let last = generated["jobs"].as_array().unwrap().last().unwrap();
    let nodes = scene.json(&["back", last["product"].as_str().unwrap()])["nodes"].clone();
    let is_known = |node: &serde_json::Value| node["label"] != "(unnamed)";
    assert!(nodes.as_array().is_some_and(|nodes| nodes.len() > 800 && nodes.iter().all(is_known)));
}
