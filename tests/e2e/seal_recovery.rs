//! Seals when the server comes late, or loses what it had. Neither is tampering, and neither hides any.

use std::fs;

use backtrail_event::{Header, Scanner};
use backtrail_tests::{Agent, Cgroup, Network, Scene, Server, wait_until};
use serde_json::{Value, json};

/// One recorded host, `one`, and its server's network.
struct Site<'a> {
    scene: &'a Scene,
    network: Network<'a>,
    cgroup: Cgroup,
}

impl<'a> Site<'a> {
    fn new(scene: &'a Scene) -> Self {
        Self { scene, network: Network::new(scene), cgroup: Cgroup::default() }
    }

    fn server(&self) -> Server<'a> {
        self.network.server(&[])
    }

    /// `before` comes before the binary in a shell.
    fn agent(&self, before: &str, flags: &str) -> Agent {
        let flags = format!("--host one --cgroup {} {flags}", self.cgroup.path());
        self.network.agent(before, "state", &flags)
    }

    fn new_token(&self) -> String {
        format!("env BACKTRAIL_TOKEN={}", self.scene.token("again", "enrol"))
    }

    fn copy(&self, from: &str, to: &str) {
        let mut copy = self.network.start_in(&self.cgroup, "", &format!("cp {from} {to}"));
        assert!(copy.wait().unwrap().success());
    }

    /// Waits until the server knows that the file came from `a`, and returns that answer.
    fn trace(&self, name: &str) -> Value {
        wait_until(&format!("{name} is traced"), || {
            !self.scene.search(&self.scene.path(name)).is_empty()
                && self.scene.sources_in(&self.scene.json(&["back", name])) == "a"
        });
        self.scene.json(&["back", name])
    }

    fn copy_and_trace(&self, name: &str) -> Value {
        self.copy("a", name);
        self.trace(name)
    }

    /// Waits until the sessions have these states, in any order.
    fn wait_for_states(&self, expected: &[&str]) {
        wait_until(&format!("the sessions are {expected:?}"), || {
            let sessions = self.scene.json(&["sessions"])["sessions"].take();
            let sessions = sessions.as_array().unwrap().iter();
            let mut states = Vec::from_iter(sessions.map(|it| it["state"].as_str().unwrap()));
            states.sort_unstable();
            assert!(!states.contains(&"failed"), "{states:?}");
            states == expected
        });
    }

    /// Asserts that what was lost is a gap, that the gap is over, and that no alert was raised.
    fn assert_only_a_gap(&self, server: &Server<'_>) {
        self.network.wait_for("one", "live");
        let gaps = self.copy_and_trace("afterwards")["gaps"].take();
        let gaps = gaps.as_array().unwrap();
        assert!(!gaps.is_empty() && gaps.iter().all(|gap| gap["end"].is_string()), "{gaps:?}");
        assert_eq!(alerts(server), "[]");
    }
}

fn alerts(server: &Server<'_>) -> String {
    server.get("alerts", &[]).1["alerts"].to_string()
}

#[test]
fn an_agent_that_starts_before_its_server_is_sealed_from_its_first_record() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let agent = site.agent("", "");
    site.copy("a", "early");
    let about = scene.read("state/spool/0000000000/log.json");
    assert!(about.contains("header") && !about.contains("root"), "{about}");
    let server = site.server();
    site.network.wait_for("one", "live");
    site.copy("early", "late");
    let answer = site.trace("late");
    assert_eq!(answer["seals"][0]["state"], "verified");
    assert_eq!(answer["gaps"].to_string(), "[]");

    assert!(agent.stop());
    site.network.wait_for("one", "stopped");
    let said = scene.read("state.log");
    let fingerprint = &said.split_once("fingerprint ").unwrap().1[..32];
    scene.run(&["original", fingerprint, "-o", "log"]);
    scene.run(&["verify", "log", "--key", "store/seal.key", "--session", fingerprint]);
    assert_eq!(alerts(&server), "[]");
}

#[test]
fn runs_that_ended_before_enrolment_are_verified_unless_they_were_killed() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let killed = site.agent("", "");
    drop(killed);
    let stopped = site.agent(&site.new_token(), "");
    site.copy("a", "early");
    assert!(stopped.stop());
    let server = site.server();
    let _agent = site.agent(&site.new_token(), "");
    site.trace("early");
    site.wait_for_states(&["unchecked", "verified", "verified"]);
    site.assert_only_a_gap(&server);
}

