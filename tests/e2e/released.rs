//! Tests backward compatibility. What each earlier release stored must still open and give the same
//! answers, and its flags, routes and fields must still be there. `tests/released` has the frozen
//! files.
//!
//! Each of `fixtures()` has one release's files unpacked in it, as `packaging/scripts/freeze` made
//! them. Its store has `log.btl` twice: as the host `logged`, and by way of an audit log as
//! `audited`. A *journal* is the stored events of such a foreign log, the *inbox* holds uploads
//! that the server has not yet stored as a graph, and the *spool* is an agent's queue on disk. In
//! scripts, `$B` is the `backtrail` binary.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::released::{
    RECORDED_DIR, assert_answer_preserved, assert_preserved, fixtures, flatten_json, releases,
};
use backtrail_tests::{Agent, Cgroup, Fixture, Server, binary_path, wait_until};
use serde_json::Value;

/// The flags that a release had and that have since been removed on purpose.
const REMOVED_FLAGS: [&str; 1] = ["--break-rules"];
const CHANGELOG: &str = include_str!("../../CHANGELOG.md");

#[test]
fn a_log_verifies_and_imports_with_the_same_ids() {
    for fixture in fixtures() {
        fixture.run(&["verify", "log.btl", "--key", "key"]);
        fixture.run(&["import", "log.btl", "--host", "logged", "--data", "new"]);
        assert_answer_preserved(&fixture, "logged", &["--data", "new"]);
    }
}

#[test]
fn a_graph_gives_the_same_answers_and_its_journal_can_be_replayed() {
    for fixture in fixtures() {
        assert_answer_preserved(&fixture, "logged", &[]);
        assert_answer_preserved(&fixture, "audited", &[]);
        assert!(fixture.run(&["hold", "list"]).contains("case 1"));
        let again = "$B dump --format audit log.btl | $B import --host audited - && $B backup copy";
        fixture.shell_ok(again);
        assert_answer_preserved(&fixture, "audited", &["--data", "copy"]);
    }
}

#[test]
fn stored_gaps_and_blind_spots_get_their_codes() {
    for fixture in fixtures() {
        let status = fixture.json(&["status"]);
        let codes = |list: &str| {
            let items = status[list].as_array().unwrap().iter();
            items.map(|item| item["code"].as_str().unwrap()).collect::<BTreeSet<_>>()
        };
        assert_eq!(codes("gaps"), ["not_yet_stored"].into());
        let spots = codes("blind_spots");
        assert!(
            spots.is_superset(&["outside_recordings", "recorder_limit", "sensor_limit"].into())
        );
        assert!(!spots.contains("other"), "{spots:?}");
    }
}

#[test]
fn a_log_that_a_graph_has_is_still_known() {
    for fixture in fixtures() {
        let imported = fixture.json(&["import", "log.btl", "--host", "logged"]);
        assert_eq!(imported["imports"][0]["already_imported"], true);
    }
}

#[test]
fn a_catalog_keeps_its_tokens_alerts_and_notes() {
    for fixture in fixtures() {
        let mut server = Server::start(&fixture);
        server.token = fixture.read("token").trim().to_owned();
        let first = |list: &str| {
            let id = server.get(list, &[]).body[list][0]["id"].take();
            server.get(&format!("{list}/{}", id.as_str().unwrap()), &[]).body
        };
        assert!(first("alerts")["story"].to_string().contains(&format!("{RECORDED_DIR}/a")));
        assert_eq!(first("incidents")["alerts"].as_array().unwrap().len(), 1);
        assert_eq!(first("investigations")["notes"][0]["text"], "It came from a.");
    }
}

