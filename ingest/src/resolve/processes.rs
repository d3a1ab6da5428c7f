//! The live process images.

use std::collections::{HashMap, HashSet};

use backtrail_event::Key;
use backtrail_graph::{Batch, Description, Detail, Edge, ObjectId, Op, Program, Span, Time};

use super::Origin;
use super::mappings::Mappings;

pub(super) struct Process {
    /// `None` until a record describes it.
    pub program: Option<Program>,
    pub exe: Option<ObjectId>,
    pub mappings: Mappings,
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
        let unknown = || Process { program: None, exe: None, mappings: Mappings::new(id) };
        self.live.entry(id).or_insert_with(unknown)
    }

    /// The child is a copy of its parent, mappings and all.
    pub fn fork(&mut self, parent: ObjectId, child: ObjectId, pid: u32, uid: u32, time: Time) {
        let parent = self.get(parent);
        let program = Some(Program { pid, uid, ..parent.program.clone().unwrap_or_default() });
        let copy =
            Process { program, exe: parent.exe, mappings: parent.mappings.fork(child, time) };
        self.live.insert(child, copy);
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
