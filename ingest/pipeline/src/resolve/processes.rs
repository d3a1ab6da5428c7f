//! The resolver's table of live processes, and the facts and edges that describe them. An entry is
//! one process *image*: it begins with a fork or an exec, and ends with the next exec or the exit.
//! Checkpoints store these types by position, so their fields must keep their order.
//!
//! A process's *context* is its credentials, login session and cgroup. Its *units* are pieces of
//! its threads' work, such as requests, which `units.rs` explains.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use backtrail_event::{Context, ProcessIds, Range, Unit, argv_bytes};
use backtrail_graph::{
    Batch, Description, Detail, Edge, Kind, ObjectId, Op, PLACEHOLDER_IDS, Program, Span, Time,
};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::mappings::{MappedFile, Mappings};
use super::units::UnitMemory;
use super::{Boot, contexts};

const MAX_RECENT_CHILDREN: usize = 64;
/// The most units per process that are remembered as described. A unit that is forgotten is merely
/// described again.
const MAX_REMEMBERED_UNITS: usize = 4096;
/// The most processes in the table. Only lost exit events can make it reach this size.
const MAX_LIVE: usize = 100_000;
/// When memory is short, processes are assumed to have exited unseen only if the table has more
/// than this many.
const MAX_PLAUSIBLY_LIVE: usize = 20_000;
/// The most users that are remembered as described.
const MAX_USERS: usize = 65_536;

#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    /// The process's executable, arguments and ids. It is `None` until an event describes them.
    pub program: Option<Program>,
    pub exe: Option<ObjectId>,
    pub context: Option<Arc<Context>>,
    /// The container's id according to `context`, or empty outside containers.
    pub container: Vec<u8>,
    /// The time of the process's fork or latest image event. The recorder repeats that event in
    /// each window in which the process is active.
    pub last_seen: Time,
    /// The number of entries in the process's timeline, by the name of their event.
    pub action_counts: BTreeMap<String, usize>,
    pub mappings: Mappings,
    pub unit_memory: UnitMemory,
    described_units: HashSet<Unit>,
    /// The latest children with their start times, newest first.
    recent_children: VecDeque<(ObjectId, Time)>,
}

impl Process {
    fn new(mappings: Mappings) -> Self {
        Self {
            program: None,
            exe: None,
            context: None,
            container: Vec::new(),
            last_seen: Time::MIN,
            action_counts: BTreeMap::new(),
            mappings,
            unit_memory: UnitMemory::default(),
            described_units: HashSet::default(),
            recent_children: VecDeque::new(),
        }
    }

