//! `backtrail doctor`.

use backtrail_tests::Scene;
use serde_json::Value;

fn checks<'a>(report: &'a Value, status: &str) -> Vec<&'a Value> {
    report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == status).collect()
}

fn assert_healthy(report: &Value) {
    assert!(report["ok"] == true && checks(report, "failed").is_empty(), "{report:#}");
    assert!(checks(report, "ok").iter().any(|check| check["name"] == "self-test"), "{report:#}");
}

#[test]
fn root_passes_the_self_test() {
    let scene = Scene::default();
    assert_healthy(&scene.json(&["doctor"]));
    assert!(scene.run(&["doctor"]).contains("self-test"));
}

#[test]
fn missing_features_are_limits_and_blind_spots() {
    let without = "casts,find-vma,witnesses,io-uring";
    let report = Scene::default().json(&["doctor", "--without", without]);
    assert_healthy(&report);
    assert!(!checks(&report, "limited").is_empty(), "{report:#}");
    assert!(report["blind_spots"].to_string().contains("io_uring"), "{report:#}");
}

#[test]
fn another_user_is_told_the_remedy() {
    // By descriptor, because the user may not be able to reach the build folder.
    let output = Scene::default().shell(
        "cd /; setpriv --reuid=65534 --regid=65534 --clear-groups \
        /proc/self/fd/3 doctor --format json 3<$B",
    );
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let remedies = checks(&report, "failed").into_iter().map(|check| check["remedy"].to_string());
    let remedies = String::from_iter(remedies);
    assert_eq!(report["ok"], false);
    assert!(remedies.contains("sudo") || remedies.contains("CAP_BPF"), "{report:#}");
}
