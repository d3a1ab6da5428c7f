//! Finds the changed files and the pipes that a process took in before it acted, and what each was to it.

use std::rc::Rc;

use foldhash::HashSet;

use super::changed_input::{ChangedInput, InputRole};
use super::evidence::{SECOND_NS, elapsed_ns};
use super::lineage::Segment;
use super::onset::{Moment, Onset};
use super::toolkit::Toolkit;
use crate::query::answer::Persistence;
use crate::text::{basename, dirname};
use crate::{Direction, Edge, Kind, NodeId, ObjectId, Op, Program, Result, Time, linux};

/// Of one segment's changed inputs, this many of the most recently changed are weighed.
const MAX_INPUTS: usize = 16;
/// Of one file's writers, this many of the last are weighed.
const MAX_WRITERS: usize = 6;
/// A file that has been written on this many occasions is shared, as a log or a database is.
const SHARED_OCCASIONS: usize = 8;
/// A library that this many programs load is loaded by all.
const MANY_PROGRAMS: usize = 5;
/// A process that reads data from this many trees is copying or scanning them.
const SWEPT_TREES: usize = 4;

fn changes_content(edge: &Edge) -> bool {
    matches!(edge.op, Op::Write | Op::Copy | Op::Map | Op::Rename | Op::Link | Op::Symlink)
}

fn role(program: &Program, read: &Edge, path: &[u8]) -> InputRole {
    if read.cause.kind() == Kind::Pipe {
        return if linux::runs_standard_input(program) { InputRole::Code } else { InputRole::Data };
    }
    let is_loaded = linux::is_code(path)
        && (read.op == Op::Map || linux::is_interpreter(program) || !linux::names(program, path));
    if read.op == Op::Exec || is_loaded || linux::interprets(program, path) {
        InputRole::Code
    } else if linux::names_exactly(program, path) && !linux::is_configuration(path) {
        InputRole::Data
    } else if linux::is_configuration(path)
        || linux::persistence(path).is_some()
        || linux::is_shell(program)
    {
        InputRole::Configuration
    } else {
        InputRole::Data
    }
}

/// Returns the first two components of a path's directory.
fn tree(path: &[u8]) -> Vec<&[u8]> {
    dirname(path).split(|&byte| byte == b'/').take(3).collect()
}

