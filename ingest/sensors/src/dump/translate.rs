//! Takes ordered events an instant at a time, since one of them can qualify or undo another.

use std::collections::BTreeSet;
use std::io::{self, Write};

use backtrail_event::{BootNs, Event, EventKind, Header, Key, LogGap};

use super::call::{Call, Number};
use super::files::Files;
use super::flows::Flow;
use super::process::{Actor, Host};
use super::recent::Recent;
use super::records::Records;

const MAX_PROCESSES: usize = 32_768;
const MAX_SOCKETS: usize = 250_000;
const MAX_INSTANT: usize = 256;
/// With more, the flows that are next to end do so early.
const MAX_LASTING: usize = 100_000;
const MREMAP_MAYMOVE: u64 = 1;

pub(super) struct Translator<'a> {
    output: &'a mut dyn Write,
    host: Host,
    instant: Vec<Event>,
    /// When a process has a flow that ends.
    endings: BTreeSet<(BootNs, Key)>,
    /// Those that no loss record tells of, and how many holes have been looked at.
    holes: BTreeSet<(BootNs, &'static str)>,
    known_holes: usize,
}

impl<'a> Translator<'a> {
    pub fn new(header: &Header, output: &'a mut dyn Write) -> Self {
        let host = Host {
            records: Records::new(header),
            files: Files::new(),
            sockets: Recent::new(MAX_SOCKETS),
            processes: Recent::new(MAX_PROCESSES),
        };
        let (endings, holes) = Default::default();
        Self { output, host, instant: Vec::new(), endings, holes, known_holes: 0 }
    }

    /// Takes all the holes that have been found so far.
    pub fn expect_holes(&mut self, holes: &[LogGap]) {
        let new = holes.iter().skip(self.known_holes).filter(|hole| hole.lost.is_none());
        self.holes.extend(new.map(|hole| (hole.from, hole.cause.description())));
        self.known_holes = holes.len();
    }

    pub fn preview(&mut self, event: &Event) {
        self.host.preview(event);
    }

    pub fn push(&mut self, event: Event) -> io::Result<()> {
        let is_later = self.instant.last().is_some_and(|last| last.time != event.time);
        if is_later || self.instant.len() == MAX_INSTANT {
            self.close_instant()?;
        }
        self.instant.push(event);
        Ok(())
    }

    pub fn finish(mut self, end: BootNs) -> io::Result<()> {
        self.close_instant()?;
        self.advance(BootNs(u64::MAX), end)?;
        self.host.records.write(self.output)?;
        self.output.flush()
    }

    fn close_instant(&mut self) -> io::Result<()> {
        let instant = std::mem::take(&mut self.instant);
        let Some(time) = instant.first().map(|event| event.time) else { return Ok(()) };
        self.advance(time, time)?;
        instant.iter().for_each(|event| self.host.preview(event));
        instant.iter().for_each(|event| self.host.learn(event));
        instant.iter().for_each(|event| self.apply(event, &instant));
        self.host.records.write_if_full(self.output)
    }

    /// Writes what is due by `time`, with no stamp later than `latest`.
    fn advance(&mut self, time: BootNs, latest: BootNs) -> io::Result<()> {
        while let Some(&(end, key)) = self.endings.first()
            && (end < time || self.endings.len() > MAX_LASTING)
        {
            self.endings.pop_first();
            self.host.records.advance(end.min(latest));
            self.host.act_as(key, |actor| actor.end_flows(end));
            self.host.records.write_if_full(self.output)?;
        }
        self.host.records.advance(latest);
        while let Some(&(from, cause)) = self.holes.first()
            && from < time
        {
            self.holes.pop_first();
            self.host.records.skip(None, cause);
        }
        Ok(())
    }

    fn apply(&mut self, event: &Event, instant: &[Event]) {
        let own = || instant.iter().filter(|it| it.producer == event.producer).map(|it| &it.kind);
        let has = |what: EventKind| own().any(|other| *other == what);
        let is_undone = |key| has(EventKind::Undo { key });
        let endings = &mut self.endings;
        let mut flow = |actor: &mut Actor, flow, until: Option<BootNs>| {
            actor.flow(flow);
            if let Some(until) = until.filter(|&until| until > event.time) {
                actor.process.lasting.insert((until, flow), actor.host.records.serial());
                endings.insert((until, event.producer));
            }
        };
        self.host.act_as(event.producer, |actor| match event.kind {
            EventKind::Fork { child, ids: owner, .. } => actor.fork(child, owner),
            EventKind::Exec { previous, ref script } => {
                if let Some(EventKind::Image(image)) = own().find(|it| matches!(it, EventKind::Image(_))) {
                    actor.exec(image, previous, script.as_deref());
                }
            }
            EventKind::Exit { status } => actor.exit(status),
            EventKind::Preexisting { parent: Some(parent), .. } => {
                let parent = actor.host.processes.peek(parent);
                actor.process.identity.ppid = parent.map_or(0, |parent| parent.identity.pid);
            }
            EventKind::Read { key, until, .. } => flow(actor, Flow::Read(key), Some(until)),
            EventKind::Write { key, busy_until } if !is_undone(key) => {
                flow(actor, Flow::Write(key), busy_until);
            }
            EventKind::Copy { from, to, until, .. } => {
                let is_end = |it: &EventKind| {
                    matches!(*it, EventKind::Copy { from: f, to: t, until: Some(_), .. } if (f, t) == (from, to))
                };
                let undone_by = if to.kind().is_some() { to } else { from };
                if until.is_some() || !(own().any(is_end) || is_undone(undone_by)) {
                    flow(actor, Flow::copy(from, to), until);
                }
            }
            EventKind::SignalOrPtrace { key, is_signal, busy_until } => {
                flow(actor, if is_signal { Flow::Signal(key) } else { Flow::Trace(key) }, busy_until);
            }
            EventKind::Map { key, range, can_write, .. } => actor.map(key, range, can_write),
            EventKind::Unmap { range, .. } => {
                actor.call(Call::new(Number::Munmap, &[range.start, range.len]));
            }
            EventKind::Remap { old, new, .. } => {
                let args = [old.start, old.len, new.len, MREMAP_MAYMOVE];
                actor.call(Call::new(Number::Mremap, &args).returning(new.start));
            }
            EventKind::Change { key, change, is_emptied } => actor.change(key, change, is_emptied),
            EventKind::ByName(ref record) if !(record.is_submitted && is_undone(event.producer)) => {
                actor.by_name(record);
            }
            EventKind::Connect { key } if has(EventKind::Accept { key }) => actor.pair(key),
            EventKind::Connect { key } => drop(actor.connect(key)),
            EventKind::Accept { key } if !has(EventKind::Connect { key }) => actor.accept(key),
            EventKind::Action(ref deed) => actor.act(deed),
            _ => {}
        });
        if let EventKind::Exit { .. } = event.kind {
            self.host.processes.remove(event.producer);
        }
    }
}
