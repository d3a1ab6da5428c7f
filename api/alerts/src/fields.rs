//! Looks up typed values in an alert's JSON, for the readers of all formats.
//!
//! Most methods take several field names and use the first that is present. Each error names its
//! field.

use std::borrow::Borrow;
use std::str::FromStr;

use backtrail_graph::Time;
use serde_json::Value;

use crate::{Endpoint, MalformedAlert};

/// Longer text is cut to this length.
const MAX_TEXT_BYTES: usize = 16 << 10;
/// The placeholders that tools write for a value that they lack.
const ABSENT: [&str; 6] = ["", "-", "<NA>", "(null)", "null", "?"];

pub(crate) type Parsed<T> = Result<T, MalformedAlert>;

/// One JSON object of an alert.
#[derive(Clone)]
pub(crate) struct Fields<'a> {
    pub value: &'a Value,
    /// The path of this object in the input, which errors put before a field's name.
    prefix: String,
    /// Whether users choose the fields' names. A value that does not parse is then taken to be some
    /// other field, and is skipped instead of being an error.
    is_free_form: bool,
}

/// Finds the field with the dotted path `name`. Each dot may be part of a key or may separate
/// nested objects. An array stands for its first item that has the field.
fn find<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| find(item, name)),
        Value::Object(fields) => fields.get(name).filter(|found| !found.is_null()).or_else(|| {
            let mut dots = name.match_indices('.');
            dots.find_map(|(dot, _)| find(fields.get(&name[..dot])?, &name[dot + 1..]))
        }),
        _ => None,
    }
}

/// Parses a number of seconds, milliseconds, microseconds or nanoseconds since 1970. The unit is the
/// first of those that gives a time before about the year 5000.
fn parse_epoch_time(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let decimals = match whole.len() {
        1..=11 => 9,
        12..=14 => 6,
        15..=17 => 3,
        18..=19 => 0,
        _ => return None,
    };
    // Padding or cutting the fraction to that many digits gives nanoseconds.
    format!("{whole}{fraction:0<decimals$.decimals$}").parse().ok().map(Time)
}

