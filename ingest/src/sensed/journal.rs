//! Adds to journals what they lack. Secrets are taken out first.

use backtrail_graph::{Chunk, Graph, Result, Source, Span, Time};
use backtrail_sensors::{Notice, Report, Sensor, Stamp, Text};
use foldhash::HashMap;

use super::{Reports, chunk};
use crate::Import;

const MAX_REMEMBERED_TITLES: usize = 4096;
/// Of the first reports to arrive, whose middle time stands for the time of all.
const SAMPLE: usize = 64;
const STRAGGLER_NS: u64 = 1_000_000_000;

pub(super) struct Writer<'a> {
    graph: &'a Graph,
    how: &'a Import<'a>,
    /// Before and after redaction, by where the first is in memory.
    titles: HashMap<usize, (Text, Text)>,
}

pub(super) fn sensor_of(source: &Source) -> Option<Sensor> {
    let name = source.id.split(' ').next()?;
    [Sensor::Audit, Sensor::Tetragon, Sensor::Tracee].into_iter().find(|s| s.to_string() == name)
}

impl<'a> Writer<'a> {
    pub fn new(graph: &'a Graph, how: &'a Import<'a>) -> Self {
        Self { graph, how, titles: HashMap::default() }
    }

    /// Returns how many events were new.
    pub fn add(&mut self, sensor: Sensor, host: &str, mut reports: Reports) -> Result<u64> {
        reports.iter_mut().for_each(|report| self.redact(report));
        let mut sample = Vec::from_iter(reports.iter().take(SAMPLE).map(|report| report.time_ns));
        sample.sort_unstable();
        let floor_ns = sample.get(sample.len() / 2).map_or(0, |ns| ns.saturating_sub(STRAGGLER_NS));
        reports.sort_by_cached_key(|report| report.stamp());
        reports.dedup_by(|later, first| {
            let is_same = later.time_ns == first.time_ns && later.stamp() == first.stamp();
            if is_same {
                first.absorb(std::mem::take(later));
            }
            is_same
        });
        let mut source = self.source(sensor, host);
        self.drop_known(&source.id, &mut reports)?;
        // A replay opens a chunk at its first time, so calls that waited long go into a small one.
        let parts = reports.split_at(reports.partition_point(|report| report.time_ns < floor_ns));
        for part in <[_; 2]>::from(parts) {
            if let Some((span, numbers)) = extent(part) {
                while !self.graph.extend_journal(
                    &Source { span, ..source.clone() },
                    span,
                    numbers,
                    chunk::encode(part),
                )? {
                    source = self.source(sensor, host);
                }
            }
        }
        Ok(reports.iter().filter(|report| report.notice != Some(Notice::Running)).count() as u64)
    }

    /// Once retention has been at a source, it cannot be made again, and the next one begins.
    fn source(&self, sensor: Sensor, host: &str) -> Source {
        let mut ids = (0_u64..).map(|generation| format!("{sensor} {generation} {host}"));
        let id = ids.find(|id| self.graph.has_whole_journal(id)).expect("a new one is whole");
        let is_collected = self.how.is_collected;
        Source { id, host: host.to_owned(), is_collected, ..Source::default() }
    }

    fn drop_known(&self, source: &str, reports: &mut Reports) -> Result<()> {
        let Some((span, (low, high))) = extent(reports) else { return Ok(()) };
        let mut chunks = self.graph.journal(source);
        chunks.retain(|Chunk { span: other, numbers, .. }| {
            other.overlap(span).is_some() && numbers.0 <= high && low <= numbers.1
        });
        if chunks.is_empty() {
            return Ok(());
        }
        let stamps = Vec::from_iter(reports.iter().map(|report| report.stamp()));
        let mut known = HashMap::<Stamp, Box<Report>>::default();
        for chunk in &chunks {
            let mut stored = chunk::Reports::of(self.graph, chunk)?;
            while let Some(report) = stored.next()? {
                let stamp = report.stamp();
                match known.get_mut(&stamp) {
                    Some(part) => drop(part.absorb(*report)),
                    None => {
                        known.extend(stamps.binary_search(&stamp).ok().map(|_| (stamp, report)))
                    }
                }
            }
        }
        let mut stamps = stamps.iter();
        reports.retain(|new| {
            let old = stamps.next().and_then(|stamp| known.get_mut(stamp));
            old.is_none_or(|old| old != new && old.absorb(Report::clone(new)))
        });
        Ok(())
    }

    fn redact(&mut self, report: &mut Report) {
        let redacted = |bytes: &[u8]| {
            let mut argv = Vec::from_iter(bytes.split(|&byte| byte == 0).map(<[u8]>::to_vec));
            self.how.redaction.apply(&mut argv);
            argv.join(&0)
        };
        if let Some(arguments) = &mut report.arguments {
            arguments.bytes = redacted(&arguments.bytes);
        }
        if self.titles.len() == MAX_REMEMBERED_TITLES {
            self.titles.clear();
        }
        let title = &report.title;
        let known = self.titles.entry(title.as_ptr().addr());
        let clean = known.or_insert_with(|| (title.clone(), redacted(title)[..].into())).1.clone();
        report.replace_title(clean);
    }
}

/// The times and the serials that some sorted reports lie within. Those without count as 0.
fn extent(reports: &[Box<Report>]) -> Option<(Span, (u64, u64))> {
    let span = Span::new(Time(reports.first()?.time_ns), Time(reports.last()?.time_ns));
    let serials = reports.iter().map(|report| u64::from(report.serial.unwrap_or(0)));
    Some((span, (serials.clone().min()?, serials.max()?)))
}
