//! Forks whose child has not been heard of. In a pid namespace a fork returns another pid than the child
//! has in the log, and an orphan names another parent than the one that forked it.

use std::cell::Cell;
use std::collections::VecDeque;
use std::rc::Rc;

use backtrail_event::{BootNs, Key};
use serde::{Deserialize, Serialize};

use super::descriptors::Table;
use super::holdings::Holding;
use crate::Actor;

const MAX_OF_PARENT: usize = 16;
const MAX_OF_HOST: usize = 1024;
const MAX_PARENTS_OF_ORPHAN: usize = 4;
const RECENT_NS: u64 = 10_000_000_000;

#[derive(Serialize, Deserialize)]
pub(super) struct Unclaimed {
    pub pid: u32,
    pub parent: Key,
    pub time: BootNs,
    pub exe: Vec<u8>,
    /// Of the parent. One of them, or pid 1, takes its orphans.
    pub ancestors: Vec<u32>,
    pub table: Table,
    pub holdings: Vec<Holding>,
    /// As many children have been heard of as the parent had forked by then.
    pub is_explained: Cell<bool>,
}

/// The latest come last.
pub(super) type Forks = VecDeque<Rc<Unclaimed>>;

impl Unclaimed {
    pub fn is_recent(&self, now: BootNs) -> bool {
        now.0 < self.time.0.saturating_add(RECENT_NS)
    }

    pub fn add_to(self, parent: &mut Forks, host: &mut Forks) {
        let fork = Rc::new(self);
        parent.push_back(fork.clone());
        let old = parent.drain(..parent.len().saturating_sub(MAX_OF_PARENT));
        old.for_each(|old| old.is_explained.set(true));
        if host.len() >= MAX_OF_HOST {
            host.retain(|fork| !fork.is_explained.get());
            host.drain(..host.len().saturating_sub(MAX_OF_HOST / 2));
        }
        host.push_back(fork);
    }
}

/// Returns whether one of a parent's forks is left to account for a new child.
pub(super) fn explain(parent: &Forks, child: u32, now: BootNs) -> bool {
    let mut open = parent.iter().filter(|fork| !fork.is_explained.get());
    let own = open.clone().find(|fork| fork.pid == child);
    let Some(fork) = own.or_else(|| open.find(|fork| fork.is_recent(now))) else { return false };
    fork.is_explained.set(true);
    true
}

/// The forks that may have made an orphan. `may_be_any` if its program says nothing of its parent's.
pub(super) fn of_orphan(
    host: &Forks,
    actor: &Actor,
    may_be_any: bool,
    now: BootNs,
) -> Vec<Rc<Unclaimed>> {
    let fits = |fork: &&Rc<Unclaimed>| {
        !fork.is_explained.get()
            && (fork.pid == actor.pid || fork.is_recent(now))
            && (may_be_any || fork.exe == actor.exe)
            && actor.ppid.is_some_and(|ppid| ppid == 1 || fork.ancestors.contains(&ppid))
    };
    let all = host.iter().rev().filter(fits);
    match all.clone().find(|fork| fork.pid == actor.pid) {
        Some(own) => vec![own.clone()],
        None => all.take(MAX_PARENTS_OF_ORPHAN).cloned().collect(),
    }
}
