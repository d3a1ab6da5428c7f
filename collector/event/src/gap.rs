//! Gaps: the spans of time in which a log may lack events, and their causes.
//!
//! A *checkpoint* here is the saved state from which the reading of a log resumes after a crash.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

use crate::{BootNs, LossCause};

/// Past this many gaps, a new one is merged into the last that has its cause.
const MAX_GAPS: usize = 100;

/// The cause of a gap. Checkpoints store a loss as its number in the log format, and any other
/// cause as its name, so the variants must keep their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[serde(into = "String", from = "String")]
#[strum(serialize_all = "kebab-case")]
pub enum GapCause {
    #[strum(disabled)]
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

/// Checkpoints of release 0.1.0 stored a cause as a sentence. These are the beginnings of those
/// sentences, which never change.
const RELEASED_SENTENCES: [(&str, GapCause); 8] = [
    ("records were lost because the recorder", GapCause::Loss(LossCause::RingFull)),
    ("records were lost because all of", GapCause::Loss(LossCause::BuffersBusy)),
    ("the recorder fell behind", GapCause::Loss(LossCause::Shed)),
    ("new threads went unrecorded", GapCause::Loss(LossCause::Untracked)),
    ("the kernel skipped probes", GapCause::Loss(LossCause::Skipped)),
    ("a process made io_uring", GapCause::Loss(LossCause::Unfollowed)),
    ("the log is cut short", GapCause::Cut),
    ("recording stopped while", GapCause::RecordingStopped),
];

impl From<GapCause> for String {
    fn from(cause: GapCause) -> Self {
        match cause {
            GapCause::Loss(loss) => (loss as u8).to_string(),
            named => <&str>::from(named).to_owned(),
        }
    }
}

impl From<String> for GapCause {
    fn from(stored: String) -> Self {
        if let Some(loss) = stored.parse().ok().and_then(LossCause::from_number) {
            return Self::Loss(loss);
        }
        if let Ok(named) = stored.parse() {
            return named;
        }
        let released = RELEASED_SENTENCES.iter().find(|(start, _)| stored.starts_with(start));
        released.map_or(Self::Damaged, |&(_, cause)| cause)
    }
}

impl GapCause {
    /// Returns the sentence that answers show for a gap with this cause.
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

/// A span of time in which events may have happened that the log does not hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogGap {
    pub from: BootNs,
    /// The end of the gap, or `None` if nothing says when it ended.
    pub until: Option<BootNs>,
    /// The number of events that were lost, if that is known.
    pub lost: Option<u64>,
    pub cause: GapCause,
}

/// A bounded list of gaps. Gaps that touch and have the same cause are merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogGaps(Vec<LogGap>);

impl LogGaps {
    pub fn add(&mut self, gap: LogGap) {
        let is_full = self.0.len() >= MAX_GAPS;
        match self.0.iter_mut().rfind(|last| last.cause == gap.cause) {
            Some(last) if is_full || last.until.is_none_or(|end| gap.from <= end) => {
                last.from = last.from.min(gap.from);
                last.until = last.until.zip(gap.until).map(|(a, b)| a.max(b));
                last.lost = last.lost.zip(gap.lost).map(|(a, b)| a.saturating_add(b));
            }
            _ => self.0.push(gap),
        }
    }
}

impl std::ops::Deref for LogGaps {
    type Target = [LogGap];

    fn deref(&self) -> &[LogGap] {
        &self.0
    }
}
