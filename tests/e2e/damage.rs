//! The commands on a damaged store: they refuse it, and `repair` saves it.

use std::fs;

use backtrail_tests::released::{FOLDER, assert_answer_kept, scenes};
use backtrail_tests::{Scene, Server};
use serde_json::{Value, json};

#[track_caller]
fn shell(scene: &Scene, script: &str) -> String {
    let output = scene.shell(script);
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn fingerprint(scene: &Scene) -> String {
    shell(scene, "find store | sort; find store -type f -exec sha256sum {} + | sort")
}

#[track_caller]
fn assert_refused(scene: &Scene, command: &str) {
    let output = scene.shell(&format!("$B {command}"));
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{command}: {error}");
    assert!(
        error.contains("is damaged") && error.contains("backtrail repair"),
        "{command}: {error}"
    );
}

/// Returns how many processes a search finds, and its gaps.
fn processes(scene: &Scene, data: &str) -> (usize, Value) {
    let mut found = scene.json(&["search", "exe:*", "--limit", "99999", "--data", data]);
    (found["nodes"].as_array().unwrap().len(), found["gaps"].take())
}

fn scene_with_backup() -> Scene {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    scene.run(&["import", "log"]);
    scene.run(&["backup", "backup"]);
    scene
}

fn table_of(scene: &Scene, family: &str) -> String {
    let found = shell(scene, &format!("grep -l name{family} store/graph/*.sst | head -1"));
    scene.path(found.trim())
}

fn flip_middle_byte(path: &str) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0x55;
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_command_refuses_a_damaged_store_and_changes_nothing() {
    let scene = scene_with_backup();
    scene.token("kept", "admin");
    let all = processes(&scene, "store").0;
    shell(&scene, "mv store whole");
    for (damage, saved) in [
        ("rm CURRENT", all),
        ("m=$(ls MANIFEST*); truncate -s $(( $(stat -c %s $m) * 3 / 4 )) $m", all),
        ("rm *.log", all),
        ("rm -r ../graph", 0),
    ] {
        shell(&scene, &format!("rm -rf store new; cp -a whole store; cd store/graph; {damage}"));
        let before = fingerprint(&scene);
        for command in [
            "status",
            "search exe:sh",
            "record -- true",
            "import log",
            "prune --max-age 1d",
            "serve --listen 127.0.0.1:0",
            "backup copy",
            "restore backup",
        ] {
            assert_refused(&scene, command);
        }
        scene.run(&["repair", "new"]);
        assert_eq!(fingerprint(&scene), before, "{damage}");
        let (found, gaps) = processes(&scene, "new");
        assert_eq!((found, gaps == json!([])), (saved, damage == "rm CURRENT"), "{damage}");
        assert!(scene.run(&["token", "list", "--data", "new"]).contains("kept"));
    }
}

#[test]
fn damage_inside_a_table_fails_backup_and_restore_until_it_is_repaired() {
    let scene = scene_with_backup();
    let whole = processes(&scene, "store");
    flip_middle_byte(&table_of(&scene, "pages"));
    assert_refused(&scene, "backup copy");
    assert!(!scene.root.join("copy").exists());
    assert_refused(&scene, "restore backup");
    assert_refused(&scene, "restore store --data other");
    let server = Server::start(&scene);
    assert_refused(&scene, "restore backup");
    assert!(server.stop());

    for (new, remedy) in [("restored", ["restore", "backup"]), ("imported", ["import", "log"])] {
        assert_eq!(scene.json(&["repair", new])["lost_slices"], 1);
        assert_eq!(processes(&scene, new).1[0]["code"], "damaged");
        scene.run(&[&remedy[..], &["--data", new]].concat());
        assert_eq!(processes(&scene, new), whole, "{new}");
    }
}

#[test]
fn repair_writes_only_to_a_new_directory_and_not_beside_a_writer() {
    let scene = scene_with_backup();
    let error = |command: &str| String::from_utf8(scene.shell(command).stderr).unwrap();
    assert!(error("$B repair backup").contains("there already"));
    assert!(error("$B repair store/new").contains("inside the store"));
    assert!(error("$B repair new --data nowhere").contains("no store"));
    let _server = Server::start(&scene);
    assert!(error("$B repair new").contains("locked"));
    assert!(!scene.root.join("new").exists());
}

#[test]
fn repair_imports_the_logs_and_goes_on_without_a_damaged_catalog() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > out");
    scene.token("lost", "admin");
    // Release 0.1.0 had no marker, so only the log shows that there was a graph.
    shell(
        &scene,
        "rm -r store/graph store/graph.created; yes | head -c 9000 > store/catalog/catalog.sqlite",
    );
    assert_refused(&scene, "status");
    shell(&scene, "$B repair new 2> warnings");
    assert!(scene.read("warnings").contains("catalog"));
    assert_eq!(scene.sources_in(&scene.json(&["back", "out", "--data", "new"])), "a");
}

