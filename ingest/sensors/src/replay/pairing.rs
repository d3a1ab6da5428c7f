//! Joins the two ends of a connection within one host.
//!
//! Audit gives a connect no local address, so ends are paired as the listener's queue pairs them: in
//! order. Where that is in doubt, connections are marked as ones that may be the same.

use std::collections::VecDeque;
use std::net::IpAddr;

use backtrail_event::{BootNs, Key};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

const SECOND_NS: u64 = 1_000_000_000;
/// How long a connect may wait for its accept, and how long it as a rule does.
const MAX_WAIT_NS: u64 = 600 * SECOND_NS;
const USUAL_WAIT_NS: u64 = SECOND_NS;
const MAX_WAITING: usize = 256;
const MAX_DOUBTED: usize = 8;
const MAX_SIDES: usize = 4096;
const MAX_DOORS: usize = 1 << 17;

/// What both ends know: a connect to a host's own address comes from that address.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Side {
    Unix,
    Loopback,
    Address(IpAddr),
}

impl From<IpAddr> for Side {
    fn from(address: IpAddr) -> Self {
        match address.is_loopback() || address.is_unspecified() {
            true => Self::Loopback,
            false => Self::Address(address),
        }
    }
}

/// Where a listener is reached: its port, or a hash of its name.
pub(super) type Door = u64;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct End {
    pub key: Key,
    /// `None` for an accept whose listener is older than the log.
    pub door: Option<Door>,
    pub time: BootNs,
}

#[derive(Default)]
pub(super) struct Pairs {
    /// The other end, whose key this one is to have.
    pub sure: Option<End>,
    pub doubted: Vec<Key>,
}

#[derive(Default, Serialize, Deserialize)]
struct Queues {
    connects: VecDeque<End>,
    /// Those that may yet meet their connect, and whether they are without one.
    accepts: VecDeque<(End, bool)>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pairing {
    sides: HashMap<Side, Queues>,
    doors: HashSet<Door>,
    /// The latest connects and accepts that found no other end on their own side.
    strays: [VecDeque<(Option<Side>, End)>; 2],
}

fn push<T>(queue: &mut VecDeque<T>, item: T) {
    queue.push_back(item);
    queue.drain(..queue.len().saturating_sub(MAX_WAITING));
}

fn is_within(end: &End, now: BootNs, ns: u64) -> bool {
    now.0.saturating_sub(end.time.0) <= ns
}

/// As a container and its bridge are.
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
    /// The ends on other sides that may be of the same connection. An accept may not ask for its side.
    pub fn across(&mut self, side: Option<Side>, own: End, is_accepted: bool) -> Vec<Key> {
        let fits = |&&other: &&(Option<Side>, End)| {
            let [(to, connect), (from, accept)] =
                if is_accepted { [other, (side, own)] } else { [(side, own), other] };
            let is_unheard = connect.door.is_none_or(|door| !self.doors.contains(&door));
            (accept.door == connect.door || (accept.door.is_none() && is_unheard))
                && match (to, from) {
                    (Some(Side::Unix), None) => true,
                    (Some(Side::Address(_)), None) => accept.door.is_some(),
                    (Some(Side::Address(to)), Some(Side::Address(from))) => {
                        are_neighbours(to, from)
                    }
                    _ => false,
                }
        };
        let others = self.strays[usize::from(!is_accepted)].iter().rev();
        let recent = others.take_while(|(_, end)| is_within(end, own.time, USUAL_WAIT_NS));
        let keys = recent.filter(fits).take(MAX_DOUBTED).map(|(_, end)| end.key).collect();
        push(&mut self.strays[usize::from(is_accepted)], (side, own));
        keys
    }

    fn queues(&mut self, side: Side, now: BootNs) -> &mut Queues {
        if self.sides.len() > MAX_SIDES {
            self.sides.retain(|side, _| !matches!(side, Side::Address(_)));
        }
        let queues = self.sides.entry(side).or_default();
        while queues.connects.front().is_some_and(|end| !is_within(end, now, MAX_WAIT_NS)) {
            queues.connects.pop_front();
        }
        queues
    }

    pub fn open_door(&mut self, door: Door) {
        if self.doors.len() > MAX_DOORS {
            self.doors.clear();
        }
        self.doors.insert(door);
    }

    /// Connects from before a listener was there have failed.
    pub fn listen(&mut self, door: Door, entered: BootNs) {
        for side in [Side::Unix, Side::Loopback] {
            let connects = &mut self.queues(side, entered).connects;
            connects.retain(|end| end.door != Some(door) || end.time >= entered);
        }
    }

    /// An accept can end before its connect does, but not before that has begun.
    pub fn connect(&mut self, side: Side, own: End, entered: BootNs) -> Pairs {
        let is_known = own.door.is_some_and(|door| self.doors.contains(&door));
        let (queues, mut pairs) = (self.queues(side, own.time), Pairs::default());
        queues.accepts.retain(|(accept, is_alone)| {
            let fits = accept.door == own.door || (accept.door.is_none() && !is_known);
            if !fits || accept.time < entered {
                return true;
            }
            let is_sure = *is_alone && accept.door.is_some() && pairs.sure.is_none();
            match is_sure {
                true => pairs.sure = Some(*accept),
                false => pairs.doubted.push(accept.key),
            }
            !is_sure
        });
        pairs.doubted.truncate(MAX_DOUBTED);
        if pairs.sure.is_none() {
            push(&mut queues.connects, own);
        }
        pairs
    }

    pub fn accept(&mut self, side: Side, own: End) -> Pairs {
        let mut queues = std::mem::take(self.queues(side, own.time));
        let mut pairs = Pairs::default();
        if own.door.is_some() {
            let first = queues.connects.iter().position(|end| end.door == own.door);
            pairs.sure = first.and_then(|first| queues.connects.remove(first));
            let others = queues.connects.iter().filter(|end| end.door == own.door);
            pairs.doubted.extend(others.take(MAX_DOUBTED).map(|end| end.key));
        } else {
            let recent = queues
                .connects
                .iter()
                .rev()
                .take_while(|end| is_within(end, own.time, USUAL_WAIT_NS));
            let unheard =
                recent.filter(|end| end.door.is_none_or(|door| !self.doors.contains(&door)));
            pairs.doubted.extend(unheard.take(MAX_DOUBTED).map(|end| end.key));
        }
        // A connect that has waited long may be one whose accept was never logged.
        match pairs.sure {
            None => push(&mut queues.accepts, (own, true)),
            Some(end) if is_within(&end, own.time, USUAL_WAIT_NS) => {}
            Some(end) => push(&mut queues.accepts, (End { key: end.key, ..own }, false)),
        }
        self.sides.insert(side, queues);
        pairs
    }
}
