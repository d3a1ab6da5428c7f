//! The index of text, which says which pages of a slice may contain a *trigram*: a run of three bytes.
//!
//! Trigrams are hashed into 4,096 buckets, and each bucket has one bit for each page. A row has the
//! bitmaps of 32 buckets, one after another. A page that has the bits of all the trigrams in some text
//! must still be read to make sure.
//!
//! A *page* has 32 of the objects of a *slice*, which is an immutable batch of edges and facts.

use crate::Detail;

const BUCKET_BITS: u32 = 12;
const BUCKETS: usize = 1 << BUCKET_BITS;
const BUCKETS_PER_ROW: usize = 32;
/// With more probes, another row costs more to read than the pages that it rules out.
const MAX_PROBES: usize = 12;
/// A slice with fewer pages has no index, and is read through.
pub const MIN_INDEXED_PAGES: u32 = 16;

fn buckets(text: &[u8]) -> impl Iterator<Item = usize> {
    text.windows(3).map(|trigram| {
        let word = u32::from_le_bytes([trigram[0], trigram[1], trigram[2], 0]);
        // This is Fibonacci hashing: the factor is a prime close to 2^32 divided by the golden
        // ratio.
        (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - BUCKET_BITS)) as usize
    })
}

/// One bucket that a search looks at.
#[derive(Clone, Copy)]
pub struct Probe {
    /// The number of the row that has the bucket.
    pub row_number: u32,
    position_in_row: usize,
}

impl Probe {
    /// Whether `page` may contain the probed trigram. `row` is the value of the row `row_number`.
    pub fn may_match(self, row: &[u8], page: u32) -> bool {
        let byte = row.get(row.len() / BUCKETS_PER_ROW * self.position_in_row + page as usize / 8);
        byte.is_none_or(|byte| byte >> (page % 8) & 1 == 1)
    }
}

/// Picks the buckets in which to look for pages that contain all of `texts`, spread over their length.
pub fn probes(texts: &[Vec<u8>]) -> Vec<Probe> {
    let buckets: Vec<_> = texts.iter().flat_map(|text| buckets(text)).collect();
    let stride = buckets.len().div_ceil(MAX_PROBES).max(1);
    let probe = |bucket: &usize| Probe {
        row_number: (bucket / BUCKETS_PER_ROW) as u32,
        position_in_row: bucket % BUCKETS_PER_ROW,
    };
    buckets.iter().rev().step_by(stride).map(probe).collect()
}

pub(super) struct TrigramIndexBuilder {
    /// For each group of eight pages, one byte for each bucket.
    page_groups: Vec<[u8; BUCKETS]>,
}

impl TrigramIndexBuilder {
    pub fn new(page_count: u32) -> Self {
        let groups = if page_count < MIN_INDEXED_PAGES { 0 } else { page_count.div_ceil(8) };
        Self { page_groups: vec![[0; BUCKETS]; groups as usize] }
    }

    /// Notes the searchable text of a fact that is in `page`.
    pub fn add(&mut self, page: u32, detail: &Detail) {
        let Some(group) = self.page_groups.get_mut(page as usize / 8) else { return };
        detail.for_each_text(|text| {
            for bucket in buckets(text) {
                group[bucket] |= 1 << (page % 8);
            }
        });
    }

    /// Returns the values of the index's rows in order. A slice without an index has none.
    pub fn rows(&self) -> impl Iterator<Item = Vec<u8>> {
        let bucket_count = if self.page_groups.is_empty() { 0 } else { BUCKETS };
        (0..bucket_count).step_by(BUCKETS_PER_ROW).map(|first_bucket| {
            let bitmap = |bucket: usize| self.page_groups.iter().map(move |group| group[bucket]);
            (first_bucket..first_bucket + BUCKETS_PER_ROW).flat_map(bitmap).collect()
        })
    }
}
