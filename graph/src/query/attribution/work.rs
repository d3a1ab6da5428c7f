//! Lists what an activity did, by following it down through forks, execs and hand-overs.
//!
//! This mirrors the `lineage` module, and uses the same onsets to tell whose work an edge is.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::connections::{Connections, Side};
use super::evidence::{Evidence, SECOND_NS, elapsed_ns, process_node};
use super::habits::Habits;
use super::onset::{IDLE_NS, Moment, Onset, Onsets, PROMPT_NS};
use crate::{Direction, Edge, Kind, ObjectId, Op, Result, Span, Time, linux};

/// The most steps that are listed for one seed, and the most edges that are read of one process.
const MAX_STEPS: usize = 20_000;
const MAX_PROCESS_EDGES: usize = 8192;
/// A daemon's work on a request is looked for up to this long after its last edge for that request.
const MAX_PAUSE_NS: u64 = 600 * SECOND_NS;

/// The point from which work is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Seed {
    /// All that a server did for the connection that this input is from.
    Request(Edge),
    /// What a shell did for the command that it was given at this time.
    Command { shell: ObjectId, time: Time },
    /// All that a process and its descendants did.
    Process(ObjectId),
    /// What a process went on to do in the same activity.
    From(Moment),
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub edge: Edge,
    /// The index of the step that drew the acting process into the work.
    pub parent: Option<usize>,
    /// The process whose edge this is.
    pub actor: ObjectId,
    /// Whether the actor is a shell that takes commands from someone.
    pub is_commanded: bool,
}

/// A process whose edges have yet to be listed.
enum Pending {
    Whole(ObjectId),
    Segment(Moment),
}

/// The edges that one process has in an activity.
struct Stretch {
    edges: Vec<Edge>,
    /// Whether no bound has left any out.
    is_whole: bool,
}

pub(super) struct Work<'a> {
    evidence: &'a Evidence<'a>,
    connections: &'a Connections<'a>,
    onsets: &'a Onsets<'a>,
    habits: &'a Habits<'a>,
    found: RefCell<HashMap<Seed, Rc<[Step]>>>,
    /// The seeds of which a bound has left out some steps.
    cut_seeds: RefCell<HashSet<Seed>>,
}

impl<'a> Work<'a> {
    pub fn new(
        evidence: &'a Evidence<'a>,
        connections: &'a Connections<'a>,
        onsets: &'a Onsets<'a>,
        habits: &'a Habits<'a>,
    ) -> Self {
        Self {
            evidence,
            connections,
            onsets,
            habits,
            found: RefCell::default(),
            cut_seeds: RefCell::default(),
        }
    }

    /// Returns the steps that follow from a seed. A step comes after its parent.
    pub fn of(&self, seed: Seed) -> Result<Rc<[Step]>> {
        if let Some(steps) = self.found.borrow().get(&seed) {
            return Ok(steps.clone());
        }
        let steps: Rc<[Step]> = self.first_steps(seed, MAX_STEPS)?.into();
        self.found.borrow_mut().insert(seed, steps.clone());
        Ok(steps)
    }

    /// Whether [`Self::of`] has left out some of a seed's steps.
    pub fn is_cut(&self, seed: Seed) -> bool {
        self.cut_seeds.borrow().contains(&seed)
    }

