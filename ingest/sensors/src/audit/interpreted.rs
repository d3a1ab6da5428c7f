//! The fields of `ausearch -i`, whose text has spaces and no quotes. It ends where the field that the
//! kernel writes next begins.

use memchr::memmem::{find, find_iter, rfind};

use super::draft::argument_place;
use super::{Field, Fields, Kind, Value};

fn words(text: &[u8]) -> impl Iterator<Item = Field<'_>> {
    Fields(text).map(|(name, value)| (name, Value::Shown(value.bytes())))
}

/// What comes before the first `mark`, and after it.
fn around<'a>(text: &'a [u8], mark: &str) -> (&'a [u8], &'a [u8]) {
    find(text, mark.as_bytes()).map_or((text, b""), |at| (&text[..at], &text[at + mark.len()..]))
}

/// The text may hold a mark too, so the last one counts.
fn before_last<'a>(text: &'a [u8], marks: &[&str]) -> (&'a [u8], &'a [u8]) {
    let at = marks.iter().find_map(|mark| rfind(text, mark.as_bytes()));
    text.split_at(at.unwrap_or(text.len()))
}

pub(super) fn fields(kind: Kind, body: &[u8]) -> Vec<Field<'_>> {
    let text = |name: &'static str, text| (name.as_bytes(), Value::Shown(text));
    match kind {
        Kind::Syscall => {
            let (head, tail) = around(body, " comm=");
            let (names, key) = before_last(tail, &[" key="]);
            let (comm, exe) = around(before_last(names, &[" subj="]).0, " exe=");
            words(head).chain([text("comm", comm), text("exe", exe), text("key", key)]).collect()
        }
        Kind::Path => {
            let (head, tail) = around(body, " name=");
            let (name, tail) = before_last(tail, &[" inode=", " nametype=", " objtype="]);
            words(head).chain([text("name", name)]).chain(words(tail)).collect()
        }
        Kind::Cwd => vec![text("cwd", around(body, "cwd=").1)],
        Kind::Proctitle => vec![text("proctitle", around(body, "proctitle=").1)],
        Kind::Sockaddr => vec![text("saddr", around(body, "saddr=").1)],
        Kind::Execve => arguments(body),
        _ => words(body).collect(),
    }
}

/// Only the name of the next argument, or of the next part of one, ends an argument.
fn arguments(body: &[u8]) -> Vec<Field<'_>> {
    let first = words(body).next().filter(|(name, _)| *name == b"argc");
    let count = first.and_then(|(_, count)| count.decimal()).unwrap_or(u32::MAX);
    let (mut fields, mut open) = (Vec::from_iter(first), None::<((u32, u32), &[u8], usize)>);
    for at in [0].into_iter().chain(find_iter(body, b" a").map(|at| at + 1)) {
        let Some(len) = body[at..].iter().take(32).position(|&byte| byte == b'=') else { continue };
        let name = &body[at..at + len];
        let Some((index, part)) = argument_place(name) else { continue };
        let is_next = |(last_index, last_part): (u32, u32)| match part {
            0 => index.checked_sub(1) == Some(last_index),
            _ => (index, part - 1) == (last_index, last_part),
        };
        if index < count && open.is_none_or(|(place, ..)| is_next(place)) {
            fields.extend(open.map(|(_, name, start)| (name, Value::Shown(&body[start..at - 1]))));
            open = Some(((index, part), name, at + len + 1));
        }
    }
    fields.extend(open.map(|(_, name, start)| (name, Value::Shown(&body[start..]))));
    fields
}
