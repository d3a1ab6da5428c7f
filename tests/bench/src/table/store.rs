//! The store's report as text: a column for each size, and one for PostgreSQL.

use super::columns::align;
use crate::store::report::{Outcome, Postgres, Probe, Ratio, Report, Size, Traces};

pub fn render(report: &Report) -> String {
    [super::machine(&report.host), figures(report), ratios(report), notes(report)].join("\n\n")
}

fn figures(report: &Report) -> String {
    let Report { sizes, postgresql: Postgres { load, traces }, .. } = report;
    let row = |name: &str, cell: &dyn Fn(&Size) -> String, baseline: String| {
        Vec::from_iter(
            [name.to_owned()].into_iter().chain(sizes.iter().map(cell)).chain([baseline]),
        )
    };
    let own = |name: &str, cell: &dyn Fn(&Size) -> String| row(name, cell, String::new());
    let traced = |name: &str, cell: fn(&Traces) -> String| {
        row(name, &|size| cell(&size.traces), cell(traces))
    };
    let mut rows = vec![
        row("", &|_| "Backtrail".to_owned(), format!("PostgreSQL {}", load.version)),
        row("edges", &|size| size.contents.edges.to_string(), sizes[0].contents.edges.to_string()),
        own("records", &|size| size.contents.records.to_string()),
        own("edges of the hub", &|size| size.contents.hub_edges.to_string()),
        row("import", &|size| seconds(size.import.seconds), seconds(load.seconds)),
        own("  records a second", &|size| format!("{:.0}", size.import.records_per_second)),
        own("  peak memory", &|size| mebibytes(Some(size.import.peak_rss))),
        row(
            "bytes an edge",
            &|size| format!("{:.1}", size.import.bytes_per_edge),
            format!("{:.1}", load.bytes_per_edge),
        ),
        traced("back: nodes, edges", |it| format!("{}, {}", it.mean_nodes, it.mean_edges)),
        traced("  p50", |it| format!("{:.1} ms", it.p50_ms)),
        traced("  p95", |it| format!("{:.1} ms", it.p95_ms)),
        own("  peak memory", &|size| mebibytes(size.rss_after_traces)),
        own("alert to story: nodes traced", &|size| size.alerts.times.mean_nodes.to_string()),
        own("  p50", &|size| format!("{:.1} ms", size.alerts.times.p50_ms)),
        own("  p95", &|size| format!("{:.1} ms", size.alerts.times.p95_ms)),
        own("  p95 over PostgreSQL's back", &|size| {
            format!("{:.1}x", size.alerts.times.p95_ms / traces.p95_ms)
        }),
        own("  cut short", &|size| size.alerts.truncated.to_string()),
        own(sizes[0].forward.name, &|size| outcome(&size.forward)),
    ];
    for (index, search) in sizes[0].searches.iter().enumerate() {
        rows.push(own(search.name, &|size| outcome(&size.searches[index])));
    }
    rows.push(own("server's peak memory", &|size| mebibytes(size.rss_at_end)));
    Vec::from_iter(align(&rows, 1)).join("\n")
}

fn ratios(report: &Report) -> String {
    let line = |name: &str, Ratio { p50, p95 }: &Ratio| {
        format!("{name}: {p50:.2}x at p50, {p95:.2}x at p95")
    };
    let mut lines = vec![line("PostgreSQL over Backtrail", &report.postgresql_over_backtrail)];
    lines.extend(report.largest_over_smallest.iter().map(|it| line("Largest over smallest", it)));
    lines.join("\n")
}

fn notes(report: &Report) -> String {
    let Size { contents, traces, .. } = &report.sizes[0];
    let shares = contents.edges_by_activity.iter().filter_map(|(activity, &edges)| {
        let percent = 100.0 * edges as f64 / contents.edges as f64;
        (percent >= 0.5).then(|| format!("{activity:?} {percent:.0}%").to_lowercase())
    });
    let mut lines = vec![
        format!("Each side traced {} jobs, and PostgreSQL gave the same answers.", traces.jobs),
        format!("Edges come from: {}.", Vec::from_iter(shares).join(", ")),
    ];
    for Size { contents, import, forward, searches, .. } in &report.sizes {
        let mut note =
            |text: String| lines.push(format!("Note: at {} edges, {text}", contents.edges));
        if !import.is_status_true() {
            let (said, real) = (import.status_bytes, import.disk_bytes);
            note(format!("`status` says {said} bytes, but the store takes {real}"));
        }
        for probe in searches.iter().chain([forward]) {
            if let Outcome::Failed { error } = &probe.outcome {
                note(format!("{} failed: {error}", probe.name));
            }
        }
    }
    lines.join("\n")
}

fn outcome(probe: &Probe) -> String {
    match &probe.outcome {
        Outcome::Answered { ms, nodes, limit: None } => format!("{nodes} in {ms:.1} ms"),
        Outcome::Answered { ms, nodes, limit: Some(limit) } => {
            format!("{nodes} ({limit}) in {ms:.1} ms")
        }
        Outcome::Failed { .. } => "FAILED".to_owned(),
    }
}

fn seconds(seconds: f64) -> String {
    format!("{seconds:.1} s")
}

fn mebibytes(bytes: Option<u64>) -> String {
    bytes.map_or("DIED".to_owned(), |bytes| format!("{} MiB", bytes >> 20))
}
