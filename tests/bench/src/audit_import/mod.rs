//! The `audit` benchmark: imports audit logs of several sizes, and times `ausearch` on the first of
//! them for comparison. It then measures a server whose agent follows a growing audit log.

mod followed;
mod logs;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::Value;
use strum::IntoEnumIterator;

pub use self::followed::Addition;
use crate::host::{self, Host};
use crate::{backtrail, child};

const ROUNDS: usize = 3;
const IMPORT_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Options {
    /// Approximate size of each log
    #[arg(long, value_name = "MB", value_delimiter = ',', default_value = "200,2000")]
    #[arg(value_parser = clap::value_parser!(u64).range(100..))]
    megabytes: Vec<u64>,

    /// How long to wait for ausearch
    #[arg(long = "patience", value_name = "SECONDS", default_value_t = 300)]
    ausearch_timeout: u64,

    /// The binary to measure
    #[arg(long, value_name = "PATH", default_value = "backtrail")]
    backtrail: PathBuf,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub sizes: Vec<ImportFigures>,
    pub ausearch_seconds: f64,
    /// Whether ausearch ended by itself. If not, `ausearch_seconds` is a lower bound.
    pub has_ausearch_ended: bool,
    pub additions: Vec<Addition>,
}

/// Where the records of an audit log come from.
#[derive(Clone, Copy, Serialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LogKind {
    /// Real output of auditd, repeated.
    Recorded,
    /// The generator's host, dumped as audit records.
    Simulated,
}

/// The figures of one log.
#[derive(Serialize)]
pub struct ImportFigures {
    pub kind: LogKind,
    pub log_bytes: u64,
    pub events: u64,
    pub edges: u64,
    /// The time of the fastest round.
    pub import_seconds: f64,
    /// The most memory of any round, in bytes.
    pub peak_rss: u64,
    pub store_bytes: u64,
    pub back_seconds: f64,
    pub back_nodes: usize,
}

pub fn run(options: &Options) -> Result<Report> {
    let scratch = tempfile::Builder::new().prefix("backtrail-bench-").tempdir()?;
    let mut sizes = Vec::new();
    let mut ausearch = None;
    let mut megabytes = options.megabytes.clone();
    megabytes.sort_unstable();
    let log = scratch.path().join("audit.log");
    let data_dir = scratch.path().join("store");
    for kind in LogKind::iter() {
        for &megabytes in &megabytes {
            eprintln!("writing and importing {megabytes} MB of {kind} audit log");
            let target = match kind {
                LogKind::Recorded => logs::write_recorded(megabytes, &log)?,
                LogKind::Simulated => logs::write_simulated(megabytes, &log, &options.backtrail)?,
            };
            File::open(&log)?.sync_all()?;
            sizes.push(measure(kind, &options.backtrail, &data_dir, &log, &target)?);
            if ausearch.is_none() {
                eprintln!("waiting for ausearch");
                ausearch = Some(time_ausearch(
                    &log,
                    &target,
                    Duration::from_secs(options.ausearch_timeout),
                )?);
            }
        }
    }
    let (ausearch_seconds, has_ausearch_ended) = ausearch.context("no size was given")?;
    eprintln!("adding to two followed audit logs");
    let additions = followed::measure(&options.backtrail, scratch.path())?;
    Ok(Report { host: Host::detect()?, sizes, ausearch_seconds, has_ausearch_ended, additions })
}

/// Returns how many seconds `ausearch -f` ran on the log, and whether it ended before the timeout.
fn time_ausearch(log: &Path, target: &str, timeout: Duration) -> Result<(f64, bool)> {
    let start = Instant::now();
    // ausearch matches the name as a call gave it, which may be relative.
    let basename = target.rsplit('/').next().unwrap_or(target);
    let mut search = Command::new("/usr/sbin/ausearch");
    search.arg("-if").arg(log).args(["-f", basename]).stdout(Stdio::null()).stderr(Stdio::null());
    let has_ended = child::ends_within(&mut search, timeout)?;
    Ok((start.elapsed().as_secs_f64(), has_ended))
}

/// Imports the log into a new store in each round, and then traces `target` backwards.
fn measure(
    kind: LogKind,
    binary: &Path,
    data_dir: &Path,
    log: &Path,
    target: &str,
) -> Result<ImportFigures> {
    let mut import_seconds = f64::MAX;
    let mut peak_rss = 0;
    let mut report = String::new();
    for _ in 0..ROUNDS {
        if data_dir.exists() {
            fs::remove_dir_all(data_dir)?;
        }
        let start = Instant::now();
        report = child::watch(
            backtrail::command(binary, data_dir, "import").arg(log),
            IMPORT_TIMEOUT,
            |pid| {
                peak_rss = host::peak_rss(pid).unwrap_or(0).max(peak_rss);
            },
        )?;
        import_seconds = import_seconds.min(start.elapsed().as_secs_f64());
    }
    let start = Instant::now();
    let answer = child::output(backtrail::command(binary, data_dir, "back").arg(target))?;
    let back_seconds = start.elapsed().as_secs_f64();
    let status = child::output(&mut backtrail::command(binary, data_dir, "status"))?;
    let [report, answer, status] = [report, answer, status].map(|json| json.parse::<Value>());
    let import = &report?["imports"][0];
    let status = status?;
    ensure!(import["skipped"].as_array().is_some_and(Vec::is_empty), "lines were skipped");
    let count = |value: &Value| value.as_u64().context("cannot parse Backtrail's answer");
    Ok(ImportFigures {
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
