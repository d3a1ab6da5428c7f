//! Decides which process a sensor event belongs to, and when processes begin and end.
//!
//! A log may lack forks and exits, and pids are reused. So the same pid is taken for the same
//! process only while its parent and its executable make that plausible.
//!
//! An *actor* is what an event says about its process, and an *image* is a process between two
//! execs. `state/forks.rs` explains *unclaimed forks*, and `state/inferred.rs` *inferred flows*.

use backtrail_event::{BootNs, EventKind, Hint, KeyKind, Path, ProcessIds};

use super::keys::NO_KEY;
use super::state::{Host, PossibleParent, Process, ProcessState, forks, inferred};
use super::users::UNKNOWN_ID;
use crate::call_kinds::CallKinds;
use crate::{Actor, Call, Notice, SensorEvent, Syscall};

const SECOND_NS: u64 = 1_000_000_000;
/// A pid is not given to another process sooner than this.
const MIN_PID_REUSE_NS: u64 = 10 * SECOND_NS;
/// Where exits are not logged, a process is taken to run this long after it was last seen.
const EXIT_GRACE_NS: u64 = 60 * SECOND_NS;

/// Whether the event starts a new image: it is a successful exec, or describes one in the past.
pub fn is_exec(event: &SensorEvent) -> bool {
    let is_exec_call = CallKinds::of(event) == CallKinds::EXEC
        && event.call.is_some_and(|call| call.result == Some(0));
    is_exec_call || event.notice == Some(Notice::AlreadyRunning)
}

impl Host {
    /// Takes the event's process out of the table, or creates it. The caller must put it back.
    ///
    /// Returns `None` for a call of an unknown process that never returned. Such a call is of a
    /// thread that was woken by the end of its process.
    pub fn take_process_of(&mut self, event: &SensorEvent, actor: &Actor) -> Option<Box<Process>> {
        let now = self.clock.now;
        match self.processes.take(actor.pid) {
            Some(mut known) if self.is_same_process(&known, event, actor) => {
                // If its fork was not seen, this may be another child that has been given the pid.
                let may_be_new_child = !known.was_fork_seen
                    && is_exec(event)
                    && known.last_seen.0.saturating_add(MIN_PID_REUSE_NS) < now.0;
                if may_be_new_child || (known.ppid.is_none() && actor.ppid.is_some()) {
                    self.link_to_parent(&mut known, actor);
                }
                known.ppid = actor.ppid.or(known.ppid);
                return Some(known);
            }
            Some(mut previous_owner) => self.presume_exited(&mut previous_owner),
            None => {}
        }
        let never_returned =
            |call: Call| call.result.is_none() && call.syscall != Syscall::ExitGroup;
        if event.call.is_some_and(never_returned) {
            return None;
        }
        let key = self.new_key(KeyKind::Process);
        let mut process = Process::new(key, actor.pid, ProcessState::New, now);
        process.ppid = actor.ppid;
        self.infer_inheritance(&mut process, actor, is_exec(event));
        self.link_to_parent(&mut process, actor);
        Some(process)
    }

    /// Whether `actor` is the process that is `known` under its pid, and not a later owner of the
    /// pid.
    fn is_same_process(&self, known: &Process, event: &SensorEvent, actor: &Actor) -> bool {
        let has_same_exe = known.exe == actor.exe || actor.exe.is_empty();
        if known.has_exited {
            return has_same_exe && !is_exec(event);
        }
        let (Some(old_ppid), Some(new_ppid)) = (known.ppid, actor.ppid) else { return true };
        if old_ppid == new_ppid {
            return true;
        }
        // An orphan is adopted by pid 1, or by another of its ancestors.
        let is_adopted =
            new_ppid == 1 || self.processes.ancestors(Some(old_ppid)).any(|pid| pid == new_ppid);
        let is_recent = self.clock.now.0 < known.last_seen.0.saturating_add(MIN_PID_REUSE_NS);
        if is_exec(event) {
            is_adopted && (is_recent || known.was_fork_seen)
        } else {
            has_same_exe || (is_adopted && is_recent)
        }
    }

