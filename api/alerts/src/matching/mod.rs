//! Finds the nodes that an alert is about, and their story.

mod evidence;
mod hosts;
mod searches;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use backtrail_graph::query::{
    self, Budget, LatestMatchesQuery, STORY_MAX_NODES, SourceKind, Target, TraceQuery,
};
use backtrail_graph::text::escape;
use backtrail_graph::{
    Direction, Graph, Kind, NodeId, Result, Source, SourceState, Span, Time, narrative,
};

use self::evidence::Candidate;
use self::hosts::Site;
pub(crate) use self::searches::describe;
use crate::{Alert, Finding, Match};

const SECOND_NS: u64 = 1_000_000_000;
/// The nearest are looked at first, since a busy host runs one command many times within the skew.
const NEAR_NS: [u64; 2] = [2 * SECOND_NS, 30 * SECOND_NS];
const CANDIDATES: usize = 500;
const LIKELY: f64 = 0.4;
const SURE: f64 = 0.6;
/// Many processes use one file.
const WITHOUT_PROCESS: f64 = 0.5;
const MATCHES_OF_KIND: usize = 3;
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
const STORY_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_MEMORY: usize = 64 << 20;

pub struct Matcher<'a> {
    pub graph: &'a Graph,
    /// How far an alert's time may be from that of its events.
    pub skew: Duration,
    /// By host.
    pub aliases: &'a BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
pub struct MatchOutcome {
    pub finding: Finding,
    /// More events are unlikely to change it.
    pub is_final: bool,
    /// The store has yet to reach the alert's time, and its host is being recorded or its match is weak.
    pub is_early: bool,
}

/// What one kind of source has that fits an alert.
struct Fit {
    /// For each kind of node, the likely ones, best first. The very first is the subject.
    likely: Vec<Vec<Candidate>>,
    is_import: bool,
    /// The alert names none of its hosts.
    is_guess: bool,
}

impl Fit {
    fn subject(&self) -> &Candidate {
        &self.likely[0][0]
    }

    fn is_sure(&self) -> bool {
        self.subject().confidence >= SURE
    }

    /// Whether it is a recording's, and a recording of its host covers `time`.
    fn is_recorded_at(&self, sources: &[Source], time: Time) -> bool {
        let covers = |source: &Source| {
            !source.is_import()
                && source.span.contains(time)
                && escape(source.host().as_bytes()) == self.subject().node.host
        };
        !self.is_import && sources.iter().any(covers)
    }
}

/// Each kind of source is searched by itself, unless none can hide another. `None` stands for all together.
fn kinds_to_search(sources: &[Source]) -> Vec<Option<SourceKind<'_>>> {
    let pairs = BTreeSet::from_iter(sources.iter().map(|it| (it.host(), SourceKind::of(it))));
    let hosts = BTreeSet::from_iter(pairs.iter().map(|&(host, _)| host));
    let kinds = BTreeSet::from_iter(pairs.iter().map(|&(_, kind)| kind));
    let is_mixed = kinds.iter().any(|it| it.is_import) && kinds.iter().any(|it| !it.is_import);
    if is_mixed || pairs.len() > hosts.len() {
        kinds.into_iter().map(Some).collect()
    } else {
        vec![None]
    }
}

/// Puts the fit with the story's subject first, and keeps those that are on its host or fit better.
fn arrange(fits: &mut Vec<Fit>) {
    fits.sort_by(|a, b| {
        let standing = |fit: &Fit| (!fit.is_sure(), fit.is_guess, fit.is_import);
        standing(a)
            .cmp(&standing(b))
            .then(b.subject().confidence.total_cmp(&a.subject().confidence))
    });
    let Some(first) = fits.first() else { return };
    let host = first.subject().node.host.clone();
    let confidence = first.subject().confidence;
    let is_import = first.is_import;
    fits.retain(|fit| {
        fit.subject().node.host == host
            || fit.subject().confidence > confidence
            || (is_import && !fit.is_import)
    });
}

/// The fits that the story is about. Beside a sure fit, a weak one is left out, but an import cannot push a
/// recording out of a time that it covers.
fn in_story<'a>(fits: &'a [Fit], sources: &[Source], time: Option<Time>) -> Vec<&'a Fit> {
    let has_sure = fits.iter().any(Fit::is_sure);
    let has_sure_recording = fits.iter().any(|fit| fit.is_sure() && !fit.is_import);
    let is_protected = |fit: &Fit| {
        !has_sure_recording && time.is_some_and(|time| fit.is_recorded_at(sources, time))
    };
    fits.iter().filter(|fit| fit.is_sure() || !has_sure || is_protected(fit)).collect()
}

