//! Handles forks and exits, and the calls with which one process signals or traces another.
//!
//! A *key* is the hash by which Backtrail's events refer to a process or an object. A fork is
//! *unclaimed* while its child has not appeared in the log.

use backtrail_event::{EventKind, Inference, Key, KeyKind, ProcessIds};

use super::EventHandler;
use crate::linux::CLONE_THREAD;
use crate::replay::state::PossibleParent;
use crate::replay::state::forks::UnclaimedFork;
use crate::{Call, CallDetail, Syscall};

impl EventHandler<'_> {
    /// Handles a fork that returned `child_pid`. `child_ppid` is the parent that the events of that
    /// pid give, if it has any soon.
    pub(super) fn fork(&mut self, call: Call, child_pid: u32, child_ppid: Option<u32>) {
        let is_thread = call.syscall == Syscall::Clone && call.args[0] & CLONE_THREAD != 0;
        if is_thread || child_pid == self.process.pid {
            return;
        }
        // The pid may be a thread's, or be from a namespace and belong to another process in the
        // log.
        let is_pid_free =
            || self.host.processes.get(child_pid).is_none_or(|other| other.has_exited);
        if child_ppid.is_some_and(|ppid| ppid == self.process.pid || is_pid_free()) {
            self.create_child(child_pid);
        } else {
            self.remember_unclaimed_fork(child_pid);
        }
    }

    fn create_child(&mut self, pid: u32) {
        if let Some(mut previous_owner) = self.host.processes.take(pid) {
            self.host.presume_exited(&mut previous_owner);
        }
        let now = self.now();
        let mut child = self.process.fork(self.host.new_key(KeyKind::Process), pid, now);
        child.inherit_flows(&self.process.inferred_flows, self.host.logged_kinds, now, false);
        let ids = ProcessIds { pid, inner_pid: None, ..self.process_ids() };
        self.emit(EventKind::Fork { child: child.key, entered: self.latest_start(), ids });
        self.host.processes.insert(child);
    }

    fn remember_unclaimed_fork(&mut self, returned_pid: u32) {
        let fork = UnclaimedFork {
            returned_pid,
            parent: self.process.key,
            time: self.now(),
            parent_exe: self.process.exe.clone(),
            ancestors: self.host.processes.ancestors(self.process.ppid).collect(),
            descriptors: self.process.descriptors.clone(),
            inferred_flows: self.process.inferred_flows.clone(),
            is_claimed: false.into(),
        };
        fork.enqueue(&mut self.process.unclaimed_forks, &mut self.host.unclaimed_forks);
    }

    /// Emits an inferred fork to the current image from each of the process's possible parents.
    pub(super) fn emit_inferred_forks(&mut self) {
        for PossibleParent { key, fork_time } in std::mem::take(&mut self.process.possible_parents)
        {
            self.host.infer_between(Inference::Fork, key, self.process.key, fork_time, fork_time);
        }
    }

    /// Ends the process, unless it has exited already. `status` is encoded as `wait` reports it.
    pub(super) fn exit(&mut self, status: u32) {
        if self.process.has_exited {
            return;
        }
        self.process.has_exited = true;
        self.host.end_inferred_flows(self.process, self.host.clock.now);
        self.emit(EventKind::Exit { status });
    }

    pub(super) fn signal(&mut self, pid: i32) {
        if let Some(key) = self.target_process(pid) {
            self.emit(EventKind::SignalOrPtrace { key, is_signal: true, busy_until: None });
        }
    }

    pub(super) fn write_to_process(&mut self, pid: i32) {
        if let Some(key) = self.target_process(pid) {
            self.emit(EventKind::SignalOrPtrace { key, is_signal: false, busy_until: None });
        }
    }

    pub(super) fn read_from_process(&mut self, pid: i32) {
        if let Some(key) = self.target_process(pid) {
            self.emit_read(key);
        }
    }

    /// Returns the key of the other process that the call acted on, or `None` for a process group
    /// or the caller itself. The sensor's pid for the target overrides `pid`, which is in the
    /// caller's namespace.
    pub(super) fn target_process(&mut self, pid: i32) -> Option<Key> {
        let pid = match self.event.detail {
            Some(CallDetail::TargetPid(pid)) => pid,
            _ => u32::try_from(pid).ok()?,
        };
        if pid == 0 || pid == self.process.pid {
            return None;
        }
        let target = self.host.take_or_create(pid);
        let key = target.key;
        self.host.processes.insert(target);
        Some(key)
    }
}
