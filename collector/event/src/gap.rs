//! The times in which a log may lack events.

use serde::{Deserialize, Serialize};

use crate::{BootNs, LossCause};

/// Past this many, further holes are merged into the last that has their cause.
const MAX_GAPS: usize = 100;

/// Checkpoints store a cause by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", from = "String")]
pub enum GapCause {
    Loss(LossCause),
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
const RELEASED_SENTENCES: [(&str, GapCause); 8] = [
    ("records were lost because the recorder", GapCause::Loss(LossCause::RingFull)),
    ("records were lost because all of", GapCause::Loss(LossCause::LanesBusy)),
    ("the recorder fell behind", GapCause::Loss(LossCause::Shed)),
    ("new threads went unrecorded", GapCause::Loss(LossCause::Untracked)),
    ("the kernel skipped probes", GapCause::Loss(LossCause::Skipped)),
    ("a process made io_uring", GapCause::Loss(LossCause::Unfollowed)),
    ("the log is cut short", GapCause::Cut),
    ("recording stopped while", GapCause::RecordingStopped),
];

const NAMES: [(&str, GapCause); 8] = [
    ("damaged", GapCause::Damaged),
    ("cut", GapCause::Cut),
    ("recording-stopped", GapCause::RecordingStopped),
    ("events-missing", GapCause::EventsMissing),
    ("event-incomplete", GapCause::EventIncomplete),
    ("sensor-lost-events", GapCause::SensorLostEvents),
    ("sensor-stopped", GapCause::SensorStopped),
    ("host-rebooted", GapCause::HostRebooted),
];

impl From<GapCause> for String {
    /// A loss is stored as the number that it has in the log format.
    fn from(cause: GapCause) -> Self {
        if let GapCause::Loss(loss) = cause {
            return (loss as u8).to_string();
        }
        let named = NAMES.iter().find(|(_, other)| *other == cause);
        named.expect("every other cause has a name").0.to_owned()
    }
}

impl From<String> for GapCause {
    fn from(stored: String) -> Self {
        if let Some(loss) = stored.parse().ok().and_then(LossCause::from_number) {
            return Self::Loss(loss);
        }
        let mut known = NAMES.iter().chain(&RELEASED_SENTENCES);
        known.find(|(start, _)| stored.starts_with(start)).map_or(Self::Damaged, |known| known.1)
    }
}

impl GapCause {
    pub fn description(self) -> &'static str {
        match self {
            Self::Loss(loss) => loss.description(),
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
pub struct LogGap {
    pub from: BootNs,
    /// `None` if nothing says when it ended.
    pub until: Option<BootNs>,
    /// How many events, if that is known.
    pub lost: Option<u64>,
    pub cause: GapCause,
}

/// Holes that touch and have the same cause are merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogGaps(Vec<LogGap>);

impl LogGaps {
    pub fn add(&mut self, hole: LogGap) {
        let is_full = self.0.len() >= MAX_GAPS;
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

impl std::ops::Deref for LogGaps {
    type Target = [LogGap];

    fn deref(&self) -> &[LogGap] {
        &self.0
    }
}
