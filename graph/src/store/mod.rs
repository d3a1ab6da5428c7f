//! The stored graph: in a folder (`rocks`) or on a `cluster`. `keys` has the rows of a slice.
//!
//! The store is a set of *slices*, which never change, and a manifest that lists them. A slice and
//! its line in the manifest commit together. A reader keeps the manifest that it began with, and a
//! slice's rows are deleted only once no reader has it, so each query sees one moment.
//!
//! An import first stores its source with a gap, and replaces that last, so one that crashed is
//! visible in answers and can simply be run again.

mod backend;
mod batch;
mod block;
mod cache;
mod cluster;
mod edges;
mod fence;
mod inbox;
mod index;
mod journal;
mod keys;
mod loss;
mod manifest;
mod mem_slice;
mod merge;
mod occurrence;
mod originals;
mod overlap;
mod pack;
mod page;
mod reader;
mod reindex;
mod rocks;
pub(crate) mod terms;
mod trigrams;
mod varint;
mod verify;
mod view;
mod write;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

pub use backend::OriginalParts;
pub(crate) use backend::Purge;
pub use batch::Batch;
pub use cluster::ClusterAddress;
pub(crate) use edges::EdgeIter;
pub use inbox::InboxOp;
pub use journal::JournalChunk;
pub(crate) use loss::Loss;
pub(crate) use manifest::{Change, Level, Manifest, Slice, SliceId};
pub(crate) use occurrence::Occurrence;
pub use originals::OriginalPart;
pub(crate) use reader::{EdgeSides, LocatedObject, Reader};
pub use rocks::remove_reserve;
pub(crate) use rocks::salvage;

use parking_lot::{Mutex, MutexGuard};

use self::backend::Backend;
use self::cluster::Cluster;
use self::mem_slice::MemSliceIndex;
use self::rocks::RocksBackend;
use self::view::View;
use crate::{Gap, Result, Source, SourceId, SourceOrigin, Time};

const MAX_IMPORTED_CLOCK_STEP_NS: u128 = 60_000_000_000;

/// Its clones are the same store.
#[derive(Clone)]
pub struct Graph {
    store: Arc<Shared>,
    /// It writes only while each of these has its number.
    fences: Arc<[(String, u64)]>,
}

struct Shared {
    backend: Arc<dyn Backend>,
    view: Arc<View>,
    tails: MemSliceIndex,
    /// Held from reading the manifest until a change to it is made.
    writing: Mutex<()>,
    /// Held while slices are dropped, held or restored.
    keeping: Mutex<()>,
    /// The sources that are being added to.
    importing: Mutex<BTreeSet<String>>,
}

/// While this lives, its thread's writes may use the disk space that the store holds back.
pub(crate) struct ReserveGuard<'a> {
    backend: &'a dyn Backend,
    _lock: MutexGuard<'a, ()>,
}

impl Drop for ReserveGuard<'_> {
    fn drop(&mut self) {
        self.backend.set_reserve_spendable(false);
    }
}

