//! Stores a `Commit` on a cluster. Its pieces and blobs are written first, and one entry of the log then
//! makes the commit count.
//!
//! A *piece* is part of an agent's upload, and a *blob* is a large value, such as a slice. The
//! *log* puts the cluster's commits in order. A *registry* lists each blob before it is written, so
//! that those of a failed commit can be deleted.

use std::mem::take;

use super::blobs::BlobBuilder;
use super::log::{LocalEffects, Log};
use super::log_state::{Garbage, LogState, Step, checkpoint_blob_name, chunk_blob_name};
use super::registry::{NewBlob, OriginalInfo, Registrar};
use super::session::Request;
use super::{pieces, slices};
use crate::store::backend::{Commit, Condition, PackedSlice};
use crate::store::{Change, InboxOp, Manifest, OriginalPart, SliceId};
use crate::{Error, Result};

/// What a commit writes before its log entry, and the steps of that entry.
#[derive(Default)]
struct StagedCommit {
    piece_writes: Vec<Request>,
    blobs: Vec<NewBlob>,
    steps: Vec<Step>,
}

impl StagedCommit {
    /// Stores `bytes` as a blob under a name. `None` deletes the blob with that name.
    fn set_named_blob(&mut self, name: String, bytes: Option<&[u8]>) {
        let builder = bytes.map(BlobBuilder::with_block);
        self.steps.push(Step::NamedBlob(name, builder.as_ref().map(|builder| builder.blob)));
        if let Some(builder) = builder {
            self.blobs.push(NewBlob { builder, original: None });
        }
    }

    fn add_inbox_op(&mut self, log: &Log, op: InboxOp<'_>) {
        match op {
            InboxOp::PutPiece { stream, offset, bytes } => {
                self.piece_writes.push(pieces::write_request(log, stream, offset, bytes));
            }
            InboxOp::DeletePieces { stream, starts, end } => {
                if let Some(&first) = starts.first() {
                    self.steps.push(Step::Discard(Garbage::Pieces(stream.to_owned(), first..=end)));
                }
            }
            InboxOp::SetLabel(stream, label) => {
                self.steps.push(Step::Label(stream.to_owned(), label));
            }
            InboxOp::SetCheckpoint(stream, checkpoint) => {
                self.set_named_blob(checkpoint_blob_name(stream), checkpoint.as_deref());
            }
            InboxOp::PutOriginal(OriginalPart { source, offset, span, arrived, bytes }) => {
                let entries_seen = log.with_state(|state, _| state.next_entry);
                let info = OriginalInfo { source, offset, span, arrived, entries_seen };
                let builder = BlobBuilder::with_block(&bytes);
                self.blobs.push(NewBlob { builder, original: Some(info) });
            }
        }
    }
}

/// Returns the next slice id that is not in use. The ids wrap around, so an old slice may be in the way.
fn unused_slice_id(state: &LogState, manifest: &Manifest) -> SliceId {
    let mut id = state.next_slice;
    while manifest.slices.contains_key(&id) {
        id = id.next_stored();
    }
    id
}

/// Does the work of `Committer::commit`, and gives the new slice its id.
pub fn commit(
    log: &Log,
    registrar: &Registrar,
    commit: &mut Commit<'_>,
    condition: &Condition<'_>,
) -> Result<bool> {
    let mut staged = StagedCommit::default();
    for op in take(&mut commit.inbox_ops) {
        staged.add_inbox_op(log, op);
    }
    // This check comes after the originals have noted how much of the log was seen, so that a writer that
    // was fenced out by then writes none of them.
    if !condition(&log.view.manifest())? {
        return Ok(false);
    }
    let mut local = LocalEffects::default();
    if let Some(PackedSlice { slice, rows }) = &mut commit.new_slice {
        let (builder, location) = slices::build_blob(rows);
        slice.location = Some(location);
        local.rows = take(rows);
        staged.blobs.push(NewBlob { builder, original: None });
    }
    if let Some((chunk, bytes)) = &commit.new_chunk {
        staged.set_named_blob(chunk_blob_name(chunk), Some(bytes));
    }
    for change in take(&mut commit.changes) {
        if change.is_stored() {
            staged.steps.push(Step::Change(Box::new(change)));
        } else {
            local.changes.push(change);
        }
    }

    let StagedCommit { piece_writes, blobs, steps } = staged;
    log.session.send_all(piece_writes)?;
    let registries = registrar.write_blobs(log, blobs)?;
    if steps.is_empty() && registries.is_empty() && local.changes.is_empty() {
        return Ok(true);
    }
    let outcome = log.commit(&mut local, &mut |state, manifest| {
        // The blobs in a registry that has been closed may already have been deleted as orphans.
        if !registries.iter().all(|&registry| state.is_registry_open(registry)) {
            return Err(Error::Unavailable("a write has taken hours".to_owned()));
        }
        let mut entry_steps = Vec::new();
        if let Some(PackedSlice { slice, .. }) = &mut commit.new_slice {
            slice.id = unused_slice_id(state, manifest);
            entry_steps.push(Step::Change(Box::new(Change::Add(slice.clone()))));
        }
        if !condition(manifest)? {
            return Ok(None);
        }
        entry_steps.extend(steps.iter().cloned());
        Ok(Some(entry_steps))
    });
    // If the commit was given up, its caller may try it again and needs the rows back.
    if let Some(packed) = &mut commit.new_slice {
        packed.rows = local.rows;
    }
    outcome
}
