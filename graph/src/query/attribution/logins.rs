//! Judges how suspicious a login is, by its address's past and by what its session did.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use foldhash::HashMap;

use super::conduct::Conduct;
use super::evidence::{SECOND_NS, elapsed_ns};
use super::habits::Novelty;
use super::toolkit::Toolkit;
use super::work::{Seed, Step};
use crate::query::answer::Persistence;
use crate::{Edge, Kind, NodeId, Op, Result, Time, linux};

/// An address stops being new for an account after this time, or after this many connections.
const NEW_ADDRESS_NS: u64 = 7 * 86_400 * SECOND_NS;
const NEW_ADDRESS_CONNECTIONS: usize = 16;
/// This many failed logins within this time are guesses. Of each, this many steps are looked at.
const MANY_GUESSES: usize = 4;
const GUESSING_NS: u64 = 30 * 86_400 * SECOND_NS;
const MAX_ATTEMPT_STEPS: usize = 1024;
/// A login service does not keep a connection for longer than this unless it has admitted the client.
const LOGIN_GRACE_NS: u64 = 180 * SECOND_NS;

/// How a connection to a login service ended.
enum Outcome {
    Admitted,
    /// A password was checked, and was wrong.
    Refused,
    /// The client spoke and left. It may have guessed a user's name, or only have asked for a host key.
    Abandoned,
    /// The client sent nothing, as in a check of the port.
    Silent,
}

/// A login that got as far as a shell.
pub(super) struct Login {
    pub suspicion: f32,
    pub reason: &'static str,
    /// Whether the address has guessed a password, or is new for the account and runs unfamiliar commands.
    pub is_stranger: bool,
    pub has_guessed: bool,
    /// The address's first connection to the same service, and its time.
    pub first_connection: NodeId,
    pub first_seen: Time,
    /// Whether the session mostly ran commands that the account had run before the address was seen, and
    /// did nothing that ordinary commands seldom do.
    pub is_familiar: bool,
    /// The login service's reads of the files that say who may come in.
    pub access_reads: Vec<Edge>,
    pub account_first_seen: Time,
}

pub(super) struct Logins<'a> {
    toolkit: Toolkit<'a>,
    judged: RefCell<HashMap<Edge, Option<Rc<Login>>>>,
}

impl<'a> Logins<'a> {
    pub fn new(toolkit: Toolkit<'a>) -> Self {
        Self { toolkit, judged: RefCell::default() }
    }

    /// Returns the login that began with a server's first input from a connection, if it is one.
    pub fn of(&self, read: Edge, address: IpAddr) -> Result<Option<Rc<Login>>> {
        if let Some(login) = self.judged.borrow().get(&read) {
            return Ok(login.clone());
        }
        let login = self.judge(read, address)?.map(Rc::new);
        self.judged.borrow_mut().insert(read, login.clone());
        Ok(login)
    }

