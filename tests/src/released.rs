//! Gives compatibility tests what earlier releases stored and promised. Each release has a
//! directory in `tests/released`, which `packaging/scripts/freeze` made and which never changes.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::fixture::Fixture;

/// The directory in which the releases' recorded commands ran.
pub const RECORDED_DIR: &str = "/tmp/released";

/// Returns the directory of each release.
pub fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/released")).unwrap();
    let dirs: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert!(!dirs.is_empty());
    dirs
}

/// Returns a fixture for each release, with that release's stored files unpacked in it.
pub fn fixtures() -> impl Iterator<Item = Fixture> {
    releases().into_iter().map(|release| {
        let fixture = Fixture::default();
        let mut tar = fixture.command("tar");
        assert!(tar.arg("-xf").arg(release.join("stored.tar.zst")).status().unwrap().success());
        fixture
    })
}

/// Flattens JSON into a set of lines, each with the keys that lead to a scalar and then the scalar.
/// An array's item is keyed by its `name` or `id`, or else by `*`, so that adding items changes no
/// line.
pub fn flatten_json(value: &Value) -> BTreeSet<String> {
    let under_key = |key: String, value| {
        flatten_json(value).into_iter().map(move |line| format!("{key} {line}"))
    };
    let item_key =
        |item: &Value| item.get("name").or(item.get("id")).map_or("*".to_owned(), Value::to_string);
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| under_key(key.clone(), field)).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|item| under_key(item_key(item), item)).collect()
        }
        scalar => BTreeSet::from([scalar.to_string()]),
    }
}

/// Asserts that every line of a release's is still there. New lines are allowed.
#[track_caller]
pub fn assert_preserved(old: &BTreeSet<String>, new: &BTreeSet<String>) {
    let lost: Vec<_> = old.difference(new).collect();
    assert!(!old.is_empty() && lost.is_empty(), "a release had these: {lost:#?}");
}

/// Asserts that the trace of `out` on `host` has all that the release's own answer had, and the
/// same gaps. `flags` select the store. `host` is `logged`, which has the release's recording, or
/// `audited`, which has the same recording imported as an audit log.
pub fn assert_answer_preserved(fixture: &Fixture, host: &str, flags: &[&str]) {
    let mut old: Value = fixture.read(&format!("{host}.json")).parse().unwrap();
    // Release 0.1.0 labelled a process by its executable, and not by the name that it was invoked by.
    for node in old["nodes"].as_array_mut().unwrap() {
        if node["label"] == "dash" && node["argv"][0] == "sh" {
            node["label"] = "sh".into();
        }
    }
    let new =
        fixture.json(&[&["back", &format!("{RECORDED_DIR}/out"), "--host", host], flags].concat());
    for part in ["roots", "nodes", "edges"] {
        assert_preserved(&flatten_json(&old[part]), &flatten_json(&new[part]));
    }
    assert_eq!(new["gaps"], old["gaps"]);
}
