//! Makes fewer and larger slices of those that a live source leaves.

use std::sync::Arc;

use super::{Batch, Graph, Level, Purge, Slice};
use crate::{Result, Span};

/// How many slices of one level make one of the next.
const MERGED: usize = 16;
const LEVELS: [Level; 4] = [Level::Unmerged, Level::MergedOnce, Level::MergedTwice, Level::Full];

impl Graph {
    /// Those that have piled up.
    pub fn merge_small_slices(&self, source: &str) -> Result<()> {
        for (&level, &next) in LEVELS.iter().zip(&LEVELS[1..]) {
            let run = self.mergeable_slices(source, |other| other == level);
            let span = run.iter().map(|slice| slice.span).reduce(Span::hull);
            let is_full = run.iter().map(|slice| slice.size).sum::<usize>() >= Batch::FULL_SIZE / 2
                || span.is_some_and(|span| span.length_ns() >= Batch::FULL_DURATION_NS);
            if is_full || run.len() >= MERGED {
                self.merge(run, if is_full { Level::Full } else { next })?;
            }
        }
        self.purge(Purge::SmallSlices).map(drop)
    }

    /// Leaves out provisional slices, which their writer must still be able to tell from the others.
    pub(crate) fn mergeable_slices(
        &self,
        source: &str,
        has_level: impl Fn(Level) -> bool,
    ) -> Vec<Arc<Slice>> {
        let manifest = self.manifest();
        let provisional = manifest.provisional_hashes(source);
        let slices = manifest.slices_of(source).filter(|slice| has_level(slice.level));
        slices.filter(|slice| !provisional.contains(&slice.hash)).cloned().collect()
    }

    /// Retention may have taken one of them meanwhile. The rest then wait for the next time.
    pub(crate) fn merge(&self, slices: Vec<Arc<Slice>>, level: Level) -> Result<()> {
        if slices.is_empty() {
            return Ok(());
        }
        let batch = self.unpack_slices(&slices)?;
        self.replace_slices(&slices, (level, &batch), Default::default(), |_| true).map(drop)
    }

    pub(crate) fn unpack_slices(&self, slices: &[Arc<Slice>]) -> Result<Batch> {
        let (mut batch, reader) = (Batch::default(), self.reader_without_refresh());
        for slice in slices.iter().filter(|slice| reader.manifest.slices.contains_key(&slice.id)) {
            reader.unpack(slice.id, &mut batch)?;
        }
        Ok(batch)
    }
}
