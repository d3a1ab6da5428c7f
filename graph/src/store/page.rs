//! A page: all that one slice has of 32 objects that first appear in it at about the same time.
//!
//! It has their count, their ids, a head for each, and then their bodies. A head is the object's
//! first time, as a step, and the lengths of its three fields: facts, causes and effects. A length is
//! doubled, and odd if the field has spilled. It then lists the rows that hold it, with their times.

use std::ops::Range;

use super::varint::{put, take};
use crate::{Detail, Direction, Fact, ObjectId, Span, Time};

pub(super) const OBJECTS_PER_PAGE: u32 = 32;

#[derive(Clone, Copy)]
pub(super) enum Field {
    Facts = 0,
    Causes = 1,
    Effects = 2,
}

impl From<Direction> for Field {
    fn from(direction: Direction) -> Self {
        direction.orient(Self::Effects, Self::Causes).0
    }
}

/// A row that holds part of a field. Its times count from the start of the span.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Spill {
    pub number: u32,
    pub span: Span,
}

pub(super) enum FieldData<'a> {
    Inline(&'a [u8]),
    Spilled(Vec<Spill>),
}

/// Objects are added in the order of their first times, and each with all its fields in order.
#[derive(Default)]
pub(super) struct PageBuilder {
    ids: Vec<ObjectId>,
    headers: Vec<u8>,
    bodies: Vec<u8>,
    previous_time: Time,
}

impl PageBuilder {
    pub fn begin_object(&mut self, id: ObjectId, first: Time) {
        self.ids.push(id);
        put(&mut self.headers, first.0 - self.previous_time.0);
        self.previous_time = first;
    }

    pub fn add_field(&mut self, content: FieldData<'_>) {
        let start = self.bodies.len();
        match &content {
            FieldData::Inline(bytes) => self.bodies.extend(*bytes),
            FieldData::Spilled(spills) => {
                for Spill { number, span } in spills {
                    for number in [u64::from(*number), span.start.0, span.end.0 - span.start.0] {
                        put(&mut self.bodies, number);
                    }
                }
            }
        }
        let len = (self.bodies.len() - start) as u64;
        put(&mut self.headers, len << 1 | u64::from(matches!(content, FieldData::Spilled(_))));
    }

    pub fn finish(self) -> Vec<u8> {
        let ids = Vec::from_iter(self.ids.iter().map(|id| id.0.to_le_bytes()));
        [&[ids.len() as u8], ids.as_flattened(), &self.headers, &self.bodies].concat()
    }
}

struct ObjectHeader {
    id: ObjectId,
    first_seen: Time,
    /// Each within the bodies, and whether it has spilled.
    fields: [(Range<usize>, bool); 3],
}

pub(super) struct Page {
    bytes: Vec<u8>,
    bodies_offset: usize,
    headers: Vec<ObjectHeader>,
}

impl Page {
    /// `None` if it is malformed.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let (&count, mut rest) = bytes.split_first()?;
        let ids = rest.split_off(..usize::from(count) * 8)?.as_chunks().0;
        let (mut heads, mut first, mut end) = (Vec::with_capacity(ids.len()), 0_u64, 0_usize);
        for &id in ids {
            first = first.checked_add(take(&mut rest)?)?;
            let mut field = || {
                let (start, number) = (end, take(&mut rest)?);
                end = end.checked_add((number >> 1).try_into().ok()?)?;
                Some((start..end, number & 1 == 1))
            };
            let fields = [field()?, field()?, field()?];
            heads.push(ObjectHeader {
                id: ObjectId(u64::from_le_bytes(id)),
                first_seen: Time(first),
                fields,
            });
        }
        let bodies = bytes.len() - rest.len();
        (end == rest.len()).then_some(Self { bytes, bodies_offset: bodies, headers: heads })
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.headers[..])
    }

    pub fn id(&self, ordinal: u32) -> Option<ObjectId> {
        self.headers.get((ordinal % OBJECTS_PER_PAGE) as usize).map(|head| head.id)
    }

    pub fn first_seen(&self, ordinal: u32) -> Option<Time> {
        self.headers.get((ordinal % OBJECTS_PER_PAGE) as usize).map(|head| head.first_seen)
    }

    /// Also returns the time from which a field that has not spilled counts.
    pub fn field(&self, ordinal: u32, field: Field) -> Option<(Time, FieldData<'_>)> {
        let head = self.headers.get((ordinal % OBJECTS_PER_PAGE) as usize)?;
        let (range, has_spilled) = &head.fields[field as usize];
        let mut bytes = &self.bytes[self.bodies_offset..][range.clone()];
        if !has_spilled {
            return Some((head.first_seen, FieldData::Inline(bytes)));
        }
        let mut spills = Vec::new();
        while !bytes.is_empty() {
            let (number, start) = (take(&mut bytes)?.try_into().ok()?, take(&mut bytes)?);
            let span = Span::new(Time(start), Time(start.checked_add(take(&mut bytes)?)?));
            spills.push(Spill { number, span });
        }
        Some((head.first_seen, FieldData::Spilled(spills)))
    }
}

/// `facts` are sorted, and none is from before `base`.
pub(super) fn encode_facts(facts: &[&Fact], mut base: Time, bytes: &mut Vec<u8>) {
    for fact in facts {
        put(bytes, fact.time.0 - base.0);
        base = fact.time;
        postcard::to_io(&fact.detail, &mut *bytes).expect("facts are plain data");
    }
}

/// `None` if they are malformed.
pub(super) fn decode_facts(
    mut bytes: &[u8],
    mut time: Time,
    visit: &mut impl FnMut(Fact),
) -> Option<()> {
    while !bytes.is_empty() {
        time.0 = time.0.checked_add(take(&mut bytes)?)?;
        let (detail, rest) = postcard::take_from_bytes::<Detail>(bytes).ok()?;
        bytes = rest;
        visit(Fact { time, detail });
    }
    Some(())
}
