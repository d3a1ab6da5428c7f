//! Which process a report is of, and how processes begin and end.

use backtrail_event::{BootNs, EventKind, Hint, Inference, Key, KeyKind, Path, ProcessIds};

use super::forks::{self, Unclaimed};
use super::images::NO_ID;
use super::roster::{Process, Standing};
use super::{Host, Turn, holdings};
use crate::kinds::Kinds;
use crate::{Actor, Call, Notice, SensorEvent, Syscall};

const CLONE_THREAD: u64 = 0x10000;
const SECOND_NS: u64 = 1_000_000_000;
/// A pid is not given to another process this soon.
const SURELY_SAME_NS: u64 = 10 * SECOND_NS;
/// Where exits are not logged, a process is taken to run this long after it was last seen.
const GRACE_NS: u64 = 60 * SECOND_NS;

pub(super) fn is_exec(report: &SensorEvent) -> bool {
    let is_call =
        Kinds::of(report) == Kinds::EXEC && report.call.is_some_and(|c| c.result == Some(0));
    is_call || report.notice == Some(Notice::AlreadyRunning)
}

impl Host {
    /// Takes the actor out of the roster. `None` for a thread that the end of its process has woken.
    pub(super) fn identify(&mut self, report: &SensorEvent, actor: &Actor) -> Option<Box<Process>> {
        let now = self.clock.now;
        match self.roster.take(actor.pid) {
            Some(mut known) if self.is_same(&known, report, actor) => {
                // Without its fork, it may be another child that has been given the pid.
                let is_in_doubt = !known.was_forked
                    && is_exec(report)
                    && known.last.0.saturating_add(SURELY_SAME_NS) < now.0;
                if is_in_doubt || (known.ppid.is_none() && actor.ppid.is_some()) {
                    self.adopt(&mut known, actor);
                }
                known.ppid = actor.ppid.or(known.ppid);
                return Some(known);
            }
            Some(mut other) => self.leave(&mut other),
            None => {}
        }
        let is_woken = |call: Call| call.result.is_none() && call.syscall != Syscall::ExitGroup;
        if report.call.is_some_and(is_woken) {
            return None;
        }
        let mut process =
            Process::new(self.new_key(KeyKind::Process), actor.pid, Standing::New, now);
        process.ppid = actor.ppid;
        self.inherit(&mut process, actor, is_exec(report));
        self.adopt(&mut process, actor);
        Some(process)
    }

    fn is_same(&self, known: &Process, report: &SensorEvent, actor: &Actor) -> bool {
        let has_same_exe = known.exe == actor.exe || actor.exe.is_empty();
        if known.has_ended {
            return has_same_exe && !is_exec(report);
        }
        let Some((old, new)) = known.ppid.zip(actor.ppid).filter(|(old, new)| old != new) else {
            return true;
        };
        // An orphan goes to one of its ancestors.
        let is_adopted = new == 1 || self.roster.ancestors(Some(old)).any(|pid| pid == new);
        let is_recent = self.clock.now.0 < known.last.0.saturating_add(SURELY_SAME_NS);
        match is_exec(report) {
            true => is_adopted && (is_recent || known.was_forked),
            false => has_same_exe || (is_adopted && is_recent),
        }
    }

    /// Gives a process whose fork was not followed the descriptors that it may have had from its parent.
    fn inherit(&mut self, child: &mut Process, actor: &Actor, is_exec: bool) {
        let (now, mut holdings) = (self.clock.now, Vec::new());
        let parent = actor.ppid.and_then(|ppid| self.roster.find(ppid));
        let (mut sources, mut is_explained) = (Vec::new(), false);
        if let Some(parent) = parent {
            let all = parent.unclaimed.iter().rev();
            is_explained = forks::explain(&parent.unclaimed, child.pid, now);
            if let Some(own) = all.clone().find(|fork| fork.pid == child.pid) {
                (child.table, holdings) = (own.table.clone(), own.holdings.clone());
            } else {
                sources.extend(all.filter(|fork| fork.is_recent(now)).cloned());
                // Otherwise it is older than the parent's part of the log.
                if !sources.is_empty() || !parent.kinds.has(Kinds::FORK) {
                    (child.table, holdings) = (parent.table.clone(), parent.holdings.clone());
                }
            }
        }
        let is_unlike = !is_exec && parent.is_some_and(|parent| parent.exe != actor.exe);
        if !is_explained || is_unlike {
            let others = forks::of_orphan(&self.unclaimed, actor, is_exec, now);
            child.forks.extend(others.iter().map(|fork| (fork.parent, fork.time)));
            sources.splice(..0, others);
        }
        for fork in sources {
            child.table.fill_from(&fork.table);
            holdings::fill(&mut holdings, &fork.holdings);
        }
        child.inherit_holdings(&holdings, self.all_kinds, now, is_exec);
    }

