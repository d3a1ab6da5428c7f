//! Finds whatever is whole in a log's bytes as they come, and accounts for the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zstd::bulk::Decompressor;

use crate::frame::{COMPRESSED, Frame, HEAD_LEN, MARKER, MAX_PAYLOAD_LEN, NoFrame};
use crate::{Event, Header, Summary, decode};

thread_local! {
    /// A server has a scanner for each of its hosts, and this is many times the size of one.
    static INFLATER: RefCell<(Decompressor<'static>, Vec<u8>)> =
        RefCell::new((Decompressor::default(), Vec::with_capacity(MAX_PAYLOAD_LEN)));
}

#[derive(Serialize, Deserialize)]
pub struct Scanner {
    seed: u32,
    /// Input from the byte `summary.bytes` on starts at `buffer[used]`.
    buffer: Vec<u8>,
    used: usize,
    is_ended: bool,
    next_sequences: BTreeMap<u16, u64>,
    summary: Summary,
}

impl Scanner {
    /// For what follows a header of `len` bytes.
    pub fn new(header: &Header, len: usize) -> Self {
        let (seed, summary) = (header.checksum_seed(), Summary::new(header, len as u64));
        let (buffer, used, is_ended, next_sequences) = Default::default();
        Self { seed, buffer, used, is_ended, next_sequences, summary }
    }

    /// No bytes are the end of the input.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.used));
        self.buffer.extend_from_slice(bytes);
        self.is_ended = bytes.is_empty();
    }

    pub fn is_ended(&self) -> bool {
        self.is_ended
    }

    /// Of the frames so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Replaces `events` with those of the next whole frame. False if it has been fed no more.
    pub fn next_frame(&mut self, events: &mut Vec<Event>) -> bool {
        loop {
            events.clear();
            let bytes = &self.buffer[self.used..];
            if bytes.is_empty() {
                (self.buffer, self.used) = (Vec::new(), 0);
                return false;
            }
            let frame = match Frame::parse(bytes, self.seed) {
                Ok(frame) => frame,
                Err(NoFrame::Incomplete) if !self.is_ended => return false,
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
            match records(&frame, events) {
                Some(record_bytes) => {
                    self.summary.record_bytes += record_bytes as u64;
                    self.summary.add_frame(len, events);
                    return true;
                }
                None => self.summary.skip(len, "a frame whose records this release cannot read"),
            }
        }
    }

    /// Once it has no more frames.
    pub fn close(&mut self) -> &Summary {
        self.summary.close();
        &self.summary
    }
}

/// Returns how many bytes they took.
fn records(frame: &Frame<'_>, events: &mut Vec<Event>) -> Option<usize> {
    match frame.flags {
        0 => decode(frame.payload, events).then_some(frame.payload.len()),
        COMPRESSED => INFLATER.with_borrow_mut(|(decompressor, out)| {
            let len = decompressor.decompress_to_buffer(frame.payload, out).ok()?;
            decode(out, events).then_some(len)
        }),
        _ => None,
    }
}
