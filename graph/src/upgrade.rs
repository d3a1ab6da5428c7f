//! Reads the sources, gaps and blind spots of release 0.1.0, which had no typed ids and no codes.
//!
//! They are converted as they are read. The sentences below are that release's, and never change.

use std::net::IpAddr;
use std::sync::Arc;

use serde::Deserialize;

use crate::{
    BlindSpot, BlindSpotCode, FrameDigest, Gap, GapCode, Notice, Seal, Skew, Source, SourceId,
    SourceOrigin, SourceState, Span, Time, query,
};

const EXTERNAL_SENSORS: [&str; 3] = ["audit", "tetragon", "tracee"];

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

fn gap_code(sentence: &str) -> GapCode {
    let known = GAP_SENTENCES.iter().find(|(start, _)| sentence.starts_with(start));
    known.map_or(GapCode::Other, |&(_, code)| code)
}

fn blind_spot_code(sentence: &str) -> BlindSpotCode {
    let known = BLIND_SPOT_SENTENCES.iter().find(|(part, _)| sentence.contains(part));
    known.map_or(BlindSpotCode::RecorderLimit, |&(_, code)| code)
}

/// The key that release 0.1.0 gave the source with this id.
pub(crate) fn legacy_key(id: &SourceId) -> String {
    match id.sensor.as_str() {
        SourceId::RECORDER => format!("{} {}", id.name, id.host),
        sensor => format!("{sensor} {} {}", id.name, id.host),
    }
}

/// That release did not always note whether an agent or the local collector made a recording.
pub(crate) fn matches_legacy_source(source: &Source, id: &SourceId) -> bool {
    source.is_import() == (id.origin == SourceOrigin::Import)
        && (&source.id.host, &source.id.sensor) == (&id.host, &id.sensor)
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredId {
    Typed(SourceId),
    Legacy(String),
}

/// Has the fields of a source in either format.
#[derive(Deserialize)]
pub(crate) struct StoredSource {
    id: StoredId,
    key: Option<String>,
    state: Option<SourceState>,
    frames: u64,
    #[serde(default)]
    scope: String,
    span: Span,
    window_ns: u64,
    gaps: Vec<Gap>,
    blind_spots: Vec<BlindSpot>,
    skew: Option<Skew>,
    #[serde(default)]
    addresses: Vec<IpAddr>,
    seal: Option<Seal>,
    #[serde(default)]
    notices: Arc<Vec<Notice>>,
    #[serde(default)]
    digests: Vec<FrameDigest>,
    #[serde(default)]
    provisional: Vec<u64>,
    // Only release 0.1.0 has the remaining fields.
    host: Option<String>,
    #[serde(default)]
    is_whole: bool,
    #[serde(default)]
    is_collected: bool,
    followed_bytes: Option<u64>,
}

impl StoredSource {
    fn legacy_id(&self, key: &str, host: &str) -> SourceId {
        let name = key.strip_suffix(&format!(" {host}")).unwrap_or(key);
        let external = name.split_once(' ').filter(|(sensor, _)| EXTERNAL_SENSORS.contains(sensor));
        let is_from_agent = external.is_some()
            || self.skew.is_some()
            || !self.addresses.is_empty()
            || self.seal.as_ref().is_some_and(|seal| seal.pinned_at.is_some());
        let origin = match (self.is_collected, is_from_agent) {
            (false, _) => SourceOrigin::Import,
            (true, false) => SourceOrigin::Collector,
            (true, true) => SourceOrigin::Agent,
        };
        let (sensor, name) = external.unwrap_or((SourceId::RECORDER, name));
        SourceId::new(origin, host, sensor, name)
    }

    fn legacy_state(&self) -> SourceState {
        if self.is_whole {
            SourceState::Complete
        } else if self.frames > 0 {
            SourceState::Ended
        } else if self.followed_bytes.is_some() {
            SourceState::Live
        } else {
            SourceState::Unfinished
        }
    }
}

impl TryFrom<StoredSource> for Source {
    type Error = &'static str;

    fn try_from(stored: StoredSource) -> Result<Self, Self::Error> {
        let (key, id) = match (&stored.id, &stored.key, &stored.host) {
            (StoredId::Typed(id), Some(key), _) => (key.clone(), id.clone()),
            (StoredId::Legacy(key), _, Some(host)) => (key.clone(), stored.legacy_id(key, host)),
            _ => return Err("a source has no key or no host"),
        };
        Ok(Self {
            key,
            id,
            state: stored.state.unwrap_or_else(|| stored.legacy_state()),
            frames: stored.frames,
            scope: stored.scope,
            span: stored.span,
            window_ns: stored.window_ns,
            gaps: stored.gaps,
            blind_spots: stored.blind_spots,
            skew: stored.skew,
            addresses: stored.addresses,
            seal: stored.seal,
            notices: stored.notices,
            digests: stored.digests,
            provisional: stored.provisional,
        })
    }
}

#[derive(Deserialize)]
pub(crate) struct StoredGap {
    code: Option<GapCode>,
    start: Time,
    end: Option<Time>,
    lost: Option<u64>,
    cause: String,
}

impl From<StoredGap> for Gap {
    fn from(StoredGap { code, start, end, lost, cause }: StoredGap) -> Self {
        Self { code: code.unwrap_or_else(|| gap_code(&cause)), start, end, lost, cause }
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(crate) enum StoredBlindSpot {
    Coded { code: BlindSpotCode, reason: String },
    Legacy(String),
}

impl From<StoredBlindSpot> for BlindSpot {
    fn from(stored: StoredBlindSpot) -> Self {
        match stored {
            StoredBlindSpot::Coded { code, reason } => Self { code, reason },
            StoredBlindSpot::Legacy(reason) => Self { code: blind_spot_code(&reason), reason },
        }
    }
}

/// A gap in an answer that the catalog has stored with an alert or an investigation.
#[derive(Deserialize)]
pub(crate) struct AnswerGap {
    code: Option<GapCode>,
    host: String,
    start: String,
    end: Option<String>,
    lost: Option<u64>,
    reason: String,
}

impl From<AnswerGap> for query::Gap {
    fn from(AnswerGap { code, host, start, end, lost, reason }: AnswerGap) -> Self {
        Self { code: code.unwrap_or_else(|| gap_code(&reason)), host, start, end, lost, reason }
    }
}

#[derive(Deserialize)]
pub(crate) struct AnswerBlindSpot {
    code: Option<BlindSpotCode>,
    host: String,
    reason: String,
}

impl From<AnswerBlindSpot> for query::BlindSpot {
    fn from(AnswerBlindSpot { code, host, reason }: AnswerBlindSpot) -> Self {
        Self { code: code.unwrap_or_else(|| blind_spot_code(&reason)), host, reason }
    }
}
