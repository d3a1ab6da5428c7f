//! Other sensors' logs, through the command line and the server.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::{Scene, Server};
use serde_json::{Value, json};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings");
const SEEDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds");

fn run(scene: &Scene, script: &str) -> String {
    let output = scene.shell(script);
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn with_log(name: &str) -> Scene {
    let scene = Scene::default();
    run(&scene, &format!("zcat {RECORDINGS}/{name}.log.gz > log"));
    scene
}

/// Each output of a recorded case, with the sources that its trace has, and those that really flowed.
fn traced(scene: &Scene, name: &str) -> Vec<(Value, BTreeSet<String>, BTreeSet<String>)> {
    let truth: Value =
        serde_json::from_slice(&fs::read(format!("{RECORDINGS}/{name}.json")).unwrap()).unwrap();
    let folder = truth["folder"].as_str().unwrap();
    let trace = |(output, flowed): (&String, &Value)| {
        let answer = scene.json(&["back", &format!("{folder}/{output}")]);
        let paths = answer["nodes"].as_array().unwrap().iter().filter_map(|n| n["path"].as_str());
        let sources = paths.filter_map(|path| path.strip_prefix(&format!("{folder}/src-")));
        let found = sources.map(str::to_owned).collect();
        (answer, found, serde_json::from_value(flowed.clone()).unwrap())
    };
    truth["flowed"].as_object().unwrap().iter().map(trace).collect()
}

#[test]
fn real_audit_logs_give_the_flows_that_happened() {
    for name in [
        "download_and_upload",
        "random_flows_1",
        "renames_and_links",
        "shell_pipeline",
        "unix_socket",
    ] {
        let scene = with_log(name);
        scene.run(&["import", "log"]);
        for (answer, found, flowed) in traced(&scene, name) {
            assert_eq!((found, &answer["gaps"]), (flowed, &json!([])), "{name}");
        }
    }
}

#[test]
fn without_their_reads_and_writes_they_lose_no_flow() {
    // The loader's `pread` stays, and is no sign that other reads are logged.
    let moves = "read|write|sendto|recvfrom|copy_file_range|mmap";
    for dropped in [moves.to_owned(), format!("{moves}|close|dup2|fcntl|clone|vfork|exit_group")] {
        for name in ["download_and_upload", "renames_and_links", "shell_pipeline", "unix_socket"] {
            let scene = with_log(name);
            let filter = format!("/SYSCALL=({dropped}) / {{ drop[$2] }} !($2 in drop)");
            run(&scene, &format!("awk '{filter}' log | $B import -"));
            for (answer, found, flowed) in traced(&scene, name) {
                assert!(found.is_superset(&flowed), "{name} without {dropped}: {found:?}");
                assert!(answer["edges"].as_array().unwrap().iter().any(|e| e["inferred"] == true));
            }
        }
    }
}

#[test]
fn every_way_of_saving_a_log_gives_its_graph() {
    let scene = with_log("download_and_upload");
    let trace = "$B back /srv/case/download_and_upload/received --format json";
    let expected = run(&scene, &format!("$B import --host web1 log >&2; {trace}"));
    for import in [
        "gzip < log | $B import --host web1 -",
        "zstd -q log; $B import --host web1 log.zst",
        r"(printf '\357\273\277$ cat log\r\n\r\n'; sed 's/$/\r/' log) | $B import --host web1 -",
        "iconv -t UTF-16 log | $B import --host web1 -",
        "sed 's/^/node=web1 /' log | $B import -",
        "sed 's/^/<14>Apr 10 11:49:33 web1 audispd: /' log | $B import -",
        "mkdir -p f/e; split -l 900 log f/x; gzip f/xab; mv f/xaa f/e/z; touch f/new; $B import --host web1 f",
        "tail -n +800 log | $B import --host web1 -; head -n 1500 log | $B import --host web1 -",
    ] {
        assert!(
            run(&scene, &format!("rm -r store; ({import}) >&2; {trace}")) == expected,
            "{import}"
        );
    }
    // ausearch leaves out the names that the ENRICHED format adds.
    let [searched, raw] = ["ausearch -if log", r"sed 's/\x1d.*//' log"]
        .map(|print| run(&scene, &format!("rm -r store; {print} | $B import - >&2; {trace}")));
    assert!(searched == raw);
}

#[test]
fn interpreted_logs_need_their_zone() {
    let scene = with_log("download_and_upload");
    run(&scene, "TZ=Asia/Tokyo ausearch -if log -i > read");
    let output = scene.shell("$B import read");
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--timezone")
    );
    let start = |args: &[&str]| scene.json(args)["imports"][0]["start"].clone();
    let interpreted = start(&["import", "--timezone", "Asia/Tokyo", "--date-order", "mdy", "read"]);
    for (_, found, flowed) in traced(&scene, "download_and_upload") {
        assert_eq!(found, flowed);
    }
    assert_eq!(interpreted, start(&["import", "log"]));
}

