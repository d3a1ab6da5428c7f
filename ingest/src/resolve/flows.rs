//! Data on the move: reads, writes, copies and connections.

use std::collections::HashMap;

use backtrail_event::{BootNs, What};
use backtrail_graph::{Detail, Edge, Kind, ObjectId, Op, Span, Time};

use super::Resolver;
use super::units::{Actor, among_units};

/// What a later record may still change.
#[derive(Default)]
pub(super) struct Pending {
    /// Those of the current instant, which an undo takes back.
    writes: Vec<(Actor, Edge)>,
    /// By process and start.
    copies: HashMap<(ObjectId, Time), (Actor, [Edge; 2])>,
    last_connect: Option<Edge>,
}

impl Resolver<'_> {
    /// Stores an edge that has the actor's process at one end.
    pub(super) fn flow(&mut self, actor: Actor, edge: Edge) {
        actor.edges(edge).for_each(|edge| self.names.out.edge(edge));
        if edge.effect == actor.process {
            self.pass_to_mappings(actor, edge.span);
        }
    }

    /// What a unit has can reach any file that its process has mapped for writing, and from there
    /// the whole process. So one edge, to the process, stands for them all.
    pub(super) fn pass_to_mappings(&mut self, actor: Actor, span: Span) {
        if let Some(unit) = actor.unit
            && self.processes.get(actor.process).mappings.can_write()
        {
            self.names.out.edge(among_units(unit, actor.process, Op::Store, span));
        }
    }

    /// Ignores events of other kinds.
    pub(super) fn transfer(&mut self, actor: Actor, what: &What) {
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
            What::Read { key, until, is_busy } => {
                self.flow(actor, edge(object(key), process, Op::Read, Some(until), is_busy));
            }
            What::Write { key, busy_until } => {
                let write = edge(process, object(key), Op::Write, busy_until, busy_until.is_some());
                self.pending.writes.push((actor, write));
            }
            What::Undo { key } => {
                let undone = edge(process, object(key), Op::Write, None, false);
                match self.pending.writes.iter().position(|&write| write == (actor, undone)) {
                    Some(index) => drop(self.pending.writes.swap_remove(index)),
                    None => drop(self.pending.copies.remove(&(process, time))),
                }
            }
            What::Copy { from, to, until, is_busy } => {
                let ends = [(object(from), process), (process, object(to))];
                let halves =
                    ends.map(|(cause, effect)| edge(cause, effect, Op::Copy, until, is_busy));
                if until.is_none() {
                    self.pending.copies.insert((process, time), (actor, halves));
                } else {
                    self.pending.copies.remove(&(process, time));
                    halves.into_iter().for_each(|half| self.flow(actor, half));
                }
            }
            What::Connect { key } => {
                let connect = edge(process, object(key), Op::Connect, None, false);
                self.names.out.fact(connect.effect, time, Detail::Connected);
                self.pending.last_connect = Some(connect);
                self.flow(actor, connect);
            }
            What::Accept { key } => {
                let accept = edge(object(key), process, Op::Accept, None, false);
                let connect = edge(process, object(key), Op::Connect, None, false);
                self.names.out.fact(accept.cause, time, Detail::Accepted);
                // A socket pair is made and accepted at once, and brings its maker nothing.
                if self.pending.last_connect != Some(connect) {
                    self.flow(actor, accept);
                }
            }
            What::Linger { key, opened } => {
                let (socket, opened) = (object(key), origin.time(opened));
                self.names.out.fact(socket, time, Detail::Lingered { opened });
            }
            _ => {}
        }
    }

    pub(super) fn commit_writes(&mut self) {
        while let Some((actor, write)) = self.pending.writes.pop() {
            self.flow(actor, write);
        }
    }

    pub(super) fn close_copies(&mut self, end: Time) {
        for (actor, halves) in std::mem::take(&mut self.pending.copies).into_values() {
            for half in halves {
                self.flow(actor, Edge { span: Span::new(half.span.start, end), ..half });
            }
        }
    }
}
