//! Enforces the time limit on held files (`bpf/held_file.h`). A file's owner may be asleep and so
//! trigger no BPF program, which is why the recorder runs the sweep on a timer.
//!
//! A *held file* is a new file whose events wait in the kernel in case it proves temporary. To
//! *release* it is to write those events to the log.

use std::time::{Duration, Instant};

use backtrail_event::BootNs;

use crate::probes::Probes;
use crate::{Error, host};

const SWEEP_INTERVAL: Duration = Duration::from_millis(100);

pub struct Sweeper {
    /// A file this old is released, so that it is in the log within the limit.
    release_age_ns: u64,
    due_at: Option<Instant>,
    /// No event from before this time is still held.
    pub released_until: BootNs,
}

impl Sweeper {
    pub fn new(start: BootNs, hold_limit: Duration) -> Self {
        let release_age_ns = hold_limit.saturating_sub(2 * SWEEP_INTERVAL).as_nanos() as u64;
        Self { release_age_ns, due_at: None, released_until: start }
    }

    /// Returns when the next sweep is due, or `None` while nothing is held. A new held file wakes the
    /// recorder.
    pub fn due_at(&self) -> Option<Instant> {
        self.due_at
    }

    pub fn sweep_if_due(&mut self, probes: &Probes<'_>, now: Instant) -> Result<(), Error> {
        let boot_time = host::now();
        if !probes.holds_files() {
            self.due_at = None;
            self.released_until = boot_time;
        } else if *self.due_at.get_or_insert(now + SWEEP_INTERVAL) <= now {
            let cutoff = BootNs(boot_time.0.saturating_sub(self.release_age_ns));
            probes.sweep_held_files(cutoff)?;
            self.due_at = Some(now + SWEEP_INTERVAL);
            self.released_until = self.released_until.max(cutoff);
        }
        Ok(())
    }
}
