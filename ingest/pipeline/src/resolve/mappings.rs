//! One process's mapped files. A file's flow lasts until the last page of it is unmapped.

use std::collections::{BTreeMap, VecDeque};

use backtrail_event::Range;
use backtrail_graph::{Batch, Edge, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

const PAGE: u64 = 4096;
const SEGMENT_ADDRESSES: u64 = 1 << 60;
const MAX_RECENTLY_ENDED: usize = 256;

/// Those that carry units sort last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Mapped {
    /// It is writable, and not anonymous memory, through which units are not followed.
    pub carries_units: bool,
    pub can_write: bool,
    pub file: ObjectId,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Piece {
    end: u64,
    mapped: Mapped,
    /// When its call returned. An unmapping that began earlier did not mean this piece.
    since: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Flow {
    start: Time,
    pieces: usize,
    /// The store has it, without an end.
    is_published: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Mappings {
    process: ObjectId,
    /// By start address. They do not overlap.
    pieces: BTreeMap<u64, Piece>,
    flows: BTreeMap<Mapped, Flow>,
    recently_ended: VecDeque<(Mapped, Time)>,
    /// Some flow may be one that the store lacks.
    has_news: bool,
}

fn end_of(range: Range) -> u64 {
    range.start.saturating_add(range.len.div_ceil(PAGE).saturating_mul(PAGE))
}

impl Mappings {
    pub fn new(process: ObjectId) -> Self {
        Self {
            process,
            pieces: BTreeMap::new(),
            flows: BTreeMap::new(),
            recently_ended: VecDeque::new(),
            has_news: true,
        }
    }

    /// What another thread unmapped during the call may have been copied first.
    pub fn fork(&self, child: ObjectId, call: Span) -> Self {
        let mut copy =
            Self { pieces: self.pieces.clone(), flows: self.flows.clone(), ..Self::new(child) };
        copy.flows
            .values_mut()
            .for_each(|flow| (flow.start, flow.is_published) = (call.end, false));
        for &(mapped, _) in self.recently_ended.iter().filter(|(_, ended)| *ended > call.start) {
            copy.pin(mapped, call.end);
        }
        copy
    }

    /// Starts a flow whose addresses are not known, and which so lasts as long as the process.
    pub fn pin(&mut self, mapped: Mapped, start: Time) {
        self.has_news = true;
        self.flows
            .entry(mapped)
            .or_insert(Flow { start, pieces: 0, is_published: false })
            .pieces += 1;
    }

    pub fn bytes(&self) -> usize {
        self.pieces.len() * size_of::<(u64, Piece)>()
            + self.flows.len() * size_of::<(Mapped, Flow)>()
    }

    pub fn carries_units(&self) -> bool {
        self.flows.last_key_value().is_some_and(|(mapped, _)| mapped.carries_units)
    }

    pub fn map(&mut self, mapped: Mapped, range: Range, call: Span, out: &mut Batch) {
        // Counted first, so that replacing a piece of the same file does not end its flow.
        self.pin(mapped, call.start);
        if range.len == 0 {
            return;
        }
        self.remove(range, Time::MAX, call.end, out);
        let piece = Piece { end: end_of(range), mapped, since: call.end };
        self.pieces.insert(range.start, piece);
    }

    pub fn unmap(&mut self, range: Range, call: Span, out: &mut Batch) {
        self.remove(range, call.start, call.end, out);
    }

    pub fn remap(&mut self, old: Range, new: Range, call: Span, out: &mut Batch) {
        let source =
            self.pieces.range(..=old.start).next_back().filter(|(_, piece)| piece.end > old.start);
        let mapped = source.map(|(_, piece)| piece.mapped);
        // A move can take several files' pieces along, or a segment, whose size is not known. Their new
        // addresses are not worked out, so they are left where no unmapping will end them.
        let segments = self.pieces.range(SEGMENT_ADDRESSES..).filter(|_| mapped.is_none());
        let others = self
            .pieces
            .range(old.start..end_of(old))
            .chain(segments)
            .map(|(_, piece)| piece.mapped);
        for other in others.filter(|&other| Some(other) != mapped) {
            self.flows.entry(other).and_modify(|flow| flow.pieces += 1);
        }
        mapped.into_iter().for_each(|mapped| self.map(mapped, new, call, out));
        self.unmap(old, call, out);
    }

    pub fn close(self, time: Time, out: &mut Batch) {
        for (mapped, flow) in self.flows {
            emit(self.process, mapped, flow, time, out);
        }
    }

    /// Stores the flows that are going on as ones without an end.
    pub fn publish(&mut self, out: &mut Batch) {
        if !std::mem::take(&mut self.has_news) {
            return;
        }
        for (&mapped, flow) in self.flows.iter_mut().filter(|(_, flow)| !flow.is_published) {
            emit(self.process, mapped, *flow, Time::MAX, out);
            flow.is_published = true;
        }
    }

    fn remove(&mut self, range: Range, mapped_by: Time, time: Time, out: &mut Batch) {
        let end = end_of(range);
        let overlapping = self.pieces.range(..end).rev().take_while(|(_, p)| p.end > range.start);
        let doomed = overlapping.filter(|(_, piece)| range.len > 0 && piece.since <= mapped_by);
        for (start, piece) in doomed.map(|(&start, &piece)| (start, piece)).collect::<Vec<_>>() {
            self.pieces.remove(&start);
            let Some(flow) = self.flows.get_mut(&piece.mapped) else { continue };
            for (start, end) in [(start, range.start), (end, piece.end)] {
                if start < end {
                    self.pieces.insert(start, Piece { end, ..piece });
                    flow.pieces += 1;
                }
            }
            flow.pieces -= 1;
            if flow.pieces == 0 {
                emit(self.process, piece.mapped, *flow, time, out);
                self.flows.remove(&piece.mapped);
                self.recently_ended.push_front((piece.mapped, time));
                self.recently_ended.truncate(MAX_RECENTLY_ENDED);
            }
        }
    }
}

fn emit(process: ObjectId, mapped: Mapped, flow: Flow, end: Time, out: &mut Batch) {
    let span = Span::new(flow.start, end);
    let edge = |cause, effect| Edge {
        closes: flow.is_published,
        ..Edge::new(cause, effect, Op::Map, span)
    };
    out.edge(edge(mapped.file, process));
    if mapped.can_write {
        out.edge(edge(process, mapped.file));
    }
}
