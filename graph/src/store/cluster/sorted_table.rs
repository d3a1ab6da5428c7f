//! One table of one slice, as it is stored in the slice's blob: blocks of rows in key order, followed by an
//! index. A row is its key and its value, each after its length as a varint.
//!
//! The index has each block's first key, and a Bloom filter of the table's objects or terms. So a slice
//! that lacks what is looked for costs no request, and all of a slice's indexes are deleted with its blob.
//!
//! A *slice* is an immutable batch of edges and facts, and a *term* is an indexed value, such as a
//! path. A block's *cells* are the CQL rows that store it (`blobs.rs`).

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use xxhash_rust::xxh3::xxh3_128;

use super::blobs::BlobBuilder;
use crate::store::format::row::{Row, Table};
use crate::store::format::{keys, varint};

// These settings let about one absent key in two thousand through the filter. All the bits of a key lie
// in one line of the processor's cache.
const FILTER_BITS_PER_KEY: usize = 18;
const FILTER_PROBES: u32 = 7;
const CACHE_LINE_BYTES: usize = 64;

/// Returns the size at which a block ends. A trace needs one row of a block of objects, and many of a block of pages.
fn target_block_bytes(table: Table) -> usize {
    match table {
        Table::Pages => 32 << 10,
        Table::Objects => 8 << 10,
        Table::Terms => 16 << 10,
    }
}

#[derive(Serialize, Deserialize)]
struct IndexEntry {
    first_key: ByteBuf,
    cells: Range<u32>,
}

/// The index is stored with postcard, so its fields never change.
#[derive(Default, Serialize, Deserialize)]
pub struct TableIndex {
    blocks: Vec<IndexEntry>,
    filter: ByteBuf,
}

/// The hash of an object or a term (`keys::subject`), which selects its bits in a filter.
#[derive(Clone, Copy)]
pub struct SubjectHash(u128);

impl SubjectHash {
    pub fn new(subject: &[u8]) -> Self {
        Self(xxh3_128(subject))
    }

    /// Returns each of the subject's bits as the position of a byte in the filter and a mask. The upper half
    /// of the hash picks the cache line, and each nine bits of the lower half pick a bit in that.
    fn filter_bits(self, filter_len: usize) -> impl Iterator<Item = (usize, u8)> {
        let line = (((self.0 >> 64) * (filter_len / CACHE_LINE_BYTES) as u128) >> 64) as usize;
        (0..FILTER_PROBES).map(move |probe| {
            let bit = (self.0 >> (9 * probe)) as usize % (8 * CACHE_LINE_BYTES);
            (line * CACHE_LINE_BYTES + bit / 8, 1 << (bit % 8))
        })
    }
}

fn build_filter(subjects: &[SubjectHash]) -> ByteBuf {
    let len = (subjects.len() * FILTER_BITS_PER_KEY).div_ceil(8).next_multiple_of(CACHE_LINE_BYTES);
    let mut filter = vec![0; len];
    for (position, mask) in subjects.iter().flat_map(|subject| subject.filter_bits(len)) {
        filter[position] |= mask;
    }
    filter.into()
}

/// Appends those of `rows` that are in `table` to a blob. `rows` are in key order. Returns the cells of the index.
pub fn write(builder: &mut BlobBuilder, table: Table, rows: &[Row]) -> Range<u32> {
    let table_rows = || rows.iter().filter(|row| row.table == table);
    let subjects: Vec<_> =
        table_rows().filter_map(|row| keys::subject(&row.key)).map(SubjectHash::new).collect();
    let mut index = TableIndex { blocks: Vec::new(), filter: build_filter(&subjects) };
    let mut block = Vec::new();
    let mut first_row = None;
    let mut rows = table_rows().peekable();
    while let Some(row) = rows.next() {
        let first_key = &first_row.get_or_insert(row).key;
        for bytes in [&row.key, &row.value] {
            varint::put(&mut block, bytes.len() as u64);
            block.extend_from_slice(bytes);
        }
        if rows.peek().is_none_or(|next| block.len() + next.value.len() > target_block_bytes(table))
        {
            let cells = builder.push_block(&block);
            index.blocks.push(IndexEntry { first_key: first_key.clone().into(), cells });
            block.clear();
            first_row = None;
        }
    }
    builder.push_block(&postcard::to_stdvec(&index).expect("an index is plain data"))
}

impl TableIndex {
    pub fn bytes_in_memory(&self) -> usize {
        let entries = self.blocks.iter().map(|entry| size_of_val(entry) + entry.first_key.len());
        self.filter.len() + entries.sum::<usize>()
    }

    /// Whether the table may have rows of the subject. It certainly has none if this is false.
    pub fn may_contain(&self, subject: SubjectHash) -> bool {
        let mut bits = subject.filter_bits(self.filter.len());
        bits.all(|(position, mask)| self.filter.get(position).is_some_and(|byte| byte & mask != 0))
    }

    /// Returns the cells of each block that may have keys in the range.
    pub fn blocks_in(&self, keys: &Range<Vec<u8>>) -> impl Iterator<Item = Range<u32>> {
        let after_start =
            self.blocks.partition_point(|entry| entry.first_key[..] <= keys.start[..]);
        self.blocks[after_start.saturating_sub(1)..]
            .iter()
            .take_while(|entry| entry.first_key[..] < keys.end[..])
            .map(|entry| entry.cells.clone())
    }
}

/// A decompressed block of rows.
pub struct Block {
    bytes: Vec<u8>,
    row_offsets: Vec<u32>,
}

/// Takes a key and a value off the front of `bytes`.
fn take_row<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let mut take = || varint::take(bytes).and_then(|len| bytes.split_off(..len.try_into().ok()?));
    Some((take()?, take()?))
}

impl Block {
    /// Returns `None` if the block is malformed.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let mut unread = &bytes[..];
        let mut row_offsets = Vec::new();
        while !unread.is_empty() {
            row_offsets.push((bytes.len() - unread.len()) as u32);
            take_row(&mut unread)?;
        }
        Some(Self { bytes, row_offsets })
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.row_offsets[..])
    }

    /// Returns the key and the value of each row in the range.
    pub fn rows_in(&self, keys: &Range<Vec<u8>>) -> impl Iterator<Item = (&[u8], &[u8])> {
        let row_at =
            |&offset: &u32| take_row(&mut &self.bytes[offset as usize..]).unwrap_or_default();
        let first = self.row_offsets.partition_point(|offset| {
            let (key, _) = row_at(offset);
            key < &keys.start[..]
        });
        self.row_offsets[first..].iter().map(row_at).take_while(|(key, _)| *key < &keys.end[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_lets_all_of_its_own_through_and_few_others() {
        let subject = |number: u32| SubjectHash::new(&number.to_be_bytes());
        let subjects: Vec<_> = (0..50_000).map(subject).collect();
        let index = TableIndex { blocks: Vec::new(), filter: build_filter(&subjects) };
        let passing = |numbers: Range<u32>| {
            numbers.filter(|&number| index.may_contain(subject(number))).count()
        };
        assert_eq!(passing(0..50_000), 50_000);
        assert!(passing(50_000..1_050_000) < 1000);
        assert!(!TableIndex::default().may_contain(subject(0)));
    }
}
