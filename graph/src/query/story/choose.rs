//! Picks the nodes of a story, best first. Each brings its causal path along.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use petgraph::graph::{EdgeIndex, NodeIndex};
use petgraph::visit::{Dfs, EdgeRef};

use super::MAX_SHOWN_STORY_NODES;
use super::paths::{Arrival, Paths};
use super::plot::{Plot, Role};
use super::rarity::Rarity;
use super::roles::is_named_by;
use crate::store::Reader;
use crate::{Direction, Kind, Result};

// What a node is worth, against the cost of its path. Those of likeness are for each doubling.
const TARGET: f32 = 100.0;
const ANOMALOUS: f32 = 8.0;
const WAY_IN_OR_OUT: f32 = 3.0;
const FROM_ENTRY: f32 = 1.5;
const PROCESS: f32 = 1.5;
const CHANGED: f32 = 1.5;
const NAMED: f32 = 1.0;
const ALIKE: f32 = 0.5;
const OF_FAMILY: f32 = 0.3;
/// A server's clients are alike by nature, and one of them may still be the way in.
const MAX_LIKENESS_OF_CLIENT: f32 = 2.0;

// How many are shown for their own sake. More come along as parts of paths.
const TARGETS: usize = 10;
const ANOMALIES: usize = 8;
const OF_LARGE_FAMILY: usize = 12;
const CLIENTS_FOR_EACH_ACT: usize = 2;
/// Imported nodes get more places than these only after the recorded ones have had theirs.
const IMPORTED: usize = MAX_SHOWN_STORY_NODES / 3;
/// Only these are looked up for their rarity.
const SHORTLIST: usize = 400;

pub(super) struct Cast<'a> {
    pub plot: &'a Plot<'a>,
    pub paths: &'a Paths,
    /// By side, the latest arrival that is shown of each node, and of the passages on the way.
    shown: [HashMap<NodeIndex, usize>; 2],
    kept: HashSet<NodeIndex>,
    /// For a routine node that has been opened.
    pub leaves: HashMap<NodeIndex, EdgeIndex>,
    /// Those that the paths go along.
    pub flows: HashSet<EdgeIndex>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Quota {
    Targets { is_root: bool, is_imported: bool },
    Anomalies { is_imported: bool },
    Family(u64),
    Class(u64),
    Clients { class: u64, act: u64 },
}

impl<'a> Cast<'a> {
    pub fn choose(plot: &'a Plot<'a>, paths: &'a Paths, reader: &'a Reader<'a>) -> Result<Self> {
        let (shown, kept, leaves, flows) = Default::default();
        let mut cast = Self { plot, paths, shown, kept, leaves, flows };
        let mut used = HashMap::<_, usize>::default();
        let mut postponed = Vec::new();
        let mut try_add = |cast: &mut Self, number: usize| {
            let quotas = cast.quotas(number);
            let is_free = |(quota, most): &(_, usize)| used.get(quota).is_none_or(|n| n < most);
            let is_new = !cast.is_kept(paths.arrivals[number].at);
            if is_new && quotas.iter().all(is_free) && cast.fits(number) {
                cast.add(number);
                quotas.into_iter().for_each(|(quota, _)| *used.entry(quota).or_default() += 1);
            }
        };
        for (_, number) in cast.ranked(reader)? {
            if cast.has_too_many_imported_with(number) {
                postponed.push(number);
            } else {
                try_add(&mut cast, number);
            }
        }
        for number in postponed {
            try_add(&mut cast, number);
        }
        Ok(cast)
    }

    fn has_too_many_imported_with(&self, last: usize) -> bool {
        let is_imported = |at: &NodeIndex| self.plot[*at].is_imported;
        let path = self.lacking(last).map(|(_, arrival)| arrival.at);
        is_imported(&self.paths.arrivals[last].at)
            && self.kept.iter().copied().chain(path).filter(is_imported).count() > IMPORTED
    }

