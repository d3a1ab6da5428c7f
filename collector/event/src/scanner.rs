//! Finds whatever is whole in a log's bytes as they come, and accounts for the rest.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zstd::bulk::Decompressor;

use crate::decode::{SealMarks, decode_with_marks};
use crate::frame::{
    AGENT_STREAM, COMPRESSED, Frame, MARKER, MAX_PAYLOAD_LEN, ParseError, RESUMPTION,
};
use crate::seal::{SecretKey, Verdict, Verifier};
use crate::{Event, Header, Summary};

const UNFINISHED: &str = "an unfinished frame";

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
    verifier: Option<Verifier>,
    /// Only with this are resumptions followed.
    #[serde(skip)]
    key: Option<SecretKey>,
    #[serde(skip)]
    marks: SealMarks,
    /// The lane, the sequence number and the length of the last frame that was read.
    #[serde(skip)]
    last_frame: (u16, u64, usize),
}

impl Scanner {
    /// For what follows a header of `len` bytes.
    pub fn new(header: &Header, len: usize) -> Self {
        Self {
            seed: header.checksum_seed(),
            buffer: Vec::new(),
            used: 0,
            is_ended: false,
            next_sequences: BTreeMap::new(),
            summary: Summary::new(header, len as u64),
            verifier: None,
            key: None,
            marks: SealMarks::default(),
            last_frame: (0, 0, 0),
        }
    }

    /// Has it check the seal, from the first frame on. Frames that fail are read all the same.
    pub fn enable_verification(&mut self, header: &Header, key: &SecretKey, may_resume: bool) {
        (self.verifier, self.key) =
            (Some(Verifier::new(header, key)), may_resume.then(|| key.clone()));
    }

    /// On the frames so far.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verifier.as_ref().map(|verifier| &verifier.verdict)
    }

    /// What it has been fed, and has yet to read.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.used..]
    }

    /// A frame that can stand for all that has been read, so that the rest can be verified without that.
    pub fn resumption_frame(&self, key: &SecretKey) -> Vec<u8> {
        let (state, mut bytes) =
            (self.verifier.as_ref().and_then(|it| it.resumption(key)), Vec::new());
        if let Some(payload) = state.as_deref().filter(|state| state.len() <= MAX_PAYLOAD_LEN) {
            Frame { stream: AGENT_STREAM, flags: RESUMPTION, sequence: 0, payload, tag: None }
                .append_to(&mut bytes, self.seed, None);
        }
        bytes
    }

    fn fail(&mut self, why: &'static str) {
        if let Some(verifier) = &mut self.verifier {
            verifier.fail(self.summary.bytes, why);
        }
    }

    fn skip(&mut self, len: usize, why: &'static str) {
        if why != UNFINISHED || self.verdict().is_some_and(|verdict| verdict.has_end_marker) {
            self.fail(why);
        }
        self.summary.skip(len, why);
        self.used += len;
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
                Err(ParseError::Incomplete) if !self.is_ended => return false,
                Err(reason) => {
                    let is_cut = reason == ParseError::Incomplete;
                    let len = match is_cut {
                        true => memchr::memmem::find(&bytes[1..], &MARKER),
                        false => memchr::memchr(MARKER[0], &bytes[1..]),
                    };
                    let is_cut =
                        is_cut && len.is_none() && !Frame::has_wrong_length(bytes, self.seed);
                    let len = len.map_or(bytes.len(), |at| at + 1);
                    self.skip(len, if is_cut { UNFINISHED } else { "corrupt data" });
                    continue;
                }
            };
            let (len, verifier) = (frame.len(), self.verifier.as_mut());
            if frame.flags == RESUMPTION {
                let resumed = verifier.map(|it| it.resume(frame.payload, self.key.as_ref()));
                if let Some(Err(why)) = resumed {
                    self.fail(why);
                }
                self.summary.note_missing_frames();
                self.summary.bytes += len as u64;
                self.used += len;
                continue;
            }
            let expected = self.next_sequences.entry(frame.stream).or_default();
            if frame.sequence < *expected {
                self.skip(len, "a frame that is repeated or out of order");
                continue;
            }
            if frame.sequence > *expected {
                self.summary.note_missing_frames();
            }
            *expected = frame.sequence.saturating_add(1);
            self.last_frame = (frame.stream, frame.sequence, len);
            let marks = &mut self.marks;
            let read = with_records(&frame, |records| {
                decode_with_marks(records, events, marks).then(|| {
                    (
                        records.len(),
                        verifier
                            .map(|it| it.check(&frame, &bytes[..len], records, (marks, events))),
                    )
                })
            });
            let Some((record_bytes, checked)) = read else {
                self.skip(len, "a frame whose records this release cannot read");
                continue;
            };
            if let Some(Err(why)) = checked {
                self.fail(why);
            }
            self.used += len;
            self.summary.record_bytes += record_bytes as u64;
            self.summary.add_frame(len, events);
            return true;
        }
    }

    /// The lane, the sequence number and the bytes of the frame that `next_frame` has just returned.
    pub fn last_frame(&self) -> (u16, u64, &[u8]) {
        let (lane, sequence, len) = self.last_frame;
        (lane, sequence, &self.buffer[self.used - len..self.used])
    }

    /// Once it has no more frames.
    pub fn close(&mut self) -> &Summary {
        self.summary.close();
        &self.summary
    }
}

fn with_records<T>(frame: &Frame<'_>, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    match frame.flags {
        0 => read(frame.payload),
        COMPRESSED => INFLATER.with_borrow_mut(|(decompressor, out)| {
            decompressor.decompress_to_buffer(frame.payload, out).ok()?;
            read(out)
        }),
        _ => None,
    }
}
