//! Ties the first processes of each session to its login. sshd may report that after they have begun.

use std::collections::BTreeMap;

use backtrail_event::{BootNs, EventKind, Hint, Key, KeyKind};
use serde::{Deserialize, Serialize};

use super::{Turn, key};
use crate::Notice;

const MAX_SESSIONS: usize = 10_000;
const MAX_WAITING: usize = 64;

#[derive(Serialize, Deserialize)]
enum Session {
    Waiting(Vec<(Key, BootNs)>),
    Known(Hint),
}

/// By number, and so as a rule by age.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Logins(BTreeMap<u32, Session>);

impl Logins {
    fn get(&mut self, session: u32) -> &mut Session {
        // Those of scheduled jobs are many, and never have a login.
        if self.0.len() > MAX_SESSIONS {
            self.0.retain(|&other, known| other == session || matches!(known, Session::Known(_)));
            while self.0.len() > MAX_SESSIONS / 2 {
                self.0.pop_first();
            }
        }
        self.0.entry(session).or_insert(Session::Waiting(Vec::new()))
    }
}

impl Turn<'_> {
    pub(super) fn join_session(&mut self) {
        let is_root = std::mem::take(&mut self.me.is_session_root);
        let Some(session) = self.actor.session.filter(|_| is_root) else { return };
        let root = (self.me.key, self.now());
        match self.host.logins.get(session) {
            Session::Waiting(roots) => roots.extend((roots.len() < MAX_WAITING).then_some(root)),
            Session::Known(login) => {
                let login = login.clone();
                self.hint(login);
            }
        }
    }

    pub(super) fn take_notice(&mut self) {
        let (address, account) = match &self.report.notice {
            Some(Notice::Login { address, account }) => (*address, account),
            Some(Notice::Killed(signal)) => return self.exit(signal & 0x7f),
            _ => return,
        };
        let program = self.actor.exe.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        let service: &[u8] = match program {
            b"sshd" | b"sshd-session" | b"sshd-auth" => b"ssh",
            b"login" | b"" => b"terminal",
            other => other,
        };
        let user = [account, &self.actor.login_user].map(|user| &user.name);
        let user = user.into_iter().find(|name| !name.is_empty()).cloned().unwrap_or_default();
        let Some(session) = self.actor.session else {
            let id = self.host.new_key(KeyKind::Process).0;
            return self.hint(Hint::Login { id, service: service.to_vec(), address, user });
        };
        let id = key(KeyKind::Process, [self.report.time_ns, session.into()]).0;
        let login = Hint::Login { id, service: service.to_vec(), address, user };
        let (me, known) = ((self.me.key, self.now()), self.host.logins.get(session));
        let Session::Waiting(roots) = known else { return };
        let mut roots = std::mem::take(roots);
        roots.extend(roots.iter().all(|root| root.0 != me.0).then_some(me));
        *known = Session::Known(login.clone());
        for (root, time) in roots {
            self.host.emit_at(time, root, EventKind::Hint(login.clone().into()));
        }
    }
}
