//! `serve --collect`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread::sleep;
use std::time::Duration;

use backtrail_tests::wait_until;
use serde_json::Value;

use crate::host::Host;

/// None until the target is in the store.
fn back_over_rest(host: &Host, (url, token): (&str, &str), name: &str) -> Option<Value> {
    let url = format!("{url}/api/v1/trace/back?target=file:{}", host.scene.path(name));
    let output = host
        .scene
        .command("curl")
        .args(["-sf", "--noproxy", "*", "--oauth2-bearer", token, &url])
        .output()
        .unwrap();
    output.status.success().then(|| serde_json::from_slice(&output.stdout).unwrap())
}

#[test]
fn a_flow_between_other_processes_is_served_while_the_recording_goes_on() {
    let host = Host::guest();
    let (server, url) = host.collect();
    let token = host.scene.token("tester", "analyst");
    host.run("cat a | tr a x > out; cat b > other");
    assert_eq!(host.read("out"), "x");

    wait_until("the flow is served", || {
        // Each request is recorded too.
        sleep(Duration::from_millis(500));
        back_over_rest(&host, (&url, &token), "out")
            .is_some_and(|answer| host.sources(&answer) == "a")
    });
    assert_eq!(host.sources(&host.scene.json(&["back", "out"])), "a");
    server.stop();
    assert_eq!(host.sources(&host.scene.json(&["back", "other"])), "b");
}

#[test]
fn its_log_is_private() {
    let host = Host::guest();
    let (server, _) = host.collect();
    let logs = fs::read_dir(host.scene.root.join("store/logs")).unwrap();
    let modes: Vec<_> =
        logs.map(|log| log.unwrap().metadata().unwrap().permissions().mode() & 0o777).collect();
    assert_eq!(modes, [0o600]);
    server.stop();
}
