//! The live process images.

use std::collections::{HashMap, HashSet, VecDeque};

use backtrail_event::{Key, Range, Unit};
use backtrail_graph::{Batch, Description, Detail, Edge, Kind, ObjectId, Op, Program, Span, Time};

use super::Origin;
use super::mappings::{Mapped, Mappings};
use super::units::Memory;

const MAX_RECENT_CHILDREN: usize = 64;
/// Forgetting one only has it described again.
const MAX_REMEMBERED_UNITS: usize = 4096;

pub(super) struct Child {
    pub id: ObjectId,
    pub pid: u32,
    pub uid: u32,
}

pub(super) struct Process {
    /// `None` until a record describes it.
    pub program: Option<Program>,
    pub exe: Option<ObjectId>,
    pub mappings: Mappings,
    pub memory: Memory,
    described_units: HashSet<Unit>,
    /// The latest, with when each began.
    children: VecDeque<(ObjectId, Time)>,
}

impl Process {
    fn new(mappings: Mappings) -> Self {
        Self {
            program: None,
            exe: None,
            mappings,
            memory: Memory::default(),
            described_units: HashSet::new(),
            children: VecDeque::new(),
        }
    }
}

#[derive(Default)]
pub(super) struct Processes {
    live: HashMap<ObjectId, Process>,
    pub user_names: HashMap<u32, Vec<u8>>,
    /// The first path in the log for each file, for an executable whose name comes late.
    pub first_paths: HashMap<Key, Vec<u8>>,
    described_users: HashSet<(u32, bool)>,
}

impl Processes {
    pub fn get(&mut self, id: ObjectId) -> &mut Process {
        self.live.entry(id).or_insert_with(|| Process::new(Mappings::new(id)))
    }

    /// The child is a copy of its parent, mappings and all.
    pub fn fork(
        &mut self,
        id: ObjectId,
        child: Child,
        call: Span,
        origin: &Origin,
        out: &mut Batch,
    ) {
        let (parent, Child { id: child, pid, uid }) = (self.get(id), child);
        parent.children.push_front((child, call.end));
        parent.children.truncate(MAX_RECENT_CHILDREN);
        let copy = Process {
            program: Some(Program { pid, uid, ..parent.program.clone().unwrap_or_default() }),
            exe: parent.exe,
            memory: parent.memory.fork(id, call.end, origin, out),
            ..Process::new(parent.mappings.fork(child, call))
        };
        self.live.insert(child, copy);
        out.fact(child, call.end, Detail::Started);
        self.describe(child, call.end, origin, out);
    }

    /// A child that another thread forked during the call may have the mapping too.
    pub fn map(&mut self, id: ObjectId, mapped: Mapped, range: Range, call: Span, out: &mut Batch) {
        let process = self.get(id);
        process.mappings.map(mapped, range, call, out);
        let overlapping = process.children.iter().take_while(|(_, born)| *born > call.start);
        for (child, born) in Vec::from_iter(overlapping.copied()) {
            self.live.entry(child).and_modify(|child| child.mappings.pin(mapped, born));
        }
    }

    /// The unit's node, which is described when it is first seen.
    pub fn unit(
        &mut self,
        id: ObjectId,
        unit: Unit,
        time: Time,
        origin: &Origin,
        out: &mut Batch,
    ) -> ObjectId {
        let (process, node) = (self.get(id), id.part(Kind::Unit, [unit.0, 0]));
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
            out.fact(node, time, origin.described(description));
        }
        node
    }

    /// Stores what is known of a process, and ties it to its user.
    pub fn describe(&mut self, id: ObjectId, time: Time, origin: &Origin, out: &mut Batch) {
        let Some(mut program) = self.live.get(&id).and_then(|process| process.program.clone())
        else {
            return;
        };
        let (uid, name) = (program.uid, self.user_names.get(&program.uid));
        program.user = name.cloned();
        if self.described_users.insert((uid, name.is_some())) {
            let user = Description::User { uid, name: name.cloned() };
            out.fact(origin.user(uid), time, origin.described(user));
        }
        out.fact(id, time, origin.described(Description::Process(Box::new(program))));
        out.edge(Edge::new(origin.user(uid), id, Op::Run, Span::instant(time)));
    }

    pub fn end(&mut self, id: ObjectId, time: Time, status: Option<u32>, out: &mut Batch) {
        out.fact(id, time, Detail::Ended { status });
        if let Some(process) = self.live.remove(&id) {
            process.mappings.close(time, out);
        }
    }

    pub fn finish(self, time: Time, out: &mut Batch) {
        self.live.into_values().for_each(|process| process.mappings.close(time, out));
    }
}
