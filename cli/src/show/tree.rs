//! A trace as a tree. Each node is opened once, at the end of a causal path from a root.
//! `^` marks one that is opened elsewhere, and `+N` counts its folded neighbours.

use std::collections::{HashMap, HashSet};

use backtrail_graph::query::{Answer, Edge, Node, NodeType};
use backtrail_graph::{Direction, NodeId, Op};

use super::node::{brief, date_and_time, describe};

/// Deeper branches stop moving right, and show their depth instead.
const MAX_INDENT: usize = 30;

/// All the edges from one node to the next.
struct Branch<'a> {
    node: &'a Node,
    ops: Vec<Op>,
    /// The edge whose time is shown: the one on the causal path, or else the first.
    edge: &'a Edge,
    /// Whether this is where the node is opened.
    is_home: bool,
}

/// What the branch's node did to its parent in the tree, or had done to it.
pub(super) fn verb(op: Op, direction: Direction, is_process: bool) -> &'static str {
    let (back, forward) = match op {
        Op::Read => ("read", "read by"),
        Op::Write => ("written by", "wrote"),
        Op::Receive => ("received from", "received by"),
        Op::Send => ("sent by", "sent to"),
        Op::Copy if is_process => ("copied by", "copied by"),
        Op::Copy => ("copied from", "copied to"),
        Op::Map if is_process => ("mapped by", "mapped by"),
        Op::Map => ("mapped", "mapped"),
        Op::Fork => ("started by", "started"),
        Op::Exec => ("run from", "run as"),
        Op::Connect => ("opened by", "opened"),
        Op::Accept => ("accepted", "accepted by"),
        Op::Create => ("created by", "created"),
        Op::Truncate => ("truncated by", "truncated"),
        Op::Rename => ("renamed by", "renamed"),
        Op::Link | Op::Symlink => ("linked by", "linked"),
        Op::Unlink => ("deleted by", "deleted"),
        Op::Chmod => ("chmod by", "chmod"),
        Op::Chown => ("chown by", "chown"),
        Op::Run => ("run by", "ran"),
        Op::Unit => ("part of", "worked as"),
        Op::Store => ("stored by", "stored"),
        Op::Load => ("loaded", "loaded by"),
        Op::Depend => ("depends on", "needed by"),
        Op::Signal => ("signalled by", "signalled"),
        Op::Ptrace => ("traced by", "traced"),
        Op::Attribute => ("attributes set by", "set attributes of"),
        Op::Login => ("came from", "led to"),
        Op::Install => ("loaded by", "loaded"),
        Op::CopyUp => ("copied up from", "copied up to"),
        Op::Deliver => ("delivered from", "delivered to"),
        Op::Pipe => ("piped from", "piped into"),
        Op::Same => ("taken to be", "taken to be"),
    };
    if direction == Direction::Back { back } else { forward }
}

fn branches(answer: &Answer) -> HashMap<&str, Vec<Branch<'_>>> {
    let nodes: HashMap<_, _> =
        answer.nodes.iter().map(|node| (NodeId::parse(&node.id), node)).collect();
    let (mut branches, mut places) = (HashMap::<_, Vec<Branch<'_>>>::new(), HashMap::new());
    for (index, edge) in answer.edges.iter().enumerate() {
        let (near, far) = answer.direction.orient(edge.cause, edge.effect);
        let (Some(near), Some(&node)) = (nodes.get(&Some(near)), nodes.get(&Some(far))) else {
            continue;
        };
        let siblings = branches.entry(near.id.as_str()).or_default();
        let place = *places.entry((&near.id, far)).or_insert_with(|| {
            siblings.push(Branch { node, ops: Vec::new(), edge, is_home: false });
            siblings.len() - 1
        });
        let branch = &mut siblings[place];
        if !branch.ops.contains(&edge.op) {
            branch.ops.push(edge.op);
        }
        if node.via == Some(index) {
            (branch.edge, branch.is_home) = (edge, true);
        }
    }
    branches.values_mut().for_each(|siblings| siblings.sort_by_key(|branch| branch.edge.start));
    branches
}

