//! The time-respecting traversal, which finds every node that has a causal path to or from some roots.
//!
//! A path is *causal* if its edges can be put in time order. The rest of this comment describes a
//! traversal that goes back. One that goes forward mirrors it in time.
//!
//! # Reaches
//!
//! Each node that is found has a *reach*: the instants of its version at which it could still have
//! influenced a root. A reach begins at the start of the version, and only its end can move, to a later
//! time. An edge into a node is causal if it overlaps the node's reach. The edge's cause is then reached
//! up to the end of that overlap.
//!
//! For example, `cp` reads `/a` at time 1, writes `/b` at 2 and reads `/c` at 3. Going back from `/b`,
//! the reach of `cp` ends at 2, so `/a` is found and `/c` is not. If `cp` has also written `/b` at 4, its
//! reach grows by the span after 2 and up to 4. Only that span's edges are read next, and `/c` is found.
//!
//! # Rounds
//!
//! The search is breadth-first. Each *round* reads the edges in the spans by which the previous round
//! has extended reaches, so rounds count hops. The traversal ends when a round extends no reach.
//!
//! # Limits
//!
//! A node's edges are followed closest in time first. The first edge that a limit refuses puts the node
//! in the *frontier*, with the time from which another query can continue.
//!
//! # Hubs
//!
//! A *thin* traversal follows only a limited number of a node's edges at a time. A node with more is a
//! *hub*, and enters the frontier. The traversal *revisits* a hub when another edge arrives there at a
//! time that it has not looked at, and then follows the hub's edges that are closest to that time.
//!
//! # Other hosts
//!
//! A connection's reach passes to its end on another host, extended by as much as their clocks may
//! differ. Only the *local* reach, which came by the edges of the connection's own host, is passed on.
//! Otherwise the two ends would extend each other forever.
//!
//! # Imports
//!
//! Imported edges wait until no recorded edge is left to follow, so that they cannot use up a limit
//! first. With a limit on depth they wait only until the end of their round, since rounds must then
//! count hops.

mod options;
mod parallel;
mod progress;
mod rounds;
mod subgraph;

pub(super) use self::options::{TraversalOptions, reachable_times};
pub(super) use self::parallel::MAX_PARALLEL_LINKS;
pub(super) use self::rounds::traverse;
pub(super) use self::subgraph::{Link, Subgraph};
