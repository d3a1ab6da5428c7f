//! Finds the commands of one interactive shell that belong together.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::conduct::Conduct;
use super::onset::{Moment, Onset};
use super::toolkit::Toolkit;
use super::work::{Seed, Step};
use crate::baseline::{Key, is_file_change};
use crate::{Kind, ObjectId, Op, Result, Span, Time};

/// Of one shell's commands, this many are compared.
const MAX_COMMANDS: usize = 200;

/// What one of a shell's commands touched.
#[derive(Default)]
struct CommandSummary {
    time: Time,
    /// The files that it changed and that it read, each with the shape of the command that did so.
    changed: HashMap<ObjectId, Key>,
    read: HashMap<ObjectId, Key>,
    conduct: Conduct,
}

/// The commands of one shell that belong together.
pub(super) struct CommandGroup {
    /// When each was given, earliest first.
    pub times: Vec<Time>,
    /// Whether they both read secrets and send data or leave something behind.
    pub is_hostile: bool,
}

pub(super) struct CommandGroups<'a> {
    toolkit: Toolkit<'a>,
    commands: RefCell<HashMap<ObjectId, Rc<[CommandSummary]>>>,
}

impl<'a> CommandGroups<'a> {
    pub fn new(toolkit: Toolkit<'a>) -> Self {
        Self { toolkit, commands: RefCell::default() }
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
                conduct: Conduct::of(self.toolkit, &steps)?,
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
    pub fn of(&self, shell: ObjectId, time: Time) -> Result<CommandGroup> {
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
