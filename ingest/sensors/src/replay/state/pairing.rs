//! Pairs each connect with its accept, for connections within one host.
//!
//! Audit gives a connect no local address, so the ends are paired in order, as the listener's queue
//! pairs them. Where that is in doubt, the caller is given the connections that may be the same.

use std::collections::VecDeque;
use std::net::IpAddr;

use backtrail_event::{BootNs, Key};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

const SECOND_NS: u64 = 1_000_000_000;
/// The longest time that a connect waits for its accept.
const MAX_WAIT_NS: u64 = 600 * SECOND_NS;
/// The time within which a connect is usually accepted.
const USUAL_WAIT_NS: u64 = SECOND_NS;
const MAX_QUEUE_LEN: usize = 256;
const MAX_POSSIBLE_MATCHES: usize = 8;
const MAX_ROUTES: usize = 4096;
const MAX_LISTENERS: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Connect,
    Accept,
}

/// The peer's address without its port. Both ends of a local connection see the same one, since a
/// connect to one of the host's own addresses also comes from that address.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Route {
    Unix,
    Loopback,
    Address(IpAddr),
}

impl From<IpAddr> for Route {
    fn from(address: IpAddr) -> Self {
        if address.is_loopback() || address.is_unspecified() {
            Self::Loopback
        } else {
            Self::Address(address)
        }
    }
}

/// Identifies a listener by its port, or by a hash of its Unix name or inode.
pub type ListenerId = u64;

/// A connect or an accept.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct ConnectionEnd {
    pub key: Key,
    /// `None` for an accept whose listener is older than the log.
    pub listener: Option<ListenerId>,
    pub time: BootNs,
}

impl ConnectionEnd {
    fn is_within(&self, duration_ns: u64, now: BootNs) -> bool {
        now.0.saturating_sub(self.time.0) <= duration_ns
    }
}

/// The other ends that fit a connect or an accept.
#[derive(Default)]
pub struct Matches {
    /// The end with which the new one is paired, and whose key it must take.
    pub paired: Option<ConnectionEnd>,
    /// The keys of connections that may be the same as the new one.
    pub possible: Vec<Key>,
}

/// An accept whose connect may still be logged.
#[derive(Serialize, Deserialize)]
struct WaitingAccept {
    end: ConnectionEnd,
    /// False if the accept was paired already, but with a connect that had waited suspiciously
    /// long.
    is_unpaired: bool,
}

/// The ends on one route that are waiting for their other end, oldest first.
#[derive(Default, Serialize, Deserialize)]
struct Queues {
    connects: VecDeque<ConnectionEnd>,
    accepts: VecDeque<WaitingAccept>,
}

/// An end that found no other end on its own route.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct UnpairedEnd {
    /// `None` for an accept that did not ask for its peer's address.
    route: Option<Route>,
    end: ConnectionEnd,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Pairing {
    queues_by_route: HashMap<Route, Queues>,
    /// The listeners whose address the log has shown.
    known_listeners: HashSet<ListenerId>,
    unpaired_connects: VecDeque<UnpairedEnd>,
    unpaired_accepts: VecDeque<UnpairedEnd>,
}

fn push_bounded<T>(queue: &mut VecDeque<T>, item: T) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(MAX_QUEUE_LEN));
}

/// Whether two different addresses are on one private network, as a container and its bridge are.
fn are_neighbours(one: IpAddr, other: IpAddr) -> bool {
    one != other
        && match (one, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => a.is_private() && a.octets()[..2] == b.octets()[..2],
            (IpAddr::V6(a), IpAddr::V6(b)) => {
                a.is_unique_local() && a.segments()[..4] == b.segments()[..4]
            }
            _ => false,
        }
}

impl Pairing {
    pub fn add_listener(&mut self, listener: ListenerId) {
        if self.known_listeners.len() > MAX_LISTENERS {
            self.known_listeners.clear();
        }
        self.known_listeners.insert(listener);
    }

    /// Forgets the connects to `listener` from before its `listen` began, which must have failed.
    pub fn listen(&mut self, listener: ListenerId, call_start: BootNs) {
        for route in [Route::Unix, Route::Loopback] {
            let connects = &mut self.queues(route, call_start).connects;
            connects.retain(|end| end.listener != Some(listener) || end.time >= call_start);
        }
    }

