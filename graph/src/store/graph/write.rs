//! Commits changes to the manifest, and adds and replaces slices. Every write to the backend goes through
//! `Graph::commit`, which checks the handle's fences.
//!
//! A *slice* is an immutable batch of edges and facts, and the *manifest* lists the slices. A
//! *fence* stops a process whose work another has taken over. `crate::writer` explains published
//! and provisional slices.

use std::sync::Arc;

use super::{Graph, HeldFence};
use crate::store::backend::{Commit, PackedSlice};
use crate::store::format::pack::pack;
use crate::store::{Batch, Change, InboxOp, Level, Manifest, Reader, Slice};
use crate::{Error, Result, Source};

/// One commit that puts a new slice in the place of some slices of one source.
pub(crate) struct Replacement<'a> {
    pub old: &'a [Arc<Slice>],
    /// The contents of the new slice. If this or `old` is empty, no slice is added.
    pub batch: &'a Batch,
    pub level: Level,
    /// These changes and operations commit together with the slices.
    pub changes: Vec<Change>,
    pub inbox_ops: Vec<InboxOp<'a>>,
}

impl Graph {
    /// Stores a commit if `condition` is true of the manifest that it would follow. Returns whether it did.
    /// Fails with `Error::TakenOver` if one of the handle's fences has been raised.
    pub(super) fn commit(
        &self,
        commit: &mut Commit<'_>,
        condition: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        self.store.backend.committer.commit(commit, &|manifest| {
            let is_raised = |fence: &HeldFence| manifest.fence_number(&fence.name) != fence.number;
            if self.fences.iter().any(is_raised) {
                return Err(Error::TakenOver);
            }
            Ok(condition(manifest))
        })
    }

    pub(crate) fn commit_changes(&self, changes: Vec<Change>) -> Result<()> {
        self.commit_changes_if(changes, |_| true)?;
        Ok(())
    }

    /// Stores changes if `condition` is true of the manifest that they would follow. Returns whether it did.
    pub(crate) fn commit_changes_if(
        &self,
        changes: Vec<Change>,
        condition: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let _write_lock = self.store.write_lock.lock();
        self.commit(&mut Commit { changes, ..Commit::default() }, condition)
    }

    /// Applies changes for this process's readers, without storing them.
    pub(crate) fn apply_in_memory(&self, changes: Vec<Change>) {
        self.store.view.apply(Some(&[]), changes);
    }

    /// Makes a batch and its source visible to readers, and stores neither. It waits for no other writer.
    /// Returns the in-memory slice, unless the batch is empty.
    pub(crate) fn add_in_memory(&self, source: Source, batch: &Batch) -> Option<Arc<Slice>> {
        if batch.size() == 0 {
            self.apply_in_memory(vec![Change::PublishSource(source)]);
            return None;
        }
        let id = self.store.mem_index.next_id();
        let mut slice =
            Slice { id, source: source.key.clone(), level: Level::Unmerged, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        slice.in_memory = Some(Arc::new(self.store.mem_index.add(id, source.host(), &rows)));
        let changes = [Change::Add(slice.clone()), Change::PublishSource(source)];
        self.store.view.apply(Some(&rows), changes);
        Some(Arc::new(slice))
    }

    /// Returns the level of a slice that is made from a source's in-memory slices.
    pub(crate) fn level_for_published(&self) -> Level {
        self.store.backend.committer.level_for_published()
    }

    /// Stores a batch that belongs to no source. Returns how many edges it held.
    pub fn write_batch(&self, batch: Batch) -> Result<u64> {
        Ok(self.add_slice("", Level::Full, &batch)?.map_or(0, |slice| slice.edges))
    }

    /// Stores a batch as a slice, and returns that. If the source already has a slice with the same contents,
    /// that one is returned and nothing is stored. An empty batch gives `None`.
    pub(crate) fn add_slice(
        &self,
        source_key: &str,
        level: Level,
        batch: &Batch,
    ) -> Result<Option<Slice>> {
        self.add_provisional(source_key, level, batch, None)
    }

    /// Works as `add_slice` does. A new slice commits together with `source`, which then lists it as provisional.
    pub(crate) fn add_provisional(
        &self,
        source_key: &str,
        level: Level,
        batch: &Batch,
        mut source: Option<Source>,
    ) -> Result<Option<Slice>> {
        if batch.size() == 0 {
            return Ok(None);
        }
        let _write_lock = self.store.write_lock.lock();
        let packed = self.pack(source_key, level, batch);
        let hash = packed.slice.hash;
        if let Some(source) = &mut source {
            source.provisional.push(hash);
        }
        let find_duplicate = |manifest: &Manifest| {
            let duplicate = manifest.slices_of(source_key).find(|slice| slice.hash == hash);
            duplicate.map(|slice| Slice::clone(slice))
        };
        let mut commit = Commit { new_slice: Some(packed), ..Commit::default() };
        // In a shared store, another process may add the same slice before the commit.
        loop {
            if let Some(duplicate) = find_duplicate(&self.manifest()) {
                return Ok(Some(duplicate));
            }
            commit.changes = source.iter().cloned().map(Change::Source).collect();
            if self.commit(&mut commit, |manifest| find_duplicate(manifest).is_none())? {
                return Ok(commit.new_slice.map(|packed| packed.slice));
            }
        }
    }

    /// Commits a replacement. Does nothing, and returns false, if one of the old slices has gone or
    /// `condition` is false.
    pub(crate) fn replace_slices(
        &self,
        replacement: Replacement<'_>,
        condition: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let Replacement { old, batch, level, mut changes, inbox_ops } = replacement;
        let _write_lock = self.store.write_lock.lock();
        let new_slice = match old.first() {
            Some(first) if batch.size() > 0 => Some(self.pack(&first.source, level, batch)),
            _ => None,
        };
        changes.extend(old.iter().cloned().map(Change::Retire));
        self.commit(&mut Commit { new_slice, new_chunk: None, changes, inbox_ops }, |manifest| {
            old.iter().all(|slice| manifest.slices.contains_key(&slice.id)) && condition(manifest)
        })
    }

    /// Packs a batch as the next slice. The caller holds the write lock until it has committed that.
    pub(super) fn pack(&self, source_key: &str, level: Level, batch: &Batch) -> PackedSlice {
        let id = self.store.backend.committer.id_for_packing(&self.manifest());
        let mut slice = Slice { id, source: source_key.to_owned(), level, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        PackedSlice { slice, rows }
    }

    /// Reads a slice's pages and packs them again, which gives all its rows. The slice may be a retired one.
    pub(super) fn rebuild_rows(&self, slice: &Slice) -> Result<PackedSlice> {
        let mut manifest = Manifest::default();
        manifest.apply(Change::Add(slice.clone()));
        let mut batch = Batch::default();
        Reader::new(&self.store, Arc::new(manifest)).unpack(slice.id, &mut batch)?;
        let mut slice = slice.clone();
        let rows = pack(&batch, &mut slice);
        Ok(PackedSlice { slice, rows })
    }
}
