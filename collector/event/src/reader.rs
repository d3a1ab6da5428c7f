//! Reads a log from a file or a pipe, by feeding its bytes to a [`Scanner`].

use std::io::{self, Read};

use crate::seal::{SecretKey, Verdict};
use crate::{Error, Event, Header, Scanner, Summary};

const READ_LEN: usize = 1 << 16;

pub struct LogReader<R> {
    input: R,
    header: Header,
    buffer: Vec<u8>,
    scanner: Scanner,
}

impl<R: Read> LogReader<R> {
    pub fn new(mut input: R) -> Result<Self, Error> {
        let (header, len) = Header::read(&mut input)?;
        Ok(Self { input, scanner: Scanner::new(&header, len), header, buffer: vec![0; READ_LEN] })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Returns the summary of the frames read so far.
    pub fn summary(&self) -> &Summary {
        self.scanner.summary()
    }

    /// Replaces `events` with those of the next intact frame. Returns false at the end of the
    /// input.
    pub fn next_frame(&mut self, events: &mut Vec<Event>) -> io::Result<bool> {
        while !self.scanner.next_frame(events) {
            if self.scanner.is_ended() {
                return Ok(false);
            }
            self.scanner.feed_from(&mut self.input, &mut self.buffer)?;
        }
        Ok(true)
    }

    /// Returns the stream, the sequence number and the bytes of the frame that `next_frame` has
    /// just read.
    pub fn last_frame(&self) -> (u16, u64, &[u8]) {
        self.scanner.last_frame()
    }

    /// Reads the whole log and verifies its seal. No frame may have been read before.
    pub fn verify(mut self, key: &SecretKey) -> io::Result<(Verdict, Summary)> {
        self.scanner.enable_verification(&self.header, key, true);
        let mut events = Vec::new();
        while self.next_frame(&mut events)? {}
        Ok((self.scanner.verdict().cloned().unwrap_or_default(), self.scanner.close().clone()))
    }

    /// Reads the remaining frames, and returns the summary of the whole log.
    pub fn finish(mut self) -> Result<Summary, Error> {
        let mut events = Vec::new();
        while self.next_frame(&mut events)? {}
        Ok(self.scanner.close().clone())
    }
}

impl Scanner {
    /// Feeds the scanner the result of one read from `input` into `buffer`, which may be the end of
    /// the input. It does not wait to fill the buffer, so a log can be followed while it is written.
    pub fn feed_from(&mut self, input: &mut impl Read, buffer: &mut [u8]) -> io::Result<()> {
        loop {
            match input.read(buffer) {
                Ok(len) => {
                    self.feed(&buffer[..len]);
                    return Ok(());
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
