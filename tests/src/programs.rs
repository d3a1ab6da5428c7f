//! Locates the programs and data that tests use, and builds command lines for them.

use std::env;

/// The bundled recording of the demo's incident: a downloaded `update.sh` packs `customers.csv`
/// into `.cache`, which `curl` uploads to 203.0.113.9.
pub const DEMO_LOG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../packaging/scripts/demo.btl");

/// Returns the path of a program of this workspace, built with the same profile as the test.
pub fn binary_path(name: &str) -> String {
    // A test binary is in `deps`, one directory below the programs.
    let test = env::current_exe().unwrap();
    let path = test.ancestors().nth(2).unwrap().join(name);
    assert!(path.exists(), "{path:?} is not built; run `make test`");
    path.into_os_string().into_string().unwrap()
}

/// Returns the arguments `record`, the words of `$BACKTRAIL_TEST_FLAGS`, and `flags`. A recording
/// has only one scope, so the variable's `--all` is left out if `flags` has `--cgroup`.
pub fn record_args(flags: &[&str]) -> Vec<String> {
    let common_flags = env::var("BACKTRAIL_TEST_FLAGS").unwrap_or_default();
    let is_compatible = |word: &&str| *word != "--all" || !flags.contains(&"--cgroup");
    let words = ["record"].into_iter().chain(common_flags.split_whitespace().filter(is_compatible));
    words.chain(flags.iter().copied()).map(str::to_owned).collect()
}

/// Returns the command that runs a Python scenario of `tests/cases`, named as `MODULE.FUNCTION`.
pub fn scenario_command<'a>(function: &'a str, args: &[&'a str]) -> Vec<&'a str> {
    const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/cases/run.py");
    [&["/usr/bin/python3", "-IS", RUNNER, function], args].concat()
}
