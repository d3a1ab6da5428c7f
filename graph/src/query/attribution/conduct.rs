//! A user's *conduct*: the things that their commands did which ordinary commands seldom do.

use foldhash::HashSet;

use super::toolkit::Toolkit;
use super::work::Step;
use crate::baseline::is_file_change;
use crate::query::answer::Persistence;
use crate::{Detail, Kind, Op, Result, linux};

#[derive(Clone, Copy, Default)]
pub(super) struct Conduct {
    pub reads_secret: bool,
    pub persists: bool,
    pub writes_code: bool,
    pub uploads: bool,
    /// Whether it was refused a file that it named, or the rights of another user.
    pub is_refused: bool,
}

impl Conduct {
    /// Sums up what some steps did on purpose: to the files that their commands name, or by redirection.
    pub fn of(toolkit: Toolkit<'_>, steps: &[Step]) -> Result<Self> {
        let Toolkit { evidence, connections, .. } = toolkit;
        let mut conduct = Self::default();
        let mut readers = HashSet::default();
        let is_unasked = unasked_steps(toolkit, steps)?;
        for (Step { edge, actor, .. }, _) in
            steps.iter().zip(is_unasked).filter(|(_, is_unasked)| !is_unasked)
        {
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
}

/// Marks the steps of code that a package manager had fetched, and of all that this started. The user
/// did not choose them.
fn unasked_steps(toolkit: Toolkit<'_>, steps: &[Step]) -> Result<Vec<bool>> {
    let Toolkit { evidence, connections, .. } = toolkit;
    let mut receivers = HashSet::default();
    let mut fetched = HashSet::default();
    let mut runners = HashSet::default();
    let mut is_unasked = vec![false; steps.len()];
    for (index, &Step { edge, parent, actor, .. }) in steps.iter().enumerate() {
        if edge.op == Op::Connect
            && connections.at(edge.effect, edge.span.start)?.destination().is_some()
            && !evidence.runs(actor, |program| {
                linux::is_network_client(program) || linux::is_shell(program)
            })?
        {
            receivers.insert(actor);
        } else if receivers.contains(&actor) {
            fetched.extend(is_file_change(&edge).then_some(edge.effect));
        } else if fetched.contains(&edge.cause)
            && linux::is_code(&evidence.path_at(edge.cause, edge.span.start)?)
        {
            runners.insert(actor);
        }
        is_unasked[index] =
            runners.contains(&actor) || parent.is_some_and(|parent| is_unasked[parent]);
    }
    Ok(is_unasked)
}
