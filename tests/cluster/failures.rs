//! Nodes and servers that die.

use std::fs;

use backtrail_tests::{Agent, Cgroup, binary};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;
use crate::sender::Sender;

fn edges(server: &Server) -> u64 {
    server.get("status", &[]).1["edges"].as_u64().unwrap_or(0)
}

fn is_whole(scene: &Scene, count: usize) -> bool {
    connect(&scene.store_url)
        .sources()
        .iter()
        .filter(|it| it.state == backtrail_graph::SourceState::Complete)
        .count()
        == count
}

#[test]
fn a_node_and_a_server_die_during_ingest_and_the_traces_are_those_of_rocksdb() {
    let scene = scene();
    let contents = scene.generate("host.btl", 400_000);
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut sender = Sender::enrol(&scene, &first, "busy", "host.btl");
    sender.send(&first, 2);
    wait_until("the other server sees some", || edges(&second) > 0);
    sender.send(&first, 3);
    let _outage = Outage::of(&["2"]);
    sender.send(&first, 5);
    // So much at once that it cannot be stored before the server dies.
    wait_until("it is taken", || sender.try_send_bytes(&first, 1 << 20) == 200);
    drop(first);
    let before = edges(&second);
    assert!(before < 220_000, "it had stored all that it had taken");
    assert!(
        !second.get("status", &[]).1["gaps"].as_array().unwrap().is_empty()
            || sender.try_send(&second) == 429
    );

    // No agent calls, and what was acknowledged is read all the same.
    wait_until("the other server takes over", || edges(&second) > 220_000);
    sender.send(&second, 10);
    wait_until("it is stored", || is_whole(&scene, 1));
    assert_eq!(edges(&second), contents["edges"]);
    assert!(
        traces_of(&second, &contents) == expected_traces(&scene, "host.btl", "busy", &contents)
    );
}

#[test]
fn a_spool_that_another_server_has_read_is_a_gap_until_it_is_stored() {
    let scene = scene();
    scene.generate("host.btl", 200_000);
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut sender = Sender::enrol(&scene, &first, "busy", "host.btl");
    let has_gap = || second.get("status", &[]).1["gaps"] != Value::Array(Vec::new());
    wait_until("the other server misses the host", has_gap);
    wait_until("it is taken", || sender.try_send_bytes(&first, 200_000) == 200);
    wait_until("the gap closes", || !has_gap());
    assert!(edges(&second) > 1000 && edges(&second) == edges(&first));
}

#[test]
fn a_server_that_wakes_after_its_lease_has_passed_on_writes_nothing() {
    let scene = scene();
    let contents = scene.generate("host.btl", 200_000);
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut sender = Sender::enrol(&scene, &first, "busy", "host.btl");
    sender.send(&first, 4);
    let signal = |signal| kill(Pid::from_raw(first.pid().cast_signed()), signal).unwrap();
    signal(Signal::SIGSTOP);
    sender.send(&second, 7);
    signal(Signal::SIGCONT);
    // The agent goes back to it, and it is given the host anew.
    assert_eq!(sender.try_send(&first), 429);
    sender.send(&first, 10);
    wait_until("it is stored", || is_whole(&scene, 1));
    let expected = expected_traces(&scene, "host.btl", "busy", &contents);
    for server in [&first, &second] {
        assert_eq!(edges(server), contents["edges"]);
        assert!(traces_of(server, &contents) == expected);
    }
}

#[test]
fn without_a_quorum_questions_fail_and_a_real_agent_spools() {
    let (scene, cgroup) = (scene(), Cgroup::default());
    let (first, second) = (server(&scene, "first", &[]), server(&scene, "second", &[]));
    let mut command = scene.command(&binary("backtrail-agent"));
    command.args(["--state", "agent", "--host", "real", "--cgroup", cgroup.path(), "--server"]);
    command.arg(format!("{},{}", first.url, second.url));
    let agent = Agent::start(&scene, command, "agent");
    let run = |script| {
        assert!(
            scene
                .shell(&format!("echo $$ > {}/cgroup.procs; {script}", cgroup.path()))
                .status
                .success()
        )
    };
    let back =
        |server: &Server, name| server.get(&format!("trace/back?target={}", scene.path(name)), &[]);
    let is_traced = |server: &Server, name, sources| {
        let (head, answer) = back(server, name);
        head.starts_with("200")
            && scene.sources_in(&answer) == sources
            && answer["gaps"] == Value::Array(Vec::new())
    };
    run("cat a > before");
    wait_until("both servers have it", || {
        is_traced(&first, "before", "a") && is_traced(&second, "before", "a")
    });

    let outage = Outage::of(&["1", "3"]);
    run("cat before b > during");
    for (head, problem) in [back(&first, "before"), back(&second, "before")] {
        assert!(
            head.starts_with("503") && problem["detail"].as_str().unwrap().contains("quorum"),
            "{problem}"
        );
    }
    assert!(first.fetch("/readyz", &[]).0.starts_with("503"));
    agent.wait_for("records wait in the spool");
    drop((first, outage));
    run("cat during c > after");
    wait_until("nothing is missing", || is_traced(&second, "after", "abc"));

    // Its original came by way of both servers.
    assert!(agent.stop());
    wait_until("it is stored", || is_whole(&scene, 1));
    let sessions = second.get("sessions", &[]).1;
    let fingerprint = sessions["sessions"][0]["fingerprint"].as_str().unwrap();
    let third = server(&scene, "third", &[]);
    fs::write(
        scene.path("original.btl"),
        third.fetch(&format!("/api/v1/originals/{fingerprint}"), &[]).1,
    )
    .unwrap();
    scene.run(&["verify", "original.btl", "--key", "key"]);
}
