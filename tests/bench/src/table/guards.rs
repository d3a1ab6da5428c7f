//! The report on the seal, the priorities and the fair share as text.

use super::columns::align;
use crate::guards::{Cost, Report};

pub(super) fn costs(all: &[Cost]) -> String {
    let row = |Cost { name, fastest, quartiles: [low, median, high] }: &Cost| {
        vec![
            name.clone(),
            format!("{fastest:.3}x"),
            format!("{median:.3}x"),
            format!("{low:.2} to {high:.2}"),
        ]
    };
    let head =
        ["time, over the same without", "fastest", "median", "quartiles"].map(str::to_owned).into();
    Vec::from_iter(align(&Vec::from_iter([head].into_iter().chain(all.iter().map(row))), 1))
        .join("\n")
}

pub fn render(report: &Report) -> String {
    let mut rows =
        vec![["tamper window", "mean records", "mean time", "longest"].map(str::to_owned).into()];
    for (name, both) in &report.windows {
        rows.extend(["all", "critical"].iter().zip(both).map(|(kind, window)| {
            vec![
                format!("{name}, {kind}"),
                format!("{:.2}", window.mean_records),
                format!("{} us", window.mean_us),
                format!("{} us", window.longest_us),
            ]
        }));
    }
    [super::machine(&report.host), costs(&report.costs), Vec::from_iter(align(&rows, 1)).join("\n")]
        .join("\n\n")
}
