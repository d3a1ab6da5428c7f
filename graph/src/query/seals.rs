//! How far each host's records are proved to be as its kernel wrote them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::coverage::sources_of;
use super::kinds::SourceKind;
use super::site::Site;
use crate::store::Manifest;
use crate::text::escape;
use crate::{Graph, Result, SealState, Source};

const MAX_SESSIONS: usize = 1000;

/// The state of all a host's recordings, or of its imports if it has only those.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostSeal {
    pub host: String,
    /// The worst that any has.
    pub state: SealState,
    /// Each after the first is a restart. `sessions` lists them.
    pub sessions: usize,
    pub verified_sessions: usize,
    /// Of the latest.
    pub verified_until: Option<String>,
    /// The imports of a host that has recordings too. The other fields leave them out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub imports: Option<ImportSeal>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImportSeal {
    /// The worst that any has.
    pub state: SealState,
    pub sessions: usize,
    pub verified_sessions: usize,
}

/// One recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = RecordingSession)]
pub struct Session {
    pub host: String,
    pub start: String,
    pub end: String,
    pub state: SealState,
    /// The kind of source, such as `recorded:backtrail` or `imported:audit`.
    #[serde(default)]
    pub source: String,
    pub fingerprint: Option<String>,
    pub verified_until: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sessions {
    /// The latest first.
    pub sessions: Vec<Session>,
    pub omitted: usize,
}

fn state(source: &Source) -> SealState {
    source.seal.as_ref().map_or(SealState::Unsealed, |seal| seal.state)
}

fn verified_until(source: &Source) -> Option<String> {
    Some(source.seal.as_ref()?.verified_until?.to_string())
}

impl HostSeal {
    pub(super) fn new(host: &str, sources: &[&Source]) -> Self {
        let (imports, recordings): (Vec<_>, Vec<_>) = sources.iter().partition(|it| it.is_import());
        if imports.is_empty() || recordings.is_empty() {
            return Self::of_all(host, sources);
        }
        let Self { state, sessions, verified_sessions, .. } = Self::of_all(host, &imports);
        let imports = Some(ImportSeal { state, sessions, verified_sessions });
        Self { imports, ..Self::of_all(host, &recordings) }
    }

    fn of_all(host: &str, sources: &[&Source]) -> Self {
        let states = sources.iter().map(|source| state(source));
        Self {
            host: escape(host.as_bytes()),
            state: states.clone().max().unwrap_or_default(),
            sessions: sources.len(),
            verified_sessions: states.filter(|&state| state == SealState::Verified).count(),
            verified_until: sources
                .iter()
                .max_by_key(|source| source.span.start)
                .and_then(|it| verified_until(it)),
            imports: None,
        }
    }

    /// A host that has never sealed is not worth a line in each answer.
    pub fn is_noteworthy(&self) -> bool {
        let is_news =
            |state, verified_sessions| state != SealState::Unsealed || verified_sessions > 0;
        is_news(self.state, self.verified_sessions)
            || self.imports.as_ref().is_some_and(|it| is_news(it.state, it.verified_sessions))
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

pub(super) fn of_hosts<'a>(
    manifest: &Manifest,
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<HostSeal> {
    hosts.map(|host| HostSeal::new(host, &Vec::from_iter(sources_of(manifest, host)))).collect()
}

pub fn sessions(graph: &Graph, host: Option<&str>) -> Result<Sessions> {
    let reader = graph.reader()?;
    Site::new(&reader, host, None)?;
    let mut all = Vec::from_iter(
        reader.manifest.sources.values().filter(|it| host.is_none_or(|host| it.host() == host)),
    );
    // Where there are too many, imports are left out first.
    all.sort_by_key(|source| (!source.is_import(), source.span.start));
    let omitted = all.len().saturating_sub(MAX_SESSIONS);
    all.drain(..omitted);
    all.sort_by_key(|source| source.span.start);
    let sessions = all.iter().rev().map(|source| Session {
        host: escape(source.host().as_bytes()),
        start: source.span.start.to_string(),
        end: source.span.end.to_string(),
        state: state(source),
        source: SourceKind::of(source).to_string(),
        fingerprint: source.seal.as_ref().map(|seal| seal.fingerprint.clone()),
        verified_until: verified_until(source),
    });
    Ok(Sessions { sessions: sessions.collect(), omitted })
}
