//! Reads objects from the store as it was at one moment.

use std::cell::{Cell, Ref, RefCell};
use std::iter::zip;
use std::ops::ControlFlow::Continue;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::backend::{Table, Visitor};
use super::block::{self, HalfEdge};
use super::keys::{self, Class, Part};
use super::page::{self, Field, FieldData, Page, Spill};
use super::{Batch, Manifest, Occurrence, Shared, Slice, SliceId, mem_slice};
use crate::object::{Facts, Object, RecordedTime};
use crate::{Direction, Error, Fact, ObjectId, Result, Span};

const MAX_CACHED_BYTES: usize = 8 << 20;
/// So many are fetched ahead at once, and fit the cache.
const PAGES_AT_ONCE: usize = 4096;
const OBJECTS_AT_ONCE: usize = 1024;
pub(super) const BAD_PAGE: Error = Error::Corrupt("a page");

/// Which of an object's edges may be asked for.
#[derive(Clone, Copy)]
pub(crate) enum EdgeSides {
    Neither,
    One(Direction),
    Both,
}

pub(crate) type Occurrences = SmallVec<[Occurrence; 2]>;

/// An object, and the places that have its facts or the edges that were asked for.
pub(crate) struct LocatedObject {
    pub object: Object,
    pub occurrences: Occurrences,
}

impl LocatedObject {
    /// About how much memory it takes.
    pub fn bytes_in_memory(&self) -> usize {
        size_of::<Self>() + self.object.bytes + size_of_val(&self.occurrences[..])
    }
}

