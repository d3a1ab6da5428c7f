//! Reads whatever is whole in a log, and accounts for the rest.

use std::collections::HashMap;
use std::io::{self, Read};

use crate::frame::{COMPRESSED, Frame, HEAD_LEN, MARKER, MAX_PAYLOAD_LEN, NoFrame};
use crate::{Error, Event, Header, Summary, decode};

const READ_LEN: usize = 1 << 16;

pub struct LogReader<R> {
    input: R,
    header: Header,
    /// Input from the byte `summary.bytes` on starts at `buffer[used]`.
    buffer: Vec<u8>,
    used: usize,
    is_exhausted: bool,
    decompressor: zstd::bulk::Decompressor<'static>,
    decompressed: Vec<u8>,
    next_sequences: HashMap<u16, u64>,
    summary: Summary,
}

impl<R: Read> LogReader<R> {
    pub fn new(mut input: R) -> Result<Self, Error> {
        let (header, len) = Header::read(&mut input)?;
        Ok(Self {
            input,
            summary: Summary::new(&header, len as u64),
            header,
            buffer: Vec::new(),
            used: 0,
            is_exhausted: false,
            decompressor: zstd::bulk::Decompressor::new()?,
            decompressed: Vec::with_capacity(MAX_PAYLOAD_LEN),
            next_sequences: HashMap::new(),
        })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Of the frames read so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Replaces `events` with those of the next whole frame. False at the end of the input.
    pub fn next_frame(&mut self, events: &mut Vec<Event>) -> io::Result<bool> {
        let seed = self.header.checksum_seed();
        events.clear();
        loop {
            let bytes = &self.buffer[self.used..];
            if bytes.is_empty() && self.is_exhausted {
                return Ok(false);
            }
            let frame = match Frame::parse(bytes, seed) {
                Ok(frame) => frame,
                Err(NoFrame::Incomplete) if !self.is_exhausted => {
                    self.fill()?;
                    continue;
                }
                Err(reason) => {
                    let len = memchr::memchr(MARKER[0], &bytes[1..]).map_or(bytes.len(), |i| i + 1);
                    let is_cut = reason == NoFrame::Incomplete;
                    self.summary
                        .skip(len, if is_cut { "an unfinished frame" } else { "corrupt data" });
                    self.used += len;
                    continue;
                }
            };
            let len = HEAD_LEN + frame.payload.len();
            self.used += len;
            let expected = self.next_sequences.entry(frame.lane).or_default();
            if frame.sequence < *expected {
                self.summary.skip(len, "a frame that is repeated or out of order");
                continue;
            }
            if frame.sequence > *expected {
                self.summary.note_missing_frames();
            }
            *expected = frame.sequence.saturating_add(1);
            let is_understood = match frame.flags {
                0 => decode(frame.payload, events),
                COMPRESSED => {
                    let out = &mut self.decompressed;
                    self.decompressor.decompress_to_buffer(frame.payload, out).is_ok()
                        && decode(out, events)
                }
                _ => false,
            };
            if is_understood {
                self.summary.add_frame(len, events);
                return Ok(true);
            }
            events.clear();
            self.summary.skip(len, "a frame whose records this release cannot read");
        }
    }

    /// Reads past whatever frames are left.
    pub fn finish(mut self) -> Result<Summary, Error> {
        let mut events = Vec::new();
        while self.next_frame(&mut events)? {}
        self.summary.close();
        Ok(self.summary)
    }

    /// Takes what the input has now, so that a log can be followed as it is written.
    fn fill(&mut self) -> io::Result<()> {
        self.buffer.drain(..self.used);
        self.used = 0;
        let kept = self.buffer.len();
        self.buffer.resize(kept + READ_LEN, 0);
        let read = self.input.read(&mut self.buffer[kept..]);
        self.buffer.truncate(kept + *read.as_ref().unwrap_or(&0));
        match read {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => self.is_exhausted = read? == 0,
        }
        Ok(())
    }
}