    /// Gives a process whose fork was not followed the descriptors and the inferred flows that it
    /// may have inherited. Where several forks may have made it, it gets those of all.
    fn infer_inheritance(&mut self, child: &mut Process, actor: &Actor, is_exec: bool) {
        let now = self.clock.now;
        let parent = actor.ppid.and_then(|ppid| self.processes.get(ppid));
        let mut flows = Vec::new();
        let mut candidate_forks = Vec::new();
        let mut has_claimed_fork = false;
        if let Some(parent) = parent {
            has_claimed_fork = forks::claim(&parent.unclaimed_forks, child.pid, now);
            let latest_first = || parent.unclaimed_forks.iter().rev();
            if let Some(fork) = latest_first().find(|fork| fork.returned_pid == child.pid) {
                child.descriptors = fork.descriptors.clone();
                flows.clone_from(&fork.inferred_flows);
            } else {
                candidate_forks.extend(latest_first().filter(|fork| fork.is_recent(now)).cloned());
                // If the parent's forks are logged and none fits, the child is older than the
                // parent's part of the log, and inherits nothing from it.
                if !candidate_forks.is_empty() || !parent.logged_kinds.contains(CallKinds::FORK) {
                    child.descriptors = parent.descriptors.clone();
                    flows.clone_from(&parent.inferred_flows);
                }
            }
        }
        // Without an exec, a child runs its real parent's executable.
        let differs_from_parent = !is_exec && parent.is_some_and(|parent| parent.exe != actor.exe);
        if !has_claimed_fork || differs_from_parent {
            let other_forks =
                forks::candidates_for_orphan(&self.unclaimed_forks, actor, is_exec, now);
            for fork in &other_forks {
                child
                    .possible_parents
                    .push(PossibleParent { key: fork.parent, fork_time: fork.time });
            }
            candidate_forks.splice(..0, other_forks);
        }
        for fork in candidate_forks {
            child.descriptors.add_missing_from(&fork.descriptors);
            inferred::prepend_missing(&mut flows, &fork.inferred_flows);
        }
        child.inherit_flows(&flows, self.logged_kinds, now, is_exec);
    }

    /// Notes that `child` may have been forked by its current parent, at any time until now, and
    /// whether it has another session than that parent.
    fn link_to_parent(&mut self, child: &mut Process, actor: &Actor) {
        let mut parent_session = None;
        if let Some(ppid) = actor.ppid.filter(|&ppid| ppid != 0 && ppid != child.pid) {
            let parent = self.take_or_create(ppid);
            let fork = parent.unclaimed_forks.iter().rfind(|fork| fork.returned_pid == child.pid);
            child.possible_parents.push(match fork {
                Some(fork) => PossibleParent { key: fork.parent, fork_time: fork.time },
                None => PossibleParent { key: parent.key, fork_time: self.clock.now },
            });
            parent_session = parent.session();
            self.processes.insert(parent);
        }
        child.is_session_root |= parent_session != actor.session;
    }

    /// Takes a process that another's event mentions out of the table, or creates it. The caller
    /// must put it back.
    pub fn take_or_create(&mut self, pid: u32) -> Box<Process> {
        let now = self.clock.now;
        let mut process = match self.processes.take(pid) {
            Some(process) => process,
            None => Process::new(self.new_key(KeyKind::Process), pid, ProcessState::Mentioned, now),
        };
        process.last_seen = now;
        process
    }

    /// Emits what has been waiting for the end of an image, since the log may say no more about it.
    pub fn retire(&mut self, process: &mut Process) {
        self.end_inferred_flows(process, self.presumed_end(process));
        if process.state == ProcessState::Mentioned {
            let ids = ProcessIds { pid: process.pid, inner_pid: None, uid: UNKNOWN_ID };
            let event = EventKind::TargetProcess { key: process.key, ids, exe: Path::default() };
            self.emit_at(process.image_start, NO_KEY, event);
        }
    }

    fn presumed_end(&self, process: &Process) -> BootNs {
        if self.logged_kinds.contains(CallKinds::EXIT) {
            return self.clock.now;
        }
        BootNs(process.last_seen.0.saturating_add(EXIT_GRACE_NS)).min(self.clock.now)
    }

    /// Ends a process that must have exited, because its pid has been reused or its host has
    /// rebooted.
    pub fn presume_exited(&mut self, process: &mut Process) {
        if !process.has_exited {
            self.retire(process);
            self.emit(process.key, EventKind::Hint(Hint::Exited.into()));
        }
    }

    /// Retires the processes that have been idle longest, if the table is full.
    pub fn retire_idle(&mut self) {
        for mut process in self.processes.evict(self.clock.now) {
            self.retire(&mut process);
        }
    }

    /// Retires one process, at the end of the log. Returns false if none is left.
    pub fn retire_one(&mut self) -> bool {
        let Some(mut process) = self.processes.drain_next() else { return false };
        self.retire(&mut process);
        true
    }

    /// Ends all processes, and forgets the state that does not survive a reboot.
    pub fn reboot(&mut self) {
        while let Some(mut process) = self.processes.drain_next() {
            self.presume_exited(&mut process);
        }
        self.processes = Default::default();
        self.unclaimed_forks = Default::default();
        self.pairing = Default::default();
        self.logins = Default::default();
    }
}
