//! Renders the `audit` benchmark's report as text, with a column for each log.

use super::columns::format_table;
use crate::audit_import::{ImportFigures, Report};

pub fn render(report: &Report) -> String {
    let row = |name: &str, cell: fn(&ImportFigures) -> String| {
        [name.to_owned()].into_iter().chain(report.sizes.iter().map(cell)).collect::<Vec<_>>()
    };
    let rows = [
        row("", |size| size.kind.to_string()),
        row("audit log", |size| format!("{} MB", size.log_bytes / 1_000_000)),
        row("events", |size| size.events.to_string()),
        row("edges", |size| size.edges.to_string()),
        row("import", |size| format!("{:.2} s", size.import_seconds)),
        row("  MB a second", |size| {
            format!("{:.0}", size.log_bytes as f64 / 1e6 / size.import_seconds)
        }),
        row("  peak memory", |size| format!("{} MiB", size.peak_rss >> 20)),
        row("store", |size| format!("{} MB", size.store_bytes / 1_000_000)),
        row("back", |size| format!("{} nodes in {:.2} s", size.back_nodes, size.back_seconds)),
    ];
    let ausearch_seconds = report.ausearch_seconds;
    let first = &report.sizes[0];
    let ratio = format!(
        "One `ausearch -f` on the first log took {}{ausearch_seconds:.1} s, {:.1} times its import and trace.",
        if report.has_ausearch_ended { "" } else { "more than " },
        ausearch_seconds / (first.import_seconds + first.back_seconds),
    );
    let additions = report.additions.iter().map(|addition| {
        format!(
            "Adding {} events to a followed log of {} took the server {:.0} ms of CPU, {:.2} times the first.",
            addition.events,
            addition.history_events,
            addition.cpu_seconds * 1000.0,
            addition.cpu_seconds / report.additions[0].cpu_seconds,
        )
    });
    let table = format_table(&rows);
    [report.host.to_string(), table, ratio, additions.collect::<Vec<_>>().join("\n")].join("\n\n")
}
