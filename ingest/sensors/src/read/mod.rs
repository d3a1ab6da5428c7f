//! From the text of a log to its reports. Each line or object says for itself which format it is of.

mod dates;
mod decompress;
mod pieces;
#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::sync::Arc;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use serde_json::Value;

pub use self::dates::DateOptions;
use self::dates::Dates;
pub use self::decompress::decompress;
use self::pieces::{Piece, Pieces};
use crate::audit::{self, Line, Pending, When};
use crate::json::{self, Parsed};
use crate::{Format, SensorEvent};

const MAX_UNREADABLE_BYTES: u64 = 64 << 20;
const ESCAPE: u8 = 0x1b;
const MAX_SHOWN_LINES: usize = 5;
const MAX_HOST_BYTES: usize = 255;
const BAD_TIME: &str = "a time that cannot be";
const KNOWN: &str = "the formats known are auditd (raw, enriched, from ausearch, syslog or \
    `journalctl -o json`), the JSON of LAUREL, Auditbeat, Tetragon and Tracee, and Backtrail's \
    .btl, each plain, gzip or zstd";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is empty; {KNOWN}")]
    Empty,
    #[error("it has no event in a known format (line {line}: {reason}); {KNOWN}")]
    UnknownFormat { line: u64, reason: &'static str },
    #[error("64 MiB before line {0} have no event, so the rest was not read; filter the log first")]
    TooMuchUnreadable(u64),
    #[error("it cannot be read past line {line}: {cause}")]
    Io { line: u64, cause: io::Error },
    #[error("line {line}: the time {time:?} {remedy}")]
    AmbiguousTime { line: u64, time: String, remedy: &'static str },
    #[error("--timezone {0:?} is no zone; give one such as Europe/Paris, UTC or +02:00")]
    UnknownTimeZone(String),
    #[error("--date-order {0:?} is not dmy, mdy or ymd")]
    UnknownDateOrder(String),
}

impl Error {
    /// The input is cut short or corrupt, and what came before that is good.
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() != io::ErrorKind::FileTooLarge)
    }

    pub fn is_not_a_log(&self) -> bool {
        matches!(self, Self::Empty | Self::UnknownFormat { .. })
    }
}

pub struct ParsedEvent {
    pub format: Format,
    pub host: Option<Arc<str>>,
    pub event: Box<SensorEvent>,
    /// As opposed to what an event says of its parents, or a sensor of itself.
    pub is_primary: bool,
}

#[derive(Clone, Default)]
pub struct ReadStats {
    /// By reason.
    pub skipped: BTreeMap<&'static str, SkippedLines>,
}

#[derive(Clone, Default)]
pub struct SkippedLines {
    pub count: u64,
    /// The first few.
    pub lines: Vec<u64>,
}

pub struct Reader<R> {
    pieces: Pieces<DecodeReaderBytes<R, Vec<u8>>>,
    parser: Parser,
    /// Where the last piece that was of use ends.
    used_until: Option<u64>,
    /// Once the input has ended: what to say after the last report.
    outcome: Option<Result<(), Error>>,
}

struct Parser {
    dates: Dates,
    pending: Pending,
    ready: VecDeque<ParsedEvent>,
    tally: ReadStats,
    line: u64,
    host: Option<Arc<str>>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, options: DateOptions) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        let parser = Parser {
            dates: Dates::new(options),
            pending: Pending::default(),
            ready: VecDeque::new(),
            tally: ReadStats::default(),
            line: 0,
            host: None,
        };
        Self { pieces: Pieces::new(text), parser, used_until: None, outcome: None }
    }

    pub fn stats(&self) -> &ReadStats {
        &self.parser.tally
    }

    /// An error comes after all that could be read before it.
    pub fn next_event(&mut self) -> Result<Option<ParsedEvent>, Error> {
        loop {
            let Parser { ready, pending, .. } = &mut self.parser;
            if let Some(found) = ready.pop_front().or_else(|| pending.pop(self.outcome.is_some())) {
                return Ok(Some(found));
            }
            if let Some(outcome) = &mut self.outcome {
                return std::mem::replace(outcome, Ok(())).map(|()| None);
            }
            self.outcome = self.step().map(|has_more| (!has_more).then_some(())).transpose();
        }
    }

    /// Returns false at the end.
    fn step(&mut self) -> Result<bool, Error> {
        let line = self.pieces.line;
        self.parser.line = line;
        let is_used = match self.pieces.next().map_err(|cause| Error::Io { line, cause })? {
            Some(Piece::Line { text, is_ended }) => {
                self.parser.text(&plain(text), is_ended, None)?
            }
            Some(Piece::Object(object)) => self.parser.object(&object)?,
            Some(Piece::Bad(reason)) => self.parser.skip(reason),
            Some(Piece::Blank) => false,
            None if self.used_until.is_some() => return Ok(false),
            None => return Err(self.no_log()),
        };
        let offset = self.pieces.offset();
        self.used_until = if is_used { Some(offset) } else { self.used_until };
        match self.used_until {
            None if offset > MAX_UNREADABLE_BYTES => Err(self.no_log()),
            Some(used) if offset - used > MAX_UNREADABLE_BYTES => {
                Err(Error::TooMuchUnreadable(line))
            }
            _ => Ok(true),
        }
    }

    /// With the reason that says most.
    fn no_log(&self) -> Error {
        let skipped = self.stats().skipped.iter();
        match skipped.max_by_key(|(reason, skipped)| (**reason != audit::NO_RECORD, skipped.count))
        {
            Some((reason, skipped)) => Error::UnknownFormat { line: skipped.lines[0], reason },
            None => Error::Empty,
        }
    }
}

