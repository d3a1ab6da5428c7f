//! Tests the import of other sensors' logs, through the command line and the server.
//! `tests/recordings` has real audit logs, each with a JSON file that says which data really flowed
//! where.
//!
//! In those recordings, the *source files* from which the data starts are named `src-NAME`. In
//! scripts, `$B` is the `backtrail` binary. A request body `@NAME` is the content of that file.

use std::collections::BTreeSet;
use std::fs;

use backtrail_tests::{Fixture, Response, Server};
use serde_json::{Value, json};

const RECORDINGS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/recordings");
const FUZZ_SEEDS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds");

/// Returns a fixture with this audit log of `tests/recordings` as its file `log`.
fn fixture_with_log(name: &str) -> Fixture {
    let fixture = Fixture::default();
    fixture.shell_ok(&format!("zcat {RECORDINGS}/{name}.log.gz > log"));
    fixture
}

/// The backward trace of one output file of a recorded case.
struct TracedOutput {
    answer: Value,
    /// The source files that the trace reaches.
    found: BTreeSet<String>,
    /// The source files whose data really is in the output.
    flowed: BTreeSet<String>,
}

/// Traces each output file of a case of `tests/recordings`, whose log has been imported.
fn trace_outputs(fixture: &Fixture, name: &str) -> Vec<TracedOutput> {
    let truth: Value =
        serde_json::from_slice(&fs::read(format!("{RECORDINGS}/{name}.json")).unwrap()).unwrap();
    let dir = truth["folder"].as_str().unwrap();
    let mut outputs = Vec::new();
    for (output, flowed) in truth["flowed"].as_object().unwrap() {
        let answer = fixture.json(&["back", &format!("{dir}/{output}")]);
        let paths =
            answer["nodes"].as_array().unwrap().iter().filter_map(|node| node["path"].as_str());
        let sources = paths.filter_map(|path| path.strip_prefix(&format!("{dir}/src-")));
        let found = sources.map(str::to_owned).collect();
        let flowed = serde_json::from_value(flowed.clone()).unwrap();
        outputs.push(TracedOutput { answer, found, flowed });
    }
    outputs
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
        let fixture = fixture_with_log(name);
        fixture.run(&["import", "log"]);
        for TracedOutput { answer, found, flowed } in trace_outputs(&fixture, name) {
            assert_eq!((found, &answer["gaps"]), (flowed, &json!([])), "{name}");
        }
    }
}

/// awk removes the events of some calls, as sparser audit rules would. Flows must then be inferred.
#[test]
fn audit_logs_without_their_reads_and_writes_lose_no_flow() {
    // The dynamic loader's `pread` stays, and must not be taken to mean that reads are logged.
    let data_calls = "read|write|sendto|recvfrom|copy_file_range|mmap";
    for dropped in
        [data_calls.to_owned(), format!("{data_calls}|close|dup2|fcntl|clone|vfork|exit_group")]
    {
        for name in ["download_and_upload", "renames_and_links", "shell_pipeline", "unix_socket"] {
            let fixture = fixture_with_log(name);
            let filter = format!("/SYSCALL=({dropped}) / {{ drop[$2] }} !($2 in drop)");
            fixture.shell_ok(&format!("awk '{filter}' log | $B import -"));
            for TracedOutput { answer, found, flowed } in trace_outputs(&fixture, name) {
                assert!(found.is_superset(&flowed), "{name} without {dropped}: {found:?}");
                assert!(
                    answer["edges"].as_array().unwrap().iter().any(|edge| edge["inferred"] == true)
                );
            }
        }
    }
}

#[test]
fn every_way_of_saving_a_log_gives_its_graph() {
    let fixture = fixture_with_log("download_and_upload");
    let trace = "$B back /srv/case/download_and_upload/received --format json";
    let expected = fixture.shell_ok(&format!("$B import --host web1 log >&2; {trace}"));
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
            fixture.shell_ok(&format!("rm -r store; ({import}) >&2; {trace}")) == expected,
            "{import}"
        );
    }
    // ausearch leaves out the names that the ENRICHED format adds.
    // They follow the byte 0x1d in each line.
    let [searched, raw] = ["ausearch -if log", r"sed 's/\x1d.*//' log"]
        .map(|print| fixture.shell_ok(&format!("rm -r store; {print} | $B import - >&2; {trace}")));
    assert!(searched == raw);
}

