//! Puts the events of all CPUs into one order.
//!
//! Edges carry their own times and need no order. Names and mappings do. Events wait here until a
//! checkpoint has passed them, by event time, so that importing a log again gives the same result.

use serde::{Deserialize, Serialize};

use crate::{BootNs, Event, EventKind};

/// How long before its record a call may have begun, and still be put in its place.
const SLACK_NS: u64 = 1_000_000_000;
const MAX_PENDING: usize = 1 << 20;

/// Takes events in the order of the log, and gives them back in that of time.
#[derive(Default, Serialize, Deserialize)]
pub struct Sorter {
    pending: Vec<Event>,
    /// No event from before this waits.
    pub horizon: BootNs,
}

/// Changes to mappings count once their calls return. The end of a call comes after its start, which
/// has the same time and may be in another CPU's frame.
fn sort_key(event: &Event) -> (BootNs, bool) {
    match event.kind {
        EventKind::Map { returned, .. } | EventKind::Unmap { returned, .. } => (returned, false),
        EventKind::Undo { .. } | EventKind::Copy { until: Some(_), .. } => (event.time, true),
        _ => (event.time, false),
    }
}

impl Sorter {
    /// Returns the events that need wait no longer.
    pub fn push(&mut self, event: Event) -> impl Iterator<Item = Event> {
        let mut ready = 0;
        if let EventKind::Checkpoint { .. } = event.kind {
            self.horizon = BootNs(event.time.0.saturating_sub(SLACK_NS));
            self.sort();
            ready = self.pending.partition_point(|event| sort_key(event).0 < self.horizon);
        } else {
            self.pending.push(event);
            if self.pending.len() > MAX_PENDING {
                self.sort();
                ready = MAX_PENDING / 2;
            }
        }
        self.pending.drain(..ready)
    }

    /// Gives up waiting.
    pub fn release_all(&mut self) -> impl Iterator<Item = Event> {
        self.sort();
        self.pending.drain(..)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// The memory that the waiting events own. This looks at each of them.
    pub fn heap_bytes(&self) -> usize {
        self.pending.iter().map(Event::heap_bytes).sum()
    }

    /// Stable, because the records of one event share a time. It is also quick on sorted runs.
    fn sort(&mut self) {
        self.pending.sort_by_key(sort_key);
    }
}
