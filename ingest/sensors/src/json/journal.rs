//! Audit records inside the entries of `journalctl -o json`, or those of a shipper such as Filebeat.

use serde_json::Value;

use super::{Attempt, Parsed, either, list, number, text};

pub(super) fn parse(entry: &Value) -> Attempt {
    let message = entry.get("MESSAGE").or(entry.get("message"))?;
    // The journal gives text that has control characters as an array of bytes.
    let mut line = Vec::from_iter(
        text(message).iter().copied().chain(list(message).iter().filter_map(number)),
    );
    let time = either([&entry["_SOURCE_REALTIME_TIMESTAMP"], &entry["__REALTIME_TIMESTAMP"]]);
    let stamp = (
        number::<u32>(&entry["_AUDIT_TYPE"]),
        number::<u64>(time),
        number::<u32>(&entry["_AUDIT_ID"]),
    );
    // Of what the kernel sent it, the journal keeps the stamp apart.
    if let (Some(kind), Some(us), Some(serial)) = stamp {
        let head =
            format!("type={kind} audit({}.{:03}:{serial}): ", us / 1_000_000, us / 1000 % 1000);
        line.splice(..0, head.into_bytes());
    }
    let host = text(either([&entry["_HOSTNAME"], &entry["host"]["name"]])).into_owned();
    Some(Ok(Parsed::Record { host, line }))
}
