//! One host's end of a TCP connection, and the tests of whether two ends agree in addresses and in time.
//!
//! An `Occurrence` says that an object is in one *slice*, an immutable batch of edges and facts
//! from one *source*, or log. A source's *skew* is how far its clock is ahead of the server's.

use std::net::{IpAddr, SocketAddr};

use strum::VariantArray;

use super::clock::{ClockOffset, SECOND_NS};
use crate::object::Object;
use crate::query::locality::has_internal_addresses;
use crate::store::{LocatedObject, Manifest, Occurrence};
use crate::{Description, Detail, NodeId, Source, Span, Time};

/// How long a connection may wait to be accepted.
pub(super) const MAX_ACCEPT_WAIT_NS: u64 = 600 * SECOND_NS;
/// How long a connection may wait to be accepted where only its time can identify it.
pub(super) const PROMPT_ACCEPT_WAIT_NS: u64 = SECOND_NS;

/// The part that a host has in a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Client,
    Server,
    /// The connection began before the recording, so neither its connect nor its accept was seen.
    Unknown,
}

/// How well the addresses of two ends agree, best first. An end is joined only by its best fit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, VariantArray)]
pub(super) enum AddressFit {
    /// Both ends have the same addresses and ports.
    Exact,
    /// Address translation has changed an address, and has left the client's port as it was.
    Translated,
    /// Only the server's address and port agree.
    Loose,
}

/// One host's end of one connection. All its times are by that host's clock.
#[derive(Clone)]
pub(super) struct ConnectionEnd {
    pub node: NodeId,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub role: Role,
    /// The span from the end's first record until it was last in use, or somewhat later.
    pub in_use: Span,
    /// The span of the end's connects or accepts. There are several if connections could not be told apart.
    pub opened: Span,
    /// The span from the previous opening of these addresses to the next one.
    between_reuses: Span,
}

/// Whether a connection with these addresses can have left its host.
fn may_leave_host(local: SocketAddr, remote: SocketAddr) -> bool {
    !has_internal_addresses(local, remote) && remote.port() != 0
}

/// Extends `span` to cover `time`.
fn include(span: &mut Option<Span>, time: Time) {
    let instant = Span::instant(time);
    *span = Some(span.map_or(instant, |span| span.hull(instant)));
}

impl ConnectionEnd {
    /// Describes one version of a socket. Returns `None` unless it is a TCP connection whose other end
    /// can be on another host.
    pub fn new(
        manifest: &Manifest,
        object: &Object,
        occurrences: &[Occurrence],
        node: NodeId,
    ) -> Option<Self> {
        let &Description::Tcp { local, remote } = object.description(node)? else {
            return None;
        };
        if !may_leave_host(local, remote) {
            return None;
        }
        let version = object.version_span(node);
        let mut seen = None;
        let mut connects = None;
        let mut accepts = None;
        for fact in object.facts_in(version) {
            include(&mut seen, fact.time);
            match fact.detail {
                Detail::Connected => include(&mut connects, fact.time),
                Detail::Accepted => include(&mut accepts, fact.time),
                _ => {}
            }
        }
        let seen = seen?;
        let (role, opened) = match (connects, accepts) {
            // Both ends are on this host.
            (Some(_), Some(_)) => return None,
            (Some(opened), None) => (Role::Client, opened),
            (None, Some(opened)) => (Role::Server, opened),
            (None, None) => (Role::Unknown, seen),
        };

        // A slice stores only the first of equal descriptions, so the end may have been in use until the
        // slice of its last fact ends.
        let slice_end = (occurrences.iter())
            .filter_map(|occurrence| Some(manifest.slices.get(&occurrence.slice)?.span))
            .filter(|span| span.contains(seen.end))
            .map(|span| span.end)
            .max();
        let in_use = Span { end: slice_end.map_or(seen.end, |end| end.min(version.end)), ..seen };
        let previous = object.node_at(Time(node.version_start.0.saturating_sub(1)));
        let between_reuses = Span::new(previous.version_start, version.end);
        Some(Self { node, local, remote, role, in_use, opened, between_reuses })
    }

