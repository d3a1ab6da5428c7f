//! One sentence for each thing that was done, in time order.

use foldhash::HashSet;

use super::names::list;
use super::{Sentence, Step, Teller, sentence};
use crate::query::{Node, NodeType};
use crate::{Kind, Op, Time};

/// Of what processes did beside their flows, and again of what they were refused, the latest.
const MAX_DEEDS: usize = 20;

/// Who did what to which.
struct Act<'a> {
    time: Time,
    doer: &'a Node,
    verbs: Vec<&'static str>,
    objects: Vec<&'a Node>,
    is_start: bool,
    is_inferred: bool,
}

pub(super) fn participle(op: Op) -> &'static str {
    match op {
        Op::Create => "created",
        Op::Truncate => "emptied",
        Op::Rename => "renamed",
        Op::Link | Op::Symlink => "linked",
        Op::Unlink => "deleted",
        Op::Chmod => "given a mode",
        Op::Chown => "given an owner",
        Op::Attribute => "given attributes",
        Op::Install => "loaded",
        _ => "written",
    }
}

fn act<'a>((edge, cause, effect): Step<'a>) -> Act<'a> {
    let is_input = effect.node_type == NodeType::Process && cause.node_type != NodeType::Process;
    let verb = match edge.op {
        Op::Read | Op::Copy if is_input => "read",
        Op::Map if is_input => "loaded",
        Op::Exec if is_input => "was run from",
        Op::Exec => "became",
        Op::Copy if cause.kind != Kind::Process => "was copied to",
        Op::Read => "was read by",
        Op::Write | Op::Copy | Op::Map if effect.kind != Kind::Socket => "wrote",
        Op::Send | Op::Write | Op::Copy | Op::Map => "sent to",
        Op::Receive => "received from",
        Op::Fork => "started",
        Op::Pipe => "piped into",
        Op::Connect => "connected to",
        Op::Accept => "accepted",
        Op::Chmod => "changed the mode of",
        Op::Chown => "changed the owner of",
        Op::Attribute => "set attributes of",
        Op::Create | Op::Truncate | Op::Rename | Op::Link | Op::Symlink | Op::Unlink => {
            participle(edge.op)
        }
        Op::Install | Op::Load => "loaded",
        Op::Run => "ran as",
        Op::Unit => "worked as",
        Op::Store => "stored",
        Op::Depend => "was needed by",
        Op::Signal => "signalled",
        Op::Ptrace => "shared memory or control with",
        Op::CopyUp => "was copied up to",
        Op::Deliver => "was delivered to",
        Op::Same => "is taken to be",
        Op::Login => "came from",
    };
    let (doer, object) = if is_input { (effect, cause) } else { (cause, effect) };
    let is_start = matches!(edge.op, Op::Fork | Op::Exec) && !is_input;
    let (time, is_inferred) = (edge.start, edge.inferred);
    Act { time, doer, verbs: vec![verb], objects: vec![object], is_start, is_inferred }
}

impl<'a> Teller<'a> {
    pub(super) fn timeline(&self, nodes: &[Node]) -> Vec<Sentence> {
        let (mut seen, mut acts) = (HashSet::default(), Vec::<Act<'a>>::new());
        for new in self.steps.iter().map(|&step| act(step)) {
            if !seen.insert((&new.doer.id, &new.objects[0].id, new.verbs[0])) {
                continue;
            }
            let goes_on = |last: &&mut Act<'a>| {
                last.doer.id == new.doer.id && !last.is_start && last.is_inferred == new.is_inferred
            };
            match acts.last_mut().filter(goes_on) {
                Some(last) if last.verbs == new.verbs => last.objects.extend(new.objects),
                Some(last) if last.objects == new.objects => last.verbs.extend(new.verbs),
                _ => acts.push(new),
            }
        }
        let mut sentences = Vec::from_iter(acts.into_iter().map(|act| {
            let verbs = list(act.verbs.iter().map(|&verb| verb.to_owned()));
            let is_naming = [Op::Create, Op::Rename, Op::Link]
                .iter()
                .any(|&op| act.verbs.contains(&participle(op)));
            let objects = match act.is_start {
                true => self.command(act.objects[0]),
                false if is_naming => list(act.objects.iter().map(|file| self.all_names(file))),
                false => self.names(act.objects.iter().copied()),
            };
            let doubt = if act.is_inferred { " (inferred)" } else { "" };
            let text = match [act.doer, act.objects[0]].map(|node| (self.quote)(&node.host)) {
                [from, to] if from == to => {
                    format!("{} {verbs} {objects}{doubt}.", self.name(act.doer))
                }
                [from, to] => format!(
                    "The connection with {} led from {from} to {to}{doubt}.",
                    self.peer(act.doer)
                ),
            };
            sentence(act.time, text, [act.doer].into_iter().chain(act.objects))
        }));
        sentences.extend(self.deeds(nodes));
        sentences.sort_by_key(|sentence| sentence.time);
        sentences
    }

    fn deeds(&self, nodes: &[Node]) -> Vec<Sentence> {
        let all =
            nodes.iter().flat_map(|node| node.attributes.timeline.iter().map(move |it| (it, node)));
        let mut moments = Vec::from_iter(all.filter(|(moment, _)| moment.event != "had-open"));
        moments.sort_by_key(|(moment, _)| &moment.time);
        let tell = |&(moment, node): &(&crate::query::TimelineEntry, &Node)| {
            let (name, detail) = (self.name(node), (self.quote)(&moment.detail));
            let refusal = moment.error.as_ref().map(|error| format!(" (refused: {error})"));
            let text = format!("{name}: {} {detail}{}.", moment.event, refusal.unwrap_or_default());
            Some(sentence(Time::parse(&moment.time, Time::MIN).ok()?, text, [node]))
        };
        let mut sentences = Vec::new();
        for (is_refused, what) in [(false, "act"), (true, "refusal")] {
            let all =
                Vec::from_iter(moments.iter().filter(|it| it.0.error.is_some() == is_refused));
            let (earlier, latest) = all.split_at(all.len().saturating_sub(MAX_DEEDS));
            sentences.extend(earlier.first().copied().and_then(tell).map(|first| Sentence {
                text: format!(
                    "{} That is the first of {} earlier {what}(s), which `show` lists.",
                    first.text,
                    earlier.len()
                ),
                ..first
            }));
            sentences.extend(latest.iter().copied().filter_map(tell));
        }
        sentences
    }
}
