//! Durability, disk space and the deletion of retired slices.
//!
//! Some of this applies only to a store on a local disk, and some only to a shared one. The methods here
//! do nothing where they do not apply, so callers need not know which kind of store they have.
//!
//! A *slice* is a batch of edges and facts, and is *retired* once the store no longer lists it. The
//! *reserve* is disk space that is held back, so that retention can work on a full disk.

use parking_lot::MutexGuard;

use super::Graph;
use crate::store::Purge;
use crate::store::backend::LocalDisk;
use crate::{Result, Time};

/// Holds the retention lock, and lets its thread's writes use the disk space that the store holds back.
pub(crate) struct ReserveGuard<'a> {
    disk: Option<&'a dyn LocalDisk>,
    _lock: MutexGuard<'a, ()>,
}

impl Drop for ReserveGuard<'_> {
    fn drop(&mut self) {
        if let Some(disk) = self.disk {
            disk.set_reserve_spendable(false);
        }
    }
}

impl Graph {
    fn local_disk(&self) -> Option<&dyn LocalDisk> {
        self.store.backend.local_disk()
    }

    /// Fails while new data could not be stored, as on a full disk or a cluster without a quorum.
    pub fn check_writable(&self) -> Result<()> {
        self.store.backend.committer.check_writable()
    }

    /// Makes all writes so far durable.
    pub fn sync(&self) -> Result<()> {
        self.store.backend.committer.sync()
    }

    /// Makes all writes so far durable in the form that is smallest and quickest to open. This takes longer
    /// than `sync`.
    pub fn flush(&self) -> Result<()> {
        self.store.backend.maintenance.flush()
    }

    /// Returns the size of the store. In a cluster, that is of one replica of the listed slices.
    pub fn bytes_on_disk(&self) -> Result<u64> {
        self.store.backend.maintenance.bytes_on_disk()
    }

    /// Reads the whole of a local store, and fails if any of it is damaged.
    pub fn verify_checksums(&self) -> Result<()> {
        self.local_disk().map_or(Ok(()), LocalDisk::verify_checksums)
    }

    /// Runs work that writes so slowly that large write buffers would only make its memory grow.
    pub fn with_small_write_buffers<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let Some(disk) = self.local_disk() else { return work() };
        disk.set_small_write_buffers(true)?;
        let outcome = work();
        let restored = disk.set_small_write_buffers(false);
        outcome.and_then(|value| restored.map(|()| value))
    }

    /// On a full disk, makes room for files beside the graph, as far as retention can spare it. Call
    /// `refill_reserve` once they are written.
    pub fn lend_reserve(&self, bytes: u64) {
        if let Some(disk) = self.local_disk() {
            disk.lend_reserve(bytes);
        }
    }

    /// Takes back as much of the reserve as there is room for.
    pub fn refill_reserve(&self) {
        if let Some(disk) = self.local_disk() {
            disk.refill_reserve();
        }
    }

    /// Takes the retention lock for work that frees space or protects data, and so must go on when the disk is full.
    pub(crate) fn lock_retention_with_reserve(&self) -> ReserveGuard<'_> {
        let lock = self.lock_retention();
        let disk = self.local_disk();
        if let Some(disk) = disk {
            disk.set_reserve_spendable(true);
        }
        ReserveGuard { disk, _lock: lock }
    }

    /// Deletes the rows of the retired slices that no reader has. Returns the size before compression
    /// of the retired slices that are left. A shared store has none, and deletes rows in `sweep`.
    pub(crate) fn purge(&self, purge: Purge) -> Result<u64> {
        if let Some(disk) = self.local_disk() {
            disk.purge(purge, &|slice| Ok(self.rebuild_rows(slice)?.rows))?;
        }
        Ok(self.manifest().garbage.values().map(|slice| slice.bytes).sum())
    }

    /// In a shared store, deletes what was retired long enough before `now`, and what failed writes have left.
    pub fn sweep(&self, now: Time) -> Result<()> {
        self.store.backend.replication().map_or(Ok(()), |replication| replication.sweep(now))
    }
}
