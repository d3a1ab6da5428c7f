//! `back` and `forward`.

use std::collections::BTreeSet;
use std::str::FromStr;

use super::answer::{Answer, Edge, Relation, Truncated};
use super::place::Place;
use super::walk::{Limits, Link, Subgraph, walk};
use super::{Target, coverage, related, resolve, story};
use crate::{Direction, Error, Graph, Kind, Layer, NodeId, Result, Span, Time};

pub const DEFAULT_MAX_NODES: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Story,
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Granularity {
    /// Ignores markers, with which a hostile program can lie.
    Process,
    Unit,
}

impl FromStr for View {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "story" => Ok(Self::Story),
            "full" => Ok(Self::Full),
            _ => Err(Error::Invalid(format!("{text:?} is not a view; use story or full"))),
        }
    }
}

impl FromStr for Granularity {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text {
            "process" => Ok(Self::Process),
            "unit" => Ok(Self::Unit),
            _ => Err(Error::Invalid(format!("{text:?} is not a granularity; use process or unit"))),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Trace {
    pub direction: Direction,
    pub target: Target,
    pub host: Option<String>,
    /// The start of the id of the container in which to look for the target, or `host` for none.
    pub container: Option<String>,
    /// Going back, paths end by this time. Going forward, they start from it.
    pub time: Option<Time>,
    pub view: View,
    pub granularity: Granularity,
    pub depth: Option<usize>,
    pub max_nodes: usize,
}

impl Trace {
    /// The full view, over all time.
    pub fn new(direction: Direction, target: Target) -> Self {
        Self {
            direction,
            target,
            host: None,
            container: None,
            time: None,
            view: View::Full,
            granularity: Granularity::Process,
            depth: None,
            max_nodes: DEFAULT_MAX_NODES,
        }
    }
}

pub fn trace(graph: &Graph, question: &Trace) -> Result<Answer> {
    let Trace { direction, time, .. } = *question;
    let sources = coverage::sources(graph)?;
    let place = Place::new(graph, question.host.as_deref(), question.container.as_deref())?;
    let mut roots = resolve::roots(graph, &question.target, &place, time.unwrap_or(Time::MAX))?;
    let bound = match direction {
        Direction::Back => time.unwrap_or(Time::MAX),
        Direction::Forward => time.map_or(Time::MIN, |since| coverage::widen(&sources, since)),
    };
    // A unit has no edges at the other granularity.
    let is_of_units = |root: &NodeId| matches!(root.object.kind(), Kind::Unit | Kind::Memory);
    let by_unit = question.granularity == Granularity::Unit || roots.nodes.iter().any(is_of_units);
    if by_unit && direction == Direction::Back {
        roots.nodes.extend(resolve::units_of(graph, &roots.nodes, bound)?);
    }
    let hidden = if by_unit { Layer::Processes } else { Layer::Units };
    let limits =
        Limits { depth: question.depth.unwrap_or(usize::MAX), nodes: question.max_nodes, hidden };
    let mut found = walk(graph, &roots.nodes, direction, bound, limits)?;

    found.drop_unused_ports();

    let hosts = found.objects.values().filter_map(|object| object.host());
    let host =
        hosts.min().or(sources.first().map(|s| s.host.as_str())).unwrap_or_default().to_owned();
    let exposure = coverage::exposure(&found, &host);
    let gaps = coverage::gaps(&sources, &exposure);
    let mut blind_spots = coverage::blind_spots(&sources, exposure.into_keys());
    blind_spots.extend(by_unit.then(|| coverage::unit_blind_spot(&found, &host)));
    let folded = match question.view {
        View::Story => story::fold(&mut found, &BTreeSet::from_iter(roots.nodes.iter().copied())),
        View::Full => 0,
    };

    let mut notes = Vec::new();
    if roots.passed_over > 0 {
        let (others, target) = (roots.passed_over, &question.target);
        notes.push(format!("{target} has also meant {others} other node(s), which a search lists"));
    }
    if time.is_some_and(|since| since != bound) {
        notes.push(format!(
            "traced from {bound}, since a flow from then may stand for later repeats"
        ));
    }
    let links = Vec::from_iter(&found.links);
    let pairs = Vec::from_iter(found.nodes.keys().map(|&id| (&found.objects[&id.object], id)));
    let shown = related::show_all(graph, &pairs, &host)?;
    let latest = sources.iter().map(|source| source.span.end).max().unwrap_or(Time::MAX);
    let nodes = found.nodes.values().zip(shown).map(|(reached, node)| super::Node {
        via: reached.via.and_then(|via| links.binary_search(&&via).ok()),
        folded: reached.folded,
        ..node
    });
    Ok(Answer {
        direction,
        roots: roots.nodes.iter().map(ToString::to_string).collect(),
        nodes: nodes.collect(),
        edges: links.iter().map(|link| show_link(&found, link, latest)).collect(),
        truncated: found.limit.map(|limit| Truncated {
            limit: limit.to_owned(),
            frontier: found.frontier.iter().map(ToString::to_string).collect(),
        }),
        gaps,
        blind_spots,
        folded,
        notes,
    })
}

/// An edge without an end is shown to last until `latest`.
fn show_link(found: &Subgraph, link: &Link, latest: Time) -> Edge {
    let (cause, effect) = found.direction.order(link.near, link.far);
    let within = |span: Span, node: NodeId| {
        span.overlap(found.objects[&node.object].life(node)).unwrap_or(span)
    };
    let kind = |node: NodeId| match node.object.kind() {
        Kind::Unit => Kind::Process,
        kind => kind,
    };
    let span = within(within(link.edge.span, cause), effect);
    Edge {
        cause: cause.to_string(),
        effect: effect.to_string(),
        relation: match (kind(cause), kind(effect)) {
            (Kind::User, _) => Relation::WasControlledBy,
            (Kind::Process, Kind::Process) => Relation::WasTriggeredBy,
            (Kind::Process, _) => Relation::WasGeneratedBy,
            (_, Kind::Process) => Relation::Used,
            _ => Relation::WasDerivedFrom,
        },
        op: link.edge.op,
        start: span.start.to_string(),
        end: if span.end == Time::MAX { latest.max(span.start) } else { span.end }.to_string(),
        unverified: link.edge.is_unverified,
        busy: link.edge.is_busy,
    }
}
