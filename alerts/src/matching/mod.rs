//! Finds the nodes that an alert is about, and their story.

mod evidence;
mod hosts;
mod probes;

use std::collections::BTreeMap;
use std::time::Duration;

use backtrail_graph::query::{self, Budget, STORY_MAX_NODES, Sighting, Target, Trace};
use backtrail_graph::text::escape;
use backtrail_graph::{Direction, Graph, Kind, NodeId, Result, SourceState, Span, Time, words};

use self::evidence::Candidate;
use self::hosts::Site;
pub(crate) use self::probes::describe;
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
pub struct Outcome {
    pub finding: Finding,
    /// More events are unlikely to change it.
    pub is_final: bool,
    /// The store has yet to reach the alert's time, and its host is being recorded or its match is weak.
    pub is_early: bool,
}

fn around(time: Time, ns: u64) -> Span {
    Span::instant(time).widened(ns)
}

fn budget(timeout: Duration) -> Budget {
    Budget { timeout, max_memory: MAX_MEMORY, ..Budget::default() }
}

impl Matcher<'_> {
    pub fn enrich(&self, alert: &Alert) -> Result<Outcome> {
        let unmatched = |reason: String, is_final| {
            let finding = Finding { reason: Some(reason), ..Finding::default() };
            Ok(Outcome { finding, is_final, is_early: false })
        };
        if !alert.has_clues() {
            return unmatched(
                "the alert names no process, file, hash or address to look for".into(),
                true,
            );
        }
        let sources = self.graph.sources();
        let site = match Site::of(alert, &sources, self.aliases, self.skew_ns()) {
            Ok(site) => site,
            Err(reason) => return unmatched(reason, false),
        };
        let (mut likely, mut misses) = (Vec::new(), Vec::new());
        for kind in [Kind::Process, Kind::File, Kind::Socket] {
            let (found, missed) = self.candidates(alert, &site, kind)?;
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
        let Some(subject) = likely.first().map(|found| &found[0]) else {
            return unmatched(self.why_not(alert, &site, &misses), false);
        };

        let ids =
            Vec::from_iter(likely.iter().filter_map(|found| NodeId::parse(&found[0].node.id)));
        let question = Trace {
            time: alert.time.map(|time| subject.moment(time)),
            max_nodes: STORY_MAX_NODES,
            budget: budget(STORY_TIMEOUT),
            ..Trace::new(Direction::Back, Target::Id(ids[0]))
        };
        let story = query::story(self.graph, &question, &ids[1..])?;
        let own = || {
            sources.iter().filter(|source| escape(source.host().as_bytes()) == subject.node.host)
        };
        let is_covered = alert
            .time
            .is_none_or(|time| own().any(|it| it.span.end >= around(time, NEAR_NS[0]).end));
        Ok(Outcome {
            is_final: is_covered && subject.confidence >= SURE,
            is_early: !is_covered
                && (subject.confidence < SURE
                    || own().any(|source| source.state == SourceState::Live)),
            finding: Finding {
                matches: likely.iter().flatten().map(show).collect(),
                story: Some(story),
                reason: None,
            },
        })
    }

    fn skew_ns(&self) -> u64 {
        self.skew.as_nanos().try_into().unwrap_or(u64::MAX)
    }

    /// The likely ones, best first, and the best of the others.
    fn candidates(
        &self,
        alert: &Alert,
        site: &Site,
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
        for targets in probes::of(alert, kind) {
            for &reach_ns in &reaches {
                let mut found = Vec::new();
                for host in site.hosts() {
                    let during = alert.time.zip(reach_ns).map(|(time, ns)| around(time, ns));
                    let sighting = Sighting { targets: &targets, host, during, limit: CANDIDATES };
                    let nodes = query::sightings(self.graph, &sighting, &budget(SEARCH_TIMEOUT))?;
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
            probes::describe(alert)
        );
        if let Some(Candidate { node, reason: how, .. }) =
            misses.iter().min_by(|a, b| a.best_first(b))
        {
            reason += &format!(". The nearest is {} (id:{}): {how}", words::name(node), node.id);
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
        label: words::name(node),
        confidence: (confidence * 100.0).round() / 100.0,
        reason: reason.clone(),
    }
}
