//! The time that a host's recordings cover.

use std::sync::Arc;

use crate::{Span, Time};

/// The spans are in order and do not overlap.
#[derive(Clone, Default)]
pub(crate) struct RecordedTime(Arc<[Span]>);

impl RecordedTime {
    pub fn new(spans: impl IntoIterator<Item = Span>) -> Self {
        let mut spans = Vec::from_iter(spans);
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

    /// The last recorded instant that is not after `time`.
    pub fn last_instant_by(&self, time: Time) -> Option<Time> {
        self.last_span_started_by(time).map(|span| span.end.min(time))
    }

    fn last_span_started_by(&self, time: Time) -> Option<Span> {
        self.0[..self.0.partition_point(|span| span.start <= time)].last().copied()
    }
}
