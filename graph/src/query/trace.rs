//! `back` and `forward`.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Target;
use super::answer::Answer;
use super::budget::{Budget, Meter};
use super::tracer::Tracer;
use crate::{Direction, Error, Graph, Result, Time};

pub const DEFAULT_MAX_NODES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum View {
    Story,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Granularity {
    /// Ignores markers, with which a hostile program can lie.
    Process,
    Unit,
}

impl FromStr for View {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "story" => Ok(Self::Story),
            "full" => Ok(Self::Full),
            _ => Err(Error::Invalid(format!("{text:?} is not a view; use story or full"))),
        }
    }
}

impl FromStr for Granularity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "process" => Ok(Self::Process),
            "unit" => Ok(Self::Unit),
            _ => Err(Error::Invalid(format!("{text:?} is not a granularity; use process or unit"))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct TraceQuery {
    pub direction: Direction,
    pub target: Target,
    pub host: Option<String>,
    /// The start of the id of the container in which to look for the target, or `host` for none.
    pub container: Option<String>,
    /// Going back, paths end by this time. Going forward, they start from it.
    pub time: Option<Time>,
    /// Going forward, `time` is a stored edge's, and so is not moved a window back.
    pub is_exact: bool,
    pub view: View,
    pub granularity: Granularity,
    pub depth: Option<usize>,
    pub max_nodes: usize,
    /// The trace enters no node that matches one of these.
    pub exclude: Vec<Target>,
    /// The ids of the story's folds to open, in this order.
    pub open: Vec<String>,
    pub budget: Budget,
}

impl TraceQuery {
    /// The full view, over all time.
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

pub fn trace(graph: &Graph, question: &TraceQuery) -> Result<Answer> {
    let (reader, meter) = (graph.reader()?, Meter::start(&question.budget));
    let mut tracer = Tracer::new(&reader, question, &meter)?;
    let start = tracer.start(question.direction, &question.target, question.time)?;
    let found = tracer.walk_all(&start, &meter)?;
    tracer.answer(vec![found], &start.roots.nodes, None)
}
