//! The steps from a question to an answer that `back`, `forward` and `path` share.

use std::collections::BTreeSet;

use super::across::{self, MAX_LOOSE};
use super::answer::{Answer, BlindSpot, Truncated};
use super::budget::{Limit, Meter};
use super::condition::{self, Condition};
use super::coverage::{self, Exposure};
use super::roots::{Finder, Roots};
use super::site::Site;
use super::story::{self, Told, Wishes};
use super::subgraph::Subgraph;
use super::walk::{MAX_PARALLEL, Rules, walk};
use super::{Granularity, Target, TraceQuery, View, edge, kinds, related};
use crate::narrative::Narrative;
use crate::object::Object;
use crate::store::{EdgeIter, EdgeSides, Reader};
use crate::{Direction, Kind, Layer, NodeId, Op, Result, Span, Time};

const THIN_BRANCHES: usize = 256;

/// Where a walk starts.
pub(super) struct Start {
    pub direction: Direction,
    pub bound: Time,
    pub roots: Roots,
}

pub(super) struct Tracer<'a> {
    reader: &'a Reader<'a>,
    question: &'a TraceQuery,
    meter: &'a Meter<'a>,
    site: Site<'a>,
    excluded: Vec<Condition>,
    /// Neither end of a path is excluded or folded.
    roots: BTreeSet<NodeId>,
    is_by_unit: bool,
    exposure: Exposure,
    /// What any of its walks has met. The last of a `path` may have found nothing because of that.
    between_hosts: Option<BlindSpot>,
    has_more_peers: bool,
    pub notes: Vec<String>,
}

