//! `path`: all that lies on a causal path from one target to another.
//!
//! A node does if the first can reach it no later than it can reach the second. So one walk goes
//! from one end, and a second from the other end keeps within what the first has found.

use super::answer::{Answer, Truncated};
use super::budget::{Budget, Limit, Meter};
use super::search::between;
use super::tracer::Tracer;
use super::{Target, TraceQuery};
use crate::{Direction, Graph, Result, Time};

/// `question` goes forward from the first target. Paths end at `to`, and by `until`.
pub fn path(
    graph: &Graph,
    question: &TraceQuery,
    to: &Target,
    until: Option<Time>,
) -> Result<Answer> {
    between(question.time, until)?;
    let (reader, meter) = (graph.reader()?, Meter::start(&question.budget));
    let mut tracer = Tracer::new(&reader, question, &meter)?;
    let first = tracer.start(Direction::Forward, &question.target, question.time)?;
    let last = tracer.start(Direction::Back, to, until)?;

    // As a rule, far less has led to a node than has come of one.
    let mut outer = tracer.walk(&last, None, &meter.afresh())?;
    if matches!(outer.limit, Some(Limit::MaxNodes | Limit::MaxMemory)) {
        let ahead = tracer.walk(&first, None, &meter.afresh())?;
        if ahead.limit.is_none() {
            outer = tracer.walk(&last, Some(&ahead), &meter.afresh())?;
            outer.excluded = ahead.excluded;
            tracer.expose(&ahead);
        }
    }
    // One more edge into any of these could have made a path.
    tracer.expose(&outer);

    // What the first walk has found in all its time is of no use without the second.
    let extra = Budget { timeout: question.budget.timeout / 2, ..question.budget.clone() };
    let inner =
        if outer.limit == Some(Limit::Timeout) { Meter::start(&extra) } else { meter.afresh() };
    let mut found = tracer.walk(&first, Some(&outer), &inner)?;
    found.excluded = outer.excluded;
    let ahead = found.limit;
    let limit = outer.limit.max(first.roots.limit).max(last.roots.limit);
    if found.nodes.is_empty() {
        let how = if limit.is_some() { " was found within the limits" } else { "" };
        tracer.notes.push(format!("no causal path from {} to {to}{how}", question.target));
    }
    let mut answer = tracer.answer(vec![found], &first.roots.nodes, None)?;
    if limit >= ahead {
        answer.truncated =
            limit.map(|limit| Truncated::new(limit, Direction::Back, &outer.frontier));
    }
    Ok(answer)
}
