//! Reduces samples to the reported figures. These types are also the JSON output.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::host::Host;
use crate::reduction::{self, Reduction};
use crate::sample::{Mode, Recording, Sample, Samples};

#[derive(Serialize)]
pub struct Report {
    pub host: Host,
    pub rounds: usize,
    pub auditd_rounds: usize,
    pub workloads: Vec<WorkloadSummary>,
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct WorkloadSummary {
    pub name: &'static str,
    /// Backtrail's count of every call or, if it did not run, auditd's of those that it logged.
    pub syscalls: Option<u64>,
    pub modes: BTreeMap<Mode, ModeSummary>,
    /// Of the fastest rounds, if Backtrail ran.
    pub reduction: Option<Reduction>,
}

/// Figures of the fastest round, unless they say otherwise.
#[derive(Serialize)]
pub struct ModeSummary {
    /// Only for a workload that runs for a fixed time. Its seconds and all its ratios are then per
    /// request; the counts in `log` stay totals.
    pub requests: Option<u64>,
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
    let counted = [Mode::Backtrail, Mode::Auditd].into_iter().find_map(|mode| {
        let sample = best(mode)?;
        Some((sample, sample.recording.as_ref()?.syscalls))
    });

    let summarize_log = |sample: &Sample, recording: &Recording, rounds: &[Sample]| LogSummary {
        records: recording.records,
        bytes: recording.bytes,
        bytes_per_syscall: counted
            .and_then(|(counter, syscalls)| sample.ratio(recording.bytes, counter, syscalls)),
        agent_cpu_percent: sample.ratio(recording.agent_cpu_ns * 100, bare, bare.timing.cpu_ns),
        lost: rounds.iter().filter_map(|round| Some(round.recording.as_ref()?.lost)).sum(),
        suppressed: recording.suppressed.clone(),
    };
    let modes = samples.by_mode.iter().map(|(&mode, rounds)| {
        let sample = fastest(rounds);
        let round_seconds: Vec<_> = rounds.iter().map(Sample::seconds).collect();
        let summary = ModeSummary {
            requests: sample.requests(),
            seconds: sample.seconds(),
            ratio_to_bare: sample.seconds() / bare.seconds(),
            ratio_to_floor: best(Mode::Floor)
                .filter(|_| mode == Mode::Backtrail)
                .map(|floor| sample.seconds() / floor.seconds()),
            spread: median(round_seconds.clone()) / sample.seconds(),
            round_seconds,
            log: sample.recording.as_ref().map(|r| summarize_log(sample, r, rounds)),
        };
        (mode, summary)
    });
    WorkloadSummary {
        name: samples.workload,
        syscalls: counted.map(|(_, syscalls)| syscalls),
        modes: modes.collect(),
        reduction: best(Mode::Backtrail)
            .and_then(|backtrail| reduction::compare(best(Mode::Auditd), backtrail)),
    }
}

fn fastest(rounds: &[Sample]) -> &Sample {
    let fastest = rounds.iter().min_by(|a, b| a.seconds().total_cmp(&b.seconds()));
    fastest.expect("a mode has at least one round")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::sample::{Served, Timing};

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
                    suppressed: BTreeMap::from([("repeat".into(), 180)]),
                    ..Recording::default()
                }),
                served: None,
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

    /// One round of a second in each mode, in which auditd lets through the fewest requests.
    pub fn server_example() -> Samples {
        let mut samples = Samples { workload: "nginx", ..example() };
        for (rounds, requests) in samples.by_mode.values_mut().zip([512, 256, 32, 128]) {
            rounds.truncate(1);
            rounds[0].served = Some(Served { requests, wall_ns: 1_000_000_000 });
            if let Some(recording) = &mut rounds[0].recording {
                recording.suppressed = BTreeMap::from([("in-unit".into(), 60)]);
            }
        }
        samples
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
    fn the_fastest_round_of_a_server_is_the_one_with_least_time_per_request() {
        let mut samples = server_example();
        let rounds = samples.by_mode.get_mut(&Mode::Backtrail).unwrap();
        let served = Some(Served { requests: 512, wall_ns: 2_000_000_000 });
        rounds.push(Sample { served, ..rounds[0].clone() });
        let backtrail = &summarize(&samples).modes[&Mode::Backtrail];
        assert_eq!((backtrail.requests, backtrail.ratio_to_bare), (Some(512), 2.0));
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
