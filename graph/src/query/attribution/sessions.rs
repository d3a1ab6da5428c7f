//! Judges logins, and finds the commands of one shell that belong together.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::evidence::{SECOND_NS, elapsed_ns};
use super::habits::Novelty;
use super::onset::{Moment, Onset};
use super::toolkit::Toolkit;
use super::work::{Seed, Step};
use crate::baseline::{Key, is_file_change};
use crate::query::answer::Persistence;
use crate::{Detail, Edge, Kind, NodeId, ObjectId, Op, Result, Span, Time, linux};

/// An address stops being new for an account after this time, or after this many connections.
const NEW_ADDRESS_NS: u64 = 7 * 86_400 * SECOND_NS;
const NEW_ADDRESS_CONNECTIONS: usize = 16;
/// This many failed logins in a row are guesses. Of each, this many steps are looked at.
const MANY_GUESSES: usize = 4;
const MAX_ATTEMPT_STEPS: usize = 1024;
/// Of one shell's commands, this many are compared.
const MAX_COMMANDS: usize = 200;

/// A login that got as far as a shell.
pub(super) struct Login {
    pub suspicion: f32,
    pub reason: &'static str,
    /// Whether the address has guessed a password, or is new for the account and runs unfamiliar commands.
    pub is_stranger: bool,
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

/// What one of a shell's commands touched.
#[derive(Default)]
struct CommandSummary {
    time: Time,
    /// The files that it changed and that it read, each with the shape of the command that did so.
    changed: HashMap<ObjectId, Key>,
    read: HashMap<ObjectId, Key>,
    conduct: Conduct,
}

/// The things that ordinary commands seldom do.
#[derive(Clone, Copy, Default)]
struct Conduct {
    reads_secret: bool,
    persists: bool,
    writes_code: bool,
    uploads: bool,
    /// Whether it was refused a file that it named, or the rights of another user.
    is_refused: bool,
}

/// The commands of one shell that belong together.
pub(super) struct CommandGroup {
    /// When each was given, earliest first.
    pub times: Vec<Time>,
    /// Whether they both read secrets and send data or leave something behind.
    pub is_hostile: bool,
}

pub(super) struct Sessions<'a> {
    toolkit: Toolkit<'a>,
    logins: RefCell<HashMap<Edge, Option<Rc<Login>>>>,
    commands: RefCell<HashMap<ObjectId, Rc<[CommandSummary]>>>,
}

impl<'a> Sessions<'a> {
    pub fn new(toolkit: Toolkit<'a>) -> Self {
        Self { toolkit, logins: RefCell::default(), commands: RefCell::default() }
    }

    /// Returns the login that began with a server's first input from a connection, if it is one.
    pub fn login(&self, read: Edge, address: IpAddr) -> Result<Option<Rc<Login>>> {
        if let Some(login) = self.logins.borrow().get(&read) {
            return Ok(login.clone());
        }
        let login = self.judge_login(read, address)?.map(Rc::new);
        self.logins.borrow_mut().insert(read, login.clone());
        Ok(login)
    }

