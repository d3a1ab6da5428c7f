//! Which nodes of a trace are more of the same.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use petgraph::graph::NodeIndex;
use petgraph::visit::EdgeRef;

use super::plot::{Actor, Group, Plot, Role};
use crate::text::{basename, dirname};
use crate::{Description, Kind, Op};

/// More than this many that are alike are repeats.
const FEW: usize = 8;
const WORDS_OF_COMMAND: usize = 24;

impl Group {
    pub fn is_repeated(self) -> bool {
        self.size > FEW
    }
}

fn hash(value: impl Hash) -> u64 {
    FixedState::default().hash_one(value)
}

fn extension(path: &[u8]) -> &[u8] {
    let name = basename(path);
    let last = name.iter().rposition(|&byte| byte == b'.').map_or(&[][..], |dot| &name[dot..]);
    if last.len() <= 5 && !last.iter().any(u8::is_ascii_digit) { last } else { &[] }
}

/// The names with no digits in its folder's path, and its extension.
fn path_shape(path: &[u8]) -> u64 {
    let names = dirname(path).split(|&byte| byte == b'/');
    let names = names.filter(|name| !name.iter().any(u8::is_ascii_digit));
    names.fold(hash(extension(path)), |shape, name| hash((shape, name)))
}

/// What stays the same when a program is run on one file after another.
fn command_shape(argv: &[Vec<u8>]) -> u64 {
    let words = argv.iter().skip(1).flat_map(|word| word.split(u8::is_ascii_whitespace));
    words.take(WORDS_OF_COMMAND).fold(0, |shape, word| match word {
        _ if word.contains(&b'/') || word.contains(&b'.') => hash((shape, path_shape(word))),
        _ if word.iter().any(u8::is_ascii_digit) => hash(shape),
        _ => hash((shape, word)),
    })
}

/// A family and a class, by the node alone.
fn own_likeness(actor: &Actor<'_>) -> [u64; 2] {
    let kind = actor.kind() as u8;
    match (actor.description(), actor.paths().last()) {
        (Some(Description::Process(program)), _) => {
            let family = hash((&program.exe, &program.script));
            [family, hash((family, program.uid, command_shape(&program.argv)))]
        }
        (Some(Description::Unit { exe, .. }), _) => [hash((kind, exe)); 2],
        (Some(Description::Unix { name }), _) => [hash((kind, name)); 2],
        (Some(Description::Login { address, user, .. }), _) => [hash(kind), hash((address, user))],
        (_, Some(path)) => {
            [hash((kind, extension(path), actor.is_changed)), hash((kind, path_shape(path)))]
        }
        _ => [hash(kind); 2],
    }
}

fn addresses(actor: &Actor<'_>) -> Option<u64> {
    match actor.description()? {
        Description::Tcp { local, remote } | Description::Udp { local, remote } => {
            Some(hash((local.ip(), remote.ip())))
        }
        _ => None,
    }
}

pub(super) fn assign(plot: &mut Plot<'_>) {
    let counted = |at: &NodeIndex| plot[*at].role == Role::Plain;
    let own = Vec::from_iter(plot.graph.node_weights().map(|actor| match actor.role {
        Role::Routine => [0; 2],
        // Imported look-alikes must not make a recorded node one of many repeats.
        _ if actor.is_imported => own_likeness(actor).map(hash),
        _ => own_likeness(actor),
    }));
    // Among a hundred sources, the one that something else wrote is not like the others.
    let in_context = |at: NodeIndex| {
        let (causes, [family, class]) = (plot.causes(at), own[at.index()]);
        let mut others = match plot[at].kind() {
            Kind::Process | Kind::Unit => {
                let starts =
                    causes.filter(|flow| matches!(flow.weight().edge.op, Op::Fork | Op::Exec));
                let parents = starts.filter(|flow| plot[flow.source()].kind() == Kind::Process);
                Vec::from_iter(parents.map(|flow| own[flow.source().index()][0]))
            }
            Kind::File => Vec::from_iter(causes.map(|flow| own[flow.source().index()][1])),
            _ => Vec::from_iter(plot.graph.neighbors_undirected(at).map(|it| own[it.index()][1])),
        };
        others.sort_unstable();
        others.dedup();
        let class = hash((
            class,
            others,
            plot[at].is_changed,
            plot[at].entry == Some(crate::query::EntryPoint::Executable),
        ));
        (at, [if plot[at].kind() == Kind::Socket { class } else { family }, class])
    };
    let mut all = Vec::from_iter(plot.graph.node_indices().filter(counted).map(in_context));

    // An address sets a connection apart only where there are few.
    let mut peers = HashMap::<_, HashSet<_>>::default();
    for (at, [family, _]) in &all {
        if let Some(pair) = addresses(&plot[*at]) {
            peers.entry(*family).or_default().insert(pair);
        }
    }
    let mut sizes = [(); 2].map(|()| HashMap::<u64, usize>::default());
    for (at, [family, class]) in &mut all {
        if peers.get(family).is_some_and(|pairs| pairs.len() <= FEW) {
            *class = hash((*class, addresses(&plot[*at])));
        }
        *sizes[0].entry(*family).or_default() += 1;
        *sizes[1].entry(*class).or_default() += 1;
    }
    for (at, hashes) in all {
        let actor = &mut plot.graph[at];
        [actor.family, actor.class] =
            [0, 1].map(|it| Group { hash: hashes[it], size: sizes[it][&hashes[it]] });
    }
}
