//! Tests a store whose disk another program has filled to the last block. Queries, pruning and
//! backups must still work, thanks to the space that the store reserves, and a server must resume
//! once there is room.
//!
//! That space, the *reserve*, is the file `store/reserve`. A *hold* protects a host's data from
//! pruning, which drops whole *slices*, the batches in which the graph is stored. A server that is
//! not ready answers 503, and an import without room 507. In scripts, `$B` is the `backtrail`
//! binary.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use backtrail_tests::{Agent, Cgroup, Fixture, Server, binary_path, wait_until};
use nix::sched::{CloneFlags, unshare};
use serde_json::json;

/// A small tmpfs at the fixture's store, in a mount namespace that only this thread and its
/// children are in.
struct Disk<'a> {
    fixture: &'a Fixture,
}

impl<'a> Disk<'a> {
    fn new(fixture: &'a Fixture, size: &str) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        let mount = format!(
            "mount --make-rprivate /; mkdir store; mount -t tmpfs -o size={size} none store"
        );
        fixture.shell_ok(&mount);
        Self { fixture }
    }

    /// Appends to a filler file until no block is free.
    fn fill(&self) {
        let mut filler = File::options()
            .create(true)
            .append(true)
            .open(self.fixture.path("store/filler"))
            .unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[0; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.fixture.path("store/filler")).unwrap();
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.fixture.shell("umount -l store");
    }
}

/// Returns the HTTP status of the server's readiness probe.
fn readiness(server: &Server<'_>) -> u16 {
    server.request("", "GET", "/readyz", None).status
}

/// Imports a log over the REST API, and returns the HTTP status.
fn upload(server: &Server<'_>, log: &str) -> u16 {
    server.post_as(&server.token, "imports", &format!("@{log}")).status
}

/// Asserts that holds and `prune` work, although the disk is filled again before each command.
fn assert_prune_frees_space(fixture: &Fixture, disk: &Disk<'_>) {
    let status = fixture.json(&["status"]);
    let host = status["hosts"][0]["host"].as_str().unwrap();
    disk.fill();
    let hold = fixture.json(&["hold", "add", "--host", host]);
    disk.fill();
    fixture.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    disk.fill();
    let pruned = fixture.json(&["prune", "--max-size", "1kB", "--drop-imports"]);
    assert_eq!(pruned["edges"], status["edges"]);
    assert!(pruned["bytes"].as_u64() < status["bytes"].as_u64(), "{pruned}");
    assert!(fixture.json(&["status"])["gaps"].to_string().contains("retention"));
}

#[test]
fn prune_and_holds_work_on_a_full_disk() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 100_000);
    let disk = Disk::new(&fixture, "64m");
    // The deletions of so many slices do not fit into the reserve at once.
    for host in 0..6 {
        fixture.run(&["import", "log", "--host", &format!("h{host}")]);
    }
    disk.fill();
    assert!(
        String::from_utf8_lossy(&fixture.shell("$B import log --host other").stderr)
            .contains("is full")
    );
    assert_prune_frees_space(&fixture, &disk);
}

/// Most of the store stays, so the compaction that frees the rest has much to rewrite.
#[test]
fn a_small_part_can_be_pruned_on_a_full_disk() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 100_000);
    let disk = Disk::new(&fixture, "96m");
    for host in 0..6 {
        fixture.run(&["import", "log", "--host", &format!("h{host}")]);
    }
    let status = fixture.json(&["status"]);
    let max_bytes = status["bytes"].as_u64().unwrap() / 10 * 9;
    disk.fill();
    let pruned = fixture.json(&["prune", "--max-size", &format!("{max_bytes}B"), "--drop-imports"]);
    assert!(pruned["bytes"].as_u64().unwrap() <= max_bytes, "{pruned}");
    assert!(pruned["edges"].as_u64().unwrap() <= status["edges"].as_u64().unwrap() / 2, "{pruned}");
}

#[test]
fn a_server_starts_and_prunes_on_a_full_disk() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    let disk = Disk::new(&fixture, "24m");
    fixture.run(&["import", "log"]);
    drop(Server::start(&fixture));
    disk.fill();
    let server = Server::start(&fixture);
    assert_eq!(readiness(&server), 503);
    assert_prune_frees_space(&fixture, &disk);
    disk.free();
    assert_eq!(readiness(&server), 200);
    assert!(server.stop());
}

