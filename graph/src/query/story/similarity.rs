//! Groups a story's nodes by similarity, so that a story can show one of many repeats and fold the others.
//!
//! A node's *family* is all nodes with the same program or type of file. Its *class* is narrower: the nodes
//! that also have arguments or paths of the same shape, and the same kinds of neighbours. Each group is
//! identified by a hash of what its members have in common.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::graph::{MAX_UNREPEATED, Role, SimilarityGroup, StoryGraph, StoryNode};
use crate::query::answer::EntryPoint;
use crate::text::{basename, dirname};
use crate::{Description, Kind, Op};

/// How many words of a command line count for its shape.
const MAX_COMMAND_WORDS: usize = 24;
/// The length of the longest file extension, with its dot.
const MAX_EXTENSION_BYTES: usize = 5;

/// The hashes that identify a node's two groups.
#[derive(Clone, Copy, Default)]
struct Signature {
    family: u64,
    class: u64,
}

impl Signature {
    /// Returns the signature of a node whose class is its whole family.
    fn uniform(hash: u64) -> Self {
        Self { family: hash, class: hash }
    }
}

/// Sets `family` and `class` of every ordinary node.
pub(super) fn assign_groups(graph: &mut StoryGraph<'_>) {
    let own_signatures: Vec<_> = graph.inner.node_weights().map(own_signature).collect();
    let mut signatures: Vec<_> = (graph.inner.node_indices())
        .filter(|&node| graph[node].role == Role::Ordinary)
        .map(|node| (node, signature_with_neighbours(graph, node, &own_signatures)))
        .collect();

    // Its addresses set a connection apart only in a family that has few different ones.
    let mut addresses_by_family = HashMap::<_, HashSet<_>>::default();
    for (node, signature) in &signatures {
        if let Some(addresses) = address_hash(&graph[*node]) {
            addresses_by_family.entry(signature.family).or_default().insert(addresses);
        }
    }
    let mut family_sizes = HashMap::<u64, usize>::default();
    let mut class_sizes = HashMap::<u64, usize>::default();
    for (node, Signature { family, class }) in &mut signatures {
        if addresses_by_family
            .get(family)
            .is_some_and(|addresses| addresses.len() <= MAX_UNREPEATED)
        {
            *class = hash((*class, address_hash(&graph[*node])));
        }
        *family_sizes.entry(*family).or_default() += 1;
        *class_sizes.entry(*class).or_default() += 1;
    }
    for (node, Signature { family, class }) in signatures {
        let node = &mut graph.inner[node];
        node.family = SimilarityGroup { hash: family, size: family_sizes[&family] };
        node.class = SimilarityGroup { hash: class, size: class_sizes[&class] };
    }
}

/// Returns a node's signature by its own attributes alone.
fn own_signature(node: &StoryNode<'_>) -> Signature {
    if node.role == Role::Routine {
        return Signature::default();
    }
    let kind = node.kind() as u8;
    let signature = match (node.description(), node.paths().last()) {
        (Some(Description::Process(program)), _) => {
            let family = hash((&program.exe, &program.script));
            Signature { family, class: hash((family, program.uid, command_shape(&program.argv))) }
        }
        (Some(Description::Unit { exe, .. }), _) => Signature::uniform(hash((kind, exe))),
        (Some(Description::Unix { name }), _) => Signature::uniform(hash((kind, name))),
        (Some(Description::Login { address, user, .. }), _) => {
            Signature { family: hash(kind), class: hash((address, user)) }
        }
        (_, Some(path)) => Signature {
            family: hash((kind, extension(path), node.is_changed)),
            class: hash((kind, path_shape(path))),
        },
        _ => Signature::uniform(hash(kind)),
    };
    if node.is_imported {
        // Imported look-alikes must not make a recorded node one of many repeats, so they hash apart.
        Signature { family: hash(signature.family), class: hash(signature.class) }
    } else {
        signature
    }
}

/// Refines a node's class by its neighbours: a process's by its parents, a file's by its writers, and any
/// other node's by all its neighbours. Among a hundred source files, the one that another program wrote is
/// not like the others.
fn signature_with_neighbours(
    graph: &StoryGraph<'_>,
    index: NodeIndex,
    own_signatures: &[Signature],
) -> Signature {
    let node = &graph[index];
    let own = |node: NodeIndex| own_signatures[node.index()];
    let mut neighbours: Vec<_> = match node.kind() {
        Kind::Process | Kind::Unit => (graph.inflows(index))
            .filter(|flow| matches!(flow.weight().edge.op, Op::Fork | Op::Exec))
            .filter(|flow| graph[flow.source()].kind() == Kind::Process)
            .map(|flow| own(flow.source()).family)
            .collect(),
        Kind::File => graph.inflows(index).map(|flow| own(flow.source()).class).collect(),
        _ => graph.inner.neighbors_undirected(index).map(|other| own(other).class).collect(),
    };
    neighbours.sort_unstable();
    neighbours.dedup();
    let is_new_executable = node.entry == Some(EntryPoint::Executable);
    let class = hash((own(index).class, neighbours, node.is_changed, is_new_executable));
    if node.kind() == Kind::Socket {
        Signature::uniform(class)
    } else {
        Signature { family: own(index).family, class }
    }
}

/// Hashes with a fixed seed, so that the same query always gives the same story.
fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

/// Returns a path's extension with its dot. One that is long or has digits does not count.
fn extension(path: &[u8]) -> &[u8] {
    let name = basename(path);
    let suffix = name.iter().rposition(|&byte| byte == b'.').map_or(&[][..], |dot| &name[dot..]);
    if suffix.len() <= MAX_EXTENSION_BYTES && !has_digit(suffix) { suffix } else { &[] }
}

fn has_digit(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit)
}

/// Hashes a path's extension, and those components of its directory that have no digits.
fn path_shape(path: &[u8]) -> u64 {
    (dirname(path).split(|&byte| byte == b'/'))
        .filter(|component| !has_digit(component))
        .fold(hash(extension(path)), |shape, component| hash((shape, component)))
}

/// Hashes what stays the same in a command line when a program is run on one file after another.
fn command_shape(argv: &[Vec<u8>]) -> u64 {
    let words = argv.iter().skip(1).flat_map(|argument| argument.split(u8::is_ascii_whitespace));
    words.take(MAX_COMMAND_WORDS).fold(0, |shape, word| {
        if word.contains(&b'/') || word.contains(&b'.') {
            hash((shape, path_shape(word)))
        } else if has_digit(word) {
            hash(shape)
        } else {
            hash((shape, word))
        }
    })
}

/// Hashes a connection's two IP addresses, without their ports.
fn address_hash(node: &StoryNode<'_>) -> Option<u64> {
    match node.description()? {
        Description::Tcp { local, remote } | Description::Udp { local, remote } => {
            Some(hash((local.ip(), remote.ip())))
        }
        _ => None,
    }
}