#[test]
fn the_summary_counts_bad_lines_and_what_is_new() {
    let scene = with_log("unix_socket");
    run(&scene, "sed -i '3i what is this' log");
    let text = scene.run(&["import", "log"]);
    assert!(
        text.contains("auditd") && text.contains("skipped 1 line") && text.contains("(line 3)"),
        "{text}"
    );
    let again = &scene.json(&["import", "log"])["imports"][0];
    assert_eq!((&again["new_events"], &again["hosts"]), (&json!(0), &json!(["localhost"])));
    assert_eq!(
        again["events"],
        run(&scene, "grep -c ^type=SYSCALL log").trim().parse::<u64>().unwrap()
    );

    let output = scene.shell("gzip < log | head -c 9000 | $B import --host cut -");
    assert!(output.status.success() && !output.stderr.is_empty());
    let output = scene.shell("$B import a");
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success()
            && ["auditd", "Tetragon", "Tracee"].iter().all(|f| error.contains(f))
    );
}

#[test]
fn each_json_sensor_leads_from_a_file_to_its_source() {
    for format in ["laurel", "auditbeat", "tetragon", "tracee"] {
        let scene = Scene::default();
        let summary =
            &scene.json(&["import", &format!("{SEEDS}/{format}/copy.jsonl")])["imports"][0];
        assert_eq!((&summary["format"], &summary["host"]), (&json!(format), &json!("web1")));
        let text = scene.run(&["back", "/tmp/copy"]);
        assert!(
            text.contains("cp /tmp/secret /tmp/copy") && text.contains("read /tmp/secret"),
            "{text}"
        );
        assert!(text.contains("bash"), "{text}");
    }
}

#[test]
fn tracee_events_without_a_host_get_a_warning() {
    let scene = Scene::default();
    let output = scene.shell(&format!("sed s/web1// {SEEDS}/tracee/copy.jsonl | $B import -"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("give --host"), "{output:?}");
}

#[test]
fn a_server_takes_logs() {
    let scene = with_log("unix_socket");
    let server = Server::start(&scene);
    let (head, problem) = server.get("imports", &["--data-binary", "@a"]);
    assert!(
        head.starts_with("415") && problem["detail"].as_str().unwrap().contains("auditd"),
        "{head}"
    );
    let (_, summary) = server.get("imports?host=web1", &["--data-binary", "@log"]);
    assert!(summary["edges"].as_u64().unwrap() > 100, "{summary}");
    for (_, found, flowed) in traced(&scene, "unix_socket") {
        assert_eq!(found, flowed);
    }
    let sensor = scene.token("shipper", "sensor");
    run(
        &scene,
        &format!("BACKTRAIL_TOKEN={sensor} $B --server {} import --host web2 log", server.url),
    );
    let status = scene.json(&["status"]);
    assert_eq!(
        (status["hosts"][1]["edges"].clone(), &status["gaps"]),
        (summary["edges"].clone(), &json!([]))
    );
}
