//! Real agents and a real server, over TLS, in network namespaces.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use backtrail_graph::Time;
use backtrail_tests::{Cgroup, Network, Scene, on_both_catalogs, scenario, wait_until};
use serde_json::Value;

on_both_catalogs!(a_token_enrols_once_and_a_revoked_agent_is_shut_out);

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn finish(mut child: std::process::Child) {
    assert!(child.wait().unwrap().success());
}

fn wait_for_file(scene: &Scene, name: &str) {
    wait_until(&format!("{name} can be found"), || {
        !scene.search(&format!("file:{}", scene.path(name))).is_empty()
    });
}

#[test]
fn one_trace_follows_a_file_over_three_hosts_with_skewed_clocks() {
    let scene = Scene::default();
    let mut network = Network::new(&scene);
    let _server = network.server(&[]);
    scene.compile("skew.c", "skew.so", "-shared -fPIC");
    let [first, second, third] =
        [(11, "one", 5400), (12, "two", -86_400), (13, "three", 7)].map(|(number, name, skew)| {
            let (enter, cgroup) = (network.add_host(number), Cgroup::default());
            let before = format!("{enter} env SKEW={skew} LD_PRELOAD=./skew.so");
            (
                network.agent(&before, name, &format!("--host {name} --cgroup {}", cgroup.path())),
                cgroup,
                enter,
            )
        });
    let pass = |from: &(_, Cgroup, String), name, to: &(_, Cgroup, String), address, copy| {
        let receiver =
            network.start_in(&to.1, &to.2, &scenario("hosts.receive", &["9000", copy]).join(" "));
        finish(network.start_in(
            &from.1,
            &from.2,
            &scenario("hosts.send", &[name, address, "9000"]).join(" "),
        ));
        finish(receiver);
    };
    // The first host's uploads come last.
    let cut = format!("{} ip route add blackhole 192.0.2.1/32", first.2);
    network.wait_for("one", "live");
    network.run(&cut);
    pass(&first, "b", &second, "192.0.2.12", "decoy");
    pass(&first, "a", &second, "192.0.2.12", "middle");
    pass(&second, "middle", &third, "192.0.2.13", "end");
    pass(&second, "c", &third, "192.0.2.13", "last");
    ["last", "middle"].iter().for_each(|name| wait_for_file(&scene, name));
    wait_until("the silent host is a gap", || {
        let answer = scene.json(&["back", "end"]);
        list(&answer["gaps"]).iter().any(|gap| gap["host"] == "one")
            && scene.sources_in(&answer).is_empty()
    });
    network.run(&cut.replace("add", "del"));
    wait_until("the chain is whole", || {
        let answer = scene.json(&["back", "end"]);
        !scene.sources_in(&answer).is_empty() && list(&answer["gaps"]).is_empty()
    });

    let answer = scene.json(&["back", "end"]);
    assert_eq!(scene.sources_in(&answer), "a");
    let crossings =
        Vec::from_iter(list(&answer["edges"]).iter().filter(|edge| edge["op"] == "deliver"));
    assert!(
        crossings.len() == 2 && crossings.iter().all(|edge| edge["inferred"].is_null()),
        "{crossings:?}"
    );
    let start = |host| {
        let starts = list(&answer["nodes"]).iter().filter(|node| node["host"] == host);
        Time::parse(starts.filter_map(|node| node["start"].as_str()).max().unwrap(), Time::MIN)
            .unwrap()
            .0
            / 1_000_000_000
    };
    assert!((start("one") - start("two")).abs_diff(91_800) < 60);
    let reached = scene.names(&scene.json(&["forward", "a"]));
    assert!(
        reached.contains("end") && !reached.contains("decoy") && !reached.contains("last"),
        "{reached:?}"
    );
    assert!(scene.names(&scene.json(&["path", "a", "end"])).contains("middle"));
    let (tree, story) = (scene.run(&["back", "end"]), scene.run(&["story", "end"]));
    eprintln!("{tree}\n{story}");
    assert!(tree.contains(&format!("{}\n", scene.path("a"))) && tree.contains("ON one"));
    assert!(story.contains("led from one to two") && story.contains("led from two to three"));
}

/// Copies `a` to the files with these numbers, and then makes a file of its own.
fn copies(first: u32, last: u32, pause: &str) -> String {
    format!("for n in $(seq {first} {last}); do cp a copy$n; {pause} done; cp b done{last}")
}