/// Whether the store has reached the alert's time. An import does not stand in for a recording that is behind.
fn is_covered(sources: &[&Source], time: Time) -> bool {
    let reaches = |source: &&Source| source.span.end >= around(time, NEAR_NS[0]).end;
    let is_being_recorded =
        sources.iter().any(|it| !it.is_import() && it.state == SourceState::Live);
    sources.iter().copied().filter(reaches).any(|source| !source.is_import() || !is_being_recorded)
}

fn around(time: Time, ns: u64) -> Span {
    Span::instant(time).widened(ns)
}

fn budget(timeout: Duration) -> Budget {
    Budget { timeout, max_memory: MAX_MEMORY, ..Budget::default() }
}

impl Matcher<'_> {
    pub fn enrich(&self, alert: &Alert) -> Result<MatchOutcome> {
        let unmatched = |reason: String, is_final| {
            let finding = Finding { reason: Some(reason), ..Finding::default() };
            Ok(MatchOutcome { finding, is_final, is_early: false })
        };
        if !alert.has_clues() {
            return unmatched(
                "the alert names no process, file, hash or address to look for".into(),
                true,
            );
        }
        let sources = self.graph.sources();
        let mut fits = Vec::new();
        let mut misses = Vec::new();
        let mut has_searched = false;
        let mut refusal = None;
        for source_kind in kinds_to_search(&sources) {
            let is_of_kind =
                |source: &&Source| source_kind.is_none_or(|it| it == SourceKind::of(source));
            let own = Vec::from_iter(sources.iter().filter(is_of_kind));
            match Site::of(alert, &own, self.aliases, self.skew_ns()) {
                Ok(site) => {
                    let likely = self.likely(alert, &site, source_kind, &mut misses)?;
                    if !likely.is_empty() {
                        let is_import = source_kind.is_some_and(|kind| kind.is_import);
                        fits.push(Fit { likely, is_import, is_guess: site.is_guess() });
                    }
                    has_searched = true;
                }
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        arrange(&mut fits);
        let Some(subject) = fits.first().map(Fit::subject) else {
            let all = Vec::from_iter(&sources);
            let reason = match (
                Site::of(alert, &all, self.aliases, self.skew_ns()),
                has_searched,
                refusal,
            ) {
                (Err(reason), ..) | (_, false, Some(reason)) => reason,
                (Ok(site), ..) => self.why_not(alert, &site, &misses),
            };
            return unmatched(reason, false);
        };

        let id = |candidate: &Candidate| NodeId::parse(&candidate.node.id);
        let told = in_story(&fits, &sources, alert.time);
        let roots = Vec::from_iter(told.iter().filter_map(|fit| id(fit.subject())));
        let groups = told.iter().flat_map(|fit| &fit.likely);
        let also = Vec::from_iter(groups.filter_map(|found| id(&found[0])));
        let question = TraceQuery {
            time: alert.time.map(|time| subject.moment(time)),
            max_nodes: STORY_MAX_NODES,
            budget: budget(STORY_TIMEOUT),
            ..TraceQuery::new(Direction::Back, Target::Id(roots[0]))
        };
        let story = query::story_with_extra_roots(self.graph, &question, &roots[1..], &also)?;
        let is_own = |source: &&Source| escape(source.host().as_bytes()) == subject.node.host;
        let own = Vec::from_iter(sources.iter().filter(is_own));
        let is_covered = alert.time.is_none_or(|time| is_covered(&own, time));
        let mut listed = BTreeSet::new();
        let matches = fits
            .iter()
            .flat_map(|fit| &fit.likely)
            .flatten()
            .filter(|found| listed.insert(&found.node.id));
        Ok(MatchOutcome {
            is_final: is_covered && subject.confidence >= SURE,
            is_early: !is_covered
                && (subject.confidence < SURE
                    || own.iter().any(|source| source.state == SourceState::Live)),
            finding: Finding {
                matches: matches.map(show).collect(),
                story: Some(story),
                reason: None,
            },
        })
    }

    /// For each kind of node, the likely matches. The kind that the alert is about comes first.
    fn likely(
        &self,
        alert: &Alert,
        site: &Site,
        source_kind: Option<SourceKind<'_>>,
        misses: &mut Vec<Candidate>,
    ) -> Result<Vec<Vec<Candidate>>> {
        let mut likely = Vec::new();
        for kind in [Kind::Process, Kind::File, Kind::Socket] {
            let (found, missed) = self.candidates(alert, site, source_kind, kind)?;
            likely.extend(Some(found).filter(|found| !found.is_empty()));
            misses.extend(missed);
        }
        // What an alert says of a process, as a rule, is what it is about.
        let rank = |found: &Vec<Candidate>| match found[0].node.kind {
            Kind::File if alert.is_about_file => 3.0,
            Kind::Process if alert.pid.is_some() || alert.command.is_some() => {
                1.0 + found[0].confidence
            }
            _ => found[0].confidence,
        };
        likely.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let has_process = likely.iter().any(|found| found[0].node.kind == Kind::Process);
        if (alert.pid.is_some() || alert.command.is_some()) && !has_process && !alert.is_about_file
        {
            for found in likely.iter_mut().flatten() {
                found.reason += "; no recorded process fits the alert's";
                found.confidence *=
                    if found.node.kind == Kind::File { WITHOUT_PROCESS } else { 1.0 };
            }
        }
        Ok(likely)
    }

    fn skew_ns(&self) -> u64 {
        self.skew.as_nanos().try_into().unwrap_or(u64::MAX)
    }

    /// The likely ones, best first, and the best of the others.
    fn candidates(
        &self,
        alert: &Alert,
        site: &Site,
        source_kind: Option<SourceKind<'_>>,
        kind: Kind,
    ) -> Result<(Vec<Candidate>, Option<Candidate>)> {
        let (skew_ns, mut miss) = (self.skew_ns(), None::<Candidate>);
        let mut reaches = Vec::from_iter(
            NEAR_NS.into_iter().filter(|&ns| ns < skew_ns).chain([skew_ns]).map(Some),
        );
        // A process or a file can be there all the while and do nothing.
        reaches.extend((kind != Kind::Socket).then_some(None));
        if alert.time.is_none() {
            reaches = vec![None];
        }
        for targets in searches::of(alert, kind) {
            for &reach_ns in &reaches {
                let mut found = Vec::new();
                for host in site.hosts() {
                    let during = alert.time.zip(reach_ns).map(|(time, ns)| around(time, ns));
                    let sighting = LatestMatchesQuery {
                        targets: &targets,
                        host,
                        during,
                        kind: source_kind,
                        limit: CANDIDATES,
                    };
                    let nodes =
                        query::latest_matches(self.graph, &sighting, &budget(SEARCH_TIMEOUT))?;
                    let weigh = |node| evidence::weigh(alert, site, node, reach_ns, skew_ns);
                    let is_of_kind = |node: &query::Node| {
                        node.kind == kind || (node.kind, kind) == (Kind::Login, Kind::Socket)
                    };
                    found.extend(nodes.into_iter().filter(is_of_kind).filter_map(weigh));
                }
                found.sort_by(Candidate::best_first);
                if found.first().is_some_and(|best| best.confidence >= LIKELY) {
                    found.retain(|candidate| candidate.confidence >= LIKELY);
                    evidence::share(&mut found);
                    found.truncate(MATCHES_OF_KIND);
                    return Ok((found, None));
                }
                miss = miss.into_iter().chain(found).min_by(Candidate::best_first);
            }
        }
        Ok((Vec::new(), miss))
    }

    fn why_not(&self, alert: &Alert, site: &Site, misses: &[Candidate]) -> String {
        let when = alert.time.map(|time| format!(" within {}s of {time}", self.skew.as_secs()));
        let mut reason = format!(
            "nothing recorded{site}{} has {}",
            when.unwrap_or_default(),
            searches::describe(alert)
        );
        if let Some(Candidate { node, reason: how, .. }) =
            misses.iter().min_by(|a, b| a.best_first(b))
        {
            reason +=
                &format!(". The nearest is {} (id:{}): {how}", narrative::node_name(node), node.id);
        }
        if alert.sha256.is_some() {
            reason += ". Only files that were run have a hash";
        }
        reason
    }
}

fn show(Candidate { node, confidence, reason, .. }: &Candidate) -> Match {
    Match {
        id: node.id.clone(),
        kind: node.kind,
        host: node.host.clone(),
        label: narrative::node_name(node),
        sources: node.attributes.sources.clone(),
        confidence: (confidence * 100.0).round() / 100.0,
        reason: reason.clone(),
    }
}
