//! `show`: one node, and a page of its edges and its timeline.

use std::collections::{BTreeMap, BTreeSet};

use super::answer::{FileName, NodeDetails, TimelineEntry};
use super::budget::{Budget, EDGE_BYTES, Limit, Meter};
use super::matches::parse_cursor;
use super::roots::Finder;
use super::search::{DEFAULT_PAGE_SIZE, between, check_page};
use super::site::Site;
use super::{Granularity, Target, coverage, edge, kinds, related};
use crate::object::{MAX_SHOWN_NAMES, Object};
use crate::store::{EdgeIter, EdgeSides, LocatedObject, Reader};
use crate::text::{escape, split_stored_name};
use crate::{
    Action, Detail, Direction, Edge, Error, Graph, Kind, Layer, NodeId, ObjectId, Result, Span,
    Time,
};

const MAX_LISTED: usize = 5;
/// An edge is shown once for each life of its other end, up to about this many on a page.
const MAX_LIVES: usize = 50_000;

#[derive(Clone, Debug)]
pub struct ShowQuery {
    pub target: Target,
    pub host: Option<String>,
    pub container: Option<String>,
    /// When the name is asked for.
    pub at: Option<Time>,
    /// Only what began in this time.
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub granularity: Granularity,
    pub limit: usize,
    pub cursor: Option<String>,
    pub budget: Budget,
}

impl ShowQuery {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            host: None,
            container: None,
            at: None,
            since: None,
            until: None,
            granularity: Granularity::Process,
            limit: DEFAULT_PAGE_SIZE,
            cursor: None,
            budget: Budget::default(),
        }
    }
}

enum Entry<'a> {
    Edge(Edge, Direction),
    /// The flag is set if only an import has it.
    Deed(&'a Action, bool),
}

/// A time, and how many entries of that time have been shown.
type Cursor = (Time, u64);

#[derive(Default)]
struct Page<'a> {
    entries: Vec<(Time, Entry<'a>)>,
    others: BTreeMap<ObjectId, Object>,
    next: Option<Cursor>,
    limit: Option<Limit>,
}

pub fn show(graph: &Graph, question: &ShowQuery) -> Result<NodeDetails> {
    check_page(question.limit)?;
    let mut during = between(question.since, question.until)?.unwrap_or(Span::ALWAYS);
    // A time such as `2h ago` moves between pages, so the first page's stands.
    let cursor = question.cursor.as_deref().map(parse_cursor).transpose()?;
    let [since, time, skip] = cursor.unwrap_or([during.start.0, 0, 0]);
    during = Span::new(Time(since), during.end);
    let (reader, meter) = (&graph.reader()?, &Meter::start(&question.budget));
    let site = &Site::new(reader, question.host.as_deref(), question.container.as_deref())?;
    let at = question.at.unwrap_or(Time::MAX);
    let finder =
        Finder { reader, site, meter, time: at, during: Span::ALWAYS, max_nodes: MAX_LISTED };
    let roots = finder.roots(&question.target)?;
    let Some(id) = roots.main else {
        let some = Vec::from_iter(roots.nodes.iter().map(|id| format!("id:{id}"))).join(", ");
        return Err(Error::Ambiguous(format!(
            "{} matches several nodes, such as {some}; pick one from `backtrail search`",
            question.target
        )));
    };
    let found = reader.locate(&[id.object], EdgeSides::Both)?.swap_remove(0);
    let (object, host) = (&found.object, found.object.host().unwrap_or_default());
    let page = match during.intersection(object.version_span(id)) {
        Some(span) => page(reader, &found, span, (Time(time), skip), question, meter)?,
        None => Page::default(),
    };

    let (mut edges, mut timeline, mut neighbours) = (Vec::new(), Vec::new(), BTreeSet::new());
    let mut omitted = 0;
    let latest = coverage::Latest::of(&reader.manifest);
    for &(time, ref entry) in &page.entries {
        match *entry {
            Entry::Deed(deed, imported) => {
                let other = deed.object.map(|id| &page.others[&id]);
                timeline
                    .push(TimelineEntry { imported, ..related::moment(time, deed, other, host) });
            }
            Entry::Edge(stored, direction) => {
                let peer = &page.others[&stored.near_and_far(direction).1];
                let mut lives = peer.nodes_in(peer.clip_edge_span(lasting(object, &stored, id)));
                for far in lives.by_ref().take((MAX_LIVES / page.entries.len()).max(1)) {
                    let (cause, effect) = direction.orient((object, id), (peer, far));
                    edges.push(edge::show(&stored, [cause, effect], latest));
                    neighbours.insert(far);
                }
                omitted += lives.count();
            }
        }
    }
    let mut pairs = Vec::from_iter(neighbours.iter().map(|&far| (&page.others[&far.object], far)));
    pairs.push((object, id));
    let mut nodes = related::show_all(reader, &pairs, host, meter)?;
    kinds::unmark_if_unlabelled(nodes.iter(), &mut edges);
    let mut notes = roots.notes;
    notes.extend((omitted > 0).then(|| {
        format!("{omitted} later lives of mapped files are left out; a smaller --limit shows more, and a trace all")
    }));
    let active = Vec::from_iter(object.active_span(id).intersection(during));
    let exposure = coverage::Exposure::from([(host.to_owned(), active)]);
    Ok(NodeDetails {
        node: nodes.remove(neighbours.len()),
        names: names(object, id),
        timeline,
        edges,
        nodes,
        cursor: page.next.map(|(time, count)| format!("{since:x}.{:x}.{count:x}", time.0)),
        limit: page.limit,
        gaps: coverage::gaps(&reader.manifest, &exposure),
        blind_spots: coverage::blind_spots(&reader.manifest, exposure.keys()),
        notes,
    })
}

