//! Makes a source's slices from its journal. Those that come out as before are kept.

use std::net::IpAddr;
use std::panic::resume_unwind;
use std::sync::mpsc;
use std::thread;

use backtrail_event::{BootNs, Event};
use backtrail_graph::{Appender, Batch, Gap, Graph, Result, Source, Span, Time};
use backtrail_sensors::{Coverage, Replay, Sensor};
use parking_lot::Mutex;

use super::Reports;
use super::journal::sensor_of;
use super::merged::Merged;
use crate::Redaction;
use crate::resolve::{Origin, Resolver};

/// Most of an import's memory is the two batches that are being filled and written.
const SLICE_SIZE: usize = Batch::FULL_SIZE / 4;
const PARCEL_EVENTS: usize = 2048;
const WAITING_PARCELS: usize = 8;

const _: () = assert!(
    *backtrail_graph::UNNUMBERED.start() == *backtrail_sensors::UNNUMBERED.start()
        && *backtrail_graph::UNNUMBERED.end() == *backtrail_sensors::UNNUMBERED.end()
);

static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

pub struct Replayed {
    pub host: String,
    pub sensor: Sensor,
    pub edges: u64,
    pub gaps: usize,
}

/// Brings every source up to date with its journal, also one whose import was cut short.
pub fn replay(graph: &Graph) -> Result<Vec<Replayed>> {
    let _turn = ONE_AT_A_TIME.lock();
    let behind = graph.sources_behind().into_iter();
    let known = Vec::from_iter(behind.filter_map(|source| Some((sensor_of(&source)?, source))));
    if known.is_empty() {
        return Ok(Vec::new());
    }
    let each = known
        .into_iter()
        .filter_map(|(sensor, source)| one(graph, sensor, &source, None).transpose());
    let done = graph.frugally(|| each.collect())?;
    graph.settle().map(|()| done)
}

/// The same for one host, beside other writers.
pub(crate) fn replay_host(graph: &Graph, host: &str, addresses: &[IpAddr]) -> Result<()> {
    let _turn = ONE_AT_A_TIME.lock();
    for source in graph.sources_behind().into_iter().filter(|source| source.host == host) {
        if let Some(sensor) = sensor_of(&source) {
            one(graph, sensor, &source, Some(addresses))?;
        }
    }
    Ok(())
}

/// `None` if another process has done it meanwhile.
fn one(
    graph: &Graph,
    sensor: Sensor,
    listed: &Source,
    addresses: Option<&[IpAddr]>,
) -> Result<Option<Replayed>> {
    // Only from here on can no other process replay it.
    let store = Appender::new(graph, &listed.id, &listed.host)?;
    let Some(mut old) = graph.source_behind(&listed.id) else { return Ok(None) };
    let chunks = graph.journal(&listed.id);
    addresses.into_iter().for_each(|now| now.clone_into(&mut old.addresses));
    let start = chunks.first().map_or(Time::MIN, |chunk| chunk.span.start);
    let origin = Origin::new(&old.host, &sensor.to_string(), 0);
    let mut resolver = Resolver::new(origin, store, start, Redaction::none());
    let is_earlier = |other: &Source| {
        other.host == old.host && other.id != old.id && other.span.start < old.span.end
    };
    if !graph.sources_where(is_earlier).is_empty() {
        resolver.join_older_files();
    }
    let mut sink = Sink { resolver, batch_start: None };
    // Each thread stops when the next has, which then has the error.
    let (end, coverage) = thread::scope(|scope| {
        let (report_sender, reports) = mpsc::sync_channel(WAITING_PARCELS);
        let (event_sender, events) = mpsc::sync_channel(WAITING_PARCELS);
        let mut journal = Merged::new(graph, &chunks);
        let reader = scope.spawn(move || {
            while let some = journal.some()?
                && !some.is_empty()
                && report_sender.send(some).is_ok()
            {}
            Result::Ok(())
        });
        let replay = scope.spawn(move || send_events(sensor, reports, &event_sender));
        events.into_iter().try_for_each(|parcel| sink.take(parcel))?;
        reader.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        Result::Ok(replay.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    sink.resolver.finish(Time(end.0))?;
    sink.write()?;
    sink.resolver.store().finish(start, true)?;

    let gaps = coverage.holes.iter().map(|hole| Gap {
        start: Time(hole.from.0),
        end: hole.until.map(|until| Time(until.0)),
        lost: hole.lost,
        cause: hole.cause.to_owned(),
    });
    let source = Source {
        span: coverage
            .span
            .map_or(old.span, |(first, last)| Span::new(Time(first.0), Time(last.0))),
        frames: chunks.len() as u64,
        gaps: gaps.collect(),
        blind_spots: coverage
            .blind_spots()
            .into_iter()
            .chain(sink.resolver.blind_spots())
            .collect(),
        ..old
    };
    sink.resolver.store().put_source(&source)?;
    let edges = sink.resolver.store().edges();
    Ok(Some(Replayed { gaps: source.gaps.len(), host: source.host, sensor, edges }))
}

#[derive(Default)]
struct Parcel {
    events: Vec<Event>,
    /// The time and the number of those that belong together. A slice ends only between steps.
    steps: Vec<(BootNs, usize)>,
}

/// Returns the time at which the replay ended.
fn send_events(
    sensor: Sensor,
    reports: mpsc::Receiver<Reports>,
    sender: &mpsc::SyncSender<Parcel>,
) -> (BootNs, Coverage) {
    let mut reports = reports.into_iter().flatten();
    let (mut replay, mut parcel) = (Replay::new(sensor), Parcel::default());
    loop {
        let now = replay.now();
        let events = match reports.next() {
            Some(report) => Some(replay.push(report)),
            None => replay.drain(),
        };
        let is_last = events.is_none();
        if let Some(events) = events.filter(|events| !events.is_empty()) {
            parcel.steps.push((now, events.len()));
            parcel.events.append(events);
        }
        if is_last || parcel.events.len() >= PARCEL_EVENTS {
            let next = Parcel { events: Vec::with_capacity(2 * PARCEL_EVENTS), steps: Vec::new() };
            if sender.send(std::mem::replace(&mut parcel, next)).is_err() || is_last {
                return (replay.now(), replay.into_coverage());
            }
        }
    }
}

struct Sink {
    resolver: Resolver,
    batch_start: Option<BootNs>,
}

impl Sink {
    fn take(&mut self, Parcel { events, steps }: Parcel) -> Result<()> {
        let mut events = events.into_iter();
        for (now, count) in steps {
            let age_ns = now.0 - self.batch_start.get_or_insert(now).0;
            if age_ns >= Batch::FULL_NS || self.resolver.batch().size() >= SLICE_SIZE {
                self.resolver.publish()?;
                self.write()?;
            }
            for event in events.by_ref().take(count) {
                self.resolver.preview(&event);
                self.resolver.apply(event)?;
            }
        }
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        self.resolver.trim()?;
        self.batch_start = None;
        let batch = std::mem::take(self.resolver.batch());
        self.resolver.store().add(batch)
    }
}
