//! What behaviour profiles cost, and how often they cry wolf.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::Value;

use crate::child;
use crate::guards::{Cost, Options, named};
use crate::host::Host;
use crate::rounds::Bench;
use crate::sample::Mode;
use crate::workload::{Workload, unseen};

const TRAINING_RUNS: usize = 5;
const TESTED_RUNS: usize = 3;

/// Of one program, over all tested runs.
#[derive(Serialize)]
pub struct Alarms {
    pub workload: &'static str,
    /// Else the work is what it was trained on.
    pub is_unseen: bool,
    pub calls: u64,
    pub anomalies: u64,
    pub records: u64,
}

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub costs: Vec<Cost>,
    /// By workload, the median of its rounds.
    pub added_ns_per_call: Vec<(&'static str, f64)>,
    pub largest_file_bytes: u64,
    pub alarms: Vec<Alarms>,
}

fn order(options: &Options, folder: &Path, words: &[&str]) -> Result<Value> {
    let mut command = Command::new(&options.backtrail);
    Ok(child::output(
        command.args(["profile", "--format=json", "--profiles"]).arg(folder).args(words),
    )?
    .parse()?)
}

fn profiles(options: &Options, folder: &Path) -> Result<Vec<Value>> {
    order(options, folder, &["list"])?["profiles"]
        .as_array()
        .cloned()
        .context("`profile list` gave no list")
}

/// Returns the flags that test against it. Detection never ends under those, so that every anomaly counts.
fn train(
    options: &Options,
    bench: &Bench,
    workload: &Workload,
    folder: &Path,
) -> Result<[String; 2]> {
    let flags =
        [format!("--profiles={}", folder.display()), format!("--relearn-after={}", u32::MAX)];
    bench.interleave(workload, [(Mode::Backtrail, &[&*flags[0]])], TRAINING_RUNS)?;
    for profile in profiles(options, folder)? {
        // The timer is the benchmark itself, which is no part of the work.
        if !profile["exe"].as_str().is_some_and(|exe| exe.ends_with("backtrail-bench")) {
            order(options, folder, &["normalize", profile["sha256"].as_str().unwrap_or_default()])?;
        }
    }
    Ok(flags)
}

fn test(
    options: &Options,
    bench: &Bench,
    (workload, is_unseen): (&Workload, bool),
    folder: &Path,
    flags: &[String; 2],
) -> Result<Alarms> {
    let sums = || {
        let all = profiles(options, folder)?;
        let normal = || all.iter().filter(|it| it["state"] == "normal");
        anyhow::Ok(
            ["calls", "anomalies"]
                .map(|field| normal().filter_map(|it| it[field].as_u64()).sum::<u64>()),
        )
    };
    let before = sums()?;
    let [runs] =
        bench.interleave(workload, [(Mode::Backtrail, &[&*flags[0], &flags[1]])], TESTED_RUNS)?;
    let (after, records) =
        (sums()?, runs.iter().flat_map(|run| &run.recording).map(|it| it.anomalies).sum());
    Ok(Alarms {
        workload: workload.name,
        is_unseen,
        calls: after[0] - before[0],
        anomalies: after[1] - before[1],
        records,
    })
}

pub fn run(options: &Options) -> Result<Report> {
    let (scratch, bench) = (
        tempfile::tempdir()?,
        Bench::prepare(&[Mode::Floor, Mode::Backtrail], &options.backtrail)?,
    );
    let (mut costs, mut added_ns_per_call, mut alarms, mut largest_file_bytes) =
        (Vec::new(), Vec::new(), Vec::new(), 0);
    for name in ["rdwr", "find"] {
        let flags = train(options, &bench, named(name), &scratch.path().join(name))?;
        let kinds = [
            (Mode::Floor, &[][..]),
            (Mode::Backtrail, &[]),
            (Mode::Backtrail, &[&*flags[0], &flags[1]]),
        ];
        let [floor, plain, runs] = bench.interleave(named(name), kinds, options.rounds.get())?;
        costs.push(Cost::new(format!("profiles, on {name}"), &runs, &plain));
        costs.push(Cost::new("  over the floor".to_owned(), &runs, &floor));
        let mut added = Vec::from_iter(
            runs.iter().zip(&plain).map(|(run, peer)| run.seconds() - peer.seconds()),
        );
        added.sort_by(f64::total_cmp);
        let calls = runs[0].recording.as_ref().map_or(1, |it| it.syscalls);
        added_ns_per_call.push((name, added[added.len() / 2] * 1e9 / calls as f64));
    }
    for other in &unseen::ALL {
        let (usual, folder) = (named(other.name), scratch.path().join(other.name));
        let flags = train(options, &bench, usual, &folder)?;
        for work in [(usual, false), (other, true)] {
            alarms.push(test(options, &bench, work, &folder, &flags)?);
        }
        for file in fs::read_dir(folder)? {
            largest_file_bytes = largest_file_bytes.max(file?.metadata()?.len());
        }
    }
    Ok(Report { host: Host::detect()?, costs, added_ns_per_call, largest_file_bytes, alarms })
}
