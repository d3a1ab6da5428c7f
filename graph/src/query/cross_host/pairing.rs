//! Pairs the connections of one socket object with those of a socket object on another host.
//!
//! A socket object stands for one pair of addresses. A client port is reused over time, so each object
//! can have many connections, and their times must decide which two belong together.
//!
//! The *near* end is the one that the trace has reached, and the *far* end is the one that it looks
//! for. A socket's *rhythm* is the intervals between its connections.

use super::clock::{ClockOffset, SECOND_NS};
use super::ends::{AddressFit, ConnectionEnd, MAX_ACCEPT_WAIT_NS, PROMPT_ACCEPT_WAIT_NS};
use crate::{NodeId, Source, Span};

pub(super) const HOUR_NS: u64 = 3600 * SECOND_NS;
/// The most that two time zones differ. A clock that was set in the wrong zone can be this far out.
pub(super) const MAX_TIME_ZONE_DIFFERENCE_NS: u64 = 26 * HOUR_NS;
/// Connections are paired by their rhythm only if neither socket has more than this many.
const MAX_ENDS_PAIRED_BY_RHYTHM: usize = 256;

/// One host's ends of all the connections that have had one pair of addresses, in time order.
pub(super) struct SocketHistory<'a> {
    pub source: &'a Source,
    pub ends: Vec<ConnectionEnd>,
}

/// A node on another host that may be the far end of a connection.
#[derive(Clone)]
pub(in crate::query) struct Peer {
    pub node: NodeId,
    /// The offset from the near host's clock to the far host's.
    pub offset: ClockOffset,
    /// Whether the match is uncertain.
    pub is_inferred: bool,
    /// Whether the recordings alone do not join the two ends.
    pub is_imported: bool,
    /// Whether both hosts agree on the address and port of at least one end.
    pub(super) agrees_on_one_end: bool,
    /// When the near end was in use, by its own host's clock.
    pub near_in_use: Span,
    /// When the far end was in use, by its own host's clock.
    pub far_in_use: Span,
}

impl Peer {
    /// Returns the time between the first records of the two ends, corrected for the clocks.
    pub(super) fn start_distance_ns(&self) -> u128 {
        let near_start = i128::from(self.near_in_use.start.0) + self.offset.shift_ns;
        near_start.abs_diff(self.far_in_use.start.0.into())
    }
}

/// Returns the ends of `far_socket` that have the address fit `fit` with `end`, and whose times agree.
/// `end` is one of the ends of `near_socket`.
pub(super) fn matching_peers(
    end: &ConnectionEnd,
    near_socket: &SocketHistory<'_>,
    far_socket: &SocketHistory<'_>,
    fit: AddressFit,
) -> Vec<Peer> {
    let near_ends = &near_socket.ends;
    let far_ends = &far_socket.ends;
    let near_ips = &near_socket.source.addresses;
    let far_ips = &far_socket.source.addresses;
    let offset = ClockOffset::between(near_socket.source.skew, far_socket.source.skew);
    let max_wait_ns =
        if fit == AddressFit::Loose { PROMPT_ACCEPT_WAIT_NS } else { MAX_ACCEPT_WAIT_NS };

    let are_compatible = |near: &ConnectionEnd, far: &ConnectionEnd| {
        near.times_agree(far, offset, max_wait_ns)
            && near.address_fit(far, offset, near_ips, far_ips) == Some(fit)
    };
    let is_prompt_pair = |near: &ConnectionEnd, far: &ConnectionEnd| {
        offset.is_measured
            && are_compatible(near, far)
            && near.times_agree(far, offset, PROMPT_ACCEPT_WAIT_NS)
    };
    // Two compatible ends are no pair if each of them makes a prompt pair with some other end.
    let may_pair = |near: &ConnectionEnd, far: &ConnectionEnd| {
        let are_both_taken = || {
            far_ends.iter().any(|other_far| is_prompt_pair(near, other_far))
                && near_ends.iter().any(|other_near| is_prompt_pair(other_near, far))
        };
        are_compatible(near, far) && (is_prompt_pair(near, far) || !are_both_taken())
    };

    let mut matches: Vec<_> = far_ends.iter().filter(|far| may_pair(end, far)).collect();
    let is_contested = |far: &&ConnectionEnd| {
        near_ends.iter().any(|other_near| other_near.node != end.node && may_pair(other_near, far))
    };
    let is_inferred =
        fit != AddressFit::Exact || matches.len() > 1 || matches.iter().any(is_contested);

    // If the clocks cannot decide between several ends, their order may.
    if matches.len() > 1 && near_ends.len().max(far_ends.len()) <= MAX_ENDS_PAIRED_BY_RHYTHM {
        let near_sequence: Vec<_> = (near_ends.iter())
            .filter(|near| far_ends.iter().any(|far| are_compatible(near, far)))
            .collect();
        let far_sequence: Vec<_> = (far_ends.iter())
            .filter(|far| near_ends.iter().any(|near| are_compatible(near, far)))
            .collect();
        if have_same_rhythm(&near_sequence, &far_sequence) {
            let pairs = near_sequence.iter().zip(far_sequence);
            matches = pairs.filter(|(near, _)| near.node == end.node).map(|(_, far)| far).collect();
        }
    }

    let to_peer = |far: &ConnectionEnd| Peer {
        node: far.node,
        offset,
        is_inferred,
        is_imported: false,
        agrees_on_one_end: end.remote == far.local || end.local == far.remote,
        near_in_use: end.in_use,
        far_in_use: far.in_use,
    };
    matches.into_iter().map(to_peer).collect()
}

/// Whether two hosts saw the same addresses opened equally often and at the same intervals. The offsets
/// between corresponding openings must vary by less than half of the shortest interval.
fn have_same_rhythm(near_ends: &[&ConnectionEnd], far_ends: &[&ConnectionEnd]) -> bool {
    let opened = |end: &&ConnectionEnd| i128::from(end.opened.start.0);
    let offsets = || near_ends.iter().zip(far_ends).map(|(near, far)| opened(far) - opened(near));
    let spread = offsets().max().zip(offsets().min()).map(|(max, min)| max - min);
    let shortest_interval =
        near_ends.windows(2).map(|pair| opened(&pair[1]) - opened(&pair[0])).min();
    near_ends.len() == far_ends.len()
        && spread.zip(shortest_interval).is_some_and(|(spread, interval)| 2 * spread < interval)
}

/// Pairs two sockets that have exactly the same addresses and were each used only once, even though their
/// unmeasured clocks are further apart than is normally allowed.
pub(super) fn peer_in_other_time_zone(
    near_socket: &SocketHistory<'_>,
    far_socket: &SocketHistory<'_>,
) -> Option<Peer> {
    let ([near], [far]) = (&near_socket.ends[..], &far_socket.ends[..]) else { return None };
    let assumed_offset = ClockOffset::between(near_socket.source.skew, far_socket.source.skew);
    let shift_ns = i128::from(far.in_use.start.0) - i128::from(near.in_use.start.0);
    let is_match = !assumed_offset.is_measured
        && near.address_fit(far, assumed_offset, &[], &[]) == Some(AddressFit::Exact)
        && shift_ns.unsigned_abs() <= MAX_TIME_ZONE_DIFFERENCE_NS.into();
    is_match.then_some(Peer {
        node: far.node,
        offset: ClockOffset { shift_ns, ..assumed_offset },
        is_inferred: true,
        is_imported: false,
        agrees_on_one_end: true,
        near_in_use: near.in_use,
        far_in_use: far.in_use,
    })
}
