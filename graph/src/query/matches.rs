//! Goes through the nodes that match, a slice at a time, and can go on from where it stopped.
//!
//! Slices are taken in the order of their ends. A merge can only move a slice's contents later, so a
//! search that goes on after one may show a node again, and never skips one.

use std::fmt;
use std::ops::ControlFlow::{self, Break};
use std::rc::Rc;

use foldhash::HashMap;

use super::budget::{Limit, Meter};
use super::candidates::Candidates;
use super::condition::Condition;
use super::site::Site;
use crate::store::{EdgeIter, EdgeSides, LocatedObject, Reader, SliceId};
use crate::{Direction, Error, NodeId, Result, Span, Time};

const OBJECTS_AT_ONCE: usize = 128;
const MAX_REMEMBERED_ORDINALS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    slice_end: Time,
    slice: SliceId,
    ordinal: u32,
    born: Time,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}.{:x}.{:x}.{:x}", self.slice_end.0, self.slice.0, self.ordinal, self.born.0)
    }
}

/// Reads hexadecimal numbers with dots between them.
pub(super) fn parse_cursor<const N: usize>(text: &str) -> Result<[u64; N]> {
    let numbers = text.split('.').map(|digits| u64::from_str_radix(digits, 16).ok());
    let numbers = numbers.collect::<Option<Vec<_>>>().and_then(|numbers| numbers.try_into().ok());
    numbers
        .ok_or_else(|| Error::Invalid(format!("{text:?} is not a cursor; pass one from an answer")))
}

impl Position {
    pub fn parse(text: &str) -> Result<Self> {
        let [end, slice, ordinal, born] = parse_cursor(text)?;
        let (slice, ordinal) = (SliceId(slice as u32), ordinal as u32);
        Ok(Self { slice_end: Time(end), slice, ordinal, born: Time(born) })
    }
}

fn in_order<T>(
    mut items: impl DoubleEndedIterator<Item = T>,
    is_reversed: bool,
) -> impl Iterator<Item = T> {
    std::iter::from_fn(move || if is_reversed { items.next_back() } else { items.next() })
}

/// Where to go on from, and the limit that stopped it if the visitor did not.
pub(super) type Stop = (Position, Option<Limit>);

pub(super) struct Matches<'a> {
    reader: &'a Reader<'a>,
    site: &'a Site<'a>,
    /// A node must meet one condition of each list.
    conditions: &'a [Vec<Condition>],
    during: Option<Span>,
    is_reversed: bool,
    candidates: Candidates,
    /// Each slice that has candidates, with its turn.
    slices: Vec<SliceId>,
    turns: HashMap<SliceId, usize>,
    ordinals: HashMap<SliceId, Rc<[u32]>>,
}

impl<'a> Matches<'a> {
    /// With `during`, only nodes that did something then, or had something done to them.
    pub fn new(
        reader: &'a Reader<'a>,
        site: &'a Site<'a>,
        conditions: &'a [Vec<Condition>],
        during: Option<Span>,
    ) -> Result<Self> {
        let mut candidates = Candidates::everything();
        for any in conditions {
            let other = Candidates::of(reader, any)?;
            candidates = std::cmp::min_by_key(other, candidates, Candidates::cost);
        }
        // Either way finds all, but not both at once: what matches may be in a slice of another time.
        let then = |span: Span| {
            reader.manifest.slices.values().filter(move |s| s.span.intersection(span).is_some())
        };
        let is_brief = |span: &Span| {
            then(*span).map(|s| s.objects as usize).sum::<usize>() < candidates.cost()
        };
        let times = during.filter(is_brief);
        if times.is_some() {
            candidates = Candidates::everything();
        }
        let mut slices = candidates.slices(reader);
        slices.retain(|&id| {
            let is_in_time =
                times.is_none_or(|times| times.intersection(reader.slice(id).span).is_some());
            is_in_time && site.has_slice(reader, id)
        });
        slices.sort_by_key(|&id| (reader.slice(id).span.end, id));
        let (turns, ordinals) = (HashMap::default(), HashMap::default());
        Ok(Self {
            reader,
            site,
            conditions,
            during,
            is_reversed: false,
            candidates,
            slices,
            turns,
            ordinals,
        })
    }

    /// The latest come first, and of those the slices that began by `time`. There is then no going on from a stop.
    pub fn latest_first(mut self, time: Time) -> Self {
        self.is_reversed = true;
        self.slices.reverse();
        self.slices.sort_by_key(|&id| self.reader.slice(id).span.start > time);
        self
    }

