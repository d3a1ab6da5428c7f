//! Reads the indexes.

use std::ops::ControlFlow::{self, Break, Continue};

use foldhash::HashMap;

use super::keys::{self, Part};
use super::terms::{Index, Postings};
use super::{Reader, Slice, SliceId, page, trigrams};
use crate::Result;

const MAX_COUNTED_ROWS: usize = 256;

impl Reader<'_> {
    pub fn find_term(&self, index: Index, term: &[u8]) -> Result<Postings> {
        self.find_terms_between(index, term, term)
    }

    /// For the terms that are as long as the two are.
    pub fn find_terms_between(&self, index: Index, first: &[u8], last: &[u8]) -> Result<Postings> {
        self.find_terms_where(index, [first, last], None, |_| true)
    }

    /// With a host, it may leave out what others have.
    pub fn find_terms_where(
        &self,
        index: Index,
        [first, last]: [&[u8]; 2],
        host: Option<&str>,
        keeps: impl Fn(&Slice) -> bool,
    ) -> Result<Postings> {
        let mut postings = Postings::default();
        self.scan_terms(host, &keeps, keys::terms(index, first, last), &mut |_, key, row| {
            let fits = keys::term_of(key).is_some_and(|term| term.len() == first.len());
            if let Some(slice) = keys::slice_of(key).filter(|&at| fits && keeps(self.slice(at))) {
                postings.add(slice, row);
            }
            Ok(Continue(()))
        })?;
        Ok(postings)
    }

    /// About how many objects of each host have the term. `None` if it is in too many slices to count.
    pub fn counts_by_host(
        &self,
        index: Index,
        term: &[u8],
    ) -> Result<Option<HashMap<&str, usize>>> {
        let (mut counts, mut rows) = (HashMap::default(), 0);
        self.scan_terms(None, &|_| true, keys::terms(index, term, term), &mut |_, key, row| {
            let slice = keys::slice_of(key).filter(|_| keys::term_of(key) == Some(term));
            if let Some(host) = slice.and_then(|slice| self.manifest.host_of(self.slice(slice))) {
                *counts.entry(host).or_default() += row.len();
            }
            rows += 1;
            Ok(if rows < MAX_COUNTED_ROWS { Continue(()) } else { Break(()) })
        })?;
        Ok((rows < MAX_COUNTED_ROWS).then_some(counts))
    }

    /// Visits the terms that begin with `start`, each once for each slice that has it. With a host, it may
    /// leave out what others have.
    pub fn for_each_term(
        &self,
        index: Index,
        start: &[u8],
        host: Option<&str>,
        mut visit: impl FnMut(&[u8], SliceId) -> ControlFlow<()>,
    ) -> Result<()> {
        let range = keys::starting_with([&[index as u8], start].concat());
        self.scan_terms(host, &|_| true, range, &mut |_, key, _| {
            let term = keys::term_of(key).filter(|term| term.starts_with(start));
            Ok(term.zip(keys::slice_of(key)).map_or(Continue(()), |(term, at)| visit(term, at)))
        })
    }

    /// The objects of a slice that may have a text with all these parts in it, in order.
    pub fn text_candidates(&self, slice: SliceId, parts: &[Vec<u8>]) -> Result<Vec<u32>> {
        let (count, objects) = (self.slice(slice).page_count(), self.slice(slice).objects);
        let mut pages = Vec::from_iter(0..count);
        let asked = if count < trigrams::MIN_PAGES { Vec::new() } else { trigrams::asked(parts) };
        // Across a network, one more row costs less than one more request.
        for asked in asked.chunks(if self.is_remote() { usize::MAX } else { 1 }) {
            if pages.is_empty() {
                break;
            }
            let wanted = Vec::from_iter(asked.iter().map(|&(number, _)| (slice, number)));
            for (row, &(_, place)) in self.parts(Part::Trigrams, &wanted)?.iter().zip(asked) {
                pages.retain(|&page| trigrams::may_hold(row, place, page));
            }
        }
        self.prefetch(pages.iter().map(|page| (slice, page * page::OBJECTS_PER_PAGE)))?;
        let ordinals =
            |page| page * page::OBJECTS_PER_PAGE..objects.min((page + 1) * page::OBJECTS_PER_PAGE);
        Ok(pages.into_iter().flat_map(ordinals).collect())
    }
}
