//! What a story leaves out, by the shown node that it hangs on.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use petgraph::graph::{EdgeIndex, NodeIndex};

use super::choose::Cast;
use super::plot::Role;
use crate::query::answer::{Fold, FoldReason};
use crate::query::node;
use crate::{NodeId, narrative};

/// At one node. Smaller ones count as minor.
const MAX_REPEATED: usize = 5;
const TARGETS: &str = "targets";

/// Each with the flow that leads to it, which a root has not.
type Members = Vec<(NodeIndex, Option<EdgeIndex>)>;

/// A repeated fold is told from others by the least id among its members.
fn id(near: NodeId, reason: FoldReason, least: Option<NodeId>) -> String {
    let least = least.map(|id| format!(".{id}")).unwrap_or_default();
    format!("{near}.{}{least}", reason.name())
}

/// The folds of one node. A passage that leads to nothing shown is looked through.
fn at_node(cast: &Cast<'_>, near: NodeIndex) -> Vec<(String, FoldReason, Members)> {
    let (plot, mut seen) = (cast.plot, HashSet::default());
    let mut groups = BTreeMap::<_, Members>::new();
    // Each has the place of the passage before it.
    let mut passages = Vec::<(NodeIndex, EdgeIndex, Option<usize>)>::new();
    let mut queue = VecDeque::from_iter(plot.all_onward(near).map(|step| (step, None)));
    // Those on the way to a shown node, and to a member.
    let (mut crossed, mut leading) = (HashSet::default(), HashSet::default());
    while let Some(((flow, far), mut before)) = queue.pop_front() {
        let actor = &plot[far];
        if cast.is_kept(far) {
            while let Some((at, flow, earlier)) = before.map(|place: usize| passages[place])
                && crossed.insert(at)
            {
                let reason =
                    if plot[at].role == Role::Pipe { FoldReason::Pipes } else { FoldReason::Forks };
                groups.entry((reason, 0)).or_default().push((at, Some(flow)));
                before = earlier;
            }
        } else if seen.insert(far) {
            let group = match actor.role {
                Role::Pipe | Role::Fork => {
                    let next = plot.onward(far, plot.graph[flow].side);
                    queue.extend(next.map(|step| (step, Some(passages.len()))));
                    passages.push((far, flow, before));
                    continue;
                }
                Role::Routine => (FoldReason::Routine, 0),
                Role::Plain if actor.class.is_repeated() => {
                    (FoldReason::Repeated, actor.class.hash)
                }
                Role::Plain => (FoldReason::Minor, 0),
            };
            // Only a node right behind this one can be added without its path.
            groups.entry(group).or_default().push((far, Some(flow).filter(|_| before.is_none())));
            while let Some((at, _, earlier)) = before.map(|place: usize| passages[place])
                && leading.insert(at)
            {
                before = earlier;
            }
        }
    }
    for (at, ..) in passages {
        if !crossed.contains(&at) && !leading.contains(&at) {
            groups.entry((FoldReason::Minor, 0)).or_default().push((at, None));
        }
    }
    let least = |members: &Members| members.iter().map(|&(at, _)| plot[at].id).min();
    let mut repeated =
        Vec::from_iter(groups.iter().filter(|(key, _)| key.0 == FoldReason::Repeated));
    repeated.sort_by_key(|(_, members)| (Reverse(members.len()), least(members)));
    for small in Vec::from_iter(repeated.into_iter().skip(MAX_REPEATED).map(|(&key, _)| key)) {
        let members = groups.remove(&small).unwrap_or_default();
        groups.entry((FoldReason::Minor, 0)).or_default().extend(members);
    }
    let mut folds = Vec::from_iter(groups.into_iter().map(|((reason, _), members)| {
        let least = least(&members).filter(|_| reason == FoldReason::Repeated);
        (id(plot[near].id, reason, least), reason, members)
    }));
    folds.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));
    folds
}