pub(crate) struct Reader<'a> {
    store: &'a Shared,
    pub manifest: Arc<Manifest>,
    pages: RefCell<HashMap<(SliceId, u32), Arc<Page>>>,
    cached_bytes: Cell<usize>,
    host: Option<String>,
    /// In a shared store, the hosts whose slices it has read.
    met: Option<RefCell<HashSet<Option<String>>>>,
    /// By host, the time that its recordings cover. It is filled as hosts are asked for.
    pub(super) recorded_times: RefCell<HashMap<String, RecordedTime>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(store: &'a Shared, manifest: Arc<Manifest>) -> Self {
        let (pages, cached_bytes, host) = Default::default();
        let met = store.backend.is_shared().then(RefCell::default);
        Self { store, manifest, pages, cached_bytes, host, met, recorded_times: RefCell::default() }
    }

    /// For a question about one host. It may then miss what others have, and is quicker in a fleet.
    pub fn for_host(self, host: Option<&str>) -> Self {
        Self { host: host.map(str::to_owned), ..self }
    }

    pub fn without_slices(mut self, slices: &[SliceId]) -> Self {
        for id in slices {
            Arc::make_mut(&mut self.manifest).hide_slice(*id);
        }
        self
    }

    /// `id` came from this reader.
    pub fn slice(&self, id: SliceId) -> &Slice {
        &self.manifest.slices[&id]
    }

    /// Visits the rows of `Terms` that belong to listed slices, and may leave out those on other hosts and those
    /// that `keeps` does not. A range may be visited several times, for some slices each.
    pub(super) fn scan_terms(
        &self,
        host: Option<&str>,
        keeps: &dyn Fn(&Slice) -> bool,
        range: Range<Vec<u8>>,
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let (host, ranges) = (host.or(self.host.as_deref()), [range]);
        let slices =
            self.manifest.slices_on_hosts(|own| host.is_none() || own.is_none() || own == host);
        self.scan_stored(Table::Terms, &mut slices.filter(|slice| keeps(slice)), &ranges, visit)?;
        self.store.tails.scan((&self.manifest, host.map(mem_slice::host_hash)), &ranges, visit)
    }

    fn scan_stored(
        &self,
        table: Table,
        slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        self.store.backend.scan(
            table,
            (&self.manifest, slices),
            ranges,
            &mut |index, key, value| match keys::slice_of(key)
                .is_some_and(|slice| self.manifest.slices.contains_key(&slice))
            {
                true => visit(index, key, value),
                false => Ok(Continue(())),
            },
        )
    }

    pub(super) fn parts(&self, part: Part, wanted: &[(SliceId, u32)]) -> Result<Vec<Vec<u8>>> {
        let wanted = Vec::from_iter(wanted.iter().map(|&(id, number)| (self.slice(id), number)));
        let stored =
            Vec::from_iter(wanted.iter().copied().filter(|(slice, _)| slice.in_memory.is_none()));
        let mut stored = self.store.backend.parts(part, &stored)?.into_iter();
        let values = wanted.into_iter().map(|(slice, number)| match &slice.in_memory {
            Some(tail) => tail.get(&keys::part(slice.id, part, number)),
            None => stored.next().flatten(),
        });
        values.collect::<Option<_>>().ok_or(Error::Corrupt("a page is missing"))
    }

    /// Across a network, fetches together the pages with these ordinals, which are about to be read.
    pub fn prefetch(&self, ordinals: impl Iterator<Item = (SliceId, u32)>) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let (cache, held) = (&self.store.view.caches.pages, self.pages.borrow());
        let pages = ordinals.map(|(slice, ordinal)| (slice, ordinal / page::OBJECTS_PER_PAGE));
        let mut pages = Vec::from_iter(
            pages.filter(|key| key.0 < mem_slice::FIRST_ID && !held.contains_key(key)),
        );
        pages.sort_unstable();
        pages.dedup();
        pages.retain(|key| !cache.contains_key(key));
        for pages in pages.chunks(PAGES_AT_ONCE) {
            for (&key, bytes) in pages.iter().zip(self.parts(Part::Page, pages)?) {
                cache.insert(key, Arc::new(Page::parse(bytes).ok_or(BAD_PAGE)?));
            }
        }
        Ok(())
    }

    pub(super) fn is_remote(&self) -> bool {
        self.met.is_some()
    }

    fn meet(&self, slice: SliceId) {
        if let Some(met) = &self.met {
            met.borrow_mut().insert(self.manifest.host_of(self.slice(slice)).map(str::to_owned));
        }
    }

    /// The page that has this ordinal.
    fn page(&self, slice: SliceId, ordinal: u32) -> Result<Ref<'_, Page>> {
        let key = (slice, ordinal / page::OBJECTS_PER_PAGE);
        let held = || Ref::filter_map(self.pages.borrow(), |pages| Some(&**pages.get(&key)?)).ok();
        if let Some(page) = held() {
            return Ok(page);
        }
        self.meet(slice);
        let read = || {
            let page = self.parts(Part::Page, &[key])?.pop().and_then(Page::parse);
            page.map(Arc::new).ok_or(BAD_PAGE)
        };
        let page = match slice < mem_slice::FIRST_ID {
            true => self.store.view.caches.pages.get_or_insert_with(&key, read)?,
            false => read()?,
        };
        if self.cached_bytes.get() > MAX_CACHED_BYTES {
            self.pages.borrow_mut().clear();
            self.cached_bytes.set(0);
        }
        self.cached_bytes.set(self.cached_bytes.get() + page.bytes_in_memory());
        self.pages.borrow_mut().insert(key, page);
        held().ok_or(BAD_PAGE)
    }

    pub fn object_id(&self, slice: SliceId, ordinal: u32) -> Result<ObjectId> {
        self.page(slice, ordinal)?.id(ordinal).ok_or(BAD_PAGE)
    }

    pub fn object_ids(&self, slice: SliceId, ordinals: &[u32]) -> Result<Vec<ObjectId>> {
        self.prefetch(ordinals.iter().map(|&ordinal| (slice, ordinal)))?;
        ordinals.iter().map(|&ordinal| self.object_id(slice, ordinal)).collect()
    }

    /// Those of some rising ordinals whose objects first appear in the slice during `span`.
    pub fn first_seen_in<'b>(
        &self,
        slice: SliceId,
        ordinals: &'b [u32],
        span: Span,
    ) -> Result<&'b [u32]> {
        let mut failure = None;
        let mut first = |&ordinal: &u32| {
            let time =
                self.page(slice, ordinal).and_then(|page| page.first_seen(ordinal).ok_or(BAD_PAGE));
            time.map_err(|error| failure = Some(error)).unwrap_or_default()
        };
        let later = &ordinals[ordinals.partition_point(|it| first(it) < span.start)..];
        let within = &later[..later.partition_point(|it| first(it) <= span.end)];
        failure.map_or(Ok(within), Err)
    }

    /// Visits the facts that one slice has of an object. Returns how many bytes they took.
    pub fn for_each_fact(
        &self,
        slice: SliceId,
        ordinal: u32,
        mut visit: impl FnMut(Fact),
    ) -> Result<usize> {
        let page = self.page(slice, ordinal)?;
        let mut decode = |bytes: &[u8], first| {
            page::decode_facts(bytes, first, &mut visit).map(|()| bytes.len()).ok_or(BAD_PAGE)
        };
        match page.field(ordinal, Field::Facts).ok_or(BAD_PAGE)? {
            (first, FieldData::Inline(bytes)) => decode(bytes, first),
            (_, FieldData::Spilled(spills)) => {
                let sizes = spills.iter().map(|&at| decode(&self.spill(slice, at)?, at.span.start));
                sizes.sum()
            }
        }
    }

    fn spill(&self, slice: SliceId, spill: Spill) -> Result<Vec<u8>> {
        self.parts(Part::Spill, &[(slice, spill.number)])?.pop().ok_or(BAD_PAGE)
    }

    /// Visits the edges that are in the object's page, and returns the rows that have the others.
    pub(super) fn halves(
        &self,
        (slice, ordinal): (SliceId, u32),
        direction: Direction,
        visit: impl FnMut(HalfEdge),
    ) -> Result<Vec<Spill>> {
        match self.page(slice, ordinal)?.field(ordinal, direction.into()).ok_or(BAD_PAGE)? {
            (_, FieldData::Inline([])) => Ok(Vec::new()),
            (first, FieldData::Inline(bytes)) => {
                block::decode(bytes, ordinal, first, visit).map(|()| Vec::new()).ok_or(BAD_PAGE)
            }
            (_, FieldData::Spilled(spills)) => Ok(spills),
        }
    }

    pub(super) fn spilled_halves(
        &self,
        (slice, ordinal): (SliceId, u32),
        spill: Spill,
        visit: impl FnMut(HalfEdge),
    ) -> Result<()> {
        block::decode(&self.spill(slice, spill)?, ordinal, spill.span.start, visit).ok_or(BAD_PAGE)
    }

    pub fn occurrences(&self, ids: &[ObjectId], sides: EdgeSides) -> Result<Vec<Occurrences>> {
        let (first, last) = match sides {
            EdgeSides::Neither => (Class::Facts, Class::Facts),
            EdgeSides::One(Direction::Back) => (Class::Causes, Class::Facts),
            EdgeSides::One(Direction::Forward) => (Class::Facts, Class::Effects),
            EdgeSides::Both => (Class::Causes, Class::Effects),
        };
        let range = |&id: &ObjectId| keys::object_range(id, first, last);
        let (ranges, mut places) =
            (Vec::from_iter(ids.iter().map(range)), vec![Occurrences::new(); ids.len()]);
        if ids.is_empty() {
            return Ok(places);
        }
        let add = |places: &mut Occurrences, key: &[u8], value: &[u8]| {
            let place = keys::slice_of(key).and_then(|slice| Occurrence::decode(slice, value));
            places.push(place.ok_or(Error::Corrupt("an object's place"))?);
            Ok(Continue(()))
        };
        let visit = &mut |at: usize, key: &[u8], value: &[u8]| add(&mut places[at], key, value);
        let among = (&*self.manifest, self.host.as_deref().map(mem_slice::host_hash));
        let Some(met) = &self.met else {
            self.scan_stored(
                Table::Objects,
                &mut self.manifest.slices_on_hosts(|_| true),
                &ranges,
                visit,
            )?;
            return self.store.tails.scan(among, &ranges, visit).map(|()| places);
        };
        // An object is on one host, so one that is found on the hosts that have been met is on no other.
        self.store.tails.scan(among, &ranges, visit)?;
        places.iter().filter_map(|places| places.first()).for_each(|place| self.meet(place.slice));
        let is_met = |host: Option<&str>| met.borrow().contains(&host.map(str::to_owned));
        self.scan_stored(
            Table::Objects,
            &mut self.manifest.slices_on_hosts(is_met),
            &ranges,
            &mut |at, key, value| add(&mut places[at], key, value),
        )?;
        let unfound = Vec::from_iter((0..ids.len()).filter(|&at| places[at].is_empty()));
        if !unfound.is_empty() {
            let ranges = Vec::from_iter(unfound.iter().map(|&at| range(&ids[at])));
            let mut others = self.manifest.slices_on_hosts(|host| !is_met(host));
            self.scan_stored(Table::Objects, &mut others, &ranges, &mut |at, key, value| {
                add(&mut places[unfound[at]], key, value)
            })?;
        }
        Ok(places)
    }

    /// One for each id, with no facts if none are stored.
    pub fn locate(&self, ids: &[ObjectId], sides: EdgeSides) -> Result<Vec<LocatedObject>> {
        self.load(ids, self.occurrences(ids, sides)?)
    }

    /// Visits all of a slice's objects, in the order of their ordinals.
    ///
    /// Their places are looked up in the order of their ids. In any other, a store that has outgrown its
    /// cache would read and unpack a block for each.
    pub fn locate_all(
        &self,
        slice: SliceId,
        mut visit: impl FnMut(u32, LocatedObject) -> Result<()>,
    ) -> Result<()> {
        let ids = self.all_object_ids(slice)?;
        let (mut by_id, mut all) =
            (Vec::from_iter(0..ids.len()), vec![Occurrences::new(); ids.len()]);
        by_id.sort_unstable_by_key(|&at| ids[at]);
        for some in by_id.chunks(OBJECTS_AT_ONCE) {
            let ids = Vec::from_iter(some.iter().map(|&at| ids[at]));
            zip(some, self.occurrences(&ids, EdgeSides::Both)?)
                .for_each(|(&at, places)| all[at] = places);
        }
        let (mut all, mut ordinals) = (all.into_iter(), 0..);
        for ids in ids.chunks(OBJECTS_AT_ONCE) {
            let found = self.load(ids, all.by_ref().take(ids.len()).collect())?;
            zip(found, &mut ordinals).try_for_each(|(found, ordinal)| visit(ordinal, found))?;
        }
        Ok(())
    }

    fn load(&self, ids: &[ObjectId], places: Vec<Occurrences>) -> Result<Vec<LocatedObject>> {
        let overlaps = self.overlaps(ids, &places)?;
        let load = |(&id, places): (&ObjectId, Occurrences)| {
            if let Some(recordings) = overlaps.get(&id) {
                return Ok(LocatedObject {
                    object: self.load_views(id, &places, recordings)?,
                    occurrences: places,
                });
            }
            let (mut facts, mut bytes) = (Facts::default(), 0);
            for place in places.iter().filter(|place| place.has_facts()) {
                bytes += self.for_each_fact(place.slice, place.ordinal, |fact| facts.push(fact))?;
            }
            Ok(LocatedObject { object: Object::new(id, facts, bytes), occurrences: places })
        };
        let with_facts = places.iter().flatten().filter(|place| place.has_facts());
        self.prefetch(with_facts.map(|place| (place.slice, place.ordinal)))?;
        ids.iter().zip(places).map(load).collect()
    }

    /// The same for a walk, by way of the cache, and in any order.
    pub fn locate_cached(
        &self,
        ids: &[ObjectId],
        direction: Direction,
    ) -> Result<Vec<Arc<LocatedObject>>> {
        let (caches, mut found, mut missing) = (&self.store.view.caches, Vec::new(), Vec::new());
        for &id in ids {
            match caches.object(id, direction, &self.manifest) {
                Some(known) => found.push(known),
                None => missing.push(id),
            }
        }
        let known = found.len();
        found.extend(self.locate(&missing, EdgeSides::One(direction))?.into_iter().map(Arc::new));
        let current = self.store.view.manifest.lock();
        if Arc::ptr_eq(&current, &self.manifest) {
            found[known..].iter().for_each(|new| caches.remember(new, direction, &current));
        }
        Ok(found)
    }

    pub fn objects(&self, ids: &[ObjectId]) -> Result<Vec<Object>> {
        Ok(self.locate(ids, EdgeSides::Neither)?.into_iter().map(|found| found.object).collect())
    }

    pub fn all_object_ids(&self, slice: SliceId) -> Result<Vec<ObjectId>> {
        self.object_ids(slice, &Vec::from_iter(0..self.slice(slice).objects))
    }

    /// Adds all of a slice to `batch`.
    pub fn unpack(&self, slice: SliceId, batch: &mut Batch) -> Result<()> {
        let (ids, mut halves) = (self.all_object_ids(slice)?, Vec::new());
        for (ordinal, &id) in (0..).zip(&ids) {
            self.for_each_fact(slice, ordinal, |fact| batch.add_fact(id, fact.time, fact.detail))?;
            let at = (slice, ordinal);
            for spill in self.halves(at, Direction::Back, |half| halves.push(half))? {
                self.spilled_halves(at, spill, |half| halves.push(half))?;
            }
            for half in halves.drain(..) {
                let peer = *ids.get(half.peer as usize).ok_or(BAD_PAGE)?;
                batch.add_edge(half.to_edge(id, peer, Direction::Back));
            }
        }
        Ok(())
    }
}
