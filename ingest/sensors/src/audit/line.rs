//! Classifies one line of a text log, and parses what precedes a record's fields: any wrapper such
//! as syslog's, then `node=`, `type=` and the stamp `audit(time:serial)`.

use memchr::memmem;

use super::numbers::{parse_number, take_number};
use super::{RecordType, SkipReason};

pub(crate) const NOT_A_RECORD: SkipReason = "not an audit record";
const INCOMPLETE_STAMP: SkipReason = "an audit record without a whole stamp";
const JOURNALD_TEXT: SkipReason =
    "the journal's text lacks audit's stamps; use `journalctl -o json`";

const MAX_WRAPPER_WORDS: usize = 12;
/// The starts of the messages in which the kernel and auditd say that they have dropped records.
const LOSS_MESSAGES: [&[u8]; 6] = [
    b"audit_lost=",
    b"backlog limit exceeded",
    b"rate limit exceeded",
    b"printk limit exceeded",
    b"kauditd hold queue overflow",
    b"queue to plugins is full",
];
/// The tags of the kernel's "callbacks suppressed" messages about audit records.
const RATE_LIMIT_TAGS: [&[u8]; 2] = [b"kauditd_printk_skb:", b"audit_printk_skb:"];

pub(crate) enum Line<'a> {
    Record(Record<'a>),
    /// A message that records were dropped.
    Loss {
        host: Option<&'a [u8]>,
    },
    /// A JSON object behind a wrapper.
    Json(&'a [u8]),
    /// A line that `ausearch` puts between events.
    Separator,
}

pub(crate) struct Record<'a> {
    pub host: Option<&'a [u8]>,
    pub record_type: RecordType,
    pub timestamp: Timestamp<'a>,
    pub serial: u32,
    /// The text of the record's fields.
    pub body: &'a [u8],
}

#[derive(Clone, Copy)]
pub(crate) enum Timestamp<'a> {
    /// Nanoseconds since 1970, or `None` if the number is malformed or too large.
    Epoch(Option<u64>),
    /// A local date and time, which shows that the record has been through `ausearch -i`.
    Local(&'a [u8]),
}

pub(crate) fn parse_line(text: &[u8]) -> Result<Line<'_>, SkipReason> {
    let text = text.trim_ascii_end();
    if starts_with_record(text) {
        return parse_record(text, None).map(Line::Record);
    }
    if text == b"----" || text.starts_with(b"time->") {
        return Ok(Line::Separator);
    }
    let WrappedMessage { host, tag, message } = strip_wrapper(text);
    if starts_with_record(message) {
        return parse_record(message, host).map(Line::Record);
    }
    if message.starts_with(b"{") {
        return Ok(Line::Json(message));
    }
    if LOSS_MESSAGES.iter().any(|loss| message.starts_with(loss)) || RATE_LIMIT_TAGS.contains(&tag)
    {
        return Ok(Line::Loss { host });
    }
    let (first_word, _) = split_word(message);
    if tag.starts_with(b"audit") && RecordType::parse(first_word) != RecordType::Other {
        return Err(JOURNALD_TEXT);
    }
    Err(NOT_A_RECORD)
}

/// Parses seconds with a fraction, such as `1700000000.250`, into nanoseconds.
pub(crate) fn parse_epoch_ns(text: &[u8]) -> Option<u64> {
    let dot = text.iter().position(|&byte| byte == b'.')?;
    let fraction = &text[dot + 1..];
    let scale = 10u64.pow(9u32.checked_sub(fraction.len().try_into().ok()?)?);
    parse_number::<10>(&text[..dot])?
        .checked_mul(1_000_000_000)?
        .checked_add(parse_number::<10>(fraction)? * scale)
}

/// Returns the first word of `text`, and the text after the white space that follows it.
fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    let len = text.iter().position(u8::is_ascii_whitespace).unwrap_or(text.len());
    let (word, remainder) = text.split_at(len);
    (word, remainder.trim_ascii_start())
}

fn starts_with_record(text: &[u8]) -> bool {
    text.starts_with(b"type=") || text.starts_with(b"node=")
}

struct WrappedMessage<'a> {
    host: Option<&'a [u8]>,
    /// The wrapper's last tag, such as `audispd:`.
    tag: &'a [u8],
    message: &'a [u8],
}

