//! The state of an open store, which all clones of its `Graph` and all their readers share.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::backend::Backend;
use super::mem_index::MemSliceIndex;
use super::view::View;

pub(super) struct StoreState {
    pub backend: Backend,
    pub view: Arc<View>,
    pub mem_index: MemSliceIndex,
    /// A writer holds this from reading the manifest until it has committed its change.
    pub write_lock: Mutex<()>,
    /// This is held while slices are dropped, put under a hold or restored.
    pub retention_lock: Mutex<()>,
    /// The keys of the sources that have a `SourceWriter` in this process.
    pub sources_with_writers: Mutex<BTreeSet<String>>,
}

impl StoreState {
    /// `view` is the one that the backend was opened with.
    pub fn new(backend: Backend, view: Arc<View>) -> Self {
        Self {
            backend,
            view,
            mem_index: MemSliceIndex::default(),
            write_lock: Mutex::default(),
            retention_lock: Mutex::default(),
            sources_with_writers: Mutex::default(),
        }
    }
}
