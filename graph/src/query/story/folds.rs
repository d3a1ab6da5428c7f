//! Groups the nodes that a story leaves out into *folds*, and opens a fold on request.
//!
//! A fold holds those hidden neighbours of one shown node that are hidden for the same reason. The nodes
//! beyond them are only counted, as lying *behind* the fold. No fold is stored: its id is derived from the
//! story, so a later query can name it.
//!
//! A *pass-through* node is a pipe or a fork that an edge replaces, and a *class* is a group of
//! nodes that are alike. `graph.rs` defines these and the roles, and `paths.rs` defines *arrivals*.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use foldhash::HashSet;
use petgraph::graph::{EdgeIndex, NodeIndex};

use super::graph::{Hop, Role, StoryGraph};
use super::selection::Selection;
use crate::query::answer::{Fold, FoldReason};
use crate::query::render::render_node;
use crate::{NodeId, narrative};

/// The most `repeated` folds at one node. The members of smaller ones join the `minor` fold.
const MAX_REPEATED_FOLDS: usize = 5;
/// The id of the fold of the roots that are not shown.
const TARGETS_FOLD_ID: &str = "targets";

#[derive(Clone, Copy)]
struct Member {
    node: NodeIndex,
    /// The flow that leads to the member. A root has none, and nor has a member behind a pass-through node.
    flow: Option<EdgeIndex>,
}

/// A fold with its members.
struct FoldContents {
    id: String,
    /// The shown node that the members are next to. The `targets` fold has none.
    anchor: Option<NodeIndex>,
    reason: FoldReason,
    members: Vec<Member>,
}

/// What the members of one fold have in common.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct GroupKey {
    reason: FoldReason,
    /// The hash of the members' class if they are repeated, and otherwise zero.
    class: u64,
}

impl From<FoldReason> for GroupKey {
    fn from(reason: FoldReason) -> Self {
        Self { reason, class: 0 }
    }
}

/// A pass-through node that the search for a node's neighbours has entered.
#[derive(Clone, Copy)]
struct PassThrough {
    hop: Hop,
    /// The index of the pass-through node before this one, if there is one.
    previous: Option<usize>,
}

/// Groups the hidden neighbours of a shown node, looking through pass-through nodes.
///
/// A pass-through node on the way to a shown node goes into the `pipes` or `forks` fold. One on the way to
/// a hidden node goes into no fold, since that node stands for it. One that leads nowhere is `minor`.
fn group_neighbours(
    selection: &Selection<'_>,
    anchor: NodeIndex,
) -> BTreeMap<GroupKey, Vec<Member>> {
    let graph = selection.graph;
    let mut groups = BTreeMap::<GroupKey, Vec<Member>>::new();
    let mut seen = HashSet::default();
    let mut pass_throughs = Vec::<PassThrough>::new();
    let mut leading_to_shown = HashSet::default();
    let mut leading_to_hidden = HashSet::default();
    // Each hop is queued with the index of the pass-through node that it starts from, if any.
    let mut queue: VecDeque<_> = graph.all_hops(anchor).map(|hop| (hop, None)).collect();
    while let Some((hop, mut previous)) = queue.pop_front() {
        let node = &graph[hop.far];
        if selection.is_shown(hop.far) {
            while let Some(passed) = previous.map(|index: usize| pass_throughs[index])
                && leading_to_shown.insert(passed.hop.far)
            {
                let is_pipe = graph[passed.hop.far].role == Role::Pipe;
                let reason = if is_pipe { FoldReason::Pipes } else { FoldReason::Forks };
                let member = Member { node: passed.hop.far, flow: Some(passed.hop.flow) };
                groups.entry(reason.into()).or_default().push(member);
                previous = passed.previous;
            }
        } else if seen.insert(hop.far) {
            let key = match node.role {
                Role::Pipe | Role::Fork => {
                    let onward = graph.hops(hop.far, graph.inner[hop.flow].direction);
                    queue.extend(onward.map(|next| (next, Some(pass_throughs.len()))));
                    pass_throughs.push(PassThrough { hop, previous });
                    continue;
                }
                Role::Routine => FoldReason::Routine.into(),
                Role::Ordinary if node.class.is_repeated() => {
                    GroupKey { reason: FoldReason::Repeated, class: node.class.hash }
                }
                Role::Ordinary => FoldReason::Minor.into(),
            };
            // Only a direct neighbour can later be shown by its flow alone, without a path.
            let flow = previous.is_none().then_some(hop.flow);
            groups.entry(key).or_default().push(Member { node: hop.far, flow });
            while let Some(passed) = previous.map(|index: usize| pass_throughs[index])
                && leading_to_hidden.insert(passed.hop.far)
            {
                previous = passed.previous;
            }
        }
    }
    for node in pass_throughs.iter().map(|passed| passed.hop.far) {
        if !leading_to_shown.contains(&node) && !leading_to_hidden.contains(&node) {
            groups.entry(FoldReason::Minor.into()).or_default().push(Member { node, flow: None });
        }
    }
    groups
}