/// Strips the prefix that syslog, `dmesg` or `grep` has put before a message.
///
/// After the first tag, only an uptime or one of audit's own tags is stripped. A record counts only
/// if it is the whole message, since other programs quote what strangers send them.
fn strip_wrapper(text: &[u8]) -> WrappedMessage<'_> {
    let mut header_words = Vec::new();
    let mut tag: &[u8] = b"";
    let mut message = text;
    for _ in 0..MAX_WRAPPER_WORDS {
        let (word, remainder) = split_word(message);
        if starts_with_record(message) || message.starts_with(b"{") || word.is_empty() {
            break;
        }
        if !tag.is_empty() {
            let is_uptime = word.iter().all(|byte| b"[].0123456789".contains(byte));
            if word == b"audit:" || RATE_LIMIT_TAGS.contains(&word) {
                tag = word;
            } else if !is_uptime {
                break;
            }
        } else if let Some(colon) =
            [b":type=", b":node="].iter().find_map(|marker| memmem::find(word, *marker))
        {
            // `grep` puts a file's name and a colon before each line.
            message = &message[colon + 1..];
            break;
        } else {
            header_words.push(word);
            if word.ends_with(b":") {
                tag = word;
            }
        }
        message = remainder;
    }
    WrappedMessage { host: find_host(&header_words), tag, message }
}

/// Finds the host's name in a syslog header, where it follows the time and is not the last word.
fn find_host<'a>(header_words: &[&'a [u8]]) -> Option<&'a [u8]> {
    let is_time = |word: &&[u8]| {
        let has_time_of_day = word.windows(6).any(|bytes| bytes[0] == b':' && bytes[3] == b':');
        has_time_of_day || parse_epoch_ns(word).is_some()
    };
    let after_time = &header_words[header_words.iter().position(is_time)? + 1..];
    // `journalctl -o short-full` puts a time zone before the host, so the host is the word before
    // the tag. RFC 5424 has no such tag, and puts more fields after the host.
    let ends_with_tag = after_time.last()?.ends_with(b":");
    let index = if ends_with_tag { after_time.len().checked_sub(2)? } else { 0 };
    let host = *after_time.get(index)?;
    (after_time.len() > 1 && host != b"-" && !host.ends_with(b"]")).then_some(host)
}

/// Parses a record. Its own `node=` overrides the `host` of its wrapper.
fn parse_record<'a>(
    mut text: &'a [u8],
    mut host: Option<&'a [u8]>,
) -> Result<Record<'a>, SkipReason> {
    if let Some(after_prefix) = text.strip_prefix(b"node=") {
        let (node, remainder) = split_word(after_prefix);
        host = Some(node);
        text = remainder;
    }
    let (type_name, text) = split_word(text.strip_prefix(b"type=").ok_or(NOT_A_RECORD)?);
    let text = text.strip_prefix(b"msg=").unwrap_or(text);
    let text = text.strip_prefix(b"audit(").ok_or(INCOMPLETE_STAMP)?;
    let stamp = parse_kernel_stamp(text).or_else(|| parse_any_stamp(text));
    let ParsedStamp { timestamp, serial, remainder } = stamp.ok_or(INCOMPLETE_STAMP)?;
    let body = remainder.trim_ascii_start();
    Ok(Record {
        host,
        record_type: RecordType::parse(type_name),
        timestamp,
        serial: serial.try_into().map_err(|_| INCOMPLETE_STAMP)?,
        body: body.strip_prefix(b":").unwrap_or(body).trim_ascii_start(),
    })
}

struct ParsedStamp<'a> {
    timestamp: Timestamp<'a>,
    serial: u64,
    /// The text after the stamp's closing parenthesis.
    remainder: &'a [u8],
}

/// Parses `seconds.mmm:serial)` in one pass. This is the fast path, for what the kernel writes.
fn parse_kernel_stamp(mut text: &[u8]) -> Option<ParsedStamp<'_>> {
    let seconds = take_number::<10>(&mut text, "")?;
    let (mut fraction, mut text) = text.split_at_checked(".000".len())?;
    let ms = take_number::<10>(&mut fraction, ".").filter(|_| fraction.is_empty())?;
    let time_ns = seconds.checked_mul(1_000_000_000).and_then(|ns| ns.checked_add(ms * 1_000_000));
    let serial = take_number::<10>(&mut text, ":")?;
    let remainder = text.strip_prefix(b")")?;
    Some(ParsedStamp { timestamp: Timestamp::Epoch(time_ns), serial, remainder })
}

/// Parses `time:serial)`, where the time may be local or have any number of decimals.
fn parse_any_stamp(text: &[u8]) -> Option<ParsedStamp<'_>> {
    let end = text.iter().position(|&byte| byte == b')')?;
    let colon = text[..end].iter().rposition(|&byte| byte == b':')?;
    let time = &text[..colon];
    let timestamp = if time.contains(&b' ') {
        Timestamp::Local(time)
    } else {
        Timestamp::Epoch(parse_epoch_ns(time))
    };
    let serial = parse_number::<10>(&text[colon + 1..end])?;
    Some(ParsedStamp { timestamp, serial, remainder: &text[end + 1..] })
}
