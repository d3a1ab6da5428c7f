//! Tests stories on the seven incidents that `cases/incidents.py` stages amid a build and web
//! traffic. Each step of an incident must be a node of its story. A step is `peer ADDRESS`, `file
//! NAME` or `run COMMAND`.

use std::collections::{BTreeMap, BTreeSet};

use backtrail_tests::{Fixture, scenario_command};
use serde_json::{Value, json};

/// Joins a JSON `argv` with spaces.
fn command_line(argv: &Value) -> String {
    let words = argv.as_array().into_iter().flatten().map(|word| word.as_str().unwrap());
    words.collect::<Vec<_>>().join(" ")
}

/// Returns whether a node is the one that a step describes. A command's node is the program that
/// ran it, and not a shell that has it as an argument.
fn is_step(node: &Value, step: &str) -> bool {
    let mut paths =
        node["paths"].as_array().into_iter().flatten().map(|path| path.as_str().unwrap());
    match step.split_once(' ').unwrap() {
        ("peer", address) => node["remote"] == address,
        ("file", name) => paths.any(|path| path == name || path.ends_with(&format!("/{name}"))),
        (_, command) => {
            let is_script = matches!(node["argv"][1].as_str(), Some("-c" | "-ec"));
            !is_script && command_line(&node["argv"]).contains(command)
        }
    }
}

/// Returns the steps that a story has no node for. The story must be short, and have no gaps.
fn missing_steps<'a>(story: &Value, steps: &'a [String]) -> Vec<&'a String> {
    let nodes = story["nodes"].as_array().unwrap();
    assert!(nodes.len() <= 50 && story["gaps"] == json!([]), "{story}");
    steps.iter().filter(|step| !nodes.iter().any(|node| is_step(node, step))).collect()
}

#[test]
fn every_staged_step_is_in_the_story_of_the_last_and_of_an_alert() {
    let fixture = Fixture::default();
    let output = fixture
        .shell(&format!("unshare -mn {}", scenario_command("incidents.stage", &[]).join(" ")));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    // By name, each incident has the target of its last step, the command that an alert would name,
    // and its steps.
    let staged: BTreeMap<String, (String, String, Vec<String>)> =
        serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(staged.len(), 7);

    let mut missed = Vec::new();
    let mut incidents = BTreeSet::new();
    for (name, (target, command, steps)) in &staged {
        let story = fixture.json(&["back", target, "--view", "story"]);
        let step = format!("run {command}");
        let found = fixture.search(&format!("arg:{command}")).into_iter();
        let process = found
            .filter(|node| is_step(node, &step))
            .min_by_key(|node| node["argv"].as_array().unwrap().len())
            .unwrap();
        let alert = json!({"time": process["start"], "pid": process["pid"], "command": command_line(&process["argv"])});
        let enriched = fixture.enrich(&alert);
        incidents.insert(enriched["incident"].to_string());
        for (origin, story) in [("back", &story), ("alert", &enriched["story"])] {
            let shown = story["nodes"].as_array().unwrap().len();
            eprintln!("{name}, {origin}: {shown} nodes, and {} folded", story["folded"]);
            for step in missing_steps(story, steps) {
                missed.push(format!("{name}, {origin}: {step}"));
            }
        }
    }
    assert_eq!(missed, [""; 0]);
    assert_eq!(incidents.len(), 7);
}
