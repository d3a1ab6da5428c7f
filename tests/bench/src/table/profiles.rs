//! The report on behaviour profiles as text.

use super::columns::align;
use crate::profiles::{Alarms, Report};

pub fn render(report: &Report) -> String {
    let added = report
        .added_ns_per_call
        .iter()
        .map(|(name, ns)| format!("On {name}, they add {ns:.0} ns to each call."));
    let size = format!("The largest file has {} bytes.", report.largest_file_bytes);
    let mut rows =
        vec![["false alarms", "calls", "anomalies", "records"].map(str::to_owned).into()];
    rows.extend(report.alarms.iter().map(
        |Alarms { workload, is_unseen, calls, anomalies, records }| {
            let name =
                format!("{workload}, {} work", if *is_unseen { "other" } else { "the same" });
            vec![name, calls.to_string(), anomalies.to_string(), records.to_string()]
        },
    ));
    let (facts, alarms) = (Vec::from_iter(added.chain([size])), Vec::from_iter(align(&rows, 1)));
    [
        super::machine(&report.host),
        super::guards::costs(&report.costs),
        facts.join("\n"),
        alarms.join("\n"),
    ]
    .join("\n\n")
}
