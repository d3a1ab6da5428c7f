//! Picks the nodes and edges of an outline that fit into a story, best first, each with the way to it.
//!
//! A pipe, a local connection or a fork that only went on to an exec takes no room: one edge stands for
//! the way through it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::outline::{Entry, Outline, Rank};
use super::toolkit::Toolkit;
use crate::query::traversal::{Link, Subgraph};
use crate::{Edge, Kind, NodeId, ObjectId, Op, Result, Span};

/// The most nodes that the story of an incident shows before any fold is opened.
pub const MAX_INCIDENT_NODES: usize = 80;
/// Of one process's edges of one minor rank, this many may bring in a node.
const MAX_MINOR_PER_PROCESS: usize = 6;

/// An edge of the story.
pub(super) struct ShownEdge {
    pub edge: Edge,
    pub cause: NodeId,
    pub effect: NodeId,
    /// The nodes that the edge passes through.
    pub through: Vec<NodeId>,
}

pub(super) struct Selection {
    pub nodes: BTreeSet<NodeId>,
    pub edges: Vec<ShownEdge>,
    /// The number of the incident's nodes for which there was no room.
    pub omitted: usize,
}

impl Selection {
    /// Adds a node of a traversal, with the causal path by which the traversal reached it.
    pub fn add_traversed_path(&mut self, subgraph: &Subgraph, node: NodeId) {
        self.nodes.insert(node);
        for link in traversed_path(subgraph, node) {
            let (cause, effect) = subgraph.direction.orient(link.near, link.far);
            let is_same = |shown: &ShownEdge| {
                (shown.edge, shown.cause, shown.effect) == (link.edge, cause, effect)
            };
            if !self.edges.iter().any(is_same) {
                self.edges.push(ShownEdge { edge: link.edge, cause, effect, through: Vec::new() });
            }
            self.nodes.insert(link.near);
        }
    }
}

/// Returns the links by which a traversal reached a node, from that node towards the root.
pub(super) fn traversed_path(subgraph: &Subgraph, node: NodeId) -> impl Iterator<Item = Link> {
    let last_link = |node| subgraph.nodes.get(&node).and_then(|reached| reached.via);
    std::iter::successors(last_link(node), move |link| last_link(link.near))
}

/// Selects the entries up to the rank `lowest`. The `required` nodes are always shown.
pub(super) fn select(
    toolkit: Toolkit<'_>,
    outline: &Outline,
    required: &[NodeId],
    lowest: Rank,
    max_nodes: usize,
) -> Result<Selection> {
    let entries = &outline.entries;
    let ends: Vec<_> =
        entries.iter().map(|entry| toolkit.evidence.ends(&entry.edge)).collect::<Result<_>>()?;
    let passages = passages(toolkit, entries, &ends, required, lowest)?;

    let mut order: Vec<_> =
        (0..entries.len()).filter(|&index| entries[index].rank <= lowest).collect();
    order.sort_by_key(|&index| (entries[index].rank, entries[index].edge.span.start));
    let mut nodes: BTreeSet<_> = required.iter().copied().collect();
    let is_own_write = |&index: &usize| {
        entries[index].rank < Rank::Usual
            && matches!(entries[index].edge.op, Op::Write | Op::Copy)
            && ends[index].1.object.kind() == Kind::File
    };
    let last_writes: HashMap<_, _> =
        (0..entries.len()).filter(is_own_write).map(|index| (ends[index].1, index)).collect();
    let mut is_selected = vec![false; entries.len()];
    let mut omitted = HashSet::default();
    let mut shown_actions = HashSet::default();
    let mut minor_counts = HashMap::<(ObjectId, Rank), usize>::default();
    for index in order {
        let Entry { edge, rank, .. } = entries[index];
        if passages.contains(&ends[index].0) && is_redirection(&edge) {
            continue;
        }
        let way_to = |last| {
            let steps = std::iter::successors(Some(last), |&step: &usize| entries[step].parent);
            steps.take_while(|&step| !is_selected[step])
        };
        let mut way: Vec<_> = way_to(index).collect();
        // A file that matters is shown with the write that filled it, even if that repeats another.
        if rank <= Rank::Grave
            && let Some(&write) = last_writes.get(&ends[index].0)
        {
            way.extend(way_to(write));
        }
        let mut new_nodes: BTreeSet<_> =
            way.iter().flat_map(|&step| [ends[step].0, ends[step].1]).collect();
        new_nodes.retain(|node| !nodes.contains(node) && !passages.contains(node));

        let mut is_too_many = false;
        if !new_nodes.is_empty() && rank > Rank::Clue {
            is_too_many =
                action_name(toolkit, &edge)?.is_some_and(|name| shown_actions.contains(&name));
            if rank >= Rank::Read {
                let process =
                    if edge.cause.kind() == Kind::Process { edge.cause } else { edge.effect };
                let count = minor_counts.entry((process, rank)).or_default();
                *count += 1;
                is_too_many |= *count > MAX_MINOR_PER_PROCESS;
            }
        }
        if is_too_many || nodes.len() + new_nodes.len() > max_nodes {
            omitted.extend(new_nodes);
            continue;
        }
        nodes.extend(new_nodes);
        for step in way {
            is_selected[step] = true;
            shown_actions.extend(action_name(toolkit, &entries[step].edge)?);
        }
    }

    let mut edges = Vec::new();
    let mut seen = HashSet::default();
    for index in
        (0..entries.len()).filter(|&index| is_selected[index] && nodes.contains(&ends[index].1))
    {
        if let Some(shown) = join(entries, &ends, &passages, index)
            && seen.insert((shown.cause, shown.effect, shown.edge.op))
        {
            edges.push(shown);
        }
    }
    edges.sort_by_key(|shown| shown.edge);
    omitted.retain(|node| !nodes.contains(node));
    Ok(Selection { nodes, edges, omitted: omitted.len() })
}

