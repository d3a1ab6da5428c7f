//! The second step of an external import: builds a source's slices by replaying its journal. One
//! thread reads the journal, one turns its sensor events into Backtrail's own events, and one runs
//! the pipeline.
//!
//! The replay looks ahead over a window of sensor events, so the end of a journal is always
//! *provisional*: its slices are made by draining the window, and are replaced when the journal
//! grows. A checkpoint before the drain lets the next run resume there. Only a new event that
//! belongs before the checkpoint makes a run start over.
//!
//! A *journal* is the stored events of one host and sensor, in *chunks*. The store lists it as a
//! *source*, whose edges and facts are in batches called *slices*. To *replay* it is to simulate
//! the host's processes and descriptors. `SourceRun::join_guesses` explains *guesses*.

use std::collections::{BTreeSet, VecDeque};
use std::net::IpAddr;
use std::panic::resume_unwind;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::thread;

use backtrail_event::{BootNs, Event};
use backtrail_graph::{
    Batch, BlindSpot, BlindSpotCode, FinishOptions, Graph, Result, Source, SourceOrigin,
    SourceState, SourceWriter, Span, Time,
};
use backtrail_sensors::{Coverage, Limitation, Replay, Sensor};
use parking_lot::Mutex;

use super::chunk::SensorEvents;
use super::journal::sensor_of;
use super::merged::MergedChunks;
use super::resume::{Position, ReplayStart};
use crate::Policy;
use crate::checkpoint::Checkpoint;
use crate::resolve::Boot;
use crate::run::{Delivery, SourceRun};

/// A quarter of the usual size, because most of an import's memory is the two batches that are
/// being filled and written.
const BATCH_SIZE: usize = Batch::FULL_SIZE / 4;
const EVENTS_PER_MESSAGE: usize = 2048;
const CHANNEL_CAPACITY: usize = 8;
/// A checkpoint holds this many final events back from the replay, because the next upload may
/// contain further records of the same events.
const HELD_BACK_EVENTS: usize = 1024;
/// With fewer new events than this, reading them again costs less than a checkpoint does.
const MIN_CHECKPOINT_EVENTS: usize = 8192;

// The two crates cannot depend on each other, but must agree on the ids that are not real.
const _: () = assert!(
    *backtrail_graph::PLACEHOLDER_IDS.start() == *backtrail_sensors::SYNTHETIC_UIDS.start()
        && *backtrail_graph::PLACEHOLDER_IDS.end() == *backtrail_sensors::SYNTHETIC_UIDS.end()
);

/// Lets only one replay run at a time in this process.
static REPLAY_LOCK: Mutex<()> = Mutex::new(());

/// The result of replaying one journal.
pub struct ReplaySummary {
    pub host: String,
    pub sensor: Sensor,
    /// The number of edges that the journal's source now has.
    pub edges: u64,
    /// The number of gaps that the journal's source now has.
    pub gaps: usize,
    /// The number of the journal's events that had to be read.
    pub events_read: usize,
}

/// The host to which a replay is limited.
#[derive(Clone, Copy)]
struct AgentHost<'a> {
    name: &'a str,
    /// The IP addresses that the host's agent has reported.
    addresses: &'a [IpAddr],
}

/// A message from the replay's thread to the pipeline's thread.
enum Message {
    Events(Vec<Event>),
    Checkpoint(Checkpoint),
}

/// Brings every source up to date with its journal, including those whose import was interrupted.
pub fn replay(graph: &Graph, policy: &Policy) -> Result<Vec<ReplaySummary>> {
    let _guard = REPLAY_LOCK.lock();
    if graph.sources_needing_replay().is_empty() {
        return Ok(Vec::new());
    }
    let summaries = graph.with_small_write_buffers(|| replay_each(graph, policy, None))?;
    graph.flush().map(|()| summaries)
}

/// Brings one host's sources up to date with their journals, while other writers may be active.
/// `addresses` are the IP addresses that the host's agent has reported.
pub(crate) fn replay_host(
    graph: &Graph,
    policy: &Policy,
    host: &str,
    addresses: &[IpAddr],
) -> Result<()> {
    let _guard = REPLAY_LOCK.lock();
    replay_each(graph, policy, Some(AgentHost { name: host, addresses })).map(drop)
}

