//! Adds to journals what they lack. Secrets are taken out first.

use backtrail_graph::{Graph, JournalChunk, Source, SourceId, Span, Time};
use backtrail_sensors::{Notice, Sensor, SensorEvent, SharedBytes, Stamp};
use foldhash::HashMap;

use super::machines::MachineCheck;
use super::{DEFAULT_HOST, SensorEvents, chunk};
use crate::{Error, Import, Redactor};

const MAX_CACHED_TITLES: usize = 4096;
/// Of the first reports to arrive, whose middle time stands for the time of all.
const TIME_SAMPLE_EVENTS: usize = 64;
const STRAGGLER_NS: u64 = 1_000_000_000;
/// A longer audit log without a host's name is checked and stored in parts of this size.
const MAX_UNCHECKED_EVENTS: usize = 1 << 20;
const MAX_UNCHECKED_BYTES: usize = 32 << 20;

pub(super) struct JournalWriter<'a> {
    graph: &'a Graph,
    how: &'a Import<'a>,
    redactor: Redactor,
    /// Before and after redaction, by where the first is in memory.
    titles: HashMap<usize, (SharedBytes, SharedBytes)>,
    unchecked: UncheckedEvents,
}

struct NewChunk {
    span: Span,
    serials: (u64, u64),
    bytes: Vec<u8>,
}

/// Audit events without a host's name. They are stored only once they are known to be one machine's.
#[derive(Default)]
struct UncheckedEvents {
    check: MachineCheck,
    chunks: Vec<NewChunk>,
    event_count: usize,
}

pub(super) fn sensor_of(source: &Source) -> Option<Sensor> {
    let all = [Sensor::Audit, Sensor::Tetragon, Sensor::Tracee];
    all.into_iter().find(|sensor| sensor.to_string() == source.id.sensor)
}

impl<'a> JournalWriter<'a> {
    pub fn new(graph: &'a Graph, how: &'a Import<'a>) -> Self {
        let redaction = how.policy.redactor();
        Self {
            graph,
            how,
            redactor: redaction,
            titles: HashMap::default(),
            unchecked: UncheckedEvents::default(),
        }
    }

    /// `host` is `None` if neither the log nor its importer names one. Returns how many events were new.
    pub fn add(
        &mut self,
        sensor: Sensor,
        host: Option<&str>,
        mut reports: SensorEvents,
    ) -> Result<u64, Error> {
        let needs_check = host.is_none() && sensor == Sensor::Audit;
        if needs_check {
            reports.iter().for_each(|report| self.unchecked.check.push(report));
            self.unchecked.event_count += reports.len();
        }
        let host = host.unwrap_or(DEFAULT_HOST);
        reports.iter_mut().for_each(|report| self.redact(report));
        let mut sample =
            Vec::from_iter(reports.iter().take(TIME_SAMPLE_EVENTS).map(|report| report.time_ns));
        sample.sort_unstable();
        let floor_ns = sample.get(sample.len() / 2).map_or(0, |ns| ns.saturating_sub(STRAGGLER_NS));
        reports.sort_by_cached_key(|report| report.stamp());
        reports.dedup_by(|later, first| {
            let is_same = later.time_ns == first.time_ns && later.stamp() == first.stamp();
            if is_same {
                first.merge(std::mem::take(later));
            }
            is_same
        });
        self.drop_stored_events(&self.journal_source(sensor, host).key, &mut reports)?;
        // A replay opens a chunk at its first time, so calls that waited long go into a small one.
        let parts = reports.split_at(reports.partition_point(|report| report.time_ns < floor_ns));
        for part in <[_; 2]>::from(parts) {
            let Some((span, serials)) = extent(part) else { continue };
            let chunk = NewChunk { span, serials, bytes: chunk::encode(part) };
            if needs_check {
                self.unchecked.chunks.push(chunk);
            } else {
                self.store(sensor, host, &chunk)?;
            }
        }
        let bytes: usize = self.unchecked.chunks.iter().map(|chunk| chunk.bytes.len()).sum();
        if self.unchecked.event_count >= MAX_UNCHECKED_EVENTS || bytes >= MAX_UNCHECKED_BYTES {
            self.flush()?;
        }
        Ok(reports.iter().filter(|report| report.notice != Some(Notice::AlreadyRunning)).count()
            as u64)
    }

