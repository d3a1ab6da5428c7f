//! A story in plain sentences, made from its edges alone.

mod names;
mod timeline;

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::names::{Quote, list};
pub use self::names::{command_line, node_name};
use crate::query::{Answer, Edge, EntryPoint, Fold, Node};
use crate::{Kind, NodeId, Op, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Narrative {
    pub entry_points: Vec<Sentence>,
    pub ran: Vec<Sentence>,
    pub changed: Vec<Sentence>,
    pub left_host: Vec<Sentence>,
    pub timeline: Vec<Sentence>,
    pub indicators: Indicators,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Sentence {
    #[schema(value_type = String, format = DateTime)]
    pub time: Time,
    pub text: String,
    /// The ids of those that it speaks of.
    pub nodes: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Indicators {
    /// Of the connections and logins that led in or out.
    pub addresses: BTreeSet<String>,
    /// Of new executables.
    pub hashes: BTreeSet<String>,
    /// Of the files that were changed.
    pub paths: BTreeSet<String>,
}

/// An edge with its cause and its effect.
type Step<'a> = (&'a Edge, &'a Node, &'a Node);

struct Teller<'a> {
    /// In time order.
    steps: Vec<Step<'a>>,
    /// By node, the places of its steps.
    touching: HashMap<&'a str, Vec<usize>>,
    quote: Quote,
    /// The story is on several.
    names_hosts: bool,
}

impl Narrative {
    /// `quote` is applied to all recorded text.
    pub fn from_answer(answer: &Answer, quote: Quote) -> Self {
        let nodes =
            HashMap::from_iter(answer.nodes.iter().map(|node| (NodeId::parse(&node.id), node)));
        let step = |edge| -> Option<Step<'_>> {
            let &Edge { cause, effect, .. } = edge;
            Some((edge, *nodes.get(&Some(cause))?, *nodes.get(&Some(effect))?))
        };
        let mut steps = Vec::from_iter(answer.edges.iter().filter_map(step));
        steps.sort_by_key(|(edge, cause, _)| (edge.start, cause.kind != Kind::Process));
        let mut touching = HashMap::<_, Vec<_>>::default();
        for (place, (_, cause, effect)) in steps.iter().enumerate() {
            [cause, effect]
                .iter()
                .for_each(|node| touching.entry(&*node.id).or_default().push(place));
        }
        let names_hosts = answer.nodes.iter().any(|node| node.host != answer.nodes[0].host);
        let teller = Teller { steps, touching, quote, names_hosts };
        let each = |tell: &dyn Fn(&Node) -> Option<Sentence>| {
            let mut sentences = Vec::from_iter(answer.nodes.iter().filter_map(tell));
            sentences.sort_by_key(|sentence| sentence.time);
            sentences
        };
        let folded_exits = each(&|node| teller.folded_exits(node, &answer.folds));
        let mut indicators = Indicators::default();
        answer.nodes.iter().for_each(|node| teller.indicate(node, &mut indicators));
        Self {
            entry_points: each(&|node| teller.entry_point(node)),
            ran: each(&|node| teller.run(node)),
            changed: each(&|node| teller.change(node)),
            left_host: [each(&|node| teller.departure(node)), folded_exits].concat(),
            timeline: teller.timeline(&answer.nodes),
            indicators,
        }
    }
}

fn sentence<'a>(time: Time, text: String, nodes: impl IntoIterator<Item = &'a Node>) -> Sentence {
    let mut ids = Vec::from_iter(nodes.into_iter().map(|node| node.id.clone()));
    ids.dedup();
    Sentence { time, text, nodes: ids }
}

