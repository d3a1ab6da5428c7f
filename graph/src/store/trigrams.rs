//! The index of text: which pages of a slice may hold a run of three bytes.
//!
//! Runs are hashed into buckets, and each bucket has one bit for each page. A page that has the
//! bits of all the runs in some text is then read to make sure.

use crate::Detail;

const BUCKET_BITS: u32 = 12;
const BUCKETS_IN_ROW: usize = 32;
/// Past this, another row costs more to read than the pages that it rules out.
const MAX_ASKED: usize = 12;
/// A slice with fewer has no index, and is read through.
pub(super) const MIN_PAGES: u32 = 16;

fn buckets(text: &[u8]) -> impl Iterator<Item = usize> {
    text.windows(3).map(|run| {
        let word = u32::from_le_bytes([run[0], run[1], run[2], 0]);
        (word.wrapping_mul(0x9e37_79b1) >> (u32::BITS - BUCKET_BITS)) as usize
    })
}

/// Some of the buckets of all the texts, spread over their length. Each is a row and a place in it.
pub(super) fn asked(texts: &[Vec<u8>]) -> Vec<(u32, usize)> {
    let all = Vec::from_iter(texts.iter().flat_map(|text| buckets(text)));
    let some = all.iter().rev().step_by(all.len().div_ceil(MAX_ASKED).max(1));
    some.map(|bucket| ((bucket / BUCKETS_IN_ROW) as u32, bucket % BUCKETS_IN_ROW)).collect()
}

pub(super) fn may_hold(row: &[u8], place: usize, page: u32) -> bool {
    let byte = row.get(row.len() / BUCKETS_IN_ROW * place + page as usize / 8);
    byte.is_none_or(|byte| byte >> (page % 8) & 1 == 1)
}

pub(super) struct TrigramIndexBuilder {
    /// For every eight pages, a byte for each bucket.
    bytes: Vec<[u8; 1 << BUCKET_BITS]>,
}

impl TrigramIndexBuilder {
    pub fn new(pages: u32) -> Self {
        let len = if pages < MIN_PAGES { 0 } else { pages.div_ceil(8) };
        Self { bytes: vec![[0; 1 << BUCKET_BITS]; len as usize] }
    }

    pub fn add(&mut self, page: u32, detail: &Detail) {
        if let Some(bytes) = self.bytes.get_mut(page as usize / 8) {
            detail.for_each_text(|text| buckets(text).for_each(|at| bytes[at] |= 1 << (page % 8)));
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Vec<u8>> {
        let firsts = (0..1 << BUCKET_BITS).step_by(BUCKETS_IN_ROW);
        firsts.filter(|_| !self.bytes.is_empty()).map(|first| {
            let buckets = first..first + BUCKETS_IN_ROW;
            buckets.flat_map(|at| self.bytes.iter().map(move |bytes| bytes[at])).collect()
        })
    }
}
