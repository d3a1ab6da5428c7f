//! Merges the events of all CPUs into one order of time.
//!
//! Edges carry their own times and need no order, but file names and memory mappings do. Events
//! wait here until a checkpoint record has passed them. Only the times in the log decide that, so
//! importing a log again gives the same result.
//!
//! A *checkpoint* is a record which states that everything before its time has been written.

use serde::{Deserialize, Serialize};

use crate::{BootNs, Event, EventKind};

/// The time by which a call may have begun before its record was written, and still be put in its
/// place.
const SLACK_NS: u64 = 1_000_000_000;
/// Past this many pending events, the older half is released without waiting for a checkpoint.
const MAX_PENDING: usize = 1 << 20;

/// Takes events in the order of the log, and releases them in the order of time.
#[derive(Default, Serialize, Deserialize)]
pub struct Sorter {
    pending: Vec<Event>,
    /// The pending events from before this time were released at the last checkpoint.
    pub horizon: BootNs,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SortKey {
    time: BootNs,
    /// The end of a call sorts after its start, which has the same time and may be in another
    /// CPU's block of records.
    ends_call: bool,
}

fn sort_key(event: &Event) -> SortKey {
    match event.kind {
        // A change to the mappings takes effect when its call returns.
        EventKind::Map { returned, .. } | EventKind::Unmap { returned, .. } => {
            SortKey { time: returned, ends_call: false }
        }
        // These end a call: an `Undo` says that it failed, and `until` says when a copy finished.
        EventKind::Undo { .. } | EventKind::Copy { until: Some(_), .. } => {
            SortKey { time: event.time, ends_call: true }
        }
        _ => SortKey { time: event.time, ends_call: false },
    }
}

impl Sorter {
    /// Adds an event, and returns the events that need not wait any longer. A checkpoint is
    /// consumed.
    pub fn push(&mut self, event: Event) -> impl Iterator<Item = Event> {
        let mut ready = 0;
        if let EventKind::Checkpoint { .. } = event.kind {
            self.horizon = BootNs(event.time.0.saturating_sub(SLACK_NS));
            self.sort();
            ready = self.pending.partition_point(|event| sort_key(event).time < self.horizon);
        } else {
            self.pending.push(event);
            if self.pending.len() > MAX_PENDING {
                self.sort();
                ready = MAX_PENDING / 2;
            }
        }
        self.pending.drain(..ready)
    }

    /// Returns all pending events without waiting for a checkpoint.
    pub fn release_all(&mut self) -> impl Iterator<Item = Event> {
        self.sort();
        self.pending.drain(..)
    }

    pub fn is_empty(&self) -> bool {
        self.pending.is_empty()
    }

    /// Returns the memory that the pending events own. This takes time linear in their number.
    pub fn heap_bytes(&self) -> usize {
        self.pending.iter().map(Event::heap_bytes).sum()
    }

    /// The sort must be stable, because the records of one event share a time. A stable sort is
    /// also quick on runs that are already sorted.
    fn sort(&mut self) {
        self.pending.sort_by_key(sort_key);
    }
}
