//! What agents have sent and the slices on disk do not hold yet. Its bytes mean nothing to the store.
//!
//! A *stream* is pieces that follow one another. Its *bookmark* says how far it has been read, and
//! commits together with the slice that was made of that, and with the deletion of those pieces.

use super::backend::Commit;
use super::{Graph, OriginalPart};
use crate::Result;

/// Each names its stream. `None` deletes.
pub enum InboxOp<'a> {
    /// At this offset. It has at most `MAX_PIECE_BYTES`.
    PutPiece(&'a str, u64, Vec<u8>),
    /// The pieces that start at these offsets, and end by the last number, are no longer needed.
    DeletePieces(&'a str, Vec<u64>, u64),
    /// What the stream is.
    SetLabel(&'a str, Option<Vec<u8>>),
    SetCheckpoint(&'a str, Option<Vec<u8>>),
    /// What stays of some pieces.
    PutOriginal(OriginalPart),
}

pub(super) const MAX_PIECE_BYTES: u64 = 4 << 20;

impl Graph {
    /// Durable once it returns. If it fails, the pieces may be there, but of the rest all or nothing.
    pub fn commit_inbox(&self, mail: Vec<InboxOp<'_>>) -> Result<()> {
        self.commit(&mut Commit { inbox_ops: mail, ..Commit::default() }, |_| true)?;
        self.sync()
    }

    /// From `offset`, where a piece has ended, to where another does.
    pub fn read_piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.store.backend.piece(stream, offset)
    }

    pub fn read_checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.store.backend.checkpoint(stream)
    }

    /// Each with its stream.
    pub fn stream_labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.store.backend.labels()
    }
}
