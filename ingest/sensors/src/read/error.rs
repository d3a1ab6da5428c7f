//! The errors that end the reading of a log. A single bad line is not one: it is only skipped.
//!
//! Callers put the log's name before each message.

use std::io;

const KNOWN_FORMATS: &str = "the known formats are auditd (raw, enriched, from ausearch, syslog or \
    `journalctl -o json`), the JSON of LAUREL, Auditbeat, Tetragon and Tracee, and Backtrail's \
    .btl, each plain or compressed with gzip or zstd";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the log is empty; {KNOWN_FORMATS}")]
    Empty,
    #[error("the log has no event in a known format (line {line}: {reason}); {KNOWN_FORMATS}")]
    UnknownFormat { line: u64, reason: &'static str },
    #[error(
        "the 64 MiB before line {0} have no event, so the rest was not read; filter the log first"
    )]
    TooMuchUnreadable(u64),
    #[error("the log cannot be read past line {line}: {cause}")]
    Io { line: u64, cause: io::Error },
    #[error("line {line}: the time {time:?} {remedy}")]
    AmbiguousTime { line: u64, time: String, remedy: &'static str },
    #[error("--timezone {0:?} is not a time zone; give one such as Europe/Paris, UTC or +02:00")]
    UnknownTimeZone(String),
    #[error("--date-order {0:?} is not dmy, mdy or ymd")]
    UnknownDateOrder(String),
}

impl Error {
    /// Whether the input is truncated or corrupt. The events before the damage are still good.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() != io::ErrorKind::FileTooLarge)
    }

    /// Whether the input has no event at all in a known format.
    pub fn is_not_a_log(&self) -> bool {
        matches!(self, Self::Empty | Self::UnknownFormat { .. })
    }
}