    fn judge(&self, read: Edge, address: IpAddr) -> Result<Option<Login>> {
        let Toolkit { evidence, connections, habits, work, .. } = self.toolkit;
        if read.op != Op::Login && !evidence.runs(read.effect, linux::is_authenticator)? {
            return Ok(None);
        }
        let steps = work.of(Seed::Request(read))?;
        let mut shell_start = None;
        let mut access_reads = Vec::new();
        let service = evidence.object(read.effect)?;
        for step in steps.iter() {
            let is_service = evidence.runs(step.actor, |program| {
                service.program().is_some_and(|own| linux::is_same_authenticator(own, program))
            })?;
            if is_service
                && step.edge.op == Op::Exec
                && evidence.runs(step.edge.effect, linux::is_shell)?
            {
                shell_start = Some(step.edge);
            } else if is_service && step.edge.cause.kind() == Kind::File {
                let path = evidence.path_at(step.edge.cause, step.edge.span.start)?;
                if matches!(
                    linux::persistence(&path),
                    Some(Persistence::AuthorizedKey | Persistence::Account)
                ) {
                    access_reads.push(step.edge);
                }
            }
        }
        let [any_first, account_first] = match shell_start {
            Some(exec) => habits.first_logins(&exec)?,
            None if read.op == Op::Login => [None; 2],
            None => return Ok(None),
        };

        let time = read.span.start;
        let own = evidence.node(read.cause, time)?;
        let port = |node| Ok(connections.get(node)?.addresses.map(|(local, _)| local.port()));
        let own_port: Option<u16> = port(own)?;
        let mut earlier = Vec::new();
        for &(seen, node) in
            &connections.contacts(&evidence.host(read.effect)?, address)?.connections
        {
            if seen <= time && (own_port.is_none() || port(node)? == own_port) {
                earlier.push((seen, node));
            }
        }
        let mut guesses = Vec::new();
        while let Some(&(seen, attempt)) = earlier.first().filter(|&&(_, attempt)| attempt != own) {
            match self.outcome(attempt)? {
                Outcome::Admitted => break,
                _ if elapsed_ns(seen, time) > GUESSING_NS => {}
                // A scan of host keys opens several connections at once.
                Outcome::Abandoned
                    if guesses.last().is_some_and(|&last| elapsed_ns(last, seen) < SECOND_NS) => {}
                Outcome::Refused | Outcome::Abandoned => guesses.push(seen),
                Outcome::Silent => {}
            }
            earlier.remove(0);
        }
        let (first_seen, first_connection) = earlier.first().copied().unwrap_or((time, own));
        // The baseline remembers logins whose connections retention has dropped.
        let remembered =
            shell_start.map(|exec| habits.first_login_from(&exec, address)).transpose()?;
        let first_seen = remembered.flatten().map_or(first_seen, |first| first.min(first_seen));
        let has_logged_in_before =
            first_connection != own || earlier.first().is_some_and(|&(seen, _)| first_seen < seen);
        let has_guessed = guesses.len() >= MANY_GUESSES && first_connection == own;
        let is_new = elapsed_ns(first_seen, time) < NEW_ADDRESS_NS
            && earlier.len() <= NEW_ADDRESS_CONNECTIONS;
        let was_before = |first: Option<Time>| first.is_some_and(|first| first < first_seen);
        let conduct = Conduct::of(self.toolkit, &steps)?;
        let is_familiar = !conduct.reads_secret
            && !conduct.persists
            && self.runs_familiar_commands(&steps, first_seen)?;
        let (suspicion, reason) = if has_guessed {
            (0.9, "The address had tried to log in many times, and had not succeeded before.")
        } else if is_new && was_before(account_first) && is_familiar {
            (
                0.4,
                "The address is new for the account, but the commands are those that the account had run before.",
            )
        } else if is_new && was_before(account_first) {
            (0.9, "The account had only logged in from other addresses.")
        } else if has_logged_in_before {
            (0.1, "The address had logged in before.")
        } else if was_before(any_first) {
            (0.5, "Neither the account nor the address had logged in before.")
        } else {
            (0.3, "It is the first login that the baseline has seen.")
        };
        let suspicion = suspicion
            + 0.2 * f32::from(u8::from(conduct.reads_secret) + u8::from(conduct.persists));
        Ok(Some(Login {
            suspicion: f32::min(suspicion, 1.0),
            reason,
            is_stranger: has_guessed || (is_new && was_before(account_first) && !is_familiar),
            has_guessed,
            first_connection,
            first_seen,
            is_familiar,
            access_reads,
            account_first_seen: account_first.unwrap_or(time),
        }))
    }

    fn outcome(&self, connection: NodeId) -> Result<Outcome> {
        let Toolkit { evidence, lineages, work, .. } = self.toolkit;
        let Some(read) = lineages.first_request(connection)? else { return Ok(Outcome::Admitted) };
        let mut outcome = Outcome::Silent;
        for Step { edge, actor, .. } in work.first_steps(Seed::Request(read), MAX_ATTEMPT_STEPS)? {
            let is_session =
                edge.op == Op::Exec && !evidence.runs(actor, linux::is_authenticator)?;
            // A tunnel runs no program.
            if is_session || elapsed_ns(read.span.start, edge.span.start) > LOGIN_GRACE_NS {
                return Ok(Outcome::Admitted);
            }
            if edge.cause.kind() == Kind::File
                && linux::holds_passwords(&evidence.path_at(edge.cause, edge.span.start)?)
            {
                outcome = Outcome::Refused;
            } else if edge.cause == connection.object
                && edge.op != Op::Accept
                && matches!(outcome, Outcome::Silent)
            {
                outcome = Outcome::Abandoned;
            }
        }
        Ok(outcome)
    }

    /// Whether at least half of the commands that a session's shell was given had been given before `since`.
    fn runs_familiar_commands(&self, steps: &[Step], since: Time) -> Result<bool> {
        let mut commands = 0;
        let mut familiar = 0;
        for step in
            steps.iter().filter(|step| step.edge.op == Op::Exec && step.edge.cause == step.actor)
        {
            if step.parent.is_some_and(|fork| steps[fork].is_commanded)
                && let Some(habit) = self.toolkit.habits.of(&step.edge)?
            {
                commands += 1;
                familiar += usize::from(habit.novelty_since(since) == Novelty::Usual);
            }
        }
        Ok(familiar > 0 && 2 * familiar >= commands)
    }
}
