//! `doctor`: what this kernel lets Backtrail record, with a test of that.

use std::fs;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStringExt;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use backtrail_collector::{Feature, Kernel, Options, Recorder};
use backtrail_graph::query::{self, Target, TraceQuery};
use backtrail_graph::{Direction, Graph};
use serde::Serialize;

use crate::args::Format;
use crate::output;

/// One token goes through a file, a fork, a pipe and an exec. The other goes elsewhere.
const SELF_TEST: &str = r#"
(read -r token < sent; echo "$token") | /bin/sh -c 'read -r token; echo "$token" > received'
(read -r token < kept; echo "$token" > elsewhere)"#;
const REPORT_IT: &str = "run again with BACKTRAIL_BPF_LOG=1, and report the output as a bug";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Recording works, and sees less or costs more.
    Limited,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    remedy: Option<String>,
}

#[derive(Serialize)]
struct Report {
    ok: bool,
    checks: Vec<Check>,
    blind_spots: Vec<String>,
}

impl Check {
    fn ok(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, status: Status::Ok, detail: detail.into(), remedy: None }
    }

    fn limited(name: &'static str, detail: &str, remedy: impl Into<String>) -> Self {
        Self { status: Status::Limited, remedy: Some(remedy.into()), ..Self::ok(name, detail) }
    }

    /// The collector's errors give their remedy after a semicolon.
    fn failed(name: &'static str, error: impl Into<anyhow::Error>) -> Self {
        let text = format!("{:#}", error.into());
        let (detail, remedy) = text.rsplit_once("; ").unwrap_or((&text, REPORT_IT));
        Self { status: Status::Failed, ..Self::limited(name, detail, remedy) }
    }
}

pub fn run(format: Format, without: Vec<Feature>) -> Result<ExitCode> {
    let options = Options { disabled_features: without, ..Options::default() };
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let (checks, blind_spots) = match Kernel::probe(&options) {
        Err(error) => (vec![Check::failed("kernel", error)], Vec::new()),
        Ok(kernel) => {
            let mut checks =
                vec![Check::ok("kernel", format!("Linux {}, with BTF", release.trim()))];
            checks.extend(Feature::ALL.map(|feature| check_feature(&kernel, feature)));
            checks.extend([check_logins(&kernel), check_cgroups()]);
            checks.extend(check_recording(&options));
            (checks, kernel.blind_spots())
        }
    };
    let report = Report {
        ok: checks.iter().all(|check| check.status != Status::Failed),
        checks,
        blind_spots,
    };
    output::print(format, &report, lines)?;
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn check_feature(kernel: &Kernel, feature: Feature) -> Check {
    if kernel.has(feature) {
        return Check::ok(feature.name(), feature.purpose());
    }
    let detail = feature.blind_spot().unwrap_or("recording is slower");
    Check::limited(
        feature.name(),
        detail,
        format!("use Linux {} or later", feature.min_kernel_version()),
    )
}

fn check_logins(kernel: &Kernel) -> Check {
    match kernel.has_logins {
        true => Check::ok("logins", "processes have a login user and a session"),
        false => Check::limited(
            "logins",
            "session: targets find nothing",
            "use a kernel built with CONFIG_AUDIT",
        ),
    }
}

fn check_cgroups() -> Check {
    let mounts = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let mut fields = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
    match fields.find(|fields| fields.get(2) == Some(&"cgroup2")) {
        Some(fields) => {
            Check::ok("cgroups", format!("--cgroup takes the folders in {}", fields[1]))
        }
        None => {
            Check::limited("cgroups", "--cgroup has no folder to take", "mount -t cgroup2 none DIR")
        }
    }
}

fn check_recording(options: &Options) -> Vec<Check> {
    let mut storage = MaybeUninit::uninit();
    match Recorder::load(&mut storage, options) {
        Err(error) => vec![Check::failed("probes", error)],
        Ok(recorder) => vec![
            Check::ok("probes", "the kernel has accepted all the programs"),
            match self_test(recorder) {
                Ok(()) => {
                    Check::ok("self-test", "a token was traced to its source, and to no other")
                }
                Err(error) => Check::failed("self-test", error),
            },
        ],
    }
}

fn self_test(recorder: Recorder<'_>) -> Result<()> {
    let scratch = tempfile::tempdir()
        .map_err(|error| anyhow::anyhow!("{error}; set TMPDIR to a folder that can be written"))?;
    let folder = scratch.path().canonicalize()?;
    for name in ["sent", "kept"] {
        fs::write(folder.join(name), format!("{name}\n"))?;
    }
    let mut shell = Command::new("/bin/sh");
    let outcome =
        recorder.record(shell.args(["-ec", SELF_TEST]).current_dir(&folder), Vec::new(), |_| {})?;
    ensure!(
        outcome.status.success() && fs::read(folder.join("received"))? == b"sent\n",
        "the token did not arrive"
    );

    let graph = Graph::open(&folder.join("store"))?;
    backtrail_ingest::import(&graph, &outcome.output[..], None)?;
    let target = Target::File(folder.join("received").into_os_string().into_vec());
    let answer = query::trace(&graph, &TraceQuery::new(Direction::Back, target))
        .ok()
        .context("the token's file was not recorded")?;
    let has = |name: &str| answer.nodes.iter().any(|node| node.label == name);
    ensure!(has("sent"), "the trace missed the token's source");
    ensure!(!has("kept"), "the trace reached a token that did not flow");
    ensure!(answer.gaps.is_empty(), "the recording has a gap: {}", answer.gaps[0].reason);
    Ok(())
}

fn lines(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    for Check { name, status, detail, remedy } in &report.checks {
        let status = match status {
            Status::Ok => "ok",
            Status::Limited => "LIMITED",
            Status::Failed => "FAILED",
        };
        lines.push(format!("{status:8} {name:10} {detail}"));
        lines.extend(remedy.iter().map(|remedy| format!("{:19} remedy: {remedy}", "")));
    }
    lines.extend((!report.blind_spots.is_empty()).then(|| "Blind spots:".to_owned()));
    lines.extend(report.blind_spots.iter().map(|spot| format!("  {spot}")));
    lines
}
