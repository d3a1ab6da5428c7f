//! Tests the commands on a store with missing, truncated or changed files. They must refuse it
//! without changing it, and `repair` and `restore` must recover what is left.
//!
//! `store/graph` is a RocksDB database: `CURRENT` and `MANIFEST*` list its tables, and `*.log` is
//! its write-ahead log. `store/catalog` is the SQL database for tokens and alerts. `fixtures()`
//! unpacks each earlier release's store, with the hosts `logged` and `audited`. In scripts, `$B` is
//! the `backtrail` binary.

use std::fs;

use backtrail_tests::released::{RECORDED_DIR, assert_answer_preserved, fixtures};
use backtrail_tests::{Fixture, Server};
use serde_json::{Value, json};

/// Lists the store's files with their hashes, to show that a command has changed nothing.
fn store_checksums(fixture: &Fixture) -> String {
    fixture.shell_ok("find store | sort; find store -type f -exec sha256sum {} + | sort")
}

/// Asserts that a `backtrail` command refuses the store as damaged, and names the remedy.
#[track_caller]
fn assert_refused(fixture: &Fixture, command: &str) {
    let output = fixture.shell(&format!("$B {command}"));
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{command}: {error}");
    assert!(
        error.contains("is damaged") && error.contains("backtrail repair"),
        "{command}: {error}"
    );
}

/// What a search for all processes finds.
#[derive(Debug, PartialEq)]
struct Processes {
    count: usize,
    gaps: Value,
}

fn search_processes(fixture: &Fixture, data_dir: &str) -> Processes {
    let mut found = fixture.json(&["search", "exe:*", "--limit", "99999", "--data", data_dir]);
    Processes { count: found["nodes"].as_array().unwrap().len(), gaps: found["gaps"].take() }
}

/// Returns a fixture whose store has the generated `log`, with a backup of it in `backup`.
fn fixture_with_backup() -> Fixture {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    fixture.run(&["import", "log"]);
    fixture.run(&["backup", "backup"]);
    fixture
}

/// Returns the path of an SST file of a RocksDB column family. A table's properties have the
/// family's name right after a key that ends in `name`.
fn table_file(fixture: &Fixture, family: &str) -> String {
    let found = fixture.shell_ok(&format!("grep -l name{family} store/graph/*.sst | head -1"));
    fixture.path(found.trim())
}

fn flip_middle_byte(path: &str) {
    let mut bytes = fs::read(path).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 0x55;
    fs::write(path, bytes).unwrap();
}

#[test]
fn every_command_refuses_a_damaged_store_and_changes_nothing() {
    let fixture = fixture_with_backup();
    fixture.create_token("kept", "admin");
    let total = search_processes(&fixture, "store").count;
    fixture.shell_ok("mv store whole");
    for (damage, recoverable) in [
        ("rm CURRENT", total),
        ("m=$(ls MANIFEST*); truncate -s $(( $(stat -c %s $m) * 3 / 4 )) $m", total),
        ("rm *.log", total),
        ("rm -r ../graph", 0),
    ] {
        fixture.shell_ok(&format!("rm -rf store new; cp -a whole store; cd store/graph; {damage}"));
        let before = store_checksums(&fixture);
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
            assert_refused(&fixture, command);
        }
        fixture.run(&["repair", "new"]);
        assert_eq!(store_checksums(&fixture), before, "{damage}");
        let Processes { count, gaps } = search_processes(&fixture, "new");
        assert_eq!((count, gaps == json!([])), (recoverable, damage == "rm CURRENT"), "{damage}");
        assert!(fixture.run(&["token", "list", "--data", "new"]).contains("kept"));
    }
}

#[test]
fn damage_inside_a_table_fails_backup_and_restore_until_it_is_repaired() {
    let fixture = fixture_with_backup();
    let whole = search_processes(&fixture, "store");
    flip_middle_byte(&table_file(&fixture, "pages"));
    assert_refused(&fixture, "backup copy");
    assert!(!fixture.exists("copy"));
    assert_refused(&fixture, "restore backup");
    assert_refused(&fixture, "restore store --data other");
    let server = Server::start(&fixture);
    assert_refused(&fixture, "restore backup");
    assert!(server.stop());

    for (new, remedy) in [("restored", ["restore", "backup"]), ("imported", ["import", "log"])] {
        assert_eq!(fixture.json(&["repair", new])["lost_slices"], 1);
        assert_eq!(search_processes(&fixture, new).gaps[0]["code"], "damaged");
        fixture.run(&[&remedy[..], &["--data", new]].concat());
        assert_eq!(search_processes(&fixture, new), whole, "{new}");
    }
}

#[test]
fn repair_writes_only_to_a_new_directory_and_not_beside_a_writer() {
    let fixture = fixture_with_backup();
    let error = |command: &str| fixture.shell_stderr(command);
    assert!(error("$B repair backup").contains("there already"));
    assert!(error("$B repair store/new").contains("inside the store"));
    assert!(error("$B repair new --data nowhere").contains("no store"));
    let _server = Server::start(&fixture);
    assert!(error("$B repair new").contains("locked"));
    assert!(!fixture.exists("new"));
}

