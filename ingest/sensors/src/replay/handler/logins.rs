//! Ties the first processes of each audit session to its login, whichever of them is logged first.
//!
//! A *root* of a session is a process that is in it while its parent is not.

use std::net::IpAddr;

use backtrail_event::{EventKind, Hint, KeyKind};

use super::EventHandler;
use super::paths::basename;
use crate::User;
use crate::replay::keys::key_from_numbers;
use crate::replay::state::{Session, SessionRoot};

/// The most processes of one session that wait for its login.
const MAX_WAITING_ROOTS: usize = 64;

impl EventHandler<'_> {
    /// If the process has just become a root of its session, ties it to the login, or lets it wait.
    pub(super) fn link_session_root(&mut self) {
        if !std::mem::take(&mut self.process.is_session_root) {
            return;
        }
        let Some(number) = self.actor.session else { return };
        let root = SessionRoot { process: self.process.key, time: self.now() };
        match self.host.logins.session_mut(number) {
            Session::AwaitingLogin(roots) if roots.len() < MAX_WAITING_ROOTS => roots.push(root),
            Session::AwaitingLogin(_) => {}
            Session::LoggedIn(login) => {
                let login = login.clone();
                self.emit_hint(login);
            }
        }
    }

    /// Handles a login that the process reports, and ties the process and all waiting roots to it.
    /// Only the first login of a session counts.
    pub(super) fn login(&mut self, address: Option<IpAddr>, account: &User) {
        let service: &[u8] = match basename(&self.actor.exe) {
            b"sshd" | b"sshd-session" | b"sshd-auth" => b"ssh",
            b"login" | b"" => b"terminal",
            other => other,
        };
        let user = if account.name.is_empty() { &self.actor.login_user } else { account };
        let key = match self.actor.session {
            Some(number) => key_from_numbers(KeyKind::Process, [self.event.time_ns, number.into()]),
            None => self.host.new_key(KeyKind::Process),
        };
        let login =
            Hint::Login { id: key.0, service: service.to_vec(), address, user: user.name.clone() };
        let Some(number) = self.actor.session else {
            self.emit_hint(login);
            return;
        };

        let reporter = SessionRoot { process: self.process.key, time: self.now() };
        let session = self.host.logins.session_mut(number);
        let Session::AwaitingLogin(roots) = session else { return };
        let mut roots = std::mem::take(roots);
        if roots.iter().all(|root| root.process != reporter.process) {
            roots.push(reporter);
        }
        *session = Session::LoggedIn(login.clone());
        for root in roots {
            self.host.emit_at(root.time, root.process, EventKind::Hint(login.clone().into()));
        }
    }
}
