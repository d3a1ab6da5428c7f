//! A *block* encodes some of one object's edges in one direction and one slice, in time order.
//!
//! A block is the length of its first column, followed by two columns. The first has each edge's header
//! (its op, the form of its end time, and its flags if it has any) and its peer. That column repeats
//! from one process to the next, and so compresses well. The second has the times, as deltas.
//!
//! A header's first byte has the low five bits of the op's number. If the number is 32 or more, a flag
//! says that a further byte has the high bits. Another flag says that the id of a thread follows the header.
//!
//! An edge's *peer* is its other end, given by its *ordinal*: its number within the *slice*, or
//! immutable batch. A flow that has not ended is stored with the end `Time::MAX`, and a later edge
//! *closes* it.

use strum::VariantArray;

use super::varint::{apply_zigzag_delta, put, take, zigzag_delta};
use crate::{Direction, Edge, Layer, ObjectId, Op, Span, Time};

/// The most edges that one block has.
pub(super) const MAX_EDGES: usize = 256;

// The bits of a header's first byte.
const OP_BITS: u32 = 5;
const OP_MASK: u8 = (1 << OP_BITS) - 1;
const END_FORM_MASK: u8 = 3 << 5;
const END_AT_START: u8 = 0;
const END_AS_LENGTH: u8 = 1 << 5;
/// The end is a delta from the previous end, which is short because all of a process's mappings end together.
const END_AS_DELTA: u8 = 2 << 5;
const END_OPEN: u8 = 3 << 5;
const HAS_FLAGS: u8 = 1 << 7;

// The bits of a header's byte of flags.
const LAYER_MASK: u8 = 3;
const UNVERIFIED: u8 = 1 << 2;
const BUSY: u8 = 1 << 3;
const CLOSES: u8 = 1 << 4;
const INFERRED: u8 = 1 << 5;
const WIDE_OP: u8 = 1 << 6;
const HAS_THREAD: u8 = 1 << 7;

/// An edge as it is stored with one of its two ends. An edge that closes another sorts just before that one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HalfEdge {
    start: Time,
    /// The other end's ordinal in the slice.
    pub peer: u32,
    op: Op,
    layer: Layer,
    end: Time,
    flags: u8,
    thread: u32,
}

impl HalfEdge {
    pub fn new(edge: &Edge, peer: u32) -> Self {
        let flags = (u8::from(edge.is_unverified) * UNVERIFIED)
            | (u8::from(edge.is_inferred) * INFERRED)
            | (u8::from(edge.is_busy) * BUSY)
            | (u8::from(edge.closes) * CLOSES);
        let Edge { span: Span { start, end }, op, layer, thread, .. } = *edge;
        Self { start, peer, op, layer, end, flags, thread }
    }

    /// Returns the whole edge. `near` is the object that stores this half, and `far` is its peer.
    pub fn to_edge(self, near: ObjectId, far: ObjectId, direction: Direction) -> Edge {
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
            thread: self.thread,
        }
    }

    /// Whether the edge gives the end of one that was stored without an end.
    pub fn closes(&self) -> bool {
        self.flags & CLOSES != 0
    }

    /// Returns the times for which a query must find the edge. An edge that closes another must be found
    /// whenever that one is, so its span has no end.
    pub fn lookup_span(&self) -> Span {
        Span::new(self.start, if self.closes() { Time::MAX } else { self.end })
    }
}

/// Sorts the edges, drops duplicates, and merges each closing edge with the one that it closes.
pub(super) fn normalize(edges: &mut Vec<HalfEdge>) {
    edges.sort_unstable();
    edges.dedup();
    edges.dedup_by(|open, closer| {
        let flow = |edge: &HalfEdge| (edge.start, edge.peer, edge.op, edge.layer);
        let is_closed = open.end == Time::MAX && closer.closes() && flow(open) == flow(closer);
        if is_closed {
            closer.flags &= !CLOSES;
        }
        is_closed
    });
}

/// The bytes that an edge has in the first column before its peer.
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
            (flags, 0) => bytes.extend([first | HAS_FLAGS, flags]),
            (flags, _) => bytes.extend([first | HAS_FLAGS, flags | WIDE_OP, high_bits]),
        }
    }

    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let first = *bytes.split_off_first()?;
        let flags = if first & HAS_FLAGS == 0 { 0 } else { *bytes.split_off_first()? };
        let high_bits = if flags & WIDE_OP == 0 { 0 } else { *bytes.split_off_first()? };
        let op = high_bits.checked_mul(1 << OP_BITS)? | first & OP_MASK;
        Some(Self { op, end_form: first & END_FORM_MASK, flags: flags & !WIDE_OP })
    }
}

