//! Converts nodes, edges and caveats to named fields by way of serde, with all text sanitised.
//!
//! The formats write whatever fields they get, so a new field of an answer is exported with no change here.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::text::escape_for_terminal;

pub type Fields = Map<String, Value>;

/// Escapes every character that controls a terminal or that XML forbids. [`crate::text::unescape`]
/// reverses it.
pub fn sanitize(text: &str) -> String {
    escape_for_terminal(text)
        .replace('\u{fffe}', r"\xef\xbf\xbe")
        .replace('\u{ffff}', r"\xef\xbf\xbf")
}

/// Serialises `source` to a JSON value in which all strings are sanitised.
pub fn to_value(source: &impl Serialize) -> io::Result<Value> {
    let mut value = serde_json::to_value(source)?;
    sanitize_strings(&mut value);
    Ok(value)
}

/// Returns the sanitised fields of a struct, without those that are null.
pub fn to_fields(source: &impl Serialize) -> io::Result<Fields> {
    let Value::Object(mut fields) = to_value(source)? else {
        return Err(io::Error::other("only a struct has fields to export"));
    };
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

/// Returns a string value as it is, and any other value as JSON.
pub fn to_text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Removes a field and returns its text, which is empty if there is no such field.
pub fn take_text(fields: &mut Fields, name: &str) -> String {
    fields.remove(name).map(to_text).unwrap_or_default()
}

fn sanitize_strings(value: &mut Value) {
    match value {
        Value::String(text) => *text = sanitize(text),
        Value::Array(items) => items.iter_mut().for_each(sanitize_strings),
        Value::Object(fields) => fields.values_mut().for_each(sanitize_strings),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
