//! Finds the other end of a TCP connection, on another host.
//!
//! Each host has its own node for a connection, and no stored edge joins the two. They are matched by
//! their addresses and times when a traversal comes to one. So it makes no difference which host's log
//! arrived first, or how late. `docs/fleet.md` has the rules as users see them.

mod clock;
mod ends;
mod exposure;
mod pairing;
mod peers;

pub(super) use self::clock::ClockOffset;
pub(super) use self::ends::source_of_occurrences;
pub(super) use self::exposure::expose_remote_hosts;
pub(super) use self::peers::{MAX_LOOSE_PEERS, PeerFinder};
