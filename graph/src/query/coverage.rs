//! What an answer does not know.

use std::collections::BTreeMap;

use super::answer::{BlindSpot, Gap};
use super::subgraph::Subgraph;
use crate::store::Manifest;
use crate::text::escape;
use crate::{BlindSpotCode, Description, GapCode, Kind, NodeId, Source, Span, Time};

const DROPPED: &str = "retention has dropped this time";
const LOST: &str = "the store was damaged, and a repair could not save this time";
const LOST_ANYWHERE: &str = "the store was damaged, and a repair could not tell what was lost";
const ANY_HOST: &str = "*";
const BETWEEN_HOSTS: &str = "between hosts only TCP is followed, and not through a proxy that is not \
    recorded, where both the server's address and the client's port are translated, or where a \
    connection that is older than a recording is translated at all";
const BEHIND: &str = "an import is under way, or did not finish; run it again";

/// The hosts that some nodes are on. Each has the times in which one more edge of one of its nodes
/// would have changed the answer.
pub(super) type Exposure = BTreeMap<String, Vec<Span>>;

pub(super) fn expose(exposure: &mut Exposure, found: &Subgraph, default_host: &str) {
    for (&node, reached) in &found.nodes {
        let object = found.object(node);
        // Nothing flows into a user, so a user's reach going back says nothing.
        let is_leaf = node.object.kind() == Kind::User && reached.via.is_some();
        let span = reached.reach.intersection(object.active_span(node)).filter(|_| !is_leaf);
        let host = object.host().unwrap_or(default_host);
        match exposure.get_mut(host) {
            Some(spans) => spans.extend(span),
            None => drop(exposure.insert(host.to_owned(), Vec::from_iter(span))),
        }
    }
}

pub(super) fn sources_of<'a>(
    manifest: &'a Manifest,
    host: &'a str,
) -> impl Iterator<Item = &'a Source> {
    manifest.sources.values().map(|source| &**source).filter(move |source| source.host() == host)
}

/// Each with the time in which it can have cost flows.
fn gaps_of(manifest: &Manifest, source: &Source) -> Vec<(Span, Gap)> {
    let show = |code, start: Time, end: Option<Time>, lost, reason: &str| Gap {
        code,
        host: escape(source.host().as_bytes()),
        start: start.to_string(),
        end: end.map(|end| end.to_string()),
        lost,
        reason: reason.to_owned(),
    };
    // A copy of a running recording never finishes, and gets no more records either.
    let has_stopped = source.state.is_finished()
        || source.gaps.iter().any(|gap| gap.code == GapCode::CopiedWhileRecording);
    // A gap that runs on from the end of a recording is over when its scope is recorded again. An import
    // cannot end the gap of a recording.
    let next = || {
        let others = sources_of(manifest, source.host()).filter(|other| {
            other.scope == source.scope && (source.is_import() || !other.is_import())
        });
        // An agent's next session may begin just before this one ends.
        let later = others.filter(|other| {
            other.span.start > source.span.start && other.span.end > source.span.end
        });
        let start = later.map(|other| other.span.start.max(source.span.end)).min();
        start.filter(|_| !source.scope.is_empty() && has_stopped)
    };
    let is_shown = |gap: &&crate::Gap| {
        gap.code != GapCode::NotYetStored || !manifest.monitored_hosts.contains(source.host())
    };
    let own = source.gaps.iter().filter(is_shown).map(|gap| {
        let end = gap.end.or_else(next);
        // A mapping that was lost outlasts the gap.
        let reach = Span::new(gap.start, end.map_or(Time::MAX, |end| end.max(source.span.end)));
        (reach, show(gap.code, gap.start, end, gap.lost, &gap.cause))
    });
    let dropped = manifest.dropped_spans(&source.key).iter();
    let dropped = dropped
        .map(|&span| (span, show(GapCode::Retention, span.start, Some(span.end), None, DROPPED)));
    let behind = manifest.needs_replay(source);
    let behind = behind.then(|| {
        (Span::ALWAYS, show(GapCode::ImportUnfinished, source.span.start, None, None, BEHIND))
    });
    own.chain(dropped).chain(behind).collect()
}

fn sorted_gaps(manifest: &Manifest, matters: impl Fn(&str, Span) -> bool) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for source in manifest.sources.values().filter(|source| matters(source.host(), Span::ALWAYS)) {
        let all = gaps_of(manifest, source).into_iter();
        gaps.extend(all.filter(|(reach, _)| matters(source.host(), *reach)).map(|(_, gap)| gap));
    }
    for (host, (gap, _)) in manifest.absences.iter().filter(|(host, _)| matters(host, Span::ALWAYS))
    {
        let recordings = sources_of(manifest, host).filter(|source| !source.is_import());
        let start = recordings.map(|source| source.span.end).max().unwrap_or(gap.start);
        gaps.extend(matters(host, Span::new(start, Time::MAX)).then(|| Gap {
            code: gap.code,
            host: escape(host.as_bytes()),
            start: start.to_string(),
            end: None,
            lost: None,
            reason: gap.cause.clone(),
        }));
    }
    gaps.sort_by(|a, b| a.start.cmp(&b.start));
    gaps
}

