//! Finds the intact frames in a log's bytes as they arrive, and accounts for all other bytes.
//!
//! The scanner does no I/O. It is serializable, so that an ingest checkpoint can resume in the
//! middle of a log; its stored fields must keep their order.
//!
//! A *frame* is a checksummed block of records, numbered within its *stream*. A *resumption frame*
//! stands in for frames that were left out, and has the encrypted state of the seal's verifier.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use zstd::bulk::Decompressor;

use crate::decode::{SealMarks, decode_with_marks};
use crate::frame::{
    AGENT_STREAM, COMPRESSED, Frame, MARKER, MAX_PAYLOAD_LEN, ParseError, RESUMPTION,
};
use crate::seal::{DecodedFrame, SecretKey, Verdict, Verifier};
use crate::{DamageReason, Event, Header, Summary};

thread_local! {
    /// A decompressor and its output buffer. A server has a scanner for each host, and these are
    /// many times the size of a scanner, so the scanners of a thread share them.
    static DECOMPRESSOR: RefCell<(Decompressor<'static>, Vec<u8>)> =
        RefCell::new((Decompressor::default(), Vec::with_capacity(MAX_PAYLOAD_LEN)));
}

/// Decodes a log incrementally: [`feed`](Self::feed) it bytes, and then call
/// [`next_frame`](Self::next_frame) until that returns false.
#[derive(Serialize, Deserialize)]
pub struct Scanner {
    checksum_seed: u32,
    buffer: Vec<u8>,
    /// The number of bytes of `buffer` that have been read. The next is at the log's offset
    /// `summary.bytes`.
    consumed: usize,
    is_ended: bool,
    /// The sequence number that is expected next, by stream.
    next_sequences: BTreeMap<u16, u64>,
    summary: Summary,
    verifier: Option<Verifier>,
    /// The key that opens resumption frames. Without it, such a frame fails the seal.
    #[serde(skip)]
    resumption_key: Option<SecretKey>,
    /// The marks of the last frame, kept so that their memory is reused.
    #[serde(skip)]
    marks: SealMarks,
    #[serde(skip)]
    last_frame: LastFrame,
}

#[derive(Clone, Copy, Default)]
struct LastFrame {
    stream: u16,
    sequence: u64,
    len: usize,
}

impl Scanner {
    /// Creates a scanner for the bytes that follow the header.
    pub fn new(header: &Header, header_len: usize) -> Self {
        Self {
            checksum_seed: header.checksum_seed(),
            buffer: Vec::new(),
            consumed: 0,
            is_ended: false,
            next_sequences: BTreeMap::new(),
            summary: Summary::new(header, header_len as u64),
            verifier: None,
            resumption_key: None,
            marks: SealMarks::default(),
            last_frame: LastFrame::default(),
        }
    }

    /// Makes the scanner verify the seal. This must be called before the first frame is read.
    ///
    /// Frames that fail the seal are still decoded. Resumption frames are accepted only if
    /// `may_resume` is set.
    pub fn enable_verification(&mut self, header: &Header, key: &SecretKey, may_resume: bool) {
        self.verifier = Some(Verifier::new(header, key));
        self.resumption_key = may_resume.then(|| key.clone());
    }

    /// Returns the verdict on the frames read so far, if verification is enabled.
    pub fn verdict(&self) -> Option<&Verdict> {
        self.verifier.as_ref().map(|verifier| &verifier.verdict)
    }

    /// Returns the bytes that have been fed but not read yet.
    pub fn unread(&self) -> &[u8] {
        &self.buffer[self.consumed..]
    }

    /// Encodes a frame that can replace all frames read so far, so that the rest of the log can be
    /// verified without them. Returns no bytes without a verifier, or if its state is too large.
    pub fn resumption_frame(&self, key: &SecretKey) -> Vec<u8> {
        let state = self.verifier.as_ref().and_then(|verifier| verifier.encrypted_state(key));
        let mut bytes = Vec::new();
        if let Some(payload) = state.as_deref().filter(|state| state.len() <= MAX_PAYLOAD_LEN) {
            Frame { stream: AGENT_STREAM, flags: RESUMPTION, sequence: 0, payload, tag: None }
                .append_to(&mut bytes, self.checksum_seed, None);
        }
        bytes
    }

    /// Adds the next bytes of the log. An empty slice marks the end of the input.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.consumed);
        self.consumed = 0;
        self.buffer.extend_from_slice(bytes);
        self.is_ended = bytes.is_empty();
    }

    /// Returns whether the end of the input has been fed.
    pub fn is_ended(&self) -> bool {
        self.is_ended
    }

    /// Returns the summary of the frames read so far.
    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    /// Replaces `events` with those of the next intact frame, skipping any damage before it.
    /// Returns false if the bytes that have been fed hold no further frame.
    pub fn next_frame(&mut self, events: &mut Vec<Event>) -> bool {
        loop {
            events.clear();
            let unread = &self.buffer[self.consumed..];
            if unread.is_empty() {
                // An idle scanner holds no memory.
                self.buffer = Vec::new();
                self.consumed = 0;
                return false;
            }
            let frame = match Frame::parse(unread, self.checksum_seed) {
                Ok(frame) => frame,
                Err(ParseError::Incomplete) if !self.is_ended => return false,
                Err(error) => {
                    self.skip_to_next_marker(error);
                    continue;
                }
            };
            let len = frame.encoded_len();

            if frame.flags == RESUMPTION {
                if let Some(verifier) = &mut self.verifier
                    && let Err(reason) =
                        verifier.resume(frame.payload, self.resumption_key.as_ref())
                {
                    verifier.fail(self.summary.bytes, reason);
                }
                self.summary.note_missing_frames();
                self.summary.bytes += len as u64;
                self.consumed += len;
                continue;
            }

            let expected = self.next_sequences.entry(frame.stream).or_default();
            if frame.sequence < *expected {
                self.skip(len, DamageReason::OutOfOrder);
                continue;
            }
            if frame.sequence > *expected {
                self.summary.note_missing_frames();
            }
            *expected = frame.sequence.saturating_add(1);
            self.last_frame = LastFrame { stream: frame.stream, sequence: frame.sequence, len };

            let records_len = with_records(&frame, |records| {
                if !decode_with_marks(records, events, &mut self.marks) {
                    return None;
                }
                if let Some(verifier) = &mut self.verifier {
                    let decoded = DecodedFrame { records, marks: &self.marks, events };
                    if let Err(reason) = verifier.check(&frame, &unread[..len], &decoded) {
                        verifier.fail(self.summary.bytes, reason);
                    }
                }
                Some(records.len())
            });
            let Some(records_len) = records_len else {
                self.skip(len, DamageReason::UnreadableRecords);
                continue;
            };
            self.consumed += len;
            self.summary.record_bytes += records_len as u64;
            self.summary.add_frame(len, events);
            return true;
        }
    }

    /// Returns the stream, the sequence number and the encoded bytes of the frame that
    /// `next_frame` has just returned.
    pub fn last_frame(&self) -> (u16, u64, &[u8]) {
        let LastFrame { stream, sequence, len } = self.last_frame;
        (stream, sequence, &self.buffer[self.consumed - len..self.consumed])
    }

    /// Completes and returns the summary. Call this after the last frame has been read.
    pub fn close(&mut self) -> &Summary {
        self.summary.close();
        &self.summary
    }

    /// Skips bytes that failed to parse, up to the next place where a frame may start.
    fn skip_to_next_marker(&mut self, error: ParseError) {
        let unread = self.unread();
        let next_marker = match error {
            ParseError::Incomplete => memchr::memmem::find(&unread[1..], &MARKER),
            // The rest of a marker may not have been fed yet.
            ParseError::Invalid => memchr::memchr(MARKER[0], &unread[1..]),
        };
        let is_cut = error == ParseError::Incomplete
            && next_marker.is_none()
            && !Frame::has_wrong_length(unread, self.checksum_seed);
        let len = next_marker.map_or(unread.len(), |offset| offset + 1);
        self.skip(len, if is_cut { DamageReason::UnfinishedFrame } else { DamageReason::Corrupt });
    }

    /// Skips damaged bytes. Any damage fails the seal, except for the unfinished frame that a crash
    /// leaves in a log without an end marker.
    fn skip(&mut self, len: usize, reason: DamageReason) {
        if let Some(verifier) = &mut self.verifier
            && (reason != DamageReason::UnfinishedFrame || verifier.verdict.has_end_marker)
        {
            verifier.fail(self.summary.bytes, reason.message());
        }
        self.summary.skip(len, reason);
        self.consumed += len;
    }
}

/// Calls `read` with the frame's decompressed records. Returns `None` if the frame has unknown
/// flags or cannot be decompressed.
fn with_records<T>(frame: &Frame<'_>, read: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    match frame.flags {
        0 => read(frame.payload),
        COMPRESSED => DECOMPRESSOR.with_borrow_mut(|(decompressor, records)| {
            decompressor.decompress_to_buffer(frame.payload, records).ok()?;
            read(records)
        }),
        _ => None,
    }
}
