//! Gaps and blind spots as a source stores them. Programs go by their codes; the sentences are for people.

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

/// Data that should be there and may not be.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "crate::upgrade::StoredGap")]
pub struct Gap {
    pub code: GapCode,
    pub start: Time,
    /// `None` if nothing says when the gap ended.
    pub end: Option<Time>,
    pub lost: Option<u64>,
    pub cause: String,
}

impl Gap {
    /// Makes a gap from `start` on, with nothing to say when it ended or how much it holds.
    pub fn open_ended(code: GapCode, start: Time, cause: &str) -> Self {
        Self { code, start, end: None, lost: None, cause: cause.to_owned() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "crate::upgrade::StoredBlindSpot")]
pub struct BlindSpot {
    pub code: BlindSpotCode,
    pub reason: String,
}

impl BlindSpot {
    pub fn new(code: BlindSpotCode, reason: &str) -> Self {
        Self { code, reason: reason.to_owned() }
    }
}
