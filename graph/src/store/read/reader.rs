//! The `Reader`, and its access to single slices: their rows, their pages, and one object's facts and
//! edges in a page. It hides whether a slice is stored or only in memory.
//!
//! A *slice* is an immutable batch of edges and facts, and the *manifest* lists the slices. An
//! object's *ordinal* is its number in a slice. A *page* has 32 objects, and what is too large for
//! it *spills* into rows of its own.

use std::cell::{Cell, Ref, RefCell};
use std::ops::ControlFlow::Continue;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::object::RecordedTime;
use crate::store::backend::{PartRef, Visitor};
use crate::store::format::block::{self, HalfEdge};
use crate::store::format::keys::{self, Part};
use crate::store::format::page::{self, Field, FieldData, Page, PageId, Spill};
use crate::store::format::row::Table;
use crate::store::state::StoreState;
use crate::store::{Batch, Manifest, Slice, SliceId};
use crate::{Direction, Error, Fact, ObjectId, Result, Span};

/// A reader lets go of its pages once they take more memory than this.
const MAX_PINNED_BYTES: usize = 8 << 20;
/// This many pages are fetched ahead in one call, and fit the shared cache.
const PAGES_PER_PREFETCH: usize = 4096;
const BAD_PAGE: Error = Error::Corrupt("a page is malformed");

/// One query's view of the store. The slices in its manifest stay readable for as long as it lives.
pub(crate) struct Reader<'a> {
    pub(super) store: &'a StoreState,
    pub manifest: Arc<Manifest>,
    /// The pages that were read lately, which are quicker to reach here than in the shared cache.
    pinned_pages: RefCell<HashMap<PageId, Arc<Page>>>,
    pinned_bytes: Cell<usize>,
    /// The only host that the query is about, if there is one.
    pub(super) host: Option<String>,
    /// Whether the rows are across a network.
    pub(super) is_remote: bool,
    /// The hosts whose slices have been read. Only a remote reader notes them.
    pub(super) visited_hosts: RefCell<HashSet<Option<String>>>,
    /// The time that each host's recordings cover, filled in as hosts are asked for.
    pub(super) recorded_times: RefCell<HashMap<String, RecordedTime>>,
}

impl<'a> Reader<'a> {
    pub(in crate::store) fn new(store: &'a StoreState, manifest: Arc<Manifest>) -> Self {
        Self {
            store,
            manifest,
            pinned_pages: RefCell::default(),
            pinned_bytes: Cell::new(0),
            host: None,
            is_remote: store.backend.rows.is_remote(),
            visited_hosts: RefCell::default(),
            recorded_times: RefCell::default(),
        }
    }

    /// Lets the reader miss what other hosts have, which makes a query about one host quicker in a fleet.
    pub fn for_host(self, host: Option<&str>) -> Self {
        Self { host: host.map(str::to_owned), ..self }
    }

    /// Hides some slices from this reader.
    pub fn without_slices(mut self, slices: &[SliceId]) -> Self {
        for &id in slices {
            Arc::make_mut(&mut self.manifest).hide_slice(id);
        }
        self
    }

    /// Returns a slice's record. Panics unless `id` came from this reader.
    pub fn slice(&self, id: SliceId) -> &Slice {
        &self.manifest.slices[&id]
    }

    /// Visits the rows that some stored slices have in each range. It may visit those of other slices too,
    /// but only of slices that the manifest lists.
    pub(super) fn scan_stored(
        &self,
        table: Table,
        slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let mut visit_listed = |range_index: usize, key: &[u8], value: &[u8]| {
            let is_listed =
                keys::slice_of(key).is_some_and(|slice| self.manifest.slices.contains_key(&slice));
            if is_listed { visit(range_index, key, value) } else { Ok(Continue(())) }
        };
        self.store.backend.rows.scan(table, &self.manifest, slices, ranges, &mut visit_listed)
    }

