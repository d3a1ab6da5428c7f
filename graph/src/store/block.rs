//! A block: some of one object's edges in one direction and one slice, in time order.
//!
//! It has two columns, after the length of the first. That has for each edge its op and the form of
//! its end, its marks if it has any, and its peer. It repeats from one process to the next, and so
//! compresses well apart from the second, which has the times as steps.
//!
//! An edge's first byte has the low five bits of its op's number. If the number is 32 or more, a mark
//! says that a further byte has the high bits.

use super::varint::{apply_zigzag_delta, put, take, zigzag_delta};
use crate::{Direction, Edge, Layer, ObjectId, Op, Span, Time};

pub(super) const MAX_EDGES: usize = 256;

const OP_BITS: u32 = 5;
const OP_MASK: u8 = (1 << OP_BITS) - 1;
const END_FORM_MASK: u8 = 3 << 5;
const END_AT_START: u8 = 0;
const END_AS_LENGTH: u8 = 1 << 5;
/// As a step from the last end. All of a process's mappings end together.
const END_AS_DELTA: u8 = 2 << 5;
const END_OPEN: u8 = 3 << 5;
const HAS_FLAGS: u8 = 1 << 7;

const LAYER_MASK: u8 = 3;
const UNVERIFIED: u8 = 1 << 2;
const BUSY: u8 = 1 << 3;
const CLOSES: u8 = 1 << 4;
const INFERRED: u8 = 1 << 5;
const WIDE_OP: u8 = 1 << 6;

/// An edge as one of its ends has it. An edge that closes another sorts just before that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct HalfEdge {
    start: Time,
    /// The other end's ordinal in the slice.
    pub peer: u32,
    op: Op,
    layer: Layer,
    end: Time,
    flags: u8,
}

impl HalfEdge {
    pub fn new(edge: &Edge, peer: u32) -> Self {
        let marks = (u8::from(edge.is_unverified) * UNVERIFIED)
            | (u8::from(edge.is_inferred) * INFERRED)
            | (u8::from(edge.is_busy) * BUSY)
            | (u8::from(edge.closes) * CLOSES);
        let Edge { span: Span { start, end }, op, layer, .. } = *edge;
        Self { start, peer, op, layer, end, flags: marks }
    }

    pub fn to_edge(&self, near: ObjectId, far: ObjectId, direction: Direction) -> Edge {
        let (cause, effect) = direction.orient(near, far);
        Edge {
            span: Span::new(self.start, self.end),
            cause,
            effect,
            op: self.op,
            is_unverified: self.flags & UNVERIFIED != 0,
            is_inferred: self.flags & INFERRED != 0,
            is_busy: self.flags & BUSY != 0,
            layer: self.layer,
            closes: self.closes(),
            is_imported: false,
        }
    }

    pub fn closes(&self) -> bool {
        self.flags & CLOSES != 0
    }

    /// An edge that closes another must be found whenever that one is.
    pub fn lookup_span(&self) -> Span {
        Span::new(self.start, if self.closes() { Time::MAX } else { self.end })
    }
}

/// Sorts, drops doubles, and makes one of an edge and the one that it closes.
pub(super) fn normalize(halves: &mut Vec<HalfEdge>) {
    halves.sort_unstable();
    halves.dedup();
    halves.dedup_by(|open, closer| {
        let flow = |half: &HalfEdge| (half.start, half.peer, half.op, half.layer);
        let is_closed = open.end == Time::MAX && closer.closes() && flow(open) == flow(closer);
        closer.flags &= if is_closed { !CLOSES } else { u8::MAX };
        is_closed
    });
}

/// What an edge has in the first column before its peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct EdgeHeader {
    op: u8,
    end_form: u8,
    flags: u8,
}