/// Each method returns whether its piece was of use.
impl Parser {
    fn skip(&mut self, reason: &'static str) -> bool {
        let skipped = self.tally.skipped.entry(reason).or_default();
        skipped.count += 1;
        skipped.lines.extend((skipped.lines.len() < MAX_SHOWN_LINES).then_some(self.line));
        false
    }

    fn host(&mut self, name: Option<&[u8]>) -> Option<Arc<str>> {
        let name = name.filter(|name| !name.is_empty())?;
        if self.host.as_ref().is_none_or(|last| last.as_bytes() != name) {
            self.host =
                Some(String::from_utf8_lossy(&name[..name.len().min(MAX_HOST_BYTES)]).into());
        }
        self.host.clone()
    }

    /// `outer_host` is that of the object that the line was in.
    fn text(
        &mut self,
        text: &[u8],
        is_ended: bool,
        outer_host: Option<&[u8]>,
    ) -> Result<bool, Error> {
        match audit::read_line(text) {
            Ok(Line::Record(record)) => {
                let time_ns = match record.when {
                    When::Exact(time_ns) => time_ns,
                    When::Local(text) => self.dates.read(text, self.line)?,
                };
                let Some(time_ns) = time_ns.filter(|&ns| is_possible(ns)) else {
                    return Ok(self.skip(BAD_TIME));
                };
                let host = self.host(record.host.or(outer_host));
                let added = self.pending.add(host, time_ns, &record, is_ended);
                Ok(added.map_or_else(|reason| self.skip(reason), |()| true))
            }
            Ok(Line::Loss { host }) => {
                let host = self.host(host.or(outer_host));
                self.pending.add_loss(host);
                Ok(false)
            }
            // Objects in lines in objects could go on for ever.
            Ok(Line::Json(json)) => match serde_json::from_slice(json).map(|o| json::parse(&o)) {
                Ok(Ok(parsed @ Parsed::Reports { .. })) => self.parsed(parsed),
                _ => Ok(self.skip(audit::NO_RECORD)),
            },
            Ok(Line::Decoration) => Ok(false),
            Err(reason) => Ok(self.skip(reason)),
        }
    }

    fn object(&mut self, object: &Value) -> Result<bool, Error> {
        json::documents(object).try_fold(false, |is_used, document| {
            Ok(is_used
                | match json::parse(document) {
                    Ok(parsed) => self.parsed(parsed)?,
                    Err(reason) => self.skip(reason),
                })
        })
    }

    fn parsed(&mut self, parsed: Parsed) -> Result<bool, Error> {
        match parsed {
            Parsed::Record { host, line } => self.text(&line, true, Some(&host)),
            Parsed::Reports { reports, .. } if !reports.iter().all(|r| is_possible(r.time_ns)) => {
                Ok(self.skip(BAD_TIME))
            }
            Parsed::Reports { format, host, reports } => {
                let (host, count) = (self.host(Some(&host)), reports.len());
                self.ready.extend(reports.into_iter().zip(1..).map(|(report, number)| {
                    ParsedEvent {
                        format,
                        host: host.clone(),
                        event: report.into(),
                        is_primary: number == count,
                    }
                }));
                Ok(true)
            }
        }
    }
}

/// Without the header that tar puts before a file's first line, and the colours of `grep`. Audit itself
/// writes neither a zero byte nor an escape.
fn plain(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(0, ESCAPE, line).is_none() {
        return line.into();
    }
    let is_after_header = memchr::memmem::find(line, b"\0ustar").is_some();
    let start = memchr::memrchr(0, line).filter(|_| is_after_header).map_or(0, |last| last + 1);
    let mut parts = line[start..].split(|&byte| byte == ESCAPE);
    let first = parts.next().unwrap_or_default();
    let rest = parts.flat_map(|part| {
        let end = part.iter().position(|byte| !b"[;0123456789".contains(byte));
        &part[end.filter(|&end| b"mK".contains(&part[end])).map_or(0, |end| end + 1)..]
    });
    first.iter().chain(rest).copied().collect()
}

/// Until the year 2200, which leaves room to add to it.
fn is_possible(time_ns: u64) -> bool {
    time_ns < 7_258_118_400_000_000_000
}