#[test]
fn repair_imports_the_logs_and_goes_on_without_a_damaged_catalog() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a > out");
    fixture.create_token("lost", "admin");
    // A store of release 0.1.0 has no `graph.created`, so only its log shows that it had a graph.
    fixture.shell_ok(
        "rm -r store/graph store/graph.created; yes | head -c 9000 > store/catalog/catalog.sqlite",
    );
    assert_refused(&fixture, "status");
    fixture.shell_ok("$B repair new 2> warnings");
    assert!(fixture.read("warnings").contains("catalog"));
    assert_eq!(fixture.sources_in(&fixture.json(&["back", "out", "--data", "new"])), "a");
}

#[test]
fn a_released_store_is_checked_and_repaired_too() {
    for fixture in fixtures() {
        fixture.shell_ok("cp -a store whole");
        flip_middle_byte(&fixture.path(fixture.shell_ok("ls store/graph/*.log").trim()));
        assert_refused(&fixture, "status");
        fixture.shell_ok("rm store/graph/*.log");
        assert_refused(&fixture, "status");

        fixture.shell_ok("rm -r store; mv whole store; rm store/graph/CURRENT");
        let before = store_checksums(&fixture);
        fixture.run(&["repair", "new"]);
        assert_eq!(store_checksums(&fixture), before);
        fixture.shell_ok("cmp store/seal.key new/seal.key; rm -r store; mv new store");
        assert_answer_preserved(&fixture, "logged", &[]);
        assert_answer_preserved(&fixture, "audited", &[]);
        assert!(fixture.run(&["hold", "list"]).contains("case 1"));
        let mut server = Server::start(&fixture);
        server.token = fixture.read("token").trim().to_owned();
        let response =
            server.get(&format!("trace/back?target={RECORDED_DIR}/out&host=logged"), &[]);
        assert_eq!(response.status, 200);
    }
}

#[test]
fn restore_refuses_a_damaged_catalog_or_key_and_its_remedy_works() {
    let fixture = Fixture::default();
    fixture.create_token("kept", "admin");
    assert!(Server::start(&fixture).stop());
    fixture.shell_ok("$B backup backup; mv store whole");
    for (damage, part) in [
        ("yes | head -c 9000 > catalog/catalog.sqlite", "catalog"),
        ("truncate -s 0 catalog/catalog.sqlite", "catalog"),
        ("truncate -s 8192 catalog/catalog.sqlite", "catalog"),
        ("yes | dd of=catalog/catalog.sqlite bs=4096 seek=5 count=1 conv=notrunc", "catalog"),
        ("truncate -s 0 seal.key", "seal.key"),
        ("truncate -s 40 seal.key", "seal.key"),
    ] {
        fixture.shell_ok(&format!("rm -rf store; cp -a whole store; cd store; {damage}"));
        for command in ["restore backup", "backup copy"] {
            let output = fixture.shell(&format!("$B {command}"));
            let error = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(1), "{damage}: {command}");
            assert!(error.contains(part) && error.contains("away"), "{damage}: {error}");
        }
        fixture.shell_ok(&format!("rm -r store/{part}; $B restore backup"));
        fixture.shell_ok("cmp store/seal.key whole/seal.key");
        assert!(fixture.run(&["token", "list"]).contains("kept"), "{damage}");
    }
}

#[test]
fn an_emptied_catalog_is_not_taken_for_a_new_one() {
    let fixture = Fixture::default();
    fixture.create_token("lost", "admin");
    fixture.shell_ok("truncate -s 0 store/catalog/catalog.sqlite");
    for command in ["token list", "serve --listen 127.0.0.1:0"] {
        let error = fixture.shell_stderr(&format!("$B {command}"));
        assert!(error.contains("is damaged") && error.contains("backtrail restore"), "{error}");
    }
    assert_eq!(fixture.read("store/catalog/catalog.sqlite"), "");
}

#[test]
fn restore_repairs_a_log_and_never_spoils_a_whole_one() {
    let fixture = Fixture::default();
    fixture.record_shell(&[], "cat a > out");
    fixture.run(&["backup", "backup"]);
    let name = fixture.shell_ok("cd store; ls logs/*.btl");
    let log = fixture.path(&format!("store/{}", name.trim()));
    let whole = fs::read(&log).unwrap();
    let assert_restored = || {
        fixture.run(&["restore", "backup"]);
        assert!(fs::read(&log).unwrap() == whole);
    };
    for len in [0, whole.len() / 2, whole.len() - 1] {
        fs::write(&log, &whole[..len]).unwrap();
        assert_restored();
    }
    flip_middle_byte(&log);
    assert_restored();
    flip_middle_byte(&fixture.path(&format!("backup/{}", name.trim())));
    assert_restored();
}
