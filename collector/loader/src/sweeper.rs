//! Keeps the hold limit for temporary files, whose owners may be asleep.

use std::time::{Duration, Instant};

use backtrail_event::BootNs;

use crate::probes::Probes;
use crate::{Error, host};

const SWEEP_EVERY: Duration = Duration::from_millis(100);

pub struct Sweeper {
    /// A file this old is released, so that it is in the log by the limit.
    age_ns: u64,
    due_at: Option<Instant>,
    /// No event from before this is still held.
    pub released_until: BootNs,
}

impl Sweeper {
    pub fn new(start: BootNs, hold: Duration) -> Self {
        let age_ns = hold.saturating_sub(2 * SWEEP_EVERY).as_nanos() as u64;
        Self { age_ns, due_at: None, released_until: start }
    }

    /// `None` while nothing is held. A new held file wakes the agent.
    pub fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    pub fn sweep_if_due(&mut self, probes: &Probes<'_>, now: Instant) -> Result<(), Error> {
        let time = host::now();
        if !probes.holds_files() {
            (self.due_at, self.released_until) = (None, time);
        } else if *self.due_at.get_or_insert(now + SWEEP_EVERY) <= now {
            let before = BootNs(time.0.saturating_sub(self.age_ns));
            probes.sweep(before)?;
            self.due_at = Some(now + SWEEP_EVERY);
            self.released_until = self.released_until.max(before);
        }
        Ok(())
    }
}
