//! Decides whether two sets of audit events can come from one machine.
//!
//! A kernel gives its events consecutive serial numbers. So where one log is continuous, any other
//! event of that time must have a serial that fits between those of its neighbours, and must not
//! reuse one of theirs.

use crate::SensorEvent;
use crate::serials::is_nonblocking;

/// Events that end at nearly the same moment may be numbered this far out of time order.
const TOLERANCE: i64 = 8;
/// A longer step between two serials may hide a reboot.
const MAX_STEP: i64 = 4096;
/// If a log's time goes back by more than this and its serials do not continue, another log has
/// been appended to it.
const MAX_SETBACK_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sample {
    time_ns: u64,
    serial: u32,
    pid: u32,
}

#[derive(Clone, Copy)]
struct SerialRange {
    lowest: u32,
    highest: u32,
}

/// The times and serials of audit events that are assumed to come from one machine.
#[derive(Default)]
pub struct SerialSeries {
    /// Only non-blocking calls are sampled, since a blocked call gets its serial long after its
    /// time.
    samples: Vec<Sample>,
    /// The range of the serials of all events, sampled or not.
    range: Option<SerialRange>,
    last_serial: u32,
}

/// The evidence for and against two series coming from one machine, in numbers of events.
#[derive(Default)]
struct Votes {
    agreements: usize,
    /// Events whose serial does not fit between those of their neighbours in time.
    misfits: usize,
    /// Events that have the serial of another event.
    reuses: usize,
}

/// Returns how far `to` comes after `from`, given that serials wrap around.
fn serial_distance(from: u32, to: u32) -> i64 {
    to.wrapping_sub(from).cast_signed().into()
}

impl SerialSeries {
    pub fn push(&mut self, event: &SensorEvent) {
        let Some(serial) = event.serial else { return };
        self.last_serial = serial;
        let range = self.range.get_or_insert(SerialRange { lowest: serial, highest: serial });
        if serial_distance(serial, range.lowest) > 0 {
            range.lowest = serial;
        } else if serial_distance(range.highest, serial) > 0 {
            range.highest = serial;
        }
        if let Some(actor) = &event.actor
            && is_nonblocking(event)
        {
            self.samples.push(Sample { time_ns: event.time_ns, serial, pid: actor.pid });
        }
    }

    /// Whether `event`, which comes next in a file, may be from the same log as this series.
    pub fn continues_with(&self, event: &SensorEvent) -> bool {
        let (Some(serial), Some(_)) = (event.serial, self.range) else { return true };
        let step = serial_distance(self.last_serial, serial);
        let is_setback =
            |last: &Sample| last.time_ns.saturating_sub(event.time_ns) > MAX_SETBACK_NS;
        let goes_back = is_nonblocking(event) && self.samples.last().is_some_and(is_setback);
        step.abs() <= MAX_STEP && (!goes_back || (1..=TOLERANCE).contains(&step))
    }

    /// Prepares the series for comparison, after the last [`push`](Self::push). Returns its first
    /// and last time, or `None` if it has nothing to compare.
    pub fn finish(&mut self) -> Option<(u64, u64)> {
        self.samples.sort_unstable();
        Some((self.samples.first()?.time_ns, self.samples.last()?.time_ns))
    }

    /// Whether two finished series cannot come from one machine.
    pub fn contradicts(&self, other: &Self) -> bool {
        let mut votes = Votes::default();
        self.count_votes(other, &mut votes);
        other.count_votes(self, &mut votes);
        // Two files of one log overlap in time if a call stalled, or the clock was set back.
        let are_consecutive = self.directly_precedes(other) || other.directly_precedes(self);
        let misfits = if are_consecutive { 0 } else { votes.misfits };
        misfits + votes.reuses > votes.agreements
    }

    fn directly_precedes(&self, later: &Self) -> bool {
        let (Some(earlier), Some(later)) = (self.range, later.range) else { return false };
        (0..=TOLERANCE).contains(&serial_distance(earlier.highest, later.lowest))
    }

    /// Compares each sample of `other` with its neighbours in time in this series.
    fn count_votes(&self, other: &Self, votes: &mut Votes) {
        const RADIUS: usize = TOLERANCE as usize;
        let samples = &self.samples;
        let (Some(first), Some(last)) = (samples.first(), samples.last()) else { return };
        let start = other.samples.partition_point(|sample| sample.time_ns < first.time_ns);
        let overlap = other.samples[start..].iter();
        for sample in overlap.take_while(|sample| sample.time_ns <= last.time_ns) {
            let index = samples.partition_point(|own| own < sample);
            let nearby = &samples[index.saturating_sub(RADIUS)..samples.len().min(index + RADIUS)];
            let before = samples[index.saturating_sub(1)];
            let after = samples[index.min(samples.len() - 1)];
            let width = serial_distance(before.serial, after.serial);
            let offset = serial_distance(before.serial, sample.serial);
            if nearby.contains(sample) {
                votes.agreements += 1;
            } else if !(-TOLERANCE..=MAX_STEP).contains(&width) {
                // This series has a reboot or a long gap here, and so says nothing of this time.
            } else if nearby.iter().any(|own| own.serial == sample.serial) {
                votes.reuses += 1;
            } else if (-TOLERANCE..=width + TOLERANCE).contains(&offset) {
                votes.agreements += 1;
            } else {
                votes.misfits += 1;
            }
        }
    }
}
