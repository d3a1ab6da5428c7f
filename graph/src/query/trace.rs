//! The `back` and `forward` queries: every node that has a causal path to or from a target.

use super::answer::Answer;
use super::attribution::Heading;
use super::budget::BudgetMeter;
use super::params::TraceQuery;
use super::tracer::{Scope, Tracer};
use crate::{Graph, Result};

/// Traces the causes or the effects of `query.target`.
pub fn trace(graph: &Graph, query: &TraceQuery) -> Result<Answer> {
    let reader = graph.reader()?;
    let meter = BudgetMeter::start(&query.budget);
    let mut tracer = Tracer::new(&reader, query, &meter)?;
    let start = tracer.resolve_start(query.direction, &query.target, query.time)?;
    let subgraph = tracer.traverse_for_answer(&start, &meter)?;
    tracer.has_several_subjects = start.roots.subjects().len() > 1;
    let heading = Heading { direction: start.direction, bound: start.bound };
    tracer.into_answer(vec![subgraph], &start.roots.nodes, Scope::Trace(heading))
}
