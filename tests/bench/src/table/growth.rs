//! The report on growth as text.

use super::columns::align;
use crate::growth::{FACTOR, Growth, Report};

pub fn render(report: &Report) -> String {
    let head = ["command", "work", "ms", "then", "grows", "MiB", "then", "grows"];
    let row = |Growth { command, work_grows, costs: [small, large] }: &Growth| {
        let both =
            |a: f64, b: f64| [format!("{a:.0}"), format!("{b:.0}"), format!("{:.1}x", b / a)];
        let names = [(*command).to_owned(), format!("{}x", if *work_grows { FACTOR } else { 1 })];
        let times = both(small.seconds * 1e3, large.seconds * 1e3);
        [&names[..], &times, &both(small.peak_mib, large.peak_mib)].concat()
    };
    let rows = [head.map(str::to_owned).into()].into_iter().chain(report.commands.iter().map(row));
    let sizes = format!("With {} edges, and then {FACTOR} times as many.", report.edges);
    let table = Vec::from_iter(align(&Vec::from_iter(rows), 1)).join("\n");
    [super::machine(&report.host), table, sizes].join("\n\n")
}
