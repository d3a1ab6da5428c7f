//! Reads an `.sst` file in format version 5, one block at a time so that a bad block costs only its own rows.
//!
//! The data blocks come first. A footer at the end locates an index of them, and a metaindex that leads to the table's
//! properties. Each block is followed by its compression type (1 byte) and its checksum (4).

use std::fs::File;
use std::os::unix::fs::FileExt;

use xxhash_rust::xxh3::xxh3_64;

use super::encoding::{Entry, take_bytes};
use crate::Result;
use crate::store::format::varint::take;

const FOOTER_BYTES: u64 = 53;
const MAGIC: u64 = 0x88e2_41b7_85f4_cff7;
const TRAILER_BYTES: usize = 5;
// The compression types of blocks.
const UNCOMPRESSED: u8 = 0;
const LZ4: u8 = 4;
const ZSTD: u8 = 7;
/// RocksDB mixes a block's compression type into its checksum with this factor.
const TYPE_MULTIPLIER: u32 = 0x6b90_83d9;
// The types of entries.
const DELETION: u8 = 0;
const VALUE: u8 = 1;
/// Without an index, a block's end is searched for only this far, because the cost is quadratic.
const MAX_SEARCH_BYTES: u64 = 256 << 10;

/// The position of a block, without its trailer.
#[derive(Clone, Copy)]
struct BlockHandle {
    offset: u64,
    len: u64,
}

impl BlockHandle {
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        Some(Self { offset: take(bytes)?, len: take(bytes)? })
    }
}

pub struct Table {
    file: File,
    len: u64,
}

impl Table {
    pub fn new(file: File) -> Self {
        Self { len: file.metadata().map_or(0, |metadata| metadata.len()), file }
    }

    /// Returns the name of the table's column family, unless that part of the file is lost.
    pub fn family_name(&self) -> Option<Vec<u8>> {
        let find = |handle, name: &[u8]| {
            let block = self.read_block(handle)?;
            let (_, value) = parse_rows(&block)?.into_iter().find(|(key, _)| key == name)?;
            Some(value.to_vec())
        };
        let (metaindex, _) = self.footer()?;
        let properties = BlockHandle::take(&mut &find(metaindex, b"rocksdb.properties")?[..])?;
        find(properties, b"rocksdb.column.family.name")
    }

