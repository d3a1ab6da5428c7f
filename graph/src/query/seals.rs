//! How far each host's records are proved to be as its kernel wrote them.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::coverage::sources_of;
use super::site::Site;
use crate::store::Manifest;
use crate::text::escape;
use crate::{Graph, Result, SealState, Source};

const MAX_SESSIONS: usize = 1000;

/// Of all a host's recordings.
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
}

/// One recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = RecordingSession)]
pub struct Session {
    pub host: String,
    pub start: String,
    pub end: String,
    pub state: SealState,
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
        }
    }

    /// A host that has never sealed is not worth a line in each answer.
    pub fn is_news(&self) -> bool {
        self.state != SealState::Unsealed || self.verified_sessions > 0
    }
}

impl fmt::Display for HostSeal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, state, sessions, verified_sessions, verified_until } = self;
        write!(
            f,
            "Seal on {host}: {}; {verified_sessions} of {sessions} session(s) verified",
            state.name()
        )?;
        if let Some(time) = verified_until {
            write!(f, ", the latest up to {time}")?;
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
    all.sort_by_key(|source| source.span.start);
    let sessions = all.iter().rev().take(MAX_SESSIONS).map(|source| Session {
        host: escape(source.host().as_bytes()),
        start: source.span.start.to_string(),
        end: source.span.end.to_string(),
        state: state(source),
        fingerprint: source.seal.as_ref().map(|seal| seal.fingerprint.clone()),
        verified_until: verified_until(source),
    });
    Ok(Sessions { sessions: sessions.collect(), omitted: all.len().saturating_sub(MAX_SESSIONS) })
}
