//! Reports how far each host's records are proved to be as its kernel wrote them: as a summary for
//! each host of an answer, and source by source in the `sessions` query.
//!
//! A *source* is one log in the store, and its *seal* is the kernel's authentication of its
//! records.

use super::answer::{HostSeal, ImportSeal, Session, Sessions};
use super::coverage::sources_of_host;
use super::lookup::check_host_exists;
use super::source_kind::SourceKind;
use crate::store::Manifest;
use crate::text::escape;
use crate::{Graph, Result, SealState, Source};

const MAX_LISTED_SESSIONS: usize = 1000;

fn seal_state(source: &Source) -> SealState {
    source.seal.as_ref().map_or(SealState::Unsealed, |seal| seal.state)
}

fn verified_until(source: &Source) -> Option<String> {
    Some(source.seal.as_ref()?.verified_until?.to_string())
}

/// Summarises the seals of one host's sources. Imports are summarised apart from recordings, so that
/// an import cannot change the recordings' state.
pub(super) fn host_seal(host: &str, sources: &[&Source]) -> HostSeal {
    let (imports, recordings): (Vec<_>, Vec<_>) =
        sources.iter().partition(|source| source.is_import());
    if imports.is_empty() || recordings.is_empty() {
        return combined_seal(host, sources);
    }
    let HostSeal { state, sessions, verified_sessions, .. } = combined_seal(host, &imports);
    let imports = Some(ImportSeal { state, sessions, verified_sessions });
    HostSeal { imports, ..combined_seal(host, &recordings) }
}

fn combined_seal(host: &str, sources: &[&Source]) -> HostSeal {
    let states = sources.iter().map(|source| seal_state(source));
    let latest = sources.iter().max_by_key(|source| source.span.start);
    HostSeal {
        host: escape(host.as_bytes()),
        state: states.clone().max().unwrap_or_default(),
        sessions: sources.len(),
        verified_sessions: states.filter(|&state| state == SealState::Verified).count(),
        verified_until: latest.and_then(|source| verified_until(source)),
        imports: None,
    }
}

pub(super) fn host_seals<'a>(
    manifest: &Manifest,
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<HostSeal> {
    hosts
        .map(|host| host_seal(host, &sources_of_host(manifest, host).collect::<Vec<_>>()))
        .collect()
}

/// Lists the recordings and imported logs of one host, or of all hosts, latest first.
pub fn sessions(graph: &Graph, host: Option<&str>) -> Result<Sessions> {
    let reader = graph.reader()?;
    check_host_exists(&reader.manifest, host)?;
    let mut sources: Vec<_> = (reader.manifest.sources.values())
        .filter(|source| host.is_none_or(|host| source.host() == host))
        .collect();
    // If there are too many, imports are left out first, and then the oldest recordings.
    sources.sort_by_key(|source| (!source.is_import(), source.span.start));
    let omitted = sources.len().saturating_sub(MAX_LISTED_SESSIONS);
    sources.drain(..omitted);
    sources.sort_by_key(|source| source.span.start);
    let sessions = sources.iter().rev().map(|source| Session {
        host: escape(source.host().as_bytes()),
        start: source.span.start.to_string(),
        end: source.span.end.to_string(),
        state: seal_state(source),
        source: SourceKind::of(source).to_string(),
        fingerprint: source.seal.as_ref().map(|seal| seal.fingerprint.clone()),
        verified_until: verified_until(source),
    });
    Ok(Sessions { sessions: sessions.collect(), omitted })
}
