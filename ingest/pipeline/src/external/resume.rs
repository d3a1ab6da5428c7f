//! Decides whether the replay of a journal can go on from its checkpoint, or must start over.

use backtrail_graph::{Graph, JournalChunk, Result, Source, SourceOrigin, SourceWriter, Time};
use backtrail_sensors::{Frontier, Replay, Sensor, SensorEvent};
use serde::{Deserialize, Serialize};

use super::chunk;
use crate::checkpoint::{Checkpoint, Section};
use crate::resolve::Resolver;

/// Raise the version of `REPLAY` with any change to the replay's types or to what it makes of a report. A
/// journal is then replayed once, which costs no gap.
const REPLAY: Section = Section::new("replay", 1);
const POSITION: Section = Section::new("journal", 1);
const HELD_BACK: Section = Section::new("held-back", 1);

/// Where in its journal a checkpoint is.
#[derive(Serialize, Deserialize)]
pub(super) struct Position {
    /// The checkpoint has all reports of this many chunks.
    chunk_count: u64,
    frontier: Frontier,
    /// The time of the last report that has left the replay's window.
    time: Time,
}

/// Where a run begins.
pub(super) struct ReplayStart {
    pub replay: Replay,
    /// The chunks that have to be read, earliest first, and how many the journal has in all.
    pub chunks: Vec<JournalChunk>,
    pub chunk_count: u64,
    /// The reports that the checkpoint has held back from the replay.
    pub held_back: Option<chunk::ChunkReader>,
    pub checkpoint: Option<Checkpoint>,
}

impl Position {
    pub fn save(replay: &Replay, held_back: &[Box<SensorEvent>], chunk_count: u64) -> Checkpoint {
        let mut checkpoint = Checkpoint::default();
        if let Some(frontier) = replay.frontier() {
            checkpoint.put(POSITION, &Self { chunk_count, frontier, time: Time(replay.now().0) });
        }
        checkpoint.put_bytes(REPLAY, chunk::compress(&replay.save()));
        checkpoint.put_bytes(HELD_BACK, chunk::encode(held_back));
        checkpoint
    }

    pub fn time(checkpoint: &Checkpoint) -> Time {
        checkpoint.get::<Self>(POSITION).map_or(Time::MIN, |position| position.time)
    }
}

impl ReplayStart {
    pub fn choose(
        graph: &Graph,
        writer: &SourceWriter,
        source: &Source,
        sensor: Sensor,
    ) -> Result<Self> {
        if let Some(bytes) = writer.checkpoint()? {
            if let Ok(checkpoint) = Checkpoint::parse(&bytes)
                && let Some(start) = Self::resume(graph, source, checkpoint)?
            {
                return Ok(start);
            }
            writer.discard_checkpoint()?;
        }
        let chunks = graph.journal(&source.key);
        let chunk_count = chunks.len() as u64;
        Ok(Self {
            replay: Replay::new(sensor),
            chunks,
            chunk_count,
            held_back: None,
            checkpoint: None,
        })
    }

    fn resume(graph: &Graph, source: &Source, checkpoint: Checkpoint) -> Result<Option<Self>> {
        let Some(position) = checkpoint.get::<Position>(POSITION) else { return Ok(None) };
        let chunks = graph.chunks_where(&source.key, |chunk| chunk.sequence > position.chunk_count);
        if !Resolver::can_restore(&checkpoint)
            || has_late_report(graph, source, &chunks, position.frontier)?
        {
            return Ok(None);
        }
        let replay = checkpoint.get_bytes(REPLAY).and_then(|packed| zstd::decode_all(packed).ok());
        let replay = replay.and_then(|saved| Replay::restore(&saved).ok());
        let held_back =
            checkpoint.get_bytes(HELD_BACK).and_then(|it| chunk::ChunkReader::decode(it).ok());
        let chunk_count = position.chunk_count + chunks.len() as u64;
        Ok(replay.zip(held_back).map(|(replay, held_back)| Self {
            replay,
            chunks,
            chunk_count,
            held_back: Some(held_back),
            checkpoint: Some(checkpoint),
        }))
    }
}

/// Whether any report of `chunks` belongs before the frontier.
///
/// A followed log is full of calls that blocked for long, and those are replayed when they return. An
/// import starts over even for them, so that its graph does not depend on how its log was divided.
fn has_late_report(
    graph: &Graph,
    source: &Source,
    chunks: &[JournalChunk],
    frontier: Frontier,
) -> Result<bool> {
    let is_followed = source.id.origin == SourceOrigin::Agent;
    for chunk in chunks.iter().take_while(|chunk| chunk.span.start.0 <= frontier.stamp.time_ns) {
        let mut reports = chunk::ChunkReader::open(graph, chunk)?;
        while let Some(report) = reports.next()?.filter(|report| report.stamp() <= frontier.stamp) {
            if !(is_followed && frontier.precedes_blocked_call(&report)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
