//! Turns a story's subject into the actions that are to be explained.

use super::blame::Blame;
use super::evidence::{SECOND_NS, elapsed_ns};
use super::explanation::{Action, Explanation};
use super::habits::Novelty;
use super::onset::{Moment, Onset};
use super::toolkit::Toolkit;
use super::work::Seed;
use crate::{Direction, Edge, Kind, NodeId, ObjectId, Op, Result, Span, Time, linux};

/// Of a target's matches, this many of the first and of the last are weighed.
const MAX_SUBJECTS: usize = 4;
/// Of what a process did that was new, this many actions are weighed.
const MAX_ACTIONS: usize = 4;
/// Of an unchanged file's reads, this many are looked at, and those of this many commands are explained.
const MAX_USES: usize = 512;
const MAX_USERS: usize = 12;
/// What a daemon did this long before or after the time of interest is taken to be meant.
const FOCUS_NS: u64 = 300 * SECOND_NS;

/// The subject of a story with its explanations, best first.
pub(super) struct Clue {
    pub node: NodeId,
    pub action: Action,
    pub explanations: Vec<Explanation>,
}

/// Returns the first and the last few of a target's matches.
pub(super) fn weighed(subjects: &[NodeId]) -> impl Iterator<Item = NodeId> {
    let is_weighed = |index: usize| index < MAX_SUBJECTS || index + MAX_SUBJECTS >= subjects.len();
    subjects.iter().enumerate().filter(move |(index, _)| is_weighed(*index)).map(|(_, &node)| node)
}

/// Picks the subject and the action that tell most, of those by `until`. Returns `None` if no one
/// activity has made any subject what it is.
pub(super) fn choose(
    toolkit: Toolkit<'_>,
    blame: &Blame<'_>,
    subjects: &[NodeId],
    focus: Option<Time>,
    until: Time,
) -> Result<Option<Clue>> {
    let merit = |clue: &Clue| {
        let best = &clue.explanations[0];
        (best.is_unusual(), !best.is_routine())
    };
    let mut chosen: Option<Clue> = None;
    for node in weighed(subjects) {
        let mut actions = actions(toolkit, node, focus, until)?;
        actions.retain(|action| action.moment.time <= until);
        for action in actions {
            let explanations = blame.explain(action)?.to_vec();
            let clue = Clue { node, action, explanations };
            if !clue.explanations.is_empty()
                && chosen.as_ref().is_none_or(|chosen| merit(&clue) > merit(chosen))
            {
                chosen = Some(clue);
            }
        }
    }
    Ok(chosen)
}

/// Returns the reads and writes of an unchanged or shared file that have an unusual explanation, each
/// with that as a clue. Those nearest to `focus` come first, or else the latest.
pub(super) fn unusual_uses(
    toolkit: Toolkit<'_>,
    blame: &Blame<'_>,
    file: NodeId,
    focus: Option<Time>,
) -> Result<Vec<(Edge, Clue)>> {
    let Toolkit { evidence, habits, .. } = toolkit;
    let span = focus.map_or(Span::ALWAYS, |focus| Span::instant(focus).widened(FOCUS_NS));
    let mut uses = toolkit.writes_of(file, span.end)?.0;
    uses.extend(evidence.first_edges(file, Direction::Forward, span.start, MAX_USES)?);
    uses.retain(|edge| edge.span.start <= span.end);
    uses.sort_by_key(|edge| edge.span.start.0.abs_diff(focus.unwrap_or(Time::MAX).0));
    let mut commands = foldhash::HashSet::default();
    let mut clues = Vec::new();
    for edge in uses {
        let action = match (edge.cause.kind(), edge.effect.kind()) {
            (Kind::Process, _) => Action::of_output(&edge),
            (_, Kind::Process) => Action::at(Moment::of_input(&edge)),
            _ => continue,
        };
        // Every process reads the system's settings, so only one that was told to read them stands out.
        let path = evidence.path_at(file.object, edge.span.start)?;
        let is_routine = (linux::is_installed(&path) || linux::is_system_setting(&path))
            && !linux::looks_secret(&path);
        if is_routine
            && action.edge.is_none()
            && !evidence.runs(edge.effect, |program| linux::names(program, &path))?
        {
            continue;
        }
        let command = habits.signature(action.moment.process)?.map(|signature| signature.command);
        if commands.len() < MAX_USERS && commands.insert((command, edge.op)) {
            let explanations = blame.explain(action)?.to_vec();
            if explanations.first().is_some_and(Explanation::is_unusual) {
                clues.push((edge, Clue { node: file, action, explanations }));
            }
        }
    }
    Ok(clues)
}

