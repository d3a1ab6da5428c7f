//! The answer to `status`: how much the store holds, and for which hosts and times.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::caveats::{BlindSpot, Gap};
use super::seals::HostSeal;
use crate::Hold;

/// A summary of what the store holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StoreStatus)]
pub struct Status {
    /// The number of nodes.
    pub nodes: u64,
    /// Whether `nodes` is an estimate. In a large store, a node is counted once for each slice that
    /// describes it.
    pub nodes_estimated: bool,
    /// The number of stored edges.
    pub edges: u64,
    /// The size of the store on disk in bytes, without the logs.
    pub bytes: u64,
    /// The number of slices, which are the immutable batches that the store is made of.
    pub slices: usize,
    /// The hosts that the store has data of.
    pub hosts: Vec<HostStatus>,
    /// The periods of missing data of all hosts.
    pub gaps: Vec<Gap>,
    /// The kinds of activity that each host's sources never see.
    pub blind_spots: Vec<BlindSpot>,
    /// The holds, which keep retention from dropping data.
    pub holds: Vec<Hold>,
}

/// A summary of what the store holds of one host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = Host)]
pub struct HostStatus {
    /// The host's name.
    pub host: String,
    /// The number of the host's recordings and imported logs.
    pub recordings: usize,
    /// How far the host's records are proved to be unchanged.
    pub seal: HostSeal,
    /// When the host's earliest log begins, in RFC 3339.
    pub start: String,
    /// When the host's latest log ends, in RFC 3339.
    pub end: String,
    /// The time up to which retention has dropped data, or null if it has dropped none.
    pub horizon: Option<String>,
    /// The number of the host's stored edges.
    pub edges: u64,
    /// An estimate of the host's share of the store's size, in bytes.
    pub bytes: u64,
}
