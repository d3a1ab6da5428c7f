//! Tells whether two sets of audit events can be one machine's.
//!
//! A kernel numbers its events one after another. So where one log is continuous, any other event of
//! that time must have a serial that fits between its neighbours, and must not reuse one of theirs.

use crate::SensorEvent;
use crate::serials::is_prompt;

/// Events that end at nearly the same moment may be numbered this far out of the order of their times.
const TOLERANCE: i64 = 8;
/// A longer step between two serials may hide a reboot.
const MAX_STEP: i64 = 4096;
/// A log whose time goes back by more has another log appended to it, unless its serials go on.
const MAX_SETBACK_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sample {
    time_ns: u64,
    serial: u32,
    pid: u32,
}

/// The times and serials of some events that are taken to be one machine's.
#[derive(Default)]
pub struct SerialSeries {
    /// Only calls that cannot have waited long, since the others are numbered long after their time.
    samples: Vec<Sample>,
    /// The earliest and the latest serial of all events.
    serials: Option<(u32, u32)>,
    last_serial: u32,
}

#[derive(Default)]
struct Votes {
    agreements: usize,
    /// Events whose serial does not fit between those of their neighbours in time.
    misfits: usize,
    /// Events that have the serial of another event.
    reuses: usize,
}

/// How far `to` comes after `from`. Serials wrap around.
fn step(from: u32, to: u32) -> i64 {
    to.wrapping_sub(from).cast_signed().into()
}

impl SerialSeries {
    pub fn push(&mut self, report: &SensorEvent) {
        let Some(serial) = report.serial else { return };
        self.last_serial = serial;
        let (low, high) = self.serials.get_or_insert((serial, serial));
        if step(serial, *low) > 0 {
            *low = serial;
        } else if step(*high, serial) > 0 {
            *high = serial;
        }
        if let Some(actor) = report.actor.as_ref().filter(|_| is_prompt(report)) {
            self.samples.push(Sample { time_ns: report.time_ns, serial, pid: actor.pid });
        }
    }

    /// Whether `report`, which comes next in a file, may be from the same log as those before it.
    pub fn continues_with(&self, report: &SensorEvent) -> bool {
        let (Some(serial), Some(_)) = (report.serial, self.serials) else { return true };
        let step = step(self.last_serial, serial);
        let is_setback =
            |last: &Sample| last.time_ns.saturating_sub(report.time_ns) > MAX_SETBACK_NS;
        let goes_back = is_prompt(report) && self.samples.last().is_some_and(is_setback);
        step.abs() <= MAX_STEP && (!goes_back || (1..=TOLERANCE).contains(&step))
    }

    /// Call this after the last `push`. Returns the first and the last time, unless nothing can be compared.
    pub fn finish(&mut self) -> Option<(u64, u64)> {
        self.samples.sort_unstable();
        Some((self.samples.first()?.time_ns, self.samples.last()?.time_ns))
    }

    /// Whether two closed series cannot be one machine's.
    pub fn contradicts(&self, other: &Self) -> bool {
        let mut votes = Votes::default();
        self.judge(other, &mut votes);
        other.judge(self, &mut votes);
        // Two files of one log overlap in time if a call stalled, or the clock was set back.
        let misfits = if self.adjoins(other) || other.adjoins(self) { 0 } else { votes.misfits };
        misfits + votes.reuses > votes.agreements
    }

    fn adjoins(&self, later: &Self) -> bool {
        let both = self.serials.zip(later.serials);
        both.is_some_and(|((_, high), (low, _))| (0..=TOLERANCE).contains(&step(high, low)))
    }

    /// Sets each of the other's events against its neighbours in this series.
    fn judge(&self, other: &Self, votes: &mut Votes) {
        let (Some(first), Some(last)) = (self.samples.first(), self.samples.last()) else { return };
        let start = other.samples.partition_point(|sample| sample.time_ns < first.time_ns);
        for sample in other.samples[start..].iter().take_while(|it| it.time_ns <= last.time_ns) {
            let at = self.samples.partition_point(|own| own < sample);
            let reach = TOLERANCE as usize;
            let near = &self.samples[at.saturating_sub(reach)..self.samples.len().min(at + reach)];
            let before = self.samples[at.saturating_sub(1)];
            let after = self.samples[at.min(self.samples.len() - 1)];
            let width = step(before.serial, after.serial);
            if near.contains(sample) {
                votes.agreements += 1;
            } else if !(-TOLERANCE..=MAX_STEP).contains(&width) {
                // This series has a reboot or a long hole here, and so says nothing of this time.
            } else if near.iter().any(|own| own.serial == sample.serial) {
                votes.reuses += 1;
            } else if (-TOLERANCE..=width + TOLERANCE).contains(&step(before.serial, sample.serial))
            {
                votes.agreements += 1;
            } else {
                votes.misfits += 1;
            }
        }
    }
}
