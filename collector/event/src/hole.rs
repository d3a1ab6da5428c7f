//! The times in which a log may lack events.

use serde::{Deserialize, Serialize};

use crate::{BootNs, Loss};

/// Past this many, further holes are merged into the last that has their cause.
const MAX_HOLES: usize = 100;

/// Checkpoints store a cause by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum HoleCause {
    Loss(Loss),
    Damaged,
    Cut,
    RecordingStopped,
    // Only external sensors' logs have the remaining causes.
    EventsMissing,
    EventIncomplete,
    SensorLostEvents,
    SensorStopped,
    HostRebooted,
}

/// Release 0.1.0 stored a sentence. These are their beginnings, which never change.
const RELEASED_SENTENCES: [(&str, HoleCause); 8] = [
    ("records were lost because the recorder", HoleCause::Loss(Loss::RingFull)),
    ("records were lost because all of", HoleCause::Loss(Loss::LanesBusy)),
    ("the recorder fell behind", HoleCause::Loss(Loss::Shed)),
    ("new threads went unrecorded", HoleCause::Loss(Loss::Untracked)),
    ("the kernel skipped probes", HoleCause::Loss(Loss::Skipped)),
    ("a process made io_uring", HoleCause::Loss(Loss::Unfollowed)),
    ("the log is cut short", HoleCause::Cut),
    ("recording stopped while", HoleCause::RecordingStopped),
];

const NAMES: [(&str, HoleCause); 8] = [
    ("damaged", HoleCause::Damaged),
    ("cut", HoleCause::Cut),
    ("recording-stopped", HoleCause::RecordingStopped),
    ("events-missing", HoleCause::EventsMissing),
    ("event-incomplete", HoleCause::EventIncomplete),
    ("sensor-lost-events", HoleCause::SensorLostEvents),
    ("sensor-stopped", HoleCause::SensorStopped),
    ("host-rebooted", HoleCause::HostRebooted),
];

impl From<HoleCause> for String {
    /// A loss is stored as the number that it has in the log format.
    fn from(cause: HoleCause) -> Self {
        if let HoleCause::Loss(loss) = cause {
            return (loss as u8).to_string();
        }
        let named = NAMES.iter().find(|(_, other)| *other == cause);
        named.expect("every other cause has a name").0.to_owned()
    }
}

impl From<String> for HoleCause {
    fn from(stored: String) -> Self {
        if let Some(loss) = stored.parse().ok().and_then(Loss::from_number) {
            return Self::Loss(loss);
        }
        let mut known = NAMES.iter().chain(&RELEASED_SENTENCES);
        known.find(|(start, _)| stored.starts_with(start)).map_or(Self::Damaged, |known| known.1)
    }
}

impl HoleCause {
    pub fn explain(self) -> &'static str {
        match self {
            Self::Loss(loss) => loss.explain(),
            Self::Damaged => "part of the log is damaged or missing",
            Self::Cut => "the log is cut short, or its recorder was killed",
            Self::RecordingStopped => "recording stopped while processes were still running",
            Self::EventsMissing => {
                "audit events are missing: they were lost, filtered out, or are in a log that was not imported"
            }
            Self::EventIncomplete => "an audit event lacks the record of its call or of its file",
            Self::SensorLostEvents => "the sensor reported that it lost events",
            Self::SensorStopped => "the sensor was stopped",
            Self::HostRebooted => {
                "the host started again, and the log does not show it shutting down"
            }
        }
    }
}

/// A time in which events may have happened that the log does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hole {
    pub from: BootNs,
    /// `None` if nothing says when it ended.
    pub until: Option<BootNs>,
    /// How many events, if that is known.
    pub lost: Option<u64>,
    pub cause: HoleCause,
}

/// Holes that touch and have the same cause are merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holes(Vec<Hole>);

impl Holes {
    pub fn add(&mut self, hole: Hole) {
        let is_full = self.0.len() >= MAX_HOLES;
        match self.0.iter_mut().rfind(|last| last.cause == hole.cause) {
            Some(last) if is_full || last.until.is_none_or(|end| hole.from <= end) => {
                last.from = last.from.min(hole.from);
                last.until = last.until.zip(hole.until).map(|(a, b)| a.max(b));
                last.lost = last.lost.zip(hole.lost).map(|(a, b)| a.saturating_add(b));
            }
            _ => self.0.push(hole),
        }
    }
}

impl std::ops::Deref for Holes {
    type Target = [Hole];

    fn deref(&self) -> &[Hole] {
        &self.0
    }
}
