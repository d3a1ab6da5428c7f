//! Reads a log from a file or a pipe.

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

    /// Of the frames read so far.
    pub fn summary(&self) -> &Summary {
        self.scanner.summary()
    }

    /// Replaces `events` with those of the next whole frame. False at the end of the input.
    pub fn next_frame(&mut self, events: &mut Vec<Event>) -> io::Result<bool> {
        while !self.scanner.next_frame(events) {
            if self.scanner.is_ended() {
                return Ok(false);
            }
            // It takes what the input has now, so that a log can be followed as it is written.
            match self.input.read(&mut self.buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => self.scanner.feed(&self.buffer[..read?]),
            }
        }
        Ok(true)
    }

    /// Reads the whole log.
    pub fn verify(mut self, key: &SecretKey) -> io::Result<(Verdict, Summary)> {
        self.scanner.enable_verification(&self.header, key, true);
        let mut events = Vec::new();
        while self.next_frame(&mut events)? {}
        Ok((self.scanner.verdict().cloned().unwrap_or_default(), self.scanner.close().clone()))
    }

    /// Reads past whatever frames are left.
    pub fn finish(mut self) -> Result<Summary, Error> {
        let mut events = Vec::new();
        while self.next_frame(&mut events)? {}
        Ok(self.scanner.close().clone())
    }
}