/// The release's server was killed while an agent was recording. So one log is in three parts:
/// stored up to a checkpoint, in the server's inbox, and still in the agent's spool.
#[test]
fn a_checkpoint_an_inbox_and_a_spool_join_into_one_sealed_log() {
    for fixture in fixtures() {
        let serve = fixture.backtrail(&["serve", "--keep-originals", "36500d"]);
        let server = Server::from_command(&fixture, serve);
        let cgroup = Cgroup::default();
        let session = server.get("sessions?host=web1", &[]).body["sessions"][0].take();
        let mut command = fixture.command(&binary_path("backtrail-agent"));
        command.args(["--state", "agent", "--server", &server.url, "--cgroup", cgroup.path()]);
        let _agent = Agent::start(&fixture, command, "agent");
        wait_until("the spool is sent", || {
            let answer = server.get(&format!("trace/back?target={RECORDED_DIR}/spooled"), &[]).body;
            answer["nodes"].to_string().contains(&format!("\"{RECORDED_DIR}/a\""))
        });
        let fingerprint = session["fingerprint"].as_str().unwrap();
        let verify = format!(
            "$B original {fingerprint} -o sent.btl; $B verify sent.btl --key store/seal.key"
        );
        wait_until("the original log is whole", || {
            fixture.shell(&format!("rm -f sent.btl; {verify}")).status.success()
        });
        assert!(!server.get("status", &[]).body["gaps"].to_string().contains("state_lost"));
    }
}

#[test]
fn a_profile_is_still_normal_and_knows_its_pairs() {
    for fixture in fixtures() {
        let profile_output = |args| {
            let output = fixture.shell(&format!("BACKTRAIL_PROFILES=profiles $B profile {args}"));
            assert!(output.status.success() && output.stderr.is_empty());
            String::from_utf8(output.stdout).unwrap()
        };
        assert!(
            profile_output("list")
                .lines()
                .any(|line| line.contains("/cat") && line.contains("normal"))
        );
        assert!(profile_output("show cat").contains("openat"));
    }
}

#[test]
fn every_flag_is_still_taken_and_no_more_are_required() {
    let fixture = Fixture::default();
    let agent = binary_path("backtrail-agent");
    let listed =
        fixture.shell(&format!("$B manual 1; {agent} --manual 2; cat 1/flags.txt 2/flags.txt"));
    let lines = |text: &str| text.lines().map(str::to_owned).collect::<BTreeSet<_>>();
    let new = lines(str::from_utf8(&listed.stdout).unwrap());
    let names_removed_flag = |line: &str| line.split(' ').any(|word| REMOVED_FLAGS.contains(&word));
    for line in &new {
        assert!(!names_removed_flag(line), "a removed flag is still there: {line}");
    }
    for flag in REMOVED_FLAGS {
        assert!(CHANGELOG.contains(&format!("`{flag}`")), "CHANGELOG.md does not name {flag}");
    }
    for release in releases() {
        let mut old = lines(&fs::read_to_string(release.join("flags.txt")).unwrap());
        // A flag may be required only if it was before, or if its command is new.
        for requirement in new.iter().filter(|line| line.ends_with(" is required")) {
            let command =
                requirement.split(" --").next().and_then(|text| text.split(" #").next()).unwrap();
            assert!(old.contains(requirement) || !old.contains(command), "{requirement}");
        }
        old.retain(|line| !line.ends_with(" is required") && !names_removed_flag(line));
        assert_preserved(&old, &new);
    }
}

#[test]
fn every_route_parameter_and_field_is_still_there() {
    let promises = |document: &str| {
        // The examples are about the demo, which release 0.1.0 staged on loopback addresses.
        let document =
            document.replace("127.0.0.2", "198.51.100.7").replace("127.0.0.3", "203.0.113.9");
        let mut lines = flatten_json(&document.parse::<Value>().unwrap());
        let is_prose =
            |text: &str| [" description \"", " summary \""].iter().any(|key| text.contains(key));
        lines.retain(|line| !line.starts_with("info ") && !is_prose(line));
        // No reply could be both null and the object whose fields `allOf` adds.
        lines.retain(|line| !line.ends_with(" allOf * oneOf * type \"null\""));
        // A schema may gain alternatives, as long as what it had is still one of them.
        let without_alternatives =
            |line: &String| line.replace(" anyOf * ", " ").replace(" oneOf * ", " ");
        lines.iter().map(without_alternatives).collect::<BTreeSet<_>>()
    };
    let new = promises(&Fixture::default().run(&["openapi"]));
    for release in releases() {
        let old = promises(&fs::read_to_string(release.join("openapi.json")).unwrap());
        assert_preserved(&old, &new);
        // Only a new operation may have a new required parameter or body.
        for requirement in new.difference(&old).filter(|line| line.ends_with(" required true")) {
            let operation = requirement.split(' ').take(3).collect::<Vec<_>>().join(" ") + " ";
            assert!(!old.iter().any(|line| line.starts_with(&operation)), "{requirement}");
        }
    }
}
