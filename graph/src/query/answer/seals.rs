//! The parts of an answer that say how far a host's records are proved to be as its kernel wrote them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::SealState;

/// The state of the seals of a host's recordings, or of its imports if it has no recordings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostSeal {
    /// The host's name.
    pub host: String,
    /// The worst state that any of the sessions has.
    pub state: SealState,
    /// The number of recording sessions. Each session after the first means that the recorder
    /// restarted. The `sessions` route lists them.
    pub sessions: usize,
    /// The number of sessions whose seal was verified.
    pub verified_sessions: usize,
    /// The time up to which the latest session is verified, in RFC 3339.
    pub verified_until: Option<String>,
    /// The state of the host's imports, if it has recordings too. The other fields then leave the
    /// imports out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imports: Option<ImportSeal>,
}

/// The state of the seals of a host's imported logs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImportSeal {
    /// The worst state that any of the imported logs has.
    pub state: SealState,
    /// The number of imported logs.
    pub sessions: usize,
    /// The number of imported logs whose seal was verified.
    pub verified_sessions: usize,
}

/// One recording or imported log, and the state of its seal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = RecordingSession)]
pub struct Session {
    /// The host that was recorded.
    pub host: String,
    /// When the log begins, in RFC 3339.
    pub start: String,
    /// When the log ends, or how far it has come, in RFC 3339.
    pub end: String,
    /// The state of the log's seal.
    pub state: SealState,
    /// The kind of source, such as `recorded:backtrail` or `imported:audit`.
    #[serde(default)]
    pub source: String,
    /// The fingerprint of the seal, or null if the log has no seal.
    pub fingerprint: Option<String>,
    /// The time up to which the log is verified, in RFC 3339.
    pub verified_until: Option<String>,
}

/// A list of recordings and imported logs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sessions {
    /// The sessions, latest first.
    pub sessions: Vec<Session>,
    /// The number of sessions that are left out because the list would be too long.
    pub omitted: usize,
}

impl HostSeal {
    /// Whether text output should mention the seal. A host that has never sealed a log is not worth a
    /// line in each answer.
    pub fn is_noteworthy(&self) -> bool {
        let has_sealed =
            |state, verified_sessions| state != SealState::Unsealed || verified_sessions > 0;
        let imports = self.imports.as_ref();
        has_sealed(self.state, self.verified_sessions)
            || imports.is_some_and(|imports| has_sealed(imports.state, imports.verified_sessions))
    }
}

impl fmt::Display for HostSeal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, state, sessions, verified_sessions, verified_until, imports } = self;
        write!(
            f,
            "Seal on {host}: {}; {verified_sessions} of {sessions} session(s) verified",
            state.name()
        )?;
        if let Some(time) = verified_until {
            write!(f, ", the latest up to {time}")?;
        }
        if let Some(ImportSeal { state, sessions, verified_sessions }) = imports {
            write!(
                f,
                ". Imported logs: {}; {verified_sessions} of {sessions} verified",
                state.name()
            )?;
        }
        Ok(())
    }
}
