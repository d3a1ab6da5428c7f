//! The parts of an answer that say why it may be incomplete: a limit, gaps and blind spots.
//! `upgrade` deserializes the gaps and blind spots, because release 0.1.0 stored them without codes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::query::budget::Limit;
use crate::{BlindSpotCode, Direction, GapCode, NodeId, Span, Time};

/// The limit that stopped a trace, and where to continue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Truncated {
    /// The limit that was hit.
    pub limit: Limit,
    /// The ids of the nodes from which the trace would have continued.
    pub frontier: Vec<String>,
    /// The direction in which to continue. It can be `back` for a `path`, which is first searched for
    /// from its end.
    pub direction: Direction,
    /// For each node of `frontier`, the time to continue with, or null if none is needed. Pass it as
    /// `at` going back, or as `since` with `exact` going forward.
    pub times: Vec<Option<String>>,
}

impl Truncated {
    pub(in crate::query) fn new(
        limit: Limit,
        direction: Direction,
        frontier: &BTreeMap<NodeId, Time>,
    ) -> Self {
        let unbounded = direction.first_instant(Span::ALWAYS);
        let times = frontier.values().map(|&time| (time != unbounded).then(|| time.to_string()));
        Self {
            limit,
            frontier: frontier.keys().map(ToString::to_string).collect(),
            direction,
            times: times.collect(),
        }
    }
}

/// A period for which a host's data should be in the store and may be missing.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Gap {
    /// The cause of the gap, for programs.
    pub code: GapCode,
    /// The host whose data may be missing, or `*` if it may be any host's.
    pub host: String,
    /// When the gap began, in RFC 3339.
    pub start: String,
    /// When the gap ended, in RFC 3339, or null if no end is known.
    pub end: Option<String>,
    /// The number of records that were lost, or null if it is not known.
    pub lost: Option<u64>,
    /// The cause of the gap, for people. Later releases may reword it.
    pub reason: String,
}

/// A kind of activity that a host's sources never see.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct BlindSpot {
    /// The kind of blind spot, for programs.
    pub code: BlindSpotCode,
    /// The host that has the blind spot.
    pub host: String,
    /// What is not seen, for people. Later releases may reword it.
    pub reason: String,
}
