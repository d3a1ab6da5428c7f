//! The answer to a trace, a path or a story, and the folds in which a story hides nodes.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::attribution::{Attribution, Impact};
use super::caveats::{BlindSpot, Gap, Truncated};
use super::edge::Edge;
use super::narrative::Narrative;
use super::node::Node;
use super::omit::is_default;
use super::seals::HostSeal;
use crate::Direction;

/// The nodes and edges that a trace found, and what it could not know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    /// The direction in which edges were followed from the roots.
    pub direction: Direction,
    /// The ids of the nodes that the target matched, at which the trace started.
    pub roots: Vec<String>,
    /// The nodes that were found, including the roots.
    pub nodes: Vec<Node>,
    /// The edges between the nodes.
    pub edges: Vec<Edge>,
    /// The limit that stopped the trace and where to continue, or null if the trace is complete.
    pub truncated: Option<Truncated>,
    /// The periods of missing data that could have changed this answer.
    pub gaps: Vec<Gap>,
    /// The kinds of activity that the sources of the answer's hosts never see.
    pub blind_spots: Vec<BlindSpot>,
    /// For each host in the answer, how far its records are proved to be unchanged.
    #[serde(default)]
    pub seals: Vec<HostSeal>,
    /// The number of nodes of the full view that this view leaves out.
    pub folded: usize,
    /// The number of nodes that the trace did not enter, because they match a pattern in `exclude`.
    #[serde(default)]
    pub excluded: usize,
    /// The number of edges that are left out, because enough edges with the same ends and operation
    /// are shown.
    #[serde(default)]
    pub repeats: usize,
    /// Remarks for people, such as that other nodes have also had the target's name.
    pub notes: Vec<String>,
    /// Whether the answer has both the causes and the effects of its roots.
    #[serde(default, skip_serializing_if = "is_default")]
    pub both_ways: bool,
    /// The limit that stopped the forward direction, if `both_ways` is set and both directions were
    /// stopped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub also_truncated: Option<Truncated>,
    /// The groups of nodes that are left out. Only a story has this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folds: Vec<Fold>,
    /// The ids of the nodes at which the incident began. Only a story has this field.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_causes: Vec<String>,
    /// What the story blames, and why. Only `story` has this field, and only if it can blame an activity.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attribution: Option<Attribution>,
    /// What the incident has affected. An answer has this field if it has `attribution`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub impact: Option<Impact>,
    /// The story in plain sentences. Only a story has this field.
    #[serde(rename = "words", default, skip_serializing_if = "is_default")]
    pub narrative: Option<Narrative>,
}

/// A group of nodes that a story leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fold {
    /// The fold's id. Pass it as `open` to see the fold's nodes.
    pub id: String,
    /// The id of the shown node that the fold's nodes are next to, or null for the `targets` fold.
    pub node: Option<String>,
    /// Why the nodes are left out.
    pub reason: FoldReason,
    /// The number of nodes in the fold.
    pub nodes: usize,
    /// The number of further nodes that lie beyond the fold's nodes and are not counted for another
    /// fold.
    pub behind: usize,
    /// The number of connections that led out of the host, among the nodes in and behind the fold.
    pub exits: usize,
    /// The name of one of the fold's nodes.
    pub example: String,
}

/// Why a story leaves nodes out.
///
/// - `minor`: The nodes ranked too low.
/// - `repeated`: Many nodes are alike.
/// - `routine`: The nodes are users, unchanged system files, or channels that one process uses alone.
/// - `pipes`: The nodes are pipes between two processes, and edges replace them.
/// - `forks`: The nodes are child processes that only started another, and edges replace them.
/// - `targets`: The target has more matches than a story shows.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    IntoStaticStr,
)]
#[schema(as = Reason)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum FoldReason {
    Minor,
    Repeated,
    Routine,
    Pipes,
    Forks,
    Targets,
}

impl FoldReason {
    /// Returns the name that the reason has in JSON and in fold ids.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Whether edges replace the fold's nodes, and list them in `through`.
    pub fn is_pass_through(self) -> bool {
        matches!(self, Self::Pipes | Self::Forks)
    }
}
