//! The report on a soak as text.

use super::columns::align;
use crate::soak::{IDLE, Report};

pub fn render(report: &Report) -> String {
    let parts = report.gauges[0].1.len();
    let ends = (1..=parts).map(|part| (report.minutes as usize * part / parts).to_string());
    let mut rows =
        vec![Vec::from_iter(["median, until minute".to_owned()].into_iter().chain(ends))];
    for (name, medians) in &report.gauges {
        let cells = medians.iter().map(|median| format!("{median:.1}"));
        rows.push([(*name).to_owned()].into_iter().chain(cells).collect());
    }
    let Report { tokens, lost, agent_cpu_percent, server_cpu_percent, .. } = report;
    let [recorder, others] = report.idle_wake_ups;
    let totals = format!(
        "{tokens} tokens were followed, and {lost} records lost.
The agent took {agent_cpu_percent:.1}% of a core, and the server {server_cpu_percent:.1}%.
In {IDLE:?} without work, the recording thread woke {recorder} times, and the agent's others {others} times."
    );
    [super::machine(&report.host), Vec::from_iter(align(&rows, 1)).join("\n"), totals].join("\n\n")
}