#[test]
fn a_restored_backup_costs_a_gap_and_the_agent_begins_a_verified_session() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let server = site.server();
    let _agent = site.agent("", "--profiles profiles --on-overload throttle");
    site.copy_and_trace("kept");
    scene.run(&["backup", "backup"]);
    site.copy_and_trace("lost");
    drop(server);
    site.network.run("rm -r store; $B restore backup");

    // The copies go on while one session hands over to the next.
    let script =
        "n=0; until [ -e stop ]; do n=$((n + 1)); cp a copy$n; sleep 0.02; done; cp a last";
    let mut copies = site.network.start_in(&site.cgroup, "", script);
    let server = site.server();
    site.wait_for_states(&["unchecked", "verified", "verified"]);
    fs::write(scene.path("stop"), "").unwrap();
    assert!(copies.wait().unwrap().success());
    site.trace("last");
    site.assert_only_a_gap(&server);
    let reached = scene.names(&scene.json(&["forward", "a"]));
    for entry in fs::read_dir(&scene.root).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(!name.starts_with("copy") || reached.contains(&name), "{name}");
    }
    assert!(reached.contains("kept") && !reached.contains("lost"));
    assert!(scene.run(&["profile", "list", "--profiles", "profiles"]).contains("/cp"));
}

#[test]
fn the_spool_of_a_stopped_agent_arrives_after_a_restore() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let server = site.server();
    let agent = site.agent("", "");
    site.copy_and_trace("kept");
    scene.run(&["backup", "backup"]);
    drop(server);
    site.copy("a", "spooled");
    assert!(agent.stop());
    site.network.run("rm -r store; $B restore backup");
    let server = site.server();
    let _agent = site.agent("", "");
    site.trace("spooled");
    site.assert_only_a_gap(&server);
}

#[test]
fn a_server_that_has_lost_its_graph_and_key_gets_a_verified_session() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let server = site.server();
    let _agent = site.agent("", "");
    site.copy("b", "lost");
    wait_until("it has arrived", || !scene.search(&scene.path("lost")).is_empty());
    drop(server);
    site.network.run("mv store old; mkdir store; cp -a old/catalog store");
    site.copy("a", "spooled");
    let server = site.server();
    site.trace("spooled");
    site.wait_for_states(&["unchecked", "verified"]);
    site.assert_only_a_gap(&server);
}

#[test]
fn an_agent_that_enrols_again_fails_no_seal() {
    for loses_store in [false, true] {
        let scene = Scene::default();
        let site = Site::new(&scene);
        let mut server = site.server();
        // Small segments are deleted soon, so the log's start cannot be sent again.
        let agent = site.agent("", "--spool-size 64KiB");
        (0..60).for_each(|number| site.copy("b", &format!("copy{number}")));
        // The log names a file once in each window, so the part that is lost must not use `a`.
        wait_until("they have arrived", || !scene.search(&scene.path("copy59")).is_empty());
        if loses_store {
            drop(server);
            site.network.run("rm -r store");
            server = site.server();
        } else {
            scene.run(&["token", "revoke", "one"]);
        }
        site.copy("a", "spooled");
        assert!(agent.stop());
        let _agent = site.agent(&site.new_token(), "");
        site.trace("spooled");
        let states = ["unchecked", "verified", "verified"];
        site.wait_for_states(&states[..if loses_store { 2 } else { 3 }]);
        site.assert_only_a_gap(&server);
    }
}

/// Makes the spool look as if all but its last bytes had been acknowledged.
fn drop_start_of_spool(scene: &Scene) {
    let directory = scene.root.join("state/spool/0000000000");
    let segment = directory.join(format!("{:016x}", 0));
    let bytes = fs::read(&segment).unwrap();
    let start = bytes.len() - 100;
    fs::remove_file(segment).unwrap();
    fs::write(directory.join(format!("{start:016x}")), &bytes[start..]).unwrap();
}

#[test]
fn an_intruder_who_claims_that_the_server_lost_records_raises_an_alert() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let server = site.server();
    let agent = site.agent("", "");
    site.copy_and_trace("early");
    drop(server);
    site.copy("a", "incriminating");
    assert!(agent.stop());
    drop_start_of_spool(&scene);
    let server = site.server();
    let _agent = site.agent("", "");
    site.wait_for_states(&["unchecked", "verified", "verified"]);
    wait_until("it is an alert", || alerts(&server).contains("cannot be verified"));
    assert!(site.copy_and_trace("late")["gaps"].to_string().contains("seal_unverifiable"));
}

