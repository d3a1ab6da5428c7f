//! Staged incidents amid a build and web traffic. Each step must be a node of its story.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_tests::{Scene, scenario};
use serde_json::{Value, json};

fn text(value: &Value) -> String {
    let words = value.as_array().into_iter().flatten().map(|word| word.as_str().unwrap());
    Vec::from_iter(words).join(" ")
}

/// A command's node is the program that ran it, and not a shell that has it as an argument.
fn is_step(node: &Value, step: &str) -> bool {
    let mut paths =
        node["paths"].as_array().into_iter().flatten().map(|path| path.as_str().unwrap());
    match step.split_once(' ').unwrap() {
        ("peer", address) => node["remote"] == address,
        ("file", name) => paths.any(|path| path == name || path.ends_with(&format!("/{name}"))),
        (_, command) => {
            let is_script = matches!(node["argv"][1].as_str(), Some("-c" | "-ec"));
            !is_script && text(&node["argv"]).contains(command)
        }
    }
}

fn lacking<'a>(story: &Value, steps: &'a [String]) -> Vec<&'a String> {
    let nodes = story["nodes"].as_array().unwrap();
    assert!(nodes.len() <= 50 && story["gaps"] == json!([]), "{story}");
    steps.iter().filter(|step| !nodes.iter().any(|node| is_step(node, step))).collect()
}

#[test]
fn every_staged_step_is_in_the_story_of_the_last_and_of_an_alert() {
    let scene = Scene::default();
    let output = scene.shell(&format!("unshare -m {}", scenario("incidents.stage", &[]).join(" ")));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let staged: BTreeMap<String, (String, String, Vec<String>)> =
        serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(staged.len(), 7);

    let (mut missed, mut incidents) = (Vec::new(), BTreeSet::new());
    for (name, (target, command, steps)) in &staged {
        let story = scene.json(&["back", target, "--view", "story"]);
        let step = format!("run {command}");
        let found = scene.search(&format!("arg:{command}")).into_iter();
        let process = found
            .filter(|node| is_step(node, &step))
            .min_by_key(|node| node["argv"].as_array().unwrap().len())
            .unwrap();
        let alert = json!({"time": process["start"], "pid": process["pid"], "command": text(&process["argv"])});
        std::fs::write(scene.path("alert.json"), alert.to_string()).unwrap();
        let enriched = scene.json(&["enrich", "alert.json"]);
        incidents.insert(enriched["incident"].to_string());
        for (how, story) in [("back", &story), ("alert", &enriched["story"])] {
            let shown = story["nodes"].as_array().unwrap().len();
            eprintln!("{name}, {how}: {shown} nodes, and {} folded", story["folded"]);
            missed.extend(
                lacking(story, steps).into_iter().map(|step| format!("{name}, {how}: {step}")),
            );
        }
    }
    assert_eq!(missed, [""; 0]);
    assert_eq!(incidents.len(), 7);
}
