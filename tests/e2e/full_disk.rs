//! A store whose disk something else has filled to the last block.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use backtrail_tests::{Agent, Cgroup, Scene, Server, binary, wait_until};
use nix::sched::{CloneFlags, unshare};
use serde_json::json;

/// A small tmpfs at the scene's store, in a mount namespace that only this thread and its children are in.
struct Disk<'a>(&'a Scene);

impl<'a> Disk<'a> {
    fn new(scene: &'a Scene, size: &str) -> Self {
        unshare(CloneFlags::CLONE_NEWNS).unwrap();
        let mount = format!(
            "mount --make-rprivate /; mkdir store; mount -t tmpfs -o size={size} none store"
        );
        assert!(scene.shell(&mount).status.success());
        Self(scene)
    }

    fn fill(&self) {
        let mut filler =
            File::options().create(true).append(true).open(self.0.path("store/filler")).unwrap();
        let error = std::iter::repeat_with(|| filler.write_all(&[0; 4096])).find_map(Result::err);
        assert_eq!(error.unwrap().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.0.path("store/filler")).unwrap();
    }
}

impl Drop for Disk<'_> {
    fn drop(&mut self) {
        self.0.shell("umount -l store");
    }
}

fn readiness(server: &Server<'_>) -> u16 {
    server.call("", "GET", "/readyz", None).0
}

fn upload(server: &Server<'_>, log: &str) -> String {
    server.fetch("/api/v1/imports", &["--data-binary", &format!("@{log}")]).0[..3].to_owned()
}

fn assert_prune_frees_space(scene: &Scene, disk: &Disk<'_>) {
    let status = scene.json(&["status"]);
    let host = status["hosts"][0]["host"].as_str().unwrap();
    disk.fill();
    let hold = scene.json(&["hold", "add", "--host", host]);
    disk.fill();
    scene.run(&["hold", "release", hold["id"].as_str().unwrap()]);
    disk.fill();
    let pruned = scene.json(&["prune", "--max-size", "1kB", "--drop-imports"]);
    assert_eq!(pruned["edges"], status["edges"]);
    assert!(pruned["bytes"].as_u64() < status["bytes"].as_u64(), "{pruned}");
    assert!(scene.json(&["status"])["gaps"].to_string().contains("retention"));
}

#[test]
fn prune_and_holds_work_on_a_full_disk() {
    let scene = Scene::default();
    scene.generate("log", 100_000);
    let disk = Disk::new(&scene, "64m");
    // The deletions of so many slices do not fit into the reserve at once.
    for host in 0..6 {
        scene.run(&["import", "log", "--host", &format!("h{host}")]);
    }
    disk.fill();
    assert!(
        String::from_utf8_lossy(&scene.shell("$B import log --host other").stderr)
            .contains("is full")
    );
    assert_prune_frees_space(&scene, &disk);
}

#[test]
fn a_server_starts_and_prunes_on_a_full_disk() {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    let disk = Disk::new(&scene, "24m");
    scene.run(&["import", "log"]);
    drop(Server::start(&scene));
    disk.fill();
    let server = Server::start(&scene);
    assert_eq!(readiness(&server), 503);
    assert_prune_frees_space(&scene, &disk);
    disk.free();
    assert_eq!(readiness(&server), 200);
    assert!(server.stop());
}

#[test]
fn a_server_on_a_full_disk_answers_is_not_ready_and_goes_on_afterwards() {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    scene.record_shell(&["-o", "small"], "cat a > out");
    let disk = Disk::new(&scene, "64m");
    scene.run(&["import", "small"]);
    fs::write(scene.path("settings.toml"), "requests_per_second = 10000").unwrap();
    let server =
        Server::from_command(&scene, scene.backtrail(&["serve", "--config", "settings.toml"]));
    assert_eq!(readiness(&server), 200);

    disk.fill();
    assert_eq!(readiness(&server), 503);
    assert_eq!(upload(&server, "log"), "507");
    // These are more requests than the queue of the request log holds.
    let (statuses, _) =
        server.fetch("/api/v1/tokens#[1-2500]", &["--max-time", "30", "--fail-early"]);
    assert_eq!(statuses.matches("200 ").count(), 2500);
    assert_eq!(scene.sources("out"), "a");
    assert!(server.get("log", &[]).0.starts_with("200"));

    disk.free();
    assert_eq!(readiness(&server), 200);
    assert_eq!(upload(&server, "log"), "200");
    let logged = server.get("log?limit=100", &[]).1["requests"].to_string();
    assert!(logged.contains("/api/v1/tokens"));
}

