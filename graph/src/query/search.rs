//! `search`: every node that has ever matched.

use std::ops::ControlFlow::{Break, Continue};

use super::answer::Found;
use super::budget::{Budget, Meter};
use super::matches::{Matches, Position};
use super::site::Site;
use super::{Target, condition, coverage, related};
use crate::{Error, Graph, Result, Span, Time};

pub const DEFAULT_PAGE: usize = 1000;
pub const MAX_PAGE: usize = 100_000;

#[derive(Clone, Debug)]
pub struct Search {
    /// A node must match all of them.
    pub targets: Vec<Target>,
    pub host: Option<String>,
    pub container: Option<String>,
    /// Only nodes that did something in this time, or had something done to them.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub limit: usize,
    pub cursor: Option<String>,
    pub budget: Budget,
}

impl Search {
    pub fn new(targets: Vec<Target>) -> Self {
        let (limit, budget) = (DEFAULT_PAGE, Budget::default());
        Self {
            targets,
            host: None,
            container: None,
            since: None,
            until: None,
            limit,
            cursor: None,
            budget,
        }
    }
}

/// `None` if neither is given.
pub(super) fn between(since: Option<Time>, until: Option<Time>) -> Result<Option<Span>> {
    let (start, end) = (since.unwrap_or(Time::MIN), until.unwrap_or(Time::MAX));
    if end < start {
        return Err(Error::Invalid(format!("the end, {end}, comes before the start; swap them")));
    }
    Ok(since.or(until).map(|_| Span::new(start, end)))
}

pub(super) fn check_page(limit: usize) -> Result<()> {
    let refusal =
        || Error::Invalid(format!("limit is from 1 to {MAX_PAGE}; a cursor gets the rest"));
    (1..=MAX_PAGE).contains(&limit).then_some(()).ok_or_else(refusal)
}

pub fn search(graph: &Graph, question: &Search) -> Result<Found> {
    check_page(question.limit)?;
    let during = between(question.since, question.until)?;
    let from = question.cursor.as_deref().map(Position::parse).transpose()?.unwrap_or_default();
    let (reader, meter, host) =
        (graph.reader(), Meter::start(&question.budget), question.host.as_deref());
    let site = Site::new(&reader, host, question.container.as_deref())?;
    let readings =
        question.targets.iter().map(|t| condition::readings(&reader, t, &site, Time::MAX));
    let conditions = readings.collect::<Result<Vec<_>>>()?;

    let mut found = Vec::new();
    let stop =
        Matches::new(&reader, &site, &conditions, during)?.visit(from, &meter, |at, node| {
            if found.len() == question.limit {
                return Break(());
            }
            meter.spend_on_node(&at.object);
            meter.spend(if found.last().is_some_and(|(last, _)| std::rc::Rc::ptr_eq(last, at)) {
                0
            } else {
                at.object.bytes
            });
            found.push((at.clone(), node));
            Continue(())
        })?;
    let pairs = Vec::from_iter(found.iter().map(|(at, node)| (&at.object, *node)));
    Ok(Found {
        nodes: related::show_all(&reader, &pairs, host.unwrap_or_default(), &meter)?,
        cursor: stop.map(|(position, _)| position.to_string()),
        limit: stop.and_then(|(_, limit)| limit),
        gaps: coverage::gaps_during(&reader.manifest, host, during.unwrap_or(Span::ALWAYS)),
    })
}
