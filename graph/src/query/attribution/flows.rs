//! Follows ordinary work's data, with no one to blame: where a node's content came from, and where it went.
//!
//! Unlike a traversal, this goes through a daemon only within one activity, and stops at a log or a
//! database. So it leaves out the daemon's other clients.

use std::collections::VecDeque;

use foldhash::HashSet;

use super::lineage::Origin;
use super::onset::{Moment, Onset};
use super::outline::{Outline, Rank};
use super::toolkit::Toolkit;
use super::work::Seed;
use crate::baseline::is_file_change;
use crate::{Direction, Edge, Kind, NodeId, Op, Result, Time, linux};

/// Causes are added until they lead into this many objects, and effects until this many files are followed.
const MAX_CAUSE_OBJECTS: usize = 36;
const MAX_FOLLOWED_FILES: usize = 24;
/// Of a node's reads, this many of the first are looked at, and those of this many commands are followed.
const MAX_READS: usize = 256;
const MAX_READERS: usize = 12;
/// About this many steps are listed for one reader, and this many for all.
const MAX_READER_STEPS: usize = 1024;
const MAX_EFFECT_STEPS: usize = 8192;
/// Of one process's inputs, this many of the last are shown.
const MAX_INPUTS: usize = 6;
/// An answer is looked for among this many of a process's next outputs.
const MAX_ANSWER_CANDIDATES: usize = 32;

