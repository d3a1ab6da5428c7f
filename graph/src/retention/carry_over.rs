//! What must outlast the slices that retention drops: the identity of what still lives, the flows
//! that are still going on, and those that reach into a hold.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::object::Object;
use crate::store::{EdgeIter, EdgeSides, Level, LocatedObject, Reader, Slice, SliceId};
use crate::text::is_removal_logged;
use crate::{Batch, Detail, Direction, Edge, Fact, Kind, ObjectId, Op, Result, Span, Time};

pub(super) struct Survey<'a> {
    reader: &'a Reader<'a>,
    /// The slices that go, each with its edges that stay.
    edges: HashMap<SliceId, Vec<Edge>>,
    /// The ends of those edges.
    needed: HashSet<ObjectId>,
    /// By host, the last time that is dropped.
    horizons: HashMap<&'a str, Time>,
}

impl<'a> Survey<'a> {
    pub fn new(reader: &'a Reader<'a>, doomed: &[Arc<Slice>]) -> Result<Self> {
        let edges = doomed.iter().map(|slice| (slice.id, Vec::new())).collect();
        let mut survey =
            Self { reader, edges, needed: HashSet::default(), horizons: HashMap::default() };
        for slice in doomed {
            let horizon = survey.horizons.entry(survey.host(slice)).or_default();
            *horizon = slice.span.end.max(*horizon);
        }
        for slice in doomed {
            let kept = survey.lasting_edges(slice)?;
            survey.needed.extend(kept.iter().flat_map(|edge| [edge.cause, edge.effect]));
            survey.edges.insert(slice.id, kept);
        }
        Ok(survey)
    }

    fn host(&self, slice: &Slice) -> &'a str {
        self.reader.manifest.host_of(slice).unwrap_or_default()
    }

    fn holds(&self, slice: &Slice) -> impl Iterator<Item = Span> {
        let (holds, host) = (self.reader.manifest.holds.iter(), self.host(slice));
        holds.filter(move |hold| hold.host == host).map(|hold| hold.span())
    }

    fn lasting_edges(&self, slice: &Slice) -> Result<Vec<Edge>> {
        let (mut all, mut kept, mut open) = (Batch::default(), Vec::new(), HashMap::default());
        self.reader.unpack(slice.id, &mut all)?;
        let is_held = |span: Span| self.holds(slice).any(|hold| hold.intersection(span).is_some());
        // The edges of a UDP socket have no end, but are recorded again whenever it is used.
        for edge in all.edges.into_iter().filter(|edge| edge.op != Op::Deliver) {
            if edge.span.end != Time::MAX {
                kept.extend(is_held(edge.span).then_some(edge));
                continue;
            }
            let is_output = matches!(edge.cause.kind(), Kind::Process | Kind::Unit);
            let direction = if is_output { Direction::Forward } else { Direction::Back };
            open.entry((edge.near_and_far(direction).0, is_output))
                .or_insert((direction, Vec::new()))
                .1
                .push(edge);
        }
        for ((owner, _), (direction, edges)) in open {
            for found in self.reader.locate(&[owner], EdgeSides::Both)? {
                let (from, ever) = ((owner, &found.occurrences[..]), Span::instant(Time::MAX));
                let unclosed = EdgeIter::new(self.reader, from, (direction, direction), ever);
                let as_stored = |edge: Edge| Edge { is_imported: false, ..edge };
                let unclosed =
                    unclosed.map(|edge| edge.map(as_stored)).collect::<Result<HashSet<_>>>()?;
                let lives = self.lives(&found, slice);
                let lasts = |edge: &Edge| lives || is_held(found.object.clip_edge_span(edge.span));
                kept.extend(edges.iter().filter(|edge| unclosed.contains(edge) && lasts(edge)));
            }
        }
        Ok(kept)
    }

    /// The times of the slices that stay and have the object.
    fn survivors(&self, found: &LocatedObject) -> impl Iterator<Item = Span> {
        let staying =
            found.occurrences.iter().filter(|place| !self.edges.contains_key(&place.slice));
        let slices = staying.map(|place| self.reader.slice(place.slice));
        slices.filter(|slice| slice.level != Level::CarryOver).map(|slice| slice.span)
    }

    fn lives(&self, found: &LocatedObject, slice: &Slice) -> bool {
        let is_followed = !self.reader.manifest.sources[&slice.source].state.is_finished();
        let mut names = found.object.views().flat_map(Object::all_names);
        self.survivors(found).next().is_some()
            || match found.object.id.kind() {
                Kind::Process => is_followed && !found.object.has_recorded_end(),
                Kind::File | Kind::Device => {
                    names.any(|n| n.held.end == Time::MAX && is_removal_logged(&n.path))
                }
                kind => kind == Kind::User,
            }
    }

    /// Adds what stays of one of the slices.
    pub fn keep(&self, slice: &Slice, kept: &mut Batch) -> Result<()> {
        self.edges[&slice.id].iter().for_each(|&edge| kept.add_edge(edge));
        let after = Span::new(self.horizons[self.host(slice)], Time::MAX);
        self.reader.locate_all(slice.id, |ordinal, found| {
            let imported =
                found.object.imported_view().filter(|_| self.reader.is_imported(slice.id));
            let object = imported.unwrap_or(&found.object);
            if !self.needed.contains(&object.id) && !self.lives(&found, slice) {
                return Ok(());
            }
            let older = self.survivors(&found).filter(|span| span.start < after.start);
            let times = Vec::from_iter(older.chain(self.holds(slice)).chain([after]));
            let matters = |span: Span| times.iter().any(|time| time.intersection(span).is_some());
            let sift = |fact: Fact| {
                if is_identity(object, &fact, matters) {
                    kept.add_fact(object.id, fact.time, fact.detail);
                }
            };
            self.reader.for_each_fact(slice.id, ordinal, sift).map(drop)
        })
    }
}

/// Whether the object would show otherwise without this fact, in the times that matter.
fn is_identity(object: &Object, fact: &Fact, matters: impl Fn(Span) -> bool) -> bool {
    let node = object.node_at(fact.time);
    let describes = |node| object.description(node).is_some_and(|(time, ..)| time == fact.time);
    match &fact.detail {
        Detail::Action(_) | Detail::Guessed { .. } => false,
        Detail::Described { .. } => {
            describes(object.node_at(Time::MIN))
                || (describes(node) && matters(object.version_span(node)))
        }
        Detail::Named(path) | Detail::PreviouslyNamed(path) | Detail::NameRemoved(path) => {
            let names = object.all_names();
            let begun = names.partition_point(|name| name.held.start <= fact.time);
            names[..begun].iter().rposition(|name| name.path == *path).is_some_and(|at| {
                let held = names[at].held;
                let is_last_sighting =
                    || object.name_sightings(path).all(|(seen, _)| seen <= fact.time);
                (matters(held) || at + 1 == names.len())
                    && (fact.time == held.start || fact.time == held.end || is_last_sighting())
            })
        }
        detail if detail.affects_versions() => matters(object.version_span(node)),
        _ => true,
    }
}
