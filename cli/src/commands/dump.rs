//! `backtrail dump`, which prints every record of a log. It needs no store.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use backtrail_event::{Error, LogReader, Summary};

use crate::args::Format;
use crate::input;
use crate::output::Output;
use crate::render::record::Record;

pub fn run(format: Format, path: &Path) -> Result<()> {
    let summary = match format {
        Format::Audit => dump_as_audit(path)?,
        _ => dump_records(format, path)?,
    };
    input::warn_of_faults(path, &summary.damage, summary.lost);
    Ok(())
}

/// Prints one line of text or JSON for each record, in the order of the file and not of time.
fn dump_records(format: Format, path: &Path) -> Result<Summary> {
    let context = || format!("{path:?}");
    let mut reader = LogReader::new(input::open(path)?.reader).with_context(context)?;
    let header = reader.header().clone();
    let mut events = Vec::new();
    let mut output = Output::new();
    while reader.next_frame(&mut events).with_context(context)? {
        for event in &events {
            let record = Record::new(&header, event);
            match format {
                Format::Text => output.line(&record)?,
                _ => output.json(&record)?,
            }
        }
    }
    output.finish()?;
    Ok(reader.finish()?)
}

/// Prints audit records in the order of time. They are plain ASCII, and so safe for a terminal.
fn dump_as_audit(path: &Path) -> Result<Summary> {
    backtrail_sensors::dump_as_audit(input::open(path)?.reader, io::stdout().lock())
        .map_err(|error| match error {
            // An I/O error is unwrapped, so that `main` can recognise a broken pipe.
            Error::Io(error) => anyhow::Error::from(error),
            error => error.into(),
        })
        .with_context(|| format!("{path:?}"))
}
