//! Tests two servers on one cluster while Cassandra nodes and servers are killed or stalled. No
//! acknowledged upload may be lost, and the traces must equal those of RocksDB.
//!
//! Only the server that has a host's *lease* takes its uploads, and the others answer 429. The host
//! `busy` uploads a simulated log, whose `summary` has its exact number of edges. Dropping a
//! `Server` kills it, as in a crash. A `Fixture` starts with the source files `a` to `d`, each of
//! which holds its own name.

use backtrail_graph::SourceState;
use backtrail_tests::{Agent, Cgroup, Fixture, Server, binary_path, send_signal, wait_until};
use nix::sys::signal::Signal;
use serde_json::Value;

use crate::fake_agent::FakeAgent;
use crate::support::{
    Outage, cluster_fixture, connect, rocksdb_traces, server_traces, start_server,
};

/// Returns the number of edges that a server sees, or 0 if it cannot answer.
fn edge_count(server: &Server) -> u64 {
    server.get("status", &[]).body["edges"].as_u64().unwrap_or(0)
}

/// Waits until the store has exactly one source that is complete.
fn wait_until_stored(fixture: &Fixture) {
    wait_until("the log is stored", || {
        let sources = connect(&fixture.store_url).sources();
        sources.iter().filter(|source| source.state == SourceState::Complete).count() == 1
    });
}

#[test]
fn a_node_and_a_server_die_during_ingest_and_the_traces_are_those_of_rocksdb() {
    let fixture = cluster_fixture();
    let summary = fixture.generate_log("host.btl", 400_000);
    let first = start_server(&fixture, "first", &[]);
    let second = start_server(&fixture, "second", &[]);
    let mut agent = FakeAgent::enrol(&fixture, &first, "busy", "host.btl");
    agent.send_until_percent(&first, 20);
    wait_until("the other server sees some", || edge_count(&second) > 0);
    agent.send_until_percent(&first, 30);
    let _outage = Outage::of(&["2"]);
    agent.send_until_percent(&first, 50);
    // This piece is so large that it cannot be read into the graph before the server dies.
    wait_until("the piece is accepted", || agent.try_send_bytes(&first, 1 << 20) == 200);
    drop(first);
    let before = edge_count(&second);
    assert!(before < 220_000, "the server had stored all that it had accepted");
    assert!(
        !second.get("status", &[]).body["gaps"].as_array().unwrap().is_empty()
            || agent.try_send(&second) == 429
    );

    // The second server reads what the first acknowledged, although no agent calls it.
    wait_until("the other server takes over", || edge_count(&second) > 220_000);
    agent.send_until_percent(&second, 100);
    wait_until_stored(&fixture);
    assert_eq!(edge_count(&second), summary["edges"]);
    assert!(
        server_traces(&second, &summary) == rocksdb_traces(&fixture, "host.btl", "busy", &summary)
    );
}

#[test]
fn a_spool_that_another_server_has_read_is_a_gap_until_it_is_stored() {
    let fixture = cluster_fixture();
    fixture.generate_log("host.btl", 200_000);
    let first = start_server(&fixture, "first", &[]);
    let second = start_server(&fixture, "second", &[]);
    let mut agent = FakeAgent::enrol(&fixture, &first, "busy", "host.btl");
    let has_gap = || second.get("status", &[]).body["gaps"] != Value::Array(Vec::new());
    wait_until("the other server misses the host", has_gap);
    wait_until("the piece is accepted", || agent.try_send_bytes(&first, 200_000) == 200);
    wait_until("the gap closes", || !has_gap());
    assert!(edge_count(&second) > 1000 && edge_count(&second) == edge_count(&first));
}

#[test]
fn a_server_that_wakes_after_its_lease_has_passed_on_writes_nothing() {
    let fixture = cluster_fixture();
    let summary = fixture.generate_log("host.btl", 200_000);
    let first = start_server(&fixture, "first", &[]);
    let second = start_server(&fixture, "second", &[]);
    let mut agent = FakeAgent::enrol(&fixture, &first, "busy", "host.btl");
    agent.send_until_percent(&first, 40);
    send_signal(first.pid(), Signal::SIGSTOP);
    agent.send_until_percent(&second, 70);
    send_signal(first.pid(), Signal::SIGCONT);
    // The agent returns to the first server, which refuses it until it has the host's lease again.
    assert_eq!(agent.try_send(&first), 429);
    agent.send_until_percent(&first, 100);
    wait_until_stored(&fixture);
    let expected = rocksdb_traces(&fixture, "host.btl", "busy", &summary);
    for server in [&first, &second] {
        assert_eq!(edge_count(server), summary["edges"]);
        assert!(server_traces(server, &summary) == expected);
    }
}

#[test]
fn without_a_quorum_queries_fail_and_a_real_agent_spools() {
    let fixture = cluster_fixture();
    let cgroup = Cgroup::default();
    let first = start_server(&fixture, "first", &[]);
    let second = start_server(&fixture, "second", &[]);
    let mut command = fixture.command(&binary_path("backtrail-agent"));
    command.args(["--state", "agent", "--host", "real", "--cgroup", cgroup.path(), "--server"]);
    command.arg(format!("{},{}", first.url, second.url));
    let agent = Agent::start(&fixture, command, "agent");
    let run = |script| fixture.shell_ok(&cgroup.script_inside(script));
    let back = |server: &Server, name| {
        server.get(&format!("trace/back?target={}", fixture.path(name)), &[])
    };
    let is_traced = |server: &Server, name, sources| {
        let response = back(server, name);
        response.status == 200
            && fixture.sources_in(&response.body) == sources
            && response.body["gaps"] == Value::Array(Vec::new())
    };
    run("cat a > before");
    wait_until("both servers have the copy", || {
        is_traced(&first, "before", "a") && is_traced(&second, "before", "a")
    });

    let outage = Outage::of(&["1", "3"]);
    run("cat before b > during");
    for response in [back(&first, "before"), back(&second, "before")] {
        let problem = response.body;
        assert!(
            response.status == 503 && problem["detail"].as_str().unwrap().contains("quorum"),
            "{problem}"
        );
    }
    assert_eq!(first.fetch("/readyz", &[]).status, 503);
    agent.wait_for_message("records wait in the spool");
    drop(first);
    drop(outage);
    run("cat during c > after");
    wait_until("nothing is missing", || is_traced(&second, "after", "abc"));

    // The original log came by way of both servers, and must still verify as one.
    assert!(agent.stop());
    wait_until_stored(&fixture);
    let sessions = second.get("sessions", &[]).body;
    let fingerprint = sessions["sessions"][0]["fingerprint"].as_str().unwrap();
    let third = start_server(&fixture, "third", &[]);
    fixture
        .write("original.btl", third.fetch(&format!("/api/v1/originals/{fingerprint}"), &[]).body);
    fixture.run(&["verify", "original.btl", "--key", "key"]);
}
