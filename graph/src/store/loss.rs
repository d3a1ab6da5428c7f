//! The manifest's record of data that a repair could not save, which is stored as JSON. Answers show a
//! gap for each loss until the data is back.

use serde::{Deserialize, Serialize};

use super::JournalChunk;
use crate::{Span, Time};

/// Losses are kept apart from a source's own gaps, which its writer replaces as it goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Loss {
    /// Anything that was stored before the repair may be missing, even whole hosts.
    Unknown { until: Time },
    /// A slice has lost some of its pages.
    Slice {
        source: String,
        span: Span,
        hash: u64,
        /// The repair has marked the source as incomplete, so all of it is back once it is complete again.
        source_was_complete: bool,
    },
    /// A chunk of a journal has lost its bytes.
    Chunk { source: String, chunk: JournalChunk },
}

impl Loss {
    /// Returns the key of the affected source, or `None` if any source may be affected.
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
