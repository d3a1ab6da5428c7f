//! Renders the status of a store, and its holds.

use backtrail_graph::Hold;
use backtrail_graph::query::{HostStatus, Status};
use indicatif::HumanBytes;

use super::caveats::gap;

pub fn lines(store_name: &str, status: &Status) -> Vec<String> {
    let Status { nodes, edges, slices, .. } = *status;
    let about = if status.nodes_estimated { "about " } else { "" };
    let size = HumanBytes(status.bytes);
    let mut lines = vec![format!(
        "{store_name}: {about}{nodes} nodes, {edges} edges, {size} in {slices} slice(s)"
    )];
    lines.extend(status.hosts.iter().map(host));
    for host in status.hosts.iter().filter(|host| host.seal.is_noteworthy()) {
        lines.push(format!("{}.", host.seal));
    }
    lines.extend(status.gaps.iter().map(gap));
    lines.extend(status.holds.iter().map(hold));
    lines
}

fn host(status: &HostStatus) -> String {
    let HostStatus { host, recordings, start, end, edges, .. } = status;
    let size = HumanBytes(status.bytes);
    format!("{host}: {recordings} recording(s) from {start} to {end}; {edges} edges, {size}")
}

pub fn hold(hold: &Hold) -> String {
    let Hold { id, host, since, until, reason } = hold;
    let since = since.map(|time| format!(" from {time}")).unwrap_or_default();
    let until = until.map(|time| format!(" up to {time}")).unwrap_or_default();
    let separator = if reason.is_empty() { "" } else { ": " };
    format!("hold {id} on {host}{since}{until}{separator}{reason}")
}
