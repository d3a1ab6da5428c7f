//! Writes and reads the inbox, which has the streams that agents have uploaded. `inbox_op` defines its terms.

use super::Graph;
use crate::Result;
use crate::store::InboxOp;
use crate::store::backend::Commit;

impl Graph {
    /// Applies the operations, which are durable once this returns. After an error any of the pieces may be
    /// stored, but of the other operations either all or none have taken effect.
    pub fn commit_inbox(&self, inbox_ops: Vec<InboxOp<'_>>) -> Result<()> {
        self.commit(&mut Commit { inbox_ops, ..Commit::default() }, |_| true)?;
        self.sync()
    }

    /// Returns a stream's bytes from `offset`, where one piece has ended, to where another ends.
    pub fn read_piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        self.store.backend.inbox.read_piece(stream, offset)
    }

    pub fn read_checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.store.backend.inbox.read_checkpoint(stream)
    }

    /// Returns the name and the label of each stream that has a label.
    pub fn stream_labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.store.backend.inbox.stream_labels()
    }
}