    /// Adds a connect. Its accept can have ended before it did, but not before `call_start`.
    pub fn connect(&mut self, route: Route, connect: ConnectionEnd, call_start: BootNs) -> Matches {
        let has_known_listener = self.has_known_listener(&connect);
        let queues = self.queues(route, connect.time);
        let mut matches = Matches::default();
        queues.accepts.retain(|WaitingAccept { end: accept, is_unpaired }| {
            let fits = accept.listener == connect.listener
                || (accept.listener.is_none() && !has_known_listener);
            if !fits || accept.time < call_start {
                return true;
            }
            if *is_unpaired && accept.listener.is_some() && matches.paired.is_none() {
                matches.paired = Some(*accept);
                return false;
            }
            matches.possible.push(accept.key);
            true
        });
        matches.possible.truncate(MAX_POSSIBLE_MATCHES);
        if matches.paired.is_none() {
            push_bounded(&mut queues.connects, connect);
        }
        matches
    }

    /// Adds an accept, and pairs it with the oldest waiting connect to its listener. If the
    /// listener is not known, any recent connect to an unknown listener is a possible match.
    pub fn accept(&mut self, route: Route, accept: ConnectionEnd) -> Matches {
        let mut queues = std::mem::take(self.queues(route, accept.time));
        let connects = &mut queues.connects;
        let mut matches = Matches::default();
        if accept.listener.is_some() {
            let oldest = connects.iter().position(|end| end.listener == accept.listener);
            matches.paired = oldest.and_then(|index| connects.remove(index));
            let others = connects.iter().filter(|end| end.listener == accept.listener);
            matches.possible.extend(others.take(MAX_POSSIBLE_MATCHES).map(|end| end.key));
        } else {
            let recent = connects.iter().rev();
            let recent = recent.take_while(|end| end.is_within(USUAL_WAIT_NS, accept.time));
            let candidates = recent.filter(|end| !self.has_known_listener(end));
            matches.possible.extend(candidates.take(MAX_POSSIBLE_MATCHES).map(|end| end.key));
        }
        match matches.paired {
            None => {
                push_bounded(&mut queues.accepts, WaitingAccept { end: accept, is_unpaired: true })
            }
            Some(connect) if connect.is_within(USUAL_WAIT_NS, accept.time) => {}
            // A connect that has waited long may be one whose own accept was never logged.
            Some(connect) => {
                let end = ConnectionEnd { key: connect.key, ..accept };
                push_bounded(&mut queues.accepts, WaitingAccept { end, is_unpaired: false });
            }
        }
        self.queues_by_route.insert(route, queues);
        matches
    }

    /// Adds an end that was not paired on its own route. Returns the keys of recent ends on other
    /// routes that may belong to the same connection.
    pub fn match_across_routes(
        &mut self,
        role: Role,
        route: Option<Route>,
        end: ConnectionEnd,
    ) -> Vec<Key> {
        let new = UnpairedEnd { route, end };
        let others = match role {
            Role::Connect => &self.unpaired_accepts,
            Role::Accept => &self.unpaired_connects,
        };
        let keys = others
            .iter()
            .rev()
            .take_while(|other| other.end.is_within(USUAL_WAIT_NS, end.time))
            .filter(|other| match role {
                Role::Connect => self.may_be_one_connection(&new, other),
                Role::Accept => self.may_be_one_connection(other, &new),
            })
            .take(MAX_POSSIBLE_MATCHES)
            .map(|other| other.end.key)
            .collect();
        match role {
            Role::Connect => push_bounded(&mut self.unpaired_connects, new),
            Role::Accept => push_bounded(&mut self.unpaired_accepts, new),
        }
        keys
    }

    fn may_be_one_connection(&self, connect: &UnpairedEnd, accept: &UnpairedEnd) -> bool {
        let listeners_fit = accept.end.listener == connect.end.listener
            || (accept.end.listener.is_none() && !self.has_known_listener(&connect.end));
        let routes_fit = match (connect.route, accept.route) {
            (Some(Route::Unix), None) => true,
            (Some(Route::Address(_)), None) => accept.end.listener.is_some(),
            (Some(Route::Address(to)), Some(Route::Address(from))) => are_neighbours(to, from),
            _ => false,
        };
        listeners_fit && routes_fit
    }

    fn has_known_listener(&self, end: &ConnectionEnd) -> bool {
        end.listener.is_some_and(|listener| self.known_listeners.contains(&listener))
    }

    /// Returns the queues of a route, without the connects that have waited too long.
    fn queues(&mut self, route: Route, now: BootNs) -> &mut Queues {
        if self.queues_by_route.len() > MAX_ROUTES {
            self.queues_by_route.retain(|route, _| !matches!(route, Route::Address(_)));
        }
        let queues = self.queues_by_route.entry(route).or_default();
        while queues.connects.front().is_some_and(|end| !end.is_within(MAX_WAIT_NS, now)) {
            queues.connects.pop_front();
        }
        queues
    }
}
