//! Implements `LocalDisk` for RocksDB: deletes retired slices, reclaims their space, and gives access to
//! the reserve that `space` keeps.
//!
//! A *slice* is a batch of edges and facts, and is *retired* once the store no longer lists it. Its
//! *pages* hold the data, and its other rows are indexes. The *reserve* is disk space that is held
//! back for a full disk.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::backend::RocksBackend;
use super::engine::Writes;
use super::layout;
use super::options::Family;
use crate::store::backend::LocalDisk;
use crate::store::format::keys;
use crate::store::format::row::{Row, Table};
use crate::store::{Change, Level, Purge, Slice, SliceId};
use crate::{Error, Result};

/// A slice is deleted in writes of this many rows, so that a small reserve is enough for each.
const DELETIONS_PER_WRITE: usize = 4096;

impl RocksBackend {
    /// Finds a retired slice that `purge` covers and that no reader has. The manifest of a reader that
    /// lists the slice has a reference to it of its own.
    fn next_deletable_slice(&self, purge: Purge) -> Option<Slice> {
        let manifest = self.view.manifest();
        let is_covered = |slice: &Slice| purge != Purge::SmallSlices || slice.level < Level::Full;
        let mut garbage = manifest.garbage.values();
        let slice = garbage.find(|slice| is_covered(slice) && Arc::strong_count(slice) == 1)?;
        Some(Slice::clone(slice))
    }

    /// Deletes a retired slice. Its pages go last, because the other keys are derived from them again after
    /// a crash. A write that finds the disk full is tried once more after `make_room`.
    fn delete_slice(
        &self,
        slice: &Slice,
        rows: &[Row],
        make_room: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (page_rows, index_rows): (Vec<_>, Vec<_>) =
            rows.iter().partition(|row| row.table == Table::Pages);
        let delete_rows = |rows: &[&Row], change: Option<&Change>| {
            let fill = |writes: &mut Writes<'_>| {
                for row in rows {
                    writes.set(Family::of_rows(slice, row.table), &row.key, None);
                }
                if let Some(change) = change {
                    layout::write_change(writes, change);
                }
            };
            match self.engine.write(fill) {
                Err(Error::DiskFull(_)) => make_room().and_then(|()| self.engine.write(fill)),
                result => result,
            }
        };
        for rows in index_rows.chunks(DELETIONS_PER_WRITE) {
            delete_rows(rows, None)?;
        }
        let purged = Change::Purged(slice.id);
        delete_rows(&page_rows, Some(&purged))?;
        self.view.apply(Some(&[]), [purged]);
        Ok(())
    }

    /// Gives back the space of deleted slices. The pages come first, because they free the most at the least cost.
    fn reclaim_space(&self, slices: &RangeInclusive<SliceId>) -> Result<()> {
        self.engine.flush()?;
        self.engine.compact(Family::Pages, keys::part_range(*slices.start(), *slices.end()))?;
        self.engine.compact(Family::Pages, keys::starting_with(vec![layout::CHUNK]))?;
        for family in
            [Family::Loose, Family::Inbox, Family::Originals, Family::Objects, Family::Terms]
        {
            self.engine.compact(family, keys::all_keys())?;
        }
        Ok(())
    }
}

impl LocalDisk for RocksBackend {
    fn purge(&self, purge: Purge, rebuild_rows: &dyn Fn(&Slice) -> Result<Vec<Row>>) -> Result<()> {
        let frees_space = purge == Purge::AndFreeSpace;
        loop {
            let mut unreclaimed = self.unreclaimed.lock();
            let Some(slice) = self.next_deletable_slice(purge) else { break };
            let deleted = match &*unreclaimed {
                Some(ids) => slice.id.min(*ids.start())..=slice.id.max(*ids.end()),
                None => slice.id..=slice.id,
            };
            if frees_space {
                *unreclaimed = Some(deleted.clone());
            }
            let make_room = || if frees_space { self.reclaim_space(&deleted) } else { Ok(()) };
            self.delete_slice(&slice, &rebuild_rows(&slice)?, make_room)?;
        }
        let unreclaimed = self.unreclaimed.lock().clone();
        if frees_space && let Some(deleted) = unreclaimed {
            self.reclaim_space(&deleted)?;
            *self.unreclaimed.lock() = None;
        }
        Ok(())
    }

    fn set_small_write_buffers(&self, are_small: bool) -> Result<()> {
        self.engine.set_small_write_buffers(are_small)
    }

    fn set_reserve_spendable(&self, is_spendable: bool) {
        self.engine.set_reserve_spendable(is_spendable);
    }

    fn lend_reserve(&self, bytes: u64) {
        if let Some(space) = self.engine.space() {
            space.lend(bytes);
        }
    }

    fn refill_reserve(&self) {
        if let Some(space) = self.engine.space() {
            space.refill();
        }
    }

    fn verify_checksums(&self) -> Result<()> {
        self.engine.verify_checksums()
    }
}
