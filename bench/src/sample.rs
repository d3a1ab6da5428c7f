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
}

/// What a recorder made of a run, in the shape of `backtrail stats --format json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recording {
    /// The calls that the recorder saw: all for Backtrail, those that its rule names for auditd.
    pub syscalls: u64,
    /// For auditd, events: each spans several lines of its log.
    pub records: u64,
    pub lost: u64,
    pub bytes: u64,
    pub agent_cpu_ns: u64,
    pub suppressed: BTreeMap<String, u64>,
}

#[derive(Debug)]
pub struct Sample {
    pub timing: Timing,
    pub recording: Option<Recording>,
}

/// Every round of one workload. Each mode that ran has at least one sample, and bare always ran.
pub struct Samples {
    pub workload: &'static str,
    pub by_mode: BTreeMap<Mode, Vec<Sample>>,
}
