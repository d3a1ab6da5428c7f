//! Works out what an answer does not know: the gaps and blind spots that could have changed it.
//!
//! A gap is listed only if the time that it *affects* overlaps the answer's [`Exposure`]. The affected
//! time can be longer than the gap, since a lost record can be that of a lasting mapping or name.
//!
//! A *gap* is a time for which records may be missing, and a *blind spot* is something that a
//! *source*, or log, could never see. A node's *reach* is the time in which it has a causal path to
//! or from a root. The *manifest* lists what the store holds.

use std::collections::BTreeMap;

use super::answer::{BlindSpot, Gap};
use super::locality::is_external_connection;
use super::traversal::Subgraph;
use crate::store::Manifest;
use crate::text::escape;
use crate::{BlindSpotCode, Description, GapCode, Kind, NodeId, Source, Span, Time};

const RETENTION_REASON: &str = "retention has dropped this time";
const DAMAGE_REASON: &str = "the store was damaged, and a repair could not save this time";
const UNKNOWN_DAMAGE_REASON: &str =
    "the store was damaged, and a repair could not tell what was lost";
const UNFINISHED_IMPORT_REASON: &str = "an import is under way, or did not finish; run it again";
const CROSS_HOST_REASON: &str = "between hosts only TCP is followed, and not through a proxy that is not \
    recorded, where both the server's address and the client's port are translated, or where a \
    connection that is older than a recording is translated at all";
/// The host of a gap that may be any host's.
const ANY_HOST: &str = "*";

/// For each host of an answer, the spans in which one more edge would have changed the answer.
pub(super) type Exposure = BTreeMap<String, Vec<Span>>;

/// Adds, for each node of the subgraph, the part of its reach in which it was active.
pub(super) fn expose_nodes(exposure: &mut Exposure, subgraph: &Subgraph, fallback_host: &str) {
    for (&node, reached) in &subgraph.nodes {
        let object = subgraph.object(node);
        // Nothing flows into a user, so no gap can hide a cause of a user that a traversal has reached.
        let is_reached_user = node.object.kind() == Kind::User && reached.via.is_some();
        let span = if is_reached_user {
            None
        } else {
            reached.reach.intersection(object.active_span(node))
        };
        let host = object.host().unwrap_or(fallback_host);
        // The entry API would allocate the host's name for each node.
        if let Some(spans) = exposure.get_mut(host) {
            spans.extend(span);
        } else {
            exposure.insert(host.to_owned(), span.into_iter().collect());
        }
    }
}

pub(super) fn sources_of_host<'a>(
    manifest: &'a Manifest,
    host: &'a str,
) -> impl Iterator<Item = &'a Source> {
    manifest.sources.values().map(|source| &**source).filter(move |source| source.host() == host)
}

/// Returns the shortest span that covers all the sources, or `None` if there are none.
pub(super) fn covered_span(sources: &[&Source]) -> Option<Span> {
    sources.iter().map(|source| source.span).reduce(Span::hull)
}

/// Returns the gaps that could have changed an answer with this exposure, in time order.
pub(super) fn exposed_gaps(manifest: &Manifest, exposure: &Exposure) -> Vec<Gap> {
    let is_exposed = |spans: &Vec<Span>, affected| spans.iter().any(|span| span.overlaps(affected));
    relevant_gaps(manifest, |host, affected| match host {
        Some(host) => exposure.get(host).is_some_and(|spans| is_exposed(spans, affected)),
        None => exposure.values().any(|spans| is_exposed(spans, affected)),
    })
}

/// Returns the gaps that affect `span` on one host, or on all hosts, in time order.
pub(super) fn gaps_during(manifest: &Manifest, only_host: Option<&str>, span: Span) -> Vec<Gap> {
    relevant_gaps(manifest, |host, affected| {
        (only_host.is_none() || host.is_none() || only_host == host) && span.overlaps(affected)
    })
}

