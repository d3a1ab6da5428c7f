//! Sets Backtrail's log beside auditd's, after table 1 of KCAL (Ma et al., USENIX ATC 2018).

use std::collections::BTreeMap;

use serde::Serialize;

use crate::sample::Sample;

#[derive(Serialize)]
pub struct Reduction {
    pub auditd: Option<LogSize>,
    pub backtrail: LogSize,
    /// auditd's events over Backtrail's records, each per request if there are requests.
    pub events_per_record: Option<f64>,
    /// auditd's bytes over Backtrail's, likewise.
    pub bytes_ratio: Option<f64>,
    /// As the log is stored, and of the records alone before compression.
    pub bytes_per_record: [f64; 2],
    /// By reason, of all suppressed events plus records.
    pub suppressed_percent: BTreeMap<String, f64>,
    /// The records' share of the same whole.
    pub kept_percent: f64,
}

/// Totals of one run.
#[derive(Serialize)]
pub struct LogSize {
    /// For auditd, events.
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

pub fn compare(auditd: Option<&Sample>, backtrail: &Sample) -> Option<Reduction> {
    let ours = backtrail.recording.as_ref()?;
    let theirs = auditd.and_then(|sample| Some((sample, sample.recording.as_ref()?)));
    let events = ours.records + ours.suppressed.values().sum::<u64>();
    let percent = |count: u64| 100.0 * count as f64 / events.max(1) as f64;
    Some(Reduction {
        auditd: auditd.and_then(LogSize::of),
        backtrail: LogSize::of(backtrail)?,
        events_per_record: theirs
            .and_then(|(auditd, log)| auditd.ratio(log.records, backtrail, ours.records)),
        bytes_ratio: theirs
            .and_then(|(auditd, log)| auditd.ratio(log.bytes, backtrail, ours.bytes)),
        bytes_per_record: [ours.bytes, ours.record_bytes].map(|it| it as f64 / ours.records as f64),
        suppressed_percent: ours
            .suppressed
            .iter()
            .map(|(reason, &count)| (reason.clone(), percent(count)))
            .collect(),
        kept_percent: percent(ours.records),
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
