//! Helpers for the cluster's tests: new stores on the test nodes, servers that share one, outages
//! of nodes, and traces to compare with those of RocksDB.

use std::env;
use std::process::Command;

use backtrail_graph::Graph;
use backtrail_tests::{Fixture, Server, wait_until};
use serde_json::Value;

/// Returns a variable that `packaging/scripts/cassandra` sets.
pub fn cluster_variable(name: &str) -> String {
    env::var(name).expect("run `make test-cluster`")
}

/// Returns the URL of a store that does not exist yet.
pub fn new_store_url() -> String {
    format!("{}/s{}", cluster_variable("BACKTRAIL_TEST_CLUSTER"), fastrand::u64(..))
}

/// Opens a new handle on a store, as another process would. The store is created if need be.
pub fn connect(url: &str) -> Graph {
    Graph::connect(&url.parse().unwrap(), true).unwrap()
}

/// Returns a fixture with all that servers share: a new store on the cluster, a catalog in
/// PostgreSQL, and the seal key `key`.
pub fn cluster_fixture() -> Fixture {
    let mut fixture = Fixture::with_postgres();
    fixture.store_url = new_store_url();
    fixture.run(&["keygen", "-o", "key"]);
    fixture
}

/// Starts one of the fixture's servers. Each needs a `data_dir` of its own.
pub fn start_server<'a>(fixture: &'a Fixture, data_dir: &str, flags: &[&str]) -> Server<'a> {
    let mut command = fixture.backtrail(&[
        "serve",
        "--data",
        data_dir,
        "--seal-key",
        "key",
        "--silent-after",
        "8s",
    ]);
    command.args(flags);
    Server::from_command(fixture, command)
}

/// Cassandra nodes that have been killed. They are started again when this is dropped.
pub struct Outage {
    nodes: &'static [&'static str],
}

/// Runs `kill` or `start` of the cluster's script for each node, by its number.
fn control_nodes(verb: &str, nodes: &[&str]) {
    for node in nodes {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/cassandra");
        assert!(Command::new(script).args([verb, node]).status().unwrap().success());
    }
}

impl Outage {
    pub fn of(nodes: &'static [&'static str]) -> Self {
        control_nodes("kill", nodes);
        Self { nodes }
    }
}

impl Drop for Outage {
    fn drop(&mut self) {
        control_nodes("start", self.nodes);
        wait_until("the cluster answers", || {
            Graph::connect(&new_store_url().parse().unwrap(), true).is_ok()
        });
    }
}

/// Returns the nodes and edges of traces through a generated log: back from each job's product, and
/// forward from the hub. `summary` is what `Fixture::generate_log` returned, and `trace` answers
/// for a direction and a target.
pub fn sample_traces(summary: &Value, trace: impl Fn(&str, &str) -> Value) -> Vec<[Value; 2]> {
    let jobs = summary["jobs"].as_array().unwrap().iter().map(|job| ("back", &job["product"]));
    let mut traces = Vec::new();
    for (direction, target) in jobs.chain([("forward", &summary["hub"])]) {
        let mut answer = trace(direction, target.as_str().unwrap());
        assert!(answer["nodes"].as_array().unwrap().len() > 500);
        traces.push(["nodes", "edges"].map(|part| answer[part].take()));
    }
    traces
}

/// Returns the sample traces as a server answers them.
pub fn server_traces(server: &Server, summary: &Value) -> Vec<[Value; 2]> {
    sample_traces(summary, |direction, target| {
        server.get(&format!("trace/{direction}?target={target}"), &[]).body
    })
}

/// Imports the log into a local RocksDB store, and returns the sample traces there.
pub fn rocksdb_traces(
    fixture: &Fixture,
    log: &str,
    host: &str,
    summary: &Value,
) -> Vec<[Value; 2]> {
    let local = ["--store-url=", "--data", "imported"];
    fixture.run(&[&["import", log, "--host", host], &local[..]].concat());
    sample_traces(summary, |direction, target| {
        fixture.json(&[&[direction, target], &local[..]].concat())
    })
}
