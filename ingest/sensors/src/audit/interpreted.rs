//! Splits the records of `ausearch -i` into fields.
//!
//! That tool prints text without quotes, even if it contains spaces. So a text value is taken to
//! end where the field that the kernel writes next begins.

use memchr::memmem::{find, find_iter, rfind};

use super::fields::ArgumentPosition;
use super::{Field, Fields, RecordType, Value};

/// The most bytes that are searched for the `=` after the name of an argument.
const MAX_ARGUMENT_NAME_LEN: usize = 32;

pub(super) fn split_fields(record_type: RecordType, body: &[u8]) -> Vec<Field<'_>> {
    match record_type {
        RecordType::Syscall => {
            let (head, tail) = split_around_first(body, " comm=");
            let (tail, key) = split_before_last(tail, &[" key="]);
            let (tail, _) = split_before_last(tail, &[" subj="]);
            let (comm, exe) = split_around_first(tail, " exe=");
            let texts = [text_field("comm", comm), text_field("exe", exe), text_field("key", key)];
            single_word_fields(head).chain(texts).collect()
        }
        RecordType::Path => {
            let (head, tail) = split_around_first(body, " name=");
            let (name, tail) = split_before_last(tail, &[" inode=", " nametype=", " objtype="]);
            let name = text_field("name", name);
            single_word_fields(head).chain([name]).chain(single_word_fields(tail)).collect()
        }
        RecordType::Cwd => vec![text_field("cwd", text_after(body, "cwd="))],
        RecordType::Proctitle => vec![text_field("proctitle", text_after(body, "proctitle="))],
        RecordType::Sockaddr => vec![text_field("saddr", text_after(body, "saddr="))],
        RecordType::Execve => split_arguments(body),
        _ => single_word_fields(body).collect(),
    }
}

fn text_field<'a>(name: &'static str, text: &'a [u8]) -> Field<'a> {
    (name.as_bytes(), Value::Interpreted(text))
}

/// Splits a part of a record in which no value contains a space.
fn single_word_fields(text: &[u8]) -> impl Iterator<Item = Field<'_>> {
    Fields::new(text).map(|(name, value)| (name, Value::Interpreted(value.bytes())))
}

/// Returns the text before the first `marker` and the text after it, which is empty if there is no
/// marker.
fn split_around_first<'a>(text: &'a [u8], marker: &str) -> (&'a [u8], &'a [u8]) {
    match find(text, marker.as_bytes()) {
        Some(start) => (&text[..start], &text[start + marker.len()..]),
        None => (text, b""),
    }
}

fn text_after<'a>(text: &'a [u8], marker: &str) -> &'a [u8] {
    let (_, after) = split_around_first(text, marker);
    after
}

/// Splits `text` before the first of `markers` that it contains. A value may contain the marker
/// too, so its last occurrence counts.
fn split_before_last<'a>(text: &'a [u8], markers: &[&str]) -> (&'a [u8], &'a [u8]) {
    let start = markers.iter().find_map(|marker| rfind(text, marker.as_bytes()));
    text.split_at(start.unwrap_or(text.len()))
}

/// An argument whose end has not been found yet.
#[derive(Clone, Copy)]
struct OpenArgument<'a> {
    position: ArgumentPosition,
    name: &'a [u8],
    value_start: usize,
}

/// Splits an `EXECVE` record. Only the name of the next argument, or of the next part of a long
/// argument, ends a value.
fn split_arguments(body: &[u8]) -> Vec<Field<'_>> {
    let mut fields = Vec::new();
    let mut argc = u32::MAX;
    if let Some((name @ b"argc", value)) = single_word_fields(body).next() {
        argc = value.decimal().unwrap_or(u32::MAX);
        fields.push((name, value));
    }
    let mut current: Option<OpenArgument> = None;
    let name_starts = std::iter::once(0).chain(find_iter(body, b" a").map(|space| space + 1));
    for start in name_starts {
        let mut name_bytes = body[start..].iter().take(MAX_ARGUMENT_NAME_LEN);
        let Some(name_len) = name_bytes.position(|&byte| byte == b'=') else { continue };
        let name = &body[start..start + name_len];
        let Some(position) = ArgumentPosition::parse(name) else { continue };
        let is_next = current.is_none_or(|open| directly_follows(position, open.position));
        if position.index >= argc || !is_next {
            continue;
        }
        if let Some(open) = current {
            fields.push((open.name, Value::Interpreted(&body[open.value_start..start - 1])));
        }
        current = Some(OpenArgument { position, name, value_start: start + name_len + 1 });
    }
    if let Some(open) = current {
        fields.push((open.name, Value::Interpreted(&body[open.value_start..])));
    }
    fields
}

fn directly_follows(next: ArgumentPosition, previous: ArgumentPosition) -> bool {
    match next.part {
        0 => next.index.checked_sub(1) == Some(previous.index),
        part => next.index == previous.index && part - 1 == previous.part,
    }
}