    /// Returns the value of each wanted row of `Table::Pages`.
    pub(super) fn read_parts(&self, part: Part, wanted: &[PartRef<'_>]) -> Result<Vec<Vec<u8>>> {
        let stored: Vec<_> =
            wanted.iter().copied().filter(|row| row.slice.in_memory.is_none()).collect();
        let mut stored_values = self.store.backend.rows.read_parts(part, &stored)?.into_iter();
        let values = wanted.iter().map(|&PartRef { slice, number }| match &slice.in_memory {
            Some(rows) => rows.get(&keys::part(slice.id, part, number)),
            None => stored_values.next().flatten(),
        });
        values.collect::<Option<_>>().ok_or(Error::Corrupt("a page is missing"))
    }

    fn read_part(&self, part: Part, slice: SliceId, number: u32) -> Result<Vec<u8>> {
        let wanted = PartRef { slice: self.slice(slice), number };
        self.read_parts(part, &[wanted])?.pop().ok_or(BAD_PAGE)
    }

    /// Fetches the pages of some objects together, if the rows are across a network. Each object is given
    /// as its slice and its ordinal, and is about to be read.
    pub fn prefetch(&self, objects: impl Iterator<Item = (SliceId, u32)>) -> Result<()> {
        if !self.is_remote {
            return Ok(());
        }
        let cache = &self.store.view.caches.pages;
        let pinned = self.pinned_pages.borrow();
        let mut missing: Vec<_> = objects
            .map(|(slice, ordinal)| PageId::containing(slice, ordinal))
            .filter(|id| !id.slice.is_in_memory() && !pinned.contains_key(id))
            .collect();
        missing.sort_unstable();
        missing.dedup();
        missing.retain(|id| !cache.contains_key(id));
        for ids in missing.chunks(PAGES_PER_PREFETCH) {
            let wanted: Vec<_> = ids
                .iter()
                .map(|id| PartRef { slice: self.slice(id.slice), number: id.number })
                .collect();
            for (&id, bytes) in ids.iter().zip(self.read_parts(Part::Page, &wanted)?) {
                cache.insert(id, Arc::new(Page::parse(bytes).ok_or(BAD_PAGE)?));
            }
        }
        Ok(())
    }

    /// Adds a slice's host to `visited_hosts`.
    pub(super) fn note_visit(&self, slice: SliceId) {
        if self.is_remote {
            let host = self.manifest.host_of(self.slice(slice));
            self.visited_hosts.borrow_mut().insert(host.map(str::to_owned));
        }
    }

    /// Returns the page of the object with this ordinal.
    fn page(&self, slice: SliceId, ordinal: u32) -> Result<Ref<'_, Page>> {
        let id = PageId::containing(slice, ordinal);
        let pinned =
            || Ref::filter_map(self.pinned_pages.borrow(), |pages| Some(&**pages.get(&id)?)).ok();
        if let Some(page) = pinned() {
            return Ok(page);
        }
        self.note_visit(slice);
        let read = || {
            let bytes = self.read_part(Part::Page, slice, id.number)?;
            Page::parse(bytes).map(Arc::new).ok_or(BAD_PAGE)
        };
        let page = if slice.is_in_memory() {
            read()?
        } else {
            self.store.view.caches.pages.get_or_insert_with(&id, read)?
        };
        if self.pinned_bytes.get() > MAX_PINNED_BYTES {
            self.pinned_pages.borrow_mut().clear();
            self.pinned_bytes.set(0);
        }
        self.pinned_bytes.set(self.pinned_bytes.get() + page.bytes_in_memory());
        self.pinned_pages.borrow_mut().insert(id, page);
        pinned().ok_or(BAD_PAGE)
    }

    pub fn object_id(&self, slice: SliceId, ordinal: u32) -> Result<ObjectId> {
        self.page(slice, ordinal)?.id(ordinal).ok_or(BAD_PAGE)
    }

    pub fn object_ids(&self, slice: SliceId, ordinals: &[u32]) -> Result<Vec<ObjectId>> {
        self.prefetch(ordinals.iter().map(|&ordinal| (slice, ordinal)))?;
        ordinals.iter().map(|&ordinal| self.object_id(slice, ordinal)).collect()
    }

    /// Returns the ids of all of a slice's objects, by ordinal.
    pub fn all_object_ids(&self, slice: SliceId) -> Result<Vec<ObjectId>> {
        let ordinals: Vec<_> = (0..self.slice(slice).objects).collect();
        self.object_ids(slice, &ordinals)
    }

