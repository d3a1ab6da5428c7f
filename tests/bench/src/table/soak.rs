//! Renders the `soak` benchmark's report as text.

use super::columns::format_table;
use crate::soak::{IDLE_TIME, Report};

pub fn render(report: &Report) -> String {
    let (_, first_medians) = &report.gauges[0];
    let parts = first_medians.len();
    let ends = (1..=parts).map(|part| (report.minutes as usize * part / parts).to_string());
    let mut rows =
        vec![["median, until minute".to_owned()].into_iter().chain(ends).collect::<Vec<_>>()];
    for (name, medians) in &report.gauges {
        let cells = medians.iter().map(|median| format!("{median:.1}"));
        rows.push([(*name).to_owned()].into_iter().chain(cells).collect());
    }
    let Report { tokens, lost, agent_cpu_percent, server_cpu_percent, .. } = report;
    let [recorder, others] = report.idle_wake_ups;
    let totals = format!(
        "{tokens} tokens were followed, and {lost} records lost.
The agent took {agent_cpu_percent:.1}% of a core, and the server {server_cpu_percent:.1}%.
In {IDLE_TIME:?} without work, the recording thread woke {recorder} times, and the agent's others {others} times."
    );
    [report.host.to_string(), format_table(&rows), totals].join("\n\n")
}
