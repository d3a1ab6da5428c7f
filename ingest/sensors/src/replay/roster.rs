//! The processes that may still be running. Without records of exits that is all of them, so those that
//! have long been quiet are retired, and remembered only by key.

use std::collections::VecDeque;
use std::sync::Arc;

use backtrail_event::{BootNs, Context, Key};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::descriptors::Table;
use super::forks::Forks;
use super::holdings::Holding;
use crate::kinds::Kinds;
use crate::{Actor, SharedBytes};

const MAX_ANCESTORS: usize = 8;
const MAX_LIVE: usize = 20_000;
/// Up to twice as many are remembered.
const MAX_RETIRED: usize = 100_000;
/// Other threads can end calls after one has ended the process.
const LINGER_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    /// Known only as another's parent or target.
    Mentioned,
    /// Its own report is in hand, and its start was not seen.
    New,
    /// It has a node, and what its image is has been forgotten.
    Retired,
    Described,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    /// Of its present image.
    pub key: Key,
    pub pid: u32,
    pub ppid: Option<u32>,
    pub standing: Standing,
    #[serde(with = "serde_bytes")]
    pub exe: Vec<u8>,
    pub cwd: SharedBytes,
    pub arguments_hash: u64,
    pub context: Option<Box<Context>>,
    /// What the context was last worked out from.
    pub actor: Option<Arc<Actor>>,
    /// When its image began, and when it was last seen.
    pub born: BootNs,
    pub last: BootNs,
    pub has_ended: bool,
    /// Whether its fork was seen, so that its pid is surely not another's by now.
    pub was_forked: bool,
    /// Whether a call of its own to rename has been reported.
    pub has_renamed: bool,
    /// What has yet to be told: who may have forked it and when, and that no parent has its session.
    pub forks: Vec<(Key, BootNs)>,
    pub is_session_root: bool,
    pub table: Table,
    pub holdings: Vec<Holding>,
    #[serde(with = "crate::shared::queue")]
    pub unclaimed: Forks,
    /// The calls that are known to be logged for it, and for which rules and users that is known.
    pub kinds: Kinds,
    kinds_for: (u64, Option<u32>, Option<u32>),
}

impl Process {
    pub fn new(key: Key, pid: u32, standing: Standing, now: BootNs) -> Box<Self> {
        Box::new(Self {
            key,
            pid,
            ppid: None,
            standing,
            exe: Vec::new(),
            cwd: SharedBytes::default(),
            arguments_hash: 0,
            context: None,
            actor: None,
            born: now,
            last: now,
            has_ended: false,
            was_forked: false,
            has_renamed: false,
            forks: Vec::new(),
            is_session_root: false,
            table: Table::new(key),
            holdings: Vec::new(),
            unclaimed: Forks::new(),
            kinds: Kinds::default(),
            kinds_for: Default::default(),
        })
    }

    /// It has no holdings yet.
    pub fn child(&self, key: Key, pid: u32, now: BootNs) -> Box<Self> {
        Box::new(Self {
            ppid: Some(self.pid),
            exe: self.exe.clone(),
            cwd: self.cwd.clone(),
            context: self.context.clone(),
            table: self.table.clone(),
            kinds: self.kinds,
            kinds_for: self.kinds_for,
            ..*Self::new(key, pid, Standing::Described, now)
        })
    }

    pub fn learn_rules(&mut self, kinds: Kinds, rules: u64, actor: &Actor) {
        let now = (rules, actor.user.uid, actor.login_user.uid);
        if std::mem::replace(&mut self.kinds_for, now) != now {
            self.kinds = Kinds::default();
        }
        self.kinds |= kinds;
    }

    pub fn session(&self) -> Option<u32> {
        self.context.as_ref()?.session
    }
}

type Retired = HashMap<u32, (Key, Option<u32>)>;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Roster {
    live: HashMap<u32, Box<Process>>,
    ended: VecDeque<(BootNs, u32)>,
    /// Keys and parents. The first are the more recent.
    retired: [Retired; 2],
    /// Those that the end of the log has yet to retire.
    leaving: Vec<u32>,
}

impl Roster {
    pub fn find(&self, pid: u32) -> Option<&Process> {
        self.live.get(&pid).map(|process| &**process)
    }

    /// From `parent` up.
    pub fn ancestors(&self, parent: Option<u32>) -> impl Iterator<Item = u32> {
        std::iter::successors(parent, |&pid| self.find(pid)?.ppid).take(MAX_ANCESTORS)
    }

    pub fn take(&mut self, pid: u32) -> Option<Box<Process>> {
        self.live.remove(&pid).or_else(|| {
            let (key, ppid) = self.retired.iter_mut().find_map(|retired| retired.remove(&pid))?;
            let mut process = Process::new(key, pid, Standing::Retired, BootNs(0));
            process.ppid = ppid;
            Some(process)
        })
    }

    pub fn put(&mut self, process: Box<Process>) {
        if process.has_ended {
            self.ended.push_back((process.last, process.pid));
        }
        self.live.insert(process.pid, process);
    }

    /// Returns those that must be retired.
    pub fn trim(&mut self, now: BootNs) -> Vec<Process> {
        while let Some(&(time, pid)) = self.ended.front()
            && (time.0.saturating_add(LINGER_NS) < now.0 || self.ended.len() > MAX_LIVE / 4)
        {
            self.ended.pop_front();
            if self.live.get(&pid).is_some_and(|process| process.has_ended) {
                self.live.remove(&pid);
            }
        }
        if self.live.len() <= MAX_LIVE {
            return Vec::new();
        }
        if self.retired[0].len() > MAX_RETIRED {
            self.retired = [Retired::default(), std::mem::take(&mut self.retired[0])];
        }
        let mut pids = self.by_age();
        pids.truncate(MAX_LIVE / 8);
        let quiet = Vec::from_iter(pids.iter().filter_map(|pid| self.live.remove(pid).map(|p| *p)));
        let running = quiet.iter().filter(|process| !process.has_ended);
        self.retired[0].extend(running.map(|process| (process.pid, (process.key, process.ppid))));
        quiet
    }

    fn by_age(&self) -> Vec<u32> {
        let mut all = Vec::from_iter(self.live.values().map(|process| (process.last, process.pid)));
        all.sort_unstable();
        all.into_iter().map(|(_, pid)| pid).collect()
    }

    pub fn take_any(&mut self) -> Option<Box<Process>> {
        if self.leaving.is_empty() {
            self.leaving = self.by_age();
        }
        self.live.remove(&self.leaving.pop()?)
    }
}
