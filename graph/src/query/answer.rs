//! Answers as they appear in JSON. All recorded text has been through `text::escape`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{HostSeal, Limit};
use crate::narrative::Narrative;
use crate::{BlindSpotCode, Direction, GapCode, Hold, Kind, NodeId, Op, Time};

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Answer {
    pub direction: Direction,
    pub roots: Vec<String>,
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub truncated: Option<Truncated>,
    pub gaps: Vec<Gap>,
    pub blind_spots: Vec<BlindSpot>,
    /// For each of its hosts.
    #[serde(default)]
    pub seals: Vec<HostSeal>,
    /// How many nodes of the full view this one leaves out.
    pub folded: usize,
    /// How many nodes were not entered, since they match a pattern to exclude.
    #[serde(default)]
    pub excluded: usize,
    /// How many edges are left out, since enough of that op between the same nodes are shown.
    #[serde(default)]
    pub repeats: usize,
    /// Such as that other nodes have had the target's name.
    pub notes: Vec<String>,
    /// The answer has the effects of its roots too. If both walks were cut short, this is the second.
    #[serde(default, skip_serializing_if = "is_default")]
    pub both_ways: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub also_truncated: Option<Truncated>,
    /// This and the rest are only in a story.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folds: Vec<Fold>,
    /// The ids of the nodes at which it began.
    #[serde(default, skip_serializing_if = "is_default")]
    pub root_causes: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub narrative: Option<Narrative>,
}

/// Nodes that a story leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Fold {
    /// Pass this as `open` to see them.
    pub id: String,
    /// The shown node that they are next to. Further targets have none.
    pub node: Option<String>,
    pub reason: FoldReason,
    pub nodes: usize,
    /// How many more lie beyond them, and were not counted for another fold.
    pub behind: usize,
    /// How many of all these are connections that led out of the host.
    pub exits: usize,
    pub example: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FoldReason {
    /// They ranked too low.
    Minor,
    Repeated,
    Routine,
    Pipes,
    Forks,
    Targets,
}

impl FoldReason {
    pub fn name(self) -> &'static str {
        ["minor", "repeated", "routine", "pipes", "forks", "targets"][self as usize]
    }

    /// Its nodes are in the `through` of edges.
    pub fn is_passage(self) -> bool {
        matches!(self, Self::Pipes | Self::Forks)
    }
}

/// A way into a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EntryPoint {
    Remote,
    Login,
    /// A program, script or library that was changed during the recording.
    Executable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum NodeType {
    Process,
    Artifact,
    Agent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub id: String,
    #[serde(rename = "type")]
    pub node_type: NodeType,
    pub kind: Kind,
    pub host: String,
    pub label: String,
    /// The position in `edges` of the last edge on a causal path from a root.
    #[serde(default, skip_serializing_if = "is_default")]
    pub via: Option<usize>,
    /// How many of its neighbours the story leaves out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folded: usize,
    /// In a story, whether it is a way into the host, and a connection that leads out of it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry: Option<EntryPoint>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit: bool,
    #[serde(flatten)]
    pub attributes: Attributes,
}

impl Node {
    /// Whether its host has several kinds of source, and only imports have the node.
    pub fn is_only_imported(&self) -> bool {
        let sources = &self.attributes.sources;
        !sources.is_empty() && sources.iter().all(|kind| kind.starts_with(super::kinds::IMPORTED))
    }
}

macro_rules! optional_fields {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
        pub struct $name {
            $(
                $(#[$field_doc])*
                #[serde(default, skip_serializing_if = "is_default")]
                pub $field: $type,
            )*
        }
    };
}

optional_fields! {
    /// Each is left out where it does not apply or is not known.
    Attributes {
        /// The kinds of source that have the node, such as `recorded:backtrail` or `imported:audit`. It is
        /// there only if the host has several.
        sources: Vec<String>,
        start: Option<String>,
        end: Option<String>,
        /// The latest of `paths`.
        path: Option<String>,
        paths: Vec<String>,
        /// How many earlier ones `paths` leaves out.
        paths_omitted: usize,
        /// Every name that it was seen to have has been removed.
        deleted: bool,
        /// `path` has lost its beginning.
        path_cut: bool,
        inode: Option<u64>,
        /// Of a process's executable, or of a file when it was last run.
        sha256: Option<String>,
        /// What a symlink points to.
        target: Option<String>,
        pid: Option<u32>,
        uid: Option<u32>,
        user: Option<String>,
        gid: Option<u32>,
        /// The effective set, in hexadecimal.
        capabilities: Option<String>,
        login_uid: Option<u32>,
        login_user: Option<String>,
        session: Option<u32>,
        cgroup: Option<String>,
        systemd_unit: Option<String>,
        /// For a file, the one in which it has `path`, unless that leads to it elsewhere too.
        container: Option<String>,
        pod: Option<String>,
        container_pid: Option<u32>,
        /// It began before the recording did.
        older: bool,
        /// It has departed from its program's behaviour profile. Its timeline says how.
        anomalous: bool,
        timeline: Vec<TimelineEntry>,
        /// How many earlier entries the timeline leaves out.
        timeline_omitted: usize,
        exe: Option<String>,
        script: Option<String>,
        argv: Option<Vec<String>>,
        argv_cut: bool,
        cwd: Option<String>,
        exit_code: Option<u32>,
        signal: Option<u32>,
        /// For a unit: its number, the id of its process, and whether it is a guess.
        unit: Option<u64>,
        process: Option<String>,
        guessed: bool,
        protocol: Option<String>,
        local: Option<String>,
        /// A login's has no port.
        remote: Option<String>,
    }
}

