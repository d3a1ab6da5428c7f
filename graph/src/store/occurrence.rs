//! Where an object is in one slice.

use super::varint::{put, take};
use super::{Slice, SliceId};
use crate::{Direction, Span, Time};

pub(super) const HAS_FACTS: u8 = 1;
pub(super) const HAS_CAUSES: u8 = 1 << 1;
pub(super) const HAS_EFFECTS: u8 = 1 << 2;
/// Some edge starts before the slice's span, or concerns a time after it.
pub(super) const STARTS_EARLIER: u8 = 1 << 3;
pub(super) const ENDS_LATER: u8 = 1 << 4;
const FLAG_BITS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Occurrence {
    pub slice: SliceId,
    pub ordinal: u32,
    pub(super) flags: u8,
}

impl Occurrence {
    pub(super) fn encode(ordinal: u32, flags: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        put(&mut bytes, u64::from(ordinal) << FLAG_BITS | u64::from(flags));
        bytes
    }

    pub(super) fn decode(slice: SliceId, mut bytes: &[u8]) -> Option<Self> {
        let number = take(&mut bytes)?;
        let flags = number as u8 & ((1 << FLAG_BITS) - 1);
        Some(Self { slice, ordinal: (number >> FLAG_BITS).try_into().ok()?, flags })
    }

    pub(super) fn has_facts(self) -> bool {
        self.flags & HAS_FACTS != 0
    }

    /// Covers all its edges that lead on in `direction`. `None` if there are none.
    pub(super) fn edge_span(self, slice: &Slice, direction: Direction) -> Option<Span> {
        let start = if self.flags & STARTS_EARLIER == 0 { slice.span.start } else { Time::MIN };
        let end = if self.flags & ENDS_LATER == 0 { slice.span.end } else { Time::MAX };
        (self.flags & direction.orient(HAS_EFFECTS, HAS_CAUSES).0 != 0)
            .then_some(Span::new(start, end))
    }
}
