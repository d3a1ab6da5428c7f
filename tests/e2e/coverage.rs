//! Keeps `docs/coverage.md` true.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::Scene;

const PAGE: &str = include_str!("../../docs/coverage.md");
const TABLE: &str = include_str!("../../collector/bpf/calls.h");

fn section(title: &str) -> &'static str {
    PAGE.split("\n## ").find_map(|section| section.strip_prefix(title)?.strip_prefix('\n')).unwrap()
}

fn rows(title: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let rows = section(title).lines().filter(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect())
}

fn quoted(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.split('`').skip(1).step_by(2)
}

fn column(title: &str, index: usize) -> Vec<&'static str> {
    rows(title).flat_map(|row| quoted(row[index])).collect()
}

/// Each call's name, and its numbers on x86-64, i386 and arm64.
fn collected() -> Vec<(String, Vec<&'static str>)> {
    let rows = TABLE.lines().filter_map(|line| line.strip_prefix("CALL(")?.strip_suffix(')'));
    let fields = rows.map(|row| Vec::from_iter(row.split(", ")));
    fields.map(|fields| (fields[0].to_lowercase(), fields[2..].to_vec())).collect()
}

#[test]
fn each_call_of_this_kernel_is_listed_once() {
    let lists = [
        column("Traced", 0),
        column("Traced by their effects", 0),
        column("Blind spots", 1),
        quoted(section("No data")).collect(),
    ];
    let mut listed = BTreeSet::new();
    let twice = Vec::from_iter(lists.iter().flatten().filter(|&&name| !listed.insert(name)));
    assert!(twice.is_empty(), "listed twice: {twice:?}");

    // A call that the kernel was built without is a weak symbol.
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let entry = |line| {
        ["__x64_sys_", "__arm64_sys_"]
            .iter()
            .find_map(|start| Some(str::split_once(line, &format!(" T {start}"))?.1))
    };
    let calls = Vec::from_iter(symbols.lines().filter_map(entry));
    assert!(calls.len() > 250, "/proc/kallsyms shows only {} calls", calls.len());
    let is_listed = |name: &str| {
        let name = name.trim_start_matches("ia32_");
        let mut spellings = ["", "_time32", "16", "32", "64", "_64"]
            .iter()
            .filter_map(|end| name.strip_suffix(end));
        spellings.any(|name| listed.contains(name))
    };
    let missing = Vec::from_iter(calls.into_iter().filter(|name| !is_listed(name)));
    assert!(missing.is_empty(), "docs/coverage.md lacks {missing:?}");
}

#[test]
fn the_traced_calls_are_those_of_the_collector() {
    let listed = BTreeSet::from_iter(column("Traced", 0).into_iter().map(str::to_owned));
    assert_eq!(listed, collected().into_iter().map(|(name, _)| name).collect());
}

#[test]
fn the_collector_has_the_numbers_of_the_kernel_s_headers() {
    let scene = Scene::default();
    for (column, header) in
        ["asm/unistd_64.h", "asm/unistd_32.h", "asm-generic/unistd.h"].iter().enumerate()
    {
        // On i386 the call named mmap is the one that takes a structure.
        let spelling = |name: &str| match (column, name) {
            (1, "mmap") => "mmap2".to_owned(),
            (1, "old_mmap") => "mmap".to_owned(),
            _ => name.to_owned(),
        };
        let lines = collected().into_iter().map(|(name, numbers)| {
            format!("is {name} {} __NR_{}\n", numbers[column], spelling(&name))
        });
        fs::write(scene.path("calls.c"), String::from_iter(lines)).unwrap();
        let output = scene.shell(&format!(
            "cc -E -P -D__ARCH_WANT_RENAMEAT -D__ARCH_WANT_SYS_CLONE3 -include {header} calls.c"
        ));
        let text = String::from_utf8(output.stdout).unwrap();
        let lines = text.lines().filter_map(|line| line.strip_prefix("is "));
        // The headers may be older than some calls.
        let known = Vec::from_iter(
            lines
                .filter(|line| !line.contains("__NR_"))
                .map(|line| Vec::from_iter(line.split(' '))),
        );
        assert!(known.len() > 100, "{header}: {text}");
        known
            .iter()
            .for_each(|fields| assert_eq!(fields[1], fields[2], "{} in {header}", fields[0]));
    }
}

#[test]
fn answers_state_each_blind_spot() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a");
    let stated = scene.json(&["forward", "a"])["blind_spots"].to_string();
    let unstated =
        Vec::from_iter(rows("Blind spots").map(|row| row[0]).filter(|spot| !stated.contains(spot)));
    assert!(unstated.is_empty() && stated.contains("keyrings"), "{unstated:?} are not in {stated}");
}