    fn judge_login(&self, read: Edge, address: IpAddr) -> Result<Option<Login>> {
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
                linux::is_authenticator(program)
                    && service.program().is_some_and(|own| {
                        own.exe.starts_with(&program.exe) || program.exe.starts_with(&own.exe)
                    })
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
        let failures = self.count_first_failures(&earlier, own)?;
        earlier.drain(..failures);
        let has_guessed =
            failures >= MANY_GUESSES && earlier.first().is_none_or(|&(_, first)| first == own);
        let (first_seen, first_connection) = earlier.first().copied().unwrap_or((time, own));
        let is_new = elapsed_ns(first_seen, time) < NEW_ADDRESS_NS
            && earlier.len() <= NEW_ADDRESS_CONNECTIONS;
        let was_before = |first: Option<Time>| first.is_some_and(|first| first < first_seen);
        let conduct = self.conduct(&steps)?;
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
        } else if first_connection != own {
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
            first_connection,
            first_seen,
            is_familiar,
            access_reads,
            account_first_seen: account_first.unwrap_or(time),
        }))
    }

    /// Counts an address's first connections, before `own`, in which the login service ran no other program.
    fn count_first_failures(&self, connections: &[(Time, NodeId)], own: NodeId) -> Result<usize> {
        let Toolkit { evidence, lineages, work, .. } = self.toolkit;
        for (index, &(_, attempt)) in connections.iter().enumerate() {
            let Some(read) = lineages.first_request(attempt)?.filter(|_| attempt != own) else {
                return Ok(index);
            };
            for step in work.first_steps(Seed::Request(read), MAX_ATTEMPT_STEPS)? {
                if !evidence.runs(step.actor, linux::is_authenticator)? && step.edge.op == Op::Exec
                {
                    return Ok(index);
                }
            }
        }
        Ok(connections.len())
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

    /// Sums up what some steps did on purpose: to the files that their commands name, or by redirection.
    fn conduct(&self, steps: &[Step]) -> Result<Conduct> {
        let Toolkit { evidence, connections, .. } = self.toolkit;
        let mut conduct = Conduct::default();
        let mut readers = HashSet::default();
        for Step { edge, actor, .. } in steps {
            let object = evidence.object(*actor)?;
            let Some(program) = object.program() else { continue };
            let is_start = edge.op == Op::Exec && edge.cause.kind() == Kind::File;
            let has_failed =
                object.ended().is_some_and(|end| end.status.is_some_and(|status| status != 0));
            if linux::is_authenticator(program) {
                let starts_program = || {
                    steps.iter().any(|step| {
                        step.edge.op == Op::Exec
                            && step.edge.cause.kind() == Kind::Process
                            && step.edge.span.start > edge.span.start
                    })
                };
                conduct.is_refused |= is_start && has_failed && !starts_program();
                continue;
            }
            conduct.is_refused |= is_start && has_failed && object.process_facts().any(|fact| {
                matches!(&fact.detail, Detail::Action(action) if action.event == "open" && linux::names(program, &action.detail))
            });
            if is_file_change(edge) {
                let path = evidence.path_at(edge.effect, edge.span.end)?;
                let persistence = linux::persistence(&path);
                let is_meant = linux::is_shell(program)
                    || linux::names(program, &path)
                    || matches!(persistence, Some(Persistence::Cron | Persistence::Account));
                conduct.persists |= is_meant && persistence.is_some();
                conduct.writes_code |= is_meant && (linux::is_code(&path) || edge.op == Op::Chmod);
            } else if edge.cause.kind() == Kind::File
                && edge.op != Op::Exec
                && program.argv.len() > 1
            {
                let path = evidence.path_at(edge.cause, edge.span.start)?;
                if linux::names(program, &path) && !linux::is_installed(&path) {
                    conduct.reads_secret |= linux::looks_secret(&path);
                    readers.insert(*actor);
                }
            } else if edge.effect.kind() == Kind::Socket && readers.contains(actor) {
                conduct.uploads |=
                    connections.at(edge.effect, edge.span.start)?.destination().is_some();
            }
        }
        Ok(conduct)
    }

    fn commands(&self, shell: ObjectId) -> Result<Rc<[CommandSummary]>> {
        if let Some(commands) = self.commands.borrow().get(&shell) {
            return Ok(commands.clone());
        }
        let Toolkit { evidence, onsets, habits, work, .. } = self.toolkit;
        let mut times = Vec::new();
        for edge in evidence.edges_during(shell, Span::ALWAYS, 8192)? {
            let is_work = edge.cause == shell && (edge.op == Op::Fork || is_file_change(&edge));
            if is_work
                && times.len() < MAX_COMMANDS
                && let Onset::Command(time) = onsets.at(Moment::of_output(&edge))?
                && times.last() != Some(&time)
            {
                times.push(time);
            }
        }
        let mut commands = Vec::new();
        for time in times {
            let steps = work.of(Seed::Command { shell, time })?;
            let mut command = CommandSummary {
                time,
                conduct: self.conduct(&steps)?,
                ..CommandSummary::default()
            };
            for Step { edge, actor, .. } in steps.iter() {
                let Some(signature) = habits.signature(*actor)? else { continue };
                if is_file_change(edge) && !self.toolkit.is_incidental(edge)? {
                    command.changed.insert(edge.effect, signature.shape);
                } else if edge.cause.kind() == Kind::File {
                    command.read.insert(edge.cause, signature.shape);
                }
            }
            commands.push(command);
        }
        let commands: Rc<[_]> = commands.into();
        self.commands.borrow_mut().insert(shell, commands.clone());
        Ok(commands)
    }

    /// Returns the commands that belong with the one that a shell was given at `time`.
    ///
    /// Two belong together if one uses a file that the other changed, other than as a program's own
    /// state, or if both do something that ordinary commands seldom do.
    pub fn group(&self, shell: ObjectId, time: Time) -> Result<CommandGroup> {
        let commands = self.commands(shell)?;
        let is_sensitive = |command: &CommandSummary| {
            let Conduct { reads_secret, persists, writes_code, uploads, is_refused } =
                command.conduct;
            reads_secret || persists || writes_code || uploads || is_refused
        };
        let feeds = |earlier: &CommandSummary, later: &CommandSummary| {
            let mut uses = later.read.iter().chain(&later.changed);
            earlier.time < later.time
                && uses.any(|(file, user)| {
                    earlier.changed.get(file).is_some_and(|writer| writer != user)
                })
        };
        let mut members: Vec<_> = commands.iter().filter(|command| command.time == time).collect();
        let mut next = 0;
        while let Some(&member) = members.get(next) {
            next += 1;
            for other in commands.iter() {
                let belongs = feeds(member, other)
                    || feeds(other, member)
                    || (is_sensitive(member) && is_sensitive(other));
                if belongs && members.iter().all(|known| known.time != other.time) {
                    members.push(other);
                }
            }
        }
        members.sort_by_key(|command| command.time);
        let any = |test: fn(Conduct) -> bool| members.iter().any(|command| test(command.conduct));
        Ok(CommandGroup {
            times: if members.is_empty() {
                vec![time]
            } else {
                members.iter().map(|command| command.time).collect()
            },
            is_hostile: any(|conduct| conduct.reads_secret)
                && any(|conduct| conduct.uploads || conduct.persists),
        })
    }
}
