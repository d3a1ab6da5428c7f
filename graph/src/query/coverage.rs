//! What an answer does not know.

use std::collections::BTreeMap;

use super::answer::{BlindSpot, Gap, Host};
use super::walk::Subgraph;
use crate::text::escape;
use crate::{Description, Graph, NodeId, Result, Source, Span, Time};

/// A gap that runs on from the end of a recording is over when its scope is recorded again.
pub(super) fn sources(graph: &Graph) -> Result<Vec<Source>> {
    let mut sources = graph.sources()?;
    let starts =
        Vec::from_iter(sources.iter().map(|s| (s.host.clone(), s.scope.clone(), s.span.start)));
    for source in sources.iter_mut().filter(|source| !source.scope.is_empty() && source.frames > 0)
    {
        let later = starts.iter().filter(|(host, scope, start)| {
            (host, scope) == (&source.host, &source.scope) && *start > source.span.end
        });
        let next = later.map(|&(.., start)| start).min();
        source.gaps.iter_mut().for_each(|gap| gap.end = gap.end.or(next));
    }
    Ok(sources)
}

pub(super) fn show_gap(source: &Source, gap: &crate::Gap) -> Gap {
    Gap {
        host: escape(source.host.as_bytes()),
        start: gap.start.to_string(),
        end: gap.end.map(|end| end.to_string()),
        lost: gap.lost,
        reason: gap.cause.clone(),
    }
}

/// The hosts that the nodes are on. Each has the times in which one more edge of one of its nodes
/// would have changed the answer.
pub(super) fn exposure<'a>(
    found: &'a Subgraph,
    default_host: &'a str,
) -> BTreeMap<&'a str, Vec<Span>> {
    let mut spans: BTreeMap<&str, Vec<Span>> = BTreeMap::new();
    for (&node, reached) in &found.nodes {
        let object = &found.objects[&node.object];
        // Nothing flows into a user, so a user's reach going back says nothing.
        let is_leaf = node.object.kind() == crate::Kind::User && reached.via.is_some();
        let span = reached.reach.overlap(object.activity(node)).filter(|_| !is_leaf);
        spans.entry(object.host().unwrap_or(default_host)).or_default().extend(span);
    }
    spans
}

pub(super) fn gaps(sources: &[Source], exposure: &BTreeMap<&str, Vec<Span>>) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for source in sources {
        let spans = exposure.get(source.host.as_str()).map_or(&[][..], Vec::as_slice);
        let matters = |gap: &&crate::Gap| {
            spans.iter().any(|span| span.overlap(source.reach_of(gap)).is_some())
        };
        gaps.extend(source.gaps.iter().filter(matters).map(|gap| show_gap(source, gap)));
    }
    gaps.sort_by(|a, b| a.start.cmp(&b.start));
    gaps
}

pub(super) fn host(sources: &[Source], name: &str) -> Host {
    let spans = sources.iter().filter(|source| source.host == name).map(|source| source.span);
    Host {
        host: escape(name.as_bytes()),
        recordings: spans.clone().count(),
        start: spans.clone().map(|span| span.start).min().unwrap_or_default().to_string(),
        end: spans.map(|span| span.end).max().unwrap_or_default().to_string(),
    }
}

pub(super) fn blind_spots<'a>(
    sources: &[Source],
    hosts: impl Iterator<Item = &'a str>,
) -> Vec<BlindSpot> {
    let mut spots = Vec::new();
    for name in hosts {
        let Host { host, recordings, start, end } = host(sources, name);
        let mut reasons = vec![match recordings {
            0 => "nothing says when this host was recorded".to_owned(),
            1 => format!("nothing is known before {start} or after {end}"),
            _ => format!(
                "nothing is known before {start}, after {end}, or between its {recordings} recordings"
            ),
        }];
        for reason in sources.iter().filter(|s| s.host == name).flat_map(|s| &s.blind_spots) {
            if !reasons.contains(reason) {
                reasons.push(reason.clone());
            }
        }
        spots.extend(reasons.into_iter().map(|reason| BlindSpot { host: host.clone(), reason }));
    }
    spots
}

/// An answer by units holds only as far as they do, also when it has met none.
pub(super) fn unit_blind_spot(found: &Subgraph, host: &str) -> BlindSpot {
    let is_guessed = |&node: &NodeId| {
        let description = found.objects[&node.object].description(node);
        matches!(description, Some((_, _, Description::Unit { is_guessed: true, .. })))
    };
    let mut reason =
        "what passed between units in memory may be missing; the process granularity shows it"
            .to_owned();
    if found.nodes.keys().any(is_guessed) {
        reason += ". Some of these units are guessed from connections";
    }
    BlindSpot { host: escape(host.as_bytes()), reason }
}

/// A flow after `since` may have been dropped as a repeat of one up to a window earlier.
pub(super) fn widen(sources: &[Source], since: Time) -> Time {
    let running = sources.iter().filter(|source| source.span.contains(since));
    let earliest = |s: &Source| Time(since.0.saturating_sub(s.window_ns)).max(s.span.start);
    running.map(earliest).min().unwrap_or(since)
}
