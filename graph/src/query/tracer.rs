//! The steps from a question to an answer that `back`, `forward` and `path` share.

use std::collections::BTreeSet;

use super::answer::{Answer, Truncated};
use super::budget::Meter;
use super::condition::{self, Condition};
use super::coverage::{self, Exposure};
use super::roots::{Finder, Roots};
use super::site::Site;
use super::subgraph::Subgraph;
use super::walk::{MAX_PARALLEL, Rules, walk};
use super::{Granularity, Target, Trace, View, edge, related, story};
use crate::object::Object;
use crate::store::{Edges, Reader, Sides};
use crate::{Direction, Kind, Layer, NodeId, Op, Result, Span, Time};

/// Where a walk starts.
pub(super) struct Start {
    direction: Direction,
    bound: Time,
    pub roots: Roots,
}

pub(super) struct Tracer<'a> {
    reader: &'a Reader<'a>,
    question: &'a Trace,
    meter: &'a Meter<'a>,
    site: Site<'a>,
    excluded: Vec<Condition>,
    /// Neither end of a path is excluded or folded.
    roots: BTreeSet<NodeId>,
    is_by_unit: bool,
    exposure: Exposure,
    pub notes: Vec<String>,
}

impl<'a> Tracer<'a> {
    pub fn new(reader: &'a Reader<'a>, question: &'a Trace, meter: &'a Meter<'a>) -> Result<Self> {
        let site = Site::new(reader, question.host.as_deref(), question.container.as_deref())?;
        let mut excluded = Vec::new();
        for pattern in &question.exclude {
            excluded.extend(condition::exclusions(reader, pattern)?);
        }
        let is_by_unit = question.granularity == Granularity::Unit;
        let (roots, exposure, notes) = Default::default();
        Ok(Self { reader, question, meter, site, excluded, roots, is_by_unit, exposure, notes })
    }

    pub fn start(
        &mut self,
        direction: Direction,
        target: &Target,
        time: Option<Time>,
    ) -> Result<Start> {
        let (reader, max_nodes) = (self.reader, self.question.max_nodes);
        let (bound, during) = match direction {
            Direction::Back => {
                let bound = time.unwrap_or(Time::MAX);
                (bound, Span::new(Time::MIN, bound))
            }
            Direction::Forward => {
                let widen = |since| {
                    if self.question.is_exact {
                        since
                    } else {
                        coverage::widen(&reader.manifest, since)
                    }
                };
                let bound = time.map_or(Time::MIN, widen);
                (bound, Span::new(bound, Time::MAX))
            }
        };
        let (site, meter) = (&self.site, self.meter);
        let finder =
            Finder { reader, site, meter, time: time.unwrap_or(Time::MAX), during, max_nodes };
        let mut roots = finder.roots(target)?;
        self.notes.append(&mut roots.notes);
        if time.is_some_and(|since| since != bound) {
            self.notes.push(format!(
                "traced from {bound}, since a flow from then may stand for later repeats"
            ));
        }
        // A unit has no edges at the other granularity.
        let is_of_units = |root: &NodeId| matches!(root.object.kind(), Kind::Unit | Kind::Memory);
        self.is_by_unit |= roots.nodes.iter().any(is_of_units);
        if self.is_by_unit && direction == Direction::Back {
            self.add_units(&mut roots, during)?;
        }
        self.roots.extend(&roots.nodes);
        Ok(Start { direction, bound, roots })
    }