/// Returns the folds of one shown node, sorted by reason and id.
fn folds_at(selection: &Selection<'_>, anchor: NodeIndex) -> Vec<FoldContents> {
    let graph = selection.graph;
    let mut groups = group_neighbours(selection, anchor);
    let least_id = |members: &[Member]| members.iter().map(|member| graph[member.node].id).min();

    let mut repeated: Vec<_> =
        groups.keys().copied().filter(|key| key.reason == FoldReason::Repeated).collect();
    repeated.sort_by_key(|key| (Reverse(groups[key].len()), least_id(&groups[key])));
    for key in repeated.iter().skip(MAX_REPEATED_FOLDS) {
        let members = groups.remove(key).unwrap_or_default();
        groups.entry(FoldReason::Minor.into()).or_default().extend(members);
    }

    let mut folds = Vec::new();
    for (GroupKey { reason, .. }, members) in groups {
        let mut id = format!("{}.{}", graph[anchor].id, reason.name());
        // A node can have several `repeated` folds, which the least id of their members tells apart.
        if reason == FoldReason::Repeated
            && let Some(least) = least_id(&members)
        {
            id += &format!(".{least}");
        }
        folds.push(FoldContents { id, anchor: Some(anchor), reason, members });
    }
    folds.sort_by(|a, b| (a.reason, &a.id).cmp(&(b.reason, &b.id)));
    folds
}

/// Returns the fold of the roots that are not shown, if there are any.
fn targets_fold(selection: &Selection<'_>) -> Option<FoldContents> {
    let roots = selection.graph.roots.iter().map(|root| root.node);
    let mut hidden: Vec<_> = roots.filter(|&node| !selection.is_shown(node)).collect();
    hidden.sort_unstable();
    hidden.dedup();
    (!hidden.is_empty()).then(|| FoldContents {
        id: TARGETS_FOLD_ID.to_owned(),
        anchor: None,
        reason: FoldReason::Targets,
        members: hidden.into_iter().map(|node| Member { node, flow: None }).collect(),
    })
}

fn find_fold(selection: &Selection<'_>, id: &str) -> Option<FoldContents> {
    if id == TARGETS_FOLD_ID {
        return targets_fold(selection);
    }
    let anchor_id = NodeId::parse(id.split('.').next()?)?;
    let mut shown = selection.shown_nodes().into_iter();
    let anchor = shown.find(|&node| selection.graph[node].id == anchor_id)?;
    folds_at(selection, anchor).into_iter().find(|fold| fold.id == id)
}

