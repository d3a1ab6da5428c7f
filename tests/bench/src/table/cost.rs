//! Renders the recording benchmark's first table, which shows what each mode costs on each
//! workload.

use super::columns::{align, count};
use crate::sample::Mode;
use crate::summary::{ModeSummary, Report};

const HEADER: [&str; 11] = [
    "workload",
    "mode",
    "time",
    "vs bare",
    "quartiles",
    "vs floor",
    "quartiles",
    "records",
    "B/syscall",
    "agent CPU",
    "lost",
];
/// The number of leading columns that hold names, which align left.
const NAME_COLUMNS: usize = 2;

pub fn render(report: &Report) -> Vec<String> {
    let mut rows = vec![HEADER.map(String::from).into()];
    for workload in &report.workloads {
        for (&mode, summary) in &workload.modes {
            rows.push(row(workload.name, mode, summary));
        }
    }
    align(&rows, NAME_COLUMNS).chain([String::new()]).chain(legend(report)).collect()
}

fn row(workload: &str, mode: Mode, summary: &ModeSummary) -> Vec<String> {
    let log = summary.log.as_ref();
    let bytes = log.and_then(|log| log.bytes_per_syscall);
    let agent_cpu = log.and_then(|log| log.agent_cpu_percent);
    let is_bare = mode == Mode::Bare;
    let to_bare = (!is_bare).then_some(summary.ratio_to_bare);
    let median = |[_, median, _]: [f64; 3]| format!("{median:.2}x");
    let spread = |[low, _, high]: [f64; 3]| format!("{low:.2}-{high:.2}");
    [
        is_bare.then(|| workload.to_owned()),
        Some(mode.to_string()),
        Some(match summary.requests {
            Some(_) => format!("{:.1} us/req", summary.seconds * 1e6),
            None => format!("{:.3} s", summary.seconds),
        }),
        to_bare.map(median),
        to_bare.map(spread),
        summary.ratio_to_floor.map(median),
        summary.ratio_to_floor.map(spread),
        log.map(|log| count(log.records, summary.requests)),
        bytes.map(|bytes| format!("{bytes:.3}")),
        agent_cpu.map(|percent| format!("{percent:.1}%")),
        log.map(|log| log.lost.to_string()),
    ]
    .map(Option::unwrap_or_default)
    .into()
}

fn legend(report: &Report) -> Vec<String> {
    let ran = |mode| report.workloads.iter().any(|workload| workload.modes.contains_key(&mode));
    let mut lines = vec![format!(
        "Each row is the median round of {}. Ratios are medians of the rounds' own.",
        report.rounds
    )];
    if ran(Mode::Auditd) && report.auditd_rounds < report.rounds {
        lines.push(format!("auditd ran in only {} of those rounds.", report.auditd_rounds));
    }
    if report.workloads.iter().any(|workload| workload.modes[&Mode::Bare].requests.is_some()) {
        lines.push("A workload that runs for a fixed time is compared per request (/req).".into());
    }
    let syscalls = if ran(Mode::Backtrail) {
        "every call that Backtrail counted"
    } else if ran(Mode::Auditd) {
        "only the calls that auditd logged"
    } else {
        return lines;
    };
    lines.push(format!("B/syscall is log bytes over {syscalls}."));
    lines.push("Agent CPU is relative to the bare run's CPU time. Lost sums all rounds.".into());
    lines
}
