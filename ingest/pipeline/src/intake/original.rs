//! Keeps a sealed log as it came, in parts of whole frames. Each part can be verified without those before it.

use backtrail_event::seal::SecretKey;
use backtrail_graph::{Error, Graph, OriginalParts, Result, Span, Time};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::recording::Recording;

/// Stored with postcard.
#[derive(Default, Serialize, Deserialize)]
struct Part {
    header: ByteBuf,
    /// A frame that stands for all earlier parts.
    resumption: ByteBuf,
    frames: ByteBuf,
}

/// Gathers the bytes of a recording that have come since its last commit.
pub(super) struct PartBuilder {
    key: SecretKey,
    part: Part,
    /// Where in the log the part begins, and at what time.
    offset: u64,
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

    pub fn len(&self) -> usize {
        self.part.frames.len()
    }

    /// Takes the frames that the recording has read, if there are any, and begins the next part.
    pub fn take(&mut self, recording: &Recording) -> Option<backtrail_graph::OriginalPart> {
        let summary = recording.scanner.summary();
        if summary.bytes == self.offset {
            return None;
        }
        let mut done = std::mem::replace(self, Self::new(recording, self.key.clone()));
        done.part.frames.truncate((summary.bytes - done.offset) as usize);
        Some(backtrail_graph::OriginalPart {
            source: recording.template.key.clone(),
            offset: done.offset,
            span: Span::new(done.start, recording.time(summary.end).max(done.start)),
            arrived: Time::now(),
            bytes: postcard::to_stdvec(&done.part).expect("a part is plain data"),
        })
    }
}

/// What is left of a source's log, a part at a time.
pub struct OriginalReader {
    parts: OriginalParts,
    /// Where the last ended.
    end: Option<u64>,
}

impl OriginalReader {
    pub fn new(graph: &Graph, source: &str) -> Result<Self> {
        Ok(Self { parts: graph.original_parts(source)?, end: None })
    }

    pub fn next_part(&mut self) -> Result<Option<Vec<u8>>> {
        let Some((offset, bytes)) = self.parts.next().transpose()? else { return Ok(None) };
        let Part { header, resumption, frames } =
            postcard::from_bytes(&bytes).map_err(|_| Error::Corrupt("an original"))?;
        let lead: [&[u8]; 2] = match self.end {
            None => [&header, &resumption],
            Some(end) if end != offset => [&[], &resumption],
            Some(_) => [&[], &[]],
        };
        self.end = Some(offset + frames.len() as u64);
        Ok(Some([lead[0], lead[1], &frames].concat()))
    }
}