fn actions(
    toolkit: Toolkit<'_>,
    node: NodeId,
    focus: Option<Time>,
    until: Time,
) -> Result<Vec<Action>> {
    let Toolkit { evidence, connections, lineages, .. } = toolkit;
    let until = focus.map_or(until, |focus| Time(focus.0.saturating_add(FOCUS_NS)).min(until));
    match node.object.kind() {
        Kind::Process => process_actions(toolkit, node.object, focus),
        Kind::File | Kind::Directory | Kind::Kernel => {
            let (mut writes, is_shared) = toolkit.writes_of(node, until)?;
            if writes.is_empty() {
                writes = evidence.last_causes(node, until, 1)?;
            }
            // A log or a database has no one story.
            writes.retain(|write| !is_shared && write.cause.kind() == Kind::Process);
            Ok(writes.iter().map(Action::of_output).collect())
        }
        Kind::Socket | Kind::Login => {
            if let Some(read) = lineages.first_request(node)? {
                return Ok(vec![Action::at(Moment::of_input(&read))]);
            }
            let sends = evidence.first_edges(node, Direction::Back, Time::MIN, 4)?;
            let opening = connections.get(node)?.connect.filter(|connect| !connect.is_unverified);
            // By its first data, a client has read what it sends.
            let first_data = sends
                .iter()
                .find(|send| send.op != Op::Connect && send.cause.kind() == Kind::Process);
            let mut actions: Vec<_> = opening.iter().map(Action::of_output).collect();
            actions.extend(first_data.map(|send| Action {
                moment: Moment::of_output(send),
                edge: opening.or(Some(*send)),
            }));
            Ok(actions)
        }
        _ => Ok(Vec::new()),
    }
}

/// Returns a process's own start, unless it is a daemon, and then the new things that it did.
fn process_actions(
    toolkit: Toolkit<'_>,
    process: ObjectId,
    focus: Option<Time>,
) -> Result<Vec<Action>> {
    let Toolkit { evidence, onsets, habits, work, .. } = toolkit;
    let started = evidence.object(process)?.started().unwrap_or(Time::MIN);
    let startup = evidence.future(process, Time::MIN)?;
    let is_request = |edge: &Edge| edge.op == Op::Accept && !edge.is_unverified;
    let is_daemon = startup.iter().any(is_request)
        || focus.is_some_and(|focus| elapsed_ns(started, focus) > FOCUS_NS);

    let mut actions = Vec::new();
    let edges: Vec<Edge> = if is_daemon {
        let span = focus.map_or(Span::ALWAYS, |focus| Span::instant(focus).widened(FOCUS_NS));
        let mut edges = evidence.edges_during(process, span, 4096)?;
        edges.retain(|edge| edge.cause == process);
        for fork in edges.clone().iter().filter(|edge| edge.op == Op::Fork).take(64) {
            edges.extend(
                evidence.future(fork.effect, Time::MIN)?.iter().filter(|edge| edge.op == Op::Exec),
            );
        }
        edges.sort_by_key(|edge| edge.span.start.0.abs_diff(focus.unwrap_or(Time::MIN).0));
        edges
    } else {
        let first_output = startup.iter().find(|edge| edge.cause == process && edge.op != Op::Map);
        let time = first_output.or(startup.last()).map_or(started, |edge| edge.span.start);
        let loaded = Moment { process, thread: 0, time };
        let is_at_start = onsets.at(loaded)? == Onset::Start;
        actions.push(Action::at(if is_at_start {
            loaded
        } else {
            Moment { time: started, ..loaded }
        }));
        work.of(Seed::Process(process))?.iter().map(|step| step.edge).collect()
    };
    for edge in edges.iter().filter(|edge| edge.cause.kind() == Kind::Process) {
        if actions.len() > MAX_ACTIONS {
            break;
        }
        let since = if is_daemon { edge.span.start } else { started };
        if habits.of(edge)?.is_some_and(|habit| habit.novelty_since(since) == Novelty::New)
            && !toolkit.is_incidental(edge)?
        {
            actions.push(Action::of_output(edge));
        }
    }
    Ok(actions)
}