    fn memory_bytes(&self) -> usize {
        let program = self.program.as_ref().map_or(0, |program| {
            let script = program.script.as_ref().map_or(0, Vec::len);
            program.exe.len() + program.cwd.len() + script + argv_bytes(&program.argv)
        });
        // A parent and its children share one context, so each counts its share.
        let context = self.context.as_ref().map_or(0, |context| {
            let cgroups = context.cgroup.bytes.len() + context.legacy_cgroup.bytes.len();
            (size_of::<Context>() + cgroups) / Arc::strong_count(context)
        });
        let units =
            self.unit_memory.memory_bytes() + self.described_units.len() * size_of::<Unit>();
        // The nodes of a map are about half full, which doubles its size.
        size_of::<Self>() + program + context + 2 * (self.mappings.memory_bytes() + units)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Processes {
    live: HashMap<ObjectId, Process>,
    pub user_names: HashMap<u32, Vec<u8>>,
    /// Each user id that has been described, and whether its name was known then.
    described_users: HashSet<(u32, bool)>,
    /// An estimate of how many bytes all forks so far have copied.
    pub copied_bytes: u64,
}

impl Processes {
    pub fn get_or_insert(&mut self, id: ObjectId) -> &mut Process {
        self.live.entry(id).or_insert_with(|| Process::new(Mappings::new(id)))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Process> {
        self.live.get(&id)
    }

    /// Adds `child` as a copy of the process `id`, including its mappings. `call` is the time from
    /// the entry of the fork to its return.
    pub fn fork(
        &mut self,
        id: ObjectId,
        child: ObjectId,
        child_ids: ProcessIds,
        call: Span,
        boot: &Boot,
        batch: &mut Batch,
    ) {
        let ProcessIds { pid, inner_pid, uid } = child_ids;
        let parent = self.get_or_insert(id);
        parent.recent_children.push_front((child, call.end));
        parent.recent_children.truncate(MAX_RECENT_CHILDREN);
        let copy = Process {
            program: Some(Program {
                pid,
                inner_pid,
                uid,
                ..parent.program.clone().unwrap_or_default()
            }),
            exe: parent.exe,
            context: parent.context.clone(),
            container: parent.container.clone(),
            last_seen: call.end,
            unit_memory: parent.unit_memory.fork(id, call.end, boot, batch),
            ..Process::new(parent.mappings.fork(child, call))
        };
        self.copied_bytes += copy.memory_bytes() as u64;
        self.live.insert(child, copy);
        batch.add_fact(child, call.end, Detail::Started);
        self.describe(child, call.end, boot, batch);
        self.describe_context(child, call.end, batch);
    }

    /// Adds a mapping to a process, and to each child that another of its threads forked during the
    /// call, because such a child may have inherited it.
    pub fn map(
        &mut self,
        id: ObjectId,
        mapped: MappedFile,
        range: Range,
        call: Span,
        batch: &mut Batch,
    ) {
        let process = self.get_or_insert(id);
        process.mappings.map(mapped, range, call, batch);
        let children = process.recent_children.iter().copied();
        let overlapping: Vec<_> = children.take_while(|&(_, start)| start > call.start).collect();
        for (child, start) in overlapping {
            if let Some(child) = self.live.get_mut(&child) {
                child.mappings.pin(mapped, start);
            }
        }
    }

    /// Returns the node of a unit of the process `id`, and describes it when it is first seen.
    pub fn unit_node(
        &mut self,
        id: ObjectId,
        unit: Unit,
        time: Time,
        boot: &Boot,
        batch: &mut Batch,
    ) -> ObjectId {
        let process = self.get_or_insert(id);
        let node = id.child(Kind::Unit, [unit.0, 0]);
        if process.described_units.len() >= MAX_REMEMBERED_UNITS {
            process.described_units.clear();
        }
        if process.described_units.insert(unit) {
            let program = process.program.as_ref();
            let description = Description::Unit {
                process: id,
                pid: program.map(|program| program.pid),
                exe: program.map(|program| program.exe.clone()).unwrap_or_default(),
                number: unit.number(),
                is_guessed: unit.is_guessed(),
            };
            batch.add_fact(node, time, boot.described(description));
        }
        node
    }

    /// Adds the description of a process to the batch, with an edge from its user.
    pub fn describe(&mut self, id: ObjectId, time: Time, boot: &Boot, batch: &mut Batch) {
        let Some(mut program) = self.live.get(&id).and_then(|process| process.program.clone())
        else {
            return;
        };
        program.user = self.user_names.get(&program.uid).cloned();
        self.run_as(id, program.uid, time, boot, batch);
        batch.add_fact(id, time, boot.described(Description::Process(Box::new(program))));
    }

    /// Adds the context of a process to the batch, if it is known.
    pub fn describe_context(&self, id: ObjectId, time: Time, batch: &mut Batch) {
        if let Some(context) = self.get(id).and_then(|process| process.context.as_deref()) {
            let stored = contexts::stored_context(context, &self.user_names);
            batch.add_fact(id, time, Detail::Context(Box::new(stored)));
        }
    }

    /// Adds an edge from the user `uid` to a process, unless the log gives neither the user's real
    /// id nor a name.
    pub fn run_as(&mut self, id: ObjectId, uid: u32, time: Time, boot: &Boot, batch: &mut Batch) {
        let name = self.user_names.get(&uid);
        if name.is_none() && PLACEHOLDER_IDS.contains(&uid) {
            return;
        }
        if self.described_users.insert((uid, name.is_some())) {
            let user = Description::User { uid, name: name.cloned() };
            batch.add_fact(boot.user(uid), time, boot.described(user));
        }
        batch.add_edge(Edge::new(boot.user(uid), id, Op::Run, Span::instant(time)));
    }

    /// Removes a process, and ends its mappings. `status` is its wait status, if that is known.
    pub fn end(&mut self, id: ObjectId, time: Time, status: Option<u32>, batch: &mut Batch) {
        batch.add_fact(id, time, Detail::Ended { status });
        if let Some(process) = self.live.remove(&id) {
            process.mappings.close(time, batch);
        }
    }

    /// Adds the mappings that are still in place to the batch, as edges without an end.
    pub fn flush(&mut self, batch: &mut Batch) {
        for process in self.live.values_mut() {
            process.mappings.flush(batch);
        }
    }

    pub fn memory_bytes(&self) -> usize {
        let users = self.user_names.values().map(|name| size_of_val(name) + name.len());
        self.live.values().map(Process::memory_bytes).chain(users).sum()
    }

    /// Forgets the less recently seen half of the processes, if there are more than can plausibly be
    /// running. Returns whether it did.
    pub fn forget_quiet(&mut self, batch: &mut Batch) -> bool {
        let has_too_many = self.live.len() > MAX_PLAUSIBLY_LIVE;
        if has_too_many {
            self.retain_latest(self.live.len() / 2, batch);
        }
        has_too_many
    }

    /// Forgets all but the `count` processes that were seen last. The others' mappings never end.
    fn retain_latest(&mut self, count: usize, batch: &mut Batch) {
        let mut by_age: Vec<_> =
            self.live.iter().map(|(&id, process)| (process.last_seen, id)).collect();
        by_age.sort_unstable();
        for (_, id) in &by_age[..by_age.len() - count] {
            if let Some(mut process) = self.live.remove(id) {
                process.mappings.flush(batch);
            }
        }
    }

    /// Brings the tables within their entry limits.
    pub fn trim(&mut self, batch: &mut Batch) {
        if self.live.len() > MAX_LIVE {
            self.retain_latest(MAX_LIVE / 2, batch);
        }
        if self.described_users.len() > MAX_USERS {
            self.described_users.clear();
        }
    }

    /// Removes all processes at the end of the log, and ends their mappings at `time`.
    pub fn finish(&mut self, time: Time, batch: &mut Batch) {
        for (_, process) in self.live.drain() {
            process.mappings.close(time, batch);
        }
    }
}