fn other_roots(cast: &Cast<'_>) -> Members {
    let mut roots = Vec::from_iter(cast.plot.roots.iter().map(|root| (root.at, None)));
    roots.retain(|&(at, _)| !cast.is_kept(at));
    roots.sort_unstable();
    roots.dedup();
    roots
}

/// Returns whether there is such a fold.
pub(super) fn open(cast: &mut Cast<'_>, wanted: &str) -> bool {
    let id = wanted.split('.').next().and_then(NodeId::parse);
    let near = cast.kept().into_iter().find(|&at| Some(cast.plot[at].id) == id);
    let members = match near {
        Some(near) => at_node(cast, near).into_iter().find(|fold| fold.0 == wanted).map(|it| it.2),
        None => Some(other_roots(cast)).filter(|roots| wanted == TARGETS && !roots.is_empty()),
    };
    for &(at, flow) in members.iter().flatten() {
        let arrival = cast.paths.cheapest(at).next();
        match (arrival, near.zip(flow)) {
            (Some(arrival), _) => cast.add(arrival),
            (None, Some((near, flow))) => cast.add_leaf(near, (flow, at)),
            (None, None) => behind_passage(cast, at),
        }
    }
    members.is_some()
}

/// Such as the user that a folded child ran as.
fn behind_passage(cast: &mut Cast<'_>, at: NodeIndex) {
    let (plot, paths) = (cast.plot, cast.paths);
    let way = plot.graph.neighbors_undirected(at).find_map(|near| {
        let step = plot.all_onward(near).find(|&(_, far)| far == at)?;
        Some((near, step, paths.latest(near, plot.graph[step.0].side)?))
    });
    if let Some((near, step, arrival)) = way {
        cast.add(arrival);
        cast.add_leaf(near, step);
    }
}

pub(super) fn all(cast: &Cast<'_>, kept: &[NodeIndex], host: &str) -> Vec<Fold> {
    let (plot, roots) = (cast.plot, other_roots(cast));
    let mut found = Vec::new();
    for &near in kept {
        found.extend(at_node(cast, near).into_iter().map(|fold| (Some(near), fold)));
    }
    found.extend(
        (!roots.is_empty()).then(|| (None, (TARGETS.to_owned(), FoldReason::Targets, roots))),
    );

    let (mut is_counted, mut queue) = (vec![false; plot.graph.node_count()], VecDeque::new());
    kept.iter().for_each(|at| is_counted[at.index()] = true);
    for (number, (_, (.., members))) in found.iter().enumerate() {
        let new =
            members.iter().filter(|(at, _)| !std::mem::replace(&mut is_counted[at.index()], true));
        queue.extend(new.map(|&(at, _)| (at, number)));
    }
    // For each fold, the nodes behind it and the ways out.
    let mut counts = vec![[0; 2]; found.len()];
    while let Some((at, number)) = queue.pop_front() {
        counts[number][1] += usize::from(plot[at].is_exit);
        let before = plot.graph.neighbors_undirected(at).filter(|&it| plot[it].is_passage());
        for far in plot.all_onward(at).map(|(_, far)| far).chain(before) {
            if !std::mem::replace(&mut is_counted[far.index()], true) {
                counts[number][0] += 1;
                queue.push_back((far, number));
            }
        }
    }
    let show = |((near, (id, reason, members)), [behind, exits]): (
        (Option<NodeIndex>, (_, _, Members)),
        [usize; 2],
    )| {
        let first = members
            .iter()
            .map(|&(at, _)| &plot[at])
            .max_by_key(|it| (it.paths().next().is_some(), it.id));
        let example =
            first.map(|first| narrative::node_name(&node::show(first.object, first.id, host)));
        let node = near.map(|near| plot[near].id.to_string());
        Fold {
            id,
            node,
            reason,
            nodes: members.len(),
            behind,
            exits,
            example: example.unwrap_or_default(),
        }
    };
    found.into_iter().zip(counts).map(show).collect()
}