    /// Arrivals with their scores, best first.
    fn ranked(&self, reader: &'a Reader<'a>) -> Result<Vec<(f32, usize)>> {
        let (plot, paths) = (self.plot, self.paths);
        let mut tainted = Dfs::empty(&plot.graph);
        let is_lead = |at: &NodeIndex| plot[*at].entry.is_some() && !plot[*at].class.is_repeated();
        tainted.stack.extend(plot.graph.node_indices().filter(is_lead));
        while tainted.next(&plot.graph).is_some() {}

        let mut ranked = Vec::new();
        for at in plot.graph.node_indices().filter(|&at| plot[at].role == Role::Plain) {
            // Or a client that has had part of an answer would outrank the one that is being served.
            let gains = plot[at].entry.is_some() || tainted.discovered.contains(at.index());
            let worth = self.worth(at) + if gains { FROM_ENTRY } else { 0.0 };
            ranked.extend(paths.cheapest(at).map(|it| (worth - paths.arrivals[it].cost, it)));
        }
        // Of targets that are worth the same, the latest.
        let sort = |ranked: &mut Vec<(f32, usize)>| {
            let born = |number: usize| {
                let actor = &plot[paths.arrivals[number].at];
                actor.is_target.then(|| actor.object.active_span(actor.id).start)
            };
            ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| born(b.1).cmp(&born(a.1))));
        };
        sort(&mut ranked);
        let mut listed = HashMap::<_, usize>::default();
        ranked.retain(|&(_, number)| {
            self.quotas(number).into_iter().all(|(quota, most)| {
                let count = listed.entry(quota).or_default();
                *count += 1;
                *count <= 8 * most
            })
        });
        let mut shortlisted = [0; 2];
        ranked.retain(|&(_, number)| {
            let count = &mut shortlisted[usize::from(plot[paths.arrivals[number].at].is_imported)];
            *count += 1;
            *count <= SHORTLIST
        });
        let mut rarity = Rarity::new(reader);
        for (score, number) in &mut ranked {
            *score += rarity.of(&plot[paths.arrivals[*number].at])?;
        }
        sort(&mut ranked);
        Ok(ranked)
    }

    fn worth(&self, at: NodeIndex) -> f32 {
        let (plot, actor) = (self.plot, &self.plot[at]);
        let mut readers =
            plot.effects(at).take(8).filter_map(|it| plot[it.target()].object.program());
        let own = match actor.kind() {
            _ if actor.is_target => TARGET,
            _ if actor.object.is_anomalous() => return ANOMALOUS,
            _ if actor.entry.is_some() || actor.is_exit => WAY_IN_OR_OUT,
            Kind::Kernel => WAY_IN_OR_OUT,
            Kind::Process | Kind::Unit => PROCESS,
            _ if actor.is_changed => CHANGED,
            _ if readers.any(|it| actor.paths().any(|path| is_named_by(it, path))) => NAMED,
            _ => 0.0,
        };
        let [class, family] = [actor.class, actor.family].map(|group| (group.size as f32).log2());
        let most = if actor.kind() == Kind::Socket { MAX_LIKENESS_OF_CLIENT } else { f32::MAX };
        own - (ALIKE * class + OF_FAMILY * family).min(most)
    }

    fn quotas(&self, number: usize) -> Vec<(Quota, usize)> {
        let Arrival { at, from, side, is_doubtful, .. } = self.paths.arrivals[number];
        let actor = &self.plot[at];
        let is_imported = actor.is_imported;
        if actor.is_target {
            return vec![(Quota::Targets { is_root: from.is_none(), is_imported }, TARGETS)];
        }
        if actor.object.is_anomalous() {
            return vec![(Quota::Anomalies { is_imported }, ANOMALIES)];
        }
        let (class, mut quotas) = (actor.class.hash, Vec::new());
        if actor.class.is_repeated() {
            // Past the client and its server comes what the server did.
            let mut acts = self.paths.chain(number).skip(2).map(|(_, it)| &self.plot[it.at]);
            let act = acts.find(|act| !act.is_passage()).map_or(0, |act| act.class.hash);
            quotas.push(match actor.entry.is_some() && side == Direction::Back && !is_doubtful {
                true if actor.kind() == Kind::Socket => {
                    (Quota::Clients { class, act }, CLIENTS_FOR_EACH_ACT)
                }
                _ => (Quota::Class(class), 1),
            });
        }
        if actor.family.size > MAX_SHOWN_STORY_NODES / 2 {
            quotas.push((Quota::Family(actor.family.hash), OF_LARGE_FAMILY));
        }
        quotas
    }

    /// The part of a path that the story lacks, from its far end.
    fn lacking(&self, last: usize) -> impl Iterator<Item = (usize, &'a Arrival)> {
        self.paths.chain(last).take_while(|(_, arrival)| {
            self.arrival(arrival.at, arrival.side).is_none_or(|shown| shown.time < arrival.time)
        })
    }

    fn fits(&self, last: usize) -> bool {
        let mut new = BTreeSet::new();
        self.lacking(last).all(|(_, &Arrival { at, .. })| {
            new.extend((!self.plot[at].is_passage() && !self.is_kept(at)).then_some(at));
            self.kept.len() + new.len() <= MAX_SHOWN_STORY_NODES
        })
    }

    /// The node at its end is shown even if it is a passage.
    pub fn add(&mut self, last: usize) {
        for (number, arrival) in Vec::from_iter(self.lacking(last)).into_iter().rev() {
            // A path can come back to a node, and is then no later than it was.
            if self.arrival(arrival.at, arrival.side).is_none()
                || self.lacking(number).next().is_some()
            {
                self.shown[arrival.side as usize].insert(arrival.at, number);
            }
            self.kept.extend((!self.plot[arrival.at].is_passage()).then_some(arrival.at));
            self.flows.extend(arrival.from.map(|(flow, _)| flow));
        }
        self.kept.insert(self.paths.arrivals[last].at);
    }

    /// For a node that the search does not enter.
    pub fn add_leaf(&mut self, near: NodeIndex, (flow, far): (EdgeIndex, NodeIndex)) {
        let side = self.plot.graph[flow].side;
        let start = super::paths::mirrored(self.plot.graph[flow].span, side).0;
        if self.arrival(near, side).is_none_or(|shown| shown.time < start)
            && let Some(latest) = self.paths.latest(near, side)
        {
            self.add(latest);
        }
        self.kept.insert(far);
        self.flows.insert(flow);
        self.leaves.insert(far, flow);
    }

    pub fn is_kept(&self, at: NodeIndex) -> bool {
        self.kept.contains(&at)
    }

    /// In the order of their ids.
    pub fn kept(&self) -> Vec<NodeIndex> {
        let mut kept = Vec::from_iter(self.kept.iter().copied());
        kept.sort_unstable_by_key(|&at| self.plot[at].id);
        kept
    }

    pub fn arrival(&self, at: NodeIndex, side: Direction) -> Option<&'a Arrival> {
        self.shown[side as usize].get(&at).map(|&number| &self.paths.arrivals[number])
    }
}