    /// Returns a seed's steps, process by process, until there are `limit` or more.
    pub fn first_steps(&self, seed: Seed, limit: usize) -> Result<Vec<Step>> {
        let mut is_cut = false;
        let mut steps = Vec::new();
        let mut queue = std::collections::VecDeque::new();
        match seed {
            Seed::Request(read) => {
                steps.push(Step {
                    edge: read,
                    parent: None,
                    actor: read.effect,
                    is_commanded: false,
                });
                let is_login = read.op == Op::Login;
                let first = if is_login {
                    Pending::Whole(read.effect)
                } else {
                    Pending::Segment(Moment::of_input(&read))
                };
                queue.push_back((first, Some(0)));
            }
            Seed::Command { shell, time } => {
                queue.push_back((
                    Pending::Segment(Moment { process: shell, thread: 0, time }),
                    None,
                ));
            }
            Seed::Process(process) => queue.push_back((Pending::Whole(process), None)),
            Seed::From(moment) => queue.push_back((Pending::Segment(moment), None)),
        }
        let mut listed = HashSet::default();
        while let Some((pending, parent)) = queue.pop_front() {
            if steps.len() >= limit || self.evidence.is_exhausted()? {
                is_cut = true;
                break;
            }
            let max_edges = limit.min(MAX_PROCESS_EDGES);
            let (actor, stretch) = match pending {
                Pending::Whole(process) => (process, self.whole_process(process, max_edges)?),
                Pending::Segment(moment) => (moment.process, self.segment(moment, max_edges)?),
            };
            let Stretch { edges, is_whole } = stretch;
            is_cut |= !is_whole;
            let is_shell = self.evidence.runs(actor, |program| {
                linux::is_shell(program) && linux::runs_standard_input(program)
            })?;
            for edge in edges.into_iter().filter(|edge| edge.op != Op::Map || edge.cause == actor) {
                let is_birth = edge.effect == actor && edge.cause.kind() == Kind::Process;
                if is_birth || !listed.insert(edge) {
                    continue;
                }
                let moment = Moment { process: actor, thread: edge.thread, time: edge.span.start };
                let is_commanded = is_shell && matches!(self.onsets.at(moment)?, Onset::Command(_));
                steps.push(Step { edge, parent, actor, is_commanded });
                if edge.cause != actor {
                    continue;
                }
                if matches!(edge.op, Op::Fork | Op::Exec) {
                    queue.push_back((Pending::Whole(edge.effect), Some(steps.len() - 1)));
                } else if let Some(hand_over) = self.hand_over(&edge)?
                    && let Some(&read) = hand_over.last()
                    && listed.insert(read)
                {
                    for edge in hand_over {
                        let parent = Some(steps.len() - 1);
                        steps.push(Step { edge, parent, actor: read.effect, is_commanded: false });
                    }
                    queue.push_back((
                        Pending::Segment(Moment::of_input(&read)),
                        Some(steps.len() - 1),
                    ));
                }
            }
        }
        if is_cut && limit == MAX_STEPS {
            self.cut_seeds.borrow_mut().insert(seed);
        }
        Ok(steps)
    }

    /// Returns a child's edges. A known server's end where it begins to take requests of its own.
    ///
    /// Past `max_edges`, it returns only the further outputs and the last inputs. So a scan of many
    /// files does not hide the upload that follows it.
    fn whole_process(&self, process: ObjectId, max_edges: usize) -> Result<Stretch> {
        let mut edges = self.evidence.edges_during(process, Span::ALWAYS, max_edges)?;
        if let Some(first_accept) =
            edges.iter().position(|edge| edge.op == Op::Accept && !edge.is_unverified)
            && self.habits.has_run_before(process)?
        {
            edges.truncate(first_accept);
        }
        let Some(last) = edges.last().filter(|_| edges.len() >= max_edges) else {
            return Ok(Stretch { edges, is_whole: true });
        };
        let since = last.span.start;
        edges.extend(self.evidence.first_edges(
            process_node(process),
            Direction::Forward,
            since,
            max_edges,
        )?);
        edges.extend(
            self.evidence
                .history(process, Time::MAX)?
                .iter()
                .filter(|edge| edge.span.start >= since),
        );
        edges.sort_by_key(|edge| edge.span.start);
        Ok(Stretch { edges, is_whole: false })
    }

