//! Follows one host's reports as its kernel did, and says what the collector would have recorded.

mod by_name;
mod calls;
mod clock;
mod coverage;
mod datagrams;
mod descriptors;
mod files;
mod forks;
mod holdings;
mod images;
mod logins;
mod opens;
mod pairing;
mod processes;
mod procfs;
mod roster;
mod sockets;
mod transfers;

use std::sync::Arc;

use backtrail_event::{BootNs, Event, EventKind, Hint, Inference, Key, KeyKind};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use self::clock::Clock;
pub use self::coverage::{Coverage, Limitation};
use self::files::Files;
use self::forks::Forks;
pub use self::images::SYNTHETIC_UIDS;
use self::logins::Logins;
use self::pairing::Pairing;
use self::roster::{Process, Roster};
use crate::kinds::Kinds;
pub use crate::order::Frontier;
use crate::order::{Order, Seam, Step};
use crate::{Actor, Notice, Sensor, SensorEvent, shared};

/// Takes one sensor's reports of one host, in the order of their stamps and each event once. The times
/// of its events count from 1970, and some lie before `now`.
#[derive(Serialize, Deserialize)]
pub struct Replay {
    order: Order,
    #[serde(skip)]
    steps: Vec<Step>,
    host: Host,
}

#[derive(Serialize, Deserialize)]
struct Host {
    clock: Clock,
    roster: Roster,
    #[serde(with = "crate::shared::queue")]
    unclaimed: Forks,
    files: Files,
    pairing: Pairing,
    logins: Logins,
    coverage: Coverage,
    named_users: HashSet<u32>,
    /// Counts the changes of rules.
    rules: u64,
    all_kinds: Kinds,
    /// What new keys are made of: the report in hand, and how many it has made.
    seed: [u64; 3],
    out: Vec<Event>,
}

/// One report, and the process that it is of.
struct Turn<'a> {
    host: &'a mut Host,
    me: &'a mut Process,
    report: &'a SensorEvent,
    actor: &'a Arc<Actor>,
}

fn key_of(kind: KeyKind, bytes: &[u8]) -> Key {
    Key(xxh3_64(bytes) & !15 | kind as u64)
}

fn key<const N: usize>(kind: KeyKind, parts: [u64; N]) -> Key {
    key_of(kind, parts.map(u64::to_le_bytes).as_flattened())
}

impl Replay {
    pub fn new(sensor: Sensor) -> Self {
        let host = Host {
            clock: Clock::default(),
            roster: Roster::default(),
            unclaimed: Forks::new(),
            files: Files::default(),
            pairing: Pairing::default(),
            logins: Logins::default(),
            coverage: Coverage::new(sensor),
            named_users: HashSet::default(),
            rules: 0,
            all_kinds: Kinds::default(),
            seed: [0; 3],
            out: Vec::new(),
        };
        Self { order: Order::default(), steps: Vec::new(), host }
    }

    /// Returns the events that need wait no longer.
    pub fn push(&mut self, report: Box<SensorEvent>) -> &mut Vec<Event> {
        self.order.push(report, &mut self.steps);
        self.steps.drain(..).for_each(|step| self.host.step(&step));
        &mut self.host.out
    }

    /// After the last report, call it until it returns `None`.
    pub fn drain(&mut self) -> Option<&mut Vec<Event>> {
        let has_more = self.order.pop(&mut self.steps) || self.host.retire_some();
        self.steps.drain(..).for_each(|step| self.host.step(&step));
        has_more.then_some(&mut self.host.out)
    }

    /// Serializes the replay between two reports, with postcard.
    pub fn save(&self) -> Vec<u8> {
        shared::scope(|| postcard::to_stdvec(self)).expect("a replay is plain data")
    }

    pub fn restore(saved: &[u8]) -> postcard::Result<Self> {
        shared::scope(|| postcard::from_bytes(saved))
    }

    /// How far the replay has been fed. `None` before its first report.
    pub fn frontier(&self) -> Option<Frontier> {
        self.order.frontier()
    }

    pub fn now(&self) -> BootNs {
        self.host.clock.now
    }

    pub fn into_coverage(self) -> Coverage {
        self.host.coverage
    }
}

impl Host {
    fn step(&mut self, step: &Step) {
        let (report, before) = (&*step.report, self.clock.now);
        if step.seam == Some(Seam::Reboot) {
            self.end_boot();
        }
        self.clock.advance(report.time_ns);
        self.coverage.note(step, before, self.clock.now);
        self.all_kinds = step.all_kinds;
        self.rules += u64::from(report.notice == Some(Notice::RulesChanged));
        // Ids stay the same when earlier or later reports are added.
        self.seed = [report.time_ns, report.serial.map_or(self.clock.now.0, u64::from), 0];
        self.tidy();
        let Some(actor) = &report.actor else { return self.take_orphan(report) };
        let Some(mut me) = self.identify(report, actor) else { return };
        me.learn_rules(step.own_kinds, self.rules, actor);
        let mut turn = Turn { host: self, me: &mut me, report, actor };
        turn.describe();
        turn.take_notice();
        if let Some(call) = report.call {
            turn.call(call, step.parent_of_child);
        }
        me.last = self.clock.now;
        self.roster.put(me);
    }

    fn end_boot(&mut self) {
        while let Some(mut process) = self.roster.take_any() {
            self.leave(&mut process);
        }
        (self.roster, self.unclaimed, self.pairing, self.logins) = Default::default();
    }

    fn new_key(&mut self, kind: KeyKind) -> Key {
        self.seed[2] += 1;
        key(kind, self.seed)
    }

    fn emit(&mut self, producer: Key, what: EventKind) {
        self.emit_at(self.clock.now, producer, what);
    }

    fn emit_at(&mut self, time: BootNs, producer: Key, what: EventKind) {
        self.out.push(Event { time, producer, unit: None, kind: what });
    }

    fn infer(&mut self, [cause, effect]: [Key; 2], how: Inference, [start, until]: [BootNs; 2]) {
        let hint = Hint::Inferred { cause, effect, inference: how, until };
        self.emit_at(start, Key(0), EventKind::Hint(hint.into()));
    }
}

impl Turn<'_> {
    fn now(&self) -> BootNs {
        self.host.clock.now
    }

    fn emit(&mut self, what: EventKind) {
        self.host.emit(self.me.key, what);
    }

    fn hint(&mut self, hint: Hint) {
        self.emit(EventKind::Hint(hint.into()));
    }
}
