//! Lenient accessors for JSON values. A value that is missing, or has another type, gives an empty
//! result and no error, since the sensors' layouts vary between versions.

use std::borrow::Cow;

use serde_json::Value;

/// Returns the bytes of a string, or the digits of a number.
pub(super) fn text(value: &Value) -> Cow<'_, [u8]> {
    match value {
        Value::String(text) => text.as_bytes().into(),
        Value::Number(number) => number.to_string().into_bytes().into(),
        _ => Cow::default(),
    }
}

pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Returns an integer. Protocol buffers write large numbers as strings, and wrap some in an object
/// with the field `value`.
pub(super) fn number<T: TryFrom<i128>>(value: &Value) -> Option<T> {
    let number = match value.get("value").unwrap_or(value) {
        Value::Number(number) => number.as_i128()?,
        other => other.as_str()?.parse().ok()?,
    };
    number.try_into().ok()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Parses an RFC 3339 timestamp into nanoseconds since 1970.
pub(super) fn timestamp_ns(value: &Value) -> Option<u64> {
    value.as_str()?.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok()
}

/// Returns the first value that is neither null nor an empty string.
pub(super) fn first_present<const N: usize>(values: [&Value; N]) -> &Value {
    values.into_iter().find(|value| !value.is_null() && *value != "").unwrap_or(&Value::Null)
}
