//! Splits a log's text into pieces, each of which is a line or a JSON object.
//!
//! An object may span several lines, or share a line with other objects. The punctuation of an
//! array around the objects is ignored.

use std::io::{self, Read};

use memchr::{memchr, memchr_iter};
use serde_json::Value;

use crate::audit::SkipReason;

const MAX_PIECE_BYTES: usize = 16 << 20;
const MIN_BUFFER_BYTES: usize = 256 << 10;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const TOO_LONG: SkipReason = "longer than 16 MiB";
const INVALID_JSON: SkipReason = "JSON that is broken, or at least 128 deep";

pub(super) enum Piece<'a> {
    Line {
        text: &'a [u8],
        /// Whether the line has its line ending. The last line of a log may be cut short.
        is_terminated: bool,
    },
    Object(Value),
    Invalid(SkipReason),
    /// An empty line, or a later part of a line that has been reported as too long.
    Blank,
}

pub(super) struct Splitter<R> {
    input: R,
    /// `buffer[start..end]` has been read but not yet returned.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    has_input_ended: bool,
    /// The error that ended the input. It is returned once the buffer is empty.
    deferred_error: Option<io::Error>,
    /// The byte that ends a line, once one has been seen. It is a carriage return only if the start
    /// of the input has one and no line feed.
    line_ending: Option<u8>,
    is_in_overlong_line: bool,
    line_number: u64,
    /// The offset in the input of `buffer[0]`.
    buffer_offset: u64,
}

/// Returns the length of the white space and array punctuation with which `text` starts.
fn padding_len(text: &[u8]) -> usize {
    // A crash leaves zero bytes in a log, and concatenated files each bring a byte order mark.
    let is_padding = |byte: &u8| b" \t\r\0[],".contains(byte) || BYTE_ORDER_MARK.contains(byte);
    text.iter().position(|byte| !is_padding(byte)).unwrap_or(text.len())
}

impl<R: Read> Splitter<R> {
    pub fn new(input: R) -> Self {
        Self {
            input,
            buffer: Vec::new(),
            start: 0,
            end: 0,
            has_input_ended: false,
            deferred_error: None,
            line_ending: None,
            is_in_overlong_line: false,
            line_number: 1,
            buffer_offset: 0,
        }
    }

    /// Returns the offset in the input of the next piece.
    pub fn offset(&self) -> u64 {
        self.buffer_offset + self.start as u64
    }

    /// Returns the line on which the next piece begins, counting from 1.
    pub fn line_number(&self) -> u64 {
        self.line_number
    }

    /// Returns the next piece, or `None` at the end of the input. After invalid JSON, splitting
    /// resumes on the next line.
    pub fn next(&mut self) -> io::Result<Option<Piece<'_>>> {
        loop {
            let unread = &self.buffer[self.start..self.end];
            if unread.is_empty() && self.has_input_ended {
                return self.deferred_error.take().map_or(Ok(None), Err);
            }
            let line_ending = self.line_ending.unwrap_or(b'\n');
            let can_read_more = !self.has_input_ended && unread.len() < MAX_PIECE_BYTES;
            let is_empty_line = line_ending == b'\r' && unread.starts_with(b"\r");
            let padding = if is_empty_line { 0 } else { padding_len(unread) };

            let mut json_error = None;
            if unread.get(padding) == Some(&b'{') && !self.is_in_overlong_line {
                let mut objects =
                    serde_json::Deserializer::from_slice(&unread[padding..]).into_iter();
                match objects.next() {
                    Some(Ok(object)) => {
                        let len = padding + objects.byte_offset();
                        self.line_number += memchr_iter(line_ending, &unread[..len]).count() as u64;
                        self.start += len;
                        return Ok(Some(Piece::Object(object)));
                    }
                    Some(Err(error)) if error.is_eof() && can_read_more => {
                        self.fill_buffer();
                        continue;
                    }
                    Some(Err(error)) if error.is_eof() && !self.has_input_ended => {
                        json_error = Some(TOO_LONG);
                    }
                    _ => json_error = Some(INVALID_JSON),
                }
            }

            let line_len = memchr(line_ending, unread);
            if line_len.is_none() && can_read_more {
                self.fill_buffer();
                continue;
            }
            return Ok(Some(self.take_line(line_len, padding, json_error)));
        }
    }

    /// Consumes a line of `line_len` bytes and its ending, or all that is buffered if that is
    /// `None`.
    #[inline]
    fn take_line(
        &mut self,
        line_len: Option<usize>,
        padding: usize,
        json_error: Option<SkipReason>,
    ) -> Piece<'_> {
        let is_terminated = line_len.is_some();
        let len = line_len.unwrap_or(self.end - self.start);
        let text = &self.buffer[self.start + padding.min(len)..self.start + len];
        self.start += len;
        if is_terminated {
            self.start += 1;
            self.line_number += 1;
        }
        let is_overlong = !is_terminated && !self.has_input_ended;
        let was_in_overlong_line = std::mem::replace(&mut self.is_in_overlong_line, is_overlong);
        if was_in_overlong_line {
            Piece::Blank
        } else if is_overlong {
            Piece::Invalid(TOO_LONG)
        } else if let Some(reason) = json_error {
            Piece::Invalid(reason)
        } else if text.is_empty() {
            Piece::Blank
        } else {
            Piece::Line { text, is_terminated }
        }
    }

    /// Reads enough to double the unread text, so that a long piece is not scanned over and over.
    fn fill_buffer(&mut self) {
        self.buffer.copy_within(self.start..self.end, 0);
        self.buffer_offset += self.start as u64;
        self.end -= self.start;
        self.start = 0;
        let target_len = (self.end * 2).clamp(MIN_BUFFER_BYTES, MAX_PIECE_BYTES);
        self.buffer.resize(target_len.max(self.buffer.len()), 0);
        while self.end < target_len && !self.has_input_ended {
            match self.input.read(&mut self.buffer[self.end..target_len]) {
                Ok(0) => self.has_input_ended = true,
                Ok(len) => self.end += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.deferred_error = Some(error);
                    self.has_input_ended = true;
                }
            }
        }
        if self.line_ending.is_none() {
            let text = &self.buffer[..self.end];
            self.line_ending = [b'\n', b'\r'].into_iter().find(|&end| memchr(end, text).is_some());
        }
    }
}
