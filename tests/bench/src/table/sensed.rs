//! The report on audit logs as text: a column for each size.

use super::columns::align;
use crate::sensed::{Report, Size};

pub fn render(report: &Report) -> String {
    let row = |name: &str, cell: fn(&Size) -> String| {
        Vec::from_iter([name.to_owned()].into_iter().chain(report.sizes.iter().map(cell)))
    };
    let rows = [
        row("", |size| size.kind.to_owned()),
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
    let (peer, first) = (report.ausearch_seconds, &report.sizes[0]);
    let ratio = format!(
        "One `ausearch -f` on the first log took {}{peer:.1} s, {:.1} times its import and trace.",
        if report.has_ausearch_ended { "" } else { "more than " },
        peer / (first.import_seconds + first.back_seconds),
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
    let table = Vec::from_iter(align(&rows, 1)).join("\n");
    [super::machine(&report.host), table, ratio, Vec::from_iter(additions).join("\n")].join("\n\n")
}