impl Toolkit<'_> {
    /// Adds the activities that wrote to a node by `until`, their inputs, and the writers of those in turn.
    pub fn add_causes(&self, outline: &mut Outline, node: NodeId, until: Time) -> Result<()> {
        let mut queue = VecDeque::from([(node, until)]);
        let mut seen = HashSet::from_iter([node]);
        let objects_before = outline.object_count();
        while let Some((node, until)) = queue.pop_front() {
            for moment in self.add_writers(outline, node, until)? {
                if outline.object_count() - objects_before > MAX_CAUSE_OBJECTS
                    || self.evidence.is_exhausted()?
                {
                    return Ok(());
                }
                for read in self.data_inputs(moment)? {
                    let input = self.evidence.node(read.cause, read.span.start)?;
                    let until = read.span.end.min(moment.time);
                    let is_changed = !self.evidence.last_causes(input, until, 1)?.is_empty();
                    outline.add_path(
                        [read].into_iter(),
                        if is_changed { Rank::Link } else { Rank::Read },
                    );
                    if input.object.kind() != Kind::Socket && is_changed && seen.insert(input) {
                        queue.push_back((input, until));
                    }
                }
            }
        }
        Ok(())
    }

    /// Adds a node's last writers with their lineages, and returns the moments whose inputs went into it.
    fn add_writers(&self, outline: &mut Outline, node: NodeId, until: Time) -> Result<Vec<Moment>> {
        if node.object.kind() == Kind::Process {
            let history = self.evidence.history(node.object, until)?;
            let Some(last) = history.last() else { return Ok(Vec::new()) };
            let moment =
                Moment { process: node.object, thread: last.thread, time: last.span.start };
            outline.add_path(self.lineages.of(moment)?.path().into_iter(), Rank::Link);
            return Ok(vec![moment]);
        }
        let (mut writes, is_shared) = self.writes_of(node, until)?;
        if writes.is_empty() {
            writes = self.evidence.last_causes(node, until, 2)?;
            writes.retain(|write| write.cause.kind() == Kind::Process);
        }
        let mut commands = HashSet::default();
        let mut moments = Vec::new();
        for write in writes {
            if !commands.insert(self.habits.signature(write.cause)?.map(|found| found.command)) {
                continue;
            }
            if is_shared {
                outline.add_path([write].into_iter(), Rank::Read);
                continue;
            }
            let lineage = self.lineages.of(Moment::of_output(&write))?;
            outline.add_path(lineage.path().into_iter().chain([write]), Rank::Link);
            moments.push(Moment { time: write.span.end.min(until), ..Moment::of_output(&write) });
        }
        Ok(moments)
    }

    /// Returns what a process had last taken in for its activity at a moment, but for the system's own files.
    fn data_inputs(&self, moment: Moment) -> Result<Vec<Edge>> {
        let Moment { process, thread, time } = moment;
        let history = self.evidence.history(process, time)?;
        let last = history.iter().rfind(|edge| edge.thread == thread);
        let onset =
            self.onsets.at(Moment { time: last.map_or(time, |edge| edge.span.start), ..moment })?;
        let mut seen = HashSet::default();
        let mut inputs = Vec::new();
        for read in history.iter().rev().take_while(|edge| edge.span.start >= onset.time()) {
            let is_own = read.effect == process && (onset == Onset::Start || read.thread == thread);
            if inputs.len() < MAX_INPUTS
                && is_own
                && seen.insert(read.cause)
                && self.is_data(read)?
            {
                inputs.push(*read);
            }
        }
        Ok(inputs)
    }

    fn is_data(&self, read: &Edge) -> Result<bool> {
        Ok(match read.cause.kind() {
            Kind::Pipe => true,
            Kind::Socket => {
                self.connections.at(read.cause, read.span.start)?.destination().is_some()
            }
            Kind::File => {
                let path = self.evidence.path_at(read.cause, read.span.start)?;
                let node = self.evidence.node(read.cause, read.span.start)?;
                let is_system = linux::is_installed(&path) || linux::is_system_setting(&path);
                !linux::is_bookkeeping(&path)
                    && (!is_system
                        || !self.evidence.last_causes(node, read.span.end, 1)?.is_empty()
                        || (read.op != Op::Exec
                            && self
                                .evidence
                                .runs(read.effect, |program| linux::names(program, &path))?))
            }
            _ => false,
        })
    }

    /// Adds what the activities that read a node since `since` went on to do, and what their files led to.
    pub fn add_effects(&self, outline: &mut Outline, node: NodeId, since: Time) -> Result<()> {
        let mut steps_left = MAX_EFFECT_STEPS;
        let mut queue = VecDeque::from([(node, since)]);
        let mut seen = HashSet::from_iter([node]);
        while let Some((node, since)) = queue.pop_front() {
            for seed in self.add_readers(outline, node, since)? {
                if steps_left == 0 {
                    return Ok(());
                }
                let steps = self.work.first_steps(seed, MAX_READER_STEPS)?;
                steps_left = steps_left.saturating_sub(steps.len());
                let mut ranks = vec![None; steps.len()];
                for (step, rank) in steps.iter().zip(&mut ranks) {
                    if step.edge.cause != step.actor || step.edge.span.end < since {
                        continue;
                    }
                    *rank = self.rank_output(&step.edge, true)?;
                    if rank.is_some_and(|rank| rank < Rank::Usual) && is_file_change(&step.edge) {
                        let Edge { effect, span, .. } = step.edge;
                        let file = self.evidence.node(effect, span.start)?;
                        if seen.len() < MAX_FOLLOWED_FILES
                            && seen.insert(file)
                            && !self.writes_of(file, Time::MAX)?.1
                        {
                            queue.push_back((file, span.start));
                        }
                    }
                }
                outline.add_work(&steps, &ranks);
            }
        }
        Ok(())
    }

    /// Adds the first read of a node by each command and client, and returns where their work goes on.
    fn add_readers(&self, outline: &mut Outline, node: NodeId, since: Time) -> Result<Vec<Seed>> {
        if node.object.kind() == Kind::Process {
            return Ok(vec![Seed::Process(node.object)]);
        }
        if matches!(node.object.kind(), Kind::Socket | Kind::Login)
            && let Some(request) = self.lineages.first_request(node)?
        {
            outline.add_next(request, Rank::Link);
            return Ok(vec![Seed::Request(request)]);
        }
        let mut commands = HashSet::default();
        let mut seeds = Vec::new();
        for read in self.evidence.overlapping_effects(node, since, MAX_READS)? {
            if seeds.len() == MAX_READERS || self.evidence.is_exhausted()? {
                break;
            }
            if read.effect.kind() != Kind::Process {
                continue;
            }
            let command = self.habits.signature(read.effect)?.map(|found| found.command);
            let uid = self.evidence.object(read.effect)?.program().map(|program| program.uid);
            if commands.insert((command, uid)) {
                let moment = Moment { time: read.span.start.max(since), ..Moment::of_input(&read) };
                outline.add_next(read, Rank::Link);
                for edge in self.way_to_client(moment)? {
                    outline.add_next(edge, Rank::Grave);
                }
                seeds.push(Seed::From(moment));
            }
        }
        Ok(seeds)
    }

    /// Returns the edges by which a process's next output went back up its lineage, into the answer to
    /// the remote client whose activity it is. Returns none if it did not get that far.
    pub fn way_to_client(&self, from: Moment) -> Result<Vec<Edge>> {
        let lineage = self.lineages.of(from)?;
        let Origin::Remote { node: client, .. } = lineage.origin else { return Ok(Vec::new()) };
        let mut way = Vec::new();
        let mut level = 0;
        let mut time = from.time;
        'climb: loop {
            let process = lineage.segments[level].end.process;
            let timeline = self.evidence.future(process, time)?;
            let outputs = timeline.iter().filter(|edge| {
                edge.cause == process
                    && edge.op != Op::Connect
                    && matches!(edge.effect.kind(), Kind::Socket | Kind::Pipe | Kind::Terminal)
            });
            for output in outputs.take(MAX_ANSWER_CANDIDATES) {
                let channel = self.evidence.node(output.effect, output.span.start)?;
                if channel == client {
                    way.push(*output);
                    return Ok(way);
                }
                for read in
                    self.evidence.first_edges(channel, Direction::Forward, output.span.start, 4)?
                {
                    let mut above = lineage.segments.iter().skip(level + 1);
                    if let Some(steps) =
                        above.position(|segment| segment.end.process == read.effect)
                    {
                        way.extend([*output, read]);
                        level += steps + 1;
                        time = read.span.start;
                        continue 'climb;
                    }
                }
            }
            return Ok(Vec::new());
        }
    }
}
