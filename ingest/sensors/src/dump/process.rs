//! What each `SYSCALL` record says of its process, and what is kept for it between events.

use crate::sensor_event::MAX_PROCTITLE_LEN;
use std::collections::BTreeMap;

use backtrail_event::{BootNs, Context, Key, Path, ProcessIds};

use super::call::Call;
use super::descriptors::Descriptors;
use super::files::{Files, rooted};
use super::flows::Flow;
use super::recent::Recent;
use super::records::Records;
use super::sockets::Socket;

pub(super) const UNSET: u32 = u32::MAX;
const MAX_COMM_LEN: usize = 15;

#[derive(Clone, Copy)]
pub(super) struct Ids {
    pub uid: u32,
    pub euid: u32,
    pub gid: u32,
    pub auid: u32,
    pub session: u32,
}

impl From<&Context> for Ids {
    fn from(context: &Context) -> Self {
        Self {
            uid: context.real_uid,
            euid: context.uid,
            gid: context.gid,
            auid: context.login_uid.unwrap_or(UNSET),
            session: context.session.unwrap_or(UNSET),
        }
    }
}

#[derive(Clone)]
pub(super) struct Identity {
    pub pid: u32,
    /// 0 if the parent was not recorded.
    pub ppid: u32,
    /// Stands in until there is a context.
    uid: u32,
    pub context: Option<Ids>,
    pub exe: Vec<u8>,
    pub comm: Vec<u8>,
    pub cwd: Vec<u8>,
    pub title: Vec<u8>,
}

impl Identity {
    pub fn new(ProcessIds { pid, uid, .. }: ProcessIds, exe: &Path) -> Self {
        let exe = rooted(exe);
        let (comm, cwd) = (comm_of(&exe), b"/".to_vec());
        Self { pid, ppid: 0, uid, context: None, exe, title: comm.clone(), comm, cwd }
    }

    pub fn ids(&self) -> Ids {
        let uid = self.uid;
        self.context.unwrap_or(Ids { uid, euid: uid, gid: UNSET, auid: UNSET, session: UNSET })
    }

    pub fn set_title(&mut self, argv: &[Vec<u8>]) {
        if !argv.is_empty() {
            let bytes = argv.iter().flat_map(|argument| [0].iter().chain(argument));
            self.title = bytes.skip(1).take(MAX_PROCTITLE_LEN).copied().collect();
        }
    }
}

pub(super) fn comm_of(path: &[u8]) -> Vec<u8> {
    let name = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
    name[..name.len().min(MAX_COMM_LEN)].to_vec()
}

pub(super) struct Process {
    pub identity: Identity,
    pub descriptors: Descriptors,
    /// The flows that go on until then, each with the serial that it had when it began.
    pub lasting: BTreeMap<(BootNs, Flow), u32>,
}

impl Process {
    pub fn new(identity: Identity) -> Box<Self> {
        Box::new(Self { identity, descriptors: Descriptors::default(), lasting: BTreeMap::new() })
    }

    pub fn fork(&self, ProcessIds { pid, uid, .. }: ProcessIds) -> Box<Self> {
        let identity = Identity { pid, uid, ppid: self.identity.pid, ..self.identity.clone() };
        let descriptors = self.descriptors.clone();
        Box::new(Self { identity, descriptors, lasting: BTreeMap::new() })
    }
}

/// All that is known, and the records so far.
pub(super) struct Host {
    pub records: Records,
    pub files: Files,
    pub sockets: Recent<Socket>,
    pub processes: Recent<Box<Process>>,
}

impl Host {
    /// Does nothing for a process that is not described, since no record could name it.
    pub fn act_as(&mut self, key: Key, act: impl FnOnce(&mut Actor)) {
        if let Some(mut process) = self.processes.remove(key) {
            act(&mut Actor { host: self, process: &mut process });
            self.processes.insert(key, process);
        }
    }
}

/// A process while it makes calls. For that time it is out of the host's table.
pub(super) struct Actor<'a> {
    pub host: &'a mut Host,
    pub process: &'a mut Process,
}

impl Actor<'_> {
    pub fn call(&mut self, call: Call) {
        self.host.records.call(&self.process.identity, &call);
    }
}
