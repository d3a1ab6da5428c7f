//! Checks that each test that `docs/limits.md` names for a limit exists somewhere in the project.

use std::fs;
use std::path::Path;

const LIMITS_PAGE: &str = include_str!("../../../docs/limits.md");

/// Appends the text of the project's Rust files under `dir` to `sources`.
fn append_rust_sources(dir: &Path, sources: &mut String) {
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_ours = !name.starts_with('.') && !matches!(&*name, "target" | "node_modules");
        if is_ours && entry.file_type().unwrap().is_dir() {
            append_rust_sources(&entry.path(), sources);
        } else if name.ends_with(".rs") {
            sources.push_str(&fs::read_to_string(entry.path()).unwrap());
        }
    }
}

#[test]
fn each_test_that_the_page_names_exists() {
    let mut sources = String::new();
    append_rust_sources(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/..")), &mut sources);
    // Whitespace is removed, so that the search does not depend on formatting.
    let sources: String = sources.split_whitespace().collect();
    let rows = LIMITS_PAGE.lines().filter_map(|line| line.strip_suffix(" |")?.rsplit_once("| "));
    let tests: Vec<_> =
        rows.map(|(_, last_cell)| last_cell).filter(|cell| *cell != "Test").collect();
    assert!(tests.len() > 50, "{tests:?}");
    for test in tests {
        let start = format!("#[test]fn{}(", test.trim_matches('`'));
        assert!(sources.contains(&start), "docs/limits.md names {test}, which is no test");
    }
}