#[test]
fn what_an_agent_sends_to_a_full_disk_arrives_once_there_is_room() {
    let scene = Scene::default();
    let disk = Disk::new(&scene, "64m");
    let server = Server::start(&scene);
    let cgroup = Cgroup::default();
    let mut command = scene.command(&binary("backtrail-agent"));
    command.args(["--state", "state", "--server", &server.url, "--cgroup", cgroup.path()]);
    let _agent = Agent::start(&scene, command, "state");
    let copy =
        |to: &str| scene.shell(&format!("echo $$ > {}/cgroup.procs; cp a {to}", cgroup.path()));
    let has_arrived = |name: &str| scene.shell(&format!("$B back {name}")).status.success();
    copy("before");
    wait_until("the first copy has arrived", || has_arrived("before"));

    disk.fill();
    copy("during");
    assert_eq!(readiness(&server), 503);
    scene.run(&["prune", "--max-size", "1kB"]);
    disk.free();
    wait_until("the second copy has arrived", || has_arrived("during"));
    assert_eq!(readiness(&server), 200);
    assert!(server.stop());
}

/// RocksDB itself meets the full disk here, because the check before a write cannot foresee a limit on inodes.
#[test]
fn a_server_goes_on_after_a_flush_has_failed() {
    let scene = Scene::default();
    let generated = scene.generate("log", 20_000);
    let disk = Disk::new(&scene, "64m,nr_inodes=200");
    let server = Server::start(&scene);
    for round in 0..2 {
        scene.shell("mkdir store/many; i=0; while true > store/many/$i; do i=$((i + 1)); done");
        let route = format!("/api/v1/imports?host=h{round}");
        let import = || server.fetch(&route, &["--data-binary", "@log"]).0;
        assert!(import().starts_with("507"));
        assert_eq!(readiness(&server), 503);
        assert!(server.get("status", &[]).0.starts_with("200"));
        fs::remove_dir_all(scene.path("store/many")).unwrap();
        wait_until("the server is ready", || readiness(&server) == 200);
        assert!(import().starts_with("200"));
    }
    assert!(server.stop());
    let status = scene.json(&["status"]);
    assert_eq!(status["edges"].as_u64(), generated["edges"].as_u64().map(|edges| 2 * edges));
    assert_eq!(status["gaps"], json!([]));
    drop(disk);
}

#[test]
fn commands_that_free_nothing_do_not_wear_the_reserve_down() {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    fs::write(scene.path("bad.key"), "no key").unwrap();
    let disk = Disk::new(&scene, "48m");
    scene.run(&["import", "log"]);
    assert!(Server::start(&scene).stop());
    let reserve = || fs::metadata(scene.path("store/reserve")).unwrap().len();
    let whole = reserve();
    let mut sizes = Vec::new();
    for _ in 0..12 {
        for command in ["import log --host other", "serve --listen 127.0.0.1:0 --seal-key bad.key"]
        {
            disk.fill();
            assert!(!scene.shell(&format!("$B {command}")).status.success(), "{command}");
        }
        disk.fill();
        assert_eq!(scene.json(&["prune", "--max-size", "1GB"])["slices"], 0);
        disk.fill();
        let server = Server::start(&scene);
        disk.fill();
        assert!(server.stop());
        sizes.push(reserve());
    }
    assert!(sizes.iter().all(|size| whole - size < 256 << 10), "{whole} {sizes:?}");
    assert!(sizes[11] + (16 << 10) >= sizes[3], "{sizes:?}");
    assert_prune_frees_space(&scene, &disk);
}

#[test]
fn a_store_on_a_full_disk_is_backed_up_with_its_catalog() {
    let scene = Scene::default();
    scene.generate("log", 20_000);
    let disk = Disk::new(&scene, "24m");
    scene.run(&["import", "log"]);
    scene.token("kept", "admin");
    disk.fill();
    scene.run(&["backup", "backup"]);
    assert!(scene.run(&["token", "list", "--data", "backup"]).contains("kept"));
    assert_eq!(
        scene.json(&["status", "--data", "backup"])["edges"],
        scene.json(&["status"])["edges"]
    );
}
