//! Tests `--log-level`: which of the server's messages it lets through to standard error, the three
//! ways to set it, and the error for a filter that is not valid.
//!
//! In scripts, `$B` is the `backtrail` binary.

use std::fs::File;
use std::process::Command;

use backtrail_tests::{DEMO_LOG, Fixture, Server};

const WARNING: &str = "backtrail: warning: the store is over --max-size";
const REQUEST_LINE: &str =
    "backtrail: debug: request{method=GET route=/api/v1/search}: responded status=200";
const RETENTION_LINE: &str = "backtrail: debug: retention: pruned";

fn fixture_with_an_import() -> Fixture {
    let fixture = Fixture::default();
    fixture.run(&["import", DEMO_LOG]);
    fixture
}

/// Runs a server for one search, and returns its standard error. The server always has a warning to
/// give: its first round of retention, which ends before it stops, may not drop the import.
fn stderr_of_server(fixture: &Fixture, mut serve: Command) -> String {
    serve.args(["--max-size", "1B"]).stderr(File::create(fixture.path("stderr")).unwrap());
    let server = Server::from_command(fixture, serve);
    server.get("search?query=confidential", &[]);
    assert!(server.stop());
    fixture.read("stderr")
}

#[test]
fn the_filter_shows_and_hides_levels() {
    let fixture = fixture_with_an_import();
    let stderr_with = |flags: &[&str]| {
        stderr_of_server(&fixture, fixture.backtrail(&[&["serve"], flags].concat()))
    };

    let default = stderr_with(&[]);
    assert!(default.starts_with(WARNING) && default.lines().count() == 1, "{default}");
    assert_eq!(stderr_with(&["--log-level", "error"]), "");

    let debug = stderr_with(&["--log-level", "debug"]);
    for expected in [WARNING, REQUEST_LINE, RETENTION_LINE] {
        assert!(debug.contains(expected), "{expected} in {debug}");
    }
    assert!(!debug.contains("confidential"), "{debug}");

    let one_module = stderr_with(&["--log-level", "off,backtrail_api::telemetry=debug"]);
    assert!(one_module.contains(REQUEST_LINE) && !one_module.contains(WARNING), "{one_module}");
}

#[test]
fn the_filter_is_also_a_variable_and_a_key_of_the_file() {
    let fixture = fixture_with_an_import();
    fixture.write("c.toml", "log_level = 'off'");
    let serve = || fixture.backtrail(&["serve", "--config", "c.toml"]);
    assert_eq!(stderr_of_server(&fixture, serve()), "");

    let mut with_variable = serve();
    with_variable.env("BACKTRAIL_LOG_LEVEL", "warn");
    assert!(stderr_of_server(&fixture, with_variable).contains(WARNING));
}

#[test]
fn a_bad_filter_is_an_error_that_lists_the_levels() {
    let fixture = Fixture::default();
    fixture.write("c.toml", "\nlog_level = 'loud'");
    for (script, source) in [
        ("$B status --log-level loud", "--log-level"),
        ("$B status --log-level warn,backtrail_api=loud", "--log-level"),
        ("BACKTRAIL_LOG_LEVEL=loud $B status", "--log-level"),
        ("$B status --config c.toml", "line 2: `log_level`"),
    ] {
        let output = fixture.shell(script);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(source), "{script}: {error}");
        let explanation = "\"loud\" is not a level; give off, error, warn, info, debug or trace";
        assert!(error.contains(explanation), "{script}: {error}");
    }
}

#[test]
fn the_error_that_ends_a_command_is_printed_at_any_level() {
    let output = Fixture::default().shell("$B --log-level off stats missing.btl");
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(!output.status.success() && error.contains("cannot read"), "{error}");
}