/// The numbers of the copies that `a` is known to have reached, and the answer's gaps.
fn arrived(scene: &Scene) -> (BTreeSet<u32>, Vec<Value>) {
    let answer = scene.json(&["forward", "a"]);
    let paths = list(&answer["nodes"]).iter().filter_map(|node| node["path"].as_str());
    let numbers =
        Vec::from_iter(paths.filter_map(|path| path.rsplit_once("/copy")?.1.parse().ok()));
    let distinct = BTreeSet::from_iter(numbers.iter().copied());
    assert_eq!(distinct.len(), numbers.len());
    (distinct, list(&answer["gaps"]).to_vec())
}

#[test]
fn crashes_of_the_server_and_partitions_lose_nothing() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let mut network = Network::new(&scene);
    let (enter, mut server) = (network.add_host(11), network.server(&[]));
    let agent = network.agent(&enter, "state", &format!("--host one --cgroup {}", cgroup.path()));
    network.wait_for("one", "live");
    let work = network.start_in(&cgroup, "", &copies(1, 300, "sleep 0.02;"));
    for round in 1..=5 {
        wait_until("more is copied", || scene.root.join(format!("copy{}", 50 * round)).exists());
        match round {
            2 => drop(scene.run(&["backup", "kept"])),
            3 => network.run("ip link set port11 down"),
            4 => network.run("ip link set port11 up"),
            _ => {}
        }
        drop(server);
        server = network.server(&[]);
    }
    finish(work);
    wait_for_file(&scene, "done300");
    network.wait_for("one", "live");
    assert_eq!(arrived(&scene), (BTreeSet::from_iter(1..=300), Vec::new()));

    assert!(agent.stop());
    network.wait_for("one", "stopped");
    assert!(server.stop());
    let (numbers, gaps) = arrived(&scene);
    assert!(
        numbers.len() == 300
            && gaps.len() == 1
            && gaps[0]["reason"].as_str().unwrap().contains("stopped"),
        "{gaps:?}"
    );
    assert_eq!(fs::read_dir(scene.path("state/spool")).unwrap().count(), 0);
}

#[test]
fn what_a_killed_agent_or_a_full_spool_costs_is_a_gap() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let network = Network::new(&scene);
    let flags =
        format!("--host one --cgroup {} --spool-size 64KiB --ring-size 128KiB", cgroup.path());
    let (server, mut agent) = (network.server(&[]), network.agent("", "state", &flags));
    network.wait_for("one", "live");
    let work = network.start_in(&cgroup, "", &copies(1, 200, "sleep 0.02;"));
    for number in [40, 120] {
        wait_until("more is copied", || scene.root.join(format!("copy{number}")).exists());
        drop(agent);
        agent = network.agent("", "state", &flags);
    }
    finish(work);
    wait_for_file(&scene, "done200");
    drop(server);
    finish(network.start_in(&cgroup, "", &copies(201, 2000, "")));
    agent.wait_for("the spool is full");
    let spooled = String::from_utf8(scene.shell("cat state/spool/*/0* | wc -c").stdout).unwrap();
    assert!(spooled.trim().parse::<u32>().unwrap() <= 64 << 10, "{spooled}");
    let _server = network.server(&[]);
    wait_until("the loss is known", || {
        network.status("one")["lost"] != 0 && network.status("one")["state"] == "live"
    });
    finish(network.start_in(&cgroup, "", &copies(2001, 2010, "sleep 0.02;")));
    wait_for_file(&scene, "done2010");

    let (numbers, gaps) = arrived(&scene);
    let time = |text: &Value| Time::parse(text.as_str().unwrap(), Time::MIN).unwrap().0;
    let is_in_gap = |number: u32| {
        let made = fs::metadata(scene.path(&format!("copy{number}"))).unwrap();
        let made = made.mtime() as u64 * 1_000_000_000 + made.mtime_nsec() as u64;
        // A file's time is up to a tick early, and its copy is more than an instant.
        gaps.iter().any(|gap| {
            (time(&gap["start"]) - 50_000_000..time(&gap["end"]) + 50_000_000).contains(&made)
        })
    };
    let missing = Vec::from_iter((1..=2010).filter(|number| !numbers.contains(number)));
    assert!(missing.iter().all(|&number| is_in_gap(number)), "{missing:?} {gaps:?}");
    assert!(
        missing.len() > 100
            && numbers.contains(&201)
            && numbers.contains(&2010)
            && !is_in_gap(2010)
    );
    assert!(
        ["killed", "spool"]
            .iter()
            .all(|word| gaps.iter().any(|gap| gap["reason"].as_str().unwrap().contains(word))),
        "{gaps:?}"
    );
}