/// Replays the journals that are ahead of their sources. The earliest goes first, because a later
/// source joins its files to those of the earlier ones.
fn replay_each(
    graph: &Graph,
    policy: &Policy,
    only_host: Option<AgentHost<'_>>,
) -> Result<Vec<ReplaySummary>> {
    let mut queue = BTreeSet::new();
    for source in graph.sources_needing_replay() {
        if only_host.is_none_or(|host| host.name == source.host()) {
            let start = source.span.start.min(unreplayed_span(graph, &source).start);
            queue.insert((start, source.key));
        }
    }
    let mut visited = BTreeSet::new();
    let mut summaries = Vec::new();
    while let Some((_, key)) = queue.pop_first() {
        let Some(source) = graph.source_needing_replay(&key) else { continue };
        if !visited.insert(key) {
            continue;
        }
        queue.extend(reopen_later_sources(graph, &source)?);
        let addresses = only_host.map(|host| host.addresses);
        if let Some(summary) = replay_one(graph, policy, &source, addresses)? {
            summaries.push(summary);
        }
    }
    Ok(summaries)
}

/// Returns the time span of the chunks that the source's slices do not cover yet. For a journal,
/// `Source::frames` is the number of chunks that they do cover.
fn unreplayed_span(graph: &Graph, source: &Source) -> Span {
    let new = graph.chunks_where(&source.key, |chunk| chunk.sequence > source.frames);
    new.iter().map(|chunk| chunk.span).reduce(Span::hull).unwrap_or(source.span)
}

/// Marks the host's later journals for a replay from their start, because the log that arrived
/// `late` may show where their files came from. Returns the start time and the key of each.
fn reopen_later_sources(graph: &Graph, late: &Source) -> Result<Vec<(Time, String)>> {
    let new = unreplayed_span(graph, late);
    // An agent's log grows all the time, so it reopens a later journal only on reaching its start.
    let is_growing = late.id.origin == SourceOrigin::Agent && late.frames > 0;
    let later = graph.sources_where(|other| {
        other.host() == late.host()
            && other.key != late.key
            && new.start < other.span.start
            && (!is_growing || other.span.start <= new.end)
            && other.frames > 0
            && sensor_of(other).is_some()
    });
    let mut reopened = Vec::new();
    for source in later.iter().filter(|source| graph.has_whole_journal(&source.key)) {
        if SourceWriter::open(graph, source)?.reopen_journal()? {
            reopened.push((source.span.start, source.key.clone()));
        }
    }
    Ok(reopened)
}

/// Replays the journal of one source. Returns `None` if another process has done so meanwhile.
fn replay_one(
    graph: &Graph,
    policy: &Policy,
    source: &Source,
    addresses: Option<&[IpAddr]>,
) -> Result<Option<ReplaySummary>> {
    let Some(sensor) = sensor_of(source) else { return Ok(None) };
    // The writer excludes other processes, so the source is read again once it is open.
    let writer = SourceWriter::open(graph, source)?;
    let Some(stored) = graph.source_needing_replay(&source.key) else { return Ok(None) };
    let ReplayStart { mut replay, chunks, chunk_count, held_back, checkpoint } =
        ReplayStart::choose(graph, &writer, &stored, sensor)?;

    let mut source =
        Source { span: stored.span, addresses: stored.addresses.clone(), ..stored.identity_only() };
    if let Some(first) = chunks.first() {
        source.span.start = source.span.start.min(first.span.start);
    }
    if let Some(addresses) = addresses.filter(|_| !source.is_import()) {
        source.addresses = addresses.to_vec();
    }
    let boot = Boot::new(source.host(), &sensor.to_string(), 0);
    let delivery = Delivery::Stored { batch_size: BATCH_SIZE };
    let mut run = SourceRun::open(writer, policy, &source, boot, delivery, checkpoint.as_ref());
    if checkpoint.is_some() {
        run.skip_guesses(Time(replay.now().0));
    }
    drop(checkpoint);
    let is_earlier = |other: &Source| {
        other.host() == stored.host()
            && other.key != stored.key
            && other.span.start < stored.span.end
    };
    if !graph.sources_where(is_earlier).is_empty() {
        run.pipeline.resolver.join_preexisting_files();
    }

    // Each stage stops when the next one has hung up. The later stage then returns the error.
    let events_read = thread::scope(|scope| {
        let (batch_sender, batches) = mpsc::sync_channel(CHANNEL_CAPACITY);
        let (message_sender, messages) = mpsc::sync_channel(CHANNEL_CAPACITY);
        let journal = MergedChunks::new(graph, &chunks, held_back);
        scope.spawn(move || read_journal(journal, &batch_sender));
        let pipeline = scope.spawn(|| run_pipeline(&mut run, &stored, messages));
        let events_read = run_replay(&mut replay, batches, message_sender, chunk_count);
        pipeline.join().unwrap_or_else(|panic| resume_unwind(panic)).and(events_read)
    })?;
    let batch = run.pipeline.finish(Time(replay.now().0))?;
    run.write(batch, None)?;

    describe_source(&mut source, &replay.into_coverage(), &run);
    source.state = SourceState::Ended;
    source.frames = chunk_count;
    let gaps = source.gaps.len();
    let options =
        FinishOptions { replaces_earlier: true, may_continue: true, ..FinishOptions::default() };
    run.finish(source, options)?;
    if stored.id.origin == SourceOrigin::Agent {
        graph.merge_small_slices(&stored.key)?;
    }
    Ok(Some(ReplaySummary {
        host: stored.id.host,
        sensor,
        edges: run.writer.stored_edge_count(),
        gaps,
        events_read,
    }))
}