/// Returns the gaps that pass `is_relevant`, in time order. That test gets a gap's host and the span
/// that the gap affects. It gets no host for a loss that may be any host's.
fn relevant_gaps(
    manifest: &Manifest,
    is_relevant: impl Fn(Option<&str>, Span) -> bool,
) -> Vec<Gap> {
    let mut gaps = Vec::new();

    // Data that a repair of the store could not save.
    for loss in manifest.open_losses() {
        let source = loss.source().and_then(|key| manifest.sources.get(key));
        let host = source.map(|source| source.host());
        let span = loss.span();
        // A name or a mapping that was lost outlasts its slice.
        let affected_end = source.map_or(span.end, |source| source.span.end.max(span.end));
        if is_relevant(host, Span::new(span.start, affected_end)) {
            let reason = if host.is_some() { DAMAGE_REASON } else { UNKNOWN_DAMAGE_REASON };
            let host = host.unwrap_or(ANY_HOST);
            gaps.push(new_gap(GapCode::Damaged, host, span.start, Some(span.end), reason));
        }
    }

    for source in manifest.sources.values() {
        let host = Some(source.host());
        if is_relevant(host, Span::ALWAYS) {
            gaps.extend(gaps_of_source(manifest, source, |affected| is_relevant(host, affected)));
        }
    }

    // Hosts whose agents should be sending and are not. Such a gap starts where the recordings end.
    for (host, (absence, _addresses)) in &manifest.absences {
        if !is_relevant(Some(host), Span::ALWAYS) {
            continue;
        }
        let recordings = sources_of_host(manifest, host).filter(|source| !source.is_import());
        let start = recordings.map(|source| source.span.end).max().unwrap_or(absence.start);
        if is_relevant(Some(host), Span::new(start, Time::MAX)) {
            gaps.push(new_gap(absence.code, host, start, None, &absence.cause));
        }
    }

    gaps.sort_by(|a, b| a.start.cmp(&b.start));
    gaps
}

fn new_gap(code: GapCode, host: &str, start: Time, end: Option<Time>, reason: &str) -> Gap {
    Gap {
        code,
        host: escape(host.as_bytes()),
        start: start.to_string(),
        end: end.map(|end| end.to_string()),
        lost: None,
        reason: reason.to_owned(),
    }
}

/// Returns those of a source's gaps whose affected span passes `is_relevant`: the gaps that the source
/// has stored, the times that retention has dropped, and a gap for an unfinished import.
fn gaps_of_source(
    manifest: &Manifest,
    source: &Source,
    is_relevant: impl Fn(Span) -> bool,
) -> Vec<Gap> {
    let host = source.host();
    let mut gaps = Vec::new();
    for gap in &source.gaps {
        // For a host that this process monitors, `manifest.absences` says whether data is missing.
        if gap.code == GapCode::NotYetStored && manifest.monitored_hosts.contains(host) {
            continue;
        }
        let end = gap.end.or_else(|| start_of_successor(manifest, source));
        // A mapping that was lost outlasts the gap.
        let affected_end = end.map_or(Time::MAX, |end| end.max(source.span.end));
        if is_relevant(Span::new(gap.start, affected_end)) {
            gaps.push(Gap {
                lost: gap.lost,
                ..new_gap(gap.code, host, gap.start, end, &gap.cause)
            });
        }
    }
    for &dropped in manifest.dropped_spans(&source.key) {
        if is_relevant(dropped) {
            let end = Some(dropped.end);
            gaps.push(new_gap(GapCode::Retention, host, dropped.start, end, RETENTION_REASON));
        }
    }
    if manifest.needs_replay(source) && is_relevant(Span::ALWAYS) {
        let start = source.span.start;
        gaps.push(new_gap(GapCode::ImportUnfinished, host, start, None, UNFINISHED_IMPORT_REASON));
    }
    gaps
}

/// Returns when the scope of a stopped source was next recorded. A gap that runs on from the end of
/// the source is over by then. An import cannot end the gap of a recording.
fn start_of_successor(manifest: &Manifest, source: &Source) -> Option<Time> {
    // A copy of a running recording never finishes, but gets no more records either.
    let has_stopped = source.state.is_finished()
        || source.gaps.iter().any(|gap| gap.code == GapCode::CopiedWhileRecording);
    if source.scope.is_empty() || !has_stopped {
        return None;
    }
    sources_of_host(manifest, source.host())
        .filter(|other| other.scope == source.scope && (source.is_import() || !other.is_import()))
        // An agent's next session may begin just before this one ends.
        .filter(|other| other.span.start > source.span.start && other.span.end > source.span.end)
        .map(|other| other.span.start.max(source.span.end))
        .min()
}

