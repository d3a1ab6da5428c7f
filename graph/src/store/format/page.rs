//! A *page* has all that one slice knows of 32 objects that first appear in it at about the same time.
//!
//! A page is the count of its objects, their ids, a header for each, and then their bodies. A header is
//! the object's first time, as a delta from the previous object's, and the lengths of its three fields:
//! facts, causes and effects. A length is doubled, and is odd if the field has *spilled* into rows of its
//! own. The body then lists those rows, each as its number, its start time and its duration.
//!
//! A *slice* is an immutable batch of edges and facts, and an *ordinal* is an object's number
//! within it. An object's *causes* and *effects* are its incoming and outgoing edges.

use std::ops::Range;

use super::slice_id::SliceId;
use super::varint::{put, take};
use crate::{Detail, Direction, Fact, ObjectId, Span, Time};

pub const OBJECTS_PER_PAGE: u32 = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageId {
    pub slice: SliceId,
    pub number: u32,
}

impl PageId {
    /// Returns the page of the object with this ordinal.
    pub fn containing(slice: SliceId, ordinal: u32) -> Self {
        Self { slice, number: ordinal / OBJECTS_PER_PAGE }
    }
}

#[derive(Clone, Copy)]
pub enum Field {
    Facts = 0,
    Causes = 1,
    Effects = 2,
}

impl From<Direction> for Field {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::Back => Self::Causes,
            Direction::Forward => Self::Effects,
        }
    }
}

/// Refers to a row that holds part of a field. The times in that row count from the start of `span`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spill {
    pub number: u32,
    pub span: Span,
}

pub enum FieldData<'a> {
    Inline(&'a [u8]),
    Spilled(Vec<Spill>),
}

/// Objects must be added in the order of their first times, each followed by all its fields in order.
#[derive(Default)]
pub(super) struct PageBuilder {
    ids: Vec<ObjectId>,
    headers: Vec<u8>,
    bodies: Vec<u8>,
    previous_time: Time,
}

impl PageBuilder {
    pub fn begin_object(&mut self, id: ObjectId, first_seen: Time) {
        self.ids.push(id);
        put(&mut self.headers, first_seen.0 - self.previous_time.0);
        self.previous_time = first_seen;
    }

    pub fn add_field(&mut self, data: FieldData<'_>) {
        let start = self.bodies.len();
        match &data {
            FieldData::Inline(bytes) => self.bodies.extend(*bytes),
            FieldData::Spilled(spills) => {
                for Spill { number, span } in spills {
                    put(&mut self.bodies, u64::from(*number));
                    put(&mut self.bodies, span.start.0);
                    put(&mut self.bodies, span.end.0 - span.start.0);
                }
            }
        }
        let len = (self.bodies.len() - start) as u64;
        put(&mut self.headers, len << 1 | u64::from(matches!(data, FieldData::Spilled(_))));
    }

    pub fn finish(self) -> Vec<u8> {
        let ids: Vec<_> = self.ids.iter().map(|id| id.0.to_le_bytes()).collect();
        [&[ids.len() as u8], ids.as_flattened(), &self.headers, &self.bodies].concat()
    }
}

struct FieldHeader {
    /// The position of the field within the page's bodies.
    range: Range<usize>,
    is_spilled: bool,
}

struct ObjectHeader {
    id: ObjectId,
    first_seen: Time,
    fields: [FieldHeader; 3],
}

/// A page whose headers have been parsed. Its methods return `None` for an object that it does not have.
pub struct Page {
    bytes: Vec<u8>,
    bodies_offset: usize,
    headers: Vec<ObjectHeader>,
}

impl Page {
    /// Returns `None` if the page is malformed.
    pub fn parse(bytes: Vec<u8>) -> Option<Self> {
        let (&count, mut unread) = bytes.split_first()?;
        let (ids, _) = unread.split_off(..usize::from(count) * 8)?.as_chunks();
        let mut headers = Vec::with_capacity(ids.len());
        let mut first_seen = 0_u64;
        let mut bodies_len = 0_usize;
        for &id in ids {
            first_seen = first_seen.checked_add(take(&mut unread)?)?;
            let mut take_field = || {
                let start = bodies_len;
                let tagged_len = take(&mut unread)?;
                bodies_len = bodies_len.checked_add((tagged_len >> 1).try_into().ok()?)?;
                Some(FieldHeader { range: start..bodies_len, is_spilled: tagged_len & 1 == 1 })
            };
            headers.push(ObjectHeader {
                id: ObjectId(u64::from_le_bytes(id)),
                first_seen: Time(first_seen),
                fields: [take_field()?, take_field()?, take_field()?],
            });
        }
        let bodies_offset = bytes.len() - unread.len();
        (bodies_len == unread.len()).then_some(Self { bytes, bodies_offset, headers })
    }

    pub fn bytes_in_memory(&self) -> usize {
        self.bytes.len() + size_of_val(&self.headers[..])
    }

    fn header(&self, ordinal: u32) -> Option<&ObjectHeader> {
        self.headers.get((ordinal % OBJECTS_PER_PAGE) as usize)
    }

    pub fn id(&self, ordinal: u32) -> Option<ObjectId> {
        self.header(ordinal).map(|header| header.id)
    }

    /// Returns when the object first appears in the slice.
    pub fn first_seen(&self, ordinal: u32) -> Option<Time> {
        self.header(ordinal).map(|header| header.first_seen)
    }

    /// Returns the base from which the times of an inline field count, and the field.
    pub fn field(&self, ordinal: u32, field: Field) -> Option<(Time, FieldData<'_>)> {
        let header = self.header(ordinal)?;
        let FieldHeader { range, is_spilled } = &header.fields[field as usize];
        let mut bytes = &self.bytes[self.bodies_offset..][range.clone()];
        if !is_spilled {
            return Some((header.first_seen, FieldData::Inline(bytes)));
        }
        let mut spills = Vec::new();
        while !bytes.is_empty() {
            let number = take(&mut bytes)?.try_into().ok()?;
            let start = take(&mut bytes)?;
            let end = start.checked_add(take(&mut bytes)?)?;
            spills.push(Spill { number, span: Span::new(Time(start), Time(end)) });
        }
        Some((header.first_seen, FieldData::Spilled(spills)))
    }
}

/// Appends each fact as a time delta and its detail in postcard. `facts` are sorted, and none is before `base`.
pub(super) fn encode_facts(facts: &[&Fact], mut base: Time, bytes: &mut Vec<u8>) {
    for fact in facts {
        put(bytes, fact.time.0 - base.0);
        base = fact.time;
        postcard::to_io(&fact.detail, &mut *bytes).expect("facts are plain data");
    }
}

/// Visits the facts that `encode_facts` wrote. Returns `None` if they are malformed.
pub fn decode_facts(mut bytes: &[u8], base: Time, visit: &mut impl FnMut(Fact)) -> Option<()> {
    let mut time = base;
    while !bytes.is_empty() {
        time.0 = time.0.checked_add(take(&mut bytes)?)?;
        let (detail, unread) = postcard::take_from_bytes::<Detail>(bytes).ok()?;
        bytes = unread;
        visit(Fact { time, detail });
    }
    Some(())
}
