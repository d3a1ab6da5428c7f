//! From the order in which calls began to that in which they ended, which is that of their serials.
//!
//! Reports wait in a window of fixed size. One leaves it too early only if more calls than that were
//! under way at once. What waits there also tells the replay a little of what is to come.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::kinds::Kinds;
use crate::serials::Serials;
use crate::{Actor, Notice, SensorEvent, SharedBytes, Stamp};

const WINDOW: usize = 16_384;
/// Reports with long arguments fill it sooner.
const WINDOW_BYTES: usize = 64 << 20;
/// Of forks that are moved ahead of one another.
const MAX_HOISTED: usize = 64;
/// A serial that is further ahead is taken to be from another boot.
const MAX_STRAGGLER_STEP: u32 = 1 << 20;

/// What lies between a report and the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Seam {
    Missing(u64),
    Reboot,
}

pub(crate) struct Step {
    pub report: Box<SensorEvent>,
    pub seam: Option<Seam>,
    /// What is known to be logged at this time: for the actor, and for any process.
    pub own_kinds: Kinds,
    pub all_kinds: Kinds,
    /// For a fork, the parent that the child's own reports give, if it has any soon.
    pub parent_of_child: Option<u32>,
}

/// A position, and the count of reports before it.
type Turn = (i64, u64);

#[derive(Default, Serialize, Deserialize)]
struct Ahead {
    reports: usize,
    ppid: Option<u32>,
    kinds: Kinds,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Order {
    serials: Serials,
    /// Sorted. A fork that has been moved ahead leaves its place empty.
    #[serde(serialize_with = "save_window", deserialize_with = "restore_window")]
    waiting: Window,
    bytes: usize,
    count: u64,
    last: Option<i64>,
    seam: Option<Seam>,
    ahead: HashMap<u32, Ahead>,
    kinds: Kinds,
    /// While a change of rules waits, later calls say nothing of the rules now.
    rule_changes: usize,
    /// The waiting forks, by parent and child.
    forks: HashMap<(u32, u32), Turn>,
    /// The stamp of the latest report that has been pushed, and the time of the last reboot.
    latest: Option<Stamp>,
    rebooted_ns: u64,
}

type Window = VecDeque<(Turn, Option<Box<SensorEvent>>)>;

/// A report alone is serialized without its actor, its title and its working directory.
fn save_window<S: Serializer>(window: &Window, output: S) -> Result<S::Ok, S::Error> {
    output.collect_seq(window.iter().map(|(turn, report)| {
        (
            turn,
            report.as_ref().map(|report| (report, &report.actor, &report.proctitle, &report.cwd)),
        )
    }))
}

fn restore_window<'de, D: Deserializer<'de>>(input: D) -> Result<Window, D::Error> {
    type Saved = (Box<SensorEvent>, Option<Arc<Actor>>, SharedBytes, SharedBytes);
    let restore = |(mut report, actor, title, cwd): Saved| {
        report.actor = actor;
        report.proctitle = title;
        report.cwd = cwd;
        report
    };
    let saved = Vec::<(Turn, Option<Saved>)>::deserialize(input)?;
    Ok(saved.into_iter().map(|(turn, report)| (turn, report.map(restore))).collect())
}

/// How far a replay has been fed, which decides whether a new report can still be added to it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Frontier {
    pub stamp: Stamp,
    serial: u32,
    rebooted_ns: u64,
}

impl Frontier {
    /// Whether the report's call ended after all that the replay has, even though it began earlier. Such
    /// a call has been blocked, and is logged only when it returns.
    pub fn precedes_blocked_call(&self, report: &SensorEvent) -> bool {
        let step = report.serial.map(|serial| serial.wrapping_sub(self.serial));
        report.call.is_some()
            && report.time_ns >= self.rebooted_ns
            && step.is_some_and(|step| (1..=MAX_STRAGGLER_STEP).contains(&step))
    }
}

fn fork_of(report: &SensorEvent) -> Option<(u32, u32)> {
    let child = report.call.filter(|_| Kinds::of(report) == Kinds::FORK)?.result?;
    Some((report.actor.as_ref()?.pid, child.try_into().ok()?))
}

fn find<T>(waiting: &mut VecDeque<(Turn, T)>, turn: Turn) -> Option<&mut T> {
    let at = waiting.binary_search_by_key(&turn, |other| other.0).ok()?;
    Some(&mut waiting[at].1)
}

impl Order {
    pub fn frontier(&self) -> Option<Frontier> {
        let position = self.waiting.back().map(|((position, _), _)| *position).or(self.last)?;
        Some(Frontier {
            stamp: self.latest?,
            serial: position as u32,
            rebooted_ns: self.rebooted_ns,
        })
    }

