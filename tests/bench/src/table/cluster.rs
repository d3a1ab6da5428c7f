//! The report on a cluster as text.

use super::columns::align;
use crate::store::cluster::{Report, Side};

pub fn render(report: &Report) -> String {
    let row = |name: &str, digits: usize, figure: fn(&Side) -> f64| {
        let [own, shared] = [&report.rocksdb, &report.cluster].map(figure);
        vec![
            name.to_owned(),
            format!("{own:.digits$}"),
            format!("{shared:.digits$}"),
            format!("{:.2}x", shared / own),
        ]
    };
    let rows = [
        [&format!("{} edges", report.edges), "RocksDB", "cluster", "ratio"]
            .map(str::to_owned)
            .into(),
        row("import, records a second", 0, |side| side.import.records_per_second),
        row("bytes an edge, of one replica", 1, |side| side.import.bytes_per_edge),
        row("back, first time: p50, ms", 1, |side| side.first_traces.p50_ms),
        row("  p95", 1, |side| side.first_traces.p95_ms),
        row("back, again: p50, ms", 1, |side| side.later_traces.p50_ms),
        row("  p95", 1, |side| side.later_traces.p95_ms),
    ];
    let cores = report.nodes_cpu_seconds / report.fleet.seconds as f64;
    let nodes = format!("The three nodes took {cores:.2} cores together.");
    [Vec::from_iter(align(&rows, 1)).join("\n"), super::fleet::render(&report.fleet), nodes]
        .join("\n\n")
}
