//! Gaps and blind spots as a source stores them, in JSON. Each has a code for programs and a sentence
//! for people. `upgrade` deserializes them, because release 0.1.0 stored no codes.
//!
//! A *source* is one log in the store. A *gap* is a time for which its records may be missing, and
//! a *blind spot* is something that it could never see.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::Time;

/// Why data may be missing. Later releases add codes, so treat one that you do not know as `other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GapCode {
    RecorderBehind,
    FloodShed,
    BuffersBusy,
    ThreadsUntracked,
    ProbesSkipped,
    AsyncIoUnfollowed,
    RecordingStopped,
    LogDamaged,
    LogCut,
    SealFailed,
    SealUnverifiable,
    EventsMissing,
    EventIncomplete,
    SensorLostEvents,
    SensorStopped,
    HostRebooted,
    AgentBehind,
    AgentSilent,
    AgentStopped,
    AgentEndedRecording,
    UploadUnreadable,
    NotYetStored,
    OnAnotherServer,
    StateLost,
    DiskFull,
    ImportUnfinished,
    CopyUnfinished,
    CopiedWhileRecording,
    Retention,
    Damaged,
    #[serde(other)]
    Other,
}

/// What a source never saw. Later releases add codes, so treat one that you do not know as `other`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BlindSpotCode {
    OutsideRecordings,
    RecorderLimit,
    SensorLimit,
    CallsNotLogged,
    InferredFlows,
    UnknownDescriptors,
    RulesChanged,
    UndatedEvents,
    FilesForgotten,
    StaleNames,
    OtherMountNamespace,
    BetweenHosts,
    BetweenUnits,
    UnknownRecords,
    #[serde(other)]
    Other,
}

/// A span of time in which a source may lack data that it should have.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Gap {
    pub code: GapCode,
    pub start: Time,
    /// The end of the gap, or `None` if it is not known.
    pub end: Option<Time>,
    /// The number of lost records or events, if it is known.
    pub lost: Option<u64>,
    pub cause: String,
}

impl Gap {
    /// Makes a gap that begins at `start`, and whose end and size are not known.
    pub fn open_ended(code: GapCode, start: Time, cause: &str) -> Self {
        Self { code, start, end: None, lost: None, cause: cause.to_owned() }
    }
}

/// A kind of activity that a source could not see, even while it was recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct BlindSpot {
    pub code: BlindSpotCode,
    pub reason: String,
}

impl BlindSpot {
    pub fn new(code: BlindSpotCode, reason: &str) -> Self {
        Self { code, reason: reason.to_owned() }
    }
}