/// The first stage: sends the journal's events in batches, until its end or the first error.
fn read_journal(mut journal: MergedChunks<'_>, sender: &SyncSender<Result<SensorEvents>>) {
    loop {
        let batch = journal.next_batch();
        let is_last = batch.as_ref().map_or(true, Vec::is_empty);
        if sender.send(batch).is_err() || is_last {
            return;
        }
    }
}

/// The second stage: replays the sensor events, makes a checkpoint if that pays, and then drains the
/// replay's window. Returns the number of sensor events.
fn run_replay(
    replay: &mut Replay,
    batches: Receiver<Result<SensorEvents>>,
    sender: SyncSender<Message>,
    chunk_count: u64,
) -> Result<usize> {
    let mut events = Vec::new();
    // Sends `events` if there are at least `min_len`. Returns false if the pipeline has stopped.
    let send = |events: &mut Vec<Event>, min_len: usize| {
        if events.len() < min_len {
            return true;
        }
        let full = std::mem::replace(events, Vec::with_capacity(2 * EVENTS_PER_MESSAGE));
        sender.send(Message::Events(full)).is_ok()
    };
    let mut held_back = VecDeque::new();
    let mut count = 0;
    for batch in batches {
        let batch = batch?;
        count += batch.len();
        held_back.extend(batch);
        for sensor_event in held_back.drain(..held_back.len().saturating_sub(HELD_BACK_EVENTS)) {
            events.append(replay.push(sensor_event));
            if !send(&mut events, EVENTS_PER_MESSAGE) {
                return Ok(count);
            }
        }
    }
    let has_left_window = replay.now() > BootNs(0);
    if has_left_window && count >= HELD_BACK_EVENTS + MIN_CHECKPOINT_EVENTS {
        let checkpoint = Position::save(replay, held_back.make_contiguous(), chunk_count);
        if !send(&mut events, 1) || sender.send(Message::Checkpoint(checkpoint)).is_err() {
            return Ok(count);
        }
    }
    for sensor_event in held_back {
        events.append(replay.push(sensor_event));
    }
    while let Some(more) = replay.drain() {
        events.append(more);
        if !send(&mut events, EVENTS_PER_MESSAGE) {
            return Ok(count);
        }
    }
    send(&mut events, 1);
    Ok(count)
}

/// The third stage: applies the events and commits the checkpoints. The source keeps its `stored`
/// description, which shows a gap, until the run has finished.
fn run_pipeline(run: &mut SourceRun, stored: &Source, messages: Receiver<Message>) -> Result<()> {
    for message in messages {
        match message {
            Message::Events(events) => {
                for event in events {
                    run.pipeline.preview(&event);
                    run.apply(event, || None)?;
                }
            }
            Message::Checkpoint(checkpoint) => {
                let batch = run.pipeline.flush_batch()?;
                run.write(batch, None)?;
                run.join_guesses(Position::time(&checkpoint))?;
                run.commit(stored.clone(), checkpoint, Vec::new())?;
            }
        }
    }
    Ok(())
}

/// Adds the span, the gaps and the blind spots that the replay and the pipeline found to `source`.
fn describe_source(source: &mut Source, coverage: &Coverage, run: &SourceRun) {
    if let Some((first, last)) = coverage.span {
        source.span = Span::new(Time(first.0), Time(last.0));
    }
    source.gaps.extend(coverage.gaps.iter().map(|gap| run.to_gap(gap)));
    for (limitation, reason) in coverage.blind_spots() {
        let code = match limitation {
            Limitation::Sensor => BlindSpotCode::SensorLimit,
            Limitation::CallsNotLogged => BlindSpotCode::CallsNotLogged,
            Limitation::InferredFlows => BlindSpotCode::InferredFlows,
            Limitation::UnknownDescriptors => BlindSpotCode::UnknownDescriptors,
            Limitation::RulesChanged => BlindSpotCode::RulesChanged,
            Limitation::UndatedEvents => BlindSpotCode::UndatedEvents,
            Limitation::FilesForgotten => BlindSpotCode::FilesForgotten,
        };
        source.blind_spots.push(BlindSpot { code, reason });
    }
    run.pipeline.describe(source);
}
