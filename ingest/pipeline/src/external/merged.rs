//! Merges a journal's chunks, whose times may overlap, into one sequence of sensor events for the
//! replay. A chunk is decoded only when the merge reaches its first time.
//!
//! A *journal* is the stored events of one host and sensor, and a *chunk* is a sorted list of some
//! of them. They sort by *stamp*, which is an event's identity and begins with its time.

use std::collections::BTreeMap;

use backtrail_graph::{Graph, JournalChunk, Result};
use backtrail_sensors::{SensorEvent, Stamp};

use super::chunk::{ChunkReader, SensorEvents};

const MAX_BATCH_EVENTS: usize = 512;
/// A batch also ends once the arguments of its events have this many bytes.
const MAX_BATCH_BYTES: usize = 1 << 20;

/// Yields a journal's events in stamp order. Parts of one event in several chunks are merged.
pub(super) struct MergedChunks<'a> {
    graph: &'a Graph,
    /// The events that a checkpoint has held back. They count as one more chunk, before the others.
    held_back: Option<ChunkReader>,
    /// The chunks that the merge has not reached, earliest first.
    unopened: &'a [JournalChunk],
    open: BTreeMap<MergeKey, OpenChunk>,
}

/// The order of the open chunks.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MergeKey {
    /// The stamp of the chunk's next event.
    stamp: Stamp,
    /// The chunk's position, counted from the end of the journal. It makes the key unique.
    index_from_end: usize,
}

struct OpenChunk {
    next_event: Box<SensorEvent>,
    reader: Box<ChunkReader>,
}

impl<'a> MergedChunks<'a> {
    pub fn new(
        graph: &'a Graph,
        chunks: &'a [JournalChunk],
        held_back: Option<ChunkReader>,
    ) -> Self {
        Self { graph, held_back, unopened: chunks, open: BTreeMap::new() }
    }

    /// Returns the next events. The result is empty at the end of the journal.
    pub fn next_batch(&mut self) -> Result<SensorEvents> {
        let mut events = Vec::with_capacity(MAX_BATCH_EVENTS);
        let mut argument_bytes = 0;
        while events.len() < MAX_BATCH_EVENTS
            && argument_bytes < MAX_BATCH_BYTES
            && let Some(event) = self.next()?
        {
            argument_bytes += event.arguments.as_ref().map_or(0, |arguments| arguments.bytes.len());
            events.push(event);
        }
        Ok(events)
    }

    fn next(&mut self) -> Result<Option<Box<SensorEvent>>> {
        if let Some(reader) = self.held_back.take() {
            self.advance(self.unopened.len(), reader.into())?;
        }
        while let Some((chunk, later)) = self.unopened.split_first()
            && self.open.keys().next().is_none_or(|key| chunk.span.start.0 <= key.stamp.time_ns)
        {
            self.unopened = later;
            self.advance(later.len(), ChunkReader::open(self.graph, chunk)?.into())?;
        }
        let Some((key, chunk)) = self.open.pop_first() else { return Ok(None) };
        let mut event = chunk.next_event;
        self.advance(key.index_from_end, chunk.reader)?;
        while let Some(entry) = self.open.first_entry()
            && entry.key().stamp == key.stamp
        {
            let (other_key, other) = entry.remove_entry();
            event.merge(*other.next_event);
            self.advance(other_key.index_from_end, other.reader)?;
        }
        Ok(Some(event))
    }

    /// Reads a chunk's next event and puts the chunk back among the open ones, unless it has ended.
    fn advance(&mut self, index_from_end: usize, mut reader: Box<ChunkReader>) -> Result<()> {
        if let Some(next_event) = reader.next()? {
            let key = MergeKey { stamp: next_event.stamp(), index_from_end };
            self.open.insert(key, OpenChunk { next_event, reader });
        }
        Ok(())
    }
}
