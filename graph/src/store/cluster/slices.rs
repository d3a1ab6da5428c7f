//! Stores a slice as one blob, with a `sorted_table` for each of its three tables, and reads its rows back
//! through caches. A blob never changes, so those need no invalidation.
//!
//! A *slice* is an immutable batch of edges and facts, whose tables `format::keys` lists. A *blob*
//! is a series of compressed *blocks*, each of which is stored in one or more *cells*, or CQL rows.

use std::iter::zip;
use std::ops::Range;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::blobs::{self, BlobBuilder, BlockRef};
use super::session::Session;
use super::sorted_table::{self, Block, SubjectHash, TableIndex};
use crate::store::backend::{PartRef, Visitor};
use crate::store::blob_ref::{RandomId, SliceLocation};
use crate::store::format::keys::{self, Part};
use crate::store::format::row::{Row, Table};
use crate::store::{Slice, SliceId};
use crate::{Error, Result};

/// Every stored key has this slice id, because a slice gets its own only with its entry in the log.
pub const STORED_SLICE_ID: SliceId = SliceId(0);
const INDEX_CACHE_BYTES: u64 = 512 << 20;
const BLOCK_CACHE_BYTES: u64 = 256 << 20;
const SLICES_PER_FETCH: usize = 128;
const BLOCKS_PER_FETCH: usize = 4096;
const BAD_INDEX: Error = Error::Corrupt("a slice's index is malformed");

/// Makes the blob of a slice from its rows, which are in key order.
pub fn build_blob(rows: &[Row]) -> (BlobBuilder, SliceLocation) {
    let mut builder = BlobBuilder::default();
    let table_indexes = [Table::Pages, Table::Objects, Table::Terms]
        .map(|table| sorted_table::write(&mut builder, table, rows));
    let location = SliceLocation { blob: builder.blob, table_indexes };
    (builder, location)
}

#[derive(Clone)]
struct ByteWeighter;

impl Weighter<BlockRef, Arc<TableIndex>> for ByteWeighter {
    fn weight(&self, key: &BlockRef, index: &Arc<TableIndex>) -> u64 {
        (size_of_val(key) + size_of::<TableIndex>() + index.bytes_in_memory()) as u64
    }
}

impl Weighter<BlockRef, Arc<Block>> for ByteWeighter {
    fn weight(&self, key: &BlockRef, block: &Arc<Block>) -> u64 {
        (size_of_val(key) + size_of::<Block>() + block.bytes_in_memory()) as u64
    }
}

/// Returns each wanted block in its parsed form. Those that the cache lacks are fetched together.
fn fetch<T>(
    session: &Session,
    cache: &Cache<BlockRef, Arc<T>, ByteWeighter>,
    wanted: &[BlockRef],
    parse: impl Fn(Vec<u8>) -> Option<T>,
) -> Result<Vec<Arc<T>>>
where
    ByteWeighter: Weighter<BlockRef, Arc<T>>,
{
    let sort_key = |block: &BlockRef| (block.blob, block.cells.start);
    let cached: Vec<_> = wanted.iter().map(|block| cache.get(block)).collect();
    let mut missing: Vec<_> = zip(wanted, &cached)
        .filter(|(_, value)| value.is_none())
        .map(|(block, _)| block.clone())
        .collect();
    missing.sort_unstable_by_key(sort_key);
    missing.dedup();
    let mut fetched = Vec::new();
    for (block, bytes) in zip(&missing, blobs::read_blocks(session, &missing)?) {
        let value = Arc::new(parse(bytes).ok_or(BAD_INDEX)?);
        cache.insert(block.clone(), value.clone());
        fetched.push(value);
    }
    let fetched_value =
        |block| fetched[missing.partition_point(|other| sort_key(other) < sort_key(block))].clone();
    Ok(zip(wanted, cached)
        .map(|(block, value)| value.unwrap_or_else(|| fetched_value(block)))
        .collect())
}

/// One table of one slice, whose index has been read.
struct OpenTable {
    blob: RandomId,
    index: Arc<TableIndex>,
}

impl OpenTable {
    /// Returns the blocks that may have keys in the range.
    fn blocks_in(&self, keys: &Range<Vec<u8>>) -> impl Iterator<Item = BlockRef> {
        self.index.blocks_in(keys).map(|cells| BlockRef { blob: self.blob, cells })
    }
}

