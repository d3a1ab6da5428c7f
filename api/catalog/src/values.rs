//! Generates, converts and checks the values that go into the catalog's columns.
//!
//! Times are stored as nanoseconds since 1970, documents as JSON text, and enums by their JSON names.

use std::sync::atomic::{AtomicU64, Ordering};

use backtrail_graph::Time;
use backtrail_graph::text::hex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

/// Returns the current time, but never the same value twice in one process. A list can therefore be
/// continued from the time of its last item.
pub fn unique_now() -> Time {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_max(Time::now().0, Ordering::Relaxed);
    Time(NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn from_nanos(stored: i64) -> Time {
    Time::clamped(stored.into())
}

pub(crate) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the kernel gives random bytes");
    hex(&bytes)
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("a document is plain data")
}

pub(crate) fn from_json<T: DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(Error::InvalidDocument)
}

pub(crate) fn to_enum_name(value: impl Serialize) -> String {
    to_json(&value).replace('"', "")
}

pub(crate) fn from_enum_name<T: DeserializeOwned>(name: String) -> Result<T> {
    serde_json::from_value(name.into()).map_err(Error::InvalidDocument)
}

/// Refuses a user's text if it is blank or too long. `field` is the name that the error gives it.
pub(crate) fn check_length(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    if text.trim().is_empty() || text.len() > max_bytes {
        return Err(Error::Invalid(format!("`{field}` must have 1 to {max_bytes} bytes")));
    }
    Ok(())
}
