//! What a repair could not save. Answers show a gap for each loss until the data is back.

use serde::{Deserialize, Serialize};

use super::{JournalChunk, Manifest};
use crate::{SourceState, Span, Time};

/// Losses are kept apart from a source's own gaps, which its writer replaces as it goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Loss {
    /// Anything that was stored before the repair may be missing, even whole hosts.
    Unknown {
        until: Time,
    },
    Slice {
        source: String,
        span: Span,
        hash: u64,
        /// The repair has marked the source as incomplete, so all of it is back once it is complete again.
        source_was_complete: bool,
    },
    Chunk {
        source: String,
        chunk: JournalChunk,
    },
}

impl Loss {
    pub fn source(&self) -> Option<&str> {
        match self {
            Self::Unknown { .. } => None,
            Self::Slice { source, .. } | Self::Chunk { source, .. } => Some(source),
        }
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Unknown { until } => Span::new(Time::MIN, *until),
            Self::Slice { span, .. } => *span,
            Self::Chunk { chunk, .. } => chunk.span,
        }
    }
}

impl Manifest {
    /// Lists the losses that no restore or import has made good.
    pub fn open_losses(&self) -> impl Iterator<Item = &Loss> {
        self.losses.iter().filter(|loss| match loss {
            Loss::Unknown { .. } => true,
            Loss::Slice { source, hash, source_was_complete, .. } => {
                let is_complete = self
                    .sources
                    .get(source)
                    .is_some_and(|source| source.state == SourceState::Complete);
                let is_back = self.slices_of(source).any(|slice| slice.hash == *hash);
                !(is_back || (*source_was_complete && is_complete))
            }
            Loss::Chunk { source, chunk } => {
                self.journal_of(source).iter().all(|other| other.id() != chunk.id())
            }
        })
    }
}
