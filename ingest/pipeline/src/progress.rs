//! How the reading of live logs goes, for whoever keeps metrics.

use std::fmt::Display;

use backtrail_event::{Summary, SuppressionReason};

pub trait Observer: Send + Sync {
    fn report_progress(&self, more: &Progress);

    /// What no request is there to hear of.
    fn report_error(&self, what: &dyn Display);
}

/// Counts, of a log or of a part of one.
#[derive(Clone, Default)]
pub struct Progress {
    pub records: u64,
    pub lost: u64,
    pub syscalls: u64,
    /// Only by the reasons that this release knows, whatever the log names.
    pub suppressed: Vec<(&'static str, u64)>,
    /// From the latest time that can now be asked about until now.
    pub lag_ns: Option<u64>,
}

impl Progress {
    pub(crate) fn from_summary(summary: &Summary) -> Self {
        let (Summary { records, lost, totals, .. }, reasons) =
            (summary, (0..).map_while(SuppressionReason::from_number));
        let count = |name| (name, totals.suppressed.get(name).copied().unwrap_or(0));
        let suppressed = reasons.map(SuppressionReason::name).map(count).collect();
        Self { records: *records, lost: *lost, syscalls: totals.syscalls, suppressed, lag_ns: None }
    }

    /// What has come since `counted`, which it brings up to date.
    pub(crate) fn since(counted: &mut Self, summary: &Summary, lag_ns: Option<u64>) -> Self {
        let (old, new) = (std::mem::replace(counted, Self::from_summary(summary)), counted);
        let before = old.suppressed.iter().map(|(_, count)| *count).chain(std::iter::repeat(0));
        let suppressed = new.suppressed.iter().zip(before);
        Self {
            records: new.records.saturating_sub(old.records),
            lost: new.lost.saturating_sub(old.lost),
            syscalls: new.syscalls.saturating_sub(old.syscalls),
            suppressed: suppressed
                .map(|(&(name, new), old)| (name, new.saturating_sub(old)))
                .collect(),
            lag_ns,
        }
    }
}
