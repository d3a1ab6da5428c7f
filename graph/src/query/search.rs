//! `search`: every node that has ever matched.

use std::ops::ControlFlow::{Break, Continue};
use std::rc::Rc;

use super::answer::{Node, SearchResults};
use super::budget::{Budget, Meter};
use super::condition::Condition;
use super::kinds::{Among, SourceKind};
use super::matches::{Matches, Position, Stop};
use super::site::Site;
use super::{Target, condition, coverage, related};
use crate::store::Reader;
use crate::{Error, Graph, Result, Span, Time};

pub const DEFAULT_PAGE_SIZE: usize = 1000;
pub const MAX_PAGE_SIZE: usize = 100_000;

#[derive(Clone, Debug)]
pub struct SearchQuery {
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

impl SearchQuery {
    pub fn new(targets: Vec<Target>) -> Self {
        let (limit, budget) = (DEFAULT_PAGE_SIZE, Budget::default());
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
        || Error::Invalid(format!("limit is from 1 to {MAX_PAGE_SIZE}; a cursor gets the rest"));
    (1..=MAX_PAGE_SIZE).contains(&limit).then_some(()).ok_or_else(refusal)
}

pub fn search(graph: &Graph, question: &SearchQuery) -> Result<SearchResults> {
    check_page(question.limit)?;
    let during = between(question.since, question.until)?;
    let from = question.cursor.as_deref().map(Position::parse).transpose()?.unwrap_or_default();
    let (meter, host) = (Meter::start(&question.budget), question.host.as_deref());
    let reader = graph.reader()?.for_host(host);
    let site = Site::new(&reader, host, question.container.as_deref())?;
    let conditions = conditions(&reader, &question.targets, &site, Time::MAX)?;
    let matches = Matches::new(&reader, &site, &conditions, during)?;
    let (nodes, stop) = page(&reader, matches, (from, question.limit), host, &meter)?;
    Ok(SearchResults {
        nodes,
        cursor: stop.map(|(position, _)| position.to_string()),
        limit: stop.and_then(|(_, limit)| limit),
        gaps: coverage::gaps_during(&reader.manifest, host, during.unwrap_or(Span::ALWAYS)),
    })
}

/// A quick look for likely nodes.
pub struct LatestMatchesQuery<'a> {
    pub targets: &'a [Target],
    pub host: Option<&'a str>,
    pub during: Option<Span>,
    /// If it is given, only sources of this kind are searched.
    pub kind: Option<SourceKind<'a>>,
    pub limit: usize,
}

/// The latest matches. Unlike a search, it may miss a node that began long before `during` if its
/// targets are text or programs, which very many nodes can match.
pub fn latest_matches(
    graph: &Graph,
    question: &LatestMatchesQuery<'_>,
    budget: &Budget,
) -> Result<Vec<Node>> {
    let LatestMatchesQuery { targets, host, during, kind, limit } = *question;
    let (reader, meter, end) = (
        graph.reader()?.for_host(host),
        Meter::start(budget),
        during.map_or(Time::MAX, |it| it.end),
    );
    let site = Site::new(&reader, host, None)?.among(kind.map_or(Among::All, Among::Kind));
    let conditions = conditions(&reader, targets, &site, end)?;
    let mut matches = Matches::new(&reader, &site, &conditions, during)?;
    let is_broad = |target: &Target| matches!(target, Target::Argument(_) | Target::Exe(_));
    if let Some(span) = during.filter(|_| targets.iter().all(is_broad)) {
        matches = matches.described_during(span);
    }
    Ok(page(&reader, matches.latest_first(end), (Position::default(), limit), host, &meter)?.0)
}

fn conditions(
    reader: &Reader<'_>,
    targets: &[Target],
    site: &Site<'_>,
    time: Time,
) -> Result<Vec<Vec<Condition>>> {
    targets.iter().map(|target| condition::readings(reader, target, site, time)).collect()
}

fn page(
    reader: &Reader<'_>,
    matches: Matches<'_>,
    (from, limit): (Position, usize),
    host: Option<&str>,
    meter: &Meter<'_>,
) -> Result<(Vec<Node>, Option<Stop>)> {
    let mut found = Vec::new();
    let stop = matches.visit(from, meter, |at, node| {
        if found.len() == limit {
            return Break(());
        }
        let is_counted = found.last().is_some_and(|(last, _)| Rc::ptr_eq(last, at));
        meter.spend_on_node(&at.object);
        meter.spend(if is_counted { 0 } else { at.object.bytes });
        found.push((at.clone(), node));
        Continue(())
    })?;
    let pairs = Vec::from_iter(found.iter().map(|(at, node)| (&at.object, *node)));
    Ok((related::show_all(reader, &pairs, host.unwrap_or_default(), meter)?, stop))
}
