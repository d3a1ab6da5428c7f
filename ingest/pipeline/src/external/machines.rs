//! Keeps two machines' audit logs from being taken for one host's, when neither names its host.

use backtrail_graph::{Graph, Result, Span, Time};
use backtrail_sensors::{SensorEvent, SerialSeries};

use super::chunk::ChunkReader;

/// A file may have several logs one after another, or merged by time. An event is tried against so many.
const MAX_OPEN_SERIES: usize = 4;
/// A filtered log falls into many series, of which few overlap in time.
const MAX_COMPARISONS: usize = 64;

/// Gathers the times and serials of a log's events, in the order of the file.
#[derive(Default)]
pub(super) struct MachineCheck {
    /// The series that was added to last comes last.
    series: Vec<SerialSeries>,
}

impl MachineCheck {
    pub fn push(&mut self, report: &SensorEvent) {
        let first_open = self.series.len().saturating_sub(MAX_OPEN_SERIES);
        match self.series[first_open..].iter().rposition(|series| series.continues_with(report)) {
            Some(at) => self.series[first_open + at..].rotate_left(1),
            None => self.series.push(SerialSeries::default()),
        }
        if let Some(series) = self.series.last_mut() {
            series.push(report);
        }
    }

    /// Whether the events contradict one another, or those in the journal of `source`.
    pub fn finds_two_machines(self, graph: &Graph, source: &str) -> Result<bool> {
        let closed = self.series.into_iter().filter_map(|mut series| {
            let (first, last) = series.finish()?;
            Some((Span::new(Time(first), Time(last)), series))
        });
        let mut all = Vec::from_iter(closed);
        all.sort_by_key(|(span, _)| *span);
        for (index, (span, series)) in all.iter().enumerate() {
            let overlapping =
                all[index + 1..].iter().take_while(|(next, _)| next.start <= span.end);
            if overlapping.take(MAX_COMPARISONS).any(|(_, other)| series.contradicts(other)) {
                return Ok(true);
            }
        }
        let Some(span) = all.iter().map(|(span, _)| *span).reduce(Span::hull) else {
            return Ok(false);
        };
        let mut stored = SerialSeries::default();
        for chunk in graph.chunks_where(source, |chunk| chunk.span.intersection(span).is_some()) {
            let mut reports = ChunkReader::open(graph, &chunk)?;
            while let Some(report) = reports.next()? {
                stored.push(&report);
            }
        }
        stored.finish();
        Ok(all.iter().any(|(_, series)| series.contradicts(&stored)))
    }
}