#[test]
fn interpreted_logs_need_their_zone() {
    let fixture = fixture_with_log("download_and_upload");
    fixture.shell_ok("TZ=Asia/Tokyo ausearch -if log -i > read");
    let output = fixture.shell("$B import read");
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("--timezone")
    );
    let start = |args: &[&str]| fixture.json(args)["imports"][0]["start"].clone();
    let interpreted = start(&["import", "--timezone", "Asia/Tokyo", "--date-order", "mdy", "read"]);
    for TracedOutput { found, flowed, .. } in trace_outputs(&fixture, "download_and_upload") {
        assert_eq!(found, flowed);
    }
    assert_eq!(interpreted, start(&["import", "log"]));
}

#[test]
fn the_summary_counts_bad_lines_and_what_is_new() {
    let fixture = fixture_with_log("unix_socket");
    fixture.shell_ok("sed -i '3i what is this' log");
    let text = fixture.run(&["import", "log"]);
    assert!(
        text.contains("auditd") && text.contains("skipped 1 line") && text.contains("(line 3)"),
        "{text}"
    );
    let again = &fixture.json(&["import", "log"])["imports"][0];
    assert_eq!((&again["new_events"], &again["hosts"]), (&json!(0), &json!(["localhost"])));
    assert_eq!(
        again["events"],
        fixture.shell_ok("grep -c ^type=SYSCALL log").trim().parse::<u64>().unwrap()
    );

    let output = fixture.shell("gzip < log | head -c 9000 | $B import --host cut -");
    assert!(output.status.success() && !output.stderr.is_empty());
    let output = fixture.shell("$B import a");
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success()
            && ["auditd", "Tetragon", "Tracee"].iter().all(|format| error.contains(format))
    );
}

#[test]
fn each_json_sensor_leads_from_a_file_to_its_source() {
    for format in ["laurel", "auditbeat", "tetragon", "tracee"] {
        let fixture = Fixture::default();
        let summary =
            &fixture.json(&["import", &format!("{FUZZ_SEEDS}/{format}/copy.jsonl")])["imports"][0];
        assert_eq!((&summary["format"], &summary["host"]), (&json!(format), &json!("web1")));
        let text = fixture.run(&["back", "/tmp/copy"]);
        assert!(
            text.contains("cp /tmp/secret /tmp/copy") && text.contains("read /tmp/secret"),
            "{text}"
        );
        assert!(text.contains("bash"), "{text}");
    }
}

#[test]
fn tracee_events_without_a_host_get_a_warning() {
    let fixture = Fixture::default();
    let output =
        fixture.shell(&format!("sed s/web1// {FUZZ_SEEDS}/tracee/copy.jsonl | $B import -"));
    assert!(String::from_utf8_lossy(&output.stderr).contains("give --host"), "{output:?}");
}

#[test]
fn a_server_takes_logs() {
    let fixture = fixture_with_log("unix_socket");
    let server = Server::start(&fixture);
    let Response { status, body: problem, .. } = server.post("imports", "@a");
    assert!(status == 415 && problem["detail"].as_str().unwrap().contains("auditd"), "{status}");
    let summary = server.post("imports?host=web1", "@log").body;
    assert!(summary["edges"].as_u64().unwrap() > 100, "{summary}");
    for TracedOutput { found, flowed, .. } in trace_outputs(&fixture, "unix_socket") {
        assert_eq!(found, flowed);
    }
    let sensor = fixture.create_token("shipper", "sensor");
    fixture.shell_ok(&format!(
        "BACKTRAIL_TOKEN={sensor} $B --server {} import --host web2 log",
        server.url
    ));
    let status = fixture.json(&["status"]);
    assert_eq!(
        (status["hosts"][1]["edges"].clone(), &status["gaps"]),
        (summary["edges"].clone(), &json!([]))
    );
}