    /// Returns how well the two ends' addresses agree, or `None` if they cannot be one connection's.
    ///
    /// The IP addresses of this end's host and of the other's stand in for the local address that an
    /// audit log lacks.
    pub fn address_fit(
        &self,
        other: &Self,
        offset: ClockOffset,
        host_ips: &[IpAddr],
        other_host_ips: &[IpAddr],
    ) -> Option<AddressFit> {
        if self.local == other.remote && self.remote == other.local {
            let are_roles_compatible = self.role != other.role || self.role == Role::Unknown;
            return are_roles_compatible.then_some(AddressFit::Exact);
        }
        let (client, server) = match (self.role, other.role) {
            (Role::Client, Role::Server) => (self, other),
            (Role::Server, Role::Client) => {
                return other.address_fit(self, offset.reversed(), other_host_ips, host_ips);
            }
            _ => return None,
        };
        let server_port_agrees = client.remote.port() == server.local.port();
        let names_other_host =
            other_host_ips.contains(&client.remote.ip()) || host_ips.contains(&server.remote.ip());
        let server_agrees = client.remote == server.local
            || (server_port_agrees && names_other_host && server.local.ip().is_unspecified());
        // Two ports alone agree too often to be trusted with a clock that may be minutes out.
        let is_translated = client.local.port() == server.remote.port()
            && (server_agrees
                || client.local == server.remote
                || (server_port_agrees && offset.is_measured));
        if is_translated {
            Some(AddressFit::Translated)
        } else {
            server_agrees.then_some(AddressFit::Loose)
        }
    }

    /// Whether the two ends' times allow them to be one connection's, if an accept comes at most
    /// `max_wait_ns` after its connect. `offset` leads from this end's host to the other's.
    pub fn times_agree(&self, other: &Self, offset: ClockOffset, max_wait_ns: u64) -> bool {
        match (self.role, other.role) {
            (Role::Client, Role::Server) => {
                let connect = offset.convert(self.opened);
                let accept = other.opened;
                // The accept cannot be this connect's if the client had connected again by then, or if
                // the server had already accepted these addresses once since the connect.
                let has_reconnected = offset.convert(self.between_reuses).end < accept.start;
                let was_accepted_earlier = other.between_reuses.start > connect.end;
                connect.start <= accept.end
                    && accept.start.0 <= connect.end.0.saturating_add(max_wait_ns)
                    && !has_reconnected
                    && !was_accepted_earlier
            }
            (Role::Unknown, _) => {
                let in_use = offset.convert(self.in_use);
                let other_had_begun =
                    other.role == Role::Unknown || other.opened.start <= in_use.end;
                other_had_begun
                    && in_use.start <= other.between_reuses.end
                    && in_use.widened(max_wait_ns).overlaps(other.in_use)
            }
            (Role::Server, Role::Client) | (_, Role::Unknown) => {
                other.times_agree(self, offset.reversed(), max_wait_ns)
            }
            (Role::Client, Role::Client) | (Role::Server, Role::Server) => false,
        }
    }
}

/// Returns the source whose clock and addresses apply to a socket. A recording is preferred to an import,
/// and then a source with a measured skew.
pub(super) fn source_of_socket<'a>(
    manifest: &'a Manifest,
    socket: &LocatedObject,
) -> Option<&'a Source> {
    source_of_occurrences(manifest, &socket.occurrences)
}

/// Works like [`source_of_socket`], for the object that has these occurrences.
pub(in crate::query) fn source_of_occurrences<'a>(
    manifest: &'a Manifest,
    occurrences: &[Occurrence],
) -> Option<&'a Source> {
    let sources = occurrences.iter().filter_map(|occurrence| {
        let slice = manifest.slices.get(&occurrence.slice)?;
        manifest.sources.get(&slice.source).map(|source| &**source)
    });
    sources.max_by_key(|source| (!source.is_import(), source.skew.is_some()))
}
