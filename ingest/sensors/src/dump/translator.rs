//! The main loop of a dump, which turns time-ordered events into calls.
//!
//! It handles all the events of one instant as a batch, since one of them can qualify or undo
//! another.
//!
//! A *dump* writes a recording as an audit log. An event's *producer* is the process that it is
//! about, and a *key* is the hash that names a process or an object.

use std::collections::BTreeSet;
use std::io::{self, Write};

use backtrail_event::{BootNs, Event, EventKind, Header, Image, Key, LogGap};

use super::call::{Call, SyscallNumber};
use super::caller::Caller;
use super::host::Host;
use super::process::{Flow, OngoingFlow};
use crate::linux::MREMAP_MAYMOVE;

const MAX_BATCH_EVENTS: usize = 256;
/// With more scheduled ends than this, the flows that are next to end do so early.
const MAX_FLOW_ENDS: usize = 100_000;

pub(super) struct Translator<'a> {
    output: &'a mut dyn Write,
    host: Host,
    /// The events of the current instant.
    batch: Vec<Event>,
    /// The times at which ongoing flows end, each with the key of its process.
    flow_ends: BTreeSet<(BootNs, Key)>,
    /// The start and the cause of each gap that is still to be written, and that no loss record
    /// reports.
    pending_gaps: BTreeSet<(BootNs, &'static str)>,
    /// How many of the log's gaps have been examined.
    seen_gap_count: usize,
}

impl<'a> Translator<'a> {
    pub fn new(header: &Header, output: &'a mut dyn Write) -> Self {
        Self {
            output,
            host: Host::new(header),
            batch: Vec::new(),
            flow_ends: BTreeSet::new(),
            pending_gaps: BTreeSet::new(),
            seen_gap_count: 0,
        }
    }

    /// Takes all the gaps that the log's reader has found so far, and schedules the new ones.
    pub fn update_gaps(&mut self, gaps: &[LogGap]) {
        for gap in gaps.iter().skip(self.seen_gap_count).filter(|gap| gap.lost.is_none()) {
            self.pending_gaps.insert((gap.from, gap.cause.description()));
        }
        self.seen_gap_count = gaps.len();
    }

    /// Looks at an event before it has been sorted. See [`Host::preview`].
    pub fn preview(&mut self, event: &Event) {
        self.host.preview(event);
    }

    /// Takes the next event in time order.
    pub fn push(&mut self, event: Event) -> io::Result<()> {
        let is_new_instant = self.batch.last().is_some_and(|last| last.time != event.time);
        if is_new_instant || self.batch.len() == MAX_BATCH_EVENTS {
            self.translate_batch()?;
        }
        self.batch.push(event);
        Ok(())
    }

    /// Writes all that is left. `end` is the time at which the recording ended.
    pub fn finish(mut self, end: BootNs) -> io::Result<()> {
        self.translate_batch()?;
        self.write_due(BootNs(u64::MAX), end)?;
        self.host.records.flush(self.output)?;
        self.output.flush()
    }

    fn translate_batch(&mut self) -> io::Result<()> {
        let batch = std::mem::take(&mut self.batch);
        let Some(time) = batch.first().map(|event| event.time) else { return Ok(()) };
        self.write_due(time, time)?;
        for event in &batch {
            self.host.preview(event);
        }
        for event in &batch {
            self.host.update(event);
        }
        for event in &batch {
            self.translate(event, Siblings { batch: &batch, producer: event.producer });
        }
        self.host.records.flush_if_full(self.output)
    }

    /// Writes the flow ends and the gaps that come before `time`, with no timestamp after
    /// `max_time`.
    fn write_due(&mut self, time: BootNs, max_time: BootNs) -> io::Result<()> {
        while let Some(&(end, process)) = self.flow_ends.first()
            && (end < time || self.flow_ends.len() > MAX_FLOW_ENDS)
        {
            self.flow_ends.pop_first();
            self.host.records.advance_clock(end.min(max_time));
            self.host.with_caller(process, |caller| caller.end_flows(end));
            self.host.records.flush_if_full(self.output)?;
        }
        self.host.records.advance_clock(max_time);
        while let Some(&(start, cause)) = self.pending_gaps.first()
            && start < time
        {
            self.pending_gaps.pop_first();
            self.host.records.add_gap(None, cause);
        }
        Ok(())
    }

