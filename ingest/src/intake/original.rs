//! Keeps a sealed log as it came, in parts of whole frames. Each part can be verified without those before it.

use backtrail_graph::{Error, Graph, Result};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// Stored with postcard.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Part {
    pub header: ByteBuf,
    /// A frame that stands for all earlier parts.
    pub resumption: ByteBuf,
    pub frames: ByteBuf,
}

/// What is left of a source's log, a part at a time.
pub struct Original {
    graph: Graph,
    source: String,
    /// Where the last part ended, and from where to look for the next.
    end: Option<u64>,
    from: u64,
}

impl Original {
    pub fn new(graph: Graph, source: String) -> Self {
        Self { graph, source, end: None, from: 0 }
    }

    pub fn next_part(&mut self) -> Result<Option<Vec<u8>>> {
        let Some((offset, bytes)) = self.graph.original(&self.source, self.from)? else {
            return Ok(None);
        };
        let Part { header, resumption, frames } =
            postcard::from_bytes(&bytes).map_err(|_| Error::Corrupt("an original"))?;
        let lead: [&[u8]; 2] = match self.end {
            None => [&header, &resumption],
            Some(end) if end != offset => [&[], &resumption],
            Some(_) => [&[], &[]],
        };
        (self.end, self.from) = (Some(offset + frames.len() as u64), offset + 1);
        Ok(Some([lead[0], lead[1], &frames].concat()))
    }
}
