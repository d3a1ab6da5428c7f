//! The caches of pages and of objects that all queries share. They pay off because nearly every trace
//! meets the same libraries, settings and daemons.
//!
//! A *page* has the facts and edges of 32 objects of one *slice*, or immutable batch. An
//! *occurrence* says that an object is in a slice. The *manifest* lists the slices, and its
//! *generation* rises with each change.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::format::keys::{self, Class};
use super::format::page::{Page, PageId};
use super::format::row::Row;
use super::{LocatedObject, Manifest};
use crate::{Direction, Kind, ObjectId};

const PAGE_CACHE_BYTES: u64 = 48 << 20;
const OBJECT_CACHE_BYTES: u64 = 32 << 20;

/// An object is cached once for each direction, because it has only the occurrences that one needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct ObjectKey {
    id: ObjectId,
    is_backward: bool,
}

impl ObjectKey {
    fn new(id: ObjectId, direction: Direction) -> Self {
        Self { id, is_backward: direction == Direction::Back }
    }
}

#[derive(Clone)]
struct CachedObject {
    /// The generation of the manifest that the object was read from.
    generation: u64,
    located: Arc<LocatedObject>,
}

#[derive(Clone)]
pub(super) struct ByteWeighter;

impl Weighter<PageId, Arc<Page>> for ByteWeighter {
    fn weight(&self, _: &PageId, page: &Arc<Page>) -> u64 {
        page.bytes_in_memory() as u64
    }
}

impl Weighter<ObjectKey, CachedObject> for ByteWeighter {
    fn weight(&self, _: &ObjectKey, cached: &CachedObject) -> u64 {
        cached.located.bytes_in_memory() as u64
    }
}

pub(super) struct Caches {
    /// Pages never change, so they need no invalidation.
    pub pages: Cache<PageId, Arc<Page>, ByteWeighter>,
    objects: Cache<ObjectKey, CachedObject, ByteWeighter>,
    /// Cached objects from earlier generations of the manifest are stale.
    oldest_valid_generation: AtomicU64,
}

impl Default for Caches {
    fn default() -> Self {
        Self {
            // The first argument is only an estimate of the number of entries.
            pages: Cache::with_weighter(4096, PAGE_CACHE_BYTES, ByteWeighter),
            objects: Cache::with_weighter(32_768, OBJECT_CACHE_BYTES, ByteWeighter),
            oldest_valid_generation: AtomicU64::new(0),
        }
    }
}

impl Caches {
    /// Returns a cached object if it is valid for `manifest`. An entry is valid from its own generation
    /// on, until a slice adds to the object or one of the object's slices is retired.
    pub fn get_object(
        &self,
        id: ObjectId,
        direction: Direction,
        manifest: &Manifest,
    ) -> Option<Arc<LocatedObject>> {
        let CachedObject { generation, located } =
            self.objects.get(&ObjectKey::new(id, direction))?;
        let mut slices = located.occurrences.iter().map(|occurrence| occurrence.slice);
        let is_listed = slices.all(|slice| manifest.slices.contains_key(&slice));
        let oldest = self.oldest_valid_generation.load(Ordering::SeqCst);
        ((oldest..=manifest.generation).contains(&generation) && is_listed).then_some(located)
    }

    /// Caches an object if that is likely to pay. The caller has read it from `manifest`, and holds the
    /// lock that keeps `manifest` the current one.
    pub fn insert_object(
        &self,
        located: &Arc<LocatedObject>,
        direction: Direction,
        manifest: &Manifest,
    ) {
        let LocatedObject { object, occurrences } = &**located;
        // An object in an in-memory slice is about to change.
        let is_changing = occurrences.iter().any(|occurrence| occurrence.slice.is_in_memory());
        // The views of an object depend on how far its host is recorded, which changes without new rows.
        let has_two_views = object.imported_view().is_some();
        // Few traces meet the same short process.
        let is_short_process = object.id.kind() == Kind::Process && occurrences.len() <= 1;
        if !is_changing && !has_two_views && !is_short_process {
            let cached = CachedObject { generation: manifest.generation, located: located.clone() };
            self.objects.insert(ObjectKey::new(object.id, direction), cached);
        }
    }

    /// Invalidates all objects that were read before `generation`. This is for a new slice whose rows this
    /// process has not seen.
    pub fn invalidate_before(&self, generation: u64) {
        self.oldest_valid_generation.store(generation, Ordering::SeqCst);
    }

    /// Invalidates the objects that new rows add to. The caller holds the manifest's lock, so no reader
    /// can see the rows yet.
    pub fn invalidate_objects_in(&self, rows: &[Row]) {
        if self.objects.is_empty() {
            return;
        }
        for (id, class) in rows.iter().filter_map(|row| keys::object_of(&row.key)) {
            if class != Class::Effects as u8 {
                self.objects.remove(&ObjectKey::new(id, Direction::Back));
            }
            if class != Class::Causes as u8 {
                self.objects.remove(&ObjectKey::new(id, Direction::Forward));
            }
        }
    }
}
