//! Hands each piece of a log to the parser of its format, queues the events that result, and counts
//! the pieces that are skipped.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use memchr::{memchr2, memmem, memrchr};
use serde_json::Value;

use super::Error;
use super::dates::{DateOptions, LocalTimeParser};
use super::splitter::Piece;
use crate::ParsedEvent;
use crate::audit::{self, Line, PendingEvents, SkipReason, Timestamp};
use crate::json::{self, ParsedObject};

const ESCAPE: u8 = 0x1b;
const MAX_EXAMPLE_LINES: usize = 5;
/// A longer host name is truncated.
const MAX_HOST_BYTES: usize = 255;
/// The start of the year 2200. Refusing later times leaves room to add to a time without overflow.
const TIME_LIMIT_NS: u64 = 7_258_118_400_000_000_000;
const INVALID_TIME: SkipReason = "a time that is invalid or out of range";

/// What a [`Reader`](crate::Reader) has skipped so far.
#[derive(Clone, Default)]
pub struct ReadStats {
    /// The skipped lines, by the reason for skipping them.
    pub skipped: BTreeMap<&'static str, SkippedLines>,
}

#[derive(Clone, Default)]
pub struct SkippedLines {
    pub count: u64,
    /// The numbers of the first few of these lines.
    pub lines: Vec<u64>,
}

/// Each `add_` method returns whether its input was useful, that is, held an event or a record.
pub(super) struct Parser {
    local_times: LocalTimeParser,
    /// The events of audit text, which may still get more records.
    pending: PendingEvents,
    /// The events of JSON objects, which are complete.
    ready: VecDeque<ParsedEvent>,
    stats: ReadStats,
    /// The line on which the current piece begins.
    line_number: u64,
    last_host: Option<Arc<str>>,
}

impl Parser {
    pub fn new(options: DateOptions) -> Self {
        Self {
            local_times: LocalTimeParser::new(options),
            pending: PendingEvents::default(),
            ready: VecDeque::new(),
            stats: ReadStats::default(),
            line_number: 0,
            last_host: None,
        }
    }

    pub fn stats(&self) -> &ReadStats {
        &self.stats
    }

    /// Returns the next event that needs no more input.
    #[inline]
    pub fn pop_event(&mut self, has_input_ended: bool) -> Option<ParsedEvent> {
        self.ready.pop_front().or_else(|| self.pending.pop(has_input_ended))
    }

    #[inline]
    pub fn add_piece(&mut self, piece: Piece<'_>, line_number: u64) -> Result<bool, Error> {
        self.line_number = line_number;
        match piece {
            Piece::Line { text, is_terminated } => {
                self.add_line(&strip_tar_header_and_colours(text), is_terminated, None)
            }
            Piece::Object(object) => self.add_object(&object),
            Piece::Invalid(reason) => self.skip(reason),
            Piece::Blank => Ok(false),
        }
    }

    /// Adds a line of text. `outer_host` is the host of the JSON object that held the line, if any.
    fn add_line(
        &mut self,
        text: &[u8],
        is_terminated: bool,
        outer_host: Option<&[u8]>,
    ) -> Result<bool, Error> {
        match audit::parse_line(text) {
            Ok(Line::Record(record)) => {
                let time_ns = match record.timestamp {
                    Timestamp::Epoch(time_ns) => time_ns,
                    Timestamp::Local(text) => self.local_times.parse(text, self.line_number)?,
                };
                let Some(time_ns @ ..TIME_LIMIT_NS) = time_ns else {
                    return self.skip(INVALID_TIME);
                };
                let host = self.intern_host(record.host.or(outer_host));
                match self.pending.add_record(host, time_ns, &record, is_terminated) {
                    Ok(()) => Ok(true),
                    Err(reason) => self.skip(reason),
                }
            }
            Ok(Line::Loss { host }) => {
                let host = self.intern_host(host.or(outer_host));
                self.pending.add_loss(host);
                Ok(false)
            }
            // An object inside a line may not hold another line, or the nesting would be unbounded.
            Ok(Line::Json(text)) => {
                match serde_json::from_slice(text).map(|object| json::parse(&object)) {
                    Ok(Ok(parsed @ ParsedObject::Events { .. })) => self.add_parsed_object(parsed),
                    _ => self.skip(audit::NOT_A_RECORD),
                }
            }
            Ok(Line::Separator) => Ok(false),
            Err(reason) => self.skip(reason),
        }
    }

    fn add_object(&mut self, object: &Value) -> Result<bool, Error> {
        let mut is_useful = false;
        for document in json::documents(object) {
            is_useful |= match json::parse(document) {
                Ok(parsed) => self.add_parsed_object(parsed)?,
                Err(reason) => self.skip(reason)?,
            };
        }
        Ok(is_useful)
    }

    fn add_parsed_object(&mut self, parsed: ParsedObject) -> Result<bool, Error> {
        match parsed {
            ParsedObject::AuditLine { host, line } => self.add_line(&line, true, Some(&host)),
            ParsedObject::Events { format, host, events } => {
                if events.iter().any(|event| event.time_ns >= TIME_LIMIT_NS) {
                    return self.skip(INVALID_TIME);
                }
                let host = self.intern_host(Some(&host));
                let count = events.len();
                for (index, event) in events.into_iter().enumerate() {
                    self.ready.push_back(ParsedEvent {
                        format,
                        host: host.clone(),
                        event: event.into(),
                        is_primary: index + 1 == count,
                    });
                }
                Ok(true)
            }
        }
    }

    /// Counts the current piece as skipped, and returns that it was not useful.
    fn skip(&mut self, reason: SkipReason) -> Result<bool, Error> {
        let skipped = self.stats.skipped.entry(reason).or_default();
        skipped.count += 1;
        if skipped.lines.len() < MAX_EXAMPLE_LINES {
            skipped.lines.push(self.line_number);
        }
        Ok(false)
    }

    /// Converts a host's name, sharing the string with the previous piece if it has the same host.
    fn intern_host(&mut self, name: Option<&[u8]>) -> Option<Arc<str>> {
        let name = name.filter(|name| !name.is_empty())?;
        if self.last_host.as_ref().is_none_or(|last| last.as_bytes() != name) {
            let name = &name[..name.len().min(MAX_HOST_BYTES)];
            self.last_host = Some(String::from_utf8_lossy(name).into());
        }
        self.last_host.clone()
    }
}

/// Removes the header that tar puts before a file's first line, and the colour codes of `grep`.
/// Audit itself writes neither a zero byte nor an escape.
fn strip_tar_header_and_colours(mut line: &[u8]) -> Cow<'_, [u8]> {
    if memchr2(0, ESCAPE, line).is_none() {
        return line.into();
    }
    if memmem::find(line, b"\0ustar").is_some()
        && let Some(last_zero) = memrchr(0, line)
    {
        line = &line[last_zero + 1..];
    }
    let mut parts = line.split(|&byte| byte == ESCAPE);
    let mut stripped = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        // A code is `[`, some numbers, and a final `m` or `K`.
        let code_len = match part.iter().position(|byte| !b"[;0123456789".contains(byte)) {
            Some(end) if b"mK".contains(&part[end]) => end + 1,
            _ => 0,
        };
        stripped.extend_from_slice(&part[code_len..]);
    }
    stripped.into()
}