#[test]
fn a_released_store_is_checked_and_repaired_too() {
    for scene in scenes() {
        shell(&scene, "cp -a store whole");
        flip_middle_byte(&scene.path(shell(&scene, "ls store/graph/*.log").trim()));
        assert_refused(&scene, "status");
        shell(&scene, "rm store/graph/*.log");
        assert_refused(&scene, "status");

        shell(&scene, "rm -r store; mv whole store; rm store/graph/CURRENT");
        let before = fingerprint(&scene);
        scene.run(&["repair", "new"]);
        assert_eq!(fingerprint(&scene), before);
        shell(&scene, "cmp store/seal.key new/seal.key; rm -r store; mv new store");
        assert_answer_kept(&scene, "logged", &[]);
        assert_answer_kept(&scene, "audited", &[]);
        assert!(scene.run(&["hold", "list"]).contains("case 1"));
        let mut server = Server::start(&scene);
        server.token = scene.read("token").trim().to_owned();
        let (status, _) = server.get(&format!("trace/back?target={FOLDER}/out&host=logged"), &[]);
        assert!(status.starts_with("200"), "{status}");
    }
}

#[test]
fn restore_refuses_a_damaged_catalog_or_key_and_its_remedy_works() {
    let scene = Scene::default();
    scene.token("kept", "admin");
    assert!(Server::start(&scene).stop());
    shell(&scene, "$B backup backup; mv store whole");
    for (damage, part) in [
        ("yes | head -c 9000 > catalog/catalog.sqlite", "catalog"),
        ("truncate -s 0 catalog/catalog.sqlite", "catalog"),
        ("truncate -s 8192 catalog/catalog.sqlite", "catalog"),
        ("yes | dd of=catalog/catalog.sqlite bs=4096 seek=5 count=1 conv=notrunc", "catalog"),
        ("truncate -s 0 seal.key", "seal.key"),
        ("truncate -s 40 seal.key", "seal.key"),
    ] {
        shell(&scene, &format!("rm -rf store; cp -a whole store; cd store; {damage}"));
        for command in ["restore backup", "backup copy"] {
            let output = scene.shell(&format!("$B {command}"));
            let error = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1), "{damage}: {command}");
            assert!(error.contains(part) && error.contains("away"), "{damage}: {error}");
        }
        shell(&scene, &format!("rm -r store/{part}; $B restore backup"));
        shell(&scene, "cmp store/seal.key whole/seal.key");
        assert!(scene.run(&["token", "list"]).contains("kept"), "{damage}");
    }
}

#[test]
fn an_emptied_catalog_is_not_taken_for_a_new_one() {
    let scene = Scene::default();
    scene.token("lost", "admin");
    shell(&scene, "truncate -s 0 store/catalog/catalog.sqlite");
    for command in ["token list", "serve --listen 127.0.0.1:0"] {
        let error = String::from_utf8(scene.shell(&format!("$B {command}")).stderr).unwrap();
        assert!(error.contains("is damaged") && error.contains("backtrail restore"), "{error}");
    }
    assert_eq!(scene.read("store/catalog/catalog.sqlite"), "");
}

#[test]
fn restore_mends_a_log_and_never_spoils_a_whole_one() {
    let scene = Scene::default();
    scene.record_shell(&[], "cat a > out");
    scene.run(&["backup", "backup"]);
    let name = shell(&scene, "cd store; ls logs/*.btl");
    let log = scene.path(&format!("store/{}", name.trim()));
    let whole = fs::read(&log).unwrap();
    let assert_restored = || {
        scene.run(&["restore", "backup"]);
        assert!(fs::read(&log).unwrap() == whole);
    };
    for len in [0, whole.len() / 2, whole.len() - 1] {
        fs::write(&log, &whole[..len]).unwrap();
        assert_restored();
    }
    flip_middle_byte(&log);
    assert_restored();
    flip_middle_byte(&scene.path(&format!("backup/{}", name.trim())));
    assert_restored();
}
