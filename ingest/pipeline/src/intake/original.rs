//! Stores and reads an *original*, which is an agent's sealed log byte for byte, kept as evidence.
//!
//! Layout: a series of parts, each a postcard `Part` with whole frames. A part can be verified
//! without the parts before it, so retention may drop those. Crash rule: each part commits together
//! with the slices that were made from its frames.
//!
//! A *frame* is a checksummed block of the log's records, and a *slice* is a batch of edges and
//! facts.

use backtrail_event::seal::SecretKey;
use backtrail_graph::{Error, Graph, OriginalPart, OriginalParts, Result, Span, Time};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::recording::Recording;

/// One stored part. Postcard is positional, so the fields must keep their order.
#[derive(Default, Serialize, Deserialize)]
struct Part {
    header: ByteBuf,
    /// A frame that lets a verifier start here, in place of all earlier parts. The first part has none.
    resumption: ByteBuf,
    frames: ByteBuf,
}

/// Collects the bytes of a recording that have arrived since its last commit.
pub(super) struct PartBuilder {
    key: SecretKey,
    part: Part,
    /// The position in the log at which the part begins.
    offset: u64,
    /// The time at which the part begins.
    start: Time,
}

impl PartBuilder {
    /// Begins a part at the frame that the recording reads next.
    pub fn new(recording: &Recording, key: SecretKey) -> Self {
        let scanner = &recording.scanner;
        let offset = scanner.summary().bytes;
        let is_first = offset == recording.header.bytes.len() as u64;
        let part = Part {
            header: recording.header.bytes.clone().into(),
            resumption: if is_first { Vec::new() } else { scanner.resumption_frame(&key) }.into(),
            frames: scanner.unread().to_vec().into(),
        };
        Self { key, part, offset, start: recording.watermark() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.part.frames.extend_from_slice(bytes);
    }

    /// Returns the number of bytes collected so far.
    pub fn len(&self) -> usize {
        self.part.frames.len()
    }

    /// Takes the frames that the recording has read, if there are any, and begins the next part.
    pub fn take(&mut self, recording: &Recording) -> Option<OriginalPart> {
        let summary = recording.scanner.summary();
        if summary.bytes == self.offset {
            return None;
        }
        let mut finished = std::mem::replace(self, Self::new(recording, self.key.clone()));
        finished.part.frames.truncate((summary.bytes - finished.offset) as usize);
        Some(OriginalPart {
            source: recording.template.key.clone(),
            offset: finished.offset,
            span: Span::new(finished.start, recording.time(summary.end).max(finished.start)),
            arrived: Time::now(),
            bytes: postcard::to_stdvec(&finished.part).expect("a part is plain data"),
        })
    }
}

/// Reassembles what retention has left of a source's original as a `.btl` log, a part at a time.
pub struct OriginalReader {
    parts: OriginalParts,
    /// The position in the log at which the previous part ended.
    end: Option<u64>,
}

impl OriginalReader {
    /// Opens the original of the source whose key is `source`.
    pub fn new(graph: &Graph, source: &str) -> Result<Self> {
        Ok(Self { parts: graph.original_parts(source)?, end: None })
    }

    /// Returns the next bytes of the log, or `None` at its end.
    pub fn next_part(&mut self) -> Result<Option<Vec<u8>>> {
        let Some((offset, bytes)) = self.parts.next().transpose()? else { return Ok(None) };
        let Part { header, resumption, frames } =
            postcard::from_bytes(&bytes).map_err(|_| Error::Corrupt("an original"))?;
        let previous_end = self.end.replace(offset + frames.len() as u64);
        let mut output = Vec::new();
        if previous_end.is_none() {
            output.extend_from_slice(&header);
        }
        if previous_end != Some(offset) {
            output.extend_from_slice(&resumption);
        }
        output.extend_from_slice(&frames);
        Ok(Some(output))
    }
}
