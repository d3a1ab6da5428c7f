//! The adapter for audit records inside the entries of `journalctl -o json`, or inside those of a
//! log shipper such as Filebeat. It extracts the line, and leaves the parsing to the text parser.

use serde_json::Value;

use super::adapter::{AdapterResult, ParsedObject};
use super::value::{first_present, list, number, text};

pub(super) fn parse(entry: &Value) -> AdapterResult {
    let message = entry.get("MESSAGE").or(entry.get("message"))?;
    let mut line = record_header(entry).unwrap_or_default().into_bytes();
    line.extend_from_slice(&text(message));
    // journald gives text that contains control characters as an array of bytes.
    line.extend(list(message).iter().filter_map(number::<u8>));
    let host = text(first_present([&entry["_HOSTNAME"], &entry["host"]["name"]])).into_owned();
    Some(Ok(ParsedObject::AuditLine { host, line }))
}

/// Rebuilds the type and the stamp, which journald moves out of a record that the kernel sends it.
fn record_header(entry: &Value) -> Option<String> {
    let record_type: u32 = number(&entry["_AUDIT_TYPE"])?;
    let serial: u32 = number(&entry["_AUDIT_ID"])?;
    let time =
        first_present([&entry["_SOURCE_REALTIME_TIMESTAMP"], &entry["__REALTIME_TIMESTAMP"]]);
    let ms = number::<u64>(time)? / 1000;
    Some(format!("type={record_type} audit({}.{:03}:{serial}): ", ms / 1000, ms % 1000))
}