impl Graph {
    /// Opens the store for writing, which one process at a time can, and makes it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::on(|view| RocksBackend::open(folder, true, view))
    }

    /// Works beside a writer, and sees what that had written by now.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        Self::on(|view| RocksBackend::open(folder, false, view))
    }

    /// Any number of processes can have a store on a cluster open. Only one at a time should make it.
    pub fn connect(address: &ClusterAddress, may_make: bool) -> Result<Self> {
        Self::on(|view| Cluster::open(address, may_make, view))
    }

    /// On a full disk, makes room for files beside the graph, as far as retention can spare it. Call
    /// `refill_reserve` once they are written.
    pub fn lend_reserve(&self, bytes: u64) {
        self.store.backend.lend_reserve(bytes);
    }

    /// Takes back as much of the reserve as there is room for.
    pub fn refill_reserve(&self) {
        self.store.backend.refill_reserve();
    }

    fn on<B: Backend + 'static>(open: impl FnOnce(Arc<View>) -> Result<B>) -> Result<Self> {
        let view = Arc::<View>::default();
        let backend = Arc::new(open(view.clone())?);
        let store = Arc::new(Shared {
            backend,
            view,
            tails: MemSliceIndex::default(),
            writing: Mutex::default(),
            keeping: Mutex::default(),
            importing: Mutex::default(),
        });
        Ok(Self { store, fences: Arc::default() })
    }

    /// Whether other processes may be writing to it.
    pub fn is_shared(&self) -> bool {
        self.store.backend.is_shared()
    }

    /// Learns what those have written. Every question begins with this.
    pub fn refresh(&self) -> Result<()> {
        self.store.backend.refresh()
    }

    /// As this process last saw it.
    pub(crate) fn manifest(&self) -> Arc<Manifest> {
        self.store.view.manifest()
    }

    pub(crate) fn latest_manifest(&self) -> Result<Arc<Manifest>> {
        self.refresh().map(|()| self.manifest())
    }

    pub(crate) fn reader(&self) -> Result<Reader<'_>> {
        self.refresh().map(|()| self.reader_without_refresh())
    }

    /// For a writer, which has seen all up to its last commit.
    pub(crate) fn reader_without_refresh(&self) -> Reader<'_> {
        Reader::new(&self.store, self.manifest())
    }

    pub(crate) fn lock_retention(&self) -> MutexGuard<'_, ()> {
        self.store.keeping.lock()
    }

    /// Takes the same lock for work that frees space or protects data, and so must go on when the disk is full.
    pub(crate) fn lock_retention_with_reserve(&self) -> ReserveGuard<'_> {
        let lock = self.lock_retention();
        self.store.backend.set_reserve_spendable(true);
        ReserveGuard { backend: &*self.store.backend, _lock: lock }
    }

    pub(crate) fn sources_with_writers(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.store.importing.lock()
    }

    pub fn put_source(&self, source: &Source) -> Result<()> {
        self.commit_changes(vec![Change::Source(source.clone())])
    }

    /// Has answers show a gap from the last that is known of a host, until this is called with `None`.
    /// That goes for answers with a connection to one of its addresses too.
    pub fn set_absence(&self, host: &str, absence: Option<(Gap, Vec<IpAddr>)>) {
        self.apply_in_memory(vec![Change::Absence(host.to_owned(), absence)]);
    }

    /// While this is true of a host, its absence stands for the gap `GapCode::NotYetStored`, which is not shown.
    pub fn set_monitored(&self, host: &str, is_attended: bool) {
        self.apply_in_memory(vec![Change::Monitor(host.to_owned(), is_attended)]);
    }

    /// In a cluster, deletes what was retired long enough before `now`, and what failed writes have left.
    pub fn sweep(&self, now: Time) -> Result<()> {
        self.store.backend.sweep(now)
    }

    /// Fails while new data could not be stored, as on a full disk or a cluster without a quorum.
    pub fn check_writable(&self) -> Result<()> {
        self.store.backend.check_writable()
    }

    /// Reads the whole store, and fails if any of it is damaged.
    pub fn verify_checksums(&self) -> Result<()> {
        self.store.backend.verify_checksums()
    }

    /// Makes all writes so far durable.
    pub fn sync(&self) -> Result<()> {
        self.store.backend.sync()
    }

    /// Does that in the form that is smallest and quickest to open, which takes longer.
    pub fn flush(&self) -> Result<()> {
        self.store.backend.flush()
    }

    /// For work that writes slowly, so that large buffers would only make its memory grow.
    pub fn with_small_write_buffers<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.store.backend.set_small_write_buffers(true)?;
        let done = work();
        let restored = self.store.backend.set_small_write_buffers(false);
        done.and_then(|done| restored.map(|()| done))
    }

    pub fn source(&self, key: &str) -> Option<Source> {
        self.manifest().sources.get(key).map(|source| Source::clone(source))
    }

    pub fn find_source(&self, id: &SourceId) -> Option<Source> {
        self.manifest().find_source(id).map(|source| Source::clone(source))
    }

    /// The stored source with this id, or else an empty one.
    pub fn source_or_new(&self, id: SourceId) -> Source {
        match self.find_source(&id) {
            Some(stored) => Source { id, ..stored },
            None => Source::new(id),
        }
    }

    pub fn sources(&self) -> Vec<Source> {
        self.manifest().sources.values().map(|source| Source::clone(source)).collect()
    }

    pub fn sources_where(&self, is_wanted: impl Fn(&Source) -> bool) -> Vec<Arc<Source>> {
        self.manifest().sources.values().filter(|source| is_wanted(source)).cloned().collect()
    }

    /// What to add to a boot's clock to get a `Time`. The first offer stands, so that a step of the wall
    /// clock between two recordings reorders nothing. An import's offer binds a recording only if the
    /// two are close, so that an import cannot move a recording to another time.
    pub fn clock_offset(&self, source: &SourceId, boot: &str, offer_ns: i128) -> Result<i128> {
        let recorded = format!("{}\0{boot}", source.host);
        let imported = format!("{recorded}\0import");
        let stored = |name: &String| self.manifest().clock_offsets.get(name).copied();
        if source.origin == SourceOrigin::Import {
            let known = stored(&imported).or_else(|| stored(&recorded));
            return known.map_or_else(|| self.offer_clock_offset(imported, offer_ns), Ok);
        }
        let close =
            stored(&imported).filter(|ns| ns.abs_diff(offer_ns) <= MAX_IMPORTED_CLOCK_STEP_NS);
        self.offer_clock_offset(recorded, close.unwrap_or(offer_ns))
    }

    pub(crate) fn copy_clock_offsets(&self, other: &Manifest) -> Result<()> {
        let mut offers = other.clock_offsets.iter();
        offers.try_for_each(|(boot, &ns)| self.offer_clock_offset(boot.clone(), ns).map(drop))
    }

    /// In a cluster, that is of one replica of the listed slices.
    pub fn bytes_on_disk(&self) -> Result<u64> {
        self.store.backend.bytes_on_disk()
    }
}
