//! One host's end of a TCP connection, and the rules by which two are of the same.

use std::net::{IpAddr, SocketAddr};

use crate::object::Object;
use crate::{Description, Detail, NodeId, Skew, Span, Time};

const SECOND_NS: u64 = 1_000_000_000;
/// How far apart two clocks are taken to be at most, if one was never measured.
pub(super) const UNMEASURED_NS: u64 = 600 * SECOND_NS;
/// A measured skew lacks the time that its upload took.
const MEASURING_NS: u64 = SECOND_NS / 4;
/// How long a connection may wait to be accepted.
pub(super) const BACKLOG_NS: u64 = 600 * SECOND_NS;
/// The same, where only the time tells which it is.
pub(super) const PROMPT_NS: u64 = SECOND_NS;

/// From one host's times to another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    pub shift_ns: i128,
    pub error_ns: u64,
    pub is_measured: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Client,
    Server,
    /// It began before the recording.
    Unknown,
    /// Both ends are on this host.
    Both,
}

/// How well the addresses agree. An end is joined only by the best that it has.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Fit {
    Exact,
    /// Something between has changed an address, and kept the client's port.
    Translated,
    /// Only the server's address and port.
    Loose,
}

#[derive(Clone)]
pub(super) struct End {
    pub node: NodeId,
    pub local: SocketAddr,
    pub remote: SocketAddr,
    pub role: Role,
    /// From its first record until it was last in use, or somewhat later.
    pub seen: Span,
    /// Its connects or accepts. There are several where lives could not be told apart.
    opened: Span,
    /// When these addresses were opened before, and again.
    around: Span,
}

impl Clock {
    pub fn between(from: Option<Skew>, to: Option<Skew>) -> Self {
        let Some((from, to)) = from.zip(to) else {
            return Self { shift_ns: 0, error_ns: UNMEASURED_NS, is_measured: false };
        };
        let [from, to] = [from, to].map(|it| [it.min_ns, it.max_ns].map(i128::from));
        let (least, most) = (to[0] - from[1], to[1] - from[0]);
        let error_ns =
            u64::try_from((most - least) / 2).unwrap_or(0).saturating_add(2 * MEASURING_NS);
        Self { shift_ns: least.midpoint(most), error_ns, is_measured: true }
    }

    fn reversed(self) -> Self {
        Self { shift_ns: -self.shift_ns, ..self }
    }

    /// All the times that the other clock may have shown.
    pub fn convert(self, span: Span) -> Span {
        let shift = |time: Time| match time {
            Time::MIN | Time::MAX => time,
            _ => Time::clamped(i128::from(time.0) + self.shift_ns),
        };
        Span::new(shift(span.start), shift(span.end)).widened(self.error_ns)
    }
}

/// Whether a connection with these addresses can have left its host.
pub(super) fn may_leave(local: SocketAddr, remote: SocketAddr) -> bool {
    let [local_ip, remote_ip] = [local, remote].map(|end| end.ip().to_canonical());
    let stays = local_ip.is_loopback() || remote_ip.is_loopback() || local_ip == remote_ip;
    !stays && !remote_ip.is_unspecified() && remote.port() != 0
}

impl End {
    pub fn of(object: &Object, node: NodeId) -> Option<Self> {
        let (_, _, &Description::Tcp { local, remote }) = object.description(node)? else {
            return None;
        };
        let (life, hull) = (object.version_span(node), |span: Option<Span>, time| {
            Some(span.map_or(Span::instant(time), |span| span.hull(Span::instant(time))))
        });
        let (mut seen, mut connects, mut accepts) = (None, None, None);
        for fact in object.facts_in(life) {
            seen = hull(seen, fact.time);
            match fact.detail {
                Detail::Connected => connects = hull(connects, fact.time),
                Detail::Accepted => accepts = hull(accepts, fact.time),
                _ => {}
            }
        }
        let seen = seen.filter(|_| may_leave(local, remote))?;
        let (role, opened) = match (connects, accepts) {
            (Some(_), Some(_)) => (Role::Both, seen),
            (Some(opened), None) => (Role::Client, opened),
            (None, Some(opened)) => (Role::Server, opened),
            (None, None) => (Role::Unknown, seen),
        };
        let before = object.node_at(Time(node.version_start.0.saturating_sub(1))).version_start;
        let around = Span::new(before, life.end);
        Some(Self { node, local, remote, role, seen, opened, around })
            .filter(|end| end.role != Role::Both)
    }

    /// `addresses` are those of this end's host and of the other's, which stand in for what an audit log lacks.
    pub fn fit(&self, other: &Self, clock: Clock, addresses: [&[IpAddr]; 2]) -> Option<Fit> {
        if (self.local, self.remote) == (other.remote, other.local) {
            return (self.role != other.role || self.role == Role::Unknown).then_some(Fit::Exact);
        }
        let (client, server, [of_client, of_server]) = match (self.role, other.role) {
            (Role::Client, Role::Server) => (self, other, addresses),
            (Role::Server, Role::Client) => (other, self, [addresses[1], addresses[0]]),
            _ => return None,
        };
        let has_port = client.remote.port() == server.local.port();
        let is_known =
            of_server.contains(&client.remote.ip()) || of_client.contains(&server.remote.ip());
        let has_server = client.remote == server.local
            || (has_port && is_known && server.local.ip().is_unspecified());
        // Two ports alone are too common for a clock that may be minutes out.
        let keeps_port = client.local.port() == server.remote.port()
            && (has_server || client.local == server.remote || (has_port && clock.is_measured));
        keeps_port.then_some(Fit::Translated).or(has_server.then_some(Fit::Loose))
    }

    /// Whether the times allow it. `clock` leads from this end's host to the other's.
    pub fn meets(&self, other: &Self, clock: Clock, wait_ns: u64) -> bool {
        match (self.role, other.role) {
            (Role::Client, Role::Server) => {
                let connect = clock.convert(self.opened);
                let is_replaced = clock.convert(self.around).end < other.opened.start;
                let is_taken = other.around.start > connect.end;
                connect.start <= other.opened.end
                    && other.opened.start.0 <= connect.end.0.saturating_add(wait_ns)
                    && !is_replaced
                    && !is_taken
            }
            (Role::Server, Role::Client) => other.meets(self, clock.reversed(), wait_ns),
            (Role::Unknown, _) => {
                let seen = clock.convert(self.seen);
                let began_by_then = other.role == Role::Unknown || other.opened.start <= seen.end;
                began_by_then
                    && seen.start <= other.around.end
                    && seen.widened(wait_ns).intersection(other.seen).is_some()
            }
            (_, Role::Unknown) => other.meets(self, clock.reversed(), wait_ns),
            _ => false,
        }
    }
}

/// Whether two hosts saw the same addresses opened as often, and in the same rhythm.
pub(super) fn are_in_step(ours: &[&End], theirs: &[&End]) -> bool {
    let start = |end: &&End| i128::from(end.opened.start.0);
    let offsets = || ours.iter().zip(theirs).map(|(a, b)| start(b) - start(a));
    let spread = offsets().max().zip(offsets().min()).map(|(most, least)| most - least);
    let closest = ours.windows(2).map(|pair| start(&pair[1]) - start(&pair[0])).min();
    ours.len() == theirs.len() && spread.zip(closest).is_some_and(|(spread, gap)| 2 * spread < gap)
}
