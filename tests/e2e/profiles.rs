//! Behaviour profiles, from training to the alert.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use backtrail_tests::{Cgroup, Network, Scene, Server, wait_until};
use serde_json::Value;

const FLAGS: [&str; 4] = ["--profiles", "profiles", "--normal-wait", "1s"];

/// Returns how many anomalies it had.
fn run(scene: &Scene, flags: &[&str], script: &str) -> u64 {
    scene.record_shell(&[&FLAGS[..], flags, &["--force", "-o", "log"]].concat(), script);
    scene.json(&["stats", "log"])["anomalies"].as_u64().unwrap()
}

fn order(scene: &Scene, words: &[&str]) -> Value {
    scene.json(&[&["profile", "--profiles", "profiles"], words].concat())
}

fn state(scene: &Scene) -> Value {
    order(scene, &["show", "./habit"])["profile"]["state"].take()
}

fn blind_spots(scene: &Scene) -> String {
    scene.run(&["import", "log"]);
    scene.json(&["back", "out"])["blind_spots"].to_string()
}

/// Only `habit` has a profile in it, which is normal.
fn trained() -> Scene {
    let scene = Scene::default();
    scene.compile("habit.c", "habit", "-O1");
    scene.record(&[&FLAGS[..], &["--force", "-o", "log"]].concat(), &["./habit"]);
    order(&scene, &["normalize", "habit"]);
    scene
}

#[test]
fn training_over_several_runs_ends_in_an_alert_for_a_branch_that_was_never_taken() {
    let scene = Scene::default();
    scene.compile("habit.c", "habit", "-O1");
    let habit = |how: &str| {
        scene.record(&[&FLAGS[..], &["--force", "-o", "log"]].concat(), &["./habit", how]);
        scene.json(&["stats", "log"])["anomalies"].as_u64().unwrap()
    };
    assert_eq!((habit(""), state(&scene)), (0, "training".into()));
    wait_until("it is frozen", || habit("") == 0 && state(&scene) != "training");
    wait_until("it is normal", || habit("") == 0 && state(&scene) == "normal");
    assert_eq!(["", "signal", "odd", "odd"].map(habit), [0, 0, 1, 1]);
    assert!(
        fs::read_dir(scene.path("profiles")).unwrap().all(|file| file
            .unwrap()
            .metadata()
            .unwrap()
            .len()
            < 32_000)
    );

    scene.run(&["import", "log"]);
    let process =
        scene.search("exe:habit").into_iter().find(|node| node["anomalous"] == true).unwrap();
    let sequence = process["timeline"][0]["detail"].as_str().unwrap();
    assert!(
        sequence.ends_with("wait4* read* chmod") && sequence.split(' ').count() == 9,
        "{sequence}"
    );
    let mut serve = scene.backtrail(&["serve"]);
    serve.args(FLAGS);
    let server = Server::from_command(&scene, serve);
    wait_until("the alert has its story", || {
        server.get("alerts", &[]).1["alerts"][0]["matches"][0]["id"] == process["id"]
    });
    let alert = server
        .get(
            &format!("alerts/{}", server.get("alerts", &[]).1["alerts"][0]["id"].as_str().unwrap()),
            &[],
        )
        .1;
    assert!(
        alert["alert"]["title"].as_str().unwrap().ends_with(sequence)
            && scene.names(&alert["story"]).contains("out"),
        "{alert}"
    );
    assert_eq!(server.get("profiles", &[]).1["profiles"][0]["exe"], scene.path("habit"));

    order(&scene, &["tolerate", "habit"]);
    assert_eq!(["odd", ""].map(habit), [0, 0]);
    assert_eq!(order(&scene, &["reset", "habit"])["pairs"], Value::Array(Vec::new()));
}

#[test]
fn a_profile_follows_the_content_to_another_file_and_folder() {
    let scene = trained();
    scene.shell("cp habit twin; cp habit triplet; cp habit upgrade; echo >> upgrade; mv profiles elsewhere; mkdir profiles; cp elsewhere/* profiles");
    assert_eq!(run(&scene, &[], "exec ./twin"), 0);
    assert!(run(&scene, &[], "exec ./triplet odd") > 0);
    assert!(scene.run(&["dump", "log"]).contains("chmod"));
    assert_eq!(run(&scene, &[], "exec ./upgrade odd"), 0);
    assert_eq!(
        [state(&scene), order(&scene, &["show", "upgrade"])["profile"]["state"].take()],
        ["normal", "training"]
    );
}

#[test]
fn an_attack_is_not_learned_and_the_end_of_detection_is_told() {
    let scene = trained();
    assert_eq!(run(&scene, &["--relearn-after", "100"], "exec ./habit wild"), 1);
    let pairs = order(&scene, &["show", "habit"])["pairs"].take();
    assert!(
        pairs.as_array().unwrap().iter().all(|pair| pair["training"] == Value::Array(Vec::new())),
        "{pairs}"
    );
    assert_eq!(run(&scene, &["--relearn-after", "50"], "exec ./habit wild"), 2);
    assert_eq!(state(&scene), "training");
    for store in ["store", "later"] {
        scene.run(&["import", "log", "--data", store]);
        assert!(
            scene.json(&["back", "out", "--data", store])["blind_spots"]
                .to_string()
                .contains("habit are no longer found")
        );
        run(&scene, &[], "exec ./habit");
    }
    let server = Server::start(&scene);
    wait_until("it is an alert", || {
        server.get("alerts", &[]).1.to_string().contains("in training again")
    });
}

