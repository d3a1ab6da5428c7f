//! Measures the import of audit logs of several sizes, beside `ausearch` on the first, and then a followed log.

mod followed;
mod logs;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;

pub use self::followed::Addition;
use crate::child::{self, Group};
use crate::host::{self, Host};
use crate::interrupt;
use crate::store::import::backtrail;

const ROUNDS: usize = 3;
const LIMIT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    /// About how large each log is
    #[arg(long, value_name = "MB", value_delimiter = ',', default_value = "200,2000")]
    #[arg(value_parser = clap::value_parser!(u64).range(100..))]
    megabytes: Vec<u64>,

    /// How long to wait for ausearch
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    patience: u64,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub sizes: Vec<Size>,
    pub ausearch_seconds: f64,
    pub has_ausearch_ended: bool,
    pub additions: Vec<Addition>,
}

#[derive(Serialize)]
pub struct Size {
    pub kind: &'static str,
    pub log_bytes: u64,
    pub events: u64,
    pub edges: u64,
    /// Of the fastest round, and the most memory of any.
    pub import_seconds: f64,
    pub peak_rss: u64,
    pub store_bytes: u64,
    pub back_seconds: f64,
    pub back_nodes: usize,
}

pub fn run(options: &Options) -> Result<Report> {
    let scratch = tempfile::Builder::new().prefix("backtrail-bench-").tempdir()?;
    let (mut sizes, mut peer) = (Vec::new(), None);
    let mut megabytes = options.megabytes.clone();
    megabytes.sort_unstable();
    let each = ["recorded", "simulated"]
        .into_iter()
        .flat_map(|kind| megabytes.iter().map(move |&size| (kind, size)));
    for (kind, megabytes) in each {
        eprintln!("writing and importing {megabytes} MB of {kind} audit log");
        let (log, data) = (scratch.path().join("audit.log"), scratch.path().join("store"));
        let target = &match kind {
            "recorded" => logs::recorded(megabytes, &log)?,
            _ => logs::simulated(megabytes, &log, &options.backtrail)?,
        };
        File::open(&log)?.sync_all()?;
        sizes.push(measure(kind, &options.backtrail, &data, &log, target)?);
        if peer.is_none() {
            eprintln!("waiting for ausearch");
            let (mut search, start) = (Command::new("/usr/sbin/ausearch"), Instant::now());
            // It matches the name as a call gave it, which may be relative.
            let name = target.rsplit('/').next().unwrap_or(target);
            search
                .arg("-if")
                .arg(&log)
                .args(["-f", name])
                .stdout(Stdio::null())
                .stderr(Stdio::null());
            let has_ended = ends_within(&mut search, Duration::from_secs(options.patience))?;
            peer = Some((start.elapsed().as_secs_f64(), has_ended));
        }
    }
    let (ausearch_seconds, has_ausearch_ended) = peer.context("no size was given")?;
    eprintln!("adding to two followed audit logs");
    let additions = followed::measure(&options.backtrail, scratch.path())?;
    Ok(Report { host: Host::detect()?, sizes, ausearch_seconds, has_ausearch_ended, additions })
}

fn ends_within(command: &mut Command, limit: Duration) -> Result<bool> {
    let (mut group, start, mut status) = (Group::spawn(command)?, Instant::now(), None);
    interrupt::wait_for("the command to end", Duration::MAX, || {
        status = group.exit_status()?;
        Ok(status.is_some() || start.elapsed() > limit)
    })?;
    ensure!(status.is_none_or(|status| status.success()), "{command:?} failed");
    Ok(status.is_some())
}

fn measure(
    kind: &'static str,
    binary: &Path,
    data: &Path,
    log: &Path,
    target: &str,
) -> Result<Size> {
    let (mut import_seconds, mut peak_rss, mut report) = (f64::MAX, 0, String::new());
    for _ in 0..ROUNDS {
        if data.exists() {
            fs::remove_dir_all(data)?;
        }
        let start = Instant::now();
        report = child::watch(backtrail(binary, data, "import").arg(log), LIMIT, |pid| {
            peak_rss = host::peak_rss(pid).unwrap_or(0).max(peak_rss);
        })?;
        import_seconds = import_seconds.min(start.elapsed().as_secs_f64());
    }
    let start = Instant::now();
    let answer = child::output(backtrail(binary, data, "back").arg(target))?;
    let back_seconds = start.elapsed().as_secs_f64();
    let status = child::output(&mut backtrail(binary, data, "status"))?;
    let [report, answer, status] = [report, answer, status].map(|json| json.parse::<Value>());
    let (import, status) = (&report?["imports"][0], status?);
    ensure!(import["skipped"].as_array().is_some_and(Vec::is_empty), "lines were skipped");
    let count = |value: &Value| value.as_u64().context("cannot parse Backtrail's answer");
    Ok(Size {
        kind,
        log_bytes: fs::metadata(log)?.len(),
        events: count(&import["events"])?,
        edges: count(&status["edges"])?,
        import_seconds,
        peak_rss,
        store_bytes: count(&status["bytes"])?,
        back_seconds,
        back_nodes: answer?["nodes"].as_array().map_or(0, Vec::len),
    })
}
