//! The facts in which the baseline is stored.

use serde::{Deserialize, Serialize};

use crate::{Extension, Kind, ObjectId, Time};

const HOUR_NS: u64 = 3600 * 1_000_000_000;

/// One occurrence of an action, as a fact of the object of one of its levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Sample {
    /// The process that acted, and what it acted on.
    pub actor: ObjectId,
    pub target: ObjectId,
    /// The number of runs, or of a daemon's seconds, in which this source has seen the action so far.
    pub occasions: u32,
    /// Whether the next level keeps taking new values, so that another new one means little.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_varied: bool,
}

impl Extension for Sample {
    const TAG: u32 = 1;
}

/// An action that was new for a command with a history, as a fact of [`departures_object`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Departure {
    pub actor: ObjectId,
    pub target: ObjectId,
}

impl Extension for Departure {
    const TAG: u32 = 2;
}

/// Returns the object that lists a host's departures in the hour of `time`.
pub(crate) fn departures_object(host: &str, time: Time) -> ObjectId {
    ObjectId::new(Kind::Baseline, time.0 / HOUR_NS, host.as_bytes())
}