/// Shows the members of a fold. Returns whether the story has a fold with that id.
pub(super) fn open_fold(selection: &mut Selection<'_>, id: &str) -> bool {
    let Some(fold) = find_fold(selection, id) else { return false };
    for Member { node, flow } in fold.members {
        let arrival = selection.paths.cheapest(node).next();
        match (arrival, fold.anchor.zip(flow)) {
            (Some(arrival), _) => selection.add_path(arrival),
            (None, Some((anchor, flow))) => selection.add_leaf(anchor, Hop { flow, far: node }),
            (None, None) => add_leaf_behind_pass_through(selection, node),
        }
    }
    true
}

/// Shows a routine node together with the hidden neighbour that leads to it. An example is the user that a
/// folded child process ran as.
fn add_leaf_behind_pass_through(selection: &mut Selection<'_>, leaf: NodeIndex) {
    let graph = selection.graph;
    for near in graph.inner.neighbors_undirected(leaf) {
        if let Some(hop) = graph.all_hops(near).find(|hop| hop.far == leaf)
            && let Some(arrival) = selection.paths.latest(near, graph.inner[hop.flow].direction)
        {
            selection.add_path(arrival);
            selection.add_leaf(near, hop);
            return;
        }
    }
}

/// The counts of what a fold hides, apart from the number of its members.
#[derive(Clone, Copy, Default)]
struct HiddenCounts {
    /// The number of nodes behind the fold's members.
    behind: usize,
    /// The number of connections out of the host, among the members and the nodes behind them.
    exits: usize,
}

/// Attributes each hidden node to the nearest fold, by one breadth-first search from all folds at once.
fn count_hidden(
    graph: &StoryGraph<'_>,
    shown_nodes: &[NodeIndex],
    folds: &[FoldContents],
) -> Vec<HiddenCounts> {
    let mut is_counted = vec![false; graph.inner.node_count()];
    for node in shown_nodes {
        is_counted[node.index()] = true;
    }
    let mut queue = VecDeque::new();
    for (fold_index, fold) in folds.iter().enumerate() {
        for member in &fold.members {
            if !is_counted[member.node.index()] {
                is_counted[member.node.index()] = true;
                queue.push_back((member.node, fold_index));
            }
        }
    }
    let mut counts = vec![HiddenCounts::default(); folds.len()];
    while let Some((node, fold_index)) = queue.pop_front() {
        counts[fold_index].exits += usize::from(graph[node].is_exit);
        // A pass-through node on the way to a member is in no fold, and so counts as behind it.
        let pass_throughs =
            graph.inner.neighbors_undirected(node).filter(|&other| graph[other].is_pass_through());
        for next in graph.all_hops(node).map(|hop| hop.far).chain(pass_throughs) {
            if !is_counted[next.index()] {
                is_counted[next.index()] = true;
                counts[fold_index].behind += 1;
                queue.push_back((next, fold_index));
            }
        }
    }
    counts
}

/// Renders the folds of each shown node in turn, and then the `targets` fold.
pub(super) fn render_folds(
    selection: &Selection<'_>,
    shown_nodes: &[NodeIndex],
    fallback_host: &str,
) -> Vec<Fold> {
    let graph = selection.graph;
    let folds: Vec<_> = (shown_nodes.iter())
        .flat_map(|&anchor| folds_at(selection, anchor))
        .chain(targets_fold(selection))
        .collect();
    let counts = count_hidden(graph, shown_nodes, &folds);
    let mut rendered = Vec::new();
    for (fold, HiddenCounts { behind, exits }) in folds.into_iter().zip(counts) {
        // A member with a path makes the best example.
        let example = (fold.members.iter())
            .map(|member| &graph[member.node])
            .max_by_key(|node| (node.paths().next().is_some(), node.id))
            .map(|node| narrative::node_name(&render_node(node.node_ref(), fallback_host)));
        rendered.push(Fold {
            id: fold.id,
            node: fold.anchor.map(|anchor| graph[anchor].id.to_string()),
            reason: fold.reason,
            nodes: fold.members.len(),
            behind,
            exits,
            example: example.unwrap_or_default(),
        });
    }
    rendered
}
