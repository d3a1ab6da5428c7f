//! Parsers for the values that the flags of several commands take.

use std::time::Duration;

use backtrail_graph::text::parse_bytes;
use backtrail_graph::{Result, Time, parse_duration};

/// Parses an absolute time, or one that is relative to now, such as `2h ago`.
pub fn parse_time(text: &str) -> Result<Time> {
    Time::parse(text, Time::now())
}

pub fn parse_duration_or_zero(text: &str) -> Result<Duration> {
    if matches!(text, "0" | "0s") { Ok(Duration::ZERO) } else { parse_duration(text) }
}

/// Checks a duration, and keeps it as text for a query's parameters.
pub fn check_duration(text: &str) -> Result<String> {
    parse_duration(text).map(|_| text.to_owned())
}

/// Checks a size, and keeps it as text for a query's parameters.
pub fn check_size(text: &str) -> Result<String> {
    parse_bytes(text).map(|_| text.to_owned())
}
