//! Looks values up in an alert's JSON. Each error names its field.

use std::str::FromStr;

use backtrail_graph::Time;
use serde_json::Value;

use crate::{Endpoint, MalformedAlert};

const MAX_TEXT_BYTES: usize = 16 << 10;
/// What tools write for a value that they lack.
const ABSENT: [&str; 6] = ["", "-", "<NA>", "(null)", "null", "?"];

pub(crate) type Parsed<T> = Result<T, MalformedAlert>;

#[derive(Clone)]
pub(crate) struct Fields<'a> {
    pub value: &'a Value,
    prefix: String,
    /// Users name these fields as they like, so one that makes no sense is not the one looked for.
    is_free_form: bool,
}

/// Keys may have dots in them or be nested, and a list stands for its first item that has the field.
fn find<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Array(items) => items.iter().find_map(|item| find(item, name)),
        Value::Object(fields) => fields.get(name).filter(|found| !found.is_null()).or_else(|| {
            let mut dots = name.match_indices('.');
            dots.find_map(|(at, _)| find(fields.get(&name[..at])?, &name[at + 1..]))
        }),
        _ => None,
    }
}

/// Since 1970, in whichever of seconds to nanoseconds gives a time before the year 5000.
fn time_of_number(text: &str) -> Option<Time> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let places =
        [(11, 9), (14, 6), (17, 3), (19, 0)].iter().find(|(digits, _)| whole.len() <= *digits)?.1;
    let is_number =
        !whole.is_empty() && whole.bytes().chain(fraction.bytes()).all(|it| it.is_ascii_digit());
    format!("{whole}{fraction:0<places$.places$}").parse().ok().filter(|_| is_number).map(Time)
}

impl<'a> Fields<'a> {
    pub fn new(value: &'a Value, prefix: String) -> Self {
        Self { value, prefix, is_free_form: false }
    }

    pub fn free_form(&self) -> Self {
        Self { is_free_form: true, ..self.clone() }
    }

    pub fn error(&self, name: &str, why: impl Into<String>) -> MalformedAlert {
        MalformedAlert { field: Some(format!("{}{name}", self.prefix)), reason: why.into() }
    }

    pub fn has(&self, name: &str) -> bool {
        find(self.value, name).is_some()
    }

    /// Empty if it is missing.
    pub fn object(&self, name: &str) -> Parsed<Self> {
        let value = find(self.value, name).unwrap_or(&Value::Null);
        if !value.is_object() && !value.is_null() {
            return Err(self.error(name, "must be an object"));
        }
        Ok(Self { value, prefix: format!("{}{name}.", self.prefix), ..*self })
    }

    pub fn array(&self, name: &str) -> Parsed<Vec<Self>> {
        let items = find(self.value, name).and_then(Value::as_array);
        let items = items.ok_or_else(|| self.error(name, "must be a list"))?.iter().enumerate();
        Ok(items
            .map(|(at, item)| Self::new(item, format!("{}{name}[{at}].", self.prefix)))
            .collect())
    }

    /// The first of these fields that is there. `parse` gets its text.
    fn first<T>(
        &self,
        names: &[&str],
        what: &str,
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
                None => return Err(self.error(name, format!("must be {what}"))),
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// The fields `name` + 0, 1 and so on, with spaces between. Among arguments, `-` is no missing value.
    pub fn join_numbered(&self, name: &str) -> Option<String> {
        let words = (0..).map_while(|at| match find(self.value, &format!("{name}{at}"))? {
            Value::String(word) => Some(word.clone()),
            other => other.is_number().then(|| other.to_string()),
        });
        let mut text = Vec::from_iter(words).join(" ");
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        Some(text).filter(|text| !text.is_empty())
    }

    pub fn text(&self, names: &[&str]) -> Parsed<Option<String>> {
        self.first(names, "text", |text| Some(text.to_owned()))
    }

    pub fn required_text(&self, names: &[&str]) -> Parsed<String> {
        self.text(names)?.ok_or_else(|| self.error(names[0], "is missing"))
    }

    /// One that is not absolute names no file for sure.
    pub fn path(&self, names: &[&str]) -> Parsed<Option<String>> {
        Ok(self.text(names)?.filter(|path| path.starts_with('/')))
    }

    /// Text, or a list of words.
    pub fn command(&self, names: &[&str]) -> Parsed<Option<String>> {
        let words = names.iter().find_map(|name| find(self.value, name)).and_then(Value::as_array);
        let Some(words) = words else { return self.text(names) };
        let mut text = Vec::from_iter(words.iter().filter_map(Value::as_str)).join(" ");
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    pub fn number<T: FromStr>(&self, names: &[&str]) -> Parsed<Option<T>> {
        self.first(names, "a whole number in range", |text| text.trim().parse().ok())
    }

    /// Tools give 0 or -1 for none.
    pub fn pid(&self, names: &[&str]) -> Parsed<Option<u32>> {
        let parse = |text: &str| if text == "-1" { Some(0) } else { text.trim().parse().ok() };
        Ok(self.first(names, "a process id", parse)?.filter(|&pid| pid != 0))
    }

    pub fn time(&self, names: &[&str]) -> Parsed<Option<Time>> {
        let what = "a time with its zone, such as 2026-01-02T03:04:05Z, or a number since 1970";
        Self { is_free_form: false, ..self.clone() }.first(names, what, |text| {
            let stamp = || {
                Some(Time::clamped(text.trim().parse::<jiff::Timestamp>().ok()?.as_nanosecond()))
            };
            time_of_number(text.trim()).or_else(stamp)
        })
    }

    pub fn sha256(&self, names: &[&str]) -> Parsed<Option<String>> {
        self.first(names, "64 hexadecimal digits", |text| {
            let is_hash = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_hash.then(|| text.to_ascii_lowercase())
        })
    }

    pub fn endpoint(&self, addresses: &[&str], ports: &[&str]) -> Parsed<Option<Endpoint>> {
        let port = self.number::<u16>(ports)?.filter(|&port| port != 0);
        let found = self.first(addresses, "an IP address", Endpoint::parse)?;
        let found = found.filter(|end| !end.address.is_unspecified());
        Ok(found.map(|end| Endpoint { port: end.port.or(port), ..end }))
    }
}
