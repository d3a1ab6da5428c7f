//! Makes a source's slices from its journal.
//!
//! The replay looks ahead over a window of reports, so the end of a journal is always provisional: its
//! slices are made by draining the window, and are replaced when more comes. A checkpoint before the drain
//! lets the next run go on from there. Only a report from before the checkpoint makes a run start over.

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

use super::SensorEvents;
use super::journal::sensor_of;
use super::merged::MergedChunks;
use super::resume::{Position, ReplayStart};
use crate::Policy;
use crate::checkpoint::Checkpoint;
use crate::resolve::Boot;
use crate::run::{Delivery, SourceRun};

/// Most of an import's memory is the two batches that are being filled and written.
const BATCH_SIZE: usize = Batch::FULL_SIZE / 4;
const EVENTS_PER_MESSAGE: usize = 2048;
const CHANNEL_CAPACITY: usize = 8;
/// A checkpoint holds the last reports back, since the next upload may have the rest of their events.
const HELD_BACK_EVENTS: usize = 1024;
/// With fewer new reports, reading them again costs less than a checkpoint does.
const MIN_CHECKPOINT_EVENTS: usize = 8192;

const _: () = assert!(
    *backtrail_graph::PLACEHOLDER_IDS.start() == *backtrail_sensors::SYNTHETIC_UIDS.start()
        && *backtrail_graph::PLACEHOLDER_IDS.end() == *backtrail_sensors::SYNTHETIC_UIDS.end()
);

static REPLAY_LOCK: Mutex<()> = Mutex::new(());

pub struct ReplaySummary {
    pub host: String,
    pub sensor: Sensor,
    pub edges: u64,
    pub gaps: usize,
    /// How many of the journal's reports had to be read.
    pub events_read: usize,
}

/// What the replay's thread sends to the pipeline's.
enum Message {
    Events(Vec<Event>),
    Checkpoint(Checkpoint),
}

/// Brings every source up to date with its journal, also one whose import was cut short.
pub fn replay(graph: &Graph, policy: &Policy) -> Result<Vec<ReplaySummary>> {
    let _turn = REPLAY_LOCK.lock();
    if graph.sources_needing_replay().is_empty() {
        return Ok(Vec::new());
    }
    let done = graph.with_small_write_buffers(|| replay_each(graph, policy, None))?;
    graph.flush().map(|()| done)
}

/// Does the same for one host, beside other writers. `addresses` are those that its agent has.
pub(crate) fn replay_host(
    graph: &Graph,
    policy: &Policy,
    host: &str,
    addresses: &[IpAddr],
) -> Result<()> {
    let _turn = REPLAY_LOCK.lock();
    replay_each(graph, policy, Some((host, addresses))).map(drop)
}

/// Takes the earliest source first, since a later one joins its files to those of the earlier ones.
fn replay_each(
    graph: &Graph,
    policy: &Policy,
    only: Option<(&str, &[IpAddr])>,
) -> Result<Vec<ReplaySummary>> {
    let mut queue = BTreeSet::new();
    for source in graph.sources_needing_replay() {
        if only.is_none_or(|(host, _)| host == source.host()) {
            queue
                .insert((source.span.start.min(unreplayed_span(graph, &source).start), source.key));
        }
    }
    let mut visited = BTreeSet::new();
    let mut done = Vec::new();
    while let Some((_, key)) = queue.pop_first() {
        let Some(source) = graph.source_needing_replay(&key).filter(|_| visited.insert(key)) else {
            continue;
        };
        queue.extend(reopen_later_sources(graph, &source)?);
        done.extend(replay_one(graph, policy, &source, only.map(|(_, addresses)| addresses))?);
    }
    Ok(done)
}

/// The times of the chunks that the source's slices lack.
fn unreplayed_span(graph: &Graph, source: &Source) -> Span {
    let new = graph.chunks_where(&source.key, |chunk| chunk.sequence > source.frames);
    new.iter().map(|chunk| chunk.span).reduce(Span::hull).unwrap_or(source.span)
}

