//! Checks `docs/coverage.md`, which sorts every system call into traced ones and blind spots,
//! against the running kernel, the collector's table of calls and real answers.
//!
//! A *blind spot* is something that a recording can never see, which answers must state.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::Fixture;

const COVERAGE_PAGE: &str = include_str!("../../docs/coverage.md");
const CALLS_HEADER: &str = include_str!("../../collector/bpf/calls.h");

/// Returns the text under a `##` heading of the page.
fn section(title: &str) -> &'static str {
    COVERAGE_PAGE
        .split("\n## ")
        .find_map(|section| section.strip_prefix(title)?.strip_prefix('\n'))
        .unwrap()
}

/// Returns the cells of each row in a section's table, without its header.
fn rows(title: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let rows = section(title).lines().filter(|line| line.starts_with('|')).skip(2);
    rows.map(|row| row.split('|').skip(1).map(str::trim).collect())
}

/// Returns the parts of `text` that are in backquotes.
fn code_spans(text: &'static str) -> impl Iterator<Item = &'static str> {
    text.split('`').skip(1).step_by(2)
}

/// Returns the calls that are named in one column of a section's table.
fn calls_in_column(title: &str, index: usize) -> Vec<&'static str> {
    rows(title).flat_map(|row| code_spans(row[index])).collect()
}

/// A row of the collector's table of calls.
struct TracedCall {
    name: String,
    /// The call's numbers on x86-64, i386 and arm64.
    numbers: Vec<&'static str>,
}

fn traced_calls() -> Vec<TracedCall> {
    let rows =
        CALLS_HEADER.lines().filter_map(|line| line.strip_prefix("CALL(")?.strip_suffix(')'));
    rows.map(|row| {
        let fields: Vec<_> = row.split(", ").collect();
        TracedCall { name: fields[0].to_lowercase(), numbers: fields[2..].to_vec() }
    })
    .collect()
}

#[test]
fn each_call_of_this_kernel_is_listed_once() {
    let lists = [
        calls_in_column("Traced", 0),
        calls_in_column("Traced by their effects", 0),
        calls_in_column("Blind spots", 1),
        code_spans(section("No data")).collect(),
    ];
    let mut listed = BTreeSet::new();
    let twice: Vec<_> = lists.iter().flatten().filter(|&&name| !listed.insert(name)).collect();
    assert!(twice.is_empty(), "listed twice: {twice:?}");

    // Only global symbols (`T`) count, since a call that the kernel was built without is a weak
    // one.
    let symbols = fs::read_to_string("/proc/kallsyms").unwrap();
    let call_name = |line: &str| {
        ["__x64_sys_", "__arm64_sys_"].iter().find_map(|prefix| {
            let (_, name) = line.split_once(&format!(" T {prefix}"))?;
            Some(name.to_owned())
        })
    };
    let calls: Vec<_> = symbols.lines().filter_map(call_name).collect();
    assert!(calls.len() > 250, "/proc/kallsyms shows only {} calls", calls.len());
    // The page lists a call once for all of its 16-bit, 32-bit and 64-bit variants.
    let is_listed = |name: &str| {
        let name = name.trim_start_matches("ia32_");
        let mut spellings = ["", "_time32", "16", "32", "64", "_64"]
            .iter()
            .filter_map(|suffix| name.strip_suffix(suffix));
        spellings.any(|name| listed.contains(name))
    };
    let missing: Vec<_> = calls.into_iter().filter(|name| !is_listed(name)).collect();
    assert!(missing.is_empty(), "docs/coverage.md lacks {missing:?}");
}

#[test]
fn the_traced_calls_are_those_of_the_collector() {
    let listed: BTreeSet<_> = calls_in_column("Traced", 0).into_iter().map(str::to_owned).collect();
    assert_eq!(listed, traced_calls().into_iter().map(|call| call.name).collect());
}

/// Writes a line `is NAME NUMBER __NR_NAME` for each call, and has the C preprocessor replace the
/// macro by the number in each architecture's header.
#[test]
fn the_collector_has_the_numbers_of_the_kernel_s_headers() {
    let fixture = Fixture::default();
    for (column, header) in
        ["asm/unistd_64.h", "asm/unistd_32.h", "asm-generic/unistd.h"].iter().enumerate()
    {
        // On i386 the call named mmap is the one that takes a structure.
        let spelling = |name: &str| match (column, name) {
            (1, "mmap") => "mmap2".to_owned(),
            (1, "old_mmap") => "mmap".to_owned(),
            _ => name.to_owned(),
        };
        let lines = traced_calls().into_iter().map(|TracedCall { name, numbers }| {
            format!("is {name} {} __NR_{}\n", numbers[column], spelling(&name))
        });
        fixture.write("calls.c", lines.collect::<String>());
        let output = fixture.shell(&format!(
            "cc -E -P -D__ARCH_WANT_RENAMEAT -D__ARCH_WANT_SYS_CLONE3 -include {header} calls.c"
        ));
        let text = String::from_utf8(output.stdout).unwrap();
        let lines = text.lines().filter_map(|line| line.strip_prefix("is "));
        // The headers may be older than some calls.
        let known: Vec<_> = lines
            .filter(|line| !line.contains("__NR_"))
            .map(|line| line.split(' ').collect::<Vec<_>>())
            .collect();
        assert!(known.len() > 100, "{header}: {text}");
        for fields in known {
            assert_eq!(fields[1], fields[2], "{} in {header}", fields[0]);
        }
    }
}

#[test]
fn answers_state_each_blind_spot() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a");
    let stated = fixture.json(&["forward", "a"])["blind_spots"].to_string();
    let unstated: Vec<_> =
        rows("Blind spots").map(|row| row[0]).filter(|spot| !stated.contains(spot)).collect();
    assert!(unstated.is_empty() && stated.contains("keyrings"), "{unstated:?} are not in {stated}");
}
