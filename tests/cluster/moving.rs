//! From one machine to a cluster.

use std::process::Stdio;

use backtrail_tests::{binary, released};

use super::*;
use crate::sender::Sender;

#[test]
fn a_migration_that_is_killed_goes_on_and_the_agents_never_notice() {
    let (local, shared) = (Scene::default(), scene());
    let contents = local.generate("host.btl", 200_000);
    local.generate("large.btl", 2_000_000);
    local.run(&["import", "large.btl", "--host", "large"]);
    let old = Server::start(&local);
    let mut sender = Sender::enrol(&local, &old, "busy", "host.btl");
    sender.send(&old, 3);
    // This has the server store what it has, and the rest stays in its inbox.
    local.run(&["search", "nothing", "--timeout", "10s"]);
    sender.send(&old, 6);
    let (data, token) = (local.path("store"), old.token.clone());
    let refusal = shared.backtrail(&["migrate", "--data", &data]).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("stop the server"));
    drop(old);

    let mut killed =
        shared.backtrail(&["migrate", "--data", &data]).stdout(Stdio::null()).spawn().unwrap();
    let graph = connect(&shared.store_url);
    wait_until("some is copied", || {
        graph.refresh().and_then(|()| graph.bytes_on_disk()).unwrap() > 1 << 20
    });
    killed.kill().and_then(|()| killed.wait()).unwrap();
    assert!(shared.json(&["status"])["gaps"].to_string().contains("did not finish"));
    let moved = shared.json(&["migrate", "--data", &data]);
    assert!(moved["copied"]["slices"].as_u64() < moved["verified"]["slices"].as_u64(), "{moved}");
    assert_eq!(moved["verified"]["edges"], local.json(&["status"])["edges"]);

    // The old server runs once more.
    let old = Server::start(&local);
    sender.send(&old, 8);
    drop(old);
    shared.json(&["migrate", "--data", &data]);

    let mut new = server(&shared, "new", &[]);
    new.token = token;
    sender.send(&new, 10);
    wait_until("it is stored", || {
        connect(&shared.store_url)
            .sources()
            .iter()
            .all(|it| it.state == backtrail_graph::SourceState::Complete)
    });
    let ask = |direction: &str, target: &str| {
        new.get(&format!("trace/{direction}?host=busy&target={target}"), &[]).1
    };
    assert!(traces(&contents, ask) == expected_traces(&local, "host.btl", "busy", &contents));
    let refusal = shared.backtrail(&["migrate", "--data", &data]).output().unwrap();
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("already taken uploads of busy"));
}

#[test]
fn what_each_release_stored_on_a_cluster_gives_the_same_answers() {
    let url = given("BACKTRAIL_TEST_CLUSTER").replace("/backtrail", "/released");
    for scene in released::scenes() {
        let script = "{ echo 'DROP KEYSPACE IF EXISTS released'; cat cluster.cql; }";
        let loaded = scene.shell(&format!("{script} | {} load", binary("examples/cluster-rows")));
        assert!(loaded.status.success(), "{}", String::from_utf8_lossy(&loaded.stderr));
        for host in ["logged", "audited"] {
            released::assert_answer_kept(&scene, host, &["--store-url", &url]);
        }
    }
}