    /// Notes that `child` may have been forked by its present parent, at any time until now.
    fn adopt(&mut self, child: &mut Process, actor: &Actor) {
        let now = self.clock.now;
        let mut session = None;
        if let Some(ppid) = actor.ppid.filter(|&ppid| ppid != 0 && ppid != child.pid) {
            let parent = self.mention(ppid);
            let own = parent.unclaimed.iter().rfind(|fork| fork.pid == child.pid);
            let (cause, time) = own.map_or((parent.key, now), |fork| (fork.parent, fork.time));
            child.forks.push((cause, time));
            session = parent.session();
            self.roster.put(parent);
        }
        child.is_session_root |= session != actor.session;
    }

    /// Takes the running process that has this pid out of the roster, and makes one if need be.
    pub(super) fn mention(&mut self, pid: u32) -> Box<Process> {
        let now = self.clock.now;
        let mut process = match self.roster.take(pid) {
            Some(process) => process,
            None => Process::new(self.new_key(KeyKind::Process), pid, Standing::Mentioned, now),
        };
        process.last = now;
        process
    }

    /// Says what has waited on an image, of which no more may be heard.
    pub(super) fn retire(&mut self, process: &mut Process) {
        self.release_all(process, self.presumed_end(process));
        if process.standing == Standing::Mentioned {
            let owner = ProcessIds { pid: process.pid, inner_pid: None, uid: NO_ID };
            let what =
                EventKind::TargetProcess { key: process.key, ids: owner, exe: Path::default() };
            self.emit_at(process.born, Key(0), what);
        }
    }

    fn presumed_end(&self, process: &Process) -> BootNs {
        let quiet = BootNs(process.last.0.saturating_add(GRACE_NS));
        if self.all_kinds.has(Kinds::EXIT) { self.clock.now } else { quiet.min(self.clock.now) }
    }

    /// Another process has its pid, or its host has stopped.
    pub(super) fn leave(&mut self, process: &mut Process) {
        if !process.has_ended {
            self.retire(process);
            self.emit(process.key, EventKind::Hint(Hint::Exited.into()));
        }
    }

    pub(super) fn tidy(&mut self) {
        for mut process in self.roster.trim(self.clock.now) {
            self.retire(&mut process);
        }
    }

    /// At the end of the log. Returns false if none is left.
    pub(super) fn retire_some(&mut self) -> bool {
        let Some(mut process) = self.roster.take_any() else { return false };
        self.retire(&mut process);
        true
    }
}

impl Turn<'_> {
    /// `parent_of_child` is what the reports of the pid that it returned say.
    pub(super) fn fork(&mut self, call: Call, child: u32, parent_of_child: Option<u32>) {
        if (call.syscall == Syscall::Clone && call.args[0] & CLONE_THREAD != 0)
            || child == self.me.pid
        {
            return;
        }
        let (now, roster) = (self.now(), &self.host.roster);
        let is_free = || roster.find(child).is_none_or(|other| other.has_ended);
        // The number may be a thread's, or one in a namespace that is another process's in the log.
        if !parent_of_child.is_some_and(|ppid| ppid == self.me.pid || is_free()) {
            let fork = Unclaimed {
                pid: child,
                parent: self.me.key,
                time: now,
                exe: self.me.exe.clone(),
                ancestors: roster.ancestors(self.me.ppid).collect(),
                table: self.me.table.clone(),
                holdings: self.me.holdings.clone(),
                is_explained: false.into(),
            };
            fork.add_to(&mut self.me.unclaimed, &mut self.host.unclaimed);
            return;
        }
        if let Some(mut other) = self.host.roster.take(child) {
            self.host.leave(&mut other);
        }
        let mut process = self.me.child(self.host.new_key(KeyKind::Process), child, now);
        process.was_forked = true;
        process.inherit_holdings(&self.me.holdings, self.host.all_kinds, now, false);
        let owner = ProcessIds { pid: child, inner_pid: None, ..self.owner() };
        let entered = self.host.clock.begun_by(self.report.time_ns);
        self.emit(EventKind::Fork { child: process.key, entered, ids: owner });
        self.host.roster.put(process);
    }

    /// Ties the present image to the parents that `adopt` found.
    pub(super) fn tell_forks(&mut self) {
        for (parent, time) in std::mem::take(&mut self.me.forks) {
            self.host.infer([parent, self.me.key], Inference::Fork, [time, time]);
        }
    }

    /// The status is as `wait` reports it.
    pub(super) fn exit(&mut self, status: u32) {
        if !std::mem::replace(&mut self.me.has_ended, true) {
            self.host.release_all(self.me, self.host.clock.now);
            self.emit(EventKind::Exit { status });
        }
    }
}
