//! Backtrail leaves itself out by identity, not by name.

use serde_json::json;

use crate::host::{Host, nodes};

#[test]
fn the_recorder_is_left_out_and_a_copy_with_its_name_is_not() {
    let host = Host::guest();
    host.run("cp $B backtrail");
    let (server, _) = host.collect();
    let pid = server.pid();
    host.run("./backtrail --version > copy.out; $B --version > same.out");
    server.stop();

    for out in ["copy.out", "same.out"] {
        let answer = host.scene.json(&["back", out]);
        assert!(nodes(&answer).any(|node| node["exe"].is_string() && node["label"] == "backtrail"));
    }
    assert_eq!(host.scene.json(&["search", &host.scene.path("store/")])["nodes"], json!([]));
    // The signal that stopped it may have given it a node.
    for node in nodes(&host.scene.json(&["search", &format!("proc:{pid}")])) {
        let id = format!("id:{}", node["id"].as_str().unwrap());
        assert_eq!(host.scene.json(&["forward", &id])["edges"], json!([]));
    }
}
