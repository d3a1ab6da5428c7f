//! Renders the `growth` benchmark's report as text.

use super::columns::format_table;
use crate::growth::{FACTOR, Growth, Report};

pub fn render(report: &Report) -> String {
    let header = ["command", "work", "ms", "then", "grows", "MiB", "then", "grows"];
    let row = |Growth { command, work_grows, costs: [small, large] }: &Growth| {
        let cells = |before: f64, after: f64| {
            [format!("{before:.0}"), format!("{after:.0}"), format!("{:.1}x", after / before)]
        };
        let names = [(*command).to_owned(), format!("{}x", if *work_grows { FACTOR } else { 1 })];
        let times = cells(small.seconds * 1e3, large.seconds * 1e3);
        [&names[..], &times, &cells(small.peak_mib, large.peak_mib)].concat()
    };
    let mut rows = vec![header.map(str::to_owned).into()];
    rows.extend(report.commands.iter().map(row));
    let sizes = format!("With {} edges, and then {FACTOR} times as many.", report.edges);
    let table = format_table(&rows);
    [report.host.to_string(), table, sizes].join("\n\n")
}
