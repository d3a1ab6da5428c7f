//! Reads a journal's chunks as one sequence of reports.

use std::collections::BTreeMap;

use backtrail_graph::{Graph, JournalChunk, Result};
use backtrail_sensors::{SensorEvent, Stamp};

use super::chunk::ChunkReader;

const MAX_BATCH_EVENTS: usize = 512;
const MAX_BATCH_BYTES: usize = 1 << 20;

/// All of a journal's reports in the order of their stamps, with the parts of each event put together.
pub(super) struct MergedChunks<'a> {
    graph: &'a Graph,
    /// The reports that a checkpoint has held back. They are read as one more chunk, before the others.
    held_back: Option<ChunkReader>,
    unopened: &'a [JournalChunk],
    /// By each one's next stamp, and its place from the end of the journal.
    open: BTreeMap<(Stamp, usize), (Box<SensorEvent>, Box<ChunkReader>)>,
}

impl<'a> MergedChunks<'a> {
    pub fn new(
        graph: &'a Graph,
        chunks: &'a [JournalChunk],
        held_back: Option<ChunkReader>,
    ) -> Self {
        Self { graph, held_back, unopened: chunks, open: BTreeMap::new() }
    }

    /// Empty at the end.
    pub fn next_batch(&mut self) -> Result<super::SensorEvents> {
        let (mut reports, mut bytes) = (Vec::with_capacity(MAX_BATCH_EVENTS), 0);
        while reports.len() < MAX_BATCH_EVENTS
            && bytes < MAX_BATCH_BYTES
            && let Some(report) = self.next()?
        {
            bytes += report.arguments.as_ref().map_or(0, |all| all.bytes.len());
            reports.push(report);
        }
        Ok(reports)
    }

    fn next(&mut self) -> Result<Option<Box<SensorEvent>>> {
        if let Some(reports) = self.held_back.take() {
            self.advance(self.unopened.len(), reports.into())?;
        }
        while let Some((chunk, rest)) = self.unopened.split_first()
            && self.open.keys().next().is_none_or(|(next, _)| chunk.span.start.0 <= next.time_ns)
        {
            self.unopened = rest;
            self.advance(rest.len(), ChunkReader::open(self.graph, chunk)?.into())?;
        }
        let Some(((stamp, place), (mut report, rest))) = self.open.pop_first() else {
            return Ok(None);
        };
        self.advance(place, rest)?;
        while let Some(same) = self.open.first_entry().filter(|next| next.key().0 == stamp) {
            let ((_, place), (part, rest)) = same.remove_entry();
            report.merge(*part);
            self.advance(place, rest)?;
        }
        Ok(Some(report))
    }

    fn advance(&mut self, place: usize, mut reports: Box<ChunkReader>) -> Result<()> {
        if let Some(report) = reports.next()? {
            self.open.insert((report.stamp(), place), (report, reports));
        }
        Ok(())
    }
}
