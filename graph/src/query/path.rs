//! The `path` query: every node and edge on a causal path from one target to another.
//!
//! A node is on such a path if the first target can reach it no later than it can still reach the
//! second. So one traversal goes back from the second target, and another goes forward from the first
//! while it stays within what the backward one has found.
//!
//! A path is *causal* if its edges can be put in time order.

use super::answer::{Answer, Truncated};
use super::budget::{Budget, BudgetMeter, Limit};
use super::paging::time_range;
use super::params::TraceQuery;
use super::target::Target;
use super::tracer::{Scope, Tracer};
use crate::{Direction, Graph, Result, Time};

/// Finds the paths that start at `query.target` from `query.time` on, and end at `to` by `until`.
pub fn path(graph: &Graph, query: &TraceQuery, to: &Target, until: Option<Time>) -> Result<Answer> {
    time_range(query.time, until)?;
    let reader = graph.reader()?;
    let meter = BudgetMeter::start(&query.budget);
    let mut tracer = Tracer::new(&reader, query, &meter)?;
    let origin = tracer.resolve_start(Direction::Forward, &query.target, query.time)?;
    let destination = tracer.resolve_start(Direction::Back, to, until)?;

    // A node usually has far fewer causes than effects, so the backward traversal comes first.
    let mut causes = tracer.traverse(&destination, None, &meter.with_memory_reset())?;
    if matches!(causes.limit, Some(Limit::MaxNodes | Limit::MaxMemory)) {
        // There are too many causes. If the origin's effects fit, they can confine a second attempt.
        let effects = tracer.traverse(&origin, None, &meter.with_memory_reset())?;
        if effects.limit.is_none() {
            causes = tracer.traverse(&destination, Some(&effects), &meter.with_memory_reset())?;
            causes.excluded_nodes = effects.excluded_nodes;
            tracer.add_caveats_of(&effects);
        }
    }
    // One more edge into any of these nodes could have made a path.
    tracer.add_caveats_of(&causes);

    // The backward traversal is of no use without the forward one, which therefore gets extra time if
    // none is left.
    let extra_budget = Budget { timeout: query.budget.timeout / 2, ..query.budget.clone() };
    let forward_meter = if causes.limit == Some(Limit::Timeout) {
        BudgetMeter::start(&extra_budget)
    } else {
        meter.with_memory_reset()
    };
    let mut paths = tracer.traverse(&origin, Some(&causes), &forward_meter)?;
    paths.excluded_nodes = causes.excluded_nodes;
    let forward_limit = paths.limit;
    let earlier_limit = causes.limit.max(origin.roots.limit).max(destination.roots.limit);
    if paths.nodes.is_empty() {
        let qualifier = if earlier_limit.is_some() { " was found within the limits" } else { "" };
        tracer.notes.push(format!("no causal path from {} to {to}{qualifier}", query.target));
    }
    let mut answer = tracer.into_answer(vec![paths], &origin.roots.nodes, Scope::Path)?;
    if earlier_limit >= forward_limit {
        answer.truncated =
            earlier_limit.map(|limit| Truncated::new(limit, Direction::Back, &causes.frontier));
    }
    Ok(answer)
}
