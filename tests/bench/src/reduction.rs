//! Compares the size of Backtrail's log with that of auditd's, after table 1 of KCAL (Ma et al.,
//! USENIX ATC 2018).

use std::collections::BTreeMap;

use serde::Serialize;

use crate::sample::Sample;

#[derive(Serialize)]
pub struct Reduction {
    pub auditd: Option<LogSize>,
    pub backtrail: LogSize,
    /// The ratio of auditd's events to Backtrail's records, each per request if there are requests.
    pub events_per_record: Option<f64>,
    /// The ratio of auditd's bytes to Backtrail's, each per request if there are requests.
    pub bytes_ratio: Option<f64>,
    /// The bytes per record of the log as it is stored, and of the records alone before
    /// compression.
    pub bytes_per_record: [f64; 2],
    /// The share of each reason for suppression, in percent of all suppressed events plus records.
    pub suppressed_percent: BTreeMap<String, f64>,
    /// The share of the records, in percent of all suppressed events plus records.
    pub kept_percent: f64,
}

/// The size of one run's log.
#[derive(Serialize)]
pub struct LogSize {
    /// The number of records or, for auditd, of events.
    pub records: u64,
    pub bytes: u64,
    /// How many requests the log covers, if the workload runs for a fixed time.
    pub requests: Option<u64>,
}

impl LogSize {
    fn of(sample: &Sample) -> Option<Self> {
        let log = sample.recording.as_ref()?;
        Some(Self { records: log.records, bytes: log.bytes, requests: sample.requests() })
    }
}

/// Compares one run under each recorder. Returns `None` if the Backtrail sample has no log.
pub fn compare(auditd: Option<&Sample>, backtrail: &Sample) -> Option<Reduction> {
    let backtrail_log = backtrail.recording.as_ref()?;
    let auditd_run = auditd.and_then(|sample| Some((sample, sample.recording.as_ref()?)));
    let events = backtrail_log.records + backtrail_log.suppressed.values().sum::<u64>();
    let percent = |count: u64| 100.0 * count as f64 / events.max(1) as f64;
    Some(Reduction {
        auditd: auditd.and_then(LogSize::of),
        backtrail: LogSize::of(backtrail)?,
        events_per_record: auditd_run
            .and_then(|(auditd, log)| auditd.ratio(log.records, backtrail, backtrail_log.records)),
        bytes_ratio: auditd_run
            .and_then(|(auditd, log)| auditd.ratio(log.bytes, backtrail, backtrail_log.bytes)),
        bytes_per_record: [backtrail_log.bytes, backtrail_log.record_bytes]
            .map(|bytes| bytes as f64 / backtrail_log.records as f64),
        suppressed_percent: backtrail_log
            .suppressed
            .iter()
            .map(|(reason, &count)| (reason.clone(), percent(count)))
            .collect(),
        kept_percent: percent(backtrail_log.records),
    })
}

#[cfg(test)]
mod tests {
    use crate::sample::Mode;
    use crate::summary::summarize;
    use crate::summary::tests::{example, server_example};

    #[test]
    fn fixed_work_compares_totals() {
        let reduction = summarize(&example()).reduction.unwrap();
        assert_eq!(reduction.events_per_record, Some(40.0));
        assert_eq!(reduction.bytes_ratio, Some(800.0));
    }

    #[test]
    fn fixed_time_compares_per_request() {
        let reduction = summarize(&server_example()).reduction.unwrap();
        assert_eq!(reduction.events_per_record, Some(160.0));
        assert_eq!(reduction.bytes_ratio, Some(3200.0));
    }

    #[test]
    fn reasons_and_records_share_one_whole_even_without_auditd() {
        let mut samples = example();
        samples.by_mode.remove(&Mode::Auditd);
        let reduction = summarize(&samples).reduction.unwrap();
        assert_eq!(reduction.events_per_record, None);
        assert_eq!(reduction.suppressed_percent["repeat"], 90.0);
        assert_eq!(reduction.kept_percent, 10.0);
    }
}
