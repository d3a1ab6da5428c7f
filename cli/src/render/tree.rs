//! Draws the answer of a trace as a tree, with one line for each branch.
//!
//! The answer is a graph, so a node can be reached more than once. It is *expanded*, with its own
//! branches below it, only at the end of one causal path from a root. Elsewhere `^` refers back to
//! it, and `+N` counts the neighbours of a node that the story has folded away.

use std::collections::{HashMap, HashSet};

use backtrail_graph::NodeId;
use backtrail_graph::query::{Answer, Edge, Node, NodeType};

use super::node::{brief, date_and_time, describe};
use super::verbs::{join_verbs, verb};

/// The depth beyond which branches stop moving right, and show their depth as a number instead.
const MAX_INDENT: usize = 30;
/// The width of the first column, which has the time of day.
const TIME_WIDTH: usize = 12;

pub(super) struct Tree {
    pub lines: Vec<String>,
    /// Whether any line has a `^`.
    pub has_back_references: bool,
}

/// All the edges from one node to one neighbour, in the direction of the trace.
struct Branch<'a> {
    /// The neighbour.
    node: &'a Node,
    /// One edge for each operation. It is inferred only if all edges with that operation are.
    edge_of_each_op: Vec<&'a Edge>,
    /// The edge whose time is shown: the one on the causal path, or else the first.
    edge: &'a Edge,
    /// Whether the neighbour is expanded at this branch.
    is_expanded: bool,
}

/// The branches of each node in time order, by the node's id.
type Branches<'a> = HashMap<&'a str, Vec<Branch<'a>>>;

/// A branch that waits on the stack to be drawn.
struct PendingBranch<'a> {
    branch: &'a Branch<'a>,
    parent: &'a Node,
    is_last_sibling: bool,
    /// The vertical lines of the ancestors.
    indent: String,
    depth: usize,
}

fn group_into_branches(answer: &Answer) -> Branches<'_> {
    let nodes: HashMap<_, _> =
        answer.nodes.iter().map(|node| (NodeId::parse(&node.id), node)).collect();
    let mut branches = Branches::new();
    // The position of each branch among its siblings, by the ids of its two ends.
    let mut positions = HashMap::new();
    for (index, edge) in answer.edges.iter().enumerate() {
        let (near_id, far_id) = answer.direction.orient(edge.cause, edge.effect);
        let (Some(near), Some(&far)) = (nodes.get(&Some(near_id)), nodes.get(&Some(far_id))) else {
            continue;
        };
        let siblings = branches.entry(near.id.as_str()).or_default();
        let position = *positions.entry((near_id, far_id)).or_insert_with(|| {
            siblings.push(Branch {
                node: far,
                edge_of_each_op: Vec::new(),
                edge,
                is_expanded: false,
            });
            siblings.len() - 1
        });
        let branch = &mut siblings[position];
        match branch.edge_of_each_op.iter_mut().find(|known| known.op == edge.op) {
            Some(known) if known.inferred => *known = edge,
            Some(_) => {}
            None => branch.edge_of_each_op.push(edge),
        }
        if far.via == Some(index) {
            branch.edge = edge;
            branch.is_expanded = true;
        }
    }
    for siblings in branches.values_mut() {
        siblings.sort_by_key(|branch| branch.edge.start);
    }
    branches
}

impl Tree {
    pub fn draw(answer: &Answer) -> Self {
        let branches = group_into_branches(answer);
        let mut painter = Painter {
            answer,
            branches: &branches,
            frontier: answer.truncated.iter().flat_map(|truncated| &truncated.frontier).collect(),
            has_several_hosts: answer.nodes.iter().any(|node| node.host != answer.nodes[0].host),
            first_date: None,
            tree: Self { lines: Vec::new(), has_back_references: false },
        };
        let roots: HashSet<_> = answer.roots.iter().collect();
        for root in answer.nodes.iter().filter(|node| roots.contains(&node.id)) {
            painter.draw_root(root);
        }
        let Painter { mut tree, first_date, .. } = painter;
        // The first root has no time of its own, so its line gets the date that the times are on.
        if let (Some(date), Some(first_line)) = (first_date, tree.lines.first_mut()) {
            first_line.replace_range(..TIME_WIDTH, &format!("{date} Z"));
        }
        tree
    }
}

