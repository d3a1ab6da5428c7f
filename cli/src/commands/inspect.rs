//! The commands that read a log without a store.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::{Error, Header, LogReader, Summary, TamperWindow};
use serde::Serialize;

use crate::args::Format;
use crate::output::{self, Output};
use crate::{progress, show};

#[derive(Serialize)]
pub struct Stats {
    pub host: String,
    pub reduced: bool,
    pub duration_ns: u64,
    pub syscalls: u64,
    pub records: u64,
    pub suppressed: BTreeMap<String, u64>,
    pub lost: u64,
    /// Their records.
    pub anomalies: u64,
    pub bytes: u64,
    /// Of the records alone, before compression.
    pub record_bytes: u64,
    pub frames: u64,
    pub agent_cpu_ns: u64,
    /// The log is undamaged, and has its end record.
    pub whole: bool,
    /// If it is sealed. Only `verify` checks that.
    pub fingerprint: Option<String>,
    /// How long events waited in the kernel: all, and the critical ones.
    pub window: Option<Waiting>,
    pub critical_window: Option<Waiting>,
}

#[derive(Serialize)]
pub struct Waiting {
    pub events: u64,
    pub mean_records: f64,
    pub mean_us: u64,
    pub longest_us: u64,
}

impl Waiting {
    fn of(TamperWindow { events, waiting, waited_us, longest_us }: TamperWindow) -> Option<Self> {
        Some(Self {
            events,
            mean_us: waited_us.checked_div(events)?,
            mean_records: waiting as f64 / events as f64,
            longest_us,
        })
    }
}

pub const ON_LOSS: &str =
    "answers show each gap with its cause; for a full ring, try a larger --ring-size";

pub fn warn_of_faults(file: &Path, faults: &[impl std::fmt::Display], lost: u64) {
    for damage in faults {
        output::warn(format_args!(
            "{file:?}: {damage}; what is whole was read, and a good copy can be imported later"
        ));
    }
    if lost > 0 {
        output::warn(format_args!(
            "{file:?}: {lost} events were lost while recording, and {ON_LOSS}"
        ));
    }
}

fn summarize(input: &mut dyn Read) -> Result<(Header, Summary)> {
    let reader = LogReader::new(input)?;
    Ok((reader.header().clone(), reader.finish()?))
}

pub fn stats(format: Format, file: &Path) -> Result<()> {
    let (header, summary) =
        summarize(&mut progress::reading(file)?).with_context(|| format!("{file:?}"))?;
    warn_of_faults(file, &summary.damage, summary.lost);
    let stats = Stats {
        fingerprint: header.fingerprint(),
        window: Waiting::of(summary.totals.tamper_windows[0]),
        critical_window: Waiting::of(summary.totals.tamper_windows[1]),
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
    };
    Ok(output::print(format, &stats, stats_lines)?)
}

fn stats_lines(stats: &Stats) -> Vec<String> {
    let mut rows = vec![
        ("host".to_owned(), stats.host.clone()),
        ("duration".to_owned(), format!("{:.3} s", stats.duration_ns as f64 / 1e9)),
        ("syscalls".to_owned(), stats.syscalls.to_string()),
        ("records".to_owned(), stats.records.to_string()),
    ];
    rows.extend(
        stats
            .suppressed
            .iter()
            .map(|(why, count)| (format!("suppressed: {why}"), count.to_string())),
    );
    rows.extend([
        ("lost".to_owned(), stats.lost.to_string()),
        ("anomalies".to_owned(), stats.anomalies.to_string()),
        ("bytes".to_owned(), stats.bytes.to_string()),
        ("recorder CPU".to_owned(), format!("{:.1} ms", stats.agent_cpu_ns as f64 / 1e6)),
    ]);
    for (name, window) in
        [("tamper window", &stats.window), ("  of critical events", &stats.critical_window)]
    {
        rows.extend(window.iter().map(|Waiting { mean_records, mean_us, longest_us, .. }| {
            (
                name.to_owned(),
                format!(
                    "{mean_records:.1} records and {mean_us} us on average, {longest_us} us at most"
                ),
            )
        }));
    }
    rows.extend(
        stats.fingerprint.clone().map(|fingerprint| ("sealed session".to_owned(), fingerprint)),
    );
    let width = rows.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    rows.iter().map(|(name, value)| format!("{name:width$}  {value}")).collect()
}

/// In the order of the file, which is not that of time. As JSON, one object on each line.
pub fn dump(format: Format, file: &Path) -> Result<()> {
    let mut reader =
        LogReader::new(progress::open(file)?.0).with_context(|| format!("{file:?}"))?;
    let (header, mut events, mut output) = (reader.header().clone(), Vec::new(), Output::new());
    while reader.next_frame(&mut events).with_context(|| format!("{file:?}"))? {
        for record in events.iter().map(|event| show::Record::new(&header, event)) {
            match format {
                Format::Text => output.line(&record)?,
                _ => output.json(&record)?,
            }
        }
    }
    output.finish()?;
    let summary = reader.finish()?;
    warn_of_faults(file, &summary.damage, summary.lost);
    Ok(())
}

/// In the order of time. The records are plain ASCII, and so safe for a terminal.
pub fn dump_as_audit(file: &Path) -> Result<()> {
    let summary = backtrail_sensors::dump_as_audit(progress::open(file)?.0, io::stdout().lock())
        .map_err(|error| match error {
            // Unwrapped, so that a broken pipe is known for one.
            Error::Io(error) => anyhow::Error::from(error),
            error => error.into(),
        })
        .with_context(|| format!("{file:?}"))?;
    warn_of_faults(file, &summary.damage, summary.lost);
    Ok(())
}
