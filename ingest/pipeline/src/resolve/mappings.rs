//! One process's mapped files. A file's flow lasts until the last page of it is unmapped.

use std::collections::{BTreeMap, VecDeque};

use backtrail_event::Range;
use backtrail_graph::{Batch, Edge, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

const PAGE_BYTES: u64 = 4096;
const SEGMENT_ADDRESSES: u64 = 1 << 60;
const MAX_RECENTLY_ENDED: usize = 256;

/// Those that carry units sort last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct MappedFile {
    /// It is writable, and not anonymous memory, through which units are not followed.
    pub carries_units: bool,
    pub can_write: bool,
    pub file: ObjectId,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Region {
    end: u64,
    mapped: MappedFile,
    /// When its call returned. An unmapping that began earlier did not mean this piece.
    since: Time,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Flow {
    start: Time,
    regions: usize,
    /// The store has it, without an end.
    is_flushed: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Mappings {
    process: ObjectId,
    /// By start address. They do not overlap.
    regions: BTreeMap<u64, Region>,
    flows: BTreeMap<MappedFile, Flow>,
    recently_ended: VecDeque<(MappedFile, Time)>,
    /// Some flow may be one that the store lacks.
    has_unflushed: bool,
}

fn end_of(range: Range) -> u64 {
    range.start.saturating_add(range.len.div_ceil(PAGE_BYTES).saturating_mul(PAGE_BYTES))
}

impl Mappings {
    pub fn new(process: ObjectId) -> Self {
        Self {
            process,
            regions: BTreeMap::new(),
            flows: BTreeMap::new(),
            recently_ended: VecDeque::new(),
            has_unflushed: true,
        }
    }

    /// What another thread unmapped during the call may have been copied first.
    pub fn fork(&self, child: ObjectId, call: Span) -> Self {
        let mut copy =
            Self { regions: self.regions.clone(), flows: self.flows.clone(), ..Self::new(child) };
        copy.flows.values_mut().for_each(|flow| (flow.start, flow.is_flushed) = (call.end, false));
        for &(mapped, _) in self.recently_ended.iter().filter(|(_, ended)| *ended > call.start) {
            copy.pin(mapped, call.end);
        }
        copy
    }

    /// Starts a flow whose addresses are not known, and which so lasts as long as the process.
    pub fn pin(&mut self, mapped: MappedFile, start: Time) {
        self.has_unflushed = true;
        self.flows
            .entry(mapped)
            .or_insert(Flow { start, regions: 0, is_flushed: false })
            .regions += 1;
    }

    pub fn memory_bytes(&self) -> usize {
        self.regions.len() * size_of::<(u64, Region)>()
            + self.flows.len() * size_of::<(MappedFile, Flow)>()
    }

    pub fn carries_units(&self) -> bool {
        self.flows.last_key_value().is_some_and(|(mapped, _)| mapped.carries_units)
    }

    pub fn map(&mut self, mapped: MappedFile, range: Range, call: Span, out: &mut Batch) {
        // Counted first, so that replacing a piece of the same file does not end its flow.
        self.pin(mapped, call.start);
        if range.len == 0 {
            return;
        }
        self.remove(range, Time::MAX, call.end, out);
        let piece = Region { end: end_of(range), mapped, since: call.end };
        self.regions.insert(range.start, piece);
    }

    pub fn unmap(&mut self, range: Range, call: Span, out: &mut Batch) {
        self.remove(range, call.start, call.end, out);
    }

    pub fn remap(&mut self, old: Range, new: Range, call: Span, out: &mut Batch) {
        let source =
            self.regions.range(..=old.start).next_back().filter(|(_, piece)| piece.end > old.start);
        let mapped = source.map(|(_, piece)| piece.mapped);
        // A move can take several files' pieces along, or a segment, whose size is not known. Their new
        // addresses are not worked out, so they are left where no unmapping will end them.
        let segments = self.regions.range(SEGMENT_ADDRESSES..).filter(|_| mapped.is_none());
        let others = self
            .regions
            .range(old.start..end_of(old))
            .chain(segments)
            .map(|(_, piece)| piece.mapped);
        for other in others.filter(|&other| Some(other) != mapped) {
            self.flows.entry(other).and_modify(|flow| flow.regions += 1);
        }
        mapped.into_iter().for_each(|mapped| self.map(mapped, new, call, out));
        self.unmap(old, call, out);
    }

    pub fn close(self, time: Time, out: &mut Batch) {
        for (mapped, flow) in self.flows {
            add_edges(self.process, mapped, flow, time, out);
        }
    }

    /// Stores the flows that are going on as ones without an end.
    pub fn flush(&mut self, out: &mut Batch) {
        if !std::mem::take(&mut self.has_unflushed) {
            return;
        }
        for (&mapped, flow) in self.flows.iter_mut().filter(|(_, flow)| !flow.is_flushed) {
            add_edges(self.process, mapped, *flow, Time::MAX, out);
            flow.is_flushed = true;
        }
    }

    fn remove(&mut self, range: Range, mapped_by: Time, time: Time, out: &mut Batch) {
        let end = end_of(range);
        let overlapping = self.regions.range(..end).rev().take_while(|(_, p)| p.end > range.start);
        let doomed = overlapping.filter(|(_, piece)| range.len > 0 && piece.since <= mapped_by);
        for (start, piece) in doomed.map(|(&start, &piece)| (start, piece)).collect::<Vec<_>>() {
            self.regions.remove(&start);
            let Some(flow) = self.flows.get_mut(&piece.mapped) else { continue };
            for (start, end) in [(start, range.start), (end, piece.end)] {
                if start < end {
                    self.regions.insert(start, Region { end, ..piece });
                    flow.regions += 1;
                }
            }
            flow.regions -= 1;
            if flow.regions == 0 {
                add_edges(self.process, piece.mapped, *flow, time, out);
                self.flows.remove(&piece.mapped);
                self.recently_ended.push_front((piece.mapped, time));
                self.recently_ended.truncate(MAX_RECENTLY_ENDED);
            }
        }
    }
}

fn add_edges(process: ObjectId, mapped: MappedFile, flow: Flow, end: Time, out: &mut Batch) {
    let span = Span::new(flow.start, end);
    let edge =
        |cause, effect| Edge { closes: flow.is_flushed, ..Edge::new(cause, effect, Op::Map, span) };
    out.add_edge(edge(mapped.file, process));
    if mapped.can_write {
        out.add_edge(edge(process, mapped.file));
    }
}
