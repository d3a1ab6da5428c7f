//! The rows of a slice that is only in memory. A fleet makes thousands of those a second, far more than
//! a backend could store and delete again.
//!
//! Each such slice owns its rows, so they last for as long as a reader's manifest lists it. It also
//! keeps alive the segment of the `mem_index` that says which objects and terms it has.
//!
//! A *slice* is an immutable batch of edges and facts, and a *term* is an indexed value, such as a
//! path.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::SliceId;
use super::format::row::Row;

/// An estimate of the memory that a row takes beside its bytes, here and in the index.
const ROW_OVERHEAD_BYTES: usize = 36;
/// An estimate of the memory that a slice takes in the manifest.
const SLICE_OVERHEAD_BYTES: usize = 400;
const END_OF_LIST: u32 = u32::MAX;

/// The offsets of one row in `MemSlice::bytes`.
#[derive(Clone, Copy)]
struct RowOffsets {
    key: u32,
    value: u32,
    end: u32,
}

pub(crate) struct MemSlice {
    /// The key and the value of each row, in key order.
    bytes: Box<[u8]>,
    rows: Box<[RowOffsets]>,
    _segment: Arc<Mutex<IndexSegment>>,
}

impl fmt::Debug for MemSlice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.rows.len())
    }
}

impl MemSlice {
    /// Copies `rows`, which are in key order, into one allocation.
    pub(super) fn new(rows: &[Row], segment: Arc<Mutex<IndexSegment>>) -> Self {
        let total_len = rows.iter().map(|row| row.key.len() + row.value.len()).sum();
        let mut bytes = Vec::with_capacity(total_len);
        let mut offsets = Vec::with_capacity(rows.len());
        for row in rows {
            let key = bytes.len() as u32;
            bytes.extend_from_slice(&row.key);
            let value = bytes.len() as u32;
            bytes.extend_from_slice(&row.value);
            offsets.push(RowOffsets { key, value, end: bytes.len() as u32 });
        }
        Self { bytes: bytes.into(), rows: offsets.into(), _segment: segment }
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.len() + self.rows.len() * ROW_OVERHEAD_BYTES + SLICE_OVERHEAD_BYTES
    }

    /// Returns the key and the value of each row from `first_key` on.
    pub(super) fn rows_from(&self, first_key: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let bytes = |start: u32, end: u32| &self.bytes[start as usize..end as usize];
        let first = self.rows.partition_point(|row| bytes(row.key, row.value) < first_key);
        self.rows[first..]
            .iter()
            .map(move |row| (bytes(row.key, row.value), bytes(row.value, row.end)))
    }

    pub(super) fn get(&self, wanted_key: &[u8]) -> Option<Vec<u8>> {
        let (key, value) = self.rows_from(wanted_key).next()?;
        (key == wanted_key).then(|| value.to_vec())
    }
}

#[derive(Clone, Copy)]
struct IndexEntry {
    slice: SliceId,
    host_hash: u32,
    /// The position of the previous entry for the same subject, or `END_OF_LIST`.
    previous: u32,
}

/// For each *subject* (an object or a term), a linked list of the slices that have it. A segment is only
/// added to, and is freed with the last of its slices.
#[derive(Default)]
pub(super) struct IndexSegment {
    /// The position of each subject's latest entry, by the subject's hash.
    latest: HashMap<u64, u32>,
    entries: Vec<IndexEntry>,
}

impl IndexSegment {
    pub fn entry_count(&self) -> usize {
        self.entries.len()
    }

    pub fn insert(&mut self, subject_hash: u64, slice: SliceId, host_hash: u32) {
        let previous = self.latest.insert(subject_hash, self.entries.len() as u32);
        self.entries.push(IndexEntry {
            slice,
            host_hash,
            previous: previous.unwrap_or(END_OF_LIST),
        });
    }

    /// Appends to `slices` those that have the subject. With a `host_hash`, it leaves out other hosts' slices.
    pub fn find(&self, subject_hash: u64, host_hash: Option<u32>, slices: &mut Vec<SliceId>) {
        let mut position = self.latest.get(&subject_hash).copied().unwrap_or(END_OF_LIST);
        while let Some(entry) = self.entries.get(position as usize) {
            if host_hash.is_none_or(|wanted| wanted == entry.host_hash) {
                slices.push(entry.slice);
            }
            position = entry.previous;
        }
    }
}