/// Also whether any has a `^`.
pub fn lines(answer: &Answer) -> (Vec<String>, bool) {
    let branches = branches(answer);
    let frontier: HashSet<_> = answer.truncated.iter().flat_map(|cut| &cut.frontier).collect();
    let roots: HashSet<_> = answer.roots.iter().collect();
    let opened = |node: &Node| {
        let folded = if node.folded > 0 { format!("  +{}", node.folded) } else { String::new() };
        describe(node) + &folded + if frontier.contains(&node.id) { "  [more]" } else { "" }
    };
    let hosts: HashMap<_, _> = answer.nodes.iter().map(|node| (&node.id, &node.host)).collect();
    let has_several = answer.nodes.iter().any(|node| node.host != answer.nodes[0].host);
    // A host is named where the tree comes to it.
    let host = |node: &Node, parent: Option<&String>| match parent.map(|id| hosts[id]) {
        other if has_several && other != Some(&node.host) => format!("  ON {}", node.host),
        _ => String::new(),
    };
    let mut lines = Vec::new();
    let (mut day, mut has_repeats) = (None, false);
    for root in answer.nodes.iter().filter(|node| roots.contains(&node.id)) {
        lines.push(format!("{:12}  {}{}", "", opened(root), host(root, None)));
        // Without recursion, since a trace can be deeper than the stack.
        let mut stack = Vec::new();
        let push_children =
            |stack: &mut Vec<_>, node: &Node, parent: &str, indent: &str, depth: usize| {
                let all = branches.get(node.id.as_str()).into_iter().flatten();
                let shown = all.filter(|branch| branch.is_home || branch.node.id != parent);
                for (place, branch) in shown.rev().enumerate() {
                    stack.push((branch, place == 0, indent.to_owned(), depth, node.id.clone()));
                }
            };
        push_children(&mut stack, root, "", "", 1);
        while let Some((branch, is_last, indent, depth, parent)) = stack.pop() {
            let stamp = date_and_time(&branch.edge.start.to_string());
            let (date, time) = stamp.split_once(' ').unwrap_or(("", &stamp));
            let first_day = day.get_or_insert_with(|| date.to_owned());
            let date = if date == first_day { String::new() } else { format!("  (on {date})") };
            let is_process = branch.node.node_type == NodeType::Process;
            let verbs =
                Vec::from_iter(branch.ops.iter().map(|&op| verb(op, answer.direction, is_process)));
            let is_repeat = !branch.is_home && branches.contains_key(branch.node.id.as_str());
            has_repeats |= is_repeat;
            let what =
                if is_repeat { format!("{} ^", brief(branch.node)) } else { opened(branch.node) };
            let mark = match branch.edge {
                // An imported node has its own mark.
                Edge { imported: true, .. } if !branch.node.is_only_imported() => "  (imported)",
                Edge { inferred: true, .. } => "  (inferred)",
                Edge { busy: true, .. } => "  (busy)",
                _ => "",
            };
            let (fork, below) = if is_last { ("└─", "   ") } else { ("├─", "│  ") };
            let level = if depth > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
            lines.push(format!(
                "{time:12}  {indent}{fork} {level}{} {what}{}{mark}{date}",
                join(&verbs),
                host(branch.node, Some(&parent))
            ));
            if branch.is_home {
                let indent = if depth < MAX_INDENT { indent + below } else { indent };
                push_children(&mut stack, branch.node, &parent, &indent, depth + 1);
            }
        }
    }
    if let (Some(day), Some(first)) = (day, lines.first_mut()) {
        first.replace_range(..12, &format!("{day} Z"));
    }
    (lines, has_repeats)
}

/// "created by" and "written by" make "created, written by".
fn join(verbs: &[&str]) -> String {
    let is_passive = verbs.iter().all(|verb| verb.ends_with(" by"));
    match is_passive {
        true => {
            Vec::from_iter(verbs.iter().map(|verb| verb.trim_end_matches(" by"))).join(", ") + " by"
        }
        false => verbs.join(", "),
    }
}
