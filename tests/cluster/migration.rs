//! Tests `backtrail migrate`, which moves a store from one machine to a cluster, and that what
//! earlier releases stored on a cluster is still readable.
//!
//! A *slice* is one immutable batch of the stored graph, and the *inbox* holds uploads that have
//! not yet become slices. `cluster.cql` has a release's rows, for the hosts `logged` and `audited`.

use std::process::Stdio;

use backtrail_graph::SourceState;
use backtrail_tests::{Fixture, Server, binary_path, released, wait_until};

use crate::fake_agent::FakeAgent;
use crate::support::{
    cluster_fixture, cluster_variable, connect, rocksdb_traces, sample_traces, start_server,
};

#[test]
fn a_migration_that_is_killed_goes_on_and_the_agents_never_notice() {
    let local = Fixture::default();
    let shared = cluster_fixture();
    let summary = local.generate_log("host.btl", 200_000);
    // This host makes the migration long enough to be killed halfway.
    local.generate_log("large.btl", 2_000_000);
    local.run(&["import", "large.btl", "--host", "large"]);
    let old_server = Server::start(&local);
    let mut agent = FakeAgent::enrol(&local, &old_server, "busy", "host.btl");
    agent.send_until_percent(&old_server, 30);
    // A search makes the server store what it has in memory. The later uploads stay in its inbox.
    local.run(&["search", "nothing", "--timeout", "10s"]);
    agent.send_until_percent(&old_server, 60);
    let data = local.path("store");
    let token = old_server.token.clone();
    let refusal = shared.backtrail(&["migrate", "--data", &data]).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("stop the server"));
    drop(old_server);

    let mut killed =
        shared.backtrail(&["migrate", "--data", &data]).stdout(Stdio::null()).spawn().unwrap();
    let graph = connect(&shared.store_url);
    wait_until("some is copied", || {
        graph.refresh().and_then(|()| graph.bytes_on_disk()).unwrap() > 1 << 20
    });
    killed.kill().unwrap();
    killed.wait().unwrap();
    assert!(shared.json(&["status"])["gaps"].to_string().contains("did not finish"));
    let moved = shared.json(&["migrate", "--data", &data]);
    assert!(moved["copied"]["slices"].as_u64() < moved["verified"]["slices"].as_u64(), "{moved}");
    assert_eq!(moved["verified"]["edges"], local.json(&["status"])["edges"]);

    // The old server runs once more, and another migration brings over what it has accepted since.
    let old_server = Server::start(&local);
    agent.send_until_percent(&old_server, 80);
    drop(old_server);
    shared.json(&["migrate", "--data", &data]);

    let mut new_server = start_server(&shared, "new", &[]);
    new_server.token = token;
    agent.send_until_percent(&new_server, 100);
    wait_until("the logs are stored", || {
        connect(&shared.store_url)
            .sources()
            .iter()
            .all(|source| source.state == SourceState::Complete)
    });
    let trace = |direction: &str, target: &str| {
        new_server.get(&format!("trace/{direction}?host=busy&target={target}"), &[]).body
    };
    assert!(sample_traces(&summary, trace) == rocksdb_traces(&local, "host.btl", "busy", &summary));
    let refusal = shared.backtrail(&["migrate", "--data", &data]).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("already taken uploads of busy"));
}

#[test]
fn what_each_release_stored_on_a_cluster_gives_the_same_answers() {
    let url = cluster_variable("BACKTRAIL_TEST_CLUSTER").replace("/backtrail", "/released");
    for fixture in released::fixtures() {
        let script = "{ echo 'DROP KEYSPACE IF EXISTS released'; cat cluster.cql; }";
        fixture.shell_ok(&format!("{script} | {} load", binary_path("examples/cluster-rows")));
        for host in ["logged", "audited"] {
            released::assert_answer_preserved(&fixture, host, &["--store-url", &url]);
        }
    }
}
