//! Data on the move: reads, writes, copies and connections.

use std::collections::BTreeMap;

use backtrail_event::{BootNs, EventKind, Key};
use backtrail_graph::{Detail, Edge, Kind, ObjectId, Op, Span, Time};
use serde::{Deserialize, Serialize};

use super::Resolver;
use super::units::{Actor, unit_edge};

/// What a later record may still change.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct PendingFlows {
    /// Those of the current instant, which an undo takes back.
    writes: Vec<(Actor, Edge)>,
    /// By process, start, destination and source.
    copies: BTreeMap<(ObjectId, Time, Key, Key), PendingCopy>,
    last_connect: Option<Edge>,
}

/// With more in flight, all are stored as ones that never end.
const MAX_COPIES: usize = 100_000;

/// An asynchronous read or write has one half.
#[derive(Serialize, Deserialize)]
struct PendingCopy {
    actor: Actor,
    halves: [Option<Edge>; 2],
    /// The store has it, without an end.
    is_flushed: bool,
}

impl Resolver {
    /// Stores an edge that has the actor's process at one end.
    pub(super) fn add_flow(&mut self, actor: Actor, edge: Edge) {
        actor.edges(edge).for_each(|edge| self.names.batch.add_edge(edge));
        if edge.effect == actor.process {
            self.pass_to_mappings(actor, edge.span);
        }
    }

    /// What a unit has can reach any file that its process has mapped for writing, and from there
    /// the whole process. So one edge, to the process, stands for them all.
    pub(super) fn pass_to_mappings(&mut self, actor: Actor, span: Span) {
        if let Some(unit) = actor.unit
            && self.processes.get_or_insert(actor.process).mappings.carries_units()
        {
            self.names.batch.add_edge(unit_edge(unit, actor.process, Op::Store, span));
        }
    }

    /// Ignores events of other kinds.
    pub(super) fn on_transfer(&mut self, actor: Actor, what: &EventKind) {
        let (origin, time, process) = (&self.names.origin, self.instant, actor.process);
        let object = |key| origin.object(key);
        let edge = |cause: ObjectId, effect: ObjectId, op, until: Option<BootNs>, is_busy| {
            let op = match (op, cause.kind() == Kind::Socket || effect.kind() == Kind::Socket) {
                (Op::Read, true) => Op::Receive,
                (Op::Write, true) => Op::Send,
                _ => op,
            };
            let span = Span::new(time, until.map_or(time, |until| origin.time(until)));
            Edge { is_busy, ..Edge::new(cause, effect, op, span) }
        };
        match *what {
            EventKind::Read { key, until, is_busy } => {
                self.add_flow(actor, edge(object(key), process, Op::Read, Some(until), is_busy));
            }
            EventKind::Write { key, busy_until } => {
                let write = edge(process, object(key), Op::Write, busy_until, busy_until.is_some());
                self.pending.writes.push((actor, write));
            }
            EventKind::Undo { key } => {
                let undone = edge(process, object(key), Op::Write, None, false);
                match self.pending.writes.iter().position(|&write| write == (actor, undone)) {
                    Some(index) => drop(self.pending.writes.swap_remove(index)),
                    None => self.undo_copy(process, key),
                }
            }
            EventKind::Copy { from, to, until, is_busy } => {
                let ops = if from.kind().and(to.kind()).is_some() {
                    [Op::Copy; 2]
                } else {
                    [Op::Read, Op::Write]
                };
                let halves = [
                    from.kind().map(|_| edge(object(from), process, ops[0], until, is_busy)),
                    to.kind().map(|_| edge(process, object(to), ops[1], until, is_busy)),
                ];
                let (id, mut copy) =
                    ((process, time, to, from), PendingCopy { actor, halves, is_flushed: false });
                let Some(end) = until.map(|until| origin.time(until)) else {
                    self.pending.copies.insert(id, copy);
                    return;
                };
                // Another unit may see the end of what this one began.
                match self.pending.copies.remove(&id) {
                    Some(begun) if begun.actor != actor => self.add_copy_edges(&begun, end),
                    begun => copy.is_flushed = begun.is_some_and(|begun| begun.is_flushed),
                }
                self.add_copy_edges(&copy, end);
            }
            EventKind::SignalOrPtrace { key, is_signal, busy_until } => {
                let op = if is_signal { Op::Signal } else { Op::Ptrace };
                self.add_flow(
                    actor,
                    edge(process, object(key), op, busy_until, busy_until.is_some()),
                );
            }
            EventKind::Connect { key } => {
                let connect = edge(process, object(key), Op::Connect, None, false);
                self.names.batch.add_fact(connect.effect, time, Detail::Connected);
                self.pending.last_connect = Some(connect);
                self.add_flow(actor, connect);
            }
            EventKind::Accept { key } => {
                let accept = edge(object(key), process, Op::Accept, None, false);
                let connect = edge(process, object(key), Op::Connect, None, false);
                self.names.batch.add_fact(accept.cause, time, Detail::Accepted);
                // A socket pair is made and accepted at once, and brings its maker nothing.
                if self.pending.last_connect != Some(connect) {
                    self.add_flow(actor, accept);
                }
            }
            EventKind::Linger { key, opened } => {
                let (socket, opened) = (object(key), origin.time(opened));
                self.names.batch.add_fact(socket, time, Detail::StillOpen { opened });
            }
            _ => {}
        }
    }

    pub(super) fn commit_writes(&mut self) {
        while let Some((actor, write)) = self.pending.writes.pop() {
            self.add_flow(actor, write);
        }
    }

    fn add_copy_edges(&mut self, copy: &PendingCopy, end: Time) {
        for half in copy.halves.into_iter().flatten() {
            let span = Span::new(half.span.start, end);
            self.add_flow(copy.actor, Edge { span, closes: copy.is_flushed, ..half });
        }
    }

    fn undo_copy(&mut self, process: ObjectId, key: Key) {
        let now = self.instant;
        let begun = self.pending.copies.range((process, now, Key(0), Key(0))..);
        let mut begun = begun.map(|(&id, _)| id).take_while(|id| (id.0, id.1) == (process, now));
        let id = begun.find(|&(.., to, from)| to == key || (to, from) == (Key(0), key));
        if let Some(copy) =
            id.and_then(|id| self.pending.copies.remove(&id)).filter(|copy| copy.is_flushed)
        {
            self.add_copy_edges(&copy, now);
        }
    }

    /// Ends those of one process, or all.
    pub(super) fn close_copies(&mut self, process: Option<ObjectId>, end: Time) {
        let ids = match process {
            Some(process) => Vec::from_iter(
                self.pending
                    .copies
                    .range((process, Time::MIN, Key(0), Key(0))..)
                    .map(|(&id, _)| id)
                    .take_while(|id| id.0 == process),
            ),
            None => Vec::from_iter(self.pending.copies.keys().copied()),
        };
        for id in ids {
            self.pending.copies.remove(&id).iter().for_each(|copy| self.add_copy_edges(copy, end));
        }
    }

    /// Stores the copies in flight as ones without an end.
    pub(super) fn flush_copies(&mut self) {
        let mut copies = std::mem::take(&mut self.pending.copies);
        for copy in copies.values_mut().filter(|copy| !copy.is_flushed) {
            self.add_copy_edges(copy, Time::MAX);
            copy.is_flushed = true;
        }
        self.pending.copies = copies;
    }

    pub(super) fn trim_copies(&mut self) {
        if self.pending.copies.len() > MAX_COPIES {
            self.flush_copies();
            self.pending.copies.clear();
        }
    }
}
