//! Puts the events of all CPUs into one order.
//!
//! Edges carry their own times and need no order. Names and mappings do. Events wait here until a
//! checkpoint has passed them, by event time, so that importing a log again gives the same result.

use serde::{Deserialize, Serialize};

use crate::{BootNs, Event, What};

/// How long before its record a call may have begun, and still be put in its place.
const SLACK_NS: u64 = 1_000_000_000;
const MAX_WAITING: usize = 1 << 20;

/// Takes events in the order of the log, and gives them back in that of time.
#[derive(Default, Serialize, Deserialize)]
pub struct Sorter {
    waiting: Vec<Event>,
    /// No event from before this waits.
    pub horizon: BootNs,
}

/// Changes to mappings count once their calls return. The end of a call comes after its start, which
/// has the same time and may be in another CPU's frame.
fn position(event: &Event) -> (BootNs, bool) {
    match event.what {
        What::Map { returned, .. } | What::Unmap { returned, .. } => (returned, false),
        What::Undo { .. } | What::Copy { until: Some(_), .. } => (event.time, true),
        _ => (event.time, false),
    }
}

impl Sorter {
    /// Returns the events that need wait no longer.
    pub fn push(&mut self, event: Event) -> impl Iterator<Item = Event> {
        let mut ready = 0;
        if let What::Checkpoint { .. } = event.what {
            self.horizon = BootNs(event.time.0.saturating_sub(SLACK_NS));
            self.sort();
            ready = self.waiting.partition_point(|event| position(event).0 < self.horizon);
        } else {
            self.waiting.push(event);
            if self.waiting.len() > MAX_WAITING {
                self.sort();
                ready = MAX_WAITING / 2;
            }
        }
        self.waiting.drain(..ready)
    }

    /// Gives up waiting.
    pub fn release_all(&mut self) -> impl Iterator<Item = Event> {
        self.sort();
        self.waiting.drain(..)
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The memory that the waiting events own. This looks at each of them.
    pub fn heap_bytes(&self) -> usize {
        self.waiting.iter().map(Event::heap_bytes).sum()
    }

    /// Stable, because the records of one event share a time. It is also quick on sorted runs.
    fn sort(&mut self) {
        self.waiting.sort_by_key(position);
    }
}
