//! Renders the table that `backtrail agents` prints.

use backtrail_api::AgentStatus;
use indicatif::HumanBytes;

use super::table::{self, Column};

const NO_AGENTS: &str =
    "no agent has enrolled; `backtrail token create NAME --role enrol` makes a token for one";

pub fn table(agents: &[AgentStatus]) -> Vec<String> {
    if agents.is_empty() {
        return vec![NO_AGENTS.to_owned()];
    }
    let host_width = agents.iter().map(|agent| agent.host.len()).fold("host".len(), usize::max);
    let columns = [
        Column::left("host", host_width),
        Column::left("state", 7),
        Column::left("last contact (UTC)", 19),
        Column::right("lag", 9),
        Column::right("spool", 11),
        Column::right("lost", 8),
        Column::left("version", 0),
    ];
    let row = |agent: &AgentStatus| {
        [
            agent.host.clone(),
            agent.state.to_string(),
            agent.last_contact.to_string()[..19].replace('T', " "),
            format!("{:.1}s", agent.lag_seconds),
            HumanBytes(agent.spool_bytes).to_string(),
            agent.lost.to_string(),
            agent.version.clone(),
        ]
    };
    table::lines(columns, agents.iter().map(row))
}
