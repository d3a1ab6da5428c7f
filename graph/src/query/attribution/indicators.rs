//! Lists what to block or to look for elsewhere. The list must be safe to act on, so it leaves out every
//! address that the host also deals with for another reason.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::evidence::SECOND_NS;
use super::habits::Novelty;
use super::incident::Incident;
use super::toolkit::Toolkit;
use crate::baseline::is_file_change;
use crate::query::answer::{CauseKind, Indicator, IndicatorType};
use crate::query::locality::is_own_address;
use crate::text::{escape, hex};
use crate::{Direction, Edge, Kind, NodeId, Op, Result, Span, Time, linux};

/// Returns the indicators of an incident whose own edges are `edges`.
pub(super) fn indicators(
    toolkit: Toolkit<'_>,
    incident: &Incident,
    edges: &[Edge],
) -> Result<Vec<Indicator>> {
    let mut addresses = incident.actors.clone();
    for output in edges.iter().filter(|edge| edge.effect.kind() == Kind::Socket) {
        let connection = toolkit.connections.at(output.effect, output.span.start)?;
        if let Some(remote) = connection.destination().filter(|_| connection.leaves_host())
            && output.cause.kind() == Kind::Process
            && toolkit.connections.far_end(&connection)?.is_none()
            && is_first_contacted(toolkit, incident, output, remote.ip())?
        {
            addresses.insert(remote.ip());
        }
    }
    if incident.root.kind == CauseKind::Download
        && !is_new_source(toolkit, incident)?
        && let Some(source) = toolkit.connections.get(incident.root.node)?.remote()
    {
        addresses.remove(&source.ip());
    }
    let own_addresses = toolkit.evidence.host_addresses(incident.root.node.object)?;
    let remote = addresses.iter().filter(|&&address| !is_own_address(address, own_addresses));
    let mut found: BTreeSet<_> =
        remote.map(|address| (IndicatorType::Address, address.to_string())).collect();

    let mut files = BTreeSet::new();
    for change in edges.iter().filter(|edge| is_file_change(edge)) {
        files.insert(toolkit.evidence.node(change.effect, change.span.start)?);
    }
    for file in files {
        let object = toolkit.evidence.object(file.object)?;
        let lifetime = object.version_span(file);
        let path = toolkit.evidence.path_at(file.object, lifetime.end)?;
        if is_planted_code(toolkit, incident, edges, file, &path)? {
            found.insert((IndicatorType::Path, escape(&path)));
        }
        // A hash from before the incident is that of the genuine file.
        let hashes = object.content_hashes(Span::new(
            lifetime.start.max(incident.root.time).min(lifetime.end),
            lifetime.end,
        ));
        found.extend(hashes.map(|(_, hash)| (IndicatorType::Sha256, hex(hash))));
    }
    Ok(found
        .into_iter()
        .map(|(indicator_type, value)| Indicator { indicator_type, value })
        .collect())
}

/// Whether the incident created a file that is code by its name, or that was run.
fn is_planted_code(
    toolkit: Toolkit<'_>,
    incident: &Incident,
    edges: &[Edge],
    file: NodeId,
    path: &[u8],
) -> Result<bool> {
    let changes = toolkit.evidence.first_edges(file, Direction::Back, Time::MIN, 1)?;
    let is_created = changes
        .first()
        .is_some_and(|first| first.op == Op::Create && first.span.start >= incident.root.time);
    let is_run = edges.iter().any(|edge| edge.op == Op::Exec && edge.cause == file.object);
    Ok(is_created
        && !path.is_empty()
        && (linux::is_code(path) || is_run)
        && !linux::is_bookkeeping(path))
}

/// Whether the host had had nothing to do with an address before the incident.
fn is_first_contacted(
    toolkit: Toolkit<'_>,
    incident: &Incident,
    output: &Edge,
    address: IpAddr,
) -> Result<bool> {
    let contacts = toolkit.connections.contacts(&toolkit.evidence.host(output.cause)?, address)?;
    let is_new = contacts.connections.first().is_none_or(|&(first, _)| first >= incident.root.time);
    // An address that a program's usual work contacts is the site's, even if the baseline is younger than the incident.
    let connect =
        toolkit.connections.at(output.effect, output.span.start)?.connect.unwrap_or(*output);
    let is_usual = toolkit
        .habits
        .of(&connect)?
        .is_some_and(|habit| habit.novelty_since(incident.root.time) == Novelty::Usual);
    Ok(is_new && !is_usual)
}

/// Whether a download's server had nothing else to do with the host, unlike a package mirror.
fn is_new_source(toolkit: Toolkit<'_>, incident: &Incident) -> Result<bool> {
    let Some(remote) = toolkit.connections.get(incident.root.node)?.remote() else {
        return Ok(false);
    };
    let contacts = toolkit
        .connections
        .contacts(&toolkit.evidence.host(incident.root.node.object)?, remote.ip())?;
    let around = Span::instant(incident.root.node.version_start).widened(60 * SECOND_NS);
    Ok(!contacts.is_partial
        && contacts
            .connections
            .iter()
            .all(|&(time, _)| around.contains(time) && time >= incident.root.time))
}
