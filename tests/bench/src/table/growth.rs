//! Renders the `growth` benchmark's report as text. The benchmark measures each command's time and
//! peak memory on one amount of data, and then on `FACTOR` times as much.

use super::columns::format_table;
use crate::growth::{FACTOR, Growth, Report};

pub fn render(report: &Report) -> String {
    // `work` is the factor by which the command's task grows with the data. `ms` and `MiB` are the
    // costs of the small run, `then` is the cost of the large run, and `grows` is their ratio.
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
