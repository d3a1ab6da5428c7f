//! Cuts text into lines and JSON objects. An object may span lines, or share one with others.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter};
use serde_json::Value;

const MAX_PIECE_BYTES: usize = 16 << 20;
const FIRST_BUFFER_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const TOO_LONG: &str = "longer than 16 MiB";
const BAD_JSON: &str = "JSON that is broken, or at least 128 deep";

pub(super) enum Piece<'a> {
    /// `is_ended` unless the input stops in it.
    Line {
        text: &'a [u8],
        is_ended: bool,
    },
    Object(Value),
    Bad(&'static str),
    Blank,
}

pub(super) struct Pieces<R> {
    input: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    is_drained: bool,
    /// It waits until all that was read before it has been used.
    error: Option<io::Error>,
    /// A carriage return is text, unless the input starts as if it had no other line ends.
    line_end: Option<u8>,
    is_in_long_line: bool,
    /// Of the next piece, counted from 1.
    pub line: u64,
    dropped_bytes: u64,
}

/// The length of the spaces and the punctuation of an array, with which `text` starts.
fn padding(text: &[u8]) -> usize {
    // A crash leaves zero bytes in a log, and joined files each bring their mark.
    let is_padding = |byte: &u8| b" \t\r\0[],".contains(byte) || BYTE_ORDER_MARK.contains(byte);
    text.iter().position(|byte| !is_padding(byte)).unwrap_or(text.len())
}

impl<R: Read> Pieces<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            is_drained: false,
            error: None,
            line_end: None,
            is_in_long_line: false,
            line: 1,
            dropped_bytes: 0,
        }
    }

    pub fn offset(&self) -> u64 {
        self.dropped_bytes + self.start as u64
    }

    pub fn next(&mut self) -> io::Result<Option<Piece<'_>>> {
        loop {
            let (rest, line_end) = (&self.buffer[self.start..self.end], self.line_end());
            if rest.is_empty() && self.is_drained {
                return self.error.take().map_or(Ok(None), Err);
            }
            let can_grow = !self.is_drained && rest.len() < MAX_PIECE_BYTES;
            let skip = if line_end == b'\r' && rest.starts_with(b"\r") { 0 } else { padding(rest) };
            let mut fault = None;
            if rest.get(skip) == Some(&b'{') && !self.is_in_long_line {
                let mut objects = serde_json::Deserializer::from_slice(&rest[skip..]).into_iter();
                match objects.next() {
                    Some(Ok(object)) => {
                        let len = skip + objects.byte_offset();
                        self.line += memchr_iter(line_end, &rest[..len]).count() as u64;
                        self.start += len;
                        return Ok(Some(Piece::Object(object)));
                    }
                    Some(Err(error)) if error.is_eof() && can_grow => {
                        self.fill();
                        continue;
                    }
                    Some(Err(error)) if error.is_eof() && !self.is_drained => {
                        fault = Some(TOO_LONG)
                    }
                    _ => fault = Some(BAD_JSON),
                }
            }
            let found = memchr(line_end, rest);
            if found.is_none() && can_grow {
                self.fill();
                continue;
            }
            let (start, len) = (self.start, found.unwrap_or(rest.len()));
            let is_long = found.is_none() && !self.is_drained;
            self.start += len + usize::from(found.is_some());
            self.line += u64::from(found.is_some());
            let text = &self.buffer[start + skip.min(len)..start + len];
            return Ok(Some(
                match (std::mem::replace(&mut self.is_in_long_line, is_long), fault) {
                    (true, _) => Piece::Blank,
                    _ if is_long => Piece::Bad(TOO_LONG),
                    (_, Some(fault)) => Piece::Bad(fault),
                    _ if text.is_empty() => Piece::Blank,
                    _ => Piece::Line { text, is_ended: found.is_some() },
                },
            ));
        }
    }

    fn line_end(&self) -> u8 {
        self.line_end.unwrap_or(b'\n')
    }

    /// At least doubles what waits, so that a long piece is not scanned over and over.
    fn fill(&mut self) {
        self.buffer.copy_within(self.start..self.end, 0);
        self.dropped_bytes += self.start as u64;
        (self.start, self.end) = (0, self.end - self.start);
        let size = (self.end * 2).clamp(FIRST_BUFFER_BYTES, MAX_PIECE_BYTES);
        self.buffer.resize(size.max(self.buffer.len()), 0);
        while self.end < size && !self.is_drained {
            match self.input.read(&mut self.buffer[self.end..size]) {
                Ok(len) => (self.end, self.is_drained) = (self.end + len, len == 0),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.error, self.is_drained) = (Some(error), true),
            }
        }
        let text = &self.buffer[..self.end];
        let first = || [b'\n', b'\r'].into_iter().find(|&end| memchr(end, text).is_some());
        self.line_end = self.line_end.or_else(first);
    }
}