    /// Returns a process's edges from a moment on that belong to the same activity.
    fn segment(&self, start: Moment, max_edges: usize) -> Result<Stretch> {
        let Moment { process, time, .. } = start;
        let onset = self.onsets.at(start)?;
        let mut busy_until = time;
        let mut remote_socket = None;
        if let Onset::Request(read) = onset {
            let connection = self.connections.at(read.cause, read.span.start)?;
            if connection.is_local() {
                let writes =
                    self.evidence.first_edges(connection.node, Direction::Back, time, 16)?;
                busy_until = writes
                    .iter()
                    .find(|write| write.cause == process)
                    .map_or(time, |answer| answer.span.start);
            } else {
                let answers = self.evidence.last_causes(connection.node, Time::MAX, 1)?;
                busy_until = answers.first().map_or(time, |answer| answer.span.start);
                remote_socket = Some(read.cause);
            }
        }
        let is_same_work = |other: Onset| match other {
            Onset::Request(read) if Some(read.cause) == remote_socket => true,
            _ => other == onset,
        };

        let mut edges = Vec::new();
        let mut threads = vec![start.thread];
        let mut since = time;
        let mut edges_read = 0;
        while edges_read < max_edges {
            let timeline = self.evidence.future(process, since)?;
            for edge in timeline.iter().filter(|edge| edge.op != Op::Map) {
                let time = edge.span.start;
                let is_late = elapsed_ns(busy_until, time) > PROMPT_NS;
                if (is_late && threads.is_empty()) || elapsed_ns(busy_until, time) > MAX_PAUSE_NS {
                    return Ok(Stretch { edges, is_whole: true });
                }
                if is_late && !threads.contains(&edge.thread) {
                    continue;
                }
                if onset == Onset::Start
                    || is_same_work(self.onsets.at(Moment {
                        process,
                        thread: edge.thread,
                        time,
                    })?)
                {
                    edges.push(*edge);
                    busy_until = busy_until.max(time);
                    if !threads.contains(&edge.thread) {
                        threads.push(edge.thread);
                    }
                } else if is_late {
                    threads.retain(|&thread| thread != edge.thread);
                }
            }
            if timeline.span.end == Time::MAX {
                return Ok(Stretch { edges, is_whole: true });
            }
            edges_read += timeline.len().max(1);
            since = Time(timeline.span.end.0 + 1);
        }
        Ok(Stretch { edges, is_whole: false })
    }

    /// Returns the edges that lead from an output to the daemon that took it up, and end with its read.
    fn hand_over(&self, output: &Edge) -> Result<Option<Vec<Edge>>> {
        if !matches!(output.effect.kind(), Kind::Socket | Kind::Pipe | Kind::Ipc)
            || output.is_unverified
        {
            return Ok(None);
        }
        let mut channel = self.evidence.node(output.effect, output.span.start)?;
        let mut since = output.span.start;
        let mut path = Vec::new();
        if output.effect.kind() == Kind::Socket {
            let connection = self.connections.get(channel)?;
            let is_answer = matches!(
                self.connections.side(&connection, output.cause)?,
                Side::Server | Side::Heir
            );
            if let Some(far) = self.connections.far_end(&connection)?.filter(|_| !is_answer) {
                path.push(self.evidence.crossing(channel, far.node, far.is_inferred));
                channel = far.node;
                since = if output.op == Op::Connect {
                    Time::MIN
                } else {
                    Time(far.convert(since).0.saturating_sub(PROMPT_NS))
                };
            } else if !connection.is_local() {
                return Ok(None);
            }
        }
        let reads = self.evidence.first_edges(channel, Direction::Forward, since, 4)?;
        let is_by_other = |read: &&Edge| {
            read.effect.kind() == Kind::Process
                && (read.effect, read.thread) != (output.cause, output.thread)
        };
        let Some(&read) = reads.iter().find(is_by_other) else { return Ok(None) };
        let is_taken_up = match self.onsets.at(Moment::of_input(&read))? {
            Onset::Request(request) => request.cause == read.cause,
            Onset::Message { write, .. } => write.cause == output.cause,
            // A queue has answered a worker that was waiting for a job.
            Onset::Wake { time, reply } => {
                reply == Some(read) && time == read.span.start && self.has_waited(&read)?
            }
            Onset::Start | Onset::Command(_) => false,
        };
        path.push(read);
        Ok(is_taken_up.then_some(path))
    }

    /// Whether a client had been waiting for this reply for an idle spell or longer.
    pub fn has_waited(&self, reply: &Edge) -> Result<bool> {
        let node = self.evidence.node(reply.cause, reply.span.start)?;
        let writes = self.evidence.last_causes(node, reply.span.start, 8)?;
        let asked = writes.iter().find(|write| write.cause == reply.effect);
        Ok(asked.is_none_or(|asked| elapsed_ns(asked.span.start, reply.span.start) > IDLE_NS))
    }
}
