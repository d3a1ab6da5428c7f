//! Inferred flows, which stand in for reads and writes that the log's rules leave out.
//!
//! A process that has an object open is taken to read or write it for all that time. The edge is
//! emitted only when that time ends.

use backtrail_event::{BootNs, Key};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};

/// If a process has more, the older half is emitted at once, as lasting as long as the process.
pub const MAX_FLOWS: usize = 512;
/// Where the descriptor table cannot be trusted, a child inherits only this many of the latest
/// flows.
pub const MAX_INHERITED_FLOWS: usize = 64;

/// One direction of an object that a process has open.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct InferredFlow {
    pub key: Key,
    pub is_write: bool,
    pub is_cloexec: bool,
    pub since: BootNs,
}

/// Adds the flows that only `other` has to the start of `flows`, where the oldest are.
pub fn prepend_missing(flows: &mut Vec<InferredFlow>, other: &[InferredFlow]) {
    let known: HashSet<_> = flows.iter().map(|flow| (flow.key, flow.is_write)).collect();
    let missing = other.iter().filter(|flow| !known.contains(&(flow.key, flow.is_write)));
    flows.splice(..0, missing.copied());
}
