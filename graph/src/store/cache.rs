//! What queries share. Nearly every trace meets the same libraries, settings and daemons.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::backend::Row;
use super::keys::{self, Class};
use super::page::Page;
use super::{LocatedObject, Manifest, SliceId, mem_slice};
use crate::{Direction, Kind, ObjectId};

const PAGE_BYTES: u64 = 48 << 20;
const OBJECT_BYTES: u64 = 32 << 20;

#[derive(Clone)]
pub(super) struct Bytes;

impl Weighter<(SliceId, u32), Arc<Page>> for Bytes {
    fn weight(&self, _: &(SliceId, u32), page: &Arc<Page>) -> u64 {
        page.bytes_in_memory() as u64
    }
}

impl Weighter<(ObjectId, bool), (u64, Arc<LocatedObject>)> for Bytes {
    fn weight(&self, _: &(ObjectId, bool), (_, found): &(u64, Arc<LocatedObject>)) -> u64 {
        found.bytes_in_memory() as u64
    }
}

pub(super) struct Caches {
    /// A page never changes.
    pub pages: Cache<(SliceId, u32), Arc<Page>, Bytes>,
    /// By id and whether it is for going back, with the generation of the manifest that it is from.
    objects: Cache<(ObjectId, bool), (u64, Arc<LocatedObject>), Bytes>,
    /// Those from earlier generations no longer hold.
    first_generation: AtomicU64,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            pages: Cache::with_weighter(4096, PAGE_BYTES, Bytes),
            objects: Cache::with_weighter(32_768, OBJECT_BYTES, Bytes),
            first_generation: AtomicU64::new(0),
        }
    }
}

impl Caches {
    /// An entry holds from its own generation on, until a slice adds to it or one of its own goes.
    pub fn object(
        &self,
        id: ObjectId,
        direction: Direction,
        manifest: &Manifest,
    ) -> Option<Arc<LocatedObject>> {
        let (generation, found) = self.objects.get(&(id, direction == Direction::Back))?;
        let is_listed =
            found.occurrences.iter().all(|place| manifest.slices.contains_key(&place.slice));
        let first = self.first_generation.load(Ordering::SeqCst);
        ((first..=manifest.generation).contains(&generation) && is_listed).then_some(found)
    }

    /// `manifest` is the one that it was read from, and is locked as the current one.
    pub fn remember(&self, found: &Arc<LocatedObject>, direction: Direction, manifest: &Manifest) {
        // Few traces meet the same short process, and what is in memory is about to change.
        let is_settled = found.occurrences.iter().all(|place| place.slice < mem_slice::FIRST_ID);
        // The views of an object depend on how far its host is recorded, which changes without new rows.
        let is_settled = is_settled && found.object.imported_view().is_none();
        if is_settled && (found.object.id.kind() != Kind::Process || found.occurrences.len() > 1) {
            let key = (found.object.id, direction == Direction::Back);
            self.objects.insert(key, (manifest.generation, found.clone()));
        }
    }

    /// For a slice whose rows this process has not seen.
    pub fn forget_before(&self, generation: u64) {
        self.first_generation.store(generation, Ordering::SeqCst);
    }

    /// Under the same lock, before any reader can see the rows.
    pub fn forget(&self, rows: &[Row]) {
        let is_needed = !self.objects.is_empty();
        let added = rows.iter().filter(|_| is_needed);
        for (id, class) in added.filter_map(|row| keys::object_of(&row.key)) {
            for (other, is_back) in [(Class::Effects, true), (Class::Causes, false)] {
                if class != other as u8 {
                    self.objects.remove(&(id, is_back));
                }
            }
        }
    }
}