/// The state while a tree is being drawn.
struct Painter<'a> {
    answer: &'a Answer,
    branches: &'a Branches<'a>,
    /// The ids of the nodes that a truncated trace has not finished.
    frontier: HashSet<&'a String>,
    has_several_hosts: bool,
    /// The date of the first branch. Only branches on another date name theirs.
    first_date: Option<String>,
    tree: Tree,
}

impl<'a> Painter<'a> {
    /// Draws a root and everything below it. This uses no recursion, because a trace can be deeper
    /// than the call stack.
    fn draw_root(&mut self, root: &'a Node) {
        let line =
            format!("{:TIME_WIDTH$}  {}{}", "", self.label(root), self.host_mark(root, None));
        self.tree.lines.push(line);
        let mut stack = Vec::new();
        self.push_branches(&mut stack, root, None, "", 1);
        while let Some(pending) = stack.pop() {
            self.draw_branch(&pending);
            let PendingBranch { branch, parent, is_last_sibling, mut indent, depth } = pending;
            if branch.is_expanded {
                if depth < MAX_INDENT {
                    indent += if is_last_sibling { "   " } else { "│  " };
                }
                self.push_branches(&mut stack, branch.node, Some(parent), &indent, depth + 1);
            }
        }
    }

    /// Pushes a node's branches so that the earliest is on top. A branch that only leads back to
    /// the node's own parent is left out.
    fn push_branches(
        &self,
        stack: &mut Vec<PendingBranch<'a>>,
        node: &'a Node,
        parent: Option<&Node>,
        indent: &str,
        depth: usize,
    ) {
        let Some(branches) = self.branches.get(node.id.as_str()) else { return };
        let leads_back =
            |branch: &Branch<'_>| parent.is_some_and(|parent| parent.id == branch.node.id);
        let shown = branches.iter().filter(|branch| branch.is_expanded || !leads_back(branch));
        for (position_from_end, branch) in shown.rev().enumerate() {
            stack.push(PendingBranch {
                branch,
                parent: node,
                is_last_sibling: position_from_end == 0,
                indent: indent.to_owned(),
                depth,
            });
        }
    }

    fn draw_branch(&mut self, pending: &PendingBranch<'_>) {
        let PendingBranch { branch, parent, indent, depth, .. } = pending;
        let node = branch.node;

        let timestamp = date_and_time(&branch.edge.start.to_string());
        let (date, time) = timestamp.split_once(' ').unwrap_or(("", &timestamp));
        let first_date = self.first_date.get_or_insert_with(|| date.to_owned());
        let date_mark = if date == first_date { String::new() } else { format!("  (on {date})") };

        let is_process = node.node_type == NodeType::Process;
        let verbs: Vec<_> = branch
            .edge_of_each_op
            .iter()
            .map(|edge| verb(edge, self.answer.direction, is_process))
            .collect();
        let verbs = join_verbs(&verbs);

        // A node without branches is simply described again.
        let is_back_reference = !branch.is_expanded && self.branches.contains_key(node.id.as_str());
        self.tree.has_back_references |= is_back_reference;
        let label = if is_back_reference { format!("{} ^", brief(node)) } else { self.label(node) };

        let edge_mark = match branch.edge {
            // The label of a node that only an import has says so already.
            Edge { imported: true, .. } if !node.is_only_imported() => "  (imported)",
            Edge { inferred: true, .. } => "  (inferred)",
            Edge { busy: true, .. } => "  (busy)",
            _ => "",
        };
        let host_mark = self.host_mark(node, Some(parent));
        let connector = if pending.is_last_sibling { "└─" } else { "├─" };
        let depth_mark = if *depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
        self.tree.lines.push(format!(
            "{time:TIME_WIDTH$}  {indent}{connector} {depth_mark}{verbs} {label}\
             {host_mark}{edge_mark}{date_mark}"
        ));
    }

    /// Describes a node, with its number of folded neighbours and whether it is on the frontier.
    fn label(&self, node: &Node) -> String {
        let mut label = describe(node);
        if node.folded > 0 {
            label += &format!("  +{}", node.folded);
        }
        if self.frontier.contains(&node.id) {
            label += "  [more]";
        }
        label
    }

    /// Names the node's host where the tree enters it, if the answer spans several hosts.
    fn host_mark(&self, node: &Node, parent: Option<&Node>) -> String {
        if self.has_several_hosts && parent.is_none_or(|parent| parent.host != node.host) {
            format!("  ON {}", node.host)
        } else {
            String::new()
        }
    }
}
