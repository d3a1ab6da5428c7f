//! The processes that may still be running, by pid.
//!
//! If another sensor's log does not record exits, any process in it may still be running. To bound
//! memory use, the processes that have been idle longest are *retired*: the table keeps only their
//! parent's pid and their *key*, the 64-bit hash by which records refer to a process.

use std::collections::VecDeque;

use backtrail_event::{BootNs, Key};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::process::{Process, ProcessState};

const MAX_ANCESTORS: usize = 8;
const MAX_LIVE: usize = 20_000;
const MAX_EXITED: usize = MAX_LIVE / 4;
const EVICTION_BATCH: usize = MAX_LIVE / 8;
/// The size of each of the two generations of retired processes.
const MAX_RETIRED: usize = 100_000;
/// A process stays in the table this long after its exit, because its other threads can still
/// return from system calls.
const LINGER_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Exit {
    time: BootNs,
    pid: u32,
}

#[derive(Serialize, Deserialize)]
struct RetiredProcess {
    key: Key,
    ppid: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct ProcessTable {
    live: HashMap<u32, Box<Process>>,
    /// The processes in `live` that have exited, oldest first.
    exits: VecDeque<Exit>,
    retired: HashMap<u32, RetiredProcess>,
    /// The previous generation of `retired`, which is dropped when that is full again.
    retired_earlier: HashMap<u32, RetiredProcess>,
    /// The pids that [`drain_next`](Self::drain_next) has yet to return. It pops them from the end,
    /// so the most recently seen process comes first.
    drain_order: Vec<u32>,
}

impl ProcessTable {
    /// Returns a process that has not been retired.
    pub fn get(&self, pid: u32) -> Option<&Process> {
        self.live.get(&pid).map(|process| &**process)
    }

    /// Iterates over `ppid` and the pids of its nearest ancestors.
    pub fn ancestors(&self, ppid: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(ppid, |&pid| self.get(pid)?.ppid).take(MAX_ANCESTORS)
    }

    /// Removes and returns a process. A retired one comes back with only its key and its parent.
    pub fn take(&mut self, pid: u32) -> Option<Box<Process>> {
        if let Some(process) = self.live.remove(&pid) {
            return Some(process);
        }
        let retired = self.retired.remove(&pid).or_else(|| self.retired_earlier.remove(&pid))?;
        let mut process = Process::new(retired.key, pid, ProcessState::Retired, BootNs(0));
        process.ppid = retired.ppid;
        Some(process)
    }

    pub fn insert(&mut self, process: Box<Process>) {
        if process.has_exited {
            self.exits.push_back(Exit { time: process.last_seen, pid: process.pid });
        }
        self.live.insert(process.pid, process);
    }

    /// Drops the processes that exited a while ago. If the table is still full, also removes those
    /// that have been idle longest, and returns them so that the caller can end their open flows.
    pub fn evict(&mut self, now: BootNs) -> Vec<Process> {
        while let Some(&Exit { time, pid }) = self.exits.front()
            && (time.0.saturating_add(LINGER_NS) < now.0 || self.exits.len() > MAX_EXITED)
        {
            self.exits.pop_front();
            if self.live.get(&pid).is_some_and(|process| process.has_exited) {
                self.live.remove(&pid);
            }
        }
        let mut evicted = Vec::new();
        if self.live.len() <= MAX_LIVE {
            return evicted;
        }
        if self.retired.len() > MAX_RETIRED {
            self.retired_earlier = std::mem::take(&mut self.retired);
        }
        for pid in self.pids_by_last_seen().into_iter().take(EVICTION_BATCH) {
            let Some(process) = self.live.remove(&pid) else { continue };
            if !process.has_exited {
                self.retired.insert(pid, RetiredProcess { key: process.key, ppid: process.ppid });
            }
            evicted.push(*process);
        }
        evicted
    }

    /// Removes and returns one process. Repeated calls empty the table in a reproducible order.
    pub fn drain_next(&mut self) -> Option<Box<Process>> {
        if self.drain_order.is_empty() {
            self.drain_order = self.pids_by_last_seen();
        }
        self.live.remove(&self.drain_order.pop()?)
    }

    fn pids_by_last_seen(&self) -> Vec<u32> {
        let mut order: Vec<_> =
            self.live.values().map(|process| (process.last_seen, process.pid)).collect();
        order.sort_unstable();
        order.into_iter().map(|(_, pid)| pid).collect()
    }
}
