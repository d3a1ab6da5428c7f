//! Renders the recording benchmark's second table, which shows the sizes of the logs and why events
//! left no record.

use std::collections::BTreeSet;

use super::columns::{align, count};
use crate::reduction::{LogSize, Reduction};
use crate::summary::Report;

const HEADER: [&str; 9] = [
    "workload",
    "auditd events",
    "auditd B",
    "records",
    "log B",
    "B/record",
    "raw",
    "events/record",
    "smaller",
];

const LEGEND: [&str; 2] = [
    "Records and log B are Backtrail's, and raw is before compression. Smaller is auditd's bytes over Backtrail's.",
    "Percentages are of all suppressed events plus records: first by reason, then those kept.",
];

/// Returns the table's lines, or none if Backtrail did not run.
pub fn render(report: &Report) -> Vec<String> {
    let workloads: Vec<_> = report
        .workloads
        .iter()
        .filter_map(|workload| Some((workload.name, workload.reduction.as_ref()?)))
        .collect();
    if workloads.is_empty() {
        return Vec::new();
    }
    let reasons: BTreeSet<&str> = workloads
        .iter()
        .flat_map(|(_, reduction)| reduction.suppressed_percent.keys().map(String::as_str))
        .collect();

    let header = HEADER.into_iter().chain(reasons.iter().copied()).chain(["kept"]);
    let mut rows = vec![header.map(String::from).collect()];
    rows.extend(workloads.iter().map(|(name, reduction)| row(name, reduction, &reasons)));
    align(&rows, 1).chain([String::new()]).chain(LEGEND.map(String::from)).collect()
}

fn row(name: &str, reduction: &Reduction, reasons: &BTreeSet<&str>) -> Vec<String> {
    let size = |log: &LogSize| [log.records, log.bytes].map(|total| count(total, log.requests));
    let percents = reasons
        .iter()
        .map(|&reason| reduction.suppressed_percent.get(reason).copied().unwrap_or(0.0))
        .chain([reduction.kept_percent]);

    let mut row = vec![name.to_owned()];
    row.extend(reduction.auditd.as_ref().map(size).unwrap_or_default());
    row.extend(size(&reduction.backtrail));
    row.extend(reduction.bytes_per_record.map(|bytes| format!("{bytes:.1}")));
    row.push(reduction.events_per_record.map(|ratio| format!("{ratio:.1}")).unwrap_or_default());
    row.push(reduction.bytes_ratio.map(|ratio| format!("{ratio:.0}x")).unwrap_or_default());
    row.extend(percents.map(|percent| format!("{percent:.2}%")));
    row
}
