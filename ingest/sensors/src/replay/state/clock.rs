//! Gives each sensor event an instant of its own.
//!
//! Audit's timestamps advance in ticks of some milliseconds, and say when a call began. The
//! replay's instants increase strictly, in the order in which calls ended.

use std::collections::VecDeque;

use backtrail_event::BootNs;
use serde::{Deserialize, Serialize};

/// The least distance between the instants of two events.
const STEP_NS: u64 = 4;
const MAX_TICKS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Clock {
    /// The instant of the current event.
    pub now: BootNs,
    /// The latest timestamps that were each later than all before them, in ascending order.
    ticks: VecDeque<u64>,
}

impl Clock {
    /// Moves to the instant of the next event, which has this timestamp.
    pub fn advance(&mut self, timestamp_ns: u64) {
        self.now = BootNs(self.now.0.saturating_add(STEP_NS).max(timestamp_ns));
        if self.ticks.back().is_none_or(|&last| last < timestamp_ns) {
            self.ticks.push_back(timestamp_ns);
            self.ticks.drain(..self.ticks.len().saturating_sub(MAX_TICKS));
        }
    }

    /// Returns an instant by which the current call, which has this timestamp, had surely begun.
    /// All calls that ended after that instant overlap it.
    pub fn latest_start(&self, timestamp_ns: u64) -> BootNs {
        if self.ticks.back().is_none_or(|&last| last <= timestamp_ns) {
            return self.now;
        }
        match self.ticks.partition_point(|&tick| tick <= timestamp_ns) {
            0 => BootNs(timestamp_ns),
            next_tick => BootNs(self.ticks[next_tick] - 1),
        }
    }
}