#[test]
fn a_server_on_a_full_disk_answers_is_not_ready_and_goes_on_afterwards() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    fixture.record_shell(&["-o", "small"], "cat a > out");
    let disk = Disk::new(&fixture, "64m");
    fixture.run(&["import", "small"]);
    fixture.write("settings.toml", "requests_per_second = 10000");
    let server =
        Server::from_command(&fixture, fixture.backtrail(&["serve", "--config", "settings.toml"]));
    assert_eq!(readiness(&server), 200);

    disk.fill();
    assert_eq!(readiness(&server), 503);
    assert_eq!(upload(&server, "log"), 507);
    // curl repeats this request 2,500 times, which is more than the request log's queue holds.
    let output = server.curl(
        &server.token,
        "/api/v1/tokens#[1-2500]",
        &["--max-time", "30", "--fail-early"],
    );
    let statuses = String::from_utf8(output.stderr).unwrap();
    assert_eq!(statuses.matches("200 ").count(), 2500);
    assert_eq!(fixture.traced_sources("out"), "a");
    assert_eq!(server.get("log", &[]).status, 200);

    disk.free();
    assert_eq!(readiness(&server), 200);
    assert_eq!(upload(&server, "log"), 200);
    let logged = server.get("log?limit=100", &[]).body["requests"].to_string();
    assert!(logged.contains("/api/v1/tokens"));
}

#[test]
fn what_an_agent_sends_to_a_full_disk_arrives_once_there_is_room() {
    let fixture = Fixture::default();
    let disk = Disk::new(&fixture, "64m");
    let server = Server::start(&fixture);
    let cgroup = Cgroup::default();
    let mut command = fixture.command(&binary_path("backtrail-agent"));
    command.args(["--state", "state", "--server", &server.url, "--cgroup", cgroup.path()]);
    let _agent = Agent::start(&fixture, command, "state");
    let copy = |to: &str| fixture.shell(&cgroup.script_inside(&format!("cp a {to}")));
    let has_arrived = |name: &str| fixture.shell(&format!("$B back {name}")).status.success();
    copy("before");
    wait_until("the first copy has arrived", || has_arrived("before"));

    disk.fill();
    copy("during");
    assert_eq!(readiness(&server), 503);
    fixture.run(&["prune", "--max-size", "1kB"]);
    disk.free();
    wait_until("the second copy has arrived", || has_arrived("during"));
    assert_eq!(readiness(&server), 200);
    assert!(server.stop());
}

/// RocksDB itself meets the full disk here, because the check before a write cannot foresee a limit
/// on inodes.
#[test]
fn a_server_goes_on_after_a_flush_has_failed() {
    let fixture = Fixture::default();
    let generated = fixture.generate_log("log", 20_000);
    let disk = Disk::new(&fixture, "64m,nr_inodes=200");
    let server = Server::start(&fixture);
    for round in 0..2 {
        fixture.shell("mkdir store/many; i=0; while true > store/many/$i; do i=$((i + 1)); done");
        let route = format!("imports?host=h{round}");
        let import = || server.post_as(&server.token, &route, "@log").status;
        assert_eq!(import(), 507);
        assert_eq!(readiness(&server), 503);
        assert_eq!(server.get("status", &[]).status, 200);
        fs::remove_dir_all(fixture.path("store/many")).unwrap();
        wait_until("the server is ready", || readiness(&server) == 200);
        assert_eq!(import(), 200);
    }
    assert!(server.stop());
    let status = fixture.json(&["status"]);
    assert_eq!(status["edges"].as_u64(), generated["edges"].as_u64().map(|edges| 2 * edges));
    assert_eq!(status["gaps"], json!([]));
    drop(disk);
}

/// Each command releases the reserve to open the store, and must take it back. The disk is filled
/// after each, so any space that a command left free is gone for good.
#[test]
fn commands_that_free_nothing_do_not_wear_the_reserve_down() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    fixture.write("bad.key", "no key");
    let disk = Disk::new(&fixture, "48m");
    fixture.run(&["import", "log"]);
    assert!(Server::start(&fixture).stop());
    let reserve_size = || fs::metadata(fixture.path("store/reserve")).unwrap().len();
    let initial_size = reserve_size();
    let mut sizes = Vec::new();
    for _ in 0..12 {
        for command in ["import log --host other", "serve --listen 127.0.0.1:0 --seal-key bad.key"]
        {
            disk.fill();
            assert!(!fixture.shell(&format!("$B {command}")).status.success(), "{command}");
        }
        disk.fill();
        assert_eq!(fixture.json(&["prune", "--max-size", "1GB"])["slices"], 0);
        disk.fill();
        let server = Server::start(&fixture);
        disk.fill();
        assert!(server.stop());
        sizes.push(reserve_size());
    }
    assert!(sizes.iter().all(|size| initial_size - size < 256 << 10), "{initial_size} {sizes:?}");
    assert!(sizes[11] + (16 << 10) >= sizes[3], "{sizes:?}");
    assert_prune_frees_space(&fixture, &disk);
}

#[test]
fn a_store_on_a_full_disk_is_backed_up_with_its_catalog() {
    let fixture = Fixture::default();
    fixture.generate_log("log", 20_000);
    let disk = Disk::new(&fixture, "24m");
    fixture.run(&["import", "log"]);
    fixture.create_token("kept", "admin");
    disk.fill();
    fixture.run(&["backup", "backup"]);
    assert!(fixture.run(&["token", "list", "--data", "backup"]).contains("kept"));
    assert_eq!(
        fixture.json(&["status", "--data", "backup"])["edges"],
        fixture.json(&["status"])["edges"]
    );
}
