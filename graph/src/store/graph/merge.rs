//! Merges the many small slices that a live source leaves into fewer and larger ones, a `Level` at a time.
//!
//! A *slice* is an immutable batch of edges and facts from one *source*, or log. It is
//! *provisional* while the source's checkpoint does not cover it, so that a restart would make it
//! again.

use std::sync::Arc;

use super::Graph;
use super::write::Replacement;
use crate::store::{Batch, Level, Purge, Slice};
use crate::{Result, Span};

/// This many slices of one level make one of the next.
const SLICES_PER_MERGE: usize = 16;
const MERGE_LEVELS: [Level; 4] =
    [Level::Unmerged, Level::MergedOnce, Level::MergedTwice, Level::Full];

impl Graph {
    /// Merges a source's slices at each level at which enough of them have piled up.
    pub fn merge_small_slices(&self, source_key: &str) -> Result<()> {
        for (&level, &next_level) in MERGE_LEVELS.iter().zip(&MERGE_LEVELS[1..]) {
            let slices = self.mergeable_slices(source_key, |other| other == level);
            let size: usize = slices.iter().map(|slice| slice.size).sum();
            let span = slices.iter().map(|slice| slice.span).reduce(Span::hull);
            let is_full = size >= Batch::FULL_SIZE / 2
                || span.is_some_and(|span| span.length_ns() >= Batch::FULL_DURATION_NS);
            if is_full {
                self.merge(slices, Level::Full)?;
            } else if slices.len() >= SLICES_PER_MERGE {
                self.merge(slices, next_level)?;
            }
        }
        self.purge(Purge::SmallSlices)?;
        Ok(())
    }

    /// Returns a source's stored slices of the wanted levels. It leaves out provisional slices, which their
    /// writer must still be able to tell from the others.
    pub(crate) fn mergeable_slices(
        &self,
        source_key: &str,
        is_wanted: impl Fn(Level) -> bool,
    ) -> Vec<Arc<Slice>> {
        let manifest = self.manifest();
        let provisional = manifest.provisional_hashes(source_key);
        let slices = manifest.slices_of(source_key).filter(|slice| is_wanted(slice.level));
        slices.filter(|slice| !provisional.contains(&slice.hash)).cloned().collect()
    }

    /// Replaces some slices of one source by a single one. If retention has meanwhile dropped one of them,
    /// this does nothing, and the others wait for the next merge.
    pub(crate) fn merge(&self, slices: Vec<Arc<Slice>>, level: Level) -> Result<()> {
        if slices.is_empty() {
            return Ok(());
        }
        let replacement = Replacement {
            old: &slices,
            batch: &self.unpack_slices(&slices)?,
            level,
            changes: Vec::new(),
            inbox_ops: Vec::new(),
        };
        self.replace_slices(replacement, |_| true)?;
        Ok(())
    }

    /// Reads those of the slices that are still listed into one batch.
    pub(crate) fn unpack_slices(&self, slices: &[Arc<Slice>]) -> Result<Batch> {
        let reader = self.reader_without_refresh();
        let mut batch = Batch::default();
        for slice in slices.iter().filter(|slice| reader.manifest.slices.contains_key(&slice.id)) {
            reader.unpack(slice.id, &mut batch)?;
        }
        Ok(batch)
    }
}
