//! Deserializes a source's gaps and blind spots. Release 0.1.0 stored only their sentences, from which
//! their codes are derived. The sentences below are that release's, and never change.

use serde::{Deserialize, Deserializer};

use crate::Time;
use crate::caveats::{BlindSpot, BlindSpotCode, Gap, GapCode};

/// The code for each sentence, by how the sentence begins.
const GAP_SENTENCES: [(&str, GapCode); 28] = [
    ("records were lost because the recorder", GapCode::RecorderBehind),
    ("the recorder fell behind", GapCode::FloodShed),
    ("records were lost because all of", GapCode::BuffersBusy),
    ("new threads went unrecorded", GapCode::ThreadsUntracked),
    ("the kernel skipped probes", GapCode::ProbesSkipped),
    ("a process made io_uring", GapCode::AsyncIoUnfollowed),
    ("recording stopped while", GapCode::RecordingStopped),
    ("part of the log is damaged", GapCode::LogDamaged),
    ("the log is cut short", GapCode::LogCut),
    ("the log fails its seal", GapCode::SealFailed),
    ("audit events are missing", GapCode::EventsMissing),
    ("an audit event lacks", GapCode::EventIncomplete),
    ("the sensor reported", GapCode::SensorLostEvents),
    ("the sensor was stopped", GapCode::SensorStopped),
    ("the host started again", GapCode::HostRebooted),
    ("the host's uploads are", GapCode::AgentBehind),
    ("the host's agent has not been heard", GapCode::AgentSilent),
    ("the host's agent has been stopped", GapCode::AgentStopped),
    ("the host's agent ended", GapCode::AgentEndedRecording),
    ("the server could not read", GapCode::UploadUnreadable),
    ("later uploads were still to come", GapCode::NotYetStored),
    ("another server has", GapCode::OnAnotherServer),
    ("the server forgot", GapCode::StateLost),
    ("an import did not finish", GapCode::ImportUnfinished),
    ("an import is under way", GapCode::ImportUnfinished),
    ("a copy did not finish", GapCode::CopyUnfinished),
    ("the store was copied", GapCode::CopiedWhileRecording),
    ("retention has dropped", GapCode::Retention),
];

/// The code for each sentence, by a part of the sentence. Any other sentence is the recorder's.
const BLIND_SPOT_SENTENCES: [(&str, BlindSpotCode); 14] = [
    ("nothing is known before", BlindSpotCode::OutsideRecordings),
    ("nothing says when this host", BlindSpotCode::OutsideRecordings),
    ("audit shows only the users", BlindSpotCode::SensorLimit),
    ("shows only the events that its policies", BlindSpotCode::SensorLimit),
    ("log has no record of these", BlindSpotCode::CallsNotLogged),
    ("where reads or writes were not logged", BlindSpotCode::InferredFlows),
    ("some descriptors were opened before", BlindSpotCode::UnknownDescriptors),
    ("the audit rules changed", BlindSpotCode::RulesChanged),
    ("some events have no time", BlindSpotCode::UndatedEvents),
    ("too many files were created", BlindSpotCode::FilesForgotten),
    ("folders were renamed too often", BlindSpotCode::StaleNames),
    ("in another mount namespace is found", BlindSpotCode::OtherMountNamespace),
    ("between hosts only TCP", BlindSpotCode::BetweenHosts),
    ("what passed between units", BlindSpotCode::BetweenUnits),
];

pub(super) fn gap_code(sentence: &str) -> GapCode {
    let known = GAP_SENTENCES.iter().find(|(start, _)| sentence.starts_with(start));
    known.map_or(GapCode::Other, |&(_, code)| code)
}

pub(super) fn blind_spot_code(sentence: &str) -> BlindSpotCode {
    let known = BLIND_SPOT_SENTENCES.iter().find(|(part, _)| sentence.contains(part));
    known.map_or(BlindSpotCode::RecorderLimit, |&(_, code)| code)
}

/// A gap in either format.
#[derive(Deserialize)]
struct StoredGap {
    code: Option<GapCode>,
    start: Time,
    end: Option<Time>,
    lost: Option<u64>,
    cause: String,
}

impl<'de> Deserialize<'de> for Gap {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let StoredGap { code, start, end, lost, cause } = StoredGap::deserialize(deserializer)?;
        Ok(Self { code: code.unwrap_or_else(|| gap_code(&cause)), start, end, lost, cause })
    }
}

/// A blind spot in either format.
#[derive(Deserialize)]
#[serde(untagged)]
enum StoredBlindSpot {
    Coded { code: BlindSpotCode, reason: String },
    Legacy(String),
}

impl<'de> Deserialize<'de> for BlindSpot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match StoredBlindSpot::deserialize(deserializer)? {
            StoredBlindSpot::Coded { code, reason } => Self { code, reason },
            StoredBlindSpot::Legacy(reason) => Self { code: blind_spot_code(&reason), reason },
        })
    }
}
