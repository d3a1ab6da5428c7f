//! Reads the text of a sensor's log into sensor events.
//!
//! The [`Splitter`] cuts the text into lines and JSON objects, and the [`Parser`] recognises the
//! format of each piece on its own. A piece that cannot be parsed is counted and skipped.

mod dates;
mod decompress;
mod error;
mod parser;
mod splitter;
#[cfg(test)]
mod tests;

use std::io::Read;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

pub use self::dates::DateOptions;
pub use self::decompress::decompress;
pub use self::error::Error;
use self::parser::Parser;
pub use self::parser::{ReadStats, SkippedLines};
use self::splitter::Splitter;
use crate::{ParsedEvent, audit};

/// Reading stops after this many bytes in a row that hold no event.
const MAX_UNREADABLE_BYTES: u64 = 64 << 20;

/// Reads one uncompressed log, in UTF-8 or in UTF-16 with a byte order mark.
pub struct Reader<R> {
    splitter: Splitter<DecodeReaderBytes<R, Vec<u8>>>,
    parser: Parser,
    /// The offset at which the last piece that held an event or a record ends.
    last_useful_offset: Option<u64>,
    has_input_ended: bool,
    /// The error that ended the input. It is returned after the last event.
    deferred_error: Option<Error>,
}

impl<R: Read> Reader<R> {
    pub fn new(input: R, options: DateOptions) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(input);
        Self {
            splitter: Splitter::new(text),
            parser: Parser::new(options),
            last_useful_offset: None,
            has_input_ended: false,
            deferred_error: None,
        }
    }

    pub fn stats(&self) -> &ReadStats {
        self.parser.stats()
    }

    /// Returns the next event, or `None` at the end of the log. An error comes only after all the
    /// events that could be read before it.
    pub fn next_event(&mut self) -> Result<Option<ParsedEvent>, Error> {
        loop {
            if let Some(event) = self.parser.pop_event(self.has_input_ended) {
                return Ok(Some(event));
            }
            if self.has_input_ended {
                return self.deferred_error.take().map_or(Ok(None), Err);
            }
            match self.read_piece() {
                Ok(has_more) => self.has_input_ended = !has_more,
                Err(error) => {
                    self.has_input_ended = true;
                    self.deferred_error = Some(error);
                }
            }
        }
    }

    /// Gives the parser one piece. Returns false at the end of the input.
    fn read_piece(&mut self) -> Result<bool, Error> {
        let line = self.splitter.line_number();
        let is_useful = match self.splitter.next().map_err(|cause| Error::Io { line, cause })? {
            Some(piece) => self.parser.add_piece(piece, line)?,
            None if self.last_useful_offset.is_some() => return Ok(false),
            None => return Err(self.not_a_log_error()),
        };
        let offset = self.splitter.offset();
        if is_useful {
            self.last_useful_offset = Some(offset);
        }
        match self.last_useful_offset {
            None if offset > MAX_UNREADABLE_BYTES => Err(self.not_a_log_error()),
            Some(last) if offset - last > MAX_UNREADABLE_BYTES => {
                Err(Error::TooMuchUnreadable(line))
            }
            _ => Ok(true),
        }
    }

    /// Returns an error with the commonest reason for skipping, preferring any specific reason to
    /// the general one.
    fn not_a_log_error(&self) -> Error {
        let reasons = self.stats().skipped.iter();
        let best = reasons
            .max_by_key(|(reason, skipped)| (**reason != audit::NOT_A_RECORD, skipped.count));
        match best {
            Some((reason, skipped)) => Error::UnknownFormat { line: skipped.lines[0], reason },
            None => Error::Empty,
        }
    }
}