    /// What went into a process includes what went into its units.
    fn add_units(&mut self, roots: &mut Roots, during: Span) -> Result<()> {
        let ids =
            roots.nodes.iter().map(|node| node.object).filter(|id| id.kind() == Kind::Process);
        let (ids, mut units) = (Vec::from_iter(ids), BTreeSet::new());
        let room = self
            .question
            .max_nodes
            .min(self.question.budget.max_nodes())
            .saturating_sub(roots.nodes.len());
        let places = self.reader.places(&ids, Sides::One(Direction::Forward))?;
        let edges = ids.iter().zip(&places).flat_map(|(&id, places)| {
            Edges::new(self.reader, (id, places), (Direction::Forward, Direction::Back), during)
        });
        for edge in edges {
            let edge = edge?;
            if edge.op != Op::Unit {
                continue;
            }
            let is_full = (units.len() >= room).then_some(super::Limit::MaxNodes);
            if let Some(limit) = self.meter.check()?.or(is_full) {
                roots.limit = roots.limit.max(Some(limit));
                self.notes.push(format!(
                    "only the latest {} unit(s) of the target were traced",
                    units.len()
                ));
                break;
            }
            units.insert(NodeId { object: edge.effect, born: Time::MIN });
        }
        roots.nodes.extend(units);
        Ok(())
    }

    pub fn walk(
        &self,
        start: &Start,
        within: Option<&Subgraph>,
        meter: &Meter<'_>,
    ) -> Result<Subgraph> {
        let anywhere = Site::default();
        let is_excluded = |object: &Object, node| {
            self.excluded.iter().any(|condition| condition.accepts(object, node, &anywhere))
                && !self.roots.contains(&node)
        };
        let rules = Rules {
            direction: start.direction,
            bound: start.bound,
            depth: self.question.depth.unwrap_or(usize::MAX),
            max_nodes: self.question.max_nodes,
            hidden: if self.is_by_unit { Layer::Processes } else { Layer::Units },
            is_excluded: &is_excluded,
            within,
        };
        walk(self.reader, &start.roots.nodes, rules, meter)
    }

    /// For the nodes whose description was lost.
    fn host(&self, found: &Subgraph) -> String {
        let described = found.nodes.keys().find_map(|&node| found.object(node).host());
        let first = self.reader.manifest.sources.values().next().map(|source| source.host.as_str());
        described.or(first).unwrap_or_default().to_owned()
    }

    /// The answer is to have the gaps that could have changed this walk.
    pub fn expose(&mut self, found: &Subgraph) {
        let host = self.host(found);
        coverage::expose(&mut self.exposure, found, &host);
    }

    pub fn answer(mut self, mut found: Subgraph, roots: &[NodeId]) -> Result<Answer> {
        let (manifest, host) = (&self.reader.manifest, self.host(&found));
        let gaps = coverage::gaps(manifest, &self.exposure);
        let mut blind_spots = coverage::blind_spots(manifest, self.exposure.keys());
        blind_spots.extend(self.is_by_unit.then(|| coverage::unit_blind_spot(&found, &host)));
        let folded = match self.question.view {
            View::Story => story::fold(&mut found, &self.roots),
            View::Full => 0,
        };
        let Subgraph { direction, excluded, repeats, .. } = found;
        self.notes.extend((excluded > 0).then(|| {
            format!("{excluded} node(s) were excluded, and with them all that only they lead to")
        }));
        self.notes.extend((repeats > 0).then(|| {
            format!("{repeats} edge(s) are left out where {MAX_PARALLEL} like them are shown; `show` lists all")
        }));

        let pairs = Vec::from_iter(found.nodes.keys().map(|&id| (found.object(id), id)));
        let mut nodes = related::show_all(self.reader, &pairs, &host, self.meter)?;
        for (node, reached) in nodes.iter_mut().zip(found.nodes.values()) {
            node.via = reached.via.and_then(|via| found.links.binary_search(&via).ok());
            node.folded = reached.folded;
        }
        let latest = coverage::latest(manifest);
        let edges = found.links.iter().map(|link| {
            let (cause, effect) = direction.order(link.near, link.far);
            edge::show(&link.edge, [cause, effect].map(|id| (found.object(id), id)), latest)
        });
        let roots = roots.iter().filter(|root| found.nodes.contains_key(root));
        Ok(Answer {
            direction,
            roots: roots.map(ToString::to_string).collect(),
            nodes,
            edges: edges.collect(),
            truncated: found.limit.map(|limit| Truncated::new(limit, direction, &found.frontier)),
            gaps,
            blind_spots,
            folded,
            excluded,
            repeats,
            notes: self.notes,
        })
    }
}
