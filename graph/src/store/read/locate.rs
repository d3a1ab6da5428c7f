//! Looks objects up by id: finds the slices in which each occurs, and puts its facts together from those.
//!
//! A *slice* is an immutable batch of edges and facts. An *occurrence* says that an object is in
//! one, and gives its *ordinal*, or number, there.

use std::iter::zip;
use std::ops::ControlFlow::{self, Continue};
use std::ops::Range;
use std::sync::Arc;

use super::located::{EdgeSides, LocatedObject, Occurrences};
use super::reader::Reader;
use crate::object::{Facts, Object};
use crate::store::format::keys::{self, Class};
use crate::store::format::row::Table;
use crate::store::{Occurrence, SliceId};
use crate::{Direction, Error, ObjectId, Result};

const OBJECTS_PER_LOOKUP: usize = 1024;

/// Decodes a row of `Table::Objects` into `occurrences`.
fn add_row(occurrences: &mut Occurrences, key: &[u8], value: &[u8]) -> Result<ControlFlow<()>> {
    let occurrence = keys::slice_of(key).and_then(|slice| Occurrence::decode(slice, value));
    occurrences.push(occurrence.ok_or(Error::Corrupt("an object's index entry is malformed"))?);
    Ok(Continue(()))
}

impl Reader<'_> {
    /// Returns, for each id, the occurrences that have its facts or its edges on `sides`.
    pub fn occurrences(&self, ids: &[ObjectId], sides: EdgeSides) -> Result<Vec<Occurrences>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (first, last) = match sides {
            EdgeSides::Neither => (Class::Facts, Class::Facts),
            EdgeSides::One(Direction::Back) => (Class::Causes, Class::Facts),
            EdgeSides::One(Direction::Forward) => (Class::Facts, Class::Effects),
            EdgeSides::Both => (Class::Causes, Class::Effects),
        };
        let ranges: Vec<_> = ids.iter().map(|&id| keys::object_range(id, first, last)).collect();
        let mut found = vec![Occurrences::new(); ids.len()];
        let mut visit =
            |index: usize, key: &[u8], value: &[u8]| add_row(&mut found[index], key, value);
        let mem_index = &self.store.mem_index;
        if self.is_remote {
            mem_index.scan(&self.manifest, self.host.as_deref(), &ranges, &mut visit)?;
            self.scan_visited_hosts_first(&ranges, &mut found)?;
        } else {
            let mut slices = self.manifest.slices_on_hosts(|_| true);
            self.scan_stored(Table::Objects, &mut slices, &ranges, &mut visit)?;
            mem_index.scan(&self.manifest, self.host.as_deref(), &ranges, &mut visit)?;
        }
        Ok(found)
    }

    /// Adds the stored occurrences to `found`, which has the in-memory ones, while asking few slices.
    /// An object is on one host, so one that is found on the hosts visited so far is on no other.
    fn scan_visited_hosts_first(
        &self,
        ranges: &[Range<Vec<u8>>],
        found: &mut [Occurrences],
    ) -> Result<()> {
        for occurrence in found.iter().filter_map(|occurrences| occurrences.first()) {
            self.note_visit(occurrence.slice);
        }
        let is_visited =
            |host: Option<&str>| self.visited_hosts.borrow().contains(&host.map(str::to_owned));
        let mut visited_slices = self.manifest.slices_on_hosts(is_visited);
        self.scan_stored(Table::Objects, &mut visited_slices, ranges, &mut |index, key, value| {
            add_row(&mut found[index], key, value)
        })?;

        let missing: Vec<_> = (0..found.len()).filter(|&index| found[index].is_empty()).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let ranges: Vec<_> = missing.iter().map(|&index| ranges[index].clone()).collect();
        let mut other_slices = self.manifest.slices_on_hosts(|host| !is_visited(host));
        self.scan_stored(Table::Objects, &mut other_slices, &ranges, &mut |index, key, value| {
            add_row(&mut found[missing[index]], key, value)
        })
    }

    /// Returns one object for each id, in the same order. An unknown id gives an object without facts.
    pub fn locate(&self, ids: &[ObjectId], sides: EdgeSides) -> Result<Vec<LocatedObject>> {
        self.load(ids, self.occurrences(ids, sides)?)
    }

    /// Returns the objects with these ids, in the same order, for a caller that needs no edges.
    pub fn objects(&self, ids: &[ObjectId]) -> Result<Vec<Object>> {
        let located = self.locate(ids, EdgeSides::Neither)?;
        Ok(located.into_iter().map(|located| located.object).collect())
    }

    /// Locates objects for a traversal through the shared cache, and returns them in any order.
    pub fn locate_cached(
        &self,
        ids: &[ObjectId],
        direction: Direction,
    ) -> Result<Vec<Arc<LocatedObject>>> {
        let caches = &self.store.view.caches;
        let mut objects = Vec::new();
        let mut missing = Vec::new();
        for &id in ids {
            match caches.get_object(id, direction, &self.manifest) {
                Some(cached) => objects.push(cached),
                None => missing.push(id),
            }
        }
        let cached_count = objects.len();
        objects.extend(self.locate(&missing, EdgeSides::One(direction))?.into_iter().map(Arc::new));
        // A reader whose manifest is no longer the current one may have missed rows.
        let current = self.store.view.manifest.lock();
        if Arc::ptr_eq(&current, &self.manifest) {
            for located in &objects[cached_count..] {
                caches.insert_object(located, direction, &current);
            }
        }
        Ok(objects)
    }

    /// Visits all of a slice's objects with their ordinals, in the order of those.
    ///
    /// Their occurrences are looked up in the order of their ids. In any other order, a store that has
    /// outgrown its cache would read and decompress a block for each.
    pub fn locate_all(
        &self,
        slice: SliceId,
        mut visit: impl FnMut(u32, LocatedObject) -> Result<()>,
    ) -> Result<()> {
        let ids = self.all_object_ids(slice)?;
        let mut ordinals_by_id: Vec<_> = (0..ids.len()).collect();
        ordinals_by_id.sort_unstable_by_key(|&ordinal| ids[ordinal]);
        let mut by_ordinal = vec![Occurrences::new(); ids.len()];
        for ordinals in ordinals_by_id.chunks(OBJECTS_PER_LOOKUP) {
            let ids: Vec<_> = ordinals.iter().map(|&ordinal| ids[ordinal]).collect();
            for (&ordinal, occurrences) in zip(ordinals, self.occurrences(&ids, EdgeSides::Both)?) {
                by_ordinal[ordinal] = occurrences;
            }
        }
        let mut occurrences = by_ordinal.into_iter();
        let mut ordinal = 0;
        for ids in ids.chunks(OBJECTS_PER_LOOKUP) {
            for located in self.load(ids, occurrences.by_ref().take(ids.len()).collect())? {
                visit(ordinal, located)?;
                ordinal += 1;
            }
        }
        Ok(())
    }

    /// Reads the facts of each object from its occurrences.
    fn load(&self, ids: &[ObjectId], occurrences: Vec<Occurrences>) -> Result<Vec<LocatedObject>> {
        let overlaps = self.find_overlaps(ids, &occurrences)?;
        let with_facts = occurrences.iter().flatten().filter(|occurrence| occurrence.has_facts());
        self.prefetch(with_facts.map(|occurrence| (occurrence.slice, occurrence.ordinal)))?;
        let mut objects = Vec::with_capacity(ids.len());
        for (&id, occurrences) in zip(ids, occurrences) {
            let object = match overlaps.get(&id) {
                Some(overlap) => self.load_with_two_views(id, &occurrences, overlap)?,
                None => self.load_with_one_view(id, &occurrences)?,
            };
            objects.push(LocatedObject { object, occurrences });
        }
        Ok(objects)
    }

    fn load_with_one_view(&self, id: ObjectId, occurrences: &[Occurrence]) -> Result<Object> {
        let mut facts = Facts::default();
        let mut bytes = 0;
        for occurrence in occurrences.iter().filter(|occurrence| occurrence.has_facts()) {
            bytes +=
                self.for_each_fact(occurrence.slice, occurrence.ordinal, |fact| facts.push(fact))?;
        }
        Ok(Object::new(id, facts, bytes))
    }
}
