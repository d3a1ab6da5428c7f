//! What the audit records of each call say about the process that made it.

use backtrail_event::{Context, Path, ProcessIds};

use super::paths::absolute_path;
use crate::MAX_PROCTITLE_LEN;

/// The kernel's value for an id or a session that is not set.
pub(super) const UNSET: u32 = u32::MAX;
const MAX_COMM_LEN: usize = 15;

#[derive(Clone, Copy)]
pub(super) struct Credentials {
    pub uid: u32,
    pub euid: u32,
    pub gid: u32,
    pub auid: u32,
    pub session: u32,
}

impl From<&Context> for Credentials {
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
    /// The parent's pid, or 0 if the parent was not recorded.
    pub ppid: u32,
    /// The user to show until `credentials` is known.
    fallback_uid: u32,
    pub credentials: Option<Credentials>,
    pub exe: Vec<u8>,
    pub comm: Vec<u8>,
    pub cwd: Vec<u8>,
    pub proctitle: Vec<u8>,
}

impl Identity {
    pub fn new(ids: ProcessIds, exe: &Path) -> Self {
        let exe = absolute_path(exe);
        let comm = comm_from_path(&exe);
        Self {
            pid: ids.pid,
            ppid: 0,
            fallback_uid: ids.uid,
            credentials: None,
            exe,
            proctitle: comm.clone(),
            comm,
            cwd: b"/".to_vec(),
        }
    }

    /// Returns the identity of a child that has just been forked.
    pub fn child(&self, ids: ProcessIds) -> Self {
        Self { pid: ids.pid, ppid: self.pid, fallback_uid: ids.uid, ..self.clone() }
    }

    pub fn credentials_or_fallback(&self) -> Credentials {
        let uid = self.fallback_uid;
        let fallback = Credentials { uid, euid: uid, gid: UNSET, auid: UNSET, session: UNSET };
        self.credentials.unwrap_or(fallback)
    }

    /// Joins the arguments with zero bytes, and truncates them as the kernel does.
    pub fn set_proctitle(&mut self, argv: &[Vec<u8>]) {
        if !argv.is_empty() {
            let bytes = argv.iter().flat_map(|argument| [0].iter().chain(argument));
            self.proctitle = bytes.skip(1).take(MAX_PROCTITLE_LEN).copied().collect();
        }
    }
}

/// Returns the task name that the kernel gives a program: its truncated basename.
pub(super) fn comm_from_path(path: &[u8]) -> Vec<u8> {
    let basename = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
    basename[..basename.len().min(MAX_COMM_LEN)].to_vec()
}