#[test]
fn a_running_recorder_takes_orders() {
    for (is_paused, anomalies) in [(false, 1), (true, 0)] {
        let scene = trained();
        let args =
            [&["record", "--force", "-o", "log"], &FLAGS[..], &["--", "./habit", "wait"]].concat();
        fs::remove_file(scene.path("out")).unwrap();
        let mut recorder = scene.backtrail(&args).stdin(Stdio::piped()).spawn().unwrap();
        wait_until("it runs", || scene.root.join("out").exists());
        wait_until("it waits", || {
            order(&scene, &["ps"])["processes"].as_array().unwrap().len() == 1
        });
        let process = order(&scene, &["ps"])["processes"][0].take();
        assert!(
            process["exe"] == scene.path("habit")
                && process["state"] == "normal"
                && process["calls"].as_u64() > Some(60),
            "{process}"
        );
        let refusal = scene.shell("$B record --profiles profiles -o other -- true").stderr;
        assert!(String::from_utf8(refusal).unwrap().contains("another recorder has it"));
        order(&scene, &["pause"]);
        assert_eq!(
            order(&scene, &[if is_paused { "list" } else { "resume" }])["paused"],
            is_paused
        );
        recorder.stdin.take().unwrap().write_all(b"\n").unwrap();
        assert!(recorder.wait().unwrap().success());
        assert_eq!(scene.json(&["stats", "log"])["anomalies"], anomalies);
        assert!(blind_spots(&scene).contains("paused during the recording"));
    }
}

#[test]
fn a_full_table_evicts_and_a_corrupt_profile_is_set_aside() {
    let scene = trained();
    fs::write(scene.path("profiles/foreign.profile"), "{}").unwrap();
    let others = "for program in cat ls sort wc head; do $program a; sleep 0.6; done >/dev/null";
    let output = scene.shell(&format!("$B record --force -o log --profiles profiles --max-profiles 4 -- sh -c '{others}; ./habit odd; sleep 0.6'"));
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(said.contains("set aside") && said.contains("have been evicted"), "{said}");
    assert!(scene.json(&["stats", "log"])["anomalies"].as_u64() > Some(0));
    assert_eq!(order(&scene, &["list"])["profiles"].as_array().unwrap().len(), 8);
}

#[test]
fn an_agents_anomalies_are_sealed_and_its_lists_reach_the_server() {
    let (scene, cgroup) = (trained(), Cgroup::default());
    let network = Network::new(&scene);
    let server = network.server(&[]);
    let _agent = network.agent(
        "",
        "state",
        &format!("--host one --cgroup {} --profiles profiles", cgroup.path()),
    );
    assert!(network.start_in(&cgroup, "", "./habit odd").wait().unwrap().success());
    wait_until("it is an alert", || {
        server.get("alerts", &[]).1.to_string().contains("departs from its profile")
    });
    assert_eq!(scene.json(&["back", "out"])["seals"][0]["state"], "verified");
    assert!(scene.run(&["back", "out"]).contains("ANOMALOUS"));
    wait_until("the lists have come", || {
        server.get("profiles", &[]).1["profiles"][0]["anomalies"].as_u64() > Some(0)
    });
    assert!(scene.run(&["profile", "list", "--host", "one"]).contains(&scene.path("habit")));
}

#[test]
fn a_profile_that_is_normalized_after_a_relapse_keeps_what_it_knew() {
    let scene = trained();
    let said = scene.shell("$B record --force -o log --profiles profiles -- ./habit wild").stderr;
    assert!(String::from_utf8(said).unwrap().contains("are no longer found"));
    order(&scene, &["normalize", "habit"]);
    assert_eq!(run(&scene, &[], "exec ./habit"), 0);
}

#[test]
fn a_program_that_is_always_a_new_file_freezes_too() {
    let scene = Scene::default();
    scene.compile("habit.c", "first", "-O1");
    wait_until("it is frozen", || {
        scene.shell("rm -f habit; cp first habit");
        run(&scene, &[], "exec ./habit") == 0 && state(&scene) != "training"
    });
}

#[test]
fn a_profile_that_is_copied_in_meanwhile_is_not_written_over() {
    let scene = trained();
    scene.shell("mv profiles trained");
    run(&scene, &[], "./habit; sleep 0.6; cp trained/* profiles");
    assert_eq!(state(&scene), "normal");
}

#[test]
fn a_program_that_cannot_be_hashed_is_a_blind_spot() {
    let scene = trained();
    scene.shell("cp habit huge; truncate -s 2G huge");
    run(&scene, &[], "exec ./huge");
    assert!(blind_spots(&scene).contains("too large to hash"));
}