#[test]
fn an_agent_with_few_privileges_rides_out_a_full_disk() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let network = Network::new(&scene);
    let _server = network.server(&[]);
    let before =
        r#"unshare -m sh -ec 'mkdir state; mount -t tmpfs -o size=256k none state; exec "$@"' -"#;
    let agent = network.agent(before, "state", &format!("--host one --cgroup {}", cgroup.path()));
    network.wait_for("one", "live");
    network.run(&format!("! cat /dev/zero > /proc/{}/cwd/state/filler", agent.pid()));
    finish(network.start_in(&cgroup, "", &copies(1, 200, "")));
    agent.wait_for("No space left");
    wait_for_file(&scene, "done200");
    assert_eq!(arrived(&scene), (BTreeSet::from_iter(1..=200), Vec::new()));

    let threads = fs::read_dir(format!("/proc/{}/task", agent.pid())).unwrap();
    let held = BTreeSet::from_iter(threads.map(|thread| {
        let status = fs::read_to_string(thread.unwrap().path().join("status")).unwrap();
        let field = |name| {
            status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().to_owned()
        };
        (
            field("Name:").starts_with("upload") || field("Name:").starts_with("reqwest"),
            field("CapPrm:"),
            field("NoNewPrivs:"),
        )
    }));
    let expected = [(false, "000000c000080004"), (true, "0000000000000000")];
    assert_eq!(held, expected.map(|(talks, set)| (talks, set.to_owned(), "1".to_owned())).into());
}

#[test]
fn an_audit_log_is_followed_through_rotations_and_restarts() {
    let scene = Scene::default();
    let network = Network::new(&scene);
    let _server = network.server(&[]);
    let log = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings/download_and_upload.log.gz");
    network.run(&format!("zcat {log} > whole; split -n 4 -d whole part; $B import whole --host one --data other; cp part00 audit.log"));
    let agent = network.agent("", "state", "--host one --audit-log audit.log");
    wait_until("it has begun", || scene.json(&["status"])["edges"] != 0);
    assert!(agent.stop());
    wait_until("the stop is a gap", || {
        scene.json(&["status"])["gaps"].to_string().contains("has been stopped")
    });
    network.run("cat part01 part02 > rest; head -n 50 rest >> audit.log; mv audit.log audit.log.1; tail -n +51 rest > audit.log");
    let _agent = network.agent("", "state", "--audit-log audit.log");
    network.run("head -n 1 part03 >> audit.log; mv audit.log.1 audit.log.2; mv audit.log audit.log.1; tail -n +2 part03 > audit.log");
    let contents = |data| {
        ["edges", "nodes", "gaps"].map(|name| scene.json(&["status", "--data", data])[name].take())
    };
    wait_until("it equals an import", || contents("store") == contents("other"));
}

#[test]
fn an_audit_log_cannot_be_kept_to_a_cgroup() {
    let scene = Scene::default();
    let flags = "--server http://127.0.0.1:1 --state state --audit-log a --cgroup a";
    let output = scene.shell(&format!("{} {flags}", backtrail_tests::binary("backtrail-agent")));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot go with `cgroup`"));
    assert!(!output.status.success());
}

#[test]
fn an_audit_log_may_change_its_hosts_name() {
    let scene = Scene::default();
    let network = Network::new(&scene);
    let _server = network.server(&[]);
    let log = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings/download_and_upload.log.gz");
    network.run(&format!("zcat {log} > whole; $B import whole --host one --data other; sed '1,100s/^/node=old /; 101,$s/^/node=new /' whole > audit.log"));
    let _agent = network.agent("", "state", "--host one --audit-log audit.log");
    let edges = |data| scene.json(&["status", "--data", data])["edges"].take();
    wait_until("it equals an import", || edges("store") == edges("other"));
}

