//! Tests `backtrail doctor`, which reports what the kernel and the user's privileges allow.
//!
//! In scripts, `$B` is the `backtrail` binary. The uid 65534 is that of `nobody`.

use backtrail_tests::Fixture;
use serde_json::Value;

/// Returns the report's checks that have this status.
fn checks<'a>(report: &'a Value, status: &str) -> Vec<&'a Value> {
    report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status).collect()
}

fn assert_healthy(report: &Value) {
    assert!(report["ok"] == true && checks(report, "failed").is_empty(), "{report:#}");
    assert!(checks(report, "ok").iter().any(|check| check["name"] == "self-test"), "{report:#}");
}

#[test]
fn root_passes_the_self_test() {
    let fixture = Fixture::default();
    assert_healthy(&fixture.json(&["doctor"]));
    assert!(fixture.run(&["doctor"]).contains("self-test"));
}

#[test]
fn missing_features_are_limits_and_blind_spots() {
    // These are optional kernel features, which `docs/recording.md` lists.
    let without = "casts,find-vma,witnesses,io-uring";
    let report = Fixture::default().json(&["doctor", "--without", without]);
    assert_healthy(&report);
    assert!(!checks(&report, "limited").is_empty(), "{report:#}");
    assert!(report["blind_spots"].to_string().contains("io_uring"), "{report:#}");
}

#[test]
fn another_user_is_told_the_remedy() {
    // The binary is run through a descriptor, because the user may not be able to reach the build
    // directory.
    let output = Fixture::default().shell(
        "cd /; setpriv --reuid=65534 --regid=65534 --clear-groups \
        /proc/self/fd/3 doctor --format json 3<$B",
    );
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let remedies = checks(&report, "failed").into_iter().map(|check| check["remedy"].to_string());
    let remedies: String = remedies.collect();
    assert_eq!(report["ok"], false);
    assert!(remedies.contains("sudo") || remedies.contains("CAP_BPF"), "{report:#}");
}
