//! The measurements of one run of one workload, and the statistics that compare such runs.

use std::collections::BTreeMap;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

/// What records a workload while it is timed.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    /// No recorder
    Bare,
    /// BPF programs that only return, on syscall entry and exit
    Floor,
    /// A private auditd with rules for the provenance syscalls
    Auditd,
    /// `backtrail record`
    Backtrail,
}

/// The times that the timer process measures and prints.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub wall_ns: u64,
    /// The user and system time of the workload and its descendants.
    pub cpu_ns: u64,
    /// The CPU time of the timer's parent, which under Backtrail is the recorder. It is counted
    /// from before the workload until the parent is idle again.
    pub parent_cpu_ns: u64,
}

/// What a recorder made of a run, in the shape of `backtrail stats --format json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RecordingStats {
    /// The calls that the recorder saw: all for Backtrail, those that its rule names for auditd.
    pub syscalls: u64,
    /// The number of records or, for auditd, of events, each of which spans several lines of its
    /// log.
    pub records: u64,
    pub lost: u64,
    pub anomalies: u64,
    pub bytes: u64,
    /// The size of the records alone, before compression. It is 0 for auditd.
    pub record_bytes: u64,
    pub agent_cpu_ns: u64,
    /// The number of events that left no record, by reason.
    pub suppressed: BTreeMap<String, u64>,
    pub window: Option<TamperWindow>,
    pub critical_window: Option<TamperWindow>,
}

/// The tamper window: how long events waited in the kernel before they were in the log.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TamperWindow {
    /// The mean number of events that were waiting when one was written, including that one.
    pub mean_records: f64,
    pub mean_us: u64,
    pub longest_us: u64,
}

/// What a workload that runs for a fixed time got done.
#[derive(Clone, Copy, Debug)]
pub struct Throughput {
    /// The number of requests that were answered, which is never 0.
    pub requests: u64,
    /// The duration by the client's clock, which leaves out the server's start and stop.
    pub wall_ns: u64,
}

/// One run of one workload in one mode.
#[derive(Clone, Debug)]
pub struct Sample {
    pub timing: Timing,
    pub recording: Option<RecordingStats>,
    pub throughput: Option<Throughput>,
}

impl Sample {
    pub fn requests(&self) -> Option<u64> {
        self.throughput.map(|throughput| throughput.requests)
    }

    /// Returns the run's wall time, which is per request if the workload runs for a fixed time.
    pub fn seconds(&self) -> f64 {
        let wall_ns = self.throughput.map_or(self.timing.wall_ns, |throughput| throughput.wall_ns);
        self.per_request(wall_ns) / 1e9
    }

    /// Divides a total of this run by a total of another run, for the same amount of work. Returns
    /// `None` if the other total is 0.
    pub fn ratio(&self, total: u64, other: &Self, other_total: u64) -> Option<f64> {
        (other_total > 0).then(|| self.per_request(total) / other.per_request(other_total))
    }

    fn per_request(&self, total: u64) -> f64 {
        total as f64 / self.requests().unwrap_or(1) as f64
    }
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let [_, median, _] = quartiles(values);
    median
}

/// Returns the round with the median time.
pub fn median_round(rounds: &[Sample]) -> &Sample {
    let mut sorted: Vec<_> = rounds.iter().collect();
    sorted.sort_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    sorted[sorted.len() / 2]
}

/// Returns the quartiles of the ratio of each run's time to the baseline's in the same round. If
/// some rounds lack a run, each run is compared with the baseline's median round.
pub fn ratio_quartiles(runs: &[Sample], baseline: &[Sample]) -> [f64; 3] {
    let baseline_run = |round: usize| {
        if runs.len() == baseline.len() { &baseline[round] } else { median_round(baseline) }
    };
    quartiles(
        runs.iter().enumerate().map(|(round, run)| run.seconds() / baseline_run(round).seconds()),
    )
}

/// All rounds of one workload. Each mode that ran has at least one sample, and bare always ran.
pub struct WorkloadSamples {
    pub workload: &'static str,
    pub by_mode: BTreeMap<Mode, Vec<Sample>>,
}