#[test]
fn what_was_spooled_under_a_revoked_credential_arrives_under_the_next() {
    let (scene, cgroup) = (Scene::default(), Cgroup::default());
    let network = Network::new(&scene);
    let _server = network.server(&[]);
    let flags = format!("--host one --cgroup {}", cgroup.path());
    let agent = network.agent("", "state", &flags);
    network.wait_for("one", "live");
    finish(network.start_in(&cgroup, "", "cp a early"));
    wait_for_file(&scene, "early");
    scene.run(&["token", "revoke", "one"]);
    finish(network.start_in(&cgroup, "", "cp a late"));
    agent.wait_for("has been revoked");
    agent.stop();
    let with_token = format!("env BACKTRAIL_TOKEN={}", scene.token("again", "enrol"));
    let _agent = network.agent(&with_token, "state", &flags);
    wait_for_file(&scene, "late");
}

fn alert_titles(server: &backtrail_tests::Server<'_>) -> String {
    Vec::from_iter(
        list(&server.get("alerts", &[]).1["alerts"])
            .iter()
            .map(|it| it["alert"]["title"].to_string()),
    )
    .join("\n")
}

#[test]
fn clones_stay_apart_and_a_silent_agent_raises_an_alert() {
    let (scene, cgroups) = (Scene::default(), [(); 3].map(|()| Cgroup::default()));
    let network = Network::new(&scene);
    let server = network.server(&["--silent-after", "3s"]);
    let start = |state, index: usize| {
        network.agent("", state, &format!("--host web --cgroup {}", cgroups[index].path()))
    };
    let original = start("original", 0);
    network.wait_for("web", "live");
    network.run("cp -a original clone");
    let clone = start("clone", 1);
    clone.wait_for("enrolled as web-2");
    let namesake = start("namesake", 2);
    namesake.wait_for("enrolled as web-3");
    for (cgroup, (name, host)) in cgroups.iter().zip([("x", "web"), ("y", "web-2"), ("z", "web-3")])
    {
        finish(network.start_in(cgroup, "", &format!("cp a {name}")));
        wait_for_file(&scene, name);
        assert!(scene.search(&scene.path(name)).iter().all(|node| node["host"] == host));
    }
    assert_eq!(network.status("web-2")["cloned_from"], "web");

    drop(original);
    wait_until("it is missed", || {
        alert_titles(&server).contains("The agent on web has gone silent")
    });
    assert!(alert_titles(&server).contains("had the credential of web"));
    let gaps = |name| scene.json(&["back", name])["gaps"].to_string();
    assert!(
        gaps("x").contains("not been heard from") && gaps("y") == "[]",
        "{} {}",
        gaps("x"),
        gaps("y")
    );
    let _again = start("original", 0);
    wait_until("its gap has an end", || {
        !gaps("x").contains("heard") && !gaps("x").contains(r#""end":null"#)
    });
    assert_eq!(list(&scene.json(&["agents"])["agents"]).len(), 3);
}

fn a_token_enrols_once_and_a_revoked_agent_is_shut_out(scene: &Scene) {
    let network = Network::new(scene);
    let (_server, token) = (network.server(&[]), scene.token("once", "enrol"));
    network.run("touch audit.log");
    let with_token = format!("env BACKTRAIL_TOKEN={token}");
    let agent = network.agent(&with_token, "first", "--host one --audit-log audit.log");
    network.wait_for("one", "live");
    let refusal = |before: &str, state| {
        let output =
            network.agent_command(before, state, "--audit-log audit.log").output().unwrap();
        assert!(!output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal(&with_token, "second").contains("this token has been used"));
    assert!(refusal("", "third").contains("has not enrolled"));
    assert!(refusal("", "first").contains("another agent has"));

    scene.run(&["token", "revoke", "one"]);
    agent.wait_for("has been revoked");
    assert_eq!(network.status("one")["state"], "revoked");
    drop(agent);
    let agent = network.agent(
        &format!("env BACKTRAIL_TOKEN={}", scene.token("again", "enrol")),
        "first",
        "--host one --audit-log audit.log",
    );
    agent.wait_for("enrolled as one");
    network.wait_for("one", "live");

    network.run("cp cert.pem right.pem");
    let other = rcgen::generate_simple_self_signed(["192.0.2.1".to_owned()]).unwrap();
    fs::write(scene.path("cert.pem"), other.cert.pem()).unwrap();
    network.agent("", "misled", "--audit-log audit.log").wait_for("invalid peer certificate");
}
