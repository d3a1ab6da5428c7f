//! Keeps the forks whose child has not appeared in the log, so that a later process can claim one.
//!
//! In a pid namespace, a fork returns another pid than the child has in the log. And an orphan
//! names another parent than the one that forked it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use backtrail_event::{BootNs, Key};
use serde::{Deserialize, Serialize};

use super::descriptors::DescriptorTable;
use super::inferred::InferredFlow;
use crate::Actor;

const MAX_FORKS_PER_PARENT: usize = 16;
const MAX_FORKS_PER_HOST: usize = 1024;
const MAX_CANDIDATES_PER_ORPHAN: usize = 4;
/// For this long, a fork can be claimed by a child that has another pid than it returned.
const CLAIM_WINDOW_NS: u64 = 10_000_000_000;

/// A fork, with a snapshot of what its child inherited.
#[derive(Serialize, Deserialize)]
pub struct UnclaimedFork {
    pub returned_pid: u32,
    pub parent: Key,
    pub time: BootNs,
    pub parent_exe: Vec<u8>,
    /// The pids of the parent's ancestors. One of them, or pid 1, adopts the parent's orphans.
    pub ancestors: Vec<u32>,
    pub descriptors: DescriptorTable,
    pub inferred_flows: Vec<InferredFlow>,
    /// Whether a child has been counted against this fork. That child may really be of another of
    /// the parent's forks, so the snapshot stays available.
    pub is_claimed: Cell<bool>,
}

/// Forks in the order of their times. Each is in its parent's queue and in the host's.
pub type ForkQueue = VecDeque<Rc<UnclaimedFork>>;

impl UnclaimedFork {
    pub fn is_recent(&self, now: BootNs) -> bool {
        now.0 < self.time.0.saturating_add(CLAIM_WINDOW_NS)
    }

    pub fn enqueue(self, parent_queue: &mut ForkQueue, host_queue: &mut ForkQueue) {
        let fork = Rc::new(self);
        parent_queue.push_back(fork.clone());
        let excess = parent_queue.len().saturating_sub(MAX_FORKS_PER_PARENT);
        for dropped in parent_queue.drain(..excess) {
            dropped.is_claimed.set(true);
        }
        if host_queue.len() >= MAX_FORKS_PER_HOST {
            host_queue.retain(|fork| !fork.is_claimed.get());
            host_queue.drain(..host_queue.len().saturating_sub(MAX_FORKS_PER_HOST / 2));
        }
        host_queue.push_back(fork);
    }
}

/// Counts a new child against one of its parent's forks: the one that returned its pid, or else the
/// oldest recent one. Returns false if none is left.
pub fn claim(parent_queue: &ForkQueue, child_pid: u32, now: BootNs) -> bool {
    let unclaimed = || parent_queue.iter().filter(|fork| !fork.is_claimed.get());
    let exact = unclaimed().find(|fork| fork.returned_pid == child_pid);
    let Some(fork) = exact.or_else(|| unclaimed().find(|fork| fork.is_recent(now))) else {
        return false;
    };
    fork.is_claimed.set(true);
    true
}

/// Returns the forks that may have made `orphan`, latest first. Unless it `has_execed`, it must
/// still be running its parent's executable.
pub fn candidates_for_orphan(
    host_queue: &ForkQueue,
    orphan: &Actor,
    has_execed: bool,
    now: BootNs,
) -> Vec<Rc<UnclaimedFork>> {
    let candidates = host_queue.iter().rev().filter(|fork| {
        !fork.is_claimed.get()
            && (fork.returned_pid == orphan.pid || fork.is_recent(now))
            && (has_execed || fork.parent_exe == orphan.exe)
            && orphan.ppid.is_some_and(|ppid| ppid == 1 || fork.ancestors.contains(&ppid))
    });
    match candidates.clone().find(|fork| fork.returned_pid == orphan.pid) {
        Some(exact) => vec![exact.clone()],
        None => candidates.take(MAX_CANDIDATES_PER_ORPHAN).cloned().collect(),
    }
}
