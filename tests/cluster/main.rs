//! What only a cluster has. `make test-cluster` starts its nodes, and runs these one at a time, since some kill nodes.

mod failures;
mod moving;
mod sender;
mod servers;
mod writers;

use std::env;
use std::process::Command;

use backtrail_graph::Graph;
use backtrail_tests::{Scene, Server, wait_until};
use serde_json::Value;

fn given(name: &str) -> String {
    env::var(name).expect("run `make test-cluster`")
}

fn new_url() -> String {
    format!("{}/s{}", given("BACKTRAIL_TEST_CLUSTER"), fastrand::u64(..))
}

fn connect(url: &str) -> Graph {
    Graph::connect(&url.parse().unwrap(), true).unwrap()
}

fn scene() -> Scene {
    let mut scene = Scene::with_postgres();
    scene.store_url = new_url();
    scene.run(&["keygen", "-o", "key"]);
    scene
}

fn server<'a>(scene: &'a Scene, name: &str, flags: &[&str]) -> Server<'a> {
    let mut command =
        scene.backtrail(&["serve", "--data", name, "--seal-key", "key", "--silent-after", "8s"]);
    command.args(flags);
    Server::from_command(scene, command)
}

/// Nodes that are killed. They are started again when this is dropped.
struct Outage(&'static [&'static str]);

fn nodes(verb: &str, which: &[&str]) {
    for node in which {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/cassandra");
        assert!(Command::new(script).args([verb, node]).status().unwrap().success());
    }
}

impl Outage {
    fn of(which: &'static [&'static str]) -> Self {
        nodes("kill", which);
        Self(which)
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        nodes("start", self.0);
        wait_until("the cluster answers", || {
            Graph::connect(&new_url().parse().unwrap(), true).is_ok()
        });
    }
}

/// The nodes and edges of traces through a generated log.
fn traces(contents: &Value, ask: impl Fn(&str, &str) -> Value) -> Vec<[Value; 2]> {
    let jobs = contents["jobs"].as_array().unwrap().iter().map(|job| ("back", &job["product"]));
    let each = jobs.chain([("forward", &contents["hub"])]).map(|(direction, target)| {
        let mut answer = ask(direction, target.as_str().unwrap());
        assert!(answer["nodes"].as_array().unwrap().len() > 500);
        ["nodes", "edges"].map(|part| answer[part].take())
    });
    each.collect()
}

fn traces_of(server: &Server, contents: &Value) -> Vec<[Value; 2]> {
    traces(contents, |direction, target| {
        server.get(&format!("trace/{direction}?target={target}"), &[]).1
    })
}

/// Those of the same log in RocksDB.
fn expected_traces(scene: &Scene, log: &str, host: &str, contents: &Value) -> Vec<[Value; 2]> {
    let local = ["--store-url=", "--data", "imported"];
    scene.run(&[&["import", log, "--host", host], &local[..]].concat());
    traces(contents, |direction, target| scene.json(&[&[direction, target], &local[..]].concat()))
}
