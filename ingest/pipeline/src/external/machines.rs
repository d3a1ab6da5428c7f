//! Detects when audit logs that name no host come from two machines, so that they are not stored as
//! one host's. One machine's serial numbers rise with time, so the events are split into such
//! *series*, and series that overlap in time are checked for contradictions.
//!
//! The check includes the events that earlier imports have stored, in the host's *journal*.

use backtrail_graph::{Graph, Result, Span, Time};
use backtrail_sensors::{SensorEvent, SerialSeries};

use super::chunk::ChunkReader;

/// The number of recent series that an event may continue. A file can hold several logs, one after
/// another or merged by time.
const MAX_OPEN_SERIES: usize = 4;
/// The most series that each one is compared with. A filtered log splits into many series, but few
/// of them overlap in time.
const MAX_COMPARISONS: usize = 64;

/// Collects the times and serial numbers of a log's events, in the order of the file.
#[derive(Default)]
pub(super) struct MachineCheck {
    /// The series so far, with the most recently extended one last.
    series: Vec<SerialSeries>,
}

impl MachineCheck {
    pub fn push(&mut self, event: &SensorEvent) {
        let first_open = self.series.len().saturating_sub(MAX_OPEN_SERIES);
        match self.series[first_open..].iter().rposition(|series| series.continues_with(event)) {
            Some(index) => self.series[first_open + index..].rotate_left(1),
            None => self.series.push(SerialSeries::default()),
        }
        if let Some(series) = self.series.last_mut() {
            series.push(event);
        }
    }

    /// Whether the events contradict one another, or the events in the journal of `source_key`.
    pub fn finds_two_machines(self, graph: &Graph, source_key: &str) -> Result<bool> {
        let mut by_time = Vec::new();
        for mut series in self.series {
            if let Some((first, last)) = series.finish() {
                by_time.push((Span::new(Time(first), Time(last)), series));
            }
        }
        by_time.sort_by_key(|(span, _)| *span);
        for (index, (span, series)) in by_time.iter().enumerate() {
            let overlapping =
                by_time[index + 1..].iter().take_while(|(next, _)| next.start <= span.end);
            if overlapping.take(MAX_COMPARISONS).any(|(_, other)| series.contradicts(other)) {
                return Ok(true);
            }
        }
        let Some(span) = by_time.iter().map(|(span, _)| *span).reduce(Span::hull) else {
            return Ok(false);
        };
        let mut stored = SerialSeries::default();
        for chunk in graph.chunks_where(source_key, |chunk| chunk.span.intersection(span).is_some())
        {
            let mut reader = ChunkReader::open(graph, &chunk)?;
            while let Some(event) = reader.next()? {
                stored.push(&event);
            }
        }
        stored.finish();
        Ok(by_time.iter().any(|(_, series)| series.contradicts(&stored)))
    }
}
