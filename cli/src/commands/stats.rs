//! `backtrail stats`, which counts what a log contains. It needs no store.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::{Header, LogReader, Summary, TamperWindow};
use serde::Serialize;

use crate::args::Format;
use crate::{input, output};

/// The command's result. The names of the fields are those of its JSON.
#[derive(Serialize)]
struct Stats {
    host: String,
    /// Whether the kernel dropped repeated events.
    reduced: bool,
    duration_ns: u64,
    syscalls: u64,
    records: u64,
    /// The number of events that reduction dropped, by reason.
    suppressed: BTreeMap<String, u64>,
    /// The number of events that should have been recorded, and were not.
    lost: u64,
    /// The number of records that report an anomaly.
    anomalies: u64,
    /// The size of the log.
    bytes: u64,
    /// The size of the records alone, before compression.
    record_bytes: u64,
    frames: u64,
    agent_cpu_ns: u64,
    /// Whether the log is undamaged, and has its end record.
    whole: bool,
    /// The session's fingerprint, if the log is sealed. Only `verify` checks the seal.
    fingerprint: Option<String>,
    /// The tamper window of all events.
    window: Option<WindowStats>,
    /// The tamper window of the critical events.
    critical_window: Option<WindowStats>,
}

/// How long events waited in the kernel, where root could still have kept them from the log.
#[derive(Serialize)]
struct WindowStats {
    events: u64,
    /// The mean number of records that were waiting when an event was written.
    mean_records: f64,
    mean_us: u64,
    longest_us: u64,
}

impl WindowStats {
    /// Returns `None` if the window has no events.
    fn new(window: TamperWindow) -> Option<Self> {
        let TamperWindow { events, waiting, waited_us, longest_us } = window;
        Some(Self {
            events,
            mean_us: waited_us.checked_div(events)?,
            mean_records: waiting as f64 / events as f64,
            longest_us,
        })
    }

    fn describe(&self) -> String {
        let Self { mean_records, mean_us, longest_us, .. } = self;
        format!("{mean_records:.1} records and {mean_us} us on average, {longest_us} us at most")
    }
}

impl Stats {
    fn new(header: Header, summary: Summary) -> Self {
        let [window, critical_window] = summary.totals.tamper_windows.map(WindowStats::new);
        Self {
            fingerprint: header.fingerprint(),
            host: header.host,
            reduced: header.window_ns > 0,
            duration_ns: summary.end.0 - summary.start.0,
            syscalls: summary.totals.syscalls,
            records: summary.records,
            lost: summary.lost,
            anomalies: summary.anomalies,
            bytes: summary.bytes,
            record_bytes: summary.record_bytes,
            frames: summary.frames,
            agent_cpu_ns: summary.totals.agent_cpu_ns,
            whole: summary.is_whole(),
            suppressed: summary.totals.suppressed,
            window,
            critical_window,
        }
    }

    /// Returns one line for each figure, with the values in a column.
    fn lines(&self) -> Vec<String> {
        let mut rows = Vec::new();
        let mut add = |name: &str, value: String| rows.push((name.to_owned(), value));
        add("host", self.host.clone());
        add("duration", format!("{:.3} s", self.duration_ns as f64 / 1e9));
        add("syscalls", self.syscalls.to_string());
        add("records", self.records.to_string());
        for (reason, count) in &self.suppressed {
            add(&format!("suppressed: {reason}"), count.to_string());
        }
        add("lost", self.lost.to_string());
        add("anomalies", self.anomalies.to_string());
        add("bytes", self.bytes.to_string());
        add("recorder CPU", format!("{:.1} ms", self.agent_cpu_ns as f64 / 1e6));
        if let Some(window) = &self.window {
            add("tamper window", window.describe());
        }
        if let Some(window) = &self.critical_window {
            add("  of critical events", window.describe());
        }
        if let Some(fingerprint) = &self.fingerprint {
            add("sealed session", fingerprint.clone());
        }
        let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
        rows.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect()
    }
}

pub fn run(format: Format, path: &Path) -> Result<()> {
    let context = || format!("{path:?}");
    let reader = LogReader::new(input::open_with_progress(path)?).with_context(context)?;
    let header = reader.header().clone();
    let summary = reader.finish().with_context(context)?;
    input::warn_of_faults(path, &summary.damage, summary.lost);
    Ok(output::print(format, &Stats::new(header, summary), Stats::lines)?)
}