/// Appends a block of the object with this ordinal. `edges` are sorted, and none starts before `base`.
pub(super) fn encode(edges: &[HalfEdge], ordinal: u32, base: Time, bytes: &mut Vec<u8>) {
    let mut headers = Vec::with_capacity(4 * edges.len());
    let mut times = Vec::with_capacity(6 * edges.len());
    let mut start = base.0;
    let mut last_end = base.0;
    let mut last_peer = u64::from(ordinal);
    for edge in edges {
        put(&mut times, edge.start.0 - start);
        start = edge.start.0;
        let length = edge.end.0 - start;
        let end_delta = zigzag_delta(last_end, edge.end.0);
        let end_form = match length {
            0 => END_AT_START,
            _ if edge.end == Time::MAX => END_OPEN,
            _ if end_delta < length => END_AS_DELTA,
            _ => END_AS_LENGTH,
        };
        if matches!(end_form, END_AS_LENGTH | END_AS_DELTA) {
            put(&mut times, length.min(end_delta));
            last_end = edge.end.0;
        }
        let has_thread = edge.thread != 0;
        let flags = edge.flags | edge.layer as u8 | (u8::from(has_thread) * HAS_THREAD);
        EdgeHeader { op: edge.op as u8, end_form, flags }.put(&mut headers);
        if has_thread {
            put(&mut headers, edge.thread.into());
        }
        // Hubs come early in a slice, and other peers are close to one another. So a peer is stored as its
        // ordinal or as a delta, whichever is smaller, and the lowest bit says which.
        let peer = u64::from(edge.peer);
        if peer < zigzag_delta(last_peer, peer) {
            put(&mut headers, peer << 1 | 1);
        } else {
            put(&mut headers, zigzag_delta(last_peer, peer) << 1);
            last_peer = peer;
        }
    }
    put(bytes, headers.len() as u64);
    bytes.extend(headers);
    bytes.extend(times);
}

/// Visits the edges that `encode` wrote. Returns `None` if the block is malformed.
pub fn decode(
    mut bytes: &[u8],
    ordinal: u32,
    base: Time,
    mut visit: impl FnMut(HalfEdge),
) -> Option<()> {
    let headers_len = take(&mut bytes)?.try_into().ok()?;
    let (mut headers, mut times) = bytes.split_at_checked(headers_len)?;
    let mut start = base.0;
    let mut last_end = base.0;
    let mut last_peer = u64::from(ordinal);
    while !headers.is_empty() {
        let EdgeHeader { op, end_form, flags } = EdgeHeader::take(&mut headers)?;
        let thread = if flags & HAS_THREAD == 0 { 0 } else { take(&mut headers)? };
        let peer = match take(&mut headers)? {
            number if number & 1 == 1 => number >> 1,
            number => {
                last_peer = apply_zigzag_delta(last_peer, number >> 1);
                last_peer
            }
        };
        start = start.checked_add(take(&mut times)?)?;
        let end = match end_form {
            END_AT_START => start,
            END_OPEN => u64::MAX,
            end_form => {
                let number = take(&mut times)?;
                last_end = match end_form {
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
            layer: *layers.get(usize::from(flags & LAYER_MASK))?,
            end: Time(end),
            flags: flags & !(LAYER_MASK | HAS_THREAD),
            thread: thread.try_into().ok()?,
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
            for flags in [0, CLOSES | INFERRED | Layer::Units as u8] {
                let header = EdgeHeader { op, end_form: END_OPEN, flags };
                let mut bytes = Vec::new();
                header.put(&mut bytes);
                assert_eq!(EdgeHeader::take(&mut &bytes[..]), Some(header));
                match (op, flags) {
                    (..32, 0) => assert_eq!(bytes, [op | END_OPEN]),
                    (..32, _) => assert_eq!(bytes, [op | END_OPEN | HAS_FLAGS, flags]),
                    _ => assert_eq!(bytes.len(), 3),
                }
            }
        }
    }

    #[test]
    fn every_op_and_the_extreme_times_come_back() {
        let half_edge = |(index, op): (usize, Op)| {
            let start = index as u64 * (1 << 59);
            let end = [start, start + 1, u64::MAX - 1, u64::MAX - 2, u64::MAX][index % 5];
            let edge = Edge {
                is_unverified: index % 2 == 0,
                is_inferred: index % 5 == 0,
                is_busy: index % 4 == 0,
                thread: [0, 1, u32::MAX][index % 3],
                closes: index % 7 == 0,
                layer: [Layer::Both, Layer::Processes, Layer::Units][index % 3],
                ..Edge::new(ObjectId(0), ObjectId(0), op, Span::new(Time(start), Time(end)))
            };
            HalfEdge::new(&edge, [0, 900, 1001, u32::MAX][index % 4])
        };
        let edges: Vec<_> = Op::VARIANTS.iter().copied().enumerate().map(half_edge).collect();
        let mut bytes = Vec::new();
        let mut read = Vec::new();
        encode(&edges, 1000, Time(0), &mut bytes);
        assert_eq!(decode(&bytes, 1000, Time(0), |edge| read.push(edge)), Some(()));
        assert_eq!(read, edges);
        assert_eq!(decode(&bytes[..bytes.len() - 1], 1000, Time(0), |_| {}), None);
    }
}
