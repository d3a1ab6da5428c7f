//! The manifest's record of one chunk of a source's journal, which is stored as JSON.
//! `graph::journal` adds and reads chunks.
//!
//! A *journal* is one host's events from another sensor, which are kept so that its graph can be
//! rebuilt.

use serde::{Deserialize, Serialize};

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct JournalChunk {
    pub span: Span,
    /// The lowest and the highest value of whatever, other than time, the writer looks chunks up by.
    #[serde(rename = "numbers")]
    pub lookup_range: (u64, u64),
    /// The hash of the chunk's bytes, seeded with its source's key.
    pub(super) hash: u64,
    /// How many chunks the journal had once this one was added. It is 0 if release 0.1.0 added it.
    #[serde(default)]
    pub sequence: u64,
}

impl JournalChunk {
    /// Returns the id under which the bytes are stored. Adding the same bytes again gives the same id.
    pub(super) fn id(&self) -> u128 {
        u128::from(self.span.start.0) << u64::BITS | u128::from(self.hash)
    }
}
