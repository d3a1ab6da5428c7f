//! The formats that have one JSON object for each event.

mod auditbeat;
mod journal;
mod laurel;
mod tetragon;
mod tracee;

use std::borrow::Cow;

use serde_json::Value;

use crate::{Actor, Arguments, Call, Format, PathItem, SensorEvent, Syscall, audit};

const UNKNOWN: &str = "JSON of no known sensor";
const INCOMPLETE: &str = "an event without its process or its time";

/// What one object holds. An empty host is not known.
pub(crate) enum Parsed {
    /// One event. Its last report is of the event itself, and any before it describe parents.
    Reports { format: Format, host: Vec<u8>, reports: Vec<SensorEvent> },
    /// A line of an audit log.
    Record { host: Vec<u8>, line: Vec<u8> },
}

/// The object, or those that Elasticsearch has wrapped in it.
pub(crate) fn documents(object: &Value) -> impl Iterator<Item = &Value> {
    let hits =
        object["hits"]["hits"].as_array().map_or(std::slice::from_ref(object), Vec::as_slice);
    hits.iter().map(|hit| hit.get("_source").unwrap_or(hit))
}

/// The error is the reason for which the object is skipped.
pub(crate) fn parse(object: &Value) -> Result<Parsed, &'static str> {
    let adapters =
        [tetragon::parse, tracee::parse, auditbeat::parse, laurel::parse, journal::parse];
    adapters.iter().find_map(|parse| parse(object)).unwrap_or(Err(UNKNOWN))
}

/// `None` if the object is of another format.
type Attempt = Option<Result<Parsed, &'static str>>;

/// A string, or the digits of a number. Anything else is empty.
fn text(value: &Value) -> Cow<'_, [u8]> {
    match value {
        Value::String(text) => text.as_bytes().into(),
        Value::Number(number) => number.to_string().into_bytes().into(),
        _ => Cow::default(),
    }
}

fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Protocol buffers write large numbers as strings, and some wrap them in an object.
fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let number = match value.get("value").unwrap_or(value) {
        Value::Number(number) => number.as_i128()?,
        other => other.as_str()?.parse().ok()?,
    };
    number.try_into().ok()
}

/// The first that is there.
fn either<const N: usize>(values: [&Value; N]) -> &Value {
    values.into_iter().find(|value| !value.is_null() && *value != "").unwrap_or(&Value::Null)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn time_ns(value: &Value) -> Option<u64> {
    value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

/// As the fields of an audit record.
fn literal<'a>(
    fields: &'a [(&'a str, impl AsRef<[u8]>)],
) -> impl Iterator<Item = audit::Field<'a>> {
    fields.iter().map(|(name, text)| (name.as_bytes(), audit::Value::Literal(text.as_ref())))
}

fn arguments<T: AsRef<[u8]>>(each: impl IntoIterator<Item = T>) -> Arguments {
    let bytes = each.into_iter().flat_map(|argument| [argument.as_ref(), b"\0"].concat()).collect();
    Arguments { bytes, is_truncated: false }
}

fn item(name: &str) -> PathItem {
    PathItem { name: name.into(), ..PathItem::default() }
}

fn report_of(actor: Actor, time_ns: u64) -> SensorEvent {
    SensorEvent { time_ns, actor: Some(actor.into()), ..SensorEvent::default() }
}

fn call(syscall: Syscall, args: [u64; 4], result: i64) -> Option<Call> {
    Some(Call { syscall, args, result: Some(result) })
}

/// A mapping stands for what an open of this mode does. The flags are those of `mmap`.
fn mapping_mode(protection: u64, flags: u64) -> u64 {
    if protection & 2 != 0 && flags & 1 != 0 { 2 } else { 0 }
}
