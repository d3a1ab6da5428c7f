//! From a request's body or a file to the alerts in it.

use backtrail_graph::text::hex;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::fields::Fields;
use crate::{Alert, formats};

pub const MAX_BODY_BYTES: usize = 8 << 20;
pub const MAX_ALERTS: usize = 1000;
/// Each takes up to 700 bytes once it is parsed, however short it was.
const MAX_CONTAINERS: usize = 200_000;

#[derive(Debug, thiserror::Error)]
#[error("{}{reason}", field.as_ref().map(|field| format!("the field `{field}` ")).unwrap_or_default())]
pub struct MalformedAlert {
    pub field: Option<String>,
    pub reason: String,
}

pub struct ReceivedAlert {
    /// The same each time that it is sent.
    pub id: String,
    pub alert: Alert,
}

#[derive(Default)]
pub struct AlertBatch {
    pub alerts: Vec<ReceivedAlert>,
    pub rejected: Vec<MalformedAlert>,
    /// Events that are no alerts, such as Suricata's flows.
    pub skipped: usize,
    /// It came in a form that can hold several.
    pub is_list: bool,
}

impl MalformedAlert {
    pub(crate) fn whole(why: impl Into<String>) -> Self {
        Self { field: None, reason: why.into() }
    }
}

impl ReceivedAlert {
    pub fn new(alert: Alert, identity: &Value) -> Self {
        let mut identity = identity.clone();
        identity.sort_all_objects();
        let digest = Sha256::digest(format!("{}\0{identity}", alert.format));
        Self { id: hex(&digest[..12]), alert }
    }
}

/// UTF-8, or UTF-16 with a byte order mark.
fn decode(bytes: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(rest.as_chunks().0.iter().copied().map(unit)))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into_owned(),
    }
}

/// JSON values one after another. Where each has a line, a bad line spoils no other.
fn values(text: &str) -> Vec<Result<Value, MalformedAlert>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    let error = match stream.collect::<Result<Vec<Value>, _>>() {
        Ok(all) => return all.into_iter().map(Ok).collect(),
        Err(error) => error,
    };
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let is_alert = |line: &str| line.starts_with('{') && line.parse::<Value>().is_ok();
    if !lines.clone().any(|(line, _)| is_alert(line)) {
        return vec![Err(MalformedAlert::whole(format!("this is not JSON: {error}")))];
    }
    let (mut all, mut bad) = (Vec::new(), 0);
    for (line, number) in lines {
        let value = line.parse::<Value>();
        bad += usize::from(value.is_err());
        all.push(value.map_err(|_| MalformedAlert::whole(format!("line {number} is not JSON"))));
        // That many have the batch refused.
        if bad > MAX_ALERTS {
            break;
        }
    }
    all
}

/// Takes one alert, a list, or one to a line. It fails only if none of them can be used.
pub fn read(bytes: &[u8]) -> Result<AlertBatch, MalformedAlert> {
    if bytes.len() > MAX_BODY_BYTES {
        return Err(MalformedAlert::whole(format!(
            "send at most {} MiB at a time",
            MAX_BODY_BYTES >> 20
        )));
    }
    if bytes.iter().filter(|byte| matches!(**byte, b'{' | b'[')).count() > MAX_CONTAINERS {
        let why = format!("send at most {MAX_CONTAINERS} objects and lists at a time");
        return Err(MalformedAlert::whole(why));
    }
    let values = values(&decode(bytes));
    let is_list = values.len() > 1 || values.iter().flatten().any(Value::is_array);
    let items = values.into_iter().flat_map(|value| match value {
        Ok(Value::Array(items)) => items.into_iter().map(Ok).collect(),
        other => vec![other],
    });
    let mut batch = AlertBatch { is_list, ..AlertBatch::default() };
    for (place, item) in items.enumerate() {
        let prefix = if is_list { format!("[{place}].") } else { String::new() };
        if let Err(error) =
            item.and_then(|item| formats::read(&Fields::new(&item, prefix), &mut batch))
        {
            batch.rejected.push(error);
        }
        if batch.alerts.len() + batch.rejected.len() > MAX_ALERTS {
            return Err(MalformedAlert::whole(format!(
                "send at most {MAX_ALERTS} alerts at a time"
            )));
        }
    }
    match batch.alerts.is_empty() {
        true if !batch.rejected.is_empty() => Err(batch.rejected.swap_remove(0)),
        true if !batch.is_list => Err(MalformedAlert::whole("there is no alert in this")),
        _ => Ok(batch),
    }
}
