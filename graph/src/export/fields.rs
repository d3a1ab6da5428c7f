//! Values in their serde form, so that a new field is exported by itself, with all text made inert.

use std::io;

use serde::Serialize;
use serde_json::{Map, Value};

use crate::text::escape_for_terminal;

pub type Fields = Map<String, Value>;

/// Leaves nothing that a terminal obeys or that XML forbids. `text::unescape` undoes it.
pub fn inert(text: &str) -> String {
    escape_for_terminal(text)
        .replace('\u{fffe}', r"\xef\xbf\xbe")
        .replace('\u{ffff}', r"\xef\xbf\xbf")
}

pub fn value(source: &impl Serialize) -> io::Result<Value> {
    let mut value = serde_json::to_value(source)?;
    make_inert(&mut value);
    Ok(value)
}

/// The fields of a struct, less those that are null.
pub fn of(source: &impl Serialize) -> io::Result<Fields> {
    let Value::Object(mut fields) = value(source)? else {
        return Err(io::Error::other("only a struct has fields to export"));
    };
    fields.retain(|_, value| !value.is_null());
    Ok(fields)
}

/// A string as it is, and anything else as JSON.
pub fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        other => other.to_string(),
    }
}

/// Removes a field and returns its text, which is empty if there is no such field.
pub fn take(fields: &mut Fields, name: &str) -> String {
    fields.remove(name).map(text).unwrap_or_default()
}

fn make_inert(value: &mut Value) {
    match value {
        Value::String(text) => *text = inert(text),
        Value::Array(items) => items.iter_mut().for_each(make_inert),
        Value::Object(fields) => fields.values_mut().for_each(make_inert),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}
