//! The live process images.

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
/// Forgetting one only has it described again.
const MAX_REMEMBERED_UNITS: usize = 4096;
/// Only exits that were lost can make this many.
const MAX_LIVE: usize = 100_000;
/// When memory is short, processes are taken to have exited unseen only if there are more than this.
const MAX_PLAUSIBLY_LIVE: usize = 20_000;
const MAX_USERS: usize = 65_536;

#[derive(Serialize, Deserialize)]
pub(super) struct Process {
    /// `None` until a record describes it.
    pub program: Option<Program>,
    pub exe: Option<ObjectId>,
    pub context: Option<Arc<Context>>,
    /// That of `context`, or empty.
    pub container: Vec<u8>,
    /// When it was last described, which an active process is in each window.
    pub last_seen: Time,
    /// How many entries of each event its timeline has.
    pub action_counts: BTreeMap<String, usize>,
    pub mappings: Mappings,
    pub unit_memory: UnitMemory,
    described_units: HashSet<Unit>,
    /// The latest, with when each began.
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
        // The processes of a fork share their context.
        let context = self.context.as_ref().map_or(0, |context| {
            let cgroups = context.cgroup.bytes.len() + context.legacy_cgroup.bytes.len();
            (size_of::<Context>() + cgroups) / Arc::strong_count(context)
        });
        let units =
            self.unit_memory.memory_bytes() + self.described_units.len() * size_of::<Unit>();
        // A map's nodes are about half full.
        size_of::<Self>() + program + context + 2 * (self.mappings.memory_bytes() + units)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Processes {
    live: HashMap<ObjectId, Process>,
    pub user_names: HashMap<u32, Vec<u8>>,
    described_users: HashSet<(u32, bool)>,
    /// About how much forks have copied in all, which a few bytes of a log can ask for.
    pub copied_bytes: u64,
}

impl Processes {
    pub fn get_or_insert(&mut self, id: ObjectId) -> &mut Process {
        self.live.entry(id).or_insert_with(|| Process::new(Mappings::new(id)))
    }

    pub fn get(&self, id: ObjectId) -> Option<&Process> {
        self.live.get(&id)
    }

    /// The child is a copy of its parent, mappings and all.
    pub fn fork(
        &mut self,
        id: ObjectId,
        (child, owner): (ObjectId, ProcessIds),
        call: Span,
        origin: &Boot,
        out: &mut Batch,
    ) {
        let (parent, ProcessIds { pid, inner_pid, uid }) = (self.get_or_insert(id), owner);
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
            unit_memory: parent.unit_memory.fork(id, call.end, origin, out),
            ..Process::new(parent.mappings.fork(child, call))
        };
        self.copied_bytes += copy.memory_bytes() as u64;
        self.live.insert(child, copy);
        out.add_fact(child, call.end, Detail::Started);
        self.describe(child, call.end, origin, out);
        self.describe_context(child, call.end, out);
    }

    /// A child that another thread forked during the call may have the mapping too.
    pub fn map(
        &mut self,
        id: ObjectId,
        mapped: MappedFile,
        range: Range,
        call: Span,
        out: &mut Batch,
    ) {
        let process = self.get_or_insert(id);
        process.mappings.map(mapped, range, call, out);
        let overlapping = process.recent_children.iter().take_while(|(_, born)| *born > call.start);
        for (child, born) in Vec::from_iter(overlapping.copied()) {
            self.live.entry(child).and_modify(|child| child.mappings.pin(mapped, born));
        }
    }

    /// The unit's node, which is described when it is first seen.
    pub fn unit_node(
        &mut self,
        id: ObjectId,
        unit: Unit,
        time: Time,
        origin: &Boot,
        out: &mut Batch,
    ) -> ObjectId {
        let (process, node) = (self.get_or_insert(id), id.child(Kind::Unit, [unit.0, 0]));
        if process.described_units.len() >= MAX_REMEMBERED_UNITS {
            process.described_units.clear();
        }
        if process.described_units.insert(unit) {
            let description = Description::Unit {
                process: id,
                pid: process.program.as_ref().map(|program| program.pid),
                exe: process
                    .program
                    .as_ref()
                    .map(|program| program.exe.clone())
                    .unwrap_or_default(),
                number: unit.number(),
                is_guessed: unit.is_guessed(),
            };
            out.add_fact(node, time, origin.described(description));
        }
        node
    }

    /// Stores what is known of a process, and ties it to its user.
    pub fn describe(&mut self, id: ObjectId, time: Time, origin: &Boot, out: &mut Batch) {
        let Some(mut program) = self.live.get(&id).and_then(|process| process.program.clone())
        else {
            return;
        };
        program.user = self.user_names.get(&program.uid).cloned();
        self.run_as(id, program.uid, time, origin, out);
        out.add_fact(id, time, origin.described(Description::Process(Box::new(program))));
    }

    pub fn describe_context(&self, id: ObjectId, time: Time, out: &mut Batch) {
        if let Some(context) = self.get(id).and_then(|process| process.context.as_deref()) {
            out.add_fact(
                id,
                time,
                Detail::Context(Box::new(contexts::stored_context(context, &self.user_names))),
            );
        }
    }

    pub fn run_as(&mut self, id: ObjectId, uid: u32, time: Time, origin: &Boot, out: &mut Batch) {
        let name = self.user_names.get(&uid);
        if name.is_none() && PLACEHOLDER_IDS.contains(&uid) {
            return;
        }
        if self.described_users.insert((uid, name.is_some())) {
            let user = Description::User { uid, name: name.cloned() };
            out.add_fact(origin.user(uid), time, origin.described(user));
        }
        out.add_edge(Edge::new(origin.user(uid), id, Op::Run, Span::instant(time)));
    }

    pub fn end(&mut self, id: ObjectId, time: Time, status: Option<u32>, out: &mut Batch) {
        out.add_fact(id, time, Detail::Ended { status });
        if let Some(process) = self.live.remove(&id) {
            process.mappings.close(time, out);
        }
    }

    pub fn flush(&mut self, out: &mut Batch) {
        self.live.values_mut().for_each(|process| process.mappings.flush(out));
    }

    pub fn memory_bytes(&self) -> usize {
        let users = self.user_names.values().map(|name| size_of_val(name) + name.len());
        self.live.values().map(Process::memory_bytes).chain(users).sum()
    }

    /// Forgets the quieter half, if there are more than can all be running. Returns whether it did.
    pub fn forget_quiet(&mut self, out: &mut Batch) -> bool {
        let has_too_many = self.live.len() > MAX_PLAUSIBLY_LIVE;
        if has_too_many {
            self.retain_latest(self.live.len() / 2, out);
        }
        has_too_many
    }

    /// Forgets all but the `count` processes that were seen last. The others' mappings never end.
    fn retain_latest(&mut self, count: usize, out: &mut Batch) {
        let mut by_age =
            Vec::from_iter(self.live.iter().map(|(&id, process)| (process.last_seen, id)));
        by_age.sort_unstable();
        for (_, id) in &by_age[..by_age.len() - count] {
            if let Some(mut process) = self.live.remove(id) {
                process.mappings.flush(out);
            }
        }
    }

    pub fn trim(&mut self, out: &mut Batch) {
        if self.live.len() > MAX_LIVE {
            self.retain_latest(MAX_LIVE / 2, out);
        }
        if self.described_users.len() > MAX_USERS {
            self.described_users.clear();
        }
    }

    pub fn finish(&mut self, time: Time, out: &mut Batch) {
        self.live.drain().for_each(|(_, process)| process.mappings.close(time, out));
    }
}