#[test]
fn a_restore_excuses_one_broken_log_and_no_second() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    let server = site.server();
    let agent = site.agent("", "");
    site.copy_and_trace("kept");
    scene.run(&["backup", "backup"]);
    drop(server);
    site.network.run("rm -r store; $B restore backup");
    let server = site.server();
    site.copy("a", "next");
    site.wait_for_states(&["unchecked", "verified", "verified"]);
    site.assert_only_a_gap(&server);
    assert!(agent.stop());
    site.network.wait_for("one", "stopped");

    // No stream is open now, so only the store remembers that this agent has had a verified session.
    assert!(server.stop());
    let agent = site.agent("", "");
    site.copy("a", "incriminating");
    assert!(agent.stop());
    drop_start_of_spool(&scene);
    let server = site.server();
    let _agent = site.agent("", "");
    wait_until("it is an alert", || alerts(&server).contains("cannot be verified"));
}

#[test]
fn a_run_killed_before_enrolment_is_excused_after_a_verified_one_but_not_later() {
    let scene = Scene::default();
    let site = Site::new(&scene);
    assert!(site.agent("", "").stop());
    drop(site.agent(&site.new_token(), ""));
    // This log stands for one that an intruder makes up later.
    drop(site.agent(&site.new_token(), ""));
    site.network.run("mv state/spool/0000000002 rootless");
    let agent = site.agent(&site.new_token(), "");
    let server = site.server();
    site.wait_for_states(&["unchecked", "verified", "verified"]);
    site.assert_only_a_gap(&server);

    assert!(agent.stop());
    site.network.run("mv rootless state/spool/0000000009");
    let _agent = site.agent("", "");
    wait_until("it is an alert", || alerts(&server).contains("cannot be verified"));
}

/// Returns the length of a log's header, and where the first frame of the recorder's own ends.
fn header_and_start(log: &[u8]) -> (usize, usize) {
    let mut frames = log;
    let (header, _) = Header::read(&mut frames).unwrap();
    let header_len = log.len() - frames.len();
    let mut scanner = Scanner::new(&header, header_len);
    scanner.feed(frames);
    while scanner.next_frame(&mut Vec::new()) && scanner.last_frame().0 != u16::MAX {}
    (header_len, scanner.summary().bytes as usize)
}

#[test]
fn a_continuation_that_the_agent_does_not_declare_is_excused_once_after_a_restore() {
    // The backup may be older than the session, and the first piece may have only the header.
    for (backup_has_start, sends_header_alone) in [(true, false), (true, true), (false, false)] {
        let scene = Scene::default();
        scene.run(&["keygen", "-o", "key"]);
        scene.record_shell(
            &["-o", "log", "--seal-to", "key.pub"],
            "cat a > b; sleep 2; cat a > out",
        );
        let log = fs::read(scene.path("log")).unwrap();
        let (header_len, start_len) = header_and_start(&log);
        assert!(start_len < log.len());
        let rest = [&log[..header_len], &log[start_len..]].concat();

        let secret = format!("bt_{}", "7".repeat(64));
        let serve =
            || Server::from_command(&scene, scene.backtrail(&["serve", "--seal-key", "key"]));
        let upload = |server: &Server<'_>, parameters: &str, bytes: &[u8]| {
            let hello = json!({"version": "0.1.0", "boot": "b", "instance": "i", "run": "1", "earlier_runs": [], "addresses": []});
            assert_eq!(server.call(&secret, "POST", "/api/v1/agent/hello", Some(&hello)).0, 200);
            fs::write(scene.path("piece"), bytes).unwrap();
            let route = format!("/api/v1/agent/upload?run=1&{parameters}");
            let (head, _) = server.fetch_as(&secret, &route, &["--data-binary", "@piece"]);
            assert!(head.starts_with("200"), "{head}");
        };
        let sessions = || scene.json(&["sessions"])["sessions"].to_string();
        let server = serve();
        let enrolment = json!({"host": "one", "secret": secret});
        assert_eq!(server.call(&server.token, "POST", "/api/v1/agents", Some(&enrolment)).0, 200);
        if backup_has_start {
            upload(&server, "log=first", &log[..start_len]);
            wait_until("the start is read", || sessions().contains("verified"));
        }
        scene.run(&["backup", "backup"]);
        drop(server);
        assert!(scene.shell("rm -r store; $B restore backup").status.success());

        let server = serve();
        let split = if sends_header_alone { header_len } else { rest.len() };
        upload(&server, "log=second", &rest[..split]);
        upload(&server, &format!("log=second&offset={split}&last=true"), &rest[split..]);
        wait_until("the rest is read", || !scene.search(&scene.path("out")).is_empty());
        assert!(
            sessions().contains("unchecked") && !sessions().contains("failed"),
            "{}",
            sessions()
        );
        assert!(scene.json(&["status"])["gaps"].to_string().contains("seal_unverifiable"));
        assert_eq!(alerts(&server), "[]");

        upload(&server, "log=third&last=true", &rest);
        wait_until("it is an alert", || alerts(&server).contains("fails its seal"));
    }
}