/// A shell's child makes the files of its redirections before it runs the command.
fn is_redirection(edge: &Edge) -> bool {
    matches!(edge.op, Op::Create | Op::Truncate)
}

/// What the occurrences of one action have in common: the user and command of its process, and a
/// name for its other end.
#[derive(PartialEq, Eq, Hash)]
struct ActionName {
    command: Option<(u32, Vec<Vec<u8>>)>,
    op: Op,
    other_end: Vec<u8>,
}

fn action_name(toolkit: Toolkit<'_>, edge: &Edge) -> Result<Option<ActionName>> {
    let (process, other) = if edge.effect.kind() == Kind::Process {
        (edge.effect, edge.cause)
    } else {
        (edge.cause, edge.effect)
    };
    let other_end = match other.kind() {
        Kind::Process if edge.op == Op::Exec => Vec::new(),
        Kind::File => toolkit.evidence.path_at(other, edge.span.end)?,
        Kind::Socket => match toolkit.connections.at(other, edge.span.start)?.remote() {
            Some(remote) => remote.ip().to_string().into_bytes(),
            None => return Ok(None),
        },
        _ => return Ok(None),
    };
    let object = toolkit.evidence.object(process)?;
    let command = object.program().map(|program| (program.uid, program.argv.clone()));
    Ok(Some(ActionName { command, op: edge.op, other_end }))
}

/// Returns the nodes that edges may pass through.
fn passages(
    toolkit: Toolkit<'_>,
    entries: &[Entry],
    ends: &[(NodeId, NodeId)],
    required: &[NodeId],
    lowest: Rank,
) -> Result<HashSet<NodeId>> {
    let mut passages = HashSet::default();
    for (entry, &(_, node)) in entries.iter().zip(ends) {
        let is_passage = match node.object.kind() {
            Kind::Pipe | Kind::Ipc => true,
            Kind::Socket => toolkit.connections.get(node)?.is_local(),
            Kind::Process => {
                entry.edge.op == Op::Fork && !toolkit.habits.starts_program(&entry.edge)?
            }
            _ => false,
        };
        if is_passage && !required.contains(&node) {
            passages.insert(node);
        }
    }
    let mut leads_on = HashSet::default();
    for (entry, &(cause, effect)) in entries.iter().zip(ends) {
        let is_own_work = entry.rank <= lowest && !matches!(entry.edge.op, Op::Fork | Op::Exec);
        let has_way_in = entry.parent.is_some_and(|parent| ends[parent].1 == cause);
        if !has_way_in
            || (is_own_work && cause.object.kind() == Kind::Process && !is_redirection(&entry.edge))
        {
            passages.remove(&cause);
        } else if !is_redirection(&entry.edge) {
            leads_on.insert(cause);
        }
        if is_own_work && effect.object.kind() == Kind::Process {
            passages.remove(&effect);
        }
    }
    passages.retain(|node| leads_on.contains(node));
    Ok(passages)
}

/// Returns the edge that ends with an entry's, and begins at the last node before it that is no passage.
fn join(
    entries: &[Entry],
    ends: &[(NodeId, NodeId)],
    passages: &HashSet<NodeId>,
    last: usize,
) -> Option<ShownEdge> {
    let mut edge = entries[last].edge;
    let mut first = last;
    let mut through = Vec::new();
    while passages.contains(&ends[first].0) {
        through.insert(0, ends[first].0);
        first = entries[first].parent?;
        edge.is_inferred |= entries[first].edge.is_inferred;
        edge.is_imported |= entries[first].edge.is_imported;
    }
    let start = entries[first].edge.span;
    match through.last().map(|node| node.object.kind()) {
        None => {}
        Some(Kind::Process) => {
            edge.op = Op::Fork;
            edge.span = start;
        }
        Some(_) => {
            edge.op = Op::Pipe;
            edge.span = Span::new(start.start.min(edge.span.start), edge.span.start);
        }
    }
    Some(ShownEdge { edge, cause: ends[first].0, effect: ends[last].1, through })
}
