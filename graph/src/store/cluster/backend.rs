//! Opens the cluster backend, and implements each of its roles by calling the module that does the work.
//!
//! `store/backend.rs` documents the roles, and the terms that they use. Here the *log* is the
//! sequence of the cluster's commits, and a *blob* is a large value that is written once.

use std::ops::Range;
use std::sync::Arc;

use super::address::ClusterAddress;
use super::log::Log;
use super::log_state::{checkpoint_blob_name, chunk_blob_name};
use super::registry::Registrar;
use super::session::Session;
use super::slices::{STORED_SLICE_ID, SliceReader};
use super::{blobs, commit, originals, pieces, sweep};
use crate::store::backend::{Backend, Commit, Committer, Condition, Deployment, InboxReader};
use crate::store::backend::{Maintenance, PartRef, RawLogs, Replication, RowReader, Visitor};
use crate::store::format::keys::Part;
use crate::store::format::row::Table;
use crate::store::view::View;
use crate::store::{JournalChunk, Level, Manifest, OriginalPart, OriginalParts, Slice, SliceId};
use crate::{Result, Time};

struct ClusterBackend {
    log: Log,
    registrar: Registrar,
    slices: SliceReader,
}

/// Connects to a cluster, and reads the store's log into `view`.
pub(in crate::store) fn open(
    address: &ClusterAddress,
    may_create: bool,
    view: Arc<View>,
) -> Result<Backend> {
    let session = Session::open(address, may_create)?;
    let cluster = Arc::new(ClusterBackend {
        log: Log::open(session, address.store.clone(), view, may_create)?,
        registrar: Registrar::default(),
        slices: SliceReader::default(),
    });
    Ok(Backend::new(cluster.clone(), Deployment::Shared(cluster)))
}

impl ClusterBackend {
    fn read_named_blob(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let blob = self.log.with_state(|state, _| state.named_blobs.get(name).copied());
        blob.map(|blob| blobs::read_whole(&self.log.session, blob)).transpose()
    }
}

impl RowReader for ClusterBackend {
    fn is_remote(&self) -> bool {
        true
    }

    fn read_parts(&self, part: Part, wanted: &[PartRef<'_>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.slices.read_parts(&self.log.session, part, wanted)
    }

    fn scan(
        &self,
        table: Table,
        _manifest: &Manifest,
        slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        self.slices.scan(&self.log.session, table, slices, ranges, visit)
    }
}

impl Committer for ClusterBackend {
    fn id_for_packing(&self, _manifest: &Manifest) -> SliceId {
        STORED_SLICE_ID
    }

    /// A cluster's slices are stored every few seconds, so that its other servers see them, and so are small.
    fn level_for_published(&self) -> Level {
        Level::Unmerged
    }

    fn commit(&self, commit: &mut Commit<'_>, condition: &Condition<'_>) -> Result<bool> {
        commit::commit(&self.log, &self.registrar, commit, condition)
    }

    /// Does nothing, because a commit returns only once a quorum has it.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    /// Reads the log, which needs the same quorum as a write.
    fn check_writable(&self) -> Result<()> {
        self.log.refresh()
    }
}

impl InboxReader for ClusterBackend {
    fn read_piece(&self, stream: &str, offset: u64) -> Result<Option<Vec<u8>>> {
        pieces::read(&self.log, stream, offset)
    }

    fn read_checkpoint(&self, stream: &str) -> Result<Option<Vec<u8>>> {
        self.log.refresh()?;
        self.read_named_blob(&checkpoint_blob_name(stream))
    }

    fn stream_labels(&self) -> Result<Vec<(String, Vec<u8>)>> {
        self.log.refresh()?;
        Ok(self.log.with_state(|state, _| state.labels.clone().into_iter().collect()))
    }
}

impl RawLogs for ClusterBackend {
    fn read_chunk(&self, chunk: &JournalChunk) -> Result<Option<Vec<u8>>> {
        self.read_named_blob(&chunk_blob_name(chunk))
    }

    fn original_parts(self: Arc<Self>, source: &str) -> Result<OriginalParts> {
        let parts = originals::parts_of(&self.log, source)?;
        Ok(Box::new(parts.into_iter().map(move |part| {
            Ok((part.info.offset, blobs::read_whole(&self.log.session, part.blob)?))
        })))
    }

    fn for_each_original(&self, visit: &mut dyn FnMut(OriginalPart) -> Result<()>) -> Result<()> {
        originals::for_each_part(&self.log, visit)
    }

    fn drop_originals(&self, time: Time) -> Result<()> {
        originals::drop_before(&self.log, time)
    }
}

impl Maintenance for ClusterBackend {
    fn flush(&self) -> Result<()> {
        sweep::write_snapshot_if_due(&self.log, &self.registrar)
    }

    fn bytes_on_disk(&self) -> Result<u64> {
        let manifest = self.log.view.manifest();
        let locations = manifest.stored_slices().filter_map(|slice| slice.location.as_ref());
        Ok(locations.map(|location| location.blob.bytes).sum())
    }
}

impl Replication for ClusterBackend {
    fn refresh(&self) -> Result<()> {
        self.log.refresh()
    }

    fn sweep(&self, now: Time) -> Result<()> {
        self.log.refresh()?;
        sweep::delete_garbage(&self.log, now)?;
        sweep::delete_orphans(&self.log, now)?;
        sweep::write_snapshot_if_due(&self.log, &self.registrar)
    }
}