    /// Writes the calls that stand for one event.
    fn translate(&mut self, event: &Event, siblings: Siblings<'_>) {
        let flow_ends = &mut self.flow_ends;
        let mut begin_flow = |caller: &mut Caller, flow, until: Option<BootNs>| {
            caller.write_flow(flow);
            if let Some(end) = until.filter(|&end| end > event.time) {
                let serial = caller.host.records.last_serial();
                caller.process.ongoing_flows.insert(OngoingFlow { end, flow }, serial);
                flow_ends.insert((end, event.producer));
            }
        };
        self.host.with_caller(event.producer, |caller| match event.kind {
            EventKind::Fork { child, ids, .. } => caller.fork(child, ids),
            EventKind::Exec { previous, ref script } => {
                if let Some(image) = siblings.image() {
                    caller.exec(image, previous, script.as_deref());
                }
            }
            EventKind::Exit { status } => caller.exit(status),
            EventKind::Preexisting { parent: Some(parent), .. } => {
                let parent = caller.host.processes.peek(parent);
                caller.process.identity.ppid = parent.map_or(0, |parent| parent.identity.pid);
            }
            EventKind::Read { key, until, .. } => begin_flow(caller, Flow::Read(key), Some(until)),
            EventKind::Write { key, busy_until } if !siblings.has_undo(key) => {
                begin_flow(caller, Flow::Write(key), busy_until);
            }
            EventKind::Copy { from, to, until, .. } => {
                // The record from a copy's entry has no end. It is left out if the copy has failed,
                // or if the record from its return is here too.
                let undo_key = if to.kind().is_some() { to } else { from };
                if until.is_some()
                    || !(siblings.has_copy_end(from, to) || siblings.has_undo(undo_key))
                {
                    begin_flow(caller, Flow::from_copy(from, to), until);
                }
            }
            EventKind::SignalOrPtrace { key, is_signal, busy_until } => {
                let flow = if is_signal { Flow::Signal(key) } else { Flow::Ptrace(key) };
                begin_flow(caller, flow, busy_until);
            }
            EventKind::Map { key, range, can_write, .. } => caller.map(key, range, can_write),
            EventKind::Unmap { range, .. } => {
                caller.call(Call::new(SyscallNumber::Munmap, &[range.start, range.len]));
            }
            EventKind::Remap { old, new, .. } => {
                let args = [old.start, old.len, new.len, MREMAP_MAYMOVE];
                caller.call(Call::new(SyscallNumber::Mremap, &args).returning(new.start));
            }
            EventKind::Change { key, change, is_emptied } => {
                caller.change_by_key(key, change, is_emptied);
            }
            EventKind::ByName(ref record)
                if record.is_submitted && siblings.has_undo(event.producer) => {}
            EventKind::ByName(ref record) => caller.change_by_name(record),
            // A process that connects and accepts in one instant has made a socket pair.
            EventKind::Connect { key } if siblings.contains(&EventKind::Accept { key }) => {
                caller.socket_pair(key);
            }
            EventKind::Connect { key } => {
                caller.connect(key);
            }
            EventKind::Accept { key } if !siblings.contains(&EventKind::Connect { key }) => {
                caller.accept(key);
            }
            EventKind::Action(ref action) => caller.write_action(action),
            _ => {}
        });
        if let EventKind::Exit { .. } = event.kind {
            self.host.processes.remove(event.producer);
        }
    }
}

/// The events that one process has in one batch.
#[derive(Clone, Copy)]
struct Siblings<'a> {
    batch: &'a [Event],
    producer: Key,
}

impl<'a> Siblings<'a> {
    fn kinds(self) -> impl Iterator<Item = &'a EventKind> {
        let events = self.batch.iter().filter(move |event| event.producer == self.producer);
        events.map(|event| &event.kind)
    }

    fn contains(self, wanted: &EventKind) -> bool {
        self.kinds().any(|kind| kind == wanted)
    }

    /// Whether one of these events says that the call on `key` has failed.
    fn has_undo(self, key: Key) -> bool {
        self.contains(&EventKind::Undo { key })
    }

    /// Whether one of these events gives the end of the copy from `source` to `destination`.
    fn has_copy_end(self, source: Key, destination: Key) -> bool {
        self.kinds().any(|kind| match *kind {
            EventKind::Copy { from, to, until: Some(_), .. } => from == source && to == destination,
            _ => false,
        })
    }

    fn image(self) -> Option<&'a Image> {
        self.kinds().find_map(|kind| match kind {
            EventKind::Image(image) => Some(&**image),
            _ => None,
        })
    }
}
