//! Renders the recording benchmark's report as text: the table of costs, the table of log sizes,
//! and the notes.

use super::{cost, reduction};
use crate::summary::Report;

pub fn render(report: &Report) -> String {
    let sections = [
        vec![report.host.to_string()],
        cost::render(report),
        reduction::render(report),
        report.notes.iter().map(|note| format!("Note: {note}")).collect(),
    ];
    let sections = sections.iter().filter(|lines| !lines.is_empty());
    sections.map(|lines| lines.join("\n")).collect::<Vec<_>>().join("\n\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::Host;
    use crate::summary::summarize;
    use crate::summary::tests::{example, server_example};

    #[test]
    fn renders_both_tables() {
        let report = Report {
            host: Host { kernel: "6.1.0".into(), cpu: "Example CPU".into(), cores: 4 },
            rounds: 3,
            auditd_rounds: 2,
            workloads: vec![summarize(&example()), summarize(&server_example())],
            notes: vec!["something to know".into()],
        };
        let expected = "\
Linux 6.1.0, Example CPU, 4 cores

workload  mode                 time  vs bare    quartiles  vs floor  quartiles    records  B/syscall  agent CPU  lost
rdwr      bare              0.250 s
          floor             0.500 s    2.00x    1.67-2.00
          auditd            4.000 s   16.00x   8.89-20.00                             800    400.000       5.0%     6
          backtrail         0.750 s    3.00x    2.00-4.00     1.50x  1.20-2.00         20      0.500       5.0%     6
nginx     bare        1953.1 us/req
          floor       3906.2 us/req    2.00x    2.00-2.00
          auditd     31250.0 us/req   16.00x  16.00-16.00                        25.0/req   1600.000     133.3%     3
          backtrail   7812.5 us/req    4.00x    4.00-4.00     2.00x  2.00-2.00  0.156/req      0.500      33.3%     3

Each row is the median round of 3. Ratios are medians of the rounds' own.
auditd ran in only 2 of those rounds.
A workload that runs for a fixed time is compared per request (/req).
B/syscall is log bytes over every call that Backtrail counted.
Agent CPU is relative to the bare run's CPU time. Lost sums all rounds.

workload  auditd events   auditd B    records     log B  B/record   raw  events/record  smaller  in-unit  repeat    kept
rdwr                800     400000         20       500      25.0  50.0           40.0     800x    0.00%  90.00%  10.00%
nginx          25.0/req  12500/req  0.156/req  3.91/req      25.0  50.0          160.0    3200x   75.00%   0.00%  25.00%

Records and log B are Backtrail's, and raw is before compression. Smaller is auditd's bytes over Backtrail's.
Percentages are of all suppressed events plus records: first by reason, then those kept.

Note: something to know";
        assert_eq!(render(&report), expected);
    }
}
