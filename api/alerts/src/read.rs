//! Splits a request's body or a file into JSON values, and reads each as an alert.

use serde_json::Value;

use crate::fields::Fields;
use crate::{AlertBatch, MAX_ALERTS, MalformedAlert, formats};

pub const MAX_BODY_BYTES: usize = 8 << 20;
/// The most JSON objects and arrays in one body. Each takes up to 700 bytes once it is parsed,
/// however short its text was.
const MAX_JSON_CONTAINERS: usize = 200_000;

/// Decodes UTF-8, or UTF-16 with a byte order mark.
fn decode_text(bytes: &[u8]) -> String {
    let decode_utf16 = |text: &[u8], to_unit: fn([u8; 2]) -> u16| {
        let (pairs, _) = text.as_chunks();
        let units: Vec<_> = pairs.iter().copied().map(to_unit).collect();
        String::from_utf16_lossy(&units)
    };
    match bytes {
        [0xff, 0xfe, text @ ..] => decode_utf16(text, u16::from_le_bytes),
        [0xfe, 0xff, text @ ..] => decode_utf16(text, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8_lossy(text).into_owned(),
    }
}

/// Parses JSON values that follow one another. If each value has a line of its own, a bad line
/// spoils no other.
fn parse_values(text: &str) -> Vec<Result<Value, MalformedAlert>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    let error = match stream.collect::<Result<Vec<Value>, _>>() {
        Ok(values) => return values.into_iter().map(Ok).collect(),
        Err(error) => error,
    };
    let is_json_object = |line: &str| line.starts_with('{') && line.parse::<Value>().is_ok();
    if !text.lines().any(is_json_object) {
        return vec![Err(MalformedAlert::without_field(format!("this is not JSON: {error}")))];
    }
    let mut values = Vec::new();
    let mut bad_lines = 0;
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty()) {
        values.push(line.parse::<Value>().map_err(|_| {
            bad_lines += 1;
            MalformedAlert::without_field(format!("line {number} is not JSON"))
        }));
        // With this many errors, the whole batch will be refused.
        if bad_lines > MAX_ALERTS {
            break;
        }
    }
    values
}

/// Reads one alert, a JSON list of alerts, or one alert on each line.
///
/// A malformed alert is listed in the batch's `rejected`. Reading fails only if a limit is exceeded
/// or no alert can be used.
pub fn read(bytes: &[u8]) -> Result<AlertBatch, MalformedAlert> {
    let over_limit =
        |limit: String| MalformedAlert::without_field(format!("send at most {limit} at a time"));
    if bytes.len() > MAX_BODY_BYTES {
        return Err(over_limit(format!("{} MiB", MAX_BODY_BYTES >> 20)));
    }
    if bytes.iter().filter(|byte| matches!(**byte, b'{' | b'[')).count() > MAX_JSON_CONTAINERS {
        return Err(over_limit(format!("{MAX_JSON_CONTAINERS} objects and lists")));
    }
    let values = parse_values(&decode_text(bytes));
    let is_list = values.len() > 1 || values.iter().flatten().any(Value::is_array);
    let items = values.into_iter().flat_map(|value| match value {
        Ok(Value::Array(items)) => items.into_iter().map(Ok).collect(),
        other => vec![other],
    });
    let mut batch = AlertBatch { is_list, ..AlertBatch::default() };
    for (index, item) in items.enumerate() {
        let prefix = if is_list { format!("[{index}].") } else { String::new() };
        if let Err(error) =
            item.and_then(|item| formats::read_into(&Fields::new(&item, prefix), &mut batch))
        {
            batch.rejected.push(error);
        }
        if batch.alerts.len() + batch.rejected.len() > MAX_ALERTS {
            return Err(over_limit(format!("{MAX_ALERTS} alerts")));
        }
    }
    if batch.alerts.is_empty() && !batch.rejected.is_empty() {
        return Err(batch.rejected.swap_remove(0));
    }
    if batch.alerts.is_empty() && !batch.is_list {
        return Err(MalformedAlert::without_field("the input has no alert"));
    }
    Ok(batch)
}