    /// Reports come in the order of their stamps.
    pub fn push(&mut self, report: Box<SensorEvent>, out: &mut Vec<Step>) {
        let (position, is_reboot) = self.serials.place(&report);
        // Without a serial, a stamp is a hash of the whole report, which is too slow to work out for each.
        let stamp =
            if report.serial.is_some() { report.stamp() } else { Stamp::last_at(report.time_ns) };
        self.latest = self.latest.max(Some(stamp));
        if is_reboot {
            self.rebooted_ns = report.time_ns;
            while self.pop(out) {}
            (self.last, self.seam, self.kinds) = (None, Some(Seam::Reboot), Kinds::default());
        }
        let (turn, kinds) = ((position, self.count), Kinds::of(&report));
        if let Some(actor) = &report.actor {
            let ahead = self.ahead.entry(actor.pid).or_default();
            ahead.reports += 1;
            ahead.ppid = ahead.ppid.or(actor.ppid);
            ahead.kinds |= kinds;
        }
        self.kinds |= kinds;
        self.forks.extend(fork_of(&report).map(|fork| (fork, turn)));
        self.rule_changes += usize::from(report.notice == Some(Notice::RulesChanged));
        (self.count, self.bytes) = (self.count + 1, self.bytes + report.text_bytes());
        match self.waiting.back() {
            Some(last) if turn < last.0 => {
                let at = self.waiting.partition_point(|other| other.0 < turn);
                self.waiting.insert(at, (turn, Some(report)));
            }
            _ => self.waiting.push_back((turn, Some(report))),
        }
        while self.waiting.len() > WINDOW || self.bytes > WINDOW_BYTES {
            self.pop(out);
        }
    }

    /// Returns false if nothing was waiting.
    pub fn pop(&mut self, out: &mut Vec<Step>) -> bool {
        let Some(((position, _), report)) = self.waiting.pop_front() else { return false };
        if report.as_ref().is_none_or(|report| report.serial.is_some()) {
            let missing = self.last.map_or(0, |last| position - last - 1);
            self.seam = self.seam.or((missing > 0).then_some(Seam::Missing(missing as u64)));
            self.last = self.last.max(Some(position));
        }
        if let Some(report) = report {
            self.release(report, 0, out);
        }
        true
    }

    fn release(&mut self, report: Box<SensorEvent>, depth: usize, out: &mut Vec<Step>) {
        self.bytes -= report.text_bytes();
        let fork = fork_of(&report);
        if let Some(Entry::Occupied(entry)) = fork.map(|fork| self.forks.entry(fork))
            && find(&mut self.waiting, *entry.get()).is_none_or(|fork| fork.is_none())
        {
            entry.remove();
        }
        if let Some(turn) = self.take_fork_of(&report)
            && depth < MAX_HOISTED
            && let Some(fork) = find(&mut self.waiting, turn).and_then(Option::take)
        {
            self.release(fork, depth + 1, out);
        }
        let mut own_kinds = Kinds::of(&report);
        if let Some(Entry::Occupied(mut ahead)) =
            report.actor.as_ref().map(|actor| self.ahead.entry(actor.pid))
        {
            own_kinds |= if self.rule_changes == 0 { ahead.get().kinds } else { own_kinds };
            ahead.get_mut().reports -= 1;
            if ahead.get().reports == 0 {
                ahead.remove();
            }
        }
        if report.notice == Some(Notice::RulesChanged) {
            self.forget_old_rules();
        }
        let parent_of_child = fork.and_then(|(_, child)| self.ahead.get(&child)?.ppid);
        let (seam, all_kinds) = (self.seam.take(), self.kinds);
        out.push(Step { report, seam, own_kinds, all_kinds, parent_of_child });
    }

    /// A child can end calls before its parent's fork does.
    fn take_fork_of(&mut self, report: &SensorEvent) -> Option<Turn> {
        let actor = report.actor.as_ref().filter(|_| !self.forks.is_empty())?;
        let pair = (actor.ppid?, actor.pid);
        let fork = find(&mut self.waiting, *self.forks.get(&pair)?)?.as_ref()?;
        (fork.time_ns <= report.time_ns).then(|| self.forks.remove(&pair))?
    }

    fn forget_old_rules(&mut self) {
        self.rule_changes -= 1;
        if self.rule_changes > 0 {
            return;
        }
        self.kinds = Kinds::default();
        self.ahead.values_mut().for_each(|ahead| ahead.kinds = Kinds::default());
        for report in self.waiting.iter().filter_map(|(_, report)| report.as_ref()) {
            self.kinds |= Kinds::of(report);
            let ahead = report.actor.as_ref().and_then(|actor| self.ahead.get_mut(&actor.pid));
            if let Some(ahead) = ahead {
                ahead.kinds |= Kinds::of(report);
            }
        }
    }
}
