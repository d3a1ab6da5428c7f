//! A *blob* is written once, under a random id, and deleted whole. It is a series of *blocks*, each of
//! which is compressed with a checksum and cut into *cells*. A cell is one row of the table `cells`, and
//! each partition there has one *bucket* of consecutive cells. A blob counts only once the log refers to it.

use std::collections::BTreeMap;
use std::ops::Range;

use zstd::bulk::{Compressor, Decompressor};

use super::schema::Cql;
use super::session::{Request, Session, Statement, decode_rows};
use crate::store::blob_ref::{BlobRef, RandomId};
use crate::{Error, Result};

// With these limits, a partition stays under the 100 MB that Cassandra advises, and a write or a reply
// under its 16 MiB.
const CELL_BYTES: usize = 512 << 10;
const CELLS_PER_BUCKET: u32 = 64;
const CELLS_PER_READ: usize = 24;
const BYTES_PER_WRITE: usize = 1 << 20;

const COMPRESSION_LEVEL: i32 = 1;
const BAD_BLOCK: Error = Error::Corrupt("a block is malformed");
const MISSING_BLOCK: Error =
    Error::Corrupt("a block is missing, unless it was retired while this ran");

/// The position of one block.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct BlockRef {
    pub blob: RandomId,
    pub cells: Range<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct CellRef {
    blob: RandomId,
    number: u32,
}

impl BlockRef {
    fn cell_refs(&self) -> impl Iterator<Item = CellRef> {
        self.cells.clone().map(|number| CellRef { blob: self.blob, number })
    }
}

fn bucket(cell_number: u32) -> i32 {
    (cell_number / CELLS_PER_BUCKET).cast_signed()
}

/// Collects the blocks of a blob that is yet to be written.
pub struct BlobBuilder {
    /// The reference to the blob as it is so far.
    pub blob: BlobRef,
    cells: Vec<Vec<u8>>,
    compressor: Compressor<'static>,
}

impl Default for BlobBuilder {
    fn default() -> Self {
        let mut compressor = Compressor::new(COMPRESSION_LEVEL).expect("the level is valid");
        compressor.include_checksum(true).expect("zstd has checksums");
        Self {
            blob: BlobRef { id: RandomId::generate(), cells: 0, bytes: 0 },
            cells: Vec::new(),
            compressor,
        }
    }
}

impl BlobBuilder {
    /// Makes a blob of one block, which `read_whole` reads back.
    pub fn with_block(block: &[u8]) -> Self {
        let mut builder = Self::default();
        builder.push_block(block);
        builder
    }

    /// Appends a block, and returns the numbers of its cells.
    pub fn push_block(&mut self, block: &[u8]) -> Range<u32> {
        let first_cell = self.blob.cells;
        let compressed = self.compressor.compress(block).expect("zstd allocates enough room");
        self.cells.extend(compressed.chunks(CELL_BYTES).map(<[u8]>::to_vec));
        self.blob.cells = self.cells.len() as u32;
        self.blob.bytes += compressed.len() as u64;
        first_cell..self.blob.cells
    }

    /// Returns the requests that write the blob, each of which is a batch within one partition.
    pub fn into_write_requests(self) -> Vec<Request> {
        let mut batches: Vec<Vec<Statement>> = Vec::new();
        let mut batch_bytes = 0;
        for (number, cell) in (0..).zip(self.cells) {
            batch_bytes += cell.len();
            if number % CELLS_PER_BUCKET == 0 || batch_bytes > BYTES_PER_WRITE {
                batches.push(Vec::new());
                batch_bytes = cell.len();
            }
            let values = (self.blob.id.to_bytes(), bucket(number), number.cast_signed(), cell);
            let batch = batches.last_mut().expect("the first cell has begun a batch");
            batch.push(Statement::new(Cql::InsertCell, values));
        }
        batches.into_iter().map(Request::Batch).collect()
    }
}

/// Returns the requests that delete a blob, one for each partition.
pub fn delete_requests(blob: BlobRef) -> impl Iterator<Item = Request> {
    let first_cells = (0..blob.cells).step_by(CELLS_PER_BUCKET as usize);
    first_cells.map(move |cell| Request::new(Cql::DeleteCells, (blob.id.to_bytes(), bucket(cell))))
}

/// Reads a blob that has one block.
pub fn read_whole(session: &Session, blob: BlobRef) -> Result<Vec<u8>> {
    let block = BlockRef { blob: blob.id, cells: 0..blob.cells };
    read_blocks(session, &[block])?.pop().ok_or(MISSING_BLOCK)
}

/// Fetches blocks concurrently, and returns them decompressed and in the order given.
pub fn read_blocks(session: &Session, blocks: &[BlockRef]) -> Result<Vec<Vec<u8>>> {
    let cells = read_cells(session, blocks.iter().flat_map(BlockRef::cell_refs).collect())?;
    let mut decompressor = Decompressor::default();
    let decompress = |block: &BlockRef| {
        let pieces = block.cell_refs().map(|cell| cells.get(&cell).map(Vec::as_slice));
        let compressed = pieces.collect::<Option<Vec<_>>>().ok_or(MISSING_BLOCK)?.concat();
        let len = zstd::zstd_safe::get_frame_content_size(&compressed).ok().flatten();
        let len = len.and_then(|len| u32::try_from(len).ok()).ok_or(BAD_BLOCK)?;
        decompressor.decompress(&compressed, len as usize).map_err(|_| BAD_BLOCK)
    };
    blocks.iter().map(decompress).collect()
}

/// Returns those of the wanted cells that exist. Each request asks for some cells of one partition.
fn read_cells(session: &Session, mut wanted: Vec<CellRef>) -> Result<BTreeMap<CellRef, Vec<u8>>> {
    wanted.sort_unstable();
    wanted.dedup();
    let groups: Vec<_> = wanted
        .chunk_by(|one, other| one.blob == other.blob && bucket(one.number) == bucket(other.number))
        .flat_map(|partition| partition.chunks(CELLS_PER_READ))
        .collect();
    let requests = groups.iter().map(|group| {
        let numbers: Vec<_> = group.iter().map(|cell| cell.number.cast_signed()).collect();
        Request::new(Cql::SelectCells, (group[0].blob.to_bytes(), bucket(group[0].number), numbers))
    });
    let mut cells = BTreeMap::new();
    for (group, result) in groups.iter().zip(session.send_all(requests.collect())?) {
        for (number, bytes) in decode_rows::<(i32, Vec<u8>)>(result)? {
            cells.insert(CellRef { blob: group[0].blob, number: number.cast_unsigned() }, bytes);
        }
    }
    Ok(cells)
}
