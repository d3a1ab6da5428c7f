//! Tests `serve --collect` on the whole host: it answers while it records, and protects its log.
//!
//! The guest's working directory starts with the source files `a` to `d`, each of which holds its
//! own name. `traced_sources` returns those that a file came from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use backtrail_tests::wait_until;
use serde_json::Value;

use crate::host::Host;

/// Traces back from a file over the REST API. Returns `None` until the file is in the store.
fn back_over_rest(host: &Host, url: &str, token: &str, name: &str) -> Option<Value> {
    let url = format!("{url}/api/v1/trace/back?target=file:{}", host.fixture.path(name));
    let mut curl = host.fixture.command("curl");
    let output =
        curl.args(["-sf", "--noproxy", "*", "--oauth2-bearer", token, &url]).output().unwrap();
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn a_flow_between_other_processes_is_served_while_the_recording_goes_on() {
    let host = Host::guest();
    let (server, url) = host.start_server();
    let token = host.fixture.create_token("tester", "analyst");
    host.run("cat a | tr a x > out; cat b > other");
    assert_eq!(host.read("out"), "x");

    wait_until("the flow is served", || {
        // Each request is recorded too, so polling quickly would only add to the server's work.
        sleep(Duration::from_millis(500));
        back_over_rest(&host, &url, &token, "out")
            .is_some_and(|answer| host.fixture.sources_in(&answer) == "a")
    });
    assert_eq!(host.traced_sources("out"), "a");
    server.stop();
    assert_eq!(host.traced_sources("other"), "b");
}

#[test]
fn the_log_of_a_collecting_server_is_private() {
    let host = Host::guest();
    let (server, _) = host.start_server();
    let logs = fs::read_dir(host.fixture.root.join("store/logs")).unwrap();
    let modes: Vec<_> =
        logs.map(|log| log.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600]);
    server.stop();
}