/// The part of an edge that falls in the node's life.
fn lasting(object: &Object, edge: &Edge, id: NodeId) -> Span {
    object.clip_edge_span(edge.span).intersection(object.version_span(id)).unwrap_or(edge.span)
}

fn names(object: &Object, id: NodeId) -> Vec<FileName> {
    let latest = |view: &Object, imported: bool| {
        let all = Vec::from_iter(view.names_of(id));
        let show = |name: &&crate::object::HeldName| FileName {
            path: escape(split_stored_name(&name.path).1),
            container: Some(escape(split_stored_name(&name.path).0)).filter(|id| !id.is_empty()),
            start: name.held.start.to_string(),
            end: (name.held.end != Time::MAX).then(|| name.held.end.to_string()),
            imported,
        };
        Vec::from_iter(all[all.len().saturating_sub(MAX_SHOWN_NAMES)..].iter().map(show))
    };
    let mut names = latest(object, false);
    for name in object.imported_view().map(|view| latest(view, true)).unwrap_or_default() {
        let is_same = |known: &FileName| {
            (&known.path, &known.container, &known.end) == (&name.path, &name.container, &name.end)
        };
        if !names.iter().any(is_same) {
            names.push(name);
        }
    }
    names
}

/// Merges streams that are each in time order. An edge that began before `span` counts from
/// its start.
fn page<'a>(
    reader: &'a Reader<'a>,
    LocatedObject { object, occurrences: places }: &'a LocatedObject,
    span: Span,
    from: Cursor,
    question: &ShowQuery,
    meter: &Meter<'_>,
) -> Result<Page<'a>> {
    let is_by_unit = question.granularity == Granularity::Unit
        || matches!(object.id.kind(), Kind::Unit | Kind::Memory);
    let hidden = if is_by_unit { Layer::Processes } else { Layer::Units };
    let Some(rest) = span.intersection(Span::new(from.0, Time::MAX)) else {
        return Ok(Page::default());
    };
    let edges = |direction| -> Box<dyn Iterator<Item = Result<(Time, Entry<'a>)>>> {
        let all = EdgeIter::new(reader, object.id, places, direction, Direction::Forward, rest);
        let timed = all.map(move |edge| edge.map(|e| (e.span.start.max(span.start), e)));
        let is_due = move |(time, edge): &(Time, Edge)| {
            *time >= from.0
                && edge.layer != hidden
                && object.clip_edge_span(edge.span).end >= span.start
        };
        let due = timed.filter(move |entry| entry.as_ref().map_or(true, is_due));
        Box::new(
            due.map(move |entry| entry.map(|(time, edge)| (time, Entry::Edge(edge, direction)))),
        )
    };
    let deeds = |view: Option<&'a Object>, imported| {
        let facts = view.into_iter().flat_map(move |view| view.facts_in(rest));
        Box::new(facts.filter_map(move |fact| match &fact.detail {
            Detail::Action(deed) => Some(Ok((fact.time, Entry::Deed(deed, imported)))),
            _ => None,
        }))
    };
    let mut streams = [
        edges(Direction::Back),
        edges(Direction::Forward),
        deeds(Some(object), false),
        deeds(object.imported_view(), true),
    ]
    .map(Iterator::peekable);

    let (mut page, mut at) = (Page::default(), (from.0, 0));
    loop {
        // An error has no time, and so comes first.
        let heads = streams.iter_mut().enumerate().filter_map(|(index, stream)| {
            Some((stream.peek()?.as_ref().ok().map(|(time, _)| *time), index))
        });
        let Some(next) = heads.min().and_then(|(_, index)| streams[index].next()) else { break };
        let (time, entry) = next?;
        at = if time == at.0 { at } else { (time, 0) };
        if at >= from {
            page.limit = meter.check()?.filter(|_| !page.entries.is_empty());
            if page.limit.is_some() || page.entries.len() == question.limit {
                page.next = Some(at);
                break;
            }
            let other = match entry {
                Entry::Edge(edge, direction) => Some(edge.near_and_far(direction).1),
                Entry::Deed(deed, _) => deed.object,
            };
            for other in
                reader.objects(other.filter(|id| !page.others.contains_key(id)).as_slice())?
            {
                meter.spend_on_node(&other);
                meter.spend(other.bytes);
                page.others.insert(other.id, other);
            }
            meter.spend(EDGE_BYTES);
            page.entries.push((time, entry));
        }
        at.1 += 1;
    }
    Ok(page)
}
