//! The writes to the *inbox*, which has what agents have sent and the stored slices do not hold yet.
//! The store does not interpret these bytes.
//!
//! A *stream* is a log that arrives as consecutive *pieces*. Its *label* says what it is, and its
//! *checkpoint* says how far it has been read. A checkpoint commits together with the slice that was
//! made of the pieces before it, and with the deletion of those pieces.

use crate::{Span, Time};

pub(super) const MAX_PIECE_BYTES: u64 = 4 << 20;

pub enum InboxOp<'a> {
    /// Stores a piece of at most 4 MiB.
    PutPiece { stream: &'a str, offset: u64, bytes: Vec<u8> },
    /// Deletes the pieces that start at the offsets in `starts`, all of which end by `end`.
    DeletePieces { stream: &'a str, starts: Vec<u64>, end: u64 },
    /// Sets the label of the named stream. `None` deletes it.
    SetLabel(&'a str, Option<Vec<u8>>),
    /// Sets the checkpoint of the named stream. `None` deletes it.
    SetCheckpoint(&'a str, Option<Vec<u8>>),
    /// Stores a part of a sealed log, which outlasts the pieces that it came in.
    PutOriginal(OriginalPart),
}

/// A part of an *original*: a sealed log as its agent sent it, which is kept as evidence.
pub struct OriginalPart {
    /// The key of the log's source.
    pub source: String,
    /// The position of the part in the log.
    pub offset: u64,
    /// The times of the part's records, by their host's clock.
    pub span: Span,
    /// When the part arrived. It ages by this clock, which is the store's and which no host can set.
    pub arrived: Time,
    pub bytes: Vec<u8>,
}
