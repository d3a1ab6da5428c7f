//! The report on a fleet as text.

use super::columns::align;
use crate::fleet::Report;

pub fn render(report: &Report) -> String {
    let (seconds, records, delays) =
        (report.seconds as f64, report.records as f64, &report.delays_seconds);
    let delay = |share: f64| {
        format!("{:.2} s", delays[((delays.len() as f64 * share).ceil() as usize).max(1) - 1])
    };
    let (cpu, agent) = (report.server_cpu_seconds, &report.agent_rss);
    let rows = [
        ("agents", report.agents.to_string()),
        ("records a second, each", format!("{:.0}", records / seconds / f64::from(report.agents))),
        ("uploads a second", format!("{:.0}", report.uploads as f64 / seconds)),
        ("  told to come again", report.deferred.to_string()),
        ("processes looked for", delays.len().to_string()),
        ("  found after: p50", delay(0.5)),
        ("  p99", delay(0.99)),
        ("  the slowest", delay(1.0)),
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
    let tenths = Vec::from_iter(report.slowest_by_tenth.iter().map(|it| format!("{it:.1}")));
    let tenths = format!("The slowest of each tenth of the run, in seconds: {}", tenths.join(" "));
    [super::machine(&report.host), Vec::from_iter(align(&rows, 1)).join("\n"), tenths].join("\n\n")
}
