//! Takes the ring's entries into the log, and measures how long their events have waited.

use std::io::{self, Write};

use backtrail_event::seal::AttestationRequest;
use backtrail_event::{BootNs, LogWriter, TamperWindow};

use crate::affinity::FloodAffinity;
use crate::hasher::{DIGEST_LANE, FileHasher};
use crate::skeleton::types::{frame_head, tally};

const ENTRY_URGENT: u16 = 1;
const ENTRY_ANSWER: u16 = 2;

pub struct LogSink<W> {
    pub log: LogWriter<W>,
    pub digests: FileHasher,
    pub escort: FloodAffinity,
    pub error: Option<io::Error>,
    /// The one that the lanes were last asked.
    pub roll_call: Option<AttestationRequest>,
    /// Something that is not written yet must not wait.
    pub is_urgent: bool,
    /// Of the frames that are not written yet.
    tallies: Vec<tally>,
    pub windows: [TamperWindow; 2],
}

/// For structs that are only integers.
pub fn take<T: Copy>(bytes: &mut &[u8]) -> Option<T> {
    // SAFETY: there are enough bytes, and any are a `T`.
    bytes
        .split_off(..size_of::<T>())
        .map(|own| unsafe { own.as_ptr().cast::<T>().read_unaligned() })
}

impl<W: Write> LogSink<W> {
    pub fn new(log: LogWriter<W>, digests: FileHasher, escort: FloodAffinity) -> Self {
        let (error, roll_call, is_urgent, tallies, windows) = Default::default();
        Self { log, digests, escort, error, roll_call, is_urgent, tallies, windows }
    }

    pub fn take(&mut self, entry: &[u8]) -> Option<()> {
        let mut rest = entry;
        let head: frame_head = take(&mut rest)?;
        if head.lane == DIGEST_LANE {
            self.digests.request(entry);
            return None;
        }
        let tally = take(&mut rest)?;
        if head.flags == ENTRY_ANSWER {
            self.log.add_attestation_response(
                head.lane,
                self.roll_call?,
                u128::from_le_bytes(take(&mut rest)?),
            );
        } else if self.error.is_none() {
            self.error = self.log.add_frame(head.lane, head.sequence, rest).err();
            self.is_urgent |= head.flags == ENTRY_URGENT;
            self.tallies.push(tally);
            self.escort.count(head.lane, rest.len());
        }
        Some(())
    }

    /// `look` gives the time, and how many critical events the kernel has had by then. A frame's events are
    /// all taken to be as old as its first.
    pub fn write(&mut self, look: impl FnOnce() -> (BootNs, u64)) -> io::Result<()> {
        self.log.flush()?;
        let ((now, critical), [all, urgent]) = (look(), &mut self.windows);
        let written: u64 = self.tallies.iter().map(|tally| u64::from(tally.events)).sum();
        let waiting = critical.saturating_sub(urgent.events);
        for tally in self.tallies.drain(..) {
            let kinds = [
                (&mut *all, tally.events, tally.first_ns, written),
                (&mut *urgent, tally.critical_events, tally.first_critical_ns, waiting),
            ];
            for (window, events, since_ns, waiting) in kinds.into_iter().filter(|kind| kind.1 > 0) {
                let (events, waited_us) =
                    (u64::from(events), now.0.saturating_sub(since_ns) / 1000);
                window.events += events;
                window.waiting = window.waiting.saturating_add(events * waiting);
                window.waited_us = window.waited_us.saturating_add(events * waited_us);
                window.longest_us = window.longest_us.max(waited_us);
            }
        }
        self.is_urgent = false;
        Ok(())
    }
}
