//! Reduces samples to the reported figures. These types are also the JSON output.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::host::Host;
use crate::sample::{Mode, Recording, Sample, Samples};

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub rounds: usize,
    pub workloads: Vec<WorkloadSummary>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct WorkloadSummary {
    pub name: &'static str,
    /// Backtrail's count of every call or, if it did not run, auditd's of those that it logged.
    pub syscalls: Option<u64>,
    pub modes: BTreeMap<Mode, ModeSummary>,
}

/// Figures of the fastest round, unless they say otherwise.
#[derive(Serialize)]
pub struct ModeSummary {
    pub seconds: f64,
    pub ratio_to_bare: f64,
    /// For Backtrail only: auditd does not use the floor's hooks.
    pub ratio_to_floor: Option<f64>,
    /// The median round over the fastest. Far above 1, the machine was too noisy to trust.
    pub spread: f64,
    pub round_seconds: Vec<f64>,
    pub log: Option<LogSummary>,
}

#[derive(Serialize)]
pub struct LogSummary {
    pub records: u64,
    pub bytes: u64,
    pub bytes_per_syscall: Option<f64>,
    /// Of the bare workload's CPU time, so that a recorder gains nothing by inflating that.
    pub agent_cpu_percent: Option<f64>,
    /// Summed over all rounds: the fastest may be the only one that lost nothing.
    pub lost: u64,
    pub suppressed: BTreeMap<String, u64>,
}

pub fn summarize(samples: &Samples) -> WorkloadSummary {
    let best = |mode| samples.by_mode.get(&mode).map(|rounds| fastest(rounds));
    let bare = best(Mode::Bare).expect("bare always runs");
    let syscalls = [Mode::Backtrail, Mode::Auditd]
        .into_iter()
        .find_map(|mode| Some(best(mode)?.recording.as_ref()?.syscalls));

    let summarize_log = |recording: &Recording, rounds: &[Sample]| LogSummary {
        records: recording.records,
        bytes: recording.bytes,
        bytes_per_syscall: syscalls.and_then(|syscalls| ratio(recording.bytes, syscalls)),
        agent_cpu_percent: ratio(recording.agent_cpu_ns * 100, bare.timing.cpu_ns),
        lost: rounds.iter().filter_map(|round| Some(round.recording.as_ref()?.lost)).sum(),
        suppressed: recording.suppressed.clone(),
    };
    let modes = samples.by_mode.iter().map(|(&mode, rounds)| {
        let sample = fastest(rounds);
        let round_seconds: Vec<_> = rounds.iter().map(seconds).collect();
        let summary = ModeSummary {
            seconds: seconds(sample),
            ratio_to_bare: seconds(sample) / seconds(bare),
            ratio_to_floor: best(Mode::Floor)
                .filter(|_| mode == Mode::Backtrail)
                .map(|floor| seconds(sample) / seconds(floor)),
            spread: median(round_seconds.clone()) / seconds(sample),
            round_seconds,
            log: sample.recording.as_ref().map(|r| summarize_log(r, rounds)),
        };
        (mode, summary)
    });
    WorkloadSummary { name: samples.workload, syscalls, modes: modes.collect() }
}

fn fastest(rounds: &[Sample]) -> &Sample {
    let fastest = rounds.iter().min_by_key(|sample| sample.timing.wall_ns);
    fastest.expect("a mode has at least one round")
}

fn seconds(sample: &Sample) -> f64 {
    sample.timing.wall_ns as f64 / 1e9
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::sample::Timing;

    /// Three rounds of each mode. Only rounds other than the fastest lose records.
    pub fn example() -> Samples {
        let rounds = |wall_ms: [u64; 3], log: Option<(u64, u64, u64)>| {
            let fastest_ms = *wall_ms.iter().min().unwrap();
            Vec::from(wall_ms.map(|ms| Sample {
                timing: Timing { wall_ns: ms * 1_000_000, cpu_ns: ms * 800_000 },
                recording: log.map(|(syscalls, records, bytes)| Recording {
                    syscalls,
                    records,
                    bytes,
                    lost: if ms == fastest_ms { 0 } else { 3 },
                    agent_cpu_ns: 10_000_000,
                    ..Recording::default()
                }),
            }))
        };
        let auditd = rounds([4000, 8000, 5000], Some((800, 800, 400_000)));
        let backtrail = rounds([900, 750, 800], Some((1000, 20, 500)));
        Samples {
            workload: "rdwr",
            by_mode: BTreeMap::from([
                (Mode::Bare, rounds([375, 250, 900], None)),
                (Mode::Floor, rounds([600, 700, 500], None)),
                (Mode::Auditd, auditd),
                (Mode::Backtrail, backtrail),
            ]),
        }
    }

    fn log(summary: &WorkloadSummary, mode: Mode) -> &LogSummary {
        summary.modes[&mode].log.as_ref().unwrap()
    }

    #[test]
    fn ratios_compare_the_fastest_rounds() {
        let modes = summarize(&example()).modes;
        assert_eq!(modes[&Mode::Bare].spread, 1.5);
        assert_eq!(modes[&Mode::Backtrail].ratio_to_bare, 3.0);
        assert_eq!(modes[&Mode::Backtrail].ratio_to_floor, Some(1.5));
    }

    #[test]
    fn losses_in_slower_rounds_count() {
        assert_eq!(log(&summarize(&example()), Mode::Backtrail).lost, 6);
    }

    #[test]
    fn auditd_is_charged_per_backtrail_syscall_when_there_is_a_count() {
        let mut samples = example();
        let per_syscall = |samples: &_| log(&summarize(samples), Mode::Auditd).bytes_per_syscall;
        assert_eq!(per_syscall(&samples), Some(400.0));
        samples.by_mode.remove(&Mode::Backtrail);
        assert_eq!(per_syscall(&samples), Some(500.0));
    }

    #[test]
    fn median_of_an_even_count_lies_between() {
        assert_eq!(median(vec![4.0, 1.0, 9.0, 2.0]), 3.0);
    }
}
