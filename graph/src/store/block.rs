//! A block: some of one object's edges in one direction, in time order.
//!
//! It starts with the latest end among them, so that a query can skip it. Each edge is a word of
//! flags (five bits of op, two of layer, unverified, busy, closes), its start as a step from the one before,
//! its length, and the other object: the position of an earlier edge's, or 0 and eight new bytes.
//! Numbers are LEB128.

use std::collections::{HashMap, HashSet};

use crate::{Direction, Edge, Layer, ObjectId, Op, Span, Time};

pub(crate) const MAX_EDGES: usize = 512;
const LAYER_SHIFT: u32 = 5;
const UNVERIFIED: u64 = 1 << 7;
const BUSY: u64 = 1 << 8;
const CLOSES: u64 = 1 << 9;

/// An edge that closes another must be found whenever that one is.
fn concern(edge: &Edge) -> Span {
    if edge.closes { Span::new(edge.span.start, Time::MAX) } else { edge.span }
}

/// Takes out the edges that others close, and then those others unless they overlap `wanted`.
pub(crate) fn close(edges: &mut Vec<Edge>, wanted: Span) {
    let ends = |edge: &Edge| (edge.span.start, edge.cause, edge.effect, edge.op, edge.layer);
    let closed: HashSet<_> = edges.iter().filter(|edge| edge.closes).map(ends).collect();
    edges.retain_mut(|edge| match std::mem::take(&mut edge.closes) {
        true => edge.span.overlap(wanted).is_some(),
        false => edge.span.end != Time::MAX || !closed.contains(&ends(edge)),
    });
}

/// `edges` are sorted, and share their near end. The first one's start goes in the row's key.
pub(crate) fn encode(edges: &[Edge], direction: Direction) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(4 + 14 * edges.len());
    let mut previous = edges[0].span.start.0;
    let last_end = edges.iter().map(|edge| concern(edge).end.0).max().unwrap_or(previous);
    put(&mut bytes, last_end - previous);
    let mut peers = HashMap::new();
    for edge in edges {
        let marks = (u64::from(edge.is_unverified) * UNVERIFIED)
            | (u64::from(edge.is_busy) * BUSY)
            | (u64::from(edge.closes) * CLOSES);
        put(&mut bytes, edge.op as u64 | (edge.layer as u64) << LAYER_SHIFT | marks);
        put(&mut bytes, edge.span.start.0 - previous);
        put(&mut bytes, edge.span.end.0 - edge.span.start.0);
        previous = edge.span.start.0;
        let peer = edge.ends(direction).1;
        let position = peers.get(&peer).copied();
        put(&mut bytes, position.unwrap_or(0));
        if position.is_none() {
            peers.insert(peer, peers.len() as u64 + 1);
            bytes.extend(peer.0.to_le_bytes());
        }
    }
    bytes
}

/// Appends the edges that overlap `wanted`. `None` if the block is malformed.
pub(crate) fn decode(
    mut bytes: &[u8],
    near: ObjectId,
    direction: Direction,
    mut start: Time,
    wanted: Span,
    edges: &mut Vec<Edge>,
) -> Option<()> {
    if start.0.checked_add(take(&mut bytes)?)? < wanted.start.0 {
        return Some(());
    }
    let mut peers = Vec::new();
    while !bytes.is_empty() {
        let flags = take(&mut bytes)?;
        start.0 = start.0.checked_add(take(&mut bytes)?)?;
        let span = Span::new(start, Time(start.0.checked_add(take(&mut bytes)?)?));
        let far = match take(&mut bytes)? {
            0 => {
                peers.push(ObjectId(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)));
                *peers.last()?
            }
            position => *peers.get(position as usize - 1)?,
        };
        let (cause, effect) = direction.order(near, far);
        let op = *Op::ALL.get(flags as usize & 0x1f)?;
        let layer = *[Layer::Both, Layer::Processes, Layer::Units]
            .get((flags >> LAYER_SHIFT) as usize & 3)?;
        let (is_unverified, is_busy) = (flags & UNVERIFIED != 0, flags & BUSY != 0);
        let closes = flags & CLOSES != 0;
        let edge = Edge { span, cause, effect, op, is_unverified, is_busy, layer, closes };
        if concern(&edge).overlap(wanted).is_some() {
            edges.push(edge);
        }
    }
    Some(())
}

fn put(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_op_and_the_extreme_times_come_back() {
        let near = ObjectId(16);
        let edge = |(index, op): (usize, Op)| Edge {
            span: Span::new(Time(index as u64 * (1 << 59)), Time::MAX),
            cause: ObjectId(index as u64 % 3),
            effect: near,
            op,
            is_unverified: index % 2 == 0,
            is_busy: index % 5 == 0,
            closes: index % 7 == 0,
            layer: [Layer::Both, Layer::Processes, Layer::Units][index % 3],
        };
        let edges: Vec<_> = Op::ALL.into_iter().enumerate().map(edge).collect();
        let (bytes, mut read) = (encode(&edges, Direction::Back), Vec::new());
        let mut read_from =
            |bytes| decode(bytes, near, Direction::Back, Time(0), Span::ALWAYS, &mut read);
        assert_eq!(read_from(&bytes), Some(()));
        assert_eq!(read_from(&bytes[..12]), None);
        assert_eq!(read, edges);
    }
}
