//! What stands before a record's fields: a wrapper, `node=`, the type, and the stamp.

use memchr::memmem;

use super::Kind;
use super::fields::{number, take_number};

pub(crate) const NO_RECORD: &str = "not an audit record";
const NO_STAMP: &str = "an audit record without a whole stamp";
const JOURNAL_TEXT: &str = "the journal's text lacks audit's stamps; use `journalctl -o json`";
const MAX_WRAPPER_WORDS: usize = 12;
/// How the kernel and the daemon begin to say that they have dropped records.
const LOSSES: [&[u8]; 6] = [
    b"audit_lost=",
    b"backlog limit exceeded",
    b"rate limit exceeded",
    b"printk limit exceeded",
    b"kauditd hold queue overflow",
    b"queue to plugins is full",
];
const THROTTLED: [&[u8]; 2] = [b"kauditd_printk_skb:", b"audit_printk_skb:"];

pub(crate) enum Line<'a> {
    Record(Record<'a>),
    Loss {
        host: Option<&'a [u8]>,
    },
    /// Behind a wrapper.
    Json(&'a [u8]),
    /// What `ausearch` puts between events.
    Decoration,
}

pub(crate) struct Record<'a> {
    pub host: Option<&'a [u8]>,
    pub kind: Kind,
    pub when: When<'a>,
    pub serial: u32,
    pub body: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum When<'a> {
    Exact(Option<u64>),
    /// The record has been through `ausearch -i`.
    Local(&'a [u8]),
}

/// Seconds with a fraction, as nanoseconds.
pub(crate) fn seconds(text: &[u8]) -> Option<u64> {
    let dot = text.iter().position(|&byte| byte == b'.')?;
    let fraction = &text[dot + 1..];
    let scale = 10u64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    number::<10>(&text[..dot])?
        .checked_mul(1_000_000_000)?
        .checked_add(number::<10>(fraction)? * scale)
}

fn word(text: &[u8]) -> (&[u8], &[u8]) {
    let (word, rest) =
        text.split_at(text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len()));
    (word, rest.trim_ascii_start())
}

fn is_record(text: &[u8]) -> bool {
    text.starts_with(b"type=") || text.starts_with(b"node=")
}

pub(crate) fn read_line(text: &[u8]) -> Result<Line<'_>, &'static str> {
    let text = text.trim_ascii_end();
    if is_record(text) {
        return record(text, None);
    }
    if text == b"----" || text.starts_with(b"time->") {
        return Ok(Line::Decoration);
    }
    let Unwrapped { host, tag, message } = unwrap(text);
    if is_record(message) {
        record(message, host)
    } else if message.starts_with(b"{") {
        Ok(Line::Json(message))
    } else if LOSSES.iter().any(|loss| message.starts_with(loss)) || THROTTLED.contains(&tag) {
        Ok(Line::Loss { host })
    } else if tag.starts_with(b"audit") && Kind::named(word(message).0) != Kind::Other {
        Err(JOURNAL_TEXT)
    } else {
        Err(NO_RECORD)
    }
}

struct Unwrapped<'a> {
    host: Option<&'a [u8]>,
    /// The last, such as `audispd:`.
    tag: &'a [u8],
    message: &'a [u8],
}

/// A record counts only as a whole message, since other programs quote what strangers send them.
fn unwrap(text: &[u8]) -> Unwrapped<'_> {
    let (mut head, mut tag, mut rest) = (Vec::new(), &b""[..], text);
    for _ in 0..MAX_WRAPPER_WORDS {
        let (next, after) = word(rest);
        let is_uptime = next.iter().all(|byte| b"[].0123456789".contains(byte));
        let is_of_audit = next == b"audit:" || THROTTLED.contains(&next);
        if is_record(rest) || rest.starts_with(b"{") || next.is_empty() {
            break;
        } else if !tag.is_empty() {
            if !(is_uptime || is_of_audit) {
                break;
            }
            tag = if is_of_audit { next } else { tag };
        } else if let Some(at) = [b":type=", b":node="].iter().find_map(|s| memmem::find(next, *s))
        {
            // As `grep` puts a file's name before its lines.
            rest = &rest[at + 1..];
            break;
        } else {
            head.push(next);
            tag = if next.ends_with(b":") { next } else { tag };
        }
        rest = after;
    }
    Unwrapped { host: host_in(&head), tag, message: rest }
}

/// The word after the time of day, if a tag comes after it.
fn host_in<'a>(head: &[&'a [u8]]) -> Option<&'a [u8]> {
    let is_time = |word: &&[u8]| {
        let has_clock = word.windows(6).any(|six| six[0] == b':' && six[3] == b':');
        has_clock || seconds(word).is_some()
    };
    let after = &head[head.iter().position(is_time)? + 1..];
    // `journalctl -o short-full` has a zone between them, and RFC 5424 has more after them.
    let is_tagged = after.last()?.ends_with(b":");
    let host = *after.get(if is_tagged { after.len().checked_sub(2)? } else { 0 })?;
    (after.len() > 1 && host != b"-" && !host.ends_with(b"]")).then_some(host)
}

fn record<'a>(mut text: &'a [u8], mut host: Option<&'a [u8]>) -> Result<Line<'a>, &'static str> {
    if let Some(rest) = text.strip_prefix(b"node=") {
        let (node, rest) = word(rest);
        (host, text) = (Some(node), rest);
    }
    let (kind, rest) = word(text.strip_prefix(b"type=").ok_or(NO_RECORD)?);
    let rest =
        rest.strip_prefix(b"msg=").unwrap_or(rest).strip_prefix(b"audit(").ok_or(NO_STAMP)?;
    let (when, serial, body) = kernel_stamp(rest).or_else(|| any_stamp(rest)).ok_or(NO_STAMP)?;
    let body = body.trim_ascii_start();
    let body = body.strip_prefix(b":").unwrap_or(body).trim_ascii_start();
    Ok(Line::Record(Record {
        host,
        kind: Kind::named(kind),
        when,
        serial: serial.try_into().map_err(|_| NO_STAMP)?,
        body,
    }))
}

/// A time, a serial, and what follows their closing bracket.
type Stamped<'a> = Option<(When<'a>, u64, &'a [u8])>;

fn kernel_stamp(mut text: &[u8]) -> Stamped<'_> {
    let seconds = take_number::<10>(&mut text, "")?;
    let (mut fraction, mut rest) = text.split_at_checked(4)?;
    let ms = take_number::<10>(&mut fraction, ".").filter(|_| fraction.is_empty())?;
    let time_ns = seconds.checked_mul(1_000_000_000).and_then(|ns| ns.checked_add(ms * 1_000_000));
    Some((When::Exact(time_ns), take_number::<10>(&mut rest, ":")?, rest.strip_prefix(b")")?))
}

fn any_stamp(text: &[u8]) -> Stamped<'_> {
    let (stamp, body) = text.split_at(text.iter().position(|&byte| byte == b')')?);
    let (time, serial) = stamp.split_at(stamp.iter().rposition(|&byte| byte == b':')?);
    let when = if time.contains(&b' ') { When::Local(time) } else { When::Exact(seconds(time)) };
    Some((when, number::<10>(&serial[1..])?, &body[1..]))
}
