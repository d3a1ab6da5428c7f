//! The hook through which the ingest of live logs reports its progress and its errors. The server
//! implements it for its metrics and its log.

use std::fmt::Display;

use backtrail_event::{Summary, SuppressionReason};

/// Receives reports from the background threads of an [`Intake`](crate::intake::Intake).
pub trait Observer: Send + Sync {
    /// Reports what has been read from one log since that log's previous report.
    fn report_progress(&self, progress: &Progress);

    /// Reports an error that occurred in the background, where no request can return it.
    fn report_error(&self, error: &dyn Display);
}

/// The counters of a log, or of a part of one.
#[derive(Clone, Default)]
pub struct Progress {
    pub records: u64,
    /// The number of records that the kernel lost.
    pub lost: u64,
    pub syscalls: u64,
    /// The number of events that were dropped on purpose, by reason. Only the reasons that this
    /// release knows are listed, whichever the log names.
    pub suppressed: Vec<(&'static str, u64)>,
    /// The delay between the latest time that queries can see and the present, if it is known.
    pub lag_ns: Option<u64>,
}

impl Progress {
    pub(crate) fn from_summary(summary: &Summary) -> Self {
        let Summary { records, lost, totals, .. } = summary;
        let reasons = (0..).map_while(SuppressionReason::from_number);
        let count = |name| (name, totals.suppressed.get(name).copied().unwrap_or(0));
        let suppressed = reasons.map(SuppressionReason::name).map(count).collect();
        Self { records: *records, lost: *lost, syscalls: totals.syscalls, suppressed, lag_ns: None }
    }

    /// Returns how much the counters in `summary` have grown since `reported`, and advances
    /// `reported` to them.
    pub(crate) fn since(reported: &mut Self, summary: &Summary, lag_ns: Option<u64>) -> Self {
        let old = std::mem::replace(reported, Self::from_summary(summary));
        let new = &*reported;
        let old_counts = old.suppressed.iter().map(|(_, count)| *count).chain(std::iter::repeat(0));
        let suppressed = new.suppressed.iter().zip(old_counts);
        Self {
            records: new.records.saturating_sub(old.records),
            lost: new.lost.saturating_sub(old.lost),
            syscalls: new.syscalls.saturating_sub(old.syscalls),
            suppressed: suppressed
                .map(|(&(name, count), old_count)| (name, count.saturating_sub(old_count)))
                .collect(),
            lag_ns,
        }
    }
}