/// A late log may show where the files of the host's later journals came from, so those start over too.
/// Returns the start and the key of each.
fn reopen_later_sources(graph: &Graph, late: &Source) -> Result<Vec<(Time, String)>> {
    let new = unreplayed_span(graph, late);
    // A followed log grows all the time, and reopens a later journal only as it reaches that one's start.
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

/// Returns `None` if another process has done it meanwhile.
fn replay_one(
    graph: &Graph,
    policy: &Policy,
    listed: &Source,
    addresses: Option<&[IpAddr]>,
) -> Result<Option<ReplaySummary>> {
    let Some(sensor) = sensor_of(listed) else { return Ok(None) };
    // Only from here on can no other process replay it.
    let writer = SourceWriter::open(graph, listed)?;
    let Some(old) = graph.source_needing_replay(&listed.key) else { return Ok(None) };
    let ReplayStart { mut replay, chunks, chunk_count, held_back, checkpoint } =
        ReplayStart::choose(graph, &writer, &old, sensor)?;

    let mut source =
        Source { span: old.span, addresses: old.addresses.clone(), ..old.identity_only() };
    if let Some(first) = chunks.first() {
        source.span.start = source.span.start.min(first.span.start);
    }
    if let Some(addresses) = addresses.filter(|_| !source.is_import()) {
        source.addresses = addresses.to_vec();
    }
    let origin = Boot::new(source.host(), &sensor.to_string(), 0);
    let delivery = Delivery::Stored(BATCH_SIZE);
    let mut session =
        SourceRun::open(writer, policy, &source, origin, delivery, checkpoint.as_ref());
    if checkpoint.is_some() {
        session.skip_guesses(Time(replay.now().0));
    }
    drop(checkpoint);
    let is_earlier = |other: &Source| {
        other.host() == old.host() && other.key != old.key && other.span.start < old.span.end
    };
    if !graph.sources_where(is_earlier).is_empty() {
        session.pipeline.resolver.join_preexisting_files();
    }

    // Each thread stops when the next has, which then has the error.
    let reports = thread::scope(|scope| {
        let (report_sender, reports) = mpsc::sync_channel(CHANNEL_CAPACITY);
        let (message_sender, messages) = mpsc::sync_channel(CHANNEL_CAPACITY);
        let journal = MergedChunks::new(graph, &chunks, held_back);
        scope.spawn(move || read_journal(journal, &report_sender));
        let pipeline = scope.spawn(|| run_pipeline(&mut session, &old, messages));
        let count = run_replay(&mut replay, reports, message_sender, chunk_count);
        pipeline.join().unwrap_or_else(|panic| resume_unwind(panic)).and(count)
    })?;
    let batch = session.pipeline.finish(Time(replay.now().0))?;
    session.write(batch, None)?;

    describe_source(&mut source, &replay.into_coverage(), &session);
    source.state = SourceState::Ended;
    source.frames = chunk_count;
    let gaps = source.gaps.len();
    let ending =
        FinishOptions { replaces_earlier: true, may_continue: true, ..FinishOptions::default() };
    session.finish(source, ending)?;
    if old.id.origin == SourceOrigin::Agent {
        graph.merge_small_slices(&old.key)?;
    }
    Ok(Some(ReplaySummary {
        host: old.id.host,
        sensor,
        edges: session.writer.stored_edge_count(),
        gaps,
        events_read: reports,
    }))
}

fn read_journal(mut journal: MergedChunks<'_>, sender: &SyncSender<Result<SensorEvents>>) {
    loop {
        let some = journal.next_batch();
        let is_last = !some.as_ref().is_ok_and(|reports| !reports.is_empty());
        if sender.send(some).is_err() || is_last {
            return;
        }
    }
}

/// Replays the reports and then drains the window. Returns how many reports there were.
fn run_replay(
    replay: &mut Replay,
    reports: Receiver<Result<SensorEvents>>,
    sender: SyncSender<Message>,
    chunk_count: u64,
) -> Result<usize> {
    let mut events = Vec::new();
    let send = |events: &mut Vec<Event>, at_least: usize| {
        if events.len() < at_least {
            return true;
        }
        let full = std::mem::replace(events, Vec::with_capacity(2 * EVENTS_PER_MESSAGE));
        sender.send(Message::Events(full)).is_ok()
    };
    let mut held_back = VecDeque::new();
    let mut count = 0;
    for some in reports {
        let some = some?;
        count += some.len();
        held_back.extend(some);
        for report in held_back.drain(..held_back.len().saturating_sub(HELD_BACK_EVENTS)) {
            events.append(replay.push(report));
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
    for report in held_back {
        events.append(replay.push(report));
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

/// The source stays `old`, and so shows a gap, until the run has finished.
fn run_pipeline(session: &mut SourceRun, old: &Source, messages: Receiver<Message>) -> Result<()> {
    for message in messages {
        match message {
            Message::Events(events) => {
                for event in events {
                    session.pipeline.preview(&event);
                    session.apply(event, || None)?;
                }
            }
            Message::Checkpoint(checkpoint) => {
                let batch = session.pipeline.flush_batch()?;
                session.write(batch, None)?;
                session.join_guesses(Position::time(&checkpoint))?;
                session.commit(old.clone(), checkpoint, Vec::new())?;
            }
        }
    }
    Ok(())
}

fn describe_source(source: &mut Source, coverage: &Coverage, session: &SourceRun) {
    if let Some((first, last)) = coverage.span {
        source.span = Span::new(Time(first.0), Time(last.0));
    }
    source.gaps.extend(coverage.gaps.iter().map(|hole| session.to_gap(hole)));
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
    session.pipeline.describe(source);
}
