//! What an import did.

use backtrail_api::imports::{Imported, Rebuilt, Skipped};

use super::node::date_and_time;

const MAX_HOSTS: usize = 5;

pub fn imported(file: &str, imported: &Imported) -> Vec<String> {
    let Imported { format, hosts, events, new_events, edges, .. } = imported;
    let mut from = hosts[..hosts.len().min(MAX_HOSTS)].join(", ");
    if hosts.len() > MAX_HOSTS {
        from += &format!(" and {} more", hosts.len() - MAX_HOSTS);
    }
    let what = match (imported.already_imported, format.as_str()) {
        (true, "btl") => return vec![format!("{file}: already imported")],
        (false, "btl") => format!("{events} records from {from}, {edges} edges"),
        (true, _) => format!("{format}, {events} events from {from}, already imported"),
        (false, _) => format!("{format}, {events} events from {from}, {new_events} new"),
    };
    let times = imported.start.iter().zip(&imported.end);
    let times = times
        .map(|(start, end)| format!("  {} to {} UTC", date_and_time(start), date_and_time(end)));
    [format!("{file}: {what}")]
        .into_iter()
        .chain(times)
        .chain(imported.skipped.iter().map(skipped))
        .collect()
}

fn skipped(Skipped { reason, count, lines }: &Skipped) -> String {
    let numbers = Vec::from_iter(lines.iter().map(u64::to_string)).join(", ");
    let more = if *count > lines.len() as u64 { ", ..." } else { "" };
    let noun = if *count == 1 { "line" } else { "lines" };
    format!("  skipped {count} {noun}: {reason} ({noun} {numbers}{more})")
}

pub fn rebuilt(Rebuilt { host, sensor, edges, gaps }: &Rebuilt) -> String {
    let gaps = if *gaps > 0 {
        format!(", and {gaps} gap(s), which `status` lists")
    } else {
        String::new()
    };
    format!("{host}: {edges} edges from {sensor}{gaps}")
}
