//! Tracks one process's memory-mapped files. A mapping is a flow from the file to the process, and
//! back if it is writable, which lasts until the last page of the file is unmapped.
//! Checkpoints store these types by position, so their fields must keep their order.
//!
//! A *unit* is one piece of a thread's work, such as a request. A *pin* is a reference to a flow
//! that has no address range, so that no unmapping ends it.

use std::collections::{BTreeMap, VecDeque};

use backtrail_event::Range;
use backtrail_graph::{Batch, Edge, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

const PAGE_BYTES: u64 = 4096;
/// The collector records System V shared memory segments at pseudo-addresses from this one up, which
/// is above all real addresses.
const SEGMENT_ADDRESSES: u64 = 1 << 60;
const MAX_RECENTLY_ENDED: usize = 256;

/// A file together with the way in which it is mapped. Those that carry units sort last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct MappedFile {
    /// Whether a unit's data can leave through the mapping. That requires a writable mapping that is
    /// not anonymous memory, through which units are not followed.
    pub carries_units: bool,
    pub can_write: bool,
    pub file: ObjectId,
}

/// A contiguous range of mapped addresses.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Region {
    /// The first address after the region.
    end: u64,
    mapped: MappedFile,
    /// The time at which the mapping call returned. An unmapping that began earlier cannot have
    /// meant this region.
    since: Time,
}

/// The flow between the process and one mapped file.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Flow {
    start: Time,
    /// The number of regions and pins that keep the flow going. It ends when this reaches 0.
    regions: usize,
    /// Whether the flow has been added to a batch as edges without an end.
    is_flushed: bool,
}

/// The address space of one process, as far as it maps files.
#[derive(Serialize, Deserialize)]
pub(super) struct Mappings {
    process: ObjectId,
    /// The regions by their start addresses. They do not overlap.
    regions: BTreeMap<u64, Region>,
    flows: BTreeMap<MappedFile, Flow>,
    /// The flows that ended last, with their end times, newest first.
    recently_ended: VecDeque<(MappedFile, Time)>,
    /// Whether any flow may be unflushed. If not, `flush` skips its scan.
    has_unflushed: bool,
}

/// Returns the first address after `range`, whose length is rounded up to whole pages.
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

    /// Returns the mappings that `child` inherits. They include what another thread unmapped during
    /// the fork's `call`, because the kernel may have copied it first.
    pub fn fork(&self, child: ObjectId, call: Span) -> Self {
        let mut copy =
            Self { regions: self.regions.clone(), flows: self.flows.clone(), ..Self::new(child) };
        for flow in copy.flows.values_mut() {
            flow.start = call.end;
            flow.is_flushed = false;
        }
        for &(mapped, _) in self.recently_ended.iter().filter(|(_, ended)| *ended > call.start) {
            copy.pin(mapped, call.end);
        }
        copy
    }

    /// Starts a flow, or adds a reference to it. Unless the caller adds a region for the reference,
    /// no unmapping can release it, and the flow lasts as long as the process.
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

    /// Whether a unit's data can leave through any of the mappings.
    pub fn carries_units(&self) -> bool {
        self.flows.last_key_value().is_some_and(|(mapped, _)| mapped.carries_units)
    }

    /// Maps a file at `range`, in place of whatever was there.
    pub fn map(&mut self, mapped: MappedFile, range: Range, call: Span, batch: &mut Batch) {
        // The reference comes first, so that replacing a region of the same file does not end its flow.
        self.pin(mapped, call.start);
        if range.len == 0 {
            return;
        }
        self.remove(range, Time::MAX, call.end, batch);
        let region = Region { end: end_of(range), mapped, since: call.end };
        self.regions.insert(range.start, region);
    }

    pub fn unmap(&mut self, range: Range, call: Span, batch: &mut Batch) {
        self.remove(range, call.start, call.end, batch);
    }

    /// Moves the mapping at `old` to `new`. If `old` is empty, the mapping also stays where it is.
    pub fn remap(&mut self, old: Range, new: Range, call: Span, batch: &mut Batch) {
        let source = self
            .regions
            .range(..=old.start)
            .next_back()
            .filter(|(_, region)| region.end > old.start);
        let mapped = source.map(|(_, region)| region.mapped);
        // A move can also take along regions of other files, or a segment, whose size is unknown.
        // Their new addresses are not computed, so their flows are pinned instead.
        let segments = self.regions.range(SEGMENT_ADDRESSES..).filter(|_| mapped.is_none());
        let others = self
            .regions
            .range(old.start..end_of(old))
            .chain(segments)
            .map(|(_, region)| region.mapped);
        for other in others.filter(|&other| Some(other) != mapped) {
            self.flows.entry(other).and_modify(|flow| flow.regions += 1);
        }
        if let Some(mapped) = mapped {
            self.map(mapped, new, call, batch);
        }
        self.unmap(old, call, batch);
    }

    /// Ends all flows at `time`.
    pub fn close(self, time: Time, batch: &mut Batch) {
        for (mapped, flow) in self.flows {
            add_edges(self.process, mapped, flow, time, batch);
        }
    }

    /// Adds the flows that are in progress to the batch, as edges without an end.
    pub fn flush(&mut self, batch: &mut Batch) {
        if !std::mem::take(&mut self.has_unflushed) {
            return;
        }
        for (&mapped, flow) in self.flows.iter_mut().filter(|(_, flow)| !flow.is_flushed) {
            add_edges(self.process, mapped, *flow, Time::MAX, batch);
            flow.is_flushed = true;
        }
    }

    /// Unmaps `range` at `time`, and ends the flows that have no region left. Regions that were mapped
    /// later than `mapped_by` are spared.
    fn remove(&mut self, range: Range, mapped_by: Time, time: Time, batch: &mut Batch) {
        if range.len == 0 {
            return;
        }
        let end = end_of(range);
        let overlapping: Vec<_> = self
            .regions
            .range(..end)
            .rev()
            .take_while(|(_, region)| region.end > range.start)
            .filter(|(_, region)| region.since <= mapped_by)
            .map(|(&start, &region)| (start, region))
            .collect();
        for (start, region) in overlapping {
            self.regions.remove(&start);
            let Some(flow) = self.flows.get_mut(&region.mapped) else { continue };
            // The parts of the region before and after the range stay mapped.
            for (start, end) in [(start, range.start), (end, region.end)] {
                if start < end {
                    self.regions.insert(start, Region { end, ..region });
                    flow.regions += 1;
                }
            }
            flow.regions -= 1;
            if flow.regions == 0 {
                add_edges(self.process, region.mapped, *flow, time, batch);
                self.flows.remove(&region.mapped);
                self.recently_ended.push_front((region.mapped, time));
                self.recently_ended.truncate(MAX_RECENTLY_ENDED);
            }
        }
    }
}

/// Adds the edges of a flow that lasts until `end`. If the flow was flushed without an end, they
/// close the earlier edges.
fn add_edges(process: ObjectId, mapped: MappedFile, flow: Flow, end: Time, batch: &mut Batch) {
    let span = Span::new(flow.start, end);
    let edge =
        |cause, effect| Edge { closes: flow.is_flushed, ..Edge::new(cause, effect, Op::Map, span) };
    batch.add_edge(edge(mapped.file, process));
    if mapped.can_write {
        batch.add_edge(edge(process, mapped.file));
    }
}