impl Toolkit<'_> {
    /// Returns the last write of each of a file's last writers by `time`, and whether the file is shared.
    /// Creating or truncating counts only if nothing was written.
    pub fn writes_of(&self, file: NodeId, time: Time) -> Result<(Vec<Edge>, bool)> {
        let mut changes = self.evidence.last_causes(file, time, 256)?;
        // A name that was only guessed to mean this file has its own edges.
        for same in changes.clone().iter().filter(|edge| edge.op == Op::Same).take(2) {
            changes.extend(self.evidence.last_causes(
                self.evidence.node(same.cause, time)?,
                time,
                16,
            )?);
        }
        changes.retain(|edge| edge.cause.kind() == Kind::Process);
        if changes.iter().any(changes_content) {
            changes.retain(changes_content);
        } else {
            changes.retain(|edge| matches!(edge.op, Op::Create | Op::Truncate));
        }
        let is_same_occasion = |later: &Edge, earlier: &Edge| {
            later.cause == earlier.cause
                && elapsed_ns(earlier.span.start, later.span.start) < SECOND_NS
        };
        let mut writes: Vec<_> =
            changes.chunk_by(is_same_occasion).map(|occasion| occasion[0]).collect();
        let is_shared = writes.len() >= SHARED_OCCASIONS;
        writes.truncate(MAX_WRITERS);
        Ok((writes, is_shared))
    }

    /// Returns a segment's changed inputs: code first, and then the most recently changed first.
    pub fn changed_inputs(&self, segment: &Segment) -> Result<Rc<[ChangedInput]>> {
        if let Some(inputs) = self.inputs.borrow().get(&segment.end) {
            return Ok(inputs.clone());
        }
        let inputs: Rc<[_]> = self.find_changed_inputs(segment)?.into();
        self.inputs.borrow_mut().insert(segment.end, inputs.clone());
        Ok(inputs)
    }

    fn find_changed_inputs(&self, segment: &Segment) -> Result<Vec<ChangedInput>> {
        let process = segment.end.process;
        let object = self.evidence.object(process)?;
        let Some(program) = object.program() else { return Ok(Vec::new()) };
        let since = segment.onset.time();
        let history = self.evidence.history(process, segment.end.time)?;
        let startup = self.evidence.future(process, Time::MIN)?;
        let is_input = |edge: &&Edge| {
            edge.effect == process
                && edge.span.start <= segment.end.time
                && matches!(edge.cause.kind(), Kind::File | Kind::Pipe)
        };
        let reads: Vec<_> =
            history.iter().rev().chain(startup.iter().rev()).filter(is_input).collect();
        self.evidence.preload(reads.iter().map(|read| read.cause), Direction::Back)?;

        let mut seen = HashSet::default();
        let mut trees = HashSet::default();
        let mut inputs: Vec<ChangedInput> = Vec::new();
        for read in reads {
            let is_own_thread = segment.onset == Onset::Start || read.thread == segment.end.thread;
            let is_earlier = read.span.start < since || !is_own_thread;
            // A shell's next command owes nothing to what the shell read before.
            if (is_earlier && matches!(segment.onset, Onset::Command(_)))
                || !seen.insert(read.cause)
            {
                continue;
            }
            let node = self.evidence.node(read.cause, read.span.start)?;
            let (mut writes, is_shared) =
                self.writes_of(node, read.span.end.min(segment.end.time))?;
            writes.retain(|write| write.cause != process || write.span.start < since);
            if writes.is_empty() {
                continue;
            }
            let path = self.evidence.path_at(read.cause, read.span.start)?;
            let role = role(program, read, &path);
            let is_shared_memory = role == InputRole::Data
                && read.op == Op::Map
                && writes.iter().all(|write| write.op == Op::Map);
            let is_ignored = is_shared_memory
                || linux::is_log(&path)
                || (linux::is_bookkeeping(&path) && role != InputRole::Code)
                || matches!(
                    linux::persistence(&path),
                    Some(Persistence::Account | Persistence::AuthorizedKey)
                )
                || (is_earlier && (role == InputRole::Data || read.cause.kind() == Kind::Pipe));
            if !is_ignored {
                trees.insert(tree(&path).concat());
                let is_superseded = role == InputRole::Data
                    && segment.onset != Onset::Start
                    && inputs
                        .iter()
                        .any(|later| later.role == role && dirname(&later.path) == dirname(&path));
                inputs.push(ChangedInput {
                    node,
                    path,
                    read: *read,
                    role,
                    writes,
                    is_shared,
                    is_earlier,
                    is_superseded,
                });
            }
        }
        if linux::is_bulk_reader(program)
            || (trees.len() >= SWEPT_TREES && segment.onset == Onset::Start)
        {
            let is_bulk_reader = linux::is_bulk_reader(program);
            inputs.retain(|input| {
                matches!(input.read.op, Op::Exec | Op::Map)
                    || input.path.is_empty()
                    || linux::names_exactly(program, &input.path)
                    || (!is_bulk_reader
                        && input.role == InputRole::Code
                        && !linux::names(program, &input.path))
            });
        }
        inputs.sort_by_key(|input| (input.role, std::cmp::Reverse(input.writes[0].span.start)));
        inputs.truncate(MAX_INPUTS);
        Ok(inputs)
    }

    /// Whether an input is a library, or a setting of the dynamic loader, that many programs have loaded
    /// since a write.
    pub fn is_loaded_by_all(&self, input: &ChangedInput, write: &Edge) -> Result<bool> {
        if input.role != InputRole::Code || !linux::is_for_loader(&input.path) {
            return Ok(false);
        }
        let mut programs = HashSet::default();
        for read in
            self.evidence.first_edges(input.node, Direction::Forward, write.span.start, 64)?
        {
            let reader = self.evidence.object(read.effect)?;
            programs.extend(reader.program().map(|program| program.exe.clone()));
        }
        Ok(programs.len() >= MANY_PROGRAMS)
    }

    /// Whether a process had read from a pipe or a socket before an output. That data may be the
    /// output's source, whichever files it read besides.
    pub fn has_streamed_input(&self, output: &Edge) -> Result<bool> {
        let history = self.evidence.history(output.cause, output.span.start)?;
        let since = self.onsets.at(Moment::of_output(output))?.time();
        Ok(history.iter().any(|edge| {
            edge.span.start >= since
                && edge.thread == output.thread
                && matches!(edge.op, Op::Read | Op::Receive)
                && matches!(edge.cause.kind(), Kind::Pipe | Kind::Socket)
        }))
    }

    /// Returns the file from which a process made an output file, if it goes through files one by one: it
    /// has written another before, and has read only this one since.
    pub fn sole_source(&self, output: &Edge) -> Result<Option<ObjectId>> {
        let history = self.evidence.history(output.cause, output.span.start)?;
        let mut sources = HashSet::default();
        for edge in history.iter().rev().filter(|edge| edge.thread == output.thread).take(32) {
            if edge.effect == output.cause && edge.cause.kind() == Kind::File {
                sources.insert(edge.cause);
            } else if changes_content(edge)
                && edge.effect.kind() == Kind::File
                && edge.effect != output.effect
            {
                let is_sole = sources.len() == 1 && output.effect.kind() == Kind::File;
                return Ok(sources.into_iter().next().filter(|_| is_sole));
            }
        }
        Ok(None)
    }

    /// Whether an input can have a say in what `process` does. A user's crontab has none in others' jobs.
    pub fn can_control(&self, input: &ChangedInput, process: ObjectId) -> Result<bool> {
        if !linux::is_user_crontab(&input.path) {
            return Ok(true);
        }
        let object = self.evidence.object(process)?;
        let user = object.contexts().next_back().and_then(|context| context.user.as_ref());
        let user = user.or(object.program().and_then(|program| program.user.as_ref()));
        // Names are looked up on the recorder's host, which may not know those of a container.
        if user.is_some_and(|user| user == basename(&input.path)) {
            return Ok(true);
        }
        let uid = |process| Ok(self.evidence.object(process)?.program().map(|program| program.uid));
        let own_uid: Option<u32> = uid(process)?;
        let writer = self.evidence.object(input.writes[0].cause)?;
        let writer_uid = writer.program().map(|program| program.uid);
        Ok(match writer_uid {
            Some(0) => (own_uid == Some(0)) == (basename(&input.path) == b"root"),
            _ => own_uid == writer_uid,
        })
    }

    /// Counts, up to a few, the loads of a changed file by others between a write and `until`.
    pub fn loads_between(&self, input: &ChangedInput, write: &Edge, until: Time) -> Result<usize> {
        let reader = self.habits.signature(input.read.effect)?.map(|signature| signature.command);
        let mut loads = HashSet::default();
        for read in
            self.evidence.first_edges(input.node, Direction::Forward, write.span.start, 32)?
        {
            if read.span.start < until
                && read != input.read
                && read.effect.kind() == Kind::Process
                && let Some(run) = self.habits.run(read.effect)?
                && Some(run.signature.command) == reader
            {
                loads.insert((run.image, read.span.start.0 / SECOND_NS));
            }
        }
        Ok(loads.len())
    }

    /// Whether a command reads a file that it had made itself, such as a page in its cache.
    pub fn is_own_product(&self, read: &Edge) -> Result<bool> {
        let node = self.evidence.node(read.cause, read.span.start)?;
        let first = self.evidence.first_edges(node, Direction::Back, Time::MIN, 1)?;
        let Some(creation) = first.first().filter(|change| change.op == Op::Create) else {
            return Ok(false);
        };
        let command = |process| -> Result<_> {
            Ok(self.habits.signature(process)?.map(|signature| signature.command))
        };
        Ok(command(creation.cause)? == command(read.effect)?)
    }

    /// Whether a command had read a file before `since`, so that reading it is nothing new.
    pub fn is_usual_read(&self, read: &Edge, since: Time) -> Result<bool> {
        let shape = self.habits.signature(read.effect)?.map(|signature| signature.shape);
        let node = self.evidence.node(read.cause, read.span.start)?;
        for other in self.evidence.first_edges(node, Direction::Forward, Time::MIN, 16)? {
            if other.span.start < since.min(read.span.start)
                && other.effect.kind() == Kind::Process
                && self.habits.signature(other.effect)?.map(|signature| signature.shape) == shape
            {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