/// Adds the gaps for what a repair could not save. `matters` gets no host for a loss that may be any host's.
fn with_losses(
    manifest: &Manifest,
    others: Vec<Gap>,
    matters: impl Fn(Option<&str>, Span) -> bool,
) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for loss in manifest.open_losses() {
        let source = loss.source().and_then(|key| manifest.sources.get(key));
        let host = source.map(|source| source.host());
        let span = loss.span();
        // A name or a mapping that was lost outlasts its slice.
        let end = source.map_or(span.end, |source| source.span.end.max(span.end));
        if matters(host, Span::new(span.start, end)) {
            gaps.push(Gap {
                code: GapCode::Damaged,
                host: escape(host.unwrap_or(ANY_HOST).as_bytes()),
                start: span.start.to_string(),
                end: Some(span.end.to_string()),
                lost: None,
                reason: if host.is_some() { LOST } else { LOST_ANYWHERE }.to_owned(),
            });
        }
    }
    gaps.extend(others);
    gaps.sort_by(|a, b| a.start.cmp(&b.start));
    gaps
}

pub(super) fn gaps(manifest: &Manifest, exposure: &Exposure) -> Vec<Gap> {
    let is_exposed = |host: &str, reach: Span| {
        exposure
            .get(host)
            .is_some_and(|spans| spans.iter().any(|span| span.intersection(reach).is_some()))
    };
    with_losses(manifest, sorted_gaps(manifest, is_exposed), |host, reach| match host {
        Some(host) => is_exposed(host, reach),
        None => exposure.keys().any(|host| is_exposed(host, reach)),
    })
}

/// Of one host, or of all.
pub(super) fn gaps_during(manifest: &Manifest, wanted: Option<&str>, span: Span) -> Vec<Gap> {
    let matters = |host: Option<&str>, reach: Span| {
        (wanted.is_none() || host.is_none() || wanted == host) && span.intersection(reach).is_some()
    };
    with_losses(manifest, sorted_gaps(manifest, |host, reach| matters(Some(host), reach)), matters)
}

/// Says what times a host's sources cover. An import does not extend what is said of the recordings.
fn extent(sources: &[&Source]) -> String {
    let hull = |sources: &[&Source]| sources.iter().map(|source| source.span).reduce(Span::hull);
    let outside = |Span { start, end }, count| match count {
        1 => format!("before {start} or after {end}"),
        _ => format!("before {start}, after {end}, or between its {count} recordings"),
    };
    let (imports, recordings): (Vec<_>, Vec<_>) = sources.iter().partition(|it| it.is_import());
    match (hull(&recordings), hull(&imports)) {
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

pub(super) fn blind_spots<'a>(
    manifest: &Manifest,
    hosts: impl Iterator<Item = &'a String>,
) -> Vec<BlindSpot> {
    let mut spots = Vec::new();
    for name in hosts {
        let sources = Vec::from_iter(sources_of(manifest, name));
        let extent = extent(&sources);
        let mut own =
            vec![crate::BlindSpot { code: BlindSpotCode::OutsideRecordings, reason: extent }];
        for spot in sources.iter().flat_map(|source| &source.blind_spots) {
            if !own.contains(spot) {
                own.push(spot.clone());
            }
        }
        let host = escape(name.as_bytes());
        spots.extend(own.into_iter().map(|spot| BlindSpot {
            code: spot.code,
            host: host.clone(),
            reason: spot.reason,
        }));
    }
    spots
}

/// For an answer with a socket that may lead to another of the store's hosts.
pub(super) fn network_blind_spot(
    manifest: &Manifest,
    found: &Subgraph,
    host: &str,
) -> Option<BlindSpot> {
    let leaves = |&node: &NodeId| match found.object(node).description(node) {
        Some((.., Description::Tcp { remote, .. } | Description::Udp { remote, .. })) => {
            !remote.ip().is_loopback()
        }
        _ => false,
    };
    let applies = manifest.has_several_hosts() && found.nodes.keys().any(leaves);
    applies.then(|| BlindSpot {
        code: BlindSpotCode::BetweenHosts,
        host: escape(host.as_bytes()),
        reason: BETWEEN_HOSTS.to_owned(),
    })
}

/// An answer by units holds only as far as they do, also when it has met none.
pub(super) fn unit_blind_spot(found: &Subgraph, host: &str) -> BlindSpot {
    let is_guessed = |&node: &NodeId| {
        let description = found.object(node).description(node);
        matches!(description, Some((_, _, Description::Unit { is_guessed: true, .. })))
    };
    let mut reason =
        "what passed between units in memory may be missing; the process granularity shows it"
            .to_owned();
    if found.nodes.keys().any(is_guessed) {
        reason += ". Some of these units are guessed from connections";
    }
    BlindSpot { code: BlindSpotCode::BetweenUnits, host: escape(host.as_bytes()), reason }
}

/// A flow after `since` may have been dropped as a repeat of one up to a window earlier.
pub(super) fn widen(manifest: &Manifest, since: Time) -> Time {
    let running = manifest.sources.values().filter(|source| source.span.contains(since));
    let earliest = running.map(|s| Time(since.0.saturating_sub(s.window_ns)).max(s.span.start));
    earliest.min().unwrap_or(since)
}

/// The last times that the store knows of. An import does not make a recorded edge last longer.
#[derive(Clone, Copy)]
pub(super) struct Latest {
    recorded: Time,
    any: Time,
}

impl Latest {
    pub fn of(manifest: &Manifest) -> Self {
        let mut recorded = None;
        let mut any = None;
        for source in manifest.sources.values() {
            any = any.max(Some(source.span.end));
            if !source.is_import() {
                recorded = recorded.max(Some(source.span.end));
            }
        }
        let any = any.unwrap_or(Time::MAX);
        Self { recorded: recorded.unwrap_or(any), any }
    }

    pub fn of_edge(self, edge: &crate::Edge) -> Time {
        if edge.is_imported { self.any } else { self.recorded }
    }
}