    /// Narrows sorted ordinals to those whose objects first appear in the slice during `span`.
    pub fn first_seen_in<'b>(
        &self,
        slice: SliceId,
        ordinals: &'b [u32],
        span: Span,
    ) -> Result<&'b [u32]> {
        // A binary search cannot stop at an error, so the error is kept until the search has ended.
        let mut failure = None;
        let mut first_seen = |ordinal: u32| {
            let page = self.page(slice, ordinal);
            let time = page.and_then(|page| page.first_seen(ordinal).ok_or(BAD_PAGE));
            time.map_err(|error| failure = Some(error)).unwrap_or_default()
        };
        let start = ordinals.partition_point(|&ordinal| first_seen(ordinal) < span.start);
        let len = ordinals[start..].partition_point(|&ordinal| first_seen(ordinal) <= span.end);
        failure.map_or(Ok(&ordinals[start..start + len]), Err)
    }

    /// Visits the facts that one slice has of an object. Returns their encoded size in bytes.
    pub fn for_each_fact(
        &self,
        slice: SliceId,
        ordinal: u32,
        mut visit: impl FnMut(Fact),
    ) -> Result<usize> {
        let page = self.page(slice, ordinal)?;
        let mut decode = |bytes: &[u8], base| {
            page::decode_facts(bytes, base, &mut visit).map(|()| bytes.len()).ok_or(BAD_PAGE)
        };
        match page.field(ordinal, Field::Facts).ok_or(BAD_PAGE)? {
            (base, FieldData::Inline(bytes)) => decode(bytes, base),
            (_, FieldData::Spilled(spills)) => {
                let mut encoded_len = 0;
                for spill in spills {
                    let bytes = self.read_part(Part::Spill, slice, spill.number)?;
                    encoded_len += decode(&bytes, spill.span.start)?;
                }
                Ok(encoded_len)
            }
        }
    }

    /// Visits the edges that are in an object's page. Returns the rows that have its edges if they have spilled.
    pub(super) fn for_each_inline_edge(
        &self,
        slice: SliceId,
        ordinal: u32,
        direction: Direction,
        visit: impl FnMut(HalfEdge),
    ) -> Result<Vec<Spill>> {
        match self.page(slice, ordinal)?.field(ordinal, direction.into()).ok_or(BAD_PAGE)? {
            (_, FieldData::Inline([])) => Ok(Vec::new()),
            (base, FieldData::Inline(bytes)) => {
                block::decode(bytes, ordinal, base, visit).ok_or(BAD_PAGE)?;
                Ok(Vec::new())
            }
            (_, FieldData::Spilled(spills)) => Ok(spills),
        }
    }

    /// Visits the edges in one of the rows that `for_each_inline_edge` has returned.
    pub(super) fn for_each_spilled_edge(
        &self,
        slice: SliceId,
        ordinal: u32,
        spill: Spill,
        visit: impl FnMut(HalfEdge),
    ) -> Result<()> {
        let bytes = self.read_part(Part::Spill, slice, spill.number)?;
        block::decode(&bytes, ordinal, spill.span.start, visit).ok_or(BAD_PAGE)
    }

    /// Adds all of a slice's facts and edges to `batch`.
    pub fn unpack(&self, slice: SliceId, batch: &mut Batch) -> Result<()> {
        let ids = self.all_object_ids(slice)?;
        let mut causes = Vec::new();
        for (ordinal, &id) in (0..).zip(&ids) {
            self.for_each_fact(slice, ordinal, |fact| batch.add_fact(id, fact.time, fact.detail))?;
            // Each edge is stored at both its ends, so one direction gives them all.
            let mut collect = |edge| causes.push(edge);
            for spill in self.for_each_inline_edge(slice, ordinal, Direction::Back, &mut collect)? {
                self.for_each_spilled_edge(slice, ordinal, spill, &mut collect)?;
            }
            for half_edge in causes.drain(..) {
                let peer = *ids.get(half_edge.peer as usize).ok_or(BAD_PAGE)?;
                batch.add_edge(half_edge.to_edge(id, peer, Direction::Back));
            }
        }
        Ok(())
    }
}
