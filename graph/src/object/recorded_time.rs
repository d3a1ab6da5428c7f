//! The time that a host's recordings cover. An import is believed only outside that time.

use std::sync::Arc;

use crate::{Span, Time};

/// A set of instants, held as sorted spans that do not overlap.
#[derive(Clone, Default)]
pub(crate) struct RecordedTime(Arc<[Span]>);

impl RecordedTime {
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut spans: Vec<_> = spans.into_iter().collect();
        spans.sort_unstable_by_key(|span| span.start);
        let mut merged = Vec::<Span>::new();
        for span in spans {
            match merged.last_mut() {
                Some(last) if span.start <= last.end => *last = last.hull(span),
                _ => merged.push(span),
            }
        }
        Self(merged.into())
    }

    /// Returns the union of this set and `span`.
    pub fn including(self, span: Span) -> Self {
        if self.last_span_started_by(span.start).is_some_and(|known| span.end <= known.end) {
            return self;
        }
        Self::new(self.0.iter().copied().chain([span]))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, time: Time) -> bool {
        self.overlaps(Span::instant(time))
    }

    pub fn overlaps(&self, span: Span) -> bool {
        self.last_span_started_by(span.end).is_some_and(|known| span.start <= known.end)
    }

    /// Returns the last recorded instant that is not after `time`.
    pub fn last_instant_by(&self, time: Time) -> Option<Time> {
        self.last_span_started_by(time).map(|span| span.end.min(time))
    }

    fn last_span_started_by(&self, time: Time) -> Option<Span> {
        self.0[..self.0.partition_point(|span| span.start <= time)].last().copied()
    }
}

/// When the host of one object was recorded.
#[derive(Clone)]
pub(crate) struct RecordingCoverage {
    /// The time that the host's recordings cover.
    pub covered: RecordedTime,
    /// The span from the start of the first recording that has the object to the end of the last.
    pub with_object: Span,
}

impl RecordingCoverage {
    /// Whether no recording covers `time`, and all that have the object start after it.
    pub(super) fn starts_after(&self, time: Time) -> bool {
        time < self.with_object.start && !self.covered.contains(time)
    }

    /// Whether no recording covers `time`, and all that have the object end before it.
    pub(super) fn ends_before(&self, time: Time) -> bool {
        self.with_object.end < time && !self.covered.contains(time)
    }
}
