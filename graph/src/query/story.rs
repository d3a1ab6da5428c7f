//! The story view: a trace without what is routine. It only takes nodes out, and counts them.

use std::collections::{BTreeMap, BTreeSet};

use super::subgraph::{Link, Subgraph};
use crate::text::split_name;
use crate::{Direction, Edge, Kind, NodeId, Op};

/// Where the system keeps its programs, libraries and their settings.
const SYSTEM_PATHS: [&[u8]; 11] = [
    b"/usr/",
    b"/lib/",
    b"/lib64/",
    b"/bin/",
    b"/sbin/",
    b"/etc/ld.so.cache",
    b"/etc/locale.alias",
    b"/etc/nsswitch.conf",
    b"/etc/gnutls/config",
    b"/etc/ssl/openssl.cnf",
    b"/proc/filesystems",
];

/// Returns how many nodes were folded.
pub(super) fn fold(found: &mut Subgraph, roots: &BTreeSet<NodeId>) -> usize {
    let before = found.nodes.len();
    let kept: BTreeSet<_> = roots.iter().chain(found.frontier.keys()).copied().collect();
    if found.direction == Direction::Back {
        fold_routine_causes(found, &kept);
    }
    fold_forks(found, &kept);
    before - found.nodes.len()
}

/// Users, and system files into which nothing recorded has flowed.
fn fold_routine_causes(found: &mut Subgraph, kept: &BTreeSet<NodeId>) {
    let with_causes: BTreeSet<_> = found.links.iter().map(|link| link.near).collect();
    let is_system = |path: &[u8]| SYSTEM_PATHS.iter().any(|start| path.starts_with(start));
    let is_routine = |node: &NodeId| {
        let mut names = found.object(*node).names(*node).peekable();
        let is_system_file =
            names.peek().is_some() && names.all(|name| is_system(split_name(&name.path).1));
        (is_system_file || node.object.kind() == Kind::User)
            && !with_causes.contains(node)
            && !kept.contains(node)
    };
    let routine: BTreeSet<_> = found.nodes.keys().copied().filter(is_routine).collect();
    let mut pairs = BTreeSet::new();
    found.links.retain(|link| {
        let is_routine = routine.contains(&link.far);
        pairs.extend(is_routine.then_some((link.near, link.far)));
        !is_routine
    });
    for (near, _) in pairs {
        found.nodes.entry(near).and_modify(|reached| reached.folded += 1);
    }
    found.nodes.retain(|node, _| !routine.contains(node));
}

/// A child that does nothing between its fork and its exec.
fn fold_forks(found: &mut Subgraph, kept: &BTreeSet<NodeId>) {
    let mut touching: BTreeMap<NodeId, Vec<Link>> = BTreeMap::new();
    for link in &found.links {
        for node in [link.near, link.far] {
            touching.entry(node).or_default().push(*link);
        }
    }
    let mut all = BTreeSet::from_iter(found.links.drain(..));
    for (child, links) in touching {
        let &[fork, exec] = links.as_slice() else { continue };
        let is_between = fork.edge.effect == child.object && exec.edge.cause == child.object;
        if !is_between
            || (fork.edge.op, exec.edge.op) != (Op::Fork, Op::Exec)
            || kept.contains(&child)
        {
            continue;
        }
        let (first, second) = found.direction.order(fork, exec);
        let edge = Edge { effect: exec.edge.effect, ..fork.edge };
        let joined = Link { edge, near: first.near, far: second.far };
        found.nodes.remove(&child);
        all.remove(&fork);
        all.remove(&exec);
        all.insert(joined);
        if let Some(far) = found.nodes.get_mut(&joined.far).filter(|far| far.via == Some(second)) {
            far.via = Some(joined);
        }
    }
    found.links.extend(all);
}