impl<'a> Teller<'a> {
    fn steps_of(&self, node: &Node) -> impl Iterator<Item = Step<'a>> {
        self.touching.get(&*node.id).into_iter().flatten().map(|&place| self.steps[place])
    }

    fn causes(&self, node: &Node) -> impl Iterator<Item = Step<'a>> {
        self.steps_of(node).filter(|(.., effect)| effect.id == node.id)
    }

    fn effects(&self, node: &Node) -> impl Iterator<Item = Step<'a>> {
        self.steps_of(node).filter(|(_, cause, _)| cause.id == node.id)
    }

    fn names(&self, nodes: impl Iterator<Item = &'a Node>) -> String {
        list(nodes.map(|node| self.name(node)))
    }

    fn entry_point(&self, node: &Node) -> Option<Sentence> {
        let (edge, _, taker) = self.effects(node).find(|(.., it)| it.host == node.host)?;
        let (name, by) = (self.name(node), self.name(taker));
        let text = match node.entry? {
            EntryPoint::Remote if edge.op == Op::Accept => {
                format!("{by} took a connection from {}.", self.peer(node))
            }
            EntryPoint::Remote => format!("{by} received data from {}.", self.peer(node)),
            EntryPoint::Login => format!("{name} led to {by}."),
            EntryPoint::Executable => {
                let is_maker = |user: &Node| self.causes(node).any(|(_, it, _)| it.id == user.id);
                let mut uses = Vec::from_iter(self.effects(node).map(|(.., user)| user));
                if !uses.iter().all(|user| is_maker(user)) {
                    uses.retain(|user| !is_maker(user));
                }
                format!("{name} is new code, and was used by {}.", self.names(uses.into_iter()))
            }
        };
        Some(sentence(edge.start, text, [node, taker]))
    }

    fn run(&self, node: &Node) -> Option<Sentence> {
        let start = node.attributes.start.as_ref().filter(|_| node.kind == Kind::Process)?;
        let time = Time::parse(start, Time::MIN).ok().filter(|_| !node.attributes.older)?;
        Some(sentence(time, self.command(node), [node]))
    }

    fn changes(&self, node: &Node) -> impl Iterator<Item = Step<'a>> {
        let is_stored =
            matches!(node.kind, Kind::File | Kind::Directory | Kind::Device | Kind::Kernel);
        self.causes(node)
            .filter(move |(edge, ..)| is_stored && !matches!(edge.op, Op::Same | Op::CopyUp))
    }

    fn change(&self, node: &Node) -> Option<Sentence> {
        let (first, ..) = self.changes(node).next()?;
        let how =
            list(self.changes(node).map(|(edge, ..)| timeline::participle(edge.op).to_owned()));
        let by = || self.changes(node).map(|(_, cause, _)| cause);
        let text = format!("{}: {how} by {}.", self.all_names(node), self.names(by()));
        Some(sentence(first.start, text, [node].into_iter().chain(by())))
    }

    fn departure(&self, node: &Node) -> Option<Sentence> {
        let sends = || {
            self.causes(node).filter(|(edge, cause, _)| {
                node.exit && edge.op != Op::Connect && cause.host == node.host
            })
        };
        let ((first, sender, _), (last, ..)) = (sends().next()?, sends().last()?);
        let inputs = self.causes(sender).filter(|(edge, cause, _)| {
            edge.start <= last.end
                && edge.op != Op::Exec
                && (cause.kind == Kind::File || edge.op == Op::Pipe)
        });
        let inputs = Vec::from_iter(inputs.map(|(_, cause, _)| cause));
        let after = match inputs.is_empty() {
            true => String::new(),
            false => format!(", after input from {}", self.names(inputs.iter().copied())),
        };
        let text = format!("{} sent data to {}{after}.", self.name(sender), self.peer(node));
        Some(sentence(first.start, text, [node, sender].into_iter().chain(inputs)))
    }

    fn folded_exits(&self, node: &Node, folds: &[Fold]) -> Option<Sentence> {
        let own = folds.iter().filter(|fold| fold.node.as_ref() == Some(&node.id));
        let count = Some(own.map(|fold| fold.exits).sum::<usize>()).filter(|&count| count > 0)?;
        let start = node.attributes.start.as_ref().and_then(|it| Time::parse(it, Time::MIN).ok());
        let time = self.steps_of(node).last().map(|(edge, ..)| edge.start).or(start)?;
        let text =
            format!("{count} more connection(s) that led out are folded at {}.", self.name(node));
        Some(sentence(time, text, [node]))
    }

    fn indicate(&self, node: &Node, indicators: &mut Indicators) {
        let Indicators { addresses, hashes, paths } = indicators;
        if let Some(remote) =
            node.attributes.remote.as_ref().filter(|_| node.entry.is_some() || node.exit)
        {
            let address =
                remote.parse().map(|end: SocketAddr| end.ip()).or(remote.parse::<IpAddr>());
            addresses.extend(address.map(|address| address.to_string()));
        }
        if node.entry == Some(EntryPoint::Executable) {
            hashes.extend(node.attributes.sha256.clone());
        }
        if self.changes(node).next().is_some() {
            paths.extend(node.attributes.paths.iter().cloned());
        }
    }
}
