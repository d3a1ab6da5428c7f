//! Adds, replaces and deletes slices.

use std::sync::Arc;

use super::backend::{Commit, Row};
use super::pack::pack;
use super::{Batch, Change, Graph, InboxOp, Level, Manifest, Purge, Reader, Slice, SliceId};
use crate::{Error, Result, Source};

impl Graph {
    /// Does nothing, and returns false, unless `holds` is true of the manifest that the commit would follow.
    pub(super) fn commit(
        &self,
        commit: &mut Commit<'_>,
        holds: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        self.store.backend.commit(commit, &|manifest| {
            let is_own = |(name, number): &(String, u64)| manifest.fence_number(name) == *number;
            self.fences.iter().all(is_own).then(|| holds(manifest)).ok_or(Error::TakenOver)
        })
    }

    /// Makes changes in memory.
    pub(crate) fn apply_in_memory(&self, changes: Vec<Change>) {
        self.store.view.apply(Some(&[]), changes);
    }

    /// Shows a batch and its source to readers, and stores neither. It waits for no writer.
    pub(crate) fn add_in_memory(&self, source: Source, batch: &Batch) -> Option<Arc<Slice>> {
        if batch.size() == 0 {
            self.apply_in_memory(vec![Change::PublishSource(source)]);
            return None;
        }
        let (id, level) = (self.store.tails.next_id(), Level::Unmerged);
        let mut slice = Slice { id, source: source.key.clone(), level, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        slice.in_memory = Some(Arc::new(self.store.tails.add(id, source.host(), &rows)));
        self.store
            .view
            .apply(Some(&rows), [Change::Add(slice.clone()), Change::PublishSource(source)]);
        Some(Arc::new(slice))
    }

    pub(crate) fn commit_changes(&self, changes: Vec<Change>) -> Result<()> {
        self.commit_changes_if(changes, |_| true).map(drop)
    }

    pub(crate) fn commit_changes_if(
        &self,
        changes: Vec<Change>,
        holds: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let _writing = self.store.writing.lock();
        self.commit(&mut Commit { changes, ..Commit::default() }, holds)
    }

    pub(super) fn offer_clock_offset(&self, boot: String, ns: i128) -> Result<i128> {
        let is_new = |manifest: &Manifest| !manifest.clock_offsets.contains_key(&boot);
        if is_new(&self.manifest()) {
            self.commit_changes_if(vec![Change::ClockOffset(boot.clone(), ns)], is_new)?;
        }
        Ok(self.manifest().clock_offsets.get(&boot).copied().unwrap_or(ns))
    }

    /// Stores a batch that belongs to no source. Returns how many edges it held.
    pub fn write_batch(&self, batch: Batch) -> Result<u64> {
        Ok(self.add_slice("", Level::Full, &batch)?.map_or(0, |slice| slice.edges))
    }

    /// Returns the slice, which is one that the source had already if that has the same contents.
    pub(crate) fn add_slice(
        &self,
        source: &str,
        level: Level,
        batch: &Batch,
    ) -> Result<Option<Slice>> {
        self.add_provisional(source, level, batch, None)
    }

    /// Adds a slice as `add` does. A new slice commits together with `description`, which then lists it
    /// as provisional.
    pub(crate) fn add_provisional(
        &self,
        source: &str,
        level: Level,
        batch: &Batch,
        mut description: Option<Source>,
    ) -> Result<Option<Slice>> {
        if batch.size() == 0 {
            return Ok(None);
        }
        let _writing = self.store.writing.lock();
        let (slice, rows) = self.pack(source, level, batch);
        let hash = slice.hash;
        if let Some(description) = &mut description {
            description.provisional.push(hash);
        }
        let same = |manifest: &Manifest| {
            manifest.slices_of(source).find(|old| old.hash == hash).map(|old| Slice::clone(old))
        };
        let mut commit = Commit { slice: Some((slice, rows)), ..Commit::default() };
        loop {
            if let Some(same) = same(&self.manifest()) {
                return Ok(Some(same));
            }
            commit.changes = Vec::from_iter(description.clone().map(Change::Source));
            if self.commit(&mut commit, |manifest| same(manifest).is_none())? {
                return Ok(commit.slice.map(|(slice, _)| slice));
            }
        }
    }

    /// Puts `batch` in the place of some slices of one source, together with the changes and the mail. Does
    /// nothing, and returns false, if one of the slices has gone or `holds` is not true.
    pub(crate) fn replace_slices(
        &self,
        old: &[Arc<Slice>],
        (level, batch): (Level, &Batch),
        (mut changes, mail): (Vec<Change>, Vec<InboxOp<'_>>),
        holds: impl Fn(&Manifest) -> bool,
    ) -> Result<bool> {
        let _writing = self.store.writing.lock();
        let first = old.first().filter(|_| batch.size() > 0);
        let slice = first.map(|first| self.pack(&first.source, level, batch));
        changes.extend(old.iter().cloned().map(Change::Retire));
        self.commit(&mut Commit { slice, chunk: None, changes, inbox_ops: mail }, |manifest| {
            old.iter().all(|slice| manifest.slices.contains_key(&slice.id)) && holds(manifest)
        })
    }

    pub(super) fn pack(&self, source: &str, level: Level, batch: &Batch) -> (Slice, Vec<Row>) {
        let id = if self.is_shared() { SliceId(0) } else { self.manifest().next_slice };
        let mut slice = Slice { id, source: source.to_owned(), level, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        (slice, rows)
    }

    /// Packs again what its pages have. Also returns the slice as it comes out of that.
    pub(super) fn rebuild_rows(&self, slice: &Slice) -> Result<(Slice, Vec<Row>)> {
        let (mut alone, mut batch, mut slice) =
            (Manifest::default(), Batch::default(), slice.clone());
        alone.apply(Change::Add(slice.clone()));
        Reader::new(&self.store, Arc::new(alone)).unpack(slice.id, &mut batch)?;
        let rows = pack(&batch, &mut slice);
        Ok((slice, rows))
    }

    /// Deletes the rows of the retired slices that no reader has. Returns the size before compression
    /// of those that are left.
    pub(crate) fn purge(&self, how: Purge) -> Result<u64> {
        self.store.backend.purge(how, &|slice| Ok(self.rebuild_rows(slice)?.1))?;
        Ok(self.manifest().garbage.values().map(|slice| slice.bytes).sum())
    }
}
