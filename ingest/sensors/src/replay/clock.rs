//! Gives each report an instant of its own. Audit's stamps move in ticks of some milliseconds, and say
//! when a call began; the instants are in the order in which calls ended.

use std::collections::VecDeque;

use backtrail_event::BootNs;
use serde::{Deserialize, Serialize};

const STEP_NS: u64 = 4;
const REMEMBERED_TICKS: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Clock {
    pub now: BootNs,
    /// The stamps that were later than all before them.
    ticks: VecDeque<u64>,
}

impl Clock {
    pub fn advance(&mut self, stamp_ns: u64) {
        self.now = BootNs(self.now.0.saturating_add(STEP_NS).max(stamp_ns));
        if self.ticks.back().is_none_or(|&last| last < stamp_ns) {
            self.ticks.push_back(stamp_ns);
            self.ticks.drain(..self.ticks.len().saturating_sub(REMEMBERED_TICKS));
        }
    }

    /// An instant by which the call in hand had surely begun. All calls that ended after it overlap it.
    pub fn begun_by(&self, stamp_ns: u64) -> BootNs {
        match self.ticks.back() {
            Some(&last) if last > stamp_ns => {
                match self.ticks.partition_point(|&tick| tick <= stamp_ns) {
                    0 => BootNs(stamp_ns),
                    next => BootNs(self.ticks[next] - 1),
                }
            }
            _ => self.now,
        }
    }
}
