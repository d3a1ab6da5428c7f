//! Reads, copies and expires *originals*: sealed logs as their agents sent them, kept in parts as evidence.
//! The store does not interpret their bytes. `InboxOp::PutOriginal` adds a part.

use super::Graph;
use crate::store::{InboxOp, OriginalPart, OriginalParts};
use crate::{Result, Time};

const COPIED_BYTES_PER_COMMIT: usize = 8 << 20;

impl Graph {
    /// Returns the parts of a source's original that have not expired.
    pub fn original_parts(&self, source_key: &str) -> Result<OriginalParts> {
        self.store.backend.raw_logs.clone().original_parts(source_key)
    }

    /// Deletes the parts that arrived before `time`, unless they are held.
    pub fn expire_originals(&self, time: Time) -> Result<()> {
        let _retention_lock = self.lock_retention_with_reserve();
        self.drop_originals(time)
    }

    /// Works as `expire_originals` does, for a caller that holds the retention lock.
    pub(crate) fn drop_originals(&self, time: Time) -> Result<()> {
        self.store.backend.raw_logs.drop_originals(time)
    }

    /// Visits the parts of all originals, roughly in the order of their arrival.
    pub(crate) fn for_each_original(
        &self,
        mut visit: impl FnMut(OriginalPart) -> Result<()>,
    ) -> Result<()> {
        self.store.backend.raw_logs.for_each_original(&mut visit)
    }

    pub(crate) fn copy_originals(&self, target: &Self) -> Result<()> {
        let mut pending = Vec::new();
        let mut pending_bytes = 0;
        self.for_each_original(|part| {
            pending_bytes += part.bytes.len();
            pending.push(InboxOp::PutOriginal(part));
            if pending_bytes > COPIED_BYTES_PER_COMMIT {
                target.commit_inbox(std::mem::take(&mut pending))?;
                pending_bytes = 0;
            }
            Ok(())
        })?;
        target.commit_inbox(pending)
    }
}
