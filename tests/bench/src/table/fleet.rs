//! Renders the `fleet` benchmark's report as text.

use super::columns::format_table;
use crate::fleet::Report;

pub fn render(report: &Report) -> String {
    let seconds = report.seconds as f64;
    let records = report.records as f64;
    let delays = &report.delays_seconds;
    let delay_at = |quantile: f64| {
        format!("{:.2} s", delays[((delays.len() as f64 * quantile).ceil() as usize).max(1) - 1])
    };
    let cpu = report.server_cpu_seconds;
    let agent = &report.agent_rss;
    let rows = [
        ("agents", report.agents.to_string()),
        ("records a second, each", format!("{:.0}", records / seconds / f64::from(report.agents))),
        ("uploads a second", format!("{:.0}", report.uploads as f64 / seconds)),
        ("  told to come again", report.deferred.to_string()),
        ("processes looked for", delays.len().to_string()),
        ("  found after: p50", delay_at(0.5)),
        ("  p99", delay_at(0.99)),
        ("  the slowest", delay_at(1.0)),
        ("server's cores", format!("{:.2}", cpu / seconds)),
        (
            "  CPU a record, over an import's",
            format!("{:.1}x", cpu / records / report.import_cpu_per_record),
        ),
        ("  peak memory", format!("{} MiB", report.server_peak_rss >> 20)),
        ("a real agent beside its ring", format!("{} MiB", agent.bytes.div_ceil(1 << 20))),
        ("  of that, anonymous", format!("{} MiB", agent.anonymous_bytes.div_ceil(1 << 20))),
    ];
    let rows = rows.map(|(name, value)| vec![name.to_owned(), value]);
    let tenths: Vec<_> =
        report.slowest_by_tenth.iter().map(|slowest| format!("{slowest:.1}")).collect();
    let tenths = format!("The slowest of each tenth of the run, in seconds: {}", tenths.join(" "));
    [report.host.to_string(), format_table(&rows), tenths].join("\n\n")
}
