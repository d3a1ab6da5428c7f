//! The report as text.

use crate::sample::Mode;
use crate::summary::{ModeSummary, Report};

const HEADER: [&str; 10] = [
    "workload",
    "mode",
    "seconds",
    "vs bare",
    "vs floor",
    "spread",
    "records",
    "B/syscall",
    "agent CPU",
    "lost",
];
/// The leading columns hold names, which align left.
const NAME_COLUMNS: usize = 2;

type Row = [String; HEADER.len()];

pub fn render(report: &Report) -> String {
    let mut rows = vec![HEADER.map(String::from)];
    for workload in &report.workloads {
        for (&mode, summary) in &workload.modes {
            rows.push(row(workload.name, mode, summary));
        }
    }

    let host = &report.host;
    let mut lines =
        vec![format!("Linux {}, {}, {} cores", host.kernel, host.cpu, host.cores), String::new()];
    lines.extend(align(&rows));
    lines.push(String::new());
    lines.extend(legend(report));
    lines.extend(report.notes.iter().map(|note| format!("Note: {note}")));
    lines.join("\n")
}

fn row(workload: &str, mode: Mode, summary: &ModeSummary) -> Row {
    let log = summary.log.as_ref();
    let bytes = log.and_then(|log| log.bytes_per_syscall);
    let agent_cpu = log.and_then(|log| log.agent_cpu_percent);
    let is_bare = mode == Mode::Bare;
    [
        is_bare.then(|| workload.to_owned()),
        Some(mode.to_string()),
        Some(format!("{:.3}", summary.seconds)),
        (!is_bare).then(|| format!("{:.2}x", summary.ratio_to_bare)),
        summary.ratio_to_floor.map(|ratio| format!("{ratio:.2}x")),
        Some(format!("{:.2}", summary.spread)),
        log.map(|log| log.records.to_string()),
        bytes.map(|bytes| format!("{bytes:.3}")),
        agent_cpu.map(|percent| format!("{percent:.1}%")),
        log.map(|log| log.lost.to_string()),
    ]
    .map(Option::unwrap_or_default)
}

fn align(rows: &[Row]) -> impl Iterator<Item = String> {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    rows.iter().map(move |row| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            if column < NAME_COLUMNS {
                format!("{cell:<0$}", width(column))
            } else {
                format!("{cell:>0$}", width(column))
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    })
}

fn legend(report: &Report) -> Vec<String> {
    let ran = |mode| report.workloads.iter().any(|w| w.modes.contains_key(&mode));
    let mut lines = vec![format!(
        "Each row is the fastest round of {}. Spread is the median round over the fastest.",
        report.rounds
    )];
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Host;
    use crate::summary::summarize;
    use crate::summary::tests::example;

    #[test]
    fn renders_every_mode() {
        let report = Report {
            host: Host { kernel: "6.1.0".into(), cpu: "Example CPU".into(), cores: 4 },
            rounds: 3,
            workloads: vec![summarize(&example())],
            notes: vec!["something to know".into()],
        };
        let expected = "\
Linux 6.1.0, Example CPU, 4 cores

workload  mode       seconds  vs bare  vs floor  spread  records  B/syscall  agent CPU  lost
rdwr      bare         0.250                       1.50
          floor        0.500    2.00x              1.20
          auditd       4.000   16.00x              1.25      800    400.000       5.0%     6
          backtrail    0.750    3.00x     1.50x    1.07       20      0.500       5.0%     6

Each row is the fastest round of 3. Spread is the median round over the fastest.
B/syscall is log bytes over every call that Backtrail counted.
Agent CPU is relative to the bare run's CPU time. Lost sums all rounds.
Note: something to know";
        assert_eq!(render(&report), expected);
    }
}