    /// Only objects that were described in about that time, which as a rule those are that began then.
    pub fn described_during(mut self, span: Span) -> Self {
        self.slices.retain(|&id| self.reader.slice(id).span.intersection(span).is_some());
        self
    }

    /// `Break` leaves the node for the next time.
    pub fn visit(
        mut self,
        from: Position,
        meter: &Meter<'_>,
        mut visit: impl FnMut(&Rc<LocatedObject>, NodeId) -> ControlFlow<()>,
    ) -> Result<Option<Stop>> {
        self.turns = self.slices.iter().copied().zip(0..).collect();
        let sides = if self.during.is_some() { EdgeSides::Both } else { EdgeSides::Neither };
        let (is_reversed, mut has_moved) = (self.is_reversed, false);
        for slice in std::mem::take(&mut self.slices) {
            let slice_end = self.reader.slice(slice).span.end;
            let at = |ordinal, born| Position { slice_end, slice, ordinal, born };
            if at(u32::MAX, Time::MAX) < from {
                continue;
            }
            if let Some(limit) = meter.check()?.filter(|_| has_moved) {
                return Ok(Some((at(0, Time::MIN), Some(limit))));
            }
            let ordinals = self.ordinals(slice)?;
            let first = ordinals.partition_point(|&ordinal| at(ordinal, Time::MAX) < from);
            let ordinals = Vec::from_iter(in_order(ordinals[first..].iter().copied(), is_reversed));
            for ordinals in ordinals.chunks(OBJECTS_AT_ONCE) {
                let found = self.reader.locate(&self.reader.object_ids(slice, ordinals)?, sides)?;
                for (found, &ordinal) in found.into_iter().map(Rc::new).zip(ordinals) {
                    if !self.site.among.views(&found.object).any(|view| self.site.has(view)) {
                        continue;
                    }
                    let mut is_first = None;
                    let nodes =
                        found.object.nodes().filter(|node| at(ordinal, node.version_start) >= from);
                    for node in in_order(nodes, is_reversed) {
                        if let Some(limit) = meter.check()?.filter(|_| has_moved) {
                            return Ok(Some((at(ordinal, node.version_start), Some(limit))));
                        }
                        has_moved = true;
                        if !self.accepts(&found, node)? {
                            continue;
                        }
                        if !*is_first
                            .insert(is_first.map_or_else(|| self.is_first(&found, slice), Ok)?)
                        {
                            break;
                        }
                        if visit(&found, node) == Break(()) {
                            return Ok(Some((at(ordinal, node.version_start), None)));
                        }
                    }
                }
            }
            has_moved = true;
        }
        Ok(None)
    }

    fn ordinals(&mut self, slice: SliceId) -> Result<Rc<[u32]>> {
        if let Some(known) = self.ordinals.get(&slice) {
            return Ok(known.clone());
        }
        if self.ordinals.values().map(|list| list.len()).sum::<usize>() > MAX_REMEMBERED_ORDINALS {
            self.ordinals.clear();
        }
        let ordinals = Rc::from(self.candidates.ordinals(self.reader, slice)?);
        Ok(self.ordinals.entry(slice).or_insert(ordinals).clone())
    }

    /// An object that is a candidate in several slices is given out in the first.
    fn is_first(&mut self, found: &LocatedObject, slice: SliceId) -> Result<bool> {
        for place in &found.occurrences {
            let is_earlier =
                self.turns.get(&place.slice).is_some_and(|&at| at < self.turns[&slice]);
            if is_earlier && self.ordinals(place.slice)?.binary_search(&place.ordinal).is_ok() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn accepts(
        &self,
        LocatedObject { object, occurrences: places }: &LocatedObject,
        node: NodeId,
    ) -> Result<bool> {
        let views = || self.site.among.views(object).filter(|view| self.site.has(view));
        let is_match = views().any(|view| {
            let meets = |any: &Vec<Condition>| any.iter().any(|c| c.accepts(view, node, self.site));
            self.conditions.iter().all(meets)
        });
        let Some(during) = self.during.filter(|_| is_match) else { return Ok(is_match) };
        let Some(span) = during.intersection(object.version_span(node)) else { return Ok(false) };
        if (node.version_start != Time::MIN && span.contains(node.version_start))
            || views().any(|view| !view.facts_in(span).is_empty())
        {
            return Ok(true);
        }
        for direction in [Direction::Back, Direction::Forward] {
            for edge in EdgeIter::new(self.reader, object.id, places, direction, direction, span) {
                let Span { start, end } = edge?.span;
                if span.contains(start) || (end != Time::MAX && span.contains(end)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