/// Something that a process did, or was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TimelineEntry {
    pub time: String,
    pub event: String,
    pub detail: String,
    /// Such as `EACCES`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The id of the node that it concerns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: Option<String>,
    /// Only an import has this entry, though a recording has the process too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum Relation {
    Used,
    WasGeneratedBy,
    WasTriggeredBy,
    WasDerivedFrom,
    WasControlledBy,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Edge {
    #[schema(value_type = String)]
    pub cause: NodeId,
    #[schema(value_type = String)]
    pub effect: NodeId,
    pub relation: Relation,
    pub op: Op,
    #[schema(value_type = String, format = DateTime)]
    pub start: Time,
    #[schema(value_type = String, format = DateTime)]
    pub end: Time,
    /// The kernel did not vouch for its ends, which as a rule come from a name in the caller's memory.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unverified: bool,
    /// No record shows the flow. The log shows only that it was possible.
    #[serde(default, skip_serializing_if = "is_default")]
    pub inferred: bool,
    /// The interval stands for a busy flow's events, whether or not they came.
    #[serde(default, skip_serializing_if = "is_default")]
    pub busy: bool,
    /// Only an import shows it. It is set only in an answer whose nodes have `sources`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
    /// In a story, the folded pipes or forks that lie between its ends.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schema(value_type = Vec<String>)]
    pub through: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Truncated {
    pub limit: Limit,
    /// The nodes from which the trace would have gone on.
    pub frontier: Vec<String>,
    /// The way to go on. A `path` is looked for from its end first.
    pub direction: Direction,
    /// For each of `frontier`, the `at`, or the `since` with `exact`, to go on with. Null for none.
    pub times: Vec<Option<String>>,
}

impl Truncated {
    pub(super) fn new(
        limit: Limit,
        direction: Direction,
        frontier: &BTreeMap<NodeId, Time>,
    ) -> Self {
        let bound = |time: &Time| {
            (*time != direction.orient(Time::MIN, Time::MAX).0).then(|| time.to_string())
        };
        let times = frontier.values().map(bound).collect();
        Self {
            limit,
            frontier: frontier.keys().map(ToString::to_string).collect(),
            direction,
            times,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "crate::upgrade::AnswerGap")]
pub struct Gap {
    pub code: GapCode,
    pub host: String,
    pub start: String,
    pub end: Option<String>,
    pub lost: Option<u64>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "crate::upgrade::AnswerBlindSpot")]
pub struct BlindSpot {
    pub code: BlindSpotCode,
    pub host: String,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct SearchResults {
    pub nodes: Vec<Node>,
    /// Pass this to get the next page.
    pub cursor: Option<String>,
    /// What ended this page early, if anything. The cursor goes on from there.
    pub limit: Option<Limit>,
    /// All those of the hosts and the time that were searched.
    pub gaps: Vec<Gap>,
}

/// One node, and a page of what happened to it, in time order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeDetails {
    pub node: Node,
    pub names: Vec<FileName>,
    pub timeline: Vec<TimelineEntry>,
    pub edges: Vec<Edge>,
    /// The other ends of `edges`.
    pub nodes: Vec<Node>,
    /// Pass this to get the next page.
    pub cursor: Option<String>,
    /// What ended this page early, if anything.
    pub limit: Option<Limit>,
    pub gaps: Vec<Gap>,
    pub blind_spots: Vec<BlindSpot>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FileName {
    pub path: String,
    pub container: Option<String>,
    /// When it was first seen, and when it was taken away.
    pub start: String,
    pub end: Option<String>,
    /// Only an import says so, though a recording has the file too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub imported: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = StoreStatus)]
pub struct Status {
    pub nodes: u64,
    /// In a large store, a node that several slices describe is counted in each.
    pub nodes_estimated: bool,
    pub edges: u64,
    /// On disk, without the logs.
    pub bytes: u64,
    pub slices: usize,
    pub hosts: Vec<HostStatus>,
    pub gaps: Vec<Gap>,
    pub blind_spots: Vec<BlindSpot>,
    pub holds: Vec<Hold>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HostStatus {
    pub host: String,
    pub recordings: usize,
    pub seal: HostSeal,
    pub start: String,
    pub end: String,
    /// Retention has dropped data up to this time.
    pub horizon: Option<String>,
    pub edges: u64,
    /// Its share of the store, about.
    pub bytes: u64,
}