/// Says in words which times a host's sources do not cover. Imports are mentioned separately, so that
/// they do not extend what is said of the recordings.
fn describe_uncovered_time(sources: &[&Source]) -> String {
    let outside = |Span { start, end }, source_count| match source_count {
        1 => format!("before {start} or after {end}"),
        _ => format!("before {start}, after {end}, or between its {source_count} recordings"),
    };
    let (imports, recordings): (Vec<_>, Vec<_>) =
        sources.iter().partition(|source| source.is_import());
    match (covered_span(&recordings), covered_span(&imports)) {
        (None, None) => "nothing says when this host was recorded".to_owned(),
        (Some(span), None) | (None, Some(span)) => {
            format!("nothing is known {}", outside(span, sources.len()))
        }
        (Some(recorded), Some(Span { start, end })) => format!(
            "nothing is known {}, except from {} imported log(s) between {start} and {end}",
            outside(recorded, recordings.len()),
            imports.len()
        ),
    }
}

/// Returns each host's blind spots without duplicates: first the time that its sources do not cover,
/// and then what the sources say that they cannot see.
pub(super) fn blind_spots<'a>(
    manifest: &Manifest,
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<BlindSpot> {
    let mut spots = Vec::new();
    for host in hosts {
        let sources: Vec<_> = sources_of_host(manifest, host).collect();
        let reason = describe_uncovered_time(&sources);
        let mut host_spots =
            vec![crate::BlindSpot { code: BlindSpotCode::OutsideRecordings, reason }];
        for spot in sources.iter().flat_map(|source| &source.blind_spots) {
            if !host_spots.contains(spot) {
                host_spots.push(spot.clone());
            }
        }
        spots.extend(host_spots.into_iter().map(|spot| BlindSpot {
            code: spot.code,
            host: escape(host.as_bytes()),
            reason: spot.reason,
        }));
    }
    spots
}

/// Returns the blind spot about flows between hosts, if the subgraph has a socket that may lead to
/// another of the store's hosts.
pub(super) fn cross_host_blind_spot(
    manifest: &Manifest,
    subgraph: &Subgraph,
    host: &str,
) -> Option<BlindSpot> {
    let may_leave_host = |&node: &NodeId| is_external_connection(subgraph.object(node), node, &[]);
    let applies = manifest.has_several_hosts() && subgraph.nodes.keys().any(may_leave_host);
    applies.then(|| BlindSpot {
        code: BlindSpotCode::BetweenHosts,
        host: escape(host.as_bytes()),
        reason: CROSS_HOST_REASON.to_owned(),
    })
}

/// Returns the blind spot of every answer at the unit granularity. It applies even if the subgraph has
/// no units, since a flow between units may be just what is missing.
pub(super) fn unit_blind_spot(subgraph: &Subgraph, host: &str) -> BlindSpot {
    let is_guessed = |&node: &NodeId| {
        let description = subgraph.object(node).description(node);
        matches!(description, Some(Description::Unit { is_guessed: true, .. }))
    };
    let mut reason =
        "what passed between units in memory may be missing; the process granularity shows it"
            .to_owned();
    if subgraph.nodes.keys().any(is_guessed) {
        reason += ". Some of these units are guessed from connections";
    }
    BlindSpot { code: BlindSpotCode::BetweenUnits, host: escape(host.as_bytes()), reason }
}

/// Returns the time from which a forward trace must start to find every flow after `since`. The
/// collector may have dropped such a flow as a repeat of one up to a reduction window earlier.
pub(super) fn start_of_reduction_window(manifest: &Manifest, since: Time) -> Time {
    (manifest.sources.values())
        .filter(|source| source.span.contains(since))
        .map(|source| Time(since.0.saturating_sub(source.window_ns)).max(source.span.start))
        .min()
        .unwrap_or(since)
}
