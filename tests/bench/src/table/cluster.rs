//! Renders the `cluster` benchmark's report as text.

use super::columns::format_table;
use crate::store::cluster::{Report, StoreFigures};

pub fn render(report: &Report) -> String {
    let row = |name: &str, digits: usize, figure: fn(&StoreFigures) -> f64| {
        let [rocksdb, cluster] = [&report.rocksdb, &report.cluster].map(figure);
        vec![
            name.to_owned(),
            format!("{rocksdb:.digits$}"),
            format!("{cluster:.digits$}"),
            format!("{:.2}x", cluster / rocksdb),
        ]
    };
    let rows = [
        [&format!("{} edges", report.edges), "RocksDB", "cluster", "ratio"]
            .map(str::to_owned)
            .into(),
        row("import, records a second", 0, |store| store.import.records_per_second),
        row("bytes an edge, of one replica", 1, |store| store.import.bytes_per_edge),
        row("back, first time: p50, ms", 1, |store| store.first_traces.p50_ms),
        row("  p95", 1, |store| store.first_traces.p95_ms),
        row("back, again: p50, ms", 1, |store| store.later_traces.p50_ms),
        row("  p95", 1, |store| store.later_traces.p95_ms),
    ];
    let cores = report.nodes_cpu_seconds / report.fleet.seconds as f64;
    let nodes = format!("The three nodes took {cores:.2} cores together.");
    [format_table(&rows), super::fleet::render(&report.fleet), nodes].join("\n\n")
}
