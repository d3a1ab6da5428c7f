//! An *occurrence* says that an object is in one slice, under which ordinal, and what it has there.
//! It is the value of a row in `Table::Objects`: one varint, with the ordinal above five flag bits.
//!
//! A *slice* is an immutable batch of edges and facts, and an *ordinal* is an object's number
//! within it.

use super::slice_id::SliceId;
use super::varint;
use crate::{Direction, Span, Time};

pub(super) const HAS_FACTS: u8 = 1;
pub(super) const HAS_CAUSES: u8 = 1 << 1;
pub(super) const HAS_EFFECTS: u8 = 1 << 2;
/// Some edge of the object starts before the slice's span.
pub(super) const STARTS_EARLIER: u8 = 1 << 3;
/// The lookup span of some edge of the object ends after the slice's span.
pub(super) const ENDS_LATER: u8 = 1 << 4;
const FLAG_BITS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    pub slice: SliceId,
    pub ordinal: u32,
    flags: u8,
}

impl Occurrence {
    pub(super) fn encode(ordinal: u32, flags: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        varint::put(&mut bytes, u64::from(ordinal) << FLAG_BITS | u64::from(flags));
        bytes
    }

    /// Returns `None` if the bytes are malformed.
    pub fn decode(slice: SliceId, mut bytes: &[u8]) -> Option<Self> {
        let number = varint::take(&mut bytes)?;
        let flags = number as u8 & ((1 << FLAG_BITS) - 1);
        Some(Self { slice, ordinal: (number >> FLAG_BITS).try_into().ok()?, flags })
    }

    pub fn has_facts(self) -> bool {
        self.flags & HAS_FACTS != 0
    }

    /// Returns a span that covers all the edges here that lead on in `direction`, or `None` if there are none.
    pub fn edge_span(self, slice_span: Span, direction: Direction) -> Option<Span> {
        let side = match direction {
            Direction::Back => HAS_CAUSES,
            Direction::Forward => HAS_EFFECTS,
        };
        let start = if self.flags & STARTS_EARLIER == 0 { slice_span.start } else { Time::MIN };
        let end = if self.flags & ENDS_LATER == 0 { slice_span.end } else { Time::MAX };
        (self.flags & side != 0).then_some(Span::new(start, end))
    }
}