/// Joins the words of a command line with spaces. Returns `None` if that gives no text.
fn join_words(words: &[impl Borrow<str>]) -> Option<String> {
    let mut text = words.join(" ");
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    Some(text).filter(|text| !text.is_empty())
}

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value, prefix: String) -> Self {
        Self { value, prefix, is_free_form: false }
    }

    /// Returns a view of these fields in which a value that does not parse is skipped.
    pub fn free_form(&self) -> Self {
        Self { is_free_form: true, ..self.clone() }
    }

    /// Returns an error about a field. The `reason` continues a sentence, as in "is missing".
    pub fn error(&self, name: &str, reason: impl Into<String>) -> MalformedAlert {
        MalformedAlert { field: Some(format!("{}{name}", self.prefix)), reason: reason.into() }
    }

    pub fn has(&self, name: &str) -> bool {
        find(self.value, name).is_some()
    }

    /// Returns the nested object `name`, which has no fields if it is missing.
    pub fn object(&self, name: &str) -> Parsed<Self> {
        let value = find(self.value, name).unwrap_or(&Value::Null);
        if !value.is_object() && !value.is_null() {
            return Err(self.error(name, "must be an object"));
        }
        Ok(Self { value, prefix: format!("{}{name}.", self.prefix), ..*self })
    }

    /// Returns the items of the array `name`, which must be present.
    pub fn array(&self, name: &str) -> Parsed<Vec<Self>> {
        let items = find(self.value, name).and_then(Value::as_array);
        let items = items.ok_or_else(|| self.error(name, "must be a list"))?.iter().enumerate();
        Ok(items
            .map(|(index, item)| Self::new(item, format!("{}{name}[{index}].", self.prefix)))
            .collect())
    }

    /// Parses the text of the first of these fields that is present. `expected` describes a valid
    /// value, for the error.
    fn parse_first<T>(
        &self,
        names: &[&str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Parsed<Option<T>> {
        for name in names {
            let value = find(self.value, name).map(|value| match value {
                Value::Array(items) => items.first().unwrap_or(&Value::Null),
                single => single,
            });
            let parsed = match value {
                None | Some(Value::Null) => continue,
                Some(Value::String(text)) if ABSENT.contains(&text.trim()) => continue,
                Some(Value::String(text)) => {
                    parse(&text[..text.floor_char_boundary(MAX_TEXT_BYTES)])
                }
                Some(Value::Number(number)) => parse(&number.to_string()),
                Some(_) => None,
            };
            match parsed {
                None if self.is_free_form => {}
                None => return Err(self.error(name, format!("must be {expected}"))),
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// Joins the fields named `name` followed by 0, 1 and so on, with spaces. These are arguments,
    /// so `-` is not taken for a missing value.
    pub fn join_numbered(&self, name: &str) -> Option<String> {
        let words = (0..).map_while(|index| match find(self.value, &format!("{name}{index}"))? {
            Value::String(word) => Some(word.clone()),
            other => other.is_number().then(|| other.to_string()),
        });
        join_words(&words.collect::<Vec<_>>())
    }

    pub fn text(&self, names: &[&str]) -> Parsed<Option<String>> {
        self.parse_first(names, "text", |text| Some(text.to_owned()))
    }

    pub fn required_text(&self, names: &[&str]) -> Parsed<String> {
        self.text(names)?.ok_or_else(|| self.error(names[0], "is missing"))
    }

    /// Returns an absolute path. A relative path is ignored, because it identifies no file.
    pub fn path(&self, names: &[&str]) -> Parsed<Option<String>> {
        Ok(self.text(names)?.filter(|path| path.starts_with('/')))
    }

    /// Returns a command line, which may be given as text or as an array of words.
    pub fn command(&self, names: &[&str]) -> Parsed<Option<String>> {
        let words = names.iter().find_map(|name| find(self.value, name)).and_then(Value::as_array);
        let Some(words) = words else { return self.text(names) };
        Ok(join_words(&words.iter().filter_map(Value::as_str).collect::<Vec<_>>()))
    }

    pub fn number<T: FromStr>(&self, names: &[&str]) -> Parsed<Option<T>> {
        self.parse_first(names, "a whole number in range", |text| text.trim().parse().ok())
    }

    /// Returns a process id. Tools give 0 or -1 for none.
    pub fn pid(&self, names: &[&str]) -> Parsed<Option<u32>> {
        let parse = |text: &str| if text == "-1" { Some(0) } else { text.trim().parse().ok() };
        Ok(self.parse_first(names, "a process id", parse)?.filter(|&pid| pid != 0))
    }

    /// Returns a time. A time that does not parse is an error even among free-form fields.
    pub fn time(&self, names: &[&str]) -> Parsed<Option<Time>> {
        let expected = "a time with its zone, such as 2026-01-02T03:04:05Z, or a number since 1970";
        Self { is_free_form: false, ..self.clone() }.parse_first(names, expected, |text| {
            let parse_timestamp = || {
                Some(Time::clamped(text.trim().parse::<jiff::Timestamp>().ok()?.as_nanosecond()))
            };
            parse_epoch_time(text.trim()).or_else(parse_timestamp)
        })
    }

    pub fn sha256(&self, names: &[&str]) -> Parsed<Option<String>> {
        self.parse_first(names, "64 hexadecimal digits", |text| {
            let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_hash.then(|| text.to_ascii_lowercase())
        })
    }

    /// Returns an address with its port, which is either part of the address or in one of the
    /// fields `ports`.
    pub fn endpoint(&self, addresses: &[&str], ports: &[&str]) -> Parsed<Option<Endpoint>> {
        let port = self.number::<u16>(ports)?.filter(|&port| port != 0);
        let found = self.parse_first(addresses, "an IP address", Endpoint::parse)?;
        let found = found.filter(|endpoint| !endpoint.address.is_unspecified());
        Ok(found.map(|endpoint| Endpoint { port: endpoint.port.or(port), ..endpoint }))
    }
}
