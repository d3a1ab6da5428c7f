//! Adds, replaces and deletes slices.

use std::sync::{Arc, MutexGuard};

use super::backend::{Row, Table};
use super::pack::pack;
use super::{Batch, Change, Graph, Level, Mail, Manifest, Reader, Slice, keys, lock};
use crate::{Result, Source};

/// How far to go in deleting retired slices.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purge {
    /// Only what is quick. The space comes back in time.
    SmallSlices,
    AllSlices,
    /// This rewrites the indexes of the whole store.
    AndFreeSpace,
}

impl Graph {
    pub(super) fn commit(
        &self,
        _: &MutexGuard<'_, ()>,
        mut rows: Vec<Row>,
        changes: Vec<Change>,
    ) -> Result<()> {
        rows.extend(changes.iter().flat_map(Change::rows));
        self.0.backend.write(&rows)?;
        self.show(&rows, changes);
        Ok(())
    }

    /// Makes changes in memory. `rows` are those that they add.
    pub(crate) fn show(&self, rows: &[Row], changes: Vec<Change>) {
        let mut manifest = lock(&self.0.manifest);
        self.0.caches.forget(rows);
        changes.into_iter().for_each(|change| Arc::make_mut(&mut manifest).apply(change));
    }

    /// Shows a batch and its source to readers, and stores neither. It waits for no writer.
    pub(crate) fn add_in_memory(&self, source: Source, batch: &Batch) -> Option<Arc<Slice>> {
        if batch.size() == 0 {
            self.show(&[], vec![Change::ShownSource(source)]);
            return None;
        }
        let (id, level) = (self.0.tails.next_id(), Level::Tail);
        let mut slice = Slice { id, source: source.id.clone(), level, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        slice.tail = Some(Arc::new(self.0.tails.add(id, &source.host, &rows)));
        self.show(&rows, vec![Change::Add(slice.clone()), Change::ShownSource(source)]);
        Some(Arc::new(slice))
    }

    pub(crate) fn change(&self, changes: Vec<Change>) -> Result<()> {
        self.commit(&lock(&self.0.writing), Vec::new(), changes)
    }

    pub(super) fn offer_clock_offset(&self, boot: String, ns: i128) -> Result<i128> {
        let writing = lock(&self.0.writing);
        let known = self.manifest().clock_offsets.get(&boot).copied();
        let offer = || self.commit(&writing, Vec::new(), vec![Change::ClockOffset(boot, ns)]);
        known.map_or_else(|| offer().map(|()| ns), Ok)
    }

    /// Stores a batch that belongs to no source. Returns how many edges it held.
    pub fn write(&self, batch: Batch) -> Result<u64> {
        Ok(self.add("", Level::Full, &batch)?.map_or(0, |slice| slice.edges))
    }

    /// Returns the slice, which is one that the source had already if that has the same contents.
    pub(crate) fn add(&self, source: &str, level: Level, batch: &Batch) -> Result<Option<Slice>> {
        if batch.size() == 0 {
            return Ok(None);
        }
        let writing = lock(&self.0.writing);
        let (slice, rows) = self.pack(source, level, batch);
        if let Some(same) = self.manifest().slices_of(source).find(|old| old.hash == slice.hash) {
            return Ok(Some(Slice::clone(same)));
        }
        self.commit(&writing, rows, vec![Change::Add(slice.clone())]).map(|()| Some(slice))
    }

    /// Puts `batch` in the place of some slices of one source, and makes the other changes with
    /// that. Does nothing, and returns false, if one of the slices has gone.
    pub(crate) fn replace(
        &self,
        old: Vec<Arc<Slice>>,
        (level, batch): (Level, &Batch),
        changes: Vec<Change>,
    ) -> Result<bool> {
        self.replace_with_mail(old, (level, batch), changes, Vec::new())
    }

    pub(crate) fn replace_with_mail(
        &self,
        old: Vec<Arc<Slice>>,
        (level, batch): (Level, &Batch),
        mut changes: Vec<Change>,
        mail: Vec<Mail<'_>>,
    ) -> Result<bool> {
        let (writing, mut rows) = (lock(&self.0.writing), Vec::new());
        if old.iter().any(|slice| !self.manifest().slices.contains_key(&slice.id)) {
            return Ok(false);
        }
        if let Some(first) = old.first().filter(|_| batch.size() > 0) {
            let slice;
            (slice, rows) = self.pack(&first.source, level, batch);
            changes.push(Change::Add(slice));
        }
        changes.extend(old.into_iter().map(Change::Retire));
        rows.extend(mail.into_iter().flat_map(Mail::rows));
        self.commit(&writing, rows, changes).map(|()| true)
    }

    fn pack(&self, source: &str, level: Level, batch: &Batch) -> (Slice, Vec<Row>) {
        let id = self.manifest().next_slice;
        let mut slice = Slice { id, source: source.to_owned(), level, ..Slice::default() };
        let rows = pack(batch, &mut slice);
        (slice, rows)
    }

    /// Deletes the rows of the retired slices that no reader has. Returns the size before compression
    /// of those that are left.
    pub(crate) fn purge(&self, how: Purge) -> Result<u64> {
        let mut purged = None;
        loop {
            let writing = lock(&self.0.writing);
            let Some(mut slice) = self.unread_garbage(how != Purge::SmallSlices) else { break };
            let mut alone = Manifest::default();
            alone.apply(Change::Add(slice.clone()));
            let mut batch = Batch::default();
            Reader::new(&self.0, Arc::new(alone)).unpack(slice.id, &mut batch)?;
            let mut rows = pack(&batch, &mut slice);
            rows.iter_mut().for_each(|row| row.value = None);
            self.commit(&writing, rows, vec![Change::Purged(slice.id)])?;
            let (first, last) = purged.unwrap_or((slice.id, slice.id));
            purged = Some((first.min(slice.id), last.max(slice.id)));
        }
        if let Some((first, last)) = purged.filter(|_| how == Purge::AndFreeSpace) {
            self.0.backend.settle()?;
            self.0.backend.reclaim(Table::Pages, keys::parts(first, last))?;
            self.0.backend.reclaim(Table::Pages, keys::starting_with(vec![keys::CHUNK]))?;
            for table in
                [Table::Objects, Table::Terms, Table::Loose, Table::Inbox, Table::Originals]
            {
                self.0.backend.reclaim(table, keys::everything())?;
            }
        }
        Ok(self.manifest().garbage.values().map(|slice| slice.bytes).sum())
    }

    /// An older manifest that lists a slice has its own count on it.
    fn unread_garbage(&self, is_thorough: bool) -> Option<Slice> {
        let manifest = self.manifest();
        let mut due = manifest.garbage.values().filter(|s| is_thorough || s.level < Level::Full);
        let unread = due.find(|slice| Arc::strong_count(slice) == 1);
        unread.map(|slice| Slice::clone(slice))
    }
}
