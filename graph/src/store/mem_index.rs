//! Finds the rows of an object or a term among the in-memory slices, without looking into each of them.
//!
//! Nothing is ever removed from the index. It is a list of segments, each of which is owned by the slices
//! that it covers and is freed with the last of them.
//!
//! An *in-memory slice* is a batch of edges and facts that readers can see before it is stored. A
//! *term* is an indexed value, such as a path, and a *subject* is an object or a term.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use super::backend::Visitor;
use super::format::keys;
use super::format::row::Row;
use super::mem_slice::{IndexSegment, MemSlice};
use super::{Manifest, SliceId};
use crate::Result;

/// A segment with this many entries takes no further slice.
const MAX_SEGMENT_ENTRIES: usize = 200_000;

#[derive(Default)]
pub(super) struct MemSliceIndex {
    issued_ids: AtomicU32,
    /// The segments, oldest first.
    segments: Mutex<Vec<Weak<Mutex<IndexSegment>>>>,
}

fn host_hash(host: &str) -> u32 {
    xxh3_64(host.as_bytes()) as u32
}

impl MemSliceIndex {
    /// Returns an id for an in-memory slice. The ids wrap around, long after their slices have gone.
    pub fn next_id(&self) -> SliceId {
        SliceId(SliceId::FIRST_IN_MEMORY.0 | self.issued_ids.fetch_add(1, Ordering::Relaxed))
    }

    /// Indexes a slice's rows, which are in key order, and returns them in their in-memory form.
    pub fn add(&self, slice: SliceId, host: &str, rows: &[Row]) -> MemSlice {
        let segment = self.writable_segment();
        let mem_slice = MemSlice::new(rows, segment.clone());
        let host_hash = host_hash(host);
        let mut segment = segment.lock();
        for subject in rows.iter().filter_map(|row| keys::subject(&row.key)) {
            segment.insert(xxh3_64(subject), slice, host_hash);
        }
        mem_slice
    }

    /// Returns the newest segment, or starts another if that one is full or gone.
    fn writable_segment(&self) -> Arc<Mutex<IndexSegment>> {
        let mut segments = self.segments.lock();
        if let Some(newest) = segments.last().and_then(Weak::upgrade)
            && newest.lock().entry_count() < MAX_SEGMENT_ENTRIES
        {
            return newest;
        }
        let new_segment = Arc::default();
        segments.retain(|segment| segment.strong_count() > 0);
        segments.push(Arc::downgrade(&new_segment));
        new_segment
    }

    /// Visits the rows that the manifest's in-memory slices have in each range, one slice at a time.
    /// With a `host`, the rows of other hosts may be left out.
    pub fn scan(
        &self,
        manifest: &Manifest,
        host: Option<&str>,
        ranges: &[Range<Vec<u8>>],
        visit: &mut Visitor<'_>,
    ) -> Result<()> {
        let segments: Vec<_> = self.segments.lock().iter().filter_map(Weak::upgrade).collect();
        if segments.is_empty() {
            return Ok(());
        }
        let host_hash = host.map(host_hash);
        let mut candidates = Vec::new();
        for (range_index, range) in ranges.iter().enumerate() {
            candidates.clear();
            if let Some(subject_hash) = keys::single_subject(range).map(xxh3_64) {
                for segment in &segments {
                    segment.lock().find(subject_hash, host_hash, &mut candidates);
                }
            } else {
                let in_memory = manifest.slices.range(SliceId::FIRST_IN_MEMORY..);
                candidates.extend(in_memory.map(|(&id, _)| id));
            }
            candidates.sort_unstable();
            candidates.dedup();
            let slices =
                candidates.iter().filter_map(|id| manifest.slices.get(id)?.in_memory.as_deref());
            let rows = slices.flat_map(|slice| {
                slice.rows_from(&range.start).take_while(|(key, _)| *key < &range.end[..])
            });
            for (key, value) in rows {
                if visit(range_index, key, value)?.is_break() {
                    break;
                }
            }
        }
        Ok(())
    }
}
