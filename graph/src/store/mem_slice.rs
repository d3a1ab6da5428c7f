//! Slices that are only in memory. A fleet makes thousands a second, far more than the engine could
//! take and delete again.
//!
//! Each owns its rows, so it lasts for as long as a reader lists it. One index says which of them have an
//! object or a term. That is only added to, and goes a *generation* at a time, with its last slice.

use std::fmt;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::backend::{Row, Visitor};
use super::{Manifest, SliceId, keys};
use crate::Result;

/// Their numbers are the upper half, and come round again long after they have gone.
pub(super) const FIRST_ID: SliceId = SliceId(1 << 31);
const GENERATION_ENTRIES: usize = 200_000;
const NONE: u32 = u32::MAX;
/// What the index and the manifest take for a row, and for a slice.
const ROW_BYTES: usize = 36;
const SLICE_BYTES: usize = 400;

/// By the hash of what a key has before its slice: a list, linked from its end, of slices and their hosts' hashes.
#[derive(Default)]
struct Generation {
    last: HashMap<u64, u32>,
    entries: Vec<(SliceId, u32, u32)>,
}

pub(crate) struct MemSlice {
    bytes: Box<[u8]>,
    /// Where each row's key starts, where its value starts, and where that ends. In key order.
    rows: Box<[[u32; 3]]>,
    _generation: Arc<Mutex<Generation>>,
}

#[derive(Default)]
pub(super) struct MemSliceIndex {
    count: AtomicU32,
    generations: Mutex<Vec<Weak<Mutex<Generation>>>>,
}

pub(super) fn host_hash(host: &str) -> u32 {
    xxh3_64(host.as_bytes()) as u32
}

impl fmt::Debug for MemSlice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows", self.rows.len())
    }
}

impl MemSlice {
    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.len() + self.rows.len() * ROW_BYTES + SLICE_BYTES
    }

    fn from(&self, first: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
        let part = |start: u32, end: u32| &self.bytes[start as usize..end as usize];
        let start = self.rows.partition_point(|&[key, value, _]| part(key, value) < first);
        self.rows[start..]
            .iter()
            .map(move |&[key, value, end]| (part(key, value), part(value, end)))
    }

    pub(super) fn get(&self, wanted: &[u8]) -> Option<Vec<u8>> {
        self.from(wanted).next().filter(|(key, _)| *key == wanted).map(|(_, value)| value.to_vec())
    }
}

impl MemSliceIndex {
    pub fn next_id(&self) -> SliceId {
        SliceId(FIRST_ID.0 | self.count.fetch_add(1, Ordering::Relaxed))
    }

    /// `rows` are in key order.
    pub fn add(&self, slice: SliceId, host: &str, rows: &[Row]) -> MemSlice {
        let len = |row: &Row| row.key.len() + row.value.len();
        let mut bytes = Vec::with_capacity(rows.iter().map(len).sum());
        let mut append = |row: &Row| {
            let (start, key) = (bytes.len() as u32, row.key.len() as u32);
            bytes.extend_from_slice(&row.key);
            bytes.extend_from_slice(&row.value);
            [start, start + key, bytes.len() as u32]
        };
        let places = rows.iter().map(&mut append).collect();
        let (generation, host) = (self.newest(), host_hash(host));
        let Generation { last, entries } = &mut *generation.lock();
        for subject in rows.iter().filter_map(|row| keys::subject(&row.key)) {
            let before = last.insert(xxh3_64(subject), entries.len() as u32);
            entries.push((slice, host, before.unwrap_or(NONE)));
        }
        MemSlice { bytes: bytes.into(), rows: places, _generation: generation.clone() }
    }

    fn newest(&self) -> Arc<Mutex<Generation>> {
        let mut all = self.generations.lock();
        let newest = all.last().and_then(Weak::upgrade);
        newest.filter(|it| it.lock().entries.len() < GENERATION_ENTRIES).unwrap_or_else(|| {
            let new = Arc::default();
            all.retain(|old| old.strong_count() > 0);
            all.push(Arc::downgrade(&new));
            new
        })
    }

    /// The rows of a range come a slice at a time. With a host, those of others may be left out.
    pub fn scan(
        &self,
        (manifest, host): (&Manifest, Option<u32>),
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let generations = Vec::from_iter(self.generations.lock().iter().filter_map(Weak::upgrade));
        let mut slices = Vec::new();
        for (index, range) in ranges.iter().enumerate().filter(|_| !generations.is_empty()) {
            slices.clear();
            match keys::only_subject(range).map(xxh3_64) {
                Some(hash) => {
                    generations.iter().for_each(|it| it.lock().find(hash, host, &mut slices))
                }
                None => slices.extend(manifest.slices.range(FIRST_ID..).map(|(&id, _)| id)),
            }
            slices.sort_unstable();
            slices.dedup();
            let tails =
                slices.iter().filter_map(|id| manifest.slices.get(id)?.in_memory.as_deref());
            let rows = tails.flat_map(|tail| {
                tail.from(&range.start).take_while(|(key, _)| *key < &range.end[..])
            });
            for (key, value) in rows {
                if visit(index, key, value)?.is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}

impl Generation {
    fn find(&self, hash: u64, wanted: Option<u32>, slices: &mut Vec<SliceId>) {
        let mut next = self.last.get(&hash).copied().unwrap_or(NONE);
        while let Some(&(slice, host, before)) = self.entries.get(next as usize) {
            slices.extend(wanted.is_none_or(|wanted| wanted == host).then_some(slice));
            next = before;
        }
    }
}
