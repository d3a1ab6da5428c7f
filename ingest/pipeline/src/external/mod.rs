//! Imports the logs of other sensors, in two steps. `read` adds a log's new reports to the journal of
//! their host and sensor, and `replay` brings the slices up to date with the journal.
//!
//! What a call means depends on all the calls before it, which may be in a log that comes later. This
//! way the graph depends only on which events the store has been given.

mod chunk;
mod journal;
mod machines;
mod merged;
mod replay;
mod resume;

use std::collections::{BTreeSet, HashMap};
use std::io::BufRead;
use std::panic::resume_unwind;
use std::sync::{Arc, mpsc};
use std::thread;

use backtrail_graph::{Graph, SourceOrigin, Span, Time};
use backtrail_sensors::{Format, ParsedEvent, ReadStats, Reader, Sensor, SensorEvent};

pub(crate) use self::replay::replay_host;
pub use self::replay::{ReplaySummary, replay};
use crate::{Error, Import};

/// For a log that names no host.
const DEFAULT_HOST: &str = "localhost";
const MAX_HOSTS: usize = 10_000;
/// Of one host, and of all.
const MAX_CHUNK_EVENTS: usize = 16_384;
const MAX_BUFFERED_EVENTS: usize = 4 * MAX_CHUNK_EVENTS;
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// What one log held.
#[derive(Default)]
pub struct ExternalLogSummary {
    pub formats: BTreeSet<Format>,
    pub hosts: BTreeSet<String>,
    pub span: Option<Span>,
    pub events: u64,
    /// Those that the store lacked, or had only in part.
    pub new_events: u64,
    pub tally: ReadStats,
    /// Why the rest of it could not be read.
    pub read_error: Option<String>,
    pub warning: Option<String>,
}

/// They are sorted and sent on, and too large to move.
type SensorEvents = Vec<Box<SensorEvent>>;
type JournalKey = (Sensor, Option<Arc<str>>);

struct Partitioner<'a> {
    given_host: Option<&'a str>,
    buffers: HashMap<JournalKey, SensorEvents, foldhash::fast::RandomState>,
    /// How many reports wait, and their bytes.
    load: (usize, usize),
    /// The last host that Tracee has named. It names none for what happens in containers.
    tracee_host: Option<Arc<str>>,
    /// With a given host: the names in the log so far, and whether one may follow another.
    host_names: Vec<Arc<str>>,
    may_rename: bool,
    sender: mpsc::SyncSender<(Sensor, Option<String>, SensorEvents)>,
    summary: ExternalLogSummary,
}

pub(crate) fn read(
    graph: &Graph,
    how: &Import<'_>,
    input: impl BufRead,
) -> Result<ExternalLogSummary, Error> {
    let mut reader = Reader::new(input, how.options.clone());
    let (sender, receiver) = mpsc::sync_channel(1);
    thread::scope(|scope| {
        let writer = scope.spawn(|| {
            let mut journals = journal::JournalWriter::new(graph, how);
            let mut new_events = 0;
            for (sensor, host, reports) in receiver {
                new_events += journals.add(sensor, Option::<String>::as_deref(&host), reports)?;
            }
            journals.flush().map(|()| new_events)
        });
        let mut sorter = Partitioner {
            given_host: how.host,
            buffers: HashMap::default(),
            load: (0, 0),
            tracee_host: None,
            host_names: Vec::new(),
            may_rename: how.origin == SourceOrigin::Agent,
            sender,
            summary: ExternalLogSummary::default(),
        };
        let outcome = sorter.read_all(&mut reader);
        if matches!(outcome, Err(Error::TooManyHosts(_))) {
            sorter.buffers.clear();
        }
        let mut sensed = sorter.finish();
        sensed.new_events = writer.join().unwrap_or_else(|panic| resume_unwind(panic))?;
        sensed.tally = reader.stats().clone();
        match outcome {
            Err(Error::Sensor(error)) if error.is_damage() && sensed.events > 0 => {
                sensed.read_error = Some(error.to_string());
            }
            other => other?,
        }
        Ok(sensed)
    })
}

impl Partitioner<'_> {
    fn read_all(&mut self, reader: &mut Reader<impl BufRead>) -> Result<(), Error> {
        while let Some(ParsedEvent { format, host, event: report, is_primary: is_event }) =
            reader.next_event()?
        {
            if is_event {
                let (now, span) = (Span::instant(Time(report.time_ns)), self.summary.span);
                self.summary.span = Some(span.map_or(now, |span| span.hull(now)));
                self.summary.events += 1;
                self.summary.formats.insert(format);
            }
            let origin = self.journal_key(format.sensor(), host)?;
            self.load = (self.load.0 + 1, self.load.1 + report.text_bytes());
            let reports = self.buffers.entry(origin).or_default();
            reports.push(report);
            let is_full = reports.len() >= MAX_CHUNK_EVENTS
                || self.load.0 >= MAX_BUFFERED_EVENTS
                || self.load.1 >= MAX_BUFFERED_BYTES;
            // The writer stops only for an error, which it returns.
            if is_full && !self.send_largest_buffer() {
                break;
            }
            if self.buffers.len() > MAX_HOSTS {
                return Err(Error::TooManyHosts(format!("more than {MAX_HOSTS} hosts; split it")));
            }
        }
        Ok(())
    }

    fn journal_key(
        &mut self,
        sensor: Sensor,
        mut host: Option<Arc<str>>,
    ) -> Result<JournalKey, Error> {
        if self.given_host.is_some() {
            if let Some(host) = host.filter(|host| self.host_names.last() != Some(host)) {
                let is_renamed = self.may_rename
                    && self.host_names.len() < MAX_HOSTS
                    && !self.host_names.contains(&host);
                if let Some(last) = self.host_names.last().filter(|_| !is_renamed) {
                    let remedy =
                        if self.may_rename { "import it by hand" } else { "leave out --host" };
                    return Err(Error::TooManyHosts(format!(
                        "several hosts ({last:?}, {host:?}); {remedy}"
                    )));
                }
                self.host_names.push(host);
            }
            return Ok((sensor, None));
        }
        if sensor == Sensor::Tracee {
            if self.tracee_host.is_none() && host.is_some() {
                let unnamed = self.buffers.remove(&(sensor, None));
                self.buffers.extend(unnamed.map(|reports| ((sensor, host.clone()), reports)));
            }
            host = host.or(self.tracee_host.take());
            self.tracee_host.clone_from(&host);
        }
        Ok((sensor, host))
    }

    /// Sends the reports of the host that has most. Returns false if there are none, or no writer.
    fn send_largest_buffer(&mut self) -> bool {
        let most = self.buffers.iter_mut().max_by_key(|(_, reports)| reports.len());
        let Some(((sensor, host), reports)) = most.filter(|(_, reports)| !reports.is_empty())
        else {
            return false;
        };
        let bytes: usize = reports.iter().map(|report| report.text_bytes()).sum();
        self.load = (self.load.0 - reports.len(), self.load.1 - bytes);
        if *sensor == Sensor::Tracee && host.is_none() && self.given_host.is_none() {
            self.summary.warning = Some(format!(
                "Tracee names no host in containers, so its events are taken as {DEFAULT_HOST}'s; give --host"
            ));
        }
        let host = self.given_host.or(host.as_deref()).map(str::to_owned);
        self.summary.hosts.insert(host.as_deref().unwrap_or(DEFAULT_HOST).to_owned());
        self.sender.send((*sensor, host, std::mem::take(reports))).is_ok()
    }

    fn finish(mut self) -> ExternalLogSummary {
        while self.send_largest_buffer() {}
        self.summary
    }
}
