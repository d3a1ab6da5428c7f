//! The formats that have one JSON object for each event.

use crate::{Format, Report};

/// What one object holds.
pub(crate) enum Parsed {
    /// One event. Its last report is of the event itself, and any before it describe parents.
    Reports { format: Format, host: Option<String>, reports: Vec<Report> },
    /// A line of an audit log, from the journal.
    Record { host: Option<String>, line: Vec<u8> },
}

/// The error is the reason for which the object is skipped.
pub(crate) fn parse(_object: &[u8]) -> Result<Parsed, &'static str> {
    Err("JSON of no known sensor")
}
