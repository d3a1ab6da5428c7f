//! This release against what each earlier one stored and promised.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::released::{FOLDER, assert_answer_kept, assert_kept, facts, releases, scenes};
use backtrail_tests::{Agent, Cgroup, Scene, Server, binary, wait_until};
use serde_json::Value;

/// The flags that a release had and that have since been removed on purpose.
const REMOVED_FLAGS: [&str; 1] = ["--break-rules"];
const CHANGELOG: &str = include_str!("../../CHANGELOG.md");

#[test]
fn a_log_verifies_and_imports_with_the_same_ids() {
    for scene in scenes() {
        scene.run(&["verify", "log.btl", "--key", "key"]);
        scene.run(&["import", "log.btl", "--host", "logged", "--data", "new"]);
        assert_answer_kept(&scene, "logged", &["--data", "new"]);
    }
}

#[test]
fn a_graph_gives_the_same_answers_and_its_journal_can_be_replayed() {
    for scene in scenes() {
        assert_answer_kept(&scene, "logged", &[]);
        assert_answer_kept(&scene, "audited", &[]);
        assert!(scene.run(&["hold", "list"]).contains("case 1"));
        let again = "$B dump --format audit log.btl | $B import --host audited - && $B backup copy";
        assert!(scene.shell(again).status.success());
        assert_answer_kept(&scene, "audited", &["--data", "copy"]);
    }
}

#[test]
fn stored_gaps_and_blind_spots_get_their_codes() {
    for scene in scenes() {
        let status = scene.json(&["status"]);
        let codes = |list: &str| {
            let items = status[list].as_array().unwrap().iter();
            BTreeSet::from_iter(items.map(|item| item["code"].as_str().unwrap()))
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
    for scene in scenes() {
        let imported = scene.json(&["import", "log.btl", "--host", "logged"]);
        assert_eq!(imported["imports"][0]["already_imported"], true);
    }
}

#[test]
fn a_catalog_keeps_its_tokens_alerts_and_notes() {
    for scene in scenes() {
        let mut server = Server::start(&scene);
        server.token = scene.read("token").trim().to_owned();
        let first = |list: &str| {
            let id = server.get(list, &[]).1[list][0]["id"].take();
            server.get(&format!("{list}/{}", id.as_str().unwrap()), &[]).1
        };
        assert!(first("alerts")["story"].to_string().contains(&format!("{FOLDER}/a")));
        assert_eq!(first("incidents")["alerts"].as_array().unwrap().len(), 1);
        assert_eq!(first("investigations")["notes"][0]["text"], "It came from a.");
    }
}

#[test]
fn a_bookmark_an_inbox_and_a_spool_join_into_one_sealed_log() {
    for scene in scenes() {
        let serve = scene.backtrail(&["serve", "--keep-originals", "36500d"]);
        let (server, cgroup) = (Server::from_command(&scene, serve), Cgroup::default());
        let session = server.get("sessions?host=web1", &[]).1["sessions"][0].take();
        let mut command = scene.command(&binary("backtrail-agent"));
        command.args(["--state", "agent", "--server", &server.url, "--cgroup", cgroup.path()]);
        let _agent = Agent::start(&scene, command, "agent");
        wait_until("the spool is sent", || {
            let answer = server.get(&format!("trace/back?target={FOLDER}/spooled"), &[]).1;
            answer["nodes"].to_string().contains(&format!("\"{FOLDER}/a\""))
        });
        let fingerprint = session["fingerprint"].as_str().unwrap();
        let verify = format!(
            "$B original {fingerprint} -o sent.btl; $B verify sent.btl --key store/seal.key"
        );
        wait_until("its original is whole", || {
            scene.shell(&format!("rm -f sent.btl; {verify}")).status.success()
        });
        assert!(!server.get("status", &[]).1["gaps"].to_string().contains("state_lost"));
    }
}

#[test]
fn a_profile_is_still_normal_and_knows_its_pairs() {
    for scene in scenes() {
        let said = |words| {
            let output = scene.shell(&format!("BACKTRAIL_PROFILES=profiles $B profile {words}"));
            assert!(output.status.success() && output.stderr.is_empty());
            String::from_utf8(output.stdout).unwrap()
        };
        assert!(said("list").lines().any(|line| line.contains("/cat") && line.contains("normal")));
        assert!(said("show cat").contains("openat"));
    }
}

#[test]
fn every_flag_is_still_taken_and_no_more_are_required() {
    let scene = Scene::default();
    let agent = binary("backtrail-agent");
    let listed =
        scene.shell(&format!("$B manual 1; {agent} --manual 2; cat 1/flags.txt 2/flags.txt"));
    let lines = |text: &str| BTreeSet::from_iter(text.lines().map(str::to_owned));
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
        for demand in new.iter().filter(|line| line.ends_with(" is required")) {
            let command = demand.split(" --").next().and_then(|it| it.split(" #").next()).unwrap();
            assert!(old.contains(demand) || !old.contains(command), "{demand}");
        }
        old.retain(|line| !line.ends_with(" is required") && !names_removed_flag(line));
        assert_kept(&old, &new);
    }
}

#[test]
fn every_route_parameter_and_field_is_still_there() {
    let promises = |document: &str| {
        let mut all = facts(&document.parse::<Value>().unwrap());
        let is_prose =
            |it: &str| [" description \"", " summary \""].iter().any(|key| it.contains(key));
        all.retain(|fact| !fact.starts_with("info ") && !is_prose(fact));
        // No reply could be both null and the object whose fields `allOf` adds.
        all.retain(|fact| !fact.ends_with(" allOf * oneOf * type \"null\""));
        // A schema may gain alternatives, as long as what it had is still one of them.
        let flatten = |fact: &String| fact.replace(" anyOf * ", " ").replace(" oneOf * ", " ");
        all.iter().map(flatten).collect::<BTreeSet<_>>()
    };
    let new = promises(&Scene::default().run(&["openapi"]));
    for release in releases() {
        let old = promises(&fs::read_to_string(release.join("openapi.json")).unwrap());
        assert_kept(&old, &new);
        for demand in new.difference(&old).filter(|fact| fact.ends_with(" required true")) {
            let operation = Vec::from_iter(demand.split(' ').take(3)).join(" ") + " ";
            assert!(!old.iter().any(|fact| fact.starts_with(&operation)), "{demand}");
        }
    }
}
