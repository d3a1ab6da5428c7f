//! What one run of one workload yields.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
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

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.to_possible_value().expect("no mode is skipped");
        f.write_str(value.get_name())
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub wall_ns: u64,
    /// User and system time of the workload and its descendants.
    pub cpu_ns: u64,
    /// That of the timer's parent, from before the workload until it has nothing left to do.
    pub parent_cpu_ns: u64,
}

/// What a recorder made of a run, in the shape of `backtrail stats --format json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    /// The calls that the recorder saw: all for Backtrail, those that its rule names for auditd.
    pub syscalls: u64,
    /// For auditd, events: each spans several lines of its log.
    pub records: u64,
    pub lost: u64,
    pub anomalies: u64,
    pub bytes: u64,
    /// Of the records alone, before compression. auditd has none.
    pub record_bytes: u64,
    pub agent_cpu_ns: u64,
    pub suppressed: BTreeMap<String, u64>,
    pub window: Option<Waiting>,
    pub critical_window: Option<Waiting>,
}

/// How long events were in the kernel.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub mean_records: f64,
    pub mean_us: u64,
    pub longest_us: u64,
}

/// What a workload that runs for a fixed time got done.
#[derive(Clone, Copy, Debug)]
pub struct Served {
    /// Never 0.
    pub requests: u64,
    /// By the client's clock, which leaves out the server's start and stop.
    pub wall_ns: u64,
}

#[derive(Clone, Debug)]
pub struct Sample {
    pub timing: Timing,
    pub recording: Option<Recording>,
    pub served: Option<Served>,
}

impl Sample {
    pub fn requests(&self) -> Option<u64> {
        self.served.map(|served| served.requests)
    }

    /// Per request, if the workload runs for a fixed time.
    pub fn seconds(&self) -> f64 {
        let wall_ns = self.served.map_or(self.timing.wall_ns, |served| served.wall_ns);
        self.per_request(wall_ns) / 1e9
    }

    /// A total of this run over a total of another, for the same amount of work.
    pub fn ratio(&self, total: u64, other: &Self, other_total: u64) -> Option<f64> {
        (other_total > 0).then(|| self.per_request(total) / other.per_request(other_total))
    }

    fn per_request(&self, total: u64) -> f64 {
        total as f64 / self.requests().unwrap_or(1) as f64
    }
}

pub fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|part| values[values.len() * part / 4])
}

/// The round with the median time.
pub fn typical(rounds: &[Sample]) -> &Sample {
    let mut sorted = Vec::from_iter(rounds);
    sorted.sort_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    sorted[sorted.len() / 2]
}

/// The quartiles of each round's own ratio. If some rounds lack a run, each is set beside the typical peer.
pub fn ratios(runs: &[Sample], peers: &[Sample]) -> [f64; 3] {
    let peer =
        |round: usize| if runs.len() == peers.len() { &peers[round] } else { typical(peers) };
    quartiles(runs.iter().enumerate().map(|(round, run)| run.seconds() / peer(round).seconds()))
}

/// Every round of one workload. Each mode that ran has at least one sample, and bare always ran.
pub struct Samples {
    pub workload: &'static str,
    pub by_mode: BTreeMap<Mode, Vec<Sample>>,
}
