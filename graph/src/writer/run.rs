//! Tracks the slices of one *run*: the work of one `SourceWriter`, from its opening to its end.
//! The writer shares this state with its name lookups, which must not see the slices of earlier runs.
//!
//! A *slice* is an immutable batch of edges and facts.

use std::panic::resume_unwind;
use std::thread::JoinHandle;

use crate::Result;
use crate::store::{Slice, SliceId};

#[derive(Clone, Copy)]
pub(super) struct AppendedSlice {
    pub id: SliceId,
    pub hash: u64,
}

#[derive(Default)]
pub(super) struct RunState {
    /// The slices that earlier runs have left, and that this run has not made again.
    pub earlier: Vec<SliceId>,
    /// The slices that this run has appended or taken over since its last commit.
    pub appended: Vec<AppendedSlice>,
    /// The thread that packs and writes the last batch, while the caller fills the next.
    pub pending_write: Option<JoinHandle<Result<Option<Slice>>>>,
}

impl RunState {
    /// Waits until the last batch that was appended is in the store.
    pub fn wait_for_write(&mut self) -> Result<()> {
        let Some(thread) = self.pending_write.take() else { return Ok(()) };
        if let Some(slice) = thread.join().unwrap_or_else(|panic| resume_unwind(panic))? {
            self.appended.push(AppendedSlice { id: slice.id, hash: slice.hash });
            self.earlier.retain(|&id| id != slice.id);
        }
        Ok(())
    }
}