impl EdgeHeader {
    fn put(self, bytes: &mut Vec<u8>) {
        let high_bits = self.op >> OP_BITS;
        let first = self.op & OP_MASK | self.end_form;
        match (self.flags, high_bits) {
            (0, 0) => bytes.push(first),
            (marks, 0) => bytes.extend([first | HAS_FLAGS, marks]),
            (marks, _) => bytes.extend([first | HAS_FLAGS, marks | WIDE_OP, high_bits]),
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let first = *bytes.split_off_first()?;
        let marks = if first & HAS_FLAGS == 0 { 0 } else { *bytes.split_off_first()? };
        let high_bits = if marks & WIDE_OP == 0 { 0 } else { *bytes.split_off_first()? };
        let op = high_bits.checked_mul(1 << OP_BITS)? | first & OP_MASK;
        Some(Self { op, end_form: first & END_FORM_MASK, flags: marks & !WIDE_OP })
    }
}

/// `halves` are sorted, and none starts before `base`.
pub(super) fn encode(halves: &[HalfEdge], ordinal: u32, base: Time, bytes: &mut Vec<u8>) {
    let (mut heads, mut times) = (Vec::with_capacity(4 * halves.len()), Vec::new());
    let (mut start, mut last_end, mut neighbour) = (base.0, base.0, u64::from(ordinal));
    times.reserve(6 * halves.len());
    for half in halves {
        put(&mut times, half.start.0 - start);
        start = half.start.0;
        let (length, from_last) = (half.end.0 - start, zigzag_delta(last_end, half.end.0));
        let form = match length {
            0 => END_AT_START,
            _ if half.end == Time::MAX => END_OPEN,
            _ if from_last < length => END_AS_DELTA,
            _ => END_AS_LENGTH,
        };
        if matches!(form, END_AS_LENGTH | END_AS_DELTA) {
            put(&mut times, length.min(from_last));
            last_end = half.end.0;
        }
        EdgeHeader { op: half.op as u8, end_form: form, flags: half.flags | half.layer as u8 }
            .put(&mut heads);
        // Hubs come early in a slice, and other peers are close to one another.
        let peer = u64::from(half.peer);
        if peer < zigzag_delta(neighbour, peer) {
            put(&mut heads, peer << 1 | 1);
        } else {
            put(&mut heads, zigzag_delta(neighbour, peer) << 1);
            neighbour = peer;
        }
    }
    put(bytes, heads.len() as u64);
    bytes.extend(heads);
    bytes.extend(times);
}

/// `None` if the block is malformed.
pub(super) fn decode(
    mut bytes: &[u8],
    ordinal: u32,
    base: Time,
    mut visit: impl FnMut(HalfEdge),
) -> Option<()> {
    let heads_len = take(&mut bytes)?.try_into().ok()?;
    let (mut heads, mut times) = bytes.split_at_checked(heads_len)?;
    let (mut start, mut last_end, mut neighbour) = (base.0, base.0, u64::from(ordinal));
    while !heads.is_empty() {
        let EdgeHeader { op, end_form: form, flags: marks } = EdgeHeader::take(&mut heads)?;
        let peer = match take(&mut heads)? {
            number if number & 1 == 1 => number >> 1,
            number => {
                neighbour = apply_zigzag_delta(neighbour, number >> 1);
                neighbour
            }
        };
        start = start.checked_add(take(&mut times)?)?;
        let end = match form {
            END_AT_START => start,
            END_OPEN => u64::MAX,
            form => {
                let number = take(&mut times)?;
                last_end = match form {
                    END_AS_LENGTH => start.checked_add(number)?,
                    _ => apply_zigzag_delta(last_end, number),
                };
                last_end
            }
        };
        let layers = [Layer::Both, Layer::Processes, Layer::Units];
        visit(HalfEdge {
            start: Time(start),
            peer: peer.try_into().ok()?,
            op: *Op::VARIANTS.get(usize::from(op))?,
            layer: *layers.get(usize::from(marks & LAYER_MASK))?,
            end: Time(end),
            flags: marks & !LAYER_MASK,
        });
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_for_256_ops_and_the_first_32_take_no_more_bytes() {
        for op in 0..=u8::MAX {
            for marks in [0, CLOSES | INFERRED | Layer::Units as u8] {
                let head = EdgeHeader { op, end_form: END_OPEN, flags: marks };
                let mut bytes = Vec::new();
                head.put(&mut bytes);
                assert_eq!(EdgeHeader::take(&mut &bytes[..]), Some(head));
                match (op, marks) {
                    (..32, 0) => assert_eq!(bytes, [op | END_OPEN]),
                    (..32, _) => assert_eq!(bytes, [op | END_OPEN | HAS_FLAGS, marks]),
                    _ => assert_eq!(bytes.len(), 3),
                }
            }
        }
    }

    #[test]
    fn every_op_and_the_extreme_times_come_back() {
        let half = |(index, op): (usize, Op)| {
            let start = index as u64 * (1 << 59);
            let end = [start, start + 1, u64::MAX - 1, u64::MAX - 2, u64::MAX][index % 5];
            let edge = Edge {
                is_unverified: index % 2 == 0,
                is_inferred: index % 5 == 0,
                is_busy: index % 4 == 0,
                closes: index % 7 == 0,
                layer: [Layer::Both, Layer::Processes, Layer::Units][index % 3],
                ..Edge::new(ObjectId(0), ObjectId(0), op, Span::new(Time(start), Time(end)))
            };
            HalfEdge::new(&edge, [0, 900, 1001, u32::MAX][index % 4])
        };
        let halves = Vec::from_iter(Op::VARIANTS.into_iter().enumerate().map(half));
        let (mut bytes, mut read) = (Vec::new(), Vec::new());
        encode(&halves, 1000, Time(0), &mut bytes);
        assert_eq!(decode(&bytes, 1000, Time(0), |half| read.push(half)), Some(()));
        assert_eq!(read, halves);
        assert_eq!(decode(&bytes[..bytes.len() - 1], 1000, Time(0), |_| {}), None);
    }
}
