//! What this process's readers see of the store.

use std::sync::Arc;

use parking_lot::Mutex;

use super::backend::Row;
use super::cache::Caches;
use super::{Change, Manifest};

#[derive(Default)]
pub(super) struct View {
    pub manifest: Mutex<Arc<Manifest>>,
    pub caches: Caches,
}

impl View {
    pub fn manifest(&self) -> Arc<Manifest> {
        self.manifest.lock().clone()
    }

    /// Makes changes at one moment. `rows` are those that they add, or `None` if nobody knows.
    pub fn apply(&self, rows: Option<&[Row]>, changes: impl IntoIterator<Item = Change>) {
        let mut manifest = self.manifest.lock();
        changes.into_iter().for_each(|change| Arc::make_mut(&mut manifest).apply(change));
        match rows {
            Some(rows) => self.caches.forget(rows),
            None => self.caches.forget_before(manifest.generation),
        }
    }
}