    /// Checks and stores the events that name no host. Call this after the last `add`.
    pub fn flush(&mut self) -> Result<(), Error> {
        let UncheckedEvents { check, chunks, .. } = std::mem::take(&mut self.unchecked);
        // Events with the stamps of stored ones give no chunk, and may still be another machine's.
        if check
            .finds_two_machines(self.graph, &self.journal_source(Sensor::Audit, DEFAULT_HOST).key)?
        {
            return Err(Error::TwoMachines);
        }
        chunks.iter().try_for_each(|chunk| self.store(Sensor::Audit, DEFAULT_HOST, chunk))
    }

    fn store(&self, sensor: Sensor, host: &str, chunk: &NewChunk) -> Result<(), Error> {
        let NewChunk { span, serials, .. } = *chunk;
        loop {
            let source = Source { span, ..self.journal_source(sensor, host) };
            if self.graph.extend_journal(&source, span, serials, chunk.bytes.clone())? {
                return Ok(());
            }
        }
    }

    /// Once retention has been at a source, it cannot be made again, and the next generation begins.
    fn journal_source(&self, sensor: Sensor, host: &str) -> Source {
        let mut generations = (0_u64..).map(|number| {
            let id = SourceId::new(self.how.origin, host, &sensor.to_string(), &number.to_string());
            self.graph.source_or_new(id).identity_only()
        });
        generations.find(|it| self.graph.has_whole_journal(&it.key)).expect("a new one is whole")
    }

    fn drop_stored_events(&self, source: &str, reports: &mut SensorEvents) -> Result<(), Error> {
        let Some((span, (low, high))) = extent(reports) else { return Ok(()) };
        let chunks = self.graph.chunks_where(
            source,
            |JournalChunk { span: other, lookup_range: numbers, .. }| {
                other.intersection(span).is_some() && numbers.0 <= high && low <= numbers.1
            },
        );
        if chunks.is_empty() {
            return Ok(());
        }
        let stamps = Vec::from_iter(reports.iter().map(|report| report.stamp()));
        let mut known = HashMap::<Stamp, Box<SensorEvent>>::default();
        for chunk in &chunks {
            let mut stored = chunk::ChunkReader::open(self.graph, chunk)?;
            while let Some(report) = stored.next()? {
                let stamp = report.stamp();
                match known.get_mut(&stamp) {
                    Some(part) => drop(part.merge(*report)),
                    None => {
                        known.extend(stamps.binary_search(&stamp).ok().map(|_| (stamp, report)))
                    }
                }
            }
        }
        let mut stamps = stamps.iter();
        reports.retain(|new| {
            let old = stamps.next().and_then(|stamp| known.get_mut(stamp));
            old.is_none_or(|old| old != new && old.merge(SensorEvent::clone(new)))
        });
        Ok(())
    }

    fn redact(&mut self, report: &mut SensorEvent) {
        let redacted = |bytes: &[u8]| {
            let mut argv = Vec::from_iter(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec));
            self.redactor.apply(&mut argv);
            argv.join(&0)
        };
        if let Some(arguments) = &mut report.arguments {
            arguments.bytes = redacted(&arguments.bytes);
        }
        if self.titles.len() == MAX_CACHED_TITLES {
            self.titles.clear();
        }
        let title = &report.proctitle;
        let known = self.titles.entry(title.as_ptr().addr());
        let clean = known.or_insert_with(|| (title.clone(), redacted(title)[..].into())).1.clone();
        report.replace_proctitle(clean);
    }
}

/// The times and the serials that some sorted reports lie within. Those without count as 0.
fn extent(reports: &[Box<SensorEvent>]) -> Option<(Span, (u64, u64))> {
    let span = Span::new(Time(reports.first()?.time_ns), Time(reports.last()?.time_ns));
    let serials = reports.iter().map(|report| u64::from(report.serial.unwrap_or(0)));
    Some((span, (serials.clone().min()?, serials.max()?)))
}
