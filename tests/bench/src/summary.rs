//! Reduces the recording benchmark's samples to the reported figures. These types are also its JSON
//! output.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::host::Host;
use crate::reduction::{self, Reduction};
use crate::sample::{Mode, RecordingStats, Sample, WorkloadSamples, median_round, ratio_quartiles};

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
    /// Backtrail's count of every call or, if Backtrail did not run, auditd's count of the calls
    /// that it logged.
    pub syscalls: Option<u64>,
    pub modes: BTreeMap<Mode, ModeSummary>,
    /// The comparison of the median rounds' logs, if Backtrail ran.
    pub reduction: Option<Reduction>,
}

/// The figures of one mode. They are those of the median round, unless a field says otherwise.
#[derive(Serialize)]
pub struct ModeSummary {
    /// The number of requests, for a workload that runs for a fixed time. Such a workload's seconds
    /// and ratios are per request; the counts in `log` stay totals.
    pub requests: Option<u64>,
    pub seconds: f64,
    /// The quartiles of the ratio to the bare run within each round.
    pub ratio_to_bare: [f64; 3],
    /// The quartiles of the ratio to the floor. Only Backtrail has them: auditd does not use the
    /// floor's hooks.
    pub ratio_to_floor: Option<[f64; 3]>,
    pub round_seconds: Vec<f64>,
    pub log: Option<LogSummary>,
}

#[derive(Serialize)]
pub struct LogSummary {
    pub records: u64,
    pub bytes: u64,
    pub bytes_per_syscall: Option<f64>,
    /// The recorder's CPU time, in percent of the bare workload's, so that a recorder gains nothing
    /// by inflating the workload's.
    pub agent_cpu_percent: Option<f64>,
    /// The lost records, summed over all rounds, because the median round may have lost none.
    pub lost: u64,
    pub suppressed: BTreeMap<String, u64>,
}

pub fn summarize(samples: &WorkloadSamples) -> WorkloadSummary {
    let median = |mode| samples.by_mode.get(&mode).map(|rounds| median_round(rounds));
    let bare = median(Mode::Bare).expect("bare always runs");
    let counted = [Mode::Backtrail, Mode::Auditd].into_iter().find_map(|mode| {
        let sample = median(mode)?;
        Some((sample, sample.recording.as_ref()?.syscalls))
    });

    let summarize_log =
        |sample: &Sample, recording: &RecordingStats, rounds: &[Sample]| LogSummary {
            records: recording.records,
            bytes: recording.bytes,
            bytes_per_syscall: counted.and_then(|(counting_run, syscalls)| {
                sample.ratio(recording.bytes, counting_run, syscalls)
            }),
            agent_cpu_percent: sample.ratio(recording.agent_cpu_ns * 100, bare, bare.timing.cpu_ns),
            lost: rounds.iter().filter_map(|round| Some(round.recording.as_ref()?.lost)).sum(),
            suppressed: recording.suppressed.clone(),
        };
    let modes = samples.by_mode.iter().map(|(&mode, rounds)| {
        let sample = median_round(rounds);
        let round_seconds: Vec<_> = rounds.iter().map(Sample::seconds).collect();
        let summary = ModeSummary {
            requests: sample.requests(),
            seconds: sample.seconds(),
            ratio_to_bare: ratio_quartiles(rounds, &samples.by_mode[&Mode::Bare]),
            ratio_to_floor: (samples.by_mode.get(&Mode::Floor))
                .filter(|_| mode == Mode::Backtrail)
                .map(|floor| ratio_quartiles(rounds, floor)),
            round_seconds,
            log: sample.recording.as_ref().map(|stats| summarize_log(sample, stats, rounds)),
        };
        (mode, summary)
    });
    WorkloadSummary {
        name: samples.workload,
        syscalls: counted.map(|(_, syscalls)| syscalls),
        modes: modes.collect(),
        reduction: median(Mode::Backtrail)
            .and_then(|backtrail| reduction::compare(median(Mode::Auditd), backtrail)),
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::sample::{Throughput, Timing};

    /// Returns three rounds of each mode. Only rounds other than the median lose records.
    pub fn example() -> WorkloadSamples {
        let rounds = |wall_ms: [u64; 3], log: Option<(u64, u64, u64)>| {
            let median_ms = wall_ms[2];
            Vec::from(wall_ms.map(|ms| Sample {
                timing: Timing { wall_ns: ms * 1_000_000, cpu_ns: ms * 800_000, parent_cpu_ns: 0 },
                recording: log.map(|(syscalls, records, bytes)| RecordingStats {
                    syscalls,
                    records,
                    bytes,
                    record_bytes: 2 * bytes,
                    lost: if ms == median_ms { 0 } else { 3 },
                    agent_cpu_ns: 10_000_000,
                    suppressed: BTreeMap::from([("repeat".into(), 180)]),
                    ..RecordingStats::default()
                }),
                throughput: None,
            }))
        };
        let auditd = rounds([3000, 8000, 4000], Some((800, 800, 400_000)));
        let backtrail = rounds([600, 1800, 750], Some((1000, 20, 500)));
        WorkloadSamples {
            workload: "rdwr",
            by_mode: BTreeMap::from([
                (Mode::Bare, rounds([150, 900, 250], None)),
                (Mode::Floor, rounds([300, 1500, 500], None)),
                (Mode::Auditd, auditd),
                (Mode::Backtrail, backtrail),
            ]),
        }
    }

    /// Returns one round of a second in each mode, in which auditd lets through the fewest
    /// requests.
    pub fn server_example() -> WorkloadSamples {
        let mut samples = WorkloadSamples { workload: "nginx", ..example() };
        for (rounds, requests) in samples.by_mode.values_mut().zip([512, 256, 32, 128]) {
            rounds.truncate(1);
            rounds[0].throughput = Some(Throughput { requests, wall_ns: 1_000_000_000 });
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
    fn a_round_is_compared_with_the_same_round_of_its_peer() {
        let modes = summarize(&example()).modes;
        assert_eq!(modes[&Mode::Backtrail].ratio_to_bare, [2.0, 3.0, 4.0]);
        assert_eq!(modes[&Mode::Backtrail].ratio_to_floor, Some([1.2, 1.5, 2.0]));
    }

    #[test]
    fn losses_in_other_rounds_count() {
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
}
