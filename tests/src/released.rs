//! What earlier releases have stored and promised. `packaging/scripts/freeze` makes it, and it is never changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::Scene;

/// Where the recorded commands ran.
pub const FOLDER: &str = "/tmp/released";

pub fn releases() -> Vec<PathBuf> {
    let entries = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/released")).unwrap();
    let all = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    assert!(!all.is_empty());
    all
}

/// A scene with each release's files.
pub fn scenes() -> impl Iterator<Item = Scene> {
    releases().into_iter().map(|release| {
        let scene = Scene::default();
        let mut tar = scene.command("tar");
        assert!(tar.arg("-xf").arg(release.join("stored.tar.zst")).status().unwrap().success());
        scene
    })
}

/// Each value as a line, after the keys that lead to it. A list's items go by their names, so that more may be added.
pub fn facts(value: &Value) -> BTreeSet<String> {
    let below = |key: String, value| facts(value).into_iter().map(move |it| format!("{key} {it}"));
    let name = |item: &Value| item.get("name").or(item.get("id")).map(Value::to_string);
    match value {
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, it)| below(key.clone(), it)).collect()
        }
        Value::Array(items) => {
            items.iter().flat_map(|it| below(name(it).unwrap_or("*".to_owned()), it)).collect()
        }
        plain => BTreeSet::from([plain.to_string()]),
    }
}

#[track_caller]
pub fn assert_kept(old: &BTreeSet<String>, new: &BTreeSet<String>) {
    let lost = Vec::from_iter(old.difference(new));
    assert!(!old.is_empty() && lost.is_empty(), "a release had these: {lost:#?}");
}

/// `flags` name the store, which must answer for `host` all that the release did.
pub fn assert_answer_kept(scene: &Scene, host: &str, flags: &[&str]) {
    let old: Value = scene.read(&format!("{host}.json")).parse().unwrap();
    let new = scene.json(&[&["back", &format!("{FOLDER}/out"), "--host", host], flags].concat());
    for part in ["roots", "nodes", "edges"] {
        assert_kept(&facts(&old[part]), &facts(&new[part]));
    }
    assert_eq!(new["gaps"], old["gaps"]);
}
