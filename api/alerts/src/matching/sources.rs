//! Chooses between an alert's matches from different kinds of source. A *source* is one log in the
//! store. Its *kind* says whether it was recorded or imported, and which sensor wrote it.
//!
//! A host can have both a recording and imported logs, which describe the same events as different
//! nodes. Each kind of source is searched by itself, and a recording is preferred to an import,
//! since an imported log may be forged.

use std::collections::BTreeSet;

use backtrail_graph::query::SourceKind;
use backtrail_graph::text::escape;
use backtrail_graph::{Source, SourceState, Time};

use super::evidence::Candidate;
use super::time::{SIMULTANEOUS_NS, span_around};

/// The nodes of one kind of source that match an alert.
pub(super) struct SourceMatch {
    /// The likely candidates, in one group for each kind of node (process, file or socket). No
    /// group is empty, and each has its best candidate first. The first candidate of the first
    /// group is the alert's *subject*, the node that the alert is about.
    pub groups: Vec<Vec<Candidate>>,
    pub is_import: bool,
    /// Whether the alert names a host that this kind of source does not have.
    pub is_host_guessed: bool,
}

impl SourceMatch {
    pub fn subject(&self) -> &Candidate {
        &self.groups[0][0]
    }

    /// Returns whether the subject's confidence is at least `SURE_CONFIDENCE`. If it is not, the
    /// match is *weak*.
    fn is_sure(&self) -> bool {
        self.subject().is_sure()
    }

    /// Returns whether this match is from a recording, and a recording of its host covers `time`.
    fn is_recorded_at(&self, sources: &[Source], time: Time) -> bool {
        let covers = |source: &Source| {
            !source.is_import()
                && source.span.contains(time)
                && is_on_host_of(source, self.subject())
        };
        !self.is_import && sources.iter().any(covers)
    }
}

pub(super) fn is_on_host_of(source: &Source, candidate: &Candidate) -> bool {
    escape(source.host().as_bytes()) == candidate.node.host
}

/// Returns the kinds of source to search one by one, so that one kind's matches cannot displace
/// another's. That is needed if the store has both imports and recordings, or if a host has several
/// kinds. Otherwise the only item is `None`, which stands for all kinds together.
pub(super) fn kinds_to_search(sources: &[Source]) -> Vec<Option<SourceKind<'_>>> {
    let kinds_by_host: BTreeSet<_> =
        sources.iter().map(|source| (source.host(), SourceKind::of(source))).collect();
    let hosts: BTreeSet<_> = kinds_by_host.iter().map(|&(host, _)| host).collect();
    let kinds: BTreeSet<_> = kinds_by_host.iter().map(|&(_, kind)| kind).collect();
    let has_imports_and_recordings =
        kinds.iter().any(|kind| kind.is_import) && kinds.iter().any(|kind| !kind.is_import);
    let has_host_with_several_kinds = kinds_by_host.len() > hosts.len();
    if has_imports_and_recordings || has_host_with_several_kinds {
        kinds.into_iter().map(Some).collect()
    } else {
        vec![None]
    }
}

/// Sorts the matches, best first. Each later match is dropped, unless it is on the same host as the
/// first, has a higher confidence, or is from a recording while the first is from an import.
pub(super) fn rank(matches: &mut Vec<SourceMatch>) {
    // Sure matches come first, then those on the named host, then those from recordings.
    let drawbacks =
        |found: &SourceMatch| (!found.is_sure(), found.is_host_guessed, found.is_import);
    matches.sort_by(|a, b| {
        drawbacks(a)
            .cmp(&drawbacks(b))
            .then(b.subject().confidence.total_cmp(&a.subject().confidence))
    });
    let Some(first) = matches.first() else { return };
    let host = first.subject().node.host.clone();
    let confidence = first.subject().confidence;
    let is_import = first.is_import;
    matches.retain(|found| {
        found.subject().node.host == host
            || found.subject().confidence > confidence
            || (is_import && !found.is_import)
    });
}

/// Returns the matches that the story is about. A weak match is left out if there is a sure one,
/// except that an import cannot displace a recording which covers the alert's `time`.
pub(super) fn select_for_story<'a>(
    matches: &'a [SourceMatch],
    sources: &[Source],
    time: Option<Time>,
) -> Vec<&'a SourceMatch> {
    let has_sure = matches.iter().any(SourceMatch::is_sure);
    let has_sure_recording = matches.iter().any(|found| found.is_sure() && !found.is_import);
    let is_protected = |found: &SourceMatch| {
        !has_sure_recording && time.is_some_and(|time| found.is_recorded_at(sources, time))
    };
    matches.iter().filter(|found| found.is_sure() || !has_sure || is_protected(found)).collect()
}

/// Returns whether any of a host's `sources` has data up to `SIMULTANEOUS_NS` after `time`. Imports
/// do not count while the host is being recorded, because the recording may still catch up.
pub(super) fn have_reached(sources: &[&Source], time: Time) -> bool {
    let needed_until = span_around(time, SIMULTANEOUS_NS).end;
    let is_being_recorded =
        sources.iter().any(|source| !source.is_import() && source.state == SourceState::Live);
    sources
        .iter()
        .any(|source| source.span.end >= needed_until && !(source.is_import() && is_being_recorded))
}
