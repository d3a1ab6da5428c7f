//! [`TraceQuery`]: the parameters that `back`, `forward`, `path` and `story` share.

use serde::{Deserialize, Serialize};
use strum::EnumString;
use utoipa::ToSchema;

use super::budget::Budget;
use super::target::Target;
use crate::{Direction, Error, Kind, Layer, Time};

pub const DEFAULT_MAX_NODES: usize = 100_000;

/// How much of a trace to return: `story` for the few nodes that explain it, or `full` for every node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = invalid_view)]
pub enum View {
    Story,
    Full,
}

fn invalid_view(text: &str) -> Error {
    Error::Invalid(format!("{text:?} is not a view; use story or full"))
}

/// Whether a trace follows each `process` as a whole, or each `unit` of its work, such as one request.
/// The `process` granularity ignores a program's unit markers, with which a hostile program can lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", parse_err_ty = Error, parse_err_fn = invalid_granularity)]
pub enum Granularity {
    Process,
    Unit,
}

fn invalid_granularity(text: &str) -> Error {
    Error::Invalid(format!("{text:?} is not a granularity; use process or unit"))
}

impl Granularity {
    /// Returns the granularity to use for a root of this kind. Units and their memory have no edges at
    /// the process granularity.
    pub(super) fn for_root(self, kind: Kind) -> Self {
        if matches!(kind, Kind::Unit | Kind::Memory) { Self::Unit } else { self }
    }

    /// Returns the layer of the other granularity, whose edges a query must skip.
    pub(super) fn hidden_layer(self) -> Layer {
        match self {
            Self::Process => Layer::Units,
            Self::Unit => Layer::Processes,
        }
    }
}

/// The parameters of a trace.
#[derive(Clone, Debug)]
pub struct TraceQuery {
    pub direction: Direction,
    pub target: Target,
    /// The host on which to look for the target.
    pub host: Option<String>,
    /// A prefix of the id of the container in which to look for the target, or `host` to look outside
    /// all containers.
    pub container: Option<String>,
    /// The time by which paths must end going back, or from which they may start going forward.
    pub time: Option<Time>,
    /// Whether `time` is that of a stored edge. Otherwise a forward trace starts one reduction window
    /// earlier, since an edge from then can stand for later repeats that were dropped.
    /// That window is how long after a flow the recorder may drop its repeats.
    pub is_exact: bool,
    pub view: View,
    pub granularity: Granularity,
    /// The most edges between a root and any node.
    pub depth: Option<usize>,
    pub max_nodes: usize,
    /// Patterns for the nodes that the trace must not enter.
    pub exclude: Vec<Target>,
    /// The ids of the story's folds to open, in this order.
    pub open: Vec<String>,
    pub budget: Budget,
}

impl TraceQuery {
    /// Creates a query for the full view over all time, with the default limits.
    pub fn new(direction: Direction, target: Target) -> Self {
        Self {
            direction,
            target,
            host: None,
            container: None,
            time: None,
            is_exact: false,
            view: View::Full,
            granularity: Granularity::Process,
            depth: None,
            max_nodes: DEFAULT_MAX_NODES,
            exclude: Vec::new(),
            open: Vec::new(),
            budget: Budget::default(),
        }
    }
}