impl<'a> Tracer<'a> {
    pub fn new(
        reader: &'a Reader<'a>,
        question: &'a TraceQuery,
        meter: &'a Meter<'a>,
    ) -> Result<Self> {
        let site = Site::new(reader, question.host.as_deref(), question.container.as_deref())?;
        let mut excluded = Vec::new();
        for pattern in &question.exclude {
            excluded.extend(condition::exclusions(reader, pattern)?);
        }
        let is_by_unit = question.granularity == Granularity::Unit;
        let (roots, exposure, between_hosts, has_more_peers, notes) = Default::default();
        Ok(Self {
            reader,
            question,
            meter,
            site,
            excluded,
            roots,
            is_by_unit,
            exposure,
            between_hosts,
            has_more_peers,
            notes,
        })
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
        let places = self.reader.occurrences(&ids, EdgeSides::One(Direction::Forward))?;
        let edges = ids.iter().zip(&places).flat_map(|(&id, places)| {
            EdgeIter::new(self.reader, id, places, Direction::Forward, Direction::Back, during)
        });
        for edge in edges {
            let edge = edge?;
            if edge.op != Op::Unit {
                continue;
            }
            let is_full = (units.len() >= room).then_some(Limit::MaxNodes);
            if let Some(limit) = self.meter.check()?.or(is_full) {
                roots.limit = roots.limit.max(Some(limit));
                self.notes.push(format!(
                    "only the latest {} unit(s) of the target were traced",
                    units.len()
                ));
                break;
            }
            units.insert(NodeId { object: edge.effect, version_start: Time::MIN });
            if !edge.is_imported {
                roots.forget_subjects();
            }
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
        self.walk_with(start, within, usize::MAX, meter)
    }

    /// A story is better told from a thin walk that gets past the hubs than from all of the first hub.
    pub fn walk_all(&mut self, start: &Start, meter: &Meter<'_>) -> Result<Subgraph> {
        let mut found = self.walk(start, None, meter)?;
        let limit = found.limit;
        if self.question.view == View::Story
            && matches!(limit, Some(Limit::MaxNodes | Limit::MaxMemory))
            && found.nodes.len() > THIN_BRANCHES
        {
            drop(found);
            found = self.walk_with(start, None, THIN_BRANCHES, &meter.afresh())?;
        }
        found.limit = found.limit.max(limit).max(start.roots.limit);
        found.drop_unused_ports();
        self.expose(&found);
        Ok(found)
    }

    /// A story is to show these too.
    pub fn prefer(&mut self, nodes: &[NodeId]) {
        self.roots.extend(nodes);
    }

    fn walk_with(
        &self,
        start: &Start,
        within: Option<&Subgraph>,
        max_branches: usize,
        meter: &Meter<'_>,
    ) -> Result<Subgraph> {
        let anywhere = Site::default();
        let is_excluded = |object: &Object, node| {
            self.excluded
                .iter()
                .any(|condition| condition.accepts(object.view_of(node), node, &anywhere))
                && !self.roots.contains(&node)
        };
        let rules = Rules {
            direction: start.direction,
            bound: start.bound,
            depth: self.question.depth.unwrap_or(usize::MAX),
            max_nodes: self.question.max_nodes,
            max_branches,
            hidden: if self.is_by_unit { Layer::Processes } else { Layer::Units },
            is_excluded: &is_excluded,
            within,
        };
        walk(self.reader, &start.roots.nodes, rules, meter)
    }

    /// For the nodes whose description was lost.
    fn host(&self, found: &Subgraph) -> String {
        let described = found.nodes.keys().find_map(|&node| found.object(node).host());
        let first = self.reader.manifest.sources.values().next().map(|source| source.host());
        described.or(first).unwrap_or_default().to_owned()
    }

    /// The answer is to have the gaps that could have changed this walk.
    pub fn expose(&mut self, found: &Subgraph) {
        let host = self.host(found);
        coverage::expose(&mut self.exposure, found, &host);
        self.has_more_peers |= found.has_more_peers;
        if self.between_hosts.is_none() {
            self.between_hosts = coverage::network_blind_spot(&self.reader.manifest, found, &host);
        }
        if self.reader.manifest.has_several_hosts() || !self.reader.manifest.absences.is_empty() {
            across::expose(&mut self.exposure, &self.reader.manifest, found);
        }
    }

    /// `sides` is one walk, or for a story one back and one forward.
    pub fn answer(
        mut self,
        sides: Vec<Subgraph>,
        roots: &[NodeId],
        focus: Option<Time>,
    ) -> Result<Answer> {
        let (found, is_story) = (&sides[0], self.question.view == View::Story);
        let (manifest, host) = (&self.reader.manifest, self.host(found));
        let gaps = coverage::gaps(manifest, &self.exposure);
        let mut blind_spots = coverage::blind_spots(manifest, self.exposure.keys());
        blind_spots.extend(self.is_by_unit.then(|| coverage::unit_blind_spot(found, &host)));
        blind_spots.extend(self.between_hosts.take());
        self.notes.extend((self.has_more_peers || found.has_more_peers).then(|| {
            format!("a connection could be any of many on another host; only the {MAX_LOOSE} closest in time were followed")
        }));
        let wishes = Wishes { targets: &self.roots, focus, open: &self.question.open, host: &host };
        let mut told = match is_story {
            true => story::tell(self.reader, &sides, &wishes, self.meter)?,
            false => self.show_all(found, &host)?,
        };
        kinds::unmark_if_unlabelled(told.nodes.iter(), &mut told.edges);
        let excluded = sides.iter().map(|found| found.excluded).sum();
        let repeats = told.repeats + sides.iter().map(|found| found.repeats).sum::<usize>();
        self.notes.extend((excluded > 0).then(|| {
            format!("{excluded} node(s) were excluded, and with them all that only they lead to")
        }));
        self.notes.extend((repeats > 0 && !is_story).then(|| {
            format!("{repeats} edge(s) are left out where {MAX_PARALLEL} like them are shown; `show` lists all")
        }));
        self.notes.extend(told.notes);

        let shown = is_story.then(|| BTreeSet::from_iter(told.nodes.iter().map(|node| &node.id)));
        let roots =
            roots.iter().filter(|root| found.nodes.contains_key(root)).map(ToString::to_string);
        let roots =
            roots.filter(|root| shown.as_ref().is_none_or(|shown| shown.contains(root))).collect();
        let mut cuts = sides.iter().filter_map(|found| {
            Some(Truncated::new(found.limit?, found.direction, &found.frontier))
        });
        let mut answer = Answer {
            direction: found.direction,
            roots,
            nodes: told.nodes,
            edges: told.edges,
            truncated: cuts.next(),
            gaps,
            blind_spots,
            seals: super::seals::of_hosts(manifest, self.exposure.keys()),
            folded: told.folded,
            excluded,
            repeats,
            notes: self.notes,
            both_ways: sides.len() > 1,
            also_truncated: cuts.next(),
            folds: told.folds,
            root_causes: told.root_causes,
            narrative: None,
        };
        answer.narrative = is_story.then(|| Narrative::from_answer(&answer, str::to_owned));
        Ok(answer)
    }

    fn show_all(&self, found: &Subgraph, host: &str) -> Result<Told> {
        let pairs = Vec::from_iter(found.nodes.keys().map(|&id| (found.object(id), id)));
        let mut nodes = related::show_all(self.reader, &pairs, host, self.meter)?;
        for (node, reached) in nodes.iter_mut().zip(found.nodes.values()) {
            node.via = reached.via.and_then(|via| found.links.binary_search(&via).ok());
        }
        let latest = coverage::Latest::of(&self.reader.manifest);
        let edges = found.links.iter().map(|link| {
            let (cause, effect) = found.direction.orient(link.near, link.far);
            edge::show(&link.edge, [cause, effect].map(|id| (found.object(id), id)), latest)
        });
        let notes = (!self.question.open.is_empty())
            .then(|| "the full view has no folds to open".to_owned());
        Ok(Told { nodes, edges: edges.collect(), notes: Vec::from_iter(notes), ..Told::default() })
    }
}
