//! The graph on disk. `keys` has the layout.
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
mod edges;
mod folder;
mod grams;
mod inbox;
mod index;
mod journal;
mod keys;
mod manifest;
mod merge;
mod originals;
mod pack;
mod page;
mod place;
mod reader;
mod rocks;
mod tails;
pub(crate) mod terms;
mod varint;
mod write;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub use batch::Batch;
pub(crate) use edges::Edges;
pub use inbox::Mail;
pub use journal::Chunk;
pub(crate) use manifest::{Change, Level, Manifest, Slice, SliceId};
pub use originals::Original;
pub(crate) use place::Place;
pub(crate) use reader::{Located, Reader, Sides};
pub(crate) use write::Purge;

use self::backend::Backend;
use self::cache::Caches;
use self::rocks::Rocks;
use self::tails::Tails;
use crate::{Gap, Result, Source};

/// Its clones are the same store.
#[derive(Clone)]
pub struct Graph(Arc<Shared>);

struct Shared {
    backend: Box<dyn Backend>,
    caches: Caches,
    tails: Tails,
    manifest: Mutex<Arc<Manifest>>,
    /// Held from reading the manifest until a change to it is made.
    writing: Mutex<()>,
    /// Held while slices are dropped, held or restored.
    keeping: Mutex<()>,
    /// The sources that are being added to.
    importing: Mutex<BTreeSet<String>>,
}

/// No lock here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Graph {
    /// Opens the store for writing, which one process at a time can, and makes it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::on(Box::new(Rocks::open(folder)?))
    }

    /// Works beside a writer, and sees what that had written by now.
    pub fn open_read_only(folder: &Path) -> Result<Self> {
        Self::on(Box::new(Rocks::open_read_only(folder)?))
    }

    fn on(backend: Box<dyn Backend>) -> Result<Self> {
        let manifest = Mutex::new(Arc::new(Manifest::load(&*backend)?));
        let (caches, tails, writing, keeping, importing) = Default::default();
        Ok(Self(Arc::new(Shared { backend, caches, tails, manifest, writing, keeping, importing })))
    }

    pub(crate) fn manifest(&self) -> Arc<Manifest> {
        lock(&self.0.manifest).clone()
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader::new(&self.0, self.manifest())
    }

    pub(crate) fn keeping(&self) -> MutexGuard<'_, ()> {
        lock(&self.0.keeping)
    }

    pub(crate) fn importing(&self) -> MutexGuard<'_, BTreeSet<String>> {
        lock(&self.0.importing)
    }

    pub fn put_source(&self, source: &Source) -> Result<()> {
        self.change(vec![Change::Source(source.clone())])
    }

    /// Has answers show a gap from the last that is known of a host, until this is called with `None`.
    /// That goes for answers with a connection to one of its addresses too.
    pub fn set_absence(&self, host: &str, absence: Option<(Gap, Vec<IpAddr>)>) {
        self.show(&[], vec![Change::Absence(host.to_owned(), absence)]);
    }

    /// Makes all writes so far durable.
    pub fn sync(&self) -> Result<()> {
        self.0.backend.sync()
    }

    /// Does that in the form that is smallest and quickest to open, which takes longer.
    pub fn settle(&self) -> Result<()> {
        self.0.backend.settle()
    }

    /// For work that writes slowly, so that large buffers would only make its memory grow.
    pub fn frugally<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.0.backend.set_frugal(true)?;
        let done = work();
        let restored = self.0.backend.set_frugal(false);
        done.and_then(|done| restored.map(|()| done))
    }

    pub fn source(&self, id: &str) -> Result<Option<Source>> {
        Ok(self.manifest().sources.get(id).map(|source| Source::clone(source)))
    }

    pub fn sources(&self) -> Result<Vec<Source>> {
        Ok(self.manifest().sources.values().map(|source| Source::clone(source)).collect())
    }

    pub fn sources_where(&self, is_wanted: impl Fn(&Source) -> bool) -> Vec<Arc<Source>> {
        self.manifest().sources.values().filter(|source| is_wanted(source)).cloned().collect()
    }

    /// What to add to a boot's clock to get a `Time`. The first offer stands, so that a step of
    /// the wall clock between two recordings reorders nothing.
    pub fn clock_offset(&self, host: &str, boot: &str, offer_ns: i128) -> Result<i128> {
        self.offer_clock_offset(format!("{host}\0{boot}"), offer_ns)
    }

    pub(crate) fn take_clock_offsets(&self, other: &Manifest) -> Result<()> {
        let mut offers = other.clock_offsets.iter();
        offers.try_for_each(|(boot, &ns)| self.offer_clock_offset(boot.clone(), ns).map(drop))
    }

    pub fn bytes_on_disk(&self) -> Result<u64> {
        self.0.backend.bytes_on_disk()
    }
}