    /// Visits the entries of every block that matches its checksum. Returns whether those are known to be all.
    pub fn read(&self, mut visit: impl FnMut(Entry<'_>) -> Result<()>) -> Result<bool> {
        let index = self.index();
        let mut is_whole = index.is_some();
        for handle in index.unwrap_or_else(|| self.search_blocks()) {
            let block = self.read_block(handle);
            let rows = block.as_deref().and_then(parse_rows);
            match rows.as_deref().and_then(parse_entries) {
                Some(entries) => entries.into_iter().try_for_each(&mut visit)?,
                None => is_whole = false,
            }
        }
        Ok(is_whole)
    }

    fn read_bytes(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        if offset.checked_add(len)? > self.len {
            return None;
        }
        let mut bytes = vec![0; len.try_into().ok()?];
        self.file.read_exact_at(&mut bytes, offset).ok()?;
        Some(bytes)
    }

    /// Returns the handles of the metaindex and of the index.
    fn footer(&self) -> Option<(BlockHandle, BlockHandle)> {
        let footer = self.read_bytes(self.len.checked_sub(FOOTER_BYTES)?, FOOTER_BYTES)?;
        // The footer's first byte is the type of checksum.
        let mut handles = &footer.strip_suffix(&MAGIC.to_le_bytes())?[1..];
        Some((BlockHandle::take(&mut handles)?, BlockHandle::take(&mut handles)?))
    }

    /// Returns the handles of the data blocks. Every key of the index is stored in full, and is followed directly by a handle.
    fn index(&self) -> Option<Vec<BlockHandle>> {
        let block = self.read_block(self.footer()?.1)?;
        let mut unread = without_restarts(&block)?;
        let mut handles = Vec::new();
        while !unread.is_empty() {
            take(&mut unread).filter(|&shared| shared == 0)?;
            let key_len = take(&mut unread)?;
            take_bytes(&mut unread, key_len)?;
            handles.push(BlockHandle::take(&mut unread)?);
        }
        Some(handles)
    }

    /// Finds the blocks at the start of a file that has lost its index, by their checksums.
    fn search_blocks(&self) -> Vec<BlockHandle> {
        let block_at = |offset: u64| {
            let bytes = self.read_bytes(offset, (self.len - offset).min(MAX_SEARCH_BYTES))?;
            let len = (1..bytes.len()).find(|&len| checked_type(&bytes, len).is_some())?;
            Some(BlockHandle { offset, len: len as u64 })
        };
        let next = |last: &BlockHandle| block_at(last.offset + last.len + TRAILER_BYTES as u64);
        std::iter::successors(block_at(0), next).collect()
    }

    /// Returns a block's decompressed bytes, if it matches its checksum.
    fn read_block(&self, BlockHandle { offset, len }: BlockHandle) -> Option<Vec<u8>> {
        let bytes = self.read_bytes(offset, len.checked_add(TRAILER_BYTES as u64)?)?;
        let mut stored = &bytes[..bytes.len() - TRAILER_BYTES];
        let compression = checked_type(&bytes, stored.len())?;
        if compression == UNCOMPRESSED {
            return Some(stored.to_vec());
        }
        let mut block = vec![0; u32::try_from(take(&mut stored)?).ok()? as usize];
        let written = match compression {
            LZ4 => lz4_flex::block::decompress_into(stored, &mut block).ok()?,
            _ => zstd::bulk::decompress_to_buffer(stored, &mut block[..]).ok()?,
        };
        (written == block.len()).then_some(block)
    }
}

/// Returns the compression type if a trailer follows the first `len` bytes, and its checksum matches them.
fn checked_type(bytes: &[u8], len: usize) -> Option<u8> {
    let (block, unread) = bytes.split_at_checked(len)?;
    let &[compression, ref checksum @ ..] = unread.first_chunk::<TRAILER_BYTES>()?;
    let checksum = u32::from_le_bytes(*checksum);
    // The first two tests spare `search_blocks` most of its hashing, also in a run of zeros.
    let matches = matches!(compression, UNCOMPRESSED | LZ4 | ZSTD)
        && checksum != 0
        && checksum == xxh3_64(block) as u32 ^ u32::from(compression).wrapping_mul(TYPE_MULTIPLIER);
    matches.then_some(compression)
}

/// Strips the end of a block, which has the offsets of its restart points and their count, each in 4 bytes.
fn without_restarts(block: &[u8]) -> Option<&[u8]> {
    let (unread, count) = block.split_last_chunk()?;
    let restarts = (u32::from_le_bytes(*count) as usize).checked_mul(4)?;
    unread.get(..unread.len().checked_sub(restarts)?)
}

/// Returns the keys and values of a block. Each key is stored as the length that it shares with the previous one,
/// followed by its remaining bytes.
fn parse_rows(block: &[u8]) -> Option<Vec<(Vec<u8>, &[u8])>> {
    let mut unread = without_restarts(block)?;
    let mut rows: Vec<(Vec<u8>, &[u8])> = Vec::new();
    while !unread.is_empty() {
        let shared = usize::try_from(take(&mut unread)?).ok()?;
        let unshared = take(&mut unread)?;
        let value_len = take(&mut unread)?;
        let previous = rows.last().map_or(&[][..], |(key, _)| key);
        let key = [previous.get(..shared)?, take_bytes(&mut unread, unshared)?].concat();
        rows.push((key, take_bytes(&mut unread, value_len)?));
    }
    Some(rows)
}

/// Decodes the rows of a data block, where a key ends with the entry's type (1 byte) and its sequence number (7).
fn parse_entries<'a>(rows: &'a [(Vec<u8>, &'a [u8])]) -> Option<Vec<Entry<'a>>> {
    let entry = |(key, value): &'a (Vec<u8>, &'a [u8])| {
        let (key, suffix) = key.split_last_chunk()?;
        let value = match suffix[0] {
            DELETION => None,
            VALUE => Some(*value),
            _ => return None,
        };
        Some(Entry { sequence: u64::from_le_bytes(*suffix) >> 8, key, value })
    };
    rows.iter().map(entry).collect()
}