/// The slice that a block is from, and the scanned range that it was fetched for.
#[derive(Clone, Copy)]
struct BlockUse {
    slice: SliceId,
    range_index: usize,
}

pub struct SliceReader {
    indexes: Cache<BlockRef, Arc<TableIndex>, ByteWeighter>,
    blocks: Cache<BlockRef, Arc<Block>, ByteWeighter>,
}

impl Default for SliceReader {
    fn default() -> Self {
        Self {
            indexes: Cache::with_weighter(4096, INDEX_CACHE_BYTES, ByteWeighter),
            blocks: Cache::with_weighter(4096, BLOCK_CACHE_BYTES, ByteWeighter),
        }
    }
}

impl SliceReader {
    /// Reads the index of `table` in each slice.
    fn open_tables(
        &self,
        session: &Session,
        table: Table,
        slices: &[&Slice],
    ) -> Result<Vec<OpenTable>> {
        let mut index_blocks = Vec::with_capacity(slices.len());
        for slice in slices {
            let location = slice.location.as_ref().ok_or(BAD_INDEX)?;
            let cells = location.table_indexes[table as usize].clone();
            index_blocks.push(BlockRef { blob: location.blob.id, cells });
        }
        let parse = |bytes: Vec<u8>| postcard::from_bytes(&bytes).ok();
        let indexes = fetch(session, &self.indexes, &index_blocks, parse)?;
        Ok(zip(index_blocks, indexes)
            .map(|(block, index)| OpenTable { blob: block.blob, index })
            .collect())
    }

    /// Does the work of `RowReader::read_parts`.
    pub fn read_parts(
        &self,
        session: &Session,
        part: Part,
        wanted: &[PartRef<'_>],
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let slices: Vec<_> = wanted.iter().map(|row| row.slice).collect();
        let tables = self.open_tables(session, Table::Pages, &slices)?;
        let key = |number| keys::part(STORED_SLICE_ID, part, number);
        let ranges: Vec<_> =
            wanted.iter().map(|row| key(row.number)..key(row.number + 1)).collect();
        let mut block_refs = Vec::with_capacity(wanted.len());
        for (table, range) in zip(&tables, &ranges) {
            block_refs.push(table.blocks_in(range).next().ok_or(BAD_INDEX)?);
        }
        let blocks = fetch(session, &self.blocks, &block_refs, Block::parse)?;
        let values = zip(&blocks, &ranges)
            .map(|(block, range)| block.rows_in(range).next().map(|(_, value)| value.to_vec()));
        Ok(values.collect())
    }

    /// Does the work of `RowReader::scan`, for some slices at a time. Visited keys have their slice's real id.
    pub fn scan(
        &self,
        session: &Session,
        table: Table,
        slices: &mut dyn Iterator<Item = &Slice>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let subjects: Vec<_> =
            ranges.iter().map(|range| keys::single_subject(range).map(SubjectHash::new)).collect();
        // A range is active until the visitor ends it.
        let mut is_active = vec![true; ranges.len()];
        let mut key = Vec::new();
        while is_active.contains(&true) {
            let group: Vec<_> = (&mut *slices).take(SLICES_PER_FETCH).collect();
            if group.is_empty() {
                break;
            }
            let mut block_refs = Vec::new();
            let mut uses = Vec::new();
            for (slice, open_table) in zip(&group, self.open_tables(session, table, &group)?) {
                for (range_index, range) in ranges.iter().enumerate() {
                    let may_contain = |subject| open_table.index.may_contain(subject);
                    if is_active[range_index] && subjects[range_index].is_none_or(may_contain) {
                        block_refs.extend(open_table.blocks_in(range));
                        uses.resize(block_refs.len(), BlockUse { slice: slice.id, range_index });
                    }
                }
            }
            for (block_refs, uses) in
                zip(block_refs.chunks(BLOCKS_PER_FETCH), uses.chunks(BLOCKS_PER_FETCH))
            {
                if !is_active.contains(&true) {
                    break;
                }
                let blocks = fetch(session, &self.blocks, block_refs, Block::parse)?;
                for (block, &BlockUse { slice, range_index }) in zip(&blocks, uses) {
                    for (stored_key, value) in block.rows_in(&ranges[range_index]) {
                        if !is_active[range_index] {
                            break;
                        }
                        stored_key.clone_into(&mut key);
                        keys::set_slice(&mut key, slice);
                        is_active[range_index] = visit(range_index, &key, value)?.is_continue();
                    }
                }
            }
        }
        Ok(())
    }
}
